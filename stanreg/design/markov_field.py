"""`bs = "mrf"`: a smooth over areas, whose penalty is on the differences between neighbours."""

import numpy as np

from stanreg.design.options import Options
from stanreg.design.splines import Basis

#: An eigenvalue below this share of the largest is zero but for rounding.
_ZERO_EIGENVALUE = 1e-10


def null_count(eigenvalues: np.ndarray) -> int:
    """The number of directions that a penalty with these eigenvalues leaves free; -1 if it is indefinite."""
    tolerance = _ZERO_EIGENVALUE * np.abs(eigenvalues).max()
    if eigenvalues.min() < -tolerance:
        return -1
    return int((eigenvalues <= tolerance).sum())


class MarkovField(Basis):
    """A column for each area, from its code; or with a smaller `k`, the `k` smoothest patterns over the areas."""

    def __init__(self, options: Options, codes: np.ndarray, penalty: np.ndarray) -> None:
        count = len(penalty)
        self.free = null_count(np.linalg.eigvalsh(penalty))
        size = options.count("k", count, least=self.free + 1, most=max(count, 1))
        #: Areas x columns.
        self.patterns = np.eye(count)
        self.penalty = penalty
        if size < count:
            # As in mgcv, the patterns are orthogonal over the rows, and an area without rows counts as one.
            scales = np.bincount(codes.astype(int), minlength=count).clip(1)[:, None] ** -0.5
            roughness, axes = np.linalg.eigh(scales * penalty * scales.T)
            self.patterns = scales * axes[:, :size]
            self.penalty = np.diag(roughness[:size])

    @property
    def size(self) -> int:
        return self.patterns.shape[1]

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.patterns[points[:, 0].astype(int)]
