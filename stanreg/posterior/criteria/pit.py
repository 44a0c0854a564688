"""The probability integral transform: the share of its predictive distribution that lies below each response."""

import numpy as np

from stanreg.families.additions.observation import censoring_interval
from stanreg.model.response import Response
from stanreg.posterior.counts import single_log_likelihood
from stanreg.posterior.criteria import psis
from stanreg.posterior.prediction import Chunk, Prediction
from stanreg.posterior.quantities import likelihood_of


def pit(prediction: Prediction, response: Response, leave_out: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each row's transform, and whether its Pareto k is too high. The prediction's responses are left out.

    A response takes a random place among the replicates that equal it, so that a calibrated model gives
    uniform values for discrete outcomes too. A censored one takes it among those in its interval.
    """
    place, draws = list(prediction.responses).index(response), prediction.draws
    log_lik = single_log_likelihood(prediction).compute

    def compute(chunk: Chunk) -> np.ndarray:
        y, sampled = chunk.ys[place], likelihood_of(prediction).sample(chunk.ps, draws, chunk.rng)[place]
        weights, k = np.full(len(draws), 1 / len(draws)), np.zeros(len(y))
        if leave_out:
            values = log_lik(chunk)
            logs, k = psis.smoothed_log_weights(values, psis.relative_efficiency(values, draws.chains))
            weights, k = prediction.spread(chunk.rows, np.exp(logs)), prediction.spread(chunk.rows, k)
        smaller, tied = sampled < y, sampled == y
        if "cens" in (p := chunk.ps[place]):
            start, end = censoring_interval(response.family, y, p)
            smaller = np.where(p["cens"], sampled <= start, smaller)
            tied = np.where(p["cens"], (sampled > start) & (sampled <= end), tied)
        below, equal = (weights * smaller).sum(axis=1), (weights * tied).sum(axis=1)
        # The response counts as one more draw, or some values would be exactly 0 or 1.
        own = np.square(weights).sum(axis=-1)
        return np.column_stack([(below + chunk.rng.random(len(y)) * (equal + own)) / (1 + own), k])

    values, k = prediction.collect(compute, (2,), observed=True).T
    return values, k > psis.pareto_k_limit(len(draws))
