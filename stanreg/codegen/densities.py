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
#: Writes a Stan function, from its name, its operands as its body sees them, and their declarations.
Definition = Callable[[str, Operands, str], str]
#: Stan's integers have 32 bits.
_LARGEST_INT = "2147483647"
#: What starts the name of an argument on a link's scale, where that is not the link's own name.
_LINK_PREFIXES = {"identity": "", "1/mu^2": "inv_square_"}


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
        """Add a function of the library, after those that it uses."""
        path = f"functions/{name}.stan.j2"
        for other in getattr(macros(path), "uses", ()):
            self.include(other)
        self.library[path] = None

    def rows(self, subset: str) -> str:
        """The Stan array with the numbers of a set's rows, which is then declared."""
        self.subsets[subset] = True
        return f"rows_{subset}{self.suffix}"

    def count(self, subset: str) -> str:
        """The Stan integer with the size of a set of rows, which is then declared."""
        self.subsets.setdefault(subset, False)
        return f"N_{subset}{self.suffix}"

    def call(self, name: str, p: Operands, define: Definition, leading: str = "") -> str:
        """The call `name(<leading><operands>)`, whose function `define` writes at its first use.

        The operands are passed on the scale of their links, under names such as `log_mu`.
        """
        inside = {}
        declared = []
        for key, operand in p.items():
            argument = _LINK_PREFIXES.get(operand.link, f"{operand.link}_") + key
            inside[key] = expr(argument, operand.link, operand.by_row)
            scalar, container = ("int", "array[] int") if key in self.integers else ("real", "vector")
            declared.append(f"{container if operand.by_row else scalar} {argument}")
        signature = f"{name}({declared})"
        if signature not in self.functions:
            self.functions[signature] = define(name, inside, ", ".join(declared))
        values = ", ".join(operand.linear for operand in p.values())
        return f"{name}({leading}{values})"


class Density:
    """Expressions from a family's template: its own macros, or else the functions of its `distribution`."""

    def __init__(self, template: Any, declarations: Declarations) -> None:
        self.template = template
        self.family = template.family
        self.declarations = declarations
        self.support = self.family.support
        #: Starts the names of the Stan functions that are written for it.
        self.name = re.sub(r"\W", "_", self.family.name).lower() + declarations.suffix
        self.vectorised = getattr(template, "vectorised", True) is True
        self.vectorised_tails = getattr(template, "vectorised_tails", False)
        #: How one row is picked for a density that takes only arrays and vectors.
        self.one_row = "n:n" if getattr(template, "takes_slices", False) else "n"
        #: The Stan type of one response, and the suffix of its density.
        self.type = "real"
        self.kind = "lpdf"
        #: What stands for no lower and no upper bound.
        self.open_ends = ("negative_infinity()", "positive_infinity()")
        if self.support.integer:
            self.type = "int"
            self.kind = "lpmf"
            below_all = "-1" if self.support.lower >= 0 else f"-{_LARGEST_INT}"
            self.open_ends = (below_all, _LARGEST_INT)

    def _declare_functions(self, role: str) -> None:
        """Declare what the template `uses` in this role: its own macro of that name, or else the library's."""
        for name in getattr(self.template, "uses", {}).get(role, ()):
            if text := self.template.text(name):
                self.declarations.functions[name] = text
            else:
                self.declarations.include(name)

    def _expression(self, macro: str, suffix: str, p: Operands, *y: Expr) -> str:
        """One of the family's functions, such as the macro `log_cdf` with the suffix `lcdf`. A draw has no `y`.

        The template gives it as the body of a Stan function, as an expression, or through its `distribution`.
        """
        if macro == "log_density" and y[0].by_row:
            self._declare_functions("vectorised")
        else:
            self._declare_functions(macro)
        if body := getattr(self.template, f"{macro}_body", None):
            define = partial(macros("common.stan.j2").named_density, self.type, y[0].by_row, body)
            return self.declarations.call(f"{self.name}_stable_{suffix}", p, define, leading=f"{y[0]} | ")
        if expression := self.template.text(macro, p, *y):
            return expression
        return with_suffix(self.template.distribution(p), suffix, *y)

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
        if joint_distribution := self.template.text("whole", p):
            return [Statement(joint_distribution, left=y)]
        if not self.vectorised:
            return [Statement(self.log_density(*at("n")), loop=rows or "1:N")]
        if any(hasattr(self.template, macro) for macro in ("log_density", "log_density_body")):
            return [Statement(self.log_density(p, y))]
        self._declare_functions("vectorised")
        return [Statement(self.template.distribution(p), left=y)]

    def is_open(self, end: str, upper: bool) -> str:
        """The Stan condition that a bound leaves nothing out."""
        if self.support.integer:
            return f"{end} == {self.open_ends[upper]}"
        return f"is_inf({end})"

    def _between(self, macro: str, p: Operands, low: str, high: str) -> str:
        """A call of one of the functions of an interval, whose ends are open where they are ""."""
        write = getattr(macros("families/between.stan.j2"), macro)

        def define(name: str, inside: Operands, declared: str) -> str:
            return write(self, name, inside, declared).strip()

        ends = f"{low or self.open_ends[0]}, {high or self.open_ends[1]}, "
        return self.declarations.call(f"{self.name}_{macro}", p, define, leading=ends)

    def log_mass(self, p: Operands, low: str, high: str, inline: bool = True) -> str:
        """The log probability above `low` and at most `high`."""
        if inline and self.family.runs_user_code:  # It may read variables that no function can see.
            return macros("families/between.stan.j2").inline_mass(self, p, low, high).strip()
        return self._between("log_mass", p, low, high)

    def draw_between(self, p: Operands, low: str, high: str) -> str:
        """A draw from the distribution truncated to above `low` and at most `high`."""
        return self._between("between_rng", p, low, high)


