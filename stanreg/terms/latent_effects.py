"""`mi(x)` and `me(x, sdx)`: the effects of predictors whose true values are partly unknown."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.design.variable import Variable
from stanreg.formula.algebra import Terms, is_bar
from stanreg.formula.nodes import Call, Node, arguments, deparse, variables
from stanreg.terms.base import Share
from stanreg.terms.monotonic import Monotonic, is_mo
from stanreg.terms.scope import Build, Request, Rows, Scope

_SIGNATURES = {"mi": (("x", "idx"), 1), "me": (("x", "sdx", "gr"), 2)}


def _is_latent(node: Node) -> bool:
    return isinstance(node, Call) and node.name in _SIGNATURES


def latent_arguments(call: Node) -> dict[str, Node]:
    assert isinstance(call, Call)
    return arguments(call, *_SIGNATURES[call.name])


class TrueValues(Protocol):
    """What a call of `mi()` or `me()` stands for, on the rows of the response that it helps to predict."""

    @property
    def stan(self) -> str:
        """A Stan expression."""

    def fragment(self, build: Build) -> Fragment: ...

    def bind(self, request: Request) -> Share: ...


class LatentEffects(Monotonic):
    """Products of true values, monotonic effects and columns of the data."""

    functions = tuple(_SIGNATURES)
    order = 14
    hierarchical = True
    ending = "_latent"
    meaning = "effects of latent predictors"

    def __init__(self, claimed: Terms, scope: Scope) -> None:
        calls = dict.fromkeys(node for term in claimed.terms for node in term if _is_latent(node))
        self.recorded = {
            call: Variable.learn(latent_arguments(call)["x"], scope.response.all_rows.frame) for call in calls
        }
        #: By call. They are set once all responses are known.
        self.values: dict[Node, TrueValues] = {}
        self._terms = claimed.terms
        super().__init__(claimed, scope)

    @staticmethod
    def is_special(node: Node) -> bool:
        return is_mo(node) or _is_latent(node)

    @classmethod
    def claims(cls, factors: tuple[Node, ...]) -> bool:
        return any(map(_is_latent, factors)) and not any(map(is_bar, factors))

    @classmethod
    def explaining(cls, factors: tuple[Node, ...]) -> tuple[Node, ...]:
        return tuple(latent_arguments(one)["x"] if _is_latent(one) else one for one in factors)

    @classmethod
    def optional_columns(cls, factors: tuple[Node, ...]) -> list[str]:
        calls = (node for node in factors if isinstance(node, Call) and node.name == "mi")
        return [name for call in calls for name in variables(latent_arguments(call)["x"])]

    @property
    def calls(self) -> list[list[Node]]:
        """For each coefficient, the latent predictors that it multiplies."""
        return [list(filter(_is_latent, self._terms[k])) for k in self.design.assign[1:]]

    def _stand_in(self, call: Node, rows: Rows) -> np.ndarray:
        """The recorded values, with arbitrary ones of their size where there are none."""
        variable = self.recorded[call]
        whole, own = variable.numbers(self.scope.response.all_rows.frame), variable.numbers(rows.frame)
        known = whole[~np.isnan(whole)] if not np.isnan(whole).all() else np.zeros(1)
        arbitrary = np.random.default_rng(list(deparse(call).encode())).choice(known, len(own))
        return np.where(np.isnan(own) | ("idx" in latent_arguments(call)), arbitrary, own)

    def _typical(self, rows: Rows) -> np.ndarray:
        columns = super()._typical(rows)
        for k, calls in enumerate(self.calls):
            columns[:, k] *= np.prod([self._stand_in(call, rows) for call in calls], axis=0)
        return columns

    def fragment(self, build: Build) -> Fragment:
        plain = super().fragment(build)
        context: dict[str, Any] = {"latent": [[self.values[call].stan for call in own] for own in self.calls]}
        return replace(
            plain,
            template="terms/latent_effects.stan.j2",
            context={**plain.context, **context},
            parts={"values": [one.fragment(build) for one in self.values.values()]},
        )

    def _factors(self, request: Request) -> Sequence[Sequence[Share]]:
        def bound(call: Node) -> Share:
            if not request.true_values:
                return self.values[call].bind(request)
            recorded = self.recorded[call].numbers(request.rows.frame)
            return lambda rows: recorded[rows, None]

        shares = {call: bound(call) for call in self.values}
        return [
            [*steps, *(shares[call] for call in calls)]
            for steps, calls in zip(super()._factors(request), self.calls, strict=True)
        ]


def given_measurement(
    mean: Any, sd: Any, measured: np.ndarray, noise: np.ndarray, z: np.ndarray
) -> np.ndarray:
    """A normal variable at the z-score `z` of its distribution given a measurement with normal error."""
    total = np.hypot(sd, noise)
    return mean + sd / total * (sd / total * (measured - mean) + noise * z)
