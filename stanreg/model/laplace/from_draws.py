"""A normal stand-in that is fitted to draws of the posterior, for where the Laplace approximation's is poor.

That happens where a level's effects are far from normal, as when one of them multiplies the others. The approximation
can then misplace a scale by many standard deviations, and understate how much some levels' rows say.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from stanreg.core.constraints import Ordered
from stanreg.model.laplace.elimination import Normal
from stanreg.model.laplace.factors import Factor, Member
from stanreg.model.laplace.newton import Estimate
from stanreg.model.laplace.problem import Position, Problem
from stanreg.priors.wholes import CORRELATION, SIMPLEX, whole_constraint

#: The likelihood's information is averaged over about so many of the draws.
_POINTS = 64
#: A pilot run has few effective draws, so the coordinates' covariance keeps this share of the approximation's.
_SHRINKAGE = 0.25


def variables_of(problem: Problem) -> list[str]:
    """The Stan variables whose draws `fitted_to` reads."""
    names = [parameter.stan for parameter, places in problem.coordinates.places.items() if len(places)]
    return names + [block.variable.stan for block in problem.structure.blocks]


def fitted_to(problem: Problem, draws: Mapping[str, np.ndarray], earlier: Estimate) -> Estimate:
    """The estimate at the draws' mean, with the information that the likelihood has on average among them."""
    coordinates = problem.coordinates
    effects = np.vstack(
        [_effects_of(member, factor, draws) for factor in problem.factors for member in factor.members]
    )
    points = _points(problem, draws)
    position = Position(effects.mean(axis=1), points.mean(axis=1))

    count = points.shape[1]
    chosen = range(0, count, max(1, count // _POINTS))
    columns = np.hstack([problem.column(Position(effects[:, k], points[:, k])) for k in chosen])
    information = problem.likelihood.linearised(columns, position.point)[2]
    precisions = problem.precisions(position.point)
    prior_curvature = coordinates.log_prior(position.point).curvature
    normal = Normal(
        problem.factors, information, precisions, coordinates.jacobian(position.point), prior_curvature
    )
    covariance = (1 - _SHRINKAGE) * np.cov(points) + _SHRINKAGE * earlier.covariance
    if not np.isfinite(covariance.sum() + normal.log_determinant):
        raise FloatingPointError("the draws have no finite spread")
    fitted = {"normal": normal, "information": information, "precisions": precisions}
    return replace(earlier, position=position, covariance=covariance, **fitted)


def _effects_of(member: Member, factor: Factor, draws: Mapping[str, np.ndarray]) -> np.ndarray:
    """Levels x draws."""
    values = draws[member.block.variable.stan]
    position = member.effect.position
    if member.block.variable.type == "matrix":
        return values[:, :, position].T
    return values[:, position : position + factor.levels].T


def _points(problem: Problem, draws: Mapping[str, np.ndarray]) -> np.ndarray:
    """Coordinates x draws."""
    coordinates = problem.coordinates
    elements = []
    for parameter, places in coordinates.places.items():
        if not len(places):
            continue
        values = draws[parameter.stan]
        if parameter.type in (CORRELATION, SIMPLEX):
            elements.append(whole_constraint(parameter).elements(values.reshape(len(values), -1).T))
            continue
        by_column = values.T.reshape(-1, len(values))
        is_ordered = parameter.type == "ordered"
        elements.append(Ordered(len(places)).elements(by_column) if is_ordered else by_column)
    return coordinates.bounds.free(np.vstack(elements))
