"""The Poisson distribution."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from stanreg.families.base import Family, Known, Pull, mu
from stanreg.families.support import COUNTS
from stanreg.families.values import Values

COUNT_LINKS = ("log", "identity", "sqrt", "softplus", "squareplus")


class Counts(Family):
    """Counts without an upper limit, whose mean `mu` only zeros can drive to nothing."""

    support = COUNTS

    def pulls(self, y: np.ndarray, known: Known) -> Iterator[Pull]:
        if self.link not in ("identity", "sqrt"):
            yield Pull(np.flatnonzero(y == 0), {"mu": -1})
            yield Pull(np.flatnonzero(y > 0), {"mu": 1}, pinned=True)


class Poisson(Counts):
    """Counts with mean `mu`."""

    name = "poisson"
    dpars = (mu(*COUNT_LINKS),)
    template = "families/poisson.stan.j2"
    additions = frozenset({"weights", "cens", "trunc", "rate"})

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        return np.where(y > 0, y * p.log("mu"), 0) - p["mu"] - special.gammaln(y + 1)

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        return poisson_draws(np.broadcast_to(p["mu"], p.shape), rng)

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return np.log(np.where(y < 0, 0, special.pdtr(y, p["mu"])))

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return np.log(np.where(y < 0, 1, special.pdtrc(y, p["mu"])))


def poisson_draws(rate: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Poisson draws as floats: NaN for a negative rate, and the rate itself where NumPy would overflow."""
    usable = (rate >= 0) & (rate < 1e18)
    return np.where(usable, rng.poisson(np.where(usable, rate, 0)), np.where(rate < 0, np.nan, rate))
