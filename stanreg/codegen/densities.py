"""A family's density, tails and draws as Stan expressions, and the functions that these call.

A family's template gives `distribution(p)`, such as `normal(mu, sigma)`. `docs/extending.md` lists the rest.
A wrapper such as `ZerosDensity` holds other densities and has the same methods, so wrappers nest.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from stanreg.codegen.environment import Expr, expr, macros, with_suffix
from stanreg.families.zeros import ZeroInflated

#: A family's parameters and known values by name: the `p` of its template.
Operands = dict[str, Expr]
#: Gives the operands and the response on the rows that an index picks; "n" is one row, and "" all.
Selector = Callable[[str], tuple[Operands, Expr]]
_LARGEST_INT = "2147483647"


@dataclass(frozen=True)
class Statement:
    """`left ~ value` or, without `left`, `target += value`. With `loop`, once for each `n` in those rows."""

    value: str
    left: str = ""
    loop: str = ""
    comment: str = ""


@dataclass
class Declarations:
    """What the expressions written so far refer to. Functions come after those that they call."""

    #: Ends the Stan identifiers of this response.
    suffix: str
    #: The operands that are whole numbers.
    integers: Collection[str]
    #: Templates under `functions/`, which all responses share.
    library: dict[str, None] = field(default_factory=dict)
    functions: dict[str, str] = field(default_factory=dict)
    #: For each set of rows, whether their numbers are read as well as their count.
    subsets: dict[str, bool] = field(default_factory=dict)

    def include(self, name: str) -> None:
        path = f"functions/{name}.stan.j2"
        for other in getattr(macros(path), "uses", ()):
            self.include(other)
        self.library[path] = None

    def rows(self, subset: str) -> str:
        self.subsets[subset] = True
        return f"rows_{subset}{self.suffix}"

    def count(self, subset: str) -> str:
        self.subsets.setdefault(subset, False)
        return f"N_{subset}{self.suffix}"

    def call(self, name: str, p: Operands, define: Callable[[str, Operands, str], str]) -> str:
        """`name(operands)`. At its first use, `define(name, its own operands, their declarations)` writes it."""
        own, declared = {}, []
        for key, one in p.items():
            prefix = {"identity": "", "1/mu^2": "inv_square_"}.get(one.link, f"{one.link}_")
            own[key] = expr(prefix + key, one.link, one.by_row)
            kinds = ("int", "array[] int") if key in self.integers else ("real", "vector")
            declared.append(f"{kinds[one.by_row]} {prefix}{key}")
        if (signature := f"{name}({declared})") not in self.functions:
            self.functions[signature] = define(name, own, ", ".join(declared))
        return f"{name}({', '.join(one.linear for one in p.values())})"


class Density:
    """Expressions from a family's template: its own macros, or else the functions of its `distribution`."""

    def __init__(self, template: Any, declarations: Declarations) -> None:
        self.template, self.family, self.declarations = template, template.family, declarations
        self.support = self.family.support
        self.name = re.sub(r"\W", "_", self.family.name).lower() + declarations.suffix
        self.type, self.kind = ("int", "lpmf") if self.support.integer else ("real", "lpdf")
        self.vectorised = getattr(template, "vectorised", True) is True
        self.vectorised_tails = getattr(template, "vectorised_tails", False)
        #: How one row is picked for a density that takes only arrays and vectors.
        self.one_row = "n:n" if getattr(template, "takes_slices", False) else "n"
        #: What stands for no lower and no upper bound.
        self.open_ends = ("negative_infinity()", "positive_infinity()")
        if self.support.integer:
            self.open_ends = ("-1" if self.support.lower >= 0 else f"-{_LARGEST_INT}", _LARGEST_INT)

    def _use(self, role: str) -> None:
        for name in getattr(self.template, "uses", {}).get(role, ()):
            if text := self.template.text(name):
                self.declarations.functions[name] = text
            else:
                self.declarations.include(name)

    def _expression(self, macro: str, suffix: str, p: Operands, *y: Expr) -> str:
        self._use("vectorised" if macro == "log_density" and y[0].by_row else macro)
        if body := getattr(self.template, f"{macro}_body", None):
            define = partial(macros("common.stan.j2").named_density, self.type, y[0].by_row, body)
            call = self.declarations.call(f"{self.name}_stable_{suffix}", p, define)
            return call.replace("(", f"({y[0]} | ", 1)
        return self.template.text(macro, p, *y) or with_suffix(self.template.distribution(p), suffix, *y)

    def log_density(self, p: Operands, y: Expr) -> str:
        return self._expression("log_density", self.kind, p, y)

    def log_cdf(self, p: Operands, y: Expr) -> str:
        return self._expression("log_cdf", "lcdf", p, y)

    def log_sf(self, p: Operands, y: Expr) -> str:
        return self._expression("log_sf", "lccdf", p, y)

    def draw(self, p: Operands) -> str:
        return self._expression("rng", "rng", p)

    def statements(self, at: Selector, rows: str = "") -> list[Statement]:
        """What adds the density of some rows to the target, at once if the family can."""
        p, y = at(rows)
        if whole := self.template.text("whole", p):
            return [Statement(whole, y)]
        if not self.vectorised:
            return [Statement(self.log_density(*at("n")), loop=rows or "1:N")]
        if any(hasattr(self.template, macro) for macro in ("log_density", "log_density_body")):
            return [Statement(self.log_density(p, y))]
        self._use("vectorised")
        return [Statement(self.template.distribution(p), y)]

    def is_open(self, end: str, upper: bool) -> str:
        """The Stan condition that a bound leaves nothing out."""
        return f"{end} == {self.open_ends[upper]}" if self.support.integer else f"is_inf({end})"

    def _between(self, macro: str, p: Operands, low: str, high: str) -> str:
        """A call of one of the functions of an interval, whose ends are open where they are ""."""
        define = getattr(macros("families/between.stan.j2"), macro)
        call = self.declarations.call(f"{self.name}_{macro}", p, lambda *own: define(self, *own).strip())
        return call.replace("(", f"({low or self.open_ends[0]}, {high or self.open_ends[1]}, ", 1)

    def log_mass(self, p: Operands, low: str, high: str, inline: bool = True) -> str:
        """The log probability above `low` and at most `high`."""
        if inline and self.family.runs_user_code:  # It may read variables that no function can see.
            return macros("families/between.stan.j2").inline_mass(self, p, low, high).strip()
        return self._between("log_mass", p, low, high)

    def draw_between(self, p: Operands, low: str, high: str) -> str:
        return self._between("between_rng", p, low, high)


