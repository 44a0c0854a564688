"""The modes of a multilevel posterior with its effects integrated out, from dispersed starts."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from stanreg.model.checked import CheckedModel
from stanreg.model.rough_fit.coordinates import Coordinates
from stanreg.model.rough_fit.factors import Factor
from stanreg.model.rough_fit.newton import Estimate, Newton
from stanreg.model.starts import evenly, log_concave
from stanreg.terms.group_block import GroupBlock

#: Paths whose log scales come this close lead to the same mode.
_NEAR = 0.5
#: A mode this far below the best in log mass is not worth a closer look.
_HOPELESS = 20
FAILURES = (np.linalg.LinAlgError, FloatingPointError)


@dataclass(frozen=True)
class RoughModes:
    """A model's modes, the most massive first."""

    factors: Sequence[Factor]
    coordinates: Coordinates
    #: The coordinates of the effects' priors, and of the parameters that are the same in every row.
    scales: np.ndarray
    steady: Sequence[int]
    estimates: Sequence[Estimate]

    @property
    def shares(self) -> list[float]:
        masses = np.exp([one.log_mass - self.estimates[0].log_mass for one in self.estimates])
        return (masses / masses.sum()).tolist()

    @property
    def values(self) -> list[dict[str, np.ndarray]]:
        """Stan's parameters at each mode."""
        return [self.coordinates.values(one.point) for one in self.estimates]

    def non_centred(self, rank: int, block: GroupBlock) -> np.ndarray:
        """A block's effects at one mode, as the textbook program samples them."""
        estimate, count = self.estimates[rank], len(block.coefficients)
        effects = [(one, factor.levels) for factor in self.factors for one in factor.effects]
        parts = np.split(estimate.effects, np.cumsum([levels for _, levels in effects])[:-1])
        own = {
            one.place: part
            for (one, _), part in zip(effects, parts, strict=True)
            if one.variable is block.effects
        }
        values = self.coordinates.values(estimate.point)
        root = values[block.roots[0].stan] if block.roots else np.eye(count)
        root = np.reshape(values[block.sds[0].stan], (-1, 1)) * root
        return np.linalg.solve(root, [own[k] for k in range(count)]).reshape(block.standardised.shape)


@np.errstate(all="ignore")
def find_modes(model: CheckedModel) -> RoughModes:
    """Raises one of `FAILURES` if no start leads to a mode."""
    newton, concave = Newton(model), log_concave(model)
    effects, starts = _starts(newton, concave)
    visited, ends = list[np.ndarray](), []
    for point in starts:
        with suppress(*FAILURES):
            if end := _follow(newton, effects, point, visited, concave):
                ends.append(end)
    if not ends:
        raise FloatingPointError("no start led to a mode")
    ends.sort(key=lambda one: -one.log_mass)
    modes, kept = [_refined(newton, ends[0])], [ends[0]]
    for end in ends[1:]:
        if all(_apart(end, other) for other in kept):
            kept.append(end)
            gap = ends[0].log_mass - end.log_mass
            mode = (
                _refined(newton, end) if gap < _HOPELESS else replace(end, log_mass=modes[0].log_mass - gap)
            )
            if all(_apart(mode, other) for other in modes):
                modes.append(mode)
    modes.sort(key=lambda one: -one.log_mass)
    return RoughModes(newton.factors, newton.coordinates, newton.scales, newton.steady, modes)


def _starts(newton: Newton, concave: bool) -> tuple[np.ndarray, np.ndarray]:
    """Effects near zero and twenty points, of which the first two have all scales large and all small.

    Given its scales a log-concave model has one mode, so its other parameters start where the pooled fit has them.
    """
    coordinates, scales = newton.coordinates, newton.scales
    start, logged = coordinates.start, coordinates.one_sided[scales]
    effects, pooled = np.zeros(newton.size), start.copy()
    pooled[scales] -= 6 * logged
    for _ in range(12):
        estimate = newton.step(effects, pooled, hold=True)
        effects, pooled = estimate.effects, estimate.point
        if estimate.change < 3:
            break
    rng = np.random.default_rng(0)
    spread = np.transpose([evenly(rng, 1) for _ in start])
    starts = start + coordinates.free * coordinates.scale * (4 * spread - 2 - coordinates.one_sided)
    others = np.setdiff1d(np.arange(len(start)), scales)
    starts[: None if concave else 2, others] = pooled[others]
    starts[:2, scales] = start[scales] + np.outer([0.7, -3], logged)
    return effects, starts


def _follow(
    newton: Newton, effects: np.ndarray, point: np.ndarray, visited: list[np.ndarray], concave: bool
) -> Estimate | None:
    """The mode that a start leads to, or None once its path meets an earlier one."""
    earlier, reach = np.reshape(visited, (-1, len(point))), np.full(len(point), np.inf if concave else 0.0)
    path, estimate = [point], None
    for _ in range(30):
        reach[newton.scales] = _NEAR
        if (np.abs(earlier - point) <= reach).all(axis=1).any():
            visited += path[:-1]
            return None
        # At the effects' mode the residuals are too small, and would take a dispersion toward zero.
        estimate = newton.step(effects, point, estimate if newton.dispersed else None)
        effects, point = estimate.effects, estimate.point
        path.append(point)
        reach = reach if concave else 3 * np.sqrt(estimate.covariance.diagonal())
        if estimate.change < 0.5:
            break
    visited += path
    return estimate


def _refined(newton: Newton, mode: Estimate) -> Estimate:
    """The same mode, centred on the posterior's mean. That fails if its spread reaches impossible values."""
    estimate = mode
    with suppress(*FAILURES):
        for turn in range(20):
            estimate = newton.step(estimate.effects, estimate.point, estimate)
            if turn and estimate.change < 0.25:
                break
    # Where a level's rows say little, larger scales go with larger coefficients, along a ridge that no normal
    # likelihood has. The way from the mode to the mean runs along it, and is the longer the flatter it is.
    shift = estimate.point - mode.point
    distance = shift @ np.linalg.solve(estimate.covariance, shift)
    flatness = min(8, 16 * np.abs(shift[newton.scales]).max(initial=0))
    covariance = estimate.covariance + flatness * np.outer(shift, shift) / (distance + 20)
    return replace(estimate, covariance=covariance, shift=shift)


def _apart(one: Estimate, other: Estimate) -> bool:
    """Whether chains could fail to move between two modes."""
    sds = np.sqrt(one.covariance.diagonal()) + np.sqrt(other.covariance.diagonal())
    return bool((np.abs(one.point - other.point) > 2.5 * sds).any())
