"""A model with its data, and the reference against which a fit of it is judged."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import stanreg

#: The size of a reference's sample. Its distribution function is then right to about 0.01.
REFERENCE_DRAWS = 8000


class UnsettledError(Exception):
    """No reference could be computed that is good enough to judge by."""


@dataclass(frozen=True)
class Reference:
    """Draws of a few parameters from the whole posterior, and the share of its largest mode."""

    draws: pd.DataFrame
    largest_share: float


@dataclass(frozen=True)
class Case:
    """A model. It has either a `quadrature`, or `starts` and the parameters to compare."""

    formula: Any
    data: pd.DataFrame
    priors: Sequence[Any]
    family: Any = "gaussian"
    #: Computes the reference in NumPy.
    quadrature: Callable[[], Reference] | None = None
    #: Where each source of information alone would put the parameters of the textbook program.
    starts: Sequence[Mapping[str, Any]] = ()
    #: The public parameters in which the modes differ.
    compared: Sequence[str] = ()

    def textbook(self) -> stanreg.Model:
        """The model without any reformulation."""
        return stanreg.Model(self.formula, self.data, self.family, prior=self.priors, reformulate=False)

    def fit(self, **options: Any) -> stanreg.Fit:
        return stanreg.brm(self.formula, self.data, self.family, prior=self.priors, silent=True, **options)

    def fingerprint(self) -> str:
        """A short text that changes with the model or its data."""
        table = self.data.to_csv(float_format="%.8g")
        text = f"{self.formula} {self.family} {self.priors} {table}"
        return hashlib.sha256(text.encode()).hexdigest()[:12]


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def standard_scores(rng: np.random.Generator, count: int) -> np.ndarray:
    """Normal draws, moved to a mean of exactly 0 and a standard deviation of exactly 1."""
    values = rng.normal(size=count)
    return (values - values.mean()) / values.std()
