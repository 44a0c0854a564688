"""Python values as JSON that keeps their types, with arrays and tables set aside as members of the file."""

import datetime
import hashlib
import json
import math
import uuid
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import FileError
from stanreg.storage.archive import Archive, Member

#: Values that are written as text, by tag: their type, and how to read them. Subclasses come first.
_TEXTUAL: dict[str, tuple[Any, Callable[[str], Any]]] = {
    "NA": (type(pd.NA), lambda _: pd.NA),
    "NaT": (type(pd.NaT), lambda _: pd.NaT),
    "float": (float, float),
    "decimal": (Decimal, Decimal),
    "uuid": (uuid.UUID, uuid.UUID),
    "timestamp": (pd.Timestamp | np.datetime64, pd.Timestamp),
    "datetime": (datetime.datetime, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "timedelta": (datetime.timedelta, pd.Timedelta),
}


class Encoder:
    """Turns values into JSON. Whatever JSON lacks becomes an object with one key, its tag."""

    def __init__(self) -> None:
        self.members: dict[str, Member] = {}

    def _keep(self, member: Member, name: str, extension: str) -> str:
        """Set an array or a table aside, and return its name in the file."""
        key = f"{name}.{extension}"
        if key in self.members:
            key = f"{name}-{len(self.members)}.{extension}"
        self.members[key] = member
        return key

    def encode(self, value: Any, name: str) -> Any:
        """`name` is the stem of any members that the value needs."""
        if isinstance(value, np.number | np.bool_ | np.str_):
            value = value.item()
        if isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value)):
            return value
        if isinstance(value, list):
            return [self.encode(item, name) for item in value]
        tag, content = self._tagged(value, name)
        return {tag: content}

    def _tagged(self, value: Any, name: str) -> tuple[str, Any]:
        for tag, (kind, _) in _TEXTUAL.items():
            if isinstance(value, kind):
                return tag, str(value)
        match value:
            case tuple():
                return "tuple", self.encode(list(value), name)
            case Mapping() if all(isinstance(key, str) for key in value):
                return "keys", {key: self.encode(item, name) for key, item in value.items()}
            case Mapping():
                return "dict", [self.encode(list(pair), name) for pair in value.items()]
            case bytes():
                return "bytes", value.hex()
            case pd.Interval():
                return "interval", self.encode([value.left, value.right, value.closed], name)
            case pd.Period():
                return "period", [value.ordinal, value.freqstr]
            case np.ndarray() if value.dtype.kind in "biuf":
                return "array", self._keep(np.asarray(value), name, "npy")
            case np.ndarray():
                return "objects", self.encode(value.tolist(), name)
            case pd.DataFrame():
                return "frame", self._frame(value, name)
            case pd.Series():
                return "series", [self.encode(value.name, name), self._frame(value.to_frame(0), name)]
            case pd.Index():
                return "index", self._frame(pd.DataFrame(index=value), name)
            case _ if hasattr(value, "tocoo"):
                cells = value.tocoo()
                return "sparse", self.encode([cells.data, cells.row, cells.col, cells.shape], name)
        raise FileError(
            f"A fit's file cannot hold a {type(value).__name__}, found in its {name}. "
            "Use numbers, text, arrays or pandas tables."
        )

    def _column(
        self, label: Any, values: pd.Series | pd.Index, name: str, fields: dict[str, pd.Series]
    ) -> dict[str, Any]:
        """The description of a column. Its values are added to `fields` if Parquet can hold them."""
        field = label
        if not (isinstance(label, str) and label.isidentifier()) or label in fields:
            field = f"#{len(fields)}"
        column = pd.Series(values, dtype=values.dtype).reset_index(drop=True)
        about = {"label": self.encode(label, name), "field": field}
        if isinstance(column.dtype, pd.CategoricalDtype):
            about["categories"] = self.encode(column.cat.categories, f"{name}-categories")
            about["ordered"] = bool(column.cat.ordered)
            column = column.cat.codes
        elif column.dtype == object:
            if not all(isinstance(item, str) for item in column):
                return {"label": about["label"], "values": self.encode(column.tolist(), name)}
            about["object"] = True
        fields[field] = column
        return about

    def _frame(self, frame: pd.DataFrame, name: str) -> dict[str, Any]:
        """The description of a table's columns and index, with the name of the member that holds their values."""
        fields: dict[str, pd.Series] = {}
        about: dict[str, Any] = {}
        about["columns"] = [self._column(label, values, name, fields) for label, values in frame.items()]
        index = frame.index
        if isinstance(index, pd.RangeIndex):
            about["range"] = [index.start, index.stop, index.step, self.encode(index.name, name)]
        else:
            about["levels"] = [
                self._column(label, index.get_level_values(k), name, fields)
                for k, label in enumerate(index.names)
            ]
            about["multi"] = isinstance(index, pd.MultiIndex)
        about["table"] = self._keep(pd.DataFrame(fields), name, "parquet") if fields else None
        return about


