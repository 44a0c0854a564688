"""Finding or installing CmdStan, and looking after the cache."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from stanreg.core.errors import ToolchainError, warn
from stanreg.engine.cmdstan import cache
from stanreg.engine.cmdstan import install as own
from stanreg.engine.cmdstan.build import Builder
from stanreg.engine.cmdstan.installation import NEWEST, Installation, dotted, inspect, version_of
from stanreg.engine.progress import say


def find() -> tuple[Installation | None, list[str]]:
    """The user's CmdStan, else stanreg's own, and the reasons for passing over any. Installs nothing."""
    passed_over: list[str] = []
    for home in filter(None, (_users_home(), own.home())):
        try:
            return inspect(home), passed_over
        except ToolchainError as error:
            passed_over.append(f"The CmdStan at {home} cannot be used: {error}.")
    return None, passed_over


def require(silent: bool = False) -> Installation:
    """The CmdStan to use, installed first if there is none and the user has not opted out."""
    installation, passed_over = find()
    if installation is None and not _may_install():
        raise cache.toolchain_error(
            " ".join(passed_over or ["No CmdStan was found."]) + " STANREG_NO_INSTALL forbids installing "
            "one: unset it, or set CMDSTAN to a built CmdStan."
        )
    installation = installation or install(silent)
    if passed_over and os.environ.get("CMDSTAN"):
        warn(f"{passed_over[0]} stanreg uses its own instead; mend or unset CMDSTAN.")
    if installation.version[:2] > NEWEST:
        warn(f"CMDSTAN is newer than {dotted(NEWEST)}, the last release tested. Unset it if a fit fails.")
    return installation


def install(silent: bool = False) -> Installation:
    """Install conda-forge's CmdStan and compiler into the cache, unless a usable CmdStan is there already."""
    installation, passed_over = find()
    if installation is None:
        if obstacle := own.obstacle():
            raise cache.toolchain_error(f"No Stan program can be compiled here: {obstacle}.")
        for reason in passed_over:
            say(reason)
        own.install(silent)
        installation, passed_over = find()
    if installation is None:
        raise cache.toolchain_error(f"{' '.join(passed_over)} Delete {own.folder()} to install it afresh.")
    return installation


def build_header(*, silent: bool = False) -> Path:
    """Build the precompiled header now, so that no fit waits for it."""
    return Builder(require(silent), silent=silent).header()


def compile_to(folder: Path, code: str, *, optimise: bool, silent: bool) -> Path:
    """A copy of the compiled program in this folder, which runs without stanreg."""
    installation = require(silent)
    executable = Builder(installation, silent=silent).executable(code, optimise=optimise)
    for library in installation.libraries():
        shutil.copy(library, folder)
    copy = folder / executable.name
    copy.unlink(missing_ok=True)  # A program that is running can be replaced, but not written to.
    return Path(shutil.copy(executable, copy))


def status() -> dict[str, Any]:
    """What a fit would use, in plain values. Installs and compiles nothing."""
    installation, passed_over = find()
    obstacle = None if installation else own.obstacle()
    return {
        "cache": str(cache.cache_folder()),
        "cmdstan": installation and str(installation.home),
        "version": installation and dotted(installation.version),
        "compiler": installation and str(installation.compiler),
        "installed_by_stanreg": installation is not None and installation.home == own.home(),
        "may_install": _may_install() and not obstacle,
        "header": installation is not None and Builder(installation).has_header(),
        "programs": len(_entries()["program"]),
        "stanli": find_spec("stanli") is not None,
        "problems": passed_over + ([f"{obstacle}."] if obstacle else []),
    }


def list_cache() -> list[dict[str, Any]]:
    """The `kind` (toolchain, header or program), `path` and `bytes` of each thing in the cache."""
    entries = [(kind, path) for kind, paths in _entries().items() for path in sorted(paths)]
    return [{"kind": kind, "path": str(path), "bytes": cache.size_of(path)} for kind, path in entries]


def clear_cache(*, toolchain: bool = False) -> int:
    """Delete compiled programs and headers, and on request stanreg's own CmdStan. Returns the bytes freed."""
    prefixes = _entries()["toolchain"] if toolchain else []
    glob = cache.cache_folder().glob
    folders = [*glob(f"builds/{cache.DIGEST_PATTERN}"), *glob(f"templates/{cache.DIGEST_PATTERN}"), *prefixes]
    freed = sum(map(cache.size_of, folders))
    try:
        for prefix in prefixes:  # First, so that an interrupted deletion leaves nothing that looks installed.
            prefix.with_name("current").unlink(missing_ok=True)
        for folder in folders:
            shutil.rmtree(folder)
    except OSError as error:
        raise ToolchainError(f"Cannot delete {error.filename}: {error.strerror}.") from error
    return freed


def _entries() -> dict[str, list[Path]]:
    glob = cache.cache_folder().glob
    return {
        "toolchain": [*glob(f"toolchain/{own.PREFIX_PATTERN}"), *glob(f"toolchain/*/{own.PREFIX_PATTERN}")],
        "header": list(glob("builds/*/*.[gp]ch")),
        "program": [source.parent for source in glob("builds/*/programs/*/model.stan")],
    }


def _may_install() -> bool:
    return os.environ.get("STANREG_NO_INSTALL", "").lower() in ("", "0", "false", "no")


def _users_home() -> Path | None:
    # cmdstanpy.set_cmdstan_path() sets this variable too.
    if stated := os.environ.get("CMDSTAN"):
        return Path(stated).expanduser().resolve()
    homes = sorted(Path(os.path.expanduser("~/.cmdstan")).glob("cmdstan-*"))
    return max((home for home in homes if version_of(home)[:2] <= NEWEST), key=version_of, default=None)
