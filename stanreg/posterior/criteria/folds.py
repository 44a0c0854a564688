"""Dividing a model's observations into folds, and into the sets that are scored together."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.arguments import whole_number
from stanreg.core.errors import ArgumentError, choose
from stanreg.core.indexes import label_index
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


@dataclass(frozen=True)
class JointSets:
    """Groups, or folds, whose observations are scored by their joint density."""

    #: The number of each observation's set, from 0.
    codes: np.ndarray
    #: By the sets' labels: the number of `observations` in each, the position of its `first`, and any `fold`.
    table: pd.DataFrame


def leave_one_out(observations: np.ndarray, counts: np.ndarray) -> list[Fold]:
    """A fold for each of these. The observations of one row of a table are alike, so one refit scores them all."""
    counted = observations[counts[observations] > 0]
    return [Fold(single, np.ones(1, int), counts[single]) for single in counted[:, None]]


def make_folds(
    whole: Prediction, K: Any, folds: Any, group: Any, rng: np.random.Generator
) -> tuple[list[Fold], pd.DataFrame]:
    """The folds by the rules of `Fit.kfold`, and a table of where each observation went."""
    index = whole.unit_index
    kind = _kind(K, folds, group)
    table_counts = observation_counts(whole)
    if table_counts is not None and kind in ("random", "stratified"):
        shares = _random_count_folds(table_counts, _strata(whole, group), K, rng)
        made = [Fold(np.flatnonzero(share), share[share > 0], share[share > 0]) for share in shares.T]
        places = pd.DataFrame(shares, index, [f"in_fold{k + 1}" for k in range(len(made))])
        return made, places.assign(count=table_counts)

    counts = np.ones(len(index), int) if table_counts is None else table_counts
    fold_numbers = assign_folds(whole, K, folds, group, rng)
    if kind == "loo":
        made = leave_one_out(np.arange(len(index)), counts)
    else:
        made = [
            Fold(rows, counts[rows], counts[rows]) for rows in _members(fold_numbers) if counts[rows].any()
        ]
    places = pd.DataFrame({"fold": fold_numbers + 1}, index)
    if table_counts is not None:
        places["count"] = counts
    return made, places


def joint_sets(
    whole: Prediction, places: pd.DataFrame, folds: Any, group: Any, joint: Any
) -> JointSets | None:
    """The sets that `joint` asks for, given where each observation went; None to score single observations."""
    choose("joint", joint, (None, False, True, "obs", "group", "fold"))
    if joint is None:
        by_group = group is not None and (folds is None or (isinstance(folds, str) and folds == "grouped"))
        joint = "group" if by_group else "obs"
    if joint in (False, "obs"):
        return None
    if joint == "group" and group is None:
        raise ArgumentError("joint='group' needs group=, the column whose levels are scored whole.")
    if "fold" not in places or ("count" in places and isinstance(folds, str) and folds == "loo"):
        raise ArgumentError(
            "These folds divide the rows of a table of counts. Use joint=False, or folds by group."
        )

    fold_numbers = places["fold"].to_numpy()
    if joint == "group":
        labels = observation_labels(whole, group, "group")
        name = group if isinstance(group, str) else "group"
    else:
        labels = pd.Categorical(fold_numbers)
        name = "fold"
    sets = sets_of(whole, labels, name)
    fold_of_set = fold_numbers[sets.table["first"]]
    if (fold_of_set[sets.codes] != fold_numbers).any():
        raise ArgumentError("joint='group' needs each group whole in one fold. Use folds='grouped'.")
    sets.table.insert(0, "fold", fold_of_set)
    return sets


def sets_of(whole: Prediction, labels: pd.Categorical, name: str) -> JointSets:
    """A set for each of the observations' labels."""
    codes = labels.codes.astype(int)
    first = np.unique(codes, return_index=True)[1]
    sizes = np.bincount(codes, observation_counts(whole)).astype(int)
    columns = {"observations": sizes, "first": first}
    return JointSets(codes, pd.DataFrame(columns, label_index(labels.categories.tolist(), name)))


def sets_by_group(whole: Prediction, group: Any) -> JointSets:
    """A set for each level of a column, or of a label for each observation."""
    name = group if isinstance(group, str) else "group"
    sets = sets_of(whole, observation_labels(whole, group, "group"), name)
    if len(sets.table) < 2:
        raise ArgumentError("All observations are in one group, which leaves none to fit. Give two or more.")
    return sets


def without_whole(whole: Prediction, observations: np.ndarray) -> Fold:
    """The fold that lacks these observations, with all of their counts."""
    counts = observation_counts(whole)
    removed = np.ones(len(observations), int) if counts is None else counts[observations]
    return Fold(observations, removed, removed)


def _members(codes: np.ndarray) -> list[np.ndarray]:
    """For each code in rising order, the positions that have it."""
    return list(pd.Series(codes).groupby(codes).indices.values())


