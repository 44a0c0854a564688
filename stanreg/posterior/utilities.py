"""The columns of a choice model's utility, of which only the differences within a situation count."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stanreg.formula.nodes import Node
from stanreg.terms.base import sort_terms
from stanreg.terms.group import Group
from stanreg.terms.group_columns import Columns
from stanreg.terms.population import Population
from stanreg.terms.predictor import Predictor
from stanreg.terms.scope import Rows
from stanreg.terms.traits import attributes, column_lengths, dependent_columns, first_rows

#: Smaller shares of a column's length are rounding errors.
_ROUNDING = 1e-8


def combination(basis: np.ndarray, columns: np.ndarray) -> np.ndarray | None:
    """The weights, as basis x columns, that make the columns from those of the basis; None if there are none."""
    basis_lengths = column_lengths(basis)
    lengths = column_lengths(columns)
    weights = np.linalg.lstsq(basis / basis_lengths, columns / lengths, rcond=None)[0]
    if np.abs(basis / basis_lengths @ weights - columns / lengths).max() > _ROUNDING:
        return None
    weights[np.abs(weights) < _ROUNDING] = 0
    return weights * lengths / basis_lengths[:, None]


class UtilityColumns:
    """The population-level columns of a utility, and those of some group-level terms.

    `coefs` are the ones that the choices can tell apart. The effect of any other is part of theirs: a taste for
    the reference alternative, for one, counts against every other alternative's constant.
    """

    def __init__(self, predictor: Predictor, groups: Sequence[Group]) -> None:
        self.population = population = predictor.population
        self.groups = [group for group in groups if type(group.varying) is Columns]
        self.rows = predictor.scope.rows
        unit = str(predictor.scope.family.unit)
        self.attributes = attributes(self.rows.frame, unit)
        self.firsts = first_rows(self.rows.frame, unit)

        terms = sort_terms(predictor.formula)[Population].terms
        #: The term of the formula that each column comes from. An intercept's is empty.
        self.terms: dict[str, tuple[Node, ...]] = {}
        for coef, place in zip(population.coefs, population.places, strict=True):
            self.terms[coef] = terms[population.design.assign[place]]
        for group in self.groups:
            for name, term in zip(group.varying.names, group.varying.assign, strict=True):
                self.terms.setdefault(name, group.varying.formula.terms[term] if term >= 0 else ())

        values = self.values(self.rows)
        #: Each row less the first of its situation.
        self.differences = values - values.to_numpy()[self.firsts]
        redundant = self._redundant(values)
        self.coefs = [name for name in self.terms if name not in redundant]
        #: For each column, what one unit of its effect adds to each of `coefs`.
        self.weights = {name: {name: 1.0} for name in self.coefs}
        for name in redundant:
            self.weights[name] = self.restated(self.differences[name].to_numpy()) or {}

    def values(self, rows: Rows) -> pd.DataFrame:
        """All of the columns, on any rows."""
        columns = dict(zip(self.population.coefs, self.population.matrix(rows).T, strict=True))
        for group in self.groups:
            columns |= dict(zip(group.varying.names, rows.matrix(group.design).T, strict=True))
        return pd.DataFrame(columns, pd.RangeIndex(len(rows)))

    def _redundant(self, values: pd.DataFrame) -> list[str]:
        """The group-level columns that differ within situations only as a combination of other columns does."""
        # Where a level is that of some alternatives alone, even a constant column does not cancel.
        if any(self.attributes.intersection(group.bar.group.columns()) for group in self.groups):
            return []
        extra = [name for name in self.terms if name not in self.population.coefs]
        names = [*extra, *self.population.coefs]
        scaled = self.differences[names].to_numpy() / column_lengths(values[names].to_numpy())
        return [names[k] for k in sorted(dependent_columns(scaled)) if k < len(extra)]

    def restated(self, differences: np.ndarray) -> dict[str, float] | None:
        """The weights of `coefs` that give these differences within situations; None if there are none."""
        weights = combination(self.differences[self.coefs].to_numpy(), differences[:, None])
        if weights is None:
            return None
        return {coef: weight for coef, weight in zip(self.coefs, weights[:, 0], strict=True) if weight}
