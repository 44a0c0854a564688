"""The parameters that have priors of their own: all but the latent effects."""

import math
from collections.abc import Collection, Iterator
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
    if not model.original:
        return model, draws
    if all(model.original.responses[0].family.logit_names):
        refuse("its priors are on each category's own effects, and the draws hold only their differences")
    return model.original, relevelled_draws(draws, model, model.original)


class Parameters:
    """The parameters' priors, and the maps between their public draws and unconstrained coordinates."""

    def __init__(self, model: CheckedModel) -> None:
        if any(stanvar.block in ("parameters", "tparameters", "model") for stanvar in model.stanvars):
            refuse("its stanvars add parameters or statements to the model. Use loo() or kfold()")
        self.model = model
        shrinkages = [
            shrinkage(prior, model.assigned[prior.covered[0].slots[0]].source) for prior in model.joint_priors
        ]
        self.restatements = [*restatements(model), *shrinkages]
        #: The coefficients that a shrinkage prior makes latent effects.
        self.covered = {parameter for prior in model.joint_priors for parameter in prior.covered}
        with_priors = [
            parameter
            for parameter in model.parameters
            if parameter.slots and not parameter.derived and parameter not in self.covered
        ]
        self.factors = [
            factor(parameter, [model.assigned[slot] for slot in parameter.slots]) for parameter in with_priors
        ]
        for scales in shrinkages:
            self.factors += scales.factors
        #: The parameters that the draws hold as they are.
        self.named = [parameter for parameter in with_priors if parameter.names]
        self.size = sum(prior.constraint.size for prior in self.factors)

        determined = {parameter for restatement in self.restatements for parameter in restatement.hidden}
        determined.update(self.named)
        if unknown := [parameter.stan for parameter in with_priors if parameter not in determined]:
            refuse(f"the draws do not determine {listing(unknown)}")

    def stated(self, draws: Draws) -> Stated:
        """The values on which the priors are stated."""
        stated = {parameter.stan: draws.take(parameter.names) for parameter in self.named}
        for restatement in self.restatements:
            for parameter, values in zip(restatement.hidden, restatement.recovered(draws), strict=True):
                stated[parameter.stan] = values
        return stated

    def lookup(self, stated: Stated) -> Lookup:
        """The function that gives the value of each name that a prior's arguments may use."""
        variables: dict[str, Any] = {"pi": math.pi}
        for response in self.model.responses:
            variables |= response.prior_numbers
        for stanvar in self.model.stanvars:
            if stanvar.x is not None and stanvar.x.ndim < 2:
                # A vector runs along the elements, and is the same in every draw.
                variables[stanvar.name] = stanvar.x[:, None] if stanvar.x.ndim else stanvar.x
        return (variables | stated).__getitem__

    def lprior(self, draws: Draws, tags: Collection[str] | None = None) -> np.ndarray:
        """Each draw's log density under the priors that `lprior` counts, or under those of them with these tags."""
        stated = self.stated(draws)
        lookup = self.lookup(stated)
        total = np.zeros(len(draws))
        with np.errstate(all="ignore"):
            for prior in self.factors:
                places = [k for k, element in enumerate(prior.priors) if tags is None or element.tag in tags]
                if not (prior.in_lprior and places):
                    continue
                values = stated[prior.parameter.stan]
                if len(places) == len(prior.priors):
                    total += prior.log_density(values, lookup)
                else:
                    tagged = factor(prior.parameter, [prior.priors[k] for k in places])
                    total += tagged.log_density(values[places], lookup)
        return total

    def free(self, draws: Draws) -> np.ndarray:
        """Coordinates x draws."""
        stated = self.stated(draws)
        coordinates = [prior.constraint.free(stated[prior.parameter.stan]) for prior in self.factors]
        return np.vstack([np.empty((0, len(draws))), *coordinates])

    def constrained(self, free: np.ndarray, normalised: bool) -> tuple[Stated, np.ndarray]:
        """The stated values, and the log prior density of their coordinates."""
        stated = {}
        density = np.zeros(free.shape[1])
        start = 0
        for prior in self.factors:
            end = start + prior.constraint.size
            stated[prior.parameter.stan], log_jacobian = prior.constraint.constrained(free[start:end])
            density += log_jacobian
            start = end
        lookup = self.lookup(stated)
        for prior in self.factors:
            density += prior.log_density(stated[prior.parameter.stan], lookup)
            if normalised:
                density += prior.log_constant(lookup)
        return stated, density

    def public_values(self, stated: Stated) -> Iterator[tuple[Parameter, np.ndarray]]:
        """Each public parameter with its values, except the intercepts and thresholds."""
        for parameter in self.named:
            yield parameter, stated[parameter.stan]
        for restatement in self.restatements:
            if not isinstance(restatement, Intercepts):
                yield from zip(restatement.public, restatement.published(stated), strict=True)

    def public_intercepts(self, stated: Stated) -> Iterator[tuple[Parameter, np.ndarray]]:
        """The public intercepts and thresholds with their values. `stated` must hold all slopes."""
        for restatement in self.restatements:
            if isinstance(restatement, Intercepts):
                yield from zip(restatement.public, restatement.published(stated), strict=True)


def lprior(model: CheckedModel, draws: Draws, tags: Collection[str] | None = None) -> np.ndarray:
    """Each draw's log prior density as brms defines it: without Jacobians, and without the latent effects."""
    model, draws = as_sampled(model, draws)
    return Parameters(model).lprior(draws, tags)


def tags_of(model: CheckedModel) -> list[str]:
    """The tags of the priors that are in use."""
    return sorted({prior.tag for prior in model.assigned.values()} - {""})


def lprior_columns(model: CheckedModel) -> dict[str, list[str] | None]:
    """`lprior` and each `lprior_<tag>`, with the tags that it counts."""
    return {"lprior": None, **{f"lprior_{tag}": [tag] for tag in tags_of(model)}}


def known_lpriors(model: CheckedModel, draws: Draws) -> dict[str, np.ndarray]:
    """Each of `lprior_columns`; none if the priors are the user's Stan code, or supplied draws lack a parameter."""
    try:
        return {name: lprior(model, draws, tags) for name, tags in lprior_columns(model).items()}
    except (PriorError, DataError):
        return {}
