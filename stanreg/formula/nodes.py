"""The expression tree of formulas, priors and hypotheses, and ways to read it."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanreg.core.errors import FormulaError, LimitError, correction, listing
from stanreg.core.limits import MAX_SEQUENCE_LENGTH

# R's binding strengths; an operator with a higher number binds more tightly.
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
BINARY = {"=": 0, "~": 1, "|": 2, "||": 2, "&": 3, "&&": 3, **dict.fromkeys(COMPARISONS, 5)}
BINARY |= {"+": 6, "-": 6, "*": 7, "/": 7, "%in%": 8, "%%": 8, "%/%": 8, ":": 9, "^": 11}
UNARY = {"~": 1, "!": 4, "+": 10, "-": 10}
_ATOM = 12

IDENTIFIER = r"(?:[^\W\d]|\.(?![0-9]))[\w.]*"
KEYWORDS: dict[str, float | bool] = {"TRUE": True, "True": True, "FALSE": False, "False": False}
KEYWORDS |= {"Inf": math.inf, "NA": math.nan}
# As in R, a data column of the same name hides these.
BUILT_IN: dict[str, float | bool] = {"pi": math.pi, "T": True, "F": False}
ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\"}


@dataclass(frozen=True)
class Name:
    """A column or parameter."""

    name: str


@dataclass(frozen=True, eq=False)
class Literal:
    """A number, string or logical value. `NA` is the number NaN."""

    value: float | str | bool

    def __eq__(self, other: object) -> bool:
        # Python's True == 1.0 and nan != nan would both confuse terms.
        return isinstance(other, Literal) and deparse(self) == deparse(other)

    def __hash__(self) -> int:
        return hash(deparse(self))


@dataclass(frozen=True)
class Call:
    """A function with positional and named arguments."""

    name: str
    args: tuple[Node, ...] = ()
    kwargs: tuple[tuple[str, Node], ...] = ()


@dataclass(frozen=True)
class Unary:
    """A prefix operator."""

    op: str
    operand: Node


@dataclass(frozen=True, eq=False, repr=False)
class Binary:
    """An infix operator. A long sum is deep on its left, so nothing here recurses that way."""

    op: str
    left: Node
    right: Node

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Binary) and chain(self) == chain(other)

    def __hash__(self) -> int:
        return hash(chain(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return unchain, chain(self)

    def __repr__(self) -> str:
        return f"<Binary {deparse(self)}>"


@dataclass(frozen=True)
class Paren:
    """Parentheses as the user wrote them."""

    inner: Node


Node = Name | Literal | Call | Unary | Binary | Paren


def chain(node: Node) -> tuple[Node, tuple[tuple[str, Node], ...]]:
    """The leftmost operand, and each operator with its right operand in the order they apply."""
    links = []
    while isinstance(node, Binary):
        links.append((node.op, node.right))
        node = node.left
    return node, tuple(reversed(links))


def unchain(first: Node, links: Iterable[tuple[str, Node]]) -> Node:
    """The inverse of `chain`."""
    for op, right in links:
        first = Binary(op, first, right)
    return first


def walk(node: Node) -> Iterator[Node]:
    """Every node, parents first and then from left to right. The contrasts in `C()` are a setting, and skipped."""
    stack = [node]
    while stack:
        yield (node := stack.pop())
        match node:
            case Call("C" | "stats::C", (factor, *_)):
                stack.append(factor)
            case Call(_, args, kwargs):
                stack.extend(reversed([*args, *(value for _, value in kwargs)]))
            case Binary(_, left, right):
                stack += [right, left]
            case Unary(_, inner) | Paren(inner):
                stack.append(inner)


def variables(node: Node) -> list[str]:
    """The names in an expression, in order of appearance."""
    names = (item.name for item in walk(node) if isinstance(item, Name))
    return [name for name in dict.fromkeys(names) if name != "NULL"]


def summands(node: Node) -> list[Node]:
    """The operands of the top-level `+` signs."""
    operands = []
    stack = [node]
    while stack:
        node = stack.pop()
        if isinstance(node, Binary) and node.op == "+":
            stack += [node.right, node.left]
        else:
            operands.append(node)
    return operands


def number_text(value: float) -> str:
    """A number as R prints it: 15 digits at most, in the shorter of fixed and scientific notation."""
    if math.isnan(value):
        return "NA"
    if math.isinf(value):
        return "Inf" if value > 0 else "-Inf"
    value = float(value) + 0.0  # drops the sign of -0
    options: dict[str, Any] = {"precision": 14, "unique": False, "trim": "-"}
    scientific = np.format_float_scientific(value, **options).replace(".e", "e")
    fixed = np.format_float_positional(float(scientific), trim="-")
    return min(fixed, scientific, key=len)


def _quoted(text: str, mark: str) -> str:
    escapes = {ord(char): "\\" + letter for letter, char in (ESCAPES | {mark: mark}).items()}
    return mark + text.translate(escapes) + mark


def _name_text(name: str) -> str:
    if re.fullmatch(IDENTIFIER, name) and name not in KEYWORDS:
        return name
    return _quoted(name, "`")


def _strength(node: Node) -> int:
    match node:
        case Binary(op):
            return BINARY[op]
        case Unary(op):
            return UNARY[op]
        case Literal(float(value)) if value < 0:
            return UNARY["-"]
    return _ATOM


def _operand(node: Node, least: int) -> str:
    """An operand's text, in parentheses unless it binds with at least this strength or is a sign."""
    if _strength(node) >= least or _strength(node) == UNARY["-"]:
        return deparse(node)
    return f"({deparse(node)})"


