"""stanreg's own copy of CmdStan and a compiler, from conda-forge."""

import os
import platform
import re
import secrets
import shutil
import sys
from pathlib import Path

from stanreg.core.errors import ToolchainError
from stanreg.engine.cmdstan import cache
from stanreg.engine.cmdstan.installation import NEWEST, OLDEST, apple_sdk, dotted, text_of
from stanreg.engine.cmdstan.processes import Processes
from stanreg.engine.progress import Progress, say

#: The hexadecimal digits that tell installations apart. They are few, since Windows limits a path's length.
_DIGITS = 8
PREFIX_PATTERN = "env-" + "[0-9a-f]" * _DIGITS
#: The packages and the installation, which are on disk together for a while.
_NEEDED_BYTES = 2e9
#: The characters of the installer's reason for a failure that an error quotes.
_QUOTED_LENGTH = 400

_FETCH = Path(__file__).with_name("fetch.py")
_MACHINES = {"Linux": ("x86_64", "aarch64", "ppc64le"), "Darwin": ("x86_64", "arm64"), "Windows": ("AMD64",)}


def _specs() -> list[str]:
    """The packages to install, in conda's notation."""
    # CmdStan's package brings Clang on macOS, and GCC elsewhere.
    clang = ["clangxx >=19,<24 default*"] if platform.system() == "Linux" else []
    return [f"cmdstan >={dotted(OLDEST)},<{NEWEST[0]}.{NEWEST[1] + 1}", *clang]


def folder() -> Path:
    """The part of the cache for this kind of machine. A new macOS gets a new compiler, which its SDK may need."""
    macos_release = platform.mac_ver()[0].partition(".")[0]
    key = cache.digest(_specs(), macos_release)[:_DIGITS]
    return cache.cache_folder() / "toolchain" / f"{platform.system()}-{platform.machine()}-{key}".lower()


def home() -> Path | None:
    """The CmdStan of a finished installation."""
    name = text_of(folder() / "current")
    if not name:
        return None
    return folder() / name / ("Library/bin/cmdstan" if os.name == "nt" else "bin/cmdstan")


def obstacle() -> str | None:
    """Why no toolchain can be installed on this machine, if none can. Nothing is downloaded to find out."""
    system = platform.system()
    machine = platform.machine()
    if machine not in _MACHINES.get(system, ()):
        return f"conda-forge has no CmdStan for {system} on {machine}"
    if system == "Linux" and platform.libc_ver()[0] != "glibc":
        return "conda-forge's CmdStan needs glibc, which this Linux lacks"
    try:
        apple_sdk()
    except ToolchainError as error:
        return str(error)
    return None


def install(silent: bool = False) -> None:
    """Install, unless another process has just done so."""
    pointer = folder() / "current"
    if (lost := home()) and not lost.exists():
        pointer.unlink(missing_ok=True)
    with cache.making(pointer, silent) as scratch:
        if scratch is None:
            return
        for abandoned in folder().glob(PREFIX_PATTERN):
            shutil.rmtree(abandoned, ignore_errors=True)
        if shutil.disk_usage(scratch).free < _NEEDED_BYTES:
            raise cache.unwritable("CmdStan needs 2 GB")
        say(
            f"installing CmdStan and a C++ compiler from conda-forge into {folder()} "
            "(once; about 300 MB to fetch, 1.3 GB on disk; STANREG_NO_INSTALL=1 opts out)"
        )
        # A conda prefix cannot be moved, so it is the pointer to it that appears by a rename.
        prefix = folder() / f"env-{secrets.token_hex(_DIGITS // 2)}"
        try:
            _fetch(prefix, scratch, silent)
        except BaseException:
            shutil.rmtree(prefix, ignore_errors=True)
            raise
        (scratch / "current").write_text(prefix.name)
        cache.publish(scratch / "current", pointer)


def _fetch(prefix: Path, scratch: Path, silent: bool) -> None:
    # The compiler's own settings break on a space in the path written into them. It finds its files without.
    recorded = prefix if cache.is_plain(prefix) else Path(os.devnull, "stanreg")
    with Progress("Installing CmdStan", silent=silent) as progress:

        def advance(line: str) -> None:
            if counts := re.fullmatch(r"progress (\d+) (\d+)\s*", line):
                progress.done = int(counts[1])
                progress.total = int(counts[2])

        command: list[str | Path] = [sys.executable, "-P", _FETCH, prefix, scratch, recorded, *_specs()]
        result = Processes(scratch).run(command, advance)
    if result.code:
        reason = result.output.strip().rpartition("\n")[2] if result.code > 0 else "it was stopped"
        raise cache.toolchain_error(
            f"Could not install CmdStan from conda-forge ({reason[:_QUOTED_LENGTH]}). Check the network, any mirror in "
            ".condarc and the disk, and try again; or set CMDSTAN to a built CmdStan."
        )
