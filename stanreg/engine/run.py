"""The engine's entrance: from a job and its settings to draws."""

import secrets
import time
from dataclasses import replace

from stanreg.core import diagnostics
from stanreg.core.errors import ArgumentError, suggestion
from stanreg.engine import warmup
from stanreg.engine.approximate import approximate
from stanreg.engine.cmdstan_backend import compile_job, open_cmdstan
from stanreg.engine.job import LARGEST_INT, Job, Run, Settings
from stanreg.engine.main_thread import on_main_thread
from stanreg.engine.program import parameters
from stanreg.engine.search import FIRST_ROUND
from stanreg.engine.stanli_backend import Stanli, translate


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
    seed = secrets.randbelow(LARGEST_INT) if settings.seed is None else settings.seed
    with diagnostics.importing():
        if settings.backend == "stanli":
            began = time.perf_counter()
            result = warmup.sample(Stanli(job, settings, seed), job, settings)
        else:
            with open_cmdstan(job, settings, seed) as backend:
                began = time.perf_counter()
                if settings.algorithm == "sampling":
                    result = warmup.sample(backend, job, settings)
                else:
                    result = approximate(backend, job, settings, seed)
    chains, draws = result.stats["lp__"].shape
    info = replace(
        result.info,
        backend=settings.backend,
        chains=chains,
        draws=draws,
        thin=settings.thin if settings.algorithm == "sampling" else 1,
        seed=seed,
        seconds=time.perf_counter() - began,
    )
    if job.rough_shares:
        shares = list(job.rough_shares)
        info = replace(info, starts_tried=FIRST_ROUND, mode_shares=shares, chain_modes=[0] * chains)
    kept = {name: result.variables[name] for name in job.keep if name in result.variables}
    return Run(kept, result.stats, info)


def _check_init_names(job: Job, settings: Settings) -> None:
    declared = parameters(job.code)
    for start in warmup.starts(replace(job, inits={}), settings):
        for name in start.values:
            if name not in declared:
                raise ArgumentError(
                    f"init names {name!r}, which is not in the Stan program's parameters block. "
                    + suggestion(name, declared)
                )
