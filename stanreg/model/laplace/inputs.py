"""The quantities that a likelihood reads in each row, each linear in the effects and the parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stanreg.core.parameter import Parameter
from stanreg.model.checked import CheckedModel
from stanreg.model.laplace.coordinates import RELATIVE_STEP, Coordinates
from stanreg.model.laplace.factors import Factor
from stanreg.priors.wholes import CORRELATION
from stanreg.terms.base import Effects
from stanreg.terms.gaussian_block import Curve
from stanreg.terms.predictor import Predictor

#: In place of a response's position, for the residual correlations.
ALL_RESPONSES = -1


@dataclass(frozen=True)
class Input:
    """`design @ (effects, natural values) + offset`."""

    #: The response's position, and the name under which its family or a curve reads it.
    response: int
    name: str
    design: Any
    offset: Any = 0.0
    #: The step of its differences.
    step: float = RELATIVE_STEP
    #: If it is the same in all rows, the coordinate that it is the natural value of.
    place: int | None = None
    #: The predictor that it is the linear part of, if any.
    predictor: Predictor | None = None
    #: That predictor's curves.
    curves: Sequence[Curve] = ()
    #: Only curves read it, and not the family.
    inner: bool = False
    #: It carries earlier rows' residuals forward.
    serial: bool = False


class Inputs:
    """Builds the sparse designs, whose columns are the factors' effects and then the natural values."""

    def __init__(self, model: CheckedModel, coordinates: Coordinates, factors: Sequence[Factor]) -> None:
        self._model = model
        self._coordinates = coordinates
        self._factors = factors
        # Slots with equal addresses can stand for different elements.
        self._place_of_slot = {
            id(slot): place
            for parameter, places in coordinates.places.items()
            for slot, place in zip(parameter.slots, places, strict=False)
        }

    def __iter__(self) -> Iterator[Input]:
        """Each predictor and threshold, then each number that all rows share."""
        model = self._model
        for position, response in enumerate(model.responses):
            for name, predictor in (response.predictors | response.nlpars).items():
                yield from self._of_predictor(position, name, predictor)
        for position, response in enumerate(model.responses):
            for name, parameter in response.scalars.items():
                yield from self._shared(position, name, parameter)
        for position, response in enumerate(model.responses):
            for name, parameter in response.wholes.sampled:
                yield from self._shared(position, name, parameter)
        for parameter in model.likelihood.parameters:
            if parameter.type == CORRELATION:
                yield from self._shared(ALL_RESPONSES, "", parameter)

    def _of_predictor(self, position: int, name: str, predictor: Predictor) -> Iterator[Input]:
        rows = self._model.rows
        summed: list[Effects] = []
        by_threshold: list[Effects] = []
        curves: list[Curve] = []
        for term in predictor.terms:
            if curve := term.curved_share(rows):
                curves.append(curve)
            else:
                (by_threshold if term.channel else summed).extend(term.effects(rows))
        # Coefficients under a joint prior are among the factors' effects.
        summed = [one for one in summed if all(id(slot) in self._place_of_slot for slot in one.slots)]
        design = self._design([(self._places(one), one.matrix) for one in summed], predictor)
        offset = sum(term.known_share(rows) for term in predictor.terms)
        step = RELATIVE_STEP * predictor.scope.spread
        yield Input(
            position, name, design, offset, step, None, predictor, curves, bool(predictor.scope.nlpar)
        )
        for curve in curves:
            for parameter in curve.parameters:
                for entry in self._shared(position, parameter.stan, parameter):
                    yield replace(entry, inner=True, serial=bool(curve.earlier))
            for key, others in curve.earlier.items():
                yield Input(
                    position, key, design[others], np.broadcast_to(offset, len(rows))[others], inner=True
                )
        for k in range(predictor.scope.family.threshold_count if by_threshold else 0):
            multipliers = [1 if one.by_threshold is None else one.by_threshold[k] for one in by_threshold]
            pairs = zip(by_threshold, multipliers, strict=True)
            design = self._design([(self._places(one), -one.matrix * times) for one, times in pairs if times])
            # A group of rows that lacks this threshold has it at infinity.
            yield Input(position, "thresholds", design, np.where(np.diff(design.indptr), 0, np.inf))

    def _shared(self, position: int, name: str, parameter: Parameter) -> Iterator[Input]:
        ones = np.ones((len(self._model.rows), 1))
        for place in self._coordinates.places[parameter]:
            yield Input(position, name, self._design([([place], ones)]), place=place)

    def _places(self, effects: Effects) -> list[int]:
        return [self._place_of_slot[id(slot)] for slot in effects.slots]

    def _design(
        self, columns: Sequence[tuple[Sequence[int], np.ndarray]], predictor: Predictor | None = None
    ) -> Any:
        """A predictor's effects, if one is given, beside some columns that each multiply the value at a place."""
        from scipy import sparse

        count = len(self._model.rows)
        parts = []
        for member in (member for factor in self._factors for member in factor.members):
            adds = predictor is not None and member.effect.scope is predictor.scope
            parts.append(sparse.csr_array(member.effect.design if adds else member.effect.design.shape))
        joined = sparse.csr_array(np.hstack([np.empty((count, 0)), *(matrix for _, matrix in columns)]))
        places = np.array([place for places, _ in columns for place in places], int)
        entries = joined.data, places[joined.indices], joined.indptr
        parts.append(sparse.csr_array(entries, (count, len(self._coordinates))))
        return sparse.hstack(parts, format="csr")
