"""The Poisson distribution."""

import numpy as np
from scipy import special

from stanreg.families.base import Form, mu
from stanreg.families.count_sums import log_cdf_by_sum
from stanreg.families.kinds import COUNT_LINKS, Counts
from stanreg.families.numerics import log_lower_gamma, log_upper_gamma, times_log
from stanreg.families.values import Values


def _log_cdf(y: np.ndarray, p: Values) -> np.ndarray:
    return log_upper_gamma(y + 1, p["mu"])


class Poisson(Counts):
    """Counts with mean `mu`."""

    name = "poisson"
    form = Form.POISSON
    log_concave = ("log", "identity")
    dpars = (mu(*COUNT_LINKS),)
    template = "families/poisson.stan.j2"

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        return times_log(y, p.log("mu")) - p["mu"] - special.gammaln(y + 1)

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        return poisson_draws(np.broadcast_to(p["mu"], p.shape), rng)

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return log_cdf_by_sum(y, p, -p["mu"], (np.zeros(1), p["mu"]), _log_cdf)

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return log_lower_gamma(y + 1, p["mu"])

    def log_excess(self, y: np.ndarray, p: Values) -> np.ndarray:
        return p.log("mu") + self.log_density(y, p)


def poisson_draws(rate: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Poisson draws as floats: NaN for a negative rate, and the rate itself where NumPy would overflow."""
    usable = (rate >= 0) & (rate < 1e18)
    return np.where(usable, rng.poisson(np.where(usable, rate, 0)), np.where(rate < 0, np.nan, rate))
