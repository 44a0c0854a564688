"""The parameters other than group-level effects as one unconstrained vector, with their priors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from stanreg.core.parameter import Parameter
from stanreg.model.checked import CheckedModel

CORRELATION, SIMPLEX = "cholesky_factor_corr", "simplex"


def correlation_root(partial: np.ndarray, size: int) -> np.ndarray:
    """The Cholesky factor of a correlation matrix, from its partial correlations row by row."""
    z = np.eye(size)
    z[np.tri(size, k=-1, dtype=bool)] = partial
    left = np.cumprod(1 - z[:, :-1] ** 2, axis=1)
    z[:, 1:] *= np.sqrt(left)
    return z


def public_values(parameter: Parameter, elements: np.ndarray) -> np.ndarray:
    """A vector, a simplex, or the correlations below the diagonal, from its elements x points."""
    if parameter.type == "vector":
        return elements
    if parameter.type == SIMPLEX:
        ones = np.ones_like(elements[:1])
        return np.concatenate([elements, ones]) * np.concatenate([ones, np.cumprod(1 - elements, axis=0)])
    size = parameter.shape[0]
    roots = np.array([correlation_root(one, size) for one in elements.T])
    return (roots @ roots.swapaxes(1, 2))[:, np.tri(size, k=-1, dtype=bool)].T


class Coordinates:
    """An element is free, has one bound (log) or two (logit), or is fixed.

    Ordered thresholds are the first and the steps between them. A correlation matrix is its partial correlations.
    A simplex is the share that each element takes of what the earlier ones leave.
    """

    def __init__(self, model: CheckedModel, parameters: Sequence[Parameter]) -> None:
        self.parameters = parameters
        self.places: dict[Parameter, np.ndarray] = {}
        self._priors: dict[str, tuple[Any, list[int]]] = {}
        rows: list[tuple[float, ...]] = []
        leans: dict[int, float] = {}
        for parameter in parameters:
            if parameter.type == CORRELATION:
                own = self._partials(model, parameter)
            elif parameter.type == SIMPLEX:
                own, lean = self._sticks(model, parameter)
                leans |= dict(enumerate(lean, len(rows)))
            else:
                own = self._elements(model, parameter, len(rows))
            self.places[parameter] = len(rows) + np.arange(len(own))
            rows += own
        #: `power` multiplies the log Jacobian of a partial correlation, which gives it the LKJ prior.
        self.lower, self.upper, self.start, self.scale, free, self.power = np.reshape(rows, (-1, 6)).T
        #: The further power of one minus a simplex's share. With `power`, it gives the Dirichlet prior.
        self.lean = np.array([leans.get(k, 0.0) for k in range(len(rows))])
        self.free = free > 0
        bounds = np.isfinite(self.lower).astype(int) + np.isfinite(self.upper)
        self.one_sided, self.two_sided = bounds == 1, bounds == 2
        self.side = np.where(np.isfinite(self.lower), 1.0, -1.0)
        self.bound = np.where(bounds, np.where(self.side > 0, self.lower, self.upper), 0)
        self.width = np.where(self.two_sided, self.upper - self.lower, 1)
        self._ordered = [self.places[one] for one in parameters if one.type == "ordered"]

    def __len__(self) -> int:
        return len(self.start)

    def _partials(self, model: CheckedModel, parameter: Parameter) -> list[tuple[float, ...]]:
        size, prior = parameter.shape[0], model.assigned[parameter.slots[0]].distribution
        eta = prior.args[0] if prior else 1.0
        return [(-1, 1, 0, 1, True, eta + (size - 2 - j) / 2) for j in np.tril_indices(size, -1)[1]]

    def _sticks(
        self, model: CheckedModel, parameter: Parameter
    ) -> tuple[list[tuple[float, ...]], np.ndarray]:
        prior = model.assigned[parameter.slots[0]].distribution
        if prior and len(prior.args) not in (1, parameter.size):
            raise FloatingPointError("the prior does not suit the simplex")  # Its declaration tells the user.
        alpha = parameter.elements(prior.args if prior else 1)
        own, rest = alpha[:-1], np.cumsum(alpha[::-1])[::-1][1:]
        return [(0, 1, np.log(a / b), 1, True, a) for a, b in zip(own, rest, strict=True)], rest - own

    def _elements(self, model: CheckedModel, parameter: Parameter, first: int) -> list[tuple[float, ...]]:
        rows: list[tuple[float, ...]] = []
        last, stepped = 0.0, parameter.type == "ordered"
        hints = (parameter.elements(hint) for hint in (parameter.centre, parameter.scale))
        for k, (slot, centre, scale) in enumerate(zip(parameter.slots, *hints, strict=True)):
            prior = model.assigned[slot]
            distribution, lower, upper = prior.distribution, prior.lower, prior.upper
            if distribution and distribution.numeric:
                if prior.text not in self._priors:
                    self._priors[prior.text] = distribution.frozen(), []
                self._priors[prior.text][1].append(first + k)
                if not stepped and (narrow := distribution.argument("sigma", np.inf)) < scale:
                    centre, scale = distribution.argument("mu", centre), narrow
            if distribution and prior.name == "constant":
                if not isinstance(centre := distribution.args[0], float):
                    raise FloatingPointError("a constant is no number")  # Its declaration tells the user.
                rows.append((-np.inf, np.inf, centre - last, scale, False, 1))
            elif stepped and k:
                rows.append((0, np.inf, np.log(centre - last), 1, True, 1))
            elif np.isinf(lower) and np.isinf(upper):
                rows.append((lower, upper, centre, scale, True, 1))
            else:
                margin = min(scale, (upper - lower) / 2)
                inside = np.clip(centre, lower + margin, upper - margin)
                gaps = [gap for gap in (inside - lower, upper - inside) if np.isfinite(gap)]
                rows.append((lower, upper, np.log(gaps[0] / gaps[1] if gaps[1:] else gaps[0]), 1, True, 1))
            last = centre * stepped
        return rows

    def _each(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each element within its bounds, and its derivative."""
        values, slopes = point.copy(), self.free.astype(float)
        one, two = self.one_sided, self.two_sided
        slopes[one] = self.side[one] * np.exp(point[one])
        values[one] = self.bound[one] + slopes[one]
        share = special.expit(point[two])
        values[two], slopes[two] = (
            self.bound[two] + self.width[two] * share,
            self.width[two] * share * (1 - share),
        )
        return values, slopes

    def natural(self, point: np.ndarray) -> np.ndarray:
        """The elements on their own scales."""
        values = self._each(point)[0]
        for places in self._ordered:
            values[places] = np.cumsum(values[places])
        return values

    def jacobian(self, point: np.ndarray) -> np.ndarray:
        """The derivatives of `natural`, with a column of zeros for a fixed element."""
        matrix = np.diag(self._each(point)[1])
        for places in self._ordered:
            matrix[places] = np.cumsum(matrix[places], axis=0)
        return matrix

    def log_prior(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The log prior with the log Jacobian, its gradient, and a definite stand-in for its curvature.

        A prior that depends on other parameters counts as flat.
        """
        values, jacobian = self.natural(point), self.jacobian(point)
        steps = 1e-3 * np.abs(jacobian.diagonal()) * self.scale + ~self.free
        below, at, above = around = np.zeros((3, len(self)))
        for law, places in self._priors.values():
            around[:, places] = law.logpdf(values[places] + np.array([[-1], [0], [1]]) * steps[places])
        share = special.expit(point) * self.two_sided
        total = at.sum() + point[self.one_sided].sum()
        total += self.power[self.two_sided] @ np.log((share * (1 - share))[self.two_sided])
        total += self.lean @ special.log_expit(-point)
        gradient = jacobian.T @ ((above - below) / (2 * steps))
        gradient += self.one_sided + self.power * (1 - 2 * share) * self.two_sided - self.lean * share
        curvature = jacobian.T * (np.abs(above - 2 * at + below) / steps**2) @ jacobian
        # At a mode, the transform's own curvature adds about this much.
        bend = (2 * self.power + self.lean) * share * (1 - share)
        own = self.one_sided + self.two_sided * (0.1 + bend) + ~self.free
        return total, gradient, curvature + np.diag(own + 1e-8 / self.scale**2)

    def values(self, point: np.ndarray) -> dict[str, np.ndarray]:
        """Stan's parameters at a point."""
        natural = self.natural(point)
        return {
            one.stan: correlation_root(natural[places], one.shape[0])
            if one.type == CORRELATION
            else public_values(one, natural[places])
            if one.type == SIMPLEX
            else natural[places].reshape(one.shape, order="F")
            for one, places in self.places.items()
        }
