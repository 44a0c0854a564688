"""How one variable becomes columns."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from stanreg.core.learned import remembered
from stanreg.design.contrast_matrices import SETTINGS, Contrasts, contrasts_of
from stanreg.design.levels import MISSING
from stanreg.design.variable import Variable
from stanreg.formula.functions import function_name
from stanreg.formula.nodes import Call, Name, Node, arguments, deparse


def written_name(node: Node) -> str:
    """A variable as a table calls it: a column without backticks, and a factor without the `C()` around it."""
    if isinstance(node, Call) and function_name(node) == "C":
        return written_name(arguments(node, ["x", *SETTINGS], 1)["x"])
    if isinstance(node, Name):
        return node.name
    return deparse(node)


def _centres(columns: np.ndarray) -> list[float]:
    indicators = np.isin(columns, (0, 1)).all(axis=0)
    return np.where(indicators, 0.0, columns.mean(axis=0)).tolist()


@dataclass(frozen=True)
class Coding:
    """A variable in a term. A factor has a column for every level if `full`, and contrasts otherwise."""

    variable: Variable
    full: bool
    #: None where each column marks one level.
    contrasts: Contrasts | None
    #: What is subtracted from each column of a number.
    centres: tuple[float, ...] = (0.0,)

    @classmethod
    def of(cls, variable: Variable, full: bool) -> "Coding":
        if variable.levels is None:
            return cls(variable, full, None)
        contrasts = contrasts_of(
            variable.node, variable.levels
        )  # Bad ones are refused even if they go unused.
        return cls(variable, full, None if full else contrasts)

    def centred(self, frame: pd.DataFrame) -> "Coding":
        """With a number measured from its mean in the frame. An indicator keeps its zero, as a factor does."""
        if self.variable.levels is not None:
            return self
        centres = remembered("centres", self.variable.label, _centres, self.columns(frame))
        return replace(self, centres=tuple(centres))

    @property
    def _first_level(self) -> int:
        """The place of the first level that has a column, where each column marks one."""
        return 0 if self.full else 1

    @property
    def reference(self) -> str | None:
        """The level against which each column sets another; None if the coding has no such level."""
        levels = self.variable.levels
        if levels is None or self.full:
            return None
        if self.contrasts is None:
            return levels.names[0]
        matrix = self.contrasts.matrix
        base = int(np.argmin(matrix.any(axis=1)))
        return (
            levels.names[base]
            if np.array_equal(matrix, np.delete(np.eye(len(levels)), base, axis=1))
            else None
        )

    def suffixes(self) -> list[str]:
        """What follows the variable's name in the name of each column."""
        if self.contrasts:
            return self.contrasts.suffixes
        if self.variable.levels is not None:
            return list(self.variable.levels.names[self._first_level :])
        if self.variable.width > 1:
            return [str(k + 1) for k in range(self.variable.width)]
        return [""]

    def labels(self) -> list[str]:
        """Each column's name for a table, with the level as the data write it: `age [18-24]`."""
        name = written_name(self.variable.node)
        if self.variable.levels is None and self.variable.width == 1:
            return [name]
        meanings = self.contrasts.meanings if self.contrasts else self.suffixes()
        return [f"{name} [{meaning}]" for meaning in meanings]

    def columns(self, frame: pd.DataFrame) -> np.ndarray:
        """Rows by columns, with NaN where the variable is missing."""
        levels = self.variable.levels
        values = self.variable.values(frame)
        if levels is None:
            return values.data.astype(float).reshape(len(frame), self.variable.width) - self.centres
        codes = values.codes(levels, self.variable.label)
        if self.contrasts:
            columns = self.contrasts.matrix[codes]
        else:
            columns = (codes[:, None] == np.arange(self._first_level, len(levels))).astype(float)
        columns[codes == MISSING] = np.nan
        return columns
