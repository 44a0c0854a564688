"""A fit from the output of an exported program."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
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
    paths = getattr(paths, "csv_files", paths)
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
    for generated, tuned in _VARIANTS:
        with suppress(StanregError):  # Not every model can generate every quantity.
            program = exported_program(model, generated, tuned)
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
