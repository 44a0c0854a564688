"""The log likelihood of some observations, with its derivatives by the chain rule from the family's."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stanreg.core.constraints import CorrelationRoot, Simplex
from stanreg.core.draws import Draws
from stanreg.core.parameter import Parameter
from stanreg.families.values import Values
from stanreg.model.checked import CheckedModel
from stanreg.model.laplace.inputs import ALL_RESPONSES, Input
from stanreg.priors.wholes import CORRELATION, SIMPLEX
from stanreg.terms.gaussian_block import Curve

#: A design is multiplied as a dense matrix if this share of it is filled, or if it has at most this many cells.
_DENSE_SHARE = 0.25
_SMALL_DESIGN = 20_000
#: Differences put a correlation of one a little off, so the information's may reach this much.
_MOST_CORRELATION = 1.01
#: The step of a curve's differences, as a share of its parameter's size plus the second number.
_CURVE_STEP = 1e-5
_CURVE_FLOOR = 1e-3


@lru_cache(maxsize=2)
def _pattern(layers: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns and row starts of a sparse matrix that joins each observation's layers. Chunks share it."""
    places = np.arange(layers * count).reshape(layers, -1).T
    return np.tile(places.ravel(), layers), layers * np.arange(places.size + 1)


def _as_read(parameter: Parameter, elements: np.ndarray) -> np.ndarray:
    """A vector, a simplex, or the correlations below the diagonal, from its elements x points."""
    if parameter.type == SIMPLEX:
        return Simplex(parameter.size).assembled(elements)
    if parameter.type == CORRELATION:
        return CorrelationRoot(parameter.shape[0]).correlations(elements)
    return elements


class _PlacedCurve(NamedTuple):
    """A curve, with the layers that it adds to and its data for each of those."""

    curve: Curve
    layers: slice
    data: Mapping[str, np.ndarray]
    #: The layers of the predictors that it may read, and of each of its parameters' elements.
    predictors: Mapping[str, slice]
    elements: Mapping[Parameter, list[int]]


