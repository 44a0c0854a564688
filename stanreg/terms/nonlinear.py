"""Non-linear formulas: arithmetic over data and parameters that have formulas of their own."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, FormulaError
from stanreg.core.fragment import Fragment
from stanreg.design.variable import Variable
from stanreg.families.support import refuse_rows
from stanreg.formula.algebra import Terms
from stanreg.formula.evaluate import evaluate
from stanreg.formula.nodes import (
    BUILT_IN,
    COMPARISONS,
    Binary,
    Call,
    Name,
    Node,
    Paren,
    Unary,
    deparse,
    variables,
    walk,
)
from stanreg.formula.stan import to_stan, to_stan_vector
from stanreg.terms.base import Share, Term
from stanreg.terms.gaussian_block import Curve
from stanreg.terms.scope import Build, Request, Rows, Scope

#: No formula can spell this call, so only `as_terms` makes it.
_MARK = "non-linear`"


def as_terms(expression: Node) -> Terms:
    """The curve as a single term, which `NonLinear` claims."""
    return Terms(False, ((Call(_MARK, (expression,), ()),),))


def curve_names(terms: Terms) -> list[str]:
    """The columns and parameters in a curve; none for a sum of terms."""
    calls = (factors[0] for factors in terms.terms)
    marked = [call for call in calls if isinstance(call, Call) and call.name == _MARK]
    return [name for call in marked for name in variables(call)]


def _bare(node: Node) -> Node:
    return _bare(node.inner) if isinstance(node, Paren) else node


def _is_condition(node: Node) -> bool:
    match _bare(node):
        case Binary("|" | "||", left, right):
            return _is_condition(left) or _is_condition(right)
        case Binary(op) | Unary(op):
            return op in (*COMPARISONS, "%in%", "&", "&&", "!")
    return False


def _joins_columns(node: Node, nlpars: Sequence[str]) -> bool:
    return all(
        (isinstance(part, Binary) and part.op == "|") or (isinstance(part, Name) and part.name not in nlpars)
        for part in walk(node)
    )


def refuse_group_terms(expression: Node, nlpars: Sequence[str]) -> None:
    """Refuse a `|` that would be read as "or" where it looks like a group-level term."""
    logical: set[int] = set()
    for node in walk(expression):
        match node:
            case Call("I" | "ifelse", (first, *_)) | Unary("!", first):
                logical.add(id(_bare(first)))
            case Binary("*", left, right):  # A switch, as in a * (smokes | drinks).
                logical |= {id(side) for side in map(_bare, (left, right)) if _joins_columns(side, nlpars)}
            case Binary("&" | "&&", left, right):
                logical |= {id(_bare(left)), id(_bare(right))}
            case Binary("|" | "||", left, right) if id(node) in logical or _is_condition(right):
                logical |= {id(_bare(left)), id(_bare(right))}
            case Binary("|" | "||" as bar, left, right) if not _is_condition(left):
                varying = [name for name in nlpars if name in variables(left)]
                term = f"(1 {bar} {deparse(right)})" if varying else f"({deparse(node)})"
                example = (varying or nlpars)[0]
                raise FormulaError(
                    f"A non-linear formula is arithmetic, and cannot hold the group-level term ({deparse(node)}). "
                    f"Put that in the formula of the parameter that varies, as in '{example} ~ 1 + {term}'. "
                    f"To shift the whole curve by group, add a parameter u to it, with 'u ~ 0 + {term}'. "
                    f"For a logical 'or', write I({deparse(node)})."
                )


class NonLinear(Term):
    functions = (_MARK,)
    order = 30

    def __init__(self, call: Call, scope: Scope) -> None:
        self.scope = scope
        self.expression = call.args[0]
        frame = scope.rows.frame
        names = [name for name in variables(self.expression) if name not in scope.nlpars]
        names = [name for name in names if name in frame or name not in BUILT_IN]
        self.covariates = {name: Variable.learn(Name(name), frame) for name in names}
        for name, variable in self.covariates.items():
            if variable.dates(frame) is not None:
                raise DataError(
                    f"{name!r} holds dates or times, which a non-linear formula cannot compute with. Make a column "
                    f"of days, as in (data[{name!r}] - start) / pandas.Timedelta(days=1)."
                )
            if variable.levels is not None and frame[name].dtype != bool:
                raise DataError(
                    f"{name!r} holds labels, which a non-linear formula cannot compute with. "
                    f"Put it in the formula of a parameter, as in 'a ~ {name}'."
                )
        #: Parameters with a formula such as `k ~ 1`, which are one number in Stan.
        self.constant = {
            name: predictor.population
            for name, predictor in scope.nlpars.items()
            if len(predictor.terms) == 1 and predictor.population.coefs == ["Intercept"]
        }
        # Stan computes each parameter once, for the first of the family's predictors that needs it.
        predictors = scope.response.predictors.values()
        earlier = (term for predictor in predictors for term in predictor.terms_of(NonLinear))
        done = {name for term in earlier for name in term.vectors()}
        self.computed = [] if scope.nlpar else [name for name in self.vectors() if name not in done]
        vectors = {*self.covariates, *scope.nlpars} - set(self.constant)
        whole = to_stan_vector(self.expression, self._stan_names("").__getitem__, vectors)
        self.code = whole or to_stan(self.expression, self._stan_names("[n]").__getitem__)
        self.by_row = not whole

    @classmethod
    def learn(cls, claimed: Terms, scope: Scope, earlier: Sequence[Term]) -> Sequence[Self]:
        return [cls(call, scope) for (call,) in claimed.terms if isinstance(call, Call)]

    def vectors(self) -> list[str]:
        """The parameters that it needs row by row, each after those that it needs in turn."""
        needed = []
        for name, predictor in self.scope.nlpars.items():
            for term in predictor.terms_of(NonLinear):
                needed += term.vectors()
            if name not in self.constant:
                needed.append(name)
        return list(dict.fromkeys(needed))

    def _stan_names(self, row: str) -> dict[str, str]:
        names = {name: f"C{self.scope.suffix}_{k}{row}" for k, name in enumerate(self.covariates, 1)}
        names |= {name: predictor.operand.stan + row for name, predictor in self.scope.nlpars.items()}
        return names | {name: f"{term.slopes.stan}[1]" for name, term in self.constant.items()}

    def _values(self, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        values = {name: variable.numbers(frame) for name, variable in self.covariates.items()}
        for name, column in values.items():
            refuse_rows(np.isinf(column), pd.Series(column, frame.index, name=name), "it must be finite")
        return values

    def curved_share(self, rows: Rows) -> Curve:
        return Curve(lambda values: evaluate(self.expression, values.__getitem__), self._values(rows.frame))

    def fragment(self, build: Build) -> Fragment:
        s = self.scope.suffix
        values = self._values(build.rows.frame)
        varying = [self.scope.response.nlpars[name] for name in self.computed]
        return Fragment(
            "terms/nonlinear.stan.j2",
            {"s": s, "code": self.code, "by_row": self.by_row, "columns": list(values)},
            {f"C{s}_{k}": column for k, column in enumerate(values.values(), 1)},
            parts={
                "nlpars": [predictor.fragment(build) for predictor in varying],
                "constants": [term.coefficients(build) for term in self.constant.values()],
            },
        )

    def bind_curve(self, request: Request) -> Callable[[np.ndarray, dict[str, np.ndarray]], np.ndarray]:
        """The curve on the rows at some positions, as a function of its parameters' values there."""
        data = {name: column[:, None] for name, column in self._values(request.rows.frame).items()}

        def curve(rows: np.ndarray, nlpars: dict[str, np.ndarray]) -> np.ndarray:
            values = nlpars | {name: column[rows] for name, column in data.items()}
            return np.asarray(evaluate(self.expression, values.__getitem__), float)

        return curve

    def bind(self, request: Request, so_far: Share) -> Share:
        nlpars = {name: predictor.bind(request)[""] for name, predictor in self.scope.nlpars.items()}
        curve = self.bind_curve(request)
        return lambda rows: curve(rows, {name: share(rows) for name, share in nlpars.items()})
