"""The exact conditional posterior of a process's waves, in a Gaussian model whose `sigma` has a formula.

Where `sigma` is small the curve is held tightly, so a fixed stand-in for the likelihood leaves a funnel at each row
whose `sigma` is uncertain. But given everything else the waves are the coefficients of a weighted regression.
"""

from typing import Any

import numpy as np

from stanreg.model.laplace.approximation import StandIn
from stanreg.model.laplace.inputs import Inputs
from stanreg.model.laplace.problem import Problem

#: The regression adds rows x waves^2 multiply-adds to a gradient. Past this many, the rows fix `sigma` well enough
#: for the fixed stand-in, or the steps that are saved do not repay them.
_MOST_COST = 400_000


def is_weighted_regression(problem: Problem) -> bool:
    """Whether the first factor, which Stan conditions on all else, is linear in the mean of such a model."""
    response, *others = problem.model.responses
    if others or response.additions or problem.structure.curved or response.family.name != "gaussian":
        return False
    links = {name: predictor.scope.dpar.link for name, predictor in response.predictors.items()}
    factor = problem.factors[0]
    return (
        links == {"mu": "identity", "sigma": "log"}
        and factor.members[0].effect.scope is response.predictors["mu"].scope
        and len(problem.model.rows) * factor.levels**2 <= _MOST_COST
    )


def regression_data(problem: Problem, mode: StandIn, followed: np.ndarray) -> dict[str, Any]:
    """The waves' design, and each row's residual and log(sigma) as linear functions of the other quantities.

    Those are the later factors' effects, and then how far the coordinates `followed` are from their estimates.
    """
    model = problem.model
    estimate = mode.estimate
    waves = problem.slices[0]
    values = problem.coordinates.natural(estimate.position.point)
    starts = {}
    slopes = {}
    designs = {}
    for entry in Inputs(model, problem.coordinates, problem.factors):
        designs[entry.name] = entry.design[:, waves].toarray()
        of_effects = entry.design[:, waves.stop : problem.size].toarray()
        of_values = entry.design[:, problem.size :]
        starts[entry.name] = of_values @ values + entry.offset
        slopes[entry.name] = np.hstack([of_effects, of_values @ estimate.normal.jacobian[:, followed]])
    return {
        "n_weighted": len(model.rows),
        "n_others": slopes["mu"].shape[1],
        "waves": designs["mu"],
        "residual_start": model.responses[0].encoded(model.rows.frame) - starts["mu"],
        "residual_slopes": -slopes["mu"],
        "log_noise_start": starts["sigma"],
        "log_noise_slopes": slopes["sigma"],
    }
