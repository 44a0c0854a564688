"""Row labels for result tables."""

from collections.abc import Sequence
from typing import Any

import pandas as pd


def nested_index(columns: Sequence[Any], names: Sequence[Any]) -> pd.MultiIndex:
    """A MultiIndex whose levels are in order of appearance, so that pandas looks rows up without a warning."""
    codes, levels = zip(
        *(pd.factorize(pd.Index(column, tupleize_cols=False)) for column in columns), strict=True
    )
    return pd.MultiIndex(levels, codes, names=names)
