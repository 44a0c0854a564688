"""The Bayesian R-squared of Gelman et al. (2019), from the residuals, as brms defines it."""

from dataclasses import dataclass

import numpy as np

from stanreg.core.errors import DataError, FamilyError, warn
from stanreg.families.additions import observation
from stanreg.families.base import Family
from stanreg.families.values import Values
from stanreg.posterior.censoring import completed
from stanreg.posterior.prediction import Chunk, Prediction


@dataclass(frozen=True)
class _Moments:
    """The total weight of some rows, with their mean and their sum of squares around it.

    Chunks are pooled in this form, which loses no digits to a large mean.
    """

    weight: float = 0.0
    mean: np.ndarray | float = 0.0
    squares: np.ndarray | float = 0.0

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray) -> "_Moments":
        """Those of values whose last two axes are rows x draws."""
        mean = weights @ values / max(weights.sum(), 1)
        return cls(weights.sum(), mean, weights @ np.square(values - mean[..., None, :]))

    def __add__(self, other: "_Moments") -> "_Moments":
        weight = self.weight + other.weight
        share = other.weight / max(weight, 1)
        shift = other.mean - self.mean
        squares = self.squares + other.squares + self.weight * share * shift**2
        return _Moments(weight, self.mean + share * shift, squares)


def check_family(family: Family, method: str) -> None:
    """Refuse an outcome that has no variance to explain."""
    if family.unit or (family.categories and family.intercept != "thresholds"):
        raise FamilyError(
            f"{method} is not defined for the unordered categories of the {family.name} family. "
            "Compare models with loo()."
        )
    if family.categories:
        warn(f"{method} scores the ordered categories as 1, 2, 3, ..., which may not suit them.")


def _predictions_and_residuals(
    family: Family, y: np.ndarray, p: Values, rng: np.random.Generator
) -> np.ndarray:
    """Both, as 2 x rows x draws."""
    expected = observation.expectation(family, p)
    actual = family.numeric(completed(family, y, p, rng))
    if family.categories:
        scores = np.arange(len(family.categories), dtype=float)
        expected = np.tensordot(scores, expected, axes=1)
        actual = np.tensordot(scores, actual, axes=1)
    expected = np.broadcast_to(expected, p.shape)
    return np.array([expected, actual - expected])


def r_squared(prediction: Prediction) -> np.ndarray:
    """Responses x draws: the variance of the predictions, as a share of that plus the residuals' variance."""
    responses = prediction.responses
    all_counts = []
    for response in responses:
        check_family(response.family, "bayes_R2")
        counts = prediction.model.counts(prediction.frame, response)
        all_counts.append(np.ones(len(prediction.frame)) if counts is None else counts)

    def moments(chunk: Chunk) -> list[_Moments]:
        result = []
        for response, counts, y, p in zip(responses, all_counts, chunk.ys, chunk.ps, strict=True):
            values = _predictions_and_residuals(response.family, y, p, chunk.rng)
            # A row may lack one response, if that has mi().
            observed = ~np.isnan(y[:, 0])
            result.append(_Moments.of(values[:, observed], counts[chunk.rows][observed]))
        return result

    totals = [_Moments()] * len(responses)
    for _, parts in prediction.map(moments, observed=True):
        totals = [total + part for total, part in zip(totals, parts, strict=True)]
    if min(total.weight for total in totals) < 2:
        raise DataError("bayes_R2 needs at least two complete rows.")
    explained, residual = np.stack([total.squares for total in totals], axis=1)
    with np.errstate(invalid="ignore"):
        return explained / (explained + residual)
