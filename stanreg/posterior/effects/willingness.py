"""Willingness to pay: each coefficient of a choice model in units of its price."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.core.errors import ArgumentError, FormulaError, choose, suggestion, warn
from stanreg.design.levels import Levels
from stanreg.formula.algebra import expand
from stanreg.formula.nodes import Name, Node, deparse, variables
from stanreg.model.checked import CheckedModel
from stanreg.posterior.effects.estimates import Estimates, Presentation
from stanreg.posterior.effects.markets import require_choices
from stanreg.posterior.effects.meaning import Meaning
from stanreg.posterior.effects.tastes import People, Tastes
from stanreg.posterior.membership import membership
from stanreg.posterior.prediction import Prediction
from stanreg.posterior.summaries import interval_summariser
from stanreg.posterior.utilities import combination
from stanreg.terms.base import sort_terms
from stanreg.terms.group import Group
from stanreg.terms.predictor import Predictor


def _terms(predictor: Predictor) -> Iterator[tuple[tuple[Node, ...], list[str]]]:
    """Each term that multiplies a coefficient, with the columns that it reads."""
    for kind, own in sort_terms(predictor.formula).items():
        yield from ((factors, kind.columns(factors)) for factors in own.terms if kind is not Group)
    for group in predictor.terms_of(Group):
        for factors in expand(group.bar.effects).terms:
            yield factors, [name for factor in factors for name in variables(factor)]


def _price_coefficient(tastes: Tastes, price: str) -> tuple[str, float]:
    """The coefficient of a price, given as its column or by its own name, and its units in one of the price."""
    columns = tastes.columns
    for coef in columns.population.coefs:
        if price == coef or columns.terms[coef] == (Name(price),):
            return coef, 1.0
    for coef in columns.population.coefs:
        read = {name for factor in columns.terms[coef] for name in variables(factor)}
        if read != {price} or tastes.frame[price].dtype.kind not in "iuf":
            continue
        prices = tastes.frame[[price]].to_numpy(float)
        factor = combination(prices - prices[columns.firsts], columns.differences[[coef]].to_numpy())
        if factor is None:
            raise FormulaError(
                f"Utility is not linear in {price!r}, so a unit of money has no one value. "
                f"price={coef!r} gives the willingness to pay in the units of that term."
            )
        return coef, factor.item()
    raise ArgumentError(
        f"price={price!r} is not a coefficient. {suggestion(price, columns.population.coefs)}"
    )


def _check_whole_effect(predictor: Predictor, tastes: Tastes, coefficient: str, price: str) -> None:
    """Refuse a price that also acts through other coefficients."""
    terms = tastes.columns.terms
    term = terms[coefficient]
    columns = {name for factor in term for name in variables(factor)}
    absorbed = {terms[coef] for coef in tastes.interactions} - {terms[coef] for coef in tastes.coefs}
    reading = [factors for factors, read in _terms(predictor) if columns.intersection(read)]
    others = [factors for factors in reading if factors != term and factors not in absorbed]
    if others or list(terms.values()).count(term) > 1:
        raise FormulaError(
            f"{price!r} acts through {':'.join(map(deparse, [*others, term][0]))}, so no one coefficient is the "
            "utility of money. If it differs only by traits of the chooser, ask for each person's, with by=. "
            "Otherwise take the ratios that you mean from fixef(summary=False)."
        )


def _people(model: CheckedModel, by: Any) -> People | None:
    """Those whose own tastes are asked for: the members of latent classes, or the levels of a grouping factor."""
    if by is None or by is False:
        return None
    frame = model.responses[0].rows.frame
    unit = str(model.unit)
    groups = model.terms_of(Group)
    groupings = {group.grouping.name: group.grouping for group in groups if group.varying.formula.terms}
    # The person of (1 | person:mode) is no grouping factor alone.
    grouped = [name for group in groups for name in group.bar.group.level_columns()]
    choosers = [name for name in grouped if frame.groupby(unit, observed=True)[name].nunique().max() == 1]
    names = list(dict.fromkeys([*filter(None, [model.cluster]), *groupings, *choosers]))
    if not names:
        raise ArgumentError(
            "by= needs a group-level taste, such as (0 + x | person). Add one, or leave by out."
        )
    if by is True and (model.cluster or len(groupings or names) == 1):
        by = names[0]
    choose("by", by, names)
    if by == model.cluster:
        codes, labels = pd.factorize(frame[by])
        return People.of(by, labels.tolist(), codes, frame, unit)
    if by in groupings:
        return People.of_grouping(groupings[by], frame, unit)
    levels = Levels.learn(frame[by])
    return People.of(by, levels.labels, levels.codes(frame[by]), frame, unit)


@dataclass(frozen=True)
class _Ratios:
    """One utility's willingness to pay for each of its `goods`."""

    tastes: Tastes
    #: People x draws: the utility of one unit of money.
    money: np.ndarray
    goods: list[str]

    def __getitem__(self, good: str) -> np.ndarray:
        """People x draws. What the utility lacks is worth nothing."""
        return self.tastes[good] / self.money


