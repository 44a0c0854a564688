"""Signs that a run cannot be trusted, each with its remedy."""

import numpy as np

from stanreg.core.errors import warn
from stanreg.engine.job import RunInfo
from stanreg.posterior.state import FitState
from stanreg.results.modes import mode_problems
from stanreg.results.survey import design_problems

RHAT_LIMIT = 1.01
ESS_A_CHAIN = 100
PARETO_K_LIMIT = 0.7
#: The least E-BFMI that Stan accepts, and the fewest draws of a chain from which it is judged.
_BFMI_LIMIT = 0.2
_FEWEST_FOR_BFMI = 50
#: The first `adapt_delta` to advise. From there on, each advice leaves this share of the distance to one.
_CAREFUL_DELTA = 0.95
_DELTA_SHRINKAGE = 0.2
_STANS_TREE_DEPTH = 10


def problems(fit: FitState) -> list[str]:
    """One paragraph for each problem."""
    if fit.imputations > 1:
        return _pooled_problems(fit)
    info = fit.info
    if info is None or info.algorithm == "fixed_param":  # Nothing was left for a sampler to do.
        return []
    modes = mode_problems(fit)
    design = design_problems(fit)
    if info.algorithm != "sampling":
        if info.pareto_k is not None and info.pareto_k <= PARETO_K_LIMIT:
            return [*design, *modes]
        k = "could not be estimated"
        if info.pareto_k is not None:
            k = f"is {info.pareto_k:.2f}, above {PARETO_K_LIMIT}"
        doubt = (
            f"The {info.algorithm} approximation is unreliable: its Pareto k {k}. Use algorithm='sampling'."
        )
        return [*design, *modes, doubt]
    # Between modes R-hat and ESS are bound to be poor, and more iterations are no remedy.
    return [*design, *_sampler_problems(fit, info), *(modes or _convergence_problems(fit))]


def with_warnings(fit: FitState) -> FitState:
    """The same fit, after a warning for each of its problems."""
    for problem in problems(fit):
        warn(problem)
    return fit


def _pooled_problems(fit: FitState) -> list[str]:
    """The problems of the first data set that has any, and which others do."""
    by_data_set = {k: problems(part) for k, part in enumerate(fit.parts, 1)}
    troubled = [k for k, listed in by_data_set.items() if listed]
    if not troubled:
        return []
    first, *others = troubled
    messages = [f"Data set {first}: {problem}" for problem in by_data_set[first]]
    if others:
        messages.append(f"These data sets have problems too: {', '.join(map(str, others))}.")
    return messages


def _higher_delta(adapt_delta: float | None) -> float:
    if adapt_delta is None or adapt_delta < _CAREFUL_DELTA:
        return _CAREFUL_DELTA
    return 1 - (1 - adapt_delta) * _DELTA_SHRINKAGE


def _has_low_bfmi(energy: np.ndarray) -> bool:
    """Whether the energy of some chain changes little from draw to draw, compared with its spread."""
    if energy.shape[1] <= _FEWEST_FOR_BFMI:
        return False
    return bool((np.square(np.diff(energy)).mean(axis=1) < _BFMI_LIMIT * energy.var(axis=1)).any())


def tree_depth_limit(fit: FitState, info: RunInfo) -> int:
    """The depth that it is a fault to reach. A lower one that the warm-up chose, it has also judged."""
    return (fit.settings.control or {}).get("max_treedepth", max(_STANS_TREE_DEPTH, info.max_treedepth or 0))


def _sampler_problems(fit: FitState, info: RunInfo) -> list[str]:
    stats = fit.stats
    total = len(fit.draws)
    messages = []
    if divergent := int(np.sum(stats.get("divergent__", 0))):
        higher = _higher_delta(info.adapt_delta)
        messages.append(
            f"{divergent} of {total} transitions diverged, so the estimates may be biased. "
            f"Refit with control={{'adapt_delta': {higher:.6g}}}, or with tighter priors."
        )
    limit = tree_depth_limit(fit, info)
    if deep := int(np.sum(stats.get("treedepth__", 0) >= limit)):
        messages.append(
            f"{deep} of {total} transitions reached the largest tree depth, which slows the chains. "
            f"Refit with control={{'max_treedepth': {limit + 2}}}, or with tighter priors."
        )
    if "energy__" in stats and _has_low_bfmi(stats["energy__"]):
        messages.append(
            f"A chain moved poorly between energy levels (E-BFMI below {_BFMI_LIMIT}). Use tighter priors on scales."
        )
    return messages


def _convergence_problems(fit: FitState) -> list[str]:
    table = fit.convergence
    messages = []
    chains = fit.draws.by_chain(fit.headline)
    moving = np.ptp(chains, axis=(1, 2)) > 0
    diverged = np.any(fit.stats.get("divergent__", 0))
    if "accept_stat__" in fit.stats and len(table) and diverged and not moving.any():
        return ["The chains never moved. Check the priors, or give init=0."]
    if (table["rhat"] > RHAT_LIMIT).any():
        messages.append(
            f"The chains disagree: R-hat is {table['rhat'].max():.3f} for {table['rhat'].idxmax()}, "
            f"above {RHAT_LIMIT}. Refit with a larger iter, or with tighter priors."
        )
    least = table[["ess_bulk", "ess_tail"]].min(axis=1).fillna(0)[moving]
    enough = ESS_A_CHAIN * fit.draws.chains
    if (least < enough).any():
        messages.append(
            f"The effective sample size (ESS) is {least.min():.0f} for {least.idxmin()}, below {enough}, so its "
            "estimate and interval are imprecise. Refit with a larger iter."
        )
    return messages
