"""The cache folder. An entry is made in a scratch folder under a lock, and appears by one rename."""

import errno
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import platformdirs

from stanreg.core.errors import ToolchainError
from stanreg.engine.progress import Progress

#: 80 bits keep any number of programs apart, in a name short enough for Windows's paths.
_DIGEST_LENGTH = 20
#: Matches the names that `digest` gives, and so nothing else that a user keeps in the same folder.
DIGEST_PATTERN = "[0-9a-f]" * _DIGEST_LENGTH
#: The system's errors which mean that a folder is full, read-only or no folder.
_UNWRITABLE = (
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EROFS,
    errno.EACCES,
    errno.EPERM,
    errno.ENOTDIR,
    errno.EEXIST,
)
NO_COMPILER = "To fit with no compiler, pip install 'stanreg[stanli]' and set STANREG_BACKEND=stanli."


def cache_folder() -> Path:
    """Where the toolchain, headers and compiled programs are kept. `STANREG_CACHE` moves it."""
    chosen = os.environ.get("STANREG_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("stanreg", False)


def digest(*parts: object) -> str:
    """A short name for whatever is determined by these parts."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:_DIGEST_LENGTH]


def is_plain(path: Path) -> bool:
    """Whether make and a shell can take the path unquoted."""
    return bool(re.fullmatch(r"([A-Za-z]:)?[\w/.-]+", path.as_posix(), re.ASCII))


def size_of(path: Path) -> int:
    """The bytes in a file, or under a folder."""
    return sum(file.lstat().st_size for file in (path, *path.rglob("*")) if not file.is_dir())


@contextmanager
def making(target: Path, silent: bool = True) -> Iterator[Path | None]:
    """Take the lock on an entry, and give a scratch folder beside it, or None if the entry now exists."""
    from filelock import FileLock

    lock = FileLock(target.with_name(f"{target.name}.lock"))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as held:
            with Progress("Waiting for another fit's build", silent=silent):
                held.enter_context(lock)
            if target.exists():
                yield None
                return
            # A killed maker's compiler may still be writing, so its folder is never used again.
            for abandoned in target.parent.glob(f"{target.name}.part-*"):
                shutil.rmtree(abandoned, ignore_errors=True)
            with tempfile.TemporaryDirectory(
                prefix=f"{target.name}.part-", dir=target.parent, ignore_cleanup_errors=True
            ) as scratch:
                yield Path(scratch)
    except OSError as error:
        if error.errno in _UNWRITABLE:
            raise unwritable(error.strerror or str(error)) from error
        raise toolchain_error(
            f"Cannot make {target} ({error}). `stanreg doctor` checks the toolchain."
        ) from error


def toolchain_error(message: str) -> ToolchainError:
    """The error for a toolchain that cannot be used. It ends with the way to go on without one."""
    return ToolchainError(f"{message} {NO_COMPILER}")


def unwritable(reason: str) -> ToolchainError:
    """The error for a cache that is full or read-only."""
    return toolchain_error(
        f"Cannot write to the cache at {cache_folder()} ({reason}): free some space, "
        "or set STANREG_CACHE to a folder that you can write to."
    )


def publish(made: Path, target: Path) -> None:
    """Move a finished file into place, once it is safely on disk."""
    with made.open("rb+" if os.name == "nt" else "rb") as file:
        os.fsync(file.fileno())
    made.replace(target)
