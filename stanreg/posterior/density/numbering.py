"""A mixture's draws cover one numbering of its classes, so its density is confined to that numbering too."""

import math
from collections.abc import Mapping

import numpy as np

from stanreg.core.draws import Draws
from stanreg.core.errors import ArgumentError
from stanreg.core.parameter import Parameter, Slot
from stanreg.model.classes import Classes
from stanreg.posterior.density.priors import Elements, Lookup
from stanreg.posterior.relabelling import clearly_apart, in_order
from stanreg.priors.matching import Assigned


class Numbering:
    """The factor of the prior that one mixture's order adds."""

    def __init__(self, classes: Classes, assigned: Mapping[Slot, Assigned], draws: Draws) -> None:
        self.classes = classes
        self._assigned = assigned
        self._constrained = classes.constrained(generic=True)
        sets = [list(range(classes.count))] if self._constrained else classes.exchangeable
        #: The sets of classes that are in the order of their intercepts.
        self.sorted = [members for members in sets if in_order(classes, members, draws).all()]
        # Classes that lie far apart stay in their places without a rule.
        stay_in_place = all(
            members in self.sorted or clearly_apart(classes, members, draws) for members in sets
        )
        self._mass_is_known = stay_in_place and (self._constrained or classes.alike == classes.exchangeable)

    def log_density(self, draws: Draws) -> np.ndarray:
        """Zero for draws in this numbering, and minus infinity for others."""
        inside = np.all([in_order(self.classes, members, draws) for members in self.sorted], axis=0)
        return np.where(inside, 0.0, -np.inf)

    def log_constant(self, lookup: Lookup) -> float:
        """Minus the log of the prior's mass in this numbering."""
        if not self._mass_is_known:
            raise ArgumentError(
                "The draws cover an unknown share of the ways to number this mixture's classes, so they give no "
                "marginal likelihood. Refit with order='mu' if the classes have intercepts, or compare with loo()."
            )
        if not self._constrained:
            return sum(math.lgamma(len(members) + 1) for members in self.classes.exchangeable)
        priors = [self._assigned[intercept.slots[0]] for intercept in self.classes.intercepts]
        return Elements(Parameter("Intercept", "ordered"), priors, in_lprior=False).log_constant(lookup)
