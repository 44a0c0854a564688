"""Student's t distribution."""

import numpy as np
from scipy import special

from stanreg.core.links import CDF_LINKS, REAL_LINKS
from stanreg.families.base import SIGMA, Dpar, Family, mu
from stanreg.families.kinds import CONTINUOUS
from stanreg.families.numerics import log_incomplete_beta, log_or, positive
from stanreg.families.values import Values

NU = Dpar("nu", ("logm1", "identity"), lower=1, prior="gamma(2, 0.1)", intercept_prior="normal(2.7, 0.8)")


def _far_tail(nu: np.ndarray, z: np.ndarray) -> np.ndarray:
    return np.log(0.5) + log_incomplete_beta(nu / 2, np.array(0.5), nu / (nu + z**2), z**2 / (nu + z**2))


def _log_cdf(nu: np.ndarray, z: np.ndarray) -> np.ndarray:
    return log_or(special.stdtr(nu, z), _far_tail, nu, z)


class Student(Family):
    """Real numbers with heavy tails: mean `mu`, scale `sigma` and `nu` degrees of freedom."""

    name = "student"
    dpars = (mu(*REAL_LINKS, *CDF_LINKS), SIGMA, NU)
    has_residuals = True
    template = "families/student.stan.j2"
    additions = CONTINUOUS | {"se"}

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        nu = p["nu"]
        kernel = np.log1p(np.square((y - p["mu"]) / p["sigma"]) / nu)
        return -(nu + 1) / 2 * kernel - (special.betaln(nu / 2, 0.5) + 0.5 * np.log(nu) + p.log("sigma"))

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        return p["mu"] + p["sigma"] * rng.standard_t(positive(p["nu"]), p.shape)

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return _log_cdf(p["nu"], (y - p["mu"]) / p["sigma"])

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return _log_cdf(p["nu"], (p["mu"] - y) / p["sigma"])

    def log_excess(self, y: np.ndarray, p: Values) -> np.ndarray:
        spread = p["nu"] * np.square(p["sigma"]) + np.square(y - p["mu"])
        return np.log(spread / (p["nu"] - 1)) + self.log_density(y, p)
