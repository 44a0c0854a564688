"""Transforms to and from factors: `factor`, `relevel`, `cut`, `as.numeric` and their kin."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, FormulaError, suggestion
from stanreg.core.limits import MAX_FACTOR_LEVELS
from stanreg.design.dates import days
from stanreg.design.levels import MISSING, Levels, label_name
from stanreg.design.options import Options
from stanreg.design.values import Values


def _series(values: Values, term: str) -> pd.Series:
    return values.series(pd.RangeIndex(values.data.size), term)


def _merged(labels: list[Any], ordered: bool) -> tuple[Levels, np.ndarray]:
    """The distinct labels, and the place of each given label among them."""
    levels = Levels(tuple({label_name(label): label for label in labels}.values()), ordered)
    return levels, levels.codes(labels)


@dataclass(frozen=True, eq=False)
class Factor:
    """Values matched to `source`, whose levels have the given `places` among `levels`."""

    source: Levels
    levels: Levels
    places: np.ndarray

    @classmethod
    def learn(cls, values: Values, options: Options, ordered: bool = False, keep: bool = False) -> "Factor":
        series = _series(values, options.term)
        source = Levels.learn(series, keep_unused=keep)
        ordered = options.flag("ordered", ordered or source.ordered)
        if "levels" in options:
            source, places = _merged(options.labels("levels"), ordered)
            if len(source) != len(places):
                raise options.refusal("levels", "distinct")
        labels = options.labels("labels") if "labels" in options else list(source.labels)
        if len(labels) == 1 and len(source) > 1:
            labels = [f"{labels[0]}{i + 1}" for i in range(len(source))]
        if len(labels) != len(source):
            raise options.refusal("labels", f"{len(source)} labels, one for each level")
        return cls(source, *_merged(labels, ordered))

    @classmethod
    def learn_relevel(cls, values: Values, options: Options) -> "Factor":
        if values.levels is None or values.levels.ordered:
            raise FormulaError(
                f"{options.term} needs an unordered factor. Put its column in factor(x, ordered = FALSE)."
            )
        source = Levels.learn(_series(values, options.term), keep_unused=True)
        if len(options.items("ref")) != 1 or "ref" not in options:
            raise options.refusal("ref", "one level")
        (ref,) = options.labels("ref")
        # As in R, a number is a position and a string is a label.
        first = source.position(ref) if isinstance(ref, str) else ref - 1
        if not isinstance(first, int) or not 0 <= first < len(source):
            raise DataError(
                f"{options.term} has no level {ref!r}; a label goes in quotes, and a number is a position. "
                f"{suggestion(ref, source.names)}"
            )
        levels = Levels((source.labels[first], *source.labels[:first], *source.labels[first + 1 :]))
        return cls(source, levels, levels.codes(list(source.labels)))

    def __call__(self, values: Values, term: str) -> Values:
        matched = Values.of_labels(_series(values, term), self.source, declared=True)
        assert matched.levels is not None
        new = matched.levels.labels[len(self.source) :]
        for label in new:
            if self.levels.position(label) is not None:
                raise DataError(f"{term} gets {label!r}, one of its labels. Give the column's own values.")
        places = np.concatenate([self.places, len(self.levels) + np.arange(len(new)), [MISSING]])
        levels = replace(self.levels, labels=self.levels.labels + new)
        return replace(matched, data=places[matched.data], levels=levels)


@dataclass(frozen=True, eq=False)
class Cut:
    """R's `cut`. Without `levels`, it gives the numbers of the intervals."""

    breaks: np.ndarray
    right: bool
    closed: bool
    levels: Levels | None
    places: np.ndarray

    @classmethod
    def learn(cls, values: Values, options: Options) -> "Cut":
        x = options.observed(values)
        breaks = np.sort(options.numbers("breaks"))
        if len(breaks) == 1:
            count = options.count("breaks", 2, least=2, most=MAX_FACTOR_LEVELS)
            breaks = np.linspace(x.min(), x.max(), count + 1)
            breaks[[0, -1]] += np.array([-1, 1]) * np.ptp(x) / 1000
        if not (breaks[1:] > breaks[:-1]).all():
            raise options.refusal("breaks", "distinct")
        right = options.flag("right", True)
        closed = options.flag("include.lowest", False)
        if options.given.get("labels") is False:
            return cls(breaks, right, closed, None, np.arange(len(breaks) - 1))
        if "labels" in options:
            labels = options.labels("labels")
        else:
            labels = _intervals(breaks, right, closed, options.count("dig.lab", 3, most=17))
        if len(labels) != len(breaks) - 1:
            raise options.refusal("labels", f"{len(breaks) - 1} labels, one for each interval")
        return cls(breaks, right, closed, *_merged(labels, options.flag("ordered_result", False)))

    def __call__(self, values: Values, term: str) -> Values:
        x = values.numbers(term)
        bins = np.searchsorted(self.breaks, x, side="left" if self.right else "right")
        if self.closed:
            bins = np.where(x == self.breaks[0], 1, np.where(x == self.breaks[-1], len(self.places), bins))
        codes = np.concatenate([[MISSING], self.places, [MISSING]])[bins]
        if self.levels is None:
            return Values(np.where(codes == MISSING, np.nan, codes + 1.0))
        return Values(codes, levels=self.levels, declared=True)


