"""Completing censored responses, so that they can stand beside uncensored predictions (Gelman et al. 2005)."""

import numpy as np

from stanreg.families.additions import observation, truncation
from stanreg.families.base import Family
from stanreg.families.values import Values


def completed(family: Family, y: np.ndarray, p: Values, rng: np.random.Generator) -> np.ndarray:
    """The responses, with each censored one drawn from the model within its interval, as rows x draws."""
    if "cens" not in p or not len(rows := np.flatnonzero(p["cens"])):
        return y
    values, some = np.array(np.broadcast_to(y, p.shape)), observation.adjusted(p).take(rows)
    start, end = observation.censoring_interval(family, y[rows], some)
    values[rows] = np.minimum(truncation.sample_between(family, start, end, some, rng), family.horizon)
    return values
