"""The parameters other than the effects, as a map of coordinates that are nearly standard normal."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.core.parameter import Parameter
from stanreg.model.laplace.approximation import StandIn
from stanreg.model.laplace.funnel import funnel_of, funnel_scales
from stanreg.model.laplace.newton import Estimate
from stanreg.model.laplace.problem import Problem
from stanreg.model.laplace.ridge import DEGREE, Ridge
from stanreg.priors.wholes import CORRELATION

#: In place of a coordinate, for an element that is fixed at zero.
_ZERO = -1
#: Scales and correlations have heavier tails than their curvature suggests, so their spreads are widened by these.
#: Like the other numbers here they were tuned on the benchmarks, and affect only the sampler's speed.
_WIDER_SCALES = 1.15
_WIDER_CORRELATIONS = 1.5
#: A standard deviation's transform bends away from zero over this many of its posterior sds.
_BEND = 0.5
_LEAST_BEND = 1e-6
#: So many units from its bound, a value's transform is the plain exponential.
_FAR = 1e9
#: The effects' unit grows as a power of the scales: this much for each unit by which a log scale's mean lies above
#: its mode, up to the second number. Mixed logits sample best near that.
_STRETCH_BY_SHIFT = 1.7
_MOST_STRETCH = 0.42
#: A shift counts by half when it is this many of the scale's own sds.
_HALF_CERTAIN = 2


@dataclass(frozen=True)
class _SinhScale:
    """x = unit * sinh(bend * softplus(t)), for each coordinate that has one bound.

    In log(x) a scale that may be zero has a long tail, where chains linger. This is linear from near zero up to the
    standard error of an effect, and logarithmic beyond.
    """

    unit: np.ndarray
    bend: np.ndarray
    #: The estimate's t, and its derivative in the coordinate. Other coordinates keep their own values.
    centre: np.ndarray
    slope: np.ndarray


def _sinh_scale(problem: Problem, estimate: Estimate) -> _SinhScale:
    coordinates = problem.coordinates
    one_sided = coordinates.bounds.one_sided
    point = estimate.position.point
    distance = np.exp(np.where(one_sided, point, 0))
    units = np.full(len(point), _FAR)
    is_sd = np.zeros(len(point), bool)
    for conditional in estimate.normal.conditionals:
        places = conditional.factor.sd_places(coordinates)
        information = conditional.within_levels.mean(axis=0).diagonal().clip(0)
        units[places] = np.maximum(1, distance[places] * np.sqrt(information))
        is_sd[places] = True
    slope = units / np.hypot(1, units)
    sds = np.sqrt(estimate.covariance.diagonal())
    bend = np.where(is_sd, (_BEND * slope * sds).clip(_LEAST_BEND), 1)
    softplus = np.arcsinh(units) / bend
    logistic = -np.expm1(-softplus)
    centre = np.where(one_sided, softplus + np.log(logistic), point)
    return _SinhScale(distance / units, bend, centre, np.where(one_sided, slope / bend / logistic, 1))


class Whitening:
    """Parameters with bounds come first, and are kept apart so that stanc can vectorise the others."""

    def __init__(
        self,
        problem: Problem,
        mode: StandIn,
        written: Mapping[str, Parameter],
        has_effects: bool,
        stretched: bool,
    ) -> None:
        """`written` holds the parameters that the program has. With `stretched` the effects' unit may grow."""
        self._problem = problem
        self._estimate = estimate = mode.estimate
        self._ridge = mode.ridge
        coordinates = problem.coordinates
        #: The parameters with bounds and those without, each with its coordinates.
        self._bounded, self._free = self._sorted_parameters(written)
        self._bounded_places = np.concatenate([np.zeros(0, int), *self._bounded.values()])
        self._free_places = np.concatenate([np.zeros(0, int), *self._free.values()])
        places = np.concatenate([self._bounded_places, self._free_places])
        sampled = places[(places != _ZERO) & coordinates.free[places]]
        if mode.ridge:
            sampled = sampled[sampled != mode.ridge.place]
        #: The number of whitened coordinates that go to bounded parameters.
        self._split = int(np.isin(sampled, self._bounded_places).sum())
        root = self._covariance_root(sampled)
        #: The data with which the coefficients widen as the scales grow; none without both.
        self._funnel: dict[str, np.ndarray] = {}
        if funnel_scales(problem) and len(sampled) > self._split:
            self._funnel = self._follow_funnel(root, sampled[self._split :])
        self._scale = _sinh_scale(problem, estimate)
        self._root = root * np.append(self._scale.slope, 0)[:, None]

        #: The coordinates on which the effects' conditional means depend, and how the whitened ones move them.
        self.followed = np.setdiff1d(sampled, self._not_followed() if has_effects else sampled)
        self._moves = root[self.followed]
        #: The log of the effects' unit, as a linear function of the bounded coordinates; None if it is fixed.
        self.stretching: np.ndarray | None = None
        if stretched and self._split:
            self.stretching = self._stretching(root)

    def _sorted_parameters(self, written: Mapping[str, Parameter]) -> list[dict[Parameter, np.ndarray]]:
        coordinates = self._problem.coordinates
        bounded = {}
        free = {}
        for parameter, places in coordinates.places.items():
            # A scale that is fixed stays among the bounded, so that fixing it needs no other program.
            scale = parameter.type in (CORRELATION, "ordered") or any(
                one.lower == 0 for one in parameter.slots
            )
            if parameter.stan not in written:
                continue
            # The program may declare a number as a vector of one element, which is empty for other models.
            declared = parameter if parameter.dims else written[parameter.stan]
            if scale or coordinates.bounded[places].any():
                bounded[declared] = places
            else:
                free[declared] = places
        of_model = {parameter.stan for parameter in coordinates.places}
        for name, parameter in written.items():
            if not (name in of_model or parameter.size or parameter.derived):
                free[parameter] = np.zeros(0, int)
        for block in self._problem.structure.blocks:
            # Uncorrelated effects get correlations that are fixed at zero, so that `|` and `||` share a program.
            if block.correlations and block.correlations not in coordinates.places:
                count = len(block.effects)
                bounded[block.correlations] = np.full(count * (count - 1) // 2, _ZERO)
        return [dict(sorted(group.items(), key=lambda pair: pair[0].stan)) for group in (bounded, free)]

    def _covariance_root(self, sampled: np.ndarray) -> np.ndarray:
        """Coordinates x whitened coordinates, with a last row of zeros for `_ZERO`."""
        coordinates = self._problem.coordinates
        covariance = self._estimate.covariance[np.ix_(sampled, sampled)]
        sds = np.sqrt(covariance.diagonal())
        root = np.zeros((len(coordinates) + 1, len(sampled)))
        root[sampled] = sds[:, None] * np.linalg.cholesky(covariance / sds / sds[:, None])
        scales = self._problem.scales
        root[scales] *= np.where(coordinates.bounds.two_sided[scales], _WIDER_CORRELATIONS, _WIDER_SCALES)[
            :, None
        ]
        return root

    def _follow_funnel(self, root: np.ndarray, coefficients: np.ndarray) -> dict[str, np.ndarray]:
        """Turn the coefficients' columns of the root to the funnel's axes, and return the funnel as Stan's data."""
        split = self._split
        coordinates = self._problem.coordinates
        point = self._estimate.position.point
        scales = np.array(funnel_scales(self._problem))
        funnel = funnel_of(self._problem, self._estimate, coefficients, root[coefficients, split:])
        root[:, split:] = root[:, split:] @ funnel.axes
        values = coordinates.natural(point)[scales]
        log_slopes = (coordinates.slopes(point)[scales] / values)[:, None] * root[scales, :split]
        # The funnel moves the coefficients' mean. What else the bounded parameters do to it is measured in its units.
        drift = np.linalg.solve(root[coefficients, split:], root[coefficients, :split])
        drift -= (2 * funnel.prior_slopes[:, None] * funnel.shares) @ log_slopes
        root[coefficients, :split] = 0
        by_bounded = (funnel.shares / values**2) @ (scales[:, None] == self._bounded_places)
        return {
            "drift": drift,
            "fixed_variance": 1 - funnel.shares.sum(axis=1),
            "variance_slopes": by_bounded,
            "data_share": funnel.data_shares,
            "prior_share": funnel.prior_shares,
            "prior_slope": funnel.prior_slopes,
        }

    def _not_followed(self) -> list[int]:
        """The effects' own scales and the residual ones, whose influence Stan works out for itself."""
        return [*self._problem.scales, *funnel_scales(self._problem)]

    def _stretching(self, root: np.ndarray) -> np.ndarray:
        """Categories show the sign of a large effect but hardly its size, so such effects grow with their scales.

        That matters as much as the mode understates the scales. The coefficients are measured in the same unit.
        """
        coordinates = self._problem.coordinates
        estimate = self._estimate
        scales = self._problem.scales
        sds = scales[coordinates.bounds.one_sided[scales]]
        rises = np.zeros(len(sds)) if estimate.shift is None else estimate.shift[sds].clip(0)
        # With few levels the mean lies above the mode for other reasons, and by less than the scale's own spread.
        certainty = rises**2 / (rises**2 + _HALF_CERTAIN**2 * estimate.covariance.diagonal()[sds])
        power = min(_MOST_STRETCH, _STRETCH_BY_SHIFT * (rises * certainty).max(initial=0))
        weights = rises / (rises.sum() or 1)
        stretching = power * weights @ root[sds]

        point = estimate.position.point
        jacobian = coordinates.jacobian(point)[np.ix_(self.followed, self.followed)]
        growing = np.where(coordinates.bounds.two_sided, 0, coordinates.natural(point))
        growth = np.linalg.solve(jacobian, growing[self.followed])
        self._moves = self._moves - np.outer(growth, stretching)
        return stretching[: self._split]

    def fragment(self) -> Fragment:
        split = self._split
        context = {
            "stretched": self.stretching is not None,
            "funnelled": bool(self._funnel),
            "bounded": [
                replace(parameter, dims=parameter.dims * 2) if parameter.type == CORRELATION else parameter
                for parameter in self._bounded
            ],
            "free": list(self._free),
            "has_bounded": split > 0,
            "has_free": self._root.shape[1] > split,
            "has_moved": len(self.followed) > 0,
            "degree": DEGREE if self._ridge else 0,
        }
        data = self._linear_map() | self._transforms() | self._funnel
        if self.stretching is not None:
            data["stretching"] = self.stretching
        if self._ridge:
            data |= self._paths(self._ridge)
        return Fragment("reformulations/whitening.stan.j2", context, data)

    def _paths(self, ridge: Ridge) -> dict[str, Any]:
        paths = np.vstack([ridge.point_path * self._scale.slope[:, None], np.zeros(DEGREE)])
        return {
            "on_ridge": self._bounded_places.tolist().index(ridge.place) + 1,
            "ridge_sd": ridge.sd,
            "path_bounded": paths[self._bounded_places],
            "path_free": paths[np.append(self._free_places, _ZERO)],
        }

    def _linear_map(self) -> dict[str, Any]:
        split = self._split
        bounded = self._bounded_places
        free = np.append(self._free_places, _ZERO)  # An empty parameter's slice must start within the vector.
        centre = np.append(self._scale.centre, 0)
        return {
            "n_bounded": len(bounded),
            "n_free": len(free),
            "n_moved": len(self.followed),
            "n_v_bounded": split,
            "n_v_free": self._root.shape[1] - split,
            "ends_bounded": np.cumsum([0, *map(len, self._bounded.values())]),
            "ends_free": np.cumsum([0, *map(len, self._free.values())]),
            "centre_bounded": centre[bounded],
            "centre_free": centre[free],
            "root_bounded": self._root[bounded, :split],
            "root_across": self._root[free, :split],
            "root_free": self._root[free, split:],
            "moves_bounded": self._moves[:, :split],
            "moves_free": self._moves[:, split:],
        }

    def _transforms(self) -> dict[str, Any]:
        coordinates = self._problem.coordinates
        bounds = coordinates.bounds
        one_sided = np.flatnonzero(np.append(bounds.one_sided, False)[self._bounded_places])
        two_sided = np.flatnonzero(np.append(bounds.two_sided, False)[self._bounded_places])
        with_one = self._bounded_places[one_sided]
        with_two = self._bounded_places[two_sided]
        return {
            "n_one_sided": len(one_sided),
            "one_sided": one_sided + 1,
            "bound": bounds.edge[with_one],
            "unit": (bounds.side * self._scale.unit)[with_one],
            "bend": self._scale.bend[with_one],
            "n_two_sided": len(two_sided),
            "two_sided": two_sided + 1,
            "lowest": bounds.edge[with_two],
            "width": bounds.width[with_two],
            "beta_a": coordinates.shape_a[with_two],
            "beta_b": coordinates.shape_b[with_two],
        }
