"""R-hat and effective sample sizes (Vehtari et al. 2021) as in R's posterior, over arrays (..., chains, draws).

A quantity that is constant, or not finite, or has under four draws in half a chain, gets NaN. ArviZ has these
functions too, but importing them takes several times as long as a small fit, and every fit needs them.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft
from scipy.special import ndtri


def array_stats() -> Any:
    """ArviZ's functions on plain arrays, which take seconds to import."""
    from arviz_stats.base import array_stats

    return array_stats


def rhat(x: ArrayLike) -> np.ndarray:
    """Rank-normalised split R-hat: the larger of those for location and for scale."""

    def statistic(series: np.ndarray) -> np.ndarray:
        folded = np.abs(series - np.median(series, axis=(1, 2), keepdims=True))
        bulk = _scale_reduction(_scores(split_chains(series)))
        tail = _scale_reduction(_scores(split_chains(folded)))
        return np.maximum(bulk, tail)

    return _where_defined(statistic, x)


def ess_bulk(x: ArrayLike) -> np.ndarray:
    """Effective sample size for the centre of the distribution."""
    return _where_defined(lambda series: effective_size(_scores(split_chains(series))), x)


def ess_tail(x: ArrayLike) -> np.ndarray:
    """The smaller of the effective sample sizes for the 5% and 95% quantiles."""

    def statistic(series: np.ndarray) -> np.ndarray:
        below = series <= np.quantile(series, (0.05, 0.95), axis=(1, 2), keepdims=True)
        return ess_mean(below).min(axis=0)

    return _where_defined(statistic, x)


def ess_mean(x: ArrayLike) -> np.ndarray:
    """Effective sample size for the mean."""

    def statistic(series: np.ndarray) -> np.ndarray:
        # The squares of values on an extreme scale would underflow or overflow.
        return effective_size(split_chains(series / np.ptp(series, axis=(1, 2), keepdims=True)))

    return _where_defined(statistic, x)


def split_chains(series: np.ndarray) -> np.ndarray:
    """Quantities x chains x draws, with each chain's halves as two chains."""
    half = series.shape[2] // 2
    return np.concatenate([series[:, :, :half], series[:, :, -half:]], axis=1)


def effective_size(series: np.ndarray) -> np.ndarray:
    """The effective sample size of each quantity's mean, from quantities x chains x draws."""
    count = series.shape[1] * series.shape[2]
    rho = _autocorrelations(series)
    # As in Stan, it is at most `count * log10(count)`.
    time = np.maximum(_autocorrelation_time(rho), 1 / math.log10(count))
    return np.where(np.isnan(rho[:, 1]), np.nan, count / time)


def _autocorrelations(series: np.ndarray) -> np.ndarray:
    """Quantities x lags, from quantities x chains x draws. Differences between the chains count as correlation."""
    _, chains, length = series.shape
    means = series.mean(axis=2, keepdims=True)
    padded = fft.next_fast_len(2 * length, real=True)
    # Real and imaginary parts alternate, and their squares are summed over the chains.
    spectrum = np.ascontiguousarray(fft.rfft(series - means, padded)).view(float)
    squares = np.einsum("ncf,ncf->nf", spectrum, spectrum)
    autocovariance = fft.irfft(squares[:, ::2] + squares[:, 1::2], padded)[:, :length] / (chains * length)
    within = autocovariance[:, :1] * length / (length - 1)
    pooled = autocovariance[:, :1] + means.var(axis=1, ddof=1)
    rho = 1 - (within - autocovariance) / pooled
    rho[:, 0] = 1
    return rho


def _autocorrelation_time(rho: np.ndarray) -> np.ndarray:
    """Geyer's sum over pairs of lags, for as long as they stay positive, made monotone."""
    end = 2 * ((rho.shape[1] - 2) // 2)
    even = rho[:, :end:2]
    pairs = even + rho[:, 1:end:2]
    counted = np.logical_and.accumulate(pairs > 0, axis=1)
    counted[:, -1] = False
    total = (np.minimum.accumulate(pairs, axis=1) * counted).sum(axis=1)
    # The even lag of the first pair that is left out steadies the estimate for antithetic chains.
    first_left_out = (np.arange(len(rho)), counted.sum(axis=1))
    usable = (pairs[first_left_out] >= 0) | (even[first_left_out] > 0)
    return 2 * total - 1 + np.where(usable, even[first_left_out], 0)


def _scale_reduction(series: np.ndarray) -> np.ndarray:
    """The ratio of each quantity's standard deviation over all chains to that within them."""
    length = series.shape[2]
    within = series.var(axis=2, ddof=1).mean(axis=1)
    between = series.mean(axis=2).var(axis=1, ddof=1)
    return np.sqrt((length - 1) / length + between / within)


def _scores(series: np.ndarray) -> np.ndarray:
    """The normal quantiles of each series' ranks. Tied values share their mean rank."""
    flat = series.reshape(len(series), -1)
    count = flat.shape[1]
    order = flat.argsort(axis=1)
    ordered = np.take_along_axis(flat, order, axis=1)
    starts_run = np.ones(flat.shape, bool)
    starts_run[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(starts_run)
    lengths = np.diff(starts, append=flat.size)
    mean_ranks = starts % count + (lengths + 1) / 2
    scores = ndtri((mean_ranks - 3 / 8) / (count + 1 / 4))
    result = np.empty(flat.shape)
    np.put_along_axis(result, order, scores.repeat(lengths).reshape(flat.shape), axis=1)
    return result.reshape(series.shape)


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
