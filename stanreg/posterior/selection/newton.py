"""Minimising the divergence of a submodel from many draws of the reference at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stanreg.core.errors import warn
from stanreg.posterior.selection.divergences import Divergence
from stanreg.posterior.selection.layers import Layers, solver

#: Draws share one information matrix for this many steps. Any that are left then get their own.
_SHARED_STEPS = 30
_OWN_STEPS = 200
#: A step may raise the objective by this share of it, which is rounding error.
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Target:
    """What is projected. Each array has the draws on its last axis."""

    expected: np.ndarray
    #: The reference's own values of the submodel's coefficients.
    coefficients: np.ndarray
    dispersion: np.ndarray

    def take(self, draws: Any) -> "Target":
        return Target(self.expected[..., draws], self.coefficients[:, draws], self.dispersion[draws])


@dataclass(frozen=True)
class Objective:
    """The divergence summed over the rows, and a normal penalty on moving group effects and splines."""

    divergence: Divergence
    layers: Layers
    weights: np.ndarray
    #: The penalty's precision for each coefficient. It is centred on the reference's value.
    precision: np.ndarray

    def with_only(self, active: np.ndarray) -> "Objective":
        return Objective(self.divergence, self.layers.with_only(active), self.weights, self.precision[active])

    def evaluate(self, coefficients: np.ndarray, target: Target) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's value and gradient."""
        with np.errstate(all="ignore"):
            eta = self.layers.predictors(coefficients)
            loss, slopes = self.divergence.loss(eta, target.expected, target.dispersion)
            slopes *= self.weights[:, None]
            moved = coefficients - target.coefficients
            value = self.weights @ loss + 0.5 * self.precision @ moved**2
            return value, self.layers.gradient(slopes) + self.precision[:, None] * moved

    def information(self, coefficients: np.ndarray, target: Target) -> Any:
        """The information at the mean of the draws."""
        eta = self.layers.predictors(coefficients.mean(axis=1, keepdims=True))[..., 0]
        with np.errstate(all="ignore"):
            by_layer = self.divergence.information(
                eta, target.expected.mean(axis=-1), target.dispersion.mean()
            )
        return self.layers.information(by_layer * self.weights, self.precision)

    def minimise(self, start: np.ndarray, target: Target, tolerance: float) -> np.ndarray:
        """Coefficients x draws, each within about `tolerance` of its least value, by Newton's method."""
        solution = start.copy()
        if not len(start):
            return solution
        is_single = start.shape[1] == 1
        unfinished: np.ndarray = np.arange(start.shape[1])
        lengths: np.ndarray = np.ones(len(unfinished))
        value, gradient = self.evaluate(solution, target)
        for count in range(_OWN_STEPS if is_single else _SHARED_STEPS):
            if is_single or not count:
                solve = solver(self.information(solution, target))
            step = solve(gradient)
            is_far = ~(0.5 * np.sum(step * gradient, axis=0) < tolerance)
            if not is_far.any():
                return solution
            if not is_far.all():
                target = target.take(is_far)
                unfinished = unfinished[is_far]
                lengths = lengths[is_far]
                value = value[is_far]
                gradient = gradient[:, is_far]
                step = step[:, is_far]
            trial = solution[:, unfinished] - lengths * step
            trial_value, trial_gradient = self.evaluate(trial, target)
            is_better = trial_value <= value + _ROUNDING * np.abs(value)
            solution[:, unfinished[is_better]] = trial[:, is_better]
            value = np.where(is_better, trial_value, value)
            gradient = np.where(is_better, trial_gradient, gradient)
            lengths = np.where(is_better, np.minimum(2 * lengths, 1), lengths / 4)

        if is_single:
            warn("A projection did not converge. Refit with priors that keep the coefficients moderate.")
            return solution
        for place, draw in enumerate(unfinished):
            solution[:, [draw]] = self.minimise(solution[:, [draw]], target.take([place]), tolerance)
        return solution
