"""The residuals that each draw gives, a few draws at a time.

Under a true model, the quantile residuals at one draw from the posterior are independent and standard normal, with
or without group effects (Johnson 2007). No row is left out, so Pareto k plays no part.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stanreg.families.mixture import HISTORY, Mixture
from stanreg.families.pools import Pools
from stanreg.families.values import Values
from stanreg.posterior.checks.cumulative import limits, normal_scores, randomised
from stanreg.posterior.checks.observations import Observations
from stanreg.posterior.prediction import Chunk

#: The draws that the tests use, and the most that one batch holds.
DRAWS = 400
_BATCH_DRAWS = 100
#: Residuals in one batch.
_BATCH_CELLS = 1_000_000

#: Something more that a check needs of the family's parameters, as anything x rows x draws.
Reader = Callable[[Values], np.ndarray]


@dataclass(frozen=True)
class Batch:
    """Arrays of outcomes x observations x draws."""

    #: P(Y < y), and a random probability between that and P(Y <= y).
    below: np.ndarray
    uniform: np.ndarray
    #: What each check's `reader` gave.
    readings: Mapping[str, np.ndarray]
    rng: np.random.Generator

    @cached_property
    def normal(self) -> np.ndarray:
        """The quantile residuals."""
        return normal_scores(self.uniform)

    @cached_property
    def scaled(self) -> np.ndarray:
        """The residuals over their root mean square, so that a wrong dispersion does not pass for a pattern."""
        return self.normal / np.sqrt(np.square(self.normal).mean(axis=1, keepdims=True))

    @cached_property
    def sizes(self) -> np.ndarray:
        """The residuals' standardised sizes. The cube root of a square is nearly normal."""
        sizes = np.cbrt(np.square(self.normal))
        return (sizes - sizes.mean(axis=1, keepdims=True)) / sizes.std(axis=1, keepdims=True)


def _given_class(family: Mixture, y: np.ndarray, p: Values, rng: np.random.Generator) -> Values:
    """The parameters once each cluster's latent class is drawn, which makes its rows independent."""
    log_joint = family.log_joint(y, p)
    drawn = np.argmax(log_joint + rng.gumbel(size=log_joint.shape), axis=0)
    of_row = family.observations(p, p.shape[0])[1]
    components = np.arange(len(log_joint))[:, None, None]
    return p.with_value(HISTORY, np.where(components == drawn[of_row], 0, -np.inf))


def _race(lower: np.ndarray, upper: np.ndarray, situations: Pools, rng: np.random.Generator) -> np.ndarray:
    """Independent uniform residuals for the rows of choice situations, whose indicators are not independent.

    A choice is a race of exponential times, with the probabilities as rates. These are those times, drawn given the
    winner, and turned into probabilities that are high for an early arrival.
    """
    chosen = upper[0] == 1
    chance = 1 - np.where(chosen, lower[0], upper[0])
    winning_time = rng.standard_exponential((len(situations), chance.shape[1]))[situations.of]
    delay = np.where(chosen, 0, rng.standard_exponential(chance.shape))
    return np.exp(-chance * winning_time - delay)[None]


def batches(observations: Observations, readers: Mapping[str, Reader]) -> Iterator[Batch]:
    """Batches that together hold `DRAWS` evenly spaced draws. Each is spread over all chains."""
    prediction = observations.prediction
    total = len(prediction.draws)
    positions = np.linspace(0, total, min(DRAWS, total), endpoint=False).astype(int)
    cells = max(len(observations), len(prediction.frame)) * max(len(observations.categories), 1)
    count = math.ceil(len(positions) / np.clip(_BATCH_CELLS // cells, 1, _BATCH_DRAWS))
    for number in range(count):
        rng = np.random.default_rng([prediction.seed, number, count])
        yield _batch(observations, positions[number::count], readers, rng)


def _batch(
    observations: Observations, positions: np.ndarray, readers: Mapping[str, Reader], rng: np.random.Generator
) -> Batch:
    prediction = observations.prediction.with_draws(positions)
    family = observations.family
    # A chunk's own random numbers would be the same in every batch.
    seed = int(rng.integers(2**62))

    def compute(chunk: Chunk) -> list[np.ndarray]:
        chunk_rng = np.random.default_rng([seed, int(chunk.rows[0])])
        y = chunk.ys[0]
        p = chunk.ps[0]
        if isinstance(family, Mixture) and family.cluster:
            p = _given_class(family, y, p, chunk_rng)
        lower, upper = limits(observations.response, y, p, prediction.draws, chunk_rng, sequential=True)
        return [lower, upper, *(read(p) for read in readers.values())]

    rows, results = zip(*prediction.map(compute, observed=True), strict=True)
    places = np.zeros(len(prediction.frame), int)
    computed = np.concatenate(rows)
    places[computed] = np.arange(len(computed))
    lower, upper, *readings = (
        np.concatenate(parts, axis=1)[:, places[observations.rows]] for parts in zip(*results, strict=True)
    )
    if observations.situations is None:
        uniform = randomised(lower, upper, rng)
    else:
        uniform = _race(lower, upper, observations.situations, rng)
    return Batch(lower, uniform, dict(zip(readers, readings, strict=True)), rng)
