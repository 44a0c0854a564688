"""The user's table: any kind in, plain checked columns out."""

import datetime
import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from stanreg.core.errors import DataError, listing, suggestion, warn
from stanreg.design.dates import typed_dates
from stanreg.design.levels import label_name
from stanreg.design.matrix_predictors import as_columns
from stanreg.formula.nodes import BUILT_IN

INTERCEPT = "Intercept"

NUMBER = re.compile(r"\s*[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?\s*")
_MISWRITTEN_NUMBER = re.compile(r"\s*[-+−]?[$€£]?\d+([,. ]\d+)*\s*(%\s*)?")
_MISSING_MARKS = {".", "-", "--", "?", "na", "n/a", "n.a.", "#n/a", "nan", "null", "missing"}
_DATES = ("datetime64", "datetime", "date", "time", "period", "timedelta64", "timedelta")
#: Text with more different numbers or dates than this is taken for a column that was read wrongly.
MOST_NUMERIC_LABELS = 20
#: Words among numbers are taken for mistakes if there are this many numbers to each, or they fill this share of rows.
_NUMBERS_A_STRAY = 10
_RARE_SHARE = 0.05
#: The least size of a whole number that int64 cannot hold, and the largest up to which floats hold them all.
_BEYOND_INT64 = 2**63
_LARGEST_EXACT_FLOAT = 2**53


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas frame from a frame, a dict of columns, or a Polars or Arrow table."""
    if isinstance(data, pd.DataFrame):
        frame = data.copy(deep=False)
    elif isinstance(data, Mapping):
        frame = _from_dict(data)
    elif hasattr(data, "__arrow_c_stream__"):
        frame = _from_arrow(data)
    else:
        raise DataError(
            f"The data must be a pandas frame, a dict of columns, or a Polars or Arrow table, "
            f"not a {type(data).__name__}."
        )
    frame.columns = pd.Index([str(name) for name in frame.columns])
    return frame


def _from_dict(given: Mapping) -> pd.DataFrame:
    data = {}
    for name, values in given.items():
        if isinstance(values, np.ndarray | pd.DataFrame) and values.ndim == 2:
            data.update(as_columns(values, str(name)))
        else:
            data[name] = values
    series = [column for column in data.values() if isinstance(column, pd.Series)]
    if any(not column.index.equals(series[0].index) for column in series):
        raise DataError("The columns of the data have different indexes. Join them into one frame first.")
    try:
        return pd.DataFrame([data] if all(map(types.is_scalar, data.values())) else data)
    except (ValueError, TypeError) as error:
        raise DataError(f"The data must be flat columns of one length: {error}.") from error


def _from_arrow(data: Any) -> pd.DataFrame:
    import pyarrow as pa

    try:
        table = pa.table(data)
    except (pa.ArrowException, TypeError) as error:
        raise DataError(f"The data must be a table of named columns: {error}.") from error
    frame = table.to_pandas(integer_object_nulls=True)
    for field in table.schema:
        # Unlike an Enum, a Polars Categorical declares no order of levels.
        if any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or {}):
            frame[field.name] = frame[field.name].astype(object)
    return frame


def select(
    frame: pd.DataFrame, columns: Iterable[str], *, checks: bool = True, like: pd.DataFrame | None = None
) -> pd.DataFrame:
    """The named columns, each as float64 or int64 numbers, logical values, text, dates or a Categorical.

    The names that formulas know without data (`Intercept`, `pi`, `T`, `F`) may be absent.
    `checks=False` is for new data, where the model already knows what each column is.
    `like` is the model's data: a blank that they declare as a level is not missing.
    """
    selected = {}
    for name in dict.fromkeys(columns):
        if name not in frame.columns and (name == INTERCEPT or name in BUILT_IN):
            continue
        values = _normalised(column(frame, name), None if like is None else like.get(name))
        if checks and values.dtype == object:
            _check_stray_text(values)
            _check_near_duplicates(values)
        selected[name] = values
    return _assemble(selected, frame.index)


def column(frame: pd.DataFrame, name: str) -> pd.Series:
    """The one column of this name."""
    if name not in frame.columns:
        raise DataError(f"The data have no column {name!r}. {suggestion(name, frame.columns)}")
    values = frame[name]
    if isinstance(values, pd.DataFrame):
        raise DataError(f"The data have {values.shape[1]} columns named {name!r}. Rename or drop the others.")
    return values


def row_label(index: pd.Index, bad: np.ndarray) -> str:
    """The index label of the first bad row, for a message."""
    return listing([index[np.flatnonzero(bad)[:1]].tolist()[0]])


def missing_cells(frame: pd.DataFrame, needed: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Where the columns named in `needed` lack a value, except in the rows that it marks as excused."""
    gaps = {name: frame[name].isna().to_numpy() & ~needed[name] for name in frame if name in needed}
    return pd.DataFrame(gaps, pd.RangeIndex(len(frame)))


