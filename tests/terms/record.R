# Records what brms makes of the special terms. Run it from this folder; nothing is compiled.
suppressMessages(library(brms))
d <- read.csv("../data/sim.csv")[1:80, ]
d$o <- ordered(d$o)
d$a <- factor(d$a)
d$b <- factor(d$b)
formulas <- c(
  "y ~ b * mo(o)", "y ~ mo(o):a", "y ~ mo(o) * mo(ord)", "y ~ mo(o) * x", "y ~ mo(o, id = 'i') * x",
  "y ~ mo(count)",
  "y ~ s(z)", "y ~ s(z, k = 6, by = b)", "y ~ s(z, by = x)", "y ~ s(z, by = o, k = 5)", "y ~ s(x, z)",
  "y ~ s(x, z, w, k = 20)", "y ~ s(z, m = 1)", "y ~ s(z, bs = 'ts')", "y ~ s(z, bs = 'cr')",
  "y ~ s(z, bs = 'cc')", "y ~ s(z, bs = 'ps')", "y ~ t2(x, z)", "y ~ t2(z)",
  "y ~ t2(x, z, k = c(4, 6), bs = c('cr', 'ps'))", "y ~ s(log(w))",
  "y ~ t2(x, z, w, k = 4)", "y ~ t2(x, z, bs = c('tp', 'cc'))", "y ~ t2(x, a, bs = c('cr', 're'))",
  "y ~ s(a, bs = 're')", "y ~ s(x, a, bs = 're')", "y ~ s(a, b, bs = 're')", "y ~ s(z, a, bs = 'fs', k = 5)",
  "y ~ s(a, z, bs = 'fs', m = 1)", "y ~ s(z, bs = 'cs')", "y ~ s(x, bs = 'cs')", "y ~ s(w, bs = 'cs', k = 5)",
  "y ~ gp(z, cov = 'matern32', k = 5)",
  "y ~ cosy(time, g)", "y ~ unstr(time, g)", "y ~ arma(time, g, cov = TRUE)",
  "y ~ gp(z)", "y ~ gp(time, scale = FALSE)", "y ~ gp(x, z, iso = FALSE, by = b)", "y ~ gp(z, by = x, k = 6)",
  "y ~ gp(time, k = 8, c = 1.5)", "y ~ gp(time, k = 8, gr = FALSE)", "y ~ gp(x, z, k = 3, iso = FALSE)",
  "y ~ gp(z, k = 5, by = b)", "y ~ gp(z, k = 5, scale = FALSE)", "y ~ arma(time, g, p = 2)"
)
knotted <- list(
  "y ~ s(x, bs = 'cr', k = 4)" = list(x = c(-2, -1, 0.5, 3)), "y ~ s(x, bs = 'cc', k = 6)" = list(x = c(-5, 5)),
  "y ~ s(x, bs = 'cc', k = 4)" = list(x = c(-1, 0, 0.5, 1)), "y ~ s(x, bs = 'ps', k = 6)" = list(x = c(-5, 5)),
  "y ~ s(x, bs = 'ps', k = 5)" = list(x = c(-9, -8, -6, -5, 1, 5, 6, 7, 9)), "y ~ s(x, k = 4)" = list(x = c(-3, -1.7, -1, 0.2, 0.5, 1.9)),
  "y ~ t2(x, z, k = 4)" = list(x = c(-1, 0, 1, 2))
)
formulas <- c(formulas, names(knotted))
record <- function(text) {
  priors <- as.data.frame(default_prior(as.formula(text), d))
  data <- standata(as.formula(text), d, knots = knotted[[text]])
  # Z Z' is the prior covariance of a smooth, whatever the signs and order of its columns.
  variances <- lapply(data[grepl("^Zs_", names(data))], function(Z) sum(Z^2))
  list(
    formula = text, knots = knotted[[text]], priors = priors[, c("prior", "class", "coef")], variances = I(as.numeric(variances)),
    fixed = if (!is.null(data$Xs)) I(unname(sqrt(colMeans(data$Xs^2)))),
    frequencies = if (!is.null(data$slambda_1)) I(apply(data$slambda_1, 2, max)),
    basis = if (!is.null(data$slambda_1)) I(data$Xgp_1[1, ])
  )
}
cases <- Filter(Negate(is.null), lapply(formulas, function(text) tryCatch(record(text), error = function(e) {
  message(text, ": ", conditionMessage(e))
})))
lines <- sapply(cases, jsonlite::toJSON, auto_unbox = TRUE, digits = 8, null = "null", dataframe = "values")
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), "brms_terms.json")
