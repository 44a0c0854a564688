"""One CSV file from CmdStan, read in blocks."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from stanreg.core.errors import FileError

_BLOCK_BYTES = 1 << 23
_SETTING = re.compile(rb"#\s*(\w+) = (.*?)(?: \(Default\))?\s*$")


@dataclass(frozen=True)
class Table:
    """A file's settings, column names and rows."""

    config: dict[str, str]
    names: list[str]
    rows: np.ndarray

    def column(self, name: str) -> np.ndarray:
        """The values under one name."""
        return self.rows[:, self.names.index(name)]


def read_table(path: Path, wanted: Collection[str] | None = None) -> Table:
    """Read the algorithm's own columns and those of the `wanted` variables (by default, all)."""
    try:
        with path.open("rb") as file:
            config, names = _read_header(file, path)
            stems = [name.partition(".")[0] for name in names]
            kept = [
                at for at, stem in enumerate(stems) if wanted is None or stem in wanted or stem[-2:] == "__"
            ]
            blocks = [np.empty((0, len(kept)))]
            while lines := file.readlines(_BLOCK_BYTES):
                if rows := [line for line in lines if not line.startswith(b"#") and not line.isspace()]:
                    blocks.append(_parse(rows, len(names), path)[:, kept])
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from error
    return Table(config, [names[at] for at in kept], np.concatenate(blocks))


def _read_header(file: BinaryIO, path: Path) -> tuple[dict[str, str], list[str]]:
    config: dict[str, str] = {}
    while file.read(1) == b"#":
        if setting := _SETTING.match(b"#" + file.readline()):
            config.setdefault(setting[1].decode(), setting[2].decode(errors="replace"))
    if "stan_version_major" not in config or "method" not in config:
        raise FileError(f"{path} is not CmdStan output: it does not begin with CmdStan's settings.")
    file.seek(-1, 1)
    return config, file.readline().decode(errors="replace").strip().split(",")


def _parse(rows: list[bytes], width: int, path: Path) -> np.ndarray:
    import pyarrow as pa
    from pyarrow import csv

    damaged = FileError(f"{path} is cut short or damaged: a row does not hold {width} numbers. Run it again.")
    if not rows[-1].endswith(b"\n") or any(row.count(b",") != width - 1 for row in rows):
        raise damaged
    try:
        # As one long column, so that a file of many thousands of columns reads as fast as a narrow one.
        values = csv.read_csv(
            pa.py_buffer(b"".join(rows).replace(b",", b"\n")),
            csv.ReadOptions(column_names=["value"], use_threads=False),
            convert_options=csv.ConvertOptions(column_types={"value": pa.float64()}, null_values=[]),
        )
        return values["value"].to_numpy().reshape(len(rows), width)
    except ValueError:
        raise damaged from None
