"""Marginal likelihoods, and the sensitivity of the posterior to its priors."""
