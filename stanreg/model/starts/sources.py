"""Starts where each source of information alone would put a model.

Modes arise where sources disagree: the prior and the data, between groups and within them, the bulk and the
outliers, the penalty and the signal. So the search first fits the model with only one of them in force.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stanreg.model.checked import CheckedModel
from stanreg.model.starts.dispersed import dispersed_values
from stanreg.model.starts.elements import Elements
from stanreg.model.starts.least_squares import curve_fits, trimmed_fit
from stanreg.model.starts.one_mode import has_concave_likelihood

#: A variance component counts as zero at its usual value over this, and as unpenalised at its usual value times it.
_EXTREME_COMPONENT = 300
#: Any other scale is held at its usual value over this, and times it.
_EXTREME_SCALE = 20
#: Neither goes past this share of the way to an upper bound.
_NEAR_BOUND = 0.99
#: Past these numbers, components and priors are only tried together, and scales not at all.
_MOST_ALONE = 8
#: The dispersed starts of the first round and the second: where the likelihood is log-concave, where it is not, and
#: for curves and mixtures, whose modes have no source but their shape.
_CONCAVE_ROUNDS = (4, 16)
_USUAL_ROUNDS = (8, 32)
_WIDE_ROUNDS = (20, 60)


@dataclass(frozen=True, eq=False)
class Source:
    """A start, and the model that is fitted there before the real one is."""

    #: For each of the `Elements`; NaN leaves it at its usual value.
    values: np.ndarray
    #: The elements that stay at their values in that first fit, if any.
    held: np.ndarray | None = None
    #: The coefficients' priors are flat in it.
    flat: bool = False
    #: If it sets every variance component to an extreme: those that are unpenalised. The others are zero.
    unpenalised: np.ndarray | None = None


class Sources:
    """A model's starts. The second round is for a posterior in which those of the first did not all end alike."""

    def __init__(self, model: CheckedModel, elements: Elements) -> None:
        self._elements = elements
        self.concave = has_concave_likelihood(model)
        curved = any(response.syntax.nlpars for response in model.responses)
        self.dispersed_rounds = _USUAL_ROUNDS
        if curved or model.classes or model.stanvars:
            self.dispersed_rounds = _WIDE_ROUNDS
        elif self.concave and np.array_equal(elements.hyperparameter, elements.component):
            self.dispersed_rounds = _CONCAVE_ROUNDS
        self.dispersed = dispersed_values(model, elements, self.dispersed_rounds)
        #: Fits to the data that need no start of their own.
        self.quick_fits: list[np.ndarray] = []
        # A mixture's classes have their own starts, and without a likelihood the priors have nothing to disagree with.
        self._in_conflict = not model.classes and model.sample_prior != "only"
        if self._in_conflict and not self.concave and not (model.stanvars or model.latent):
            self.quick_fits = self._quick_fits(model)
        #: The values that a source leaves unset.
        self.usual = elements.usual
        if curved and self.quick_fits:
            self.usual = np.where(np.isnan(self.quick_fits[0]), self.usual, self.quick_fits[0])

    def _quick_fits(self, model: CheckedModel) -> list[np.ndarray]:
        fits: list[Any] = []
        for response in model.responses:
            if response.syntax.nlpars:
                fits += curve_fits(model, response, self._elements)
            elif response.family.link not in response.family.log_concave:
                fits.append(trimmed_fit(model, response, self._elements))
        return [fit for fit in fits if fit is not None]

    def components_together(self) -> list[Source]:
        """Every variance component at zero, and every one unpenalised."""
        component = self._elements.component
        if not (self._in_conflict and component.any()):
            return []
        return [self._components(np.zeros_like(component)), self._components(component)]

    def components_alone(self) -> list[Source]:
        """Each variance component unpenalised with the others at zero, and the reverse."""
        component = self._elements.component
        count = component.sum()
        if not (self._in_conflict and 1 < count <= _MOST_ALONE):
            return []
        alone = list(np.eye(len(component), dtype=bool)[component])
        all_but = [component & ~chosen for chosen in alone] if count > 2 else []
        return [self._components(unpenalised) for unpenalised in (*alone, *all_but)]

    def _components(self, unpenalised: np.ndarray) -> Source:
        component = self._elements.component
        factors = np.where(unpenalised, _EXTREME_COMPONENT, 1 / _EXTREME_COMPONENT)
        return Source(self._scaled(component, factors), held=component, unpenalised=unpenalised)

    def _scaled(self, chosen: np.ndarray, factors: Any) -> np.ndarray:
        """The chosen elements at some multiples of their usual distance from their lower bounds."""
        elements = self._elements
        lower = np.where(chosen, elements.lower, np.nan)
        return lower + np.minimum(factors * (elements.usual - lower), _NEAR_BOUND * (elements.upper - lower))

    def priors_together(self) -> list[Source]:
        """The data alone, and every coefficient that has a prior at that prior's centre."""
        elements = self._elements
        if not self._in_conflict:
            return []
        return [Source(elements.unset(), flat=True), *self._at_centres([self._with_priors()], flat=False)]

    def priors_alone(self) -> list[Source]:
        """Each coefficient at its prior's centre, with the others where the data alone put them."""
        with_priors = self._with_priors()
        if not (self._in_conflict and 1 < with_priors.sum() <= _MOST_ALONE):
            return []
        return self._at_centres(list(np.eye(len(with_priors), dtype=bool)[with_priors]), flat=True)

    def _with_priors(self) -> np.ndarray:
        numeric = [bool(prior.distribution and prior.distribution.numeric) for prior in self._elements.priors]
        return self._elements.coefficient & np.array(numeric, bool)

    def _at_centres(self, choices: list[np.ndarray], flat: bool) -> list[Source]:
        elements = self._elements
        centres = {
            slot: prior.distribution.centre
            for slot, prior, wanted in zip(elements.slots, elements.priors, self._with_priors(), strict=True)
            if wanted and prior.distribution
        }
        column = elements.by_slot(centres)
        # A centre on a bound gives way to a value just inside it.
        column = np.where(np.isnan(column), elements.usual, column)
        return [Source(np.where(held, column, np.nan), held, flat) for held in choices if held.any()]

    def scales_alone(self) -> list[Source]:
        """Each other scale or shape held low and held high, and the quick fits.

        With little noise, the most precise rows or the densest of them decide. A short length scale frees a process.
        """
        elements = self._elements
        scales = elements.positive & ~elements.component
        if self.concave:
            scales &= elements.hyperparameter
        sources = [Source(values) for values in self.quick_fits]
        if not self._in_conflict or scales.sum() > _MOST_ALONE:
            return sources
        for chosen in np.eye(len(scales), dtype=bool)[scales]:
            for factor in (1 / _EXTREME_SCALE, _EXTREME_SCALE):
                sources.append(Source(self._scaled(chosen, factor), held=chosen))
        return sources
