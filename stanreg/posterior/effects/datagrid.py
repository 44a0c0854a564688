"""Made-up rows to predict on: `datagrid`, and the `newdata` called "mean" and "balanced"."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, choose
from stanreg.design.levels import Levels
from stanreg.model.checked import CheckedModel
from stanreg.posterior.effects.cells import Cells
from stanreg.posterior.effects.grids import Covariates, as_values, check_size, crossed
from stanreg.posterior.effects.situations import Situations
from stanreg.terms.group import Group

_GRIDS = {"mean": "mean_or_mode", "balanced": "balanced"}
#: A grid's `attrs` hold its type, and the number of levels in each grouping column that the user did not name.
_TYPE = "grid_type"
_FILLED = "unnamed groups"


def _combinations(covariates: Covariates, names: Sequence[str], every: bool) -> pd.DataFrame:
    """The combinations of some factors that occur in the data, in the order of their levels; or the commonest."""
    frame = covariates.frame[list(names)]
    codes = np.array([Levels.learn(frame[name]).codes(frame[name]) for name in names])
    _, first, inverse = np.unique(codes, axis=1, return_index=True, return_inverse=True)
    return frame.iloc[first if every else first[[np.bincount(inverse.ravel(), covariates.cases).argmax()]]]


def _factors(model: CheckedModel, covariates: Covariates, names: Sequence[str]) -> list[list[str]]:
    """Each factor alone, but together those that name one group, as `school` and `class` do when nested."""
    blocks = [[name] for name in names if covariates.discrete(name) or covariates.indicator(name)]
    for term in model.terms_of(Group):
        linked = covariates.groups.intersection(term.bar.group.level_columns())
        if merged := [name for block in blocks if linked & set(block) for name in block]:
            blocks = [*(block for block in blocks if not linked & set(block)), merged]
    return blocks


def _product(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    check_size(len(first) * len(second))
    return first.merge(second, how="cross")


def _with_declared_levels(grid: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
    """A factor keeps the order of its levels, unless the grid has new ones."""
    declared = {name: frame[name].dtype for name in grid if frame[name].dtype == "category"}
    return grid.astype({name: own for name, own in declared.items() if grid[name].isin(own.categories).all()})


def _rounded_means(covariates: Covariates, names: Sequence[str]) -> dict[str, int]:
    """As in marginaleffects, a column of whole numbers is held at a whole number."""
    held_otherwise = covariates.whole | covariates.dates
    numbers = [name for name in names if not covariates.discrete(name) and name not in held_otherwise]
    whole = [name for name in numbers if not np.nan_to_num(covariates.numbers(name) % 1).any()]
    return {name: round(covariates.mean(name)) for name in whole}


def _marked(
    grid: pd.DataFrame, covariates: Covariates, given: Collection[str], grid_type: str
) -> pd.DataFrame:
    """The grid, with a record of the grouping columns that were filled in so that `fitted` can use it."""
    layout = {name for response in covariates.responses for name in response.family.columns()}
    filled = (covariates.groups | covariates.smoothed_groups).intersection(grid) - {*given, *layout}
    # A column that the user overwrites is no longer categorical, even if it has the same level.
    grid = _with_declared_levels(grid, covariates.frame).astype(dict.fromkeys(filled, "category"))
    grid.attrs = {_TYPE: grid_type, _FILLED: {name: grid[name].nunique() for name in sorted(filled)}}
    return grid


def unnamed_groups(frame: pd.DataFrame) -> set[str]:
    """The grouping columns that `datagrid` filled in, and that the user has not changed since."""
    filled = {name: count for name, count in frame.attrs.get(_FILLED, {}).items() if name in frame}
    return {
        name
        for name, count in filled.items()
        if frame[name].dtype == "category" and frame[name].nunique() == count
    }


def is_balanced(frame: Any) -> bool:
    """Whether `datagrid` made these rows with every combination of the factors."""
    return isinstance(frame, pd.DataFrame) and frame.attrs.get(_TYPE) == "balanced"


def datagrid(
    model: CheckedModel, covariates: Covariates, given: Mapping[str, Any], grid_type: str, groups: bool = True,
    without: Collection[str] = (),
) -> pd.DataFrame:  # fmt: skip
    """Every combination of the values given. Without `groups`, a balanced grid has one level of each group.

    It lacks the grouping columns in `without`.
    """
    choose("grid_type", grid_type, [*_GRIDS.values(), "counterfactual"])
    covariates.check("datagrid", given)
    frame, situations = covariates.frame, Situations(model, covariates) if model.unit else None
    values = {name: as_values(own, frame[name]) for name, own in given.items()}
    grid = crossed(values) if values else pd.DataFrame(index=[0])
    if situations:
        situations.check_settable(given)
    if grid_type == "counterfactual":
        copies = _product(grid, frame.drop(columns=list(given)))
        if situations:
            units = pd.factorize(frame[situations.unit])[0]
            copies[situations.unit] = (np.arange(len(grid))[:, None] * (units.max() + 1) + units).ravel()
        return _marked(copies, covariates, given, grid_type)
    others = [
        name for name in covariates.inputs if name not in {*given, *without, *covariates.likelihood_only}
    ]
    if situations:
        others = [name for name in others if name != situations.unit and not situations.is_attribute(name)]
    varied = {*covariates.predictors, *(covariates.groups if groups else ())}
    balanced = grid_type == "balanced"
    cells = Cells(covariates)
    for block in _factors(model, covariates, others):
        if not cells.relatives(block[0]):
            grid = _product(grid, _combinations(covariates, block, balanced and block[0] in varied))
    grid = cells.with_nested(grid, others, "every" if balanced else "commonest")
    for name in covariates.grouped_numbers.intersection(others).difference(grid):
        # Its mean would name no group.
        grid[name] = frame[name].iloc[np.nanargmin(np.abs(covariates.numbers(name) - covariates.mean(name)))]
    grid = grid.assign(**{name: end for name, end in covariates.widest_bounds.items() if name not in given})
    if not balanced:
        grid = grid.assign(**_rounded_means(covariates, [name for name in others if name not in grid]))
    if situations:
        grid = situations.offer(grid, [], None).sort_values(situations.unit, kind="stable", ignore_index=True)
    grid = covariates.completed(grid).drop(columns=[*covariates.likelihood_only.difference(given), *without])
    return _marked(grid, covariates, given, grid_type)


def named_grid(
    model: CheckedModel, covariates: Covariates, newdata: Any, re_formula: Any, without: Collection[str] = ()
) -> Any:
    """The rows that "mean" or "balanced" stands for; any other `newdata` as it is."""
    if not isinstance(newdata, str):
        return newdata
    if newdata not in _GRIDS:
        raise ArgumentError(f"newdata is a table, 'mean' or 'balanced', not {newdata!r}.")
    groups = re_formula is None or (isinstance(re_formula, str) and "|" in re_formula)
    return datagrid(model, covariates, {}, _GRIDS[newdata], groups, without)
