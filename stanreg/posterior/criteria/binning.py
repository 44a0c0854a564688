"""Forecasts and outcomes, averaged within bins of similar forecasts."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from stanreg.posterior.criteria.forecasts import Forecasts


def _edges(key: np.ndarray, weights: np.ndarray, bins: int) -> np.ndarray:
    """Borders that give the bins about equal weight, halfway between neighbouring values."""
    values, codes = np.unique(key, return_inverse=True)
    if len(values) == 1:
        return np.zeros(0)
    below = np.cumsum(np.bincount(codes, weights))
    targets = below[-1] * np.arange(1, bins) / bins
    cuts = np.unique([np.abs(below[:-1] - target).argmin() for target in targets]).astype(int)
    return (values[cuts] + values[cuts + 1]) / 2


def binned(
    forecasts: Forecasts,
    units: np.ndarray,
    labels: list[int],
    bins: int,
    blur: bool,
    x: np.ndarray | None = None,
) -> pd.DataFrame:
    """A row a bin of these observations and labels: `x`, `expected`, `observed`, and the latter's `variance`.

    Bins follow the forecast, or `x`. An observation pulls its own leave-one-out forecast away from itself, so
    among like observations a sharp border would part the successes from the failures. `blur` shares each
    one among the bins by the uncertainty of its forecast, which is far larger than that pull.
    """
    cells = np.ix_(units, np.array(labels))
    expected = forecasts.expected[cells].ravel()
    observed = forecasts.observed[cells].ravel()
    variance = forecasts.variance[cells].ravel()
    weights = forecasts.weights[units].repeat(len(labels))
    copies = forecasts.copies[units].repeat(len(labels))
    key = expected if x is None else x.repeat(len(labels))
    blur_width = np.zeros(len(key))
    if blur and x is None:
        blur_width = forecasts.uncertainty[cells].ravel()

    rows = []
    below_last_edge = np.zeros(len(key))
    for edge in [*_edges(key, weights, bins), np.inf]:
        with np.errstate(all="ignore"):
            below_edge = np.where(blur_width > 0, ndtr((edge - key) / blur_width), key <= edge)
        in_bin = weights * (below_edge - below_last_edge)
        below_last_edge = below_edge
        if in_bin.sum() > 0:
            shares = in_bin / in_bin.sum()
            rows.append([shares @ key, shares @ expected, shares @ observed, (shares**2 / copies) @ variance])
    return pd.DataFrame(rows, columns=["x", "expected", "observed", "variance"]).sort_values("x")
