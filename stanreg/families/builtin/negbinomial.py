"""The negative binomial distribution, and the geometric as its special case."""

from typing import ClassVar

import numpy as np
from scipy import special

from stanreg.core.links import POSITIVE_LINKS, softplus
from stanreg.families.base import Dpar, Form, mu
from stanreg.families.builtin.poisson import poisson_draws
from stanreg.families.count_sums import log_cdf_by_sum
from stanreg.families.kinds import COUNT_LINKS, Counts
from stanreg.families.numerics import log_incomplete_beta, positive, times_log
from stanreg.families.values import Values


def _standard(p: Values) -> tuple[np.ndarray, np.ndarray]:
    """The shape, which grows with the exposure as the mean does, and the log of their ratio."""
    shape = p["shape"] if "shape" in p else np.ones(1)
    shape = shape * p["rate"] if "rate" in p else shape
    return shape, p.log("mu") - np.log(shape)


def _log_cdf(y: np.ndarray, p: Values) -> np.ndarray:
    shape, odds = _standard(p)
    return log_incomplete_beta(shape, y + 1, special.expit(-odds), special.expit(odds))


class Negbinomial(Counts):
    """Counts with mean `mu` and variance `mu + mu^2 / shape`."""

    name = "negbinomial"
    form: ClassVar[Form | None] = Form.NEGATIVE_BINOMIAL
    log_concave = ("log",)
    dpars: tuple[Dpar, ...] = (
        mu(*COUNT_LINKS),
        Dpar("shape", POSITIVE_LINKS, lower=0, prior="inv_gamma(0.4, 0.3)"),
    )
    template = "families/negbinomial.stan.j2"

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        shape, odds = _standard(p)
        ways = -special.betaln(y + 1, shape) - np.log(y + shape)
        return ways - shape * softplus(odds) - times_log(y, softplus(-odds))

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        shape, odds = _standard(p)
        return poisson_draws(np.exp(odds) * rng.standard_gamma(positive(shape), p.shape), rng)

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        shape, odds = _standard(p)
        log_complement = -softplus(odds)
        chance = -np.expm1(log_complement)
        return log_cdf_by_sum(y, p, shape * log_complement, (chance, (shape - 1) * chance), _log_cdf)

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        shape, odds = _standard(p)
        return log_incomplete_beta(y + 1, shape, special.expit(odds), special.expit(-odds))

    def log_excess(self, y: np.ndarray, p: Values) -> np.ndarray:
        shape, odds = _standard(p)
        return odds + np.log(y + shape) + self.log_density(y, p)


class Geometric(Negbinomial):
    """Counts with mean `mu` and variance `mu + mu^2`."""

    name = "geometric"
    form = None
    dpars = (mu(*COUNT_LINKS),)
