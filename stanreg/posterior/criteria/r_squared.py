"""The Bayesian R-squared of Gelman et al. (2019), from the residuals, as brms defines it."""

import numpy as np

from stanreg.core.errors import DataError, FamilyError, warn
from stanreg.families.additions import observation
from stanreg.posterior.censoring import completed
from stanreg.posterior.prediction import Chunk, Prediction


def r_squared(prediction: Prediction) -> np.ndarray:
    """Responses x draws: the variance of the predictions, as a share of that plus the residuals' variance."""
    families = [response.family for response in prediction.responses]
    for family in families:
        if family.unit or (family.categories and family.intercept != "thresholds"):
            raise FamilyError(
                f"bayes_R2 is not defined for the unordered categories of the {family.name} family. "
                "Compare models with loo()."
            )
        if family.categories:
            warn("bayes_R2 scores the ordered categories as 1, 2, 3, ..., which may not suit them.")
    tables = [prediction.model.counts(prediction.frame, response) for response in prediction.responses]
    counts = np.array([np.ones(len(prediction.frame)) if one is None else one for one in tables])

    def moments(chunk: Chunk) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        pairs = []
        for family, p, y in zip(families, chunk.ps, chunk.ys, strict=True):
            expected = observation.expectation(family, p)
            actual = family.numeric(completed(family, y, p, chunk.rng))
            if family.categories:
                scores = np.arange(len(family.categories), dtype=float)
                expected, actual = (np.einsum("k,k...->...", scores, one) for one in (expected, actual))
            expected = np.broadcast_to(expected, p.shape)
            pairs.append([expected, actual - expected])
        values, weights = np.array(pairs), counts[:, chunk.rows]
        # A row may lack one response, if that has mi().
        gaps = np.array([np.isnan(y[:, 0]) for y in chunk.ys])
        values, weights = np.where(gaps[:, None, :, None], 0, values), weights * ~gaps
        size = weights.sum(axis=1)[:, None, None]
        mean = np.einsum("rn,rkns->rks", weights, values) / np.maximum(size, 1)
        return size, mean, np.einsum("rn,rkns->rks", weights, np.square(values - mean[:, :, None]))

    # Chunks are pooled by their means and sums of squares, which loses no digits to a large mean.
    count, mean, squares = np.zeros((3, len(families), 2, len(prediction.draws)))
    for _, (size, own_mean, own_squares) in prediction.map(moments, observed=True):
        shift, share = own_mean - mean, size / np.maximum(count + size, 1)
        squares += own_squares + count * share * shift**2
        count, mean = count + size, mean + share * shift
    if count.min() < 2:
        raise DataError("bayes_R2 needs at least two complete rows.")
    with np.errstate(invalid="ignore"):
        return squares[:, 0] / squares.sum(axis=1)
