"""What families share when their `mu` has the same range, and parameters that several of them have."""

import math
from collections.abc import Iterator
from typing import Self

import numpy as np
import pandas as pd

from stanreg.core.links import CDF_LINKS, POSITIVE_LINKS
from stanreg.families.base import Dpar, Family, Known, Pull, binary_pulls
from stanreg.families.support import COUNTS, POSITIVE

#: The additions of a family that has a CDF.
WITH_CDF = frozenset({"weights", "cens", "trunc"})
#: Those of one that also has a density throughout a fixed range, so that a response can be a parameter.
CONTINUOUS = WITH_CDF | {"mi"}
MEAN_LINKS = ("log", "identity", "inverse", "softplus", "squareplus")
COUNT_LINKS = ("log", "identity", "sqrt", "softplus", "squareplus")
SHAPE = Dpar("shape", POSITIVE_LINKS, lower=0, prior="gamma(0.01, 0.01)")
PHI = Dpar("phi", POSITIVE_LINKS, lower=0, prior="gamma(0.01, 0.01)")
NDT = Dpar("ndt", POSITIVE_LINKS, lower=0, prior="uniform(0, min_Y)", intercept_prior="")


def share(name: str) -> Dpar:
    """A parameter that is a probability."""
    return Dpar(name, ("logit", "identity"), 0, 1, prior="beta(1, 1)", intercept_prior="logistic(0, 1)")


def probability_pulls(dpar: Dpar, successes: np.ndarray, failures: np.ndarray) -> Iterator[Pull]:
    """The pulls on a probability under any link. Some links reach 0 or 1 at a finite predictor."""
    if dpar.link in CDF_LINKS:
        yield from binary_pulls(dpar.name, successes, failures)
    else:
        free = failures & ~successes & (dpar.link == "log")
        yield Pull(np.flatnonzero(free), {dpar.name: -1})
        yield Pull(np.flatnonzero((successes | failures) & ~free), {dpar.name: 1}, pinned=True)


class Delayed(Family):
    """Response times that start at the non-decision time `ndt`, which lies below them all."""

    smallest: float

    def learn(self, response: pd.DataFrame, known: Known) -> Self:
        learned = super().learn(response, known)
        learned.smallest = float(learned.encode(response, known).min())
        return learned.with_dpar("ndt", upper=learned.smallest, start=learned.smallest / 4)

    def prior_numbers(self) -> dict[str, float]:
        return {"min_Y": self.smallest}


class PositiveMean(Family):
    """Families whose `mu` is a positive mean."""

    support = POSITIVE
    mu_range = (0, math.inf)
    additions = WITH_CDF

    @property
    def tail_directions(self) -> dict[int, int]:
        one_sided = {"identity": {1: 1}, "sqrt": {1: 1}, "inverse": {-1: 1}, "1/mu^2": {-1: 1}}
        return one_sided.get(self.link, {-1: -1, 1: 1})


class Counts(PositiveMean):
    """Counts without an upper limit, whose mean `mu` only zeros can drive to nothing."""

    support = COUNTS
    additions = WITH_CDF | {"rate"}

    def typical(self, y: np.ndarray, known: Known) -> tuple[float, float]:
        return super().typical(y / known.get("rate", 1), known)

    def pulls(self, y: np.ndarray, known: Known) -> Iterator[Pull]:
        if -1 in self.tail_directions:
            yield Pull(np.flatnonzero(y == 0), {"mu": -1})
            yield Pull(np.flatnonzero(y > 0), {"mu": 1}, pinned=True)


class Probability(Family):
    """Families whose `mu` lies between 0 and 1."""

    mu_range = (0, 1)

    @property
    def tail_directions(self) -> dict[int, int]:
        return {"identity": {}, "log": {-1: -1}}.get(self.link, {-1: -1, 1: 1})

    def typical(self, y: np.ndarray, known: Known) -> tuple[float, float]:
        if self.link in CDF_LINKS:
            return super().typical(y, known)
        # Under the other links the chains must start well within the range.
        mean = (y.sum() + 0.5) / (known.get("trials", np.ones(len(y))).sum() + 1)
        if self.link == "log":
            return math.log(mean), -0.1 * math.log(mean)
        return mean, 0.1 * min(mean, 1 - mean)
