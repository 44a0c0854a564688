"""How far apart some points lie, and the prior for a length scale that follows from it."""

import numpy as np
from scipy import special

_TAIL = 0.01


def diameter(points: np.ndarray) -> float:
    """The greatest distance between two points."""
    from scipy.spatial.distance import cdist

    radii = np.linalg.norm(points - (points.min(axis=0) + points.max(axis=0)) / 2, axis=1)
    found = cdist(points[[radii.argmax()]], points).max()
    # Only points far from the centre can be further apart than those found.
    rim = points[radii + radii.max() >= found * (1 - 1e-12)]
    return float(max(cdist(block, rim).max() for block in np.array_split(rim, len(rim) // 256 + 1)))


def length_scale_prior(points: np.ndarray) -> str:
    """brms's default: an inverse gamma with 1% below the least distance and 1% above the greatest."""
    from scipy.optimize import brentq
    from scipy.spatial import KDTree

    distinct = np.unique(points, axis=0)
    greatest = diameter(distinct)
    least = max(KDTree(distinct).query(distinct, 2)[0][:, 1].min(), 0.01 * greatest)
    if greatest < 1.01 * least:
        return "normal(0, 0.5)"
    ratio = greatest / least
    shape = brentq(lambda a: special.gammainccinv(a, _TAIL) / special.gammaincinv(a, _TAIL) - ratio, 0.5, 1e7)
    scale = least * special.gammainccinv(shape, _TAIL)
    return f"inv_gamma({round(shape, 6):.15g}, {round(scale, 6) if scale > 1e-3 else float(f'{scale:.4g}'):.15g})"
