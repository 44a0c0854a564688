"""`cs(x)`: effects that differ between the thresholds of an ordinal model."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from stanreg.core.errors import FormulaError
from stanreg.core.fragment import Fragment
from stanreg.core.parameter import COEFFICIENTS, Parameter, Section
from stanreg.formula.algebra import Terms, expand
from stanreg.formula.nodes import arguments
from stanreg.terms.base import Effects, Share, Term, spread_of
from stanreg.terms.offset import lone_call
from stanreg.terms.scope import Build, Request, Rows, Scope


def threshold_count(scope: Scope) -> int:
    """At how many thresholds an effect can differ. A predictor without one set of them is refused."""
    thres = scope.additions.get("thres")
    if scope.intercept != "thresholds" or (thres and "gr" in thres.nodes):
        raise FormulaError(
            "cs() belongs in the main formula of an ordinal family (sratio, cratio, acat or cumulative), "
            "and not with thres(gr=). Write the predictor without it."
        )
    return scope.family.threshold_count


def inner_terms(claimed: Terms) -> Terms:
    """What some `cs()` calls hold, together."""
    inner = [expand(arguments(lone_call(factors), ["expr"], 1)["expr"]) for factors in claimed.terms]
    terms = sorted(dict.fromkeys(term for one in inner for term in one.terms), key=len)
    return Terms(all(one.intercept for one in inner), tuple(terms))


class CategorySpecific(Term):
    functions = ("cs",)
    order = 20
    channel = "cs"

    def __init__(self, claimed: Terms, scope: Scope) -> None:
        self.steps, terms = threshold_count(scope), inner_terms(claimed).terms
        if not terms:
            raise FormulaError("cs() needs a predictor, as in cs(x).")
        self.scope, self.design = scope, scope.rows.design(Terms(True, terms))
        family: Any = scope.family
        coefs, s = self.design.columns[1:], scope.suffix
        names = [name for coef in coefs for name in scope.elements("bcs", self.steps, coef)]
        self.slopes = Parameter(
            f"bcs{s}",
            "matrix",
            (f"nthres{s}", f"Kcs{s}"),
            (self.steps, len(coefs)),
            names,
            [scope.slot("b", coef) for coef in coefs for _ in range(self.steps)],
            Section(COEFFICIENTS, 15),
            [name[4:] for name in names],
            "effects at each threshold",
            scale=np.repeat(1 / spread_of(self.matrix(scope.rows), centred=False), self.steps),
            # Slopes that differ would make ordered thresholds cross.
            fragile=family.ordered_thresholds,
        )
        self.parameters = [self.slopes]

    @classmethod
    def learn(cls, claimed: Terms, scope: Scope, earlier: Sequence[Term]) -> Sequence[Self]:
        return [cls(claimed, scope)] if claimed.terms else []

    def matrix(self, rows: Rows) -> np.ndarray:
        return rows.matrix(self.design)[:, 1:]

    def coefficients(self) -> Fragment:
        """The parameters without the rows."""
        s = self.scope.suffix
        data = {f"Kcs{s}": self.slopes.shape[1]}
        return Fragment("terms/cs_coefficients.stan.j2", {"s": s}, data, self.parameters, key=("bcs", s))

    def fragment(self, build: Build) -> Fragment:
        s = self.scope.suffix
        context = {"s": s, "channel": self.channel, "by_row": True}
        data = {f"Xcs{s}": self.matrix(build.rows)}
        return Fragment("terms/cs.stan.j2", context, data, parts={"coefficients": self.coefficients()})

    def bind(self, request: Request, so_far: Share) -> Share:
        X = self.matrix(request.rows)
        b = request.draws.take(self.slopes.names).reshape(X.shape[1], self.steps, -1).swapaxes(0, 1).copy()
        return lambda rows: X[rows] @ b

    def effects(self, rows: Rows) -> Iterator[Effects]:
        for k in range(self.steps):
            own, at = slice(k, None, self.steps), np.arange(self.steps) == k
            yield Effects(self.slopes.names[own], self.slopes.slots[own], self.matrix(rows), at)
