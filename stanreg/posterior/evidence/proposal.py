"""A normal approximation to the posterior that stays close to it in thousands of dimensions.

A full covariance matrix from n draws in d dimensions is off by about d^2 / 4n nats, which is hopeless for hundreds of
levels. So only a core of the coordinates has one. Each further effect is regressed on the core, with slopes shrunk
towards those of its fellow levels, and the residuals get the sparse approximation of `sparse_normal`.
"""

from collections.abc import Sequence

import numpy as np

from stanreg.core.errors import ArgumentError
from stanreg.posterior.density.effects import Effects
from stanreg.posterior.evidence.sparse_normal import SparseNormal, columns_of, variance_inflation

#: A block of up to so many effects always belongs to the core.
_FEW_EFFECTS = 12
#: All coordinates belong to the core if a full covariance matrix is off by at most so many nats.
_TOLERABLE_NATS = 1
#: Keeps the core's correlation matrix positive definite if two coordinates move as one.
_JITTER = 1e-12
#: With fewer levels than this, the spread of their slopes is too uncertain to shrink them by.
_FEWEST_TO_SHRINK = 8
#: `sharpen` fits its quadratic to so many tenths of the draws, and judges it by the rest.
_FITTED_TENTHS = 9
#: Its least squares stop after so many iterations. Whitened draws make the problem well conditioned.
_ITERATIONS = 30
#: It is rejected if it lowers a precision to this share of the draws' own, and so doubles a standard deviation.
_LEAST_PRECISION = 0.25


class Proposal:
    """Fitted to coordinates x draws, of which those of the `effects` come last, the smallest block first."""

    def __init__(self, free: np.ndarray, effects: Sequence[Effects]) -> None:
        self._size, count = free.shape
        blocks = []
        if self._size**2 / (4 * count) > _TOLERABLE_NATS:
            blocks = [block for block in effects if block.size > _FEW_EFFECTS]
        self._core_size = self._size - sum(block.size for block in blocks)
        self._mean = free.mean(axis=1, keepdims=True)
        self._scale = free.std(axis=1, keepdims=True)
        # `free` is half of the fit's draws.
        if count < 2 * self._core_size or not (self._scale > 0).all():
            raise ArgumentError(
                f"Bridge sampling of {self._core_size} parameters needs more than {4 * self._core_size} draws, in "
                "which each of them varies. Refit with a larger iter."
            )
        core, further = self._standardised(free)
        #: The Cholesky factor of the core's correlation matrix.
        self._root = np.linalg.cholesky(core @ core.T / count + _JITTER * np.eye(self._core_size))
        white = self._whitened(core)
        slopes = [_shrunk_slopes(further[column.effects], white) for column in columns_of(blocks)]
        #: Further effects x the whitened core.
        self._slopes = np.vstack([np.empty((0, self._core_size)), *slopes])
        self._residuals = SparseNormal(further - self._slopes @ white, blocks)

    def sample(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Coordinates x draws, and their log density."""
        noise = rng.standard_normal((self._size, count))
        white = noise[: self._core_size]
        further = self._residuals.from_noise(noise[self._core_size :]) + self._slopes @ white
        standardised = np.vstack([self._root @ white, further])
        return self._mean + self._scale * standardised, self._log_density_of_noise(noise)

    def log_density(self, free: np.ndarray) -> np.ndarray:
        core, further = self._standardised(free)
        white = self._whitened(core)
        noise = self._residuals.to_noise(further - self._slopes @ white)
        return self._log_density_of_noise(np.vstack([white, noise]))

    def sharpen(self, free: np.ndarray, densities: np.ndarray) -> None:
        """Refit a proposal without effects to the posterior's log density at the draws, if that serves better.

        Moments have their error however normal the posterior is, whereas a quadratic through the log densities
        is exact for a normal one.
        """
        core, _ = self._standardised(free)
        white = self._whitened(core)
        excess = densities - self._log_density_of_noise(white)
        excess -= excess.mean()
        terms = np.vstack([np.ones(len(excess)), white])
        split = _FITTED_TENTHS * len(excess) // 10
        form = _fit_quadratic(terms[:, :split], excess[:split])
        unexplained = excess[split:] - _quadratic(form, terms[:, split:])
        precision = np.eye(self._size) - 2 * form[1:, 1:]
        if unexplained.std() < excess[split:].std() and np.linalg.eigvalsh(precision)[0] > _LEAST_PRECISION:
            shift = np.linalg.solve(precision, 2 * form[1:, :1])
            self._mean = self._mean + self._scale * (self._root @ shift)
            self._root = self._root @ np.linalg.cholesky(np.linalg.inv(precision))

    def _standardised(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The z-scores of the core, and those of the further effects."""
        scores = (free - self._mean) / self._scale
        return scores[: self._core_size], scores[self._core_size :]

    def _whitened(self, core: np.ndarray) -> np.ndarray:
        from scipy.linalg import solve_triangular

        if not self._core_size:
            return core
        return solve_triangular(self._root, core, lower=True)

    def _log_density_of_noise(self, noise: np.ndarray) -> np.ndarray:
        """The log density at the points that this standard normal noise gives."""
        diagonals = (self._scale, self._residuals.conditional_sds, self._root.diagonal())
        log_determinant = sum(np.log(diagonal).sum() for diagonal in diagonals)
        squared_lengths = np.einsum("kd,kd->d", noise, noise)
        return -log_determinant - (self._size * np.log(2 * np.pi) + squared_lengths) / 2


def _shrunk_slopes(levels: np.ndarray, white: np.ndarray) -> np.ndarray:
    """The slopes of levels x draws on the whitened core, shrunk to their mean (Efron and Morris, 1973)."""
    core_size, count = white.shape
    slopes = levels @ white.T / count
    if len(levels) < _FEWEST_TO_SHRINK:
        return slopes
    residual_variances = np.maximum(levels.var(axis=1) - np.square(slopes).sum(axis=1), 0)
    sampling_variance = residual_variances.mean() / (count - core_size) * variance_inflation(white, levels)
    reliability = np.maximum(1 - sampling_variance / slopes.var(axis=0, ddof=1), 0)
    mean_slopes = slopes.mean(axis=0)
    return mean_slopes + (slopes - mean_slopes) * reliability


def _quadratic(form: np.ndarray, points: np.ndarray) -> np.ndarray:
    """x' form x, for each column x of `points`."""
    return np.einsum("kd,kd->d", points, form @ points)


def _fit_quadratic(points: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The symmetric matrix whose `_quadratic` is nearest to the values. The design matrix is never formed."""
    from scipy.sparse.linalg import LinearOperator, lsqr

    size, count = points.shape
    design = LinearOperator(
        (count, size**2),
        matvec=lambda form: _quadratic(form.reshape(size, size), points),
        rmatvec=lambda residuals: ((points * residuals) @ points.T).ravel(),
        dtype=float,
    )
    return lsqr(design, values, iter_lim=_ITERATIONS)[0].reshape(size, size)
