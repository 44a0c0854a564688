"""Gaussian likelihoods from a few rotated rows.

The likelihood sees the rows only through the residuals' sum of squares, and an orthogonal rotation of the rows leaves
that as it is. The QR decomposition of `[X y]` is the rotation that makes all but the first few rows zero.
"""

from functools import cached_property
from typing import Any

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.families.base import Form
from stanreg.model.checked import CheckedModel
from stanreg.model.reformulations.base import LARGE, Reformulation, has_form, only_terms, row_weights
from stanreg.model.reformulations.row_groups import RowGroups
from stanreg.terms.group import Group
from stanreg.terms.offset import Offset
from stanreg.terms.population import Population
from stanreg.terms.predictor import Predictor
from stanreg.terms.scope import Build, Rows

#: A rotated row costs more than a plain one: its intercepts' columns are no longer ones, and it has no `_glm` call.
#: So rotating the cells must divide the number of rows by more than this.
LEAST_REDUCTION = 1.5


def plain_gaussian(model: CheckedModel, additions: tuple[str, ...] = ()) -> bool:
    """Whether there is one Gaussian response, with the identity link and one `sigma`."""
    return has_form(model, Form.LINEAR_NORMAL, additions) and list(model.responses[0].predictors) == ["mu"]


def stan_design(predictor: Predictor, rows: Rows) -> np.ndarray:
    """The columns that multiply Stan's `Intercept`, if there is one, and `b`."""
    population = predictor.population
    centred = population.matrix(rows) - population.means
    if population.intercept is None:
        return centred
    return np.column_stack([np.ones(len(rows)), centred])


def offsets(predictor: Predictor, rows: Rows) -> np.ndarray:
    """Each row's sum of the predictor's offsets."""
    total = np.zeros(len(rows))
    for term in predictor.terms_of(Offset):
        total += term.values(rows.frame)
    return total


def augmented_design(model: CheckedModel) -> np.ndarray:
    """`[X, y - offset]` of a Gaussian model. Times `(-coefficients, 1)`, it gives the residuals."""
    response = model.responses[0]
    predictor = response.predictors["mu"]
    y = response.encoded(model.rows.frame) - offsets(predictor, model.rows)
    return np.column_stack([stan_design(predictor, model.rows), y])


def triangular_factor(matrix: np.ndarray) -> np.ndarray:
    """A square `R` with `R'R = matrix'matrix`, without the loss of precision of forming that product."""
    R = np.asarray(np.linalg.qr(matrix, mode="r"))
    missing_rows = R.shape[1] - len(R)
    return np.pad(R, ((0, missing_rows), (0, 0)))


def rotate_groups(Z: np.ndarray, XY: np.ndarray, groups: RowGroups) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `[Z XY]`, rotated within each group so that `Z` is zero in all but as many as it has columns.

    Returns:
        Those leading rows, as groups x columns of `Z` x columns of `[Z XY]`, with zeros where a group has too few.
        Then the other rows of `XY`, which no effect reaches.
    """
    effect_count = Z.shape[1]
    by_group = np.hstack([Z, XY])[groups.order]
    leading = np.zeros((len(groups), effect_count, by_group.shape[1]))
    trailing = []
    # Groups of one size go through LAPACK together.
    for size in np.unique(groups.sizes):
        same_size = np.flatnonzero(groups.sizes == size)
        stacked = by_group[groups.starts[same_size, None] + np.arange(size)]
        R = np.asarray(np.linalg.qr(stacked, mode="r"))
        leading[same_size, : min(size, effect_count)] = R[:, :effect_count]
        trailing.append(R[:, effect_count:, effect_count:].reshape(-1, XY.shape[1]))
    return leading, np.vstack(trailing)


def _distinct_columns(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrix without repeated columns, and the place there of each of its columns."""
    first_copies = []
    for column in matrix.T:
        first_copies.append(next(k for k, other in enumerate(matrix.T) if np.array_equal(column, other)))
    distinct, places = np.unique(first_copies, return_inverse=True)
    return matrix[:, distinct], places


