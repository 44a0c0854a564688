"""Proportional hazards with a baseline of M-splines, and the addition `bhaz()` that shapes it."""

import copy
import math
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from stanreg.core.errors import LimitError, listing
from stanreg.core.fragment import Fragment
from stanreg.core.learned import remembered
from stanreg.core.limits import MAX_BY_LEVELS
from stanreg.core.links import LINKS, POSITIVE_LINKS, log1m_exp
from stanreg.design.hazard_basis import (
    OPTIONS,
    SIMPLEX_DEFAULTS,
    SMOOTH_DEFAULTS,
    HazardBasis,
    check_options,
    following_knots,
    quantile_knots,
)
from stanreg.design.levels import MISSING, UNSEEN, Levels
from stanreg.design.names import brms_name, unique_names
from stanreg.families.additions.base import Addition
from stanreg.families.additions.observation import LEFT, NONE, RIGHT
from stanreg.families.base import Family, Known, Whole, mu
from stanreg.families.baselines import SimplexBaseline, SmoothBaseline
from stanreg.families.kinds import WITH_CDF, PositiveMean
from stanreg.families.support import COUNTS, NON_NEGATIVE, refuse_rows
from stanreg.families.values import Values
from stanreg.formula.nodes import deparse

#: Where integrals over time are cut, besides the knots. A high hazard leaves all of the area near the start.
_CUTS = np.r_[0, 3.0 ** np.arange(-7, -1), 0.25, 0.5, 0.75, 1]
#: Gauss's rules for the pieces between the cuts. With more knots than the last number, the pieces are short.
_FINE_RULE = special.roots_sh_legendre(7)
_SHORT_RULE = special.roots_sh_legendre(4)
_FEW_KNOTS = 8


def event_times(y: np.ndarray, known: Known) -> np.ndarray:
    """Each row's time, with an event that lies within a window put at its middle."""
    ends = known.get("rcens", y)
    times = np.where(np.isfinite(ends), (y + ends) / 2, y)
    entries = np.maximum(known.get("lb", 0), 0)
    return np.where(known.get("cens", NONE) == LEFT, (entries + y) / 2, times)


def _last_time(y: np.ndarray, known: Known) -> float:
    """The end of follow-up."""
    ends = known.get("rcens", y)
    return float(np.where(np.isfinite(ends), ends, y).max())


def _spans(design: np.ndarray, strata: np.ndarray) -> bool:
    """Whether a design's columns and an intercept can give every stratum a level of its own."""
    indicators = strata[:, None] == np.unique(strata)
    centred = indicators - indicators.mean(axis=0)
    columns = design - design.mean(axis=0)
    lengths = np.linalg.norm(columns, axis=0)
    columns = columns[:, lengths > 0] / lengths[lengths > 0]
    return bool(np.allclose(columns @ np.linalg.lstsq(columns, centred, rcond=None)[0], centred, atol=1e-6))


def _by_stratum(
    splines: Callable[[np.ndarray], np.ndarray], weights: np.ndarray, strata: np.ndarray, time: np.ndarray
) -> np.ndarray:
    """Rows x draws: each row's baseline at its time, from `weights` that are strata x splines x draws.

    The rows of a survival curve share their time, so each stratum's is computed once for each distinct time.
    """
    strata, times = np.broadcast_arrays(strata, time[:, 0])
    values = np.full((len(times), weights.shape[-1]), np.nan)
    for stratum in np.unique(strata[~np.isnan(strata)]):
        rows = strata == stratum
        distinct, places = np.unique(times[rows], return_inverse=True)
        values[rows] = (splines(distinct) @ weights[int(stratum)])[places]
    return values