class Chunk:
    """Its arrays are layers x observations x points.

    Each input has a layer. Where an observation spans rows, as a choice does, one that varies has a layer for each
    position in it. The family's arguments are the layers with every curve added in.
    """

    def __init__(
        self,
        model: CheckedModel,
        inputs: Sequence[Input],
        data: Sequence[Any],
        rows: np.ndarray,
        units: np.ndarray,
    ) -> None:
        """`data` holds each response's encoded and known values, and `units` the observation of each of `rows`."""
        self._model = model
        self._inputs = inputs
        self._rows = rows
        self._ys = [y[..., rows, None] for y, _ in data]
        self._known = [{name: column[rows, None] for name, column in known.items()} for _, known in data]
        _, first_rows, self._unit = np.unique(units, return_index=True, return_inverse=True)
        self._count = len(first_rows)
        self._position = np.arange(len(rows)) - first_rows[self._unit]
        widest = self._position.max() + 1

        depths = [widest if entry.place is None else 1 for entry in inputs]
        #: The input of each layer, and each input's layers.
        self._owner = np.repeat(np.arange(len(inputs)), depths)
        self._layers = [slice(end - depth, end) for end, depth in zip(np.cumsum(depths), depths, strict=True)]
        self._varying = np.flatnonzero([inputs[k].place is None for k in self._owner.tolist()])
        #: The row at each position of each observation. Its first stands in where it has none.
        self._row_at = np.tile(rows[first_rows], (widest, 1))
        self._row_at[self._position, self._unit] = rows
        self._design = self._stacked_design(first_rows)
        self._transposed = self._design.T if isinstance(self._design, np.ndarray) else self._design.T.tocsr()
        offsets = [np.broadcast_to(entry.offset, len(model.rows)) for entry in inputs]
        by_layer = [offset[self._row_at[:depth]] for offset, depth in zip(offsets, depths, strict=True)]
        self._offsets = np.vstack(by_layer)[..., None]

        inner = np.array([entry.inner for entry in inputs])[self._owner]
        #: The layers that the family reads, and those that only curves do.
        self._read = np.flatnonzero(~inner)
        self._inner = np.flatnonzero(inner)
        self._curves = list(self._curves_in_order())

    def _stacked_design(self, first_rows: np.ndarray) -> Any:
        from scipy import sparse

        rows = self._rows
        parts = []
        for entry in self._inputs:
            if entry.place is not None:
                parts.append(entry.design[rows[first_rows]])
            elif self._count == len(rows):
                parts.append(entry.design[rows])
            else:
                where = self._position * self._count + self._unit, np.arange(len(rows))
                spread_out = sparse.csr_array((np.ones(len(rows)), where), (self._row_at.size, len(rows)))
                parts.append(spread_out @ entry.design[rows])
        design = sparse.vstack(parts, format="csr")
        if np.prod(design.shape) < max(_SMALL_DESIGN, design.nnz / _DENSE_SHARE):
            return design.toarray()
        return design

    def _curves_in_order(self) -> Iterator[_PlacedCurve]:
        """Those of non-linear parameters first, each of which names only earlier ones."""
        placed = list(zip(self._inputs, self._layers, strict=True))
        for entry, layers in sorted(placed, key=lambda pair: not pair[0].inner):
            inner = [(other, at) for other, at in placed if other.inner and other.response == entry.response]
            predictors = {other.name: at for other, at in inner if other.place is None}
            for curve in entry.curves:
                data = {name: column[self._row_at, None] for name, column in curve.data.items()}
                elements = {
                    parameter: [at.start for other, at in inner if other.name == parameter.stan]
                    for parameter in curve.parameters
                }
                yield _PlacedCurve(curve, layers, data, predictors, elements)

    def _linear(self, points: np.ndarray) -> np.ndarray:
        return (self._design @ points).reshape(len(self._owner), self._count, -1) + self._offsets

    def _arguments(self, linear: np.ndarray) -> np.ndarray:
        if not self._curves:
            return linear
        arguments = linear.copy()
        for placed in self._curves:
            values = dict(placed.data) | {
                name: arguments[layers] for name, layers in placed.predictors.items()
            }
            for parameter, layers in placed.elements.items():
                values[parameter.stan] = _as_read(parameter, arguments[layers, 0])
            arguments[placed.layers] += placed.curve.function(values)
        return arguments

    def _values(self, arguments: np.ndarray) -> tuple[list[Values], Draws | None]:
        """What each response's family reads, and the residual correlations."""
        model = self._model
        shape = len(self._rows), arguments.shape[2]
        by_name: dict[tuple[int, str], list[np.ndarray]] = {}
        for entry, layers in zip(self._inputs, self._layers, strict=True):
            if entry.inner:
                continue
            if entry.place is not None:
                array = arguments[layers.start, 0]
            elif self._count == len(self._rows):
                array = arguments[layers.start]
            else:
                array = arguments[layers.start + self._position, self._unit]
            by_name.setdefault((entry.response, entry.name), []).append(array)
        ps = []
        for position, (response, known) in enumerate(zip(model.responses, self._known, strict=True)):
            arrays = {name: np.full(shape[1], value) for name, value in response.fixed.items()} | known
            for (owner, name), parts in by_name.items():
                if owner == position:
                    arrays[name] = np.array(parts) if name == "thresholds" else parts[0]
            for name in {name for name, _ in response.wholes.sampled}:
                alike = [parameter for other, parameter in response.wholes.sampled if other == name]
                elements = np.split(np.array(by_name[position, name]), len(alike))
                arrays[name] = np.concatenate(list(map(_as_read, alike, elements)))[:, None]
            links = {name: predictor.scope.dpar.link for name, predictor in response.predictors.items()}
            ps.append(Values(arrays, links, shape))
        if (ALL_RESPONSES, "") not in by_name:
            return ps, None
        root, public = model.likelihood.parameters
        correlations = _as_read(root, np.array(by_name[ALL_RESPONSES, ""]))
        return ps, Draws(pd.Index(list(filter(None, public.names))), correlations)

    def _log_likelihood(self, arguments: np.ndarray) -> np.ndarray:
        """Observations x points."""
        ps, correlations = self._values(arguments)
        return self._model.likelihood.log_lik(self._ys, ps, correlations)  # type: ignore[arg-type]

    def _moved(self, arguments: np.ndarray, steps: np.ndarray, *layers: int) -> np.ndarray:
        """The log likelihood with some layers each moved by its step."""
        moved = arguments.copy()
        for layer in layers:
            moved[layer] += steps[layer]
        return self._log_likelihood(moved)

    def value(self, points: np.ndarray) -> float:
        """The log likelihood, averaged over the points."""
        return self._log_likelihood(self._arguments(self._linear(points))).mean(axis=1).sum()

    def gradients(self, points: np.ndarray, steps: np.ndarray, inputs: Sequence[int]) -> np.ndarray:
        """For each point, the gradient in all effects and natural values that comes through some inputs."""
        linear = self._linear(points)
        arguments = self._arguments(linear)
        steps = steps[self._owner]
        wanted = np.isin(self._owner, inputs)
        through_curves = wanted[self._inner].any()
        exact = self._exact(arguments) if through_curves else None
        slopes = np.zeros(arguments.shape)
        if exact:
            slopes[self._read] = exact[0]
        else:
            for layer in self._read[wanted[self._read] | through_curves].tolist():
                rise = self._moved(arguments, steps, layer) - self._moved(arguments, -steps, layer)
                slopes[layer] = rise / (2 * steps[layer])
        if through_curves:
            slopes = np.einsum("alnp,anp->lnp", self._curve_slopes(linear), slopes[self._read])
        slopes[~wanted] = 0
        return self._transposed @ slopes.reshape(-1, points.shape[1])

    def linearised(self, points: np.ndarray, steps: np.ndarray) -> tuple[float, np.ndarray, Any]:
        """The value, the gradient and the information in all effects and natural values, averaged over the points."""
        linear = self._linear(points)
        batches = [linear]
        if any(response.nlpars for response in self._model.responses):
            # A product of predictors has quite other slopes at each point, so the chain rule comes before the average.
            batches = np.split(linear, linear.shape[2], axis=2)
        each = [self._by_layer(batch, steps) for batch in batches]
        value, gradient, information = (np.mean(parts, axis=0) for parts in zip(*each, strict=True))
        return value, self._transposed @ gradient.ravel(), self._transposed @ self._weighted(information)

    def _by_layer(self, linear: np.ndarray, steps: np.ndarray) -> tuple[Any, Any, Any]:
        """The value, and each observation's gradient and information in its layers, averaged over the points."""
        arguments = self._arguments(linear)
        centre = self._log_likelihood(arguments).mean(axis=1)
        if exact := self._exact(arguments):
            gradient, information = (part.mean(axis=-1) for part in exact)
        else:
            gradient, information = self._differences(arguments, centre, steps[self._owner])
        self._steady_residual_sds(gradient, information)
        self._make_definite(information)
        if self._curves:
            # Gauss-Newton: the curve's own second derivatives are left out.
            slopes = self._curve_slopes(linear.mean(axis=2, keepdims=True))[..., 0]
            gradient = np.einsum("aln,an->ln", slopes, gradient)
            information = np.einsum("aln,amn->lmn", slopes, np.einsum("abn,bmn->amn", information, slopes))
        return centre.sum(), gradient, information

    def _weighted(self, information: np.ndarray) -> Any:
        """Each observation's information times its rows of the design."""
        from scipy import sparse

        layers = len(self._owner)
        if isinstance(self._design, np.ndarray):
            by_observation = self._design.reshape(layers, self._count, -1).swapaxes(0, 1)
            product = information.transpose(2, 0, 1) @ by_observation
            return product.swapaxes(0, 1).reshape(self._design.shape)
        entries = information.swapaxes(1, 2).ravel()
        return sparse.csr_array((entries, *_pattern(layers, self._count))) @ self._design

    def _exact(self, arguments: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The family's own derivatives at each point, if it has them."""
        response, *others = self._model.responses
        if others or not set(response.additions) <= {"weights"}:
            return None
        p = self._values(arguments)[0][0]
        derivatives = response.family.derivatives(self._ys[0], p)
        if derivatives is None:
            return None
        if "weights" not in p:
            return derivatives
        weights = response.family.observation_weights(p["weights"], p)[:, :1]
        gradient, information = derivatives
        return gradient * weights, information * weights

    def _differences(
        self, arguments: np.ndarray, centre: np.ndarray, steps: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the information in the layers that the family reads, with observations last."""
        read = self._read.tolist()
        up = np.array([self._moved(arguments, steps, layer).mean(axis=1) for layer in read])
        down = np.array([self._moved(arguments, -steps, layer).mean(axis=1) for layer in read])
        information = np.zeros((len(read), len(read), self._count))
        information[range(len(read)), range(len(read))] = 2 * centre - up - down
        # Most pairs of thresholds share no observation.
        matters = (up != centre) | (down != centre)
        for j, k in np.argwhere(np.triu(matters @ matters.T, 1)).tolist():
            both = self._moved(arguments, steps, read[j], read[k]).mean(axis=1)
            information[j, k] = information[k, j] = up[j] + up[k] - centre - both
        steps = steps[read]
        return (up - down) / (2 * steps[:, None]), information / np.outer(steps, steps)[..., None]

    def _steady_residual_sds(self, gradient: np.ndarray, information: np.ndarray) -> None:
        """Put the information in a predicted log(sigma) nearer to its expectation, as Fisher's scoring does.

        A row's own is 2 z^2 for a standardised residual z, which vanishes where the mean fits well. Less the
        gradient, whose expectation is zero, it is z^2 + 1. That between sigma and the mean is zero on average.
        """
        inputs = [self._inputs[k] for k in self._owner[self._read].tolist()]
        means = [k for k, entry in enumerate(inputs) if entry.name == "mu"]
        for k, entry in enumerate(inputs):
            if entry.name == "sigma" and entry.predictor and entry.predictor.scope.dpar.link == "log":
                information[k, k] -= gradient[k]
                information[k, means] = 0
                information[means, k] = 0

    def _make_definite(self, information: np.ndarray) -> None:
        """Where a row's log likelihood is not concave, it must not take information away from a level."""
        varying = np.flatnonzero(np.isin(self._read, self._varying))
        diagonal = information[varying, varying].clip(0)
        most = np.where(np.eye(len(varying)), 1, _MOST_CORRELATION)[..., None]
        limit = most * np.sqrt(diagonal[:, None] * diagonal)
        among = np.ix_(varying, varying)
        information[among] = information[among].clip(-limit, limit)

    def _curve_slopes(self, linear: np.ndarray) -> np.ndarray:
        """The derivatives, as the layers that the family reads x all layers x observations x points."""
        slopes = np.zeros((len(self._read), *linear.shape))
        slopes[range(len(self._read)), self._read] = 1
        positions = np.concatenate([np.arange(layers.stop - layers.start) for layers in self._layers])
        for k in np.unique(self._owner[self._inner]).tolist():
            # A curve reads one row at a time, so all of an input's positions can move at once.
            layers = self._layers[k]
            step = np.zeros(linear.shape)
            step[layers] = _CURVE_STEP * (np.abs(linear[layers]) + _CURVE_FLOOR)
            rise = self._arguments(linear + step)[self._read] - self._arguments(linear - step)[self._read]
            # A threshold at infinity does not move.
            rise[np.isnan(rise)] = 0
            in_every_row = self._inputs[k].place is not None
            for layer in range(layers.start, layers.stop):
                reached = in_every_row | (positions[self._read] == positions[layer])
                slopes[reached, layer] = rise[reached] / (2 * step[layer])
        return slopes
