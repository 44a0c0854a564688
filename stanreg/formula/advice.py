"""What to write in place of a function that formulas lack. Advice must give the model that was meant."""

from collections.abc import Iterable
from dataclasses import replace

from stanreg.core.errors import correction
from stanreg.formula.nodes import Call, Literal, deparse

_PYTHON_MODULES = ("np", "numpy", "math", "sp", "scipy.special", "special")
#: Other names of functions that formulas have.
_SYNONYMS = {
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    **dict.fromkeys(("expit", "invlogit", "inv.logit", "sigmoid"), "inv_logit"),
    **dict.fromkeys(("where", "if_else"), "ifelse"),
    "absolute": "abs",
    "ln": "log",
    "logaddexp": "log_sum_exp",
    "maximum": "pmax",
    "minimum": "pmin",
    "power": "pow",
}
#: For a call with one argument.
_REWRITES = {"center": "scale({}, scale = FALSE)", "standardize": "scale({})"}
_NOTES = {
    "Q": "Put a name that has spaces or symbols in backquotes, as in `my var`.",
    "strata": "Under the cox family, strata go with the response, as in 'time | cens(c) + bhaz(gr = site)'.",
    "cbind": "Only a response may be cbind(). Join predictors with '+'.",
}


def _survival(call: Call) -> str:
    """`Surv` marks the events, and `cens` the rows without one."""
    given = dict(zip(("time", "event"), call.args, strict=False)) | dict(call.kwargs)
    if len(call.args) > 2 or set(given) != {"time", "event"}:
        return "Write censoring with cens(), and late entry with trunc(lb = ), as in 'y | cens(c) + trunc(lb = t0)'."
    time = deparse(given["time"])
    event = deparse(given["event"])
    if " " in event:
        event = f"({event})"
    return (
        f"Write '{time} | cens(1 - {event})' if {event} is 1 for an event and 0 for a censored row, "
        "with a family such as weibull."
    )


def instead_of(call: Call, name: str, known: Iterable[str]) -> str:
    """A sentence that says what to write for a call of the unknown function `name`."""
    known = list(known)
    count = len(call.args) + len(call.kwargs)
    module, _, last = name.rpartition(".")
    plain = last if module in _PYTHON_MODULES else name.rpartition("::")[2]
    plain = _SYNONYMS.get(plain, plain)
    if plain == "Surv":
        return _survival(call)
    if plain != name and plain in known and (count == 1 or plain not in ("log", "min", "max")):
        return f"Write {deparse(replace(call, name=plain))}."
    if plain in ("min", "max") and count > 1:
        return f"For each row's own, write {deparse(replace(call, name='p' + plain))}."
    if plain in _REWRITES and len(call.args) == count == 1 and not isinstance(call.args[0], Literal):
        return f"Write {_REWRITES[plain].format(deparse(call.args[0]))}."
    other = "Compute it as a column of the data first; the manual's page on formulas lists the functions."
    return _NOTES.get(plain) or correction(name, known) or other
