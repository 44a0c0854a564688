# Time R's methods on brms fits that hold stanreg's draws.
source(file.path(Sys.getenv("PEERS"), "job.R"))
# conda's rstan is not told that its TBB is the newer one.
Sys.setenv(TBB_INC = file.path(R.home(), "../../include"), TBB_LIB = dirname(R.home()), R_MAKEVARS_USER = file.path(getwd(), "Makevars"))
writeLines("CPPFLAGS += -DTBB_INTERFACE_NEW", "Makevars")
suppressMessages({library(brms); library(marginaleffects)})
# So that no call pays for loading them.
lazy <- c("bayestestR", "modelsummary", "bridgesampling", "insight", "datawizard", "parameters", "tinytable", "collapse", "ggfortify", "survival")
for (package in lazy) loadNamespace(package)
options(mc.cores = job$cores)

# rstan compiles it, since bridge sampling and moment matching need rstan's log density.
with_draws <- function(name, model) {
  data <- read.csv(paste0(name, ".csv"))
  draws <- read.csv(paste0(name, "_draws.csv"), check.names = FALSE)
  dpars <- if (model$family == "categorical") paste0("mu", 2:max(data$y)) else ""
  compiled <- brm(
    as.formula(model$formula), data, model$family, prior = set_prior("normal(0, 1)", dpar = dpars),
    save_pars = save_pars(all = TRUE), chains = 0, file = file.path(job$programs, name)
  )
  for (dpar in dpars) {  # brms samples each intercept at the predictors' means.
    own <- function(...) paste(setdiff(c(...), ""), collapse = "_")
    means <- colMeans(standata(compiled, newdata = data)[[own("X", dpar)]])
    draws[[own("Intercept", dpar)]] <- drop(as.matrix(draws[paste(own("b", dpar), names(means), sep = "_")]) %*% means)
  }
  chains <- split(draws, draws$.chain)
  fit <- update(
    compiled, newdata = data, recompile = FALSE, algorithm = "fixed_param", init = 0,
    chains = length(chains), iter = nrow(chains[[1]]), warmup = 0, cores = 1, refresh = 0
  )
  fit$algorithm <- "sampling"
  for (at in seq_along(chains)) {
    for (variable in setdiff(variables(fit), c("lp__", "lprior"))) {
      if (!variable %in% names(draws)) stop("The draws lack ", variable)
      fit$fit@sim$samples[[at]][[variable]] <- chains[[at]][[variable]]
    }
  }
  list(fit = fit, data = data)
}
fits <- list()

# Each call has a process of its own, which can be ended.
for (call in job$calls) {
  if (is.null(fits[[call$fit]])) fits[[call$fit]] <- try(suppressWarnings(with_draws(call$fit, job$models[[call$fit]])))
  task <- parallel::mcparallel(seconds(eval(str2lang(call$code), fits[[call$fit]])), silent = TRUE)
  result <- parallel::mccollect(task, wait = is.null(call$limit), timeout = max(call$limit, 0))
  if (is.null(result)) {
    process <- ps::ps_handle(task$pid)
    for (one in c(list(process), ps::ps_children(process, recursive = TRUE))) try(ps::ps_send_signal(one, 9L))
    suppressWarnings(parallel::mccollect(task))
    answer(name = call$name, over = call$limit)
  } else if (is.numeric(result[[1]])) {
    answer(name = call$name, seconds = result[[1]])
  } else {
    answer(name = call$name, failed = paste(result[[1]], if (!is.list(fits[[call$fit]])) fits[[call$fit]]))
  }
}
