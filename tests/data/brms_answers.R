# Records brms's answers after the fit in brms_answers.json. Run from this folder: Rscript brms_answers.R
# The draws are rounded before brms is asked, so that the same draws give the same answers anywhere.
library(brms)
options(brms.backend = "cmdstanr", cmdstanr_write_stan_file_dir = tempdir())
d <- read.csv("sim.csv", stringsAsFactors = TRUE)

models <- list(
  gaussian = list(
    formulas = c("y ~ x + z + a + (1 | g)", "y ~ x + (1 | g)"), family = gaussian(),
    effects = c("x", "z", "a", "x:a", "x:z"),
    hypotheses = c("x > z", "amid < alow", "x = 0", "x + 2 * z = 1", "exp(z) / 2 > 0.5", "Intercept = 0")
  ),
  softmax = list(
    formulas = c("mode ~ x + a", "mode ~ x"), family = categorical(), effects = c("x", "a"),
    hypotheses = c("mucar_x > muwalk_x", "mucar_alow = 0", "abs(mucar_x) < 1")
  ),
  cumulative = list(
    formulas = c("ord ~ x + a", "ord ~ x"), family = cumulative(), effects = c("x", "a"),
    hypotheses = c("Intercept[2] - Intercept[1] > 1", "x = 0", "alow < 0")
  )
)

fit <- function(formula, family) {
  dpars <- if (family$family == "categorical") paste0("mu", levels(d$mode)[-1]) else ""
  priors <- do.call(c, lapply(dpars, function(dpar) set_prior("normal(0, 5)", dpar = dpar)))
  fit <- brm(as.formula(formula), d, family, priors, sample_prior = "yes", chains = 2, warmup = 300, iter = 420,
             seed = 1, refresh = 0, stan_model_args = list(cpp_options = list(O = 0)))
  for (chain in 1:2) fit$fit@sim$samples[[chain]][] <- lapply(fit$fit@sim$samples[[chain]], round, 3)
  fit
}
columns <- function(x) as.list(as.data.frame(x))
named <- function(x) c(list(index = rownames(x)), columns(unclass(x)))
criterion <- function(x) list(estimates = named(x$estimates), pointwise = columns(head(x$pointwise, 40)),
                              n_eff = head(x$diagnostics$n_eff, 40))
effect <- function(fit, effects, ...) {
  tables <- conditional_effects(fit, effects, resolution = 5, ...)
  lapply(tables, function(table) columns(table[names(table) != "cond__"]))
}
asked <- function(fit, ...) list(arguments = list(...), answer = columns(hypothesis(fit, ...)$hypothesis))

record <- function(model) {
  fits <- lapply(model$formulas, fit, model$family)
  full <- fits[[1]]
  rival <- fits[[2]]
  kind <- model$family$family
  out <- list(
    formulas = model$formulas, family = kind,
    draws = lapply(fits, function(one) {
      draws <- columns(as_draws_df(one))
      draws[!names(draws) %in% c("lp__", "lprior", ".iteration", ".draw")]
    }),
    loo = criterion(loo(full)), waic = criterion(waic(full)),
    loo_compare = named(loo_compare(loo(full), loo(rival))),
    waic_compare = named(loo_compare(waic(full), waic(rival))),
    weights = lapply(c(stacking = "stacking", loo = "loo", waic = "waic"),
                     function(weights) unname(model_weights(full, rival, weights = weights))),
    hypothesis = list(asked(full, hypothesis = model$hypotheses),
                      asked(full, hypothesis = model$hypotheses, alpha = 0.2, robust = TRUE)),
    bayes_R2 = tryCatch(columns(bayes_R2(full)), error = function(e) "refused")
  )
  if (kind != "categorical") out$conditional_effects <- effect(full, c(model$effects, if (kind != "gaussian") "x:a"))
  if (kind != "gaussian") out$conditional_effects_categorical <- effect(full, model$effects, categorical = TRUE)
  if (kind == "gaussian") out$hypothesis <- c(out$hypothesis, list(
    asked(full, hypothesis = "Intercept > 1", class = "sd", group = "g"),
    asked(full, hypothesis = c("sd_g__Intercept^2 / (sd_g__Intercept^2 + sigma^2) = 0.5", "sigma = 2",
                               "r_g[g01,Intercept] > b_x"), class = ""),
    asked(full, hypothesis = c("Intercept > 0", "Intercept = 0"), scope = "ranef", group = "g"),
    asked(full, hypothesis = "Intercept > x", scope = "coef", group = "g")
  ))
  out
}

jsonlite::write_json(lapply(models, record), "brms_answers.json", digits = I(8), auto_unbox = TRUE, na = "string")
