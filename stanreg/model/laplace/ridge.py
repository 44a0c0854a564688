"""A bounded parameter that the data hardly fix, and the curve along which all else follows it.

The non-decision time of a shifted log-normal is one. Over its range the intercept, the slopes, the effects and every
scale change severalfold, so no normal distribution describes the posterior. One does at each value of the parameter.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from stanreg.model.laplace.newton import Estimate, converged
from stanreg.model.laplace.problem import Position, Problem

#: The curve is a polynomial of this degree in the parameter's share of its range.
DEGREE = 3
#: There is a ridge if the parameter's logit has at least this standard deviation, and if knowing the other
#: coordinates would divide its variance by at least the second number.
_LEAST_SD = 0.3
_LEAST_INFLATION = 4
#: The profile is taken at steps of this many logits or fewer, and each way for at most so many steps, until the log
#: mass has fallen by the third number. Over three standard deviations a normal's falls by 4.5.
_LONGEST_STRIDE = 0.7
_MOST_STRIDES = 10
_FALL = 4.5
#: The fit at each value stops after so many steps, or at one of under so many standard deviations.
_STEPS = 12
_CHANGE = 0.15


@dataclass(frozen=True)
class Ridge:
    """Each path has a column for each power of the share's distance from its value at `centre`."""

    #: The parameter's coordinate, and the posterior mean and standard deviation of that logit.
    place: int
    centre: float
    sd: float
    point_path: np.ndarray
    effects_path: np.ndarray
    #: For each factor, the path of each member's log standard error.
    noise_paths: list[np.ndarray]


def ridge_place(problem: Problem, mode: Estimate) -> int | None:
    """The coordinate of the first of the family's parameters that has two bounds and lies along a ridge."""
    variances = mode.covariance.diagonal()
    inflations = variances * np.linalg.inv(mode.covariance).diagonal()
    on_ridge = (
        problem.coordinates.bounds.two_sided & (variances > _LEAST_SD**2) & (inflations > _LEAST_INFLATION)
    )
    scalars = [one for response in problem.model.responses for one in response.scalars.values()]
    places = [place for one in scalars for place in problem.coordinates.places[one].tolist()]
    return next((place for place in places if on_ridge[place]), None)


def held_at(problem: Problem, place: int) -> np.ndarray:
    """The mask that holds one coordinate."""
    return np.arange(len(problem.coordinates)) == place


def follow_ridge(problem: Problem, mode: Estimate, place: int) -> tuple[Ridge, Estimate]:
    """The ridge, and the estimate with the parameter held at its centre."""
    profile = _profile(problem, mode, place)
    logits = np.array([estimate.position.point[place] for estimate in profile])
    weights = special.softmax([estimate.log_mass for estimate in profile])
    centre = weights @ logits
    sd = np.sqrt(weights @ (logits - centre) ** 2)
    if len(profile) <= DEGREE + 1 or sd < _LEAST_SD / 2:
        raise FloatingPointError("the profile shows no ridge")

    # The tails count for more than their mass, since a poor path there makes transitions diverge.
    roots = weights[:, None] ** 0.25
    powers = np.vander(special.expit(logits) - special.expit(centre), DEGREE + 1, increasing=True)
    fitting = np.linalg.pinv(roots * powers)[1:] * roots.T

    def path(values: list[np.ndarray]) -> np.ndarray:
        return (fitting @ np.array(values)).T

    point_path = path([estimate.position.point for estimate in profile])
    point_path[place] = 0
    effects_path = path([estimate.position.effects for estimate in profile])
    noise_paths = [path([_log_errors(one, k) for one in profile]) for k in range(len(problem.factors))]
    nearest = profile[np.abs(logits - centre).argmin()]
    ridge = Ridge(place, centre, sd, point_path, effects_path, noise_paths)
    return ridge, _fitted_at(problem, nearest, place, centre)


def _log_errors(estimate: Estimate, k: int) -> np.ndarray:
    """The log of a typical standard error, for each member of the kth factor."""
    information = estimate.normal.conditionals[k].within_levels.mean(axis=0).diagonal()
    return -0.5 * np.log(information.clip(np.finfo(float).tiny))


def _fitted_at(problem: Problem, near: Estimate, place: int, logit: float) -> Estimate:
    held = held_at(problem, place)
    start = Position(near.position.effects, np.where(held, logit, near.position.point))
    return converged(problem, start, _STEPS, _CHANGE, held)


def _profile(problem: Problem, mode: Estimate, place: int) -> list[Estimate]:
    """Estimates with the parameter held at evenly spaced values around its mode."""
    at_mode = mode.position.point[place]
    stride = min(_LONGEST_STRIDE, np.sqrt(mode.covariance[place, place]))
    profile = [_fitted_at(problem, mode, place, at_mode)]
    for direction in (-1, 1):
        last = profile[0]
        for count in range(1, _MOST_STRIDES + 1):
            last = _fitted_at(problem, last, place, at_mode + direction * count * stride)
            profile.append(last)
            if last.log_mass < max(estimate.log_mass for estimate in profile) - _FALL:
                break
    return profile
