"""The log densities of the commonest priors, inside their supports, with Stan's arguments.

SciPy has them all, but importing its distributions takes several times as long as a small fit.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import betaln, gammaln, log_expit, xlog1py, xlogy


def _normal(x: np.ndarray, mu: float = 0.0, sigma: float = 1.0) -> np.ndarray:
    return -0.5 * ((x - mu) / sigma) ** 2 - math.log(sigma * math.sqrt(2 * math.pi))


def _student_t(x: np.ndarray, nu: float, mu: float, sigma: float) -> np.ndarray:
    width = sigma * math.sqrt(nu)
    return -0.5 * (nu + 1) * np.log1p(((x - mu) / width) ** 2) - math.log(width) - betaln(nu / 2, 0.5)


def _logistic(x: np.ndarray, mu: float, sigma: float) -> np.ndarray:
    z = (x - mu) / sigma
    return log_expit(z) + log_expit(-z) - math.log(sigma)


def _gamma(x: np.ndarray, shape: float, rate: float) -> np.ndarray:
    return xlogy(shape - 1, x) - rate * x + shape * math.log(rate) - gammaln(shape)


def _inv_gamma(x: np.ndarray, shape: float, scale: float) -> np.ndarray:
    return np.where(x > 0, _gamma(1 / x, shape, scale) - 2 * np.log(x), -np.inf)


def _lognormal(x: np.ndarray, mu: float, sigma: float) -> np.ndarray:
    return np.where(x > 0, _normal(np.log(x), mu, sigma) - np.log(x), -np.inf)


def _beta(x: np.ndarray, alpha: float, beta: float) -> np.ndarray:
    return xlogy(alpha - 1, x) + xlog1py(beta - 1, -x) - betaln(alpha, beta)


LOG_DENSITIES: dict[str, Callable[..., np.ndarray]] = {
    "normal": _normal,
    "std_normal": _normal,
    "student_t": _student_t,
    "cauchy": lambda x, mu, sigma: _student_t(x, 1.0, mu, sigma),
    "logistic": _logistic,
    "exponential": lambda x, rate: _gamma(x, 1.0, rate),
    "gamma": _gamma,
    "inv_gamma": _inv_gamma,
    "lognormal": _lognormal,
    "beta": _beta,
}
