"""The command that fits the models of a TOML file."""

import sys
import tomllib
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

from stanreg.batch.batch import brm_batch
from stanreg.batch.results import LazyMapping
from stanreg.batch.shared_levels import SharedLevels
from stanreg.cli.arguments import BATCH, COLUMNS, MODEL, READING, SAMPLER, Option, given
from stanreg.cli.description import Description, fit_options
from stanreg.cli.exits import Exit
from stanreg.cli.output import as_csv, as_json, output_path, write
from stanreg.cli.tables import read_table
from stanreg.core.errors import ArgumentError, DataError, FileError, StanregError, suggestion, warn
from stanreg.core.learned import learning
from stanreg.design.dates import date_labels, is_dated
from stanreg.design.levels import label_name
from stanreg.fit.model import Model
from stanreg.storage.atomic import as_path

_TEXT = Option(str, "", "")
_OF_A_MODEL = {"formula": _TEXT, "data": _TEXT, "split": BATCH["split"]} | MODEL | COLUMNS | READING
_KINDS = {
    str: "text in quotes",
    list: "text, or a list of texts",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
}


def _checked(table: Any, valid: Mapping[str, Option], where: str, folder: Path) -> dict[str, Any]:
    """A TOML table as options. Its paths start from the file's own folder."""
    if not isinstance(table, dict):
        raise ArgumentError(f"{where} must be a table, with a formula.")
    options = {}
    for spelt, value in table.items():
        if (key := spelt.replace("-", "_")) not in valid:
            mend = "Put it at the top of the file." if key in SAMPLER | BATCH else suggestion(key, valid)
            raise ArgumentError(f"{where} cannot have the key {spelt!r}. {mend}")
        kind: Any = valid[key].kind
        if kind is list and isinstance(value, str):
            value = [value]
        elif kind in (str, float) and type(value) is int:
            value = kind(value)
        if type(value) is not kind or (kind is list and not all(isinstance(one, str) for one in value)):
            raise ArgumentError(f"{spelt} in {where} must be {_KINDS[kind]}, not {value!r}.")
        options[key] = str(folder / as_path(value, key)) if key in ("data", "directory") else value
    return options


def _read_plan(args: Namespace) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """The options of the whole batch, and those of each model."""
    path = as_path(args.file, "The batch file")
    try:
        top = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise FileError(f"{path} is not valid TOML: {error}.") from None
    tables = top.pop("models", None)
    if not tables or not isinstance(tables, dict):
        raise ArgumentError(f"{path} needs a table [models.NAME], with a formula, for each model.")
    shared = _checked(top, _OF_A_MODEL | SAMPLER | BATCH, str(path), path.parent) | given(args)
    models = {
        name: shared | _checked(table, _OF_A_MODEL, f"[models.{name}]", path.parent)
        for name, table in tables.items()
    }
    for name, options in models.items():
        for key in sorted({"formula", "data"} - set(options)):
            raise ArgumentError(f'[models.{name}] needs {key} = "...", there or at the top of the file.')
    return shared, models


def _parts(name: str, frame: pd.DataFrame, columns: Sequence[str]) -> dict[str, Any]:
    """Row positions by the name of their fit."""
    if not columns:
        return {name: slice(None)}
    keys = []
    for column in columns:
        if column not in frame:
            raise DataError(f"There is no column {column!r} to split by. {suggestion(column, frame.columns)}")
        if gaps := int(frame[column].isna().sum()):
            warn(f"{gaps} row(s) have no {column!r}, so they are in none of the fits.")
        keys.append(date_labels(frame[column]) if is_dated(frame[column]) else frame[column])
    parts = {}
    positions = pd.Series(range(len(frame)), frame.index)
    for labels, rows in positions.groupby(keys, observed=True):
        values = (f"{column}={label_name(label)}" for column, label in zip(columns, labels, strict=True))
        parts[f"{name}[{','.join(values)}]"] = rows.to_numpy()
    return parts


def _on_rows(
    description: Description, frame: pd.DataFrame, rows: Any, shared: Callable[[], SharedLevels]
) -> Model:
    part = frame.iloc[rows]
    with learning(shared().of(part) if len(part) < len(frame) else None):
        return description.model(part)


def _models(plans: Mapping[str, Mapping[str, Any]]) -> LazyMapping[Model]:
    """Each model is made when its turn comes, so one that its rows do not suit fails alone."""
    makers: dict[str, Callable[[], Model]] = {}
    tables: dict[str, pd.DataFrame] = {}
    for name, options in plans.items():
        try:
            description = Description(options)
            split = list(dict.fromkeys(options.get("split") or ()))
            labels = [column for column in split if column not in description.names]
            reading = [options.get(one) for one in ("data", "split", *READING, *COLUMNS)]
            key = repr([sorted(description.names), reading])
            if key not in tables:
                tables[key] = read_table(options["data"], options, {*description.names, *labels}, labels)
            # The column is constant within a part, so a `.` in the formula must not find it.
            frame = tables[key].drop(columns=labels, errors="ignore")
            shared = cache(partial(SharedLevels, description.formula, description.family, frame))
            for part, rows in _parts(name, tables[key], split).items():
                if part in makers:
                    raise ArgumentError(f"Two fits would be named {part!r}. Rename a model.")
                makers[part] = partial(_on_rows, description, frame, rows, shared)
        except StanregError as error:
            raise type(error)(f"[models.{name}]: {error}") from None
    return LazyMapping(makers, "models")


def batch(args: Namespace) -> Exit:
    shared, plans = _read_plan(args)
    inputs = [args.file, *(options["data"] for options in plans.values())]
    target = None if args.out is None else output_path(args.out, inputs, args.force)
    result = brm_batch(_models(plans), directory=shared.get("directory"), **fit_options(shared))
    table, errors = result.table().reset_index(), {name: str(error) for name, error in result.errors.items()}
    for name, message in errors.items():
        print(f"stanreg: {name} failed: {message}", file=sys.stderr)
    text = as_json({"table": table.to_dict("records"), "errors": errors}) if args.json else as_csv(table)
    write(text, target)
    if errors:
        return Exit.SOME_FAILED
    return Exit.DOUBTFUL if args.strict and any(table["problems"]) else Exit.DONE
