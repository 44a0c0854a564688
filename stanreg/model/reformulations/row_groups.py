"""Rows that agree in some columns, which a likelihood can take together."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from stanreg.families.base import Form
from stanreg.families.pools import Pools
from stanreg.model.checked import CheckedModel
from stanreg.terms.predictor import columns_of


class RowGroups(Pools):
    """A partition of the rows. `of` has each row's group, `first` each group's first row, and `sizes` its size."""

    @classmethod
    def alike_in(cls, columns: Sequence[pd.Series | np.ndarray]) -> Self:
        """The groups of rows that agree in all these columns, in their order of appearance."""
        keys = [pd.Series(column).reset_index(drop=True) for column in columns]
        grouped = keys[0].groupby(keys, sort=False, observed=True, dropna=False)
        return cls(grouped.ngroup().to_numpy())

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Each group's sum of a vector with one value a row."""
        return np.bincount(self.of, values)


def covariate_patterns(model: CheckedModel) -> RowGroups:
    """The rows that have the same linear predictors whatever the parameters are.

    A cumulative model's rows must also share their category, since that chooses their thresholds.
    """
    response = model.responses[0]
    frame = model.rows.frame
    names = dict.fromkeys(name for predictor in model.predictors for name in columns_of(predictor.formula))
    columns: list[pd.Series | np.ndarray] = [frame[name] for name in names if name in frame]
    if response.family.has_form(Form.CUMULATIVE):
        columns.append(response.encoded(frame))
    if not columns:
        return RowGroups(np.zeros(len(frame), int))
    return RowGroups.alike_in(columns)
