"""Traits of the chooser: in a choice model, the columns that cancel within every situation."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from stanreg.design.matrix import Design
from stanreg.families.pools import Pools
from stanreg.formula.algebra import Terms
from stanreg.formula.nodes import variables
from stanreg.terms.base import spread_of
from stanreg.terms.scope import Rows

#: A column is a combination of others if less than this share of its length is left beside them.
_TOLERANCE = 1e-10


def attributes(frame: pd.DataFrame, unit: str) -> set[str]:
    """The columns that differ between the alternatives of some situation."""
    counts = frame.groupby(pd.factorize(frame[unit])[0]).nunique()
    return {name for name in frame if counts[name].max() > 1}


def first_rows(frame: pd.DataFrame, unit: str) -> np.ndarray:
    """For each row, the position of the first row of its situation."""
    situations = Pools(pd.factorize(frame[unit])[0])
    return situations.first[situations.of]


def column_lengths(matrix: np.ndarray) -> np.ndarray:
    """The Euclidean length of each column, and a positive number for a column of zeros."""
    return spread_of(matrix, centred=False) * np.sqrt(len(matrix))


def dependent_columns(matrix: np.ndarray) -> set[int]:
    """The columns, none much longer than 1, that are combinations of later ones."""
    basis, found = np.empty((len(matrix), 0)), set()
    for k in reversed(range(matrix.shape[1])):
        rest = matrix[:, k]
        for _ in range(2):  # The second pass removes the rounding errors of the first.
            rest = rest - basis @ (basis.T @ rest)
        if (length := np.linalg.norm(rest)) < _TOLERANCE:
            found.add(k)
        else:
            basis = np.column_stack([basis, rest / length])
    return found


def cancelling_columns(terms: Terms, design: Design, rows: Rows, unit: str) -> list[str]:
    """A trait's own columns and, where it is crossed with every alternative, those of the first.

    Columns that are aliased for another reason stay, as do all if none would be left, to be refused by name.
    """
    varying = attributes(rows.frame, unit)
    firsts = first_rows(rows.frame, unit)
    found = []
    for index, factors in enumerate(terms.terms):
        own = np.flatnonzero(np.equal(design.assign, index))
        traits = [varying.isdisjoint(variables(factor)) for factor in factors]
        if all(traits):
            found += own.tolist()
        elif any(traits):
            X = rows.matrix(design)[:, own]
            X = X / column_lengths(X)
            found += own[sorted(dependent_columns(X - X[firsts]) - dependent_columns(X))].tolist()
    return [design.columns[k] for k in found] if len(found) < len(design.columns) - 1 else []


def _dependent_variances(matrix: np.ndarray) -> set[int]:
    """The columns whose independent effects add a covariance between rows that those of later columns can add."""
    # That covariance is the column's outer product with itself, and these are the inner products of those.
    return dependent_columns(np.square(matrix.T @ matrix))


def unidentified_effects(
    design: Design,
    rows: Rows,
    unit: str,
    correlated: bool,
    population: Collection[str],
    beside: Sequence[Design],
) -> list[str]:
    """The columns of a group-level term whose variances the differences within situations do not identify.

    Correlated tastes for all alternatives lose one, and the rest are against it. Independent ones lose one only if
    there are two alternatives. A column that is not among the `population` coefficients goes first. `beside`
    are other independent effects of the same levels, which stay.
    """
    order = np.argsort([name in population for name in design.columns], kind="stable")
    Z = np.hstack([rows.matrix(design)[:, order], *map(rows.matrix, beside)])
    Z = Z / column_lengths(Z)
    dependent = dependent_columns if correlated else _dependent_variances
    differences = Z - Z[first_rows(rows.frame, unit)]
    if not differences[:, : len(order)].any():  # The whole term cancels, and is refused by name.
        return []
    lost = (dependent(differences) - dependent(Z)).intersection(range(len(order)))
    return [design.columns[k] for k in sorted(order[list(lost)])]
