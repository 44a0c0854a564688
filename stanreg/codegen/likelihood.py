"""The plan of one response's likelihood, with its additions. `likelihood.stan.j2` prints it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from stanreg.codegen.densities import Declarations, Operands, Statement, density_of
from stanreg.codegen.environment import Expr, expr, operands, with_suffix
from stanreg.families.additions.observation import INTERVAL, LEFT, NONE, RIGHT

#: Known values that act on a density from outside, so the family does not see them.
_OUTSIDE = ("weights", "cens", "rcens", "lb", "ub", "se", "seen")
_SLICE = "first:last"


@dataclass(frozen=True)
class Pointwise:
    """Row `n`'s log likelihood: the first case that holds, less `log_mass`, times `weight`."""

    #: Conditions and values. The last case needs no condition.
    cases: list[tuple[str, str]]
    log_mass: str
    weight: str


@dataclass(frozen=True)
class Plan:
    declarations: Declarations
    #: Stan code that computes the predictors which the statements read.
    predictors: list[str]
    statements: list[Statement]
    #: If threads share the statements: the value of each argument of their function, by its declaration.
    threaded: Mapping[str, str] | None
    log_lik: Pointwise | None
    draw: str


def _adjusted(p: Operands) -> Operands:
    """The operands with known standard errors and exposures taken in, as in `observation.adjusted`."""
    if se := p.get("se"):
        joined = expr(f"sqrt(square({se}) + square({p['sigma']}))", by_row=se.by_row)
        p = p | {"sigma": se if p["sigma"] == "0.0" else joined}
    if (rate := p.get("rate")) and p["mu"].link == "log":
        p = p | {"mu": expr(f"{p['mu'].linear} + log({rate})", "log", rate.by_row)}
    elif rate:
        p = p | {"mu": expr(f"({p['mu']} {'.*' if rate.by_row else '*'} {rate})", by_row=rate.by_row)}
    return {name: one for name, one in p.items() if name not in _OUTSIDE}


