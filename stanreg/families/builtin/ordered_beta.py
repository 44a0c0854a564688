"""The ordered beta distribution of Kubinec (2023), Political Analysis 31(4)."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from stanreg.core.links import log1m_exp
from stanreg.families.base import Dpar, Known, Pull, mu
from stanreg.families.builtin.beta import Beta
from stanreg.families.kinds import PHI, Probability
from stanreg.families.support import Support
from stanreg.families.values import Values

#: The lower cutpoint. Where the predictor is zero, its prior makes the share of zeros uniform.
CUTZERO = Dpar("cutzero", prior="logistic(0, 1)", intercept_prior="logistic(0, 1)")
#: The log of the distance between the cutpoints. Its prior's central 95% are distances from 0.4 to 19.
CUTONE = Dpar("cutone", prior="normal(1, 1)", intercept_prior="normal(1, 1)")


def _log_chances(p: Values) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The log probabilities of a 0, of a value in between, and of a 1.

    They are those of an ordered logit in logit(mu), with the cutpoints `cutzero` and `cutzero + exp(cutone)`.
    """
    past_lower = p.log("mu") - p.log1m("mu") - p["cutzero"]
    distance = np.exp(p["cutone"])
    past_upper = past_lower - distance
    between = special.log_expit(past_lower) + special.log_expit(-past_upper) + log1m_exp(-distance)
    return special.log_expit(-past_lower), between, special.log_expit(past_upper)


class OrderedBeta(Probability):
    """Proportions from 0 to 1. One predictor sets the mean `mu` of those in between, and the chances of 0 and 1."""

    name = "ordered_beta"
    dpars = (mu("logit"), PHI, CUTZERO, CUTONE)
    support = Support("numbers from 0 to 1", 0, 1)
    template = "families/ordered_beta.stan.j2"

    def pulls(self, y: np.ndarray, known: Known) -> Iterator[Pull]:
        # A 0 or a 1 gains as the predictor runs past its cutpoint. A value in between gains only as the cutpoints part.
        ones = np.flatnonzero(y == 1)
        between = np.flatnonzero((y > 0) & (y < 1))
        yield Pull(np.flatnonzero(y == 0), {"mu": -1, "cutzero": 1})
        yield Pull(ones, {"mu": 1, "cutzero": -1})
        yield Pull(ones, {"cutone": -1})
        yield Pull(between, {"mu": 1}, pinned=True)
        yield Pull(between, {"cutzero": 1}, pinned=True)
        yield Pull(between, {"cutone": 1})

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        zero, between, one = _log_chances(p)
        inside = between + Beta().log_density(np.where((y == 0) | (y == 1), 0.5, y), p)
        return np.select([y == 0, y == 1], [zero, one], inside)

    def mean(self, p: Values) -> np.ndarray:
        _, between, one = _log_chances(p)
        return np.exp(between) * p["mu"] + np.exp(one)

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        zero, _, one = _log_chances(p)
        uniform = rng.random(p.shape)
        inside = Beta().sample(p, rng)
        return np.select([uniform < np.exp(zero), 1 - uniform < np.exp(one)], [0.0, 1.0], inside)

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        zero, between, _ = _log_chances(p)
        return np.logaddexp(zero, between + Beta().log_cdf(y, p))

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        _, between, one = _log_chances(p)
        return np.logaddexp(one, between + Beta().log_sf(y, p))
