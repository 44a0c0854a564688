"""Willingness to pay: each coefficient of a choice model in units of its price."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.core.errors import ArgumentError, FormulaError, choose, suggestion, warn
from stanreg.formula.algebra import expand
from stanreg.formula.nodes import Name, Node, deparse, variables
from stanreg.model.checked import CheckedModel
from stanreg.posterior.effects.estimates import Estimates, Presentation
from stanreg.posterior.effects.markets import require_choices
from stanreg.posterior.membership import membership
from stanreg.posterior.prediction import Prediction
from stanreg.posterior.summaries import interval_summariser
from stanreg.terms.base import sort_terms
from stanreg.terms.group import Group
from stanreg.terms.population import Population
from stanreg.terms.predictor import Predictor


def _terms(predictor: Predictor) -> Iterator[tuple[tuple[Node, ...], list[str]]]:
    """Each term that multiplies a coefficient, with the columns that it reads."""
    for kind, own in sort_terms(predictor.formula).items():
        yield from ((factors, kind.columns(factors)) for factors in own.terms if kind is not Group)
    for group in predictor.terms_of(Group):
        for factors in expand(group.bar.effects).terms:
            yield factors, [name for factor in factors for name in variables(factor)]


def _price_coefficient(predictor: Predictor, price: Any) -> str:
    """The coefficient of a price, given as its column or by its own name, if it is the price's whole effect."""
    population = predictor.population
    terms = sort_terms(predictor.formula)[Population].terms
    pairs = zip(population.coefs, population.places, strict=True)
    owners = {coef: terms[population.design.assign[k]] for coef, k in pairs}
    found = [coef for coef, factors in owners.items() if price == coef or factors == (Name(price),)]
    if not found:
        raise ArgumentError(f"price={price!r} is not a coefficient. {suggestion(price, population.coefs)}")
    own = owners[found[0]]
    columns = {name for factor in own for name in variables(factor)}
    others = [factors for factors, read in _terms(predictor) if factors != own and columns.intersection(read)]
    if others or list(owners.values()).count(own) > 1:
        raise FormulaError(
            f"{price!r} acts through {':'.join(map(deparse, [*others, own][0]))}, so no one coefficient is the "
            "utility of money. Take the ratios that you mean from fixef(summary=False)."
        )
    return found[0]


def _grouping(model: CheckedModel, by: Any) -> str | None:
    """The grouping factor whose levels are asked for."""
    if by is None or by is False:
        return None
    tastes = [one for one in model.terms_of(Group) if one.varying.formula.terms]
    names = list(dict.fromkeys(one.grouping.name for one in tastes))
    if not names:
        raise ArgumentError(
            "by= needs a group-level taste, such as (0 + x | person). Add one, or leave by out."
        )
    if by is True and len(names) == 1:
        return names[0]
    choose("by", by, names)
    return str(by)


class _Tastes:
    """One predictor's coefficients, for the population or for each level of a grouping factor."""

    def __init__(self, predictor: Predictor, draws: Draws, grouping: str | None) -> None:
        population, self.draws = predictor.population, draws
        groups = [one for one in predictor.terms_of(Group) if one.grouping.name == grouping]
        self.shared = dict(zip(population.coefs, population.slopes.names, strict=True))
        self.varying = {
            coef: one.block.names_of(place)
            for one in groups
            for coef, place in zip(one.varying.names, one.places, strict=True)
        }
        self.keys = (
            pd.DataFrame({grouping: list(groups[0].grouping.labels)}) if groups else pd.DataFrame(index=[0])
        )

    def __getitem__(self, coef: str) -> np.ndarray:
        """Levels x draws."""
        total = np.zeros((len(self.keys), len(self.draws)))
        total += self.draws[self.shared[coef]] if coef in self.shared else 0
        return total + (self.draws.take(self.varying[coef]) if coef in self.varying else 0)


def _ratios(
    predictor: Predictor, draws: Draws, price: Any, grouping: str | None, tail: float
) -> Iterator[Estimates]:
    coefficient, tastes = _price_coefficient(predictor, price), _Tastes(predictor, draws, grouping)
    money = -tastes[coefficient]
    if not (goods := [coef for coef in tastes.shared | tastes.varying if coef != coefficient]):
        raise FormulaError(
            "The model has no coefficient besides that of the price, so there is nothing to pay for."
        )
    if unsure := int(((money <= 0).mean(axis=1) > tail).sum()):
        who = f" for {unsure:,} of {len(money):,} levels of {grouping!r}" if len(money) > 1 else ""
        warn(
            f"The coefficient of {price!r} is not clearly below zero{who}, so a ratio to it is unstable and may have "
            "either sign. A model in willingness-to-pay space avoids the ratio; see the manual's page on choices."
        )
    for coef in goods:
        yield Estimates.held(tastes.keys, tastes[coef] / money).labelled({"term": coef})


def _by_membership(model: CheckedModel, draws: Draws, ratios: list[list[Estimates]]) -> Iterator[Estimates]:
    """Each person's mean of the latent classes' ratios, by the chance of being in each class."""
    classes = [
        {one.keys["term"].item(): one.reduced(np.asarray, len(draws))[0] for one in own} for own in ratios
    ]
    prediction = Prediction(model, draws)
    chances, people = membership(prediction, log=False).array(), prediction.unit_index.to_frame(index=False)
    for term in dict.fromkeys(term for own in classes for term in own):
        values = np.array([own.get(term, np.zeros(len(draws))) for own in classes])
        yield Estimates.held(people, np.einsum("spk,ks->ps", chances, values)).labelled({"term": term})


def willingness_to_pay(
    model: CheckedModel, draws: Draws, price: Any, by: Any, conf_level: float, summary: bool
) -> Any:
    """Minus each coefficient over that of the price, draw by draw. Each latent class has its own."""
    require_choices(model)
    response = model.responses[0]
    if response.nlpars:
        raise FormulaError(
            "A non-linear utility has no one price coefficient. In willingness-to-pay space, fixef() and coef() "
            "already give the willingness to pay."
        )
    if not isinstance(price, str):
        raise ArgumentError(f"price is the name of the price's column, such as 'cost', not {price!r}.")
    present = Presentation(interval_summariser(conf_level, robust=True, argument="conf_level"), summary)
    by_class = bool(model.cluster) and not model.terms_of(Group) and by in (True, model.cluster)
    grouping, tail = None if by_class else _grouping(model, by), (1 - conf_level) / 2
    utilities = {name: one for name, one in response.predictors.items() if one.scope.dpar.main}
    ratios = {name: list(_ratios(one, draws, price, grouping, tail)) for name, one in utilities.items()}
    parts = (
        one.labelled({"dpar": name} if len(ratios) > 1 else {}) for name in ratios for one in ratios[name]
    )
    found = present(_by_membership(model, draws, list(ratios.values())) if by_class else parts)
    return found.drop(columns="pd") if summary else found
