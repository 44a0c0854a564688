"""Any family between two bounds: its probability, mean and draws there.

The bounds are rows x 1 and may be infinite. The interval is open below and closed above.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import special

from stanreg.core.links import log_diff_exp
from stanreg.families.base import Family
from stanreg.families.numerics import LOG_WEIGHTS, NODE_LOGITS
from stanreg.families.values import Values

_LOG_HALF = np.log(0.5)
#: Rejection goes on while it accepts this share of its proposals; inversion costs some 50 CDFs a draw.
_WORTH_REJECTING = 0.02


def _where_cut(
    function: Callable[[np.ndarray, Values], np.ndarray],
    y: np.ndarray,
    p: Values,
    cut: np.ndarray,
    rest: float,
) -> np.ndarray:
    result = np.full(p.shape, rest)
    rows = np.flatnonzero(cut)
    if len(rows):
        result[rows] = function(y[rows], p.take(rows))
    return result


def log_mass(family: Family, lower: np.ndarray, upper: np.ndarray, p: Values) -> np.ndarray:
    """log P(lower < Y <= upper), subtracting in the nearer tail."""
    from_below = family.support.cuts_below(lower)
    from_above = family.support.cuts_above(upper)
    result = _where_cut(family.log_sf, lower, p, from_below, 0.0)
    below_upper = _where_cut(family.log_cdf, upper, p, from_above, 0.0)
    both = np.flatnonzero(from_below & from_above)
    above_lower = result[both]
    result += below_upper
    if len(both):
        some = p.take(both)
        result[both] = np.where(
            above_lower < _LOG_HALF,
            log_diff_exp(above_lower, family.log_sf(upper[both], some)),
            log_diff_exp(below_upper[both], family.log_cdf(lower[both], some)),
        )
    return result


def _cells(mask: np.ndarray, p: Values, *arrays: np.ndarray) -> list[np.ndarray]:
    return [np.broadcast_to(array, p.shape)[mask][:, None] for array in arrays]


def _within_support(family: Family, lower: np.ndarray, upper: np.ndarray, p: Values) -> list[np.ndarray]:
    support = family.support
    most = np.inf if support.integer else support.upper
    if "trials" in p:
        return [np.maximum(lower, -1), np.minimum(upper, p["trials"])]
    return [np.maximum(lower, support.lower - support.integer), np.minimum(upper, most)]


def mean_between(family: Family, lower: np.ndarray, upper: np.ndarray, p: Values) -> np.ndarray:
    """E(Y | lower < Y <= upper): in closed form, or numerically where there is none or it cancels."""
    mean = family.mean(p)
    mass = log_mass(family, lower, upper, p)
    from_below = family.support.cuts_below(lower)
    from_above = family.support.cuts_above(upper)
    raised = np.exp(_where_cut(family.log_excess, lower, p, from_below, -np.inf) - mass)
    lowered = np.exp(_where_cut(family.log_excess, upper, p, from_above, -np.inf) - mass)
    result = mean + raised - lowered
    # The rounding of the logs grows with their size.
    error = 1e-14 * (raised + lowered) * (1 - mass)
    doubtful = ~(error <= 1e-8 * np.abs(result)) & ~np.isnan(mass)
    if doubtful.any():
        some = p.cells(doubtful)
        low, high = _cells(doubtful, p, lower, upper)
        nodes = _counts if family.support.integer else _quadrature
        result[doubtful] = _average(nodes(family, low, high, some))[:, 0]
    return result


def _average(weighted: Iterator[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The mean of values that come with the logs of their weights."""
    mean = np.zeros(1)
    total = np.full(1, -np.inf)
    for y, weight in weighted:
        counted = np.isfinite(weight)
        total = np.logaddexp(total, np.where(counted, weight, -np.inf))
        mean = mean + np.where(counted, (y - mean) * np.exp(weight - total), 0)
    return np.where(np.isfinite(total), mean, np.nan)


