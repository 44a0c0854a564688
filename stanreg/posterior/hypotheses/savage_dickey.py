"""The Bayes factor for an equality: the posterior's density where it holds, over the prior's."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from stanreg.core.draws import Draws
from stanreg.core.errors import warn
from stanreg.core.parameter import Parameter, Slot
from stanreg.model.checked import CheckedModel
from stanreg.posterior.hypotheses.conditional_density import Density, density_at_zero
from stanreg.posterior.hypotheses.evidence import difference
from stanreg.posterior.hypotheses.kernel_density import KernelDensity, Support
from stanreg.posterior.hypotheses.text import Hypothesis
from stanreg.posterior.relabelling import sorted_by_values
from stanreg.posterior.state import FitState
from stanreg.priors.sampling import sample, sample_vector

#: Enough to put the error of a prior's density near one percent.
PRIOR_DRAWS = 100_000
#: With fewer draws than this near the tested value, chance would decide a kernel density.
_LEAST_NEAR_ZERO = 30
#: Of the posterior's, this many still give it within a factor of two.
_FEW_NEAR_ZERO = 12
#: The mass beyond the tenth draw from the end is below that of 20 draws, 199 times in 200.
_RANK = 10
_MASS = 20
#: A prior whose log density changes by more than this within one bandwidth of a bound is zero or infinite there.
_STEEPEST_PRIOR = 0.6


def _own_slots(source: Parameter, places: Sequence[int]) -> list[Slot]:
    """The slots that give the elements at these places their priors; none if those depend on other parameters."""
    if source.type == "cholesky_factor_corr":
        # The correlations of one matrix depend on one another.
        return list(source.slots) if len(places) == 1 else []
    if source.derived or source.type not in ("real", "vector", "matrix") or not source.slots:
        return []
    return [source.slots[place] for place in places]


def joint_prior(
    model: CheckedModel, names: Collection[str], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Draws from the prior of these parameters; none unless each has a proper prior that is its own.

    A centred intercept, an ordered threshold or a group-level effect depends on other parameters.
    """
    if model.original:  # Its priors are on another model's parameters.
        return {}
    by_stan = {parameter.stan: parameter for parameter in model.parameters}
    sampled: dict[str, np.ndarray] = {}
    for public in model.parameters:
        places = [place for place, name in enumerate(public.names) if name in names]
        source = public
        if public.derived:  # A correlation matrix has its prior on its Cholesky factor.
            source = by_stan.get("L" + public.stan.removeprefix("Cor"), public)
        slots = _own_slots(source, places)
        if not slots:
            continue
        if together := sample_vector([model.assigned[slot] for slot in source.slots], PRIOR_DRAWS, rng):
            sampled |= {public.names[place]: together[place] for place in places}
        for place, slot in zip(places, slots, strict=False):
            draws = sample(model.assigned[slot], source, PRIOR_DRAWS, rng)
            if draws is not None:
                sampled[public.names[place]] = draws
    return sampled if len(sampled) == len(names) else {}


def _upper_bound(values: np.ndarray) -> float:
    """The most that the density at zero can be, if it rises from there towards the bulk of the draws."""
    towards_bulk = values * np.sign(np.median(values))
    distances = np.sort(towards_bulk[towards_bulk > 0])[:_RANK]
    if not len(distances):
        return np.nan
    return _MASS / len(values) / distances[-1]


def _is_measurable(prior: KernelDensity) -> bool:
    """Whether the prior has a density at zero that a ratio can rest on."""
    if not prior.near_zero >= _LEAST_NEAR_ZERO:
        return False
    return not prior.is_cut_off or abs(prior.slope()) < _STEEPEST_PRIOR


def savage_dickey(
    fit: FitState, hypothesis: Hypothesis, names: Mapping[str, str], rng: np.random.Generator
) -> dict[str, Any]:
    """The columns `Evid.Ratio` and `Post.Prob`, and `Evid.Bound` if they are upper bounds; none without a prior."""

    def contrast(draws: Draws | Mapping[str, np.ndarray]) -> np.ndarray:
        return difference(hypothesis, names, draws.__getitem__)

    sampled = joint_prior(fit.model, set(names.values()), rng)
    if not sampled or len(fit.draws) < 2 or sampled.keys() & sorted_by_values(fit.model, fit.draws):
        return {}
    prior_values = contrast(sampled)
    posterior_values = contrast(fit.draws)
    support = Support.of(prior_values, posterior_values)
    with np.errstate(all="ignore"):
        prior = KernelDensity(prior_values, support)
        posterior = KernelDensity(posterior_values, support)
    if not (support.holds_zero and _is_measurable(prior) and posterior.bandwidth > 0):
        return {}

    density = None
    kernel_is_rough = posterior.near_zero < _LEAST_NEAR_ZERO or posterior.is_cut_off
    # A pooled fit lacks the data behind most of its draws.
    if kernel_is_rough and fit.imputations == 1:
        density = density_at_zero(fit.prediction(seed=0), contrast, support)
    if density is None and posterior.near_zero >= _FEW_NEAR_ZERO:
        density = Density(posterior.density())
    if density is None:
        density = Density(_upper_bound(posterior_values), is_bound=True)

    ratio = density.value / prior.density()
    columns: dict[str, Any] = {"Evid.Ratio": ratio, "Post.Prob": ratio / (1 + ratio)}
    if density.is_bound:
        warn(
            f"Too few draws come near {hypothesis.label[:200]!r} to measure its evidence ratio. "
            "Evid.Ratio and Post.Prob are upper bounds: report them with '<'."
        )
        columns["Evid.Bound"] = "<"
    return columns
