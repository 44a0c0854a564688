"""M-splines for a baseline hazard, and their integrals (Ramsay, 1988)."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from stanreg.core.errors import DataError, FormulaError, LimitError
from stanreg.core.limits import MAX_BASIS_SIZE
from stanreg.design.hazard_knots import default_intervals, event_knots

OPTIONS = ("df", "degree", "knots", "Boundary.knots", "intercept")
#: Polynomials of a higher degree would lose digits.
_HIGHEST_DEGREE = 5
#: What `bhaz()` leaves unsaid, under a Dirichlet prior and under the random walk. Straight lines between the knots can
#: follow a sudden fall of the hazard, where a positive sum of cubics needs three more knots.
SIMPLEX_DEFAULTS = {"degree": 3, "df": 5}
SMOOTH_DEFAULTS = {"degree": 1}


def _order(options: Mapping[str, Any]) -> tuple[int, int]:
    """The degree, and the number of splines that there are without inner knots."""
    degree = int(options["degree"])
    return degree, degree + bool(options.get("intercept", True))


def check_options(options: Mapping[str, Any]) -> None:
    """Refuse arguments of `bhaz()` that give no basis."""
    if options["degree"] not in range(_HIGHEST_DEGREE + 1):
        raise FormulaError(f"The degree of bhaz() is a whole number from 0 to {_HIGHEST_DEGREE}.")
    if options.get("intercept", True) not in (True, False):
        raise FormulaError("The intercept of bhaz() is TRUE or FALSE.")
    for name in {"knots", "Boundary.knots"} & options.keys():
        knots = np.atleast_1d(options[name])
        numbers = knots.dtype.kind in "if" and np.isfinite(knots).all()
        if not numbers or (name != "knots" and len(knots) != 2):
            raise FormulaError(f"The {name} of bhaz() are times, as in c(1, 5).")
    least = _order(options)[1]
    df = least + np.size(options["knots"]) if "knots" in options else options.get("df", max(2, least))
    if not isinstance(df, int | float) or df % 1 or df < max(2, least):
        raise FormulaError(f"The df of bhaz() is a whole number of at least {max(2, least)}, not {df!r}.")
    if df > MAX_BASIS_SIZE:
        raise LimitError(f"bhaz() asks for {df:,.0f} splines; the most is {MAX_BASIS_SIZE}. Lower df.")


def _ends(times: np.ndarray, usual: tuple[float, float], options: Mapping[str, Any]) -> tuple[float, float]:
    """The stated ends of the basis, or else the usual ones."""
    start, end = sorted(options.get("Boundary.knots", usual))
    if start == end:
        raise DataError(
            "All times are equal, so they cannot shape a baseline hazard. Try the exponential family."
        )
    if not 0 <= start <= times.min() or end < times.max():
        raise DataError(
            f"The Boundary.knots of bhaz() must not be negative, and must hold all times, from {times.min():g} "
            f"to {times.max():g}."
        )
    return start, end


def _stated_knots(start: float, end: float, options: Mapping[str, Any]) -> np.ndarray:
    knots = np.r_[start, np.sort(np.atleast_1d(options["knots"])), end]
    if (np.diff(knots) <= 0).any():
        raise DataError(f"The knots of bhaz() must differ, and lie between {start:g} and {end:g}.")
    return knots


def _intervals(options: Mapping[str, Any]) -> int:
    """The number of intervals between knots that gives `df` splines."""
    return int(options["df"]) - _order(options)[1] + 1


def quantile_knots(times: np.ndarray, options: Mapping[str, Any]) -> np.ndarray:
    """The ends, just outside the times, and between them knots at the times' quantiles, as in brms."""
    margin = np.ptp(times) / 50
    start, end = _ends(times, (max(times.min() - margin, 0), times.max() + margin), options)
    if "knots" in options:
        return _stated_knots(start, end, options)
    shares = np.linspace(0, 1, _intervals(options) + 1)
    knots = np.r_[start, np.quantile(times, shares[1:-1]), end]
    distinct = (np.diff(knots) > 0).all()  # Ties can merge quantiles.
    return knots if distinct else start + shares * (end - start)


