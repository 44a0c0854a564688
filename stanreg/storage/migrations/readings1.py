"""Formulas and data that version 1 read in another way, spelled so that they keep their meaning today."""

from typing import Any

import pandas as pd

from stanreg.design.dates import ISO_DATE
from stanreg.design.levels import Levels
from stanreg.design.table import folded
from stanreg.design.variable import Variable
from stanreg.formula.algebra import is_bar
from stanreg.formula.bf import both_sides
from stanreg.formula.nodes import Binary, Call, Node, Paren, Unary, chain, deparse, walk
from stanreg.model.syntax import split_response

_ORDINAL = ("cumulative", "sratio", "cratio", "acat")
#: A term with more different dates as text is now refused.
_MOST_DATES_AS_TEXT = 20


def _declared(values: pd.Series) -> pd.CategoricalDtype | None:
    """A type for labels that would now be missing (blanks) or refused (many dates, near duplicates)."""
    if values.dtype != object:
        return None
    labels = list(Levels.learn(values).labels)
    many_dates = len(labels) > _MOST_DATES_AS_TEXT and all(map(ISO_DATE.fullmatch, labels))
    blanks = any(not label.strip() for label in labels)
    near_duplicates = len(set(map(folded, labels))) < len(labels)
    if many_dates or blanks or near_duplicates:
        return pd.CategoricalDtype(labels)
    return None


def _with_logical_bars(node: Node) -> Node:
    """A curve with each `|` in `I()`, where it means "or" and is not taken for a group-level term."""
    match node:
        case Paren(inner):
            return Paren(_with_logical_bars(inner))
        case Unary(op, inner):
            return Unary(op, _with_logical_bars(inner))
        case Call(name, args, kwargs):
            named = tuple((key, _with_logical_bars(value)) for key, value in kwargs)
            return Call(name, tuple(map(_with_logical_bars, args)), named)
    first, links = chain(node)
    if not links:
        return node
    node = _with_logical_bars(first)
    for op, right in links:
        node = Binary(op, node, _with_logical_bars(right))
        if is_bar(node):
            node = Call("I", (node,), ())
    return node


def _formula(formula: dict[str, Any], family: str) -> dict[str, Any]:
    left, right = both_sides(formula["main"])
    if formula["nl"] and any(map(is_bar, walk(right))):
        formula = formula | {"main": deparse(Binary("~", left, _with_logical_bars(right)))}
    elif family == "choice" and is_bar(right):
        formula = formula | {"main": deparse(Binary("~", left, Paren(right)))}
    if family in _ORDINAL and formula["further"]:
        formula = formula | {"cmc": True}  # `disc ~ 0 + f` kept every level.
    return formula


def respelled(model: dict[str, Any]) -> dict[str, Any]:
    """A version-1 model's arguments as they would be written today."""
    families = (family["name"] for family in model["families"])
    changed: dict[str, Any] = {"formulas": list(map(_formula, model["formulas"], families))}
    types = {name: dtype for name, values in model["data"].items() if (dtype := _declared(values))}
    for key in ("data", "rows"):
        if model[key] is not None:
            changed[key] = frame = model[key].astype(types)
            for name, values in frame.select_dtypes("category").items():
                if values.cat.categories.dtype.kind == "f":  # float32 was widened bit for bit
                    frame[name] = values.cat.rename_categories(values.cat.categories.astype(float)).array
    return model | changed


def _counts_thresholds(additions: Node | None) -> bool:
    """Whether a response's additions state the number of thresholds."""
    if additions is None:
        return False
    calls = [node for node in walk(additions) if isinstance(node, Call) and node.name.endswith("thres")]
    return any(call.args or "x" in dict(call.kwargs) for call in calls)


def ordinal_categories(model: dict[str, Any]) -> dict[str, Levels]:
    """By response, the categories of an ordinal family on numbers: only those that occur."""
    categories = {}
    for formula, family in zip(model["formulas"], model["families"], strict=True):
        response, additions = split_response(both_sides(formula["main"])[0])
        if family["name"] in _ORDINAL and not _counts_thresholds(additions):
            values = Variable.learn(response, model["data"]).series(model["data"])
            if pd.api.types.is_numeric_dtype(values):
                categories[str(values.name)] = Levels.learn(values)
    return categories
