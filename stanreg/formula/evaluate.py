"""The value of an arithmetic expression, in NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from stanreg.formula.functions import PREFIXES, is_member, number, operator, resolve
from stanreg.formula.nodes import BUILT_IN, Call, Literal, Name, Node, Paren, Unary, chain


def evaluate(node: Node, lookup: Callable[[str], Any]) -> np.ndarray:
    """Compute an expression over broadcast float arrays, with logical values as 0 and 1.

    `lookup` gives the value of a name. Where it raises `KeyError`, `pi`, `T` and `F` have R's values.
    """
    match node:
        case Name(name):
            try:
                return np.asarray(lookup(name), dtype=float)
            except KeyError:
                if name not in BUILT_IN:
                    raise
                return np.asarray(BUILT_IN[name], dtype=float)
        case Literal(value):
            return np.asarray(number(value))
        case Paren(inner) | Call("I", (inner,), ()):
            return evaluate(inner, lookup)
        case Unary(op, operand):
            return operator(op, PREFIXES)(evaluate(operand, lookup))
        case Call():
            function, args = resolve(node)
            return function(*(evaluate(arg, lookup) for arg in args))
    first, links = chain(node)
    result = evaluate(first, lookup)
    for op, right in links:
        result = is_member(result, right) if op == "%in%" else operator(op)(result, evaluate(right, lookup))
    return result
