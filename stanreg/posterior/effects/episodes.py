"""Counting-process data: a person's follow-up cut into rows, each with its own predictors."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, DataError, suggestion
from stanreg.design.table import column, select
from stanreg.families.additions.observation import RIGHT
from stanreg.families.values import Values
from stanreg.model.response import Response
from stanreg.posterior.effects.averages import Estimand, by_row
from stanreg.posterior.effects.estimates import Estimates, Reducer
from stanreg.posterior.effects.survival import Lifetime
from stanreg.posterior.population.loadings import bind_loadings
from stanreg.posterior.prediction import Chunk, Prediction
from stanreg.posterior.quantities import Quantity
from stanreg.terms.base import Term

#: Times that agree to so many digits of the longest are the same.
_DIGITS = 9
#: Fewer rows than this that begin where another ends may be a coincidence.
_LEAST_JOINS = 3


def _starts(response: Response, frame: pd.DataFrame) -> np.ndarray | None:
    """Each row's entry; None if the model or the rows have none."""
    bounds = response.additions.get("trunc")
    if not bounds or not all(name in frame for name in bounds.columns()):
        return None
    return bounds.known(select(frame, list(bounds.columns()), checks=False)).get("lb")


def _stop_columns(response: Response) -> list[str]:
    _, outcome = response.outcomes[0]
    return outcome.variables


def _stops(response: Response, frame: pd.DataFrame) -> np.ndarray | None:
    """Each row's recorded time; None if the rows have none."""
    names = _stop_columns(response)
    if not all(name in frame for name in names):
        return None
    # Not checked against the bounds, within which an edited row need not lie.
    observed = response.observed(select(frame, names, checks=False))
    return pd.to_numeric(observed.iloc[:, 0], errors="coerce").to_numpy(float, na_value=np.nan)


def _joins(starts: np.ndarray, stops: np.ndarray) -> int:
    """How many starts can be paired with an equal stop, each used once."""
    begun = pd.Series(starts.round(_DIGITS)).value_counts()
    ended = pd.Series(stops.round(_DIGITS)).value_counts()
    return int(np.minimum(begun, ended.reindex(begun.index, fill_value=0)).sum())


def _continue_each_other(starts: np.ndarray, stops: np.ndarray, censored: np.ndarray) -> bool:
    """Whether rows begin where others end more often than the coarse times of a delayed entry explain."""
    known = np.isfinite(stops) & ~np.isnan(starts)
    starts, stops, censored = starts[known], stops[known], censored[known]
    late = starts > starts.min(initial=np.inf)
    if late.sum() < _LEAST_JOINS:
        return False
    scale = np.abs(stops).max() or 1
    starts = (starts / scale).round(_DIGITS + 3)
    stops = (stops / scale).round(_DIGITS + 3)
    # Sorted by person, an episode follows the one that it continues.
    neighbours = np.isclose(starts[1:], stops[:-1], rtol=0, atol=10.0**-_DIGITS).sum()
    if neighbours >= max(_LEAST_JOINS, late.sum() / 2):
        return True
    # Cut at common times, every late row continues a censored one, and most of those that end there go on.
    at_cuts = stops[censored & np.isin(stops, starts[late])]
    if _joins(starts[late], at_cuts) == late.sum() > len(at_cuts) / 2:
        return True
    # Coincidences remain when the entries are moved by a step of the clock, and true joins do not.
    steps = np.diff(np.union1d(starts[late], stops))
    if not len(steps):
        return False
    step = np.quantile(steps, 0.5, method="lower")
    by_chance = max(_joins(starts[late] + shift, stops) for shift in (-step, step))
    return _joins(starts[late], stops) > 2 * by_chance + _LEAST_JOINS * np.sqrt(by_chance + 1)


def are_episodes(response: Response, frame: pd.DataFrame) -> bool:
    """Whether the rows are evidently pieces of people's follow-up."""
    starts = _starts(response, frame)
    censoring = response.additions.get("cens")
    if starts is None or not censoring:
        return False
    stops = _stops(response, frame)
    if stops is None:
        return False
    censored = np.ones(len(frame), bool)
    if all(name in frame for name in censoring.columns()):
        censored = censoring.known(select(frame, list(censoring.columns()), checks=False))["cens"] == RIGHT
    return _continue_each_other(starts, stops, censored)


def refuse_episodes(response: Response, frame: pd.DataFrame) -> None:
    """An average of lifetimes over episodes would count people several times, under predictors that never change."""
    if are_episodes(response, response.rows.frame) and are_episodes(response, frame):
        raise DataError(
            "These rows begin where others end, so they seem to be episodes of the same people, and an average "
            "would take each for a whole life. Chain each person's rows with survival_curves(id='column'), or give "
            "newdata one row for each person, whose predictors then hold at all times. If each row is a person "
            f"already, pass them as newdata without the column {_stop_columns(response)[0]!r}."
        )


