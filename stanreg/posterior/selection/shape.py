"""The shape of a negative binomial submodel, which takes up the variation of the terms that it lacks.

The score holds the reference's mean of digamma(y + shape) - digamma(shape). That is the integral over t > 0 of
exp(-shape t) (1 - E exp(-y t)) / (1 - exp(-t)), in which the expectation is known, so no sum over counts is needed.
"""

import numpy as np

#: The trapezoid rule in log t, which at this spacing errs by about 1e-11.
_SPACING = 0.4
_NODES = np.exp(np.arange(-34, 10, _SPACING))[:, None]
_MOST_STEPS = 50
#: A step in the log of the shape that is too small to matter.
SHAPE_TOLERANCE = 1e-3


class ShapeProjection:
    """For the reference's means, as rows x draws, and its shape in each draw."""

    def __init__(self, means: np.ndarray, shape: np.ndarray, weights: np.ndarray) -> None:
        self._means = means
        self._weights = weights
        odds = means / shape
        gaps = -np.expm1(-_NODES)
        summed = [weights @ -np.expm1(-shape * np.log1p(odds * gap)) for gap in gaps]
        self._integrand = _SPACING * _NODES * np.array(summed) / gaps

    def best(self, means: np.ndarray, shape: np.ndarray) -> np.ndarray:
        """Each draw's shape of least divergence at the submodel's means, by Newton's method from `shape`."""
        excess = means - self._means
        for _ in range(_MOST_STEPS):
            terms = self._integrand * np.exp(-_NODES * shape)
            total = shape + means
            score = terms.sum(axis=0) + self._weights @ (excess / total - np.log1p(means / shape))
            slope = self._weights @ ((means / shape - excess / total) / total) - (_NODES * terms).sum(axis=0)
            step = np.clip(score / np.maximum(shape * np.abs(slope), np.finfo(float).tiny), -1, 1)
            shape = shape * np.exp(step)
            if np.abs(step).max() < SHAPE_TOLERANCE:
                break
        return shape
