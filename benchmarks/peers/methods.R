# Time R's methods on brms fits that hold stanreg's draws.
source(file.path(Sys.getenv("PEERS"), "job.R"))
# conda's rstan is not told that its TBB is the newer one.
Sys.setenv(TBB_INC = file.path(R.home(), "../../include"), TBB_LIB = dirname(R.home()), R_MAKEVARS_USER = file.path(getwd(), "Makevars"))
writeLines("CPPFLAGS += -DTBB_INTERFACE_NEW", "Makevars")
suppressMessages({library(brms); library(marginaleffects)})
# So that no call pays for loading them.
lazy <- c(
  "rstan", "loo", "ggplot2", "bayesplot", "bayestestR", "modelsummary", "bridgesampling", "insight", "datawizard", "parameters",
  "performance", "tinytable", "collapse", "ggfortify", "survival", "DHARMa", "metafor"
)
for (package in lazy) suppressMessages(loadNamespace(package))
options(mc.cores = job$cores)

to_png <- function(drawing) {
  png("figure.png", 640, 480)
  force(drawing)
  dev.off()
}

with_hdi <- function(expression) {
  options(marginaleffects_posterior_interval = "hdi")
  expression
}

# DHARMa's residuals, from a replicate of each draw. They leave nothing out.
dharma <- function(fit, data, ndraws = NULL) {
  replicates <- posterior_predict(fit, data, ndraws = ndraws)
  DHARMa::createDHARMa(t(replicates), data$y, colMeans(replicates), integerResponse = TRUE)
}

# DHARMa's tests for the faults that check() looks for, from as many draws as that uses.
dharma_tests <- function(fit, data) {
  residuals <- dharma(fit, data, ndraws = 400)
  DHARMa::testUniformity(residuals, plot = FALSE)
  DHARMa::testDispersion(residuals, plot = FALSE)
  DHARMa::testZeroInflation(residuals, plot = FALSE)
  DHARMa::testQuantiles(residuals, data$x, plot = FALSE)
  pdf(NULL)
  plot.new()  # testCategorical writes on a plot even when told not to draw one.
  DHARMa::testCategorical(residuals, factor(data$g), plot = FALSE)
  DHARMa::testTemporalAutocorrelation(residuals, seq_len(nrow(data)), plot = FALSE)
}

# Randomised quantile residuals by LOO, which DHARMa lacks.
loo_residuals <- function(fit, y) {
  log_weights <- weights(loo(fit, save_psis = TRUE)$psis_object)
  qnorm(rstantools::loo_pit(posterior_predict(fit), y, log_weights))
}

read_draws <- function(model) {
  columns <- unlist(model$columns)
  values <- readBin(model$draws, "double", file.size(model$draws) / 8)
  as.data.frame(matrix(values, ncol = length(columns), byrow = TRUE, dimnames = list(NULL, columns)))
}

# A fit that holds the draws and has no program.
uncompiled <- function(model, data, draws) {
  fit <- brm(as.formula(model$formula), data, model$family, empty = TRUE)
  variables <- grep("^[.]", names(draws), value = TRUE, invert = TRUE)
  chains <- unname(lapply(split(draws[variables], draws$.chain), as.list))
  kept <- rep(nrow(draws) / length(chains), length(chains))
  fit$fit <- methods::new("stanfit", mode = 0L, sim = list(
    samples = chains, chains = length(chains), iter = kept[1], thin = 1, warmup = 0, n_save = kept, warmup2 = 0 * kept,
    permutation = lapply(kept, seq_len), pars_oi = variables, fnames_oi = variables, n_flatnames = length(variables),
    dims_oi = sapply(variables, function(name) integer(0), simplify = FALSE)
  ))
  fit
}

# rstan compiles it, since bridge sampling and moment matching need rstan's log density.
compiled <- function(name, model, data, draws) {
  dpars <- if (model$family == "categorical") paste0("mu", 2:max(data$y)) else ""
  program <- brm(
    as.formula(model$formula), data, model$family, prior = set_prior("normal(0, 1)", dpar = dpars),
    save_pars = save_pars(all = TRUE), chains = 0, file = file.path(job$programs, name)
  )
  for (dpar in dpars) {  # brms samples each intercept at the predictors' means.
    own <- function(...) paste(setdiff(c(...), ""), collapse = "_")
    means <- colMeans(standata(program, newdata = data)[[own("X", dpar)]])
    draws[[own("Intercept", dpar)]] <- drop(as.matrix(draws[paste(own("b", dpar), names(means), sep = "_")]) %*% means)
  }
  chains <- split(draws, draws$.chain)
  fit <- update(
    program, newdata = data, recompile = FALSE, algorithm = "fixed_param", init = 0,
    chains = length(chains), iter = nrow(chains[[1]]), warmup = 0, cores = 1, refresh = 0
  )
  fit$algorithm <- "sampling"
  for (at in seq_along(chains)) {
    for (variable in setdiff(variables(fit), c("lp__", "lprior"))) {
      if (!variable %in% names(draws)) stop("The draws lack ", variable)
      fit$fit@sim$samples[[at]][[variable]] <- chains[[at]][[variable]]
    }
  }
  fit
}

subject <- function(name) {
  model <- job$models[[name]]
  data <- read.csv(paste0(name, ".csv"))
  draws <- read_draws(model)
  fit <- if (model$compiled) compiled(name, model, data, draws) else uncompiled(model, data, draws)
  gc()  # Here, since in a call's own process it would count towards the limit.
  list(fit = fit, data = data)
}

# Elapsed seconds, and those of the processor, with any child processes.
times <- function(code, subject) {
  spent <- system.time(suppressWarnings(eval(str2lang(code), subject, globalenv())), gcFirst = FALSE)
  list(seconds = spent[["elapsed"]], cpu = sum(spent[-3]))
}

subjects <- list()
# Each call has a process of its own, which can be ended.
for (call in job$calls) {
  if (is.null(subjects[[call$fit]])) subjects[[call$fit]] <- try(suppressWarnings(subject(call$fit)))
  if (!is.list(subjects[[call$fit]])) {
    answer(name = call$name, failed = paste(subjects[[call$fit]]))
    next
  }
  task <- parallel::mcparallel(times(call$code, subjects[[call$fit]]), silent = TRUE)
  result <- parallel::mccollect(task, wait = is.null(call$limit), timeout = max(call$limit, 0))
  if (is.null(result)) {
    process <- ps::ps_handle(task$pid)
    for (one in c(list(process), ps::ps_children(process, recursive = TRUE))) try(ps::ps_send_signal(one, 9L))
    suppressWarnings(parallel::mccollect(task))
    answer(name = call$name, over = call$limit)
  } else if (is.list(result[[1]])) {
    answer(name = call$name, seconds = result[[1]]$seconds, cpu = result[[1]]$cpu)
  } else {
    answer(name = call$name, failed = paste(result[[1]]))
  }
}
