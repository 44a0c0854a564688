"""Willingness to pay: each coefficient of a choice model in units of its price."""

from typing import Any

from stanreg.core.draws import Draws
from stanreg.core.errors import ArgumentError, FormulaError, suggestion, warn
from stanreg.formula.nodes import Name, deparse, variables
from stanreg.model.checked import CheckedModel
from stanreg.model.tastes.response import taste_options
from stanreg.posterior.effects.estimates import Presentation
from stanreg.posterior.effects.people import crowd, named_people, require_choices
from stanreg.posterior.effects.tastes import Utility, utilities_of
from stanreg.posterior.effects.worths import Worths, read_quantiles, reported, spread
from stanreg.posterior.summaries import interval_summariser
from stanreg.posterior.utilities import combination


def price_of(model: CheckedModel, price: Any) -> str:
    """The price that the user names, or else that of a model in willingness-to-pay space."""
    price = taste_options(model.responses[0].family).price if price is None else price
    if not isinstance(price, str):
        raise ArgumentError(f"price is the name of the price's column, such as 'cost', not {price!r}.")
    return price


def _price_coefficient(utility: Utility, price: str) -> tuple[str, float]:
    """The coefficient of a price, given as its column or by its own name, and its units in one of the price."""
    candidates = utility.population_coefs
    for coef in candidates:
        if price == coef or utility.terms[coef] == (Name(price),):
            return coef, 1.0
    for coef in candidates:
        read = {name for factor in utility.terms[coef] for name in variables(factor)}
        if read != {price} or utility.frame[price].dtype.kind not in "iuf":
            continue
        prices = utility.frame[[price]].to_numpy(float)
        column = utility.columns()[[coef]].to_numpy()
        factor = combination(prices - prices[utility.firsts], column - column[utility.firsts])
        if factor is None:
            raise FormulaError(
                f"Utility is not linear in {price!r}, so a unit of money has no one value. "
                f"price={coef!r} gives the willingness to pay in the units of that term."
            )
        return coef, factor.item()
    raise ArgumentError(f"price={price!r} is not a coefficient. {suggestion(price, candidates)}")


def _ratios(utility: Utility, price: str, tail: float) -> Worths:
    coefficient, units = _price_coefficient(utility, price)
    if other := utility.other_way(coefficient):
        raise FormulaError(
            f"{price!r} acts through {':'.join(map(deparse, other))}, so no one coefficient is the "
            "utility of money. If it differs only by traits of the chooser, ask for each person's, with by=. "
            "Otherwise take the ratios that you mean from fixef(summary=False)."
        )
    if coefficient not in utility.coefs:
        raise FormulaError(
            f"{price!r} is an interaction with a trait. Name the price's own column as price=."
        )
    money = -units * utility[coefficient]
    if not (goods := [coef for coef in utility.coefs if coef != coefficient]):
        raise FormulaError(
            "The model has no coefficient besides that of the price, so there is nothing to pay for."
        )
    people = utility.people
    welcome = (money <= 0).mean(axis=1)
    who = ""
    unsure = int((welcome > tail).sum())
    if people and people.simulated:
        unsure = welcome.mean() > tail
        who = f" for {welcome.mean():.0%} of the population"
    elif people:
        who = f" for {unsure:,} of {len(money):,} levels of {people.name!r}"
    if unsure:
        warn(
            f"The coefficient of {price!r} is not clearly below zero{who}, so a ratio to it is unstable and may have "
            f"either sign. choice(..., price={price!r}) fits the model in willingness-to-pay space, without a ratio."
        )
    return Worths(utility.keys, goods, lambda good: utility[good] / money)


def willingness_to_pay(
    model: CheckedModel, draws: Draws, price: Any, by: Any, quantiles: Any, conf_level: float, summary: bool,
    interval: str,
) -> Any:  # fmt: skip
    """Minus each coefficient over that of the price, draw by draw. Each latent class has its own."""
    require_choices(model)
    present = Presentation(interval_summariser(conf_level, True, "conf_level", interval), summary)
    people = named_people(model, by)
    probs = None if quantiles is None else read_quantiles(quantiles)
    if probs and people:
        raise ArgumentError(
            "quantiles= is about the population, and by= about each person. Give one of them."
        )
    if probs:
        people = crowd(model)
    utilities = utilities_of(model, draws, people)
    price = price_of(model, price)
    ratios = {name: _ratios(utility, price, (1 - conf_level) / 2) for name, utility in utilities.items()}
    label = f"willingness to pay, in units of {price}"
    if probs and people:
        return spread(model, draws, ratios, people, probs, present, label)
    return reported(model, draws, ratios, people, present, label)
