"""Exact posteriors of models in which the response is normal once two or three parameters are known.

All coefficients and effects have normal priors centred at zero, so y ~ N(0, C + sigma^2 I), where the covariance C
depends on the remaining parameters. Those and sigma are integrated on a grid.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage, special, stats

from benchmarks.modes.case import REFERENCE_DRAWS, Reference, UnsettledError

#: The prior of every standard deviation, as text and as a distribution. Truncation at zero only scales it.
SCALE_PRIOR = "student_t(3, 0, 2.5)"
SCALE_DISTRIBUTION = stats.t(3, 0, 2.5)
#: A first pass visits every third node. The nodes beside one that is within so many nats of the best follow.
STRIDE = 3
NEGLIGIBLE_NATS = 25
#: A grid is too coarse if one node holds more of a margin than this, and too short if an end node holds more.
MOST_IN_A_NODE = 0.5
MOST_AT_AN_END = 0.005
#: Modes are the islands that stand out when the density is flooded to so many nats below its peak.
FLOOD_DEPTHS = range(2, 15)


@dataclass(frozen=True)
class Axis:
    """A public parameter, its prior, and evenly spaced nodes, which a rising `transform` turns into its values."""

    name: str
    prior: Any
    nodes: np.ndarray
    transform: Callable[[np.ndarray], np.ndarray] = np.asarray

    def values(self) -> np.ndarray:
        """The parameter at the nodes."""
        return self.at(np.arange(len(self.nodes)))

    def at(self, positions: np.ndarray) -> np.ndarray:
        """The parameter at positions on the grid, which may lie between nodes."""
        places = self.nodes[0] + positions * (self.nodes[1] - self.nodes[0])
        return self.transform(places)

    def log_weights(self) -> np.ndarray:
        """The log of each node's prior mass, up to a constant."""
        values = self.values()
        return self.prior.logpdf(values) + np.log(np.gradient(values))


def scale_axis(name: str, step: float = 0.12) -> Axis:
    """The axis of a standard deviation under `SCALE_PRIOR`."""
    return Axis(name, SCALE_DISTRIBUTION, np.arange(np.log(1e-5), np.log(3000), step), np.exp)


def outer(*columns: np.ndarray) -> np.ndarray:
    """The covariance that some columns give the response if their coefficients are standard normal."""
    design = np.column_stack(columns)
    return design @ design.T


def integrate(y: np.ndarray, covariance: Callable[..., np.ndarray], axes: Sequence[Axis]) -> Reference:
    """The posterior of the axes' parameters and sigma. `covariance` takes the former and returns C."""
    sigma = scale_axis("sigma", step=0.07)
    noise_variances = np.square(sigma.values())[:, None]
    sigma_weights = sigma.log_weights()

    def log_likelihood(*parameters: float) -> np.ndarray:
        eigenvalues, eigenvectors = np.linalg.eigh(covariance(*parameters))
        variances = eigenvalues.clip(0) + noise_variances
        squares = np.square(y @ eigenvectors)
        return sigma_weights - (np.log(variances) + squares / variances).sum(axis=1) / 2

    return tabulated(_on_grid(log_likelihood, axes), [*axes, sigma])


def _on_grid(log_likelihood: Callable[..., np.ndarray], axes: Sequence[Axis]) -> np.ndarray:
    """The log mass at the nodes of the axes x those of sigma; minus infinity where it is negligible."""
    values = [axis.values() for axis in axes]
    weights = [axis.log_weights() for axis in axes]

    def log_mass_at(node: tuple[int, ...]) -> np.ndarray:
        parameters = [row[k] for row, k in zip(values, node, strict=True)]
        log_prior = sum(row[k] for row, k in zip(weights, node, strict=True))
        return log_prior + log_likelihood(*parameters)

    shape = tuple(map(len, values))
    heights = np.full(shape, -np.inf)
    for node in np.ndindex(shape):
        if not any(k % STRIDE for k in node):
            heights[node] = log_mass_at(node).max()
    promising = ndimage.maximum_filter(heights, 2 * STRIDE - 1) > heights.max() - NEGLIGIBLE_NATS
    rows = np.array([log_mass_at(tuple(node)) for node in np.argwhere(promising)])
    log_mass = np.full((*shape, rows.shape[1]), -np.inf)
    log_mass[promising] = rows
    return log_mass


def tabulated(log_mass: np.ndarray, axes: Sequence[Axis]) -> Reference:
    """The reference that follows from the log mass at every node of a grid."""
    mass = special.softmax(log_mass)
    rng = np.random.default_rng(0)
    cells = rng.choice(mass.size, REFERENCE_DRAWS, p=mass.ravel())
    draws = {}
    for axis, positions in zip(axes, np.unravel_index(cells, mass.shape), strict=True):
        margin = np.bincount(positions, minlength=len(axis.nodes)) / REFERENCE_DRAWS
        if margin.max() > MOST_IN_A_NODE or max(margin[0], margin[-1]) > MOST_AT_AN_END:
            raise UnsettledError(f"The grid of {axis.name} is too coarse or too short.")
        draws[axis.name] = axis.at(positions + rng.uniform(-0.5, 0.5, REFERENCE_DRAWS))
    return Reference(pd.DataFrame(draws), _largest_share(mass))


def _largest_share(mass: np.ndarray) -> float:
    """One less the most mass that any flood leaves on islands other than the heaviest."""
    ever_dry = mass > mass.max() * np.exp(-max(FLOOD_DEPTHS))
    mass = mass[ndimage.find_objects(ever_dry.astype(int))[0]]
    neighbours = np.ones([3] * mass.ndim)
    elsewhere = 0.0
    for depth in FLOOD_DEPTHS:
        islands, _ = ndimage.label(mass > mass.max() * np.exp(-depth), neighbours)
        masses = np.bincount(islands.ravel(), mass.ravel())[1:]
        elsewhere = max(elsewhere, masses.sum() - masses.max())
    return float(1 - elsewhere)
