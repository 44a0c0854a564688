"""What a term declares so that its effects can be integrated out, searched and standardised."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.core.parameter import Parameter
from stanreg.formula.nodes import Node
from stanreg.terms.scope import Build, Scope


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
    """How the prior precision differs between the levels, as a function of further scales."""

    scales: Sequence[Parameter]
    #: From the scales' values, by their names in Stan and with any points on a last axis, each level's multiplier
    #: of the precision as levels x points.
    precisions: Callable[[Mapping[str, np.ndarray]], np.ndarray]
    #: The same as a Stan vector. Without it the block serves the search for modes alone.
    stan: str = ""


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
    """A share that is a function, row by row, of data and of the predictors of non-linear parameters."""

    expression: Node
    #: The columns that the expression names.
    data: Mapping[str, np.ndarray]
