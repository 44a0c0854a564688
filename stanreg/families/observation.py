"""A family as the rows observe it: with the additions that change its density, mean and draws."""

from collections.abc import Iterator

import numpy as np

from stanreg.families.base import Family, Known, Pull
from stanreg.families.values import Values


def log_likelihood(family: Family, y: np.ndarray, p: Values) -> np.ndarray:
    density = family.log_density(y, p)
    if "weights" not in p:
        return density
    weights = family.observation_weights(p["weights"], p)
    return np.where(weights > 0, weights * density, 0)


def expectation(family: Family, p: Values) -> np.ndarray:
    return family.mean(p)


def simulate(family: Family, p: Values, rng: np.random.Generator) -> np.ndarray:
    return family.sample(p, rng)


def pulls(family: Family, y: np.ndarray, known: Known) -> Iterator[Pull]:
    """The family's pulls, with every parameter that they leave out pinned by every row."""
    stated = list(family.pulls(y, known))
    named = {"mu" if isinstance(key, int) else key for pull in stated for key in pull.weights}
    everything = np.arange(y.shape[-1])
    stated += [
        Pull(everything, {dpar.name: 1}, pinned=True) for dpar in family.dpars if dpar.name not in named
    ]
    for pull in stated:
        counted = known["weights"][pull.rows] > 0 if "weights" in known else slice(None)
        against = None if pull.against is None else pull.against[counted]
        yield Pull(pull.rows[counted], pull.weights, pull.pinned, against)
