"""The Bayes factor for an equality: the posterior's density where it holds, over the prior's."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from stanreg.core.errors import warn
from stanreg.model.checked import CheckedModel
from stanreg.posterior.hypotheses.conditional_density import density_at_zero
from stanreg.posterior.hypotheses.evidence import difference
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
_RANK, _MASS = 10, 20


def joint_prior(
    model: CheckedModel, names: Collection[str], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Draws from the prior of these parameters; none unless each has a proper prior that is its own.

    A centred intercept, an ordered threshold or a group-level effect depends on other parameters.
    """
    if model.original:  # Its priors are on another model's parameters.
        return {}
    by_stan = {parameter.stan: parameter for parameter in model.parameters}
    found: dict[str, np.ndarray] = {}
    for public in model.parameters:
        places = [k for k, name in enumerate(public.names) if name in names]
        source = by_stan.get("L" + public.stan.removeprefix("Cor"), public) if public.derived else public
        if source.type == "cholesky_factor_corr":
            # The correlations of one matrix depend on one another.
            slots = list(source.slots) if len(places) == 1 else []
        else:
            independent = not source.derived and source.type in ("real", "vector", "matrix") and source.slots
            slots = [source.slots[k] for k in places] if independent else []
        if slots and (together := sample_vector([model.assigned[s] for s in source.slots], PRIOR_DRAWS, rng)):
            found |= {public.names[k]: together[k] for k in places}
        for k, slot in zip(places, slots, strict=False):
            if (draws := sample(model.assigned[slot], source, PRIOR_DRAWS, rng)) is not None:
                found[public.names[k]] = draws
    return found if len(found) == len(names) else {}


def _kernel(values: np.ndarray) -> tuple[np.ndarray, float]:
    """Each draw's Gaussian weight at zero, and the bandwidth: Silverman's, as in R's `density`."""
    spread = min(values.std(ddof=1), np.ptp(np.quantile(values, [0.25, 0.75])) / 1.34)
    width = 0.9 * spread * len(values) ** -0.2
    return np.exp(-0.5 * (values / width) ** 2), width


def _upper_bound(values: np.ndarray) -> float:
    """The most that the density at zero can be, if it rises from there towards the bulk of the draws."""
    towards_bulk = values * np.sign(np.median(values))
    distances = np.sort(towards_bulk[towards_bulk > 0])[:_RANK]
    return _MASS / len(values) / distances[-1] if len(distances) else np.nan


def savage_dickey(
    fit: FitState, hypothesis: Hypothesis, names: Mapping[str, str], rng: np.random.Generator
) -> dict[str, Any]:
    """The columns `Evid.Ratio` and `Post.Prob`, and `Evid.Bound` if they are upper bounds; none without a prior."""
    sampled = joint_prior(fit.model, set(names.values()), rng)
    posterior = difference(hypothesis, names, fit.draws.__getitem__)
    if not sampled or len(posterior) < 2 or sampled.keys() & sorted_by_values(fit.model, fit.draws):
        return {}
    with np.errstate(all="ignore"):
        before, before_width = _kernel(difference(hypothesis, names, sampled.__getitem__))
        after, after_width = _kernel(posterior)
    if not (before.sum() >= _LEAST_NEAR_ZERO and after_width > 0):
        return {}
    found = None
    # A pooled fit lacks the data behind most of its draws.
    if after.sum() < _LEAST_NEAR_ZERO and fit.imputations == 1:
        prediction = fit.prediction(seed=0)
        found = density_at_zero(prediction, lambda draws: difference(hypothesis, names, draws.__getitem__))
    if found is None and after.sum() >= _FEW_NEAR_ZERO:
        found = after.mean() / after_width / np.sqrt(2 * np.pi), False
    density, is_bound = found or (_upper_bound(posterior), True)
    if is_bound:
        warn(
            f"Too few draws come near {hypothesis.label[:200]!r} to measure its evidence ratio. "
            "Evid.Ratio and Post.Prob are upper bounds: report them with '<'."
        )
    ratio = density / (before.mean() / before_width / np.sqrt(2 * np.pi))
    return {"Evid.Ratio": ratio, "Post.Prob": ratio / (1 + ratio)} | ({"Evid.Bound": "<"} if is_bound else {})
