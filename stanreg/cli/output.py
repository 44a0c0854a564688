"""JSON, CSV, and files that are safe to write."""

import csv
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from stanreg.core.errors import ArgumentError, FileError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_PICTURES = (".png", ".pdf", ".svg")
_DOTS_AN_INCH = 150
_FORMULA_START = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_SIGNED_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


def as_json(value: Any) -> str:
    """Numbers that are not finite become null."""
    options = orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    return orjson.dumps(value, default=str, option=options).decode()


def show(wants_json: bool, value: Any, text: str) -> None:
    """Print a result in the form asked for."""
    sys.stdout.write(as_json(value) if wants_json else text.rstrip("\n") + "\n")


def _escaped(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    risky = isinstance(cell, str) and _FORMULA_START.match(cell) and not _SIGNED_NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell


def as_csv(table: "pd.DataFrame") -> str:
    """Text is always quoted, so that a spreadsheet which splits at semicolons finds no formula inside it."""
    safe = table.rename(columns=_escaped)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].astype(object).map(_escaped)
    return safe.to_csv(index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC, na_rep="NA")


def output_path(name: str, inputs: Iterable[str | Path | None], replace: bool, option: str = "--out") -> Path:
    """Where to write. Whatever would be refused is refused now, before the work."""
    from stanreg.storage.atomic import as_path, check_writable

    path = as_path(name, option)
    if os.path.exists(path):
        for one in filter(None, inputs):
            if os.path.exists(one := os.path.expanduser(one)) and path.samefile(one):
                raise FileError(f"{path} is an input of this command. Give {option} another name.")
        if not path.is_file():
            raise FileError(f"{path} is not a plain file. Give {option} the name of one.")
        if not replace:
            raise FileError(f"{path} exists. Give {option} another name, or replace it with --force.")
    check_writable(path)
    return path


def write(text: str, path: Path | None) -> None:
    """To the file, whole or not at all; or else to standard output."""
    from stanreg.storage.atomic import replacing

    if path is None:
        sys.stdout.write(text)
        return
    with replacing(path) as file:
        file.write(text.encode())


def write_table(table: "pd.DataFrame", wants_json: bool, path: Path | None) -> None:
    """Write a table's columns as JSON or CSV."""
    write(as_json(table.to_dict("records")) if wants_json else as_csv(table), path)


def picture_path(name: str, inputs: Iterable[str], replace: bool, option: str = "--plot") -> Path:
    """`output_path`, for a picture."""
    path = output_path(name, inputs, replace, option)
    if path.suffix.lower() not in _PICTURES:
        raise ArgumentError(f"{option} needs a name that ends in one of {', '.join(_PICTURES)}.")
    return path


def save_picture(figure: "Figure", path: Path) -> None:
    """In the format that the name ends in, whole or not at all."""
    from stanreg.storage.atomic import replacing

    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=_DOTS_AN_INCH)
