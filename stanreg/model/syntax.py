"""Parsing a response's formulas into its additions, its terms and the columns that they need."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import FormulaError, warn
from stanreg.core.learned import remembered
from stanreg.families.additions.base import read_additions
from stanreg.families.additions.latent import Subset
from stanreg.families.base import Family
from stanreg.families.registry import as_family
from stanreg.formula.algebra import Terms, expand, is_bar
from stanreg.formula.bf import Formula, Formulas, both_sides, mvbf
from stanreg.formula.functions import refuse_unsupported
from stanreg.formula.nodes import (
    Binary,
    Call,
    Name,
    Node,
    Paren,
    Unary,
    deparse,
    summands,
    unchain,
    variables,
)
from stanreg.terms import nonlinear
from stanreg.terms.predictor import columns_of


def split_response(left: Node) -> tuple[Node, Node | None]:
    """The response and its additions."""
    return (left.left, left.right) if isinstance(left, Binary) and left.op == "|" else (left, None)


def one_for_each_response(formula: str | Formula | Formulas) -> Formulas:
    """One formula for each response, with each `mvbind()` split into its arguments."""
    given, responses = mvbf(formula), []
    for one in given.responses:
        left, right = both_sides(one.main)
        response, additions = split_response(left)
        if isinstance(response, Call) and response.name == "mvbind":
            lefts = [Binary("|", arg, additions) if additions else arg for arg in response.args]
            responses += [replace(one, main=deparse(Binary("~", own, right))) for own in lefts]
        else:
            responses.append(one)
    if not responses:
        raise FormulaError("mvbind() needs responses, as in mvbind(y1, y2) ~ x.")
    return Formulas(tuple(responses), given.rescor)


def excused_cells(syntaxes: Sequence["ResponseSyntax"], frame: pd.DataFrame) -> dict[str, np.ndarray]:
    """For each column, the rows in which no response needs it, since their `subset()` leaves the row out."""
    found: dict[str, np.ndarray] = {}
    for syntax in syntaxes:
        outside, own = np.zeros(len(frame), bool), []
        if isinstance(subset := syntax.additions.get("subset"), Subset):
            subset.learn(frame)
            outside, own = ~subset.mask(frame), subset.columns()
        for name in syntax.needed_columns:
            found[name] = found.get(name, True) & outside & (name not in own)
    return found


def numbered_alternatives(syntaxes: Sequence["ResponseSyntax"], frame: pd.DataFrame) -> list[str]:
    """The column of a choice model's alternatives, if it holds numbers. They are labels, and no amounts."""
    names = [name for syntax in syntaxes if syntax.family.unit for name in syntax.family.columns()[1:]]
    numbered = [name for name in names if frame[name].dtype.kind in "iuf"]
    return [name for name in numbered if remembered("numbers are labels", name, lambda: True)]


def _alternative(family: Family) -> Name:
    return Name([*family.columns()[1:], "alternative"][0])


def chooser_advice(family: Family) -> str:
    """How a choice model takes a column that is the same for all alternatives."""
    return (
        f"A trait of the chooser acts through an interaction, as in {deparse(_alternative(family))} * trait."
    )


def _refuse_parts(left: Node, right: Node, family: Family) -> None:
    """mlogit's `cost | income | time` has three parts, and no groups."""
    parts: list[Node] = []
    while isinstance(right, Binary) and is_bar(right):
        parts.insert(0, right.right)
        right = right.left
    generic, traits, *specific = (expand(part) for part in (right, *parts))
    alternative = _alternative(family)
    terms = [(alternative,)] * traits.intercept + list(generic.terms)
    terms += [(alternative, *factors) for part in (traits, *specific) for factors in part.terms]
    meant = Terms(True, tuple(terms)).text()
    raise FormulaError(
        f"A '|' does not divide a choice formula into parts, as it does in mlogit. Write '{deparse(left)} ~ {meant}'. "
        "A group-level term goes in parentheses: (0 + x | person)."
    )


def _terms(right: Node, dot: Sequence[str], cmc: bool) -> Terms:
    for node in summands(right):
        match node:
            case Binary("^", Name(name)) if name != ".":
                warn(
                    f"As in R, the term {deparse(node)} is just {name}. For a power, write I({deparse(node)})."
                )
    return replace(expand(right, dot), cmc=cmc)


