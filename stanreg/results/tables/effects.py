"""A table of effects as the cells of a table for a paper."""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError
from stanreg.posterior.effects.estimates import ESTIMATES
from stanreg.posterior.effects.meaning import Meaning
from stanreg.posterior.effects.row_keys import fixed_by_row, row_keys, varying, with_usual_names, written
from stanreg.results.tables.cells import Cell, cell_text

#: Rows that differ in more predictors than this go by their numbers.
_MOST_PREDICTORS = 4
USUAL_MASS = 0.95


def _telling_keys(table: pd.DataFrame, meaning: Meaning) -> pd.DataFrame:
    """The keys without predictors that are held still, and with `row` only where the predictors do not serve."""
    keys = row_keys(table, meaning)
    changing = varying(keys)
    keys = keys.drop(columns=[name for name in keys if name in meaning.predictors and name not in changing])
    if "rowid" not in keys:
        return keys
    predictors = [name for name in changing if name in meaning.predictors]
    without_numbers = keys.drop(columns="rowid")
    if len(predictors) <= _MOST_PREDICTORS and len(
        set(written(without_numbers, list(without_numbers)))
    ) == len(keys):
        return without_numbers
    return keys.drop(columns=fixed_by_row(keys, predictors))


def _row_columns(keys: pd.DataFrame, meaning: Meaning) -> tuple[list[str], list[str]]:
    """The columns that go across the table, and those that name its rows."""
    across = [meaning.series] if meaning.series in varying(keys) and keys.shape[1] > 1 else []
    down = [name for name in keys if name not in across]
    telling = set(down) & set(varying(keys))
    # A change that every row is about would only lengthen their names.
    if telling and "term" not in telling:
        down = [name for name in down if name != "term"]
    return across, down


def shared_change(table: pd.DataFrame) -> str:
    """The change that all rows are about, such as `arm: drug - placebo`, if their names leave it out; or ""."""
    meaning = Meaning.of(table)
    keys = _telling_keys(with_usual_names(table), meaning)
    across, down = _row_columns(keys, meaning)
    if "term" not in keys or "term" in (*across, *down):
        return ""
    return str(keys["term"].iloc[0])


def effect_cells(table: pd.DataFrame, digits: int | None) -> Iterator[Cell]:
    """A cell for each row of the table, under its category if it has one."""
    meaning = Meaning.of(table)
    table = with_usual_names(table)
    keys = _telling_keys(table, meaning)
    across, down = _row_columns(keys, meaning)
    categories = written(keys, across, bare=across)
    terms = written(keys, down)
    repeated = pd.MultiIndex.from_arrays([categories, terms]).duplicated()
    if repeated.any():
        raise ArgumentError(
            f"The table of effects has several rows for {terms[repeated][0] or meaning.label!r}. "
            "Keep the columns that tell them apart, or add one."
        )
    # The error that sets the digits is that of a normal distribution with this interval.
    errors_across = 2 * NormalDist().inv_cdf((1 + (meaning.mass or USUAL_MASS)) / 2)
    aliases = table["term"].astype(str) if "term" in table else terms
    for category, term, alias, values in zip(
        categories, terms, aliases, table[ESTIMATES].to_numpy(float), strict=True
    ):
        estimate, low, high = values
        text = (
            "" if np.isnan(values).all() else cell_text(values, (high - low) / errors_across, False, digits)
        )
        shown = term or meaning.heading
        yield Cell("effect", category, shown, text, shown, alias, estimate, low, high)
