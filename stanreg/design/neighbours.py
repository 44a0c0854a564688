"""A map as a graph: which areas are neighbours, and the spectra that spatial priors need."""

from functools import cached_property

import numpy as np

#: Columns of an inverse that are held at once.
_BLOCK = 256


class Neighbours:
    """A part is a set of areas joined by paths. An island is a part of one area."""

    def __init__(self, adjacent: np.ndarray) -> None:
        from scipy import sparse
        from scipy.sparse.csgraph import connected_components

        self.adjacent = sparse.csr_array(adjacent).astype(float)
        #: Two rows of areas, with each pair of neighbours once.
        self.edges = np.array(sparse.triu(self.adjacent).nonzero())
        self.parts = connected_components(self.adjacent, directed=False)[1]
        self.sizes = np.bincount(self.parts)
        self.islands = self.sizes[self.parts] == 1
        #: Each area's number of neighbours. An island counts one, which gives it a unit variance.
        self.degrees = self.adjacent.sum(axis=1) + self.islands
        self.precision = (sparse.diags_array(self.degrees) - self.adjacent).tocsr()

    def __len__(self) -> int:
        return len(self.parts)

    def _joined(self) -> list[np.ndarray]:
        """The areas of each part that is no island."""
        return [np.flatnonzero(self.parts == part) for part in np.flatnonzero(self.sizes > 1)]

    @cached_property
    def typical_variances(self) -> np.ndarray:
        """For each area, the geometric mean over its part of an intrinsic field's variances."""
        from scipy.sparse.linalg import splu

        typical = np.ones(len(self))
        for areas in self._joined():
            # The field with its last area held at zero has a proper prior; then its mean is taken out.
            count, factor = len(areas), splu(self.precision[areas[:-1]][:, areas[:-1]].tocsc())
            pinned = []
            for start in range(0, count - 1, _BLOCK):
                columns = factor.solve(np.eye(count - 1, min(_BLOCK, count - 1 - start), -start))
                pinned.append(columns.diagonal(-start).copy())
            means = np.append(factor.solve(np.full(count - 1, 1 / count)), 0)
            variances = np.concatenate([*pinned, [0]]) - 2 * means + means.mean()
            typical[areas] = np.exp(np.log(variances).mean())
        return typical

    def intrinsic_spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """An intrinsic field's variances along orthonormal axes, and the axes. Axis k lies within area k's part."""
        variances, axes = np.ones(len(self)), np.eye(len(self))
        for areas in self._joined():
            values, axes[np.ix_(areas, areas)] = np.linalg.eigh(self.precision[areas][:, areas].toarray())
            variances[areas] = np.append(0, 1 / values[1:])
        return variances, axes

    def proper_spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """Eigenvalues, and axes along which the proper field has the variances 1 / (1 - strength * eigenvalue)."""
        scales = self.degrees[:, None] ** -0.5
        values, vectors = np.linalg.eigh(scales * self.adjacent.toarray() * scales.T)
        return values.clip(-1, 1), scales * vectors
