"""Stan's JSON data format."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from stanreg.core.errors import DataError, FileError


def encode_data(data: Mapping[str, Any]) -> bytes:
    """Numbers and arrays as Stan's JSON, at full precision."""
    plain = {name: _serialisable(name, value) for name, value in data.items()}
    return orjson.dumps(plain, option=orjson.OPT_SERIALIZE_NUMPY)


def write_data(path: str | os.PathLike[str], data: Mapping[str, Any]) -> None:
    """Write a data or starting-value file for CmdStan."""
    try:
        Path(path).write_bytes(encode_data(data))
    except OSError as error:
        raise FileError(
            f"Cannot write {path}: {error.strerror}. Free space or use another folder."
        ) from error


def _serialisable(name: str, value: Any) -> Any:
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise DataError(f"Stan data {name!r} must be a number or a rectangular array of numbers.")
    array = np.asarray(array, dtype=np.float64 if array.dtype.kind == "f" else np.int64, order="C")
    if not np.isfinite(array).all():
        # JSON has no such numbers, and orjson would write null.
        spelt = array.astype(object)
        spelt[np.isnan(array)] = "NaN"
        spelt[np.isposinf(array)] = "Infinity"
        spelt[np.isneginf(array)] = "-Infinity"
        return spelt.tolist()
    return array if array.ndim and array.size else array.tolist()
