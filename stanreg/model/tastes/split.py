"""Dividing a choice model's formula into the terms that add to utility and those that multiply a taste."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from stanreg.core.errors import FormulaError
from stanreg.families.taste_options import TasteOptions
from stanreg.formula.algebra import Terms, expand
from stanreg.formula.nodes import Binary, Name, Node, deparse, variables
from stanreg.formula.update import sides
from stanreg.terms.base import sort_terms
from stanreg.terms.group import Group, read_bars
from stanreg.terms.offset import Offset
from stanreg.terms.population import Population
from stanreg.terms.traits import attributes

Factors = tuple[Node, ...]


@dataclass
class SignedTaste:
    """The taste for one term. It is a coefficient of known sign, times the exponential of the terms in `log`."""

    factor: Node
    sign: int
    is_price: bool
    #: The traits that the term interacts with, and the group-level terms over which it varies.
    log: list[Factors] = field(default_factory=list)

    @property
    def text(self) -> str:
        return deparse(self.factor)

    @property
    def multiplies(self) -> bool:
        """Whether it is more than a bound on an ordinary coefficient."""
        return self.is_price or bool(self.log)


def _text(factors: Factors) -> str:
    return ":".join(map(deparse, factors))


def _factor_named(name: str, population: Sequence[Factors]) -> Node | None:
    """The main effect that is written so, or else the first that reads this column alone."""
    main_effects = [factors[0] for factors in population if len(factors) == 1]
    written = [factor for factor in main_effects if factor == Name(name) or deparse(factor) == name]
    reading = [factor for factor in main_effects if set(variables(factor)) == {name}]
    return next(iter(written + reading), None)


class Split:
    """The terms of a utility, by the part that they play."""

    def __init__(self, terms: Terms, options: TasteOptions, frame: pd.DataFrame, unit: str) -> None:
        self._attributes = attributes(frame, unit)
        self._unit = unit
        by_kind = sort_terms(terms)
        #: Signs that name no main effect, and so must name a coefficient.
        self.coefficient_signs: dict[str, int] = {}
        self.tastes = self._signed_tastes(options, by_kind[Population].terms)
        self.offsets = by_kind[Offset].terms
        summed: list[Factors] = []
        for number, factors in enumerate(terms.terms):
            if Group.claims(factors):
                summed += self._divided_bar(factors, number)
            elif factors in by_kind[Population].terms:
                summed += [] if self._taken(factors) else [factors]
            else:
                self._refuse_other_use(factors)
                summed += [] if factors in self.offsets else [factors]
        multiplying = [(taste.factor,) for taste in self.tastes if taste.multiplies]
        #: The terms that add to utility as they do in any model, without the offsets.
        self.linear = replace(terms, terms=tuple(factors for factors in summed if factors not in multiplying))

    def _signed_tastes(self, options: TasteOptions, population: Sequence[Factors]) -> list[SignedTaste]:
        tastes: dict[Node, SignedTaste] = {}
        for name, sign in options.signs.items():
            if factor := _factor_named(name, population):
                tastes[factor] = SignedTaste(factor, sign, is_price=False)
            else:
                self.coefficient_signs[name] = sign
        if options.price:
            factor = _factor_named(options.price, population)
            if factor is None:
                raise FormulaError(
                    f"price={options.price!r} is not a term of the formula. Write the ordinary formula, with "
                    f"'+ {options.price}', or name the price that it has."
                )
            tastes[factor] = SignedTaste(factor, -1, is_price=True)
        for taste in tastes.values():
            if self._attributes.isdisjoint(variables(taste.factor)):
                raise FormulaError(
                    f"{taste.text} is the same for all alternatives of each {self._unit}, so there is no taste for it. "
                    "Name an attribute of the alternatives."
                )
        return list(tastes.values())

    def _refuse_other_use(self, factors: Factors, but: SignedTaste | None = None) -> None:
        """Refuse a term through which a column of known sign would act in either direction."""
        read = {name for factor in factors for name in variables(factor)} & self._attributes
        for taste in self.tastes:
            if taste is not but and read.intersection(variables(taste.factor)):
                self._refuse(taste, factors)

    def _refuse(self, taste: SignedTaste, factors: Factors) -> None:
        loss = "money would have no one value" if taste.is_price else "its effect could have either sign"
        mend = (
            "leave price= out" if taste.is_price else "name in signs= the coefficients whose signs you know"
        )
        raise FormulaError(
            f"{taste.text} also acts through {_text(factors)}, so {loss}. It may interact only with traits of the "
            f"chooser. Drop that term, or {mend}."
        )

    def _owner(self, factors: Factors) -> tuple[SignedTaste, Factors] | None:
        """The signed taste that a term is about, with the term's other factors."""
        taste = next((taste for taste in self.tastes if taste.factor in factors), None)
        self._refuse_other_use(factors, but=taste)
        if taste is None:
            return None
        traits = tuple(factor for factor in factors if factor != taste.factor)
        if any(self._attributes.intersection(variables(trait)) for trait in traits):
            self._refuse(taste, factors)
        return taste, traits

    def _taken(self, factors: Factors) -> bool:
        """Give a population-level interaction to the signed taste that it is about, if there is one."""
        taste, traits = self._owner(factors) or (None, ())
        if taste and traits:
            taste.log.append(traits)
        return bool(traits)

    def _divided_bar(self, factors: Factors, number: int) -> Iterator[Factors]:
        """Give each signed taste its part of a group-level term, and yield what is left of the term."""
        bar = read_bars(factors)[0]
        effects = expand(bar.effects)
        rest: list[Factors] = []
        traits_of: dict[int, list[Factors]] = {}
        for term in effects.terms:
            if owner := self._owner(term):
                traits_of.setdefault(self.tastes.index(owner[0]), []).append(owner[1])
            else:
                rest.append(term)
        if not traits_of:
            yield factors
            return
        [whole] = factors
        assert isinstance(whole, Binary)
        # An id keeps the parts in one covariance matrix. No user writes one with a space.
        shared: Node | None = None if bar.id else Name(f"term {number}")
        if isinstance(whole.left, Binary) and whole.left.left == bar.effects and whole.left.op in ("|", "||"):
            shared = whole.left.right

        def with_effects(part: Terms) -> Factors:
            left = sides(f"~ {part.text()}")[1]
            if shared:
                left = Binary("|" if bar.correlated else "||", left, shared)
            return (replace(whole, left=left),)

        for place, traits in traits_of.items():
            self.tastes[place].log.append(with_effects(Terms(() in traits, tuple(filter(None, traits)))))
        if rest or effects.intercept:
            yield with_effects(replace(effects, terms=tuple(rest)))
