"""The Conway-Maxwell-Poisson distribution, in which a count has the weight (mu^y / y!)^shape."""

import numpy as np
from scipy import special

from stanreg.core.links import log1m_exp
from stanreg.families.base import mu
from stanreg.families.kinds import COUNT_LINKS, SHAPE, WITH_CDF, Counts
from stanreg.families.numerics import times_log
from stanreg.families.values import Values

#: A sum that needs more terms has no value, here as in Stan.
_MOST_TERMS = 20_000
#: From this `mu * min(shape, 1 / shape)`, the asymptotic series of the total weight is exact to 1e-9.
_LARGE = 100


def _log_weight(y: np.ndarray, p: Values) -> np.ndarray:
    return p["shape"] * (times_log(y, p.log("mu")) - special.gammaln(y + 1))


def _run(first: np.ndarray, upwards: np.ndarray | bool, p: Values) -> tuple[np.ndarray, np.ndarray]:
    """The log of the total weight of the counts from `first` away from the mode, and their mean."""
    arrays = (first, upwards, p.log("mu"), p["shape"])
    k, up, log_mu, shape = (np.broadcast_to(array, p.shape).ravel() for array in arrays)
    places: np.ndarray = np.arange(k.size)
    step = np.where(up, 1.0, -1.0)
    term = np.ones_like(step)
    total = np.ones_like(step)
    moment = k.astype(float)
    sums = np.full((2, k.size), np.nan)
    for _ in range(_MOST_TERMS // 4):
        for _ in range(4):
            term = term * np.exp(step * shape * (log_mu - np.log(np.maximum(k + (step > 0), 0))))
            k = k + step
            term[k < 0] = 0
            total = total + term
            moment = moment + k * term
        going = term > 1e-15
        sums[:, places[~going]] = total[~going], moment[~going]
        if not going.any():
            break
        k, step, log_mu, shape, places, term, total, moment = (
            array[going] for array in (k, step, log_mu, shape, places, term, total, moment)
        )
    total, moment = sums.reshape(2, *p.shape)
    return _log_weight(first, p) + np.log(total), moment / total


def _whole(p: Values) -> tuple[np.ndarray, np.ndarray]:
    """The log of the total weight of all counts, and their mean."""
    rate = np.broadcast_to(p["mu"], p.shape)
    shape = p["shape"]
    # Gaunt and others (2019), "An asymptotic expansion for the normalizing constant of the CMP distribution".
    x = shape * rate
    square = shape**2
    first = (square - 1) / (24 * x)
    second = first * (square + 23) / (48 * x)
    third = first * (square * (5 * square - 298) + 11237) / (17280 * x**2)
    series = 1 + first + second + third
    log_total = x - (shape - 1) / 2 * (np.log(2 * np.pi) + p.log("mu")) - p.log("shape") / 2 + np.log(series)
    mean = rate - ((shape - 1) / 2 + (first + 2 * second + 3 * third) / series) / shape
    small = ~(rate * np.minimum(shape, 1 / shape) > _LARGE)
    some = p.cells(small)
    mode = np.floor(some["mu"])
    below, low_mean = _run(mode, False, some)
    above, high_mean = _run(mode + 1, True, some)
    total = np.logaddexp(below, above)
    log_total[small] = total[:, 0]
    mean[small] = (low_mean * np.exp(below - total) + high_mean * np.exp(above - total))[:, 0]
    return log_total, mean


def _outer_tail(y: np.ndarray, p: Values) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of the side of `y` that lacks the mode: whether it is the upper, its log probability, and its mean's offset."""
    upper = y + 1 > p["mu"]
    log_sum, tail_mean = _run(y + upper, upper, p)
    log_total, mean = _whole(p)
    return upper, log_sum - log_total, np.abs(tail_mean - mean)


class ComPoisson(Counts):
    """Counts with mode `mu`, rounded down, that vary less than Poisson counts if `shape` is above 1, and else more."""

    name = "com_poisson"
    log_concave = ("log",)
    dpars = (mu(*COUNT_LINKS), SHAPE)
    template = "families/com_poisson.stan.j2"
    additions = WITH_CDF

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        return _log_weight(y, p) - _whole(p)[0]

    def mean(self, p: Values) -> np.ndarray:
        return _whole(p)[1]

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        # Devroye's (1987) rejection for log-concave counts, under a flat top with exponential tails.
        mode = np.floor(np.broadcast_to(p["mu"], p.shape))
        top = _log_weight(mode, p)
        peak = np.exp(top - _whole(p)[0])
        huge = mode > 1e12
        drawn = np.where(huge, mode, np.nan)
        waiting = (peak > 0) & ~huge
        while count := int(waiting.sum()):
            flat = 1 + peak[waiting] / 2
            part, place, side, test = rng.random((4, count))
            beyond = np.where(part * (1 + flat) < flat, 0, rng.standard_exponential(count))
            distance = np.round(np.where(beyond > 0, flat + beyond, flat * place) / peak[waiting])
            y = mode[waiting] + np.where(side < 0.5, distance, -distance)
            fall = _log_weight(np.abs(y)[:, None], p.cells(waiting))[:, 0] - top[waiting]
            drawn[waiting] = y
            waiting[waiting] = (y < 0) | (np.log(test) - beyond > fall)
        return drawn

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        upper, tail, _ = _outer_tail(y, p)
        return np.where(upper, log1m_exp(tail), tail)

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        upper, tail, _ = _outer_tail(y, p)
        return np.where(upper, tail, log1m_exp(tail))

    def log_excess(self, y: np.ndarray, p: Values) -> np.ndarray:
        _, tail, offset = _outer_tail(y, p)
        return tail + np.log(offset)
