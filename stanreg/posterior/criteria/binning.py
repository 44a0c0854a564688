"""Forecasts and outcomes, averaged within bins of similar forecasts."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from stanreg.posterior.criteria.forecasts import Forecasts


def _edges(key: np.ndarray, weights: np.ndarray, bins: int) -> np.ndarray:
    """Borders that give the bins about equal weight, halfway between neighbouring values."""
    values, codes = np.unique(key, return_inverse=True)
    below = np.cumsum(np.bincount(codes, weights))
    if len(values) == 1:
        return np.zeros(0)
    targets = below[-1] * np.arange(1, bins) / bins
    cuts = np.unique([np.abs(below[:-1] - target).argmin() for target in targets]).astype(int)
    return (values[cuts] + values[cuts + 1]) / 2


def binned(
    found: Forecasts, units: np.ndarray, labels: list[int], bins: int, blur: bool, x: np.ndarray | None = None
) -> pd.DataFrame:
    """A row a bin of these observations and labels: `x`, `expected`, `observed`, and the latter's `variance`.

    Bins follow the forecast, or `x`. An observation pulls its own leave-one-out forecast away from itself, so
    among like observations a sharp border would part the successes from the failures. `blur` shares each
    one among the bins by the uncertainty of its forecast, which is far larger than that pull.
    """
    expected, observed, variance, uncertainty = (
        values[np.ix_(units, np.array(labels))].ravel()
        for values in (found.expected, found.observed, found.variance, found.uncertainty)
    )
    weights, copies = (values[units].repeat(len(labels)) for values in (found.weights, found.copies))
    key = expected if x is None else x.repeat(len(labels))
    width = uncertainty if blur and x is None else np.zeros(len(key))
    rows, before = [], np.zeros(len(key))
    for edge in [*_edges(key, weights, bins), np.inf]:
        with np.errstate(all="ignore"):
            below = np.where(width > 0, ndtr((edge - key) / width), key <= edge)
        own, before = weights * (below - before), below
        if (total := own.sum()) > 0:
            own /= total
            rows.append([own @ key, own @ expected, own @ observed, (own**2 / copies) @ variance])
    return pd.DataFrame(rows, columns=["x", "expected", "observed", "variance"]).sort_values("x")
