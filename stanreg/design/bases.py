"""Numeric transforms that learn from a column: `scale`, `poly`, `bs` and `ns`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stanreg.core.errors import DataError
from stanreg.core.limits import MAX_BASIS_SIZE, MAX_DEGREE
from stanreg.design.options import Options
from stanreg.design.values import Values


def _columns(matrix: np.ndarray) -> Values:
    return Values(matrix[:, 0] if matrix.shape[1] == 1 else matrix)


@dataclass(frozen=True)
class Scale:
    """R's `scale`."""

    centre: float
    spread: float

    @classmethod
    def learn(cls, values: Values, options: Options) -> "Scale":
        x = options.observed(values)
        centre = options.flag_or_number("center")
        spread = options.flag_or_number("scale")
        if isinstance(centre, bool):
            centre = float(x[0] + (x - x[0]).mean()) if centre else 0.0  # exact for a constant column
        if isinstance(spread, bool):
            spread = float(np.sqrt(np.sum((x - centre) ** 2) / max(len(x) - 1, 1))) if spread else 1.0
        if spread == 0:
            raise DataError(f"{options.term} divides by zero, as its column is constant. Remove the term.")
        return cls(centre, spread)

    def __call__(self, values: Values, term: str) -> Values:
        return Values((values.numbers(term) - self.centre) / self.spread)


@dataclass(frozen=True, eq=False)
class Polynomial:
    """R's `poly`, by a three-term recurrence: each column is ((x - shift) * last - carry * last but one) / norm."""

    first: float
    steps: tuple[tuple[float, float, float], ...]

    @classmethod
    def learn(cls, values: Values, options: Options) -> "Polynomial":
        x = options.observed(values)
        degree = options.count("degree", 1, most=MAX_DEGREE)
        if options.flag("raw", False):
            return cls(1.0, ((0.0, 0.0, 1.0),) * degree)
        if degree >= (distinct := len(np.unique(x))):
            raise DataError(
                f"{options.term} needs over {degree} distinct values, not {distinct}. Lower the degree."
            )
        first = len(x) ** -0.5
        previous = np.zeros_like(x)
        current = np.full_like(x, first)
        norm = 0.0
        steps = []
        for _ in range(degree):
            shift = x.mean() + (x - x.mean()) @ current**2
            carry = norm
            following = (x - shift) * current - carry * previous
            norm = float(np.linalg.norm(following))
            previous = current
            current = following / norm
            steps.append((float(shift), carry, norm))
        return cls(first, tuple(steps))

    def __call__(self, values: Values, term: str) -> Values:
        x = np.atleast_1d(values.numbers(term))
        columns = [np.zeros_like(x), np.full_like(x, self.first)]
        for shift, carry, norm in self.steps:
            columns.append(((x - shift) * columns[-1] - carry * columns[-2]) / norm)
        return _columns(np.column_stack(columns[2:]))


@dataclass(frozen=True, eq=False)
class Spline:
    """R's `bs` and `ns`: combinations of B-splines. A natural spline is linear beyond its boundary."""

    knots: np.ndarray
    degree: int
    weights: np.ndarray
    natural: bool = False

    @classmethod
    def learn_bs(cls, values: Values, options: Options) -> "Spline":
        degree = options.count("degree", 3, most=MAX_DEGREE)
        return cls._learn(values, options, degree, smallest=degree)

    @classmethod
    def learn_ns(cls, values: Values, options: Options) -> "Spline":
        cubic = cls._learn(values, options, 3, smallest=1)
        curvature = cubic._spline()(cubic.knots[[0, -1]], nu=2)
        straight_ends = np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]
        return cls(cubic.knots, 3, cubic.weights @ straight_ends, natural=True)

    @classmethod
    def _learn(cls, values: Values, options: Options, degree: int, smallest: int) -> "Spline":
        x = options.observed(values)
        intercept = options.flag("intercept", False)
        ends = np.sort(options.numbers("Boundary.knots", [x.min(), x.max()]))
        inside = x[(x >= ends[0]) & (x <= ends[-1])]
        if len(ends) != 2 or not 0 < np.ptp(ends) < np.inf or len(inside) == 0:
            raise DataError(f"{options.term} needs two distinct boundary knots with data between them.")
        smallest += intercept
        if "knots" in options:
            inner = np.sort(options.numbers("knots", [], most=MAX_BASIS_SIZE))
            if options.count("df", smallest + len(inner), most=2 * MAX_BASIS_SIZE) != smallest + len(inner):
                raise options.refusal("df", "left out when the knots are given")
        else:
            count = options.count("df", smallest, least=smallest, most=MAX_BASIS_SIZE) - smallest
            inner = _off_the_ends(np.quantile(inside, np.linspace(0, 1, count + 2)[1:-1]), *ends)
        if not ((inner > ends[0]) & (inner < ends[1])).all():
            raise DataError(
                f"The knots of {options.term} must lie strictly between {ends[0]:g} and {ends[1]:g}. "
                "Give other knots, or a lower df."
            )
        knots = np.concatenate([np.repeat(ends[0], degree + 1), inner, np.repeat(ends[1], degree + 1)])
        weights = np.eye(len(inner) + degree + 1)
        if not intercept:
            weights = weights[:, 1:]
        return cls(knots, degree, weights)

    def _spline(self) -> Any:
        from scipy.interpolate import BSpline

        return BSpline(self.knots, self.weights, self.degree)

    def __call__(self, values: Values, term: str) -> Values:
        x = np.atleast_1d(values.numbers(term))
        spline = self._spline()
        if not self.natural:
            return _columns(spline(x))
        nearest = np.clip(x, self.knots[0], self.knots[-1])
        return _columns(spline(nearest) + (x - nearest)[:, None] * spline(nearest, nu=1))


def _off_the_ends(knots: np.ndarray, low: float, high: float) -> np.ndarray:
    """Move quantiles that ties put on the boundary an eighth of the way to the next knot, as R does."""
    if (knots > low).any():
        knots = np.where(knots == low, low + (knots[knots > low].min() - low) / 8, knots)
    if (knots < high).any():
        knots = np.where(knots == high, high - (high - knots[knots < high].max()) / 8, knots)
    return knots
