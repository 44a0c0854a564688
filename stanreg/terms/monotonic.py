"""`mo(x)`: an effect that only rises or only falls over the levels of an ordered predictor."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, FormulaError, LimitError
from stanreg.core.fragment import Fragment
from stanreg.core.learned import remembered
from stanreg.core.limits import MAX_BASIS_SIZE, MAX_BY_LEVELS
from stanreg.core.parameter import COEFFICIENTS, Parameter, Section
from stanreg.design.levels import MISSING
from stanreg.design.matrix import Design
from stanreg.design.names import brms_name
from stanreg.design.variable import Variable
from stanreg.families.support import refuse_rows
from stanreg.formula.algebra import Terms, is_bar
from stanreg.formula.nodes import Call, Name, Node, arguments, deparse, variables
from stanreg.terms.base import Effects, Share, Term, slopes_parameter, spread_of
from stanreg.terms.gaussian_block import Curve
from stanreg.terms.scope import Build, Request, Rows, Scope

SIMPLEXES = Section("Monotonic Simplex Parameters", 55)


def is_mo(node: Node) -> bool:
    return isinstance(node, Call) and node.name == "mo"


def _arguments(node: Node) -> dict[str, Node]:
    assert isinstance(node, Call)
    return arguments(node, ["x", "id"], 1)


class OrderedPredictor:
    """The levels of an ordered factor, or every whole number from the least to the greatest."""

    def __init__(self, node: Node, frame: pd.DataFrame) -> None:
        self.variable = variable = Variable.learn(node, frame)
        self.label = f"mo({variable.label})"
        if variable.levels is None:
            values = variable.numbers(frame)
            self.least, steps = remembered("range", variable.label, lambda: (values.min(), np.ptp(values)))
            ordered = bool(np.isfinite(values).all() and (values == np.round(values)).all())
        else:
            steps = len(variable.levels) - 1
            ordered = variable.levels.ordered
        if not ordered:
            raise DataError(
                f"{self.label} needs whole numbers or ordered levels. Declare their order with "
                "pandas.Categorical(values, categories=[...], ordered=True)."
            )
        if steps < 1:
            raise DataError(f"{self.label} has one level, so it has no effect to estimate. Remove it.")
        if steps >= MAX_BASIS_SIZE:
            raise LimitError(f"{self.label} is past the limit of {MAX_BASIS_SIZE} levels. Use s() instead.")
        self.steps = int(steps)

    def codes(self, frame: pd.DataFrame) -> np.ndarray:
        """Each row's level, from 0, or `MISSING`."""
        if self.variable.levels is not None:
            return self.variable.values(frame, labels=True).codes(self.variable.levels, self.label)
        levels = self.variable.numbers(frame) - self.least
        known = ~np.isnan(levels)
        refuse_rows(
            known & ~np.isin(levels, np.arange(self.steps + 1)),
            self.variable.series(frame),
            f"{self.label} knows the whole numbers from {self.least:g} to {self.least + self.steps:g}",
        )
        return np.where(known, levels, MISSING).astype(int)


def _heights(steps: np.ndarray) -> np.ndarray:
    """Levels x draws, and a last row of NaN that `MISSING` picks."""
    return np.vstack([0 * steps[:1], len(steps) * steps.cumsum(axis=0), np.nan * steps[:1]])


