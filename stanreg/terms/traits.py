"""Traits of the chooser: in a choice model, the columns that cancel within every situation."""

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


def _dependent(matrix: np.ndarray) -> set[int]:
    """The columns, none longer than 1, that are combinations of later ones."""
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
    varying, situations = attributes(rows.frame, unit), Pools(pd.factorize(rows.frame[unit])[0])
    found = []
    for index, factors in enumerate(terms.terms):
        own = np.flatnonzero(np.equal(design.assign, index))
        traits = [varying.isdisjoint(variables(factor)) for factor in factors]
        if all(traits):
            found += own.tolist()
        elif any(traits):
            X = rows.matrix(design)[:, own]
            X = X / (spread_of(X, centred=False) * np.sqrt(len(X)))
            found += own[sorted(_dependent(X - X[situations.first[situations.of]]) - _dependent(X))].tolist()
    return [design.columns[k] for k in found] if len(found) < len(design.columns) - 1 else []
