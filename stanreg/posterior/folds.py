"""Dividing a model's observations into folds."""

from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, choose
from stanreg.design.table import column
from stanreg.posterior.prediction import Prediction, whole_number

DEFAULT_K = 10


def assign_folds(whole: Prediction, K: Any, folds: Any, group: Any, rng: np.random.Generator) -> np.ndarray:
    """Each observation's fold, from 0, by the rules of `Fit.kfold`."""
    count = len(whole.unit_index)
    if folds is None and group is not None and K is None:
        fold = _codes(whole, group, "group")
    elif folds is None or isinstance(folds, str):
        kind = folds if folds is not None else "random" if group is None else "grouped"
        choose("kind of folds", kind, ("random", "stratified", "grouped", "loo"))
        if (group is None) == (kind in ("stratified", "grouped")):
            raise ArgumentError("folds='stratified' and 'grouped' need group=, and other folds take none.")
        if kind == "loo" and K is not None:
            raise ArgumentError("folds='loo' makes a fold of each observation. Leave K out.")
        codes = np.zeros(count, int) if group is None else _codes(whole, group, "group")
        if kind == "grouped":
            fold = _dealt(np.zeros(codes.max() + 1), K, rng)[codes]
        else:
            fold = np.arange(count) if kind == "loo" else _dealt(codes, K, rng)
    else:
        fold = _codes(whole, folds, "folds")
        if group is not None or K not in (None, fold.max() + 1):
            raise ArgumentError("folds lists each observation's fold already. Leave K and group out.")
    if not fold.any():
        raise ArgumentError("All observations fall in one fold, which leaves none to fit. Give two or more.")
    return fold


def _dealt(strata: np.ndarray, K: Any, rng: np.random.Generator) -> np.ndarray:
    """Shuffle within each stratum, and deal to the folds in turn."""
    K = whole_number("K", DEFAULT_K if K is None else K, 2, len(strata))
    fold = np.empty(len(strata), int)
    fold[np.lexsort([rng.random(len(strata)), strata])] = np.arange(len(strata)) % K
    return fold


def _codes(whole: Prediction, given: Any, argument: str) -> np.ndarray:
    """One code an observation, from a column's name, or a label for each row or observation."""
    values = column(whole.model.all_columns(), given) if isinstance(given, str) else given
    count = len(whole.unit_index)
    if not pd.api.types.is_list_like(values) or np.shape(values) not in ((count,), (len(whole.units),)):
        raise ArgumentError(
            f"{argument} needs one value for each of the {count} observations that the model uses."
        )
    if isinstance(values, pd.Series) and values.index.is_unique:
        index = whole.unit_index if len(values) == count else whole.frame.index
        values = values.loc[index] if index.is_unique and index.isin(values.index).all() else values
    codes = pd.Categorical(values).remove_unused_categories().codes.astype(int)
    if (codes < 0).any():
        raise ArgumentError(f"{argument} has missing values. Give every observation one.")
    if len(codes) == count:
        return codes
    units = whole.units.astype(int)
    own = codes[np.unique(units, return_index=True)[1]]
    if (own[units] != codes).any():
        raise ArgumentError(f"{argument} must be the same in all rows of one {whole.model.unit!r}.")
    return own
