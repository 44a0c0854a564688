"""Likelihoods that are probabilities of intervals: of categories, of censored responses and of truncation."""

from typing import NamedTuple

import numpy as np

from stanreg.families.additions import observation
from stanreg.families.base import Family, Known
from stanreg.families.pools import Pools
from stanreg.families.values import Values
from stanreg.terms.thresholds import Thresholds


class Intervals(NamedTuple):
    """Each adds its weight, times the log probability from `low` to `high`, to the log likelihood of its row.

    An open end is infinite.
    """

    rows: np.ndarray
    weights: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def join(self, other: "Intervals") -> "Intervals":
        """These intervals, followed by the others."""
        return Intervals(*(np.concatenate(pair) for pair in zip(self, other, strict=True)))

    def where(self, mask: np.ndarray) -> "Intervals":
        """The intervals that the mask picks."""
        return Intervals(*(values[mask] for values in self))


def of_successes(successes: np.ndarray, failures: np.ndarray) -> Intervals:
    """The latent variable of a success is above zero, and that of a failure below."""
    rows = np.arange(len(successes))
    zeros = np.zeros(len(rows))
    above = Intervals(rows, successes, zeros, zeros + np.inf)
    below = Intervals(rows, failures, zeros - np.inf, zeros)
    return above.join(below)


def of_categories(thresholds: Thresholds, sets: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Intervals:
    """The ends are the numbers of thresholds, from 1 and through all sets in turn. `sets` has each row's set."""
    counts = np.array([threshold_set.count for threshold_set in thresholds.sets])
    earlier = (np.cumsum(counts) - counts)[sets]
    low = np.where(y > 0, earlier + y, -np.inf)
    high = np.where(y < counts[sets], earlier + y + 1, np.inf)
    return Intervals(np.arange(len(y)), weights, low, high)


def as_steps(categories: Intervals, y: np.ndarray) -> Intervals:
    """The tails of a sequential model: above each threshold that a row passes, and below that at which it stops."""
    stops = categories._replace(low=np.full(len(y), -np.inf)).where(categories.high < np.inf)
    passed = np.repeat(categories.rows, y.astype(np.intp))
    low = categories.low[passed] - Pools(passed).positions()
    passes = Intervals(passed, categories.weights[passed], low, np.full(len(passed), np.inf))
    return stops.join(passes)


def of_bounds(family: Family, y: np.ndarray, known: Known, weights: np.ndarray) -> Intervals:
    """The intervals of the censored rows, and those of truncation, whose weights are negative since they divide.

    A lower end that leaves nothing out is open.
    """
    rows = np.arange(len(y))
    columns = {"cens": np.full(len(y), observation.NONE), **known}
    p = Values({name: values[:, None] for name, values in columns.items()}, {}, (len(y), 1))
    lower, upper = observation.bounds(family, p)
    low, high = observation.censoring_interval(family, y[:, None], p)
    censored = Intervals(rows, weights, low[:, 0], high[:, 0]).where(columns["cens"] != observation.NONE)
    intervals = censored.join(Intervals(rows, -weights, lower[:, 0], upper[:, 0]))
    below_all = family.support.lower - family.support.integer
    intervals = intervals._replace(low=np.where(intervals.low > below_all, intervals.low, -np.inf))
    return intervals.where((intervals.low > -np.inf) | (intervals.high < np.inf))
