"""The user's Stan functions: their signatures, whether a family has those it needs, and errors in them."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from stanreg.core.errors import CompileError, FamilyError, listing
from stanreg.families.custom.family import Custom
from stanreg.model.checked import CheckedModel
from stanreg.model.stanvar import Stanvar

_TYPE = r"(?:array\s*\[[\s,]*\]\s*)?(?:int|real|vector|row_vector|matrix)"
#: The return type, name and arguments of a function, in code whose bodies have been replaced by `@`.
_DEFINITION = re.compile(rf"(?:^|[;@])\s*({_TYPE})\s+(\w+)\s*\(([^()]*)\)\s*(?=@)")
_ARGUMENT = re.compile(rf"\s*(?:data\s+)?({_TYPE})\s+(\w+)\s*(?:,|$)")
_COMMENT_OR_STRING = re.compile(r'"[^"\n]*"|//[^\n]*|/\*.*?\*/', re.DOTALL)
_INNERMOST_BRACES = re.compile(r"\{[^{}]*\}")
#: The number of dimensions of each type, and the Stan functions that measure so many.
_RANKS = {"int": 0, "real": 0, "vector": 1, "row_vector": 1, "matrix": 2}
_SIZE_FUNCTIONS = {0: (), 1: ("num_elements",), 2: ("rows", "cols")}


@dataclass(frozen=True)
class StanType:
    """An int, real, vector, row_vector or matrix, inside so many dimensions of arrays."""

    element: str
    arrays: int

    @classmethod
    def read(cls, text: str) -> "StanType":
        """The type that an argument's declaration, such as `array[,] vector`, names."""
        _, _, element = text.rpartition("]")
        return cls(element.strip(), arrays=text.count("[") + text.count(","))

    @property
    def rank(self) -> int:
        return self.arrays + _RANKS[self.element]

    def sizes_of(self, value: str) -> list[str]:
        """Stan expressions for the sizes of a value of this type."""
        sizes = []
        for _ in range(self.arrays):
            sizes.append(f"size({value})")
            value += "[1]"
        return sizes + [f"{function}({value})" for function in _SIZE_FUNCTIONS[_RANKS[self.element]]]

    def declare(self, name: str, sizes: Sequence[object]) -> str:
        """A declaration. Sizes beyond its rank become further arrays, in front."""
        array_count = len(sizes) - _RANKS[self.element]
        array_sizes = ", ".join(map(str, sizes[:array_count]))
        element_sizes = ", ".join(map(str, sizes[array_count:]))
        declared = self.element
        if element_sizes:
            declared += f"[{element_sizes}]"
        if array_sizes:
            declared = f"array[{array_sizes}] {declared}"
        return f"{declared} {name}"


@dataclass(frozen=True)
class Signature:
    name: str
    returns: StanType
    arguments: dict[str, StanType]


def _outline(code: str) -> str:
    """Stan functions without their comments and strings, and with `@` in the place of each one's body."""
    code = _COMMENT_OR_STRING.sub(" ", code)
    while _INNERMOST_BRACES.search(code):
        code = _INNERMOST_BRACES.sub("@", code)
    return code


def signatures(stanvars: Sequence[Stanvar]) -> list[Signature]:
    """The functions that take and return real or whole numbers, or containers of them."""
    code = "\n".join(stanvar.scode for stanvar in stanvars if stanvar.block == "functions")
    functions = []
    for returns, name, declared in _DEFINITION.findall(_outline(code)):
        has_other_types = bool(_ARGUMENT.sub("", declared).strip())
        if not has_other_types:
            arguments = {argument: StanType.read(text) for text, argument in _ARGUMENT.findall(declared)}
            functions.append(Signature(name, StanType.read(returns), arguments))
    return functions


