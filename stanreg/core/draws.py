"""Posterior draws under their public names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, listing


@dataclass(frozen=True, eq=False)
class Draws:
    """One row of `values` a parameter; the columns are the draws, chain after chain."""

    names: pd.Index
    values: np.ndarray
    chains: int = 1
    #: Positions of the draws in use; None for all. Applied late, so that a subset copies nothing.
    chosen: np.ndarray | None = None

    def __len__(self) -> int:
        return self.values.shape[1] if self.chosen is None else len(self.chosen)

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def __getitem__(self, name: str) -> np.ndarray:
        return self.take([name])[0]

    def locate(self, names: Sequence[str]) -> np.ndarray:
        """The rows of the named parameters, for `at`."""
        rows = self.names.get_indexer(pd.Index(names, dtype=object))
        if (rows < 0).any():
            absent = listing(name for name, row in zip(names, rows, strict=True) if row < 0)
            raise DataError(f"The draws lack {absent}. Supply them under these names.")
        return rows

    def at(self, rows: np.ndarray) -> np.ndarray:
        """The parameters in some rows, as rows x draws."""
        return self.values[rows] if self.chosen is None else self.values[np.ix_(rows, self.chosen)]

    def take(self, names: Sequence[str]) -> np.ndarray:
        """The named parameters, as names x draws."""
        return self.at(self.locate(names))

    def by_chain(self, names: Sequence[str]) -> np.ndarray:
        """The named parameters, as names x chains x draws."""
        return self.take(names).reshape(len(names), self.chains, len(self) // self.chains)

    def subset(self, positions: np.ndarray) -> "Draws":
        """Some draws, which no longer form chains."""
        return replace(self, chains=1, chosen=positions if self.chosen is None else self.chosen[positions])
