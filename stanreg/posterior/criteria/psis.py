"""Pareto smoothed importance sampling (Vehtari et al. 2024) over arrays of observations x draws.

ArviZ has these functions too, but loops over the observations in Python, which takes several times as long
and keeps the other cores waiting.
"""

import math

import numpy as np

#: The fewest draws to which a tail is fitted.
_SHORTEST_TAIL = 5
#: Log ratios that vary less than this are equal weights, which have no tail.
_FLAT = 1e-8


def pareto_k_limit(draws: int) -> float:
    """The largest Pareto k at which so many draws give a reliable estimate."""
    return min(1 - 1 / math.log10(max(draws, 11)), 0.7)


def log_mean_exp(values: np.ndarray) -> np.ndarray:
    """The log of the mean of the exponentials, over the last axis."""
    top = values.max(axis=-1, keepdims=True)
    top[~np.isfinite(top)] = 0
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - top).mean(axis=-1)) + top[..., 0]


def relative_efficiency(log_lik: np.ndarray, chains: int) -> np.ndarray:
    """Each likelihood's effective sample size for the mean, a draw; 1 where it is undefined."""
    from scipy import fft

    count, half = len(log_lik), log_lik.shape[1] // chains // 2
    if half < 6:
        return np.ones(count)
    with np.errstate(all="ignore"):
        series = np.exp(log_lik - log_lik.max(axis=1, keepdims=True)).reshape(count, chains, -1)
        halves = np.concatenate([series[..., :half], series[..., -half:]], axis=1)
        means = halves.mean(axis=2, keepdims=True)
        size = fft.next_fast_len(2 * half, real=True)
        spectrum = fft.rfft(halves - means, size).view(float)
        power = np.einsum("ncf,ncf->nf", spectrum, spectrum)
        covariance = fft.irfft(power[:, ::2] + power[:, 1::2], size)[:, :half] / (2 * chains * half)
        variance = covariance[:, :1]
        rho = 1 - (variance * half / (half - 1) - covariance) / (variance + means.var(axis=1, ddof=1))
        rho[:, 0] = 1
        total = 2 * chains * half
        efficiency = total / np.maximum(_autocorrelation_time(rho), 1 / math.log10(total)) / log_lik.shape[1]
    return np.where(np.isfinite(efficiency), efficiency, 1.0)


def _autocorrelation_time(rho: np.ndarray) -> np.ndarray:
    """Geyer's sum over pairs of lags, for as long as they stay positive, made monotone."""
    end = 2 * ((rho.shape[1] - 2) // 2)
    even = rho[:, :end:2]
    pairs = even + rho[:, 1:end:2]
    summed = np.logical_and.accumulate(pairs > 0, axis=1)
    summed[:, -1] = False
    stop = np.arange(len(rho)), summed.sum(axis=1)
    last = np.where((pairs[stop] >= 0) | (even[stop] > 0), even[stop], 0)
    return 2 * (np.minimum.accumulate(pairs, axis=1) * summed).sum(axis=1) - 1 + last


def smoothed_log_weights(log_lik: np.ndarray, r_eff: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The normalised log weights that leave each observation out, and each one's Pareto k.

    k is 0 for a constant likelihood, and infinite where no tail can be fitted.
    """
    count, draws = log_lik.shape
    with np.errstate(all="ignore"):
        least = log_lik.min(axis=1, keepdims=True)
        weights = least - log_lik
        # Draws under which the observation is impossible take all the weight.
        impossible = np.isneginf(least[:, 0])
        weights[impossible] = np.where(np.isneginf(log_lik[impossible]), 0, -np.inf)
        flat = weights.min(axis=1) > -_FLAT
        lengths = np.ceil(np.minimum(0.2 * draws, 3 * np.sqrt(draws / r_eff))).astype(int)
        k = np.full(count, np.inf)
        if (longest := lengths.max()) >= _SHORTEST_TAIL:
            rows = np.arange(count)[:, None]
            places = np.argpartition(weights, draws - longest - 1, axis=1)[:, -longest - 1 :]
            places = places[rows, np.argsort(-weights[rows, places], axis=1)]
            weights[rows, places], k = _smoothed_tails(weights[rows, places], lengths[:, None])
        weights -= (log_mean_exp(weights) + math.log(draws))[:, None]
    return weights, np.where(impossible, np.inf, np.where(flat, 0, k))


def _smoothed_tails(largest: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Replace the first `lengths` of each row's falling log weights by a fitted distribution's quantiles."""
    ranks = np.arange(largest.shape[1])
    cutoff = np.take_along_axis(largest, lengths, axis=1)
    excess = np.where(ranks < lengths, -np.exp(largest) * np.expm1(cutoff - largest), 0)
    k, sigma = _generalised_pareto(excess, lengths)
    fitted = np.isfinite(k) & (lengths >= _SHORTEST_TAIL) & (np.take_along_axis(largest, lengths - 1, 1) < 0)
    quantiles = sigma * np.expm1(-k * np.log((ranks + 0.5) / lengths)) / k
    smooth = np.minimum(np.log(quantiles + np.exp(cutoff)), 0)
    return np.where(fitted & (ranks < lengths), smooth, largest), np.where(fitted, k, np.inf)[:, 0]


def _generalised_pareto(excess: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Zhang and Stephens's (2009) shape and scale, from falling rows that are padded with zeros."""
    sizes = 30 + np.sqrt(lengths).astype(int)
    points = np.arange(sizes.max())
    quartile = np.take_along_axis(excess, lengths - (lengths + 2) // 4 - (lengths < 2), axis=1)
    grid = 1 / excess[:, :1] + (1 - np.sqrt(sizes / (points + 0.5))) / (3 * quartile)
    terms = -grid[:, :, None] * excess[:, None]
    shapes = np.log1p(terms, out=terms).sum(axis=2) / lengths
    profile = np.where(points < sizes, lengths * (np.log(-grid / shapes) - shapes - 1), -np.inf)
    mass = np.exp(profile - profile.max(axis=1, keepdims=True))
    theta = (grid * mass).sum(axis=1, keepdims=True) / mass.sum(axis=1, keepdims=True)
    k = np.log1p(-theta * excess).sum(axis=1, keepdims=True) / lengths
    # A weak prior, worth ten draws, pulls the shape towards one half.
    return (k * lengths + 5) / (lengths + 10), -k / theta
