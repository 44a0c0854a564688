"""What a saved fit holds, and how it becomes a fit again."""

import os
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.core.errors import DataError, FileError, FormulaError, PriorError
from stanreg.engine.job import RunInfo, Settings
from stanreg.fit.archive import Archive, open_archive, write_archive
from stanreg.fit.atomic import as_path
from stanreg.fit.codec import Encoder, decode, digest
from stanreg.fit.fit import Fit
from stanreg.fit.model import Model
from stanreg.fit.recipe import as_dict, fingerprint, rebuild, recipe_of
from stanreg.fit.saving import Saving
from stanreg.fit.witness import disagreement, witness_of
from stanreg.posterior.criterion import Criterion
from stanreg.posterior.fingerprint import Fingerprint
from stanreg.posterior.state import FitState

SUFFIX = ".stanreg"
_RELEASE = metadata.version("stanreg")


class ChangedModelError(FileError):
    """The model of a saved fit no longer gives the answers that were saved with it."""


def with_suffix(path: Path) -> Path:
    """The path with `.stanreg` appended, unless it ends so."""
    return path if path.name.endswith(SUFFIX) else Path(f"{path}{SUFFIX}")


def read_manifest(path: Path) -> dict[str, Any] | None:
    """None if there is no such file. Anything but a fit that this release can read is refused."""
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise FileError(f"Cannot use {path}: {error.strerror}. Choose another path.") from error
    with open_archive(path) as archive:
        return archive.manifest


def draws_digest(fit: Saving) -> str:
    """What tells this fit's file from that of any other run."""
    return digest(fit.draws.values, "draws")


def _plain(criterion: Any) -> Any:
    """A criterion as a dict. Draws, such as those of `bayes_R2`, stay as they are."""
    if not isinstance(criterion, Criterion):
        return criterion
    return as_dict(criterion) | {"fingerprint": as_dict(criterion.fingerprint)}


def _criterion(plain: Any) -> Any:
    if not isinstance(plain, dict):
        return plain
    return Criterion(fingerprint=Fingerprint(**plain.pop("fingerprint")), **plain)


def write_fit(fit: Saving, path: Path, made_from: str | None = None) -> None:
    """Save a fit, unless that would replace something else. `made_from` is its fingerprint, if known."""
    if not (os.path.isfile(path) and os.path.getsize(path) == 0):
        read_manifest(path)
    encoder, draws = Encoder(), fit.draws
    parts = {
        "settings": as_dict(fit.settings),
        "info": fit.info and as_dict(fit.info),
        "reformulations": list(fit.reformulations),
        "imputations": fit.imputations,
        "names": draws.names.tolist(),
        "chains": draws.chains,
        "draws": draws.values if draws.chosen is None else draws.values[:, draws.chosen],
        "stats": fit.stats,
        "criteria": {name: _plain(criterion) for name, criterion in fit.criteria.items()},
        "witness": witness_of(fit),
    }
    manifest = {
        "stanreg": _RELEASE,
        "fingerprint": made_from or (fingerprint(fit.model, fit.settings) if fit.sampled else None),
        "digest": draws_digest(fit),
        "model": {name: encoder.encode(value, name) for name, value in recipe_of(fit.model).items()},
        **{name: encoder.encode(value, name) for name, value in parts.items()},
    }
    write_archive(path, manifest, encoder.members)


def read_fit(archive: Archive, model: Model | None = None, family: Any = None) -> Fit:
    """The fit in an open file, with its own model or with one known to be the same."""
    manifest = archive.manifest

    def part(name: str) -> Any:
        return decode(manifest[name], archive)

    draws, stats = Draws(pd.Index(part("names"), dtype=object), part("draws"), part("chains")), part("stats")
    imputations, (length, rest) = part("imputations"), divmod(len(draws), draws.chains)
    if (
        draws.values.shape != (len(draws.names), len(draws))
        or not draws.names.is_unique
        or min(length, imputations) < 1
        or rest + draws.chains % imputations
        or not isinstance(length + imputations, int)
        or any(np.shape(values) != (draws.chains, length) for values in stats.values())
    ):
        raise ValueError("its draws, names and chains do not match")
    info = None if manifest["info"] is None else RunInfo(**part("info"))
    settings = Settings(**part("settings"))
    try:
        model = model or rebuild({k: decode(v, archive) for k, v in manifest["model"].items()}, family)
        fit = Fit(FitState(model, draws, stats, info, settings, tuple(part("reformulations"))))
        changed = disagreement(fit, part("witness"))
    except (DataError, FormulaError, PriorError) as error:
        raise _changed(archive, str(error).rstrip(".")) from error
    if changed:
        raise _changed(archive, f"it gives other {changed}")
    fit.imputations, fit.sampled = imputations, manifest["fingerprint"] is not None and imputations == 1
    fit.criteria = {name: _criterion(plain) for name, plain in part("criteria").items()}
    return fit


def _changed(archive: Archive, reason: str) -> ChangedModelError:
    return ChangedModelError(
        f"The model rebuilt from {archive.path} is not the one that was fitted: {reason}. Open it with "
        f"stanreg {archive.manifest['stanreg']}, which wrote it, and the same family; or fit it again."
    )


def load(path: str | os.PathLike[str], family: Any = None) -> Fit:
    """Open a saved fit. No code in the file is run, and no compiler is needed.

    Args:
        path: The file, with or without `.stanreg`.
        family: A custom family with its callables, or a family defined outside stanreg; or a list of them.
    """
    given = as_path(path, "path")
    chosen = given if os.path.isfile(given) or not os.path.isfile(with_suffix(given)) else with_suffix(given)
    with open_archive(chosen) as archive:
        return read_fit(archive, family=family)
