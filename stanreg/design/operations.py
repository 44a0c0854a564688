"""Operators and elementwise functions on values that may be labels."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, suggestion
from stanreg.design.dates import as_dates, days
from stanreg.design.factors import as_character
from stanreg.design.levels import MISSING, Levels
from stanreg.design.values import Values
from stanreg.formula.functions import FUNCTIONS, OPERATORS, Function, is_member, members
from stanreg.formula.nodes import COMPARISONS, Node

_COMPARISONS = [OPERATORS[op] for op in COMPARISONS]


def apply(function: Function, args: Sequence[Values], term: str) -> Values:
    """Apply a function from the table. Comparisons and `ifelse` also take labels."""
    dated = [arg.dates for arg in args if arg.dates is not None]
    if dated and (function in _COMPARISONS or function is OPERATORS["-"]):
        return Values(function(*(_days(arg, dated[0], term) for arg in args)), function.logical)
    if function is FUNCTIONS["ifelse"]:
        return _ifelse(function, args, term)
    if function in _COMPARISONS and any(arg.levels is not None for arg in args):
        return Values(function(*_comparable(function, args, term)), logical=True)
    return _on_numbers(function, args, term)


def _on_numbers(function: Function, args: Sequence[Values], term: str) -> Values:
    """The function's values. They keep a narrow type of float if all columns among the arguments have it."""
    numbers = [arg.numbers(term) for arg in args]
    precisions = {arg.narrow for arg in args if arg.data.ndim}
    narrow = precisions.pop() if len(precisions) == 1 else ""
    if narrow and function in _COMPARISONS:  # As in pandas, a constant takes the column's precision.
        numbers = [values.astype(narrow).astype(float) for values in numbers]
    if function.logical:
        return Values(function(*numbers), logical=True)
    return Values(function(*numbers), narrow=narrow)


def _ifelse(function: Function, args: Sequence[Values], term: str) -> Values:
    test, *branches = args
    if all(arg.levels is None for arg in args):
        logical = all(branch.logical for branch in branches)
        return Values(function(*(arg.numbers(term) for arg in args)), logical)
    levels, codes = _as_text(branches, term)
    chosen = function(test.numbers(term), *codes)
    return Values(np.nan_to_num(chosen, nan=MISSING).astype(np.int64), levels=levels)


def _days(values: Values, like: pd.Series, term: str) -> np.ndarray:
    """Dates, or text that spells dates like some others, in days. A number, such as `min(day)`, is days already."""
    if values.levels is None:
        return values.numbers(term)
    given = values.series(like.index, term) if values.dates is None else values.dates
    return days(as_dates(given, str(like.dtype), term))


def contains(values: Values, node: Node, term: str) -> Values:
    """`values %in% node`. Unlike in R, a missing value stays missing."""
    if values.levels is None:
        return Values(is_member(values.numbers(term), node, values.narrow or float), logical=True)
    places = {values.levels.position(label) for label in members(node)}
    return Values(values.by_level([i in places for i in range(len(values.levels))]), logical=True)


def _as_text(args: Sequence[Values], term: str) -> tuple[Levels, list[np.ndarray]]:
    """The names that any argument has, and each argument's places among them."""
    texts = [as_character(arg, term) for arg in args]
    names = [text.levels.names if text.levels else () for text in texts]
    levels = Levels.learn(pd.Series(list(chain.from_iterable(names)), dtype=object))
    places = [text.by_level(levels.codes(labels).tolist()) for text, labels in zip(texts, names, strict=True)]
    return levels, places


def _comparable(function: Function, args: Sequence[Values], term: str) -> list[np.ndarray]:
    """Each argument's labels as numbers that compare as the labels do."""
    if function.stan in ("==", "!="):
        return _as_text(args, term)[1]
    ordered = [arg for arg in args if arg.levels is not None and arg.levels.ordered]
    if not ordered:
        raise DataError(
            f"{term} compares labels that have no order. Use numbers, or declare the order with "
            "pandas.Categorical(values, levels_in_order, ordered=True)."
        )
    orders = {arg.levels.names[: len(arg.levels) - arg.unseen] for arg in ordered if arg.levels}
    if len(orders) > 1:
        raise DataError(f"{term} compares factors with different levels. Give them the same ones.")
    levels = Levels(orders.pop())
    for arg in args:
        label = as_character(arg, term).levels
        if arg.data.ndim == 0 and label and levels.position(label.names[0]) is None:
            raise DataError(
                f"{term} has no level {label.names[0]!r}. {suggestion(label.names[0], levels.names)}"
            )
    codes = [arg.codes(levels, term) for arg in args]
    return [np.where(places == MISSING, np.nan, places) for places in codes]
