"""How chains are started and warmed up, on any backend.

The search for modes comes first. Then a short warm-up from a rough fit or the Laplace approximation is tried, then
one from a pilot run, and last Stan's full warm-up. Each starts where the step before it found the mass.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from stanreg.core import diagnostics
from stanreg.engine.backend import Backend, Plan, Start, StartError
from stanreg.engine.job import Job, Run, Settings
from stanreg.engine.pilot import Pilot
from stanreg.engine.program import parameters
from stanreg.engine.search import Mode, Optimiser, Search, rough_search

# Stan leaves the metric alone in a warm-up of under 150 iterations, which stanli relies on.
SHORT_WARMUP = 100
SHORT_STEP_SIZE = 0.7
SHORT_TREEDEPTH = 8
#: With these numbers of parameters a draw takes seven steps at adapt_delta 0.8 or 0.9, and 0.9 mixes better.
SEVEN_STEPS = range(6, 13)
LEAST_RELATIVE_ESS = 0.2
PILOT_WARMUP, PILOT_DRAWS, PILOT_CHAINS = 150, 75, 4
#: Smaller steps cost little under a good metric, and posteriors without a mode are the ones that diverge.
PILOT_ADAPT_DELTAS = (0.9, 0.99)
ROUGH_ADAPT_DELTAS = (0.8, 0.95, 0.99)
#: From here NUTS would double its 15 steps, for few more effective draws in the tails.
MANY_EFFECTS = 3000


def sample(backend: Backend, job: Job, settings: Settings) -> Run:
    """Run NUTS in the modes that matter, after the cheapest warm-up that serves."""
    if not parameters(job.code):
        return _without_parameters(backend, settings)
    short = settings.warmup is None and settings.full_warmup > 0 and "metric" not in (settings.control or {})
    searching = settings.init is None and not job.one_mode
    optimiser, reasons = optimiser_for(backend, job, settings), [""]
    search = rough = rough_search(job) if searching else None
    outcome: Run | Search | str

    if job.rough_shares and short:
        outcome = _from_rough_fit(backend, job, settings)
        if isinstance(outcome, Run):
            return outcome
        reasons.append(outcome)
    if job.has_mode and (short or searching):
        # Stan factorises a dense metric at every iteration, which only costly gradients can outweigh.
        found = optimiser.modes(largest=np.clip(np.cbrt(150 * job.work), 300, 1000))
        if optimiser.optima and not optimiser.optima[0].place.size:
            return _without_parameters(backend, settings)
        search = found if isinstance(found, Search) else None
        outcome = _from_laplace(backend, job, settings, search) if search and short else found
        if isinstance(outcome, Run):
            return outcome
        reasons.append(outcome if short and isinstance(outcome, str) else "")

    short &= settings.full_warmup >= PILOT_WARMUP + PILOT_DRAWS + SHORT_WARMUP
    if short or (searching and not search and settings.full_warmup >= PILOT_WARMUP):
        found = _pilot(backend, job, settings, _pilot_starts(optimiser, job, settings, search), rough)
        if isinstance(found, Search):
            found = search = found if rough else replace(found, tried=optimiser.tried * searching)
        outcome = _from_pilot(backend, job, settings, found) if isinstance(found, Search) and short else found
        if isinstance(outcome, Run):
            return outcome
        reasons.append(outcome if short and isinstance(outcome, str) else "")

    return _full(backend, job, settings, search, next(filter(None, reasons), ""))


def _full(backend: Backend, job: Job, settings: Settings, search: Search | None, reason: str) -> Run:
    plan = Plan(_starts(job, settings, search), settings.full_warmup, **(settings.control or {}))
    try:
        run = backend.sample(plan)
    except StartError:
        if search is None:
            raise
        return _full(backend, job, settings, None, reason)  # A nearly flat mode scatters its starts too far.
    label = "full warm-up" if plan.warmup else "no warm-up"
    return _labelled(run, plan, f"{label} ({reason})" if reason else label, search)


def starts(job: Job, settings: Settings) -> list[Start]:
    """Each chain's start, from the user's `init` and the job's suggestions."""
    init = settings.init
    if isinstance(init, float):
        return [Start(radius=init)] * settings.chains
    given = init if isinstance(init, list) else [init if isinstance(init, Mapping) else {}] * settings.chains
    return [Start({**job.inits, **values}) for values in given]


