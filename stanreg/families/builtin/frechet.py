"""The Fréchet distribution, by its mean."""

import numpy as np
from scipy import special

from stanreg.core.links import LINKS, log_diff_exp
from stanreg.families.base import mu
from stanreg.families.builtin.student import NU
from stanreg.families.kinds import CONTINUOUS, MEAN_LINKS, PositiveMean
from stanreg.families.numerics import log_lower_gamma, log_upper_gamma
from stanreg.families.values import Values


def _log_scale(p: Values) -> np.ndarray:
    return p.log("mu") - special.gammaln(1 - 1 / p["nu"])


def _log_exceedances(y: np.ndarray, p: Values) -> np.ndarray:
    """log(-log(CDF)): the log of the mean number of values above `y`, among those of which Y is the largest."""
    return p["nu"] * (_log_scale(p) - np.log(y))


class Frechet(PositiveMean):
    """Positive maxima with mean `mu`, whose upper tail falls with the power `nu`."""

    name = "frechet"
    additions = CONTINUOUS
    log_concave = ("log",)
    dpars = (mu(*MEAN_LINKS), NU)
    template = "families/frechet.stan.j2"

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        above = _log_exceedances(y, p)
        return p.log("nu") - np.log(y) + above - np.exp(above)

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        return np.exp(_log_scale(p) - np.log(rng.standard_exponential(p.shape)) / p["nu"])

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return -np.exp(_log_exceedances(y, p))

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return LINKS["cloglog"].log(_log_exceedances(y, p))

    def log_excess(self, y: np.ndarray, p: Values) -> np.ndarray:
        above, order = np.exp(_log_exceedances(y, p)), 1 - 1 / p["nu"]
        high = log_diff_exp(log_lower_gamma(order, above), self.log_sf(y, p))
        return p.log("mu") + np.where(above < 1, high, log_diff_exp(-above, log_upper_gamma(order, above)))
