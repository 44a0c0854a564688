"""A normal distribution of many effects, in which each depends on a few earlier ones (as in Vecchia, 1988).

Each effect is regressed on its parents. These are chosen among the earlier effects and among sums of them, since an
effect often depends little on any one other, and much on a sum: that of its fellow levels, or of the effects with
which it shares rows. Arrays are effects x draws.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanreg.posterior.density.effects import Effects

#: An effect's strongest correlations are sought among so many of the first, which keeps the cost linear.
_SEARCHED_EFFECTS = 1500
#: The correlations of so many effects are held in memory at once.
_BATCH = 256
#: The most candidates of each kind: correlated effects, the level's earlier columns, and totals of earlier columns.
_CANDIDATES = 4
#: The squared t statistic that a parent must reach. One that is the best of a search has to beat the chance of
#: `_SEARCHED_EFFECTS` tries; one that the model's structure suggests had only one.
_SEARCHED_T_SQUARED = 25
_STRUCTURAL_T_SQUARED = 6
#: An effect may depend on the effects with which it shares rows in so many earlier blocks.
_EARLIER_BLOCKS = 2
#: Autocorrelations are summed over so many lags, within which those of NUTS have mostly died out.
_LAGS = 15
#: Keeps a regression solvable where a sum has only one term, and so repeats another candidate.
_RIDGE = 1e-10


@dataclass(frozen=True)
class Column:
    """The effects of one coefficient, such as an intercept, at all levels of a group."""

    start: int
    levels: int
    #: The number of earlier columns in its block.
    place: int

    @property
    def stop(self) -> int:
        return self.start + self.levels

    @property
    def effects(self) -> slice:
        return slice(self.start, self.stop)


def columns_of(blocks: Sequence[Effects]) -> list[Column]:
    """The columns of some blocks whose effects stand one after another."""
    columns = []
    start = 0
    for block in blocks:
        count, levels = block.shape
        for place in range(count):
            columns.append(Column(start, levels, place))
            start += levels
    return columns


def variance_inflation(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """How much autocorrelation raises the variance of each row's correlation with a typical row of `others`.

    This is the formula of Bartlett (1935), for centred rows.
    """
    products = _autocorrelations(values) @ _autocorrelations(others).mean(axis=0)
    return np.maximum(1 + 2 * products, 1)


def _autocorrelations(values: np.ndarray) -> np.ndarray:
    """Rows x lags, of centred rows."""
    lagged = [np.einsum("kd,kd->k", values[:, lag:], values[:, :-lag]) for lag in range(1, _LAGS + 1)]
    return np.transpose(lagged / np.square(values).sum(axis=1))


@dataclass(frozen=True)
class _Regression:
    """One effect given its parents, which are rows of the table of regressors."""

    parents: np.ndarray
    slopes: np.ndarray
    residual_sd: float


class SparseNormal:
    """Fitted to the centred effects of some blocks.

    Its table of regressors has sections with one row an effect: the effects; their running sums within each column;
    and, for each of `_EARLIER_BLOCKS`, the sums of the effects there with which each shares rows.
    """

    def __init__(self, effects: np.ndarray, blocks: Sequence[Effects]) -> None:
        self._size = len(effects)
        self._columns = columns_of(blocks)
        self._shared_rows = _shared_rows(blocks)
        self._regressions = list(self._regress(effects))
        self.conditional_sds = np.array([regression.residual_sd for regression in self._regressions])

    def from_noise(self, noise: np.ndarray) -> np.ndarray:
        """The effects that some standard normal noise gives. The table is filled in as they are drawn."""
        sections = np.zeros((2 + len(self._shared_rows), *noise.shape))
        table = sections.reshape(-1, noise.shape[1])
        effects, running_sums, *shared_sums = sections
        for column in self._columns:
            for sums, weights in zip(shared_sums, self._shared_rows, strict=True):
                sums[column.effects] = weights[column.effects] @ effects
            total = 0.0
            for k in range(column.start, column.stop):
                regression = self._regressions[k]
                effects[k] = regression.slopes @ table[regression.parents] + regression.residual_sd * noise[k]
                total = total + effects[k]
                running_sums[k] = total
        return effects

    def to_noise(self, effects: np.ndarray) -> np.ndarray:
        """The inverse of `from_noise`. It overwrites its argument, which may be large."""
        table = self._table(effects)
        for k, regression in enumerate(self._regressions):
            effects[k] -= regression.slopes @ table[regression.parents]
        effects /= self.conditional_sds[:, None]
        return effects

    def _table(self, effects: np.ndarray) -> np.ndarray:
        running_sums = [effects[column.effects].cumsum(axis=0) for column in self._columns]
        shared_sums = [weights @ effects for weights in self._shared_rows]
        return np.vstack([effects, *running_sums, *shared_sums])

    def _regress(self, effects: np.ndarray) -> Iterator[_Regression]:
        """Each effect's regression on the parents that clearly matter to it."""
        table = self._table(effects)
        searched = effects[:_SEARCHED_EFFECTS]
        searched = searched / np.linalg.norm(searched, axis=1, keepdims=True)
        for number, column in enumerate(self._columns):
            levels = effects[column.effects]
            inflations = variance_inflation(levels, levels)
            for level, correlated in enumerate(_most_correlated(effects, column, searched)):
                k = column.start + level
                structural = self._structural_candidates(k, number, table)
                candidates = np.array(sorted(structural.union(correlated)), int)
                is_structural = [candidate in structural for candidate in candidates]
                thresholds = np.where(is_structural, _STRUCTURAL_T_SQUARED, _SEARCHED_T_SQUARED)
                yield _backward_selection(table, k, candidates, inflations[level] * thresholds)

    def _structural_candidates(self, k: int, column_number: int, table: np.ndarray) -> set[int]:
        """The rows of the table that the model's structure suggests as parents of effect k."""
        column = self._columns[column_number]
        running_sums = self._size  # The row at which that section starts.
        lags = range(1, min(column.place, _CANDIDATES) + 1)
        candidates = {k - lag * column.levels for lag in lags}
        earlier_columns = self._columns[:column_number][-_CANDIDATES:]
        candidates.update(running_sums + earlier.stop - 1 for earlier in earlier_columns)
        if k > column.start:
            candidates.add(running_sums + k - 1)
        shared_sums = range(2 * self._size + k, len(table), self._size)
        candidates.update(row for row in shared_sums if table[row].any())
        return candidates


