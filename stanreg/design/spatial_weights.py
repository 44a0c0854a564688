"""The weights W of a simultaneous autoregression, and the algebra of I - rho W for many values of rho at once."""

from functools import cached_property

import numpy as np

from stanreg.core.errors import DataError

#: Relative to the largest value at hand, anything smaller is rounding error.
_ROUNDING = 1e-9
#: Significant digits of the bounds on rho, so that standardised rows give exactly 1.
_BOUND_DIGITS = 10


class SpatialWeights:
    """Row i of `matrix` weights the areas that bear on area i. It need not be symmetric."""

    def __init__(self, values: np.ndarray, name: str) -> None:
        from scipy import sparse

        if values.ndim != 2 or values.diagonal().any():
            raise DataError(f"{name} must be a square matrix of weights, with 0 on its diagonal.")
        self.matrix = sparse.csr_array(values)
        self.eigenvalues = np.linalg.eigvals(values)
        # They sum to the trace, which is zero, so some are negative if any is positive.
        if self.eigenvalues.real.max() <= _ROUNDING * np.abs(values).max():
            raise DataError(
                f"In {name}, no area bears on itself through its neighbours, so nothing bounds the autocorrelation. "
                "Give both directions of each pair of neighbours."
            )

    @property
    def stable_range(self) -> tuple[float, float]:
        """The values of rho around zero between which I - rho W has an inverse."""
        parts = self.eigenvalues.real
        lower, upper = (float(f"{1 / end:.{_BOUND_DIGITS}g}") for end in (parts.min(), parts.max()))
        return lower, upper

    def log_determinants(self, rho: np.ndarray) -> np.ndarray:
        """log |I - rho W| for each rho."""
        return np.log(np.abs(1 - np.outer(self.eigenvalues, rho))).sum(axis=0)

    @cached_property
    def _diagonalised(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The eigenvalues, the eigenvectors, and their inverse as far as they have one."""
        eigenvalues, vectors = np.linalg.eig(self.matrix.toarray())
        return eigenvalues, vectors, np.linalg.pinv(vectors)

    def spread(self, shocks: np.ndarray, rho: np.ndarray) -> np.ndarray:
        """Areas x draws: the x for which (I - rho W) x is each column of `shocks`, or its only one."""
        from scipy import sparse
        from scipy.sparse.linalg import spsolve

        eigenvalues, vectors, inverse = self._diagonalised
        solved = (vectors @ (inverse @ shocks / (1 - np.outer(eigenvalues, rho)))).real
        shocks = np.broadcast_to(shocks, solved.shape)
        # Weights such as those of the k nearest neighbours may lack a full set of eigenvectors.
        errors = np.abs(solved - rho * (self.matrix @ solved) - shocks).max(axis=0)
        identity = sparse.eye_array(len(solved), format="csr")
        for draw in np.flatnonzero(errors > _ROUNDING * np.abs(shocks).max(axis=0)):
            solved[:, draw] = spsolve(identity - rho[draw] * self.matrix, shocks[:, draw])
        return solved
