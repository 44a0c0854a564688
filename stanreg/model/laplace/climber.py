"""The nested Laplace approximation as a climber: it ascends the posterior with the effects integrated out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stanreg.engine.modes import Mode, Peak
from stanreg.model.laplace.newton import FAILURES, Estimate, converged, step, steps
from stanreg.model.laplace.problem import Position, Problem
from stanreg.model.starts.elements import Elements
from stanreg.model.starts.sources import Source, Sources


@dataclass(frozen=True)
class _Effort:
    """A climb stops after so many steps, or at one of under so many standard deviations."""

    steps: int
    change: float


#: For a source's own fit, which is only a start; for the search; and for a mode that is weighed against another.
_ROUGH = _Effort(8, 3.0)
_USUAL = _Effort(30, 0.5)
_PRECISE = _Effort(50, 0.05)
#: Climbs lead to the same peak once their scales and dispersions, mostly logs, are this close, and their other
#: coordinates are within so many standard deviations.
_NEAR_SCALES = 0.5
_NEAR_SDS = 3
#: A climb that ends within so many standard deviations of a mode, in every coordinate, is in that mode.
_SAME_MODE_SDS = 1.5
#: A peak this far below the highest in log mass is not worth a closer look.
_HOPELESS = 20


class LaplaceClimber:
    """A peak's height is the log mass around it, and its detail is its `Estimate`."""

    doubt = 0.0

    def __init__(self, problem: Problem, elements: Elements, sources: Sources) -> None:
        self._problem = problem
        self._elements = elements
        coordinates = problem.coordinates
        #: The coordinate of each of the elements.
        self._places = np.zeros(len(elements), int)
        for parameter, (positions, entries) in elements.places.items():
            self._places[entries] = coordinates.places[parameter][positions]
        self._hyperparameters = np.zeros(len(coordinates), bool)
        self._hyperparameters[problem.scales] = True
        self._hyperparameters[self._places[elements.positive]] = True
        #: Given those there is one mode, so the other coordinates do not tell climbs apart.
        self._decided = sources.concave and not elements.informed.any()
        #: Every point that a climb has passed, and the peak that it led to.
        self._passed = np.empty((0, len(coordinates)))
        self._led_to: list[Peak] = []
        self._usual = Position(np.zeros(problem.size), self._moved(coordinates.start, sources.usual))

    def climb(self, starts: Sequence[Source]) -> list[Peak | None]:
        peaks: list[Peak | None] = []
        for source in starts:
            try:
                peaks.append(self._followed(self._placed(source)))
            except FAILURES:
                peaks.append(None)
        # A climb that is still under way, and far below, has lost itself and shows no mode.
        least = self._hopeless_height()
        below = (peak for peak in peaks if peak and peak.log_density < least)
        lost = {peak for peak in below if not peak.detail.change < _ROUGH.change}
        return [None if peak in lost else peak for peak in peaks]

    def _hopeless_height(self) -> float:
        return max((peak.log_density for peak in self._led_to), default=0) - _HOPELESS

    def measure(self, peak: Peak) -> Mode | None:
        estimate: Estimate = peak.detail
        least = self._hopeless_height()
        contenders = {other for other in self._led_to if other.log_density > least}
        if len(contenders) > 1 and peak in contenders:
            try:
                estimate = self._converged(estimate.position, _PRECISE)
            except FAILURES:
                estimate = peak.detail
        tolerance = _SAME_MODE_SDS * np.sqrt(estimate.covariance.diagonal())
        return Mode(self._peak(estimate), estimate.log_mass, tolerance)

    def _peak(self, estimate: Estimate) -> Peak:
        point = estimate.position.point
        return Peak(estimate.log_mass, point, self._problem.coordinates.values(point), estimate)

    def _moved(self, point: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The point with those of the elements' values that are given."""
        natural = np.full(len(point), np.nan)
        natural[self._places] = values
        return self._problem.coordinates.with_natural(point, natural)

    def _converged(
        self, position: Position, effort: _Effort, held: np.ndarray | None = None, flat: bool = False
    ) -> Estimate:
        return converged(self._problem, position, effort.steps, effort.change, held, flat)

    def _placed(self, source: Source) -> Position:
        """Where the source alone would put the model."""
        position = Position(self._usual.effects, self._moved(self._usual.point, source.values))
        if source.held is None and not source.flat:
            return position
        held = np.zeros(len(position.point), bool)
        if source.held is not None:
            held[self._places[source.held]] = True
        if self._problem.likelihood.dispersed:
            # Residuals say little of a dispersion until the effects have been fitted once.
            position = step(self._problem, position, held | self._hyperparameters, source.flat).position
        estimate = self._converged(position, _ROUGH, held, source.flat)
        if source.unpenalised is None:
            return estimate.position
        if not source.unpenalised.any():  # The pooled fit is nearer to most modes than the usual values are.
            pooled = np.where(held, self._usual.point, estimate.position.point)
            self._usual = Position(self._usual.effects, pooled)
        return self._with_fitted_components(estimate, held)

    def _with_fitted_components(self, estimate: Estimate, held: np.ndarray) -> Position:
        """The position with each held standard deviation set to that of its fitted effects.

        None is set below the standard error of its effects' mean, since no mode lies lower.
        """
        problem = self._problem
        coordinates = problem.coordinates
        position = estimate.position
        natural = coordinates.natural(position.point)
        sds = np.full(len(natural), np.nan)
        for factor, place in zip(problem.factors, problem.slices, strict=True):
            multipliers = factor.multipliers(coordinates, natural)
            effects = position.effects[place].reshape(-1, factor.levels)
            information = estimate.information.diagonal()[place].reshape(effects.shape)
            mean_squares = np.square(effects / multipliers).mean(axis=1)
            variances = mean_squares + 1 / (information * multipliers**2).sum(axis=1)
            sds[factor.sd_places(coordinates)] = np.sqrt(variances)
        bounds = coordinates.bounds
        inside = (sds > bounds.edge) & (bounds.one_sided | (sds < bounds.edge + bounds.width))
        usable = held & inside & np.isfinite(sds)
        return Position(
            position.effects, coordinates.with_natural(position.point, np.where(usable, sds, np.nan))
        )

    def _followed(self, position: Position) -> Peak:
        """The peak that a position leads to: an earlier climb's, once it meets that climb."""
        passed = []
        near = np.where(self._hyperparameters, _NEAR_SCALES, np.inf if self._decided else 0.0)
        peak = None
        estimates = steps(self._problem, position)
        for _ in range(_USUAL.steps):
            met = np.flatnonzero((np.abs(self._passed - position.point) <= near).all(axis=1))
            if met.size:
                peak = self._led_to[met[0]]
                break
            passed.append(position.point)
            estimate = next(estimates)
            position = estimate.position
            if estimate.change < _USUAL.change:
                passed.append(position.point)
                break
            if not self._decided:
                near = np.where(
                    self._hyperparameters, near, _NEAR_SDS * np.sqrt(estimate.covariance.diagonal())
                )
        peak = peak or self._peak(estimate)
        self._passed = np.vstack([self._passed, *passed])
        self._led_to += [peak] * len(passed)
        return peak
