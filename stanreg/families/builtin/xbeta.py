"""The extended-support beta distribution of Kosmidis and Zeileis (2025)."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from stanreg.core.links import POSITIVE_LINKS, PROBABILITY_LINKS
from stanreg.families.base import Dpar, Known, Pull, mu
from stanreg.families.builtin.beta import Beta, beta_draws, shapes
from stanreg.families.kinds import PHI, Probability, probability_pulls
from stanreg.families.numerics import log_incomplete_beta
from stanreg.families.support import Support
from stanreg.families.values import Values

KAPPA = Dpar("kappa", POSITIVE_LINKS, lower=0, prior="gamma(0.01, 0.01)", start=0.1)


def _edge(p: Values) -> np.ndarray:
    """How much of the beta's range lies beyond each end."""
    return p["kappa"] / (1 + 2 * p["kappa"])


class Xbeta(Probability):
    """Proportions from 0 to 1: a beta variable, stretched by `kappa` past both ends and then cut back to them."""

    name = "xbeta"
    dpars = (mu(*PROBABILITY_LINKS), PHI, KAPPA)
    support = Support("numbers from 0 to 1", 0, 1)
    template = "families/xbeta.stan.j2"

    def pulls(self, y: np.ndarray, known: Known) -> Iterator[Pull]:
        return probability_pulls(self.dpars[0], y > 0, y < 1)

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        width = 1 + 2 * p["kappa"]
        inside = Beta().log_density((y + p["kappa"]) / width, p) - np.log(width)
        result = np.array(np.broadcast_to(inside, p.shape))
        for end, order in ((0, 1), (1, -1)):
            some = p.take(rows := np.flatnonzero(y[:, 0] == end))
            near, far = shapes(some)[::order]
            result[rows] = log_incomplete_beta(near, far, _edge(some), 1 - _edge(some))
        return result

    def mean(self, p: Values) -> np.ndarray:
        (a, b), kappa, edge = shapes(p), p["kappa"], _edge(p)

        def cut_off(near: np.ndarray, far: np.ndarray) -> np.ndarray:
            """The mean distance by which the stretched variable passes one end."""
            partial_mean = near / p["phi"] * special.betainc(near + 1, far, edge)
            return kappa * special.betainc(near, far, edge) - (1 + 2 * kappa) * partial_mean

        return np.clip((1 + 2 * kappa) * p["mu"] - kappa + cut_off(a, b) - cut_off(b, a), 0, 1)

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        return np.clip((1 + 2 * p["kappa"]) * beta_draws(p, rng) - p["kappa"], 0, 1)

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return Beta().log_cdf((y + p["kappa"]) / (1 + 2 * p["kappa"]), p)

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return Beta().log_sf((y + p["kappa"]) / (1 + 2 * p["kappa"]), p)
