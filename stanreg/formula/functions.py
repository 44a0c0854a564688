"""The one table of elementwise functions and operators, with their NumPy and Stan spellings.

All values are floats. A logical value is 0 or 1, and NaN is R's `NA`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from stanreg.core.errors import FormulaError
from stanreg.formula.advice import instead_of
from stanreg.formula.nodes import Call, Literal, Node, arguments, constant, deparse, walk


@dataclass(frozen=True)
class Function:
    """An elementwise function. `stan` is a Stan name or operator, or a template of its arguments."""

    numpy: Callable[..., Any]
    stan: str
    parameters: tuple[str, ...] = ("x",)
    logical: bool = False  # it gives TRUE or FALSE
    conditions: int = 0  # this many leading arguments are TRUE or FALSE

    def __call__(self, *values: Any) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.asarray(self.numpy(*values), dtype=float)


def _special(name: str) -> Callable[..., Any]:
    def call(*values: Any) -> Any:
        from scipy import special

        return getattr(special, name)(*values)

    return call


def _comparison(compare: Callable[..., Any], stan: str) -> Function:
    return Function(
        lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, compare(a, b)), stan, _XY, logical=True
    )


def _truth(x: Any) -> Any:
    return np.abs(np.sign(x))


def _and(a: Any, b: Any) -> Any:
    return np.where((a == 0) | (b == 0), 0.0, _truth(a) * _truth(b))


def _or(a: Any, b: Any) -> Any:
    return 1 - _and(1 - _truth(a), 1 - _truth(b))


def _ifelse(test: Any, yes: Any, no: Any) -> Any:
    return np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no))


def _round_half_even(x: str) -> str:
    return f"(abs({x} - trunc({x})) == 0.5 ? 2 * round({x} / 2) : round({x}))"


_XY = ("x", "y")

OPERATORS = {
    "+": Function(np.add, "+", _XY),
    "-": Function(np.subtract, "-", _XY),
    "*": Function(np.multiply, "*", _XY),
    "/": Function(np.divide, "/", _XY),
    "^": Function(np.power, "^", _XY),
    "%%": Function(lambda a, b: a - b * np.floor(a / b), "({0} - {1} * floor({0} / {1}))", _XY),
    "%/%": Function(lambda a, b: np.floor(a / b), "floor({0} / {1})", _XY),
    "==": _comparison(np.equal, "=="),
    "!=": _comparison(np.not_equal, "!="),
    "<": _comparison(np.less, "<"),
    "<=": _comparison(np.less_equal, "<="),
    ">": _comparison(np.greater, ">"),
    ">=": _comparison(np.greater_equal, ">="),
    **dict.fromkeys(("&", "&&"), Function(_and, "&&", _XY, logical=True, conditions=2)),
    **dict.fromkeys(("|", "||"), Function(_or, "||", _XY, logical=True, conditions=2)),
}
PREFIXES = {
    "-": Function(np.negative, "-"),
    "+": Function(np.positive, "+"),
    "!": Function(lambda x: 1 - _truth(x), "!", logical=True, conditions=1),
}

_AS_IN_NUMPY = "log log2 log10 log1p exp expm1 sqrt cbrt abs floor trunc square sin cos tan sinh cosh tanh"
_INVERSES = ("sin", "cos", "tan", "sinh", "cosh", "tanh")

FUNCTIONS = {
    **{name: Function(getattr(np, name), name) for name in _AS_IN_NUMPY.split()},
    **{f"a{name}": Function(getattr(np, f"arc{name}"), f"a{name}") for name in _INVERSES},
    **{name: Function(_special(name), name) for name in ("erf", "erfc", "digamma")},
    **dict.fromkeys(("ceiling", "ceil"), Function(np.ceil, "ceil")),
    **dict.fromkeys(("inv_logit", "plogis"), Function(_special("expit"), "inv_logit")),
    **dict.fromkeys(("logit", "qlogis"), Function(_special("logit"), "logit")),
    **dict.fromkeys(("Phi", "pnorm"), Function(_special("ndtr"), "Phi")),
    **dict.fromkeys(("inv_Phi", "qnorm"), Function(_special("ndtri"), "inv_Phi")),
    **dict.fromkeys(("gamma", "tgamma"), Function(_special("gamma"), "tgamma")),
    **dict.fromkeys(("pmin", "fmin"), Function(np.minimum, "fmin", _XY)),
    **dict.fromkeys(("pmax", "fmax"), Function(np.maximum, "fmax", _XY)),
    "atan2": Function(np.arctan2, "atan2", ("y", "x")),
    "fabs": Function(np.abs, "abs"),
    "hypot": Function(np.hypot, "hypot", _XY),
    "ifelse": Function(_ifelse, "({0} ? {1} : {2})", ("test", "yes", "no"), conditions=1),
    "inv": Function(lambda x: 1 / x, "inv"),
    "inv_cloglog": Function(lambda x: -np.expm1(-np.exp(x)), "inv_cloglog"),
    "inv_sqrt": Function(lambda x: 1 / np.sqrt(x), "inv_sqrt"),
    "lgamma": Function(_special("gammaln"), "lgamma"),
    "log1m": Function(lambda x: np.log1p(-x), "log1m"),
    "log1p_exp": Function(lambda x: np.logaddexp(0, x), "log1p_exp"),
    "log_inv_logit": Function(_special("log_expit"), "log_inv_logit"),
    "log_sum_exp": Function(np.logaddexp, "log_sum_exp", _XY),
    "pow": Function(np.power, "pow", _XY),
    "round": Function(np.round, _round_half_even("{0}")),
    "sign": Function(np.sign, "({0} > 0 ? 1.0 : {0} < 0 ? -1.0 : 0.0)"),
    "step": Function(lambda x: np.heaviside(x, 1), "step"),
    "xor": Function(lambda a, b: np.abs(_truth(a) - _truth(b)), "({0} != {1})", _XY, True, 2),
}

# What the functions that have an optional second argument become when it is given.
_LONG_FORMS = {
    "log": Function(lambda x, base: np.log(x) / np.log(base), "(log({0}) / log({1}))", ("x", "base")),
    "round": Function(
        lambda x, digits: np.round(x * 10**digits) / 10**digits,
        f"({_round_half_even('({0} * 10 ^ {1})')} / 10 ^ {{1}})",
        ("x", "digits"),
    ),
}

# brms's special terms that stanreg lacks.
UNSUPPORTED = ("te", "ti")
# Special terms that stand alone in a sum, and so are no functions.
_SPECIAL = (
    "offset",
    "s",
    "t2",
    "gp",
    "mo",
    "me",
    "mi",
    "cs",
    "ar",
    "ma",
    "arma",
    "cosy",
    "unstr",
    "car",
    "sar",
    "fcor",
    "gr",
    "mm",
)
_PACKAGES = ("base", "stats", "splines", "brms")


def function_name(call: Call) -> str:
    """The name of the function, without an R package in front as in `splines::bs`."""
    package, _, name = call.name.rpartition("::")
    return name if package in _PACKAGES else call.name


def resolve(call: Call, others: Iterable[str] = ()) -> tuple[Function, list[Node]]:
    """The function of a call and its arguments in order. `others` are further names worth suggesting."""
    name, count = function_name(call), len(call.args) + len(call.kwargs)
    if name not in FUNCTIONS:
        raise _unknown(call, [*FUNCTIONS, *others])
    function = _LONG_FORMS[name] if name in _LONG_FORMS and count > 1 else FUNCTIONS[name]
    if name in ("pmin", "pmax") and count > 2 and not call.kwargs:
        stan = reduce(lambda text, i: f"{function.stan}({text}, {{{i}}})", range(1, count), "{0}")
        return Function(lambda *values: reduce(function.numpy, values), stan), list(call.args)
    return function, list(arguments(call, function.parameters, len(function.parameters)).values())


def refuse_unsupported(node: Node) -> None:
    """Name any of brms's terms that stanreg lacks, before its arguments are taken for columns."""
    for call in walk(node):
        if isinstance(call, Call) and function_name(call) in UNSUPPORTED:
            raise _unknown(call, [])