def _starts(job: Job, settings: Settings, search: Search | None) -> list[Start]:
    return search.starts(settings.chains) if search and settings.init is None else starts(job, settings)


def optimiser_for(backend: Backend, job: Job, settings: Settings) -> Optimiser:
    """It searches from dispersed starts, unless there is one mode or the user has said where to start."""
    if settings.init is None and not job.one_mode:
        return Optimiser(backend, job)
    attempts = [starts(job, settings)[0], Start(radius=0.0)]
    return Optimiser(backend, job, attempts[::-1] if settings.init is None and not job.inits else attempts)


def _from_laplace(backend: Backend, job: Job, settings: Settings, search: Search) -> Run | str:
    covariances = search.covariances(settings.chains)
    options = {"step_size": SHORT_STEP_SIZE} | (
        {"adapt_delta": 0.9} if len(covariances[0]) in SEVEN_STEPS else {}
    )
    plan = Plan(
        _starts(job, settings, search),
        min(SHORT_WARMUP, settings.full_warmup),
        **{**options, **(settings.control or {})},
        metric="dense_e",
        covariances=covariances,
    )
    try:
        # A run that reaches the lower limit of depth is dropped, so the limit only makes failure cheap.
        run = backend.sample(replace(plan, max_treedepth=min(plan.max_treedepth, SHORT_TREEDEPTH)))
    except StartError:
        return "the short one could not start"
    return _fault(run, job, search) or _labelled(
        run, plan, "short warm-up from the Laplace approximation", search
    )


def _pilot_starts(optimiser: Optimiser, job: Job, settings: Settings, search: Search | None) -> list[Start]:
    """The modes found so far; or else the optimiser's best points, and dispersed ones for what it cannot see."""
    if search or settings.init is not None or job.one_mode:
        return _starts(job, settings, search)
    chosen = optimiser.candidates(PILOT_CHAINS)
    return chosen + optimiser.dispersed(0, max(2, PILOT_CHAINS - len(chosen)))


def _pilot(
    backend: Backend, job: Job, settings: Settings, where: list[Start], rough: Search | None
) -> Search | str:
    """The modes that a few short chains end in. One that is stuck, or far below the others, gets no chain."""
    try:
        pilot = backend.explore(Plan(where, PILOT_WARMUP, max_treedepth=SHORT_TREEDEPTH), PILOT_DRAWS)
    except StartError:
        usual = starts(job, settings)
        same = settings.init is not None or job.one_mode or where[0].values.keys() == job.inits.keys()
        return "the pilot run could not start" if same else _pilot(backend, job, settings, usual, rough)
    parts, size = pilot.by_mode(job.labels), pilot.points.shape[2]
    if settings.init is not None and parts:
        parts = [pilot]  # The user's starts stand, so that chains which disagree show it.
    # A dense metric must be estimable from the pilot, and cheap beside a gradient.
    dense = size <= min(PILOT_DRAWS * len(where), max(120, 2 * np.sqrt(job.work)))
    with np.errstate(all="ignore"):
        found = [(part, Mode(part.log_mass(), part.ends, part.covariance(dense))) for part in parts]
    found = [
        (part, one) for part, one in found if np.isfinite(one.log_mass + np.sum(np.asarray(one.covariance)))
    ]
    if not found:
        return "the pilot run did not move"
    if rough:
        return _with_rough_masses(found, rough)
    return Search(0, [mode for _, mode in found], doubt=2 + 0.5 * np.sqrt(size))


def _with_rough_masses(found: list[tuple[Pilot, Mode]], rough: Search) -> Search:
    """The rough fit's modes, each with the ends and metric of the best pilot chains that lie nearest to it.

    The rough fit integrates the effects out, and so weighs a mode far better than a few short chains can.
    """
    nearest: dict[int, Mode] = {}
    for part, mode in sorted(found, key=lambda pair: pair[1].log_mass):
        nearest[int(np.argmin([part.distance(one.starts[0].values) for one in rough.modes]))] = best = mode
    modes = [
        replace(nearest[k], log_mass=one.log_mass)
        if k in nearest
        else replace(one, covariance=best.covariance)
        for k, one in enumerate(rough.modes)
    ]
    return replace(rough, modes=modes)


