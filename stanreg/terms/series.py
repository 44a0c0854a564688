"""The rows of time series: which row comes before which."""

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError
from stanreg.design.dates import days
from stanreg.design.levels import Levels, label_name
from stanreg.design.table import row_label
from stanreg.design.variable import Variable
from stanreg.formula.nodes import Binary, Node, variables
from stanreg.terms.scope import Rows


def _parts(node: Node) -> list[Node]:
    return [*_parts(node.left), node.right] if isinstance(node, Binary) and node.op == ":" else [node]


class Series:
    """A time and a grouping, either of which may be absent. Without a time, the rows' own order counts."""

    def __init__(
        self, text: str, time: Node | None, group: Node | None, frame: pd.DataFrame, ordered: bool
    ) -> None:
        self.text = text
        self.time = Variable.learn(time, frame) if time and variables(time) else None
        self.groups = (
            [Variable.learn(part, frame) for part in _parts(group)] if group and variables(group) else []
        )
        if ordered and self.time and self.time.levels and self.time.series(frame).dtype != "category":
            raise DataError(
                f"In {text}, the order of the times is unknown. Make {self.time.label} a number or a date, or "
                "declare its order with pandas.Categorical(values, times_in_order)."
            )

    def keys(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Each row's groups, as text, and then its time."""
        columns = [
            group.series(frame).astype(object).map(label_name, na_action="ignore") for group in self.groups
        ]
        return pd.DataFrame(dict(enumerate([*(column.to_numpy() for column in columns), self.times(frame)])))

    def times(self, frame: pd.DataFrame) -> np.ndarray:
        """Each row's time as a number: days for dates, and ranks for labels."""
        if self.time is None:
            return np.arange(len(frame), dtype=float)
        if (dates := self.time.dates(frame)) is not None:
            return days(dates)
        if self.time.levels:
            return self.time.values(frame, labels=True).ranks(self.text)
        return self.time.numbers(frame)

    def codes(self, frame: pd.DataFrame) -> np.ndarray:
        """A number for each row's series."""
        keys = self.keys(frame).assign(whole=0).drop(columns=len(self.groups))
        return keys.groupby(list(keys), dropna=False).ngroup().to_numpy()

    def places(self, fitted: Rows, rows: Rows, continuing: np.ndarray | bool = False) -> np.ndarray:
        """Each row's place among the model's own. Only rows that are `continuing` a series may have none, or -1."""
        if rows is fitted:
            return np.arange(len(rows))
        own, asked = (pd.MultiIndex.from_frame(self.keys(one.frame)) for one in (fitted, rows))
        places = own.get_indexer(asked) if self.time else np.full(len(rows), -1)
        if (unplaced := (places < 0) & ~np.asarray(continuing)).any():
            raise DataError(
                f"{self.text} has latent residuals only at the times that it was fitted to and after them, "
                f"which row {row_label(rows.frame.index, unplaced)} is not among. Pass incl_autocor=False."
            )
        return places

    def arrange(self, frame: pd.DataFrame, lags: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's step in its series (-1 if it has no place), and lags x rows of earlier rows (-1 for none)."""
        keys = self.keys(frame).dropna()
        if (repeated := keys.duplicated()).any():
            row = row_label(frame.index[keys.index], repeated.to_numpy())
            raise DataError(
                f"In {self.text}, row {row} repeats a time within its series. Name the series with gr=, "
                "or when predicting, leave the autocorrelation out with incl_autocor=False."
            )
        codes = [Levels.learn(keys[k]).codes(keys[k]) for k in range(len(self.groups))]
        order = np.lexsort([keys.iloc[:, -1], *codes])
        places = np.arange(len(order))
        starts = np.any([places == 0, *(np.diff(own[order], prepend=-1) != 0 for own in codes)], axis=0)
        rows, within = keys.index.to_numpy()[order], places - np.maximum.accumulate(places * starts)
        steps, before = np.full(len(frame), -1), np.full((lags, len(frame)), -1)
        steps[rows] = within
        for lag in range(1, lags + 1):
            before[lag - 1, rows[within >= lag]] = rows[places[within >= lag] - lag]
        return steps, before
