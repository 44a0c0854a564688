"""The user's say in a table's terms: `labels`, `keep` and `drop`."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from stanreg.core.errors import ArgumentError, listing, suggestion
from stanreg.results.tables.cells import ESTIMATE_PARTS


def relabelled_cells(cells: pd.DataFrame, labels: Mapping[Any, Any] | None) -> pd.DataFrame:
    """Terms and categories under the user's labels. A term may be named by its parameter or its alias too."""
    if not isinstance(labels, Mapping | None):
        raise ArgumentError("labels is a dict from terms to what to show, such as {'x': 'Dose (mg)'}.")
    shown = {str(key): str(label) for key, label in (labels or {}).items()}
    known = [name for column in ("term", "category", "variable", "alias") for name in cells[column] if name]
    for key in shown.keys() - set(known):
        raise ArgumentError(f"labels names {key!r}, which the table lacks. {suggestion(key, known)}")
    terms = []
    for variable, term, alias in cells[["variable", "term", "alias"]].to_numpy():
        keys = [key for key in (variable, term, alias) if key in shown]
        terms.append(shown[keys[0]] if keys else term)
    renamed = cells.assign(term=terms, category=[shown.get(name, name) for name in cells["category"]])
    # Two terms can be written alike, as a column `f [b]` and the level b of f are.
    clash = renamed.duplicated(["model", "category", "part", "term"], keep=False)
    relabelled = (renamed["term"] != cells["term"]) | (renamed["category"] != cells["category"])
    if (clash & relabelled).any():
        raise ArgumentError(
            f"labels gives one model {renamed['term'][clash].iloc[0]!r} twice. Make them differ."
        )
    return renamed.assign(term=renamed["term"].mask(clash & (renamed["variable"] != ""), renamed["variable"]))


def _matching(cells: pd.DataFrame, argument: str, patterns: Any) -> pd.Series:
    """A mask of the cells in whose term, under any of its names, one of the regular expressions is found."""
    try:
        compiled = [
            re.compile(pattern)
            for pattern in (patterns if isinstance(patterns, list | tuple) else [patterns])
        ]
        names = cells[["term", "written", "variable", "alias"]].to_numpy()
        return pd.Series(
            [any(pattern.search(name) for pattern in compiled for name in row if name) for row in names],
            cells.index,
        )
    except (re.error, TypeError) as error:
        raise ArgumentError(
            f"{argument} is a regular expression or a list of them, not {patterns!r}: {error}."
        ) from None


def chosen_cells(cells: pd.DataFrame, keep: Any, drop: Any) -> pd.DataFrame:
    """The facts, and the estimates that `keep` finds and `drop` does not. A reference stays with its other levels."""
    is_estimate = cells["part"].isin(ESTIMATE_PARTS)
    is_reference = cells["compared"].map(bool)
    shown = is_estimate.copy()
    if keep is not None:
        shown &= _matching(cells, "keep", keep) | is_reference
    if drop is not None:
        shown &= ~_matching(cells, "drop", drop)
    kept = set(cells.loc[shown, ["model", "variable"]].itertuples(index=False, name=None))
    for row in cells.index[is_reference & shown]:
        shown[row] = any((cells.at[row, "model"], name) in kept for name in cells["compared"][row])
    if not shown.any():
        raise ArgumentError(
            f"keep and drop leave no estimates. The terms are {listing(cells['term'][is_estimate].unique())}."
        )
    return cells[shown | ~is_estimate]
