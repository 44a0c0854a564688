"""Reading a data file, and declaring its factors."""

import csv
import io
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from stanreg.cli.cells import Cells, is_number
from stanreg.cli.grids import excel_grid, text_grid
from stanreg.core.errors import ArgumentError, DataError, FileError, choose, listing, suggestion
from stanreg.design.levels import Levels, label_name
from stanreg.storage.atomic import as_path

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
#: By column: its levels, if they are stated, and whether they are ordered.
Factors = Mapping[str, tuple[list[str], bool]]


def read_table(
    source: str, options: Mapping[str, Any], wanted: Collection[str], labels: Collection[str] = ()
) -> pd.DataFrame:
    """A file's table, with its rows numbered from 1.

    Args:
        source: A path, or "-" for standard input.
        options: Those of `READING` and `COLUMNS` that were given.
        wanted: The names that may be used as columns, by which the header is found. "." stands for all.
        labels: Columns to keep as text.
    """
    factors = _factors(options)
    choose("decimal mark", options.get("decimal", "."), (".", ","))
    try:
        content = sys.stdin.buffer.read() if source == "-" else as_path(source, "The data file").read_bytes()
    except OSError as error:
        raise FileError(f"Cannot read {source}: {error.strerror}.") from None
    try:
        frame = _read(content, options, {*wanted, *factors}, labels, factors)
        for name, (levels, ordered) in factors.items():
            if name not in frame:
                raise DataError(f"It has no column {name!r}. {suggestion(name, frame.columns)}")
            frame[name] = _factor(frame[name], levels, ordered)
    except (DataError, FileError) as error:
        raise type(error)(f"{source}: {error}") from None
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="row"))


def _read(
    content: bytes, options: Mapping[str, Any], wanted: set[str], labels: Collection[str], factors: Factors
) -> pd.DataFrame:
    decimal = options.get("decimal")
    if content.startswith(b"PAR1"):
        _refuse_options(options, "Parquet", "delimiter", "decimal", "encoding", "sheet", "na")
        try:
            frame = pd.read_parquet(io.BytesIO(content))
        except (ValueError, OSError) as error:
            raise FileError(f"It is not a whole Parquet file ({error}).") from None
        return frame.reset_index(drop=not any(frame.index.names))
    if content.startswith(_WORKBOOKS):
        _refuse_options(options, "Excel", "delimiter", "encoding")
        grid = excel_grid(content, wanted, options.get("sheet"), decimal)
    else:
        _refuse_options(options, "text", "sheet")
        grid = text_grid(content, wanted, options.get("delimiter"), options.get("encoding"))
    cells, columns = Cells(grid, decimal, options.get("na", ())), {}
    for name in grid.columns:
        columns[name] = text = cells.labels(name)
        if name in factors:
            # Codes such as 007, and 1.1 beside 1.10, are not numbers.
            with suppress(DataError):
                values = cells.values(name)
                padded = text.dropna().str.match(r"0\d").any()
                if values.dtype.kind in "if" and values.nunique() == text.nunique() and not padded:
                    columns[name] = values
        elif name not in labels and (name in wanted or "." in wanted):
            columns[name] = cells.values(name)
    return pd.DataFrame(columns)


def _refuse_options(options: Mapping[str, Any], kind: str, *unsuited: str) -> None:
    for key in filter(options.__contains__, unsuited):
        raise ArgumentError(f"--{key} does not apply to {kind} files. Leave it out.")


def _factors(options: Mapping[str, Any]) -> Factors:
    found: dict[str, tuple[list[str], bool]] = {}
    for key in ("factor", "ordered"):
        for text in options.get(key, ()):
            name, _, stated = (part.strip() for part in text.partition("="))
            rows = csv.reader(stated.splitlines(), skipinitialspace=True)
            levels = [one.strip() for row in rows for one in row]
            if name in found or len(set(levels)) < len(levels) or "" in levels:
                raise ArgumentError(
                    f"--{key} {text!r}: declare each column once, and each of its levels once."
                )
            found[name] = levels, key == "ordered"
    return found


def _factor(values: pd.Series, levels: list[str], ordered: bool) -> pd.Categorical:
    numeric = values.dtype.kind in "iuf"
    if not levels:
        if ordered and not numeric and not isinstance(values.dtype, pd.CategoricalDtype):
            raise DataError(
                f"Give the order of {values.name!r}, as in --ordered '{values.name}=low,middle,high'."
            )
        return pd.Categorical(values, list(Levels.learn(values.dropna()).labels), ordered)
    stated: list[Any] = levels
    if numeric and all(is_number(level) and "," not in level for level in levels):
        stated = pd.to_numeric(pd.Series(levels), errors="coerce").dropna().drop_duplicates().tolist()
    else:
        values = values.astype(object).map(label_name, na_action="ignore")
    if len(others := values[values.notna() & ~values.isin(stated)].unique()):
        raise DataError(
            f"Column {values.name!r} holds {listing(others)}, besides the levels {listing(levels)}. Add them."
        )
    return pd.Categorical(values, stated, ordered)
