"""Parsing a response's formulas into its additions, its terms and the columns that they need."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import FormulaError, warn
from stanreg.core.learned import remembered
from stanreg.design.matrix_predictors import spelled_by_column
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
    if isinstance(left, Binary) and left.op == "|":
        return left.left, left.right
    return left, None


def one_for_each_response(formula: str | Formula | Formulas) -> Formulas:
    """One formula for each response, with each `mvbind()` split into its arguments."""
    given = mvbf(formula)
    responses = []
    for stated in given.responses:
        left, right = both_sides(stated.main)
        response, additions = split_response(left)
        if not (isinstance(response, Call) and response.name == "mvbind"):
            responses.append(stated)
            continue
        for argument in response.args:
            left = Binary("|", argument, additions) if additions else argument
            responses.append(replace(stated, main=deparse(Binary("~", left, right))))
    if not responses:
        raise FormulaError("mvbind() needs responses, as in mvbind(y1, y2) ~ x.")
    return Formulas(tuple(responses), given.rescor)


def right_sides(formulas: Formulas) -> list[Node]:
    """The right-hand side of every formula that is a sum of terms, and not a curve."""
    sides = []
    for formula in formulas.responses:
        if not formula.nl:
            sides.append(both_sides(formula.main)[1])
        sides += [side for name, side in formula.by_parameter().items() if name not in formula.curves]
    return sides


def excused_cells(syntaxes: Sequence["ResponseSyntax"], frame: pd.DataFrame) -> dict[str, np.ndarray]:
    """For each column, the rows in which no response needs it, since their `subset()` leaves the row out."""
    excused: dict[str, np.ndarray] = {}
    for syntax in syntaxes:
        left_out = np.zeros(len(frame), bool)
        always_needed = []
        subset = syntax.additions.get("subset")
        if isinstance(subset, Subset):
            subset.learn(frame)
            left_out = ~subset.mask(frame)
            always_needed = subset.columns()
        for name in syntax.needed_columns:
            excused[name] = excused.get(name, True) & left_out & (name not in always_needed)
    return excused


def numbered_alternatives(syntaxes: Sequence["ResponseSyntax"], frame: pd.DataFrame) -> list[str]:
    """The column of a choice model's alternatives, if it holds numbers. They are labels, and no amounts."""
    names = [name for syntax in syntaxes if syntax.family.unit for name in syntax.family.columns()[1:]]
    numbered = [name for name in names if frame[name].dtype.kind in "iuf"]
    return [name for name in numbered if remembered("numbers are labels", name, lambda: True)]


def _label(node: Node) -> str:
    """A column's own name, without the quotes that a formula may need, or else the expression's text."""
    return node.name if isinstance(node, Name) else deparse(node)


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
        self._read_left(left)
        self._read_right(left, right, frame)
        self._list_columns()
        if not formula.nl and isinstance(self.response, Name) and (self.response,) in self.main.terms:
            raise FormulaError(f"{self.text!r} is on both sides of the formula. Remove it from the right.")

    def _read_left(self, left: Node) -> None:
        """Read the response and its additions, which may change the family."""
        self.response, additions = split_response(left)
        self.additions = read_additions(additions, self.family, self.response)
        for addition in self.additions.values():
            self.family = addition.adapt(self.family, [*self.formula.by_parameter(), *self.formula.fixed])
        self.text = _label(self.response)
        #: The label and the expression of each column of the response.
        self.outcomes: list[tuple[str, Node]] = [(self.text, self.response)]
        if isinstance(self.response, Call) and self.response.name == "cbind":
            unnamed = [(_label(argument), argument) for argument in self.response.args]
            self.outcomes = [*unnamed, *self.response.kwargs]
        self.response_columns = variables(self.response)
        if not self.response_columns:
            raise FormulaError(f"The response {self.text} names no column of the data.")

    def _read_right(self, left: Node, right: Node, frame: pd.DataFrame) -> None:
        """Read the terms of the main formula, and those of the `further` ones, by parameter."""
        formula = self.formula
        for side in (right, *formula.by_parameter().values()):
            refuse_unsupported(side)
        if self.family.unit and is_bar(right) and not formula.nl:
            _refuse_parts(left, right, self.family)
        # The columns that a `.` stands for.
        used = {*variables(left), *self._family_columns(), *self.family.unit_keys}
        dot = [name for name in frame.columns if isinstance(name, str) and name not in used]

        if formula.nl:
            self.main = _curve(right)
        else:
            self.main = _terms(spelled_by_column(right, frame, dot), dot, formula.cmc is not False)
        self.further: dict[str, Terms] = {}
        for name, side in formula.by_parameter().items():
            if name in formula.curves:
                self.further[name] = _curve(side)
            else:
                self.further[name] = _terms(
                    spelled_by_column(side, frame, dot), dot, self._has_cell_means(name)
                )

        #: Parameters that a non-linear formula names, each after those that its own formula names.
        self.nlpars = formula.nonlinear_parameters()
        if formula.nl and not self.nlpars:
            raise FormulaError(
                "A non-linear formula needs a formula for each of its parameters, such as 'a ~ 1'."
            )
        for curve in formula.curve_sides().values():
            nonlinear.refuse_group_terms(curve, self.nlpars or ["a"])

    def _has_cell_means(self, name: str) -> bool:
        """Whether a factor keeps all its levels in this parameter's formula, if that has no intercept."""
        if name in self.formula.cmcs:
            return self.formula.cmcs[name]
        if self.formula.cmc or self.family.intercept != "thresholds":
            return True
        # The thresholds set an ordinal model's scale, so one level's disc must stay at its link's origin.
        relative = [dpar.name for dpar in self.family.dpars if dpar.link != "identity"]
        return not (name.startswith("disc") and name in relative)

    def _family_columns(self) -> list[str]:
        return [*self.family.columns(), *filter(None, [self.family.cluster])]

    def _list_columns(self) -> None:
        """List the columns, each as often as it is read."""
        all_terms = (self.main, *self.further.values())
        #: Columns on the right of any formula.
        self.predictor_columns = [
            name
            for terms in all_terms
            for name in columns_of(terms)
            if name not in self.nlpars or name not in nonlinear.curve_names(terms)
        ]
        added = [name for addition in self.additions.values() for name in addition.columns()]
        added += [name for addition in self.additions.values() for name in addition.design_columns()]
        self.columns = [*self.response_columns, *added, *self._family_columns(), *self.predictor_columns]

        optional = [name for addition in self.additions.values() for name in addition.optional_columns()]
        if self.family.gaps_are_data:
            optional += self.response_columns
        for terms in all_terms:
            optional += columns_of(terms, optional=True)
        #: Columns in which a missing value drops the row: those with a use that is not optional.
        self.needed_columns = [
            name for name in self.columns if self.columns.count(name) > optional.count(name)
        ]
