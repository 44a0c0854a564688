"""Writing a model for a bare CmdStan, and reading that run's output back."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from stanreg.codegen.render import render, stated_checksum, text_checksum
from stanreg.core.errors import FileError, StanregError
from stanreg.engine.data import encode_data
from stanreg.engine.job import Run, RunInfo, Settings
from stanreg.engine.output import read_csv
from stanreg.inference.rounding import check_precision
from stanreg.inference.sampling import state_of
from stanreg.model.checked import CheckedModel
from stanreg.model.program import GENERATED, Program
from stanreg.posterior.state import FitState
from stanreg.storage.atomic import as_path, replacing

_VARIANTS = ((), GENERATED, *((name,) for name in GENERATED))


def stancode(model: CheckedModel, generated: Iterable[str] = ()) -> str:
    """The program that users read."""
    return render(Program(model, generated=generated))


def standata(model: CheckedModel, generated: Iterable[str] = ()) -> dict[str, Any]:
    """That program's data, as copies and plain numbers."""
    data = Program(model, generated=generated).data
    return {
        name: np.array(value) if np.ndim(value) else np.asarray(value).item() for name, value in data.items()
    }


def _is_exported_program(content: bytes) -> bool:
    text = content.decode(errors="replace")
    return stated_checksum(text) == text_checksum(text)


def _is_exported_data(content: bytes) -> bool:
    return re.search(rb'"data_checksum":\d+\}\s*$', content[-100:]) is not None


def export(model: CheckedModel, directory: Any, generated: Iterable[str], overwrite: bool) -> Path:
    folder, program = as_path(directory, "directory"), Program(model, generated=generated)
    files: dict[Path, tuple[bytes, Callable[[bytes], bool]]] = {
        folder / "model.stan": (render(program).encode(), _is_exported_program),
        folder / "data.json": (encode_data(program.data), _is_exported_data),
    }
    present = {path: _content(path) for path in files if os.path.exists(path)}
    for path, content in present.items():
        if not overwrite and not files[path][1](content):
            raise FileError(
                f"{path} is not a former export, or has been edited since. "
                "Choose another folder, or give overwrite=True."
            )
    for path, (content, _) in files.items():
        if present.get(path) != content:  # make would compile again for a new date alone.
            with replacing(path) as file:
                file.write(content)
    return folder


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise FileError(f"Cannot replace {path}: {error.strerror}. Choose another folder.") from error


def from_csv(model: CheckedModel, paths: Any) -> FitState:
    listed = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    run = read_csv([as_path(path, "Each of paths") for path in listed])
    program = _program_of(model, run)
    if absent := [parameter.stan for parameter in program.public if parameter.stan not in run.variables]:
        raise FileError(f"The output lacks {absent[0]!r}. Run the exported program as it is.")
    fit = state_of(model, program, run, _settings(run.info))
    check_precision(fit, run)
    return fit


def _program_of(model: CheckedModel, run: Run) -> Program:
    """The exported program that gave this run on this model's data."""
    found = [np.unique(run.variables.get(name, [])).tolist() for name in ("program_id", "data_id")]
    for generated in _VARIANTS:
        with suppress(StanregError):  # Not every model can generate every quantity.
            program = Program(model, generated=generated)
            if found[0] == [text_checksum(render(program))]:
                break
    else:
        raise FileError(
            "The output, or some of it, is from another program than this model exports: its formula, family, "
            "priors or release of stanreg differ, or data that set its default priors. Use the Model that was "
            "exported, or export and run again (with sig_figs of 6 or more)."
        )
    if found[1] != [program.data["data_checksum"]]:
        raise FileError(
            "The output, or some of it, is from this program but from other data or labels than this model's. "
            "Use the Model that wrote the run's data.json, or export and run again."
        )
    return program


def _settings(info: RunInfo) -> Settings:
    """What a refit starts from."""
    settings = Settings(seed=info.seed)
    if info.algorithm != "sampling":
        return settings
    return replace(
        settings,
        chains=info.chains,
        iter=info.warmup + info.draws * info.thin,
        warmup=info.warmup,
        thin=info.thin,
        control={"adapt_delta": info.adapt_delta, "max_treedepth": info.max_treedepth},
    )
