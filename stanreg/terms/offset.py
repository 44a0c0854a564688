"""`offset(x)`: a known part of the predictor."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from stanreg.core.errors import FormulaError
from stanreg.core.fragment import Fragment
from stanreg.design.variable import Variable
from stanreg.families.support import refuse_rows
from stanreg.formula.algebra import Terms
from stanreg.formula.nodes import Call, Node, arguments, deparse
from stanreg.terms.base import Share, Term
from stanreg.terms.scope import Build, Request, Rows, Scope

TEMPLATE = "terms/offset.stan.j2"


def lone_call(factors: tuple[Node, ...]) -> Call:
    """The call of a special term that cannot be part of an interaction."""
    if len(factors) > 1 or not isinstance(factors[0], Call):
        raise FormulaError(
            f"{':'.join(map(deparse, factors))} cannot be an interaction. Join its parts with '+', "
            "or move the interaction inside the call."
        )
    return factors[0]


class Offset(Term):
    functions = ("offset",)
    order = 10
    explanatory = False

    def __init__(self, claimed: Terms, frame: pd.DataFrame, suffix: str = "") -> None:
        nodes = [arguments(lone_call(factors), ["object"], 1)["object"] for factors in claimed.terms]
        self.variables = [Variable.learn(node, frame) for node in nodes]
        self.suffix = suffix

    @classmethod
    def learn(cls, claimed: Terms, scope: Scope, earlier: Sequence[Term]) -> Sequence[Self]:
        return [cls(claimed, scope.rows.frame, scope.suffix)] if claimed.terms else []

    def values(self, frame: pd.DataFrame) -> np.ndarray:
        total = sum((variable.numbers(frame) for variable in self.variables), np.zeros(len(frame)))
        refuse_rows(np.isinf(total), pd.Series(total, frame.index, name="offset"), "it must be finite")
        return total

    def known_share(self, rows: Rows) -> np.ndarray:
        return self.values(rows.frame)

    def fragment(self, build: Build) -> Fragment:
        s = self.suffix
        data = {f"offsets{s}": self.values(build.rows.frame)}
        return Fragment(TEMPLATE, {"s": s}, data)

    def bind(self, request: Request, so_far: Share) -> Share:
        offsets = self.values(request.rows.frame)[:, None]
        return lambda rows: offsets[rows]
