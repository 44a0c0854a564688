"""Eigenvectors that come out the same on every machine."""

import numpy as np


def canonical_vectors(values: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Fix what a solver leaves open: each vector's sign, and the basis where sorted eigenvalues tie."""
    size = np.abs(values)
    apart = np.abs(np.diff(values)) > 1e-6 * np.maximum(size[1:], size[:-1]) + 1e-14 * size.max(initial=0)
    settled = []
    for tied in np.split(vectors, np.flatnonzero(apart) + 1, axis=1):
        # Any fixed directions will do, so long as they share no symmetry with the data.
        probes = np.sin(np.outer(np.arange(1, len(tied) + 1) ** 2, np.sqrt(np.arange(tied.shape[1]) + 2)))
        rotation, triangle = np.linalg.qr(tied.T @ probes)
        settled.append(tied @ (rotation * np.where(np.diag(triangle) < 0, -1, 1)))
    return np.hstack(settled)


def eigen(symmetric: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues from the greatest down, and their vectors as columns."""
    values, vectors = np.linalg.eigh(symmetric)
    return values[::-1], canonical_vectors(values[::-1], vectors[:, ::-1])


def null_basis(vectors: np.ndarray) -> np.ndarray:
    """The basis of their span that is triangular in its first rows, as LAPACK leaves a null space in R.

    mgcv's scaling depends on this basis. Only its order there follows the rounding errors.
    """
    lengths = np.linalg.norm(vectors, axis=1)
    rotation, triangle = np.linalg.qr(vectors[lengths > 1e-7].T)
    return vectors @ (rotation * np.where(triangle.diagonal() < 0, -1, 1))


def leading(symmetric: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` eigenvalues of greatest magnitude, from the greatest value down, and their vectors."""
    from scipy.sparse.linalg import eigsh

    spare = count + 8  # so that a tie at the cut is seen whole
    if len(symmetric) < max(300, 4 * spare):
        values, vectors = np.linalg.eigh(symmetric)
    else:
        values, vectors = eigsh(symmetric, spare, v0=np.sin(np.arange(len(symmetric)) ** 2.0 + 1))
    order = np.argsort(-np.abs(values), kind="stable")[:spare]
    values, vectors = values[order], canonical_vectors(values[order], vectors[:, order])
    kept = np.argsort(-np.array([float(f"{value:.5e}") for value in values[:count]]), kind="stable")
    return values[kept], vectors[:, kept]
