"""The plan of one response's likelihood, with its additions. `likelihood.stan.j2` prints it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from stanreg.codegen.densities import Declarations, Operands, Statement, density_of
from stanreg.codegen.environment import Expr, expr, operands, with_suffix
from stanreg.families.additions.observation import INTERVAL, LEFT, NONE, RIGHT

#: Known values that act on a density from outside, so the family does not see them.
_OUTSIDE = ("weights", "cens", "rcens", "lb", "ub", "se", "seen")
#: The rows that one call of the threads' function sums over.
_SLICE = "first:last"
_CENSORING_CODES = {"left": LEFT, "right": RIGHT, "interval": INTERVAL}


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
    p = dict(p)
    if se := p.get("se"):
        if p["sigma"] == "0.0":
            p["sigma"] = se
        else:
            p["sigma"] = expr(f"sqrt(square({se}) + square({p['sigma']}))", by_row=se.by_row)
    if rate := p.get("rate"):
        mu = p["mu"]
        if mu.link == "log":
            p["mu"] = expr(f"{mu.linear} + log({rate})", "log", rate.by_row)
        else:
            times = ".*" if rate.by_row else "*"
            p["mu"] = expr(f"({mu} {times} {rate})", by_row=rate.by_row)
    return {name: operand for name, operand in p.items() if name not in _OUTSIDE}


class Planner:
    """Decides the statements from the context of a response's fragment, whose parts are rendered.

    Throughout, `rows` is a Stan index: "" for all rows, "n" for one, or the name or range of several.
    """

    def __init__(self, context: Mapping[str, Any]) -> None:
        self.context = context
        self.y = context["y"]
        self.dpars = context["dpars"]
        self.predictors = context["predictors"]
        self.channels = [part for predictor in self.predictors for part in predictor.channels]
        integers = [name for name, values in context["response"].added.items() if values.dtype.kind == "i"]
        self.declarations = Declarations(context["s"], integers)
        self.density = density_of(context["family"], self.declarations)
        #: Row n's parameters and known values, those in `_OUTSIDE` among them.
        self.row = operands(self.dpars, row="n")
        #: Row n's truncation, as an interval that is open below; "" for no bound.
        self.low = str(self.row.get("lb", ""))
        self.high = str(self.row.get("ub", ""))
        if self.low and self.density.support.integer:
            self.low = f"({self.low} - 1)"

    def at(self, rows: str) -> tuple[Operands, Expr]:
        """The family's operands and the response, on these rows."""
        p = _adjusted(operands(self.dpars, self.channels, rows))
        y = f"{self.y}[{rows}]" if rows else self.y
        return p, expr(y, by_row=rows != "n")

    def plan(self) -> Plan:
        threaded = "grains" in self.context
        rows = _SLICE if threaded else ""
        main, *others = self.predictors
        glm = self._glm(rows)
        if glm:
            statements = [glm]
            predictors = [main.prepare()]
        else:
            statements = [*self._observed(rows), *self._censored(), *self._truncated()]
            predictors = [main.assign()]
        predictors += [predictor.assign() for predictor in others]

        arguments = None
        if threaded:
            statements = [self._as_value(statement) for statement in statements]
            arguments = self._thread_arguments(uses_glm=glm is not None)
        generated = self.context["generated"]
        return Plan(
            self.declarations,
            predictors,
            statements,
            threaded=arguments,
            log_lik=self.pointwise() if "log_lik" in generated else None,
            draw=self.draw() if "y_rep" in generated else "",
        )

    def _as_value(self, statement: Statement) -> Statement:
        """The statement without `~`, for the threads' function, which adds values up."""
        if not statement.left:
            return statement
        return Statement(with_suffix(statement.value, self.density.kind, statement.left))

    def _glm(self, rows: str) -> Statement | None:
        """The whole likelihood as a `_glm` distribution, which takes the design and slopes of `mu` itself.

        None if the family, its link, the predictor or an addition rules that out.
        """
        main = self.predictors[0]
        if self.row.keys() & {"weights", "cens", "lb", "ub"}:
            return None
        if self.dpars[0].name != "mu" or not main.suits_glm:
            return None

        # All other terms of the predictor go into the distribution's intercept.
        design = main.population.design()
        intercept = main.rest()
        if rows:
            design = f"{design}[{rows}]"
            if main.others:
                intercept = f"rest[{rows}]"
        mu = expr(intercept, self.dpars[0].link, by_row=bool(main.others))
        p = _adjusted(operands(self.dpars, self.channels, rows) | {"mu": mu})
        if p["mu"].link != mu.link:  # An exposure has multiplied the mean outside the link.
            return None

        template = self.density.template
        distribution = template.text("glm", p, design, f"b{main.population.s}")
        if not distribution:
            return None
        _, y = self.at(rows)
        return Statement(distribution, left=template.text("glm_response", y) or y)

    def _thread_arguments(self, uses_glm: bool) -> dict[str, str]:
        """What the threads' function reads: for each declaration, the value that it is given."""
        arguments = {f"data {self.context['response'].unsized(self.y)}": self.y}
        dpars = self.dpars
        if uses_glm:
            main = self.predictors[0]
            design = main.population.design()
            arguments[f"data matrix {design}"] = design
            arguments["vector b"] = "b"
            if main.others:
                arguments["vector rest"] = main.rest()
            elif main.population.intercept:
                arguments["real Intercept"] = main.rest()
            dpars = dpars[1:]  # Those arguments stand for mu.

        for dpar in dpars:
            if not dpar.stan.isidentifier():  # A number is written into the function.
                continue
            if not dpar.by_row:
                stan_type = "real"
            elif dpar.name in self.declarations.integers:
                stan_type = "array[] int"
            else:
                stan_type = "vector"
            arguments[f"{stan_type} {dpar.stan}"] = dpar.stan
        for channel in self.channels:
            name = channel.operand("")
            arguments[f"vector {name}"] = name
        return arguments

    def _row_by_row(self, value: str, rows: str, sign: str = "") -> Statement:
        """The statement that adds an expression in `n`, times the row's weight, for each of these rows."""
        if "weights" in self.row:
            value = f"{self.row['weights']} * {value}"
        return Statement(sign + value, loop=rows or "1:N")

    def _has(self, subset: str) -> bool:
        """Whether to write a statement for a set of rows. A program for these data alone omits an empty one."""
        sizes = self.context["subsets"]
        return subset in sizes and (self.context["generic"] or sizes[subset] > 0)

    def _observed(self, rows: str) -> list[Statement]:
        """The statements for the rows that are not censored."""
        # stanli cannot index whole numbers by no rows, so this one set, if empty, is left out of any program.
        if self.context["subsets"].get("observed") == 0:
            return []
        if "cens" in self.row:
            rows = self.declarations.rows("observed")
        if "weights" in self.row:
            return [self._row_by_row(self.density.log_density(*self.at("n")), rows)]
        return self.density.statements(self.at, rows)

    def _tail(self, low: str, high: str, subset: str, sign: str = "") -> Statement:
        """The statement for the log probability above `low`, or else up to `high`, on a set of rows.

        One end is an expression in `n`, and the other is "".
        """
        log_tail = self.density.log_sf if low else self.density.log_cdf
        end = low or high
        rows = self.declarations.rows(subset)
        if self.density.vectorised_tails and "weights" not in self.row:
            p, _ = self.at(rows)
            ends = expr(end.replace("[n]", f"[{rows}]"), by_row=True)
            return Statement(sign + log_tail(p, ends))
        p, _ = self.at("n")
        return self._row_by_row(log_tail(p, expr(end)), rows, sign)

    def _censored_ends(self) -> dict[str, tuple[str, str]]:
        """For each kind of censoring that needs a statement, the interval that holds row n's response."""
        _, y = self.at("n")
        ends: dict[str, tuple[str, str]] = {"left": (self.low, y), "right": (y, self.high)}
        if "rcens" in self.row:
            upper = str(self.row["rcens"])
            if self.high:
                upper = f"({upper} < {self.high} ? {upper} : {self.high})"
            ends["interval"] = (y, upper)
        return {kind: interval for kind, interval in ends.items() if self._has(kind)}

    def _censored(self) -> Iterator[Statement]:
        """One statement for each kind of censoring."""
        p, _ = self.at("n")
        for kind, (low, high) in self._censored_ends().items():
            if low and high:
                log_mass = self.density.log_mass(p, low, high)
                statement = self._row_by_row(log_mass, self.declarations.rows(kind))
            else:
                statement = self._tail(low, high, kind)
            yield replace(statement, comment=f"{kind.capitalize()}-censored rows")

    def _truncated(self) -> Iterator[Statement]:
        """The statement, if any, that divides by the probability within the bounds."""
        if not self._has("truncated"):
            return
        if self.low and self.high:
            p, _ = self.at("n")
            statement = self._row_by_row(self.density.log_mass(p, self.low, self.high), "", sign="-")
        else:
            statement = self._tail(self.low, self.high, "truncated", sign="-")
        yield replace(statement, comment="Truncation")

    def pointwise(self) -> Pointwise:
        """Row n's log likelihood, for `log_lik` or for a mixture."""
        density = self.density
        p, y = self.at(density.one_row)
        by_censoring = {NONE: density.log_density(p, y)}
        for kind, (low, high) in self._censored_ends().items():
            if low and high:
                value = density.log_mass(p, low, high)
            elif low:
                value = density.log_sf(p, y)
            else:
                value = density.log_cdf(p, y)
            by_censoring[_CENSORING_CODES[kind]] = value
        cases = [(f"{self.row.get('cens')} == {code}", value) for code, value in by_censoring.items()]

        log_mass = ""
        if self._has("truncated"):
            log_mass = density.log_mass(p, self.low, self.high)
        # `seen` is zero where the response is missing.
        weight = " * ".join(self.row[name] for name in ("weights", "seen") if name in self.row)
        return Pointwise(cases, log_mass, weight)

    def draw(self) -> str:
        """The expression that simulates row n's response."""
        # Categories are drawn by their densities; other responses by an `_rng` for one row.
        row = self.density.one_row if self.density.family.categories else "n"
        p, _ = self.at(row)
        if self.low or self.high:
            return self.density.draw_between(p, self.low, self.high)
        return self.density.draw(p)
