"""One step toward a mode: Newton's method for the effects and coefficients, then scoring for the scales."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanreg.model.checked import CheckedModel
from stanreg.model.rough_fit.coordinates import Coordinates
from stanreg.model.rough_fit.elimination import Normal, definite_inverse
from stanreg.model.rough_fit.factors import factors_of
from stanreg.model.rough_fit.hazard import HazardLikelihood, has_smooth_hazard
from stanreg.model.rough_fit.likelihood import Likelihood

_PROBES = 16


@dataclass(frozen=True)
class Estimate:
    """The effects and the parameters' coordinates after a step, and the normal approximation that gave it."""

    effects: np.ndarray
    point: np.ndarray
    normal: Normal
    #: The likelihood's information, and each factor's prior precision, in `normal`.
    information: Any
    precisions: Sequence[np.ndarray]
    #: Of the coordinates, with the effects integrated out.
    covariance: np.ndarray
    log_mass: float
    #: Columns that deviate from the effects and natural parameters as the posterior does.
    deviations: np.ndarray
    #: The step, in standard deviations.
    change: float
    #: How far averaging the derivatives has taken the coordinates from their mode.
    shift: np.ndarray | None = None


class Newton:
    """Raises `LinAlgError` or `FloatingPointError` where it cannot take a step."""

    def __init__(self, model: CheckedModel) -> None:
        self.factors = factors_of(model)
        sampled = [one for one in model.parameters if not one.derived and (one.slots or not one.size)]
        self.coordinates = coordinates = Coordinates(model, sampled)
        likelihood = HazardLikelihood if has_smooth_hazard(model) else Likelihood
        self._likelihood = likelihood(model, coordinates, self.factors)
        self._ends = np.cumsum([0, *(factor.size for factor in self.factors)])
        self.size = int(self._ends[-1])
        self._owned = [[at for at in one.scales(coordinates) if coordinates.free[at]] for one in self.factors]
        #: The coordinates of the effects' priors, and of the parameters that are the same in every row.
        self.scales = np.array(sorted({at for own in self._owned for at in own}), int)
        self.steady = [one.element for one in self._likelihood.inputs if one.element is not None]
        self.dispersed = bool(self.steady) or not all(one.scope.dpar.main for one in model.predictors)
        self._noise, self._pairs = self._probes()

    def _probes(self) -> tuple[np.ndarray, int]:
        """Columns of signs, and how many of them give each row's effects their exact covariance."""
        from scipy.linalg import hadamard

        rng, patterns = np.random.default_rng(0), hadamard(_PROBES)
        levels = [factor.levels for factor in self.factors for _ in factor.effects]
        parts = [np.tile(patterns[k % _PROBES], (count, 1)) for k, count in enumerate(levels)]
        pairs = min(8, 2 ** max(1, (len(levels) - 1).bit_length()))
        # Random signs for each set of `pairs` columns keep the levels from moving together.
        signs = rng.choice([-1.0, 1.0], (self.size, _PROBES // pairs)).repeat(pairs, axis=1)
        others = rng.choice([-1.0, 1.0], (len(self.coordinates), _PROBES)) * self.coordinates.free[:, None]
        return np.vstack([np.vstack([patterns[:0], *parts]) * signs, others]), pairs

    def _by_factor(self, effects: np.ndarray) -> list[np.ndarray]:
        """Each factor's effects x levels."""
        parts = np.split(effects, self._ends[1:])[:-1]
        return [part.reshape(-1, factor.levels) for part, factor in zip(parts, self.factors, strict=True)]

    def step(
        self, effects: np.ndarray, point: np.ndarray, around: Estimate | None = None, hold: bool = False
    ) -> Estimate:
        """The next estimate; with `hold`, at the same scales.

        Derivatives that are averaged over the spread of `around` lead to the posterior's mean, which for a skewed
        posterior is a better centre than its mode.
        """
        coordinates, scales, natural = self.coordinates, self.scales, self.coordinates.natural(point)
        precisions = [np.linalg.inv(factor.covariance(coordinates, natural)) for factor in self.factors]
        spread = np.hstack([around.deviations, -around.deviations]) if around else np.zeros((1, 1))

        def points(effects: np.ndarray, point: np.ndarray) -> np.ndarray:
            return np.concatenate([effects, coordinates.natural(point)])[:, None] + spread

        def shrinkage(effects: np.ndarray) -> np.ndarray:
            pairs = zip(precisions, self._by_factor(effects), strict=True)
            return np.concatenate([np.zeros(0), *((precision @ own).ravel() for precision, own in pairs)])

        prior, pull, curvature = coordinates.log_prior(point)
        height, gradient, information = self._likelihood.linearise(points(effects, point), point)
        if not np.isfinite(height + gradient.sum() + information.data.sum() + pull.sum()):
            raise FloatingPointError("the likelihood has no derivatives here")
        if around:  # Otherwise a narrow spread and a wide one may keep giving each other.
            information = 0.6 * information + 0.4 * around.information
        normal = Normal(self.factors, information, precisions, coordinates.jacobian(point), curvature)
        gradient[: self.size] -= shrinkage(effects)
        height -= 0.5 * effects @ shrinkage(effects)
        own = pull.copy()
        own[scales] = 0
        towards, moved = normal.solve(gradient, own)
        gain = abs(
            towards @ gradient[: self.size] + moved @ (normal.jacobian.T @ gradient[self.size :] + own)
        )

        bounded = coordinates.one_sided | coordinates.two_sided
        for length in min(1, 1.5 / np.abs(moved[bounded]).max(initial=1e-9)) / 3.0 ** np.arange(12):
            tried, step = effects + length * towards, length * moved
            reached = self._likelihood.value(points(tried, point + step)) - 0.5 * tried @ shrinkage(tried)
            if reached + own @ step - 0.5 * step @ curvature @ step > height - 0.1:
                break
        if not np.isfinite(reached):
            raise FloatingPointError("no step has a finite likelihood")
        effects, covariance = tried, normal.root @ normal.root.T

        deviations, shifts, totals = normal.probe(self._noise)
        shifts = normal.jacobian @ shifts
        shifts[self.steady] = 0
        log_mass = prior + own @ step + reached - 0.5 * normal.log_determinant
        for factor, precision, total in zip(self.factors, precisions, totals, strict=True):
            log_mass += 0.5 * factor.levels * np.linalg.slogdet(precision)[1]
            if around:  # Averaging has lowered the likelihood by half the number of effects that it informs.
                log_mass += 0.5 * (factor.size - np.sum(precision * total))
        if len(scales) and not hold:
            score, informed, follow, along = self._score(point, effects, normal, precisions, totals)
            given = curvature[np.ix_(scales, scales)]
            root, determinant = definite_inverse(
                informed + given + np.diag(0.5 * coordinates.one_sided[scales])
            )
            rise = (root @ root.T @ (score + pull[scales])).clip(-1, 1)
            along[scales], covariance[scales], covariance[:, scales] = np.eye(len(rise)), 0, 0
            covariance += along @ root @ (along @ root).T
            log_mass -= 0.5 * (determinant - np.linalg.slogdet(given)[1])
            # Only a small step may carry the others along, as if they were linear in it.
            carried = rise * min(1, 0.3 / np.abs(along @ rise)[bounded].max(initial=1e-9))
            effects, step = effects + follow @ carried, step + along @ carried
            step[scales] = rise
        change = max(
            (np.abs(step) / np.sqrt(covariance.diagonal())).max(),
            3 * np.sqrt(gain / (self.size or len(point))),
        )
        deviations = np.vstack([deviations, shifts])[:, : self._pairs]
        return Estimate(
            effects, point + step, normal, information, precisions, covariance, log_mass, deviations, change
        )

    def _score(
        self,
        point: np.ndarray,
        effects: np.ndarray,
        normal: Normal,
        precisions: Sequence[np.ndarray],
        totals: Sequence[np.ndarray],
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The scales' score and average information, and how the effects and coordinates move with them."""
        coordinates, count = self.coordinates, len(self.scales)
        score, forces = np.zeros(count), np.zeros((len(effects) + len(point), count))
        spread = np.zeros_like(forces)
        for k, (factor, r) in enumerate(zip(self.factors, self._by_factor(effects), strict=True)):
            precision, rows = precisions[k], slice(self._ends[k], self._ends[k + 1])
            covariance = np.linalg.inv(precision)
            excess = r @ r.T + totals[k] - factor.levels * covariance
            for place in self._owned[k]:
                nudged = coordinates.natural(point + 1e-6 * (np.arange(len(point)) == place))
                slope = (factor.covariance(coordinates, nudged) - covariance) / 1e-6
                column, fall = np.searchsorted(self.scales, place), precision @ slope @ precision
                score[column] += 0.5 * np.sum(excess * fall)
                forces[rows, column], spread[rows, column] = (
                    (fall @ r).ravel(),
                    (covariance @ fall @ r).ravel(),
                )
        follow, along = normal.solve(forces)
        information = forces.T @ spread - forces[: len(effects)].T @ follow
        return score, (information + information.T) / 4, follow, along
