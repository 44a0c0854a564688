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

_MOST_STEPS = 30
#: Stopping at the first k that passes would favour samples that happen to miss the tail.
_AIM = 0.5
#: Far from the target k is noisy, so this many steps in a row may fail to lower it.
_PATIENCE = 3


@dataclass(frozen=True)
class Move:
    """The map `target + matrix (x - origin)`. A vector stands for a diagonal matrix, and a matrix is triangular."""

    origin: np.ndarray
    target: np.ndarray
    matrix: np.ndarray

    def __call__(self, free: np.ndarray) -> np.ndarray:
        centred = free - self.origin[:, None]
        moved = self.matrix @ centred if self.matrix.ndim > 1 else self.matrix[:, None] * centred
        return self.target[:, None] + moved

    def inverse(self) -> "Move":
        return Move(
            self.target, self.origin, np.linalg.inv(self.matrix) if self.matrix.ndim > 1 else 1 / self.matrix
        )

    @property
    def log_volume(self) -> float:
        return np.log(self.matrix.diagonal() if self.matrix.ndim > 1 else self.matrix).sum()


def _moves(free: np.ndarray, weights: np.ndarray) -> Iterator[Move]:
    """Those that match the weighted draws' means; their variances too; and, given enough draws, their covariances."""
    origin, target = free.mean(axis=1), free @ weights
    yield Move(origin, target, np.ones(len(free)))
    centred = free - target[:, None]
    if ((stretch := np.sqrt(np.square(centred) @ weights) / free.std(axis=1)) > 0).all():
        yield Move(origin, target, stretch)
    if free.shape[1] >= 10 * len(free) > 10:
        try:
            before, after = np.linalg.cholesky([np.cov(free, ddof=0), centred * weights @ centred.T])
        except np.linalg.LinAlgError:  # The weight lies on fewer draws than there are parameters.
            return
        yield Move(origin, target, after @ np.linalg.inv(before))


@dataclass(frozen=True)
class Matcher:
    """Leaves out one observation: one of the `count` that a row may stand for."""

    joint: Joint
    free: np.ndarray
    #: The log joint density at `free`.
    density: np.ndarray
    unit: int
    count: float
    r_eff: float

    def _at(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        density, log_lik = self.joint.log_density(free, [self.unit])
        return density, log_lik[0] / self.count

    def _weights(
        self, density: np.ndarray, log_lik: np.ndarray, proposal: np.ndarray
    ) -> tuple[np.ndarray, float]:
        with np.errstate(invalid="ignore"):
            ratios = np.where(np.isfinite(density), density - log_lik - proposal, -np.inf)
        log_weights, k = smoothed_log_weights(-ratios[None], np.array([self.r_eff]))
        return log_weights[0], float(k[0])

    def matched(self, log_lik: np.ndarray, limit: float) -> tuple[np.ndarray, np.ndarray, float] | None:
        """The log likelihood, log weights and Pareto k; None if no move helps."""
        taken: list[Move] = []
        free, best = self.free, None
        log_weights, k = self._weights(self.density, log_lik, self.density)
        least, kept = k, 0
        while k > limit and len(taken) < min(kept + _PATIENCE, _MOST_STEPS):
            tried = []
            for move in _moves(free, np.exp(log_weights)):
                moved = move(free)
                there = self._at(moved)
                new_weights, new_k = self._weights(*there, self.density)
                tried.append((new_k, new_weights, moved, move, there))
                if new_k < k:
                    break
            k, log_weights, free, move, there = min(tried, key=lambda one: one[0])
            taken.append(move)
            if k < least:
                least, kept, best = k, len(taken), there
            elif not np.isfinite(k):
                break
        return None if best is None else (*self._split(taken[:kept], best, log_lik), least)

    def _split(
        self, taken: list[Move], reached: tuple[np.ndarray, np.ndarray], log_lik: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The log likelihood and log weights of the draws, of which the first half is moved."""
        # Each half is a draw from an even mixture of the posterior and its image.
        stays = np.arange(len(log_lik)) >= len(log_lik) // 2
        back = self.free[:, stays]
        for move in reversed(taken):
            back = move.inverse()(back)
        density, log_lik = np.where(stays, (self.density, log_lik), reached)
        image = self.density.copy()
        image[stays] = self._at(back)[0]
        mixture = np.logaddexp(density, image - sum(move.log_volume for move in taken))
        return log_lik, self._weights(density, log_lik, mixture)[0]


def moment_matched(fit: FitState, loo: Criterion, k_threshold: float | None) -> Criterion:
    """`loo`, with better estimates where its Pareto k is too high. `influence_pareto_k` keeps the old k."""
    require_exact_posterior(fit, "Moment matching")
    bad = np.flatnonzero(loo.unreliable(k_threshold))
    if not bad.size:
        return loo
    if len(loo.pointwise) < len(fit.prediction().unit_index):
        raise ArgumentError(
            "Moment matching needs an observed response in every row. Drop the others and refit."
        )
    limit, joint = _AIM if k_threshold is None else min(k_threshold, _AIM), Joint(fit)
    free = joint.coordinates(np.arange(len(fit.draws)))
    density, own = joint.log_density(free, bad.tolist())
    pointwise, diagnostics = loo.pointwise.copy(), loo.diagnostics.copy()
    for unit, log_lik in zip(progress_bar("Moment matching", bad), own, strict=True):
        count = loo.counts[unit]
        matcher = Matcher(joint, free, density, unit, count, diagnostics["r_eff"].iloc[unit])
        if found := matcher.matched(log_lik / count, limit):
            moved, log_weights, k = found
            elpd, error, n_eff = np.ravel(weighted_score(moved[None], log_weights[None], matcher.r_eff))
            whole = special.logsumexp(log_lik / count) - np.log(len(log_lik))
            scores = {"elpd_loo": elpd * count, "p_loo": (whole - elpd) * count, "looic": -2 * elpd * count}
            for name, value in (scores | {"mcse_elpd_loo": error * np.sqrt(count), "pareto_k": k}).items():
                pointwise.iloc[unit, pointwise.columns.get_loc(name)] = value
            diagnostics.iloc[unit, diagnostics.columns.get_indexer(["pareto_k", "n_eff"])] = k, n_eff
    return replace(loo, pointwise=pointwise, diagnostics=diagnostics.assign(moment_matched=True))
