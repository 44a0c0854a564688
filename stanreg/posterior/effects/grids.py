"""Reference grids: the kind and typical value of each column that a model reads, and grids over them."""

import copy
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, DataError, LimitError, suggestion
from stanreg.design.dates import as_dates, days
from stanreg.design.levels import Levels
from stanreg.design.table import column
from stanreg.formula.algebra import expand
from stanreg.formula.nodes import Call, Name, Node, variables, walk
from stanreg.model.checked import CheckedModel
from stanreg.model.response import Response
from stanreg.posterior.effects.weights import case_counts, quantiles
from stanreg.terms.base import Term, kinds, sort_terms
from stanreg.terms.group import Group, read_bars
from stanreg.terms.smooth import Smooth

MAX_GRID_ROWS = 2_000_000
_FACTOR_CALLS = (
    "factor",
    "as.factor",
    "ordered",
    "as.ordered",
    "as.character",
    "relevel",
    "interaction",
    "C",
)


def _claims(responses: Sequence[Response]) -> Iterator[tuple[type[Term], tuple[Node, ...]]]:
    for response in responses:
        for predictor in (*response.predictors.values(), *response.nlpars.values()):
            for kind, own in sort_terms(predictor.formula).items():
                yield from ((kind, factors) for factors in map(kind.explaining, own.terms))


def check_size(rows: int) -> None:
    if rows > MAX_GRID_ROWS:
        raise LimitError(
            f"The grid would have {rows:,} rows; the most is {MAX_GRID_ROWS:,}. Give fewer values."
        )


def crossed(values: Mapping[str, Sequence[Any]]) -> pd.DataFrame:
    """Every combination, with the first column changing slowest."""
    check_size(math.prod(map(len, values.values())))
    places = dict(zip(values, np.indices([len(own) for own in values.values()]), strict=True))
    columns = {name: pd.Series(list(values[name])).array[at.ravel()] for name, at in places.items()}
    return pd.DataFrame(columns)


def spelled(value: Any) -> str:
    """A value for a title or a tick."""
    return f"{value:.{6 if abs(value) < 1e4 else 12}g}" if isinstance(value, float) else str(value)


def as_values(given: Any, own: pd.Series) -> list[Any]:
    """One value, several, or a function of the column that gives them."""
    given = given(own) if callable(given) else given
    values = list(given) if pd.api.types.is_list_like(given) and not isinstance(given, Mapping) else [given]
    if not values or not all(pd.api.types.is_scalar(value) and not pd.isna(value) for value in values):
        raise ArgumentError(f"{own.name!r} needs a value or a list of values, none missing, not {given!r}.")
    return list(dict.fromkeys(values))


