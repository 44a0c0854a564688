"""The parameters that have priors of their own: all but the latent effects."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from stanreg.core.draws import Draws
from stanreg.core.errors import DataError, PriorError, listing
from stanreg.core.parameter import Parameter
from stanreg.model.checked import CheckedModel
from stanreg.posterior.density.priors import Lookup, factor, refuse
from stanreg.posterior.density.restatements import Intercepts, Stated, restatements, shrinkage
from stanreg.posterior.relevelling import relevelled_draws


def as_sampled(model: CheckedModel, draws: Draws) -> tuple[CheckedModel, Draws]:
    """The model that has the priors, and the draws under its names."""
    if model.original and all(model.original.responses[0].family.logit_names):
        refuse("its priors are on each category's own effects, and the draws hold only their differences")
    if model.original:
        return model.original, relevelled_draws(draws, model, model.original)
    return model, draws


class Parameters:
    """The parameters' priors, and the maps between their public draws and unconstrained coordinates."""

    def __init__(self, model: CheckedModel) -> None:
        if any(one.block in ("parameters", "tparameters", "model") for one in model.stanvars):
            refuse("its stanvars add parameters or statements to the model. Use loo() or kfold()")
        joint = [shrinkage(prior) for prior in model.joint_priors]
        covered = {one for prior in model.joint_priors for one in prior.covered}
        own = [one for one in model.parameters if one.slots and not one.derived and one not in covered]
        self.model, self.covered = model, covered
        self.restatements = [*restatements(model), *joint]
        self.factors = [factor(one, [model.assigned[slot] for slot in one.slots]) for one in own]
        self.factors += [one for prior in joint for one in prior.factors]
        self.named = [one for one in own if one.names]
        hidden = {one for restated in self.restatements for one in restated.hidden}
        if unknown := [one.stan for one in own if not one.names and one not in hidden]:
            refuse(f"the draws do not determine {listing(unknown)}")
        self.size = sum(one.constraint.size for one in self.factors)

    def stated(self, draws: Draws) -> Stated:
        """The values on which the priors are stated."""
        stated = {one.stan: draws.take(one.names) for one in self.named}
        for restated in self.restatements:
            stated.update(zip((one.stan for one in restated.hidden), restated.recovered(draws), strict=True))
        return stated

    def lookup(self, stated: Stated) -> Lookup:
        data = {one.name: one.x for one in self.model.stanvars if one.x is not None}
        numbers: dict[str, Any] = {
            name: x[:, None] if x.ndim else x for name, x in data.items() if x.ndim < 2
        }
        known = {name: x for response in self.model.responses for name, x in response.prior_numbers.items()}
        return ({"pi": math.pi} | known | numbers | stated).__getitem__

    def lprior(self, draws: Draws) -> np.ndarray:
        stated = self.stated(draws)
        lookup, counted = self.lookup(stated), (one for one in self.factors if one.in_lprior)
        with np.errstate(all="ignore"):
            densities = (one.log_density(stated[one.parameter.stan], lookup) for one in counted)
            return sum(densities, np.zeros(len(draws)))

    def free(self, draws: Draws) -> np.ndarray:
        """Coordinates x draws."""
        stated = self.stated(draws)
        parts = (one.constraint.free(stated[one.parameter.stan]) for one in self.factors)
        return np.vstack([np.empty((0, len(draws))), *parts])

    def constrained(self, free: np.ndarray, normalised: bool) -> tuple[Stated, np.ndarray]:
        """The stated values, and the log prior density of their coordinates."""
        stated, density, start = {}, np.zeros(free.shape[1]), 0
        for one in self.factors:
            unconstrained = free[start:][: one.constraint.size]
            stated[one.parameter.stan], jacobian = one.constraint.constrained(unconstrained)
            density, start = density + jacobian, start + one.constraint.size
        lookup = self.lookup(stated)
        for one in self.factors:
            density += one.log_density(stated[one.parameter.stan], lookup)
            density += one.log_constant(lookup) if normalised else 0
        return stated, density

    def published(self, stated: Stated, shifted: bool) -> Iterable[tuple[Parameter, np.ndarray]]:
        """The public values of the intercepts if `shifted`, and otherwise of all other parameters.

        Intercepts come separately because they may depend on slopes that are latent effects.
        """
        if not shifted:
            yield from ((one, stated[one.stan]) for one in self.named)
        for restated in self.restatements:
            if isinstance(restated, Intercepts) == shifted:
                yield from zip(restated.public, restated.published(stated), strict=True)


def lprior(model: CheckedModel, draws: Draws) -> np.ndarray:
    """Each draw's log prior density as brms defines it: without Jacobians, and without the latent effects."""
    model, draws = as_sampled(model, draws)
    return Parameters(model).lprior(draws)


def lprior_if_known(model: CheckedModel, draws: Draws) -> np.ndarray | None:
    """`lprior`; None if the priors are the user's Stan code, or if supplied draws lack a parameter."""
    try:
        return lprior(model, draws)
    except (PriorError, DataError):
        return None
