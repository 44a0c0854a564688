"""The people whose tastes are asked for: those of the sample, or a crowd that stands for their population."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.core.errors import FamilyError, choose
from stanreg.design.levels import Levels
from stanreg.model.checked import CheckedModel
from stanreg.posterior.effects.weights import row_weights
from stanreg.posterior.population.rules import sobol_rule
from stanreg.terms.group import Group
from stanreg.terms.grouping import Grouping
from stanreg.terms.traits import attributes, first_rows

#: The members of a crowd. Their effects are spread evenly, which puts a quantile within about half a percentile.
CROWD = 2048


@dataclass(frozen=True)
class People:
    """The levels whose tastes are asked for."""

    name: str
    labels: Sequence[Any]
    #: The first row of each, or -1 for one without rows.
    leads: np.ndarray
    #: The columns that have one value for each of them.
    traits: frozenset[str]
    #: They have the traits of those who are labelled, but new group effects.
    simulated: bool = False

    @classmethod
    def of(cls, name: str, labels: Sequence[Any], codes: np.ndarray, frame: pd.DataFrame, unit: str) -> Self:
        """From each row's position among the labels."""
        leads = np.full(len(labels), -1)
        seen, first = np.unique(codes, return_index=True)
        leads[seen] = first
        steady = frame.groupby(codes).nunique().max() <= 1
        return cls(name, labels, leads, frozenset(steady.index[steady]) - attributes(frame, unit))

    @classmethod
    def of_grouping(cls, grouping: Grouping, frame: pd.DataFrame, unit: str) -> Self:
        if len(grouping.members) > 1:  # No row describes one member alone.
            return cls(grouping.name, grouping.labels, np.full(len(grouping), -1), frozenset())
        return cls.of(grouping.name, grouping.labels, grouping.codes(frame)[0], frame, unit)

    def includes(self, group: Group) -> bool:
        """Whether each of them has one level of a group-level term: their own, or that of their region."""
        nested = self.traits.issuperset(group.bar.group.columns()) and len(group.grouping.members) == 1
        return nested or group.grouping.name == self.name

    def unknown(self) -> np.ndarray:
        """A column to add to whatever needs their rows: NaN for those who have none, and else 0."""
        return np.where(self.leads < 0, np.nan, 0.0)[:, None]


def require_choices(model: CheckedModel) -> None:
    if not model.unit:
        raise FamilyError(
            "This needs a model of choices, with family=choice(...). For other models, use avg_slopes() or "
            "avg_predictions()."
        )


def chooser_columns(model: CheckedModel) -> list[str]:
    """The grouping columns that have one value in each situation, the one with the most levels first."""
    frame = model.rows.frame
    grouped = [name for group in model.terms_of(Group) for name in group.bar.group.level_columns()]
    names = list(dict.fromkeys([*filter(None, [model.cluster]), *grouped]))
    varying = attributes(frame[list({*names, str(model.unit)})], str(model.unit))
    return sorted((name for name in names if name not in varying), key=lambda name: -frame[name].nunique())


def _of_column(model: CheckedModel, name: str) -> People:
    frame = model.rows.frame
    if name in (model.cluster, model.unit):
        codes, labels = pd.factorize(frame[name])
        return People.of(name, labels.tolist(), codes, frame, str(model.unit))
    levels = Levels.learn(frame[name])
    return People.of(name, levels.labels, levels.codes(frame[name]), frame, str(model.unit))


def named_people(model: CheckedModel, by: Any) -> People | None:
    """Those whose own tastes are asked for: latent classes' members, a grouping factor's levels, or situations."""
    if by is None or by is False:
        return None
    require_choices(model)
    groups = model.terms_of(Group)
    groupings = {group.grouping.name: group.grouping for group in groups if group.varying.formula.terms}
    # The person of (1 | person:mode) is no grouping factor alone.
    names = list(dict.fromkeys([*filter(None, [model.cluster]), *groupings, *chooser_columns(model)]))
    options = list(dict.fromkeys([*names, str(model.unit)]))
    if by is True and (model.cluster or len(groupings or names) <= 1):
        by = options[0]
    choose("by", by, options)
    if by in groupings and by != model.cluster:
        return People.of_grouping(groupings[by], model.rows.frame, str(model.unit))
    return _of_column(model, by)


