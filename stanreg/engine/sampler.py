"""NUTS on any backend: find the modes, then adapt, sample and judge the chains of each that matters."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stanreg.engine.backend import Backend, Plan
from stanreg.engine.job import Run, RunInfo
from stanreg.engine.modes import Start
from stanreg.engine.program import parameters
from stanreg.engine.search import Findings, search_for_modes
from stanreg.engine.strays import modes_reached
from stanreg.engine.warmup import Chains, allows_short_warmup


def sample(backend: Backend) -> Run:
    """Draws from the posterior of the backend's job."""
    chains = backend.settings.chains
    if not parameters(backend.job.code):
        return _without_parameters(backend)
    findings = search_for_modes(backend, wants_metric=allows_short_warmup(backend.settings))
    search = findings.search
    if search is None:
        run = Chains(backend, None, range(1, chains + 1), findings.failure).sample()
        return replace(run, info=with_findings(run.info, findings, [chains]))
    if not search.modes[0].peak.location.size:  # Every parameter is an empty vector.
        return _without_parameters(backend)
    counts = search.allot(chains, backend.job.every_mode)
    runs = []
    first = 1
    for mode, count in zip(search.modes, counts, strict=False):
        runs.append(Chains(backend, mode, range(first, first + count), findings.failure).sample())
        first += count
    run = _joined(runs)
    info = with_findings(run.info, findings, counts)
    # A pilot chain's peak is too rough to place a draw by, and a mixture's draws may number its classes otherwise.
    if info.chain_modes and not search.doubt and not backend.job.labels:
        info = replace(info, chain_modes=modes_reached(search, info.chain_modes, run.variables))
    return replace(run, info=info)


def with_findings(info: RunInfo, findings: Findings, counts: Sequence[int]) -> RunInfo:
    """A run's record, with what was searched and found. `counts` holds the number of chains in each mode."""
    search = findings.search
    if search is None or not search.tried:
        return replace(info, one_mode=findings.proof)
    chain_modes = np.repeat(np.arange(len(counts)), counts).tolist()
    return replace(
        info, starts_tried=search.tried, mode_shares=search.shares.tolist(), chain_modes=chain_modes
    )


def _joined(runs: Sequence[Run]) -> Run:
    """The chains of several runs, under the record of the one with the longest warm-up."""
    if len(runs) == 1:
        return runs[0]
    variables = {name: np.concatenate([run.variables[name] for run in runs]) for name in runs[0].variables}
    stats = {name: np.concatenate([run.stats[name] for run in runs]) for name in runs[0].stats}
    return Run(variables, stats, max((run.info for run in runs), key=lambda info: info.warmup))


def _without_parameters(backend: Backend) -> Run:
    run = backend.sample(Plan([Start()] * backend.settings.chains, 0, fixed=True))
    info = replace(run.info, algorithm="fixed_param", adaptation="no warm-up (there are no parameters)")
    return Run(run.variables, {"lp__": run.stats["lp__"]}, info)
