"""The cells of a design: which factors are nested, and which combinations the model cannot estimate."""

from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import warn
from stanreg.design.levels import Levels
from stanreg.posterior.effects.grids import Covariates, check_size, spelled
from stanreg.terms.scope import Rows

#: A direction of the scaled design this much shorter than the longest is one that the data do not have.
_RANK_TOLERANCE = 1e-9
#: A row that points so far into such a direction is not estimable.
_LEAK_TOLERANCE = 1e-6
_MOST_CELLS_NAMED = 6


class Cells:
    """The factors among a model's predictors, and how they are nested."""

    def __init__(self, covariates: Covariates) -> None:
        self.covariates = covariates
        frame = covariates.frame
        layout = {name for response in covariates.responses for name in response.family.columns()}
        names = [name for name in covariates.predictors if name not in {*covariates.smoothed_groups, *layout}]
        factors = [name for name in names if covariates.discrete(name) or covariates.indicator(name)]
        self.levels = {name: Levels.learn(frame[name]) for name in factors}
        self.codes = pd.DataFrame({name: self._codes(frame, name) for name in factors})
        #: For each factor, those in which it is nested.
        self.outer: dict[str, list[str]] = {name: [] for name in factors}
        for inner, outer in permutations(factors, 2):
            if inner not in self.outer[outer] and self._is_nested(inner, outer):
                self.outer[inner].append(outer)

    def _codes(self, frame: pd.DataFrame, name: str) -> np.ndarray:
        return self.levels[name].codes(frame[name])

    def _is_nested(self, inner: str, outer: str) -> bool:
        """Each level occurs with one of the other's, or the formula has it only within the other, as in `a / b`."""
        within = self.codes.groupby(inner)[outer].nunique()
        return bool(within.max() == 1) or self.covariates.only_within(inner, outer)

    def relatives(self, name: str) -> list[str]:
        """The factors that it is nested in, or that are nested in it."""
        return [*self.outer.get(name, ()), *(inner for inner, outer in self.outer.items() if name in outer)]

    def _possible(self, grid: pd.DataFrame, name: str) -> np.ndarray:
        """A mask of the rows in which the data have this factor's level together with that of each relative."""
        possible = np.ones(len(grid), bool)
        for other in set(self.relatives(name)).intersection(grid):
            pairs = pd.MultiIndex.from_arrays([self._codes(grid, name), self._codes(grid, other)])
            seen = pd.MultiIndex.from_frame(self.codes[[name, other]].drop_duplicates())
            possible &= pairs.isin(seen) | (self._codes(grid, other) < 0)
        return possible

    def extended(self, grid: pd.DataFrame, name: str, which: str) -> pd.DataFrame:
        """The grid with the levels that a nested factor can have in each row: "every", "first" or "commonest"."""
        codes, first = np.unique(self.codes[name], return_index=True)
        first = first[codes >= 0]
        if which == "commonest":
            cases = pd.Series(self.covariates.cases).groupby(self.codes[name]).sum()
            first = first[np.argsort(-cases[codes[codes >= 0]].to_numpy(), kind="stable")]
        check_size(len(grid) * len(first))
        crossed = grid.merge(self.covariates.frame[[name]].iloc[first], how="cross")
        possible = self._possible(crossed, name).reshape(len(grid), len(first))
        # The user's own values may contradict each other. Such a row stays, with every level.
        possible[~possible.any(axis=1)] = True
        if which != "every":
            possible &= possible.cumsum(axis=1) == 1
        return crossed[possible.ravel()].reset_index(drop=True)

    def with_nested(self, grid: pd.DataFrame, names: Sequence[str], which: str) -> pd.DataFrame:
        """The grid extended by those of the columns that have relatives, outer ones first."""
        for name in sorted(filter(self.relatives, names), key=lambda name: len(self.outer[name])):
            grid = self.extended(grid, name, which)
        return grid

    def weights(self, grid: pd.DataFrame) -> np.ndarray:
        """As in emmeans, a level weighs the same however many levels are nested in it."""
        weights = np.ones(len(grid))
        for inner, outer in self.outer.items():
            if outer and {inner, *outer} <= set(grid):
                levels = grid[inner].groupby([grid[name] for name in outer], observed=True)
                weights /= levels.transform("nunique").to_numpy(float)
        return weights

    def inestimable(self, grid: pd.DataFrame) -> np.ndarray:
        """A mask of the rows about which the data say nothing, with a warning that names their cells."""
        unknown = np.zeros(len(grid), bool)
        for response in self.covariates.responses:
            for predictor in response.all_predictors:
                design = predictor.population.design
                fitted = response.rows.matrix(design)
                sizes = np.linalg.norm(fitted, axis=0)
                sizes[sizes == 0] = 1
                _, lengths, axes = np.linalg.svd(np.linalg.qr(fitted / sizes, mode="r"))
                missing = axes[np.sum(lengths > _RANK_TOLERANCE * lengths.max(initial=0)) :]
                if not len(missing):
                    continue
                rows = Rows(grid).matrix(design) / sizes
                leaks = np.linalg.norm(rows @ missing.T, axis=1)
                unknown |= leaks > _LEAK_TOLERANCE * np.linalg.norm(rows, axis=1)
        if unknown.any():
            cells = grid.loc[unknown, list(self.levels) or self.covariates.predictors].drop_duplicates()
            warn(
                f"The data have no cell {_named(cells)}, and the model cannot "
                "estimate it from the others. Estimates that need it are missing. Leave it out with datagrid(), or "
                "drop the interaction."
            )
        return unknown


def _cell(values: Mapping[Any, Any]) -> str:
    return "(" + ", ".join(f"{name} = {spelled(value)}" for name, value in values.items()) + ")"


def _named(cells: pd.DataFrame) -> str:
    shown = ", ".join(map(_cell, cells.head(_MOST_CELLS_NAMED).to_dict("records")))
    more = len(cells) - _MOST_CELLS_NAMED
    return f"{shown} and {more:,} more" if more > 0 else shown