class Monotonic(Term):
    """As in brms, a coefficient is the mean step, and each has its own simplexes unless an `id` joins them."""

    functions: ClassVar[tuple[str, ...]] = ("mo",)
    order = 15
    #: Sets its Stan names apart from those of a subclass, and says what its coefficients are.
    ending = ""
    meaning = "mean steps of the monotonic effects"
    #: Whether a factor of a term is one that the design leaves out.
    is_special = staticmethod(is_mo)

    def __init__(self, claimed: Terms, scope: Scope) -> None:
        self.scope = scope
        self.suffix = self.ending + scope.suffix
        frame = scope.rows.frame
        calls = list(dict.fromkeys(node for term in claimed.terms for node in term if is_mo(node)))
        nodes = list(dict.fromkeys(_arguments(call)["x"] for call in calls))
        self.ordered = [OrderedPredictor(node, frame) for node in nodes]
        self.ones = self._ones(claimed)
        self.design = self.design_of(claimed, frame)
        if (count := len(self.design.columns) - 1) > MAX_BY_LEVELS and calls:
            raise LimitError(
                f"The mo() terms have {count:,} coefficients, each with its own simplex; the limit is "
                f"{MAX_BY_LEVELS:,}. Merge levels of the factor that they interact with."
            )
        self.multiplied = [not all(map(self.is_special, claimed.terms[k])) for k in self.design.assign[1:]]

        simplexes: dict[Hashable, Parameter] = {}
        #: For each coefficient, its simplexes and the places of their predictors.
        self.factors: list[list[tuple[Parameter, int]]] = []
        coefs = self.design.columns[1:]
        for coef, term in zip(coefs, self.design.assign[1:], strict=True):
            self.factors.append([])
            for k, call in enumerate((call for call in calls if call in claimed.terms[term]), 1):
                given = _arguments(call)
                place = nodes.index(given["x"])
                key = given.get("id", (coef, k))
                if key not in simplexes:
                    name = brms_name(deparse(given["id"])) if "id" in given else f"{coef}{k}"
                    simplexes[key] = self._simplex(name, place, len(simplexes) + 1)
                if simplexes[key].size != self.ordered[place].steps:
                    raise FormulaError(f"{deparse(call)} shares its id with a predictor of other levels.")
                self.factors[-1].append((simplexes[key], place))

        section = Section(COEFFICIENTS, 14)
        scale = scope.spread / spread_of(self._typical(scope.rows), centred=False)
        self.slopes = slopes_parameter(scope, "bsp", self.suffix, coefs, section, self.meaning, scale=scale)
        self.parameters = [self.slopes, *simplexes.values()]

    @classmethod
    def _ones(cls, claimed: Terms) -> dict[str, float]:
        return {deparse(node): 1.0 for term in claimed.terms for node in term if cls.is_special(node)}

    @classmethod
    def design_of(cls, claimed: Terms, frame: pd.DataFrame) -> Design:
        """With a column of ones standing in for each mo(), the design holds what multiplies it."""
        terms = tuple(
            tuple(Name(deparse(n)) if cls.is_special(n) else n for n in term) for term in claimed.terms
        )
        return Design.learn(Terms(True, terms), frame.assign(**cls._ones(claimed)))

    def _simplex(self, coef: str, place: int, number: int) -> Parameter:
        scope = self.scope
        steps = self.ordered[place].steps
        names = scope.elements("simo", steps, coef)
        return Parameter(
            f"simo{self.suffix}_{number}",
            "simplex",
            (f"Jmo{self.suffix}_{place + 1}",),
            (steps,),
            names,
            [scope.slot("simo", coef, default="dirichlet(1)", own_default=True)],
            SIMPLEXES,
            [name[5:] for name in names],
            "each step's part of the whole effect",
        )

    @classmethod
    def claims(cls, factors: tuple[Node, ...]) -> bool:
        return any(map(is_mo, factors)) and not any(map(is_bar, factors))

    @classmethod
    def columns(cls, factors: tuple[Node, ...]) -> list[str]:
        nodes = [_arguments(node)["x"] if is_mo(node) else node for node in factors]
        return [name for node in nodes for name in variables(node)]

    @classmethod
    def stepwise(cls, factors: tuple[Node, ...]) -> list[str]:
        return cls.columns(tuple(filter(is_mo, factors)))

    @classmethod
    def learn(cls, claimed: Terms, scope: Scope, earlier: Sequence[Term]) -> Sequence[Self]:
        return [cls(claimed, scope)] if claimed.terms else []

    def _multipliers(self, rows: Rows) -> np.ndarray:
        return self.design.matrix(rows.frame.assign(**self.ones))[:, 1:]

    def _typical(self, rows: Rows) -> np.ndarray:
        """Its columns at steps that are not quite equal, so that none is aliased with a linear term."""
        columns = self._multipliers(rows)
        heights = [(one.codes(rows.frame) / one.steps) ** 1.1 * one.steps for one in self.ordered]
        for k, factors in enumerate(self.factors):
            columns[:, k] *= np.prod([heights[place] for _, place in factors], axis=0)
        return columns

    def effects(self, rows: Rows) -> Iterator[Effects]:
        yield Effects(self.slopes.names, self.slopes.slots, self._typical(rows))

    def curved_share(self, rows: Rows) -> Curve:
        multipliers = self._multipliers(rows)
        data = {f"multiplier {k}": column for k, column in enumerate(multipliers.T)}
        data |= {f"level {place}": ordered.codes(rows.frame) for place, ordered in enumerate(self.ordered)}

        def share(values: Mapping[str, np.ndarray]) -> np.ndarray:
            total: Any = 0.0
            for k, factors in enumerate(self.factors):
                effect = values[self.slopes.stan][k] * values[f"multiplier {k}"]
                for simplex, place in factors:
                    effect = effect * _heights(values[simplex.stan])[values[f"level {place}"][..., 0]]
                total = total + effect
            return total

        return Curve(share, data, self.parameters)

    def fragment(self, build: Build) -> Fragment:
        s = self.suffix
        multipliers = self._multipliers(build.rows)
        data: dict[str, Any] = {f"Ksp{s}": self.slopes.size}
        for j, one in enumerate(self.ordered, 1):
            data |= {f"Jmo{s}_{j}": one.steps, f"Xmo{s}_{j}": one.codes(build.rows.frame) + 1}
        data |= {f"Csp{s}_{k + 1}": multipliers[:, k] for k in np.flatnonzero(self.multiplied)}
        pairs = [[(simplex.stan, place + 1) for simplex, place in factors] for factors in self.factors]
        context = {
            "s": s,
            "predictors": [one.variable.label for one in self.ordered],
            "columns": list(zip(pairs, self.multiplied, strict=True)),
        }
        return Fragment("terms/monotonic.stan.j2", context, data, self.parameters, key=("monotonic", s))

    def _factors(self, request: Request) -> Sequence[Sequence[Share]]:
        """For each coefficient, what multiplies it besides the data."""
        codes = [one.codes(request.rows.frame) for one in self.ordered]
        heights = {simplex: _heights(request.draws.take(simplex.names)) for simplex in self.parameters[1:]}

        def height(simplex: Parameter, place: int) -> Share:
            return lambda rows: heights[simplex][codes[place][rows]]

        return [[height(*pair) for pair in factors] for factors in self.factors]

    def bind_columns(self, request: Request) -> Callable[[int, np.ndarray], np.ndarray]:
        """What one of the coefficients multiplies on the rows at some positions, as rows x draws."""
        multipliers = self._multipliers(request.rows)
        varying = self._factors(request)

        def column(k: int, rows: np.ndarray) -> np.ndarray:
            values = multipliers[rows, k, None]
            for factor in varying[k]:
                values = values * factor(rows)
            return values

        return column

    def bind(self, request: Request, so_far: Share) -> Share:
        column = self.bind_columns(request)
        slopes = request.draws.take(self.slopes.names)
        return lambda rows: sum((slope * column(k, rows) for k, slope in enumerate(slopes)), np.zeros((1, 1)))
