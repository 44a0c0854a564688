"""Each person's coefficients in a choice model: all that the model's utilities hold about that person."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.core.indexes import evenly_spaced
from stanreg.design.levels import Levels
from stanreg.formula.algebra import Terms
from stanreg.formula.nodes import Binary, Literal, Name, variables
from stanreg.posterior.utilities import UtilityColumns, combination
from stanreg.terms.group import Group
from stanreg.terms.grouping import Grouping
from stanreg.terms.predictor import Predictor
from stanreg.terms.scope import Request, Rows
from stanreg.terms.traits import attributes, column_lengths

#: Beside the rows that tell the columns apart, this many more check that a trait only rescales a column.
_CHECKED_ROWS = 20
#: People whose traits are tried on those rows at once, which bounds the memory.
_PEOPLE_AT_ONCE = 200


@dataclass(frozen=True)
class People:
    """The levels whose tastes are asked for."""

    name: str
    labels: Sequence[Any]
    #: The first row of each, or -1 for one without rows.
    leads: np.ndarray
    #: The columns that have one value for each of them.
    traits: frozenset[str]

    @classmethod
    def of(
        cls, name: str, labels: Sequence[Any], codes: np.ndarray, frame: pd.DataFrame, unit: str
    ) -> "People":
        """From each row's position among the labels."""
        leads = np.full(len(labels), -1)
        seen, first = np.unique(codes, return_index=True)
        leads[seen] = first
        steady = frame.groupby(codes).nunique().max() <= 1
        return cls(name, labels, leads, frozenset(steady.index[steady]) - attributes(frame, unit))

    @classmethod
    def of_grouping(cls, grouping: Grouping, frame: pd.DataFrame, unit: str) -> "People":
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


@dataclass(frozen=True)
class _Effect:
    """Draws, as people x draws or one row for all, and what one unit of them adds to each coefficient."""

    draws: Callable[[], np.ndarray]
    weights: dict[str, float]


