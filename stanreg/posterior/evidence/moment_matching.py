"""Moment matching for leave-one-out (Paananen and others, 2021).

Affine maps move the draws towards the posterior without an observation, until Pareto k is low enough. The
estimate then comes from half of the draws moved and half as they were.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from stanreg.core.bars import progress_bar
from stanreg.core.errors import ArgumentError
from stanreg.posterior.criteria.criterion import Criterion
from stanreg.posterior.criteria.psis import smoothed_log_weights
from stanreg.posterior.criteria.scores import weighted_score
from stanreg.posterior.density.joint import Joint, require_exact_posterior
from stanreg.posterior.state import FitState

#: The most maps for one observation, as in R's loo.
_MOST_STEPS = 30
#: The Pareto k to reach. Stopping at the first that passes would favour samples that happen to miss the tail.
_TARGET_K = 0.5
#: Far from the target k is noisy, so this many steps in a row may fail to lower it.
_PATIENCE = 3
#: Covariances are matched only with so many draws for each coordinate, as in R's loo.
_DRAWS_A_COORDINATE = 10


@dataclass(frozen=True)
class _AffineMap:
    """The map `target + matrix (x - origin)`. A vector stands for a diagonal matrix, and a matrix is triangular."""

    origin: np.ndarray
    target: np.ndarray
    matrix: np.ndarray

    @property
    def is_diagonal(self) -> bool:
        return self.matrix.ndim == 1

    def __call__(self, points: np.ndarray) -> np.ndarray:
        centred = points - self.origin[:, None]
        if self.is_diagonal:
            return self.target[:, None] + self.matrix[:, None] * centred
        return self.target[:, None] + self.matrix @ centred

    def inverse(self) -> "_AffineMap":
        if self.is_diagonal:
            return _AffineMap(self.target, self.origin, 1 / self.matrix)
        return _AffineMap(self.target, self.origin, np.linalg.inv(self.matrix))

    @property
    def log_determinant(self) -> float:
        diagonal = self.matrix if self.is_diagonal else self.matrix.diagonal()
        return np.log(diagonal).sum()


def _matching_maps(points: np.ndarray, weights: np.ndarray) -> Iterator[_AffineMap]:
    """Maps that give coordinates x draws their weighted means; their variances too; and their covariances too."""
    size, count = points.shape
    mean = points.mean(axis=1)
    weighted_mean = points @ weights
    yield _AffineMap(mean, weighted_mean, np.ones(size))

    centred = points - weighted_mean[:, None]
    stretch = np.sqrt(np.square(centred) @ weights) / points.std(axis=1)
    if (stretch > 0).all():
        yield _AffineMap(mean, weighted_mean, stretch)

    if size <= 1 or count < _DRAWS_A_COORDINATE * size:
        return
    try:
        root = np.linalg.cholesky(np.cov(points, ddof=0))
        weighted_root = np.linalg.cholesky(centred * weights @ centred.T)
    except np.linalg.LinAlgError:  # The weight lies on fewer draws than there are coordinates.
        return
    yield _AffineMap(mean, weighted_mean, weighted_root @ np.linalg.inv(root))


@dataclass(frozen=True)
class _Weighted:
    """An importance sample of the posterior without an observation, and that observation's log likelihood in it."""

    log_lik: np.ndarray
    log_weights: np.ndarray
    pareto_k: float


@dataclass(frozen=True)
class _Moved:
    """The draws after some maps, as coordinates x draws, with the log joint density there."""

    maps: tuple[_AffineMap, ...]
    points: np.ndarray
    density: np.ndarray
    weighted: _Weighted

    @property
    def pareto_k(self) -> float:
        return self.weighted.pareto_k