def decode(value: Any, archive: Archive) -> Any:
    """The value that `Encoder.encode` was given."""
    if isinstance(value, list):
        return [decode(item, archive) for item in value]
    if not isinstance(value, dict):
        return value
    [(tag, content)] = value.items()
    if tag in _TEXTUAL:
        return _TEXTUAL[tag][1](content)
    match tag:
        case "keys":
            return {key: decode(item, archive) for key, item in content.items()}
        case "array":
            return archive.array(content)
        case "frame":
            return _frame(content, archive)
        case "series":
            return _frame(content[1], archive)[0].rename(decode(content[0], archive))
        case "index":
            return _frame(content, archive).index
    return _BUILDERS[tag](decode(content, archive))


def _sparse(parts: list[Any]) -> Any:
    from scipy.sparse import coo_array

    return coo_array((parts[0], (parts[1], parts[2])), shape=parts[3])


_BUILDERS: dict[str, Callable[[Any], Any]] = {
    "tuple": tuple,
    "dict": dict,
    "bytes": bytes.fromhex,
    "interval": lambda parts: pd.Interval(*parts),
    "period": lambda parts: pd.Period(ordinal=parts[0], freq=parts[1]),
    "objects": lambda items: np.array(items, dtype=object),
    "sparse": _sparse,
}


def _column(about: Mapping[str, Any], table: pd.DataFrame, archive: Archive) -> pd.Series:
    """The column that `Encoder._column` described. It is taken out of `table`, so that it is read only once."""
    if "values" in about:
        return pd.Series(decode(about["values"], archive), dtype=object)
    values = table.pop(about["field"])
    if "categories" in about:
        categories = decode(about["categories"], archive)
        return pd.Series(pd.Categorical.from_codes(values, categories, about["ordered"]))
    if about.get("object"):
        return values.astype(object)
    return values


def _index(content: Mapping[str, Any], table: pd.DataFrame, archive: Archive) -> pd.Index:
    if "range" in content:
        start, stop, step, name = content["range"]
        return pd.RangeIndex(start, stop, step, name=decode(name, archive))
    levels = []
    for about in content["levels"]:
        values = _column(about, table, archive)
        level = pd.Index(values, dtype=values.dtype, tupleize_cols=False)
        levels.append(level.rename(decode(about["label"], archive)))
    if content["multi"]:
        return pd.MultiIndex.from_arrays(levels)
    return levels[0]


def _frame(content: Mapping[str, Any], archive: Archive) -> pd.DataFrame:
    """The table that `Encoder._frame` described."""
    table = archive.table(content["table"]) if content["table"] else pd.DataFrame()
    index = _index(content, table, archive)
    if not content["columns"]:
        return pd.DataFrame(index=index)
    # Labels may repeat, so the columns go by position first.
    columns = {k: _column(about, table, archive) for k, about in enumerate(content["columns"])}
    labels = [decode(about["label"], archive) for about in content["columns"]]
    return pd.DataFrame(columns).set_axis(index).set_axis(labels, axis=1)


def digest(value: Any, name: str) -> str:
    """A hash of a value's content and types, which does not depend on how a library writes Parquet."""
    encoder = Encoder()
    result = hashlib.sha256(json.dumps(encoder.encode(value, name)).encode())
    for member in encoder.members.values():
        parts = [member] if isinstance(member, np.ndarray) else [column for _, column in member.items()]
        for part in parts:
            result.update(f"{part.dtype}{part.shape}".encode())
            if isinstance(part.dtype, np.dtype) and part.dtype != object:
                result.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
            else:
                result.update(json.dumps(part.tolist(), default=str).encode())
    return result.hexdigest()
