"""How chains are started and warmed up, on any backend.

A strategy returns a finished run, or a few words on why it could not give a good one. The first run that
any strategy in `_STRATEGIES` returns is the answer; after them comes Stan's full warm-up.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from stanreg.core import diagnostics
from stanreg.engine.backend import Backend, Mode, Plan, Start, StartError
from stanreg.engine.job import Job, Run, Settings
from stanreg.engine.program import parameters

# Stan leaves the metric alone in a warm-up of under 150 iterations, which stanli relies on.
SHORT_WARMUP = 100
SHORT_STEP_SIZE = 0.7
SHORT_TREEDEPTH = 8
#: With these numbers of parameters a draw takes seven steps at adapt_delta 0.8 or 0.9, and 0.9 mixes better.
SEVEN_STEPS = range(6, 13)
SPREAD = 2.0
LEAST_RELATIVE_ESS = 0.2
PILOT_WARMUP, PILOT_DRAWS = 150, 75
#: Smaller steps cost little under a good metric, and posteriors without a mode are the ones that diverge.
PILOT_ADAPT_DELTAS = (0.9, 0.99)
_NO_PARAMETERS = "there are no parameters"

Strategy = Callable[[Backend, Job, Settings], Run | str]


def sample(backend: Backend, job: Job, settings: Settings) -> Run:
    """Run NUTS after the cheapest warm-up that serves."""
    if not parameters(job.code):
        return _without_parameters(backend, settings)
    reason = ""
    if settings.warmup is None and settings.full_warmup and "metric" not in (settings.control or {}):
        for strategy in _STRATEGIES:
            outcome = strategy(backend, job, settings)
            if isinstance(outcome, Run):
                return outcome
            reason = reason or outcome
    plan = Plan(starts(job, settings), settings.full_warmup, **(settings.control or {}))
    label = "full warm-up" if plan.warmup else "no warm-up"
    return _labelled(backend.sample(plan), plan, f"{label} ({reason})" if reason else label)


def starts(job: Job, settings: Settings) -> list[Start]:
    """Each chain's start, from the user's `init` and the job's suggestions."""
    init = settings.init
    if isinstance(init, float):
        return [Start(radius=init)] * settings.chains
    given = init if isinstance(init, list) else [init if isinstance(init, Mapping) else {}] * settings.chains
    return [Start({**job.inits, **values}) for values in given]


def find_laplace(
    backend: Backend, job: Job, settings: Settings, largest: float = np.inf
) -> tuple[Mode, np.ndarray] | str:
    """The mode and the covariance there, or why there is no Laplace approximation."""
    attempts = [starts(job, settings)[0], Start(radius=0.0)]
    if settings.init is None and not job.inits:
        attempts.reverse()
    reason = "no mode was found"
    for start in attempts:
        mode = backend.find_mode(start)
        if mode is None:
            continue
        if mode.size == 0:
            return _NO_PARAMETERS
        if mode.size > largest:
            return "too many parameters for a dense metric"
        curvature = backend.curvature(mode)
        covariance = curvature.covariance() if curvature else None
        if covariance is not None:
            return mode, covariance
        reason = "the Hessian at the mode was unusable"
    return reason


def _from_laplace(backend: Backend, job: Job, settings: Settings) -> Run | str:
    if not job.has_mode:
        return ""
    # Stan factorises a dense metric at every iteration, which only costly gradients can outweigh.
    found = find_laplace(backend, job, settings, largest=np.clip(np.cbrt(150 * job.work), 300, 1000))
    if isinstance(found, str):
        return _without_parameters(backend, settings) if found == _NO_PARAMETERS else found
    mode, covariance = found
    options = {"step_size": SHORT_STEP_SIZE} | ({"adapt_delta": 0.9} if mode.size in SEVEN_STEPS else {})
    plan = Plan(
        backend.scatter(mode, covariance, SPREAD) if settings.init is None else starts(job, settings),
        min(SHORT_WARMUP, settings.full_warmup),
        **{**options, **(settings.control or {})},
        metric="dense_e",
        covariance=covariance,
    )
    try:
        # A run that reaches the lower limit of depth is dropped, so the limit only makes failure cheap.
        run = backend.sample(replace(plan, max_treedepth=min(plan.max_treedepth, SHORT_TREEDEPTH)))
    except StartError:
        return "the short one could not start"
    return _fault(run, job) or _labelled(run, plan, "short warm-up from the Laplace approximation")