@dataclass(frozen=True)
class _Matcher:
    """Leaves out one observation: one of the `count` that a row may stand for."""

    joint: Joint
    #: The posterior draws, as coordinates x draws, and the log joint density there.
    points: np.ndarray
    density: np.ndarray
    unit: int
    count: float
    r_eff: float

    def matched(self, log_lik: np.ndarray, target_k: float) -> _Weighted | None:
        """A better importance sample than the draws, at which the observation has `log_lik`; None if no map helps."""
        current = _Moved((), self.points, self.density, self._weighted(self.density, log_lik, self.density))
        best = current
        while current.pareto_k > target_k and len(current.maps) < min(
            len(best.maps) + _PATIENCE, _MOST_STEPS
        ):
            current = self._step(current)
            if current.pareto_k < best.pareto_k:
                best = current
            elif not np.isfinite(current.pareto_k):
                break
        if not best.maps:
            return None
        return replace(self._split_sample(best, log_lik), pareto_k=best.pareto_k)

    def _step(self, current: _Moved) -> _Moved:
        """The draws after the simplest map that lowers Pareto k, or else after the one that raises it least."""
        candidates = []
        for affine_map in _matching_maps(current.points, np.exp(current.weighted.log_weights)):
            points = affine_map(current.points)
            density, log_lik = self._evaluate(points)
            # A moved draw keeps its density as a proposal, but for a determinant that all draws share.
            weighted = self._weighted(density, log_lik, self.density)
            candidates.append(_Moved((*current.maps, affine_map), points, density, weighted))
            if weighted.pareto_k < current.pareto_k:
                break
        return min(candidates, key=lambda candidate: candidate.pareto_k)

    def _split_sample(self, moved: _Moved, log_lik: np.ndarray) -> _Weighted:
        """The draws with only their first half moved: a sample of the even mixture of the posterior and its image."""
        stays = np.arange(len(log_lik)) >= len(log_lik) // 2
        density = np.where(stays, self.density, moved.density)
        log_lik = np.where(stays, log_lik, moved.weighted.log_lik)

        # The image's density at a point is the posterior's at the point that the maps would take there.
        sources = self.points[:, stays]
        for affine_map in reversed(moved.maps):
            sources = affine_map.inverse()(sources)
        image_density = self.density.copy()
        image_density[stays], _ = self._evaluate(sources)
        image_density -= sum(affine_map.log_determinant for affine_map in moved.maps)
        return self._weighted(density, log_lik, np.logaddexp(density, image_density))

    def _evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log joint density and the observation's log likelihood."""
        density, log_lik = self.joint.log_density(points, [self.unit])
        return density, log_lik[0] / self.count

    def _weighted(self, density: np.ndarray, log_lik: np.ndarray, proposal_density: np.ndarray) -> _Weighted:
        with np.errstate(invalid="ignore"):
            log_ratios = np.where(np.isfinite(density), density - log_lik - proposal_density, -np.inf)
        log_weights, pareto_k = smoothed_log_weights(-log_ratios[None], np.array([self.r_eff]))
        return _Weighted(log_lik, log_weights[0], float(pareto_k[0]))


def moment_matched(fit: FitState, loo: Criterion, k_threshold: float | None) -> Criterion:
    """`loo`, with better estimates where its Pareto k is too high. `influence_pareto_k` keeps the old k."""
    require_exact_posterior(fit, "Moment matching")
    # Matching would put an observation's own effects back, and so undo the better mend.
    unreliable = np.flatnonzero(loo.unreliable(k_threshold) & ~loo.integrated)
    if not unreliable.size:
        return loo
    if len(loo.pointwise) < len(fit.prediction().unit_index):
        raise ArgumentError(
            "Moment matching needs an observed response in every row. Drop the others and refit."
        )
    target_k = _TARGET_K if k_threshold is None else min(k_threshold, _TARGET_K)
    joint = Joint(fit)
    points = joint.coordinates(np.arange(len(fit.draws)))
    density, log_liks = joint.log_density(points, unreliable.tolist())

    pointwise = loo.pointwise.copy()
    diagnostics = loo.diagnostics.copy()
    progress = progress_bar("Moment matching", unreliable)
    for unit, row_log_lik in zip(progress, log_liks, strict=True):
        count = loo.counts[unit]
        log_lik = row_log_lik / count
        r_eff = diagnostics["r_eff"].iloc[unit]
        sample = _Matcher(joint, points, density, unit, count, r_eff).matched(log_lik, target_k)
        if sample is None:
            continue
        elpd, error, n_eff = np.ravel(weighted_score(sample.log_lik[None], sample.log_weights[None], r_eff))
        in_sample = special.logsumexp(log_lik) - np.log(len(log_lik))
        scores = {
            "elpd_loo": elpd * count,
            "p_loo": (in_sample - elpd) * count,
            "looic": -2 * elpd * count,
            "mcse_elpd_loo": error * np.sqrt(count),
            "pareto_k": sample.pareto_k,
        }
        for name, value in scores.items():
            pointwise.iloc[unit, pointwise.columns.get_loc(name)] = value
        diagnostics.iloc[unit, diagnostics.columns.get_loc("pareto_k")] = sample.pareto_k
        diagnostics.iloc[unit, diagnostics.columns.get_loc("n_eff")] = n_eff
    return replace(loo, pointwise=pointwise, diagnostics=diagnostics.assign(moment_matched=True))
