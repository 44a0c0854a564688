"""The little that the engine reads from a Stan program's text: its parameters, and how it may be optimised."""

import re
from collections import Counter
from typing import Literal

Support = Literal["real", "positive", "other"]

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"[^"\n]*"', re.DOTALL)
_BLOCK = re.compile(r"(?:\A|\})\s*parameters\s*\{(.*?)\}\s*(?:\Z|transformed|model|generated)", re.DOTALL)
_INNERMOST_BRACKETS = re.compile(r"\[[^\[\]]*\]|\([^()]*\)")
#: The first line of the definition of a function, as the templates indent it.
_DEFINITION = re.compile(
    r"^  (?P<type>real|int|vector|matrix) (?P<name>\w+)\((?P<arguments>[^()]+)\) \{(?P<remark>.*)",
    re.MULTILINE,
)
#: How a template marks, on that line, a function of vectors that gains nothing from being inlined.
_NOT_INLINED = "// not inlined"
_SCALAR_ARGUMENT = re.compile(r"\s*(data )?(real|int) \w+")

#: The comment at the top of a program that holds code from outside the package. stanc's optimiser changes what
#: ordinary code means: early returns, copies of vectors and `A * log(B)`. stanreg's own templates avoid those.
USER_CODE_NOTE = "// Holds your own Stan code. Compile it without stanc's --O1, which can change its meaning."


def may_optimise(code: str) -> bool:
    """Whether stanc's optimiser may rewrite the program."""
    return USER_CODE_NOTE not in code


def without_needless_inlining(code: str) -> str:
    """The program with an unused overload of each function of numbers alone, and of each that is marked.

    That keeps stanc from inlining them. Inlining serves to keep vectors whole, and for these functions it only
    multiplies the C++: tail probabilities call each other at several places, and Stan compiles the model block
    many times. Line numbers stay as they are.
    """
    names = Counter(definition["name"] for definition in _DEFINITION.finditer(code))

    def overloaded(definition: re.Match[str]) -> str:
        arguments = definition["arguments"]
        is_scalar = all(_SCALAR_ARGUMENT.fullmatch(argument) for argument in arguments.split(","))
        is_scalar &= definition["type"] in ("real", "int")
        if names[definition["name"]] > 1 or not (is_scalar or _NOT_INLINED in definition["remark"]):
            return definition[0]
        header = f"real {definition['name']}({' '.join(arguments.split())}, int unused)"
        return f"  {header} {{ return 0; }}{definition[0]}"

    return _DEFINITION.sub(overloaded, code)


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
