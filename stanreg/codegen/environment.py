"""The Jinja environment, and the few helpers that templates call."""

import math
import textwrap
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from operator import methodcaller
from pathlib import Path
from typing import Any

import jinja2
from jinja2.bccache import Bucket

from stanreg.core.fragment import Operand
from stanreg.engine.cmdstan.cache import cache_folder, digest
from stanreg.engine.program import USER_CODE_NOTE


class Expr(str):
    """Stan code for a quantity on its natural scale."""

    #: The same on the scale of its link.
    linear: str
    link: str
    #: It is a vector with one value a row.
    by_row: bool


def expr(linear: str, link: str = "identity", by_row: bool = False) -> Expr:
    """The quantity that has the code `linear` on the scale of a link."""
    result = Expr(macros("links.stan.j2").inverse(link, linear).strip())
    result.linear = linear
    result.link = link
    result.by_row = by_row
    return result


def operands(dpars: Iterable[Operand], channels: Iterable[Any] = (), row: str = "") -> dict[str, Expr]:
    """A family's `p`: for all rows, or for those that `row` indexes (`n` is one row)."""
    p = {}
    for dpar in dpars:
        code = dpar.stan
        if dpar.by_row and row:
            code += f"[{row}]"
        p[dpar.name] = expr(code, dpar.link, by_row=dpar.by_row and row != "n")
    # Terms that reach the family through the same channel add up.
    for part in channels:
        code = part.operand(row)
        if part.channel in p:
            code = f"({p[part.channel]} + {code})"
        p[part.channel] = expr(code, by_row=part.by_row)
    return p


def number(value: Any) -> str:
    """A number as Stan reads it back exactly; text passes through."""
    if isinstance(value, str):
        return value
    if math.isinf(value):
        return "positive_infinity()" if value > 0 else "negative_infinity()"
    if value == int(value) and abs(value) < 2**31:  # Stan's integers have 32 bits.
        return str(int(value))
    return repr(float(value))


def with_suffix(distribution: str, suffix: str, y: str = "") -> str:
    """`normal(a, b)` as `normal_lpdf(y | a, b)`, or without `y` as `normal_rng(a, b)`."""
    name, _, rest = distribution.partition("(")
    has_arguments = rest != ")"
    bar = " | " if y and has_arguments else ""
    return f"{name}_{suffix}({y}{bar}{rest}"


def _plain(text: Any) -> str:
    return "".join(char if char.isprintable() else " " for char in str(text))


@jinja2.pass_context
def remark(context: Any, text: Any) -> str:
    """User text for the end of a `//` comment. A cached program has none, since it serves many models."""
    return "" if context["generic"] else _plain(text)


@jinja2.pass_context
def legend(context: Any, title: str, labels: Iterable[Any]) -> str:
    """Comment lines that number some labels."""
    if context["generic"]:
        return ""
    # Non-breaking spaces keep each number beside its label while the lines are wrapped.
    entries = ", ".join(f"{k} = {_plain(label)}".replace(" ", "\xa0") for k, label in enumerate(labels, 1))
    lines = textwrap.wrap(
        f"{_plain(title)}: {entries}",
        90,
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join(f"// {line}".replace("\xa0", " ") for line in lines)


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """Compiling the templates is a quarter of a small first fit. Where the cache is not writable, it is repeated."""

    def __init__(self) -> None:
        # Jinja's key covers each template's text, and this file holds the settings under which they are compiled.
        settings = digest(Path(__file__).read_bytes(), jinja2.__version__)
        super().__init__(str(cache_folder() / "templates" / settings))

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            Path(self.directory).mkdir(parents=True, exist_ok=True)
            super().dump_bytecode(bucket)


@cache
def environment() -> jinja2.Environment:
    made = jinja2.Environment(
        loader=jinja2.PackageLoader("stan_templates", "."),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        bytecode_cache=_CompiledTemplates(),
    )
    made.globals.update(expr=expr, operands=operands, remark=remark, legend=legend)
    made.globals.update(user_code_note=USER_CODE_NOTE)
    made.filters.update(number=number, with_suffix=with_suffix, summand=methodcaller("summand"))
    return made


@cache
def template(source: str | Path) -> jinja2.Template:
    """A template of the package by name, or any other by path."""
    if isinstance(source, Path):
        return environment().from_string(source.read_text(encoding="utf-8"))
    return environment().get_template(source)


def macros(name: str) -> Any:
    return template(name).module
