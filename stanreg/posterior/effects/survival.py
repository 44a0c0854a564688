"""Survival, hazard and restricted mean over time, from a family's distribution function and density."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, FamilyError, LimitError, choose, warn
from stanreg.families.additions import observation, truncation
from stanreg.families.base import Family
from stanreg.families.values import Values
from stanreg.model.response import Response
from stanreg.posterior.effects.averages import Estimand
from stanreg.posterior.prediction import Chunk, Prediction
from stanreg.posterior.quantities import Quantity

TYPES = {
    "survival": "Survival probability",
    "hazard": "Hazard",
    "rmst": "Restricted mean survival time",
    "median": "Median survival time",
}
MAX_TIMES = 2_000
_DEFAULT_TIMES = 51
#: Stands for zero where only the limit of a density exists there.
_TINY = 1e-300
#: One time for all rows, or rows x 1.
Time = float | np.ndarray


class Lifetime:
    """The response's distribution on some rows, within any truncation. Methods give rows x draws."""

    def __init__(self, family: Family, p: Values) -> None:
        self.family, self.p = family, observation.adjusted(p)
        self.lower, self.upper = observation.bounds(family, p)
        self.last = np.minimum(self.upper, p["trials"] if "trials" in p else family.support.upper)  # noqa: SIM401
        self.log_total = truncation.log_mass(family, self.lower, self.upper, self.p)

    def _at(self, time: Time) -> np.ndarray:
        """The time on each row, moved into the values that are possible there."""
        time = np.floor(time) if self.family.support.integer else time
        return np.minimum(np.maximum(time, self.lower), self.last)

    def log_survival(self, time: Time) -> np.ndarray:
        """log P(T > time)."""
        at = self._at(time)
        over = at >= self.last
        beyond = truncation.log_mass(self.family, np.where(over, -np.inf, at), self.upper, self.p)
        beyond -= self.log_total
        beyond[over[:, 0]] = -np.inf
        return beyond

    def survival(self, time: Time) -> np.ndarray:
        return np.exp(self.log_survival(time))

    def log_hazard_parts(self, time: Time) -> tuple[np.ndarray, np.ndarray]:
        """The logs of the density, and of the chance of being at risk. A count is at risk at its own value."""
        support = self.family.support
        at_risk = self.log_survival(time - support.integer)
        possible = (time >= self.lower + support.integer) & (time <= self.last) & (time >= support.lower)
        if not possible.any():
            return np.full(self.p.shape, -np.inf), at_risk
        starts_at_zero = support.lower == 0 and not support.integer
        at = np.where((time == 0) & starts_at_zero, _TINY, time)
        density = self.family.log_density(np.minimum(at, self.last), self.p)
        return np.where(possible, density - self.log_total, -np.inf), at_risk

    def _mean_in_closed_form(self, time: float) -> np.ndarray:
        """The area is the mean of those who die by then, and the time itself for the others."""
        if np.isfinite(self.family.horizon):
            return self.family.restricted_mean(time, self.lower, self.upper, self.p)
        start, end, alive = self._at(0), self._at(time), self.survival(time)
        area = time * alive
        if len(rows := np.flatnonzero(end > start)):
            mean = truncation.mean_between(self.family, start[rows], end[rows], self.p.take(rows))
            dead = (self.survival(0) - alive)[rows]
            area[rows] += np.where(dead == 0, 0, dead * mean)
        return area

    def _area(self, start: float, end: float) -> np.ndarray:
        from scipy.integrate import quad_vec

        if self.family.support.integer:
            steps = np.arange(np.floor(start), end)
            areas = (self.survival(k) * (min(k + 1, end) - max(k, start)) for k in steps)
            return sum(areas, np.zeros(self.p.shape))
        # The breaks let it find a fall that is over early in a long interval.
        breaks = [point for point in end * 0.1 ** np.arange(1, 5) if point > start]
        options: dict[str, Any] = {"epsrel": 1e-6, "norm": "max", "points": breaks}
        area = quad_vec(lambda time: np.nan_to_num(self.survival(time)), start, end, **options)[0]
        return np.where(np.isnan(self.survival(end)), np.nan, area)

    def restricted_means(self, times: np.ndarray) -> Iterator[np.ndarray]:
        """The area under the survival curve from zero to each time; numerically where the family has no mean."""
        reached, area = 0.0, np.zeros(self.p.shape)
        for time in times:
            exact: Any = np.nan
            with suppress(FamilyError, NotImplementedError):
                exact = self._mean_in_closed_form(time)
            if np.isfinite(exact).all():
                area = exact
            elif time != reached:
                area = area + self._area(reached, time) if time > reached else self._area(0, time)
            reached = time
            yield area


