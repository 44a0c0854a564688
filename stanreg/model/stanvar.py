"""`stanvar`: the user's own data and Stan code."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanreg.core.arguments import entry_point
from stanreg.core.errors import ArgumentError, choose
from stanreg.core.fragment import Fragment

BLOCKS = ("data", "tdata", "parameters", "tparameters", "model", "genquant", "functions")
IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


@dataclass(frozen=True, eq=False)
class Stanvar:
    """Data or code for one block of the program. Make it with `stanvar`."""

    x: np.ndarray | None
    name: str
    scode: str
    block: str
    position: str

    def __add__(self, other: "Stanvar | Iterable[Stanvar]") -> "Stanvars":
        return Stanvars([self]) + other

    def __radd__(self, other: Iterable["Stanvar"]) -> "Stanvars":
        return Stanvars(other) + self


class Stanvars(list[Stanvar]):
    """A list of stanvars that `+` extends by one or by several."""

    def __add__(self, other: Any) -> "Stanvars":  # type: ignore[override]
        return Stanvars([*self, *as_stanvars(other)])

    __iadd__ = __add__


@entry_point
def stanvar(
    x: Any = None, name: str = "", scode: str = "", block: str = "data", position: str = "start"
) -> Stanvar:
    """Add data or Stan code to a model. Combine with a list or `+`.

    Args:
        x: A number or an array of numbers, for the data block.
        name: Its Stan name.
        scode: Stan code. For data, the declaration, which otherwise follows from `x`.
        block: "data", "tdata", "parameters", "tparameters", "model", "genquant" or "functions".
        position: "start" or "end" of the block.

    Returns:
        An addition for the argument `stanvars` of `brm` or `Model`.

    Examples:
        >>> import stanreg
        >>> width, slope = stanreg.stanvar(2.5, "width"), stanreg.prior("normal(0, width)")
        >>> stanreg.standata("y ~ x", {"x": [1, 2, 3], "y": [2, 3, 7]}, prior=slope, stanvars=width)["width"]
        2.5
    """
    choose("block", block, BLOCKS)
    choose("position", position, ("start", "end"))
    if block != "data":
        if x is not None or not scode:
            raise ArgumentError(f"A stanvar for block={block!r} takes scode= and no x=.")
        return Stanvar(None, name, scode, block, position)
    if not IDENTIFIER.fullmatch(name):
        raise ArgumentError(f"A stanvar with data needs a Stan name such as name='n_cat', not {name!r}.")
    values = np.asarray(x)
    if values.dtype.kind not in "biuf" or (values.ndim > 2 and not scode):
        raise ArgumentError(f"The stanvar {name!r} needs x=: a number, a vector or a matrix of numbers.")
    # R has no integers to speak of, so a script may give 4.0 for an `int`.
    integer = values.dtype.kind != "f" or (re.search(r"\bint\b", scode) and (values % 1 == 0).all())
    return Stanvar(values.astype(int if integer else float), name, scode, block, position)


def as_stanvars(given: Any) -> list[Stanvar]:
    """A flat list from None, one stanvar or nested lists."""
    if given is None:
        return []
    if isinstance(given, Stanvar):
        return [given]
    if isinstance(given, list | tuple):
        return [one for item in given for one in as_stanvars(item)]
    raise ArgumentError(f"stanvars takes what stanvar() returns, not {type(given).__name__}.")


def words(stanvars: Sequence[Stanvar]) -> set[str]:
    """Every identifier that the user's code or data could define."""
    return {word for one in stanvars for word in IDENTIFIER.findall(f"{one.name} {one.scode}")}


def scalar_names(stanvars: Sequence[Stanvar]) -> set[str]:
    """The user's variables that are surely single numbers."""
    code = "\n".join(one.scode for one in stanvars if one.block != "functions")
    declared = re.findall(rf"(?:^|;)\s*(?:real|int)\b\s*(?:<[^<>]*>)?\s*({IDENTIFIER.pattern})", code, re.M)
    return {*declared, *(one.name for one in stanvars if one.x is not None and not one.x.ndim)}


def stanvar_fragment(stanvars: Sequence[Stanvar], position: str) -> Fragment:
    chosen = [one for one in stanvars if one.position == position]
    return Fragment(
        "stanvars.stan.j2", {"stanvars": chosen}, {one.name: one.x for one in chosen if one.x is not None}
    )


def output_names(stanvars: Sequence[Stanvar]) -> list[str]:
    """The variables that the user's code declares among the parameters and generated quantities."""
    code = "\n".join(one.scode for one in stanvars if one.block in ("parameters", "tparameters", "genquant"))
    code = re.sub(r"//[^\n]*|/\*.*?\*/", "", code, flags=re.S)
    count = 1
    while count:  # Inner blocks hold local variables, and brackets hold sizes and bounds.
        code, count = re.subn(r"\{[^{}]*\}|\[[^\[\]]*\]|<(?:lower|upper|offset|multiplier)[^<>]*>", " ", code)
    return re.findall(
        rf"\b(?:int|real|\w*vector|\w*matrix|simplex|\w*ordered|cholesky_\w+)\s+({IDENTIFIER.pattern})", code
    )
