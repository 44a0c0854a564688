"""The bases of `t2()` and `bs = "cs"` in version 1, whose unpenalised directions were not mgcv's."""

from typing import Any

import numpy as np

from stanreg.design.eigen import eigen
from stanreg.design.options import Options
from stanreg.design.smooth_margins import margins_of
from stanreg.design.smooths import MixedBasis, diagonalised, joined, single
from stanreg.design.splines import Basis, Cubic, ShrunkCubic
from stanreg.formula.nodes import Call


def _shrunk(points: np.ndarray, size: int) -> Basis:
    basis = Cubic(points, size, 2)
    values, vectors = eigen(basis.penalty)
    values[-2:] = values[-3] * np.array([0.1, 0.01])
    basis.penalty = (vectors * values) @ vectors.T
    basis.free = 0
    return basis


def _parts(basis: Basis, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    X = basis(points)
    free, block = diagonalised(basis.penalty, basis.free)
    if basis.free:
        free = free @ eigen(np.atleast_2d(np.cov(X @ free, rowvar=False)))[1]
        free[:, :-1] -= np.outer(free[:, -1], (X @ free[:, :-1]).mean(axis=0) / (X @ free[:, -1]).mean())
        free /= np.sqrt(np.square(X @ free).mean(axis=0))
    return block / np.sqrt(np.square(X @ block).mean()), free


def mixed_basis(call: Call, options: Options, points: np.ndarray, centred: bool, *later: Any) -> MixedBasis:
    """The smooth's columns, as version 1 made them."""
    margins = margins_of(call, options, points, *later)
    for k, margin in enumerate(margins):
        if isinstance(margin, ShrunkCubic):
            margins[k] = _shrunk(points[:, [k]], len(margin.knots))
    if call.name == "s":
        return single(margins[0], points, centred)
    parts = [_parts(margin, points[:, [k]]) for k, margin in enumerate(margins)]
    return joined(margins, parts, points, centred)
