"""A model's Laplace approximation: whether it has one, its modes, and a normal stand-in centred on each."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from stanreg.core.cores import one_blas_thread
from stanreg.engine.modes import NoModeError, Search, find_modes
from stanreg.model.checked import CheckedModel
from stanreg.model.laplace.climber import LaplaceClimber
from stanreg.model.laplace.hazard import has_smooth_hazard
from stanreg.model.laplace.newton import FAILURES, Estimate, steps
from stanreg.model.laplace.problem import Problem
from stanreg.model.laplace.ridge import Ridge, follow_ridge, held_at, ridge_place
from stanreg.model.starts.elements import Elements
from stanreg.model.starts.sources import Source, Sources
from stanreg.model.structure import Structure, structure_of
from stanreg.priors.wholes import SIMPLEX

#: Past these the approximation, or the program that it tunes, would cost more than it saves.
MOST_CORRELATED = 12
MOST_FACTORS = 12
MOST_PARAMETERS = 1000
#: It holds a second derivative for each pair of an observation's rows, of thresholds, and of the elements of a
#: family's own simplexes and correlation matrices.
MOST_ROWS_AN_OBSERVATION = 30
MOST_THRESHOLDS = 40
MOST_SHARED_ELEMENTS = 10
#: Only a later factor of this many effects has matrices that repay threads. Smaller products gain nothing from
#: them, and take ten times as long when other work holds the cores.
_THREADED_SIZE = 500
#: Centring stops after so many averaged steps, or at one of under so many standard deviations.
_CENTRING_STEPS = 20
_CENTRED = 0.25
#: The variance that is added along the way from the mode to the mean, in units of that way's squared length. It
#: rises by the first number for each unit that a log scale shifts, up to the second; the third damps a short way.
#: All three were tuned on mixed logits and binary panels.
_RIDGE_BY_SHIFT = 16
_LONGEST_RIDGE = 8
_RIDGE_DAMPING = 20


@dataclass(frozen=True)
class StandIn:
    """The normal distribution that stands in for one mode. With a `ridge`, that is given its parameter."""

    estimate: Estimate
    ridge: Ridge | None = None


@dataclass(frozen=True)
class Approximation:
    problem: Problem
    #: The detail of each mode's peak is its `Estimate`.
    search: Search

    @property
    def can_standardise(self) -> bool:
        return all(block.can_be_standardised for block in self.problem.structure.blocks)

    @cached_property
    @np.errstate(all="ignore")
    def centred(self) -> list[StandIn]:
        """For each mode that matters, the stand-in that is centred on its mean. All have a ridge, or none."""
        problem = self.problem
        modes = [mode.peak.detail for mode in self.search.that_matter]
        with suppress(*FAILURES):
            if (place := ridge_place(problem, modes[0])) is not None:
                held = held_at(problem, place)
                ridges = [follow_ridge(problem, mode, place) for mode in modes]
                return [StandIn(_centred(problem, estimate, held), ridge) for ridge, estimate in ridges]
        return [StandIn(_centred(problem, mode)) for mode in modes]


@np.errstate(all="ignore")
def approximate(model: CheckedModel) -> Approximation | None:
    """None if the model is not of a kind or size that it serves, or if no start leads to a mode."""
    structure = None if model.sample_prior == "only" else structure_of(model)
    if structure is None or not _is_needed(model, structure) or not _is_affordable(model, structure):
        return None
    try:
        problem = Problem(model, structure)
        sds = [block.sd for block in structure.blocks]
        elements = Elements(model, list(problem.coordinates.places), sds, problem.assigned)
        sources = Sources(model, elements)
        with one_blas_thread(
            max((factor.size for factor in problem.factors[1:]), default=0) < _THREADED_SIZE
        ):
            search = find_modes(LaplaceClimber(problem, elements, sources), _rounds(elements, sources))
    except (*FAILURES, NoModeError):
        return None
    return Approximation(problem, search)


def _is_needed(model: CheckedModel, structure: Structure) -> bool:
    """Whether there are effects, a variance beside known errors, or a baseline hazard beside an intercept."""
    if any("se" in response.additions and "sigma" in response.scalars for response in model.responses):
        return True
    wholes = [parameter for response in model.responses for parameter in response.wholes.parameters]
    simplex = any(parameter.type == SIMPLEX for parameter in wholes)
    return bool(structure.blocks) or simplex or has_smooth_hazard(model)


def _is_affordable(model: CheckedModel, structure: Structure) -> bool:
    blocks = structure.blocks
    correlated = [len(block.effects) for block in blocks if block.correlations in model.parameters]
    factors = {block.levels or block for block in blocks}
    shared = sum(one.shape[0] for response in model.responses for _, one in response.wholes.sampled)
    rows_an_observation = model.rows.frame[model.unit].value_counts().max() if model.unit else 1
    return (
        len(factors) <= MOST_FACTORS
        and max(correlated, default=0) <= MOST_CORRELATED
        and (shared <= MOST_SHARED_ELEMENTS or (has_smooth_hazard(model) and not structure.curved))
        and all(response.family.threshold_count <= MOST_THRESHOLDS for response in model.responses)
        and sum(len(parameter.slots) for parameter in model.parameters) <= MOST_PARAMETERS
        and rows_an_observation <= MOST_ROWS_AN_OBSERVATION
    )


def _rounds(elements: Elements, sources: Sources) -> list[list[Source]]:
    dispersed = sources.dispersed
    if sources.concave and not elements.informed.any():
        # Given its scales such a model has one mode, so its coefficients start where the pooled fit has them.
        dispersed = np.where(elements.hyperparameter, dispersed, np.nan)
    first = [*sources.components_together(), *sources.components_alone(), *sources.scales_alone()]
    # The default priors follow the data, so only the user's can disagree with them by more than a component explains.
    if elements.informed.any():
        first += sources.priors_together()
    split = sources.dispersed_rounds[0]
    return [
        [*first, *map(Source, dispersed[:split])],
        [*sources.priors_alone(), *map(Source, dispersed[split:])],
    ]


def _centred(problem: Problem, mode: Estimate, held: np.ndarray | None = None) -> Estimate:
    """The same mode, centred on the posterior's mean, as far as its spread reaches no impossible values."""
    estimate = mode
    with suppress(*FAILURES):
        for turn, estimate in enumerate(
            islice(steps(problem, mode.position, held, around=mode), _CENTRING_STEPS)
        ):
            if turn and estimate.change < _CENTRED:
                break
    if any(response.nlpars for response in problem.model.responses):
        # The mode overstates a factor on utility, since each level's effects then fit their rows. That is no ridge.
        return estimate
    # Where a level's rows say little, larger scales go with larger coefficients, along a ridge that no normal
    # likelihood has. The way from the mode to the mean runs along it, and is the longer the flatter it is.
    shift = estimate.position.point - mode.position.point
    distance = shift @ np.linalg.solve(estimate.covariance, shift)
    flatness = min(_LONGEST_RIDGE, _RIDGE_BY_SHIFT * np.abs(shift[problem.scales]).max(initial=0))
    covariance = estimate.covariance + flatness * np.outer(shift, shift) / (distance + _RIDGE_DAMPING)
    return replace(estimate, covariance=covariance, shift=shift)