def with_horizon(answer: Any, responses: Sequence[Response]) -> Any:
    """A table of effects on the mean, with a column that gives the end of any mean that is restricted."""
    restricted = [response for response in responses if np.isfinite(response.family.horizon)]
    if not restricted or not isinstance(answer, pd.DataFrame):
        return answer
    if len(responses) == 1:
        answer["restricted_mean_to"] = restricted[0].family.horizon
    elif "resp" in answer:
        horizons = {response.name: response.family.horizon for response in restricted}
        answer["restricted_mean_to"] = answer["resp"].astype(object).map(horizons)
    return answer


def read_times(times: Any, response: Response, kind: str) -> np.ndarray:
    """The user's times, or some from zero to the longest that was recorded."""
    choose("type", kind, TYPES)
    family = response.family
    if "cens" not in family.additions:
        raise FamilyError(
            f"The {family.name} family has no survival curve. Fit one that takes cens(), such as weibull."
        )
    whole = family.support.integer
    if times is None:
        seen = response.y[np.isfinite(response.y)]
        times = np.linspace(0 if kind == "rmst" else min(0, seen.min()), max(0, seen.max()), _DEFAULT_TIMES)
        return np.unique(times.round()) if whole else times[kind == "hazard" :]
    found = np.atleast_1d(times)
    if found.dtype.kind not in "iuf" or found.ndim > 1 or not found.size or not np.isfinite(found).all():
        raise ArgumentError("times must be finite numbers on the response's scale, such as [1, 2, 5].")
    if len(found) > MAX_TIMES:
        raise LimitError(f"There are {len(found):,} times; the most is {MAX_TIMES:,}. Give fewer.")
    if kind == "rmst" and found.min() < 0:
        raise ArgumentError("A restricted mean runs from zero, so times cannot be negative.")
    if kind == "hazard" and whole and (found % 1).any():
        raise ArgumentError(f"The {family.name} family has a hazard only at whole numbers. Round the times.")
    if found.max() > family.horizon:
        warn(
            f"Some times lie past the end of follow-up, at {family.horizon:g}. The data say nothing of the hazard "
            "there, and the intervals leave out that doubt. Give earlier times, or fit a family such as weibull."
        )
    return found.astype(float)


def curves(prediction: Prediction, times: np.ndarray, kind: str, averaged: bool) -> Estimand:
    """Times x rows x draws. The hazard of an average is that of the averaged survival curve."""
    (response,) = prediction.responses

    def parts(chunk: Chunk) -> list[np.ndarray]:
        (p,) = chunk.ps
        if kind == "rmst":
            return [np.array(list(Lifetime(response.family, p).restricted_means(times)))]
        # A chunk has few rows, often one, so a call for each time would go mostly on overhead.
        lifetime = Lifetime(response.family, p.tiled(len(times)))
        row_times = times.repeat(p.shape[0])[:, None]
        shape = (len(times), *p.shape)
        if kind == "survival":
            return [lifetime.survival(row_times).reshape(shape)]
        density, at_risk = (part.reshape(shape) for part in lifetime.log_hazard_parts(row_times))
        return [np.exp(density), np.exp(at_risk)] if averaged else [np.exp(density - at_risk)]

    finish: Any = np.divide if kind == "hazard" and averaged else np.asarray
    index = pd.Index(times, name="time")
    quantity = Quantity(prediction.with_width(len(times)), lambda chunk: finish(*parts(chunk)), index)
    return Estimand(quantity, parts, finish)
