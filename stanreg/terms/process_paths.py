"""Posterior sample paths of an exact Gaussian process, by pathwise conditioning (Wilson and others, 2020).

A path of the prior is a sum of random waves. Adding the interpolation of its gaps from the known values gives a
path of the posterior. So all points of a draw lie on one curve, in any number of calls, at a cost linear in them.
"""

import numpy as np

#: The waves of a path. The covariance over draws is exact for any number; more bring the paths nearer to normal.
WAVES = 160
_BLOCK = 2_000


def _prior_waves(dimensions: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Frequencies, phases and amplitudes of one path under the unit squared-exponential kernel."""
    from scipy.special import gammaln

    # Evenly spread radii, weighted by the spectrum's chi density, reach the rare high frequencies, which are
    # all that is left to vary between close known points.
    spacing = (6.5 + np.sqrt(dimensions)) / WAVES
    radii = (np.arange(WAVES) + 1 - rng.random(WAVES)) * spacing
    log_density = (dimensions - 1) * np.log(radii) - radii**2 / 2
    log_density -= (dimensions / 2 - 1) * np.log(2) + gammaln(dimensions / 2)
    directions = rng.standard_normal((dimensions, WAVES))
    frequencies = directions * radii / np.linalg.norm(directions, axis=0)
    amplitudes = np.sqrt(spacing * np.exp(log_density)) * rng.rayleigh(size=WAVES)
    return frequencies, rng.uniform(0, 2 * np.pi, WAVES), amplitudes


def posterior_path(
    known: np.ndarray, values: np.ndarray, new: np.ndarray, jitter: float, rng: np.random.Generator
) -> np.ndarray:
    """One draw at the `new` points, given `values` at the `known` ones. Length scales and variance are one.

    The random numbers used do not depend on `new`.
    """
    from scipy.linalg import cho_factor, cho_solve
    from scipy.spatial.distance import cdist

    frequencies, phases, amplitudes = _prior_waves(known.shape[1], rng)

    def prior(points: np.ndarray) -> np.ndarray:
        return np.cos(points @ frequencies + phases) @ amplitudes

    def kernel(points: np.ndarray) -> np.ndarray:
        return np.exp(-0.5 * cdist(points, known, "sqeuclidean"))

    gaps = values - prior(known) - np.sqrt(jitter) * rng.standard_normal(len(known))
    weights = cho_solve(cho_factor(kernel(known) + jitter * np.eye(len(known))), gaps)
    blocks = (new[start : start + _BLOCK] for start in range(0, len(new), _BLOCK))
    return np.concatenate([prior(block) + kernel(block) @ weights for block in blocks])
