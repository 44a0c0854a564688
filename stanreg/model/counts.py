"""Tables of counts: whole-number `weights()` say how many identical observations a row stands for."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stanreg.model.response import Response


def row_counts(responses: Sequence[Response], frame: pd.DataFrame, shared: bool = False) -> np.ndarray | None:
    """Each row's count, NaN where missing. None unless the weights are whole and the same for all responses.

    With `shared`, the first response's weights hold for those that have none.
    """
    first, *others = (response.counts(frame) for response in (responses[:1] if shared else responses))
    if first is None or any(one is None or not np.array_equal(first, one, equal_nan=True) for one in others):
        return None
    return first
