"""What stands before a `|`: ordinary columns, `mmc()`, monotonic slopes, or effects that differ between thresholds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stanreg.core.errors import DataError, FormulaError
from stanreg.core.fragment import Fragment
from stanreg.design.matrix import Design
from stanreg.design.names import brms_name
from stanreg.design.variable import Variable
from stanreg.formula.algebra import Terms, expand
from stanreg.formula.nodes import Call, Node, deparse
from stanreg.terms.base import Term, spread_of
from stanreg.terms.category_specific import CategorySpecific, inner_terms, threshold_count
from stanreg.terms.grouping import Grouping
from stanreg.terms.monotonic import Monotonic
from stanreg.terms.scope import Build, Request, Scope

#: What multiplies one of the effects on the rows at some positions. It broadcasts to rows x draws.
Multiplier = Callable[[int, np.ndarray], np.ndarray]


class Columns:
    """Columns of the data, with one effect each."""

    channel = ""
    #: How many effects in a row share a column.
    steps = 1

    def __init__(self, formula: Terms, scope: Scope, earlier: Sequence[Term]) -> None:
        self.formula = formula
        self._adopt(scope.design(formula), scope)

    @classmethod
    def learn(cls, formula: Terms, scope: Scope, earlier: Sequence[Term]) -> Sequence["Columns"]:
        """The columns of these terms, in as many parts as need a group-level term of their own."""
        return [cls(formula, scope, earlier)]

    def weighted(self, grouping: Grouping) -> Grouping:
        """The grouping factor, with the members' weights that these columns need."""
        return grouping

    def _adopt(self, design: Design, scope: Scope) -> None:
        self.design = design
        #: Each effect's name, its term's place in the formula (-1 for the intercept), and its rough size.
        self.names, self.assign = list(design.columns), list(design.assign)
        self.scales = scope.spread / spread_of(scope.rows.matrix(design), centred=False)

    def drop(self, names: Sequence[str], scope: Scope) -> None:
        """Leave some columns out."""
        self._adopt(self.design.without(names), scope)

    def stan(self, build: Build, s: str) -> tuple[dict[str, Any], dict[str, Any], dict[str, Fragment]]:
        """Its part of the term's context, data and parts."""
        Z, ones = build.rows.matrix(self.design), self.design.columns == ("Intercept",)
        data = {} if ones else {f"Z{s}": Z[:, 0] if Z.shape[1] == 1 else Z}
        return {"intercept_only": ones, "width": Z.shape[1]}, data, {}

    def bind(self, request: Request) -> Multiplier:
        Z = request.rows.matrix(self.design)
        return lambda effect, rows: Z[rows, effect // self.steps, None]


class MemberColumns(Columns):
    """`mmc(x1, x2)`: a slope on a covariate that each member has its own value of.

    That is an intercept whose members' weights are multiplied by their covariates, and it is computed as one.
    """

    def __init__(self, formula: Terms, scope: Scope, earlier: Sequence[Term]) -> None:
        super().__init__(Terms(True, ()), scope, earlier)
        [[call]] = formula.terms
        assert isinstance(call, Call)
        if call.kwargs or not call.args:
            raise FormulaError(f"{deparse(call)} takes one covariate for each member, as in mmc(x1, x2).")
        frame = scope.rows.frame
        self.formula = formula
        self.names = [brms_name(deparse(call))]
        self.assign = [0]
        self.covariates = [Variable.learn(argument, frame) for argument in call.args]
        values = np.concatenate([covariate.numbers(frame) for covariate in self.covariates])
        if not np.isfinite(values).all():
            raise DataError(f"{deparse(call)} has an infinite value. Correct that row.")
        self.scales = scope.spread / spread_of(values[:, None], centred=False)

    @staticmethod
    def claims(factors: tuple[Node, ...]) -> bool:
        return len(factors) == 1 and isinstance(factors[0], Call) and factors[0].name == "mmc"

    @classmethod
    def learn(cls, formula: Terms, scope: Scope, earlier: Sequence[Term]) -> Sequence[Columns]:
        return [cls(replace(formula, terms=(term,)), scope, earlier) for term in formula.terms]

    def weighted(self, grouping: Grouping) -> Grouping:
        return grouping.with_covariates(self.covariates)


class ThresholdColumns(Columns):
    """`cs(x)`: each column has an effect at every threshold."""

    channel = CategorySpecific.channel

    def __init__(self, formula: Terms, scope: Scope, earlier: Sequence[Term]) -> None:
        self.steps = threshold_count(scope)
        super().__init__(formula, scope, earlier)
        self.names = [f"{name}[{k + 1}]" for name in self.names for k in range(self.steps)]
        self.assign = np.repeat(self.assign, self.steps).tolist()
        family: Any = scope.family
        # The chains must start where no level's thresholds cross.
        self.scales = np.repeat(self.scales, self.steps) * (0.01 if family.ordered_thresholds else 1)


class MonotonicColumns(Columns):
    """`mo(x)`: as in brms, the levels differ in the size of the effect, and share its steps."""

    def __init__(self, formula: Terms, scope: Scope, earlier: Sequence[Term]) -> None:
        self.formula, self.design = formula, Monotonic.design_of(formula, scope.rows.frame)
        found = next((term for term in earlier if type(term) is Monotonic), None)
        known = [set(name.split(":")) for name in found.design.columns[1:]] if found else []
        self.names, self.assign = list(self.design.columns[1:]), list(self.design.assign[1:])
        if found is None or any(set(name.split(":")) not in known for name in self.names):
            raise FormulaError(
                "A monotonic slope that varies takes its steps from the same population-level term. Write "
                f"{replace(formula, intercept=True).text()} outside the group-level term too, with the same "
                "lower-order terms, as in mo(x) + (mo(x) | g)."
            )
        self.monotonic = found
        self.places = [known.index(set(name.split(":"))) for name in self.names]
        self.names = [found.design.columns[1 + k] for k in self.places]
        self.scales = found.slopes.elements(found.slopes.scale)[self.places]

    def stan(self, build: Build, s: str) -> tuple[dict[str, Any], dict[str, Any], dict[str, Fragment]]:
        context = {"intercept_only": False, "width": len(self.places), "slopes": self.places}
        return context, {}, {"monotonic": self.monotonic.fragment(build)}

    def bind(self, request: Request) -> Multiplier:
        column = self.monotonic.bind_columns(request)
        return lambda effect, rows: column(self.places[effect], rows)


def split_effects(effects: Node) -> dict[type[Columns], Terms]:
    """The terms before a `|` by their kind, in brms's order."""
    whole = expand(effects)
    if any(map(CategorySpecific.claims, whole.terms)):
        if not all(map(CategorySpecific.claims, whole.terms)):
            raise FormulaError(
                f"({deparse(effects)} | ...) mixes cs() with other effects. Write two terms, and join them "
                "by an id if they are correlated, as in (cs(1) | p | g) + (0 + x | p | g)."
            )
        return {ThresholdColumns: inner_terms(whole)}
    monotonic = tuple(filter(Monotonic.claims, whole.terms))
    by_member = tuple(filter(MemberColumns.claims, whole.terms))
    ordinary = replace(whole, terms=tuple(term for term in whole.terms if term not in monotonic + by_member))
    found: dict[type[Columns], Terms] = {
        Columns: ordinary,
        MonotonicColumns: Terms(False, monotonic),
        MemberColumns: Terms(False, by_member),
    }
    return {kind: own for kind, own in found.items() if own.intercept or own.terms} or {Columns: ordinary}
