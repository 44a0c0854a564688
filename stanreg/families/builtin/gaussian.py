"""The normal distribution."""

import numpy as np
from scipy import special

from stanreg.core.links import CDF_LINKS, REAL_LINKS
from stanreg.families.base import SIGMA, Family, Form, mu
from stanreg.families.kinds import CONTINUOUS
from stanreg.families.numerics import HALF_LOG_2PI
from stanreg.families.values import Values


class Gaussian(Family):
    """Real numbers with mean `mu` and standard deviation `sigma`."""

    name = "gaussian"
    log_concave = ("identity",)
    aliases = ("normal",)
    dpars = (mu(*REAL_LINKS, *CDF_LINKS), SIGMA)
    has_residuals = True
    template = "families/gaussian.stan.j2"
    form = Form.LINEAR_NORMAL
    additions = CONTINUOUS | {"se"}

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        return -0.5 * np.square((y - p["mu"]) / p["sigma"]) - (p.log("sigma") + HALF_LOG_2PI)

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        return p["mu"] + p["sigma"] * rng.standard_normal(p.shape)

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return special.log_ndtr((y - p["mu"]) / p["sigma"])

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return special.log_ndtr((p["mu"] - y) / p["sigma"])

    def log_excess(self, y: np.ndarray, p: Values) -> np.ndarray:
        return 2 * p.log("sigma") + self.log_density(y, p)