def _shared_rows(blocks: Sequence[Effects]) -> list[Any]:
    """Sparse matrices of effects x effects, one for each distance between blocks.

    A row holds the weights of an earlier block's standardised effects in the predictor, summed over the rows of the
    data that its own effect reaches.
    """
    from scipy import sparse

    matrices = []
    for distance in range(1, min(len(blocks) - 1, _EARLIER_BLOCKS) + 1):
        grid = [[sparse.csr_array((row.size, column.size)) for column in blocks] for row in blocks]
        for k, (earlier, later) in enumerate(zip(blocks, blocks[distance:], strict=False)):
            if earlier.latent.design is not None and later.latent.design is not None:
                grid[k + distance][k] = (later.latent.design.T @ earlier.latent.design) * earlier.spread
        matrices.append(sparse.block_array(grid, format="csr"))
    return matrices


def _most_correlated(effects: np.ndarray, column: Column, searched: np.ndarray) -> Iterator[list[int]]:
    """For each of a column's effects, the earlier ones that correlate most with it. `searched` has unit rows."""
    for start in range(column.start, column.stop, _BATCH):
        stop = min(start + _BATCH, column.stop)
        strengths = np.abs(effects[start:stop] @ searched[:stop].T)
        for k, row in enumerate(strengths, start):
            yield np.argsort(-row[:k])[:_CANDIDATES].tolist()


def _backward_selection(
    table: np.ndarray, k: int, candidates: np.ndarray, thresholds: np.ndarray
) -> _Regression:
    """The regression of a table's row k on the candidates whose squared t statistics pass their thresholds."""
    count = table.shape[1]
    rows = table[[*candidates, k]]
    products = rows @ rows.T
    kept = list(range(len(candidates)))
    while kept:
        gram = products[kept][:, kept]
        inverse = np.linalg.inv(gram + _RIDGE * np.diag(gram.diagonal()))
        slopes = inverse @ products[kept, -1]
        residual_squares = products[-1, -1] - slopes @ products[kept, -1]
        t_squared = count * np.square(slopes) / inverse.diagonal() / residual_squares
        margins = t_squared / thresholds[kept]
        if margins.min() > 1:
            return _Regression(candidates[kept], slopes, np.sqrt(residual_squares / (count - len(kept) - 1)))
        kept.pop(int(margins.argmin()))
    return _Regression(np.empty(0, int), np.empty(0), np.sqrt(products[-1, -1] / (count - 1)))
