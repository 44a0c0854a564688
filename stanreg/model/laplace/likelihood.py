"""A model's log likelihood as a function of its effects, factor after factor, and then of its natural values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanreg.model.checked import CheckedModel
from stanreg.model.laplace.chunk import Chunk
from stanreg.model.laplace.coordinates import RELATIVE_STEP, Coordinates
from stanreg.model.laplace.factors import Factor
from stanreg.model.laplace.inputs import Input, Inputs

#: About the number of second derivatives that one chunk holds, and the fewest observations that it has.
_CHUNK = 400_000
_FEWEST_OBSERVATIONS = 200
#: Where the noise of a kinked density is not one number, its differences span this share of the response's spread.
_KINK_SPAN = 0.3


class Likelihood:
    """Every method takes points as columns, and averages over them unless it says otherwise."""

    def __init__(self, model: CheckedModel, coordinates: Coordinates, factors: Sequence[Factor]) -> None:
        self._model = model
        self._coordinates = coordinates
        self._inputs = list(Inputs(model, coordinates, factors))
        #: The coordinates of the parameters that the family reads as the same in every row.
        self.shared = [entry.place for entry in self._inputs if entry.place is not None and not entry.inner]
        #: The coordinates of the autoregressive coefficients.
        self.serial = [entry.place for entry in self._inputs if entry.serial and entry.place is not None]
        #: Those two kinds, and the bounded ones in curves: a normal spread around them could leave their range.
        self.not_spread = [
            entry.place
            for entry in self._inputs
            if entry.place is not None
            and (not entry.inner or entry.serial or coordinates.bounded[entry.place])
        ]
        #: The inputs that say how the response scatters, or is otherwise shaped, around its main predictors.
        self._dispersions = [k for k, entry in enumerate(self._inputs) if self._is_dispersion(entry)]
        self.dispersed = bool(self._dispersions)
        self._chunks = self._in_chunks()

    def _is_dispersion(self, entry: Input) -> bool:
        if entry.inner:
            return entry.serial or entry.predictor is not None
        if entry.predictor:
            return not entry.predictor.scope.dpar.main
        return entry.place is not None and bool(self._coordinates.bounds.one_sided[entry.place])

    def _in_chunks(self) -> list[Chunk]:
        model = self._model
        frame = model.rows.frame
        data = [(response.encoded(frame), response.known(frame)) for response in model.responses]
        units = pd.factorize(frame[model.unit])[0] if model.unit else np.arange(len(frame))
        order = np.argsort(units, kind="stable")
        varying = sum(entry.place is None for entry in self._inputs)
        layers = np.bincount(units).max() * varying + len(self._inputs) - varying + 1
        size = max(_FEWEST_OBSERVATIONS, _CHUNK // layers**2)
        cuts = np.searchsorted(units[order], np.arange(size, units.max() + 1, size))
        return [Chunk(model, self._inputs, data, rows, units[rows]) for rows in np.split(order, cuts)]

    def value(self, points: np.ndarray) -> float:
        return float(sum(chunk.value(points) for chunk in self._chunks))

    def linearised(self, points: np.ndarray, point: np.ndarray) -> tuple[float, np.ndarray, Any]:
        """The value, the gradient and the information. `point` has the parameters' coordinates."""
        steps = self._steps(point)
        first, *others = self._chunks
        value, gradient, information = first.linearised(points, steps)
        for chunk in others:
            more = chunk.linearised(points, steps)
            value += more[0]
            gradient = gradient + more[1]
            information = information + more[2]
        return value, gradient, information

    def dispersion_gradients(self, points: np.ndarray, point: np.ndarray) -> np.ndarray:
        """For each point, the part of the gradient that comes through the dispersions."""
        steps = self._steps(point)
        return sum((chunk.gradients(points, steps, self._dispersions) for chunk in self._chunks), np.zeros(1))

    def _steps(self, point: np.ndarray) -> np.ndarray:
        """The step of each input's differences."""
        coordinates = self._coordinates
        spreads = np.abs(coordinates.slopes(point)) * coordinates.scale
        steps = []
        for entry in self._inputs:
            response = self._model.responses[entry.response]
            if entry.place is not None:
                steps.append(entry.step * (spreads[entry.place] or RELATIVE_STEP))
            elif response.family.kinked and entry.name == "mu":  # Only a wide step sees the curvature.
                span = _KINK_SPAN * response.spread
                if "sigma" in response.scalars:
                    span = float(coordinates.values(point)[response.scalars["sigma"].stan])
                steps.append(max(entry.step, span))
            else:
                steps.append(entry.step)
        return np.array(steps)
