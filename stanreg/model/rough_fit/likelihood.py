"""The log likelihood and its derivatives in all effects and parameters, by the chain rule from the families'."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.families.values import Values
from stanreg.model.checked import CheckedModel
from stanreg.model.rough_fit.coordinates import CORRELATION, Coordinates, public_values
from stanreg.model.rough_fit.factors import Factor
from stanreg.terms.offset import Offset
from stanreg.terms.predictor import Predictor

#: About the number of second derivatives that one chunk of rows holds.
_CHUNK = 400_000
_STEP = 1e-3


@dataclass(frozen=True)
class Input:
    """A quantity that a likelihood reads in each row: `design @ (effects, parameters) + offset`."""

    #: The response's position, or -1 for a residual correlation; and the name that its family reads.
    response: int
    name: str
    design: Any
    offset: Any = 0.0
    #: The step of its differences. For one that is the same in all rows, the element that it is.
    step: float = _STEP
    element: int | None = None


def inputs_of(model: CheckedModel, coordinates: Coordinates, factors: Sequence[Factor]) -> Iterator[Input]:
    """Each predictor and threshold, then each parameter that is one number."""
    from scipy import sparse

    count = len(model.rows)
    element = {
        id(slot): place
        for parameter, places in coordinates.places.items()
        for slot, place in zip(parameter.slots, places, strict=False)
    }

    def design(
        columns: Sequence[tuple[Sequence[int], np.ndarray]], predictor: Predictor | None = None
    ) -> Any:
        parts = [
            one.design if predictor and one.scope is predictor.scope else sparse.csr_array(one.design.shape)
            for factor in factors
            for one in factor.effects
        ]
        own = sparse.csr_array(np.hstack([np.empty((count, 0)), *(matrix for _, matrix in columns)]))
        places = np.array([place for places, _ in columns for place in places], int)
        parts.append(sparse.csr_array((own.data, places[own.indices], own.indptr), (count, len(coordinates))))
        return sparse.hstack(parts, format="csr")

    for at, response in enumerate(model.responses):
        for name, predictor in response.predictors.items():
            effects = [
                ([element[id(slot)] for slot in one.slots], one.matrix, one.by_threshold, bool(term.channel))
                for term in predictor.terms
                for one in term.effects(model.rows)
            ]
            offset = sum((term.values(model.rows.frame) for term in predictor.terms_of(Offset)), 0.0)
            summed = design(
                [(places, matrix) for places, matrix, _, channel in effects if not channel], predictor
            )
            yield Input(at, name, summed, offset, _STEP * predictor.scope.spread)
            for k in range(response.family.threshold_count if any(one[3] for one in effects) else 0):
                cut = design(
                    [
                        (places, -matrix * (1 if by is None else by[k]))
                        for places, matrix, by, channel in effects
                        if channel and (by is None or by[k])
                    ]
                )
                # A group of rows that lacks this threshold has it at infinity.
                yield Input(at, "thresholds", cut, np.where(np.diff(cut.indptr), 0, np.inf))
    scalars = [(at, name, one) for at, own in enumerate(model.responses) for name, one in own.scalars.items()]
    scalars += [(at, name, one) for at, own in enumerate(model.responses) for name, one in own.wholes.sampled]
    scalars += [(-1, "", one) for one in model.likelihood.parameters if one.type == CORRELATION]
    for at, name, parameter in scalars:
        for place in coordinates.places[parameter]:
            yield Input(at, name, design([([place], np.ones((count, 1)))]), element=place)


@lru_cache(maxsize=2)
def _pattern(arguments: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns and row starts of a sparse matrix that joins each observation's arguments. Chunks share it."""
    places = np.arange(arguments * count).reshape(arguments, -1).T
    return np.tile(places.ravel(), arguments), arguments * np.arange(places.size + 1)