def _ratios(predictor: Predictor, draws: Draws, price: str, people: People | None, tail: float) -> _Ratios:
    tastes = Tastes(predictor, draws, people)
    coefficient, units = _price_coefficient(tastes, price)
    _check_whole_effect(predictor, tastes, coefficient, price)
    if coefficient in tastes.interactions:
        raise FormulaError(
            f"{price!r} is an interaction with a trait. Name the price's own column as price=."
        )
    money = -units * tastes[coefficient]
    if not (goods := [coef for coef in tastes.coefs if coef != coefficient]):
        raise FormulaError(
            "The model has no coefficient besides that of the price, so there is nothing to pay for."
        )
    if unsure := int(((money <= 0).mean(axis=1) > tail).sum()):
        who = f" for {unsure:,} of {len(money):,} levels of {people.name!r}" if people else ""
        warn(
            f"The coefficient of {price!r} is not clearly below zero{who}, so a ratio to it is unstable and may have "
            "either sign. A model in willingness-to-pay space avoids the ratio; see the manual's page on choices."
        )
    return _Ratios(tastes, money, goods)


def _by_membership(model: CheckedModel, draws: Draws, classes: list[_Ratios], present: Presentation) -> Any:
    """Each person's willingness to pay, which is that of their own latent class.

    The draws, and so the interval, allow for not knowing the class. The estimate is the mean over the classes.
    """
    chances = membership(Prediction(model, draws), log=False).array().T
    uniform = np.random.default_rng(0).random(chances.shape[1:])
    drawn = (np.cumsum(chances[:-1], axis=0) < uniform).sum(axis=0)
    people = classes[0].tastes.keys
    estimates = []

    def parts() -> Iterator[Estimates]:
        for good in dict.fromkeys(good for ratios in classes for good in ratios.goods):
            values = np.array([ratios[good] for ratios in classes])
            estimates.append(np.median((chances * values).sum(axis=0), axis=1))
            yield Estimates.held(people, np.take_along_axis(values, drawn[None], 0)[0]).labelled(
                {"term": good}
            )

    result = present(parts())
    return result.assign(estimate=np.concatenate(estimates)) if present.summary else result


def _by_utility(utilities: dict[str, _Ratios]) -> Iterator[Estimates]:
    for name, ratios in utilities.items():
        labels = {"dpar": name} if len(utilities) > 1 else {}
        for good in ratios.goods:
            yield Estimates.held(ratios.tastes.keys, ratios[good]).labelled(labels | {"term": good})


def willingness_to_pay(
    model: CheckedModel, draws: Draws, price: Any, by: Any, conf_level: float, summary: bool, interval: str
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
    present = Presentation(interval_summariser(conf_level, True, "conf_level", interval), summary)
    people = _people(model, by)
    utilities = {}
    for name, predictor in response.predictors.items():
        if predictor.scope.dpar.main:
            utilities[name] = _ratios(predictor, draws, price, people, (1 - conf_level) / 2)
    if people and people.name == model.cluster:
        result = _by_membership(model, draws, list(utilities.values()), present)
    else:
        result = present(_by_utility(utilities))
    if not summary:
        return result
    terms: dict[str, str] = {}
    for predictor in response.predictors.values():
        design = predictor.population.design
        terms |= {coef: label for coef, (label, _) in zip(design.columns, design.labels(), strict=True)}
    factors = [people.name] if people else []
    meaning = Meaning(
        f"willingness to pay, in units of {price}", null=0.0, factors=factors, groups=factors, terms=terms
    )
    return meaning.presented(present).attached(result.drop(columns="pd"))
