"""A metric from a short pilot run, for posteriors that no mode describes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

#: Keeps the estimate definite when the pilot has fewer draws than the model has parameters.
_RIDGE = 0.02


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values**exponent) @ vectors.T


@dataclass(frozen=True)
class Pilot:
    """All chains' draws and the log density's gradients there, unconstrained, and where each chain ended."""

    points: np.ndarray
    gradients: np.ndarray
    ends: Sequence[Any]

    def covariance(self, dense: bool) -> np.ndarray | None:
        """A matrix, or its diagonal; None if the chains did not move.

        For a normal posterior, the gradients' covariance is the inverse of the draws'. The geometric mean of the
        two estimates cancels most of the error that so few draws leave in either.
        """
        with np.errstate(all="ignore"):
            scales = np.sqrt(self.points.std(axis=0) / self.gradients.std(axis=0))
        if not (np.isfinite(scales) & (scales > 0)).all():
            return None
        if not dense:
            return scales**2
        of_draws, of_gradients = (
            np.atleast_2d(np.cov(x.T)) for x in (self.points / scales, self.gradients * scales)
        )
        for matrix in (of_draws, of_gradients):
            matrix[np.diag_indices_from(matrix)] *= 1 + _RIDGE
        root, inverse_root = _power(of_gradients, 0.5), _power(of_gradients, -0.5)
        mean = inverse_root @ _power(root @ of_draws @ root, 0.5) @ inverse_root * np.outer(scales, scales)
        return (mean + mean.T) / 2 if np.isfinite(mean).all() else None
