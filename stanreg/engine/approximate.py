"""CmdStan's approximations to the posterior, each as one chain with its Pareto k."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np

from stanreg.core.errors import SamplingError
from stanreg.engine.backend import Start
from stanreg.engine.cmdstan.backend import CmdStan
from stanreg.engine.cmdstan.output import smoothed_weights, to_run
from stanreg.engine.job import Run
from stanreg.engine.search import Search, rough_search
from stanreg.engine.warmup import optimiser_for, starts

_PATHS = 4


def approximate(backend: CmdStan) -> Run:
    """As many draws as the chains of a sampling run would keep in all, around the main mode."""
    job, settings = backend.job, backend.settings
    draws, laplace = settings.chains * settings.draws, settings.algorithm == "laplace"
    searching = job.has_mode and not job.one_mode and settings.init is None
    found: Search | str | None = rough_search(job) if settings.init is None and not laplace else None
    if not found and (searching or laplace):
        found = optimiser_for(backend, job, settings).modes()
    if not isinstance(found, Search):
        if laplace:
            raise SamplingError(f"There is no Laplace approximation: {found}. Use algorithm='sampling'.")
        return _variational(backend, starts(job, settings)[0], draws)
    if laplace:
        method = ["laplace", f"mode={found.ranked[0].source}", "jacobian=1", f"draws={draws}"]
        run = to_run([backend.call("The Laplace approximation", method)])
    else:
        run = _variational(backend, found.starts(1)[0], draws)
    return replace(run, info=found.recorded(run.info, 1))


def _variational(backend: CmdStan, start: Start, draws: int) -> Run:
    if backend.settings.algorithm == "pathfinder":
        # Resampled here, because CmdStan does not report k.
        method = ["pathfinder", f"num_paths={_PATHS}", f"num_draws={draws}", "psis_resample=0"]
        table = backend.call("Pathfinder", method, start)
        weights, shape = smoothed_weights(table.column("lp__") - table.column("lp_approx__"))
        chosen = np.random.default_rng(backend.seed).choice(len(weights), draws, p=weights)
        run = to_run([replace(table, rows=table.rows[chosen])])
        return replace(run, info=replace(run.info, pareto_k=shape))
    tried = [_advi(backend, start, draws)]
    # Stan tries step sizes from 100 down and keeps the first that looks best, which may throw it far off later.
    if re.search(r"(?m)^# eta = 100?$", (backend.folder / "draws.csv").read_text(errors="replace")):
        with suppress(SamplingError):
            tried.append(_advi(backend, start, draws, "eta=1", "adapt", "engaged=0"))
    return max(tried, key=lambda one: one[0])[1]


def _advi(backend: CmdStan, start: Start, draws: int, *options: str) -> tuple[float, Run]:
    """The last estimate of the evidence lower bound, and the draws."""
    # Stan's own tolerance of 0.01 stops ADVI long before it has settled.
    method = ["variational", f"algorithm={backend.settings.algorithm}", "tol_rel_obj=0.001"]
    method += ["grad_samples=10", f"output_samples={draws}", *options]
    table = backend.call("Variational inference", method, start, "diagnostic_file=elbo.csv")
    elbo = float((backend.folder / "elbo.csv").read_text(errors="replace").rpartition(",")[2])
    return elbo, to_run([replace(table, rows=table.rows[1:])])  # The first row is the mean.
