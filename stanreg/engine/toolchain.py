"""Finding or installing CmdStan, and looking after the cache."""

import os
import shutil
from pathlib import Path
from typing import Any

from stanreg.core.errors import ToolchainError, warn
from stanreg.engine import cache
from stanreg.engine import install as own
from stanreg.engine.build import Builder
from stanreg.engine.installation import Installation, inspect
from stanreg.engine.progress import say


def find() -> tuple[Installation | None, list[str]]:
    """The user's CmdStan, else stanreg's own, and the reasons for passing over any. Installs nothing."""
    passed_over: list[str] = []
    for home in (_users_home(), _own_home()):
        if home is not None:
            try:
                installation = inspect(home)
                installation.recipe(threads=False)
                return installation, passed_over
            except ToolchainError as error:
                if isinstance(error.__cause__, OSError):  # The fault is the cache's.
                    raise
                passed_over.append(f"The CmdStan at {home} cannot be used: {error}.")
    return None, passed_over


def require(silent: bool = False) -> Installation:
    """The CmdStan to use, installed first if there is none and the user has not opted out."""
    installation, passed_over = find()
    if installation is None and not own.is_allowed():
        raise ToolchainError(
            " ".join(passed_over or ["No CmdStan was found."])
            + " STANREG_NO_INSTALL forbids installing one: unset it, set CMDSTAN to a built CmdStan, "
            "or use backend='stanli'."
        )
    if passed_over and os.environ.get("CMDSTAN"):
        warn(f"{passed_over[0]} stanreg uses its own instead; mend or unset CMDSTAN.")
    return installation or install(silent)


def install(silent: bool = False) -> Installation:
    """Install conda-forge's CmdStan and compiler into the cache, unless a usable CmdStan is there already."""
    installation, passed_over = find()
    if installation is None:
        for reason in passed_over:
            say(reason)
        home = _own_home()
        if home is not None and not home.exists():
            own.forget()
        own.install_prefix(silent)
        installation, passed_over = find()
    if installation is None:
        raise ToolchainError(f"{' '.join(passed_over)} Delete {own.folder()} to install it afresh.")
    return installation


def build_header(*, native: bool = False, threads: bool = False, silent: bool = False) -> Path:
    """Build the precompiled header now, so that no fit waits for it."""
    return Builder(require(silent), native=native, threads=threads, silent=silent).header()


def status() -> dict[str, Any]:
    """What a fit would use, in plain values. Installs and compiles nothing."""
    from importlib.util import find_spec

    installation, passed_over = find()
    return {
        "cache": str(cache.cache_folder()),
        "cmdstan": str(installation.home) if installation else None,
        "version": installation.version if installation else None,
        "compiler": str(installation.compiler) if installation else None,
        "installed_by_stanreg": installation is not None and installation.home == _own_home(),
        "may_install": own.is_allowed(),
        "header": installation is not None and Builder(installation).has_header(),
        "programs": len(list(_builds().glob("*/programs/*/model.stan"))),
        "stanli": find_spec("stanli") is not None,
        "problems": passed_over,
    }


def list_cache() -> list[dict[str, Any]]:
    """The `kind` (toolchain, header or program), `path` and `bytes` of each thing in the cache."""
    prefix = own.installed_prefix()
    kinds = {
        "toolchain": [prefix] if prefix else [],
        "header": sorted(_builds().glob("*/*.gch")),
        "program": sorted(source.parent for source in _builds().glob("*/programs/*/model.stan")),
    }
    return [
        {"kind": kind, "path": str(path), "bytes": cache.size_of(path)}
        for kind, paths in kinds.items()
        for path in paths
    ]


def clear_cache(*, toolchain: bool = False) -> int:
    """Delete compiled programs and headers, and on request stanreg's own CmdStan. Returns the bytes freed."""
    folders = [*_builds().glob(cache.DIGEST_PATTERN), *(own.prefixes() if toolchain else [])]
    freed = sum(cache.size_of(folder) for folder in folders)
    try:
        if toolchain:  # First, so that an interrupted deletion leaves nothing that looks installed.
            own.forget()
        for folder in folders:
            shutil.rmtree(folder)
        for recipe in cache.cache_folder().glob(f"recipes/{cache.DIGEST_PATTERN}.json"):
            recipe.unlink()
    except OSError as error:
        raise ToolchainError(f"Cannot delete {error.filename}: {error.strerror}.") from error
    return freed


def _builds() -> Path:
    return cache.cache_folder() / "builds"


def _users_home() -> Path | None:
    # cmdstanpy.set_cmdstan_path() sets this variable too.
    if stated := os.environ.get("CMDSTAN"):
        return Path(stated).expanduser().resolve()
    usual = Path(os.path.expanduser("~/.cmdstan"))
    if not usual.is_dir():
        return None
    from cmdstanpy.utils import get_latest_cmdstan

    latest = get_latest_cmdstan(str(usual))
    return usual / latest if latest else None


def _own_home() -> Path | None:
    prefix = own.installed_prefix()
    return prefix and prefix / ("Library/bin/cmdstan" if os.name == "nt" else "bin/cmdstan")
