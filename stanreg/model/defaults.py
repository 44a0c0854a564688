"""The default priors that follow the scale of the response."""

import math
from dataclasses import dataclass

import numpy as np

from stanreg.core.learned import remembered
from stanreg.core.links import LINKS
from stanreg.families.base import Family

_SCALING_LINKS = ("identity", "log", "inverse", "sqrt", "1/mu^2")
_LEAST_SCALE = 2.5
#: One over the upper quartile of the standard normal, rounded as in R.
_MAD_TO_SD = 1.4826
#: The MAD has lost a response's scale where the mean distance from the median is this many times as large.
_COLLAPSED = 10


def _median(values: np.ndarray, counts: np.ndarray | None) -> float:
    """The median of the values, each repeated as often as its count."""
    if counts is None:
        return float(np.median(values))
    order = np.argsort(values)
    ranks = np.cumsum(counts[order])
    return float(values[order[np.searchsorted(ranks, [ranks[-1] / 2, (ranks[-1] + 1) / 2])]].mean())


def median_and_mad(values: np.ndarray, counts: np.ndarray | None) -> tuple[float, float]:
    """The median, and the median distance from it, scaled to estimate a normal's standard deviation."""
    median = _median(values, counts)
    return median, _MAD_TO_SD * _median(np.abs(values - median), counts)


def _restored(scale: float, mean_distance: float) -> float:
    """The MAD's `scale`, or the mean distance from the median where the MAD has collapsed."""
    return round(mean_distance, 1) if mean_distance > _COLLAPSED * scale else scale


@dataclass(frozen=True)
class ResponseScale:
    """The response's median and MAD on the scale of the link, to one decimal; the MAD is at least 2.5."""

    location: float = 0.0
    scale: float = _LEAST_SCALE
    #: The link is one through which the response informs the priors.
    informed: bool = False

    @classmethod
    def of(
        cls, name: str, family: Family, y: np.ndarray, counts: np.ndarray | None, link: str = ""
    ) -> "ResponseScale":
        """That of the response of this name, through the link of `mu`, or that of another parameter."""
        link = (link or family.link) if family.prior_link is None else family.prior_link
        if link not in _SCALING_LINKS or family.categories:
            return cls()
        with np.errstate(all="ignore"):
            linked = LINKS[link].forward(y if link in ("identity", "sqrt") else np.where(y == 0, 0.1, y))
            median, mad = remembered("median and MAD", f"{name}: {link}", median_and_mad, linked, counts)
        location = round(median, 1) if math.isfinite(median) else 0.0
        scale = max(_LEAST_SCALE, round(mad, 1)) if math.isfinite(mad) else _LEAST_SCALE
        if link == "identity":
            # Where most values are tied, as earnings are at zero, the MAD says nothing about the rest.
            distance = float(np.average(np.abs(y - median), weights=counts))
            scale = remembered("prior scale", name, _restored, scale, distance)
        return cls(location, scale, True)

    def prior(self, location: float = 0.0) -> str:
        return f"student_t(3, {location + 0.0:.15g}, {self.scale:.15g})"
