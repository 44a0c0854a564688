"""One step toward a mode: Newton's method for the effects and coefficients, then scoring for the scales."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from stanreg.model.laplace.elimination import Normal, Spread, definite_inverse
from stanreg.model.laplace.likelihood import Likelihood
from stanreg.model.laplace.problem import Position, Problem
from stanreg.model.laplace.scoring import score_scales

#: What a step raises where it cannot be taken.
FAILURES = (np.linalg.LinAlgError, FloatingPointError)
#: The most that a bounded coordinate moves in a Newton step, and a scale in scoring. Both are mostly logs.
_LONGEST_STEP = 1.5
_LONGEST_RISE = 1.0
#: The same for an autoregressive coefficient, which near one leaves the intercept and any trend undetermined.
_LONGEST_SERIAL_STEP = 0.1
#: A step is cut to a third up to this often, until the density has fallen by less than rounding could explain.
_CUTS = 12
_SLACK = 0.1
#: Averaged information keeps this share of the last step's. Otherwise a narrow spread and a wide one may keep
#: giving each other.
_DAMPING = 0.4
#: Added to a log scale's average information, which vanishes as the scale nears zero.
_LEAST_INFORMATION = 0.5
#: The effects follow their scales as if they were linear in them, but only while no bounded coordinate moves further.
_LINEAR_RANGE = 0.3
#: Makes the effects' typical move, in standard deviations, comparable with the coordinates' largest.
_LARGEST_OVER_TYPICAL = 3
#: A user's curve may do anything far from the estimate, so it is probed at this share of the posterior's spread.
_CURVE_REACH = 0.1

#: A step's gain is partly extrapolated, so it counts toward the mass only if the step is under so many sds.
_TRUSTED_CHANGE = 1.0
#: Steps that turn back are shortened by the first factor, down to the second. Others grow again by the third.
_SHORTENING = 0.5
_SHORTEST = 0.125
_LENGTHENING = 1.25


@dataclass(frozen=True)
class Estimate:
    """The position after a step, and the normal approximation that gave it."""

    position: Position
    normal: Normal
    #: The likelihood's information, and each factor's prior precisions, in `normal`.
    information: Any
    precisions: Sequence[np.ndarray]
    #: Of the coordinates, with the effects integrated out.
    covariance: np.ndarray
    #: The log of the posterior's mass around here, up to a constant. It has no meaning after an averaged step.
    log_mass: float
    #: Columns that deviate from the effects and natural values as the posterior does.
    deviations: np.ndarray
    #: The step, in standard deviations.
    change: float
    #: How far averaging the derivatives has taken the coordinates from their mode.
    shift: np.ndarray | None = None


def step(
    problem: Problem,
    position: Position,
    held: np.ndarray | None = None,
    flat: bool = False,
    around: Estimate | None = None,
) -> Estimate:
    """The next estimate. `held` coordinates stay, and with `flat` the coefficients have no priors.

    Derivatives that are averaged over the spread of `around` lead to the posterior's mean, which for a skewed
    posterior is a better centre than its mode. That is a Gaussian variational fit (Opper and Archambeau 2009).
    """
    return _Step(problem, position, held, flat, around).taken()


def steps(
    problem: Problem,
    position: Position,
    held: np.ndarray | None = None,
    flat: bool = False,
    around: Estimate | None = None,
) -> Iterator[Estimate]:
    """The estimates of one `step` after another, each averaged around the last if `around` is given.

    Scales and dispersions can chase each other, so steps that swing to and fro are shortened.
    """
    length = 1.0
    last_move = np.zeros(len(position.point))
    while True:
        estimate = step(problem, position, held, flat, around)
        target = estimate.position
        move = (target.point - position.point) / np.sqrt(estimate.covariance.diagonal())
        # A step under half as long as the last is converging, whichever way it points.
        swings = move @ last_move < -0.5 * last_move @ last_move
        length = max(_SHORTEST, _SHORTENING * length) if swings else min(1, _LENGTHENING * length)
        last_move = move
        position = Position(
            position.effects + length * (target.effects - position.effects),
            position.point + length * (target.point - position.point),
        )
        estimate = replace(estimate, position=position)
        around = around and estimate
        yield estimate


def converged(
    problem: Problem,
    position: Position,
    most_steps: int,
    change: float,
    held: np.ndarray | None = None,
    flat: bool = False,
) -> Estimate:
    """The estimate after the first step of under `change` standard deviations, or after the most steps."""
    for estimate in islice(steps(problem, position, held, flat), most_steps):
        if estimate.change < change:
            break
    return estimate


class _Step:
    def __init__(
        self, problem: Problem, start: Position, held: np.ndarray | None, flat: bool, around: Estimate | None
    ) -> None:
        coordinates = problem.coordinates
        self._problem = problem
        self._start = start
        self._averaged = around is not None
        self._offsets = np.hstack([around.deviations, -around.deviations]) if around else np.zeros((1, 1))
        self._moving = np.ones(len(coordinates), bool) if held is None else ~held
        self._precisions = problem.precisions(start.point)
        self._prior = coordinates.log_prior(start.point, flat)

        points = problem.column(start) + self._offsets
        self._log_likelihood, self._gradient, information = problem.likelihood.linearised(points, start.point)
        totals = self._log_likelihood + self._gradient.sum() + information.sum() + self._prior.gradient.sum()
        if not np.isfinite(totals):
            raise FloatingPointError("the likelihood has no derivatives here")
        if around:
            information = (1 - _DAMPING) * information + _DAMPING * around.information
        self._information = information
        # A held coordinate is cut off from the others, and given a curvature of one.
        jacobian = coordinates.jacobian(start.point) * self._moving
        self._curvature = self._prior.curvature * np.outer(self._moving, self._moving) + np.diag(
            ~self._moving
        )
        self._normal = Normal(problem.factors, information, self._precisions, jacobian, self._curvature)

    def taken(self) -> Estimate:
        problem = self._problem
        spread = self._normal.spread(problem.noise, given=problem.likelihood.not_spread)
        estimate = self._newton(self._deviations(spread))
        scales = problem.scales[self._moving[problem.scales]]
        if len(scales):
            estimate = self._scored(estimate, scales, spread)
        if not np.isfinite(estimate.log_mass + estimate.covariance.sum()):
            raise FloatingPointError("the approximation has no finite spread here")
        moves = np.abs(estimate.position.point - self._start.point) / np.sqrt(estimate.covariance.diagonal())
        return replace(estimate, change=max(estimate.change, moves.max()))

    def _deviations(self, spread: Spread) -> np.ndarray:
        of_values = self._normal.jacobian @ spread.coordinates
        return np.vstack([spread.effects, of_values])[:, : self._problem.pairs]

    def _penalty(self, effects: np.ndarray) -> float:
        return 0.5 * effects @ self._problem.penalty_gradient(self._precisions, effects)

    def _integration_gradient(self, deviations: np.ndarray) -> np.ndarray:
        """What integrating the effects out adds to the dispersions' gradient.

        At the effects' mode the residuals are too small, and alone would take a dispersion toward zero.
        """
        problem = self._problem
        likelihood = problem.likelihood
        if self._averaged or not (
            problem.size and isinstance(likelihood, Likelihood) and likelihood.dispersed
        ):
            return np.zeros(len(deviations))
        centre = problem.column(self._start)
        reach = _CURVE_REACH if problem.structure.nonlinear else 1.0
        points = np.hstack([centre, centre + reach * deviations, centre - reach * deviations])
        gradients = likelihood.dispersion_gradients(points, self._start.point)
        added = (gradients[:, 1:].mean(axis=1) - gradients[:, 0]) / reach**2
        # The spread may reach values that the family does not allow.
        if not np.isfinite(added).all():
            return np.zeros(len(added))
        # Each integrated quantity can account for about one squared standard deviation. More is an artefact.
        of_effects, of_point = self._normal.solve(added)
        squared_length = added @ np.concatenate([of_effects, self._normal.jacobian @ of_point])
        return added / np.sqrt(max(1, squared_length / len(added)))

    def _newton(self, deviations: np.ndarray) -> Estimate:
        """The estimate after a Newton step at the same scales, cut short if it overshoots."""
        problem = self._problem
        start = self._start
        normal = self._normal
        added = self._integration_gradient(deviations)
        gradient = self._gradient + added
        gradient[: problem.size] -= problem.penalty_gradient(self._precisions, start.effects)
        prior_gradient = self._prior.gradient * self._moving
        prior_gradient[problem.scales] = 0
        of_effects, of_point = normal.solve(gradient, prior_gradient)
        point_gradient = normal.jacobian.T @ gradient[problem.size :] + prior_gradient
        decrement = abs(of_effects @ gradient[: problem.size] + of_point @ point_gradient)
        added_rise = added @ np.concatenate([of_effects, normal.jacobian @ of_point])

        height = self._log_likelihood - self._penalty(start.effects)
        longest = np.abs(of_point[problem.coordinates.bounded]).max(initial=_LONGEST_STEP)
        longest_serial = np.abs(of_point[problem.likelihood.serial]).max(initial=_LONGEST_SERIAL_STEP)
        first_length = min(_LONGEST_STEP / longest, _LONGEST_SERIAL_STEP / longest_serial)
        for length in first_length / 3.0 ** np.arange(_CUTS):
            move = length * of_point
            position = Position(start.effects + length * of_effects, start.point + move)
            reached = problem.likelihood.value(problem.column(position) + self._offsets)
            reached += (
                prior_gradient @ move - 0.5 * move @ self._curvature @ move - self._penalty(position.effects)
            )
            if reached + length * added_rise > height - _SLACK:
                break
        if not np.isfinite(reached):
            raise FloatingPointError("no step has a finite likelihood")

        change = _LARGEST_OVER_TYPICAL * np.sqrt(decrement / (problem.size or len(move)))
        log_mass = self._prior.value + height - 0.5 * normal.log_determinant
        if change < _TRUSTED_CHANGE:
            log_mass += reached + length * added_rise - height
        for factor, precisions in zip(problem.factors, self._precisions, strict=True):
            log_mass += 0.5 * factor.levels * np.linalg.slogdet(precisions)[1].mean()
        covariance = normal.root @ normal.root.T
        return Estimate(
            position, normal, self._information, self._precisions, covariance, log_mass, deviations, change
        )

    def _scored(self, estimate: Estimate, scales: np.ndarray, spread: Spread) -> Estimate:
        """The estimate after a scoring step for some scales, with their uncertainty in its covariance and mass."""
        problem = self._problem
        coordinates = problem.coordinates
        position = estimate.position
        at_start = Position(position.effects, self._start.point)
        scoring = score_scales(problem, at_start, scales, self._precisions, self._normal, spread)
        prior_curvature = self._prior.curvature[np.ix_(scales, scales)]
        floor = np.diag(_LEAST_INFORMATION * coordinates.bounds.one_sided[scales])
        root, log_determinant = definite_inverse(scoring.information + prior_curvature + floor)
        rise = root @ root.T @ (scoring.score + self._prior.gradient[scales])
        rise = rise.clip(-_LONGEST_RISE, _LONGEST_RISE)

        slopes = scoring.point_slopes.copy()
        slopes[scales] = np.eye(len(scales))
        covariance = estimate.covariance.copy()
        covariance[scales] = 0
        covariance[:, scales] = 0
        covariance += (slopes @ root) @ (slopes @ root).T
        # The mass so far took the scales' spread to be their prior's.
        log_mass = estimate.log_mass - 0.5 * (log_determinant - np.linalg.slogdet(prior_curvature)[1])

        furthest = np.abs(slopes @ rise)[coordinates.bounded].max(initial=_LINEAR_RANGE)
        followed = rise * _LINEAR_RANGE / furthest
        point = position.point + slopes @ followed
        point[scales] = self._start.point[scales] + rise
        effects = position.effects + scoring.effect_slopes @ followed
        return replace(estimate, position=Position(effects, point), covariance=covariance, log_mass=log_mass)
