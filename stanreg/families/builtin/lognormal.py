"""The lognormal distribution, as it is and shifted."""

import numpy as np
from scipy import special

from stanreg.core.links import log_diff_exp
from stanreg.families.base import SIGMA, Dpar, Family, Known, mu
from stanreg.families.kinds import CONTINUOUS, NDT, WITH_CDF, Delayed
from stanreg.families.numerics import log_normal_density
from stanreg.families.support import POSITIVE
from stanreg.families.values import Values


class Lognormal(Family):
    """Positive numbers whose log has mean `mu` and standard deviation `sigma`."""

    name = "lognormal"
    log_concave: tuple[str, ...] = ("identity",)
    dpars: tuple[Dpar, ...] = (mu("identity", "inverse"), SIGMA)
    support = POSITIVE
    template = "families/lognormal.stan.j2"
    additions = CONTINUOUS
    prior_link = "log"

    def typical(self, y: np.ndarray, known: Known) -> tuple[float, float]:
        centre, spread = float(np.median(np.log(y))), float(np.std(np.log(y))) or 1.0
        if self.link == "identity":
            return centre, spread
        return (1 / centre, 0.1 / abs(centre)) if centre else (1.0, 0.1)

    def _shift(self, p: Values) -> np.ndarray | float:
        return 0.0

    def _standard(self, y: np.ndarray, p: Values) -> tuple[np.ndarray, np.ndarray]:
        """The log of `y` above the shift, as it is and in standard units."""
        log = np.log(np.maximum(y - self._shift(p), 0))
        return log, (log - p["mu"]) / p["sigma"]

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        log, z = self._standard(y, p)
        return log_normal_density(z) - p.log("sigma") - np.where(np.isneginf(log), 0, log)

    def mean(self, p: Values) -> np.ndarray:
        return self._shift(p) + np.exp(p["mu"] + np.square(p["sigma"]) / 2)

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        return self._shift(p) + np.exp(p["mu"] + p["sigma"] * rng.standard_normal(p.shape))

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return special.log_ndtr(self._standard(y, p)[1])

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return special.log_ndtr(-self._standard(y, p)[1])

    def log_excess(self, y: np.ndarray, p: Values) -> np.ndarray:
        z, sigma = self._standard(y, p)[1], p["sigma"]
        # The normal's probability from z - sigma to z, taken in the lower tail.
        top = np.minimum(z, sigma - z)
        between = log_diff_exp(special.log_ndtr(top), special.log_ndtr(top - sigma))
        return p["mu"] + np.square(sigma) / 2 + between


class ShiftedLognormal(Lognormal, Delayed):
    """Response times: a lognormal that starts at the non-decision time `ndt`."""

    name = "shifted_lognormal"
    additions = WITH_CDF
    log_concave = ()
    dpars = (*Lognormal.dpars, NDT)
    template = "families/shifted_lognormal.stan.j2"

    def _shift(self, p: Values) -> np.ndarray:
        return p["ndt"]
