"""How one variable becomes columns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stanreg.design.levels import MISSING
from stanreg.design.variable import Variable


@dataclass(frozen=True)
class Coding:
    """A variable in a term. A factor has a column for every level if `full`, and contrasts otherwise."""

    variable: Variable
    full: bool

    def suffixes(self) -> list[str]:
        """What follows the variable's name in the name of each column."""
        levels, width = self.variable.levels, self.variable.width
        if levels is None:
            return [str(i + 1) for i in range(width)] if width > 1 else [""]
        if levels.ordered and not self.full:
            return [f".{'LQC'[i - 1]}" if i <= 3 else f"^{i}" for i in range(1, len(levels))]
        return list(levels.names[0 if self.full else 1 :])

    def columns(self, frame: pd.DataFrame) -> np.ndarray:
        """Rows by columns, with NaN where the variable is missing."""
        levels, values = self.variable.levels, self.variable.values(frame)
        if levels is None:
            return values.data.astype(float).reshape(len(frame), self.variable.width)
        codes = values.codes(levels, self.variable.label)
        if levels.ordered and not self.full:
            columns = _polynomial_contrasts(len(levels))[codes]
        else:
            columns = (codes[:, None] == np.arange(0 if self.full else 1, len(levels))).astype(float)
        columns[codes == MISSING] = np.nan
        return columns


def _polynomial_contrasts(count: int) -> np.ndarray:
    """R's `contr.poly`, from the eigenvectors of the polynomials' recurrence, which stay accurate."""
    k = np.arange(1.0, count)
    recurrence = np.diag(np.sqrt(k**2 * (count**2 - k**2) / (4 * k**2 - 1)), -1)
    vectors = np.linalg.eigh(recurrence).eigenvectors
    contrasts = (vectors * np.sign(vectors[0])).T[:, 1:]
    return np.where(np.abs(contrasts) < 1e-14, 0.0, contrasts)
