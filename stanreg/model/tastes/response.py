"""A choice model whose utility has tastes of known sign, is in units of money, or has a scale that varies.

With `m` for a median taste and `l` for the traits and group effects that multiply it, utility is

    exp(log scale) * (linear terms + sum of m * x * exp(l)) + offsets,

and in willingness-to-pay space the sum in brackets, `value`, becomes `m_price * exp(l_price) * (price - value)`.
That is a non-linear formula, so whatever serves those serves this. The parts' scopes keep the user's names.
"""

import textwrap
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from stanreg.core.errors import FamilyError, FormulaError, suggestion
from stanreg.families.base import Dpar, Family
from stanreg.families.pools import Pools
from stanreg.families.taste_options import TasteOptions
from stanreg.formula.algebra import Terms
from stanreg.formula.nodes import Binary, Call, Name, Node, Paren, deparse, variables
from stanreg.formula.stan import to_stan
from stanreg.model.cancellation import refuse_cancelling_bar
from stanreg.model.response import Response
from stanreg.model.syntax import ResponseSyntax
from stanreg.model.tastes import identification, scopes
from stanreg.model.tastes.split import SignedTaste, Split
from stanreg.terms.base import sort_terms
from stanreg.terms.group import Group, read_bars
from stanreg.terms.nonlinear import as_terms
from stanreg.terms.population import Population
from stanreg.terms.predictor import Predictor
from stanreg.terms.scope import Rows, Scope

SCALE = "scale"
#: The names of two parts in the curve. With their spaces, they are unlike any column's.
LINEAR = "linear utility"
LOG_SCALE = "log of the scale"
#: The width of a note in the summary.
_NOTE_WIDTH = 90


def taste_options(family: Family) -> TasteOptions:
    """What the family, or any of its components, says about tastes."""
    each = (getattr(member, "tastes", None) for member in (family, *family.components))
    return next(filter(None, each), TasteOptions())


def needs_tastes(syntax: ResponseSyntax) -> bool:
    """Whether a response is a `TasteResponse`."""
    scaled = bool(syntax.family.unit) and SCALE in syntax.further and SCALE not in syntax.nlpars
    return scaled or bool(taste_options(syntax.family))


@dataclass(frozen=True)
class Multiplied:
    """A taste that is its `median` times the exponential of the predictor `log`, if it has one."""

    coef: str
    factor: Node
    median: Predictor
    log: Predictor | None

    @property
    def name(self) -> str:
        """The public name of the median."""
        return self.median.population.slopes.names[0]

    def column(self, rows: Rows) -> np.ndarray:
        """Rows x 1: the attribute that it is the taste for."""
        return rows.matrix(rows.design(Terms(True, ((self.factor,),))))[:, 1:]


def _name_of(part: Predictor) -> Name:
    return Name(part.scope.nlpar)


def _times_exp(node: Node, *logs: Predictor | None) -> Node:
    """The node times the exponential of the sum of some parts."""
    names: list[Node] = [_name_of(log) for log in logs if log]
    if not names:
        return node
    return Binary("*", Call("exp", (reduce(partial(Binary, "+"), names),), ()), Paren(node))


