"""The exponentially modified Gaussian distribution."""

from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from stanreg.core.links import POSITIVE_LINKS, REAL_LINKS, log_diff_exp
from stanreg.families.base import SIGMA, Dpar, Family, Known, mu
from stanreg.families.kinds import CONTINUOUS
from stanreg.families.numerics import log_normal_density, log_plus
from stanreg.families.values import Values

BETA = Dpar("beta", POSITIVE_LINKS, lower=0, prior="gamma(1, 0.1)", intercept_prior="normal(1.7, 1.3)")


def _standard(y: np.ndarray, p: Values) -> tuple[np.ndarray, np.ndarray]:
    """`y` in units of the normal part, and the log probability that the exponential part carries Y past it."""
    z, ratio = (y - p["mu"] + p["beta"]) / p["sigma"], p["sigma"] / p["beta"]
    # The second form is the first without the cancellation that a small `beta` brings.
    direct = ratio * (ratio / 2 - z) + special.log_ndtr(z - ratio)
    scaled = np.log(special.erfcx((ratio - z) / np.sqrt(2)) / 2) - np.square(z) / 2
    return z, np.where(z > ratio, direct, scaled)


class Exgaussian(Family):
    """A normal with standard deviation `sigma` plus an exponential with mean `beta`; the sum has mean `mu`."""

    name = "exgaussian"
    dpars = (mu(*REAL_LINKS), SIGMA, BETA)
    template = "families/exgaussian.stan.j2"
    additions = CONTINUOUS

    def learn(self, response: pd.DataFrame, known: Known) -> Self:
        learned = super().learn(response, known)
        return learned.with_dpar("beta", start=float(np.std(learned.encode(response, known))) or 1.0)

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        return _standard(y, p)[1] - p.log("beta")

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        delay = p["beta"] * (rng.standard_exponential(p.shape) - 1)
        return p["mu"] + p["sigma"] * rng.standard_normal(p.shape) + delay

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        z, carried = _standard(y, p)
        return log_diff_exp(special.log_ndtr(z), carried)

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        z, carried = _standard(y, p)
        return np.logaddexp(special.log_ndtr(-z), carried)

    def log_excess(self, y: np.ndarray, p: Values) -> np.ndarray:
        z, carried = _standard(y, p)
        return p.log("sigma") + log_plus(log_normal_density(z), z, carried)