class ZerosDensity(Density):
    """Zero-inflation or a hurdle, as named functions around the density `base`."""

    def __init__(self, template: Any, declarations: Declarations) -> None:
        super().__init__(template, declarations)
        self.base = density_of(template.base, declarations)

    def _expression(self, macro: str, suffix: str, p: Operands, *y: Expr) -> str:
        define = getattr(self.template, macro)
        call = self.declarations.call(f"{self.name}_{suffix}", p, lambda *own: define(self, *own))
        return call.replace("(", f"({y[0]} | ", 1) if y else call

    def inner(self, p: Operands) -> Operands:
        """The operands of `base`."""
        return {name: one for name, one in p.items() if name != self.family.gate}

    def _total(self, subset: str, at: Selector, value: Callable[[Operands], str]) -> str:
        """The sum over some rows of a function of the gate."""
        if at("")[0][self.family.gate].by_row:
            return f"sum({value(at(self.declarations.rows(subset))[0])})"
        return f"{self.declarations.count(subset)} * {value(at('')[0])}"

    def statements(self, at: Selector, rows: str = "") -> list[Statement]:
        if rows:
            return super().statements(at, rows)
        template, inner = self.template, self.declarations.rows("inner")
        found = self.base.statements(at, inner)
        passing = self._total("inner", at, template.log_passing)
        if self.family.skips_zero:
            passing += f" - sum(log1m_exp({template.log_zero(self, at(inner)[0])}))"
        found.append(Statement(passing))
        comment = "Zeros and ones" if template.with_ones else "Zeros"
        if template.inflated or template.with_ones:
            outer = template.log_outer(self, *at("n"))
            return [*found, Statement(outer, loop=self.declarations.rows("outer"), comment=comment)]
        return [*found, Statement(self._total("outer", at, template.log_gate), comment=comment)]


def density_of(template: Any, declarations: Declarations) -> Density:
    """The density that a family's rendered template describes."""
    return (ZerosDensity if isinstance(template.family, ZeroInflated) else Density)(template, declarations)
