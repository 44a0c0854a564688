"""The value of an expression on the rows of a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, listing, suggestion
from stanreg.design.dates import date_refusal
from stanreg.design.levels import MISSING, UNSEEN, Levels


@dataclass(frozen=True, eq=False)
class Values:
    """Numbers, logical values (0, 1 or NaN), or codes into `levels`.

    `data` has no axis for a constant, one for a column, and two for a basis such as `poly(x, 3)`.
    """

    data: np.ndarray
    logical: bool = False
    levels: Levels | None = None
    declared: bool = False  # a factor, as opposed to text
    unseen: int = 0  # this many labels at the end of `levels` come from new data
    dates: pd.Series | None = None  # the dates or durations that the labels spell
    narrow: str = ""  # the type of float, if it is a narrow one, in whose precision they are compared

    @classmethod
    def of_constant(cls, value: float | str | bool) -> "Values":
        """One value for all rows."""
        if isinstance(value, str):
            return cls(np.asarray(0), levels=Levels((value,)))
        return cls(np.asarray(float(value)), logical=isinstance(value, bool))

    @classmethod
    def of_labels(cls, series: pd.Series, levels: Levels, declared: bool) -> "Values":
        """Labels matched to `levels`, which grow by any that are new."""
        codes = levels.codes(series)
        new = codes == UNSEEN
        if not new.any():
            return cls(codes, levels=levels, declared=declared)
        extra = Levels.learn(series[new])
        codes[new] = len(levels) + extra.codes(series[new])
        return cls(codes, False, Levels(levels.labels + extra.labels, levels.ordered), declared, len(extra))

    def missing(self) -> np.ndarray:
        """Where a value is missing."""
        return np.isnan(self.data) if self.levels is None else self.data == MISSING

    def by_level(self, table: Sequence[Any]) -> np.ndarray:
        """A number for each row, from a number for each level."""
        return np.array([*table, np.nan], dtype=float)[self.data]

    def numbers(self, term: str) -> np.ndarray:
        """The values as floats. `term` names them in a refusal."""
        if self.dates is not None:
            raise date_refusal(term)
        if self.levels is not None:
            raise DataError(
                f"{term} needs numbers, but gets the labels {listing(self.levels.labels, 4)}. "
                "If they are amounts, convert them to numbers. If they are groups, use a term for a factor."
            )
        if self.data.ndim > 1:
            raise DataError(
                f"{term} needs one column, but gets {self.data.shape[1]}. Use a basis on its own."
            )
        return self.data.astype(float)

    def series(self, index: pd.Index, name: str) -> pd.Series:
        """The values as a pandas column."""
        if self.data.ndim > 1:
            self.numbers(name)
        data = np.broadcast_to(self.data, len(index)).copy()
        if self.levels is None:
            series = pd.Series(data, index, name=name)
            return series.astype("boolean" if series.hasnans else bool) if self.logical else series
        labels = pd.Index(list(self.levels.labels), tupleize_cols=False)
        series = pd.Series(pd.Categorical.from_codes(data, labels, self.levels.ordered), index, name=name)
        return series if self.declared else series.astype(object)

    def codes(self, levels: Levels, term: str) -> np.ndarray:
        """The place of each value among `levels`, or `MISSING`. Any other label is refused."""
        series = self.series(pd.RangeIndex(self.data.size), term)
        codes = levels.codes(series)
        if (codes == UNSEEN).any():
            new = series[codes == UNSEEN].unique().tolist()
            raise DataError(
                f"{term} has the level {listing(new)}, which the model's data did not have. "
                f"{suggestion(new[0], levels.names)}"
            )
        return codes.reshape(self.data.shape)

    def ranks(self, term: str) -> np.ndarray:
        """A factor's 1-based codes, which only the levels of the model's data have."""
        assert self.levels is not None
        codes = self.codes(Levels(self.levels.labels[: len(self.levels) - self.unseen]), term)
        return np.where(codes == MISSING, np.nan, codes + 1.0)