def drop_missing(frame: pd.DataFrame, needed: Mapping[str, np.ndarray] | None = None) -> pd.DataFrame:
    """The complete rows, on their own index. A warning counts the others by column."""
    if len(frame) == 0:
        raise DataError("The data have no rows.")
    missing = frame.isna() if needed is None else missing_cells(frame, needed)
    dropped = missing.any(axis=1).to_numpy()
    if not dropped.any():
        return frame
    counts = ", ".join(f"{count} in {name!r}" for name, count in missing.sum().items() if count)
    if dropped.all():
        raise DataError(f"Every row has a missing value ({counts}). Fill them in, or leave a column out.")
    warn(f"Dropped {dropped.sum()} of {len(frame)} rows with missing values: {counts}.")
    return select(frame.loc[~dropped], frame.columns, checks=False)


def _assemble(columns: dict[str, pd.Series], index: pd.Index) -> pd.DataFrame:
    """Join by position, since an index with duplicates cannot align."""
    plain = {name: values.reset_index(drop=True) for name, values in columns.items()}
    return pd.DataFrame(plain, index=pd.RangeIndex(len(index))).set_axis(index)


def _normalised(values: pd.Series, like: pd.Series | None) -> pd.Series:
    """A column in one of the types that `select` gives."""
    if isinstance(values.dtype, pd.ArrowDtype):
        import pyarrow as pa

        plain = pa.array(values)
        values = plain.to_pandas(integer_object_nulls=True).set_axis(values.index).rename(values.name)
    if isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    if isinstance(values.dtype, pd.CategoricalDtype):
        levels = values.cat.categories.to_series()
        if like is not None and (blank := _blank(levels, like)).any():
            return values.cat.remove_categories(levels[blank])
        if _is_narrow(levels):
            return values.cat.rename_categories(_widened(levels, like))
        return values
    if _is_narrow(values):
        return pd.Series(_widened(values, like), values.index, name=values.name)
    missing = values.isna().to_numpy() | _blank(values, like)
    if values.dtype == object:
        values = values.where(~missing, None)
    kind = "empty" if missing.all() and values.dtype == object else types.infer_dtype(values[~missing])
    if kind == "boolean":
        return values.astype("boolean" if missing.any() else bool)
    if kind == "integer":
        return _integers(values, missing)
    if kind in ("floating", "mixed-integer-float", "decimal", "empty"):
        return pd.Series(values.to_numpy(dtype=float, na_value=np.nan), values.index, name=values.name)
    if kind == "string":
        return values.astype(object).where(~missing, None)
    return _mixed(values, missing, kind)


def _blank(values: pd.Series, like: pd.Series | None) -> np.ndarray:
    """Where text is empty or only spaces, as Stata and SPSS write a missing value."""
    if values.dtype.kind not in "OU":
        return np.zeros(len(values), bool)
    declared = like.cat.categories if like is not None and like.dtype == "category" else ()
    blanks = {item for item in values.tolist() if isinstance(item, str) and not item.strip()} - set(declared)
    if not blanks:
        return np.zeros(len(values), bool)
    return values.isin(blanks).to_numpy()


def _is_narrow(values: pd.Series) -> bool:
    return values.dtype.kind == "f" and np.dtype(str(values.dtype).lower()).itemsize < 8


def narrow_columns(frame: pd.DataFrame) -> dict[str, str]:
    """The NumPy type of each column of float32 or float16."""
    return {
        str(name): f"float{8 * dtype.itemsize}"
        for name, dtype in frame.dtypes.items()
        if dtype.kind == "f" and getattr(dtype, "itemsize", 8) < 8
    }


