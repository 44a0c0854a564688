"""What a saved fit holds, and how it becomes a fit again."""

import os
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.core.errors import DataError, FileError, FormulaError, PriorError, warn
from stanreg.core.learned import learning
from stanreg.model.checked import CheckedModel
from stanreg.posterior.state import FitState
from stanreg.storage.answers import answers_of, changed_answers
from stanreg.storage.archive import Archive, open_archive, release_of, write_archive
from stanreg.storage.arguments import arguments_of, families_of, rebuild
from stanreg.storage.atomic import as_path
from stanreg.storage.codec import Encoder, decode, digest
from stanreg.storage.migrations import migrated
from stanreg.storage.records import from_plain, to_plain

SUFFIX = ".stanreg"
_RELEASE = metadata.version("stanreg")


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


def draws_digest(state: FitState) -> str:
    """A hash that tells this fit's file from that of any other run."""
    return digest(state.draws.values, "draws")


def write_fit(state: FitState, path: Path, sampled_with: list[str] | None = None) -> None:
    """Save a fit, unless that would replace something else. `sampled_with` hashes its further data sets."""
    if not (os.path.isfile(path) and os.path.getsize(path) == 0):
        read_manifest(path)
    encoder = Encoder()
    draws = state.draws
    if sampled_with is None and state.sampled:
        sampled_with = []

    def encoded(parts: dict[str, Any]) -> dict[str, Any]:
        return {key: encoder.encode(to_plain(value), key) for key, value in parts.items()}

    parts = {
        "stanreg": _RELEASE,
        "digest": draws_digest(state),
        "sampled_with": sampled_with,
        "settings": state.settings,
        "info": state.info,
        "reformulations": list(state.reformulations),
        "imputations": state.imputations,
        "edited": state.edited,
        "added": list(state.added),
        "names": draws.names.tolist(),
        "chains": draws.chains,
        "draws": draws.values if draws.chosen is None else draws.values[:, draws.chosen],
        "stats": state.stats,
        "criteria": state.criteria,
        "learned": state.model.learned,
        "answers": answers_of(state),
    }
    write_archive(path, {"model": encoded(arguments_of(state.model)), **encoded(parts)}, encoder.members)


def update_file(state: FitState) -> None:
    """Write the fit again where `file=` keeps it, unless another has taken its place."""
    if not state.file:
        return
    manifest = read_manifest(state.file)
    if manifest and manifest.get("digest") == draws_digest(state):
        write_fit(state, state.file, manifest.get("sampled_with"))


def read_contents(archive: Archive) -> dict[str, Any]:
    """The values of the manifest's keys, in today's version of the format."""
    manifest = dict(archive.manifest)
    model = {key: decode(value, archive) for key, value in manifest.pop("model").items()}
    contents = {key: decode(value, archive) for key, value in manifest.items()}
    return from_plain(migrated(contents | {"model": model}))


def state_from(contents: dict[str, Any], model: CheckedModel) -> FitState:
    """A file's draws and all that goes with them, under this model."""
    draws = Draws(pd.Index(contents["names"], dtype=object), contents["draws"], contents["chains"])
    stats = contents["stats"]
    imputations = contents["imputations"]
    length, rest = divmod(len(draws), draws.chains)
    if (
        draws.values.shape != (len(draws.names), len(draws))
        or not draws.names.is_unique
        or min(length, imputations) < 1
        or rest + draws.chains % imputations
        or not isinstance(length + imputations, int)
        or any(np.shape(values) != (draws.chains, length) for values in stats.values())
    ):
        raise ValueError("its draws, names and chains do not match")
    return FitState(
        model, draws, stats, contents["info"], contents["settings"], tuple(contents["reformulations"]),
        criteria=contents["criteria"], imputations=imputations, sampled=contents["sampled_with"] == [],
        edited=contents.get("edited", False), added=tuple(contents.get("added", ())),
    )  # fmt: skip


def read_fit(archive: Archive, family: Any, kind: type[CheckedModel]) -> FitState:
    """The fit in an open file, with a model of the class `kind` that is checked against the stored answers."""
    contents = read_contents(archive)
    cause = f"The model rebuilt from {archive.path} is not the one that was fitted"
    writer = release_of(archive.manifest)
    mend = f"Open it with stanreg {writer}, which wrote it, and the same family; or fit it again."
    try:
        with learning(contents["learned"], contents.get("learners")):
            state = state_from(contents, rebuild(contents["model"], family, kind))
        changed = changed_answers(state, contents["answers"])
    except (DataError, FormulaError, PriorError) as error:
        raise FileError(f"{cause}: {str(error).rstrip('.')}. {mend}") from error
    if changed:
        message = f"{cause}: it gives other {' and '.join(changed)}. {mend}"
        # A release that corrects a density or a default prior leaves the meaning of the draws alone.
        built_in = all(type(used).__module__.startswith("stanreg.") for used in families_of(state.model))
        if not (built_in and {"log_lik", "priors"}.issuperset(changed)):
            raise FileError(message)
        warn(message)
    return state


def load_state(path: str | os.PathLike[str], family: Any, kind: type[CheckedModel]) -> FitState:
    """The fit at a path, which may lack `.stanreg`."""
    file = as_path(path, "path")
    if not os.path.isfile(file) and os.path.isfile(with_suffix(file)):
        file = with_suffix(file)
    with open_archive(file) as archive:
        return read_fit(archive, family, kind)