def _kind(K: Any, folds: Any, group: Any) -> str:
    """One of the named kinds of folds, "levels" for one a level, or "given"."""
    if folds is None:
        if group is None:
            return "random"
        return "levels" if K is None else "grouped"
    if not isinstance(folds, str):
        return "given"
    choose("kind of folds", folds, ("random", "stratified", "grouped", "loo"))
    if (group is None) == (folds in ("stratified", "grouped")):
        raise ArgumentError("folds='stratified' and 'grouped' need group=, and other folds take none.")
    if folds == "loo" and K is not None:
        raise ArgumentError("folds='loo' makes a fold of each observation. Leave K out.")
    return folds


def _strata(whole: Prediction, group: Any) -> np.ndarray:
    """Each observation's level of `group`, from 0. Without a group, all are in one."""
    if group is None:
        return np.zeros(len(whole.unit_index), int)
    return observation_labels(whole, group, "group").codes.astype(int)


def assign_folds(whole: Prediction, K: Any, folds: Any, group: Any, rng: np.random.Generator) -> np.ndarray:
    """Each observation's fold, from 0, where rows stay whole."""
    kind = _kind(K, folds, group)
    if kind == "levels":
        fold_numbers = _strata(whole, group)
    elif kind == "grouped":
        levels = _strata(whole, group)
        fold_numbers = _random_folds(np.zeros(levels.max() + 1), K, rng)[levels]
    elif kind == "loo":
        fold_numbers = np.arange(len(whole.unit_index))
    elif kind == "given":
        fold_numbers = observation_labels(whole, folds, "folds").codes.astype(int)
        if group is not None or K not in (None, fold_numbers.max() + 1):
            raise ArgumentError(
                "folds lists each observation's fold already. Leave K and group out, or to score whole groups, "
                "add joint='group'."
            )
    else:
        fold_numbers = _random_folds(_strata(whole, group), K, rng)
    if not fold_numbers.any():
        raise ArgumentError("All observations fall in one fold, which leaves none to fit. Give two or more.")
    return fold_numbers


def _random_folds(strata: np.ndarray, K: Any, rng: np.random.Generator) -> np.ndarray:
    """Fold numbers from shuffling within each stratum, and dealing to the folds in turn."""
    K = whole_number("K", DEFAULT_K if K is None else K, 2, len(strata))
    shuffled = np.lexsort([rng.random(len(strata)), strata])
    fold_numbers = np.empty(len(strata), int)
    fold_numbers[shuffled] = np.arange(len(strata)) % K
    return fold_numbers


def _random_count_folds(
    counts: np.ndarray, strata: np.ndarray, K: Any, rng: np.random.Generator
) -> np.ndarray:
    """Rows x folds: what `_random_folds` would make of the rows that the counts stand for, without making them."""
    most = min(int(counts.sum()), max(len(counts), _MOST_FOLDS))
    K = whole_number("K", DEFAULT_K if K is None else K, 2, most)
    shares = np.zeros((len(counts), K), np.int64)
    dealt = 0
    for rows in _members(strata):
        left = counts[rows]
        total = int(left.sum())
        if total >= _MOST_HYPERGEOMETRIC:
            shares[rows] = rng.multinomial(left, np.full(K, 1 / K))
            continue
        for k in range(min(K, total)):
            fold_size = total // K + (k < total % K)
            drawn = rng.multivariate_hypergeometric(left, fold_size)
            shares[rows, (dealt + k) % K] = drawn
            left = left - drawn
        dealt += total
    return shares


def observation_labels(whole: Prediction, given: Any, argument: str) -> pd.Categorical:
    """One label an observation, from a column's name, or from a label for each row or observation."""
    values = given
    if isinstance(given, str):
        # With subset(), a response has rows of its own.
        all_rows = len(whole.frame) == len(whole.model.rows)
        values = column(whole.model.all_columns() if all_rows else whole.frame, given)
    count = len(whole.unit_index)
    if not pd.api.types.is_list_like(values) or np.shape(values) not in ((count,), (len(whole.units),)):
        raise ArgumentError(
            f"{argument} needs one value for each of the {count} observations that the model uses."
        )
    if isinstance(values, pd.Series) and values.index.is_unique:
        index = whole.unit_index if len(values) == count else whole.frame.index
        if index.is_unique and index.isin(values.index).all():
            values = values.loc[index]
    labels = pd.Categorical(values).remove_unused_categories()
    if labels.isna().any():
        raise ArgumentError(f"{argument} has missing values. Give every observation one.")
    if len(labels) == count:
        return labels
    units = whole.units.astype(int)
    first_rows = np.unique(units, return_index=True)[1]
    if (labels.codes[first_rows][units] != labels.codes).any():
        raise ArgumentError(f"{argument} must be the same in all rows of one {whole.unit_index.name!r}.")
    return labels[first_rows]
