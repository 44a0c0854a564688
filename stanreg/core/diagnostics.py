"""R-hat and effective sample sizes, as in R's posterior package, over arrays (..., chains, draws).

A quantity that is constant, or not finite, or has under four draws in half a chain, gets NaN. Where chains
are correlated at every lag, ArviZ sums two more lags than R, which moves a poor ESS by a few percent.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def array_stats() -> Any:
    """ArviZ's functions on plain arrays, which take seconds to import."""
    from arviz_stats.base import array_stats

    return array_stats


@contextmanager
def importing() -> Iterator[None]:
    """Do that slow import while the block waits for Stan."""
    if "arviz_stats.base" in sys.modules:
        yield
        return
    thread = threading.Thread(target=array_stats)
    thread.start()
    try:
        yield
    finally:
        thread.join()


def rhat(x: ArrayLike) -> np.ndarray:
    """Rank-normalised split R-hat: the larger of those for location and for scale."""

    def statistic(series: np.ndarray) -> np.ndarray:
        folded = np.abs(series - np.median(series, axis=(1, 2), keepdims=True))
        # Split here, because ArviZ refuses one chain before it splits.
        bulk, tail = (array_stats().rhat(_scores(_split(s)), method="identity") for s in (series, folded))
        return np.maximum(bulk, tail)

    return _where_defined(statistic, x)


def ess_bulk(x: ArrayLike) -> np.ndarray:
    """Effective sample size for the centre of the distribution."""
    return _where_defined(lambda series: array_stats().ess(_scores(_split(series)), method="identity"), x)


def ess_tail(x: ArrayLike) -> np.ndarray:
    """The smaller of the effective sample sizes for the 5% and 95% quantiles."""

    def statistic(series: np.ndarray) -> np.ndarray:
        below = series <= np.quantile(series, (0.05, 0.95), axis=(1, 2), keepdims=True)
        return ess_mean(below).min(axis=0)

    return _where_defined(statistic, x)


def ess_mean(x: ArrayLike) -> np.ndarray:
    """Effective sample size for the mean."""

    def statistic(series: np.ndarray) -> np.ndarray:
        # ArviZ takes values on a tiny scale for constants.
        return array_stats().ess(series / np.ptp(series, axis=(1, 2), keepdims=True), method="mean")

    return _where_defined(statistic, x)


def _split(series: np.ndarray) -> np.ndarray:
    half = series.shape[2] // 2
    return np.concatenate([series[:, :, :half], series[:, :, -half:]], axis=1)


def _scores(series: np.ndarray) -> np.ndarray:
    """The normal quantiles of each series' ranks."""
    from scipy.special import ndtri
    from scipy.stats import rankdata

    flat = series.reshape(len(series), -1)
    return ndtri((rankdata(flat, axis=1) - 3 / 8) / (flat.shape[1] + 1 / 4)).reshape(series.shape)


def _where_defined(statistic: Callable[[np.ndarray], np.ndarray], x: ArrayLike) -> np.ndarray:
    values = np.asarray(x, dtype=float)
    result = np.full(values.shape[:-2], np.nan)
    if values.shape[-1] >= 8 and values.size:
        series, flat = values.reshape(-1, *values.shape[-2:]), result.reshape(-1)
        with np.errstate(all="ignore"):
            width = np.ptp(series, axis=(1, 2))
            defined = np.flatnonzero(np.isfinite(width) & (width > 0))
            step = max(1, 2**20 // series[0].size)
            for first in range(0, len(defined), step):
                block = defined[first : first + step]
                flat[block] = statistic(series[block])
    return result[()]
