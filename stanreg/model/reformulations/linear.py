"""The population-level part of `mu` as one design matrix, for pieces that work on it in NumPy."""

import numpy as np

from stanreg.model.checked import CheckedModel
from stanreg.terms.offset import Offset
from stanreg.terms.predictor import Predictor
from stanreg.terms.scope import Rows


def stan_design(predictor: Predictor, rows: Rows) -> np.ndarray:
    """The columns that multiply Stan's `Intercept`, if there is one, and `b`."""
    population = predictor.population
    ones = np.ones((len(rows), int(population.intercept is not None)))
    return np.hstack([ones, population.matrix(rows) - population.means])


def offsets(predictor: Predictor, rows: Rows) -> np.ndarray:
    return sum((term.values(rows.frame) for term in predictor.terms_of(Offset)), np.zeros(len(rows)))


def augmented_design(model: CheckedModel) -> np.ndarray:
    """`[X, y - offset]` of a Gaussian model. Times `(coefficients, -1)`, it gives the residuals' negative."""
    response, rows = model.responses[0], model.rows
    predictor = response.predictors["mu"]
    return np.column_stack(
        [stan_design(predictor, rows), response.encoded(rows.frame) - offsets(predictor, rows)]
    )


def triangular_factor(matrix: np.ndarray) -> np.ndarray:
    """A square `R` with `R'R = matrix'matrix`, without the loss of precision of forming that product."""
    R = np.asarray(np.linalg.qr(matrix, mode="r"))
    return np.vstack([R, np.zeros((R.shape[1] - len(R), R.shape[1]))])
