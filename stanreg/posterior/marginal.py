"""Predictions and contrasts for each row, or averaged over rows within each draw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, DataError, warn
from stanreg.design.levels import Levels
from stanreg.design.table import column
from stanreg.families.support import NON_NEGATIVE
from stanreg.posterior.prediction import Chunk
from stanreg.posterior.quantities import Quantity
from stanreg.posterior.summaries import Summariser

ESTIMATES = ["estimate", "conf_low", "conf_high"]


@dataclass(frozen=True)
class Estimand:
    """`finish` of some parts. Rows are averaged before it, so a ratio is a ratio of means."""

    #: Its prediction cuts the rows into chunks.
    quantity: Quantity
    parts: Callable[[Chunk], Sequence[np.ndarray]]
    finish: Callable[..., np.ndarray] = np.asarray

    @classmethod
    def of(cls, quantity: Quantity) -> "Estimand":
        return cls(quantity, lambda chunk: [quantity.compute(chunk)])

    @property
    def lead(self) -> tuple[int, ...]:
        return () if self.quantity.axis is None else (len(self.quantity.axis),)


def seeded(options: dict[str, Any]) -> dict[str, Any]:
    """With one seed, several predictions share their draws and the effects of new levels."""
    seed = options.get("seed")
    return options | {"seed": int(np.random.default_rng().integers(2**62)) if seed is None else seed}


def alongside(quantity: Quantity) -> Callable[[Chunk], np.ndarray]:
    """A quantity on the rows of a chunk of another prediction, which has the same length and draws."""
    binders = quantity.prediction.binders()
    return lambda chunk: quantity.compute(
        Chunk(chunk.rows, [bind(chunk.rows) for bind in binders], [], chunk.rng)
    )


def by_columns(by: Any) -> list[str] | None:
    """The columns to average within; None for no averaging."""
    if by is None or isinstance(by, bool):
        return [] if by else None
    names = list(by) if pd.api.types.is_list_like(by) else [by]
    if not all(isinstance(name, str) for name in names):
        raise ArgumentError(f"by is True, False, or the names of columns, not {by!r}.")
    return list(dict.fromkeys(names))


def row_weights(wts: Any, frame: pd.DataFrame) -> np.ndarray:
    """A weight for each row, from a column's name or from numbers."""
    if wts is None:
        return np.ones(len(frame))
    if not isinstance(wts, str) and np.shape(wts) != (len(frame),):
        raise ArgumentError(f"wts is the name of a column, or a number for each of the {len(frame):,} rows.")
    if isinstance(wts, pd.Series) and not wts.index.equals(frame.index):
        raise ArgumentError("wts has another index than the rows. Align it, or give wts.to_numpy().")
    values = (
        column(frame, wts) if isinstance(wts, str) else pd.Series(np.asarray(wts), frame.index, name="wts")
    )
    return NON_NEGATIVE.check(values, "wts")


def _table(estimand: Estimand, keys: pd.DataFrame, summaries: np.ndarray, front: bool) -> pd.DataFrame:
    """Summaries of [labels x] keys beside the keys, which get a `_` where their name is taken."""
    axis = estimand.quantity.axis
    count = 1 if axis is None else len(axis)
    values = summaries.reshape(count, len(keys), -1).swapaxes(0, 1).reshape(count * len(keys), -1)
    table = pd.DataFrame(values[:, [0, 2, 3]], columns=ESTIMATES)
    if axis is not None:
        table.insert(0, axis.name, axis[np.tile(np.arange(count), len(keys))])
    if not front:
        table.insert(0, "rowid", np.arange(len(keys)).repeat(count))
    taken = {*table, "term", "contrast", "changed"}
    keys = keys.iloc[np.arange(len(keys)).repeat(count)].reset_index(drop=True)
    keys = keys.rename(columns=lambda name: f"{name}_" if name in taken else name)
    return pd.concat([keys, table] if front else [table, keys], axis=1)


def by_row(estimand: Estimand, frame: pd.DataFrame, summariser: Summariser) -> pd.DataFrame:
    """A summary for each row, beside its data. `rowid` is its position."""
    quantity = Quantity(
        estimand.quantity.prediction,
        lambda chunk: estimand.finish(*estimand.parts(chunk)),
        estimand.quantity.axis,
    )
    return _table(estimand, frame, quantity.reduce(summariser, len(summariser.columns)), front=False)


def _groups(frame: pd.DataFrame, by: Sequence[str]) -> tuple[np.ndarray, pd.DataFrame]:
    """Each row's group, or -1 where a value is missing, and the groups' values in the order of their levels."""
    codes = [Levels.learn(column(frame, name)).codes(frame[name]) for name in by]
    stacked = np.array([np.zeros(len(frame), int), *codes])
    known = np.flatnonzero((stacked >= 0).all(axis=0))
    _, first, inverse = np.unique(stacked[:, known], axis=1, return_index=True, return_inverse=True)
    groups = np.full(len(frame), -1)
    groups[known] = inverse.ravel()
    return groups, frame.iloc[known[first]][list(by)]


def averaged(
    estimand: Estimand, frame: pd.DataFrame, by: Sequence[str], weights: np.ndarray, summariser: Summariser
) -> pd.DataFrame:
    """A summary of each group's mean. Only the groups' running sums are ever held."""
    from scipy.sparse import csr_array

    prediction, (groups, keys) = estimand.quantity.prediction, _groups(frame, by)
    count = len(prediction.draws)

    def add_up(chunk: Chunk) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        rows, shape = chunk.rows, (*estimand.lead, len(chunk.rows), count)
        parts = np.stack([np.broadcast_to(part, shape) for part in estimand.parts(chunk)])
        values = np.moveaxis(parts, -2, 0).reshape(len(rows), -1)
        used = np.flatnonzero((groups[rows] >= 0) & ~np.isnan(weights[rows]) & ~np.isnan(values).all(axis=1))
        present, places = np.unique(groups[rows[used]], return_inverse=True)
        members = csr_array((weights[rows[used]], (places, used)), (len(present), len(rows)))
        sums = (members @ values).reshape(len(present), *parts.shape[:-2], count)
        return present, sums, members.sum(axis=1), len(used)

    totals, masses, counted = None, np.zeros(len(keys)), 0
    for _, (present, sums, mass, used) in prediction.map(add_up):
        totals = np.zeros((len(keys), *sums.shape[1:])) if totals is None else totals
        totals[present] += sums
        masses[present] += mass
        counted += used
    if totals is None or not masses.any():
        raise DataError("There is nothing to average: every row has a missing value or a weight of zero.")
    if counted < len(frame):
        warn(
            f"The averages leave out {len(frame) - counted:,} of {len(frame):,} rows, which have missing values."
        )
    with np.errstate(all="ignore"):
        means = np.moveaxis(totals, 0, -2) / masses[:, None]
        return _table(estimand, keys, summariser(estimand.finish(*means)), front=True)
