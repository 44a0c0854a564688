"""Spline bases with a penalty on wiggliness, after Wood (2017), Generalized Additive Models, chapter 5."""

import math
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from stanreg.design.eigen import eigen, leading

#: A thin-plate basis is built from at most this many of the distinct points.
MAX_KNOTS = 2000
_BLOCK_CELLS = 2_000_000


class Basis:
    """Learned from distinct points (rows x covariates); called on any finite points, it gives their columns."""

    penalty: np.ndarray
    #: The number of directions that the penalty leaves free.
    free: int
    #: It takes several covariates.
    multivariate = False

    def __init__(self, points: np.ndarray, size: int, order: int) -> None:
        raise NotImplementedError

    def __call__(self, points: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    @classmethod
    def sizes(cls, covariates: int, order: int) -> tuple[int, int]:
        """The least and the default `k`."""
        return 3, 10

    def shrink(self, factors: list[float]) -> None:
        """Penalise the free directions too, by these fractions of the weakest penalty."""
        values, vectors = eigen(self.penalty)
        values[-self.free :] = values[-self.free - 1] * np.array(factors)
        self.penalty, self.free = (vectors * values) @ vectors.T, 0


class ThinPlate(Basis):
    """`bs = "tp"`: the best approximation of its size to a thin-plate spline with a knot at every point."""

    multivariate = True

    def __init__(self, points: np.ndarray, size: int, order: int) -> None:
        self.order, self.shift = order, points.mean(axis=0)
        self.knots = np.unique(points, axis=0) - self.shift
        if len(self.knots) > MAX_KNOTS:
            self.knots = self.knots[np.linspace(0, len(self.knots) - 1, MAX_KNOTS).round().astype(int)]
        powers = product(range(order), repeat=points.shape[1])
        self.powers = np.array([power[::-1] for power in powers if sum(power) < order])
        self.free = len(self.powers)
        values, vectors = leading(self._radial(self.knots), size)
        # The radial weights must be orthogonal to the polynomials. Reflecting onto the last axes gives
        # mgcv's columns, on which its scaling of the penalty, and so the meaning of `sds`, depends.
        reflected = np.linalg.qr((vectors.T @ self._polynomials(self.knots))[::-1], mode="complete")[0]
        allowed = reflected[::-1, : self.free - 1 : -1]
        self.weights, self.units = vectors @ allowed, np.ones(size)
        self.units = np.sqrt(np.square(self(points)).mean(axis=0))
        self.units[self.units == 0] = 1
        self.penalty = np.pad((allowed.T * values) @ allowed, (0, self.free)) / np.outer(
            self.units, self.units
        )

    @classmethod
    def sizes(cls, covariates: int, order: int) -> tuple[int, int]:
        free = math.comb(order + covariates - 1, covariates)
        return free + 1, free + (8, 27, 100)[min(covariates, 3) - 1]

    def _polynomials(self, centred: np.ndarray) -> np.ndarray:
        return np.prod(centred[:, None, :] ** self.powers, axis=2)

    def _radial(self, centred: np.ndarray) -> np.ndarray:
        from scipy.spatial.distance import cdist

        m, d, r = self.order, centred.shape[1], cdist(centred, self.knots)
        common = r ** (2 * m - d) / (4**m * math.pi ** (d / 2) * math.factorial(m - 1))
        if d % 2:
            return math.gamma(d / 2 - m) * common
        return (-1) ** (m + 1 + d // 2) * 2 / math.factorial(m - d // 2) * common * np.log(r + (r == 0))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        blocks = np.array_split(points - self.shift, len(points) * len(self.knots) // _BLOCK_CELLS + 1)
        columns = [np.hstack([self._radial(one) @ self.weights, self._polynomials(one)]) for one in blocks]
        return np.vstack(columns) / self.units


class ShrunkThinPlate(ThinPlate):
    """`bs = "ts"`."""

    def __init__(self, points: np.ndarray, size: int, order: int) -> None:
        super().__init__(points, size, order)
        self.shrink([0.1] * self.free)


class Cubic(Basis):
    """`bs = "cr"`: a natural cubic spline, by its values at knots on the quantiles."""

    free, boundary = 2, "natural"

    def __init__(self, points: np.ndarray, size: int, order: int) -> None:
        self._interpolate(points, np.eye(size))

    @cached_property
    def spline(self) -> Any:
        from scipy.interpolate import CubicSpline

        return CubicSpline(self.knots, self.values, bc_type=self.boundary)

    def _interpolate(self, points: np.ndarray, values: np.ndarray) -> None:
        knots = np.quantile(np.unique(points), np.linspace(0, 1, len(values)))
        self.knots, self.values, self.ends = knots, values, (knots[0], knots[-1])
        # The second derivative is linear between knots, so the integral of its square is exact.
        curvature, widths = self.spline(knots, 2), np.diff(knots)
        left, right = curvature[:-1], curvature[1:]
        self.penalty = ((left.T * widths) @ (2 * left + right) + (right.T * widths) @ (left + 2 * right)) / 6

    def __call__(self, points: np.ndarray) -> np.ndarray:
        inside = np.clip(points[:, 0], *self.ends)
        return self.spline(inside) + (points - inside[:, None]) * self.spline(inside, 1)


class ShrunkCubic(Cubic):
    """`bs = "cs"`."""

    def __init__(self, points: np.ndarray, size: int, order: int) -> None:
        super().__init__(points, size, order)
        self.shrink([0.1, 0.01])


class Cyclic(Cubic):
    """`bs = "cc"`: a cubic spline whose two ends meet."""

    free, boundary = 1, "periodic"

    def __init__(self, points: np.ndarray, size: int, order: int) -> None:
        self._interpolate(points, np.eye(size - 1)[np.arange(size) % (size - 1)])

    @classmethod
    def sizes(cls, covariates: int, order: int) -> tuple[int, int]:
        return 4, 10

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.spline(points[:, 0])


class PSpline(Cubic):
    """`bs = "ps"`: cubic B-splines on even knots, with a penalty on second differences."""

    def __init__(self, points: np.ndarray, size: int, order: int) -> None:
        margin = 0.001 * np.ptp(points)
        self.ends = low, high = points.min() - margin, points.max() + margin
        self.knots = low + (high - low) / (size - 3) * np.arange(-3, size + 1)
        differences = np.diff(np.eye(size), 2, axis=0)
        self.penalty = differences.T @ differences

    @cached_property
    def spline(self) -> Any:
        from scipy.interpolate import BSpline

        return BSpline(self.knots, np.eye(len(self.knots) - 4), 3)

    @classmethod
    def sizes(cls, covariates: int, order: int) -> tuple[int, int]:
        return 4, 10


BASES: dict[str, type[Basis]] = {
    "tp": ThinPlate,
    "ts": ShrunkThinPlate,
    "cr": Cubic,
    "cs": ShrunkCubic,
    "cc": Cyclic,
    "ps": PSpline,
}
