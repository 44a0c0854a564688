"""The parameters other than the effects, as a linear map of coordinates that are nearly standard normal."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.core.parameter import Parameter
from stanreg.model.rough_fit.coordinates import CORRELATION, SIMPLEX
from stanreg.model.rough_fit.search import RoughModes
from stanreg.terms.group_block import GroupBlock

#: A standard deviation turns from linear to logarithmic this many of its posterior sds from zero.
KNEE = 0.5
#: The largest power of the scales at which the effects' unit grows. Mixed logits sample best near it.
MOST_STRETCH = 0.42
#: With so small a unit, the transform of a bounded parameter is the plain exponential.
_TINY = 1e-9


class Whitening:
    """Parameters with bounds come first, and are kept apart so that stanc can vectorise the others.

    Uncorrelated blocks get correlations that are fixed at zero, so that `|` and `||` share a program.
    """

    def __init__(
        self,
        found: RoughModes,
        written: Collection[str],
        uncorrelated: Sequence[GroupBlock],
        conditions: bool,
        latent_scale: bool,
    ) -> None:
        coordinates, estimate = found.coordinates, found.estimates[0]
        self._coordinates, bounded = coordinates, coordinates.one_sided | coordinates.two_sided
        #: For each of the two groups, its parameters with their elements; -1 is a fixed zero.
        self._groups: tuple[dict[Parameter, np.ndarray], ...] = ({}, {})
        for one, places in coordinates.places.items():
            if one.stan in written:
                scale = one.type in (CORRELATION, "ordered") or any(slot.lower == 0 for slot in one.slots)
                self._groups[not (scale or bounded[places].any())][one] = places
        for block in uncorrelated:
            count = len(block.coefficients)
            unit = Parameter(f"L_{block.id}", CORRELATION, (f"M_{block.id}",), (count, count))
            self._groups[0][unit] = np.full(count * (count - 1) // 2, -1)
        for group in self._groups:
            for one in sorted(group, key=lambda one: one.stan):
                group[one] = group.pop(one)
        self._elements = [np.concatenate([np.zeros(0, int), *group.values()]) for group in self._groups]

        self._unit, self._knee, self._centre, slopes = self._sinh_scale(found)
        order = np.concatenate(self._elements)
        order = order[(order >= 0) & coordinates.free[order]]
        sds = np.sqrt(estimate.covariance.diagonal()[order])
        root = np.zeros((len(coordinates) + 1, len(order)))
        root[order] = sds[:, None] * np.linalg.cholesky(
            estimate.covariance[np.ix_(order, order)] / sds / sds[:, None]
        )
        # Correlations and scales have heavier tails than their curvature suggests.
        root[found.scales] *= np.where(coordinates.two_sided[found.scales], 1.5, 1.15)[:, None]
        self._split = int(np.isin(order, self._elements[0]).sum())
        self._root = root * np.append(slopes, 0)[:, None]
        # A simplex trades off against the intercept, so the effects must follow both.
        sticks = [at for one, places in coordinates.places.items() if one.type == SIMPLEX for at in places]
        self._leaning = bool(sticks)
        #: The coordinates on which the effects' conditional means depend, and how those move.
        unfollowed = [*found.scales, *(set(found.steady) - set(sticks))]
        self.coefficients = np.setdiff1d(order, unfollowed if conditions else order)
        self._moves = root[self.coefficients]
        #: The log of the effects' unit, as a linear function of the bounded coordinates; None if it is fixed.
        self.stretching = self._stretching(found, root) if latent_scale and self._split else None

    def _stretching(self, found: RoughModes, root: np.ndarray) -> np.ndarray:
        """Categories tell mostly the signs of large effects, so those grow in step with their scales.

        That matters as much as the mode understates the scales. The coefficients are measured in the same unit.
        """
        coordinates, estimate, own = found.coordinates, found.estimates[0], self.coefficients
        sds = found.scales[coordinates.one_sided[found.scales]]
        rises = np.zeros(len(sds)) if estimate.shift is None else estimate.shift[sds].clip(0)
        # With few levels the mean lies above the mode for other reasons, and by less than the scale's own spread.
        certainty = rises**2 / (rises**2 + 4 * estimate.covariance.diagonal()[sds])
        power = min(MOST_STRETCH, 1.7 * (rises * certainty).max(initial=0))
        stretching = power * rises @ root[sds] / max(rises.sum(), 1e-9)
        jacobian, values = coordinates.jacobian(estimate.point), coordinates.natural(estimate.point)
        self._moves = self._moves - np.outer(
            np.linalg.solve(jacobian[np.ix_(own, own)], values[own]), stretching
        )
        return stretching[: self._split]

    def _sinh_scale(self, found: RoughModes) -> tuple[np.ndarray, ...]:
        """`unit` and `knee` of x = unit * sinh(knee * softplus(t)), then t and its slope in log(x).

        In log(x) a scale that may be zero has a long tail, where chains linger. This is linear from near zero up
        to the standard error of an effect, and logarithmic beyond.
        """
        coordinates, estimate = found.coordinates, found.estimates[0]
        one_sided, point = coordinates.one_sided, estimate.point
        distance, ratio = np.exp(np.where(one_sided, point, 0)), np.full(len(point), 1 / _TINY)
        knee, is_sd = np.ones(len(point)), np.zeros(len(point), bool)
        for conditional in estimate.normal.conditionals:
            for k, effect in enumerate(conditional.factor.effects):
                place = coordinates.places[effect.sd][effect.element]
                is_sd[place] = True
                ratio[place] = max(1, distance[place] * np.sqrt(conditional.blocks[:, k, k].mean().clip(0)))
        slope = ratio / np.hypot(1, ratio)
        knee[is_sd] = (KNEE * slope * np.sqrt(estimate.covariance.diagonal()))[is_sd].clip(1e-6)
        height = np.arcsinh(ratio) / knee
        centre = np.where(one_sided, height + np.log(-np.expm1(-height)), point)
        return distance / ratio, knee, centre, np.where(one_sided, slope / knee / -np.expm1(-height), 1)

    def fragment(self) -> Fragment:
        coordinates, (bounded, free), split = self._coordinates, self._elements, self._split
        centre = np.append(self._centre, 0)
        one, two = (
            np.flatnonzero(np.append(mask, False)[bounded])
            for mask in (coordinates.one_sided, coordinates.two_sided)
        )
        free = np.append(free, -1)  # An empty parameter's slice must start within the vector.
        sizes = [[len(places) for places in group.values()] for group in self._groups]
        data: dict[str, Any] = {
            "n_bounded": len(bounded),
            "n_free": len(free),
            "n_moved": len(self.coefficients),
            "n_v_bounded": split,
            "n_v_free": self._root.shape[1] - split,
            "ends_bounded": np.cumsum([0, *sizes[0]]),
            "ends_free": np.cumsum([0, *sizes[1]]),
            "centre_bounded": centre[bounded],
            "centre_free": centre[free],
            "root_bounded": self._root[bounded, :split],
            "root_across": self._root[free, :split],
            "root_free": self._root[free, split:],
            "moves_bounded": self._moves[:, :split],
            "moves_free": self._moves[:, split:],
            "n_one_sided": len(one),
            "one_sided": one + 1,
            "bound": coordinates.bound[bounded[one]],
            "unit": (coordinates.side * self._unit)[bounded[one]],
            "knee": self._knee[bounded[one]],
            "n_two_sided": len(two),
            "two_sided": two + 1,
            "lowest": coordinates.bound[bounded[two]],
            "width": coordinates.width[bounded[two]],
            "power": coordinates.power[bounded[two]],
        }
        if self.stretching is not None:
            data["stretching"] = self.stretching
        if self._leaning:
            data["lean"] = coordinates.lean[bounded[two]]
        context = {
            "leaning": self._leaning,
            "stretched": self.stretching is not None,
            "bounded": [
                replace(one, dims=one.dims * 2) if one.type == CORRELATION else one for one in self._groups[0]
            ],
            "free": list(self._groups[1]),
            "has_bounded": split > 0,
            "has_free": self._root.shape[1] > split,
            "has_moved": len(self.coefficients) > 0,
        }
        return Fragment("reformulations/whitening.stan.j2", context, data)