class TasteResponse(Response):
    """Its `nlpars` are the parts of its utility. It has none if known signs only bound ordinary coefficients."""

    #: The terms that add to utility, or in willingness-to-pay space to value.
    linear: Predictor

    def _check_names(self, besides: Collection[str] = ()) -> None:
        syntax = self.syntax
        if self.family.components:
            raise FamilyError(
                "Latent classes cannot have signs=, price= or a formula for the scale, since each class already has "
                "a scale of its own. Leave them out: wtp() gives each class's willingness to pay, and "
                "prior('normal(0, 3)', coef='cost', ub=0) fixes a sign."
            )
        if syntax.formula.nl or syntax.formula.curves:
            raise FormulaError(
                "signs=, price= and a formula for the scale are for the ordinary formula. In a non-linear one, write "
                "them into the curve, as in exp(scale) * (rest - exp(money) * cost)."
            )
        super()._check_names(besides=[SCALE])

    def _learn_nlpars(self, shared: Scope) -> None:
        self._shared = replace(shared, centred=False)
        self._unit = str(self.family.unit)
        frame = self.rows.frame
        options = taste_options(self.family)
        #: The terms of the utility as the user wrote them.
        self.written = self.syntax.further.get("mu", self.syntax.main)
        for factors in sort_terms(self.written)[Group].terms:
            for bar in read_bars(factors):
                refuse_cancelling_bar(bar, self.family, frame)
        self._split = split = Split(self.written, options, frame, self._unit)

        self._spreads: dict[str, float] = {}
        if options:
            self._spreads = scopes.spreads_within(self.written, self.rows, Pools(self.known(frame)["unit"]))
        #: The known signs, by coefficient.
        self.signs = {coef: taste.sign for taste in split.tastes for coef in self._coefs_of(taste)}
        self.signs |= split.coefficient_signs
        # In willingness-to-pay space, a typical difference in price takes the place of one unit of utility.
        price = next((taste for taste in split.tastes if taste.is_price), None)
        self._money = self._spreads[self._only_coef(price)] if price else 1.0

        #: The tastes that are more than an ordinary coefficient, and the price among them.
        self.multiplied: list[Multiplied] = []
        self.price: Multiplied | None = None
        self.log_scale: Predictor | None = None
        if SCALE in self.syntax.further or any(taste.multiplies for taste in split.tastes):
            self._learn_parts()

    def _learn_parts(self) -> None:
        self.linear = self._part(self._split.linear, self._linear_scope(nlpar=LINEAR, suffix="_linear"))
        multiplying = [taste for taste in self._split.tastes if taste.multiplies]
        for number, taste in enumerate(multiplying, 1):
            self.multiplied.append(self._learn_taste(taste, number))
            if taste.is_price:
                self.price = self.multiplied[-1]
        if SCALE in self.syntax.further:
            terms = self.syntax.further[SCALE]
            identification.check_scale_formula(terms, self.rows.frame, self._unit)
            self.log_scale = self._log_part(terms, scopes.ScaleScope, nlpar=LOG_SCALE, suffix="_log_scale")
        self._check_identified()

    def _part(self, terms: Terms, scope: Scope) -> Predictor:
        self.nlpars[scope.nlpar] = Predictor(terms, scope)
        return self.nlpars[scope.nlpar]

    def _log_part(self, terms: Terms, kind: type[scopes.LogScope], **own: Any) -> Predictor:
        scope = kind.like(self._shared, **own)
        scope.spreads = scopes.spreads_overall(terms, scope)
        return self._part(terms, scope)

    def _linear_scope(self, **own: Any) -> Scope:
        if self._money != 1:
            own["scale_prior"] = f"student_t(3, 0, {2.5 * self._money:.3g})"
        return scopes.UtilityScope.like(
            self._shared, spreads=self._spreads, signs=self.signs, spread=self._money, **own
        )

    def _coefs_of(self, taste: SignedTaste) -> tuple[str, ...]:
        return self.rows.design(Terms(True, ((taste.factor,),))).columns[1:]

    def _only_coef(self, taste: SignedTaste) -> str:
        coef, *others = self._coefs_of(taste)
        if others:
            what = "be the price" if taste.is_price else "both have a sign and vary"
            raise FormulaError(
                f"{taste.text} has {len(others) + 1} coefficients, so it cannot {what}. Make it a number, or give "
                "each of its levels a column of zeros and ones."
            )
        return coef

    def _learn_taste(self, taste: SignedTaste, number: int) -> Multiplied:
        coef = self._only_coef(taste)
        own: dict[str, Any] = {
            "nlpar": f"median taste for {coef}",
            "spreads": self._spreads,
            "signs": self.signs,
        }
        if taste.is_price:
            self._check_price(taste.factor)
            scope = scopes.PriceScope.like(self._shared, coef=coef, suffix="_price", **own)
            # Its prior is in units of utility, and its chains start where a typical difference is worth one.
            scope.spreads = {coef: 1.0}
            scope.spread = 1 / self._money
            median = self._part(Terms(True, ()), scope)
        else:
            own |= {"suffix": f"_median{number}", "spread": self._money}
            median = self._part(Terms(True, ((taste.factor,),)), scopes.MedianScope.like(self._shared, **own))
        log = None
        if taste.log:
            names = {"nlpar": f"log taste for {coef}", "suffix": f"_log_taste{number}"}
            log = self._log_part(Terms(True, tuple(taste.log)), scopes.LogTasteScope, coef=coef, **names)
        return Multiplied(coef, taste.factor, median, log)

    def _check_price(self, factor: Node) -> None:
        """Refuse a price that is not arithmetic on numbers."""
        try:
            to_stan(factor, str)
            numeric = all(self.rows.frame[name].dtype.kind in "iuf" for name in variables(factor))
        except FormulaError:
            numeric = False
        if not numeric:
            raise FormulaError(
                f"The price {deparse(factor)} must be a column of numbers, or arithmetic such as I(cost / 100). "
                "Put it in a column of its own."
            )

    def _check_identified(self) -> None:
        rows = self.rows
        columns = [self.linear.population.matrix(rows)]
        columns += [
            taste.median.population.matrix(rows) for taste in self.multiplied if taste is not self.price
        ]
        if self.price:
            prices = self.price.column(rows)
            identification.refuse_aliased_price(prices, columns, rows, self._unit)
            columns.append(prices)
        if self.log_scale is None:
            return
        identification.refuse_aliased_scale(self.log_scale, self.price.log if self.price else None, rows)
        # A spread of tastes that all share identifies a scale, as a shared coefficient does.
        if len(self.linear.terms) == 1:
            ordinary = rows.design(Terms(True, sort_terms(self.written)[Population].terms))
            identification.refuse_absorbed_scale(
                self.log_scale, rows.matrix(ordinary)[:, 1:], rows, self._unit
            )

    def _curve(self) -> Node:
        """The utility, without its offsets."""
        value: Node = _name_of(self.linear)
        for taste in self.multiplied:
            if taste is not self.price:
                value = Binary("+", value, _times_exp(_name_of(taste.median), taste.log))
        if self.price is None:
            return _times_exp(value, self.log_scale)
        net_price = Paren(Binary("-", Paren(self.price.factor), Paren(value)))
        return _times_exp(Binary("*", _name_of(self.price.median), net_price), self.price.log, self.log_scale)

    def _learn_dpar(self, dpar: Dpar, shared: Scope) -> None:
        if not dpar.main:
            super()._learn_dpar(dpar, shared)
            return
        if self.nlpars:
            terms = Terms(False, (*as_terms(self._curve()).terms, *self._split.offsets))
            self.predictors[dpar.name] = Predictor(terms, self._scope(dpar, terms, shared))
        else:
            self.predictors[dpar.name] = self.linear = Predictor(self.written, self._linear_scope())
        self._check_coefficient_signs()

    def _check_coefficient_signs(self) -> None:
        coefs = self.linear.population.coefs
        varying = {name for term in self.linear.terms_of(Group) for name in term.varying.names}
        for coef in self._split.coefficient_signs:
            if coef not in coefs:
                raise FormulaError(
                    f"signs names {coef!r}, which is neither a term of the formula nor one of its coefficients. "
                    + suggestion(coef, [*coefs, *(taste.coef for taste in self.multiplied)])
                )
            if coef in varying:
                raise FormulaError(
                    f"{coef!r} varies over a group, so it can keep its sign only as a term of its own. "
                    "Give it a column, and name that in the formula and in signs=."
                )

    def pulled_as(self, name: str) -> str:
        columns = [self.linear, *(taste.median for taste in self.multiplied if taste is not self.price)]
        return "mu" if self.nlpars.get(name) in columns else name

    def notes(self) -> dict[str, str]:
        clauses = []
        if self.price:
            clauses.append(
                f"in units of {self.price.coef}, whose own coefficient is the utility of one such unit"
            )
        logs = {taste.coef for taste in self.multiplied if taste.log}
        for coef, sign in self.signs.items():
            clause = f"{coef} is {'positive' if sign > 0 else 'negative'}"
            clauses.append(
                f"{clause}, and is its coefficient times exp(log_{coef})" if coef in logs else clause
            )
        notes = {"Tastes": textwrap.fill("; ".join(clauses), _NOTE_WIDTH)} if clauses else {}
        if self.log_scale:
            notes["Scale"] = "multiplies utility; it has a log link, and is 1 where its terms are zero"
        if means := self._means():
            where = ", ".join(f"{name} at {mean:.4g}" for name, mean in means.items())
            notes["Centred"] = textwrap.fill(f"{where}, as a factor on a taste or on utility", _NOTE_WIDTH)
        return notes

    def _means(self) -> dict[str, float]:
        """The mean of each number that multiplies a taste or predicts the scale."""
        logs = list(filter(None, [*(taste.log for taste in self.multiplied), self.log_scale]))
        designs = [log.population.design for log in logs]
        designs += [term.design for log in logs for term in log.terms_of(Group)]
        codings = [coding for design in designs for block in design.codings.values() for coding in block]
        return {
            label: centre
            for coding in codings
            for label, centre in zip(coding.labels(), coding.centres, strict=False)
            if centre
        }