def _from_pilot(backend: Backend, job: Job, settings: Settings, search: Search) -> Run | str:
    covariances = search.covariances(settings.chains)
    plan = Plan(
        search.starts(settings.chains),
        SHORT_WARMUP,
        step_size=0.3,
        metric="dense_e" if covariances[0].ndim > 1 else "diag_e",
        covariances=covariances,
    )
    run, plan = _without_divergences(backend, plan, settings, PILOT_ADAPT_DELTAS)
    # Where the chains mix at all, a full warm-up would do no better.
    return _poor_mixing(run, job, search, most_rhat=1.05, least_share=0.025) or _labelled(
        run,
        replace(plan, warmup=PILOT_WARMUP + PILOT_DRAWS + SHORT_WARMUP),
        "short warm-up from a pilot run",
        search,
    )


def _from_rough_fit(backend: Backend, job: Job, settings: Settings) -> Run | str:
    """Every parameter is nearly standard normal, so Stan's random starts and no metric at all are right."""
    label, warmup = "short warm-up from a rough fit", min(SHORT_WARMUP, settings.full_warmup)
    plan = Plan(starts(job, settings), warmup, step_size=0.4, metric="unit_e")
    try:
        if job.effects > MANY_EFFECTS and not settings.control:
            # Steps shrink with the fourth root of the dimension. So many take a path at least 2.5 sds long.
            depth = int(np.ceil(np.log2(1.26 * job.effects**0.25 + 1)))
            bold = replace(plan, adapt_delta=0.65, max_treedepth=depth)
            if not _fault(run := backend.sample(bold), job, None):
                return _labelled(run, bold, f"{label}, and paths of at most {2**depth - 1} steps", None)
        run, plan = _without_divergences(backend, plan, settings, ROUGH_ADAPT_DELTAS)
    except StartError:
        return "the short one could not start"
    return _poor_mixing(run, job, None, most_rhat=1.02, least_share=0.05) or _labelled(run, plan, label, None)


def _without_divergences(
    backend: Backend, plan: Plan, settings: Settings, adapt_deltas: Sequence[float]
) -> tuple[Run, Plan]:
    """A run at the first `adapt_delta` that gives no divergence, or at the last, or at the user's."""
    control = settings.control or {}
    for adapt_delta in adapt_deltas:
        plan = replace(plan, **{"adapt_delta": adapt_delta, **control})
        run = backend.sample(plan)
        if "adapt_delta" in control or not run.stats["divergent__"].any():
            break
    return run, plan


def _without_parameters(backend: Backend, settings: Settings) -> Run:
    run = backend.sample(Plan([Start()] * settings.chains, 0, fixed=True))
    info = replace(run.info, algorithm="fixed_param", adaptation="no warm-up (there are no parameters)")
    return Run(run.variables, {"lp__": run.stats["lp__"]}, info)


def _fault(run: Run, job: Job, search: Search | None) -> str:
    if run.stats["divergent__"].any():
        return "the short one diverged"
    if run.stats["treedepth__"].max() >= SHORT_TREEDEPTH:
        return "the short one needed long trajectories"
    return _poor_mixing(run, job, search, most_rhat=1.01, least_share=LEAST_RELATIVE_ESS)


def _poor_mixing(run: Run, job: Job, search: Search | None, most_rhat: float, least_share: float) -> str:
    chains, draws = run.stats["lp__"].shape
    watched = [run.variables[name].reshape(chains, draws, -1) for name in job.watch if name in run.variables]
    if not watched or draws < 50:  # Too few draws to tell a bad run from bad luck.
        return ""
    everything = np.moveaxis(np.concatenate(watched, axis=2), 2, 0)
    modes = np.array(search.allot(chains) if search else [0] * chains)
    # Chains in different modes rightly disagree.
    for series in (everything[:, modes == mode] for mode in np.unique(modes)):
        total = series[0].size
        if (diagnostics.rhat(series) > max(most_rhat, 1 + 40 / total)).any():
            return "the short one left a high R-hat"
        if (diagnostics.ess_bulk(series) < least_share * total).any():
            return "the short one gave a low ESS"
    return ""


def _labelled(run: Run, plan: Plan, adaptation: str, search: Search | None) -> Run:
    info = replace(
        run.info,
        warmup=plan.warmup,
        adaptation=adaptation,
        adapt_delta=plan.adapt_delta,
        max_treedepth=plan.max_treedepth,
    )
    return replace(run, info=search.recorded(info, len(plan.starts)) if search and search.tried else info)
