"""The user's Stan functions as Python callables."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from stanreg.core.errors import ArgumentError, listing
from stanreg.model.stanvar import Stanvar
from stanreg.model.user_functions import Signature, StanType, signatures
from stanreg.posterior.user_stan.program import run_calls

_DENSITIES = ("_lpdf", "_lpmf", "_lcdf", "_lccdf", "_cdf")


class StanFunction:
    """A Stan function. Arguments with further leading axes broadcast, and the result has those axes first.

    A function that draws random numbers also takes `seed=`.
    """

    def __init__(self, overloads: Sequence[Signature], stanvars: Sequence[Stanvar], backend: str) -> None:
        self._overloads, self._stanvars, self._backend = overloads, stanvars, backend
        self.__name__ = overloads[0].name

    def __repr__(self) -> str:
        return f"<Stan function {self.__name__}({', '.join(self._overloads[0].arguments)})>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        seed = kwargs.pop("seed", None) if self.__name__.endswith("_rng") else None
        matches, refusals = [], []
        for signature in self._overloads:
            try:
                matches.append((signature, _bind(signature, args, kwargs)))
            except (TypeError, ValueError) as error:
                refusals.append(f"{self.__name__}({', '.join(signature.arguments)}): {error}.")
        if not matches:
            raise ArgumentError(" ".join(refusals))

        def distance(match: tuple[Signature, list[np.ndarray]]) -> tuple[int, int]:
            pairs = list(zip(match[0].arguments.values(), match[1], strict=True))
            converted = sum((kind.element == "int") != (one.dtype.kind != "f") for kind, one in pairs)
            return sum(one.ndim - kind.rank for kind, one in pairs), converted

        return self._run(*min(matches, key=distance), seed)

    def _run(self, signature: Signature, values: list[np.ndarray], seed: int | None) -> Any:
        pairs = list(zip(signature.arguments.values(), values, strict=True))
        lead = _leading_shape(pairs)
        data: dict[str, Any] = {"call_count": math.prod(lead)}
        declared = []
        for k, (kind, value) in enumerate(pairs):
            own = value.shape[value.ndim - kind.rank :]
            sizes = {f"call_size{k}_{j}": size for j, size in enumerate(own)}
            declared += [
                *(f"int {name}" for name in sizes),
                kind.declare(f"call_{k}", ["call_count", *sizes]),
            ]
            spread = np.broadcast_to(value, (*lead, *own)).reshape(math.prod(lead), *own)
            data |= sizes | {f"call_{k}": spread.astype(int if kind.element == "int" else float)}

        def call(index: str) -> str:
            listed = ", ".join(f"call_{k}[{index}]" for k in range(len(pairs)))
            return f"{self.__name__}({listed.replace(',', ' |', self.__name__.endswith(_DENSITIES))})"

        returns = signature.returns
        shape = [f"call_shape[{j + 1}]" for j in range(returns.rank)]
        measured = ", ".join(returns.sizes_of(call("1")))
        lines: dict[str, list[Any]] = {
            "data": declared,
            "derived": [f"array[{returns.rank}] int call_shape = {{{measured}}}"] if shape else [],
            "parameters": ["real call_unused"],
            "results": [returns.declare("call_result", ["call_count", *shape])],
            "cases": [("call_count > 0", f"call_result[call_i] = {call('call_i')}")],
        }
        functions = [one for one in self._stanvars if one.block == "functions"]
        unused = {"call_unused": np.zeros(1)}
        found = run_calls(functions, lines, data, unused, seed, self._backend, self._stanvars)
        result = found["call_result"][0].astype(int if returns.element == "int" else float)
        result = result.reshape((*lead, *result.shape[1:]))
        return result if result.ndim else result.item()


def _leading_shape(pairs: Sequence[tuple[StanType, np.ndarray]]) -> tuple[int, ...]:
    return np.broadcast_shapes(*(value.shape[: value.ndim - kind.rank] for kind, value in pairs))


def _bind(signature: Signature, args: Sequence[Any], kwargs: dict[str, Any]) -> list[np.ndarray]:
    """The arguments in order. Stan's names need not be valid in Python, as `lambda` is not."""
    names = list(signature.arguments)
    if len(args) > len(names) or set(kwargs) != set(names[len(args) :]):
        raise TypeError(f"it takes {listing(names, 30) or 'no arguments'}, each once")
    values = [np.asarray(value) for value in (*args, *(kwargs[name] for name in names[len(args) :]))]
    for (name, kind), value in zip(signature.arguments.items(), values, strict=True):
        if value.dtype.kind not in "biuf" or value.ndim < kind.rank:
            raise ValueError(f"{name!r} needs numbers in at least {kind.rank} dimension(s)")
        if kind.element == "int" and not ((value % 1 == 0) & (np.abs(value) < 2**31)).all():
            raise ValueError(f"{name!r} needs whole numbers of 32 bits")
    if 0 in _leading_shape(list(zip(signature.arguments.values(), values, strict=True))):
        raise ValueError("an argument is empty")
    return values


def exposed_functions(stanvars: Sequence[Stanvar], backend: str) -> dict[str, StanFunction]:
    """Each function that returns a value and leaves the target alone."""
    found: dict[str, list[Signature]] = {}
    for signature in signatures(stanvars):
        if not signature.name.endswith(("_lp", "_jacobian")):
            found.setdefault(signature.name, []).append(signature)
    if not found:
        raise ArgumentError(
            "The model has no Stan function to expose. Add one with stanvar(block='functions')."
        )
    return {name: StanFunction(overloads, stanvars, backend) for name, overloads in found.items()}
