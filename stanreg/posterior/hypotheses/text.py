"""Reading a hypothesis such as `"x:a > 2 * r_g[g01,x]"`."""

import re
from dataclasses import dataclass

from stanreg.core.errors import FormulaError, LimitError
from stanreg.core.limits import MAX_FORMULA_LENGTH
from stanreg.formula.nodes import Binary, Name, Node, deparse
from stanreg.formula.parse import parse

#: Unlike a column's name in a formula, a parameter's may hold `:`, any symbol, and an index in brackets.
_LETTER = r"""[^\s\-+*/^()<>=!,&|%~`"'\[\]]"""
_TOKEN = re.compile(
    rf"""`(?:[^`\\]|\\.)*+`
    | (?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?(?!{_LETTER})
    | (?P<name>{_LETTER}++(?:\[[^\[\]]*+\]{_LETTER}*+)*+)
    | \s+ | .""",
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class Hypothesis:
    """A claim about the sign of `difference`."""

    label: str
    difference: Node
    sign: str

    @classmethod
    def read(cls, text: object) -> "Hypothesis":
        if not isinstance(text, str):
            raise FormulaError(f"A hypothesis is text such as 'x > 0', not a {type(text).__name__}.")
        if len(text) > MAX_FORMULA_LENGTH:
            raise LimitError(
                f"The hypothesis has {len(text):,} characters; the limit is {MAX_FORMULA_LENGTH:,}."
            )
        tokens = list(_TOKEN.finditer(text.strip()))
        signs = [k for k, token in enumerate(tokens) if token[0] in ("=", "<", ">")]
        if len(signs) != 1 or signs[0] in (0, len(tokens) - 1) or tokens[signs[0] - 1][0] == "!":
            raise FormulaError(
                f"{text[:200]!r} is not a hypothesis. Write two sides with one of =, < or > between them."
            )
        sides, sign = (tokens[: signs[0]], tokens[signs[0] + 1 :]), tokens[signs[0]][0]
        left, right = ("".join(token[0].strip() for token in side) for side in sides)
        label = f"({left}) {sign} 0" if right == "0" else f"({left})-({right}) {sign} 0"
        return cls(label, Binary("-", *(parse("".join(map(_quoted, side))) for side in sides)), sign)


def _quoted(token: re.Match[str]) -> str:
    return deparse(Name(token[0])) if token["name"] else token[0]
