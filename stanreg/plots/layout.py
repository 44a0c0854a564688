"""Which columns of a table of effects become the axis, the colours and the panels of its figure."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, suggestion
from stanreg.posterior.effects.contrasts import row_labels
from stanreg.posterior.effects.estimates import ESTIMATES
from stanreg.posterior.effects.meaning import Meaning
from stanreg.posterior.effects.row_keys import SELF_EXPLAINING, fixed_by_row, row_keys, varying, written

#: A number with fewer values gets an interval at each, not a ribbon.
_FEWEST_ON_RIBBON = 3
_MOST_COLOURS = 8
#: A grid has at most so many columns, and besides its axis so many combinations of their values.
_MOST_GRID_COLUMNS = 4
_MOST_CURVES = 24
#: More labels than this are sorted by their estimates, unless they have an order of their own.
_MOST_UNSORTED = 15


@dataclass(frozen=True)
class Layout:
    """A figure's content."""

    #: The `ESTIMATES`, with each one's `place` along the axis, and the labels of its `series`, `panel` and `measure`.
    points: pd.DataFrame
    #: "ribbons" or "points" along a number, or "rows" with a label each.
    kind: str
    axis_title: str
    legend_title: str
    #: The panels show one quantity, in one unit.
    shares_scale: bool
    sorts_rows: bool


def _is_number(keys: pd.DataFrame, name: str, meaning: Meaning) -> bool:
    return keys[name].dtype.kind in "iufM" and name not in (*meaning.factors, *SELF_EXPLAINING, "rowid")


def _is_followed_as_number(keys: pd.DataFrame, name: str, meaning: Meaning, along: str | None) -> bool:
    """Whether a column gets a numeric axis. Numbers in `factor()`, such as visits, get one if the user follows them."""
    if name == along and name in meaning.factors and name not in meaning.groups:
        return keys[name].dtype.kind in "iuf" and keys[name].nunique() >= _FEWEST_ON_RIBBON
    return _is_number(keys, name, meaning)


def _is_text(values: pd.Series) -> bool:
    """Whether a column holds bare labels, which pandas stores as objects or, from version 3, as strings."""
    return values.dtype == object or isinstance(values.dtype, pd.StringDtype)


def _ribbon_column(keys: pd.DataFrame, meaning: Meaning) -> str | None:
    """Time, or else the number with the most values; None if none has enough."""
    numbers = [name for name in keys if _is_number(keys, name, meaning)]
    numbers = [name for name in numbers if keys[name].nunique() >= _FEWEST_ON_RIBBON]
    if meaning.time_label and "time" in numbers:
        return "time"
    return max(numbers, key=lambda name: keys[name].nunique(), default=None)


def _is_grid(keys: pd.DataFrame, estimates: pd.Series, meaning: Meaning) -> bool:
    """Whether a few predictors, crossed with each other, decide each row's estimate."""
    predictors = [name for name in varying(keys) if name in meaning.predictors]
    if len(predictors) > _MOST_GRID_COLUMNS:
        return False
    settings = keys[predictors].drop_duplicates()
    if axis := _ribbon_column(settings, meaning):
        curves = max(1, len(settings.drop(columns=axis).drop_duplicates()) if len(predictors) > 1 else 1)
        if curves > _MOST_CURVES or len(settings) < _FEWEST_ON_RIBBON * curves:
            return False
    alike = estimates.groupby(written(keys, varying(keys.drop(columns="rowid"))))
    return bool(np.allclose(alike.min(), alike.max(), atol=0, equal_nan=True))


def _as_numbered_rows(keys: pd.DataFrame, meaning: Meaning, along: str | None) -> pd.DataFrame:
    """The keys with one column `row` in place of the predictors, which are too many to show."""
    predictors = [name for name in keys if name in meaning.predictors and name not in (meaning.series, along)]
    spare = fixed_by_row(keys, predictors)
    firsts = keys.drop_duplicates("rowid").set_index("rowid")[spare]
    labels = pd.Series([str(rowid) for rowid in firsts.index], firsts.index)
    if len(firsts) <= _MOST_UNSORTED and row_labels(firsts):
        labels[:] = written(firsts, varying(firsts))
    return keys.drop(columns=spare).assign(rowid=keys["rowid"].map(labels))


