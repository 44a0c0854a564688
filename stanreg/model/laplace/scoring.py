"""The scales' score and average information (Gilmour, Thompson and Cullis 1995), with the effects integrated out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stanreg.model.laplace.elimination import Normal, Spread
from stanreg.model.laplace.problem import Position, Problem

#: The step of the differences that give a prior covariance's derivatives.
_STEP = 1e-6


@dataclass(frozen=True)
class Scoring:
    """Each array has the scales on its last axis."""

    score: np.ndarray
    information: np.ndarray
    #: How the conditional mode of the effects, and of the coordinates, moves with each scale.
    effect_slopes: np.ndarray
    point_slopes: np.ndarray


def score_scales(
    problem: Problem,
    position: Position,
    scales: np.ndarray,
    precisions: Sequence[np.ndarray],
    normal: Normal,
    spread: Spread,
) -> Scoring:
    """For some of the scales, given by their coordinates in rising order."""
    coordinates = problem.coordinates
    natural = coordinates.natural(position.point)
    score = np.zeros(len(scales))
    #: The derivative in each scale of the log prior's gradient in the effects, and the prior covariance times it.
    forces = np.zeros((problem.size + len(coordinates), len(scales)))
    displacements = np.zeros_like(forces)
    for k, factor in enumerate(problem.factors):
        place = problem.slices[k]
        effects = position.effects[place]
        by_level = effects.reshape(-1, factor.levels).T
        covariances = factor.covariances(coordinates, natural)
        excess = by_level[:, :, None] * by_level[:, None] + spread.covariances[k] - covariances
        if len(covariances) == 1:
            excess = excess.sum(axis=0)
        for scale in np.intersect1d(problem.scales_of[k], scales):
            nudged = position.point.copy()
            nudged[scale] += _STEP
            slopes = (factor.covariances(coordinates, coordinates.natural(nudged)) - covariances) / _STEP
            fall_of_precision = precisions[k] @ slopes @ precisions[k]
            column = np.searchsorted(scales, scale)
            score[column] += 0.5 * np.sum(excess * fall_of_precision)
            forces[place, column] = factor.times(fall_of_precision, effects)
            displacements[place, column] = factor.times(covariances, forces[place, column])
    effect_slopes, point_slopes = normal.solve(forces)
    information = 0.5 * (forces.T @ displacements - forces[: problem.size].T @ effect_slopes)
    return Scoring(score, (information + information.T) / 2, effect_slopes, point_slopes)
