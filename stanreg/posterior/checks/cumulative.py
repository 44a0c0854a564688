"""Where each response lies in the distribution that each draw gives it."""

import numpy as np
from scipy import special

from stanreg.core.draws import Draws
from stanreg.families.additions import observation
from stanreg.families.base import Family
from stanreg.families.values import Values
from stanreg.model.likelihood import Independent
from stanreg.model.response import Response
from stanreg.posterior.distribution import cdf, recorded_interval
from stanreg.posterior.labels import has_order

#: Probabilities nearer than this to 0 or 1 are lost to rounding, so normal scores end at about 8.
SMALLEST_TAIL = 1e-15
#: Without a distribution function, a response is ranked among this many replicates of each draw.
_REPLICATES = 15

#: P(Y < y) and P(Y <= y), each outcomes x rows x draws.
Limits = tuple[np.ndarray, np.ndarray]


def has_cdf(response: Response) -> bool:
    """Whether the distribution function of the response, as it was recorded, can be computed."""
    families = response.family.components or [response.family]
    if response.family.runs_user_code:
        # The user need write one only for censoring.
        return "cens" in response.additions
    return all(
        family.intercept == "thresholds" or type(family).log_cdf is not Family.log_cdf for family in families
    )


def limits(
    response: Response, y: np.ndarray, p: Values, draws: Draws, rng: np.random.Generator, sequential: bool
) -> Limits:
    """The probabilities below each response, and up to it; for a censored one, below and up to its interval.

    An ordered response is one outcome. Otherwise each category's indicator, count or share is an outcome.
    In a series with a covariance, a row is given the others, or with `sequential` the earlier ones.
    """
    family = response.family
    (p,) = Independent([response]).given_series([y], [p], draws, sequential)
    if is_indicator(family):
        lower, upper = _indicator_limits(family, y, p)
    elif has_cdf(response):
        lower, upper = _exact_limits(family, y, p)
    else:
        lower, upper = _simulated_limits(family, y, p, rng)
    return lower.reshape(-1, *p.shape), upper.reshape(-1, *p.shape)


def is_indicator(family: Family) -> bool:
    """Whether each row only says which label occurred: a binary or nominal outcome, or a choice."""
    if family.categories:
        return not (family.vector_valued or has_order(family))
    return bool(family.unit) or hasattr(family, "levels")


def _indicator_limits(family: Family, y: np.ndarray, p: Values) -> Limits:
    chance = observation.expectation(family, p)
    failure = np.broadcast_to(1 - chance, np.broadcast_shapes(chance.shape, p.shape))
    occurred = family.numeric(y) == 1
    return np.where(occurred, failure, 0), np.where(occurred, 1, failure)


def _exact_limits(family: Family, y: np.ndarray, p: Values) -> Limits:
    start, end = recorded_interval(family, y, p)
    upper = cdf(family, end, p)
    if np.array_equal(start, end):
        return upper, upper
    return cdf(family, start, p), upper


def _simulated_limits(family: Family, y: np.ndarray, p: Values, rng: np.random.Generator) -> Limits:
    """The response's rank among itself and some replicates, which is uniform however few they are."""
    shape = np.broadcast_shapes(y.shape, p.shape)
    smaller = np.zeros(shape)
    no_larger = np.ones(shape)
    for _ in range(_REPLICATES):
        replicate = observation.simulate(family, p, rng)
        smaller += replicate < y
        no_larger += replicate <= y
    return smaller / (_REPLICATES + 1), no_larger / (_REPLICATES + 1)


def randomised(lower: np.ndarray, upper: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random probability between the limits, which is uniform under the model (Dunn and Smyth 1996)."""
    return lower + rng.random(lower.shape) * (upper - lower)


def normal_scores(probabilities: np.ndarray) -> np.ndarray:
    """The standard normal quantiles of probabilities, kept finite."""
    return special.ndtri(np.clip(probabilities, SMALLEST_TAIL, 1 - SMALLEST_TAIL))
