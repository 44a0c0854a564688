"""One entry of a table for a paper."""

from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from stanreg.posterior.state import FitState
from stanreg.results.digits import fixed, precise, precise_ratio

#: What fills a column: a fit, or a table of effects.
Source: TypeAlias = FitState | pd.DataFrame
#: The kinds of rows, from top to bottom.
ESTIMATE_PARTS = ["coefficient", "parameter", "effect"]
FACT_PARTS = ["ratio", "size", "criterion"]


class Cell(NamedTuple):
    """One entry of the table. A fact and a reference level have only their text."""

    part: str
    category: str
    term: str
    text: str
    variable: str = ""
    #: The term as the summary spells it, by which `labels` may name it too.
    alias: str = ""
    estimate: float = np.nan
    conf_low: float = np.nan
    conf_high: float = np.nan
    ratio: str = ""
    #: For a reference level, the parameters of the levels that are compared with it.
    compared: tuple[str, ...] = ()


def cell_text(values: np.ndarray, error: float, is_ratio: bool, digits: int | None) -> str:
    """An estimate with its interval. For a ratio, `error` is that of its logarithm."""
    if digits is not None:
        texts = [fixed(value, digits) for value in values]
    elif is_ratio:
        texts = [precise_ratio(value, error * values[0]) for value in values]
    else:
        texts = [precise(value, error or abs(values[0])) for value in values]
    return "{} [{}, {}]".format(*texts)
