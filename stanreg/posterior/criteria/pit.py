"""The probability integral transform: the share of its predictive distribution that lies below each response."""

import numpy as np

from stanreg.families.additions.observation import censoring_interval
from stanreg.model.response import Response
from stanreg.posterior.counts import single_log_likelihood
from stanreg.posterior.criteria import psis
from stanreg.posterior.criteria.own_effects import own_effects_integrated
from stanreg.posterior.prediction import Chunk, Prediction
from stanreg.posterior.quantities import likelihood_of


def pit(prediction: Prediction, response: Response, leave_out: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each row's transform, and whether its Pareto k is too high. The prediction's responses are left out.

    A response takes a random place among the replicates that equal it, so that a calibrated model gives
    uniform values for discrete outcomes too. A censored one takes it among those in its interval.
    """
    if leave_out:
        prediction = own_effects_integrated(prediction)
    place = list(prediction.responses).index(response)
    draws = prediction.draws
    likelihood = likelihood_of(prediction)
    log_lik = single_log_likelihood(prediction).compute

    def draw_weights(chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        """The weights of the draws for each row, and its Pareto k."""
        if not leave_out:
            return np.full(len(draws), 1 / len(draws)), np.zeros(len(chunk.rows))
        log_weights, k = psis.leave_one_out_weights(log_lik(chunk), draws.chains)
        return prediction.spread(chunk.rows, np.exp(log_weights)), prediction.spread(chunk.rows, k)

    def compute(chunk: Chunk) -> np.ndarray:
        y = chunk.ys[place]
        p = chunk.ps[place]
        replicates = likelihood.sample(chunk.ps, draws, chunk.rng)[place]
        weights, k = draw_weights(chunk)
        smaller = replicates < y
        tied = replicates == y
        if "cens" in p:
            start, end = censoring_interval(response.family, y, p)
            smaller = np.where(p["cens"], replicates <= start, smaller)
            tied = np.where(p["cens"], (replicates > start) & (replicates <= end), tied)
        mass_below = (weights * smaller).sum(axis=1)
        mass_tied = (weights * tied).sum(axis=1)
        # The response counts as one more draw, or some values would be exactly 0 or 1.
        one_draw = np.square(weights).sum(axis=-1)
        rank = mass_below + chunk.rng.random(len(y)) * (mass_tied + one_draw)
        return np.column_stack([rank / (1 + one_draw), k])

    values, k = prediction.collect(compute, (2,), observed=True).T
    return values, k > psis.pareto_k_limit(len(draws))
