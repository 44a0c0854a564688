"""The mean of an inverse link over a normal predictor, for the links that have a closed form or a quick series."""

from collections.abc import Callable

import numpy as np
from scipy import special

#: The trapezoidal rule for the logit aims at a relative error of exp(-_DIGITS), about one in a million.
_DIGITS = 14.0
#: It covers so many standard deviations to either side of where the integrand has its mass.
_REACH = 5.0
#: A rare event's chance grows like exp(), which moves that mass out by the sd. This much is allowed for.
_MOST_TILT = 1.5
#: The rule converges the faster, the further from the real line the integrand is bounded. Its poles are at pi.
_STRIP = 2.8
#: Draws whose sds are within this ratio share a rule, so that a few wide ones do not slow the rest.
_BAND = 1.4
#: The least sd for which a rule is made; and the greatest, past which the mean depends on eta / sd alone.
_LEAST_SD = 0.3
_GREATEST_SD = 100.0
#: exp() of this is finite.
_LARGEST_EXPONENT = 700.0
#: Below this chance the series cancels, and the logit is as good as the logarithm.
_TINY_CHANCE = 1e-10


def _trapezoid(sd: float) -> tuple[float, np.ndarray]:
    """The step, and the weight of each pair of nodes at 0, 1, 2, ... steps to either side. They sum to a half."""
    strip = min(_STRIP / sd, np.sqrt(2 * _DIGITS))
    step = 2 * np.pi * strip / (_DIGITS + strip**2 / 2)
    nodes = np.arange(0, _REACH + min(sd / 2, _MOST_TILT) + step / 2, step)
    weights = np.exp(-np.square(nodes) / 2)
    weights[0] /= 2
    return step, weights / (2 * weights.sum())


def _logistic_series(eta: np.ndarray, step: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The rule's sum, by expit(eta + u) + expit(eta - u) = 1 + sinh(eta) / (cosh(eta) + cosh(u)).

    Twice cosh(u) at equal steps follows from a recurrence, so no node needs an exponential of its own.
    """
    odds = np.exp(np.clip(eta, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))
    against = 1 / odds
    centre = odds + against
    ratio = np.exp(step)
    first = ratio + 1 / ratio
    previous = first
    current = np.array(2.0)
    total = np.zeros(eta.shape)
    term = np.empty(eta.shape)
    for weight in weights:
        np.add(centre, current, out=term)
        np.divide(weight, term, out=term)
        total += term
        following = first * current
        following -= previous
        previous = current
        current = following
    return 0.5 + (odds - against) * total


def _logistic_mean(eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
    sd = np.sqrt(variance)
    if (sd > _GREATEST_SD).any():
        eta = eta / np.maximum(sd / _GREATEST_SD, 1)
        sd = np.minimum(sd, _GREATEST_SD)
    eta = np.broadcast_to(eta, np.broadcast_shapes(eta.shape, sd.shape))
    sd = np.broadcast_to(sd, (*sd.shape[:-1], eta.shape[-1]))
    widest = np.fmax.reduce(sd.reshape(-1, sd.shape[-1]), initial=_LEAST_SD)
    bands = np.ceil(np.log(widest) / np.log(_BAND))
    parts = []
    for band in np.unique(bands):
        draws = np.flatnonzero(bands == band)
        step, weights = _trapezoid(_BAND**band)
        parts.append(_logistic_series(eta.take(draws, -1), step * sd.take(draws, -1), weights))
    means = np.concatenate(parts, axis=-1).take(np.argsort(np.argsort(bands, kind="stable")), -1)
    if (tiny := means < _TINY_CHANCE).any():
        means = np.where(tiny, np.exp(np.minimum(eta + variance / 2, np.log(_TINY_CHANCE))), means)
    return np.minimum(means, 1)


#: By link, the mean as a function of the predictor and the variance that is added to it. Draws are the last axis.
LINK_MEANS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "identity": lambda eta, variance: eta,
    "log": lambda eta, variance: np.exp(eta + variance / 2),
    "sqrt": lambda eta, variance: np.square(eta) + variance,
    "probit": lambda eta, variance: special.ndtr(eta / np.sqrt(1 + variance)),
    "logit": _logistic_mean,
}