def require_function(family: Custom, suffix: str, stanvars: Sequence[Stanvar], purpose: str) -> None:
    """Refuse a custom family that lacks one of its Stan functions."""
    wanted = f"{family.name}_{suffix}"
    if any(
        stanvar.block == "functions" and re.search(rf"\b{wanted}\b", stanvar.scode) for stanvar in stanvars
    ):
        return
    message = f"{purpose} needs the Stan function {wanted}. Give it as stanvars=stanvar(scode=..., block='functions')."
    defined = listing(dict.fromkeys(signature.name for signature in signatures(stanvars)))
    if defined:
        message += f" The stanvars define {defined}."
    raise FamilyError(message)


def check_custom_families(model: CheckedModel, runs: bool, generated: Collection[str]) -> None:
    """Refuse, before any compile, a program that would call what the user has not written."""
    for response in model.responses:
        if not isinstance(family := response.family, Custom):
            continue
        if runs:
            require_function(family, family.density, model.stanvars, f"The {family.name} family")
        if "y_rep" in generated and not family.categories:
            require_function(family, "rng", model.stanvars, "y_rep")
        by_row = {var.name for var in family.vars if var.index.replace(" ", "").startswith(("[n]", "[n,"))}
        for stanvar in model.stanvars:
            if stanvar.name in by_row and stanvar.x is not None and stanvar.x.shape[:1] != (len(model.rows),):
                raise FamilyError(
                    f"The stanvar {stanvar.name!r} does not have one value for each of the {len(model.rows)} rows "
                    "in use. Give it through vint() or vreal(), which follow dropped and held-out rows."
                )


@contextmanager
def errors_in_snippets(stanvars: Sequence[Stanvar], code: str) -> Iterator[None]:
    """Restate the Stan compiler's complaint about `code` in terms of the user's own lines."""
    try:
        yield
    except CompileError as error:
        complaint = re.search(r"(?P<kind>\w+) error in .*?, line (?P<line>\d+)", str(error))
        if not complaint:
            raise
        blamed = _blame(stanvars, code, int(complaint["line"]) - 1, in_syntax=complaint["kind"] != "Semantic")
        if not blamed:
            raise
        # stanc quotes the program between rules of dashes, and then gives its reason.
        reason = re.split(r"\n\s*-{10,}\n", str(error))[-1].strip()
        raise CompileError(f"{blamed}\n{reason}") from None


def _blame(stanvars: Sequence[Stanvar], code: str, line: int, in_syntax: bool) -> str | None:
    """The sentence that traces an error in a line of the program, from 0, to the user's code; None if none can."""
    origins = _origins(stanvars, code)
    if line in origins:
        return f"Stan cannot compile {origins[line]}"
    earlier = [place for place in origins if place < line]
    if earlier and in_syntax:
        return f"A brace, bracket or semicolon is missing or extra at or before {origins[max(earlier)]}"
    program = _filled_lines(code)
    if stanvars and line in program:
        return f"The stanvars do not suit this line of the model's program:\n    {program[line]}"
    return None


def _origins(stanvars: Sequence[Stanvar], code: str) -> dict[int, str]:
    """For each line of the program that is the user's: which of their lines it is, in words."""
    # The program indents the snippets and may drop their empty lines.
    program = _filled_lines(code)
    places = list(program)
    texts = list(program.values())
    origins = {}
    for number, stanvar in enumerate(stanvars, 1):
        snippet = _filled_lines(stanvar.scode)
        snippet_texts = list(snippet.values())
        for start in range(len(texts)):
            if texts[start : start + len(snippet)] != snippet_texts:
                continue
            for place, (line, text) in zip(places[start:], snippet.items(), strict=False):
                origins[place] = f"line {line + 1} of stanvar {number} (block={stanvar.block!r}):\n    {text}"
    return origins


def _filled_lines(code: str) -> dict[int, str]:
    """The lines that are not empty, without their indentation, by their positions from 0."""
    return {place: line.strip() for place, line in enumerate(code.splitlines()) if line.strip()}
