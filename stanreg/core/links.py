"""Link functions, with logs of the inverse that stay finite in the tails."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

Function = Callable[[np.ndarray], np.ndarray]


def softplus(x: np.ndarray) -> np.ndarray:
    """log(1 + exp(x)), several times faster than `np.logaddexp`."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def log1m_exp(x: np.ndarray) -> np.ndarray:
    """log(1 - exp(x)) for x <= 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(x > -0.693, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def log_diff_exp(larger: np.ndarray, smaller: np.ndarray) -> np.ndarray:
    """log(exp(larger) - exp(smaller))."""
    with np.errstate(invalid="ignore"):
        return np.where(np.isneginf(smaller), larger, larger + log1m_exp(np.minimum(smaller - larger, 0)))


def log_sum_exp(x: np.ndarray, axis: int = 0) -> np.ndarray:
    """log(sum(exp(x))) along an axis."""
    top = x.max(axis=axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    return np.log(np.exp(x - top).sum(axis=axis)) + top.squeeze(axis)


@dataclass(frozen=True)
class Link:
    """A link and its inverse. The Stan spellings are in `links.stan.j2`."""

    forward: Function
    inverse: Function
    stable_log: Function | None = None
    stable_log1m: Function | None = None

    def log(self, eta: np.ndarray) -> np.ndarray:
        """log(inverse(eta))."""
        return self.stable_log(eta) if self.stable_log else np.log(self.inverse(eta))

    def log1m(self, eta: np.ndarray) -> np.ndarray:
        """log(1 - inverse(eta))."""
        return self.stable_log1m(eta) if self.stable_log1m else np.log1p(-self.inverse(eta))


def _symmetric(forward: Function, inverse: Function, log: Function) -> Link:
    return Link(forward, inverse, log, lambda x: log(-x))


def _cubic(x: np.ndarray) -> np.ndarray:
    return x * (0.07056 * x**2 + 1.5976)


def _cauchy_cdf(x: np.ndarray) -> np.ndarray:
    return np.arctan2(1, -x) / np.pi


def _log_softplus(x: np.ndarray) -> np.ndarray:
    return np.where(x < -30, x, np.log(softplus(np.maximum(x, -30))))


def _log_inv_cloglog(x: np.ndarray) -> np.ndarray:
    return np.where(x < -30, x, log1m_exp(-np.exp(x)))


def _softplus_link(x: np.ndarray) -> np.ndarray:
    return x + log1m_exp(-x)


LINKS = {
    "identity": Link(np.asarray, np.asarray),
    "log": Link(np.log, np.exp, np.asarray, log1m_exp),
    "logm1": Link(lambda x: np.log(x - 1), lambda x: np.exp(x) + 1),
    "log1p": Link(np.log1p, np.expm1),
    "inverse": Link(lambda x: 1 / x, lambda x: 1 / x),
    "1/mu^2": Link(lambda x: 1 / x**2, lambda x: 1 / np.sqrt(x)),
    "sqrt": Link(np.sqrt, np.square),
    "softplus": Link(_softplus_link, softplus, _log_softplus),
    "squareplus": Link(lambda x: x - 1 / x, lambda x: np.exp(np.arcsinh(x / 2))),
    "tan_half": Link(lambda x: np.tan(x / 2), lambda x: 2 * np.arctan(x)),
    "logit": _symmetric(special.logit, special.expit, lambda x: -softplus(-x)),
    "probit": _symmetric(special.ndtri, special.ndtr, special.log_ndtr),
    "probit_approx": _symmetric(
        special.ndtri, lambda x: special.expit(_cubic(x)), lambda x: -softplus(-_cubic(x))
    ),
    "cauchit": _symmetric(lambda p: np.tan(np.pi * (p - 0.5)), _cauchy_cdf, lambda x: np.log(_cauchy_cdf(x))),
    "cloglog": Link(
        lambda p: np.log(-np.log1p(-p)),
        lambda x: -np.expm1(-np.exp(x)),
        _log_inv_cloglog,
        lambda x: -np.exp(x),
    ),
    "softit": Link(
        lambda p: _softplus_link(p / (1 - p)),
        lambda x: special.expit(_log_softplus(x)),
        lambda x: -softplus(-_log_softplus(x)),
        lambda x: -np.log1p(softplus(x)),
    ),
}

REAL_LINKS = ("identity", "log", "inverse", "softplus", "squareplus")
POSITIVE_LINKS = ("log", "identity", "softplus", "squareplus")
CDF_LINKS = ("logit", "probit", "probit_approx", "cloglog", "cauchit", "softit")
PROBABILITY_LINKS = (*CDF_LINKS, "identity", "log")
