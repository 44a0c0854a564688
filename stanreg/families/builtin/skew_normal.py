"""The skew-normal distribution, by its mean and standard deviation."""

import numpy as np
from scipy import special

from stanreg.core.links import CDF_LINKS, REAL_LINKS
from stanreg.families.base import SIGMA, Dpar, Family, mu
from stanreg.families.kinds import CONTINUOUS
from stanreg.families.numerics import log_normal_density, log_or, log_plus
from stanreg.families.values import Values

ALPHA = Dpar(
    "alpha",
    ("identity", "log", "softplus", "squareplus"),
    prior="normal(0, 4)",
    intercept_prior="normal(0, 4)",
)


def _standard(p: Values) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The location, the scale, and the mean in units of them."""
    shift = np.sqrt(2 / np.pi) * p["alpha"] / np.hypot(1, p["alpha"])
    omega = p["sigma"] / np.sqrt(1 - np.square(shift))
    return p["mu"] - omega * shift, omega, shift


def _log_density(z: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    return np.log(2) + log_normal_density(z) + special.log_ndtr(alpha * z)


def _far_tail(z: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Gauss-Laguerre quadrature of a tail that falls almost exponentially."""
    slope = -z + alpha * np.exp(log_normal_density(alpha * z) - special.log_ndtr(alpha * z))
    nodes, weights = (one[:, None] for one in special.roots_laguerre(16))
    terms = _log_density(z - nodes / slope, alpha) + nodes
    return special.logsumexp(terms, axis=0, b=weights) - np.log(slope)


def _log_cdf(z: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    # The difference cancels in the short tail.
    return log_or(special.ndtr(z) - 2 * special.owens_t(z, alpha), _far_tail, z, alpha, below=1e-6)


class SkewNormal(Family):
    """Skewed real numbers with mean `mu`, standard deviation `sigma` and skewness parameter `alpha`."""

    name = "skew_normal"
    dpars = (mu(*REAL_LINKS, *CDF_LINKS), SIGMA, ALPHA)
    template = "families/skew_normal.stan.j2"
    additions = CONTINUOUS | {"se"}

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        xi, omega, _ = _standard(p)
        return _log_density((y - xi) / omega, p["alpha"]) - np.log(omega)

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        xi, omega, _ = _standard(p)
        folded, plain = rng.standard_normal((2, *p.shape))
        return xi + omega * (p["alpha"] * np.abs(folded) + plain) / np.hypot(1, p["alpha"])

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        xi, omega, _ = _standard(p)
        return _log_cdf((y - xi) / omega, p["alpha"])

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        xi, omega, _ = _standard(p)
        return _log_cdf((xi - y) / omega, -p["alpha"])

    def log_excess(self, y: np.ndarray, p: Values) -> np.ndarray:
        xi, omega, shift = _standard(p)
        # By symmetry, work in the lower tail.
        side = np.where(y < xi, 1, -1)
        z, alpha, shift = side * (y - xi) / omega, side * p["alpha"], side * shift
        gain = log_plus(_log_density(z, alpha), shift, _log_cdf(z, alpha))
        return np.log(omega) + log_plus(gain, -shift, special.log_ndtr(np.hypot(1, alpha) * z))
