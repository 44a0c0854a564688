"""Checks of the response's distribution as a whole: its shape, its spread and its zeros."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from stanreg.families.additions.observation import NONE, RIGHT
from stanreg.families.values import Values
from stanreg.posterior.checks.base import BAND, Check, Panel
from stanreg.posterior.checks.batches import Batch
from stanreg.posterior.checks.cumulative import has_cdf, normal_scores, randomised
from stanreg.posterior.checks.observations import Observations
from stanreg.posterior.checks.significance import chi_square_score
from stanreg.posterior.distribution import cdf

#: The points of a quantile plot.
_QUANTILES = 60


class Uniformity(Check):
    """Neyman's smooth test, on the first four Legendre polynomials of the probabilities."""

    name = "uniformity"

    def scores(self, batch: Batch) -> np.ndarray:
        centred = 2 * batch.uniform - 1
        count = centred.shape[1]
        sums = [math.sqrt(2 * k + 1) * special.eval_legendre(k, centred).sum(axis=1) for k in range(1, 5)]
        return np.stack(sums, axis=1) / math.sqrt(count)

    def finding(self, mean_scores: np.ndarray) -> str:
        return "the responses' distribution has another shape"

    def panel(self, batch: Batch, outcome: int) -> Panel:
        ordered = np.sort(batch.normal[outcome], axis=0).mean(axis=1)
        count = len(ordered)
        extreme = special.ndtri(0.5 / count)
        ranks = np.unique(np.ceil(count * special.ndtr(np.linspace(extreme, -extreme, _QUANTILES)))).astype(
            int
        )
        low, middle, high = special.ndtri(
            special.betaincinv(ranks, count + 1 - ranks, [[0.025], [0.5], [0.975]])
        )
        departures = ordered[ranks - 1] - middle
        return Panel(
            middle, departures, low - middle, high - middle, "Normal quantile", "Residual minus quantile"
        )


class Dispersion(Check):
    """The residuals' sum of squares."""

    name = "dispersion"

    def scores(self, batch: Batch) -> np.ndarray:
        squares = np.square(batch.normal).sum(axis=1, keepdims=True)
        return chi_square_score(squares, batch.normal.shape[1])

    def finding(self, mean_scores: np.ndarray) -> str:
        return "overdispersed" if mean_scores[0] > 0 else "underdispersed"

    def panel(self, batch: Batch, outcome: int) -> Panel:
        residuals = batch.normal[outcome]
        count = len(residuals)
        variance = np.square(residuals).mean()
        low, high = special.chdtri(count, [[0.975], [0.025]]) / count
        return Panel(
            np.zeros(1), np.array([variance]), low, high, "All observations", "Variance of the residuals", []
        )


class Zeros(Check):
    """The number of zeros, against the binomial distribution that has its mean and variance."""

    name = "zeros"
    reads = "chances of zero"

    def __init__(self, observations: Observations) -> None:
        family = observations.family
        uncensored = observations.known.get("cens", NONE) == NONE
        self.observed = int(np.sum((observations.y == 0) & uncensored))

        def chances(p: Values) -> np.ndarray:
            return cdf(family, np.zeros((p.shape[0], 1)), p)[None]

        self.reader = chances

    def scores(self, batch: Batch) -> np.ndarray:
        chances = batch.readings[self.reads] + np.finfo(float).eps
        expected = chances.sum(axis=1, keepdims=True)
        chance = np.minimum(np.square(chances).sum(axis=1, keepdims=True) / expected, 1)
        trials = expected / chance

        def at_most(count: int) -> np.ndarray:
            if count < 0:
                return np.zeros(trials.shape)
            return np.where(count < trials, special.betaincc(count + 1, np.abs(trials - count), chance), 1)

        return normal_scores(randomised(at_most(self.observed - 1), at_most(self.observed), batch.rng))

    def finding(self, mean_scores: np.ndarray) -> str:
        return "too many zeros" if mean_scores[0] > 0 else "too few zeros"

    def panel(self, batch: Batch, outcome: int) -> Panel:
        chances = batch.readings[self.reads][0]
        expected = chances.sum(axis=0).mean(keepdims=True)
        margin = BAND * np.sqrt((chances * (1 - chances)).sum(axis=0).mean())
        low = np.maximum(expected - margin, 0)
        return Panel(
            np.zeros(1),
            np.array([self.observed]),
            low,
            expected + margin,
            "All observations",
            "Number of zeros",
            [],
        )


def shape_checks(observations: Observations) -> Iterator[Check]:
    """Those that apply to the response."""
    if observations.is_binary:
        return
    yield Uniformity()
    if _has_bound_spread(observations):
        yield Dispersion()
    if _has_countable_zeros(observations):
        yield Zeros(observations)


def _has_bound_spread(observations: Observations) -> bool:
    """Whether the response is a count, or has no parameter that would fit any spread."""
    family = observations.family
    if family.support.integer:
        return family.vector_valued or not family.categories
    response = observations.response
    estimated = {*response.scalars, *response.predictors} - {dpar.name for dpar in family.dpars if dpar.main}
    return not (estimated or family.wholes())


def _has_countable_zeros(observations: Observations) -> bool:
    """Whether the response is a count that can be zero, and censoring hides none."""
    family = observations.family
    known = observations.known
    is_count = family.support.integer and not family.categories and has_cdf(observations.response)
    all_seen = np.isin(known.get("cens", NONE), (NONE, RIGHT)).all()
    return bool(is_count and all_seen and np.min(known.get("lb", 0)) <= 0)
