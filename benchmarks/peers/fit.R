# Time brms or rstanarm on one workload: Rscript fit.R JOB.json. The answer goes to the job's `output`.
suppressMessages({library(jsonlite); library(posterior)})
job <- read_json(commandArgs(trailingOnly = TRUE)[1])
data <- read.csv(job$data)
seconds <- function(expression) system.time(expression)[["elapsed"]]

if (job$peer == "brms") {
  suppressMessages(library(brms))
  options(cmdstanr_write_stan_file_dir = job$programs)
  formula <- do.call(bf, c(lapply(job$formulas, as.formula), list(nl = job$nl)))
  priors <- Reduce(c, lapply(job$priors, function(one) do.call(set_prior, setNames(one, sub("_$", "", names(one))))))
  fit_with <- function(...) {
    brm(formula, data, job$family, prior = priors, backend = "cmdstanr", cores = job$cores, refresh = 0, silent = 2, ...)
  }
  watched <- "^(b|bcs|bs|bsp|sd|cor|sds|sdgp|lscale|rescor|sigma)_|^sigma$|^(ar|sbhaz)\\["
} else {
  suppressMessages(library(rstanarm))
  formula <- as.formula(job$formulas[[1]])
  family <- if (job$family == "bernoulli") "binomial" else job$family
  fitter <- if (grepl("|", job$formulas[[1]], fixed = TRUE)) stan_glmer else stan_glm
  several <- length(all.vars(lme4::nobars(formula))) > 2  # QR needs two predictors
  fit_with <- function(...) fitter(formula, data = data, family = family, QR = several, cores = job$cores, refresh = 0, ...)
  watched <- "^(?!b\\[)"
}

answer <- list(version = as.character(packageVersion(job$peer)), runs = list())
answer$first <- seconds(suppressWarnings(if (job$whole) fit_with(seed = 1) else fit_with(chains = 1, iter = 10)))
spent <- 0
for (seed in job$seeds) {
  if (spent > job$patience) break
  elapsed <- seconds(fit <- suppressWarnings(fit_with(seed = seed)))
  draws <- as_draws_array(as.array(fit))
  draws <- subset_draws(draws, grep(watched, variables(draws), value = TRUE, perl = TRUE))
  sampler <- bayesplot::nuts_params(fit)
  answer$runs[[length(answer$runs) + 1]] <- list(
    seconds = elapsed,
    ess = min(summarise_draws(draws, "ess_bulk")$ess_bulk),
    divergences = sum(sampler$Value[sampler$Parameter == "divergent__"])
  )
  spent <- spent + elapsed
}
if (job$after) {
  answer$loo <- seconds(suppressWarnings(loo(fit, cores = job$cores)))
  answer$fitted <- seconds(fitted(fit))
}
write_json(answer, job$output, auto_unbox = TRUE, digits = 8)
