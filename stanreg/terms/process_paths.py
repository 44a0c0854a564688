"""Posterior sample paths of an exact Gaussian process, by pathwise conditioning (Wilson and others, 2020).

A path of the prior is a sum of random waves. Adding the interpolation of its gaps from the known values gives a
path of the posterior. So all points of a draw lie on one curve, in any number of calls, at a cost linear in them.
"""

import numpy as np

from stanreg.design.kernels import Kernel

#: The waves of a path. The covariance over draws is exact for any number; more bring the paths nearer to normal.
WAVES = 160
_BLOCK = 2_000


def _frequencies(kernel: Kernel, dimensions: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Dimensions x waves, and the share of the variance that each stands for."""
    from scipy.special import gammaln

    # Widely spread radii, weighted by the spectrum, reach the rare high frequencies, which are all that is left
    # to vary between close known points.
    strata = (np.arange(WAVES) + 1 - rng.random(WAVES)) / WAVES
    if np.isinf(kernel.freedom):
        stretch = 6.5 + np.sqrt(dimensions)
        radii = strata * stretch
    else:  # A Matérn spectrum falls only as a power.
        radii = np.sinh(-2 * np.log(strata))
        stretch = 2 * np.hypot(1, radii) / strata
    log_density = (dimensions - 1) * np.log(radii) + kernel.log_spectrum(radii**2, dimensions)
    log_density += np.log(2) - dimensions / 2 * np.log(4 * np.pi) - gammaln(dimensions / 2)
    directions = rng.standard_normal((dimensions, WAVES))
    return directions * radii / np.linalg.norm(directions, axis=0), stretch * np.exp(log_density) / WAVES


def _prior_waves(kernel: Kernel, dimensions: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Frequencies, phases and amplitudes of one path."""
    if kernel.separable:
        each = [rng.permutation(np.vstack(_frequencies(kernel, 1, rng)), axis=1) for _ in range(dimensions)]
        frequencies, shares = np.array(each)[:, 0], (WAVES * np.array(each)[:, 1]).prod(axis=0) / WAVES
    else:
        frequencies, shares = _frequencies(kernel, dimensions, rng)
    amplitudes = np.sqrt(shares) * rng.rayleigh(size=WAVES)
    return frequencies, rng.uniform(0, 2 * np.pi, WAVES), amplitudes


def posterior_path(
    kernel: Kernel,
    known: np.ndarray,
    values: np.ndarray,
    new: np.ndarray,
    jitter: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """One draw at the `new` points, given `values` at the `known` ones. Length scales and variance are one.

    The random numbers used do not depend on `new`.
    """
    from scipy.linalg import cho_factor, cho_solve

    frequencies, phases, amplitudes = _prior_waves(kernel, known.shape[1], rng)

    def prior(points: np.ndarray) -> np.ndarray:
        return np.cos(points @ frequencies + phases) @ amplitudes

    gaps = values - prior(known) - np.sqrt(jitter) * rng.standard_normal(len(known))
    weights = cho_solve(cho_factor(kernel.correlations(known, known) + jitter * np.eye(len(known))), gaps)
    blocks = (new[start : start + _BLOCK] for start in range(0, len(new), _BLOCK))
    return np.concatenate([prior(block) + kernel.correlations(block, known) @ weights for block in blocks])
