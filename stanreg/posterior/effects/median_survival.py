"""The time at which a survival curve falls to one half, in each draw."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stanreg.core.errors import ArgumentError, LimitError
from stanreg.model.response import Response
from stanreg.posterior.effects.averages import Estimand
from stanreg.posterior.effects.estimates import Estimates
from stanreg.posterior.effects.survival import MAX_TIMES, read_times

#: The curve is computed at so many quantiles of the recorded times, and at so many even steps.
_QUANTILES = 33
_EVEN_STEPS = 17
#: Keeps the log of a cumulative hazard finite.
_NEAR_ZERO = 1e-15


class MedianSurvival:
    """Finds medians on a grid of times. One that lies past the end of the grid is infinite."""

    def __init__(self, end: Any, response: Response, bends: ArrayLike = ()) -> None:
        """`bends` are times at which the hazard may jump."""
        recorded = response.y[np.isfinite(response.y)]
        ends = read_times(recorded.max() if end is None else end, response, "median")
        start = min(0, recorded.min())
        if len(ends) > 1 or ends[0] <= start:
            raise ArgumentError("For a median, times is the one time up to which to look, such as 60.")
        self.end = float(ends[0])
        self.is_discrete = response.family.support.integer
        if self.is_discrete:
            if self.end - start >= MAX_TIMES:
                raise LimitError(
                    f"A median of counts is sought up to {MAX_TIMES:,} at most. Give a lower times."
                )
            self.times = np.arange(start, np.floor(self.end) + 1)
            return
        if response.family.support.lower < 0:
            start -= np.ptp(recorded)
        quantiles = np.quantile(recorded, np.linspace(0, 1, _QUANTILES))
        self.times = np.union1d(quantiles[quantiles < self.end], np.linspace(start, self.end, _EVEN_STEPS))
        # Interpolation would cut the corner at a jump. Many jumps are thinned, to bound the work.
        inner = np.unique(bends)
        inner = inner[(inner > start) & (inner < self.end)]
        self.times = np.union1d(self.times, inner[:: 1 + len(inner) // _QUANTILES])

    def _crossing(self, survival: np.ndarray) -> np.ndarray:
        """The medians of curves that have the times along their first axis."""
        fallen = survival <= 0.5
        after = fallen.argmax(axis=0)
        medians = self.times[after]
        if not self.is_discrete:
            before = np.maximum(after - 1, 0)
            start = self.times[before]
            sides = np.take_along_axis(survival, np.array([before, after]), axis=0)
            with np.errstate(all="ignore"):
                hazards = -np.log(np.clip(sides, _NEAR_ZERO, 1 - _NEAR_ZERO))
                # The log cumulative hazard is nearly linear in log time, and for a Weibull curve exactly so.
                log_share = np.log(np.log(2) / hazards[0]) / np.log(hazards[1] / hazards[0])
                by_logs = start * (medians / start) ** log_share
                by_line = start + (medians - start) * (sides[0] - 0.5) / (sides[0] - sides[1])
            between = np.where((start > 0) & (sides[0] < 1), by_logs, by_line)
            medians = np.where(after > 0, between, medians)
        medians = np.where(fallen.any(axis=0), medians, np.inf)
        return np.where(np.isnan(survival[-1]), np.nan, medians)

    def of_rows(self, curves: Estimand) -> Estimand:
        """Each row's median, from its curve."""
        return Estimand(replace(curves.quantity, axis=None), curves.parts, self._crossing)

    def of_averages(self, curves: Estimates) -> Estimates:
        """The median of each averaged curve."""
        count = len(self.times)
        survival = curves.reduced(np.asarray, curves.ndraws).reshape(-1, count, curves.ndraws)
        keys = curves.keys.iloc[::count].drop(columns="time").reset_index(drop=True)
        return Estimates.held(keys, self._crossing(survival.swapaxes(0, 1)))

    def require_reached(self, medians: Estimates) -> None:
        """Refuse to compare medians of which some are only known to be late."""
        if medians.reduced(lambda values: np.isinf(values).sum(axis=1)[:, None], 1).any():
            raise ArgumentError(
                f"In some draws a median is not reached by {self.end:g}, so it cannot be compared. Compare "
                "type='rmst', or give a later end as times, to which the model then extrapolates."
            )
