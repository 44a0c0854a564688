# What every R script shares: its job, and how it answers.
suppressMessages({library(jsonlite); library(posterior)})
job <- read_json("job.json")
seconds <- function(expression) system.time(suppressWarnings(expression))[["elapsed"]]
answer <- function(...) {
  cat("\n@ ", toJSON(list(...), auto_unbox = TRUE, digits = 8), "\n", sep = "")
  flush(stdout())
}

# Time fit_with(settings, seed) for each seed. describe(fit) gives its watched draws and its divergences.
time_runs <- function(fit_with, describe) {
  answer(first = seconds(fit_with(job$first, 1)))
  spent <- 0
  for (seed in job$seeds) {
    if (spent > job$patience) break
    answer()
    elapsed <- seconds(fit <- fit_with(job$settings, seed))
    found <- describe(fit)
    checks <- suppressWarnings(summarise_draws(found$draws, "ess_bulk", "rhat"))
    ess <- min(checks$ess_bulk, na.rm = TRUE)
    rhat <- max(checks$rhat, na.rm = TRUE)
    # JSON has no infinity, which is the R-hat of chains that never moved.
    answer(seconds = elapsed, ess = ess, rhat = min(rhat, 99), divergences = found$divergences)
    spent <- spent + elapsed
  }
}
