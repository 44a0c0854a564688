"""The asymmetric Laplace distribution, for quantile regression."""

import numpy as np

from stanreg.core.links import REAL_LINKS, log1m_exp
from stanreg.families.base import SIGMA, Family, mu
from stanreg.families.kinds import CONTINUOUS, share
from stanreg.families.values import Values


def _log_tail(y: np.ndarray, p: Values) -> np.ndarray:
    """The log probability beyond `y`, seen from `mu`."""
    z, q = (y - p["mu"]) / p["sigma"], p["quantile"]
    return np.where(z < 0, p.log("quantile") + (1 - q) * z, p.log1m("quantile") - q * z)


class AsymLaplace(Family):
    """Real numbers of which the share `quantile` lies below `mu`, with scale `sigma`."""

    name = "asym_laplace"
    kinked = True
    dpars = (mu(*REAL_LINKS), SIGMA, share("quantile"))
    template = "families/asym_laplace.stan.j2"
    additions = CONTINUOUS

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        z = (y - p["mu"]) / p["sigma"]
        return p.log("quantile") + p.log1m("quantile") - p.log("sigma") - z * (p["quantile"] - (z < 0))

    def mean(self, p: Values) -> np.ndarray:
        return p["mu"] + p["sigma"] * (1 / p["quantile"] - 1 / (1 - p["quantile"]))

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        up, down = rng.standard_exponential((2, *p.shape))
        return p["mu"] + p["sigma"] * (up / p["quantile"] - down / (1 - p["quantile"]))

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        tail = _log_tail(y, p)
        return np.where(y < p["mu"], tail, log1m_exp(tail))

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        tail = _log_tail(y, p)
        return np.where(y < p["mu"], log1m_exp(tail), tail)

    def log_excess(self, y: np.ndarray, p: Values) -> np.ndarray:
        other_side = p["sigma"] / np.where(y < p["mu"], p["quantile"], 1 - p["quantile"])
        return _log_tail(y, p) + np.log(np.abs(y - p["mu"]) + other_side)