class Planner:
    """Decides the statements from the context of a response's fragment, whose parts are rendered."""

    def __init__(self, context: Mapping[str, Any]) -> None:
        self.context, self.y, self.dpars = context, context["y"], context["dpars"]
        self.predictors = context["predictors"]
        self.channels = [part for predictor in self.predictors for part in predictor.channels]
        integers = [name for name, values in context["response"].added.items() if values.dtype.kind == "i"]
        self.declarations = Declarations(context["s"], integers)
        self.density = density_of(context["family"], self.declarations)
        #: Row n's known values, and its truncation as an interval that is open below; "" for no bound.
        self.row = operands(self.dpars, row="n")
        self.low, self.high = (str(self.row.get(side, "")) for side in ("lb", "ub"))
        if self.low and self.density.support.integer:
            self.low = f"({self.low} - 1)"

    def at(self, rows: str) -> tuple[Operands, Expr]:
        y = expr(f"{self.y}[{rows}]" if rows else self.y, by_row=rows != "n")
        return _adjusted(operands(self.dpars, self.channels, rows)), y

    def plan(self) -> Plan:
        rows, generated = _SLICE if "grains" in self.context else "", self.context["generated"]
        glm = self._glm(rows)
        statements = [glm] if glm else [*self._observed(rows), *self._censored(), *self._truncated()]
        if rows:  # A function adds values up, so it has no use for `~`.
            kind = self.density.kind
            statements = [Statement(with_suffix(s.value, kind, s.left)) if s.left else s for s in statements]
        first, *others = self.predictors
        return Plan(
            self.declarations,
            [first.prepare() if glm else first.assign(), *(one.assign() for one in others)],
            statements,
            dict(self._arguments(bool(glm))) if rows else None,
            self.pointwise() if "log_lik" in generated else None,
            self.draw() if "y_rep" in generated else "",
        )

    def _glm(self, rows: str) -> Statement | None:
        """The whole likelihood as a `_glm` distribution, which takes the design and slopes of `mu` itself."""
        main, template = self.predictors[0], self.density.template
        plain = not self.row.keys() & {"weights", "cens", "lb", "ub"}
        if not (plain and self.dpars[0].name == "mu" and main.suits_glm):
            return None
        design, intercept = main.population.design(), main.rest()
        if rows:
            design, intercept = f"{design}[{rows}]", f"rest[{rows}]" if main.others else intercept
        mu = expr(intercept, self.dpars[0].link, bool(main.others))
        p, y = _adjusted(operands(self.dpars, self.channels, rows) | {"mu": mu}), self.at(rows)[1]
        found = template.text("glm", p, design, f"b{main.population.s}") if p["mu"].link == mu.link else ""
        return Statement(found, template.text("glm_response", y) or y) if found else None

    def _arguments(self, glm: bool) -> Iterator[tuple[str, str]]:
        """What the threads' function reads: each declaration, and the value that it is given."""
        main = self.predictors[0]
        yield f"data {self.context['response'].unsized(self.y)}", self.y
        if glm:
            yield f"data matrix {main.population.design()}", main.population.design()
            yield "vector b", "b"
            if main.others or main.population.intercept:
                yield "vector rest" if main.others else "real Intercept", main.rest()
        for one in self.dpars[glm:]:
            kind = "array[] int" if one.name in self.declarations.integers else "vector"
            if one.stan.isidentifier():
                yield f"{kind if one.by_row else 'real'} {one.stan}", one.stan
        yield from ((f"vector {part.operand('')}", part.operand("")) for part in self.channels)

    def _each(self, value: str, rows: str, sign: str = "") -> Statement:
        weight = f"{self.row['weights']} * " if "weights" in self.row else ""
        return Statement(f"{sign}{weight}{value}", loop=rows or "1:N")

    def _has(self, subset: str) -> bool:
        """Whether to write a statement for a set of rows. A program for these data alone omits an empty one."""
        return subset in self.context["subsets"] and bool(
            self.context["generic"] or self.context["subsets"][subset]
        )

    def _observed(self, rows: str) -> list[Statement]:
        # stanli cannot index whole numbers by no rows, so this one set, if empty, is left out of any program.
        if self.context["subsets"].get("observed") == 0:
            return []
        rows = self.declarations.rows("observed") if "cens" in self.row else rows
        if "weights" in self.row:
            return [self._each(self.density.log_density(*self.at("n")), rows)]
        return self.density.statements(self.at, rows)

    def _tail(
        self, tail: Callable[[Operands, Expr], str], end: str, subset: str, sign: str = ""
    ) -> Statement:
        """One tail beyond `end`, an expression in `n`, on a set of rows."""
        rows = self.declarations.rows(subset)
        if self.density.vectorised_tails and "weights" not in self.row:
            bound = expr(end.replace("[n]", f"[{rows}]"), by_row=True)
            return Statement(sign + tail(self.at(rows)[0], bound))
        return self._each(tail(self.at("n")[0], expr(end)), rows, sign)

    def _censored_ends(self) -> dict[str, tuple[str, str]]:
        """For each kind of censoring that needs a statement, the interval that holds row n's response."""
        y, rcens, high = self.at("n")[1], self.row.get("rcens"), self.high
        ends = {"left": (self.low, y), "right": (y, high)}
        if rcens:
            ends["interval"] = y, f"({rcens} < {high} ? {rcens} : {high})" if high else rcens
        return {kind: pair for kind, pair in ends.items() if self._has(kind)}

    def _censored(self) -> Iterator[Statement]:
        for kind, (low, high) in self._censored_ends().items():
            if low and high:
                mass = self.density.log_mass(self.at("n")[0], low, high)
                found = self._each(mass, self.declarations.rows(kind))
            else:
                found = self._tail(self.density.log_sf if low else self.density.log_cdf, low or high, kind)
            yield replace(found, comment=f"{kind.capitalize()}-censored rows")

    def _truncated(self) -> Iterator[Statement]:
        density, low, high = self.density, self.low, self.high
        if not self._has("truncated"):
            return
        if low and high:
            found = self._each(density.log_mass(self.at("n")[0], low, high), "", "-")
        else:
            found = self._tail(density.log_sf if low else density.log_cdf, low or high, "truncated", "-")
        yield replace(found, comment="Truncation")

    def pointwise(self) -> Pointwise:
        density, (p, y) = self.density, self.at(self.density.one_row)
        cases = [(NONE, density.log_density(p, y))]
        for kind, (low, high) in self._censored_ends().items():
            tail = density.log_sf if low else density.log_cdf
            value = density.log_mass(p, low, high) if low and high else tail(p, y)
            cases.append(({"left": LEFT, "right": RIGHT}.get(kind, INTERVAL), value))
        return Pointwise(
            [(f"{self.row.get('cens')} == {code}", value) for code, value in cases],
            density.log_mass(p, self.low, self.high) if self._has("truncated") else "",
            " * ".join(self.row[name] for name in ("weights", "seen") if name in self.row),
        )

    def draw(self) -> str:
        # Categories are drawn by their densities; other responses by an `_rng` for one row.
        p = self.at(self.density.one_row if self.density.family.categories else "n")[0]
        if self.low or self.high:
            return self.density.draw_between(p, self.low, self.high)
        return self.density.draw(p)
