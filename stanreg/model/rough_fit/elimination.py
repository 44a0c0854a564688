"""A normal distribution over all effects and parameters, solved one factor at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanreg.model.rough_fit.factors import Factor

#: The most effects of one factor whose levels depend on one another, as those of a second crossed factor do.
MOST_CROSSED = 4000


def dense(matrix: Any) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _compact(matrix: Any) -> Any:
    """A sparse matrix stays so only where that saves time."""
    small = isinstance(matrix, np.ndarray) or np.prod(matrix.shape) < max(40_000, 5 * matrix.nnz)
    return dense(matrix) if small else matrix.tocsr()


def definite_inverse(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """A root of the inverse of the nearest definite matrix, and that matrix's log determinant."""
    scales = np.abs(matrix.diagonal()) ** -0.5
    values, vectors = np.linalg.eigh(matrix * scales * scales[:, None])
    values = np.where(values < -1e-8, np.maximum(-values, 0.3), values.clip(1e-10))
    return scales[:, None] * vectors / np.sqrt(values), np.log(values).sum() - 2 * np.log(scales).sum()


@dataclass(frozen=True)
class Conditional:
    """A factor's effects given all later ones and the parameters, with the earlier ones integrated out."""

    factor: Factor
    #: What the likelihood says about the effects, and its part within levels.
    information: Any
    blocks: np.ndarray
    #: The levels are independent, so `blocks` is all of it.
    separate: bool
    covariance: Any
    root: Any
    #: The conditional mean falls by `slopes @ later`.
    slopes: Any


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
        curvature: np.ndarray,
    ) -> None:
        self.jacobian, self.conditionals, self.log_determinant = jacobian, list[Conditional](), 0.0
        left = _compact(information)
        for factor, precision in zip(factors, precisions, strict=True):
            size = factor.size
            own, coupling = left[:size, :size], _compact(left[:size, size:])
            blocks = factor.blocks(own)
            separate = abs(own).sum() <= (1 + 1e-9) * np.abs(blocks).sum()
            if not separate and size > MOST_CROSSED:
                raise np.linalg.LinAlgError("too many crossed effects")
            whole = blocks + precision if separate else dense(own) + np.kron(precision, np.eye(factor.levels))
            lower = np.linalg.cholesky(whole)
            self.log_determinant += 2 * np.log(lower.diagonal(axis1=-2, axis2=-1)).sum()
            root = (1 / lower if lower.shape[-1] == 1 else np.linalg.inv(lower)).swapaxes(-1, -2)
            covariance = root @ root.swapaxes(-1, -2)
            if separate:
                root, covariance = factor.matrix(root), factor.matrix(covariance)
            slopes = covariance @ coupling
            self.conditionals.append(Conditional(factor, own, blocks, separate, covariance, root, slopes))
            left = _compact(_compact(left[size:, size:]) - coupling.T @ slopes)
        #: A root of the parameters' marginal covariance.
        self.root, last = definite_inverse(jacobian.T @ dense(left) @ jacobian + curvature)
        self.log_determinant += last

    def solve(self, gradients: np.ndarray, own: Any = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The covariance times some columns, to which `own` adds on the parameters' coordinates.

        Returns the result for the effects and for the coordinates.
        """
        parts = []
        for one in self.conditionals:
            first, gradients = gradients[: one.factor.size], gradients[one.factor.size :]
            parts.append(one.covariance @ first)
            gradients = gradients - one.slopes.T @ first
        moved = self.root @ (self.root.T @ (self.jacobian.T @ gradients + own))
        return self._back(parts, moved), moved

    def _back(self, parts: Sequence[np.ndarray], moved: np.ndarray) -> np.ndarray:
        later = self.jacobian @ moved
        for one, part in zip(self.conditionals[::-1], parts[::-1], strict=True):
            later = np.concatenate([part - one.slopes @ later, later])
        return later[: -len(moved)]

    def probe(self, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """Deviations of the effects and the coordinates that have this covariance, from columns of unit noise.

        Also each factor's covariance of a level's effects, summed over the levels.
        """
        *own, last = np.split(noise, np.cumsum([one.factor.size for one in self.conditionals]))
        parts, moved = [one.root @ z for one, z in zip(self.conditionals, own, strict=True)], self.root @ last
        effects, totals, first = self._back(parts, moved), [], 0
        for one, part in zip(self.conditionals, parts, strict=True):
            # The conditional covariance is exact, and only what the later effects add is estimated.
            means = (effects[first : first + len(part)] - part).reshape(len(one.factor.effects), -1)
            totals.append(one.factor.blocks(one.covariance).sum(axis=0) + means @ means.T / noise.shape[1])
            first += len(part)
        return effects, moved, totals