def following_knots(
    times: np.ndarray, events: np.ndarray, follow_up: tuple[float, float], options: Mapping[str, Any]
) -> np.ndarray:
    """The ends of the follow-up, and between them knots that follow the `events`, a count for each of the times."""
    start, end = _ends(times, follow_up, options)
    if "knots" in options:
        return _stated_knots(start, end, options)
    times = times[events > 0]
    events = events[events > 0]
    if "df" in options:
        return event_knots(times, events, start, end, _intervals(options))
    fewest = _intervals({**options, "df": 2})  # A walk needs a step.
    return event_knots(times, events, start, end, max(fewest, default_intervals(times, events)))


class HazardBasis:
    """Each spline has an area of 1 between the ends, and is zero before them.

    After them it keeps its mean height or, with `keeps_last`, the height that it has at the end.
    """

    def __init__(self, knots: np.ndarray, options: Mapping[str, Any], keeps_last: bool = False) -> None:
        from scipy.interpolate import BSpline, PPoly

        degree, least = _order(options)
        self.start, self.end, self.size = float(knots[0]), float(knots[-1]), least + len(knots) - 2
        padded = np.pad(knots, degree, "edge")
        widths = (padded[degree + 1 :] - padded[: -degree - 1]) / (degree + 1)
        #: The weights of a constant hazard whose area between the ends is 1.
        self.flat_weights = widths[-self.size :] / (self.end - self.start)
        #: Each spline's mean time.
        self.centres = np.convolve(padded, np.full(degree + 2, 1 / (degree + 2)), "valid")[-self.size :]
        heights = np.diag(1 / widths)[:, -self.size :]
        areas = BSpline(padded, heights, degree).antiderivative()
        #: Where each polynomial piece starts.
        self.breaks = np.r_[knots[:-1], np.nextafter(self.end, math.inf)]
        #: Pieces x powers x splines: the integrals' coefficients, in the time since the piece's start.
        self.pieces = np.stack([areas(self.breaks, k) / math.factorial(k) for k in range(degree + 2)], axis=1)
        self.pieces[-1] = 0
        self.pieces[-1, 0] = 1
        if keeps_last:
            self.pieces[-1, 1, -1] = 1 / widths[-1]
        else:
            self.pieces[-1, 1] = 1 / (self.end - self.start)
        self._areas = PPoly(self.pieces.swapaxes(0, 1)[::-1], np.r_[self.breaks, 2 * self.end])

    def cumulative(self, times: np.ndarray) -> np.ndarray:
        """Times x splines: the area up to each time."""
        return self._areas(np.maximum(times, self.start))

    def hazard(self, times: np.ndarray) -> np.ndarray:
        """Times x splines: the height at each time."""
        return np.where(times[:, None] < self.start, 0, self._areas(times, 1).clip(0))

    def time_of(self, goal: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """When a cumulative hazard reaches `goal`. Its `weights` have the splines along a leading axis."""
        total, last_hazard = np.tensordot(self.pieces[-1, :2], weights, 1)
        time = self.end + (goal - total) / last_hazard
        for piece, start, width in zip(self.pieces, self.breaks, np.diff(self.breaks), strict=False):
            terms = np.tensordot(piece * width ** np.arange(len(piece))[:, None], weights, 1)
            within = (terms[0] <= goal) & (goal < total) & (goal <= terms.sum(axis=0) + 1e-12 * total)
            own, wanted = np.broadcast_to(terms, (len(terms), *goal.shape))[:, within], goal[within]
            share = np.full(len(wanted), 0.5)
            for step in 0.5 ** np.arange(2, 34):
                reached = np.polynomial.polynomial.polyval(share, own, tensor=False)
                share += np.copysign(step, wanted - reached)
            time[within] = start + share * width
        return time