def _curve(expression: Node) -> Terms:
    """A non-linear formula's curve, and each offset that is added to it or taken from it."""
    links = []
    while isinstance(expression, Binary) and expression.op in ("+", "-"):
        links.append((expression.op, expression.right))
        expression = expression.left
    rest: list[tuple[str, Node]] = []
    offsets: list[tuple[Node, ...]] = []
    for sign, node in [("+", expression), *reversed(links)]:
        if not (isinstance(node, Call) and node.name == "offset" and len(node.args) == 1):
            rest.append((sign, node))
        elif sign == "+":
            offsets.append((node,))
        else:
            offsets.append((replace(node, args=(Unary("-", Paren(node.args[0])),)),))
    if not rest:
        raise FormulaError(
            "A non-linear formula needs a curve besides its offset, as in a * x^b + offset(z)."
        )
    sign, first = rest[0]
    curve = unchain(first if sign == "+" else Unary("-", Paren(first)), rest[1:])
    return Terms(False, (*nonlinear.as_terms(curve).terms, *offsets))


class ResponseSyntax:
    """The response, additions and terms of one `bf`, and the columns that they read."""

    #: The data lack the response, since only the priors are simulated.
    unobserved = False

    def __init__(self, formula: Formula, family: Any, frame: pd.DataFrame) -> None:
        self.formula = formula
        self.family = as_family(family if formula.family is None else formula.family)
        left, right = both_sides(formula.main)
        self.response, additions = split_response(left)
        self.additions = read_additions(additions, self.family, self.response)
        for addition in self.additions.values():
            self.family = addition.adapt(self.family, [*formula.by_parameter(), *formula.fixed])
        self.text = self.response.name if isinstance(self.response, Name) else deparse(self.response)
        self.outcomes: list[tuple[str, Node]] = [(self.text, self.response)]
        if isinstance(self.response, Call) and self.response.name == "cbind":
            unnamed = [
                (arg.name if isinstance(arg, Name) else deparse(arg), arg) for arg in self.response.args
            ]
            self.outcomes = [*unnamed, *self.response.kwargs]
        self.response_columns = variables(self.response)
        if not self.response_columns:
            raise FormulaError(f"The response {self.text} names no column of the data.")

        for side in (right, *formula.by_parameter().values()):
            refuse_unsupported(side)
        own = [*self.family.columns(), *filter(None, [self.family.cluster])]
        used = {*variables(left), *own}
        dot = [name for name in frame.columns if isinstance(name, str) and name not in used]
        if self.family.unit and is_bar(right) and not formula.nl:
            _refuse_parts(left, right, self.family)
        self.main = _curve(right) if formula.nl else _terms(right, dot, formula.cmc is not False)
        # The thresholds set an ordinal model's scale, so one level's disc must stay at its link's origin.
        ordinal = self.family.dpars if self.family.intercept == "thresholds" else ()
        relative = [dpar.name for dpar in ordinal if dpar.name.startswith("disc") and dpar.link != "identity"]
        self.further = {
            name: _curve(node)
            if name in formula.curves
            else _terms(node, dot, formula.cmcs.get(name, bool(formula.cmc) or name not in relative))
            for name, node in formula.by_parameter().items()
        }
        #: Parameters that a non-linear formula names, each after those that its own formula names.
        self.nlpars = formula.nonlinear_parameters()
        if formula.nl and not self.nlpars:
            raise FormulaError(
                "A non-linear formula needs a formula for each of its parameters, such as 'a ~ 1'."
            )
        for curve in formula.curve_sides().values():
            nonlinear.refuse_group_terms(curve, self.nlpars or ["a"])
        #: Columns on the right of any formula.
        self.predictor_columns = [
            name
            for terms in (self.main, *self.further.values())
            for name in columns_of(terms)
            if name not in self.nlpars or name not in nonlinear.curve_names(terms)
        ]
        added = [name for addition in self.additions.values() for name in addition.columns()]
        self.columns = [*self.response_columns, *added, *own, *self.predictor_columns]
        optional = [name for addition in self.additions.values() for name in addition.optional_columns()]
        optional += self.response_columns if self.family.gaps_are_data else []
        for terms in (self.main, *self.further.values()):
            optional += columns_of(terms, optional=True)
        #: Columns in which a missing value drops the row.
        self.needed_columns = [
            name for name in self.columns if self.columns.count(name) > optional.count(name)
        ]
        if not formula.nl and isinstance(self.response, Name) and (self.response,) in self.main.terms:
            raise FormulaError(f"{self.text!r} is on both sides of the formula. Remove it from the right.")
