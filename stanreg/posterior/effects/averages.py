"""Predictions and contrasts for each row, or averaged over rows within each draw."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, DataError, suggestion, warn
from stanreg.design.levels import Levels
from stanreg.design.table import column
from stanreg.model.checked import CheckedModel
from stanreg.posterior.effects.estimates import Estimates, Reducer, renamed
from stanreg.posterior.effects.group_effects import GroupEffects
from stanreg.posterior.effects.situations import Situations
from stanreg.posterior.population.integral import Population, integrated
from stanreg.posterior.prediction import Chunk
from stanreg.posterior.quantities import Quantity


@dataclass(frozen=True)
class Estimand:
    """What is estimated: `finish(*parts)`. The parts are averaged first, so a ratio is a ratio of means."""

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

    def integrated(self, population: Population) -> "Estimand":
        """The same function of the parts' means over the population of groups."""
        if not population.terms:
            return self
        stacked = replace(self.quantity, compute=lambda chunk: np.stack(self.parts(chunk)))
        means = integrated(stacked, population)
        return Estimand(means, lambda chunk: list(means.compute(chunk)), self.finish)


def seeded(options: dict[str, Any]) -> dict[str, Any]:
    """The options with a seed, so that several predictions share their draws and effects of new levels."""
    seed = options.get("seed")
    return options | {"seed": int(np.random.default_rng().integers(2**62)) if seed is None else seed}


def alongside(quantity: Quantity) -> Callable[[Chunk], np.ndarray]:
    """A function that computes the quantity on a chunk of another prediction with as many rows and draws."""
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


def rows_to_average(model: CheckedModel, newdata: Any, by: Sequence[str] | None, wts: Any) -> pd.DataFrame:
    """`newdata`, or the model's rows with any other column of its data that `by` or `wts` names."""
    if newdata is not None:
        return model.keyed(newdata)
    frame, named = model.rows.frame, [*(by or ()), *([wts] if isinstance(wts, str) else [])]
    if not (others := [name for name in named if name not in frame]):
        return frame
    whole = model.all_columns()
    for name in others:
        if name not in whole:
            raise DataError(
                f"The fit has no column {name!r}. {suggestion(name, whole.columns)} A saved fit keeps only the "
                "columns that its model uses; for another, pass the whole table as newdata."
            )
    return frame.assign(**{name: column(whole, name).array for name in others})


def _keys(estimand: Estimand, keys: pd.DataFrame, front: bool) -> pd.DataFrame:
    """A row for each key and each label of the estimand's axis. A key gets a `_` where its name is taken."""
    axis = estimand.quantity.axis
    count = 1 if axis is None else len(axis)
    places = np.arange(len(keys)).repeat(count)
    own = pd.DataFrame(index=range(len(places))) if front else pd.DataFrame({"rowid": places})
    if axis is not None:
        for name in axis.names:
            own[name] = axis.get_level_values(name)[np.tile(np.arange(count), len(keys))]
    keys = renamed(keys.iloc[places].reset_index(drop=True), [*own, "term", "contrast", "changed"])
    return pd.concat([keys, own] if front else [own, keys], axis=1)


def by_row(estimand: Estimand, frame: pd.DataFrame) -> Estimates:
    """An estimate for each row, beside its data. `rowid` is its position."""
    prediction, width = estimand.quantity.prediction, math.prod(estimand.lead)
    count = len(prediction.draws)

    def blocks(reduce: Reducer) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        def reduced(chunk: Chunk) -> np.ndarray:
            values = np.broadcast_to(estimand.finish(*estimand.parts(chunk)), (width, len(chunk.rows), count))
            return reduce(values.reshape(-1, count))

        for rows, values in prediction.map(reduced):
            yield (rows * width + np.arange(width)[:, None]).ravel(), values

    return Estimates(_keys(estimand, frame, front=False), blocks, count, trailing=frame.shape[1])


def _groups(frame: pd.DataFrame, by: Sequence[str]) -> tuple[np.ndarray, pd.DataFrame]:
    """Each row's group, or -1 where a value is missing, and the groups' values in the order of their levels."""
    codes = [Levels.learn(column(frame, name)).codes(frame[name]) for name in by]
    stacked = np.array([np.zeros(len(frame), int), *codes])
    known = np.flatnonzero((stacked >= 0).all(axis=0))
    _, first, inverse = np.unique(stacked[:, known], axis=1, return_index=True, return_inverse=True)
    groups = np.full(len(frame), -1)
    groups[known] = inverse.ravel()
    return groups, frame.iloc[known[first]][list(by)]


