"""stanreg's own copy of CmdStan and a compiler, from conda-forge."""

import os
import re
import secrets
import shutil
import sys
from pathlib import Path

from stanreg.core.errors import ToolchainError
from stanreg.engine import cache
from stanreg.engine.processes import Processes
from stanreg.engine.progress import Progress, say

_NEEDED_BYTES = 1_500_000_000
_FETCH = Path(__file__).with_name("fetch.py")


def folder() -> Path:
    """The part of the cache that holds the installation."""
    return cache.cache_folder() / "toolchain"


def is_allowed() -> bool:
    """Whether stanreg may install on first need."""
    return os.environ.get("STANREG_NO_INSTALL", "").lower() in ("", "0", "false", "no")


def installed_prefix() -> Path | None:
    """The conda prefix of a finished installation."""
    try:
        return folder() / (folder() / "current").read_text()
    except (FileNotFoundError, NotADirectoryError):
        return None


def prefixes() -> list[Path]:
    """Every installation, finished or not."""
    return list(folder().glob("env-" + "[0-9a-f]" * 8))


def forget() -> None:
    """Mark the installation as absent."""
    (folder() / "current").unlink(missing_ok=True)


def install_prefix(silent: bool = False) -> None:
    """Install, unless another process has just done so."""
    pointer = folder() / "current"
    with cache.making(pointer, silent) as scratch:
        if scratch is None:
            return
        for abandoned in prefixes():
            shutil.rmtree(abandoned, ignore_errors=True)
        if shutil.disk_usage(scratch).free < _NEEDED_BYTES:
            raise cache.unwritable("CmdStan needs 1.5 GB")
        say(
            f"installing CmdStan and a C++ compiler from conda-forge into {folder()} "
            "(once; about 210 MB to fetch, 1.1 GB on disk; STANREG_NO_INSTALL=1 opts out)"
        )
        # A conda prefix cannot be moved, so it is the pointer to it that appears by a rename.
        prefix = folder() / f"env-{secrets.token_hex(4)}"
        try:
            _fetch(prefix, scratch, silent)
        except BaseException:
            shutil.rmtree(prefix, ignore_errors=True)
            raise
        (scratch / "current").write_text(prefix.name)
        cache.publish(scratch / "current", pointer)


def _fetch(prefix: Path, scratch: Path, silent: bool) -> None:
    # The compiler's own settings break on a space in the path written into them. It finds its files without.
    recorded = prefix if re.fullmatch(r"[\w/\\:.-]+", str(prefix), re.ASCII) else Path(os.devnull, "stanreg")
    with Progress("Installing CmdStan", silent=silent) as progress:

        def advance(line: str) -> None:
            if counts := re.fullmatch(r"progress (\d+) (\d+)\s*", line):
                progress.done, progress.total = int(counts[1]), int(counts[2])

        result = Processes(scratch).run([sys.executable, "-P", _FETCH, prefix, scratch, recorded], advance)
    if result.code:
        reason = result.output.strip().rpartition("\n")[2] if result.code > 0 else "it was stopped"
        raise ToolchainError(
            f"Could not install CmdStan from conda-forge ({reason[:400]}). Check the network and the disk "
            "and try again, set CMDSTAN to a built CmdStan, or use backend='stanli'."
        )
