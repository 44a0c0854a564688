# bayesm's multinomial probit on the probit workload. fit_bayesm.R reads this.
PROBIT_THINNING <- 50

probit_chain <- function(run, seed) {
  set.seed(seed)
  count <- max(data$alternative) + 1
  # Its reference is the last alternative, and stanreg's the first.
  first <- data$alternative == 0
  X <- as.matrix(data[attributes])
  differences <- X[!first, ] - X[rep(which(first), each = count - 1), ]
  constants <- diag(count - 1)[data$alternative[!first], ]
  chosen <- data$alternative[as.logical(data$y)]
  burn <- ceiling(run$draws / 10)
  fit <- bayesm::rmnpGibbs(
    list(y = ifelse(chosen == 0, count, chosen), X = cbind(constants, differences), p = count),
    Mcmc = list(R = (burn + run$draws) * PROBIT_THINNING, keep = PROBIT_THINNING, nprint = 0)
  )
  # It samples an unidentified scale, which is divided out as stanreg fixes it.
  t(sapply(seq(burn + 1, burn + run$draws), function(draw) {
    covariance <- matrix(fit$sigmadraw[draw, ], count - 1)
    sd <- sqrt(diag(covariance))
    c(c(fit$betadraw[draw, ], sd[-1]) / sd[1], cov2cor(covariance)[upper.tri(covariance)])
  }))
}
