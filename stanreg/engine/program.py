"""The little that the engine reads from a Stan program's text: its parameters, and whether it may be optimised."""

import re
from typing import Literal

Support = Literal["real", "positive", "other"]

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"[^"\n]*"', re.DOTALL)
_BLOCK = re.compile(r"(?:\A|\})\s*parameters\s*\{(.*?)\}\s*(?:\Z|transformed|model|generated)", re.DOTALL)
_INNERMOST_BRACKETS = re.compile(r"\[[^\[\]]*\]|\([^()]*\)")

#: The comment at the top of a program that holds code from outside the package. stanc's optimiser changes what
#: ordinary code means: early returns, copies of vectors and `A * log(B)`. stanreg's own templates avoid those.
USER_CODE_NOTE = "// Holds your own Stan code. Compile it without stanc's --O1, which can change its meaning."


def may_optimise(code: str) -> bool:
    """Whether stanc's optimiser may rewrite the program."""
    return USER_CODE_NOTE not in code


def without_comments(code: str) -> str:
    """The program with a space for each comment, and its strings emptied."""
    return _COMMENT_OR_STRING.sub(lambda found: '""' if found[0][0] == '"' else " ", code)


def parameters(code: str) -> dict[str, Support]:
    """The names in the `parameters` block, in order, each with the kind of values it may take."""
    block = _BLOCK.search(without_comments(code))
    found: dict[str, Support] = {}
    for declaration in block[1].split(";") if block else ():
        text, removed = declaration, 1
        while removed:
            text, removed = _INNERMOST_BRACKETS.subn(" ", text)
        bounds = re.search(r"<(.*)>", text, re.DOTALL)
        words = [word for word in re.findall(r"\w+", re.sub(r"(?s)<.*>", " ", text)) if word != "array"]
        if words:
            found.update(dict.fromkeys(words[1:], _support(words[0], bounds[1] if bounds else "")))
    return found


def _support(kind: str, bounds: str) -> Support:
    if kind not in ("real", "vector", "row_vector", "matrix"):
        return "other"
    if re.fullmatch(r"\s*lower\s*=\s*0\s*", bounds):
        return "positive"
    return "other" if re.search(r"\b(lower|upper)\s*=", bounds) else "real"
