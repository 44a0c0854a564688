"""Special functions on the log scale, which stay finite where SciPy's underflow, and a quadrature rule."""

from collections.abc import Callable

import numpy as np
from scipy import special

HALF_LOG_2PI = 0.5 * np.log(2 * np.pi)
#: Below this a probability is about to underflow, and so far out that a short continued fraction is exact.
_TINY = 1e-280
_DEPTH = 30
_STEP = 1 / 16
_GRID = np.arange(-52, 53) * _STEP
#: The tanh-sinh rule on (0, 1): the logits of its nodes, and the logs of its weights.
NODE_LOGITS = np.pi * np.sinh(_GRID)
LOG_WEIGHTS = (
    np.log(_STEP * np.pi * np.cosh(_GRID)) + special.log_expit(NODE_LOGITS) + special.log_expit(-NODE_LOGITS)
)


def positive(x: np.ndarray) -> np.ndarray:
    """A parameter that NumPy's generators accept: NaN where a link took it below zero."""
    return np.where(x >= 0, np.maximum(x, 1e-300), np.nan)


def times_log(count: np.ndarray, log: np.ndarray) -> np.ndarray:
    """count * log, which is 0 for a count of 0."""
    return count * np.where(count == 0, 0, log)


def log_plus(a: np.ndarray, weight: np.ndarray | float, b: np.ndarray) -> np.ndarray:
    """log(exp(a) + weight * exp(b)), for a weight of either sign."""
    top = np.maximum(a, b)
    top = np.where(np.isfinite(top), top, 0)
    return top + np.log(np.maximum(np.exp(a - top) + weight * np.exp(b - top), 0))


def log_normal_density(z: np.ndarray) -> np.ndarray:
    return -0.5 * np.square(z) - HALF_LOG_2PI


def log_or(
    probability: np.ndarray, far: Callable[..., np.ndarray], *args: np.ndarray, below: float = _TINY
) -> np.ndarray:
    """The log of a probability, or `far(*args)` where that is too small to trust."""
    result, small = np.log(np.maximum(probability, 0)), probability < below
    if small.any():
        result[small] = far(*(np.broadcast_to(arg, small.shape)[small] for arg in args))
    return result


def _far_lower_gamma(a: np.ndarray, x: np.ndarray) -> np.ndarray:
    rest = np.zeros_like(x)
    for k in range(_DEPTH, 0, -1):
        rest = k * x / (a + 2 * k - (a + k) * x / (a + 2 * k + 1 + rest))
    return a * np.log(x) - x - special.gammaln(a) - np.log(a - a * x / (a + 1 + rest))


def _far_upper_gamma(a: np.ndarray, x: np.ndarray) -> np.ndarray:
    rest = np.zeros_like(x)
    for k in range(_DEPTH, 0, -1):
        rest = k * (a - k) / (x + 2 * k + 1 - a + rest)
    return np.where(np.isinf(x), -np.inf, a * np.log(x) - x - special.gammaln(a) - np.log(x + 1 - a + rest))


def _far_beta(a: np.ndarray, b: np.ndarray, x: np.ndarray) -> np.ndarray:
    rest = np.zeros_like(x)
    for k in range(_DEPTH, -1, -1):
        odd = -(a + k) * (a + b + k) * x / ((a + 2 * k) * (a + 2 * k + 1)) / (1 + rest)
        rest = k * (b - k) * x / ((a + 2 * k - 1) * (a + 2 * k)) / (1 + odd) if k else odd
    return a * np.log(x) + b * np.log1p(-x) - np.log(a) - special.betaln(a, b) - np.log1p(rest)


def log_lower_gamma(a: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The log of the regularised lower incomplete gamma function."""
    return log_or(special.gammainc(a, x), _far_lower_gamma, a, x)


def log_upper_gamma(a: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The log of the regularised upper incomplete gamma function."""
    return log_or(special.gammaincc(a, x), _far_upper_gamma, a, x)


def log_incomplete_beta(a: np.ndarray, b: np.ndarray, x: np.ndarray, complement: np.ndarray) -> np.ndarray:
    """The log of the regularised incomplete beta function. `complement` is 1 - x, without its rounding."""
    a, b, x, complement = np.broadcast_arrays(a, b, x, complement)
    probability, rounded = special.betainc(a, b, x), complement < 1e-6
    probability[rounded] = special.betaincc(b[rounded], a[rounded], complement[rounded])
    return log_or(probability, _far_beta, a, b, x)
