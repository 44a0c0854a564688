"""What a term declares so that its effects can be integrated out, searched and standardised."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.core.parameter import Parameter
from stanreg.priors.matching import Assigned
from stanreg.terms.scope import Build, Scope

#: Past this many overlapping levels, their factorisation costs a gradient more than it saves in steps.
MOST_OVERLAPPING = 150
#: A dense design costs a gradient the square of its levels, and the Laplace approximation their number times the rows.
_MOST_DENSE_LEVELS = 1000
_MOST_DENSE_CELLS = 10_000_000


def is_small_enough_for_dense(levels: int, rows: int) -> bool:
    """Whether a block in which every row meets every level is worth declaring."""
    return levels <= _MOST_DENSE_LEVELS and levels * rows <= _MOST_DENSE_CELLS


@dataclass(frozen=True, eq=False)
class Effect:
    """One effect of every level: a column of a group-level term, or the coefficients under one penalty."""

    #: The predictor that it adds to.
    scope: Scope
    #: Rows x levels, as an array or a sparse matrix.
    design: Any
    #: Which element of the block's `sd` is its standard deviation.
    element: int = 0
    #: Its column in the block's `variable`, or in a vector the number of elements before its first.
    position: int = 0


@dataclass(frozen=True, eq=False)
class Profile:
    """How the prior standard deviation differs between the levels, as a function of further scales."""

    scales: Sequence[Parameter]
    #: From the scales' values, by their names in Stan and with any points on a last axis, what multiplies each
    #: level's standard deviation, as levels x points.
    multipliers: Callable[[Mapping[str, np.ndarray]], np.ndarray]
    #: The same as a Stan vector. Without it the block serves the search for modes alone.
    stan: str = ""
    #: The levels' columns overlap, so Stan must factorise them all together, at the cube of their number.
    overlapping: bool = False
    #: Of overlapping levels: a Stan vector that is to hold the effects over their standard deviations.
    standardised: Parameter | None = None

    @classmethod
    def of_mixture(cls, stan: str, shapes: Sequence[Parameter] = (), overlapping: bool = False) -> Self:
        """For levels that each have a random scale of their own, as under Student's t or the horseshoe.

        The Laplace approximation takes their effects to be normal, and so learns nothing of the `shapes` of the
        scales' distribution. Stan conditions on the scales as they are.
        """
        return cls(shapes, lambda _: np.ones((1, 1)), stan, overlapping)


@dataclass(frozen=True, eq=False)
class GaussianBlock:
    """Effects that are normal around zero given their scales, and independent from level to level."""

    effects: Sequence[Effect]
    #: The Stan variable that holds them: a vector, or a matrix of levels x effects.
    variable: Parameter
    sd: Parameter
    #: The key of the fragment that gives them their prior in the textbook program.
    key: Hashable
    #: That fragment as it is when `variable` is declared and defined for it, under its prior. Without one, the
    #: block serves the search for modes alone.
    without_prior: Callable[[Build], Fragment] | None
    #: For a matrix, the Cholesky factor of its effects' correlations. One that the model lacks is the identity.
    correlations: Parameter | None = None
    profile: Profile | None = None
    #: Blocks that give the same name here have the same levels, and are standardised together.
    levels: Hashable = None
    #: The parameters without a prior slot that the textbook program samples in place of `variable`.
    replaces: Sequence[Parameter] = ()
    #: If `sd` is no parameter of the model, the prior under which the approximation estimates it. The profile's
    #: Stan vector then holds the standard deviations themselves, which the macro `define` of `without_prior` declares.
    stand_in: Assigned | None = None

    @property
    def scales(self) -> list[Parameter]:
        """The parameters that its prior depends on."""
        scales = [self.sd]
        if self.correlations:
            scales.append(self.correlations)
        if self.profile:
            scales += self.profile.scales
        return scales

    @property
    def can_be_standardised(self) -> bool:
        return self.without_prior is not None and (self.profile is None or bool(self.profile.stan))


@dataclass(frozen=True, eq=False)
class Curve:
    """A share that is any function, row by row, of data, parameters and other predictors."""

    #: From a mapping of names to arrays, the share as rows x points. The mapping holds `data` as rows x 1, each
    #: non-linear parameter and each of `earlier` as rows x points, and `parameters` as elements x points. The rows
    #: may span several axes.
    function: Callable[[Mapping[str, np.ndarray]], np.ndarray]
    data: Mapping[str, np.ndarray]
    #: The term's own parameters, which are read by their names in Stan.
    parameters: Sequence[Parameter] = ()
    #: By name, each row's other row in which the rest of its own predictor is read.
    earlier: Mapping[str, np.ndarray] = field(default_factory=dict)