def _unknown(call: Call, known: list[str]) -> FormulaError:
    name = function_name(call)
    if name in UNSUPPORTED:
        near = " brms's tensor product is t2(), with another penalty." if name in ("te", "ti") else ""
        return FormulaError(f"{name}() terms are not supported, so {deparse(call)} cannot be fitted.{near}")
    if name == "mmc":
        return FormulaError(
            f"{deparse(call)} must be a term of its own before the '|' of mm(), as in (1 + mmc(x1, x2) | mm(g1, g2)). "
            "For the population-level effect, use the members' mean, as in I((x1 + x2) / 2)."
        )
    if name == "offset":
        return FormulaError(
            f"{deparse(call)} is not supported here: offset() is a special term, not a function. Add it to the whole "
            "formula or curve with '+'. Within arithmetic, write what it holds without offset()."
        )
    if name in _SPECIAL:
        return FormulaError(
            f"{deparse(call)} is not supported here: {name}() is a special term, not a function. "
            "Write it as a term of its own, joined to the others by '+'. Only mo() and cs() may vary by group. "
            "In a non-linear model, it belongs in the formula of a parameter."
        )
    return FormulaError(f"Unknown function {name!r} in {deparse(call)}. {instead_of(call, name, known)}")


def operator(op: str, table: dict[str, Function] = OPERATORS) -> Function:
    """The function of an infix operator, or of a prefix one from `PREFIXES`."""
    if op not in table:
        raise FormulaError(f"'{op}' has no meaning in arithmetic. Use + - * / ^, a comparison, & or |.")
    return table[op]


def members(node: Node) -> list[Any]:
    """The values on the right of `%in%`."""
    values = constant(node)
    if values is None or values == []:
        raise FormulaError("%in% needs values on its right, as in x %in% c(1, 2).")
    return values if isinstance(values, list) else [values]


def number(value: float | str | bool) -> float:
    """A literal's value in arithmetic, where text has no place."""
    if isinstance(value, str):
        raise FormulaError(f"The text {deparse(Literal(value))} cannot be used as a number. Drop the quotes.")
    return float(value)


def is_member(values: np.ndarray, node: Node, precision: Any = float) -> np.ndarray:
    """`values %in% node`, for numbers, which are compared as this type of float."""
    items = np.array([number(item) for item in members(node)], precision)
    return np.where(np.isnan(values), np.nan, np.isin(np.asarray(values, precision), items))
