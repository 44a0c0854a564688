"""What tells the rows of a table of effects apart, in a reader's words."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError
from stanreg.posterior.effects.changes import SLOPES
from stanreg.posterior.effects.estimates import ESTIMATES
from stanreg.posterior.effects.grids import spelled
from stanreg.posterior.effects.meaning import Meaning

_SUMMARIES = [*ESTIMATES, "pd", "p_rope", "restricted_mean_to"]
_CONDITIONAL_NAMES = {
    "estimate__": "estimate",
    "lower__": "conf_low",
    "upper__": "conf_high",
    "cats__": "category",
    "resp__": "resp",
}
#: Columns whose values need no name before them.
SELF_EXPLAINING = ("term", "hypothesis", "category", "resp", "dpar", "cond__")


def _change(term: Any, contrast: Any) -> str:
    """Such as `age +1` or `arm: drug - placebo`. A slope goes by its term alone."""
    if pd.isna(contrast) or contrast == SLOPES["dydx"]:
        return str(term)
    is_step = contrast[:1] in "+-" and " " not in contrast
    return f"{term} {contrast}" if is_step else f"{term}: {contrast}"


def with_usual_names(table: pd.DataFrame) -> pd.DataFrame:
    """A table of one conditional effect under the other tables' names for its columns; any other as it is."""
    if "estimate__" not in table:
        return table
    if "meaning" not in table.attrs:
        raise ArgumentError(
            "This table joins several conditional effects. Take one by its name, as in effects['x']."
        )
    taken = [name for name in _CONDITIONAL_NAMES.values() if name in table]
    return table.rename(columns={name: f"{name}_" for name in taken} | _CONDITIONAL_NAMES)


def row_keys(table: pd.DataFrame, meaning: Meaning) -> pd.DataFrame:
    """The columns that say what each row is, by position, with each contrast written into its `term`."""
    for name in ESTIMATES:
        if name not in table:
            raise ArgumentError(
                f"A table of effects needs its column {name!r}. Leave it in, under that name."
            )
    if table.empty:
        raise ArgumentError("The table of effects has no rows.")
    # An index says something only in its named levels, and in the outer one that `concat(keys=)` adds.
    levels = [k for k, name in enumerate(table.index.names) if name or k < table.index.nlevels - 1]
    table = (
        pd.DataFrame(table).reset_index(levels).reset_index(drop=True).rename(columns={"level_0": "table"})
    )
    if "rowid" not in table:
        # Further numbers after the estimates are results too.
        later = table.iloc[:, table.columns.get_loc("estimate") :].select_dtypes(float)
        table = table.drop(columns=[name for name in later if name not in meaning.predictors])
    table = table.rename(columns=str)
    keys = table.drop(columns=[*_SUMMARIES, *meaning.bystanders], errors="ignore")
    if "term" not in keys:
        return keys
    keys["term"] = [meaning.terms.get(term, term) for term in keys["term"]]
    if meaning.unlogged:
        contrasts = [name for name in keys if name == "contrast" or name.startswith("contrast_")]
        keys[contrasts] = keys[contrasts].astype(object).replace(r"^ln\((.*)\)$", r"\1", regex=True)
    if "contrast" in keys:
        keys["term"] = list(map(_change, keys["term"], keys.pop("contrast")))
    elif crossed := [name for name in keys if name.startswith("contrast_")]:
        changes = [
            [_change(name.removeprefix("contrast_"), text) for text in keys.pop(name)] for name in crossed
        ]
        keys["term"] = list(map(", ".join, zip(*changes, strict=True)))
    return keys


def varying(keys: pd.DataFrame) -> list[str]:
    """The columns with more than one value."""
    return [name for name in keys if keys[name].nunique(dropna=False) > 1]


def single_values(table: pd.DataFrame, names: Sequence[str]) -> dict[str, Any]:
    """The value of each of these columns that has the same one in every row."""
    known = [name for name in names if name in table and table[name].notna().all()]
    return {name: table[name].iloc[0] for name in known if table[name].nunique() == 1}


def written(keys: pd.DataFrame, names: Sequence[str], bare: Collection[str] = ()) -> np.ndarray:
    """Each row's values of some columns, as in `arm = drug, age = 60`. Those in `bare` go without their names."""
    columns = []
    for name in names:
        lead = "" if name in bare or name in SELF_EXPLAINING else f"{'row' if name == 'rowid' else name} = "
        columns.append(
            ["" if pd.isna(value) else lead + spelled(value) for value in keys[name].astype(object)]
        )
    rows = zip(*columns, strict=True) if columns else [()] * len(keys)
    return np.array([", ".join(filter(None, row)) for row in rows], object)


def fixed_by_row(keys: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """Those of the columns that have one value for each `rowid`."""
    return [name for name in names if keys.groupby("rowid")[name].nunique(dropna=False).max() == 1]
