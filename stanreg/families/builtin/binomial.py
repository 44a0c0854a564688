"""Successes out of a known number of trials: the binomial and beta-binomial distributions."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from stanreg.core.links import CDF_LINKS, PROBABILITY_LINKS
from stanreg.families.base import Dpar, Form, Known, Pull, mu
from stanreg.families.builtin.beta import beta_draws, shapes
from stanreg.families.kinds import PHI, WITH_CDF, Probability, probability_pulls
from stanreg.families.numerics import log_incomplete_beta, times_log
from stanreg.families.support import COUNTS
from stanreg.families.values import Values


def _log_choose(n: np.ndarray, y: np.ndarray) -> np.ndarray:
    return -np.log1p(n) - special.betaln(y + 1, n - y + 1)


def _binomial_draws(chance: np.ndarray, p: Values, rng: np.random.Generator) -> np.ndarray:
    valid = (chance >= 0) & (chance <= 1)
    return np.where(valid, rng.binomial(p["trials"].astype(int), np.where(valid, chance, 0), p.shape), np.nan)


class Binomial(Probability):
    """Successes out of `trials`, each with probability `mu`."""

    name = "binomial"
    form = Form.SOFTMAX
    log_concave = ("logit", "probit", "cloglog")
    dpars: tuple[Dpar, ...] = (mu(*PROBABILITY_LINKS),)
    support = COUNTS
    template = "families/binomial.stan.j2"
    additions = WITH_CDF | {"trials"}
    required_additions = frozenset({"trials"})

    def pulls(self, y: np.ndarray, known: Known) -> Iterator[Pull]:
        return probability_pulls(self.dpars[0], y > 0, y < known["trials"])

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        n = p["trials"]
        return _log_choose(n, y) + times_log(y, p.log("mu")) + times_log(n - y, p.log1m("mu"))

    def mean(self, p: Values) -> np.ndarray:
        return p["trials"] * p["mu"]

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        return _binomial_draws(p["mu"], p, rng)

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        n = p["trials"]
        return np.where(y < n, log_incomplete_beta(n - y, y + 1, np.exp(p.log1m("mu")), p["mu"]), 0)

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        n = p["trials"]
        return np.where(y < n, log_incomplete_beta(y + 1, n - y, p["mu"], np.exp(p.log1m("mu"))), -np.inf)

    def _log_next_chance(self, y: np.ndarray, p: Values) -> np.ndarray:
        return p.log("mu")

    def log_excess(self, y: np.ndarray, p: Values) -> np.ndarray:
        n = p["trials"]
        return np.where(y < n, np.log(n - y) + self._log_next_chance(y, p) + self.log_density(y, p), -np.inf)


def _log_rising(base: np.ndarray, log_base: np.ndarray, count: np.ndarray) -> np.ndarray:
    """log(base * (base + 1) * ...) with `count` factors, exact for a tiny base and for a huge one."""
    rest = special.gammaln(count) - special.betaln(base + 1, count) - np.log(base + count)
    return np.where(count > 0, log_base + rest, 0)


class BetaBinomial(Binomial):
    """Successes out of `trials`, whose probability varies around `mu` with precision `phi`."""

    name = "beta_binomial"
    dpars = (mu(*CDF_LINKS, "identity"), PHI)
    template = "families/beta_binomial.stan.j2"

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        (a, b), n, log_phi = shapes(p), p["trials"], p.log("phi")
        ways = _log_rising(a, p.log("mu") + log_phi, y) + _log_rising(b, p.log1m("mu") + log_phi, n - y)
        return _log_choose(n, y) + ways - _log_rising(p["phi"], log_phi, n)

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        return _binomial_draws(beta_draws(p, rng), p, rng)

    def _log_sum(self, first: np.ndarray, last: np.ndarray, p: Values) -> np.ndarray:
        total = np.full(p.shape, -np.inf)
        for step in range(int((last - first).max()) + 1):
            rows = np.flatnonzero(first + step <= last)
            total[rows] = np.logaddexp(total[rows], self.log_density(first[rows] + step, p.take(rows)))
        return total

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return self._log_sum(np.zeros_like(y), np.minimum(y, p["trials"]), p)

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return self._log_sum(y + 1, p["trials"], p)

    def _log_next_chance(self, y: np.ndarray, p: Values) -> np.ndarray:
        return np.log(p["mu"] + y / p["phi"])
