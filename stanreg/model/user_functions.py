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
_DEFINITION = re.compile(rf"(?:^|[;@])\s*({_TYPE})\s+(\w+)\s*\(([^()]*)\)\s*(?=@)")
_ARGUMENT = re.compile(rf"\s*(?:data\s+)?({_TYPE})\s+(\w+)\s*(?:,|$)")
_RANKS = {"int": 0, "real": 0, "vector": 1, "row_vector": 1, "matrix": 2}


@dataclass(frozen=True)
class StanType:
    """An int, real, vector, row_vector or matrix, inside so many dimensions of arrays."""

    element: str
    arrays: int

    @classmethod
    def read(cls, text: str) -> "StanType":
        return cls(text.rpartition("]")[2].strip(), text.count("[") + text.count(","))

    @property
    def rank(self) -> int:
        return self.arrays + _RANKS[self.element]

    def sizes_of(self, value: str) -> list[str]:
        """Stan expressions for the sizes of a value of this type."""
        own = ((), ("num_elements",), ("rows", "cols"))[_RANKS[self.element]]
        measures = ["size"] * self.arrays + list(own)
        return [f"{name}({value}{'[1]' * min(k, self.arrays)})" for k, name in enumerate(measures)]

    def declare(self, name: str, sizes: Sequence[object]) -> str:
        """A declaration. Sizes beyond its rank become further arrays, in front."""
        outer = len(sizes) - _RANKS[self.element]
        arrays, own = (", ".join(map(str, part)) for part in (sizes[:outer], sizes[outer:]))
        return f"{f'array[{arrays}] ' if arrays else ''}{self.element}{f'[{own}]' if own else ''} {name}"


@dataclass(frozen=True)
class Signature:
    name: str
    returns: StanType
    arguments: dict[str, StanType]


def signatures(stanvars: Sequence[Stanvar]) -> list[Signature]:
    """The functions that take and return real or whole numbers, or containers of them."""
    code = "\n".join(one.scode for one in stanvars if one.block == "functions")
    code, count = re.sub(r'"[^"\n]*"|//[^\n]*|/\*.*?\*/', " ", code, flags=re.S), 1
    while count:
        code, count = re.subn(r"\{[^{}]*\}", "@", code)
    return [
        Signature(
            name, StanType.read(returns), {key: StanType.read(kind) for kind, key in _ARGUMENT.findall(given)}
        )
        for returns, name, given in _DEFINITION.findall(code)
        if not _ARGUMENT.sub("", given).strip()
    ]


def require_function(family: Custom, suffix: str, stanvars: Sequence[Stanvar], purpose: str) -> None:
    """Refuse a custom family that lacks one of its Stan functions."""
    wanted = f"{family.name}_{suffix}"
    if not any(one.block == "functions" and re.search(rf"\b{wanted}\b", one.scode) for one in stanvars):
        found = listing(dict.fromkeys(one.name for one in signatures(stanvars)))
        raise FamilyError(
            f"{purpose} needs the Stan function {wanted}. Give it as stanvars=stanvar(scode=..., "
            f"block='functions').{f' The stanvars define {found}.' if found else ''}"
        )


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
        for one in model.stanvars:
            if one.name in by_row and one.x is not None and one.x.shape[:1] != (len(model.rows),):
                raise FamilyError(
                    f"The stanvar {one.name!r} does not have one value for each of the {len(model.rows)} rows "
                    "in use. Give it through vint() or vreal(), which follow dropped and held-out rows."
                )


@contextmanager
def errors_in_snippets(stanvars: Sequence[Stanvar], code: str) -> Iterator[None]:
    """Restate the Stan compiler's complaint about `code` in terms of the user's own lines."""
    try:
        yield
    except CompileError as error:
        place = re.search(r"(\w+) error in .*?, line (\d+)", str(error))
        blamed = place and _blame(stanvars, code, int(place[2]) - 1, place[1] != "Semantic")
        if not blamed:
            raise
        reason = re.split(r"\n\s*-{10,}\n", str(error))[-1].strip()
        raise CompileError(f"{blamed}\n{reason}") from None


def _blame(stanvars: Sequence[Stanvar], code: str, line: int, syntax: bool) -> str | None:
    # The program indents the snippets and may drop their empty lines.
    places, texts = _filled(code)
    before: dict[int, str] = {}
    for number, one in enumerate(stanvars, 1):
        own_places, own = _filled(one.scode)
        starts = [at for at in range(len(texts)) if own and texts[at : at + len(own)] == own]
        for start in starts:
            for at, own_at, text in zip(places[start:], own_places, own, strict=False):
                if at <= line:
                    before[at] = f"line {own_at + 1} of stanvar {number} (block={one.block!r}):\n    {text}"
    if line in before:
        return f"Stan cannot compile {before[line]}"
    if before and syntax:
        return f"A brace, bracket or semicolon is missing or extra at or before {before[max(before)]}"
    if stanvars and line in places:
        return f"The stanvars do not suit this line of the model's program:\n    {texts[places.index(line)]}"
    return None


def _filled(code: str) -> tuple[list[int], list[str]]:
    """The positions and the texts of the lines that are not empty."""
    lines = {at: line.strip() for at, line in enumerate(code.splitlines()) if line.strip()}
    return list(lines), list(lines.values())
