"""The container of a saved fit: a zip of one JSON manifest, Parquet tables and NumPy arrays."""

import io
import json
import math
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from stanreg.core import limits
from stanreg.core.errors import FileError, LimitError, StanregError
from stanreg.storage.atomic import replacing

FORMAT = "stanreg fit"
#: The release that first wrote each version of the format.
RELEASES = {1: "0.1.0", 2: "0.2.0", 3: "0.3.0"}
VERSION = max(RELEASES)
MANIFEST = "fit.json"
Member: TypeAlias = np.ndarray | pd.DataFrame


def release_of(manifest: Mapping[str, Any]) -> str:
    """The release that wrote a file. Release 0.2.0 signed its files "0.1.0", so there the format tells."""
    signed = str(manifest["stanreg"])
    return RELEASES.get(manifest["version"], signed) if signed == RELEASES[1] else signed


def write_archive(path: Path, manifest: Mapping[str, Any], members: Mapping[str, Member]) -> None:
    """Write the file. Nothing is compressed: draws hardly shrink, and no sound file looks like a zip bomb."""
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        text = json.dumps({"format": FORMAT, "version": VERSION, **manifest}, allow_nan=False)
        archive.writestr(zipfile.ZipInfo(MANIFEST), text)
        for name, member in members.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as stream:
                if isinstance(member, np.ndarray):
                    np.lib.format.write_array(stream, member, (1, 0), allow_pickle=False)
                else:
                    stream.write(member.to_parquet(index=False, compression=None, use_dictionary=False))
        if file.tell() > limits.MAX_FIT_BYTES:
            raise LimitError(f"A saved fit holds at most {limits.MAX_FIT_BYTES:,} bytes. Keep fewer draws.")


class Archive:
    """An open file whose format, version and size have been checked."""

    def __init__(self, archive: zipfile.ZipFile, path: Path) -> None:
        self._zip = archive
        self.path = path
        if MANIFEST not in archive.namelist():
            raise _foreign(path)
        most = max(limits.MAX_FIT_EXPANSION * path.stat().st_size, limits.SMALL_FIT_BYTES)
        self._room = self._limit = min(most, limits.MAX_FIT_BYTES)
        self._spend(sum(info.file_size for info in archive.infolist()))
        self._room = self._limit
        self.manifest: dict[str, Any] = json.loads(self._bytes(MANIFEST))
        if not isinstance(self.manifest, dict) or self.manifest.get("format") != FORMAT:
            raise _foreign(path)
        if self.manifest["version"] > VERSION:
            raise FileError(
                f"{path} was saved by {_later_release(self.manifest)} in version {self.manifest['version']} of the "
                f"format, and this stanreg reads up to version {VERSION}, that of {RELEASES[VERSION]}. Upgrade stanreg."
            )

    def _spend(self, size: int) -> None:
        """Every reading counts, since a manifest could name one member many times."""
        self._room -= size
        if self._room < 0:
            raise LimitError(
                f"{self.path} would unpack to more than {self._limit:,} bytes, the limit for a file of its "
                "size. Use the file as stanreg wrote it."
            )

    def _info(self, name: str) -> zipfile.ZipInfo:
        info = self._zip.getinfo(name)
        # zipfile unpacks the other methods without a bound.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name} has an unknown compression")
        self._spend(info.file_size)
        return info

    def _bytes(self, name: str) -> bytes:
        with self._zip.open(info := self._info(name)) as stream:
            return stream.read(info.file_size)

    def array(self, name: str) -> np.ndarray:
        with self._zip.open(info := self._info(name)) as stream:
            np.lib.format.read_magic(stream)
            shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
            size = stream.tell() + math.prod(shape) * dtype.itemsize
            if dtype.kind not in "biuf" or size != info.file_size:
                raise ValueError(f"{name} is not an array of numbers of the size that it states")
            stream.seek(0)
            return np.lib.format.read_array(stream, allow_pickle=False)

    def table(self, name: str) -> pd.DataFrame:
        from pyarrow import parquet

        file = parquet.ParquetFile(io.BytesIO(self._bytes(name)))
        about = file.metadata
        for group in map(about.row_group, range(about.num_row_groups)):
            for column in map(group.column, range(group.num_columns)):
                if column.compression != "UNCOMPRESSED" or not {"PLAIN", "RLE"} >= set(column.encodings):
                    raise ValueError(f"{name} is compressed")
                self._spend(8 * max(column.num_values, 0))
        return file.read(use_threads=False).to_pandas(use_threads=False)


def _later_release(manifest: Mapping[str, Any]) -> str:
    """The writer of a file in a later format, whose keys may have changed."""
    signed = manifest.get("stanreg")
    return f"stanreg {signed}" if isinstance(signed, str) else "a later stanreg"


def _foreign(path: Path) -> FileError:
    return FileError(f"{path} is not a stanreg fit, or is cut short. Choose another path, or remove it.")


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    """The file, for a block in which any failure to make sense of it becomes a `FileError`."""
    try:
        if path.exists() and not path.is_file():
            raise _foreign(path)
        file = path.open("rb")
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    with file:
        try:
            if not zipfile.is_zipfile(file):
                raise _foreign(path)
            with zipfile.ZipFile(file) as archive:
                yield Archive(archive, path)
        except (StanregError, MemoryError):
            raise
        except Exception as error:  # Damage can surface in any of the libraries that read the parts.
            raise FileError(
                f"{path} is damaged ({type(error).__name__}: {str(error)[:200]}). "
                "Restore it from a copy, or remove it and fit again."
            ) from error