class ZerosDensity(Density):
    """Zero-inflation or a hurdle, as named functions around the density `base`."""

    def __init__(self, template: Any, declarations: Declarations) -> None:
        super().__init__(template, declarations)
        self.base = density_of(template.base, declarations)

    def _expression(self, macro: str, suffix: str, p: Operands, *y: Expr) -> str:
        define = partial(getattr(self.template, macro), self)
        leading = f"{y[0]} | " if y else ""
        return self.declarations.call(f"{self.name}_{suffix}", p, define, leading)

    def inner(self, p: Operands) -> Operands:
        """The operands of `base`: all but the gate, which is the probability `zi`, `hu` or `zoi`."""
        return {name: operand for name, operand in p.items() if name != self.family.gate}

    def _sum_over(self, subset: str, at: Selector, of_gate: Callable[[Operands], str]) -> str:
        """The sum over a set of rows of a function of the gate."""
        p, _ = at("")
        if not p[self.family.gate].by_row:
            return f"{self.declarations.count(subset)} * {of_gate(p)}"
        p, _ = at(self.declarations.rows(subset))
        return f"sum({of_gate(p)})"

    def statements(self, at: Selector, rows: str = "") -> list[Statement]:
        """For all rows: statements for the "inner" ones, which only `base` can give, and then for the "outer" ones."""
        if rows:
            return super().statements(at, rows)
        template = self.template
        inner_rows = self.declarations.rows("inner")
        of_base = self.base.statements(at, inner_rows)
        past_gate = self._sum_over("inner", at, template.log_passing)
        if self.family.skips_zero:  # Past a hurdle, the counts are truncated at zero.
            p, _ = at(inner_rows)
            past_gate += f" - sum(log1m_exp({template.log_zero(self, p)}))"

        comment = "Zeros and ones" if template.with_ones else "Zeros"
        if template.inflated or template.with_ones:
            log_density = template.log_outer(self, *at("n"))
            outer = Statement(log_density, loop=self.declarations.rows("outer"), comment=comment)
        else:
            outer = Statement(self._sum_over("outer", at, template.log_gate), comment=comment)
        return [*of_base, Statement(past_gate), outer]


def density_of(template: Any, declarations: Declarations) -> Density:
    """The density that a family's rendered template describes."""
    if isinstance(template.family, ZeroInflated):
        return ZerosDensity(template, declarations)
    return Density(template, declarations)
