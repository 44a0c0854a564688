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

#: The number of axes of each argument that is not a matrix.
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
        if "L" in given:
            scale = given["L"] @ given["L"].T
        elif "Sigma" in given:
            scale = given["Sigma"]
        else:
            scale = np.linalg.inv(given["Omega"])
        if "nu" in given:
            return stats.multivariate_t(given["mu"], scale, float(given["nu"]))
        covariance = stats.Covariance.from_cholesky(np.linalg.cholesky(scale))
        return stats.multivariate_normal(given["mu"], covariance)

    def check(self, parameter: Parameter) -> None:
        """Refuse arguments of another size than the parameter's, and a matrix that cannot be a spread."""
        text = deparse(self.call)
        size = parameter.size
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


def _integer(name: str, rank: int, real: bool) -> str:
    """Stan code for integer data: an array as a vector or a matrix, and a single one as a real if that is needed."""
    if rank > 1:
        return f"to_matrix({name})"
    if rank == 1:
        return f"to_vector({name})"
    if real:
        return f"(1.0 * {name})"
    return name


def _stan(node: Node, text: str, vocabulary: Vocabulary, real: bool = False) -> str:
    """An argument as Stan code, in which `c(...)` is a vector. With `real`, integers become reals, for division."""
    match node:
        case Name(name) if name in vocabulary.data and vocabulary.data[name].dtype.kind == "i":
            return _integer(name, vocabulary.data[name].ndim, real)
        case Name(name) if _SIZE.fullmatch(name):
            return _integer(name, 0, real)
        case Name(name) if name in vocabulary.stan_variables:
            return name
        case Literal(float(value)) if np.isfinite(value):
            if value.is_integer() and not real:
                return f"{value:.0f}"
            return repr(value)
        case Paren(inner):
            return _stan(inner, text, vocabulary, real)
        case Unary("-", operand):
            return f"(-{_stan(operand, text, vocabulary, real)})"
        case Binary("+" | "-" | "*" | "/" | "^" as op, left, right):
            real = real or op == "/"
            return f"({_stan(left, text, vocabulary, real)} {op} {_stan(right, text, vocabulary, real)})"
        case Call(name, args, ()) if name.isidentifier():
            listed = ", ".join(_stan(arg, text, vocabulary) for arg in args)
            if name == "c":
                return f"[{listed}]'"
            return f"{name}({listed})"
    raise PriorError(
        f"The prior {text!r} uses {deparse(node)!r}, which the model does not define. Define it with stanvar()."
    )


def _value(node: Node, vocabulary: Vocabulary) -> np.ndarray | None:
    """An argument's numbers; None if only Stan knows them."""
    if isinstance(node, Name):
        if node.name not in vocabulary.data:
            return None
        return vocabulary.data[node.name].astype(float)
    try:
        return np.array(constant(node), float)
    except FormulaError:
        return None


def read_multivariate(call: Call, vocabulary: Vocabulary) -> Multivariate:
    """The prior that a call such as `multi_normal(mu, Sigma)` states."""
    text = deparse(call)
    roles = MULTIVARIATE[call.name].split()
    if call.kwargs or len(call.args) != len(roles):
        raise PriorError(f"The prior {text!r} must have the form {call.name}({', '.join(roles)}).")
    code = tuple(Name(_stan(arg, text, vocabulary)) for arg in call.args)
    values = {role: _value(arg, vocabulary) for role, arg in zip(roles, call.args, strict=True)}
    known = {role: value for role, value in values.items() if value is not None}
    return Multivariate(call.name, code, call, known)
