"""The weights of the splines in a Cox model's baseline hazard: a random walk, or a simplex as in brms."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from stanreg.design.hazard_basis import HazardBasis
from stanreg.families.base import Whole
from stanreg.families.values import Values

#: The scale of the log hazard's change over the whole follow-up. Each of n steps has 1 / sqrt(n) of it, so more splines
#: do not make the hazard rougher. The steps' heavy tails let it jump where the data demand that.
_WALK_SCALE = 3.5
#: The same for a stratum's departure from the common walk.
_DEPARTURE_SCALE = 1.5
#: Each step gains this multiple of the mean step, so that the prior holds back wiggles far more than a steady trend.
#: Shrinking the trend would bias the coefficient of any predictor that changes with time.
_DRIFT = 3.0
#: The classes of the priors of the steps, of the strata's departures from them, and of the strata's levels.
STEPS = "sbhazstep"
DEPARTURES = "sbhazdev"
LEVELS = "sbhazlevel"


def _step_prior(scale: float, steps: int) -> str:
    return f"student_t(7, 0, {scale / math.sqrt(steps):.2g})"


def _stretches(basis: HazardBasis) -> np.ndarray:
    """A factor for each step: its length in log time over the median length, or 1 if that is more.

    Events are sparse across a long step, so an unstretched prior would outweigh them and let a burst fade too slowly.
    """
    elapsed = basis.centres - basis.start
    lengths = np.diff(np.log(elapsed + np.quantile(elapsed, 0.25)))
    return np.maximum(lengths / np.median(lengths), 1)


class SimplexBaseline:
    """Each stratum's weights `sbhaz` sum to one, under a Dirichlet prior."""

    def __init__(self, basis: HazardBasis, strata: Sequence[str]) -> None:
        self.basis = basis
        #: Their names; without strata, one empty name.
        self.strata = strata

    def __str__(self) -> str:
        basis = self.basis
        return f"{basis.size} M-splines from {basis.start:.4g} to {basis.end:.4g}, and their mean beyond"

    def wholes(self) -> list[Whole]:
        labels = [str(k + 1) for k in range(self.basis.size)]
        return [
            Whole("sbhaz", "simplex", labels, "dirichlet(1)", "Baseline Hazard", stratum)
            for stratum in self.strata
        ]

    def typical_weights(self) -> np.ndarray:
        return np.full(self.basis.size, 1 / self.basis.size)

    def weights(self, p: Values) -> np.ndarray:
        """Strata x splines x the trailing axes of the parameters."""
        return p["sbhaz"].reshape(-1, self.basis.size, *p["sbhaz"].shape[1:])

    def stan_data(self) -> dict[str, np.ndarray]:
        return {}


class SmoothBaseline:
    """The logs of the splines' heights take a random walk with drift, centred so that the intercept is its level.

    Each stratum departs from that walk by one of its own, and has its own level unless the predictors give it one.
    """

    def __init__(self, basis: HazardBasis, strata: Sequence[str], levels: bool = True) -> None:
        self.basis = basis
        #: Their names; without strata, one empty name.
        self.strata = strata
        self.stratified = len(strata) > 1
        self.has_levels = levels and self.stratified
        steps = basis.size - 1
        sums = np.tri(basis.size, steps, -1) * _stretches(basis) @ (np.eye(steps) + _DRIFT / steps)
        #: Splines x steps: the centred walk that the steps make.
        self.walk = sums - sums.mean(axis=0)

    def __str__(self) -> str:
        basis = self.basis
        each = f", in each of {len(self.strata)} strata" * self.stratified
        return (
            f"{basis.size} splines from {basis.start:.4g} to {basis.end:.4g}, smoothed by a random walk{each}"
        )

    def wholes(self) -> list[Whole]:
        steps = [str(k) for k in range(1, self.basis.size)]
        wholes = [Whole(STEPS, "vector", steps, _step_prior(_WALK_SCALE, len(steps)), "")]
        if self.stratified:
            labels = [f"{stratum},{step}" for stratum in self.strata for step in steps]
            wholes.append(Whole(DEPARTURES, "vector", labels, _step_prior(_DEPARTURE_SCALE, len(steps)), ""))
        if self.has_levels:
            wholes.append(Whole(LEVELS, "vector", self.strata, "normal(0, 2.5)", ""))
        return wholes

    def typical_weights(self) -> np.ndarray:
        return self.basis.flat_weights

    def log_heights(self) -> Any:
        """The sparse matrix that turns the elements of `wholes` into the log heights, stratum after stratum."""
        from scipy import sparse

        count = len(self.strata)
        blocks = [sparse.kron(np.ones((count, 1)), self.walk)]
        if self.stratified:
            blocks.append(sparse.kron(sparse.identity(count), self.walk))
        if self.has_levels:
            blocks.append(sparse.kron(sparse.identity(count), np.ones((self.basis.size, 1))))
        return sparse.csr_array(sparse.hstack(blocks))

    def weights(self, p: Values) -> np.ndarray:
        """Strata x splines x the trailing axes of the parameters."""
        steps = p[STEPS][None]
        if self.stratified:
            steps = steps + p[DEPARTURES].reshape(-1, *p[STEPS].shape)
        log_heights = np.moveaxis(np.tensordot(self.walk, steps, (1, 1)), 0, 1)
        if self.has_levels:
            log_heights = log_heights + p[LEVELS][:, None]
        return self.basis.flat_weights[:, None, None] * np.exp(log_heights)

    def stan_data(self) -> dict[str, np.ndarray]:
        data = {"Ksbhaz": np.asarray(self.basis.size), "flat": self.basis.flat_weights, "walk": self.walk}
        return data | ({"N_strata": np.asarray(len(self.strata))} if self.stratified else {})
