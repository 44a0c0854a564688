"""The prior of a term's latent effects, given its other parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanreg.core.draws import Draws


@dataclass(frozen=True, eq=False)
class Latent:
    """Effects that are normal around zero: independent units, each with some correlated columns."""

    #: Public names, column by column.
    names: Sequence[str]
    #: The Cholesky factor of a unit's covariance, as columns x columns x units (or one for all) x draws.
    root: Callable[[Draws], np.ndarray]
    columns: int = 1
    #: A fixed matrix that turns each run of so many of these effects into the public ones.
    basis: np.ndarray | None = None
    #: The draws hold the effects divided by their standard deviations.
    standardised: bool = False
    #: A sparse matrix of rows x effects, if known. It shows which effects compete for rows, and only saves draws.
    design: Any = None
    #: The public name of the degrees of freedom, if each unit is multivariate t instead.
    df: str = ""


def independent(names: Sequence[str], sds: Sequence[str]) -> Latent:
    """Independent effects, with the name of one standard deviation for each, or for all."""
    return Latent(names, lambda draws: draws.take(sds)[None, None])
