"""The rows of a result with their draws, and how they are reported: as a table or as an array."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, choose
from stanreg.posterior.summaries import (
    Summariser,
    probability_of_direction,
    quantiles,
    read_rope,
    share_in_rope,
)

ESTIMATES = ["estimate", "conf_low", "conf_high"]
_TRANSFORMS = {"exp": np.exp, "ln": np.log}
#: A function of rows x draws.
Reducer = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Estimates:
    """Some rows of a result. Their draws come a block at a time, so that nothing need hold them all."""

    #: The columns that say what each row is.
    keys: pd.DataFrame
    #: The positions of each block's rows, with a function of their draws. A row with a missing value is in none.
    blocks: Callable[[Reducer], Iterator[tuple[np.ndarray, np.ndarray]]]
    ndraws: int
    #: How many of the last `keys` are data, which stand after the estimates.
    trailing: int = 0

    @classmethod
    def held(cls, keys: pd.DataFrame, values: np.ndarray) -> "Estimates":
        """Rows whose draws are at hand."""
        return cls(keys, lambda reduce: iter([(np.arange(len(keys)), reduce(values))]), values.shape[1])

    @classmethod
    def joined(cls, parts: Sequence["Estimates"]) -> "Estimates":
        """The rows of one part after those of another."""
        starts = np.cumsum([0, *(len(part.keys) for part in parts)])

        def blocks(reduce: Reducer) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for start, part in zip(starts, parts, strict=False):
                yield from ((start + rows, values) for rows, values in part.blocks(reduce))

        keys = pd.concat([part.keys for part in parts], ignore_index=True)
        return cls(keys, blocks, parts[0].ndraws, parts[0].trailing)

    def labelled(self, labels: Mapping[str, Any]) -> "Estimates":
        """With columns of one value each in front."""
        keys = renamed(self.keys, labels)
        return replace(self, keys=pd.concat([pd.DataFrame(dict(labels), keys.index), keys], axis=1))

    def without(self, unknown: np.ndarray) -> "Estimates":
        """With missing values in the rows of a mask."""

        def blocks(reduce: Reducer) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            return ((rows[~unknown[rows]], values[~unknown[rows]]) for rows, values in self.blocks(reduce))

        return replace(self, blocks=blocks) if unknown.any() else self

    def reduced(self, reduce: Reducer, size: int) -> np.ndarray:
        """Rows x `size`; NaN for a row with a missing value."""
        result = np.full((len(self.keys), size), np.nan)
        for rows, values in self.blocks(reduce):
            result[rows] = values
        return result


def renamed(keys: pd.DataFrame, taken: Iterable[str]) -> pd.DataFrame:
    """The columns, with a `_` after each name that a result takes."""
    names = set(taken)
    return keys.rename(columns=lambda name: f"{name}_" if name in names else name)


class Presentation:
    """How draws are reported. `null` is the value of no effect, from which `pd` takes its direction."""

    def __init__(
        self, summariser: Summariser, summary: bool = True, transform: Any = None, rope: Any = None
    ) -> None:
        choose("summary", summary, (True, False))
        if transform is not None and not callable(transform):
            choose("transform, which also takes a function", transform, _TRANSFORMS)
            transform = _TRANSFORMS[transform]
        rope = None if rope is None else read_rope(rope)
        self.summariser, self.summary, self.transform, self.rope = summariser, summary, transform, rope
        self.columns = [*ESTIMATES, "pd", *(["p_rope"] if rope else [])]

    def _transformed(self, values: np.ndarray) -> np.ndarray:
        if self.transform is None:
            return values
        result = np.asarray(self.transform(np.array(values)), float)
        if result.shape != values.shape:
            raise ArgumentError("transform must give one number for each that it is given, as np.exp does.")
        return result

    def _summarised(self, values: np.ndarray, null: float) -> np.ndarray:
        ordered = np.sort(self._transformed(values), axis=-1)
        estimates = np.column_stack([quantiles(ordered, [0.5]), self.summariser.ends(ordered)])
        if self.summariser.point == "mean":
            estimates[:, 0] = ordered.mean(axis=-1)
        shares = [probability_of_direction(values, null)]
        shares += [share_in_rope(ordered, self.rope)] if self.rope else []
        return np.column_stack([estimates, *shares])

    def table(self, rows: Estimates, null: float = 0.0) -> pd.DataFrame:
        """The rows' keys and summaries."""
        values = rows.reduced(lambda values: self._summarised(values, null), len(self.columns))
        keys, cut = renamed(rows.keys, self.columns), rows.keys.shape[1] - rows.trailing
        summaries = pd.DataFrame(values, columns=self.columns)
        return pd.concat([keys.iloc[:, :cut], summaries, keys.iloc[:, cut:]], axis=1)

    def __call__(self, parts: Iterable[Estimates], null: float = 0.0) -> Any:
        """One table of all the parts, or their draws x rows."""
        if self.summary:
            return pd.concat([self.table(part, null) for part in parts], ignore_index=True)
        rows = Estimates.joined(list(parts))
        return rows.reduced(self._transformed, rows.ndraws).T
