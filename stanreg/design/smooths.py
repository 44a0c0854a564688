"""A penalised basis as a mixed model: free columns, and blocks whose coefficients share one normal prior.

The scaling is mgcv's, so that a prior on a block's standard deviation means what it does in brms.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np

from stanreg.design.eigen import eigen, null_basis
from stanreg.design.splines import Basis, Ridge


def _row_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), left.shape[1] * right.shape[1])


def _greatest_row_sum(matrix: np.ndarray) -> float:
    return float(np.abs(matrix).sum(axis=1).max())


def _rms(matrix: np.ndarray) -> float:
    return float(np.sqrt(np.square(matrix).mean()))


def _summing_to_zero(columns: np.ndarray) -> np.ndarray:
    """Orthonormal combinations of some columns that have no mean."""
    return np.linalg.qr(columns.mean(axis=0)[:, None], mode="complete")[0][:, 1:]


def diagonalised(penalty: np.ndarray, free: int) -> tuple[np.ndarray, np.ndarray]:
    """The combinations of columns that a penalty leaves free, and those on which it is the identity."""
    values, vectors = eigen(penalty)
    rank = len(values) - free
    return vectors[:, rank:], vectors[:, :rank] / np.sqrt(values[:rank])


@dataclass(frozen=True)
class MixedBasis:
    """The free columns are `raw(points) @ free`, and each penalised block is `raw(points) @ block`."""

    #: Each has one covariate, but the first has all that the others leave.
    margins: Sequence[Basis]
    free: np.ndarray
    blocks: Sequence[np.ndarray]

    def raw(self, points: np.ndarray) -> np.ndarray:
        return _raw(self.margins, points)


def _raw(margins: Sequence[Basis], points: np.ndarray) -> np.ndarray:
    parts = np.hsplit(points, range(points.shape[1] - len(margins) + 1, points.shape[1]))
    return reduce(_row_products, (margin(part) for margin, part in zip(margins, parts, strict=True)))


def single(basis: Basis, points: np.ndarray, centred: bool) -> MixedBasis:
    """`s()`. A centred smooth sums to zero over the points."""
    X = basis(points)
    penalty = basis.penalty * _greatest_row_sum(X) ** 2 / _greatest_row_sum(basis.penalty)
    kept = _summing_to_zero(X) if centred else np.eye(X.shape[1])
    free, block = diagonalised(kept.T @ penalty @ kept, max(basis.free - centred, 0))
    return MixedBasis([basis], kept @ free, [kept @ block])


def _margin(basis: Basis, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Its penalised and its free combinations, each set of size one; the constant comes first."""
    X = basis(points)
    if isinstance(basis, Ridge):
        return basis.penalty / _rms(X), basis.penalty[:, :0]
    free, block = diagonalised(basis.penalty, basis.free)
    if basis.free:
        free = null_basis(free)
        free /= np.sqrt(np.square(X @ free).mean(axis=0))
        free = free @ eigen(np.atleast_2d(np.cov(X @ free, rowvar=False)))[1][:, ::-1]
    return block / _rms(X @ block), free


def tensor(margins: Sequence[Basis], points: np.ndarray, centred: bool) -> MixedBasis:
    """`t2()`: a block for each way to take the penalised or the free part of every margin."""
    return joined(margins, [_margin(one, points[:, [k]]) for k, one in enumerate(margins)], points, centred)


def joined(
    margins: Sequence[Basis],
    parts: Sequence[tuple[np.ndarray, np.ndarray]],
    points: np.ndarray,
    centred: bool,
) -> MixedBasis:
    """The products of the margins' penalised and free `parts`."""
    *blocks, free = (reduce(np.kron, chosen[::-1]) for chosen in product(*parts[::-1]))
    X = _raw(margins, points)
    size = _greatest_row_sum(X @ np.hstack([*blocks, free]))
    if centred and free.size:
        free = free @ _summing_to_zero(X @ free)
    return MixedBasis(margins, free, [block / size for block in blocks if block.size])


def ridge(margins: Sequence[Basis], points: np.ndarray) -> MixedBasis:
    """`bs = "re"`: independent effects of every combination of the levels, the first factor's running fastest."""
    X = _raw(margins, points)
    order = np.arange(X.shape[1]).reshape([margin.size for margin in margins]).ravel(order="F")
    block = np.eye(len(order))[:, order] / _greatest_row_sum(X)
    return MixedBasis(margins, block[:, :0], [block])


def by_level(margins: Sequence[Basis], points: np.ndarray) -> MixedBasis:
    """`bs = "fs"`: a curve for each level. One penalty is on their wiggles, and one on each direction left free."""
    spline, factor = margins
    X = spline(points[:, :-1])
    # In these combinations the columns are orthogonal, and the penalty is diagonal.
    whitening = np.linalg.inv(np.linalg.qr(X, mode="r"))
    free, block = diagonalised(whitening.T @ spline.penalty @ whitening, spline.free)
    parts = [whitening @ part for part in (block, *np.hsplit(null_basis(free), spline.free))]
    parts = [part / _rms(X @ part) for part in parts]
    size = _greatest_row_sum(X @ np.hstack(parts))
    blocks = [
        np.einsum("ij,lm->ilmj", part / size, factor.penalty).reshape(spline.size * factor.size, -1)
        for part in parts
    ]
    return MixedBasis(margins, blocks[0][:, :0], blocks)
