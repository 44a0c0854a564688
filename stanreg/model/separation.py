"""The linear algebra that detects aliasing (`A d = 0`) and separation (`A d >= 0` for some nonzero `d`)."""

import numpy as np
from scipy import special

_RANK_TOLERANCE = 1e-10
_SLACK = 1e-7


def null_space(matrix: np.ndarray) -> np.ndarray:
    """An orthonormal basis, as columns, of the directions that a matrix sends to zero."""
    if not matrix.size:
        return np.eye(matrix.shape[1])
    _, singular, directions = np.linalg.svd(np.linalg.qr(matrix, mode="r"))
    return directions[int((singular > _RANK_TOLERANCE * singular[0]).sum()) :].T


def rules_out_separation(A: np.ndarray) -> bool:
    """True if only `d = 0` has `A d >= 0`; False if that is not proved. `A` must have full column rank.

    Newton's method on the logistic loss looks for positive weights under which the rows cancel, which rule out
    any other direction (Stiemke's lemma). It is far quicker than a linear program.
    """
    margins = np.zeros(len(A))
    for _ in range(25):
        weights = special.expit(-margins)
        try:
            step = A @ np.linalg.solve((A.T * (weights * (1 - weights))) @ A, A.T @ weights)
        except np.linalg.LinAlgError:
            return False
        if np.abs(step).max() < 0.25:
            return True
        margins += step
    return False


def separable_rows(A: np.ndarray) -> np.ndarray:
    """A mask of the rows with `A d > 0` for some `d` with `A d >= 0`. For matrices with few distinct rows."""
    from scipy import optimize, sparse

    if not A.size:
        return np.zeros(len(A), bool)
    distinct, back = np.unique(A, axis=0, return_inverse=True)
    rows, width = distinct.shape
    result = optimize.linprog(
        np.r_[np.zeros(width), -np.ones(rows)],
        sparse.hstack([sparse.csr_array(-distinct), sparse.eye_array(rows)]),
        np.zeros(rows),
        bounds=[(None, None)] * width + [(0, 1)] * rows,
    )
    return (result.x[width:] > 0.5)[back.ravel()]


def separating_direction(A: np.ndarray, cost: np.ndarray) -> np.ndarray | None:
    """The `d` of least weighted L1 norm with `A d >= 0` and some row positive; None if there is no separation."""
    from scipy import optimize

    total = A.sum(axis=0)
    active = np.arange(0, len(A), max(1, len(A) // (10 * A.shape[1])))
    while len(A):
        result = optimize.linprog(
            np.r_[cost, cost],
            np.hstack([-A[active], A[active]]),
            np.zeros(len(active)),
            [np.r_[total, -total]],
            [len(A)],
        )
        if result.x is None:
            break
        direction = np.subtract(*np.split(result.x, 2))
        margins = A @ direction
        broken = np.setdiff1d(np.flatnonzero(margins < -_SLACK), active)
        if not len(broken):
            return direction
        active = np.r_[active, broken[np.argsort(margins[broken])[: 10 * A.shape[1]]]]
    return None
