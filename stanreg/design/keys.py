"""Keys of several columns, such as a respondent and the number of their task, as one column of labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanreg.design.levels import label_name
from stanreg.design.table import select


def key_columns(given: Any) -> tuple[str, ...]:
    """One name or a list of different names, as a tuple; empty for anything else."""
    names = tuple(given) if isinstance(given, list | tuple) else (given,)
    if all(isinstance(name, str) for name in names) and len(set(names)) == len(names):
        return names
    return ()


def key_name(columns: Sequence[str]) -> str:
    """The name of the column that joins these, which is `id:task` as for an interaction."""
    return ":".join(columns)


def _escaped(label: Any) -> str:
    """A label in which a colon cannot be taken for the one that joins labels."""
    return label_name(label).replace("\\", "\\\\").replace(":", "\\:")


def with_key(frame: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """The table with the column that joins these, unless it has that. A row that lacks any part has no key."""
    if len(columns) < 2 or key_name(columns) in frame:
        return frame
    parts = select(frame, columns, checks=False)
    complete = parts.notna().all(axis=1).to_numpy()
    codes = np.full(len(frame), -1)
    codes[complete], distinct = pd.MultiIndex.from_frame(parts[complete]).factorize()
    labels = [":".join(map(_escaped, values)) for values in distinct]
    keys = np.array([*labels, None], object)[codes]
    return frame.assign(**{key_name(columns): pd.Categorical(keys, list(dict.fromkeys(labels)))})
