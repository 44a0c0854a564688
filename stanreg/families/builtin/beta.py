"""The beta distribution, by its mean and precision."""

import numpy as np
from scipy import special

from stanreg.core.links import PROBABILITY_LINKS
from stanreg.families.base import mu
from stanreg.families.kinds import CONTINUOUS, PHI, Probability
from stanreg.families.numerics import log_incomplete_beta, positive
from stanreg.families.support import Support
from stanreg.families.values import Values


def shapes(p: Values) -> tuple[np.ndarray, np.ndarray]:
    """The usual two parameters of a beta distribution."""
    return p["mu"] * p["phi"], np.exp(p.log1m("mu")) * p["phi"]


def log_beta_function(p: Values) -> np.ndarray:
    """log B(a, b), finite even where a or b underflows."""
    (a, b), phi = shapes(p), p["phi"]
    return special.betaln(a + 1, b + 1) + np.log1p(1 / phi) - p.log("mu") - p.log1m("mu")


def beta_draws(p: Values, rng: np.random.Generator) -> np.ndarray:
    a, b = shapes(p)
    return rng.beta(positive(a), positive(b), p.shape)


class Beta(Probability):
    """Proportions strictly between 0 and 1, with mean `mu` and precision `phi`."""

    name = "Beta"
    dpars = (mu(*PROBABILITY_LINKS), PHI)
    support = Support("numbers above 0 and below 1", 0, 1, includes_lower=False, includes_upper=False)
    template = "families/beta.stan.j2"
    additions = CONTINUOUS

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        a, b = shapes(p)
        return (a - 1) * np.log(y) + (b - 1) * np.log1p(-y) - log_beta_function(p)

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        return np.clip(beta_draws(p, rng), 1e-300, np.nextafter(1, 0))

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        a, b = shapes(p)
        return log_incomplete_beta(a, b, y, 1 - y)

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        a, b = shapes(p)
        return log_incomplete_beta(b, a, 1 - y, y)

    def log_excess(self, y: np.ndarray, p: Values) -> np.ndarray:
        return np.log(y * (1 - y)) - p.log("phi") + self.log_density(y, p)