def _widened(values: pd.Series, like: pd.Series | None) -> np.ndarray:
    """float32 as the decimals that it prints, so that its 0.1 equals a formula's 0.1.

    Whole numbers, and values that the model's data hold to the last bit, stay exact.
    """
    numbers = values.to_numpy(str(values.dtype).lower(), na_value=np.nan)
    narrow, places = np.unique(numbers, return_inverse=True)
    exact = narrow.astype(float)
    kept = (np.floor(exact) == exact) | pd.Index(exact).isin([] if like is None else like.unique())
    return np.where(kept, exact, narrow.astype(str).astype(float))[places]


def _integers(values: pd.Series, missing: np.ndarray) -> pd.Series:
    present = values[~missing]
    size = max(int(present.max()), -int(present.min())) if len(present) else 0
    if size >= _BEYOND_INT64:  # only an identifier is this long, and text keeps it exact
        return _mixed(values, missing, "integer")
    if not missing.any():
        return values.astype(np.int64)
    if size > _LARGEST_EXACT_FLOAT:  # floats would merge neighbouring identifiers
        return values.astype("Int64")
    return values.astype("Float64").astype(float)


def _mixed(values: pd.Series, missing: np.ndarray, kind: str) -> pd.Series:
    """A column of several types, as dates if it holds any, and otherwise as text."""
    items = values.astype(object).tolist()
    present = [item for item, absent in zip(items, missing, strict=True) if not absent]
    if kind in _DATES or any(isinstance(item, datetime.date | datetime.timedelta) for item in present):
        return typed_dates(values)
    for item in present:
        if not isinstance(item, str | int | float | np.integer | np.floating | np.bool_):
            raise DataError(
                f"Column {values.name!r} holds {type(item).__name__} values. Convert it to numbers or text."
            )
    text = [None if absent else label_name(item) for item, absent in zip(items, missing, strict=True)]
    return pd.Series(text, values.index, dtype=object, name=values.name)


def _check_stray_text(values: pd.Series) -> None:
    """Refuse numbers with a few bad entries, but not labels such as "1", "2", "3+"."""
    counts = values.value_counts(sort=False)
    strays = [text for text in counts.index if not NUMBER.fullmatch(text)]
    words = [text for text in strays if not _MISWRITTEN_NUMBER.fullmatch(text)]
    numbers = len(counts) - len(words)
    if not strays or numbers < 2 or (len(strays) == len(counts) and numbers <= MOST_NUMERIC_LABELS):
        return
    labels = [text for text in words if text.strip().lower() not in _MISSING_MARKS]
    decimals = any("." in text and NUMBER.fullmatch(text) for text in counts.index)
    rare = counts[labels].sum() <= _RARE_SHARE * counts.sum()
    if numbers > _NUMBERS_A_STRAY * len(labels) or (numbers > len(labels) and (decimals or rare)):
        name = values.name
        row = row_label(values.index, values.isin(strays).to_numpy())
        # Coercion would also turn "1,5" or "<0.1" into a missing value.
        if all(text.strip().lower() in _MISSING_MARKS for text in strays):
            mend = f"Make it missing with pandas.to_numeric(data[{name!r}], errors='coerce')."
        else:
            mend = "Write each as a plain number, or as missing if it is, and convert with pandas.to_numeric."
        raise DataError(
            f"Column {name!r} looks like numbers, but holds {listing(strays, 4)} (first in row {row}). "
            f"{mend} If these are labels, declare them with pandas.Categorical(data[{name!r}])."
        )


def folded(text: str) -> str:
    """A label without its case, outer spaces, final full stop, and variant forms such as full-width letters."""
    plain = unicodedata.normalize("NFKC", text).strip().casefold()
    return plain.removesuffix(".") or plain


def _check_near_duplicates(values: pd.Series) -> None:
    seen: dict[str, str] = {}
    for text in values.dropna().unique():
        twin = seen.setdefault(folded(text), text)
        if twin != text:
            raise DataError(
                f"Column {values.name!r} has the levels {twin!r} and {text!r}, which differ only in case, "
                "outer spaces, a final full stop or the form of a letter. "
                f"Merge them, or declare both with pandas.Categorical(data[{values.name!r}])."
            )
