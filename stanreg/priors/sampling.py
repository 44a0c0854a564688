"""Independent draws from the priors, for `sample_prior="yes"` and evidence ratios."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from stanreg.core.parameter import Parameter, Slot
from stanreg.priors.matching import Assigned
from stanreg.priors.multivariate import Multivariate


def sample(prior: Assigned, parameter: Parameter, count: int, rng: np.random.Generator) -> np.ndarray | None:
    """Draws of one element, or None where the prior is improper or depends on other parameters."""
    distribution = prior.distribution
    if distribution is None:
        return None if prior.flat else rng.uniform(prior.lower, prior.upper, count)
    if distribution.name == "lkj" and isinstance(distribution.args[0], float):
        shape = distribution.args[0] + (parameter.shape[0] - 2) / 2
        return 2 * rng.beta(shape, shape, count) - 1
    if not distribution.numeric:
        return None
    law = distribution.frozen()
    if law.cdf(prior.lower) > 0.5:  # A bound far in the upper tail would round the CDF to one.
        return law.isf(rng.uniform(law.sf(prior.upper), law.sf(prior.lower), count))
    return law.ppf(rng.uniform(law.cdf(prior.lower), law.cdf(prior.upper), count))


def sample_vector(priors: Sequence[Assigned], count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Joint draws of each element; none unless they have a multivariate prior of data, without bounds."""
    distribution = priors[0].distribution if priors else None
    free = all(np.isinf(prior.lower) and np.isinf(prior.upper) for prior in priors)
    if not (isinstance(distribution, Multivariate) and distribution.known and free):
        return []
    return list(distribution.frozen().rvs(count, random_state=rng).reshape(count, -1).T)


def prior_name(slot: Slot, prior: Assigned) -> str:
    """brms's name for the draws of a prior, such as `prior_b` or `prior_sd_g__x`."""
    coef = slot.coef if slot.own_default or (prior.source and prior.source.coef) else ""
    owner = [part for part in (slot.dpar, slot.resp, slot.nlpar, coef) if part and part != "mu"]
    if slot.group:
        return "__".join(filter(None, [f"prior_{slot.class_}_{slot.group}", "_".join(owner)]))
    return "_".join(["prior", slot.class_, *owner])


def prior_draws(
    parameters: Iterable[Parameter], assigned: Mapping[Slot, Assigned], count: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Draws of each distinct proper prior."""
    draws: dict[str, np.ndarray] = {}
    for parameter in parameters:
        together = sample_vector([assigned[slot] for slot in parameter.slots], count, rng)
        for slot, values in zip(parameter.slots, together, strict=False):
            draws[prior_name(replace(slot, own_default=True), assigned[slot])] = values
        for slot in parameter.slots:
            name = prior_name(slot, assigned[slot])
            if name in draws:
                continue
            sampled = sample(assigned[slot], parameter, count, rng)
            if sampled is not None:
                draws[name] = sampled
    return draws
