"""How the coefficients' posterior widens with the standard deviations.

Among G groups an intercept is known to about sd / sqrt(G). Where the groups are few the sd is uncertain, and so the
two form a funnel. Along each of some axes, the likelihood's variance is taken to be linear in the squared scales.
"""

from dataclasses import dataclass

import numpy as np

from stanreg.model.laplace.elimination import Normal
from stanreg.model.laplace.newton import Estimate
from stanreg.model.laplace.problem import Position, Problem

#: The step of the differences, in the log of a scale.
_STEP = 0.01
#: The least share of an axis's variance that no scale accounts for, so that it stays positive as they vanish.
_LEAST_FIXED = 1e-6
#: The least share of an axis's precision that counts as the likelihood's.
_LEAST_DATA_SHARE = 1e-9


@dataclass(frozen=True)
class Funnel:
    """Along each axis, in units of its standard deviation at the estimate."""

    #: Whitened coefficients x axes; a rotation.
    axes: np.ndarray
    #: Axes x scales: the share of the likelihood's variance that grows with each scale's square.
    shares: np.ndarray
    #: The likelihood's share of the precision, and the prior's.
    data_shares: np.ndarray
    prior_shares: np.ndarray
    #: The log prior's slope, which draws the mean toward the prior as the likelihood widens.
    prior_slopes: np.ndarray


def funnel_scales(problem: Problem) -> list[int]:
    """The coordinates of the effects' standard deviations, and of each residual one."""
    coordinates = problem.coordinates
    factors = [factor for factor in problem.factors if not factor.members[0].block.stand_in]
    places = [place for factor in factors for place in factor.sd_places(coordinates)]
    for response in problem.model.responses:
        if "sigma" in response.scalars:
            places += list(coordinates.places[response.scalars["sigma"]])
    return list(dict.fromkeys(places))


def funnel_of(problem: Problem, estimate: Estimate, coefficients: np.ndarray, root: np.ndarray) -> Funnel:
    """For the coefficients at some coordinates, given a root of their covariance at fixed scales."""
    among = np.ix_(coefficients, coefficients)
    before = _information(problem, estimate, None)[among]
    after = np.array([_information(problem, estimate, place)[among] for place in funnel_scales(problem)])
    # Unequal weights keep apart the axes that belong to different scales.
    weighted_fall = np.tensordot(np.arange(len(after), 0, -1), before - after, 1)
    axes = np.linalg.eigh(root.T @ weighted_fall @ root)[1]
    directions = root @ axes
    data_shares = np.einsum("ij,ij->j", directions, before @ directions).clip(_LEAST_DATA_SHARE)
    weakened = np.einsum("ij,kij->jk", directions, after @ directions).clip(_LEAST_DATA_SHARE)
    shares = ((data_shares[:, None] / weakened - 1) / np.expm1(2 * _STEP)).clip(0)
    shares *= (1 - _LEAST_FIXED) / np.maximum(1, shares.sum(axis=1, keepdims=True))
    prior_gradient = problem.coordinates.log_prior(estimate.position.point).gradient[coefficients]
    prior_shares = np.einsum("ij,ij->j", directions, estimate.normal.prior_curvature[among] @ directions)
    total = data_shares + prior_shares
    return Funnel(axes, shares, data_shares / total, prior_shares / total, prior_gradient @ directions)


def _information(problem: Problem, estimate: Estimate, place: int | None) -> np.ndarray:
    """The coordinates' information with the effects integrated out, after a step in one scale or in none."""
    point = estimate.position.point
    nudged = point + _STEP * (np.arange(len(point)) == place)
    information = estimate.information
    if place in problem.likelihood.shared:
        information = information + _rise_of_information(problem, estimate, nudged)
    normal = estimate.normal
    precisions = problem.precisions(nudged)
    return Normal(
        problem.factors, information, precisions, normal.jacobian, normal.prior_curvature
    ).information


def _rise_of_information(problem: Problem, estimate: Estimate, nudged: np.ndarray) -> np.ndarray:
    before, after = (
        problem.likelihood.linearised(problem.column(Position(estimate.position.effects, point)), point)[2]
        for point in (estimate.position.point, nudged)
    )
    return after - before
