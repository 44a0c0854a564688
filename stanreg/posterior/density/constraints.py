"""Maps between constrained values and free coordinates. Arrays are elements x draws."""

from typing import Protocol

import numpy as np
from scipy import special

_TINY = np.finfo(float).tiny


def _log(gaps: np.ndarray) -> np.ndarray:
    """Rounding can put a draw on its bound. It then counts as the nearest of the others."""
    nearest = np.where(gaps > 0, gaps, np.inf).min(axis=-1, keepdims=True)
    return np.log(np.where(gaps > 0, gaps, np.where(np.isfinite(nearest), nearest, _TINY)))


class Constraint(Protocol):
    #: The number of free coordinates.
    size: int

    def free(self, values: np.ndarray) -> np.ndarray: ...

    def constrained(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values, and each draw's log Jacobian."""


class Bounds:
    """Elements with bounds of their own, or none. One whose bounds are equal is a constant."""

    def __init__(self, lower: np.ndarray, upper: np.ndarray) -> None:
        self.varying, self.constants = lower < upper, lower
        self.lower, self.upper = lower[self.varying, None], upper[self.varying, None]
        below, above = np.isfinite(self.lower[:, 0]), np.isfinite(self.upper[:, 0])
        self.both, self.one = below & above, below ^ above
        self.edge = np.where(below[:, None], self.lower, self.upper)
        self.sign = np.where(below, 1, -1)[:, None]
        self.size = len(self.lower)

    def free(self, values: np.ndarray) -> np.ndarray:
        free, one, both = values[self.varying], self.one, self.both
        free[one] = _log(self.sign[one] * (free[one] - self.edge[one]))
        free[both] = _log(free[both] - self.lower[both]) - _log(self.upper[both] - free[both])
        return free

    def constrained(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own, one, both = free.copy(), self.one, self.both
        width = self.upper[both] - self.lower[both]
        own[one] = self.edge[one] + self.sign[one] * np.exp(free[one])
        own[both] = self.lower[both] + width * special.expit(free[both])
        values = np.repeat(self.constants[:, None], free.shape[1], axis=1)
        values[self.varying] = own
        squeezed = np.log(width) + special.log_expit(free[both]) + special.log_expit(-free[both])
        return values, free[one].sum(axis=0) + squeezed.sum(axis=0)


class Ordered:
    """The first element, and the logs of the steps."""

    def __init__(self, size: int) -> None:
        self.size = size

    def free(self, values: np.ndarray) -> np.ndarray:
        return np.vstack([values[:1], _log(np.diff(values, axis=0))])

    def constrained(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.vstack([free[:1], np.exp(free[1:])]).cumsum(axis=0), free[1:].sum(axis=0)


class Simplex:
    """The log ratios to the first element."""

    def __init__(self, count: int) -> None:
        self.size = count - 1

    def free(self, values: np.ndarray) -> np.ndarray:
        logs = _log(values)
        return logs[1:] - logs[0]

    def constrained(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logs = special.log_softmax(np.pad(free, ((1, 0), (0, 0))), axis=0)
        return np.exp(logs), logs.sum(axis=0)


class CorrelationRoot:
    """The Cholesky factor of a correlation matrix, row by row, from Fisher's z of its partial correlations."""

    def __init__(self, count: int) -> None:
        self.count, self.below = count, np.tril_indices(count, -1)
        self.size = len(self.below[0])

    def partial(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The partial correlations, and the length that each one's row had left."""
        root = values.reshape(self.count, self.count, -1)
        left = np.sqrt(np.square(root[:, ::-1]).cumsum(axis=1)[:, ::-1])[self.below]
        return root[self.below] / left, left

    def free(self, values: np.ndarray) -> np.ndarray:
        return np.arctanh(self.partial(values)[0])

    def constrained(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        partial = np.repeat(np.eye(self.count)[..., None], free.shape[1], axis=2)
        kept = np.zeros(partial.shape)
        partial[self.below], kept[self.below] = np.tanh(free), np.log(2) - np.logaddexp(free, -free)
        log_left = kept.cumsum(axis=1) - kept
        root = (partial * np.exp(log_left)).reshape(self.count**2, -1)
        return root, (2 * kept + log_left)[self.below].sum(axis=0)
