"""Stan's formats for arrays: JSON going in, and flat columns coming out."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import stanio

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


def gather(names: Sequence[str], chains: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """Columns named like `b.2.1`, one table a chain, as arrays of shape (chains, draws, *dims)."""
    arrays = {}
    try:
        for name, variable in stanio.parse_header(",".join(names)).items() if names else ():
            if variable.type.name == "SCALAR":
                arrays[name] = np.array([variable.extract_reshape(rows) for rows in chains], order="C")
            else:  # Tuples and complex numbers stay as columns.
                arrays |= {names[at]: np.stack([rows[:, at] for rows in chains]) for at in variable.columns()}
    except ValueError:
        raise FileError("The output has columns missing or repeated. Use CmdStan's own files.") from None
    return arrays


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
