"""Pareto smoothed importance sampling (Vehtari et al. 2024) over arrays of observations x draws.

ArviZ has these functions too, but loops over the observations in Python, which takes several times as long
and keeps the other cores waiting.
"""

import math

import numpy as np

from stanreg.core.diagnostics import effective_size, split_chains

#: The fewest draws to which a tail is fitted.
_SHORTEST_TAIL = 5
#: Log ratios that vary less than this are equal weights, which have no tail.
_FLAT = 1e-8
#: Above this Pareto k, no practical number of draws gives a reliable estimate.
HIGHEST_GOOD_K = 0.7
#: Half a chain needs this many draws for its autocorrelations.
_SHORTEST_HALF_CHAIN = 6
#: A weak prior, worth this many draws, pulls the estimate of k towards one half.
_PRIOR_DRAWS = 10


def pareto_k_limit(draws: int) -> float:
    """The largest Pareto k at which so many draws give a reliable estimate."""
    return min(1 - 1 / math.log10(max(draws, 11)), HIGHEST_GOOD_K)


def log_mean_exp(values: np.ndarray) -> np.ndarray:
    """The log of the mean of the exponentials, over the last axis."""
    top = values.max(axis=-1, keepdims=True)
    top[~np.isfinite(top)] = 0
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - top).mean(axis=-1)) + top[..., 0]


def relative_efficiency(log_lik: np.ndarray, chains: int) -> np.ndarray:
    """Each likelihood's effective sample size for the mean, as a share of the draws; 1 where it is undefined."""
    count, draws = log_lik.shape
    if draws // chains // 2 < _SHORTEST_HALF_CHAIN:
        return np.ones(count)
    with np.errstate(all="ignore"):
        likelihood = np.exp(log_lik - log_lik.max(axis=1, keepdims=True)).reshape(count, chains, -1)
        efficiency = effective_size(split_chains(likelihood)) / draws
    return np.where(np.isfinite(efficiency), efficiency, 1.0)


def leave_one_out_weights(log_lik: np.ndarray, chains: int) -> tuple[np.ndarray, np.ndarray]:
    """`smoothed_log_weights`, for draws that come in this many chains."""
    return smoothed_log_weights(log_lik, relative_efficiency(log_lik, chains))


def smoothed_log_weights(log_lik: np.ndarray, r_eff: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The normalised log weights that leave each observation out, and each one's Pareto k.

    k is 0 for a constant likelihood, and infinite where no tail can be fitted.
    """
    count, draws = log_lik.shape
    with np.errstate(all="ignore"):
        least = log_lik.min(axis=1, keepdims=True)
        log_weights = least - log_lik
        # Draws under which the observation is impossible take all the weight.
        impossible = np.isneginf(least[:, 0])
        log_weights[impossible] = np.where(np.isneginf(log_lik[impossible]), 0, -np.inf)
        flat = log_weights.min(axis=1) > -_FLAT

        tail_lengths = np.ceil(np.minimum(0.2 * draws, 3 * np.sqrt(draws / r_eff))).astype(int)
        longest = tail_lengths.max()
        k = np.full(count, np.inf)
        if longest >= _SHORTEST_TAIL:
            # Each row's largest weights in falling order, and one more as the cutoff.
            rows = np.arange(count)[:, None]
            places = np.argpartition(log_weights, draws - longest - 1, axis=1)[:, -longest - 1 :]
            places = places[rows, np.argsort(-log_weights[rows, places], axis=1)]
            smoothed, k = _smoothed_tails(log_weights[rows, places], tail_lengths[:, None])
            log_weights[rows, places] = smoothed
        log_weights -= (log_mean_exp(log_weights) + math.log(draws))[:, None]
    k[flat] = 0
    k[impossible] = np.inf
    return log_weights, k


def _smoothed_tails(largest: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's falling log weights with a fitted distribution's quantiles as the first `lengths`, and its k."""
    ranks = np.arange(largest.shape[1])
    in_tail = ranks < lengths
    cutoff = np.take_along_axis(largest, lengths, axis=1)
    excess = np.where(in_tail, -np.exp(largest) * np.expm1(cutoff - largest), 0)
    k, sigma = _generalised_pareto(excess, lengths)
    tail_varies = np.take_along_axis(largest, lengths - 1, axis=1) < 0
    fitted = np.isfinite(k) & (lengths >= _SHORTEST_TAIL) & tail_varies
    quantiles = sigma * np.expm1(-k * np.log((ranks + 0.5) / lengths)) / k
    # No smoothed weight may pass the largest raw one, which is 1.
    smoothed = np.minimum(np.log(quantiles + np.exp(cutoff)), 0)
    return np.where(fitted & in_tail, smoothed, largest), np.where(fitted, k, np.inf)[:, 0]


def _generalised_pareto(excess: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Zhang and Stephens's (2009) shape and scale, from falling rows that are padded with zeros.

    `theta`, minus the shape over the scale, is averaged over their grid with the profile likelihood as weights.
    """
    grid_sizes = 30 + np.sqrt(lengths).astype(int)
    points = np.arange(grid_sizes.max())
    first_quartile = np.take_along_axis(excess, lengths - (lengths + 2) // 4 - (lengths < 2), axis=1)
    grid = 1 / excess[:, :1] + (1 - np.sqrt(grid_sizes / (points + 0.5))) / (3 * first_quartile)

    terms = -grid[:, :, None] * excess[:, None]
    shapes = np.log1p(terms, out=terms).sum(axis=2) / lengths
    profile = np.where(points < grid_sizes, lengths * (np.log(-grid / shapes) - shapes - 1), -np.inf)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    theta = (grid * weights).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)

    k = np.log1p(-theta * excess).sum(axis=1, keepdims=True) / lengths
    regularised = (k * lengths + 0.5 * _PRIOR_DRAWS) / (lengths + _PRIOR_DRAWS)
    return regularised, -k / theta