class Covariates:
    """The columns that the formulas of some responses read. Their statistics count a row once for each case."""

    def __init__(
        self, model: CheckedModel, responses: Sequence[Response], unused: frozenset[str] = frozenset()
    ) -> None:
        #: The predictors that a projection leaves out. They have no effects to report.
        self.unused = unused
        self.frame = frame = model.latent.rows_of(responses, model.rows.frame)
        self.responses = responses
        counts = np.array([case_counts(model, response, frame) for response in responses])
        #: The cases in each row; one where the responses disagree.
        self.cases = counts[0] if (counts == counts[0]).all() and counts.any() else np.ones(len(frame))
        #: The predictors of each term, and whether it is an ordinary one.
        self._terms: list[tuple[list[str], bool]] = []
        #: Numbers that have no values between whole ones.
        self.whole: set[str] = set()
        #: The expressions in all terms, except for grouping factors.
        self.factors: list[Node] = []
        self._labels = {name for name in frame if frame[name].dtype.kind not in "iuf"}
        for kind, factors in _claims(responses):
            if kind.explanatory:
                names = [name for name in dict.fromkeys(kind.columns(factors)) if name in frame]
                self._terms.append((names, kind is kinds()[0]))
            self.whole.update(kind.stepwise(factors))
            if kind is Group:
                terms = (term for bar in read_bars(factors) for term in expand(bar.effects).terms)
                self.factors += [factor for term in terms for factor in term]
            else:
                self.factors += factors
        #: Dates and durations that the model reads as a number of days.
        converted = self._arguments(("as.numeric", "as.double"))
        self.dates = {name for name in converted if frame[name].dtype.kind in "mM"}
        self._labels = (self._labels - self.dates) | self._arguments(_FACTOR_CALLS)
        self.predictors = list(dict.fromkeys(name for names, _ in self._terms for name in names))
        grouping = {name for term in model.terms_of(Group) for name in term.bar.group.level_columns()}
        #: Grouping factors that are not also predictors.
        self.groups = grouping - set(self.predictors)
        self._labels |= self.groups
        smoothed = Counter(name for term in model.terms_of(Smooth) for name in term.level_columns)
        uses = Counter(name for names, _ in self._terms for name in names)
        #: Factors that are predictors only in "re" or "fs" smooths, and so are grouping factors in all but name.
        self.smoothed_groups = {name for name, count in smoothed.items() if 0 < uses[name] <= count}
        #: Numbers that are both predictors and grouping factors, as in `year + (1 | year)`.
        self.grouped_numbers = grouping - self._labels
        additions = [addition for response in responses for addition in response.additions.values()]
        self.trials = {
            name for one in additions if one.name == "trials" for name in one.columns() if name in frame
        }
        #: With truncated counts one trial says little, so a typical number of them stands in.
        self.truncated = any("trunc" in response.additions for response in responses)
        #: The columns that some term reads.
        self.in_terms = {name for kind, factors in _claims(responses) for name in kind.columns(factors)}
        integers = [one for one in additions if hasattr(one, "support") and one.support.integer]
        self.whole.update(name for one in integers for name in one.columns())
        outcomes = {name for response in responses for name in response.syntax.response_columns}
        outcomes -= {name for one in additions for name in one.columns()}
        read = [name for response in responses for name in response.syntax.columns if name not in outcomes]
        #: Every column that a prediction may depend on.
        self.inputs = [name for name in dict.fromkeys([*self.predictors, *read]) if name in frame]
        needed = {name for one in additions if not one.likelihood_only for name in one.columns()}
        #: Columns that only the likelihood reads, such as those of `cens()` and `weights()`.
        self.likelihood_only = {name for one in additions for name in one.columns() if name in self.inputs}
        self.likelihood_only -= needed | self.in_terms | grouping

    def of_rows(self, mask: np.ndarray) -> "Covariates":
        """A copy whose spans and statistics are those of some rows."""
        some = copy.copy(self)
        some.frame, some.cases = self.frame[mask], self.cases[mask]
        return some

    def _arguments(self, functions: Sequence[str]) -> set[str]:
        """The columns that some term passes straight to one of these functions."""
        calls = (node for factor in self.factors for node in walk(factor) if isinstance(node, Call))
        args = (arg for call in calls if call.name in functions for arg in call.args)
        return {arg.name for arg in args if isinstance(arg, Name) and arg.name in self.frame}

    def numbers(self, name: str, frame: pd.DataFrame | None = None) -> np.ndarray:
        """A column as floats, with dates in days. By default it comes from the model's rows."""
        values = column(self.frame if frame is None else frame, name)
        if name in self.dates:
            return days(as_dates(values, str(self.frame[name].dtype), f"Column {name!r}"))
        try:
            return values.to_numpy(float, na_value=np.nan)
        except (TypeError, ValueError):
            raise DataError(
                f"{name!r} held numbers when the model was fitted. Give numbers in newdata too."
            ) from None

    def from_numbers(self, name: str, numbers: Any) -> Any:
        """The inverse of `numbers`: a number or an array of them as values of the column."""
        if name not in self.dates:
            return numbers
        own, durations = self.frame[name], pd.to_timedelta(np.round(np.asarray(numbers) * 864e8)[()], "us")
        if own.dtype.kind == "m":
            return durations
        return durations + pd.Timestamp(0, tz="UTC").tz_convert(own.dt.tz)

    def check(self, argument: str, names: Any) -> None:
        """Refuse a name that no prediction depends on."""
        for name in names:
            if name in self.unused:
                raise ArgumentError(
                    f"{argument} names {name!r}, which this projection leaves out. Ask the fit for its effect, or "
                    "project onto terms that include it."
                )
            if name not in self.inputs:
                raise ArgumentError(
                    f"{argument} names {name!r}, which is not a predictor of the model. "
                    f"{suggestion(name, self.inputs)}"
                )

    def discrete(self, name: str) -> bool:
        return name in self._labels

    def indicator(self, name: str) -> bool:
        """Whether a column holds zeros and ones, and nothing else."""
        return set(self.frame[name].unique()) == {0, 1}

    def only_within(self, inner: str, outer: str) -> bool:
        """Whether every term with `inner` has `outer` too, and some term has `outer` without it."""
        terms = [set(names) for names, _ in self._terms]
        always = all(outer in term for term in terms if inner in term)
        return always and any(outer in term and inner not in term for term in terms)

    def levels(self, name: str) -> list[Any]:
        return list(Levels.learn(self.frame[name]).labels)

    def default_effects(self) -> list[tuple[str, ...]]:
        """The main effects and two-way interactions that the model estimates, numbers before factors."""
        found: dict[frozenset[str], tuple[str, ...]] = {}
        for names, ordinary in self._terms:
            sizes = [len(names)] if ordinary and len(names) in (1, 2) else [1, 2]
            for effect in (effect for size in sizes for effect in combinations(names, size)):
                found.setdefault(frozenset(effect), tuple(sorted(effect, key=self.discrete)))
        return sorted(filter(self.unused.isdisjoint, found.values()), key=len)

    def _recorded(self, name: str, rows: Any = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """A column's values that are not missing, and their cases. Rows that have none stand for all."""
        values, cases = self.numbers(name)[rows], self.cases[rows]
        known = ~np.isnan(values)
        if not known.any() and len(values) < len(self.frame):
            return self._recorded(name)
        return values[known], cases[known]

    def mean(self, name: str, rows: Any = slice(None)) -> float:
        values, cases = self._recorded(name, rows)
        return float(np.average(values, weights=cases if cases.any() else None))

    def sd(self, name: str) -> float:
        values, cases = self._recorded(name)
        return float(np.sqrt(np.square(values - self.mean(name)) @ cases / max(cases.sum() - 1, 1)))

    def quantiles(self, name: str, probs: Any, rows: Any = slice(None)) -> np.ndarray:
        values, cases = self._recorded(name, rows)
        return quantiles(values, cases if cases.any() else cases + 1, probs)

    @cached_property
    def widest_bounds(self) -> dict[str, Any]:
        """The values of the columns of `trunc()` that give the least `lb` and the greatest `ub`, except predictors.

        At the mean time of entry, a curve would miss early events.
        """
        free = set(self.inputs) - self.in_terms
        values: dict[str, Any] = {}
        for trunc in (one.additions["trunc"] for one in self.responses if "trunc" in one.additions):
            for side, node in trunc.nodes.items():
                names = variables(node)
                if names and free.issuperset(names):
                    bounds = trunc.series(side, self.frame).to_numpy(float, na_value=np.nan)
                    row = np.nanargmin(bounds) if side == "lb" else np.nanargmax(bounds)
                    values |= {name: self.frame[name].iloc[row] for name in names}
        return values

    def typical(self, name: str, rows: Any = slice(None)) -> Any:
        """Where brms holds a column: the mean or the first level, one trial, and no group in particular."""
        if name in self.groups:
            return np.nan
        if name in self.trials - self.in_terms and not self.truncated:
            return 1
        restricted = any(math.isfinite(response.family.horizon) for response in self.responses)
        if restricted and name in self.widest_bounds:
            return self.widest_bounds[name]
        if self.discrete(name):
            return Levels.learn(self.frame[name].iloc[rows]).labels[0]
        if name in self.whole:
            return round(float(self.quantiles(name, 0.5, rows)))
        return self.from_numbers(name, self.mean(name, rows))

    def span(self, name: str, resolution: int) -> list[Any]:
        """Values that cover a column."""
        if self.discrete(name):
            return self.levels(name)
        low, high = self.quantiles(name, [0, 1])
        if name in self.whole:
            steps = np.linspace(low, high, min(int(high - low) + 1, 10_000))
            return np.unique(steps.round().astype(int)).tolist()
        return self.from_numbers(name, np.unique(np.linspace(low, high, resolution))).tolist()

    def reference_values(self, name: str) -> list[Any]:
        """A few values to compare: the levels, or the mean and one standard deviation to either side."""
        if self.discrete(name):
            return self.levels(name)
        (x, cases), steps = self._recorded(name), np.array([-1, 0, 1])
        if name in self.whole:
            median = self.quantiles(name, 0.5)
            values = median + steps * 1.4826 * quantiles(np.abs(x - median), cases, 0.5)
            return np.unique(values.round().clip(x.min(), x.max()).astype(int)).tolist()
        values = self.mean(name) + steps * self.sd(name)
        transformed = any(name in variables(f) and not isinstance(f, Name) for f in self.factors)
        # log(x) and its kin have no value below zero.
        values = np.where(transformed & (values <= 0) & (x.min() >= 0), x.min(), values)
        values = values.round() if name in self.dates and self.sd(name) > 2 else values
        return self.from_numbers(name, np.unique(values)).tolist()

    def lacks_groups(self, grid: pd.DataFrame) -> bool:
        """Whether some rows belong to no group in particular, and so to a new one."""
        return any(grid[name].isna().any() for name in self.groups & set(grid))

    def completed(self, grid: pd.DataFrame) -> pd.DataFrame:
        """The grid with every other column at its typical value."""
        return grid.assign(**{name: self.typical(name) for name in self.inputs if name not in grid})
