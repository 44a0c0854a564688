"""The linear algebra that detects aliasing (`A d = 0`) and separation (`A d >= 0` for some nonzero `d`)."""

import numpy as np
from scipy import special

#: A singular value below this share of the largest is rounding error.
_RANK_TOLERANCE = 1e-10
#: A constraint may be missed by this much, which is the linear program's own tolerance.
_SLACK = 1e-7
#: Without separation Newton's method converges in a few steps. After this many, as in R's glm(), it gives up.
_MOST_NEWTON_STEPS = 25
#: The rows cancel exactly under the weights `w * (1 - (1 - w) * step)`, which are positive if every step is below 1.
#: This leaves room for rounding.
_CONCLUSIVE_STEP = 0.25
#: About one constraint a column binds at the answer, so a batch of this many finds them in few rounds.
_CONSTRAINTS_A_COLUMN = 10


def null_space(matrix: np.ndarray) -> np.ndarray:
    """An orthonormal basis, as columns, of the directions that a matrix sends to zero."""
    if not matrix.size:
        return np.eye(matrix.shape[1])
    _, singular_values, directions = np.linalg.svd(np.linalg.qr(matrix, mode="r"))
    rank = np.count_nonzero(singular_values > _RANK_TOLERANCE * singular_values[0])
    return directions[rank:].T


def rules_out_separation(A: np.ndarray) -> bool:
    """True if only `d = 0` has `A d >= 0`; False if that is not proved. `A` must have full column rank.

    Newton's method on the logistic loss looks for positive weights under which the rows cancel, which rule out
    any other direction (Stiemke's lemma). It is far quicker than a linear program.
    """
    margins = np.zeros(len(A))
    for _ in range(_MOST_NEWTON_STEPS):
        weights = special.expit(-margins)
        hessian = (A.T * (weights * (1 - weights))) @ A
        try:
            step = A @ np.linalg.solve(hessian, A.T @ weights)
        except np.linalg.LinAlgError:
            return False
        if np.abs(step).max() < _CONCLUSIVE_STEP:
            return True
        margins += step
    return False


def separable_rows(A: np.ndarray) -> np.ndarray:
    """A mask of the rows with `A d > 0` for some `d` with `A d >= 0`. For matrices with few distinct rows."""
    from scipy import optimize, sparse

    if not A.size:
        return np.zeros(len(A), bool)
    distinct, copy_of = np.unique(A, axis=0, return_inverse=True)
    row_count, width = distinct.shape
    # Maximise the sum of t, with A d >= t and 0 <= t <= 1. As d can be scaled up, each t ends at 0 or at 1.
    result = optimize.linprog(
        c=np.r_[np.zeros(width), -np.ones(row_count)],
        A_ub=sparse.hstack([sparse.csr_array(-distinct), sparse.eye_array(row_count)]),
        b_ub=np.zeros(row_count),
        bounds=[(None, None)] * width + [(0, 1)] * row_count,
    )
    separable = result.x[width:] > 0.5
    return separable[copy_of.ravel()]


def separating_direction(A: np.ndarray, cost: np.ndarray) -> np.ndarray | None:
    """The `d` of least weighted L1 norm with `A d >= 0` and some row positive; None if there is no separation.

    The linear program begins with a sample of the rows as constraints, and takes in those that its answer breaks most.
    """
    from scipy import optimize

    if not len(A):
        return None
    batch_size = _CONSTRAINTS_A_COLUMN * A.shape[1]
    active = np.arange(0, len(A), max(1, len(A) // batch_size))
    column_sums = A.sum(axis=0)
    while True:
        # The unknowns are the positive and the negative part of d. The rows of A d must have a mean of 1.
        result = optimize.linprog(
            c=np.r_[cost, cost],
            A_ub=np.hstack([-A[active], A[active]]),
            b_ub=np.zeros(len(active)),
            A_eq=[np.r_[column_sums, -column_sums]],
            b_eq=[len(A)],
        )
        if result.x is None:
            return None
        positive, negative = np.split(result.x, 2)
        direction = positive - negative
        margins = A @ direction
        broken = np.setdiff1d(np.flatnonzero(margins < -_SLACK), active)
        if not len(broken):
            return direction
        worst_first = broken[np.argsort(margins[broken])]
        active = np.r_[active, worst_first[:batch_size]]
