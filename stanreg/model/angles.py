"""Finding the flat coefficients of an angle's mean direction that the data cannot hold.

However large such a coefficient grows, the likelihood stays above zero, so the posterior is never proper on paper.
Chains still stay near the best fit where the likelihood falls steeply enough around it.
"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from stanreg.core.links import LINKS
from stanreg.model.separation import null_space

#: Thousands of draws do not cross a fall of this many nats in the log likelihood.
_SAFE_FALL = 15.0
#: The concentrations over which the likelihood is maximised.
_KAPPAS = np.geomspace(1e-3, 1e6, 400)


def _log_likelihood(cosines: np.ndarray, weights: np.ndarray) -> float:
    """The von Mises log likelihood at its best concentration, from the cosines of the residuals."""
    values = _KAPPAS * (weights @ (cosines - 1)) - weights.sum() * np.log(special.i0e(_KAPPAS))
    return float(values.max())


def _best_cosines(y: np.ndarray, columns: np.ndarray, weights: np.ndarray, link: str) -> np.ndarray:
    """The cosines of the residuals under the coefficients of highest likelihood."""
    from scipy.optimize import least_squares

    def residuals(coefficients: np.ndarray) -> np.ndarray:
        return y - LINKS[link].inverse(columns @ coefficients)

    # Since 1 - cos(r) = 2 sin(r / 2)^2, this is least squares. It starts from the mean direction.
    direction = LINKS[link].forward(np.angle(weights @ np.exp(1j * y)))
    start = np.linalg.lstsq(columns, np.full(len(y), direction))[0]
    best = least_squares(lambda coefficients: np.sqrt(weights) * np.sin(residuals(coefficients) / 2), start)
    return np.cos(residuals(best.x))


def _movable_rows(columns: np.ndarray) -> Iterator[np.ndarray]:
    """Masks of rows that coefficients might move alone: all of them, each side of a dummy, and the reference."""
    yield np.ones(len(columns), bool)
    dummies = [column > column.min() for column in columns.T if len(np.unique(column)) == 2]
    for dummy in dummies:
        yield dummy
        yield ~dummy
    if dummies:
        yield ~np.any(dummies, axis=0)


def drifting_coefficients(
    y: np.ndarray, columns: np.ndarray, weights: np.ndarray, flat: np.ndarray, link: str
) -> np.ndarray:
    """A mask of the `flat` coefficients that can grow without end and lose little likelihood."""
    cosines = _best_cosines(y, columns, weights, link)
    best = _log_likelihood(cosines, weights)
    # Far out, tan_half puts every mean at pi. The identity link spins the means, which then predict nothing.
    far_cosines = -np.cos(y) if link == "tan_half" else np.zeros(len(y))
    is_intercept = np.ptp(columns, axis=0) == 0
    drifting = np.zeros(len(flat), bool)
    free = np.flatnonzero(flat | is_intercept)
    for moved in _movable_rows(columns):
        if best - _log_likelihood(np.where(moved, far_cosines, cosines), weights) < _SAFE_FALL:
            directions = null_space(columns[~moved][:, free])
            drifting[free] |= np.abs(directions).max(axis=1, initial=0) > 1e-6
    return drifting & flat
