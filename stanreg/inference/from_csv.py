"""A fit from the output of an exported program."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from stanreg.codegen.render import render, text_checksum
from stanreg.core.errors import FileError, StanregError
from stanreg.engine.cmdstan.output import read_csv
from stanreg.engine.job import Run, RunInfo, Settings
from stanreg.inference.rounding import check_precision
from stanreg.inference.sampling import state_of
from stanreg.model.checked import CheckedModel
from stanreg.model.program import GENERATED, Program, exported_program
from stanreg.posterior.state import FitState
from stanreg.storage.atomic import as_path

#: Each `generated` and `tuned` that gives a program of its own.
_VARIANTS = (((), False), ((), True), (GENERATED, False), *(((name,), False) for name in GENERATED))


class CmdStanFit(Protocol):
    """What is read of cmdstanpy's `CmdStanMCMC`."""

    @property
    def csv_files(self) -> list[str]: ...


def from_csv(model: CheckedModel, paths: Any) -> FitState:
    """The fit in CmdStan's files, if they come from one of this model's exports."""
    run = read_csv(csv_files(paths))
    return unedited_fit(model, _program_of(model, run), run)


def csv_files(paths: Any) -> list[Path]:
    """The files of one path, of several, or of a cmdstanpy fit."""
    paths = getattr(paths, "csv_files", paths)
    listed = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    return [as_path(path, "Each of paths") for path in listed]


def unedited_fit(model: CheckedModel, program: Program, run: Run) -> FitState:
    """The fit from a run of this very program."""
    if absent := [parameter.stan for parameter in program.public if parameter.stan not in run.variables]:
        raise FileError(f"The output lacks {absent[0]!r}. Run the exported program as it is.")
    fit = state_of(model, program, run, settings_of(run.info))
    check_precision(fit, run)
    return fit


def exports(model: CheckedModel) -> Iterator[tuple[Program, str]]:
    """Each program that the model can export, with its code."""
    for generated, tuned in _VARIANTS:
        with suppress(StanregError):  # Not every model can generate every quantity.
            program = exported_program(model, generated, tuned)
            yield program, render(program)


def stated_id(run: Run, name: str) -> list[float]:
    """The distinct values of `program_id` or `data_id` in the output; none if it has been removed."""
    return np.unique(run.variables.get(name, [])).tolist()


def _program_of(model: CheckedModel, run: Run) -> Program:
    """The exported program that gave this run on this model's data."""
    stated = stated_id(run, "program_id")
    program = next((export for export, code in exports(model) if stated == [text_checksum(code)]), None)
    if program is None:
        raise FileError(
            "The output, or some of it, is from another program than this model exports: its formula, family, "
            "priors or release of stanreg differ, or data that set its default priors. Use the Model that was "
            "exported, or export and run again (with sig_figs of 6 or more). For an edited program, use from_cmdstan()."
        )
    if stated_id(run, "data_id") != [program.data["data_checksum"]]:
        raise FileError(
            "The output, or some of it, is from this program but from other data or labels than this model's. "
            "Use the Model that wrote the run's data.json, or export and run again."
        )
    return program


def settings_of(info: RunInfo) -> Settings:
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
