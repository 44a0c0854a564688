"""The one record from which declarations, the prior table, renaming and summaries derive."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Slot:
    """A place that takes a prior: its address in brms's terms, and what it gets by default."""

    class_: str
    coef: str = ""
    group: str = ""
    resp: str = ""
    dpar: str = ""
    nlpar: str = ""
    #: Priors that name no `dpar` reach this slot: true of `mu`, softmax categories and tree nodes.
    main: bool = True
    default: str = field(default="", compare=False)
    #: The default belongs to this coefficient alone, not to its class.
    own_default: bool = field(default=False, compare=False)
    lower: float = field(default=-math.inf, compare=False)
    upper: float = field(default=math.inf, compare=False)


@dataclass(frozen=True)
class Section:
    """Where parameters stand in the draws (by `rank`) and in the summary (by `title`, if any)."""

    title: str
    rank: int
    subtitle: str = ""


COEFFICIENTS = "Regression Coefficients"
INTERCEPTS = Section(COEFFICIENTS, 0)
SLOPES = Section(COEFFICIENTS, 10)
FURTHER = Section("Further Distributional Parameters", 50)
LATENT = Section("", 90)


@dataclass(frozen=True, eq=False)
class Parameter:
    """A Stan variable and what its elements mean to the user.

    Sequences run over the elements in Stan's order: the first index fastest.
    """

    stan: str
    #: `real`, `vector`, `ordered`, `simplex`, `matrix` or `cholesky_factor_corr`.
    type: str = "real"
    #: Sizes, as Stan expressions, and as numbers.
    dims: tuple[str, ...] = ()
    shape: tuple[int, ...] = ()
    #: Public names; "" hides an element, and none at all hides the variable.
    names: Sequence[str] = ()
    #: One prior slot an element, or one in all for a simplex or a correlation matrix.
    slots: Sequence[Slot] = ()
    section: Section = LATENT
    #: Row labels in the summary, where they differ from the public names.
    labels: Sequence[str] = ()
    comment: str = ""
    #: Its fragment's template declares and computes it.
    derived: bool = False
    #: Rough centre and spread of the posterior. They condition the sampler and never change the model.
    centre: Any = 0.0
    scale: Any = 1.0
    #: The chains start at the centre, since the likelihood is zero at most random values.
    fragile: bool = False
    #: It holds a random scale for each level, and keeps its own coordinates when the others are whitened.
    mixing: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def row_labels(self) -> Sequence[str]:
        """What tables call each element: its label, or its public name if it has none."""
        return self.labels or self.names

    def elements(self, hint: Any) -> np.ndarray:
        """A centre or scale as one number an element."""
        return np.broadcast_to(np.asarray(hint, float), (self.size,))


def side_by_side(columns: Sequence[Parameter], stan: str, count: str, comment: str) -> Parameter:
    """Join reals into a vector, or equally long vectors into the columns of a matrix."""
    first = columns[0]
    return replace(
        first,
        stan=stan,
        type="vector" if first.type == "real" else "matrix",
        dims=(*first.dims, count),
        shape=(*first.shape, len(columns)),
        names=[name for column in columns for name in column.names],
        slots=[slot for column in columns for slot in column.slots],
        comment=comment,
        centre=np.concatenate([column.elements(column.centre) for column in columns]),
        scale=np.concatenate([column.elements(column.scale) for column in columns]),
    )


class Namer:
    """Hands out names, adding a suffix to one that is taken."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._counts: dict[str, int] = {}

    def claim(self, name: str) -> str:
        unique = name
        while unique in self._taken:
            unique = f"{name}__{self.count(name)}"
        self._taken.add(unique)
        return unique

    def count(self, kind: str) -> int:
        """1, 2, 3, ... for each kind: Stan identifiers are numbered, never named by the user."""
        self._counts[kind] = self._counts.get(kind, 0) + 1
        return self._counts[kind]
