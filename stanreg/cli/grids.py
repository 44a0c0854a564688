"""Finding the table among the cells of a text file or a workbook."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from stanreg.core.errors import ArgumentError, DataError, FileError, listing, suggestion

#: How far down the header may be, in rows that are not empty.
HEADER_ROWS = 100
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum|mean|average", re.IGNORECASE)
#: A line number, and the cells of the row that ends there.
Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Grid:
    """A table's cells as text, without outer spaces."""

    columns: dict[str, tuple[str, ...]]
    lines: list[int]
    #: Its format takes a point for the decimal mark, as comma-separated values and workbooks do.
    points: bool


def _tidy(cell: str) -> str:
    """The cell without outer spaces, and with its accents in Unicode's composed form."""
    return unicodedata.normalize("NFC", cell).strip()


def _header_score(cells: list[str], wanted: Collection[str]) -> tuple[int, int]:
    """A row's score as a header: how many wanted columns it names, then how many names it has."""
    names = {cell for cell in cells if cell}
    return len(names.intersection(wanted)), sum(any(map(str.isalpha, name)) for name in names)


def _best(rows: Iterator[Row], wanted: Collection[str]) -> tuple[int, int]:
    return max((_header_score(cells, wanted) for _, cells in islice(rows, HEADER_ROWS)), default=(0, 0))


def _text_rows(text: str, delimiter: str, strict: bool) -> Iterator[Row]:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    begun = 1
    try:
        for cells in reader:
            if any(cells := list(map(_tidy, cells))):
                yield begun, cells
            begun = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise DataError(
                f"The quotes from line {begun} on do not pair up ({error}). Correct them."
            ) from None


def text_grid(content: bytes, wanted: Collection[str], delimiter: str | None, encoding: str | None) -> Grid:
    try:
        text = content.decode(encoding or "utf-8").removeprefix("\ufeff")
    except LookupError:
        raise ArgumentError(f"{encoding!r} is not an encoding. Try utf-8, cp1252 or utf-16.") from None
    except UnicodeError:
        raise FileError(
            f"It is not {encoding or 'UTF-8'} text. Save it as UTF-8, or give --encoding, such as cp1252 or utf-16."
        ) from None
    if "\0" in text:
        raise FileError("It is not plain text. Save it as UTF-8, or give --encoding, such as utf-16-le.")
    delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
    if delimiter is None:
        # The comma comes last: in a file of one column it is a decimal mark.
        delimiter = max(";\t|,", key=lambda one: _best(_text_rows(text, one, False), wanted))
    elif len(delimiter) != 1 or delimiter in '"\r\n':
        raise ArgumentError(f"The delimiter is one character or 'tab', not {delimiter!r}.")
    # Spaces after a closing quote would read as broken quotes.
    text = re.sub(rf'("[^"]*")(?: +(?={re.escape(delimiter)}|[\r\n]|$))?', r"\1", text)
    return _grid(list(_text_rows(text, delimiter, True)), wanted, delimiter == ",")


def excel_grid(content: bytes, wanted: Collection[str], sheet: str | None, decimal: str | None) -> Grid:
    import pandas as pd

    def text(cell: Any) -> str:
        if isinstance(cell, float):
            return "" if cell != cell else repr(cell).replace(".", decimal or ".")
        return _tidy(str(cell))

    try:
        book = pd.read_excel(
            io.BytesIO(content), None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    except Exception as error:  # Each layer of a damaged workbook raises its own kind.
        raise FileError(f"It is not an .xlsx workbook ({error}). Save it as one, or as CSV.") from None
    sheets = {}
    for name, frame in book.items():
        numbered = enumerate(([text(cell) for cell in row] for row in frame.to_numpy()), 1)
        sheets[str(name)] = [(line, cells) for line, cells in numbered if any(cells)]
    if sheet is None:
        matches = {name: _best(iter(rows), wanted)[0] for name, rows in sheets.items() if rows}
        found = [name for name, count in matches.items() if count == max(matches.values())]
        if len(found) > 1:
            raise DataError(f"The table could be on the sheets {listing(found)}. Choose one with --sheet.")
        sheet = (found or list(sheets))[0]
    if sheet not in sheets:
        raise DataError(f"It has no sheet {sheet!r}. {suggestion(sheet, sheets)}")
    return _grid(sheets[sheet], wanted, True)


def _grid(rows: list[Row], wanted: Collection[str], points: bool) -> Grid:
    if not rows:
        raise DataError("It is empty.")
    at = max(range(min(len(rows), HEADER_ROWS)), key=lambda k: _header_score(rows[k][1], wanted))
    header_line, header = rows[at]
    width = max(k for k, name in enumerate(header, 1) if name)
    body = [(line, cells) for line, cells in rows[at + 1 :] if cells != header]
    if not body:
        raise DataError(f"It has no rows below the header, which seems to be line {header_line}.")
    for line, cells in body:
        if len(cells) < width or any(cells[len(header) :]):
            raise DataError(
                f"Line {line} has {len(cells)} field(s), but the header in line {header_line} has {width}. "
                "Remove notes, and quote any value that holds the delimiter."
            )
    line, cells = body[-1]
    place, first = next((k, cell) for k, cell in enumerate(cells) if cell)
    if _TOTAL.fullmatch(first) and not any(other[place : place + 1] == [first] for _, other in body[:-1]):
        raise DataError(f"Line {line}, {first!r}, looks like a row of totals, not an observation. Remove it.")
    columns: dict[str, tuple[str, ...]] = {}
    for name, column in zip(header, zip(*(cells for _, cells in body), strict=False), strict=False):
        if name in columns and name in wanted:
            raise DataError(f"Two columns are named {name!r}. Rename one.")
        if name and (name in wanted or any(column)):
            while name in columns:
                name += "_"
            columns[name] = column
    return Grid(columns, [line for line, _ in body], points)
