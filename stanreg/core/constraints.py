"""Maps between constrained values and free coordinates. Arrays are elements x points.

Every constraint is built from elements that each have bounds of their own: the steps between ordered values, the
shares that a simplex's entries take in turn, and a correlation matrix's partial correlations.
"""

import numpy as np
from scipy import special

_TINY = np.finfo(float).tiny


def _log(gaps: np.ndarray) -> np.ndarray:
    """Rounding can put a value on its bound. It then counts as the nearest of the other points."""
    nearest = np.where(gaps > 0, gaps, np.inf).min(axis=-1, keepdims=True, initial=np.inf)
    stand_in = np.where(np.isfinite(nearest), nearest, _TINY)
    return np.log(np.where(gaps > 0, gaps, stand_in))


class Bounds:
    """Elements that are free, have one bound (log), or have two (logit)."""

    def __init__(self, lower: np.ndarray, upper: np.ndarray) -> None:
        below = np.isfinite(lower)
        above = np.isfinite(upper)
        self.one_sided = below ^ above
        self.two_sided = below & above
        #: The lower bound if there is one, or else the upper; and the direction from it to the values.
        self.edge = np.select([below, above], [lower, upper], 0.0)
        self.side = np.where(below, 1.0, -1.0)
        self.width = np.where(self.two_sided, upper, 1.0) - np.where(self.two_sided, lower, 0.0)

    def __len__(self) -> int:
        return len(self.edge)

    def constrained(self, free: np.ndarray) -> np.ndarray:
        one = self.one_sided
        two = self.two_sided
        values = free.copy()
        values[one] = self.edge[one, None] + self.side[one, None] * np.exp(free[one])
        values[two] = self.edge[two, None] + self.width[two, None] * special.expit(free[two])
        return values

    def free(self, values: np.ndarray) -> np.ndarray:
        one = self.one_sided
        two = self.two_sided
        free = values.copy()
        distances = self.side[:, None] * (values - self.edge[:, None])
        free[one] = _log(distances[one])
        free[two] = _log(distances[two]) - _log(self.width[two, None] - distances[two])
        return free

    def log_slopes(self, free: np.ndarray) -> np.ndarray:
        """The log of the size of each element's derivative."""
        two = self.two_sided
        logs = np.where(self.one_sided[:, None], free, 0.0)
        logs[two] = (
            np.log(self.width[two, None]) + special.log_expit(free[two]) + special.log_expit(-free[two])
        )
        return logs


class Constraint:
    """Values that are made of bounded elements. Here they are the elements themselves."""

    def __init__(self, lower: np.ndarray, upper: np.ndarray) -> None:
        self.lower = lower
        self.upper = upper
        self.bounds = Bounds(lower, upper)
        #: The number of free coordinates.
        self.size = len(lower)

    def assembled(self, elements: np.ndarray) -> np.ndarray:
        """The values that some elements make."""
        return elements

    def elements(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `assembled`."""
        return values

    def log_volume(self, elements: np.ndarray) -> np.ndarray:
        """For each point, the log Jacobian of `assembled`."""
        return np.zeros(elements.shape[1])

    def free(self, values: np.ndarray) -> np.ndarray:
        return self.bounds.free(self.elements(values))

    def constrained(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values, and each point's log Jacobian."""
        elements = self.bounds.constrained(free)
        log_jacobian = self.bounds.log_slopes(free).sum(axis=0) + self.log_volume(elements)
        return self.assembled(elements), log_jacobian


class Elementwise(Constraint):
    """Values with bounds of their own. One whose bounds are equal is a constant, and has no coordinate."""

    def __init__(self, lower: np.ndarray, upper: np.ndarray) -> None:
        self._varying = lower < upper
        self._constants = lower
        super().__init__(lower[self._varying], upper[self._varying])

    def assembled(self, elements: np.ndarray) -> np.ndarray:
        values = np.repeat(self._constants[:, None], elements.shape[1], axis=1)
        values[self._varying] = elements
        return values

    def elements(self, values: np.ndarray) -> np.ndarray:
        return values[self._varying]


class Ordered(Constraint):
    """The first value, and the steps up from it."""

    def __init__(self, count: int) -> None:
        super().__init__(np.where(np.arange(count), 0, -np.inf), np.full(count, np.inf))

    def assembled(self, elements: np.ndarray) -> np.ndarray:
        return elements.cumsum(axis=0)

    def elements(self, values: np.ndarray) -> np.ndarray:
        return np.diff(values, axis=0, prepend=0)


class Simplex(Constraint):
    """Stick-breaking: each entry but the last takes a share of what the earlier ones leave."""

    def __init__(self, count: int) -> None:
        super().__init__(np.zeros(count - 1), np.ones(count - 1))

    def assembled(self, elements: np.ndarray) -> np.ndarray:
        ones = np.ones((1, elements.shape[1]))
        return np.vstack([elements, ones]) * np.vstack([ones, np.cumprod(1 - elements, axis=0)])

    def elements(self, values: np.ndarray) -> np.ndarray:
        left = values[::-1].cumsum(axis=0)[::-1]
        return values[:-1] / left[:-1].clip(_TINY)

    def log_volume(self, elements: np.ndarray) -> np.ndarray:
        later_shares = np.arange(self.size)[::-1, None]
        return special.xlog1py(later_shares, -elements).sum(axis=0)


class CorrelationRoot(Constraint):
    """The Cholesky factor of a correlation matrix, row by row, from its partial correlations."""

    def __init__(self, count: int) -> None:
        self.count = count
        #: The row and the column of each partial correlation.
        self.below = np.tril_indices(count, -1)
        ones = np.ones(len(self.below[0]))
        super().__init__(-ones, ones)

    def assembled(self, elements: np.ndarray) -> np.ndarray:
        root = np.repeat(np.eye(self.count)[..., None], elements.shape[1], axis=2)
        root[self.below] = elements
        root[:, 1:] *= np.sqrt(np.cumprod(1 - root[:, :-1] ** 2, axis=1))
        return root.reshape(self.count**2, -1)

    def elements(self, values: np.ndarray) -> np.ndarray:
        root = values.reshape(self.count, self.count, -1)
        length_left = np.sqrt(np.square(root[:, ::-1]).cumsum(axis=1)[:, ::-1])
        return root[self.below] / length_left[self.below]

    def log_volume(self, elements: np.ndarray) -> np.ndarray:
        rows, columns = self.below
        later_in_row = (rows - columns - 1)[:, None]
        return special.xlog1py(later_in_row / 2, -np.square(elements)).sum(axis=0)

    def correlations(self, elements: np.ndarray) -> np.ndarray:
        """The correlations below the diagonal, row by row."""
        root = self.assembled(elements).reshape(self.count, self.count, -1)
        return np.einsum("ikp,jkp->ijp", root, root)[self.below]
