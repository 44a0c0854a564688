"""A response's formulas, read against its family but before they meet the rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from stanreg.core.errors import FormulaError
from stanreg.families.additions import read_additions
from stanreg.families.registry import as_family
from stanreg.formula.algebra import expand
from stanreg.formula.bf import Formula, Formulas, both_sides, mvbf
from stanreg.formula.functions import refuse_unsupported
from stanreg.formula.nodes import Binary, Call, Name, Node, deparse, variables
from stanreg.terms import nonlinear
from stanreg.terms.predictor import columns_of


def split_response(left: Node) -> tuple[Node, Node | None]:
    """The response and its additions."""
    return (left.left, left.right) if isinstance(left, Binary) and left.op == "|" else (left, None)


def one_for_each_response(formula: str | Formula | Formulas) -> Formulas:
    """The formulas with each `mvbind()` spelled out."""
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


class ResponseSyntax:
    """The response, additions and terms of one `bf`, and the columns that they read."""

    def __init__(self, formula: Formula, family: Any, available: Sequence[Any]) -> None:
        self.formula = formula
        self.family = as_family(family if formula.family is None else formula.family)
        left, right = both_sides(formula.main)
        self.response, additions = split_response(left)
        self.additions = read_additions(additions, self.family)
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
        used = {*variables(left), *self.family.columns()}
        dot = [name for name in available if isinstance(name, str) and name not in used]
        self.main = nonlinear.as_terms(right) if formula.nl else expand(right, dot)
        self.further = {name: expand(node, dot) for name, node in formula.by_parameter().items()}
        #: Parameters that a non-linear formula names.
        self.nlpars = [name for name in self.further if formula.nl and name in variables(right)]
        if formula.nl and not self.nlpars:
            raise FormulaError(
                "A non-linear formula needs a formula for each of its parameters, such as 'a ~ 1'."
            )
        main = [name for name in columns_of(self.main) if name not in self.nlpars]
        #: Columns on the right of any formula.
        self.predictor_columns = [
            *main,
            *(name for terms in self.further.values() for name in columns_of(terms)),
        ]
        added = [name for addition in self.additions.values() for name in addition.columns()]
        self.columns = [*self.response_columns, *added, *self.family.columns(), *self.predictor_columns]
        optional = [name for addition in self.additions.values() for name in addition.optional_columns()]
        #: Columns in which a gap spoils its row.
        self.needed_columns = [
            name for name in self.columns if self.columns.count(name) > optional.count(name)
        ]
        if not formula.nl and isinstance(self.response, Name) and (self.response,) in self.main.terms:
            raise FormulaError(f"{self.text!r} is on both sides of the formula. Remove it from the right.")
