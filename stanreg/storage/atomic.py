"""Writing a file so that it is either whole or untouched."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from stanreg.core.errors import ArgumentError, FileError


def as_path(given: Any, what: str) -> Path:
    """A path from an argument, with `~` expanded."""
    text = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    if not isinstance(text, str) or not text or "\0" in text:
        raise ArgumentError(f"{what} must be a path, as text or a Path, not {given!r}.")
    return Path(os.path.expanduser(text))


@contextmanager
def _scratch(path: Path) -> Iterator[Path]:
    """A free name beside the file, in a folder that exists."""
    scratch = path.parent / f".stanreg-{secrets.token_hex(8)}.part"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
    except OSError as error:
        raise FileError(
            f"Cannot write {path}: {error.strerror or error}. Free some space, or choose another folder."
        ) from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def check_writable(path: Path) -> None:
    """Find out, before long work, whether its result could be written."""
    with _scratch(path) as scratch:
        scratch.touch()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path`, and its permissions, when the block ends well."""
    path = Path(os.path.realpath(path))
    with _scratch(path) as scratch:
        with scratch.open("xb") as file:
            with suppress(OSError):
                shutil.copymode(path, scratch)
            yield file
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
