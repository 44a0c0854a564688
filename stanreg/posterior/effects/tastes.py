"""Each person's coefficients in a choice model: all that the model's utilities hold about that person."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.core.errors import FormulaError
from stanreg.core.indexes import evenly_spaced
from stanreg.design.matrix import Design
from stanreg.formula.algebra import Terms, expand
from stanreg.formula.nodes import Binary, Literal, Name, Node, deparse, variables
from stanreg.model.checked import CheckedModel
from stanreg.model.tastes.response import Multiplied, TasteResponse
from stanreg.posterior.effects.people import Choosers, GroupTastes, People, require_choices
from stanreg.posterior.utilities import UtilityColumns, combination
from stanreg.terms.base import sort_terms
from stanreg.terms.group import Group
from stanreg.terms.offset import Offset
from stanreg.terms.population import Population
from stanreg.terms.predictor import Predictor
from stanreg.terms.scope import Request, Rows
from stanreg.terms.traits import column_lengths

#: Beside the rows that tell the columns apart, this many more check that a trait only rescales a column.
_CHECKED_ROWS = 20
#: People whose traits are tried on those rows at once, which bounds the memory.
_PEOPLE_AT_ONCE = 200


@dataclass(frozen=True)
class _Effect:
    """Draws, as people x draws or one row for all, and what one unit of them adds to each coefficient."""

    draws: Callable[[], np.ndarray]
    weights: dict[str, float]


class Tastes:
    """One utility's coefficients, for each of some people or else for a person with average tastes.

    A person's coefficient holds their own effects, those of the groups that they belong to, and the
    interactions with their traits. A trait that is not fixed for them is averaged over, and keeps its own slope.
    """

    def __init__(self, predictor: Predictor, draws: Draws, people: People | None, choosers: Choosers) -> None:
        self.draws = draws
        self._choosers = choosers
        self.frame = predictor.scope.rows.frame
        groups = predictor.terms_of(Group)
        self.columns = UtilityColumns(
            predictor, [group for group in groups if people and people.includes(group)]
        )
        self.keys = pd.DataFrame({people.name: list(people.labels)}) if people else pd.DataFrame(index=[0])
        self.group_tastes = GroupTastes(people, draws, self.frame) if people else None
        population = predictor.population
        self._effects = [
            _Effect(partial(draws.take, [name]), {coef: 1.0})
            for coef, name in zip(population.coefs, population.slopes.names, strict=True)
        ]
        #: For each interaction with a trait, people x coefficients: what one unit of it adds to theirs.
        self.interactions: dict[str, pd.DataFrame] = {}
        if people:
            for group in self.columns.groups:
                self._effects += self._group_effects(group)
            for group in groups:
                self._effects += self._effects_by_alternative(group, people)
            self.interactions = self._interactions(people)
        self.coefs = [coef for coef in self.columns.coefs if coef not in self.interactions]
        #: For each coefficient, the mean that one unit of each interaction adds to it, as people x 1.
        self.averaged = self._averaged()

    def _group_effects(self, group: Group) -> list[_Effect]:
        assert self.group_tastes
        effects = partial(self.group_tastes.of, group)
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
            if people.simulated and self.group_tastes:
                return self.group_tastes.simulated(group, group.places[0], level=row)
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

    def _read(self, coef: str, traits: frozenset[str]) -> frozenset[str]:
        """Those of the traits that a coefficient's column reads."""
        return traits.intersection(name for factor in self.columns.terms[coef] for name in variables(factor))

    def _restated(
        self, coefs: Sequence[str], traits: frozenset[str], leads: np.ndarray
    ) -> dict[str, pd.DataFrame]:
        """The columns that, at one row's traits, are a combination of those without them, as `hours:income` is.

        Each has its weights, as leads x columns.
        """
        personal = [coef for coef in coefs if self._read(coef, traits)]
        plain = [coef for coef in coefs if coef not in personal]
        if not (personal and plain):
            return {}
        rows = self._telling_rows()
        basis = self.columns.differences[plain].to_numpy()[rows]
        parts: dict[str, list[Any]] = {coef: [] for coef in personal}
        for start in range(0, len(leads), _PEOPLE_AT_ONCE):
            differences = self._differences_for(leads[start : start + _PEOPLE_AT_ONCE], rows, traits)
            for coef in personal:
                parts[coef].append(combination(basis, differences[coef].to_numpy().reshape(-1, len(rows)).T))
        restated = {}
        for coef, chunks in parts.items():
            if all(chunk is not None for chunk in chunks):
                weights = pd.DataFrame(np.hstack(chunks).T, columns=plain)
                restated[coef] = weights.loc[:, weights.any()]
        return restated

    def _interactions(self, people: People) -> dict[str, pd.DataFrame]:
        restated = self._restated(self.columns.coefs, people.traits, people.leads)
        return {coef: weights + people.unknown() for coef, weights in restated.items()}

    def _averaged(self) -> dict[str, dict[str, np.ndarray]]:
        """Each is averaged over the traits that it does not read: `hours:income` over age, `hours` over both."""
        choosers = self._choosers
        read = {coef: self._read(coef, choosers.loose) for coef in self.coefs}
        loose = frozenset().union(*read.values())
        averaged: dict[str, dict[str, np.ndarray]] = {}
        for own in dict.fromkeys(read.values()):
            if not (others := loose - own):
                continue
            situations = self.frame.iloc[choosers.leads]
            settings = situations.groupby(sorted(others), observed=True, dropna=False).ngroup().to_numpy()
            distinct = choosers.leads[np.unique(settings, return_index=True)[1]]
            for interaction, weights in self._restated(self.coefs, others, distinct).items():
                for coef in weights:
                    if read[coef] == own:
                        mean = choosers.mean(weights[[coef]].to_numpy()[settings])
                        averaged.setdefault(coef, {})[interaction] = mean
        return averaged

    def _without_traits(self, coef: str) -> np.ndarray:
        total = np.zeros((len(self.keys), len(self.draws)))
        for effect in self._effects:
            if coef in effect.weights:
                total += effect.weights[coef] * effect.draws()
        return total

    def _with_own_traits(self, coef: str) -> np.ndarray:
        total = self._without_traits(coef)
        for interaction, weights in self.interactions.items():
            if coef in weights:
                total += weights[[coef]].to_numpy() * self._without_traits(interaction)
        return total

    def __getitem__(self, coef: str) -> np.ndarray:
        """People x draws."""
        total = self._with_own_traits(coef)
        for interaction, mean in self.averaged.get(coef, {}).items():
            total += mean * self._with_own_traits(interaction)
        return total


