# Record brms's design matrices: Rscript record.R ../data/sim.csv brms_designs.json
# The JSON file is read for its formulas, and rewritten with the columns, the first rows and some new rows.
# test_brms.py builds the same columns and the same new rows.
suppressMessages({library(brms); library(splines); library(jsonlite)})
icuSetCollate(locale = "en_US")
args <- commandArgs(trailingOnly = TRUE)
d <- read.csv(args[1])
d$a <- factor(d$a, levels = c("low", "mid", "high"))
d$o <- factor(d$o, levels = 1:4, ordered = TRUE)
d$gap <- factor(d$a, levels = c("none", "low", "unused", "mid", "high"))
d$ogap <- factor(d$o, levels = 0:5, ordered = TRUE)
d$odd <- c("don't know?", "Wave_One", "a b", "x+y=z", "<b>", "ö", "東京", "$5 (net)", "B-1/2")[d$h - 4]
d$Sepal.Length <- d$z
new <- d[1:4, ]
new$x <- c(-9, 0.25, 1, 7)
new$z <- c(-2, 0.5, 4, 9)
lines <- sapply(read_json(args[2]), function(design) {
  fit <- suppressWarnings(brm(as.formula(design$formula), d, empty = TRUE))
  X <- standata(fit)$X
  # Only x and z differ in the new rows. brms would learn factor(h) afresh from four rows, so it is not asked.
  changed <- any(c("x", "z") %in% all.vars(as.formula(design$formula)))
  X_new <- if (changed) suppressWarnings(standata(fit, newdata = new)$X) else X[1:4, , drop = FALSE]
  rows <- list(rows = unname(X[1:4, , drop = FALSE]), new = unname(X_new[, , drop = FALSE]))
  toJSON(c(list(formula = design$formula, columns = I(colnames(X))), rows), auto_unbox = TRUE, digits = I(10))
})
cat("[\n", paste(lines, collapse = ",\n"), "\n]\n", sep = "", file = args[2])