def _intervals(breaks: np.ndarray, right: bool, closed: bool, digits: int) -> list[str]:
    for precision in range(digits, 18):
        ends = [f"{end + 0.0:.{precision}g}".replace("inf", "Inf") for end in breaks]
        if len(set(ends)) == len(ends):
            break
    labels = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(ends)]
    if closed:
        end = 0 if right else -1
        labels[end] = f"[{labels[end][1:-1]}]"
    return labels


def _crossed(parts: Sequence[Values], options: Options) -> tuple[np.ndarray, pd.Series]:
    """The parts' codes as parts x rows, and each row's joined labels."""
    separator = options.given.get("sep", ".")
    if not isinstance(separator, str):
        raise options.refusal("sep", "text in quotes")
    if not parts or not all(part.data.ndim == 1 for part in parts):
        raise FormulaError(f"{options.term} needs columns, as in interaction(a, b).")
    columns = [_series(part, options.term) for part in parts]
    levels = [Levels.learn(column) for column in columns]
    codes = np.array([factor.codes(column) for factor, column in zip(levels, columns, strict=True)])
    distinct, places = np.unique(codes, axis=1, return_inverse=True)
    labels = np.full(distinct.shape[1], None, object)
    for k, cell in enumerate(distinct.T.tolist()):
        if MISSING not in cell:
            labels[k] = separator.join(factor.names[code] for factor, code in zip(levels, cell, strict=True))
    return codes, pd.Series(labels[places.ravel()], dtype=object)


def joined_labels(parts: Sequence[Values], options: Options) -> pd.Series:
    """Each row's label under `interaction`."""
    return _crossed(parts, options)[1]


def interaction_levels(parts: Sequence[Values], options: Options) -> Levels:
    """The combinations that occur. As in R, the first factor's levels vary fastest."""
    codes, labels = _crossed(parts, options)
    keys = codes if options.flag("lex.order", False) else codes[::-1]
    cells = labels.iloc[np.unique(keys, axis=1, return_index=True)[1]].dropna()
    if cells.duplicated().any():
        raise DataError(
            f"In {options.term}, {cells[cells.duplicated()].iloc[0]!r} would name two combinations. "
            'Choose another separator, as in sep = "_".'
        )
    return Levels(tuple(cells))


def as_numeric(values: Values, term: str) -> Values:
    """As in R, a factor gives its codes, text the numbers that it spells, and a date its days since 1970."""
    if values.dates is not None:
        return Values(days(values.dates))
    if values.levels is None:
        return Values(values.numbers(term))
    if values.declared:
        return Values(values.ranks(term))
    return Values(values.by_level(pd.to_numeric(list(values.levels.names), errors="coerce").tolist()))


def as_integer(values: Values, term: str) -> Values:
    """`as.numeric`, cut towards zero."""
    return Values(np.trunc(as_numeric(values, term).data))


def as_logical(values: Values, term: str) -> Values:
    """TRUE for every number but 0."""
    return Values(np.abs(np.sign(values.numbers(term))), logical=True)


def as_character(values: Values, term: str) -> Values:
    """The values as text."""
    series = _series(values, term)
    levels = Levels.learn(series)
    return Values(levels.codes(series).reshape(values.data.shape), levels=Levels(levels.names))
