"""The Dirichlet and LKJ priors, each as independent beta distributions on its constraint's elements."""

from typing import Any

import numpy as np

from stanreg.core.constraints import Constraint, CorrelationRoot, Simplex
from stanreg.core.parameter import Parameter

CORRELATION = "cholesky_factor_corr"
SIMPLEX = "simplex"


def whole_constraint(parameter: Parameter) -> Constraint:
    """That of a simplex or of a correlation matrix's Cholesky factor."""
    if parameter.type == SIMPLEX:
        return Simplex(parameter.size)
    return CorrelationRoot(parameter.shape[0])


def beta_shapes(constraint: Constraint, arguments: Any) -> tuple[np.ndarray, np.ndarray]:
    """Both shapes of each element's distribution, as elements x 1 or, for an argument with draws, x draws.

    For the LKJ prior see Lewandowski, Kurowicka and Joe (2009).
    """
    if isinstance(constraint, CorrelationRoot):
        columns = constraint.below[1][:, None]
        shape = arguments[0] + (constraint.count - 2 - columns) / 2
        return shape, shape
    concentrations = np.broadcast_to(np.asarray(arguments, float), constraint.size + 1)
    of_later_entries = np.cumsum(concentrations[::-1])[::-1][1:]
    return concentrations[:-1, None], of_later_entries[:, None]


def element_law(constraint: Constraint, arguments: Any) -> Any:
    """The SciPy distribution of the elements."""
    from scipy import stats

    bounds = constraint.bounds
    return stats.beta(*beta_shapes(constraint, arguments), bounds.edge[:, None], bounds.width[:, None])
