"""Priors on a whole vector of coefficients: `multi_normal` and its kin."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stanreg.core.errors import FormulaError, PriorError, listing
from stanreg.core.parameter import Parameter
from stanreg.formula.nodes import (
    Binary,
    Call,
    Literal,
    Name,
    Node,
    Paren,
    Unary,
    constant,
    deparse,
)
from stanreg.priors.distributions import MULTIVARIATE, Distribution, Vocabulary

_RANKS = {"nu": 0, "mu": 1}
#: The numbers of coefficients, as the program names them.
_SIZE = re.compile(r"K(sp|s)?(_\w+)?")


@dataclass(frozen=True)
class Multivariate(Distribution):
    """Its `args` are names that spell Stan code."""

    #: The arguments whose values are known outside Stan, by their names in the signature.
    values: dict[str, np.ndarray] = field(default_factory=dict, compare=False)

    @property
    def known(self) -> bool:
        """Whether all its arguments are data."""
        return len(self.values) == len(self.args)

    def frozen(self) -> Any:
        """The SciPy distribution, if it is `known`."""
        from scipy import stats

        given = self.values
        scale = given["L"] @ given["L"].T if "L" in given else given.get("Sigma")
        scale = np.linalg.inv(given["Omega"]) if scale is None else scale
        if "nu" in given:
            return stats.multivariate_t(given["mu"], scale, float(given["nu"]))
        covariance = stats.Covariance.from_cholesky(np.linalg.cholesky(scale))
        return stats.multivariate_normal(given["mu"], covariance)

    def check(self, parameter: Parameter) -> None:
        """Refuse arguments of another size than the parameter's, and a matrix that cannot be a spread."""
        text, size = deparse(self.call), parameter.size
        for role, value in self.values.items():
            shape = (size,) * _RANKS.get(role, 2)
            if value.shape != shape or not np.isfinite(value).all() or (role == "nu" and value <= 0):
                needed = (
                    "a positive number",
                    f"a vector of length {size}",
                    f"a matrix of {size} by {size} numbers",
                )
                raise PriorError(
                    f"In the prior {text!r}, {role} must be {needed[len(shape)]}. The prior covers "
                    f"{listing(slot.coef for slot in parameter.slots)}, in this order. The coefficients of "
                    "special terms form vectors of their own; give those priors by coef."
                )
            if role == "L" and (np.triu(value, 1).any() or (value.diagonal() <= 0).any()):
                raise PriorError(
                    f"In the prior {text!r}, L must be lower triangular, with a positive diagonal."
                )
            if role in ("Sigma", "Omega") and not (
                np.allclose(value, value.T, rtol=1e-8, atol=0) and np.linalg.eigvalsh(value)[0] > 0
            ):
                raise PriorError(f"In the prior {text!r}, {role} must be symmetric and positive definite.")


def _stan(node: Node, text: str, vocabulary: Vocabulary, real: bool = False) -> str:
    """An argument is Stan code, in which `c(...)` is a vector and division never rounds."""
    match node:
        case Name(name) if name in vocabulary.data and vocabulary.data[name].dtype.kind == "i":
            by_rank = (f"(1.0 * {name})" if real else name, f"to_vector({name})", f"to_matrix({name})")
            return by_rank[min(vocabulary.data[name].ndim, 2)]
        case Name(name) if name in vocabulary.stan_variables or _SIZE.fullmatch(name):
            return f"(1.0 * {name})" if real and _SIZE.fullmatch(name) else name
        case Literal(float(value)) if np.isfinite(value):
            return repr(value) if real or not value.is_integer() else f"{value:.0f}"
        case Paren(inner):
            return _stan(inner, text, vocabulary, real)
        case Unary("-", operand):
            return f"(-{_stan(operand, text, vocabulary, real)})"
        case Binary("+" | "-" | "*" | "/" | "^" as op, left, right):
            sides = (_stan(one, text, vocabulary, real or op == "/") for one in (left, right))
            return "({} {op} {})".format(*sides, op=op)
        case Call(name, args, ()) if name.isidentifier():
            inner_code = ", ".join(_stan(one, text, vocabulary) for one in args)
            return f"[{inner_code}]'" if name == "c" else f"{name}({inner_code})"
    raise PriorError(
        f"The prior {text!r} uses {deparse(node)!r}, which the model does not define. Define it with stanvar()."
    )


def _value(node: Node, vocabulary: Vocabulary) -> np.ndarray | None:
    if isinstance(node, Name):
        return vocabulary.data[node.name].astype(float) if node.name in vocabulary.data else None
    try:
        return np.array(constant(node), float)
    except FormulaError:
        return None


def read_multivariate(call: Call, vocabulary: Vocabulary) -> Multivariate:
    text = deparse(call)
    roles = MULTIVARIATE[call.name].split()
    if call.kwargs or len(call.args) != len(roles):
        raise PriorError(f"The prior {text!r} must have the form {call.name}({', '.join(roles)}).")
    code = tuple(Name(_stan(arg, text, vocabulary)) for arg in call.args)
    values = {role: _value(arg, vocabulary) for role, arg in zip(roles, call.args, strict=True)}
    return Multivariate(call.name, code, call, {role: one for role, one in values.items() if one is not None})
