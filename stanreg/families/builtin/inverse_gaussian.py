"""The inverse Gaussian distribution."""

import numpy as np
from scipy import special

from stanreg.core.links import log_diff_exp
from stanreg.families.base import mu
from stanreg.families.kinds import CONTINUOUS, SHAPE, PositiveMean
from stanreg.families.numerics import log_normal_density
from stanreg.families.values import Values


def _standard(y: np.ndarray, p: Values) -> np.ndarray:
    return np.sqrt(p["shape"] / y) * (y / p["mu"] - 1)


def _log_reflected(y: np.ndarray, p: Values) -> np.ndarray:
    """What the CDF adds to the normal one: exp(2 shape / mu) times a far normal tail."""
    far = np.sqrt(p["shape"] / (2 * y)) * (y / p["mu"] + 1)
    return np.log(special.erfcx(far) / 2) - np.square(_standard(y, p)) / 2


class InverseGaussian(PositiveMean):
    """Positive numbers with mean `mu` and variance `mu^3 / shape`."""

    name = "inverse.gaussian"
    additions = CONTINUOUS
    aliases = ("inverse_gaussian",)
    dpars = (mu("1/mu^2", "inverse", "identity", "log", "softplus", "squareplus"), SHAPE)
    template = "families/inverse_gaussian.stan.j2"

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        return log_normal_density(_standard(y, p)) + 0.5 * p.log("shape") - 1.5 * np.log(y)

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        # Michael, Schucany and Haas (1976), with the larger root, which does not cancel.
        half = p["mu"] * np.square(rng.standard_normal(p.shape)) / (2 * p["shape"])
        ratio = np.where(half < 0, np.nan, 1 + half + np.sqrt(half * (half + 2)))
        return p["mu"] * np.where(rng.random(p.shape) * (1 + ratio) < 1, ratio, 1 / ratio)

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return np.logaddexp(special.log_ndtr(_standard(y, p)), _log_reflected(y, p))

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        z = _standard(y, p)
        # Far out the difference cancels, and the leading term of its series is exact enough.
        far = log_normal_density(z) - np.log(z) + np.log(2 / (y / p["mu"] + 1))
        return np.where(z > 1e3, far, log_diff_exp(special.log_ndtr(-z), _log_reflected(y, p)))

    def log_excess(self, y: np.ndarray, p: Values) -> np.ndarray:
        return np.log(2) + p.log("mu") + _log_reflected(y, p)