def _row_column(keys: pd.DataFrame, names: list[str], meaning: Meaning) -> str | None:
    """The column whose values label the rows: one with too many for colours, or else the contrasts."""
    longest = max(names, key=lambda name: keys[name].nunique(), default=None)
    if longest and keys[longest].nunique() > _MOST_COLOURS:
        return longest
    candidates = [name for name in ("hypothesis", "term") if name in names] + names
    return next((name for name in candidates if name != meaning.series), longest)


def _series_columns(keys: pd.DataFrame, names: list[str], axis: str | None, meaning: Meaning) -> list[str]:
    """The columns that get colours. Curves over time share one panel; other terms may differ in their units."""
    if meaning.time_label and axis == "time":
        return names
    if meaning.series in names:
        return [meaning.series]
    fitting = [
        name for name in names if name not in ("term", "resp") and keys[name].nunique() <= _MOST_COLOURS
    ]
    return fitting[:1]


def _title(names: list[str], meaning: Meaning) -> str:
    """What some columns are called on an axis or over a legend."""
    titles = {"rowid": "row", "changed": "alternative changed", "time": meaning.time_label or "time"}
    titles |= meaning.titles
    return ", ".join(titles.get(name, name) for name in names if name not in SELF_EXPLAINING)


def lay_out(table: pd.DataFrame, meaning: Meaning, along: str | None) -> Layout:
    """The layout of a table, `along` one of its columns or the most fitting one."""
    keys = row_keys(table, meaning)
    points = pd.DataFrame(table[ESTIMATES].to_numpy(float), columns=ESTIMATES)
    if along is not None and not (isinstance(along, str) and along in keys):
        raise ArgumentError(
            f"along names {along!r}, on which no estimate depends. {suggestion(along, keys.columns)}"
        )
    constants = keys.columns.difference(varying(keys))
    keys = keys.drop(
        columns=[name for name in constants if name in (*meaning.predictors, "rowid") and name != along]
    )
    scattered = "rowid" in keys and (along == "rowid" or not _is_grid(keys, points["estimate"], meaning))
    if scattered:
        keys = _as_numbered_rows(keys, meaning, along)
    elif "rowid" in keys:
        keys = keys.drop(columns="rowid")
    names = varying(keys)
    over_time = bool(meaning.time_label) and _ribbon_column(keys, meaning) == "time"
    axis = along or (_ribbon_column(keys, meaning) if over_time or not scattered else None)
    kind = "ribbons" if axis and _is_followed_as_number(keys, axis, meaning, along) else "rows"
    if scattered and along and along != "time":
        kind = "points" if kind == "ribbons" else kind
        keys = keys if along == "rowid" else keys.drop(columns="rowid")
        names = varying(keys)
    axis = axis or _row_column(keys, names, meaning)
    if axis is None:
        axis = next((name for name in ("hypothesis", "term") if name in keys), None)
    axes = [axis] if axis else []
    series = _series_columns(keys, [name for name in names if name != axis], axis, meaning)
    panels = [name for name in keys if name not in (*axes, *series)]
    points["place"] = written(keys, axes, bare=axes) if kind == "rows" else keys[axes[0]]
    points["series"] = written(keys, series, bare=series)
    points["panel"] = written(keys, panels)
    points["measure"] = meaning.label
    if "term" in keys:
        points["measure"] = [meaning.measures.get(term, meaning.label) for term in keys["term"]]
    has_order = (
        axis is None or axis in SELF_EXPLAINING or not (axis in meaning.groups or _is_text(keys[axis]))
    )
    return Layout(
        points if scattered else points.drop_duplicates(),
        kind,
        _title(axes, meaning),
        _title(series, meaning),
        shares_scale={"term", "resp"}.isdisjoint(set(panels) & set(names)),
        sorts_rows=not has_order and points["place"].nunique() > _MOST_UNSORTED,
    )
