"""M-splines for a baseline hazard, and their integrals (Ramsay, 1988)."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from stanreg.core.errors import DataError, FormulaError, LimitError
from stanreg.core.limits import MAX_BASIS_SIZE

OPTIONS = ("df", "degree", "knots", "Boundary.knots", "intercept")
#: Polynomials of a higher degree would lose digits.
_HIGHEST_DEGREE = 5


def _order(options: Mapping[str, Any]) -> tuple[int, int]:
    """The degree, and the number of splines that there are without inner knots."""
    degree = int(options.get("degree", 3))
    return degree, degree + bool(options.get("intercept", True))


def check_options(options: Mapping[str, Any]) -> None:
    """Refuse arguments of `bhaz()` that give no basis."""
    if options.get("degree", 3) not in range(_HIGHEST_DEGREE + 1):
        raise FormulaError(f"The degree of bhaz() is a whole number from 0 to {_HIGHEST_DEGREE}.")
    if options.get("intercept", True) not in (True, False):
        raise FormulaError("The intercept of bhaz() is TRUE or FALSE.")
    for name in {"knots", "Boundary.knots"} & options.keys():
        knots = np.atleast_1d(options[name])
        numbers = knots.dtype.kind in "if" and np.isfinite(knots).all()
        if not numbers or (name != "knots" and len(knots) != 2):
            raise FormulaError(f"The {name} of bhaz() are times, as in c(1, 5).")
    least = _order(options)[1]
    df = least + np.size(options["knots"]) if "knots" in options else options.get("df", 5)
    if not isinstance(df, int | float) or df % 1 or df < max(2, least):
        raise FormulaError(f"The df of bhaz() is a whole number of at least {max(2, least)}, not {df!r}.")
    if df > MAX_BASIS_SIZE:
        raise LimitError(f"bhaz() asks for {df:,.0f} splines; the most is {MAX_BASIS_SIZE}. Lower df.")


def place_knots(times: np.ndarray, options: Mapping[str, Any]) -> np.ndarray:
    """The ends, just outside the times, and between them knots at the times' quantiles."""
    margin = np.ptp(times) / 50
    start, end = sorted(options.get("Boundary.knots", (max(times.min() - margin, 0), times.max() + margin)))
    if start == end:
        raise DataError(
            "All times are equal, so they cannot shape a baseline hazard. Try the exponential family."
        )
    if not 0 <= start <= times.min() or end < times.max():
        raise DataError(
            f"The Boundary.knots of bhaz() must not be negative, and must hold all times, from {times.min():g} "
            f"to {times.max():g}."
        )
    if "knots" in options:
        knots = np.r_[start, np.sort(np.atleast_1d(options["knots"])), end]
        if (np.diff(knots) <= 0).any():
            raise DataError(f"The knots of bhaz() must differ, and lie between {start:g} and {end:g}.")
        return knots
    shares = np.linspace(0, 1, int(options.get("df", 5)) - _order(options)[1] + 2)
    knots = np.r_[start, np.quantile(times, shares[1:-1]), end]
    distinct = (np.diff(knots) > 0).all()  # Ties can merge quantiles.
    return knots if distinct else start + shares * (end - start)


class HazardBasis:
    """Each spline has an area of 1 between the ends. It is zero before them, and keeps its mean height after."""

    def __init__(self, knots: np.ndarray, options: Mapping[str, Any]) -> None:
        from scipy.interpolate import BSpline, PPoly

        degree, least = _order(options)
        self.start, self.end, self.size = float(knots[0]), float(knots[-1]), least + len(knots) - 2
        padded = np.pad(knots, degree, "edge")
        heights = np.diag((degree + 1) / (padded[degree + 1 :] - padded[: -degree - 1]))[:, -self.size :]
        areas = BSpline(padded, heights, degree).antiderivative()
        #: Where each polynomial piece starts.
        self.breaks = np.r_[knots[:-1], np.nextafter(self.end, math.inf)]
        #: Pieces x powers x splines: the integrals' coefficients, in the time since the piece's start.
        self.pieces = np.stack([areas(self.breaks, k) / math.factorial(k) for k in range(degree + 2)], axis=1)
        self.pieces[-1] = 0
        self.pieces[-1, :2] = [[1], [1 / (self.end - self.start)]]
        self._areas = PPoly(self.pieces.swapaxes(0, 1)[::-1], np.r_[self.breaks, 2 * self.end])

    def cumulative(self, times: np.ndarray) -> np.ndarray:
        """Times x splines: the area up to each time."""
        return self._areas(np.maximum(times, self.start))

    def hazard(self, times: np.ndarray) -> np.ndarray:
        """Times x splines: the height at each time."""
        return np.where(times[:, None] < self.start, 0, self._areas(times, 1).clip(0))

    def time_of(self, goal: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """When a cumulative hazard reaches `goal`. Its `weights` have the splines along a leading axis."""
        time = self.end + (goal - 1) * (self.end - self.start)
        for piece, start, width in zip(self.pieces, self.breaks, np.diff(self.breaks), strict=False):
            terms = np.tensordot(piece * width ** np.arange(len(piece))[:, None], weights, 1)
            within = (terms[0] <= goal) & (goal < 1) & (goal <= terms.sum(axis=0) + 1e-12)
            own, wanted = np.broadcast_to(terms, (len(terms), *goal.shape))[:, within], goal[within]
            share = np.full(len(wanted), 0.5)
            for step in 0.5 ** np.arange(2, 34):
                reached = np.polynomial.polynomial.polyval(share, own, tensor=False)
                share += np.copysign(step, wanted - reached)
            time[within] = start + share * width
        return time
