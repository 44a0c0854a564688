"""What tells a mixture's components apart: their form, their priors, an order, or nothing at all."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from stanreg.core.errors import FamilyError, PriorError
from stanreg.core.parameter import Parameter, Slot
from stanreg.engine.labels import Labels
from stanreg.model.mixture import MixtureResponse
from stanreg.priors.matching import Assigned
from stanreg.terms.group import Group
from stanreg.terms.offset import Offset
from stanreg.terms.population import Population
from stanreg.terms.predictor import Predictor


def _parameters(predictor: Predictor) -> list[Parameter]:
    return [parameter for term in predictor.terms for parameter in term.parameters]


def _is_even(prior: Assigned) -> bool:
    """Whether a prior is the same for a value and for its negative."""
    law, points = prior.distribution, np.array([0.3, 1.1, 2.9])
    if prior.lower != -prior.upper or law is None:
        return prior.lower == -prior.upper
    return law.numeric and np.allclose(law.frozen().logpdf(points), law.frozen().logpdf(-points))


class Classes:
    """The symmetry of one mixture. Components are given by their positions.

    `own_code` says that the user's Stan code or a joint prior may treat them differently.
    """

    def __init__(self, response: MixtureResponse, assigned: Mapping[Slot, Assigned], own_code: bool) -> None:
        self.response, self.family, self._assigned = response, response.family, assigned
        self.count = count = len(self.family.components)
        predicted = response.predictors
        #: The predictor of each share that has one.
        self.logits = {k: predicted[name] for k, name in enumerate(self.family.shares) if name in predicted}
        #: The component against which shares are predicted.
        self.reference = next(k for k in range(count) if k not in self.logits) if self.logits else None
        found: dict[Hashable, list[int]] = {}
        for k in range(count):
            found.setdefault(k if own_code else (self._form(k), self._share(k)), []).append(k)
        #: Sets of components that have the same form and priors.
        self.alike = [members for members in found.values() if len(members) > 1]
        # Independent priors on several logits change with their reference, so that class keeps its place.
        movable = ([k for k in members if count == 2 or k != self.reference] for members in self.alike)
        #: Sets of components that can trade places without changing the posterior.
        self.exchangeable = [members for members in movable if len(members) > 1]
        #: The components are in the order of their intercepts, as in brms.
        self.ordered = self._ordered()

    def predictors(self, k: int) -> list[Predictor]:
        """Those of one component, without its share's."""
        own = self.response.predictors
        return [own[dpar.name] for dpar in self.family.dpars_of(k) if dpar.name in own]

    def parameters(self, k: int) -> list[Parameter]:
        """Those of one component, without its share. Components that are alike list theirs alike."""
        scalars = self.response.scalars
        found = [parameter for predictor in self.predictors(k) for parameter in _parameters(predictor)]
        return found + [scalars[dpar.name] for dpar in self.family.dpars_of(k) if dpar.name in scalars]

    def share_parameters(self, k: int) -> list[Parameter]:
        return _parameters(self.logits[k]) if k in self.logits else []

    def _described(self, predictors: Sequence[Predictor], parameters: Sequence[Parameter]) -> Hashable:
        """Equal for the same formulas and priors, unless those refer to something outside."""
        scopes = [predictor.scope for predictor in predictors]
        blocks = [term.block for predictor in predictors for term in predictor.terms_of(Group)]
        priors = [self._assigned[slot] for parameter in parameters for slot in parameter.slots]
        laws = [prior.distribution for prior in priors if prior.distribution]
        if any(one.scope not in scopes for block in blocks for one in block.coefficients) or not all(
            isinstance(argument, float) for law in laws for argument in law.args
        ):
            return object()
        stated = (
            (one.name, one.distribution and tuple(one.distribution.args), one.lower, one.upper)
            for one in priors
        )
        return tuple(predictor.formula for predictor in predictors), tuple(stated)

    def _form(self, k: int) -> Hashable:
        response, dpars = self.response, self.family.dpars_of(k)
        roles = tuple(
            (one.link, one.name in response.predictors, response.fixed.get(one.name)) for one in dpars
        )
        component = self.family.components[k]
        options = {key: value for key, value in component.options.items() if not key.startswith("link")}
        kind = component.name, component.link, repr(options)
        # A parameter that is set equal to another component's moves with neither.
        scalars = list(response.scalars.values())
        common = tuple(one for one in self.parameters(k) if scalars.count(one) > 1)
        return kind, roles, common, self._described(self.predictors(k), self.parameters(k))

    def _share(self, k: int) -> Hashable:
        response = self.response
        if "theta" in response.scalars:
            law = self._assigned[response.scalars["theta"].slots[0]].distribution
            return law and law.args[k % len(law.args)]
        if not self.logits:
            return response.fixed[self.family.shares[k]]
        described = {j: self._described([one], _parameters(one)) for j, one in self.logits.items()}
        if k in described:
            return described[k]
        # The reference can give up its place only if the logits may as well be stated the other way round.
        first = next(iter(self.logits.values()))
        plain = all(type(term) in (Population, Group) for term in first.terms) and not first.terms_of(Offset)
        slots = (slot for parameter in first.population.parameters for slot in parameter.slots)
        even = plain and all(_is_even(self._assigned[slot]) for slot in slots)
        return next(iter(described.values())) if even and len(set(described.values())) == 1 else None

    @cached_property
    def populations(self) -> list[Population]:
        """The term that holds each component's intercept; none unless each has just one."""
        mains = [[one for one in self.predictors(k) if one.scope.dpar.main] for k in range(self.count)]
        found = [own[0].population for own in mains if len(own) == 1 and own[0].population.intercept]
        return found if len(found) == self.count else []

    @property
    def intercepts(self) -> list[Parameter]:
        return [one.intercept for one in self.populations if one.intercept]

    def _ordered(self) -> bool:
        order = self.family.order
        if order == "mu" and not self.populations:
            raise FamilyError(
                "order='mu' needs one intercept in each component, which these lack. Leave order out: components "
                "that are alike still come back in a stable order."
            )
        one_family = len({one.name for one in self.family.components}) == 1
        ordered = order == "mu" or (order is None and one_family and bool(self.populations))
        priors = [self._assigned[one.slots[0]] for one in self.intercepts]
        bounded = any(one.name == "constant" or np.isfinite([one.lower, one.upper]).any() for one in priors)
        if order == "mu" and bounded:
            raise PriorError(
                "Ordered intercepts take no bounds and no constant(). Give mixture() order='none'."
            )
        return ordered and not bounded and self.count > 1

    def constrained(self, generic: bool) -> bool:
        """Whether Stan keeps the intercepts in order. Where sorting the draws is the same, the sampler runs free."""
        return self.ordered and not (generic and self.exchangeable == [list(range(self.count))])

    def floors(self, generic: bool) -> dict[str, str]:
        """The intercept that each must exceed, by their names in Stan."""
        pairs = pairwise(self.intercepts if self.constrained(generic) else ())
        return {upper.stan: lower.stan for lower, upper in pairs}

    def labels(self, generic: bool) -> list[Labels]:
        """For the search: the classes whose swaps give copies of a mode."""
        simplex = self.response.scalars.get("theta")
        return [
            Labels(
                [[one.stan for one in self.parameters(k) if not one.derived] for k in members],
                simplex.stan if simplex else "",
                members,
            )
            for members in (() if self.constrained(generic) else self.alike)
        ]
