"""Quadrature rules for independent standard normal variables. None of them draws a random number."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

#: The sizes of the rules for one variable: Gauss-Hermite, then trapezoidal, which does better on steep curves.
_HERMITE_SIZES = (2, 3, 4, 6, 8, 11, 15)
_TRAPEZOID_SIZES = (21, 29, 41, 57, 81, 115, 161, 231, 321)
#: A trapezoidal rule of n nodes reaches this many standard deviations, times the fourth root of n.
_REACH = 2.6
#: The errors to aim at, relative to the values, from the best down to the worst that a product rule may have.
_TOLERANCES = (1e-6, 1e-5, 1e-4, 1e-3, 3e-3)
#: A product rule leaves out the nodes whose weights add up to this share of the tolerance.
_PRUNED = 0.01
#: Where the other variables stand while one is examined: off centre, where no symmetry hides an error.
_ASIDE = 0.4


@dataclass(frozen=True)
class Rule:
    """Nodes x variables, and their weights."""

    nodes: np.ndarray
    weights: np.ndarray

    def on_cases(self, cases: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
        """Each node's weight, and its variables x 1 x 1."""
        return zip(self.weights, self.nodes[..., None, None], strict=True)


@dataclass(frozen=True)
class SharedRule:
    """One long rule that the cases of an average share out, each taking the next few nodes and their mirror images."""

    #: Cases x nodes x variables.
    nodes: np.ndarray

    def on_cases(self, cases: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
        """Each node's weight, and its variables x rows x 1."""
        nodes = self.nodes[cases].transpose(1, 2, 0)[..., None]
        return ((0.5 / len(nodes), sign * node) for node in nodes for sign in (1, -1))


@cache
def line_rule(size: int) -> Rule:
    """A rule of so many nodes for one variable."""
    if size <= _HERMITE_SIZES[-1]:
        nodes, weights = special.roots_hermitenorm(size)
    else:
        nodes = np.linspace(-1, 1, size) * _REACH * size**0.25
        weights = np.exp(-np.square(nodes) / 2)
    return Rule(nodes[:, None], weights / weights.sum())


def product_rule(sizes: Sequence[int], negligible: float, most: int) -> Rule | None:
    """Every combination of each variable's nodes, but for the corners. None if that makes more than `most`."""
    nodes = np.zeros((1, 0))
    weights = np.ones(1)
    for line in map(line_rule, sizes):
        nodes = np.hstack([nodes.repeat(len(line.nodes), axis=0), np.tile(line.nodes, (len(nodes), 1))])
        weights = np.outer(weights, line.weights).ravel()
        # A node as far out as one variable alone goes may carry a large value, so it stays.
        ordered = np.sort(weights)
        least = ordered[np.searchsorted(ordered.cumsum(), negligible)]
        kept = (weights >= least * (1 - 1e-9)) | (np.sum(np.abs(nodes) > 2, axis=1) < 2)
        nodes = nodes[kept]
        weights = weights[kept]
        if len(weights) > most:
            return None
    return Rule(nodes, weights / weights.sum())


def sobol_points(count: int, variables: int) -> np.ndarray:
    """A power of two of evenly spread points that, with their mirror images, have the normal's exact covariance."""
    from scipy.stats import qmc

    # The scrambling is fixed: it only keeps the points off the axes and diagonals.
    uniform = qmc.Sobol(variables, seed=0).random(count)
    # Each coordinate has one point in each of `count` equal cells. At their centres, none is far out by chance.
    points = special.ndtri((np.floor(uniform * count) + 0.5) / count)
    if count < 2 * variables:
        return points
    return np.linalg.solve(np.linalg.cholesky(points.T @ points / count), points.T).T


def sobol_rule(most: int, variables: int) -> Rule:
    """At most so many equally weighted nodes, for more variables than a product rule can serve."""
    points = sobol_points(2 ** int(np.log2(most / 2)), variables)
    return Rule(np.vstack([points, -points]), np.full(2 * len(points), 0.5 / len(points)))


def shared_rule(most: int, variables: int, ranks: np.ndarray) -> SharedRule:
    """At most so many nodes for each case. Cases with neighbouring `ranks` get nodes that complement each other."""
    pairs = 2 ** int(np.log2(most / 2))
    blocks = 2 ** int(np.ceil(np.log2(len(ranks))))
    points = sobol_points(pairs * blocks, variables).reshape(blocks, pairs, variables)
    return SharedRule(points[ranks])


def _errors(integrand: Callable[[np.ndarray], np.ndarray], variable: int, variables: int) -> dict[int, float]:
    """The error of each rule along one variable, by its size, as far as is needed for the best tolerance."""
    point = _ASIDE * (-1.0) ** np.arange(variables)
    means: dict[int, np.ndarray] = {}
    for size in (*_HERMITE_SIZES, *_TRAPEZOID_SIZES):
        line = line_rule(size)
        mean = magnitude = np.zeros(1)
        for node, weight in zip(line.nodes[:, 0], line.weights, strict=True):
            point[variable] = node
            values = weight * integrand(point)
            mean = mean + values
            magnitude = magnitude + np.abs(values)
        means[size] = mean
        finite = np.isfinite(magnitude)
        # An error counts against the value itself, unless that is far below the usual.
        scale = (magnitude + np.median(magnitude[finite]) if finite.any() else magnitude) + np.finfo(
            float
        ).tiny
        errors = {
            n: np.max(np.abs(other - mean) / scale, where=finite, initial=0) for n, other in means.items()
        }
        if len(errors) > 1 and list(errors.values())[-2] < _TOLERANCES[0]:
            break
    return errors


def adapted_rule(integrand: Callable[[np.ndarray], np.ndarray], variables: int, most: int) -> Rule | None:
    """The most exact product rule of at most `most` nodes for a function of a point; None if all are too coarse."""
    if 2**variables > most:
        return None
    errors = [_errors(integrand, variable, variables) for variable in range(variables)]
    for tolerance in _TOLERANCES:
        sizes = [min(size for size, error in line.items() if not error > tolerance) for line in errors]
        if rule := product_rule(sizes, _PRUNED * tolerance, most):
            return rule
    return None