def deparse(node: Node) -> str:
    """The expression as R prints it. `parse` reads the text back."""
    match node:
        case Name(name):
            return _name_text(name)
        case Literal(value):
            if isinstance(value, str):
                return _quoted(value, '"')
            if isinstance(value, bool):
                return str(value).upper()
            return number_text(value)
        case Paren(inner):
            return f"({deparse(inner)})"
        case Unary(op, operand):
            return op + _operand(operand, UNARY[op])
        case Call(name, args, kwargs):
            named = [f"{_name_text(key)} = {deparse(value)}" for key, value in kwargs]
            function = "::".join(map(_name_text, name.split("::")))
            return f"{function}({', '.join([*map(deparse, args), *named])})"
    first, links = chain(node)
    parts = [deparse(first)]
    strength = _strength(first)
    for op, right in links:
        if strength < BINARY[op] + (op == "^" or op in COMPARISONS):
            parts = ["(" + "".join(parts) + ")"]
        strength = BINARY[op]
        parts.append(op if op in ("/", "^", ":", "%%", "%/%") else f" {op} ")
        parts.append(_operand(right, strength + (op != "^")))
    return "".join(parts)


def arguments(call: Call, names: Sequence[str], required: int = 0) -> dict[str, Node]:
    """Match a call's arguments to `names`, by name and then position. The first `required` must be given."""
    matched: dict[str, Node] = {}
    for key, value in call.kwargs:
        if key not in names:
            mend = correction(key, names) or f"It takes {listing(names, 12) or 'none'}."
            raise FormulaError(f"{call.name}() has no argument {key!r}. {mend}")
        if key in matched:
            raise FormulaError(f"The argument {key!r} is given twice in {deparse(call)}. Keep one.")
        matched[key] = value
    free = [name for name in names if name not in matched]
    if len(call.args) > len(free):
        raise FormulaError(f"{deparse(call)} has too many arguments. It takes {listing(names) or 'none'}.")
    matched.update(zip(free, call.args, strict=False))
    if absent := [name for name in names[:required] if name not in matched]:
        raise FormulaError(f"{deparse(call)} needs the argument {listing(absent)}.")
    return {name: matched[name] for name in names if name in matched}


_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}
#: As in R, `a:b` still reaches b if rounding leaves it short by this much.
_SEQUENCE_FUZZ = 1e-10


def constant(node: Node) -> Any:
    """The value of an expression without data: a float, str, bool, None (`NULL`) or a list of them."""
    match node:
        case Literal(value):
            return value
        case Paren(inner):
            return constant(inner)
        case Name("NULL" | "None"):
            return None
        case Name(name) if name in BUILT_IN:
            return BUILT_IN[name]
        case Unary("+" | "-" as sign, operand):
            return _combine("*", -1.0 if sign == "-" else 1.0, constant(operand), node)
        case Call("c", args, ()):
            values: list[Any] = []
            for value in map(constant, args):
                if isinstance(value, list):
                    values += value
                elif value is not None:
                    values.append(value)
                _check_length(len(values), node)
            return values
        case Binary():
            first, links = chain(node)
            result = constant(first)
            for op, right in links:
                result = _combine(op, result, constant(right), node)
            return result
    raise _not_constant(node)


def _combine(op: str, left: Any, right: Any, node: Node) -> Any:
    if op == ":" and isinstance(left, float) and isinstance(right, float):
        _check_length(abs(right - left), node)
        return [
            left + math.copysign(i, right - left) for i in range(int(abs(right - left) + _SEQUENCE_FUZZ) + 1)
        ]
    a = np.asarray(left)
    b = np.asarray(right)
    if op not in _ARITHMETIC or {a.dtype.kind, b.dtype.kind} != {"f"} or (a.ndim and b.ndim):
        raise _not_constant(node)
    with np.errstate(all="ignore"):
        return _ARITHMETIC[op](a, b).tolist()


def _check_length(length: float, node: Node) -> None:
    if not length <= MAX_SEQUENCE_LENGTH:
        raise LimitError(f"{deparse(node)[:80]} must have at most {MAX_SEQUENCE_LENGTH:,} values.")


def _not_constant(node: Node) -> FormulaError:
    return FormulaError(
        f"{deparse(node)} is not a constant. Write a number, a quoted string, TRUE, FALSE or c(...) of them."
    )
