"""Spline bases with a penalty on wiggliness, after Wood (2017), Generalized Additive Models, chapter 5."""

import math
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from stanreg.design.eigen import eigen, leading, null_basis

#: A thin-plate basis is built from at most this many of the distinct points.
MAX_KNOTS = 2000
#: The most distances between points and knots that are held at once.
_BLOCK_CELLS = 2_000_000
#: mgcv's default numbers of penalised thin-plate columns for one covariate, two, and more.
_PENALISED_COLUMNS = (8, 27, 100)
#: As in mgcv, a P-spline reaches this share of the data's range beyond either end.
_MARGIN = 0.001


def _encloses(ends: np.ndarray, points: np.ndarray) -> bool:
    return len(ends) == 2 and ends.min() <= points.min() and points.max() <= ends.max()


class Basis:
    """Learned from distinct points (rows x covariates); called on any finite points, it gives their columns."""

    penalty: np.ndarray
    #: The number of directions that the penalty leaves free.
    free: int
    #: It takes several covariates.
    multivariate = False

    def __init__(self, points: np.ndarray, size: int, order: int, knots: np.ndarray | None = None) -> None:
        raise NotImplementedError

    def __call__(self, points: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    @classmethod
    def sizes(cls, covariates: int, order: int) -> tuple[int, int]:
        """The least and the default `k`."""
        return 3, 10

    @classmethod
    def knots_wanted(cls, knots: np.ndarray, points: np.ndarray, size: int) -> str:
        """What a user's knots (knots x covariates) must be; "" if these will do."""
        raise NotImplementedError

    @property
    def size(self) -> int:
        return len(self.penalty)

    def shrink(self, factors: list[float]) -> None:
        """Penalise the free directions too, by these fractions of the weakest penalty."""
        values, vectors = eigen(self.penalty)
        vectors[:, -self.free :] = null_basis(vectors[:, -self.free :])
        values[-self.free :] = values[-self.free - 1] * np.array(factors)
        self.penalty = (vectors * values) @ vectors.T
        self.free = 0


class ThinPlate(Basis):
    """`bs = "tp"`: the best approximation of its size to a thin-plate spline with a knot at every point."""

    multivariate = True

    def __init__(self, points: np.ndarray, size: int, order: int, knots: np.ndarray | None = None) -> None:
        self.order = order
        self.shift = points.mean(axis=0)
        self.knots = np.unique(points if knots is None else knots, axis=0) - self.shift
        if len(self.knots) > MAX_KNOTS:
            self.knots = self.knots[np.linspace(0, len(self.knots) - 1, MAX_KNOTS).round().astype(int)]
        powers = product(range(order), repeat=points.shape[1])
        self.powers = np.array([power[::-1] for power in powers if sum(power) < order])
        self.free = len(self.powers)
        values, vectors = leading(self._radial(self.knots), size)
        # The radial weights must be orthogonal to the polynomials. Reflecting onto the last axes gives
        # mgcv's columns, on which its scaling of the penalty, and so the meaning of `sds`, depends.
        reflected = np.linalg.qr((vectors.T @ self._polynomials(self.knots))[::-1], mode="complete").Q
        allowed = reflected[::-1, : self.free - 1 : -1]
        self.weights = vectors @ allowed
        # Each column is divided by its root mean square, which is measured with a divisor of one.
        self.units = np.ones(size)
        self.units = np.sqrt(np.square(self(points)).mean(axis=0))
        self.units[self.units == 0] = 1
        penalty = np.pad((allowed.T * values) @ allowed, (0, self.free))
        self.penalty = penalty / np.outer(self.units, self.units)

    @classmethod
    def sizes(cls, covariates: int, order: int) -> tuple[int, int]:
        free = math.comb(order + covariates - 1, covariates)
        return free + 1, free + _PENALISED_COLUMNS[min(covariates, 3) - 1]

    @classmethod
    def knots_wanted(cls, knots: np.ndarray, points: np.ndarray, size: int) -> str:
        if len(np.unique(knots, axis=0)) >= size:
            return ""
        return f"at least {size} distinct points"

    def _polynomials(self, centred: np.ndarray) -> np.ndarray:
        return np.prod(centred[:, None, :] ** self.powers, axis=2)

    def _radial(self, centred: np.ndarray) -> np.ndarray:
        """Points x knots: the radial function of order m in d dimensions, at each distance r."""
        from scipy.spatial.distance import cdist

        m = self.order
        d = centred.shape[1]
        r = cdist(centred, self.knots)
        common = r ** (2 * m - d) / (4**m * math.pi ** (d / 2) * math.factorial(m - 1))
        if d % 2:
            return math.gamma(d / 2 - m) * common
        return (-1) ** (m + 1 + d // 2) * 2 / math.factorial(m - d // 2) * common * np.log(r + (r == 0))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        blocks = np.array_split(points - self.shift, len(points) * len(self.knots) // _BLOCK_CELLS + 1)
        columns = [
            np.hstack([self._radial(block) @ self.weights, self._polynomials(block)]) for block in blocks
        ]
        return np.vstack(columns) / self.units


class ShrunkThinPlate(ThinPlate):
    """`bs = "ts"`."""

    def __init__(self, points: np.ndarray, size: int, order: int, knots: np.ndarray | None = None) -> None:
        super().__init__(points, size, order, knots)
        self.shrink([0.1] * self.free)


class Cubic(Basis):
    """`bs = "cr"`: a natural cubic spline, by its values at knots on the quantiles."""

    free = 2
    boundary = "natural"

    def __init__(self, points: np.ndarray, size: int, order: int, knots: np.ndarray | None = None) -> None:
        self._interpolate(points if knots is None else knots, np.eye(size))

    @classmethod
    def knots_wanted(cls, knots: np.ndarray, points: np.ndarray, size: int) -> str:
        if len(np.unique(knots)) == len(knots) == size:
            return ""
        return f"{size} distinct numbers"

    @cached_property
    def spline(self) -> Any:
        from scipy.interpolate import CubicSpline

        return CubicSpline(self.knots, self.values, bc_type=self.boundary)

    def _interpolate(self, points: np.ndarray, values: np.ndarray) -> None:
        """Set the knots at quantiles of the points, each column's values at them, and the penalty."""
        self.knots = np.quantile(np.unique(points), np.linspace(0, 1, len(values)))
        self.values = values
        self.ends = (self.knots[0], self.knots[-1])
        # The second derivative is linear between knots, so the integral of its square is exact.
        curvature = self.spline(self.knots, 2)
        left = curvature[:-1]
        right = curvature[1:]
        widths = np.diff(self.knots)
        self.penalty = ((left.T * widths) @ (2 * left + right) + (right.T * widths) @ (left + 2 * right)) / 6

    def __call__(self, points: np.ndarray) -> np.ndarray:
        inside = np.clip(points[:, 0], *self.ends)
        return self.spline(inside) + (points - inside[:, None]) * self.spline(inside, 1)


class ShrunkCubic(Cubic):
    """`bs = "cs"`."""

    def __init__(self, points: np.ndarray, size: int, order: int, knots: np.ndarray | None = None) -> None:
        super().__init__(points, size, order, knots)
        self.shrink([0.1, 0.01])


class Cyclic(Cubic):
    """`bs = "cc"`: a cubic spline whose two ends meet."""

    free = 1
    boundary = "periodic"

    def __init__(self, points: np.ndarray, size: int, order: int, knots: np.ndarray | None = None) -> None:
        if knots is not None:
            points = np.vstack([knots, points]) if len(knots) == 2 else knots
        self._interpolate(points, np.eye(size - 1)[np.arange(size) % (size - 1)])

    @classmethod
    def knots_wanted(cls, knots: np.ndarray, points: np.ndarray, size: int) -> str:
        if _encloses(knots, points) or not super().knots_wanted(knots, points, size):
            return ""
        return f"the two ends of the cycle, with the data between them, or {size} distinct numbers"

    @classmethod
    def sizes(cls, covariates: int, order: int) -> tuple[int, int]:
        return 4, 10

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.spline(points[:, 0])


class PSpline(Cubic):
    """`bs = "ps"`: cubic B-splines on even knots, with a penalty on second differences."""

    def __init__(self, points: np.ndarray, size: int, order: int, knots: np.ndarray | None = None) -> None:
        span = points if knots is None else knots
        low = span.min() - _MARGIN * np.ptp(span)
        high = span.max() + _MARGIN * np.ptp(span)
        self.knots = low + (high - low) / (size - 3) * np.arange(-3, size + 1)
        if knots is not None and len(knots) > 2:
            self.knots = np.sort(knots[:, 0])
            low, high = self.knots[[3, -4]]
        self.ends = low, high
        differences = np.diff(np.eye(size), 2, axis=0)
        self.penalty = differences.T @ differences

    @classmethod
    def knots_wanted(cls, knots: np.ndarray, points: np.ndarray, size: int) -> str:
        distinct = np.unique(knots)
        ends = knots
        if len(distinct) == len(knots) == size + 4:
            ends = distinct[[3, -4]]
        if _encloses(ends, points):
            return ""
        return f"two ends, or {size + 4} distinct numbers with three beyond each end, with the data between the ends"

    @cached_property
    def spline(self) -> Any:
        from scipy.interpolate import BSpline

        return BSpline(self.knots, np.eye(len(self.knots) - 4), 3)

    @classmethod
    def sizes(cls, covariates: int, order: int) -> tuple[int, int]:
        return 4, 10


class Ridge(Basis):
    """`bs = "re"`: a column for each level of a factor, from its codes; or with no levels, a number itself."""

    free = 0

    def __init__(self, levels: int) -> None:
        self.levels = levels

    @property
    def size(self) -> int:
        return self.levels or 1

    @cached_property
    def penalty(self) -> np.ndarray:  # type: ignore[override]
        return np.eye(self.size)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        if not self.levels:
            return points
        return (points == np.arange(self.levels)).astype(float)


BASES: dict[str, type[Basis]] = {
    "tp": ThinPlate,
    "ts": ShrunkThinPlate,
    "cr": Cubic,
    "cs": ShrunkCubic,
    "cc": Cyclic,
    "ps": PSpline,
}