class Paths:
    """Each person's rows in the order of time. The first reaches back to the origin, and the last has no end."""

    def __init__(self, name: str, response: Response, frame: pd.DataFrame) -> None:
        self.name, self.response, self.frame = name, response, frame
        self._check_model()
        if name not in frame:
            raise DataError(f"newdata has no column {name!r} for id. {suggestion(name, frame.columns)}")
        #: The number of each row's person.
        self.people = pd.factorize(column(frame, name))[0]
        starts = _starts(response, frame)
        if starts is None or np.isnan(starts).any() or (self.people < 0).any():
            raise DataError(f"With id, every row needs its {name!r} and its start, which trunc(lb = ) reads.")
        order = np.lexsort((starts, self.people))
        continued = np.diff(self.people[order]) == 0
        #: The rows that another continues, and those others.
        self._earlier, self._later = order[:-1][continued], order[1:][continued]
        #: A mask of each person's first row, which stands for the person.
        self.first = ~np.isin(np.arange(len(frame)), self._later)
        self.starts = np.where(self.first, -np.inf, starts)
        self.ends = np.full(len(frame), np.inf)
        self.ends[self._earlier] = starts[self._later]
        self._stops = _stops(response, frame)
        self._check_joins(starts)

    def _check_model(self) -> None:
        response, family = self.response, self.response.family
        known = response.known(response.rows.frame)
        if "lb" not in known or "ub" in known:
            raise ArgumentError(
                "id chains the rows of a model such as stop | cens(1 - event) + trunc(lb = start), with no ub."
            )
        if family.support.integer or family.components or response.covariance:
            raise ArgumentError(
                "id cannot chain the rows of counts, of a mixture or of correlated residuals. "
                "Give newdata one row for each person."
            )

    def _person(self, row: int) -> str:
        return f"{self.name} = {self.frame[self.name].iloc[row]}"

    def _check_joins(self, starts: np.ndarray) -> None:
        rows = self._earlier
        ends = self.ends[rows]
        stops = ends if self._stops is None else self._stops[rows]
        apart = ~np.isnan(stops) & ~np.isclose(stops, ends, rtol=10.0**-_DIGITS, atol=0)
        overlapping = (starts[rows] == ends) | apart & (stops > ends)
        if overlapping.any():
            raise DataError(
                f"The rows of {self._person(rows[overlapping][0])} overlap in time. Each must start where the one "
                "before it stops, and each version of a person needs an id of its own."
            )
        if apart.any():
            raise DataError(
                f"The rows of {self._person(rows[apart][0])} leave a gap before {ends[apart][0]:g}, in which the "
                f"predictors are unknown. Add a row for it, or pass newdata without "
                f"{_stop_columns(self.response)[0]!r}, so that each row lasts until the next."
            )

    def _changes(self, name: str) -> np.ndarray:
        """A mask of the joins at which a column takes another value."""
        codes = pd.factorize(column(self.frame, name))[0]
        return codes[self._earlier] != codes[self._later]

    def require_constant(self, names: Sequence[str], purpose: str) -> None:
        """Refuse columns that change within a person."""
        for name in names:
            if name in self.frame and self._changes(name).any():
                raise ArgumentError(f"{name!r} changes within a person, so with id it cannot {purpose}.")

    def require_complete(self, predictors: Sequence[str], until: float) -> None:
        """Refuse to carry a last row past a time at which the predictors of those still followed change.

        Who dies early has no later rows, so the rows at hand depend on the outcome.
        """
        if self._stops is None:
            return
        last = np.flatnonzero(np.isinf(self.ends))
        shortest = last[np.nan_to_num(self._stops[last], nan=np.inf).argmin()]
        joins = self.starts[self._later]
        unseen = (joins >= self._stops[shortest]) & (joins < until)
        for name in predictors:
            if name in self.frame and len(missed := joins[unseen & self._changes(name)]):
                raise DataError(
                    f"The rows of {self._person(shortest)} stop at {self._stops[shortest]:g}, and for others "
                    f"{name!r} changes at {missed.min():g}, so this person's later predictors are unknown. Give "
                    "newdata a row for each person and period, whether or not they lived to see it, without the "
                    f"column {_stop_columns(self.response)[0]!r}; each last row then holds onward."
                )

    def require_same_effects(self, prediction: Prediction, terms: Sequence[Term]) -> None:
        """Effects are integrated row by row, which serves a person only if they act alike on all the rows."""
        if not terms:
            return
        rows = np.arange(len(self.frame))
        loadings = bind_loadings(prediction.with_draws(np.arange(1)), self.response, terms)(rows)
        for sizes in loadings.values():
            for size in sizes.values():
                by_rows = np.broadcast_to(size, (len(rows), 1))
                if not np.allclose(by_rows[self._earlier], by_rows[self._later], atol=0, equal_nan=True):
                    raise ArgumentError(
                        "With id, group-level slopes of a predictor that changes within a person cannot be "
                        "integrated. Pass group_effects='include' or 'exclude'."
                    )

    def weights(self, of_rows: np.ndarray) -> np.ndarray:
        """Weights that count each person once."""
        if not np.allclose(of_rows[:, self._earlier], of_rows[:, self._later], atol=0, equal_nan=True):
            raise ArgumentError("The weights change within a person. With id, give wts that do not.")
        return of_rows * self.first

    def _totals(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """On each row, the sum over its person's rows. `values` are times x rows x draws."""
        people = np.unique(self.people[rows], return_inverse=True)[1]
        order = np.argsort(people, kind="stable")
        firsts = np.flatnonzero(np.diff(people[order], prepend=-1))
        return np.add.reduceat(values[:, order], firsts, axis=1)[:, people]

    def _log_survival(self, rows: np.ndarray, p: Values, times: np.ndarray) -> np.ndarray:
        """Times x rows x draws for each row's person: every row adds the hazard of its own interval."""
        lifetime = Lifetime(self.response.family, p.tiled(len(times)))
        reached = np.minimum(times[:, None], self.ends[rows])
        own = lifetime.log_survival(reached.reshape(-1, 1))
        return self._totals(rows, own.reshape(len(times), *p.shape))

    def _hazard(self, rows: np.ndarray, p: Values, times: np.ndarray) -> np.ndarray:
        """That of the row whose interval, open below, holds each time."""
        lifetime = Lifetime(self.response.family, p.tiled(len(times)))
        density, at_risk = lifetime.log_hazard_parts(times.repeat(len(rows))[:, None])
        own = np.exp(density - at_risk).reshape(len(times), *p.shape)
        current = (self.starts[rows] < times[:, None]) & (times[:, None] <= self.ends[rows])
        return self._totals(rows, np.where(current[..., None], own, 0))

    def _restricted_means(self, rows: np.ndarray, p: Values, times: np.ndarray) -> np.ndarray:
        """Each row adds the area within its interval, times the chance of reaching that interval."""
        starts, ends = self.starts[rows], self.ends[rows]
        through = Lifetime(self.response.family, p).log_survival(np.minimum(ends, times.max())[:, None])
        areas = np.zeros((len(times), *p.shape))
        for end in np.unique(ends):
            own = np.flatnonzero(ends == end)
            limits, places = np.unique(np.clip(times, 0, max(end, 0)), return_inverse=True)
            lifetime = Lifetime(self.response.family, p.take(own))
            from_zero = np.array(list(lifetime.restricted_means(limits)))
            # A row's own curve is at one until its start.
            before = np.clip(starts[own], 0, limits[:, None])
            areas[:, own] = (from_zero - before[..., None])[places]
        people = self.people[rows]
        for k in np.flatnonzero(~self.first[rows]):
            earlier = (people == people[k]) & (starts < starts[k])
            areas[:, k] *= np.exp(through[earlier].sum(axis=0))
        return self._totals(rows, areas)

    def curves(self, prediction: Prediction, times: np.ndarray, kind: str, averaged: bool) -> Estimand:
        """Times x rows x draws, in which every row has its person's curve."""

        def parts(chunk: Chunk) -> list[np.ndarray]:
            rows = chunk.rows
            p = chunk.ps[0].with_value("lb", self.starts[rows, None])
            if kind == "rmst":
                return [self._restricted_means(rows, p, times)]
            if kind == "hazard" and not averaged:
                return [self._hazard(rows, p, times)]
            survival = np.exp(self._log_survival(rows, p, times))
            return [survival] if kind == "survival" else [self._hazard(rows, p, times) * survival, survival]

        def finish(*values: np.ndarray) -> np.ndarray:
            return values[0] if len(values) == 1 else values[0] / values[1]

        together = prediction.with_cases(self.people).with_width(len(times))
        quantity = Quantity(together, lambda chunk: finish(*parts(chunk)), pd.Index(times, name="time"))
        return Estimand(quantity, parts, finish)

    def by_person(self, estimand: Estimand) -> Estimates:
        """An estimate for each person, beside the columns that do not change. `rowid` is that of the first row."""
        constant = [name for name in self.frame if not self._changes(name).any()]
        every = by_row(estimand, self.frame[constant])
        kept = self.first[every.keys["rowid"]]
        places = np.cumsum(kept) - 1

        def blocks(reduce: Reducer) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for rows, values in every.blocks(reduce):
                yield places[rows[kept[rows]]], values[kept[rows]]

        return replace(every, keys=every.keys[kept].reset_index(drop=True), blocks=blocks)
