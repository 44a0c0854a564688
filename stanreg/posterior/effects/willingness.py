"""Willingness to pay: each coefficient of a choice model in units of its price."""

from typing import Any

from stanreg.core.draws import Draws
from stanreg.core.errors import ArgumentError, FormulaError, suggestion, warn
from stanreg.formula.nodes import Name, deparse, variables
from stanreg.model.checked import CheckedModel
from stanreg.model.tastes.response import taste_options
from stanreg.posterior.effects.estimates import Presentation
from stanreg.posterior.effects.people import People, chooser_columns, crowd, named_people, require_choices
from stanreg.posterior.effects.tastes import Utility, utilities_of
from stanreg.posterior.effects.worths import Worths, meaning_of, read_quantiles, reported, spread
from stanreg.posterior.summaries import interval_summariser
from stanreg.posterior.utilities import combination


def price_of(model: CheckedModel, price: Any) -> str:
    """The price that the user names, or else that of a model in willingness-to-pay space."""
    price = taste_options(model.responses[0].family).price if price is None else price
    if not isinstance(price, str):
        raise ArgumentError(f"price is the name of the price's column, such as 'cost', not {price!r}.")
    return price


def _read(utility: Utility, coef: str) -> list[str]:
    return list(dict.fromkeys(name for factor in utility.terms[coef] for name in variables(factor)))


def _is_alone(utility: Utility, coef: str) -> bool:
    """Whether a coefficient is the whole effect of its column."""
    return coef in utility.coefs and not utility.other_way(coef)


def _coefficients_of(utility: Utility, price: str) -> list[str]:
    """The coefficient of that name, or else those that read that column, the simplest first."""
    if price in utility.population_coefs:
        return [price]
    coefs = [coef for coef in utility.population_coefs if price in _read(utility, coef)]
    return sorted(coefs, key=lambda coef: (utility.terms[coef] != (Name(price),), len(_read(utility, coef))))


def _units(utility: Utility, coef: str, price: str) -> float | None:
    """The units of a coefficient's column in one of the price; None if they are not in proportion."""
    if price == coef or utility.terms[coef] == (Name(price),):
        return 1.0
    if _read(utility, coef) != [price] or utility.frame[price].dtype.kind not in "iuf":
        return None
    prices = utility.frame[[price]].to_numpy(float)
    column = utility.columns()[[coef]].to_numpy()
    factor = combination(prices - prices[utility.firsts], column - column[utility.firsts])
    return None if factor is None else factor.item()


def _serves(utility: Utility, price: str) -> bool:
    """Whether `price=` would be accepted."""
    coefs = _coefficients_of(utility, price)
    return bool(coefs) and _is_alone(utility, coefs[0]) and _units(utility, coefs[0], price) is not None


def _mend(model: CheckedModel, draws: Draws, prices: list[str]) -> str:
    """Advice for a price with several coefficients. Each call is tried, so that none is named and then refused."""
    choosers: dict[str, People | None] = {"quantiles=[0.5]": crowd(model)}
    for name in [*chooser_columns(model)[:1], str(model.unit)]:
        choosers[f"by={name!r}"] = named_people(model, name)
    calls = []
    for option, people in choosers.items():
        utilities = utilities_of(model, draws, people).values()
        serving = [price for price in prices if all(_serves(utility, price) for utility in utilities)]
        calls += [f"wtp(price={price!r}, {option})" for price in serving[:1]]
    if calls:
        return f"It differs between choosers, so ask for {' or '.join(calls[:2])}."
    return "Refit with one coefficient for the price, or take the ratios that you mean from fixef(summary=False)."


def _price_coefficient(model: CheckedModel, draws: Draws, utility: Utility, price: str) -> tuple[str, float]:
    """The coefficient of a price, given as its column or by its own name, and its units in one of the price."""
    coefs = _coefficients_of(utility, price)
    if not coefs:
        serving = [coef for coef in utility.population_coefs if _is_alone(utility, coef)]
        hint = suggestion(price, serving)
        raise ArgumentError(f"price={price!r} is not a coefficient. {hint}")
    coef = coefs[0]
    if not _is_alone(utility, coef):
        is_interaction = len(_read(utility, coef)) > 1
        term = utility.terms[coef] if is_interaction else utility.other_way(coef)
        other = ":".join(map(deparse, term or utility.terms[coef]))
        problem = f"{price!r} acts through {other}"
        if is_interaction and price == coef:
            problem = f"{price!r} is only a part of the price's effect"
        mend = _mend(model, draws, [price, *_read(utility, coef)] if price == coef else [price])
        raise FormulaError(f"{problem}, so no one coefficient is the utility of money. {mend}")
    units = _units(utility, coef, price)
    if units is None:
        raise FormulaError(
            f"Utility is not linear in {price!r}, so a unit of money has no one value. "
            f"price={coef!r} gives the willingness to pay in the units of that term."
        )
    return coef, units


def _ratios(model: CheckedModel, draws: Draws, utility: Utility, price: str, tail: float) -> Worths:
    coefficient, units = _price_coefficient(model, draws, utility, price)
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
    tail = (1 - conf_level) / 2
    ratios = {name: _ratios(model, draws, utility, price, tail) for name, utility in utilities.items()}
    meaning = meaning_of(model, f"willingness to pay, in units of {price}", list(utilities.values()))
    if probs and people:
        return spread(model, draws, ratios, people, probs, present, meaning)
    return reported(model, draws, ratios, people, present, meaning)
