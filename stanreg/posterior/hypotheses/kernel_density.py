"""The density of draws at zero, also where their distribution ends there."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

#: A Gaussian kernel has no weight to speak of beyond this many bandwidths.
_REACH = 4
#: A distribution ends at zero if its draws stop short of it by less than the span of this many of the last.
_EDGE_DRAWS = 20
#: The steepest fitted slope of the log density, for each bandwidth.
_STEEPEST = 20.0


@dataclass(frozen=True)
class Support:
    """The range of a distribution."""

    lower: float
    upper: float

    @classmethod
    def of(cls, prior: np.ndarray, posterior: np.ndarray) -> "Support":
        """The range of many prior draws and of the posterior's. An end that is zero but for chance becomes zero."""
        lowest, *_, low = np.sort(prior)[:_EDGE_DRAWS]
        high, *_, highest = np.sort(prior)[-_EDGE_DRAWS:]
        lower = 0.0 if 0 < lowest < low - lowest else lowest
        upper = 0.0 if high - highest < highest < 0 else highest
        return cls(min(lower, posterior.min()), max(upper, posterior.max()))

    @property
    def holds_zero(self) -> bool:
        return self.lower <= 0 <= self.upper


class KernelDensity:
    """A Gaussian kernel at zero, with Silverman's bandwidth, as in R's `density`."""

    def __init__(self, values: np.ndarray, support: Support) -> None:
        interquartile_range = np.ptp(np.quantile(values, [0.25, 0.75]))
        spread = min(values.std(ddof=1), interquartile_range / 1.34)
        self.bandwidth = 0.9 * spread * len(values) ** -0.2
        #: The draws and the ends of their range, in bandwidths.
        self.scaled = values / self.bandwidth
        self.lower = support.lower / self.bandwidth
        self.upper = support.upper / self.bandwidth
        self.weights = np.exp(-0.5 * self.scaled**2)

    @property
    def near_zero(self) -> float:
        """About how many draws the estimate rests on."""
        return float(self.weights.sum())

    @property
    def is_cut_off(self) -> bool:
        """Whether the kernel reaches past an end of the range, where it finds no draws."""
        return min(-self.lower, self.upper) < _REACH

    def slope(self) -> float:
        """The slope of the log density for each bandwidth: that which gives the kernel's draws their mean."""
        from scipy import optimize, stats

        mean = np.average(self.scaled, weights=self.weights)

        def excess(slope: float) -> float:
            return stats.truncnorm.mean(self.lower - slope, self.upper - slope, loc=slope) - mean

        if excess(-_STEEPEST) * excess(_STEEPEST) > 0:
            return math.copysign(_STEEPEST, -excess(0))
        return optimize.brentq(excess, -_STEEPEST, _STEEPEST)

    def density(self) -> float:
        """The density at zero. At a bound, where a plain kernel finds half of it, a local log-linear fit."""
        plain = self.weights.mean() / (self.bandwidth * math.sqrt(2 * math.pi))
        if not self.is_cut_off:
            return plain
        slope = self.slope()
        # The normal probability of the range, taken in the lower tail, where it is precise.
        side = -1 if slope < 0 else 1
        inside = abs(special.ndtr(side * (self.upper - slope)) - special.ndtr(side * (self.lower - slope)))
        return plain / (math.exp(slope**2 / 2) * inside)