def population_of(
    groups: GroupEffects, frame: pd.DataFrame, by: Sequence[str] | None, weights: np.ndarray
) -> Population:
    """The effects to integrate for these averages, with no rule chosen yet."""
    terms = groups.integrated_terms
    if by is None or not terms:
        return Population(terms, groups.outcome)
    averages = _groups(frame, [name for name in by if name in frame])[0]
    counted = (averages >= 0) & (weights[0] > 0)
    totals = np.bincount(averages[counted], weights[0, counted])
    squares = np.bincount(averages[counted], np.square(weights[0, counted]))
    # Unequal weights leave fewer rows in effect.
    sizes = np.square(totals[totals > 0]) / squares[totals > 0]
    return Population(terms, groups.outcome, float(sizes.min(initial=len(frame))), averages)


def averaged(
    estimand: Estimand,
    frame: pd.DataFrame,
    by: Sequence[str],
    weights: np.ndarray,
    situations: Situations | None = None,
    unknown: np.ndarray | None = None,
) -> Estimates:
    """Each group's weighted mean. Only the groups' running sums are ever held.

    `weights` are responses x rows. With `situations`, the means are over choice situations, in which an
    alternative that is not on offer counts as zero. A mean is missing if it has a row of the mask `unknown`.
    """
    from scipy.sparse import csr_array

    prediction, (groups, keys) = estimand.quantity.prediction, _groups(frame, by)
    count, grouped = len(prediction.draws), (groups >= 0) & ~np.isnan(weights).any(axis=0)
    spoiled = np.isin(np.arange(len(keys)), [] if unknown is None else groups[unknown])
    axis = estimand.quantity.axis
    if len(weights) == 1:
        weights = weights[0]
    elif isinstance(axis, pd.MultiIndex):  # Each category has the weights of its response.
        weights = weights[axis.codes[0]]

    def add_up(chunk: Chunk) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows, width = chunk.rows, math.prod(estimand.lead)
        parts = [np.broadcast_to(part, (width, len(rows), count)) for part in estimand.parts(chunk)]
        known = np.any([~np.isnan(part[..., 0]) for part in parts], axis=(0, 1))
        known[~known] = np.any([~np.isnan(part[:, ~known]) for part in parts], axis=(0, 1, 3))
        used = np.flatnonzero(grouped[rows] & known)
        present, places = np.unique(groups[rows[used]], return_inverse=True)
        sums = np.empty((len(present), len(parts), width, count))
        for k, own in enumerate(np.broadcast_to(weights[..., rows[used]], (width, len(used)))):
            if k == 0 or weights.ndim > 1:
                members = csr_array((own, (places, used)), (len(present), len(rows)))
                members.eliminate_zeros()
            for j, part in enumerate(parts):
                sums[:, j, k] = members @ part[k]
        return present, sums, rows[used]

    totals, counted = None, np.zeros(len(frame), bool)
    for _, (present, sums, used) in prediction.map(add_up):
        totals = np.zeros((len(keys), *sums.shape[1:])) if totals is None else totals
        totals[present] += sums
        counted[used] = True
    # A row of no weight, such as one without trials, is not missed.
    left_out = int((~counted & (np.atleast_2d(weights) != 0).any(axis=0)).sum())
    weights = np.where(counted, weights, 0)
    if totals is None or not weights.any():
        raise DataError("There is nothing to average: every row has a missing value or a weight of zero.")
    if left_out:
        warn(f"The averages leave out {left_out:,} of {len(frame):,} rows, which have missing values.")
    traits = [name for name in by if situations and name != situations.alternative]
    if situations and not any(situations.is_attribute(name, frame) for name in traits):
        groups, weights = _groups(frame, traits)[0], situations.spread(weights, counted, frame)
        places = _groups(keys, traits)[0]
    else:
        places = np.arange(len(keys))
    masses = np.apply_along_axis(lambda w: np.bincount(groups[counted], w[counted], len(keys)), -1, weights)
    masses = masses[..., places]
    # A cell of a table with no cases stands for no rows, and so for no group.
    kept = np.atleast_2d(masses).any(axis=0) | ~np.isin(places, groups[counted])
    with np.errstate(all="ignore"):
        means = np.moveaxis(totals[kept], 0, -2) / masses[..., kept, None]
        values = np.asarray(estimand.finish(*(means if estimand.lead else means[:, 0])))
    values = np.moveaxis(values, -2, 0).reshape(-1, count)
    estimates = Estimates.held(_keys(estimand, keys[kept], front=True), values)
    return estimates.without(spoiled[kept].repeat(math.prod(estimand.lead)))
