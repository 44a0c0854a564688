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
        """The hypothesis in a user's text, with brms's label."""
        tokens = _tokens(text)
        words = [token[0] for token in tokens]
        sign_places = [place for place, word in enumerate(words) if word in ("=", "<", ">")]
        if len(sign_places) != 1 or not _has_two_sides(words, sign_places[0]):
            raise FormulaError(
                f"{str(text)[:200]!r} is not a hypothesis. Write two sides with one of =, < or > between them."
            )
        place = sign_places[0]
        sign = words[place]
        left = tokens[:place]
        right = tokens[place + 1 :]
        label = f"({_compact(left)})"
        if _compact(right) != "0":
            label += f"-({_compact(right)})"
        return cls(f"{label} {sign} 0", Binary("-", _expression(left), _expression(right)), sign)


def _tokens(text: object) -> list[re.Match[str]]:
    if not isinstance(text, str):
        raise FormulaError(f"A hypothesis is text such as 'x > 0', not a {type(text).__name__}.")
    if len(text) > MAX_FORMULA_LENGTH:
        raise LimitError(f"The hypothesis has {len(text):,} characters; the limit is {MAX_FORMULA_LENGTH:,}.")
    return list(_TOKEN.finditer(text.strip()))


def words_of(text: object) -> list[str]:
    """The names, numbers, symbols and spaces of a hypothesis."""
    return [token[0] for token in _tokens(text)]


def _has_two_sides(words: list[str], sign_place: int) -> bool:
    """Whether something stands on each side of the sign, and the sign is not the end of `!=`."""
    return 0 < sign_place < len(words) - 1 and words[sign_place - 1] != "!"


def _compact(tokens: list[re.Match[str]]) -> str:
    """One side's text without the spaces between its tokens."""
    return "".join(token[0].strip() for token in tokens)


def _expression(tokens: list[re.Match[str]]) -> Node:
    """One side, parsed with each parameter's name in backquotes."""
    quoted = [deparse(Name(token[0])) if token["name"] else token[0] for token in tokens]
    return parse("".join(quoted))