def _from_pilot(backend: Backend, job: Job, settings: Settings) -> Run | str:
    explored, control = PILOT_WARMUP + PILOT_DRAWS, settings.control or {}
    if settings.full_warmup < explored + SHORT_WARMUP:
        return ""
    try:
        pilot = backend.explore(
            Plan(starts(job, settings), PILOT_WARMUP, max_treedepth=SHORT_TREEDEPTH), PILOT_DRAWS
        )
    except StartError:
        return "the pilot run could not start"
    # A dense metric must be estimable from the pilot, and cheap beside a gradient.
    dense = pilot.points.shape[1] <= min(len(pilot.points), max(120, 2 * np.sqrt(job.work)))
    covariance = pilot.covariance(dense)
    if covariance is None:
        return "the pilot run did not move"
    for adapt_delta in PILOT_ADAPT_DELTAS:
        options = {"step_size": 0.3, "adapt_delta": adapt_delta, **control}
        plan = Plan(
            pilot.ends,
            SHORT_WARMUP,
            **options,
            metric="dense_e" if dense else "diag_e",
            covariance=covariance,
        )
        run = backend.sample(plan)
        if "adapt_delta" in control or not run.stats["divergent__"].any():
            break
    # Where the chains mix at all, a full warm-up would do no better.
    return _poor_mixing(run, job, most_rhat=1.05, least_share=0.025) or _labelled(
        run, replace(plan, warmup=explored + SHORT_WARMUP), "short warm-up from a pilot run"
    )


def _without_parameters(backend: Backend, settings: Settings) -> Run:
    run = backend.sample(Plan([Start()] * settings.chains, 0, fixed=True))
    info = replace(run.info, algorithm="fixed_param", adaptation=f"no warm-up ({_NO_PARAMETERS})")
    return Run(run.variables, {"lp__": run.stats["lp__"]}, info)


def _fault(run: Run, job: Job) -> str:
    if run.stats["divergent__"].any():
        return "the short one diverged"
    if run.stats["treedepth__"].max() >= SHORT_TREEDEPTH:
        return "the short one needed long trajectories"
    return _poor_mixing(run, job, most_rhat=1.01, least_share=LEAST_RELATIVE_ESS)


def _poor_mixing(run: Run, job: Job, most_rhat: float, least_share: float) -> str:
    chains, draws = run.stats["lp__"].shape
    watched = [run.variables[name].reshape(chains, draws, -1) for name in job.watch if name in run.variables]
    if not watched or draws < 50:  # Too few draws to tell a bad run from bad luck.
        return ""
    series = np.moveaxis(np.concatenate(watched, axis=2), 2, 0)
    if (diagnostics.rhat(series) > max(most_rhat, 1 + 40 / (chains * draws))).any():
        return "the short one left a high R-hat"
    if (diagnostics.ess_bulk(series) < least_share * chains * draws).any():
        return "the short one gave a low ESS"
    return ""


def _labelled(run: Run, plan: Plan, adaptation: str) -> Run:
    info = replace(
        run.info,
        warmup=plan.warmup,
        adaptation=adaptation,
        adapt_delta=plan.adapt_delta,
        max_treedepth=plan.max_treedepth,
    )
    return replace(run, info=info)


_STRATEGIES: tuple[Strategy, ...] = (_from_laplace, _from_pilot)
