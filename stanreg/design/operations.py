"""Operators and elementwise functions on values that may be labels."""

from collections.abc import Sequence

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
    labelled = any(arg.levels is not None for arg in args)
    if labelled and function in _COMPARISONS:
        return Values(function(*_comparable(function, args, term)), logical=True)
    if function is not FUNCTIONS["ifelse"]:
        numbers, kinds = [arg.numbers(term) for arg in args], {arg.narrow for arg in args if arg.data.ndim}
        narrow = kinds.pop() if len(kinds) == 1 else ""
        if narrow and function in _COMPARISONS:  # As in pandas, a constant takes the column's precision.
            numbers = [own.astype(narrow).astype(float) for own in numbers]
        return Values(function(*numbers), function.logical, narrow="" if function.logical else narrow)
    test, *branches = args
    if not labelled:
        return Values(function(*(arg.numbers(term) for arg in args)), all(arg.logical for arg in branches))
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
    levels = Levels.learn(pd.Series([name for own in names for name in own], dtype=object))
    return levels, [text.by_level(levels.codes(own).tolist()) for text, own in zip(texts, names, strict=True)]


def _comparable(function: Function, args: Sequence[Values], term: str) -> list[np.ndarray]:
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
    return [np.where(own == MISSING, np.nan, own) for own in codes]
