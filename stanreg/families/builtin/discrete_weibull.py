"""The discrete Weibull distribution: the whole part of a Weibull waiting time."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from stanreg.core.links import CDF_LINKS, log1m_exp
from stanreg.families.base import Known, Pull, mu
from stanreg.families.kinds import SHAPE, WITH_CDF, Probability, probability_pulls
from stanreg.families.numerics import log_upper_gamma, times_log
from stanreg.families.support import COUNTS
from stanreg.families.values import Values


def _log_at_least(k: np.ndarray, p: Values) -> np.ndarray:
    return times_log(np.maximum(k, 0) ** p["shape"], p.log("mu"))


def _log_sum_from(first: np.ndarray, p: Values) -> np.ndarray:
    """The log of the sum of P(Y >= k) from `first` on: term by term until smooth, then by Euler-Maclaurin."""
    shape, rate, lead = p["shape"], -p.log("mu"), _log_at_least(first, p)
    total, k = np.zeros(p.shape), first
    for _ in range(int(np.clip(12 * np.nan_to_num(shape).max(), 40, 2000))):
        term = np.exp(_log_at_least(k, p) - lead)
        if not (term > 1e-30).any():
            return lead + np.log(total)
        total, k = total + term, k + 1
    hazard = rate * k**shape
    area = special.gammaln(1 + 1 / shape) - np.log(rate) / shape + log_upper_gamma(1 / shape, hazard)
    last = np.exp(-hazard - lead)
    ends = np.where(last > 0, last * (0.5 + shape * hazard / (12 * k)), 0)
    return np.logaddexp(lead + np.log(total + ends), area)


class DiscreteWeibull(Probability):
    """Counts that reach `y` with probability `mu^(y^shape)`, so that `mu` is the chance of more than zero."""

    name = "discrete_weibull"
    dpars = (mu(*CDF_LINKS, "identity"), SHAPE)
    support = COUNTS
    template = "families/discrete_weibull.stan.j2"
    additions = WITH_CDF

    def typical(self, y: np.ndarray, known: Known) -> tuple[float, float]:
        # Under a shape of 1, a count is that many successes before the first failure.
        return super().typical(np.array([y.sum() + 0.5]), {"trials": np.array([y.sum() + len(y) + 1])})

    def pulls(self, y: np.ndarray, known: Known) -> Iterator[Pull]:
        return probability_pulls(self.dpars[0], y > 0, np.ones(len(y), bool))

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        step = (y + 1) ** p["shape"] - y ** p["shape"]
        # Where mu rounds to 1, minus its log is 1 - mu.
        stop = np.where(p.log1m("mu") < -600, np.log(step) + p.log1m("mu"), log1m_exp(step * p.log("mu")))
        return _log_at_least(y, p) + stop

    def mean(self, p: Values) -> np.ndarray:
        return np.where(p["mu"] == 0, 0, np.exp(_log_sum_from(np.ones(1), p)))

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        return np.floor((rng.standard_exponential(p.shape) / -p.log("mu")) ** (1 / p["shape"]))

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return log1m_exp(self.log_sf(y, p))

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return _log_at_least(y + 1, p)

    def log_excess(self, y: np.ndarray, p: Values) -> np.ndarray:
        # On the side of y that lacks the mean, no terms cancel.
        mean = self.mean(p)
        above = np.logaddexp(np.log(y + 1 - mean) + self.log_sf(y, p), _log_sum_from(y + 2, p))
        below = (mean - y) * -np.expm1(self.log_sf(y, p))
        for k in np.arange(1, np.where(y < mean, y, 0).max() + 1):
            below -= np.where(k <= y, np.expm1(_log_at_least(k, p)), 0)
        return np.where(y < mean, np.log(below), above)
