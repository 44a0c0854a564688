"""Row labels for result tables, and positions that sample a range."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd


def label_index(labels: Iterable[Any], name: Any = None) -> pd.Index:
    """An index of the labels as they are: tuples do not become levels."""
    return pd.Index(list(labels), name=name, tupleize_cols=False)


def evenly_spaced(size: int, most: int) -> np.ndarray:
    """At most so many positions, from the first to the last."""
    return np.linspace(0, size - 1, min(size, most)).astype(int)


def nested_index(columns: Sequence[Any], names: Sequence[Any]) -> pd.MultiIndex:
    """A MultiIndex whose levels are in order of appearance, so that pandas looks rows up without a warning."""
    factorized = (pd.factorize(pd.Index(column, tupleize_cols=False)) for column in columns)
    codes, levels = zip(*factorized, strict=True)
    return pd.MultiIndex(levels, codes, names=names)
