"""What a check provides, and the picture that goes with it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stanreg.posterior.checks.batches import Batch, Reader
from stanreg.posterior.checks.observations import Column

#: Half the width of a 95% band, in standard errors.
BAND = 1.96
#: A number is cut into this many bins, if each then holds enough observations.
_MAX_BINS = 15
_BIN_SIZE = 12
_SMALLEST_BIN = 4


@dataclass(frozen=True)
class Panel:
    """Points from the data, each beside the range that holds it 95% of the time under a true model."""

    x: np.ndarray
    y: np.ndarray
    low: np.ndarray
    high: np.ndarray
    x_label: str
    y_label: str
    #: Names of the points, which then stand apart. Empty for points that must not be named; None along a number.
    ticks: Sequence[str] | None = None


class Check:
    """One test. Several that share a `name` make one row of the table."""

    name: str
    #: Only a large score speaks against the model.
    one_sided = False
    #: What it needs besides the residuals. Batches hold that under its `reads`.
    reader: Reader | None = None
    reads = ""

    def scores(self, batch: Batch) -> np.ndarray:
        """Outcomes x dimensions x draws, independent and standard normal in each draw of a true model."""
        raise NotImplementedError

    def finding(self, mean_scores: np.ndarray) -> str:
        """In a few words, how the data depart from the model."""
        raise NotImplementedError

    def panel(self, batch: Batch, outcome: int) -> Panel:
        raise NotImplementedError


def binned(column: Column, draws: np.ndarray, y_label: str) -> Panel:
    """The means of observations x draws within a factor's levels, or within bins of a number."""
    table = pd.DataFrame({"x": column.values, "y": draws.mean(axis=1), "bin": column.values})
    bins = int(np.clip(len(table) // _BIN_SIZE, 3, _MAX_BINS))
    if column.is_number and column.distinct > bins:
        table["bin"] = np.floor((column.ranks() + 1) / 2 * bins)
    # The wide range of a nearly empty bin would flatten all the others.
    filled = table.groupby("bin")["y"].transform("size") >= _SMALLEST_BIN
    grouped = (table[filled] if filled.mean() > 0.9 else table).dropna().groupby("bin")
    means = grouped.mean()
    margin = BAND * table["y"].std() / np.sqrt(grouped.size().to_numpy())
    centre = table["y"].mean()
    ticks = [column.labels[int(code)] for code in means.index] if column.labels else column.labels
    return Panel(
        means["x"].to_numpy(),
        means["y"].to_numpy(),
        centre - margin,
        centre + margin,
        column.name,
        y_label,
        ticks,
    )
