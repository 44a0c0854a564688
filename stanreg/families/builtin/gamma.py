"""The gamma distribution, and the exponential as its special case."""

import numpy as np
from scipy import special

from stanreg.families.base import Dpar, mu
from stanreg.families.kinds import CONTINUOUS, MEAN_LINKS, SHAPE, PositiveMean
from stanreg.families.numerics import log_lower_gamma, log_upper_gamma, positive
from stanreg.families.values import Values


class Gamma(PositiveMean):
    """Positive numbers with mean `mu` and variance `mu^2 / shape`."""

    name = "Gamma"
    additions = CONTINUOUS
    log_concave = ("log", "inverse")
    dpars: tuple[Dpar, ...] = (mu(*MEAN_LINKS), SHAPE)
    template = "families/gamma.stan.j2"

    def _shape(self, p: Values) -> np.ndarray:
        return p["shape"]

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        shape = self._shape(p)
        constant = shape * np.log(shape) - special.gammaln(shape)
        return shape * (np.log(y) - p.log("mu") - y / p["mu"]) - np.log(y) + constant

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        shape = positive(self._shape(p))
        return positive(p["mu"] / shape * rng.standard_gamma(shape, p.shape))

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return log_lower_gamma(self._shape(p), self._shape(p) * y / p["mu"])

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return log_upper_gamma(self._shape(p), self._shape(p) * y / p["mu"])

    def log_excess(self, y: np.ndarray, p: Values) -> np.ndarray:
        return np.log(y / self._shape(p)) + p.log("mu") + self.log_density(y, p)


class Exponential(Gamma):
    """Waiting times with mean `mu` and a constant hazard."""

    name = "exponential"
    dpars = (mu(*MEAN_LINKS),)
    template = "families/exponential.stan.j2"

    def _shape(self, p: Values) -> np.ndarray:
        return np.ones(1)
