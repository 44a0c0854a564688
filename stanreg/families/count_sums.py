"""The distribution function of small counts as a finite sum, which is many times faster than SciPy's."""

from collections.abc import Callable

import numpy as np

from stanreg.families.values import Values

#: Beyond this count, the sum is no faster than an incomplete gamma function.
_LONGEST_SUM = 50


def _multiple_of_first(counts: np.ndarray, constant: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """P(Y <= y) / P(Y = 0), by Horner's rule. The rows come in falling order of their counts."""
    total = np.ones(scale.shape)
    for k in range(int(counts[0]), 0, -1):
        reach = np.count_nonzero(counts >= k)
        ratio = scale[:reach] * (1 / k)
        ratio += constant[:reach]
        total[:reach] *= ratio
        total[:reach] += 1
    return total


def log_cdf_by_sum(
    y: np.ndarray,
    p: Values,
    log_zero: np.ndarray,
    ratio: tuple[np.ndarray, np.ndarray],
    general: Callable[[np.ndarray, Values], np.ndarray],
) -> np.ndarray:
    """log P(Y <= y), where P(k) / P(k - 1) = a + b / k.

    `log_zero` is log P(0), and `ratio` holds a and b. `general` gives the answer wherever the sum cannot.
    """
    if np.shape(y) != (p.shape[0], 1):
        return general(y, p)
    counts = y[:, 0]
    short = np.flatnonzero((counts >= 0) & (counts <= _LONGEST_SUM) & (counts == np.floor(counts)))
    if not len(short):
        return general(y, p)
    short = short[np.argsort(-counts[short])]
    constant, scale, log_zero = (np.broadcast_to(array, p.shape)[short] for array in (*ratio, log_zero))
    with np.errstate(all="ignore"):
        summed = log_zero + np.log(_multiple_of_first(counts[short], constant, scale))
    result = np.empty(p.shape)
    result[short] = np.minimum(summed, 0)
    # A huge mean overflows the sum, and a negative one has no distribution.
    sound = np.isfinite(summed).all(axis=1) & (log_zero <= 0).all(axis=1)
    result[counts < 0] = -np.inf
    rest = np.setdiff1d(np.flatnonzero(~(counts < 0)), short[sound])
    if len(rest):
        result[rest] = general(y[rest], p.take(rest))
    return result
