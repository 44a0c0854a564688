"""The user's Stan functions as Python callables."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stanreg.core.errors import ArgumentError, listing
from stanreg.model.stanvar import Stanvar
from stanreg.model.user_functions import Signature, StanType, signatures
from stanreg.posterior.user_stan.program import Calls

#: Stan calls functions with these endings with a bar after the first argument.
_DENSITIES = ("_lpdf", "_lpmf", "_lcdf", "_lccdf", "_cdf")
#: Functions with these endings change the target, so they can be called only while sampling.
_TARGET_CHANGERS = ("_lp", "_jacobian")
#: Stan's whole numbers have 32 bits.
_INT_LIMIT = 2**31
#: An error lists up to so many of a function's arguments.
_LISTED_ARGUMENTS = 30


class _Argument(NamedTuple):
    """A value, and the Stan type that its last axes are to have."""

    type: StanType
    value: np.ndarray

    @property
    def leading_shape(self) -> tuple[int, ...]:
        """The axes over which the call is repeated."""
        return self.value.shape[: self.value.ndim - self.type.rank]

    @property
    def stan_shape(self) -> tuple[int, ...]:
        """The sizes of the value in one call."""
        return self.value.shape[self.value.ndim - self.type.rank :]

    @property
    def is_converted(self) -> bool:
        """Whether whole numbers are given for reals, or reals for whole numbers."""
        return (self.type.element == "int") != (self.value.dtype.kind != "f")


class StanFunction:
    """A Stan function. Arguments with further leading axes broadcast, and the result has those axes first.

    A function that draws random numbers also takes `seed=`.
    """

    def __init__(self, overloads: Sequence[Signature], stanvars: Sequence[Stanvar], backend: str) -> None:
        self._overloads = overloads
        self._stanvars = stanvars
        self._backend = backend
        self.__name__ = overloads[0].name

    def __repr__(self) -> str:
        return f"<Stan function {self.__name__}({', '.join(self._overloads[0].arguments)})>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        seed = kwargs.pop("seed", None) if self.__name__.endswith("_rng") else None
        matches = []
        refusals = []
        for signature in self._overloads:
            try:
                matches.append((signature.returns, _bind(signature, args, kwargs)))
            except (TypeError, ValueError) as error:
                refusals.append(f"{self.__name__}({', '.join(signature.arguments)}): {error}.")
        if not matches:
            raise ArgumentError(" ".join(refusals))
        returns, arguments = min(matches, key=lambda match: _mismatch(match[1]))
        return self._run(returns, arguments, seed)

    def _run(self, returns: StanType, arguments: Sequence[_Argument], seed: int | None) -> Any:
        leading = _leading_shape(arguments)
        functions = [stanvar for stanvar in self._stanvars if stanvar.block == "functions"]
        calls = Calls(math.prod(leading), functions)
        for position, argument in enumerate(arguments):
            sizes = [f"call_size{position}_{axis}" for axis in range(argument.type.rank)]
            for name, size in zip(sizes, argument.stan_shape, strict=True):
                calls.add_data(f"int {name}", size)
            repeated = np.broadcast_to(argument.value, (*leading, *argument.stan_shape))
            by_call: np.ndarray = repeated.reshape(calls.count, *argument.stan_shape).astype(
                _dtype(argument.type)
            )
            calls.add_data(argument.type.declare(f"call_{position}", ["call_count", *sizes]), by_call)

        # A signature gives no sizes, so those of the result are measured on the first call.
        result_sizes = [f"call_shape[{axis + 1}]" for axis in range(returns.rank)]
        if result_sizes:
            measured = ", ".join(returns.sizes_of(self._stan_call(len(arguments), "1")))
            calls.derived.append(f"array[{returns.rank}] int call_shape = {{{measured}}}")
        calls.results.append(returns.declare("call_result", ["call_count", *result_sizes]))
        calls.statements["call_count > 0"] = (
            f"call_result[call_i] = {self._stan_call(len(arguments), 'call_i')}"
        )

        (result,) = calls.run(seed, self._backend, self._stanvars)["call_result"]
        result = result.astype(_dtype(returns)).reshape((*leading, *result.shape[1:]))
        return result if result.ndim else result.item()

    def _stan_call(self, argument_count: int, index: str) -> str:
        """The Stan expression that calls the function on the arguments at this index."""
        arguments = ", ".join(f"call_{position}[{index}]" for position in range(argument_count))
        if self.__name__.endswith(_DENSITIES):
            arguments = arguments.replace(",", " |", 1)
        return f"{self.__name__}({arguments})"


def _dtype(stan_type: StanType) -> type:
    return int if stan_type.element == "int" else float


def _leading_shape(arguments: Sequence[_Argument]) -> tuple[int, ...]:
    return np.broadcast_shapes(*(argument.leading_shape for argument in arguments))


def _mismatch(arguments: Sequence[_Argument]) -> tuple[int, int]:
    """What ranks overloads: the number of axes left over, and then the number of converted arguments."""
    axes = sum(len(argument.leading_shape) for argument in arguments)
    return axes, sum(argument.is_converted for argument in arguments)


def _bind(signature: Signature, args: Sequence[Any], kwargs: dict[str, Any]) -> list[_Argument]:
    """The arguments in order. Stan's names need not be valid in Python, as `lambda` is not."""
    names = list(signature.arguments)
    by_keyword = names[len(args) :]
    if len(args) > len(names) or set(kwargs) != set(by_keyword):
        raise TypeError(f"it takes {listing(names, _LISTED_ARGUMENTS) or 'no arguments'}, each once")
    given = [*args, *(kwargs[name] for name in by_keyword)]
    arguments = []
    for (name, stan_type), value in zip(signature.arguments.items(), map(np.asarray, given), strict=True):
        if value.dtype.kind not in "biuf" or value.ndim < stan_type.rank:
            raise ValueError(f"{name!r} needs numbers in at least {stan_type.rank} dimension(s)")
        if stan_type.element == "int" and not ((value % 1 == 0) & (np.abs(value) < _INT_LIMIT)).all():
            raise ValueError(f"{name!r} needs whole numbers of 32 bits")
        arguments.append(_Argument(stan_type, value))
    if 0 in _leading_shape(arguments):
        raise ValueError("an argument is empty")
    return arguments


def exposed_functions(stanvars: Sequence[Stanvar], backend: str) -> dict[str, StanFunction]:
    """Each function that returns a value and leaves the target alone."""
    by_name: dict[str, list[Signature]] = {}
    for signature in signatures(stanvars):
        if not signature.name.endswith(_TARGET_CHANGERS):
            by_name.setdefault(signature.name, []).append(signature)
    if not by_name:
        raise ArgumentError(
            "The model has no Stan function to expose. Add one with stanvar(block='functions')."
        )
    return {name: StanFunction(overloads, stanvars, backend) for name, overloads in by_name.items()}
