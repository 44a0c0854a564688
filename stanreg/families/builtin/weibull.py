"""The Weibull distribution, by its mean."""

import numpy as np
from scipy import special

from stanreg.core.links import LINKS, log_diff_exp
from stanreg.families.base import mu
from stanreg.families.kinds import CONTINUOUS, MEAN_LINKS, SHAPE, PositiveMean
from stanreg.families.numerics import log_lower_gamma, log_upper_gamma
from stanreg.families.values import Values


def _log_scale(p: Values) -> np.ndarray:
    return p.log("mu") - special.gammaln(1 + 1 / p["shape"])


def _log_hazard(y: np.ndarray, p: Values) -> np.ndarray:
    """The log of the cumulative hazard."""
    return p["shape"] * (np.log(y) - _log_scale(p))


class Weibull(PositiveMean):
    """Waiting times with mean `mu`, whose hazard rises if `shape` is above 1 and falls if it is below."""

    name = "weibull"
    additions = CONTINUOUS
    log_concave = ("log",)
    dpars = (mu(*MEAN_LINKS), SHAPE)
    template = "families/weibull.stan.j2"

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        hazard = _log_hazard(y, p)
        return p.log("shape") - np.log(y) + hazard - np.exp(hazard)

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        return np.exp(_log_scale(p) + np.log(rng.standard_exponential(p.shape)) / p["shape"])

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return LINKS["cloglog"].log(_log_hazard(y, p))

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return -np.exp(_log_hazard(y, p))

    def log_excess(self, y: np.ndarray, p: Values) -> np.ndarray:
        hazard, order = np.exp(_log_hazard(y, p)), 1 + 1 / p["shape"]
        early = log_diff_exp(self.log_cdf(y, p), log_lower_gamma(order, hazard))
        late = log_diff_exp(log_upper_gamma(order, hazard), -hazard)
        return p.log("mu") + np.where(hazard < 1, early, late)
