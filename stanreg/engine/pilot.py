"""Modes and their metrics from a short pilot run, for posteriors that no Laplace approximation describes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stanreg.engine.labels import Labels, Point, switched

#: Keeps the estimate definite when the pilot has fewer draws than the model has parameters.
_RIDGE = 0.02
#: Chains are in different modes if some coordinate's means are this many times their summed sds apart.
_APART = 4


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values**exponent) @ vectors.T


@dataclass(frozen=True)
class Pilot:
    """Chains x draws: the unconstrained points, and the log density and its gradient there. And the last points."""

    points: np.ndarray
    gradients: np.ndarray
    log_density: np.ndarray
    ends: Sequence[Any]
    #: The same draws as constrained values, by parameter.
    values: Mapping[str, np.ndarray] = field(default_factory=dict)

    def part(self, chains: Sequence[int]) -> "Pilot":
        at = list(chains)
        ends, values = [self.ends[k] for k in at], {name: one[at] for name, one in self.values.items()}
        return Pilot(self.points[at], self.gradients[at], self.log_density[at], ends, values)

    def by_mode(self, labels: Sequence[Labels] = ()) -> list["Pilot"]:
        """The chains that overlap, set by set. One that is stuck, or only numbers classes otherwise, is in none."""
        with np.errstate(all="ignore"):
            # In a chain that mixes, this product is at least one for every coordinate.
            moving = np.median(self.points.std(axis=1) * self.gradients.std(axis=1), axis=1) > 0.1
            series = np.dstack([self.points, self.log_density])
            means, sds = series.mean(axis=1), series.std(axis=1)
        sets: list[list[int]] = []
        for chain in np.flatnonzero(moving).tolist():
            near = (np.abs(means - means[chain]) <= _APART * (sds + sds[chain])).all(axis=1)
            joined = [other for one in sets if near[one].any() for other in one]
            sets = [*(one for one in sets if not near[one].any()), [*joined, chain]]
        parts = [self.part(one) for one in sets]
        if not labels:
            return parts
        distinct: list[tuple[Pilot, Point]] = []
        for part in sorted(parts, key=lambda part: -len(part.ends)):
            draws = {name: np.concatenate(one) for name, one in part.values.items()}
            if not any(switched(other, draws, labels, _APART) for _, other in distinct):
                distinct.append((part, draws))
        return [part for part, _ in distinct]

    def distance(self, place: Point) -> float:
        """The squared distance of some parameters' values from the draws, in their standard deviations."""
        draws = {name: np.concatenate(one) for name, one in self.values.items() if name in place}
        gaps = ((one.mean(axis=0) - place[name]) / one.std(axis=0).clip(1e-9) for name, one in draws.items())
        return float(sum(np.square(gap).sum() for gap in gaps))

    def log_mass(self) -> float:
        """The mean log density plus the entropy of a normal approximation, up to a constant."""
        _, draws, size = self.points.shape
        # Chain by chain, so that the estimate's bias is the same for sets of any size.
        found = [self.part([at]).covariance(2 * size <= draws) for at in range(len(self.ends))]
        volumes = [np.linalg.slogdet(one)[1] if one.ndim > 1 else np.log(one).sum() for one in found]
        return float(np.max(self.log_density.mean(axis=1) + 0.5 * np.array(volumes)))

    def covariance(self, dense: bool) -> np.ndarray:
        """A matrix, or its diagonal.

        For a normal posterior, the gradients' covariance is the inverse of the draws'. The geometric mean of the
        two estimates cancels most of the error that so few draws leave in either.
        """
        points, gradients = np.vstack(list(self.points)), np.vstack(list(self.gradients))
        scales = np.sqrt(points.std(axis=0).clip(1e-100) / gradients.std(axis=0).clip(1e-100))
        if not dense:
            return scales**2
        of_draws, of_gradients = (np.atleast_2d(np.cov(x.T)) for x in (points / scales, gradients * scales))
        for matrix in (of_draws, of_gradients):
            matrix[np.diag_indices_from(matrix)] = matrix.diagonal() * (1 + _RIDGE) + 1e-9
        root, inverse_root = _power(of_gradients, 0.5), _power(of_gradients, -0.5)
        mean = inverse_root @ _power(root @ of_draws @ root, 0.5) @ inverse_root * np.outer(scales, scales)
        return (mean + mean.T) / 2
