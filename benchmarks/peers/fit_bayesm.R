# Time bayesm's hierarchical logit on the conjoint workload, or its probit.
source(file.path(Sys.getenv("PEERS"), "job.R"))
data <- read.csv("data.csv")
attributes <- grep("^x", names(data), value = TRUE)
THINNING <- 10  # Its iterations are far cheaper, and far more alike, than those of NUTS.

chain <- function(people, run, seed) {
  set.seed(seed)
  # It needs little burn-in, so a tenth of the kept iterations is dropped.
  burn <- ceiling(run$draws / 10)
  fit <- bayesm::rhierMnlRwMixture(
    list(lgtdata = people, p = max(data$alternative) + 1),
    list(ncomp = 1),
    list(R = (burn + run$draws) * THINNING, keep = THINNING, nprint = 0)
  )
  t(sapply(fit$nmix$compdraw[-seq_len(burn)], function(draw) {
    covariance <- solve(tcrossprod(draw[[1]]$rooti))
    c(draw[[1]]$mu, sqrt(diag(covariance)), cov2cor(covariance)[lower.tri(covariance)])
  }))
}

source(file.path(Sys.getenv("PEERS"), "fit_bayesm_probit.R"))

time_runs(
  function(settings, seed) {
    run <- modifyList(list(chains = 4, draws = 1000), settings)
    if (grepl("probit", job$family)) {
      return(parallel::mclapply(seq_len(run$chains), function(at) probit_chain(run, 100 * seed + at), mc.cores = job$cores))
    }
    people <- unname(lapply(split(data, data$person), function(own) {
      list(y = own$alternative[as.logical(own$y)] + 1, X = as.matrix(own[attributes]))
    }))
    parallel::mclapply(seq_len(run$chains), function(at) chain(people, run, 100 * seed + at), mc.cores = job$cores)
  },
  function(chains) list(draws = as_draws_array(aperm(simplify2array(chains), c(1, 3, 2))), divergences = 0)
)
