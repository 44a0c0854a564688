"""The engine's entrance: from a job and its settings to draws."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from stanreg.core.errors import ArgumentError, suggestion
from stanreg.core.termination import private_folder
from stanreg.engine import sampler, toolchain
from stanreg.engine.approximate import approximate
from stanreg.engine.cmdstan.backend import CmdStan
from stanreg.engine.cmdstan.build import Builder
from stanreg.engine.cmdstan.installation import Installation
from stanreg.engine.job import LARGEST_INT, Job, Run, Settings
from stanreg.engine.program import parameters
from stanreg.engine.search import usual_starts
from stanreg.engine.stanli.backend import Stanli
from stanreg.engine.stanli.loading import translate
from stanreg.engine.stanli.main_thread import on_main_thread


def seed_for(settings: Settings) -> int:
    """The stated seed, or a new one."""
    return secrets.randbelow(LARGEST_INT) if settings.seed is None else settings.seed


def compile_job(job: Job, settings: Settings) -> tuple[Installation, Path]:
    """The toolchain and the job's executable, installed and compiled as needed."""
    installation = toolchain.require(settings.silent)
    builder = Builder(installation, threads=settings.threads is not None, silent=settings.silent)
    return installation, builder.executable(job.code)


@contextmanager
def open_cmdstan(job: Job, settings: Settings, seed: int) -> Iterator[CmdStan]:
    """The backend, with a folder that lasts as long as the block."""
    installation, executable = compile_job(job, settings)
    with private_folder() as folder:
        yield CmdStan(executable, installation.environment(), folder, job, settings, seed)


def prepare(job: Job, settings: Settings) -> None:
    """Install and compile whatever `run` will need."""
    if settings.backend == "stanli":
        on_main_thread(translate, job.code)
    else:
        compile_job(job, settings)


def run(job: Job, settings: Settings) -> Run:
    """Draw from the job's posterior."""
    _check_init_names(job, settings)
    if settings.backend == "stanli":
        return on_main_thread(_run, replace(job, data=dict(job.data), inits=dict(job.inits)), settings)
    return _run(job, settings)


def _run(job: Job, settings: Settings) -> Run:
    seed = seed_for(settings)
    sampling = settings.algorithm == "sampling"
    if settings.backend == "stanli":
        began = time.perf_counter()
        result = sampler.sample(Stanli(job, settings, seed))
    else:
        with open_cmdstan(job, settings, seed) as backend:
            began = time.perf_counter()
            result = sampler.sample(backend) if sampling else approximate(backend)
    chains, draws = result.stats["lp__"].shape
    info = replace(
        result.info,
        backend=settings.backend,
        chains=chains,
        draws=draws,
        thin=settings.thin if sampling else 1,
        seed=seed,
        seconds=time.perf_counter() - began,
    )
    kept = {name: result.variables[name] for name in job.keep if name in result.variables}
    return Run(kept, result.stats, info)


def _check_init_names(job: Job, settings: Settings) -> None:
    declared = parameters(job.code)
    for start in usual_starts(replace(job, inits={}), settings):
        for name in start.values:
            if name not in declared:
                raise ArgumentError(
                    f"init names {name!r}, which is not in the Stan program's parameters block. "
                    + suggestion(name, declared)
                )
