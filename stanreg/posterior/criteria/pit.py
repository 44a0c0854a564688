"""The probability integral transform: the share of its predictive distribution that lies below each response."""

import numpy as np

from stanreg.model.response import Response
from stanreg.posterior import quantities
from stanreg.posterior.criteria import psis
from stanreg.posterior.prediction import Chunk, Prediction


def pit(prediction: Prediction, response: Response, leave_out: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each row's transform, and whether its Pareto k is too high. The prediction covers all responses.

    A response takes a random place among the replicates that equal it, so that a calibrated model gives
    uniform values for discrete outcomes too.
    """
    place, draws = list(prediction.responses).index(response), prediction.draws
    log_lik = quantities.log_likelihood(prediction).compute

    def compute(chunk: Chunk) -> np.ndarray:
        y, sampled = chunk.ys[place], prediction.model.likelihood.sample(chunk.ps, draws, chunk.rng)[place]
        weights, k = np.full(len(draws), 1 / len(draws)), np.zeros(len(y))
        if leave_out:
            values = log_lik(chunk)
            logs, k = psis.smoothed_log_weights(values, psis.relative_efficiency(values, draws.chains))
            weights = np.exp(logs)
        below, equal = (weights * (sampled < y)).sum(axis=1), (weights * (sampled == y)).sum(axis=1)
        # The response counts as one more draw, or some values would be exactly 0 or 1.
        own = np.square(weights).sum(axis=-1)
        return np.column_stack([(below + chunk.rng.random(len(y)) * (equal + own)) / (1 + own), k])

    values, k = prediction.collect(compute, (2,), observed=True).T
    return values, k > psis.pareto_k_limit(len(draws))
