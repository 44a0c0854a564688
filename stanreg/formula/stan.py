"""An arithmetic expression as Stan code."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from stanreg.core.errors import LimitError
from stanreg.core.limits import MAX_FORMULA_LENGTH
from stanreg.formula.functions import PREFIXES, Function, members, number, operator, resolve
from stanreg.formula.nodes import BUILT_IN, Call, Literal, Name, Node, Paren, Unary, chain

# Stan's binding strengths, which are not R's.
_INFIX = {"||": 1, "&&": 2, "==": 3, "!=": 3, "<": 4, "<=": 4, ">": 4, ">=": 4}
_INFIX |= {"+": 5, "-": 5, "*": 6, "/": 6, "^": 8}
_PREFIX = 7
_ATOM = 9


class _Code(NamedTuple):
    text: str
    strength: int = _ATOM
    logical: bool = False  # an int in Stan, where all else is real
    vector: bool = False

    def within(self, least: int) -> str:
        """The text, in parentheses unless it binds with at least this strength."""
        return self.text if self.strength >= least else f"({self.text})"

    def real(self) -> "_Code":
        """The code as a real, where a condition gives 1 or 0."""
        return _Code(f"({self.text} ? 1.0 : 0.0)") if self.logical else self

    def condition(self) -> "_Code":
        """The code as a condition, which a real meets unless it is zero."""
        return self if self.logical else _apply(operator("!="), [self, _Code("0")])


class _RowByRow(Exception):
    """Stan has no form of some operation for whole vectors."""


def to_stan(node: Node, rename: Callable[[str], str]) -> str:
    """A real-valued scalar Stan expression that computes what `evaluate` does.

    `rename` gives the Stan code of a name, which must be a real. Where it raises `KeyError`,
    `pi`, `T` and `F` have R's values.
    """
    return _code(node, lambda name: _Code(rename(name))).real().text


def to_stan_vector(node: Node, rename: Callable[[str], str], vectors: Collection[str]) -> str | None:
    """The same for all rows at once, where the names in `vectors` are vectors; None if Stan cannot say it."""
    try:
        code = _code(node, lambda name: _Code(rename(name), vector=name in vectors))
    except _RowByRow:
        return None
    return code.text if code.vector else None


def _code(node: Node, rename: Callable[[str], _Code]) -> _Code:
    match node:
        case Name(name):
            try:
                return rename(name)
            except KeyError:
                if name not in BUILT_IN:
                    raise
                return _number(BUILT_IN[name])
        case Literal(value):
            return _number(value)
        case Paren(inner) | Call("I", (inner,), ()):
            return _code(inner, rename)
        case Unary(op, operand):
            return _apply(operator(op, PREFIXES), [_code(operand, rename)])
        case Call():
            function, args = resolve(node)
            return _apply(function, [_code(arg, rename) for arg in args])
    first, links = chain(node)
    code = _code(first, rename)
    for op, right in links:
        if op == "%in%":
            code, *tests = (_apply(operator("=="), [code, _number(item)]) for item in members(right))
            for test in tests:
                code = _apply(operator("|"), [code, test])
        else:
            code = _apply(operator(op), [code, _code(right, rename)])
    return code


def _number(literal: float | str | bool) -> _Code:
    value = number(literal)
    named = {math.pi: "pi()", math.inf: "positive_infinity()", -math.inf: "negative_infinity()"}
    text = "not_a_number()" if math.isnan(value) else named.get(value, repr(value))
    return _Code(text, _PREFIX if text.startswith("-") else _ATOM)


def _infix(op: str, left: _Code, right: _Code) -> str:
    """An operator between its operands, with Stan's dot where it must act on vectors element by element."""
    elementwise = {"*": left.vector and right.vector, "/": right.vector, "^": left.vector or right.vector}
    spelled = f".{op}" if elementwise.get(op) else op
    strength = _INFIX[op]
    # A power groups from the right, so a power on its left needs parentheses.
    left_strength = strength + 1 if op == "^" else strength
    return f"{left.within(left_strength)} {spelled} {right.within(strength + 1)}"


def _apply(function: Function, operands: Sequence[_Code]) -> _Code:
    """The code of a function or an operator on these operands."""
    args = [operand.condition() for operand in operands[: function.conditions]]
    args += [operand.real() for operand in operands[function.conditions :]]
    stan = function.stan
    vector = any(arg.vector for arg in args)
    if vector and (function.logical or "{" in stan or stan in ("step", "log_sum_exp")):
        raise _RowByRow
    strength = _ATOM
    if "{" in stan:
        text = stan.format(*(arg.within(_ATOM) for arg in args))
    elif stan.isidentifier():
        text = f"{stan}({', '.join(arg.text for arg in args)})"
    elif len(args) == 1:
        text = stan + args[0].within(_PREFIX + 1)
        strength = _PREFIX
    else:
        text = _infix(stan, *args)
        strength = _INFIX[stan]
    # Some spellings repeat their argument, so nesting them multiplies the length.
    if len(text) > MAX_FORMULA_LENGTH:
        raise LimitError(f"The expression needs over {MAX_FORMULA_LENGTH:,} characters of Stan. Simplify it.")
    return _Code(text, strength, function.logical, vector)
