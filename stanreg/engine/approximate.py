"""CmdStan's approximations to the posterior, each as one chain with its Pareto k."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np

from stanreg.core.errors import SamplingError
from stanreg.engine.cmdstan.backend import CmdStan
from stanreg.engine.cmdstan.output import smoothed_weights, to_run
from stanreg.engine.job import Run
from stanreg.engine.modes import Start
from stanreg.engine.optimiser import Optimiser
from stanreg.engine.sampler import with_findings
from stanreg.engine.search import Findings, by_optimiser, search_for_modes, usual_starts

#: The default of Stan's Pathfinder.
_PATHS = 4


def approximate(backend: CmdStan) -> Run:
    """As many draws as the chains of a sampling run would keep in all, around the main mode."""
    job = backend.job
    settings = backend.settings
    draws = settings.chains * settings.draws
    if settings.algorithm == "laplace":
        return _laplace(backend, draws)
    findings = Findings()
    if job.has_mode or job.search:
        findings = search_for_modes(backend, wants_metric=False)
    start = usual_starts(job, settings)[0]
    if findings.search and settings.init is None:
        start = findings.search.modes[0].starts[0]
    run = _variational(backend, start, draws)
    return replace(run, info=with_findings(run.info, findings, [1]))


def _laplace(backend: CmdStan, draws: int) -> Run:
    findings = by_optimiser(backend, Optimiser(backend))
    if findings.search is None:
        raise SamplingError(
            f"There is no Laplace approximation: {findings.failure}. Use algorithm='sampling'."
        )
    mode_file = findings.search.modes[0].peak.detail
    method = ["laplace", f"mode={mode_file}", "jacobian=1", f"draws={draws}"]
    run = to_run([backend.call("The Laplace approximation", method)])
    if backend.job.search:  # The program is tuned to the main mode of a search that has been made already.
        findings = Findings(backend.job.search)
    return replace(run, info=with_findings(run.info, findings, [1]))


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
