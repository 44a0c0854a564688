"""Dividing a model's observations into folds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.arguments import whole_number
from stanreg.core.errors import ArgumentError, choose
from stanreg.design.table import column
from stanreg.posterior.counts import observation_counts
from stanreg.posterior.prediction import Prediction

DEFAULT_K = 10
#: A table of counts may be divided into this many folds, or into as many as it has rows.
_MOST_FOLDS = 1000
#: NumPy's hypergeometric draws need a smaller total.
_MOST_HYPERGEOMETRIC = 10**9


@dataclass(frozen=True)
class Fold:
    """What one refit lacks, and what it scores."""

    #: Positions of observations, in rising order.
    observations: np.ndarray
    #: How much of each one's count is held out; 1 outside a table of counts.
    removed: np.ndarray
    #: How many observations each score counts for.
    scored: np.ndarray


def leave_one_out(observations: np.ndarray, counts: np.ndarray) -> list[Fold]:
    """A fold for each of these. The observations of one row of a table are alike, so one refit scores them all."""
    return [Fold(one, np.ones(1, int), counts[one]) for one in observations[counts[observations] > 0, None]]


def make_folds(
    whole: Prediction, K: Any, folds: Any, group: Any, rng: np.random.Generator
) -> tuple[list[Fold], pd.DataFrame]:
    """The folds by the rules of `Fit.kfold`, and a table of where each observation went."""
    table, index = observation_counts(whole), whole.unit_index
    counts, kind = np.ones(len(index), int) if table is None else table, _kind(K, folds, group)
    if table is not None and kind in ("random", "stratified"):
        shares = _random_count_folds(counts, _strata(whole, group), K, rng)
        made = [Fold(np.flatnonzero(one), one[one > 0], one[one > 0]) for one in shares.T]
        places = pd.DataFrame(shares, index, [f"in_fold{k + 1}" for k in range(len(made))])
    else:
        fold = assign_folds(whole, K, folds, group, rng)
        members = np.split(np.argsort(fold, kind="stable"), np.cumsum(np.bincount(fold))[:-1])
        made = [Fold(one, counts[one], counts[one]) for one in members if counts[one].any()]
        made = leave_one_out(np.arange(len(index)), counts) if kind == "loo" else made
        places = pd.DataFrame({"fold": fold + 1}, index)
    return made, places if table is None else places.assign(count=counts)


def _kind(K: Any, folds: Any, group: Any) -> str:
    """One of the named kinds of folds, "levels" for one a level, or "given"."""
    if folds is None and group is not None and K is None:
        return "levels"
    if folds is not None and not isinstance(folds, str):
        return "given"
    kind = folds if folds is not None else "random" if group is None else "grouped"
    choose("kind of folds", kind, ("random", "stratified", "grouped", "loo"))
    if (group is None) == (kind in ("stratified", "grouped")):
        raise ArgumentError("folds='stratified' and 'grouped' need group=, and other folds take none.")
    if kind == "loo" and K is not None:
        raise ArgumentError("folds='loo' makes a fold of each observation. Leave K out.")
    return kind


def _strata(whole: Prediction, group: Any) -> np.ndarray:
    return np.zeros(len(whole.unit_index), int) if group is None else _codes(whole, group, "group")


def assign_folds(whole: Prediction, K: Any, folds: Any, group: Any, rng: np.random.Generator) -> np.ndarray:
    """Each observation's fold, from 0, where rows stay whole."""
    kind = _kind(K, folds, group)
    if kind == "levels":
        fold = _strata(whole, group)
    elif kind == "grouped":
        codes = _strata(whole, group)
        fold = _random_folds(np.zeros(codes.max() + 1), K, rng)[codes]
    elif kind == "loo":
        fold = np.arange(len(whole.unit_index))
    elif kind != "given":
        fold = _random_folds(_strata(whole, group), K, rng)
    else:
        fold = _codes(whole, folds, "folds")
        if group is not None or K not in (None, fold.max() + 1):
            raise ArgumentError("folds lists each observation's fold already. Leave K and group out.")
    if not fold.any():
        raise ArgumentError("All observations fall in one fold, which leaves none to fit. Give two or more.")
    return fold


def _random_folds(strata: np.ndarray, K: Any, rng: np.random.Generator) -> np.ndarray:
    """Shuffle within each stratum, and deal to the folds in turn."""
    K = whole_number("K", DEFAULT_K if K is None else K, 2, len(strata))
    fold = np.empty(len(strata), int)
    fold[np.lexsort([rng.random(len(strata)), strata])] = np.arange(len(strata)) % K
    return fold


def _random_count_folds(
    counts: np.ndarray, strata: np.ndarray, K: Any, rng: np.random.Generator
) -> np.ndarray:
    """Rows x folds: what `_random_folds` would make of the rows that the counts stand for, without making them."""
    most = min(int(counts.sum()), max(len(counts), _MOST_FOLDS))
    K = whole_number("K", DEFAULT_K if K is None else K, 2, most)
    shares, dealt = np.zeros((len(counts), K), np.int64), 0
    for rows in pd.Series(strata).groupby(strata).indices.values():
        left, total = counts[rows], int(counts[rows].sum())
        if total >= _MOST_HYPERGEOMETRIC:
            shares[rows] = rng.multinomial(left, np.full(K, 1 / K))
            continue
        for k in range(min(K, total)):
            drawn = rng.multivariate_hypergeometric(left, total // K + (k < total % K))
            shares[rows, (dealt + k) % K], left = drawn, left - drawn
        dealt += total
    return shares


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
        raise ArgumentError(f"{argument} must be the same in all rows of one {whole.unit_index.name!r}.")
    return own