def _counts(
    family: Family, lower: np.ndarray, upper: np.ndarray, p: Values
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The counts of the interval, outwards from the mean, until they no longer matter."""
    low, high = _within_support(family, lower, upper, p)
    start = np.clip(np.round(family.mean(p)), low + 1, high)
    top = np.full(p.shape, -np.inf)
    for y, step in ((start, -1), (start + 1, 1)):
        while True:
            weight = np.where((y > low) & (y <= high), family.log_density(y, p), -np.inf)
            top = np.fmax(top, weight)
            if not (weight > top - 40).any():
                break
            yield y, weight
            y = y + step
    # Many families have a second peak at zero.
    zero = np.zeros_like(low)
    unseen = (low < 0) & (start > 0) & ~(family.log_density(zero + 1, p) > top - 40)
    yield zero, np.where(unseen, family.log_density(zero, p), -np.inf)


def _quadrature(
    family: Family, lower: np.ndarray, upper: np.ndarray, p: Values
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Nodes that crowd at the ends of the interval and around the mean."""
    low, high = _within_support(family, lower, upper, p)
    centre = np.clip(family.mean(p), low, high)
    for end in (low, high):
        width = np.abs(end - centre)
        side = np.sign(end - centre)
        for logit, log_weight in zip(NODE_LOGITS, LOG_WEIGHTS, strict=True):
            near_end = end - side * width * special.expit(-logit)
            bounded = near_end if logit > 0 else centre + side * width * special.expit(logit)
            y = np.where(np.isinf(width), centre + side * np.exp(logit), bounded)
            stretch = np.where(np.isinf(width), -2 * special.log_expit(-logit), np.log(width))
            yield y, log_weight + stretch + family.log_density(y, p)
    if family.support.has_zeros:
        zero = np.zeros_like(low)
        yield zero, np.where(lower < 0, family.log_cdf(zero, p), -np.inf)


def sample_between(
    family: Family, lower: np.ndarray, upper: np.ndarray, p: Values, rng: np.random.Generator
) -> np.ndarray:
    """Draws from the interval: by rejection, and by inverting the CDF where the interval is unlikely."""
    result = np.array(np.broadcast_to(family.sample(p, rng), p.shape))
    outside = (result <= lower) | (result > upper)
    tried = result.size
    while left := int(outside.sum()):
        some = p.cells(outside)
        low, high = _cells(outside, p, lower, upper)
        if tried - left < _WORTH_REJECTING * tried:
            result[outside] = quantile_between(family, low, high, some, rng.random(some.shape))[:, 0]
            break
        result[outside] = family.sample(some, rng)[:, 0]
        outside = (result <= lower) | (result > upper)
        tried = left
    return result


def quantile_between(
    family: Family, lower: np.ndarray, upper: np.ndarray, p: Values, share: np.ndarray
) -> np.ndarray:
    """The smallest value at or below which this share of the interval's probability lies. `p` has one draw."""
    goal = np.log(share) + log_mass(family, lower, upper, p)
    low, high = _within_support(family, lower, upper, p)
    open_below = np.isinf(low)
    open_above = np.isinf(high)
    high = np.where(open_below & open_above, 0, high)
    low, high = np.where(open_below, high - 1, low), np.where(open_above & ~open_below, low + 1, high)

    def reaches(y: np.ndarray) -> np.ndarray:
        return ~(log_mass(family, lower, y, p) < goal)

    while open_above.any():
        open_above &= ~reaches(high) & np.isfinite(high)
        high = np.where(open_above, 2 * high - low, high)
    while open_below.any():
        open_below &= reaches(low) & np.isfinite(low) & np.isfinite(goal)
        low = np.where(open_below, 2 * low - high, low)
    integer = family.support.integer
    for _ in range(100):
        if not (high - low > (1 if integer else 1e-10 * np.abs(high))).any():
            break
        middle = np.ceil((low + high) / 2) if integer else (low + high) / 2
        enough = reaches(middle)
        low = np.where(enough, low, middle)
        high = np.where(enough, middle, high)
    # The search only nears a point mass at zero.
    if family.support.has_zeros and not integer:
        high = np.where((lower < 0) & reaches(np.zeros_like(high)), 0, high)
    return np.where(np.isfinite(goal), high, np.nan)