class SufficientStatistics(Reformulation):
    """Without group-level terms all rows are rotated together, so a gradient's cost is free of their number."""

    id = "sufficient_statistics"
    label = "Gaussian likelihood from sufficient statistics"

    def applies(self) -> bool:
        return plain_gaussian(self.model, ("weights",)) and only_terms(self.model, Population, Offset)

    def pays(self) -> bool:
        return len(self.model.rows) >= LARGE

    def work(self, textbook: float) -> float:
        column_count = textbook / len(self.model.rows)
        return min(textbook, column_count**2)

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        response = self.response
        weights = row_weights(self.model)
        R = triangular_factor(augmented_design(self.model) * np.sqrt(weights)[:, None])
        data: dict[str, Any] = {"P": len(R), "R": R}
        weighted = "weights" in response.additions
        if weighted:
            data["mean_weight"] = weights.mean()
        fragment = Fragment(
            "reformulations/sufficient.stan.j2",
            context={"sigma": response.operands()[1].stan, "weighted": weighted},
            data=data,
            parameters=list(response.scalars.values()),
            parts={"coefficients": response.predictors["mu"].population.coefficients(build)},
        )
        return tree.substitute(response.key, fragment)


class Cells(Reformulation):
    """With group-level terms the rows are rotated within each cell: the rows that share all their levels."""

    id = "rotated_cells"
    label = "Gaussian likelihood from each cell's sufficient statistics"

    @cached_property
    def terms(self) -> list[Group]:
        return self.model.terms_of(Group)

    @cached_property
    def levels(self) -> list[np.ndarray]:
        """For each group-level term, each row's level."""
        return [term.grouping.codes(self.model.rows.frame)[0] for term in self.terms]

    @cached_property
    def cells(self) -> RowGroups:
        return RowGroups.alike_in(self.levels)

    @cached_property
    def group_design(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct columns of all group-level terms, and the place among them of each effect's column."""
        return _distinct_columns(np.hstack([self.model.rows.matrix(term.design) for term in self.terms]))

    def applies(self) -> bool:
        return (
            bool(self.terms)
            and all(len(term.grouping.members) == 1 for term in self.terms)
            and plain_gaussian(self.model, ("weights",))
            and only_terms(self.model, Population, Offset, Group)
        )

    def pays(self) -> bool:
        Z, _ = self.group_design
        rotated_count = np.minimum(self.cells.sizes, Z.shape[1]).sum()
        return len(self.model.rows) > LEAST_REDUCTION * rotated_count

    def _rotated_rows(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rotated rows of the distinct group-level columns, the same rows of `[X y]`, and each one's cell."""
        Z, _ = self.group_design
        width = Z.shape[1]
        root_weights = np.sqrt(weights)[:, None]
        XY = augmented_design(self.model)
        leading, trailing = rotate_groups(Z * root_weights, XY * root_weights, self.cells)
        filled = np.arange(width) < self.cells.sizes[:, None]
        # The rows that no effect reaches are rotated once more, all together. Their Z is zero, so any cell will do.
        within = np.pad(triangular_factor(trailing), ((0, 0), (width, 0)))
        rotated = np.vstack([leading[filled], within])
        cell = np.pad(np.nonzero(filled)[0], (0, len(within)))
        return rotated[:, :width], rotated[:, width:], cell

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        response = self.response
        population = response.predictors["mu"].population
        weights = row_weights(self.model)
        Z, XY, cell = self._rotated_rows(weights)

        data: dict[str, Any] = {"R": len(XY), "total_weight": weights.sum(), "Y": XY[:, -1]}
        X = XY[:, :-1]
        if population.intercept:
            data["X_Intercept"] = X[:, 0]
            X = X[:, 1:]
        elif population.has_optional_intercept(build):
            data["X_Intercept"] = np.zeros(len(X))
        if population.has_slopes(build):
            data["X"] = X
        _, column_of_effect = self.group_design
        for number, column in enumerate(column_of_effect, 1):
            data[f"Z_{number}"] = Z[:, column]

        effects = []
        for number, (term, levels) in enumerate(zip(self.terms, self.levels, strict=True), 1):
            data[f"J_{number}"] = levels[self.cells.first[cell]] + 1
            if term.block.single:
                effects.append(f"r_{term.block.id}[J_{number}]")
            else:
                effects += [f"r_{term.block.id}[J_{number}, {place + 1}]" for place in term.places]

        fragment = Fragment(
            "reformulations/cells.stan.j2",
            context={"sigma": response.operands()[1].stan, "effects": effects, "term_count": len(self.terms)},
            data=data,
            parameters=list(response.scalars.values()),
            parts={
                "coefficients": population.coefficients(build),
                "blocks": [term.block.fragment(build) for term in self.terms],
            },
        )
        return tree.substitute(response.key, fragment)
