"""The Bayesian R-squared of Gelman et al. (2019), from the residuals, as brms defines it."""

import numpy as np

from stanreg.core.errors import DataError, FamilyError, warn
from stanreg.families import observation
from stanreg.posterior.prediction import Chunk, Prediction


def r_squared(prediction: Prediction) -> np.ndarray:
    """Responses x draws: the variance of the predictions, as a share of that plus the residuals' variance."""
    families = [response.family for response in prediction.responses]
    for response, family in zip(prediction.responses, families, strict=True):
        if family.unit or (family.categories and family.intercept != "thresholds"):
            raise FamilyError(
                f"bayes_R2 is not defined for the unordered categories of the {family.name} family. "
                "Compare models with loo()."
            )
        if family.categories:
            warn("bayes_R2 scores the ordered categories as 1, 2, 3, ..., which may not suit them.")
        if "cens" in response.additions:
            warn("bayes_R2 takes censored values for exact ones, so it may mislead.")

    def moments(chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        pairs = []
        for family, p, y in zip(families, chunk.ps, chunk.ys, strict=True):
            expected, actual = observation.expectation(family, p), family.numeric(y)
            if family.categories:
                scores = np.arange(len(family.categories), dtype=float)
                expected, actual = (np.einsum("k,k...->...", scores, one) for one in (expected, actual))
            expected = np.broadcast_to(expected, p.shape)
            pairs.append([expected, actual - expected])
        values = np.array(pairs)
        return values.mean(axis=2), values.var(axis=2)

    # Chunks are pooled by their means and sums of squares, which loses no digits to a large mean.
    count, mean, squares = 0, *np.zeros((2, len(families), 2, len(prediction.draws)))
    for rows, (own_mean, own_variance) in prediction.map(moments, observed=True):
        shift, share = own_mean - mean, len(rows) / (count + len(rows))
        squares += len(rows) * own_variance + count * share * shift**2
        count, mean = count + len(rows), mean + share * shift
    if count < 2:
        raise DataError("bayes_R2 needs at least two complete rows.")
    with np.errstate(invalid="ignore"):
        return squares[:, 0] / squares.sum(axis=1)
