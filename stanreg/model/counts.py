"""Tables of counts: whole-number `weights()` say how many identical observations a row stands for."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stanreg.model.response import Response


def row_counts(responses: Sequence[Response], frame: pd.DataFrame, shared: bool = False) -> np.ndarray | None:
    """Each row's count, NaN where missing. None unless the weights are whole and the same for all responses.

    With `shared`, the first response's weights hold for those that have none.
    """
    additions = [response.additions.get("weights") for response in responses]
    if shared:
        additions = additions[:1]
    found = []
    for addition in additions:
        if addition is None or not all(name in frame for name in addition.columns()):
            return None
        found.append(addition.known(frame)["weights"])
    weights, *others = found
    # A share times a total is whole only up to rounding.
    counts = np.round(weights)
    whole = np.allclose(weights, counts, rtol=1e-12, atol=0, equal_nan=True)
    return counts if whole and all(np.array_equal(weights, one, equal_nan=True) for one in others) else None
