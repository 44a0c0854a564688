"""A normal distribution over all effects and parameters, solved by block elimination, one factor at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanreg.model.laplace.factors import Factor

#: The most effects of one factor whose levels depend on one another, as those of a second crossed factor do.
MOST_CROSSED = 4000
#: A matrix is kept sparse only past this many cells, and only if under this share of them is filled.
_SMALL_MATRIX = 40_000
_DENSE_SHARE = 0.2
#: On a unit diagonal: an eigenvalue under the first is negative beyond rounding, and is turned into at least the
#: second, which keeps the step along it short. No eigenvalue is taken as smaller than the third.
_NEGATIVE = -1e-8
_LEAST_TURNED = 0.3
_LEAST_EIGENVALUE = 1e-10


def dense(matrix: Any) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _compact(matrix: Any) -> Any:
    """The matrix, dense or sparse, whichever is quicker."""
    if isinstance(matrix, np.ndarray):
        return matrix
    if np.prod(matrix.shape) < max(_SMALL_MATRIX, matrix.nnz / _DENSE_SHARE):
        return matrix.toarray()
    return matrix.tocsr()


def definite_inverse(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """A root of the inverse of a definite matrix near this one, and that matrix's log determinant."""
    scales = np.abs(matrix.diagonal()) ** -0.5
    values, vectors = np.linalg.eigh(matrix * scales * scales[:, None])
    turned = np.maximum(-values, _LEAST_TURNED)
    values = np.where(values < _NEGATIVE, turned, values.clip(_LEAST_EIGENVALUE))
    root = scales[:, None] * vectors / np.sqrt(values)
    return root, np.log(values).sum() - 2 * np.log(scales).sum()


@dataclass(frozen=True)
class Conditional:
    """A factor's effects given all later ones and the parameters, with the earlier ones integrated out."""

    factor: Factor
    #: What the likelihood says about the effects, and its part within levels.
    information: Any
    within_levels: np.ndarray
    #: The levels are independent, so `within_levels` is all of it.
    independent: bool
    covariance: Any
    root: Any
    log_determinant: float
    #: The conditional mean falls by `slopes @ later`.
    slopes: Any


def _conditional(factor: Factor, information: Any, coupling: Any, precisions: np.ndarray) -> Conditional:
    within_levels = factor.by_level(information)
    independent = abs(information).sum() <= (1 + 1e-9) * np.abs(within_levels).sum()
    if independent:
        precision = within_levels + precisions
    elif factor.size <= MOST_CROSSED:
        precision = dense(information) + factor.matrix(precisions).toarray()
    else:
        raise np.linalg.LinAlgError("too many crossed effects")
    lower = np.linalg.cholesky(precision)
    log_determinant = 2 * np.log(lower.diagonal(axis1=-2, axis2=-1)).sum()
    # LAPACK takes far longer over many matrices of one number than a division does.
    inverse = 1 / lower if lower.shape[-1] == 1 else np.linalg.inv(lower)
    root = inverse.swapaxes(-1, -2)
    covariance = root @ inverse
    if independent:
        root = factor.matrix(root)
        covariance = factor.matrix(covariance)
    slopes = covariance @ coupling
    return Conditional(
        factor, information, within_levels, independent, covariance, root, log_determinant, slopes
    )


@dataclass(frozen=True)
class Spread:
    """Columns that deviate from the mean as draws from a `Normal` would."""

    effects: np.ndarray
    coordinates: np.ndarray
    #: For each factor, the covariance of each level's effects: levels x effects x effects.
    covariances: Sequence[np.ndarray]


class Normal:
    """The precision is the likelihood's information, each factor's prior, and the parameters' prior.

    The information is in the parameters' natural scales, and `jacobian` takes it to their coordinates.
    """

    def __init__(
        self,
        factors: Sequence[Factor],
        information: Any,
        precisions: Sequence[np.ndarray],
        jacobian: np.ndarray,
        prior_curvature: np.ndarray,
    ) -> None:
        self.jacobian = jacobian
        self.conditionals: list[Conditional] = []
        remaining = _compact(information)
        for factor, precision in zip(factors, precisions, strict=True):
            size = factor.size
            coupling = _compact(remaining[:size, size:])
            conditional = _conditional(factor, remaining[:size, :size], coupling, precision)
            self.conditionals.append(conditional)
            remaining = _compact(_compact(remaining[size:, size:]) - coupling.T @ conditional.slopes)
        #: What the likelihood says about the coordinates with the effects integrated out, and what their priors do.
        self.information = jacobian.T @ dense(remaining) @ jacobian
        self.prior_curvature = prior_curvature
        #: A root of their marginal covariance.
        self.root, log_determinant = definite_inverse(self.information + prior_curvature)
        #: That of the whole precision.
        self.log_determinant = log_determinant + sum(one.log_determinant for one in self.conditionals)

    def solve(self, gradients: np.ndarray, on_coordinates: Any = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The covariance times some columns over the effects and natural values, plus others over the coordinates.

        Returns the result for the effects and for the coordinates.
        """
        given_later = []
        for conditional in self.conditionals:
            first = gradients[: conditional.factor.size]
            given_later.append(conditional.covariance @ first)
            gradients = gradients[conditional.factor.size :] - conditional.slopes.T @ first
        coordinates = self.root @ (self.root.T @ (self.jacobian.T @ gradients + on_coordinates))
        return self._substituted_back(given_later, coordinates), coordinates

    def _substituted_back(self, given_later: Sequence[np.ndarray], coordinates: np.ndarray) -> np.ndarray:
        later = self.jacobian @ coordinates
        for conditional, part in zip(self.conditionals[::-1], given_later[::-1], strict=True):
            later = np.concatenate([part - conditional.slopes @ later, later])
        return later[: -len(coordinates)]

    def spread(self, noise: np.ndarray, given: Sequence[int] = ()) -> Spread:
        """The deviations that columns of unit noise give, while the `given` coordinates stay where they are."""
        ends = np.cumsum([conditional.factor.size for conditional in self.conditionals], dtype=int)
        *of_factors, of_coordinates = np.split(noise, ends)
        given_later = [one.root @ z for one, z in zip(self.conditionals, of_factors, strict=True)]
        if len(given):
            moving_them = np.linalg.qr(self.root[given].T)[0]
            of_coordinates = of_coordinates - moving_them @ (moving_them.T @ of_coordinates)
        coordinates = self.root @ of_coordinates
        effects = self._substituted_back(given_later, coordinates)
        covariances = []
        for conditional, part, whole in zip(
            self.conditionals, given_later, np.split(effects, ends), strict=False
        ):
            # The conditional covariance is exact, and only what the later effects add is estimated.
            factor = conditional.factor
            means = (whole - part).reshape(-1, factor.levels, noise.shape[1]).swapaxes(0, 1)
            added = means @ means.swapaxes(1, 2) / noise.shape[1]
            covariances.append(factor.by_level(conditional.covariance) + added)
        return Spread(effects, coordinates, covariances)
