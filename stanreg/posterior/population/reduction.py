"""The fewest standard normal variables that give some predictors their joint distribution."""

from collections.abc import Mapping, Sequence

import numpy as np

from stanreg.families.pools import Pools
from stanreg.posterior.population.loadings import Loadings, Normal, Target, covariance

#: For each target, the multiple of each variable in turn. Every array broadcasts to rows x draws.
Roots = dict[Target, list[np.ndarray]]
#: A variance that is left over below this share of the whole is rounding error.
_NEGLIGIBLE = 1e-12
_UTILITY = Target("mu")


def _cholesky(vectors: Sequence[Mapping[Normal, np.ndarray]]) -> list[list[np.ndarray]]:
    """The rows of the lower Cholesky factor of the vectors' covariance, which may be singular."""
    factor: list[list[np.ndarray]] = []
    for vector in vectors:
        row: list[np.ndarray] = []
        for other, earlier in zip(vectors, factor, strict=False):
            rest = covariance(vector, other) - sum(map(np.multiply, row, earlier))
            row.append(rest / np.where(earlier[-1] > 0, earlier[-1], np.inf))
        variance = covariance(vector, vector)
        left = variance - sum(map(np.square, row))
        row.append(np.sqrt(left * (left > _NEGLIGIBLE * variance)))
        factor.append(row)
    return factor


def _within_situations(loadings: Loadings, situations: Pools, offered: int) -> Roots:
    """One variable for each target and place in a situation. Utilities count only against the first place's."""
    places = situations.positions()
    # A situation with fewer alternatives repeats its last.
    last = situations.starts + situations.sizes - 1
    rows_at = [situations.order[np.minimum(situations.starts + place, last)] for place in range(offered)]

    def at(size: np.ndarray, place: int) -> np.ndarray:
        return size if len(size) == 1 else size[rows_at[place]]

    vectors = {}
    for target, sizes in loadings.items():
        for place in range(target == _UTILITY, offered):
            vector = {normal: at(size, place) for normal, size in sizes.items()}
            if target == _UTILITY:
                vector = {normal: size - at(sizes[normal], 0) for normal, size in vector.items()}
            vectors[target, place] = vector
    factor = _cholesky(list(vectors.values()))
    ndraws = max(size.shape[1] for sizes in loadings.values() for size in sizes.values())
    roots = {target: np.zeros((len(factor), len(places), ndraws)) for target in loadings}
    for (target, place), row in zip(vectors, factor, strict=True):
        rows = np.flatnonzero(places == place)
        for column, size in enumerate(row):
            roots[target][column, rows] = size if len(size) == 1 else size[situations.of[rows]]
    return {target: list(root) for target, root in roots.items()}


def reduced(loadings: Loadings, situations: Pools | None = None, offered: int = 1) -> Roots:
    """Roots with one variable for each predictor, or for each effect if those are fewer.

    The rows of a choice situation share their variables. `offered` is the most rows that any situation has.
    """
    normals = list(dict.fromkeys(normal for sizes in loadings.values() for normal in sizes))
    predictors = len(loadings)
    if situations is not None:
        predictors = predictors * offered - (_UTILITY in loadings)
    if len(normals) <= predictors or not predictors:
        zero = np.zeros((1, 1))
        return {target: [sizes.get(normal, zero) for normal in normals] for target, sizes in loadings.items()}
    if situations is not None:
        return _within_situations(loadings, situations, offered)
    return dict(zip(loadings, _cholesky(list(loadings.values())), strict=True))
