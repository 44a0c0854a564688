"""The values that a response may take."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, listing


def refuse_rows(bad: np.ndarray, values: pd.Series, needed: str) -> None:
    """Refuse a column if any row is bad, naming the first."""
    if bad.any():
        first = int(np.argmax(bad))
        raise DataError(
            f"{values.name!r} is {listing([values.iloc[first]])} in row {listing([values.index[first]])}, "
            f"but {needed}. Correct the {int(bad.sum())} such row(s) or, if they are right, change the model."
        )


@dataclass(frozen=True)
class Support:
    """A range of numbers."""

    description: str
    lower: float = -math.inf
    upper: float = math.inf
    integer: bool = False
    includes_lower: bool = True
    includes_upper: bool = True
    #: Zero may be recorded, but has a density like any other value, and no probability.
    continuous_at_zero: bool = False

    @property
    def has_zeros(self) -> bool:
        """Zero is the smallest value, and a possible one."""
        return self.lower == 0 and self.includes_lower and not self.continuous_at_zero

    def cuts_below(self, bound: np.ndarray) -> np.ndarray:
        """Whether any probability lies at or below each bound."""
        return (bound >= 0 if self.has_zeros else bound > self.lower) & np.isfinite(bound)

    def cuts_above(self, bound: np.ndarray) -> np.ndarray:
        """Whether any probability lies above each bound."""
        return bound < self.upper

    def excludes(self, y: np.ndarray) -> np.ndarray:
        """Whether each number lies outside the range. NaN does not."""
        outside = np.isinf(y) | (y < self.lower if self.includes_lower else y <= self.lower)
        outside |= y > self.upper if self.includes_upper else y >= self.upper
        if self.integer:
            outside |= np.floor(y) < y
        return outside

    def check(self, values: pd.Series, user: str) -> np.ndarray:
        """The column as floats, if each value that is present lies in the range."""
        needed = f"{user} needs {self.description}"
        if not pd.api.types.is_numeric_dtype(values):
            raise DataError(f"{values.name!r} holds labels, but {needed}. Convert it, or change the model.")
        y = values.to_numpy(float, na_value=np.nan)
        refuse_rows(self.excludes(y), values, needed)
        return y


REALS = Support("finite numbers")
POSITIVE = Support("positive numbers", 0, includes_lower=False)
NON_NEGATIVE = Support("numbers that are not negative", 0)
#: Stan's integers have 32 bits.
COUNTS = Support("whole numbers from 0 to 2,147,483,647", 0, 2**31 - 1, integer=True)
