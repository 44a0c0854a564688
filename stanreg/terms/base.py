"""What a kind of term provides. Subclass `Term` to add one."""

import importlib
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.core.parameter import Parameter, Section, Slot
from stanreg.formula.algebra import Terms
from stanreg.formula.nodes import Call, Node, variables
from stanreg.terms.gaussian_block import Curve, GaussianBlock
from stanreg.terms.latent import Latent
from stanreg.terms.scope import Build, Request, Rows, Scope

#: A term's part of a predictor on the rows at some positions. It broadcasts to rows x draws.
Share = Callable[[np.ndarray], np.ndarray]
_KINDS: list[type["Term"]] = []


@dataclass(frozen=True)
class Effects:
    """Coefficients that enter a predictor linearly."""

    names: Sequence[str]
    slots: Sequence[Slot]
    matrix: np.ndarray
    #: For an ordinal model, the multiplier at each threshold, if it is not one at all of them.
    by_threshold: np.ndarray | None = None


class Term:
    """A term owns its syntax, what it learns, its parameters, its Stan fragment and its predictions.

    Its template gives `summand()`, a vector expression, and may give `prepare()` and `adjust(name)`:
    statements before and after the predictor is summed. A term with a `channel` gives `operand(row)`.
    """

    #: The calls that it claims, such as `("mo",)`.
    functions: ClassVar[tuple[str, ...]] = ()
    #: Terms are learned and summed in this order.
    order: ClassVar[int] = 50
    #: If set, the family reads its share as `p[channel]`, summed over the channel's terms, apart from the predictor.
    channel: str = ""
    #: Its share is added after the inverse link, which its template's `adjust` applies.
    after_link: bool = False
    #: Its scale parameters make the joint mode useless as a summary of the posterior.
    hierarchical: bool = False
    #: A row's share depends on other rows' responses, so rows cannot be merged or left out freely.
    serial: ClassVar[bool] = False
    #: Its columns are predictors whose effects are shown by default, unlike offsets and groups.
    explanatory: ClassVar[bool] = True
    parameters: Sequence[Parameter] = ()

    def __init_subclass__(cls) -> None:
        _KINDS.append(cls)

    @classmethod
    def claims(cls, factors: tuple[Node, ...]) -> bool:
        """Whether a term of the formula is of this kind."""
        return any(isinstance(factor, Call) and factor.name in cls.functions for factor in factors)

    @classmethod
    def columns(cls, factors: tuple[Node, ...]) -> list[str]:
        """The data columns that a claimed term reads."""
        return [name for factor in factors for name in variables(factor)]

    @classmethod
    def optional_columns(cls, factors: tuple[Node, ...]) -> list[str]:
        """Those of its columns in which a missing value does not drop the row."""
        return []

    @classmethod
    def explaining(cls, factors: tuple[Node, ...]) -> tuple[Node, ...]:
        """A claimed term as effects see it, without arguments that are no predictors."""
        return factors

    @classmethod
    def stepwise(cls, factors: tuple[Node, ...]) -> list[str]:
        """Those of its columns that have no values between whole numbers."""
        return []

    @classmethod
    def learn(cls, claimed: Terms, scope: Scope, earlier: Sequence["Term"]) -> Sequence[Self]:
        """The terms that a predictor gets of this kind. It is called even if none was claimed."""
        raise NotImplementedError

    @classmethod
    def connect(cls, terms: Sequence[Self]) -> None:
        """Let the terms of all predictors share parameters."""

    def fragment(self, build: Build) -> Fragment:
        raise NotImplementedError

    def bind(self, request: Request, so_far: Share) -> Share:
        """Its share of the predictor. `so_far` is the sum of the terms before it."""
        raise NotImplementedError

    def effects(self, rows: Rows) -> Iterator[Effects]:
        """Its coefficients, with the columns that they multiply."""
        return iter(())

    def gaussian_blocks(self, rows: Rows) -> Sequence[GaussianBlock]:
        """Its effects that are normal given their scales.

        A model gets the Laplace approximation if each parameter of its terms is in `effects` or in such a block.
        """
        return ()

    def known_share(self, rows: Rows) -> np.ndarray | float:
        """The part of its share that is known."""
        return 0.0

    def curved_share(self, rows: Rows) -> Curve | None:
        """Its share, if that is not linear in its parameters, or reads other predictors."""
        return None

    def latents(self) -> Sequence[Latent]:
        """The prior of those of its public parameters that have no slot, such as group-level effects."""
        return ()

    def width(self) -> int:
        """About how many multiplications a row costs."""
        return sum(parameter.size for parameter in self.parameters if not parameter.derived)


@cache
def _import_built_in() -> None:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"{__package__}.{module.name}")


def kinds() -> list[type[Term]]:
    """Every kind of term, in order. The first takes whatever no other claims."""
    _import_built_in()
    return sorted(_KINDS, key=lambda kind: (kind.order, kind.__name__))


def sort_terms(terms: Terms) -> dict[type[Term], Terms]:
    """Hand each term of a formula to the kind that claims it."""
    ordinary, *special = kinds()
    claimed: dict[type[Term], list[tuple[Node, ...]]] = {kind: [] for kind in (ordinary, *special)}
    for factors in terms.terms:
        claimed[next((kind for kind in special if kind.claims(factors)), ordinary)].append(factors)
    return {kind: replace(terms, terms=tuple(own)) for kind, own in claimed.items()}


def slopes_parameter(
    scope: Scope, kind: str, s: str, coefs: Sequence[str], section: Section, comment: str, **hints: Any
) -> Parameter:
    """The coefficients `b`, `bs` or `bsp`, all of which take priors of class `b`. `s` ends Stan's names."""
    names = [scope.name(kind, coef) for coef in coefs]
    slots, labels = [scope.slot("b", coef) for coef in coefs], [name[len(kind) + 1 :] for name in names]
    size = f"K{kind[1:]}{s}"
    return Parameter(
        kind + s, "vector", (size,), (len(coefs),), names, slots, section, labels, comment, **hints
    )


def column_means(matrix: np.ndarray, counts: np.ndarray | None) -> np.ndarray:
    """The mean of each column, with each row counted once or as often as given."""
    return matrix.mean(axis=0) if counts is None else counts @ matrix / counts.sum()


def spread_of(matrix: np.ndarray, centred: bool, counts: np.ndarray | None = None) -> np.ndarray:
    """The typical size of each column, and one for a column of zeros."""
    deviations = matrix - (column_means(matrix, counts) if centred else 0.0)
    size = np.sqrt(column_means(np.square(deviations, out=deviations), counts))
    return np.where(size > 1e-14 * np.abs(matrix).max(axis=0, initial=0), size, 1.0)
