"""A pilot run's draws, and the metric and mass that they suggest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from stanreg.engine.modes import Start

#: Added to the diagonals, as a share of them, so that fewer draws than parameters still give a definite matrix.
_RIDGE = 0.02
#: Stands in for zero in a spread that is divided by.
_TINY = 1e-100
#: In a chain that mixes, a coordinate's sd times its gradient's is at least one (Cramér-Rao). Under this it is stuck.
_STUCK = 0.1


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values**exponent) @ vectors.T


def _definite_covariance(draws: np.ndarray) -> np.ndarray:
    matrix = np.atleast_2d(np.cov(draws.T))
    matrix[np.diag_indices_from(matrix)] = matrix.diagonal() * (1 + _RIDGE) + 1e-9
    return matrix


@dataclass(frozen=True)
class Pilot:
    """A few short chains. Each array has chains and draws as its first axes."""

    #: On the unconstrained scale.
    points: np.ndarray
    gradients: np.ndarray
    log_density: np.ndarray
    leapfrog_steps: np.ndarray
    #: Where each chain stopped.
    ends: Sequence[Start]
    #: The same draws as constrained values, by parameter.
    values: Mapping[str, np.ndarray] = field(default_factory=dict)

    def part(self, chains: Sequence[int]) -> "Pilot":
        """Some of the chains."""
        chosen = list(chains)
        return Pilot(
            self.points[chosen],
            self.gradients[chosen],
            self.log_density[chosen],
            self.leapfrog_steps[chosen],
            [self.ends[chain] for chain in chosen],
            {name: draws[chosen] for name, draws in self.values.items()},
        )

    def moving(self) -> np.ndarray:
        """For each chain, whether it explored its surroundings."""
        products = self.points.std(axis=1) * self.gradients.std(axis=1)
        return np.median(products, axis=1) > _STUCK

    def log_mass(self) -> float:
        """The mean log density plus the entropy of a normal approximation, up to a constant."""
        _, draws, size = self.points.shape
        if 2 * size > draws:  # Too few for correlations.
            return float(self.log_density.mean() + 0.5 * np.log(self.covariance(dense=False)).sum())
        return float(self.log_density.mean() + 0.5 * np.linalg.slogdet(self.covariance(dense=True))[1])

    def covariance(self, dense: bool) -> np.ndarray:
        """The posterior's covariance matrix, or its diagonal.

        For a normal posterior, the gradients' covariance is the inverse of the draws'. The geometric mean of the
        two estimates cancels most of the error that so few draws leave in either.
        """
        points = np.concatenate(self.points)
        gradients = np.concatenate(self.gradients)
        scales = np.sqrt(points.std(axis=0).clip(_TINY) / gradients.std(axis=0).clip(_TINY))
        if not dense:
            return scales**2
        of_draws = _definite_covariance(points / scales)
        of_gradients = _definite_covariance(gradients * scales)
        root = _power(of_gradients, 0.5)
        inverse_root = _power(of_gradients, -0.5)
        mean = inverse_root @ _power(root @ of_draws @ root, 0.5) @ inverse_root
        covariance = mean * np.outer(scales, scales)
        return (covariance + covariance.T) / 2
