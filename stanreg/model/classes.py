"""What tells a mixture's components apart: their form, their priors, an order, or nothing at all."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from stanreg.core.errors import FamilyError, PriorError
from stanreg.core.parameter import Parameter, Slot
from stanreg.engine.labels import Labels
from stanreg.model.mixture import MixtureResponse
from stanreg.priors.matching import Assigned
from stanreg.terms.group import Group
from stanreg.terms.population import Population
from stanreg.terms.predictor import Predictor

#: Where a prior is tried for symmetry about zero. Any few points without a pattern would do.
_TRIAL_POINTS = np.array([0.3, 1.1, 2.9])


def _parameters(predictor: Predictor) -> list[Parameter]:
    return [parameter for term in predictor.terms for parameter in term.parameters]


def _is_even(prior: Assigned) -> bool:
    """Whether a prior is the same for a value and for its negative."""
    if prior.lower != -prior.upper:
        return False
    if prior.distribution is None:
        return True
    if not prior.distribution.numeric:
        return False
    log_density = prior.distribution.log_density
    return np.allclose(log_density(_TRIAL_POINTS), log_density(-_TRIAL_POINTS))


def _shared_by_several(sets: Iterable[list[int]]) -> list[list[int]]:
    return [members for members in sets if len(members) > 1]


class Classes:
    """The symmetry of one mixture. Components are given by their positions.

    `own_code` says that the user's Stan code or a joint prior may treat them differently.
    """

    def __init__(self, response: MixtureResponse, assigned: Mapping[Slot, Assigned], own_code: bool) -> None:
        self.response = response
        self.family = response.family
        self._assigned = assigned
        self.count = len(self.family.components)
        predicted = response.predictors
        #: The predictor of each share that has one.
        self.logits = {k: predicted[name] for k, name in enumerate(self.family.shares) if name in predicted}
        #: The component against which shares are predicted.
        self.reference = None
        if self.logits and self.family.has_reference:
            self.reference = next(k for k in range(self.count) if k not in self.logits)

        by_description: dict[Hashable, list[int]] = {}
        if not own_code:
            for k in range(self.count):
                by_description.setdefault((self._form(k), self._share(k)), []).append(k)
        #: Sets of components that have the same form and priors.
        self.alike = _shared_by_several(by_description.values())
        # Independent priors on several logits change with their reference, so that class keeps its place.
        pinned = self.reference if self.count > 2 else None
        #: Sets of components that can trade places without changing the posterior.
        self.exchangeable = _shared_by_several([k for k in members if k != pinned] for members in self.alike)
        #: The components are in the order of their intercepts, as in brms.
        self.ordered = self._ordered()

    def predictors(self, k: int) -> list[Predictor]:
        """Those of one component, without its share's."""
        predictors = self.response.predictors
        return [predictors[dpar.name] for dpar in self.family.dpars_of(k) if dpar.name in predictors]

    def parameters(self, k: int) -> list[Parameter]:
        """Those of one component, without its share. Components that are alike list theirs in the same order."""
        scalars = self.response.scalars
        of_predictors = [
            parameter for predictor in self.predictors(k) for parameter in _parameters(predictor)
        ]
        return of_predictors + [
            scalars[dpar.name] for dpar in self.family.dpars_of(k) if dpar.name in scalars
        ]

    def share_parameters(self, k: int) -> list[Parameter]:
        return _parameters(self.logits[k]) if k in self.logits else []

    def _described(self, predictors: Sequence[Predictor], parameters: Sequence[Parameter]) -> Hashable:
        """A key that is equal for the same formulas and priors, unless those refer to something outside."""
        scopes = [predictor.scope for predictor in predictors]
        blocks = [term.block for predictor in predictors for term in predictor.terms_of(Group)]
        if any(coefficient.scope not in scopes for block in blocks for coefficient in block.coefficients):
            return object()  # Its effects are correlated with those of another predictor.

        stated = []
        for parameter in parameters:
            for prior in (self._assigned[slot] for slot in parameter.slots):
                arguments = tuple(prior.distribution.args) if prior.distribution else ()
                if not all(isinstance(argument, float) for argument in arguments):
                    return object()  # The prior names another variable.
                stated.append((prior.name, arguments, prior.lower, prior.upper))
        formulas = tuple(predictor.formula for predictor in predictors)
        return formulas, tuple(stated)

    def _form(self, k: int) -> Hashable:
        """A key that is equal for components with the same family, formulas and priors."""
        response = self.response
        component = self.family.components[k]
        options = {key: value for key, value in component.options.items() if not key.startswith("link")}
        family = (component.name, component.link, repr(options))
        dpars = tuple(
            (dpar.link, dpar.name in response.predictors, response.fixed.get(dpar.name))
            for dpar in self.family.dpars_of(k)
        )
        # A parameter that is set equal to another component's moves with neither.
        own = self.parameters(k)
        scalars = list(response.scalars.values())
        common = tuple(parameter for parameter in own if scalars.count(parameter) > own.count(parameter))
        # Which of its own are set equal to each other.
        repeats = tuple(own.index(parameter) for parameter in own)
        return family, dpars, common, repeats, self._described(self.predictors(k), own)

    def _share(self, k: int) -> Hashable:
        """A key that is equal for components whose shares have the same prior, value or formula."""
        response = self.response
        if "theta" in response.scalars:
            dirichlet = self._assigned[response.scalars["theta"].slots[0]].distribution
            if dirichlet is None:
                return None
            return dirichlet.args[k % len(dirichlet.args)]  # One number stands for all components.
        if not self.logits:
            return response.fixed[self.family.shares[k]]

        described = {j: self._described([logit], _parameters(logit)) for j, logit in self.logits.items()}
        if k in described:
            return described[k]
        # The reference is like the others only if the logits may as well be stated the other way round.
        first = next(iter(self.logits))
        if len(set(described.values())) == 1 and self._can_change_sign(self.logits[first]):
            return described[first]
        return None

    def _can_change_sign(self, logit: Predictor) -> bool:
        """Whether a predictor and its negative have the same prior."""
        if not all(type(term) in (Population, Group) for term in logit.terms):
            return False
        slots = [slot for parameter in logit.population.parameters for slot in parameter.slots]
        return all(_is_even(self._assigned[slot]) for slot in slots)

    @cached_property
    def populations(self) -> list[Population]:
        """The term that holds each component's intercept; none unless each has just one."""
        populations = []
        for k in range(self.count):
            main = [predictor for predictor in self.predictors(k) if predictor.scope.dpar.main]
            if len(main) != 1 or not main[0].population.intercept:
                return []
            populations.append(main[0].population)
        return populations

    @property
    def intercepts(self) -> list[Parameter]:
        return [population.intercept for population in self.populations if population.intercept]

    def _ordered(self) -> bool:
        """Whether the intercepts are ordered: on request, or by default if the components have one family."""
        priors = [self._assigned[intercept.slots[0]] for intercept in self.intercepts]
        bounded = any(
            prior.name == "constant" or np.isfinite([prior.lower, prior.upper]).any() for prior in priors
        )
        if self.family.order == "mu":
            if not self.populations:
                raise FamilyError(
                    "order='mu' needs one intercept in each component, which these lack. Leave order out: components "
                    "that are alike still come back in a stable order."
                )
            if bounded:
                raise PriorError(
                    "Ordered intercepts take no bounds and no constant(). Give mixture() order='none'."
                )
            return self.count > 1
        one_family = len({component.name for component in self.family.components}) == 1
        by_default = self.family.order is None and one_family and bool(self.populations)
        return by_default and not bounded and self.count > 1

    def constrained(self, generic: bool) -> bool:
        """Whether Stan keeps the intercepts in order. Where sorting the draws is the same, the sampler runs free."""
        return self.ordered and not (generic and self.exchangeable == [list(range(self.count))])

    def floors(self, generic: bool) -> dict[str, str]:
        """The intercept that each must exceed, by their names in Stan."""
        if not self.constrained(generic):
            return {}
        return {upper.stan: lower.stan for lower, upper in pairwise(self.intercepts)}

    def labels(self, generic: bool) -> list[Labels]:
        """For the search: the classes whose swaps give copies of a mode."""
        if self.constrained(generic):
            return []
        shares = self.response.scalars.get("theta")
        labels = []
        for members in self.alike:
            sampled = [
                [parameter.stan for parameter in self.parameters(k) if not parameter.derived] for k in members
            ]
            labels.append(Labels(sampled, shares.stan if shares else "", members))
        return labels
