"""Non-linear formulas: arithmetic over data and parameters that have formulas of their own."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from stanreg.core.errors import DataError
from stanreg.core.fragment import Fragment
from stanreg.design.variable import Variable
from stanreg.formula.algebra import Terms
from stanreg.formula.evaluate import evaluate
from stanreg.formula.nodes import BUILT_IN, Call, Name, Node, variables
from stanreg.formula.stan import to_stan
from stanreg.terms.base import Share, Term
from stanreg.terms.scope import Build, Request, Scope

#: No formula can spell this call, so only `as_terms` makes it.
_MARK = "non-linear`"


def as_terms(expression: Node) -> Terms:
    """A right-hand side read as arithmetic."""
    return Terms(False, ((Call(_MARK, (expression,), ()),),))


class NonLinear(Term):
    functions = (_MARK,)
    order = 30

    def __init__(self, call: Call, scope: Scope) -> None:
        self.scope, self.expression = scope, call.args[0]
        frame = scope.rows.frame
        names = [name for name in variables(self.expression) if name not in scope.nlpars]
        names = [name for name in names if name in frame or name not in BUILT_IN]
        self.covariates = {name: Variable.learn(Name(name), frame) for name in names}
        for name, variable in self.covariates.items():
            if variable.levels is not None and frame[name].dtype != bool:
                raise DataError(
                    f"{name!r} holds labels, which a non-linear formula cannot compute with. "
                    f"Put it in the formula of a parameter, as in 'a ~ {name}'."
                )
        self.code = to_stan(self.expression, self._stan_names().__getitem__)

    @classmethod
    def learn(cls, claimed: Terms, scope: Scope, earlier: Sequence[Term]) -> Sequence[Self]:
        return [cls(call, scope) for (call,) in claimed.terms if isinstance(call, Call)]

    def _stan_names(self) -> dict[str, str]:
        names = {name: f"C{self.scope.suffix}[n, {k}]" for k, name in enumerate(self.covariates, 1)}
        return names | {name: f"{predictor.operand.stan}[n]" for name, predictor in self.scope.nlpars.items()}

    def fragment(self, build: Build) -> Fragment:
        s, frame = self.scope.suffix, build.rows.frame
        columns = [variable.numbers(frame) for variable in self.covariates.values()]
        return Fragment(
            "terms/nonlinear.stan.j2",
            {"s": s, "code": self.code, "columns": list(self.covariates)},
            {f"C{s}": np.column_stack(columns)} if columns else {},
            parts={"nlpars": [predictor.fragment(build) for predictor in self.scope.nlpars.values()]},
        )

    def bind(self, request: Request, so_far: Share) -> Share:
        nlpars = {name: predictor.bind(request)[""] for name, predictor in self.scope.nlpars.items()}
        data = {
            name: variable.numbers(request.rows.frame)[:, None] for name, variable in self.covariates.items()
        }

        def share(rows: np.ndarray) -> np.ndarray:
            values = {name: own(rows) for name, own in nlpars.items()} | {k: v[rows] for k, v in data.items()}
            return np.asarray(evaluate(self.expression, values.__getitem__), float)

        return share
