# Time brms or rstanarm on one workload.
source(file.path(Sys.getenv("PEERS"), "job.R"))
data <- read.csv("data.csv")

if (job$peer == "brms") {
  suppressMessages(library(brms))
  options(cmdstanr_write_stan_file_dir = job$programs)
  formulas <- lapply(job$formulas, as.formula)
  formula <- if (job$multivariate) mvbf(flist = formulas, rescor = FALSE) else do.call(bf, c(formulas, list(nl = job$nl)))
  family <- if (grepl("(", job$family, fixed = TRUE)) eval(str2lang(job$family)) else job$family
  priors <- Reduce(c, lapply(job$priors, function(one) do.call(set_prior, setNames(one, sub("_$", "", names(one))))))
  data2 <- sapply(unlist(job$data2), simplify = FALSE, function(name) {
    square <- as.matrix(read.csv(paste0(name, ".csv"), check.names = FALSE))
    `rownames<-`(square, colnames(square))
  })
  fitter <- function(...) brm(formula, data, family, prior = priors, data2 = data2, backend = "cmdstanr", silent = 2, ...)
  watched <- job$watched
} else {
  suppressMessages(library(rstanarm))
  formula <- as.formula(job$formulas[[1]])
  family <- switch(job$family, bernoulli = "binomial", negbinomial = neg_binomial_2(), job$family)
  stan_fit <- if (grepl("|", job$formulas[[1]], fixed = TRUE)) stan_glmer else stan_glm
  several <- length(all.vars(lme4::nobars(formula))) > 2  # QR needs two predictors
  fitter <- function(...) stan_fit(formula, data = data, family = family, QR = several, ...)
  watched <- "^(?!b\\[|reciprocal_dispersion)"
}

time_runs(
  function(settings, seed) {
    run <- modifyList(list(chains = 4, warmup = 1000, draws = 1000), settings)
    fitter(chains = run$chains, warmup = run$warmup, iter = run$warmup + run$draws, seed = seed, cores = job$cores, refresh = 0)
  },
  function(fit) {
    draws <- as_draws_array(as.array(fit))
    sampler <- bayesplot::nuts_params(fit)
    list(
      draws = subset_draws(draws, grep(watched, variables(draws), value = TRUE, perl = TRUE)),
      divergences = sum(sampler$Value[sampler$Parameter == "divergent__"])
    )
  }
)