class Tastes:
    """One utility's coefficients, for each of some people or else for a person with average tastes.

    A person's coefficient holds their own effects, those of the groups that they belong to, and the
    interactions with their traits.
    """

    def __init__(self, predictor: Predictor, draws: Draws, people: People | None) -> None:
        self.draws = draws
        self.frame = predictor.scope.rows.frame
        groups = predictor.terms_of(Group)
        self.columns = UtilityColumns(
            predictor, [group for group in groups if people and people.includes(group)]
        )
        self.keys = pd.DataFrame({people.name: list(people.labels)}) if people else pd.DataFrame(index=[0])
        population = predictor.population
        self._effects = [
            _Effect(partial(draws.take, [name]), {coef: 1.0})
            for coef, name in zip(population.coefs, population.slopes.names, strict=True)
        ]
        #: For each interaction with a trait, people x coefficients: what one unit of it adds to theirs.
        self.interactions: dict[str, pd.DataFrame] = {}
        if people:
            for group in self.columns.groups:
                self._effects += self._group_effects(group, people)
            for group in groups:
                self._effects += self._effects_by_alternative(group, people)
            self.interactions = self._interactions(people)
        self.coefs = [coef for coef in self.columns.coefs if coef not in self.interactions]

    def _group_effects(self, group: Group, people: People) -> list[_Effect]:
        unknown = np.zeros((1, 1))
        if group.grouping.name == people.name:
            levels = Levels(tuple(group.grouping.labels)).codes(list(people.labels))
        else:
            levels = group.grouping.codes(self.frame)[0][people.leads]
            unknown = people.unknown()

        def effects(place: int) -> np.ndarray:
            return self.draws.take(group.block.names_of(place))[levels] + unknown

        pairs = zip(group.varying.names, group.places, strict=True)
        return [_Effect(partial(effects, place), self.columns.weights[name]) for name, place in pairs]

    def _effects_by_alternative(self, group: Group, people: People) -> list[_Effect]:
        """The intercepts of a term such as `(1 | person:mode)`, if the model has constants for them to add to."""
        names = group.bar.group.level_columns()
        offered = [name for name in names if name not in people.traits]
        crossed = 0 < len(offered) < len(names) and self.columns.attributes.issuperset(offered)
        if not (crossed and -1 in group.varying.assign and len(group.grouping.members) == 1):
            return []
        alternatives = self.frame.groupby(offered, observed=True).indices
        if len(alternatives) > len(self.columns.coefs) + 1:
            return []
        intercept = Terms(False, ((Binary("|", Literal(1.0), Name(group.grouping.name)),),))

        def effects(row: int) -> np.ndarray:
            offers = self.frame.iloc[people.leads].assign(
                **{name: self.frame[name].iloc[row] for name in offered}
            )
            # Someone who was never offered an alternative has a taste for it from the fitted distribution.
            request = Request(Rows(offers), self.draws, False, intercept, True, "gaussian")
            return group.bind(request, np.zeros_like)(np.arange(len(offers))) + people.unknown()

        found = []
        for rows in alternatives.values():
            marks = np.zeros(len(self.frame))
            marks[rows] = 1
            weights = self.columns.restated(marks - marks[self.columns.firsts])
            if weights is None:
                return []
            found.append(_Effect(partial(effects, rows[0]), weights))
        return found

    def _telling_rows(self) -> np.ndarray:
        """A few rows whose differences from the first of their situations tell all columns apart."""
        from scipy.linalg import qr

        differences = self.columns.differences[self.columns.coefs].to_numpy()
        pivots = qr((differences / column_lengths(differences)).T, mode="r", pivoting=True)[1]
        differing = np.flatnonzero(differences.any(axis=1))
        return np.union1d(
            pivots[: differences.shape[1]], differing[evenly_spaced(len(differing), _CHECKED_ROWS)]
        )

    def _differences_for(self, leads: np.ndarray, rows: np.ndarray, traits: frozenset[str]) -> pd.DataFrame:
        """The columns' differences on some rows, as each person in turn would meet them."""
        borrowed = {name: self.frame[name].array[leads.repeat(len(rows))] for name in traits}
        offered, first = (
            self.columns.values(Rows(self.frame.iloc[np.tile(side, len(leads))].assign(**borrowed)))
            for side in (rows, self.columns.firsts[rows])
        )
        return offered - first

    def _interactions(self, people: People) -> dict[str, pd.DataFrame]:
        """The columns that, for one person, are a combination of columns without traits, as `hours:income` is."""
        personal = []
        for coef in self.columns.coefs:
            if any(people.traits.intersection(variables(factor)) for factor in self.columns.terms[coef]):
                personal.append(coef)
        plain = [coef for coef in self.columns.coefs if coef not in personal]
        if not (personal and plain):
            return {}
        rows = self._telling_rows()
        basis = self.columns.differences[plain].to_numpy()[rows]
        parts: dict[str, list[Any]] = {coef: [] for coef in personal}
        for start in range(0, len(people.leads), _PEOPLE_AT_ONCE):
            differences = self._differences_for(
                people.leads[start : start + _PEOPLE_AT_ONCE], rows, people.traits
            )
            for coef in personal:
                parts[coef].append(combination(basis, differences[coef].to_numpy().reshape(-1, len(rows)).T))
        interactions = {}
        for coef, chunks in parts.items():
            if all(chunk is not None for chunk in chunks):
                weights = pd.DataFrame(np.hstack(chunks).T, columns=plain)
                interactions[coef] = weights.loc[:, weights.any()] + people.unknown()
        return interactions

    def _without_traits(self, coef: str) -> np.ndarray:
        total = np.zeros((len(self.keys), len(self.draws)))
        for effect in self._effects:
            if coef in effect.weights:
                total += effect.weights[coef] * effect.draws()
        return total

    def __getitem__(self, coef: str) -> np.ndarray:
        """People x draws."""
        total = self._without_traits(coef)
        for interaction, weights in self.interactions.items():
            if coef in weights:
                total += weights[[coef]].to_numpy() * self._without_traits(interaction)
        return total
