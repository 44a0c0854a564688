"""A simulation with a known truth, and the intervals that stanreg reports for it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import stanreg


@dataclass(frozen=True)
class Interval:
    """A reported 95% interval, beside the true value that it is about."""

    low: float
    high: float
    truth: float

    @property
    def covers(self) -> bool:
        return bool(self.low <= self.truth <= self.high)


@dataclass(frozen=True)
class Study:
    """`replicate(rng, brm)` simulates one data set, fits it with `brm`, and returns each interval by its name."""

    name: str
    replicate: Callable[[np.random.Generator, Callable[..., stanreg.Fit]], dict[str, Interval]]


def from_row(row: Any, truth: float) -> Interval:
    """The interval in a row of a table of effects."""
    return Interval(row["conf_low"], row["conf_high"], truth)