class Chunk:
    """Some observations. One that spans rows, as a choice does, has an argument for each row's predictor."""

    def __init__(
        self,
        model: CheckedModel,
        inputs: Sequence[Input],
        data: Sequence[Any],
        rows: np.ndarray,
        unit: np.ndarray,
    ) -> None:
        from scipy import sparse

        self.model, self.inputs, self.rows = model, inputs, len(rows)
        self.ys = [y[..., rows, None] for y, _ in data]
        self.known = [{name: column[rows, None] for name, column in known.items()} for _, known in data]
        self.offsets = [np.broadcast_to(one.offset, len(model.rows))[rows, None] for one in inputs]
        _, first, self.unit = np.unique(unit, return_index=True, return_inverse=True)
        self.count, self.position = len(first), np.arange(len(rows)) - first[self.unit]
        widest, parts = self.position.max() + 1, []
        #: The input of each argument, and each input's first argument.
        self.owner = np.repeat(
            np.arange(len(inputs)), [widest if one.element is None else 1 for one in inputs]
        )
        self.first = np.searchsorted(self.owner, np.arange(len(inputs)))
        for one in inputs:
            own = one.design[rows if one.element is None else rows[first]]
            if widest > 1 and one.element is None:
                where = self.position * self.count + self.unit, np.arange(len(rows))
                own = sparse.csr_array((np.ones(len(rows)), where), (widest * self.count, len(rows))) @ own
            parts.append(own)
        self.design = sparse.vstack(parts, format="csr")
        self.transposed = self.design.T.tocsr()
        self._dense = self.design.toarray() if 4 * self.design.nnz > np.prod(self.design.shape) else None
        self.varies = np.array([inputs[k].element is None for k in self.owner.tolist()])

    def arguments(self, points: np.ndarray) -> np.ndarray:
        """Arguments x observations x points."""
        return (self.design @ points).reshape(len(self.owner), self.count, -1)

    def _values(self, arguments: np.ndarray) -> tuple[list[Values], Draws | None]:
        model, shape = self.model, (self.rows, arguments.shape[2])
        found: dict[tuple[int, str], list[np.ndarray]] = {}
        for one, first, offset in zip(self.inputs, self.first, self.offsets, strict=True):
            if one.element is not None:
                own = arguments[first, 0]
            else:
                own = (
                    arguments[first]
                    if self.count == self.rows
                    else arguments[first + self.position, self.unit]
                )
                own = own + offset
            found.setdefault((one.response, one.name), []).append(own)
        ps = []
        for at, (response, known) in enumerate(zip(model.responses, self.known, strict=True)):
            arrays = {name: np.full(shape[1], value) for name, value in response.fixed.items()} | known
            for (owner, name), layers in found.items():
                if owner == at:
                    arrays[name] = np.array(layers) if name == "thresholds" else layers[0]
            for name in {name for name, _ in response.wholes.sampled}:
                alike = [one for other, one in response.wholes.sampled if other == name]
                parts = np.split(np.array(found[at, name]), len(alike))
                arrays[name] = np.concatenate(list(map(public_values, alike, parts)))[:, None]
            links = {name: predictor.scope.dpar.link for name, predictor in response.predictors.items()}
            ps.append(Values(arrays, links, shape))
        if (-1, "") not in found:
            return ps, None
        root, public = model.likelihood.parameters
        below = public_values(root, np.array(found[-1, ""]))
        return ps, Draws(pd.Index(list(filter(None, public.names))), below)

    def log_lik(self, arguments: np.ndarray) -> np.ndarray:
        """Each observation's, averaged over the points."""
        ps, draws = self._values(arguments)
        return self.model.likelihood.log_lik(self.ys, ps, draws).mean(axis=1)  # type: ignore[arg-type]

    def _derivatives(
        self, arguments: np.ndarray, centre: np.ndarray, steps: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Arguments x observations, and arguments x arguments x observations: the gradient and the information."""
        response, steps = self.model.responses[0], steps[self.owner]
        if len(self.ys) == 1 and set(response.additions) <= {"weights"}:
            p = self._values(arguments)[0][0]
            if exact := response.family.derivatives(self.ys[0], p):
                weights = response.family.observation_weights(p["weights"], p)[:, 0] if "weights" in p else 1
                return exact[0].mean(axis=-1) * weights, exact[1].mean(axis=-1) * weights

        def moved(*which: int, sign: int = 1) -> np.ndarray:
            shifted = arguments.copy()
            for k in which:
                shifted[k] += sign * steps[k]
            return self.log_lik(shifted)

        count = len(steps)
        up, down = (np.array([moved(k, sign=sign) for k in range(count)]) for sign in (1, -1))
        information = np.zeros((count, count, self.count))
        information[range(count), range(count)] = 2 * centre - up - down
        # Most pairs of thresholds share no row.
        read = (up != centre) | (down != centre)
        for j, k in np.argwhere(np.triu(read @ read.T, 1)).tolist():
            information[j, k] = information[k, j] = up[j] + up[k] - centre - moved(j, k)
        return (up - down) / (2 * steps[:, None]), information / np.outer(steps, steps)[..., None]

    def linearise(self, points: np.ndarray, steps: np.ndarray) -> tuple[float, np.ndarray, Any]:
        """The value, the gradient and the information in all effects and parameters, averaged over some points."""
        from scipy import sparse

        centre = self.log_lik(arguments := self.arguments(points))
        gradient, information = self._derivatives(arguments, centre, steps)
        # Where a row's log likelihood is not concave, it must not take information away from a level.
        own = np.flatnonzero(self.varies)
        diagonal = information[own, own].clip(0)
        limit = np.sqrt(diagonal[:, None] * diagonal) * (1 + 1e-2 * (1 - np.eye(len(own)))[..., None])
        information[own[:, None], own] = information[own[:, None], own].clip(-limit, limit)
        weights = sparse.csr_array((information.swapaxes(1, 2).ravel(), *_pattern(*gradient.shape)))
        if self._dense is None:
            product = self.transposed @ (weights @ self.design)
        else:
            product = sparse.csr_array(self._dense.T @ (weights @ self._dense))
        return centre.sum(), self.transposed @ gradient.ravel(), product


class Likelihood:
    """A model's likelihood as a function of its effects, factor after factor, and then its natural parameters."""

    def __init__(self, model: CheckedModel, coordinates: Coordinates, factors: Sequence[Factor]) -> None:
        self.model, self.coordinates, frame = model, coordinates, model.rows.frame
        self.inputs = list(inputs_of(model, coordinates, factors))
        data = [(response.encoded(frame), response.known(frame)) for response in model.responses]
        unit = pd.factorize(frame[model.unit])[0] if model.unit else np.arange(len(frame))
        order = np.argsort(unit, kind="stable")
        width = np.bincount(unit).max() * sum(one.element is None for one in self.inputs) + 2
        cuts = np.searchsorted(unit[order], np.arange(0, unit.max() + 1, max(200, _CHUNK // width**2))[1:])
        self.chunks = [Chunk(model, self.inputs, data, rows, unit[rows]) for rows in np.split(order, cuts)]

    def value(self, points: np.ndarray) -> float:
        return float(sum(chunk.log_lik(chunk.arguments(points)).sum() for chunk in self.chunks))

    def linearise(self, points: np.ndarray, point: np.ndarray) -> tuple[float, np.ndarray, Any]:
        """The value, gradient and information, averaged over some points. `point` has the parameters' coordinates."""
        coordinates = self.coordinates
        slopes = np.abs(coordinates.jacobian(point).diagonal()) * coordinates.scale
        steps = np.array(
            [one.step * (1 if one.element is None else slopes[one.element] or 1e-3) for one in self.inputs]
        )
        for k, one in enumerate(self.inputs):
            response = self.model.responses[one.response]
            if response.family.kinked and one.name == "mu":  # Only a wide step sees the curvature.
                sigma = response.scalars.get("sigma")
                wide = (
                    coordinates.natural(point)[coordinates.places[sigma][0]]
                    if sigma
                    else 0.3 * response.spread
                )
                steps[k] = max(steps[k], wide)
        parts = (chunk.linearise(points, steps) for chunk in self.chunks)
        return reduce(lambda total, more: (total[0] + more[0], total[1] + more[1], total[2] + more[2]), parts)