def crowd(model: CheckedModel) -> People:
    """New people, who have the traits of the sample's in proportion to their weights.

    In a model without people, each situation's chooser is one.
    """
    require_choices(model)
    sampled = _of_column(model, [*chooser_columns(model), str(model.unit)][0])
    weights = row_weights(None, model, model.responses, model.rows.frame)[0][sampled.leads]
    ends = np.cumsum(weights * (sampled.leads >= 0))
    chosen = np.searchsorted(ends, (np.arange(CROWD) + 0.5) / CROWD * ends[-1])
    labels = [sampled.labels[place] for place in chosen]
    return replace(sampled, labels=labels, leads=sampled.leads[chosen], simulated=True)


class Choosers:
    """The sample's situations, for averaging over the traits that are not fixed for those who are asked about."""

    def __init__(self, model: CheckedModel, people: People | None) -> None:
        self._frame = frame = model.rows.frame
        self._people = people
        unit = str(model.unit)
        #: The first row of each situation.
        self.leads = np.unique(first_rows(frame, unit))
        self._traits = frozenset(frame) - attributes(frame, unit)
        #: The columns that have one value in each situation, but several for one of the people.
        self.loose = self._traits - (people.traits if people else frozenset())
        chooser = [*chooser_columns(model), unit][0]
        codes = pd.factorize(frame[chooser])[0][self.leads]
        weights = row_weights(None, model, model.responses, frame)[0][self.leads]
        # A person counts once, however many choices they made.
        self._weights = weights / np.bincount(codes)[codes]

    def mean(self, values: np.ndarray) -> np.ndarray:
        """From situations x columns, each person's means; or one row of everyone's."""
        people = self._people
        overall = np.average(values, axis=0, weights=self._weights)
        if people is None:
            return overall[None]
        if people.name not in self._traits:  # No situation is one level's own.
            return overall + people.unknown()
        codes = pd.factorize(self._frame[people.name])[0]
        owners = codes[self.leads]
        # Someone whose choices all have no weight still has traits.
        weighed = np.bincount(owners, self._weights)[owners] > 0
        weights = np.where(weighed, self._weights, 1.0)
        sums = np.zeros((codes.max() + 1, values.shape[1]))
        np.add.at(sums, owners, weights[:, None] * values)
        own = codes[people.leads]
        return sums[own] / np.bincount(owners, weights)[own, None] + people.unknown()


class GroupTastes:
    """Some people's group-level effects, as people x draws."""

    def __init__(self, people: People, draws: Draws, frame: pd.DataFrame) -> None:
        self._people = people
        self._draws = draws
        self._frame = frame
        # The pairing of effects with traits is arbitrary, and should not change from call to call.
        self._rng = np.random.default_rng(0)
        self._normals: dict[Hashable, np.ndarray] = {}
        self._heavy_tails: dict[Hashable, np.ndarray] = {}

    def of(self, group: Group, place: int) -> np.ndarray:
        """The effects at one place of a term's block."""
        people = self._people
        if people.simulated:
            return self.simulated(group, place)
        effects = self._draws.take(group.block.names_of(place))
        if group.grouping.name == people.name:
            return effects[Levels(tuple(group.grouping.labels)).codes(list(people.labels))]
        return effects[group.grouping.codes(self._frame)[0][people.leads]] + people.unknown()

    def simulated(self, group: Group, place: int, level: int = 0) -> np.ndarray:
        """Effects from the fitted distribution. Each of a person's several levels gets its own."""
        block = group.block
        leads = self._people.leads
        if (block, level) not in self._normals:
            nodes = sobol_rule(len(leads), len(block.coefficients)).nodes
            self._normals[block, level] = self._rng.permutation(nodes)
        normals = self._normals[block, level]
        strata = group.grouping.row_strata(self._frame)[0][leads]
        effects = np.empty((len(leads), len(self._draws)))
        for stratum, roots in enumerate(block.covariance_roots(self._draws)):
            effects[strata == stratum] = normals[strata == stratum] @ roots[:, place].T
        if group.grouping.covariance is not None:
            effects *= np.sqrt(np.square(group.grouping.root).sum(axis=1).mean())
        if tails := block.tails:
            if (tails, level) not in self._heavy_tails:
                df = np.broadcast_to(self._draws[tails.df.names[0]], effects.shape)
                self._heavy_tails[tails, level] = np.sqrt(df / self._rng.chisquare(df))
            effects *= self._heavy_tails[tails, level]
        return effects