def _terms(predictor: Predictor) -> Iterator[tuple[tuple[Node, ...], list[str]]]:
    """Each term that multiplies a coefficient, with the columns that it reads."""
    for kind, own in sort_terms(predictor.formula).items():
        yield from ((factors, kind.columns(factors)) for factors in own.terms if kind is not Group)
    for group in predictor.terms_of(Group):
        for factors in expand(group.bar.effects).terms:
            yield factors, [name for factor in factors for name in variables(factor)]


class Utility:
    """All coefficients of one utility at a scale of 1: those that add up, and those of known sign that multiply.

    In willingness-to-pay space they are in money, and the price's is -1.
    """

    def __init__(
        self, predictor: Predictor, draws: Draws, people: People | None, choosers: Choosers,
        multiplied: Sequence[Multiplied] = (), price: Multiplied | None = None,
    ) -> None:  # fmt: skip
        self._predictor = predictor
        self._linear = linear = Tastes(predictor, draws, people, choosers)
        self.choosers = choosers
        self._multiplied = {taste.coef: taste for taste in multiplied}
        self._price = price
        self.people = people
        self.keys = linear.keys
        self.frame = linear.frame
        #: For each row, the first of its situation.
        self.firsts = linear.columns.firsts
        self.terms = {taste.coef: (taste.factor,) for taste in multiplied} | linear.columns.terms
        #: The coefficients that each person has, and those that the population has.
        self.coefs = self._as_written([*self._multiplied, *linear.coefs])
        self.population_coefs = [*self._multiplied, *predictor.population.coefs]

    def _as_written(self, coefs: list[str]) -> list[str]:
        """In the order of the user's formula."""
        if not self._multiplied:
            return coefs
        written = self._predictor.scope.response.written.terms
        places = {factors: place for place, factors in enumerate(written)}
        return sorted(coefs, key=lambda coef: places.get(self.terms[coef], len(places)))

    def columns(self) -> pd.DataFrame:
        """Each coefficient's column, on the model's rows."""
        rows = self._predictor.scope.rows
        columns = self._linear.columns.values(rows)
        for coef, taste in self._multiplied.items():
            columns[coef] = taste.column(rows)[:, 0]
        return columns

    def special_terms(self) -> list[str]:
        """The terms that have no plain coefficients, such as smooths."""
        by_kind = sort_terms(self._predictor.formula)
        special = (own.terms for kind, own in by_kind.items() if kind not in (Population, Group, Offset))
        return [":".join(map(deparse, factors)) for terms in special for factors in terms]

    def other_way(self, coef: str) -> tuple[Node, ...]:
        """A term through which a coefficient's column acts besides; empty if the coefficient is its whole effect."""
        term = self.terms[coef]
        if taste := self._multiplied.get(coef):
            traits = sort_terms(taste.log.formula)[Population].terms if taste.log else ()
            if self.people:
                traits = tuple(
                    one for one in traits if not self.people.traits.issuperset(Population.columns(one))
                )
            return (*term, *traits[0]) if traits and taste is not self._price else ()
        linear = self._linear
        columns = {name for factor in term for name in variables(factor)}
        absorbed = {self.terms[name] for name in linear.interactions} - {
            self.terms[name] for name in linear.coefs
        }
        for factors, read in _terms(self._predictor):
            if columns.intersection(read) and factors != term and factors not in absorbed:
                return factors
        return term if list(self.terms.values()).count(term) > 1 else ()

    def averaged_terms(self) -> list[tuple[Node, ...]]:
        """The interactions whose mean is part of another coefficient."""
        terms = [self.terms[name] for means in self._linear.averaged.values() for name in means]
        for taste in self._multiplied.values():
            if taste.log:
                terms += sort_terms(taste.log.formula)[Population].terms
        return terms

    def _mean_columns(self, design: Design) -> np.ndarray:
        """People x the columns of a design of traits."""
        situations = Rows(self.frame.iloc[self.choosers.leads])
        return self.choosers.mean(situations.matrix(design))

    def _signed(self, taste: Multiplied) -> np.ndarray:
        """People x draws. The logarithm is averaged over any trait that is not fixed for them."""
        draws = self._linear.draws
        people = self.people
        log = np.zeros((len(self.keys), len(draws)))
        if taste.log and taste.log.population.coefs:
            population = taste.log.population
            traits = self._mean_columns(population.design)
            log += traits[:, population.places] @ draws.take(population.slopes.names)
        if taste.log and people and self._linear.group_tastes:
            for group in filter(people.includes, taste.log.terms_of(Group)):
                # Someone without rows has no traits, but still has an intercept.
                is_intercept = np.less(group.design.assign, 0)
                columns = np.where(is_intercept, 1.0, self._mean_columns(group.design))
                for column, place in zip(columns.T, group.places, strict=True):
                    log += column[:, None] * self._linear.group_tastes.of(group, place)
        return draws[taste.name] * np.exp(log)

    def __getitem__(self, coef: str) -> np.ndarray:
        """People x draws."""
        taste = self._multiplied.get(coef)
        if taste is None:
            return self._linear[coef]
        if taste is self._price:
            return np.full((len(self.keys), len(self._linear.draws)), -1.0)
        return self._signed(taste)

    def part_worth(self, coef: str) -> np.ndarray:
        """A coefficient in units of utility, as people x draws."""
        return -self._signed(self._price) * self[coef] if self._price else self[coef]


def utilities_of(model: CheckedModel, draws: Draws, people: People | None) -> dict[str, Utility]:
    """The model's utility, or that of each latent class, by the name of its parameter."""
    require_choices(model)
    response = model.responses[0]
    choosers = Choosers(model, people)
    if isinstance(response, TasteResponse):
        return {"mu": Utility(response.linear, draws, people, choosers, response.multiplied, response.price)}
    if response.nlpars:
        raise FormulaError(
            "A non-linear utility has no one coefficient for each attribute; fixef() and coef() give its parameters. "
            "For tastes of known sign or for willingness-to-pay space, write the ordinary formula, with "
            "choice(..., signs=) or choice(..., price=)."
        )
    predictors = {name: one for name, one in response.predictors.items() if one.scope.dpar.main}
    return {name: Utility(predictor, draws, people, choosers) for name, predictor in predictors.items()}