class Bhaz(Addition):
    """The basis of the baseline hazard, and strata that each have their own."""

    name = "bhaz"
    signature = ("gr", *OPTIONS)
    required = 0
    settings = OPTIONS
    support = COUNTS
    strata: Levels | None = None

    def adapt(self, family: Family, stated: Collection[str]) -> Family:
        check_options(SMOOTH_DEFAULTS | self.options)
        adapted: Any = copy.copy(family)
        adapted.bhaz = self
        return adapted

    def learn(self, frame: pd.DataFrame) -> None:
        super().learn(frame)
        if "gr" in self.nodes:
            self.strata = remembered("strata", deparse(self.response), Levels.learn, self.series("gr", frame))
            if (count := len(self.strata)) > MAX_BY_LEVELS:
                raise LimitError(
                    f"bhaz(gr = ) has {count:,} strata; the limit is {MAX_BY_LEVELS}. Merge some."
                )

    def known(self, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        if self.strata is None:
            return {}
        codes = self.strata.codes(values := self.series("gr", frame))
        reason = f"the model has baseline hazards only for {listing(self.strata.labels)}"
        refuse_rows(codes == UNSEEN, values, reason)
        return {"stratum": np.where(codes == MISSING, np.nan, codes)}

    def stan_data(self, known: Known) -> dict[str, np.ndarray]:
        return {"stratum": known["stratum"].astype(int) + 1} if self.strata else {}


class Cox(PositiveMean):
    """Times to an event, whose hazard is `mu` times a smooth baseline."""

    name = "cox"
    log_concave = ("log",)
    dpars = (mu(*POSITIVE_LINKS),)
    support = replace(NON_NEGATIVE, continuous_at_zero=True)
    template = likelihood = "families/cox.stan.j2"
    additions = WITH_CDF | {"bhaz"}
    bhaz: Bhaz | None = None
    #: The user has given the weights `sbhaz` a prior, which makes them a simplex.
    simplex_stated = False
    baseline: SmoothBaseline | SimplexBaseline

    @property
    def basis(self) -> HazardBasis:
        return self.baseline.basis

    @property
    def tail_directions(self) -> dict[int, int]:
        return {-side: direction for side, direction in super().tail_directions.items()}

    def given_priors(self, classes: Collection[str]) -> Self:
        adapted = copy.copy(self)
        adapted.simplex_stated = "sbhaz" in classes
        return adapted

    def learn(self, response: pd.DataFrame, known: Known) -> Self:
        learned = super().learn(response, known)
        name = str(response.columns[0])
        y = self.encode(response, known)
        learned.horizon = remembered("end of follow-up", name, _last_time, y, known)
        if remembered("smooth hazard", name, lambda: not self.simplex_stated):
            learned.baseline = self._smooth_baseline(name, y, known)
            learned.needs_level = True
        else:
            learned.baseline = self._simplex_baseline(name, y)
        return learned

    def _strata(self) -> list[str]:
        if self.bhaz and self.bhaz.strata:
            return list(unique_names(map(brms_name, self.bhaz.strata.names)))
        return [""]

    def _simplex_baseline(self, name: str, y: np.ndarray) -> SimplexBaseline:
        options = SIMPLEX_DEFAULTS | (self.bhaz.options if self.bhaz else {})
        check_options(options)
        knots = remembered("hazard knots", name, quantile_knots, y, options)
        return SimplexBaseline(HazardBasis(knots, options), self._strata())

    def _smooth_baseline(self, name: str, y: np.ndarray, known: Known) -> SmoothBaseline:
        options = SMOOTH_DEFAULTS | (self.bhaz.options if self.bhaz else {})
        events = (known.get("cens", 0 * y) != RIGHT) * known.get("weights", 1.0)
        follow_up = max(float(np.min(known.get("lb", 0))), 0), _last_time(y, known)
        times = event_times(y, known)
        knots = remembered("hazard knots", name, following_knots, times, events, follow_up, options)
        return SmoothBaseline(HazardBasis(knots, options, keeps_last=True), self._strata())

    def learn_design(self, design: Callable[[], np.ndarray], known: Known) -> None:
        if isinstance(self.baseline, SmoothBaseline) and self.bhaz and self.baseline.stratified:
            name = deparse(self.bhaz.response)
            if remembered("strata are predictors", name, lambda: _spans(design(), known["stratum"])):
                self.baseline = SmoothBaseline(self.basis, self.baseline.strata, levels=False)

    def wholes(self) -> list[Whole]:
        return self.baseline.wholes()

    def notes(self) -> dict[str, str]:
        notes = {"Baseline": str(self.baseline)}
        if math.isfinite(self.horizon):
            notes["Means"] = f"restricted to the end of follow-up, at {self.horizon:.4g}"
        return notes

    def typical(self, y: np.ndarray, known: Known) -> tuple[float, float]:
        events = np.sum(known.get("cens", 0 * y) != RIGHT)
        entries = np.broadcast_to(known.get("lb", 0.0), y.shape)
        exposures = (
            self.basis.cumulative(y) - self.basis.cumulative(entries)
        ) @ self.baseline.typical_weights()
        rate = (events + 0.5) / (exposures.sum() + 0.5)
        spread = {"log": 1.0, "identity": 0.1 * rate}.get(self.link, max(1, rate / 2))
        return float(LINKS[self.link].forward(rate)), spread

    def likelihood_fragment(self, usual: Fragment, y: np.ndarray, known: Known) -> Fragment:
        """Each row survives from its entry to some time, and then fails at once or within a window."""
        cumulative, cens = self.basis.cumulative, known.get("cens", 0 * y)
        entry = np.broadcast_to(known.get("lb", 0), y.shape)
        last = np.broadcast_to(known.get("ub", math.inf), y.shape)
        start = np.where(cens == LEFT, entry, y)
        end = np.where(cens == LEFT, y, np.minimum(known.get("rcens", math.inf), last))
        events = np.flatnonzero(cens == NONE)
        # Truncation from above divides by the chance of failing within a window.
        censored = np.flatnonzero((cens != NONE) & np.isfinite(end))
        truncated = np.flatnonzero(np.isfinite(last))
        windows = np.r_[censored, truncated]
        data = {
            "Zcbhaz": cumulative(start) - cumulative(entry),
            "N_events": np.asarray(len(events)),
            "rows_events": events + 1,
            "Zbhaz": self.basis.hazard(y[events]),
            "N_windows": np.asarray(len(windows)),
            "rows_windows": windows + 1,
            "Zwindows": cumulative(np.r_[end[censored], last[truncated]])
            - cumulative(np.r_[start[censored], entry[truncated]]),
            "signs": np.repeat([1.0, -1.0], [len(censored), len(truncated)]),
            "breaks": self.basis.breaks,
            "pieces": self.basis.pieces,
            "horizon": np.asarray(self.horizon),
            **self.baseline.stan_data(),
        }
        context = {
            "events": len(events) > 0,
            "windows": len(windows) > 0,
            "strata": len(self.baseline.strata),
            "wholes": {whole.name for whole in self.wholes()},
        }
        return replace(
            usual,
            context={**usual.context, **context, "sizes": self.basis.pieces.shape},
            data={name + usual.context["s"]: values for name, values in data.items() if values.size},
            parts={name: part for name, part in usual.parts.items() if name != "family"},
        )

    def _weights(self, p: Values) -> np.ndarray:
        """Splines x rows x draws, where one row serves all if they share their baseline."""
        table = self.baseline.weights(p)
        if "stratum" not in p:
            return table[0]
        return np.take_along_axis(table, p["stratum"].astype(int)[None, None], axis=0)[0]

    def _baseline(self, p: Values, cumulative: bool = True) -> Callable[[np.ndarray], np.ndarray]:
        """The baseline's cumulative hazard, or its hazard, as a function of one time for each row."""
        splines = self.basis.cumulative if cumulative else self.basis.hazard
        if "stratum" in p and (table := self.baseline.weights(p)).shape[2] == 1:
            return partial(_by_stratum, splines, table[:, :, 0], p["stratum"][:, 0])
        weights = self._weights(p)
        if weights.shape[1] == 1:
            return lambda time: splines(time[:, 0]) @ weights[:, 0]
        return lambda time: np.einsum("nk,knd->nd", splines(time[:, 0]), weights)

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        return np.log(self._baseline(p, cumulative=False)(y)) + p.log("mu") + self.log_sf(y, p)

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return -p["mu"] * self._baseline(p)(y)

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return log1m_exp(self.log_sf(y, p))

    def _integral(
        self, function: Callable[[np.ndarray], np.ndarray], low: np.ndarray, high: np.ndarray
    ) -> Any:
        """The area under a function of time, between ends that are rows x 1."""
        cuts = np.sort(np.hstack([low + (high - low) * _CUTS, np.clip(self.basis.breaks, low, high)]), axis=1)
        rule = _SHORT_RULE if len(self.basis.breaks) > _FEW_KNOTS else _FINE_RULE
        return sum(
            weight * width * function(start + node * width)
            for start, width in zip(cuts.T[:-1, :, None], np.diff(cuts).T[..., None], strict=True)
            if width.any()
            for node, weight in zip(*rule, strict=True)
        )

    def _time_left(self, time: np.ndarray, p: Values) -> np.ndarray:
        """The mean of the time that is left to those who outlive `time`."""
        basis, baseline, start = self.basis, self._baseline(p), np.maximum(time, self.basis.start)
        passed, end = baseline(start), np.maximum(start, basis.end)

        def survival(later: np.ndarray) -> np.ndarray:
            return np.exp(p["mu"] * (passed - baseline(later)))

        last_hazard = np.tensordot(basis.pieces[-1, 1], self._weights(p), 1)
        beyond = survival(end) / (p["mu"] * last_hazard)
        return start - time + self._integral(survival, start, end) + beyond

    def mean(self, p: Values) -> np.ndarray:
        return self._time_left(np.zeros((1, 1)), p)

    def restricted_mean(self, time: float, lower: np.ndarray, upper: np.ndarray, p: Values) -> np.ndarray:
        baseline = self._baseline(p)
        # Rows that share their bounds share the baseline's values too.
        if (lower == lower[:1]).all() and (upper == upper[:1]).all() and "stratum" not in p:
            lower = lower[:1]
            upper = upper[:1]
        entered = baseline(np.maximum(lower, 0))

        def log_survival(later: np.ndarray) -> np.ndarray:
            return p["mu"] * (entered - baseline(later))

        end = np.minimum(time, upper)
        start = np.minimum(np.maximum(lower, self.basis.start), end)
        bounded = np.isfinite(upper)
        if not bounded.any():
            return start + self._integral(lambda later: np.exp(log_survival(later)), start, end)
        at_upper = np.where(bounded, log_survival(np.where(bounded, upper, end)), -np.inf)

        def survival_within(later: np.ndarray) -> np.ndarray:
            return 1 - np.expm1(log_survival(later)) / np.expm1(at_upper)

        return start + self._integral(survival_within, start, end)

    def log_excess(self, y: np.ndarray, p: Values) -> np.ndarray:
        # On the side of y that lacks the mean, no terms cancel.
        mean, baseline, start = self.mean(p), self._baseline(p), np.minimum(y, self.basis.start)
        lost = self._integral(lambda time: -np.expm1(-p["mu"] * baseline(time)), start, y)
        early = np.log(lost + (mean - y) * -np.expm1(self.log_sf(y, p)))
        return np.where(y < mean, early, self.log_sf(y, p) + np.log(y - mean + self._time_left(y, p)))

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        goal = rng.standard_exponential(p.shape) / np.where(p["mu"] >= 0, p["mu"], np.nan)
        return self.basis.time_of(goal, self._weights(p))
