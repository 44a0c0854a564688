"""Newton's method for the effects and coefficients, scoring for their scales, and the search for modes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from stanreg.model.checked import CheckedModel
from stanreg.model.rough_fit.coordinates import Coordinates
from stanreg.model.rough_fit.elimination import Normal, definite_inverse
from stanreg.model.rough_fit.factors import Factor, factors_of
from stanreg.model.rough_fit.likelihood import Likelihood
from stanreg.model.starts import evenly, log_concave

_PROBES = 16
#: Paths whose log scales come this close lead to the same mode.
_NEAR = 0.5
_FAILURES = (np.linalg.LinAlgError, FloatingPointError)


@dataclass(frozen=True)
class Estimate:
    """The effects and the parameters' coordinates after a step, and the normal approximation that gave it."""

    effects: np.ndarray
    point: np.ndarray
    normal: Normal
    #: Each factor's prior precision in `normal`.
    precisions: Sequence[np.ndarray]
    #: Of the coordinates, with the effects integrated out.
    covariance: np.ndarray
    log_mass: float
    #: Two deviations of the effects and natural parameters that have about the posterior's spread.
    deviations: np.ndarray
    #: The step to it, in standard deviations.
    change: float


@dataclass(frozen=True)
class RoughModes:
    """The modes of a posterior with its effects integrated out, the most massive first."""

    factors: Sequence[Factor]
    coordinates: Coordinates
    #: The coordinates of the effects' priors, and of parameters that are the same in every row.
    scales: np.ndarray
    steady: Sequence[int]
    estimates: Sequence[Estimate]

    @property
    def shares(self) -> list[float]:
        masses = np.exp([one.log_mass - self.estimates[0].log_mass for one in self.estimates])
        return (masses / masses.sum()).tolist()

    @property
    def values(self) -> list[dict[str, np.ndarray]]:
        """Stan's parameters at each mode."""
        return [self.coordinates.values(one.point) for one in self.estimates]


class RoughFit:
    """Finds a model's modes. It raises `LinAlgError` or `FloatingPointError` where it cannot."""

    def __init__(self, model: CheckedModel) -> None:
        self.factors: Sequence[Factor] = factors_of(model)
        sampled = [one for one in model.parameters if not one.derived and one.slots]
        self.coordinates = coordinates = Coordinates(model, sampled)
        self.likelihood = Likelihood(model, coordinates, self.factors)
        self._ends = np.cumsum([0, *(factor.size for factor in self.factors)])
        #: The coordinates that each factor's prior depends on.
        self._owned = [
            [at for at in factor.scales(coordinates) if coordinates.free[at]] for factor in self.factors
        ]
        self.scales = np.array(sorted({place for own in self._owned for place in own}), int)
        self._rng = np.random.default_rng(0)
        self._noise = self._rng.choice([-1.0, 1.0], (self._ends[-1] + len(coordinates), _PROBES))
        self._noise[self._ends[-1] :][~coordinates.free] = 0
        self._steady = [one.element for one in self.likelihood.inputs if one.element is not None]
        self._concave = log_concave(model)

    def search(self) -> RoughModes:
        with np.errstate(all="ignore"):
            return RoughModes(
                self.factors, self.coordinates, self.scales, self._steady, self._search(self._concave)
            )

    def precisions(self, point: np.ndarray) -> list[np.ndarray]:
        natural = self.coordinates.natural(point)
        return [np.linalg.inv(factor.covariance(self.coordinates, natural)) for factor in self.factors]

    def by_factor(self, effects: np.ndarray) -> list[np.ndarray]:
        """Each factor's effects x levels."""
        parts = np.split(effects, self._ends[1:-1])
        return [part.reshape(-1, factor.levels) for part, factor in zip(parts, self.factors, strict=True)]

    def _search(self, concave: bool) -> list[Estimate]:
        """Given the scales, a log-concave model has one mode, so then only the scales need dispersed starts."""
        coordinates = self.coordinates
        start, small = coordinates.start, coordinates.start.copy()
        small[self.scales] -= 6 * coordinates.one_sided[self.scales]
        pooled = self._step(np.zeros(self._ends[-1]), small, hold=True)
        for _ in range(10):
            if pooled.change < 3:
                break
            pooled = self._step(pooled.effects, pooled.point, hold=True)
        spread = np.array([evenly(self._rng, 1) for _ in start]).T
        starts = start + coordinates.free * coordinates.scale * (4 * spread - 2 - coordinates.one_sided)
        starts[:2] = pooled.point
        starts[0, self.scales], starts[1, self.scales] = (
            start[self.scales] + 0.7,
            (small[self.scales] + start[self.scales]) / 2,
        )
        if concave:
            others = np.setdiff1d(np.arange(len(start)), self.scales)
            starts[:, others] = pooled.point[others]
        visited, ends = list[np.ndarray](), []
        for point in starts:
            with suppress(*_FAILURES):
                if end := self._follow(replace(pooled, point=point), visited, concave):
                    ends.append(end)
        if not ends:
            raise FloatingPointError("no start led to a mode")
        ends.sort(key=lambda one: -one.log_mass)
        modes = [self._refined(ends[0])]
        for end in ends[1:]:
            with suppress(*_FAILURES):
                close = end.log_mass > ends[0].log_mass - 20
                end = (
                    self._refined(end)
                    if close
                    else replace(end, log_mass=end.log_mass - ends[0].log_mass + modes[0].log_mass)
                )
                if all(self._apart(end, other) for other in modes):
                    modes.append(end)
        return sorted(modes, key=lambda one: -one.log_mass)

    def _apart(self, one: Estimate, other: Estimate) -> bool:
        """Whether chains could fail to move between two modes."""
        sds = np.sqrt(one.covariance.diagonal()) + np.sqrt(other.covariance.diagonal())
        return bool((np.abs(one.point - other.point) > 2.5 * sds).any())

    def _follow(self, estimate: Estimate, visited: list[np.ndarray], concave: bool) -> Estimate | None:
        """The mode that a start leads to, or None once its path meets an earlier one."""
        path, earlier = list[np.ndarray](), np.reshape(visited, (-1, len(estimate.point)))
        reach = np.full(len(estimate.point), np.inf if concave else 0.0)
        for _ in range(30):
            reach[self.scales] = _NEAR
            if (np.abs(earlier - estimate.point) <= reach).all(axis=1).any():
                visited += path
                return None
            path.append(estimate.point)
            estimate = self._step(estimate.effects, estimate.point)
            if not concave:
                reach = 3 * np.sqrt(estimate.covariance.diagonal())
            if estimate.change < 0.5:
                break
        visited += [*path, estimate.point]
        return estimate

    def _refined(self, estimate: Estimate) -> Estimate:
        """Derivatives averaged over the posterior match its mean and spread, which a skewed mode does not."""
        for turn in range(15):
            try:
                estimate = self._step(estimate.effects, estimate.point, estimate.deviations)
            except _FAILURES:  # The spread reaches values that the likelihood rules out.
                break
            if turn and estimate.change < 0.3:
                break
        return estimate

    def _step(
        self, effects: np.ndarray, point: np.ndarray, deviations: np.ndarray | None = None, hold: bool = False
    ) -> Estimate:
        """One step of the effects and coefficients and then, unless they are held, of the scales."""
        coordinates, precisions, old_effects, old_point = (
            self.coordinates,
            self.precisions(point),
            effects,
            point,
        )
        averaged = deviations is not None
        around = np.zeros((1, 1)) if deviations is None else np.hstack([deviations, -deviations])

        def points(effects: np.ndarray, point: np.ndarray) -> np.ndarray:
            return np.concatenate([effects, coordinates.natural(point)])[:, None] + around

        def shrinkage(effects: np.ndarray) -> np.ndarray:
            return np.concatenate(
                [(P @ r).ravel() for P, r in zip(precisions, self.by_factor(effects), strict=True)]
            )

        def height(effects: np.ndarray, point: np.ndarray) -> float:
            return self.likelihood.value(points(effects, point)) - 0.5 * effects @ shrinkage(effects)

        prior, pull, curvature = coordinates.log_prior(old_point)
        gradient, information = self.likelihood.linearise(points(old_effects, old_point), old_point)
        if not np.isfinite(gradient.sum() + information.data.sum() + pull.sum()):
            raise FloatingPointError("the likelihood has no derivatives here")
        normal = Normal(self.factors, information, precisions, coordinates.jacobian(old_point), curvature)
        gradient[: len(old_effects)] -= shrinkage(old_effects)
        own = pull.copy()
        own[self.scales] = 0
        towards, moved = normal.solve(gradient, own)
        gain = towards @ gradient[: len(towards)] + moved @ (
            normal.jacobian.T @ gradient[len(towards) :] + own
        )

        length = 1 / max(1, np.abs(moved[coordinates.one_sided | coordinates.two_sided]).max(initial=0) / 1.5)
        base = reached = height(old_effects, old_point)
        for _ in range(12 if gain > 1e-3 else 0):
            step = length * moved
            reached = height(old_effects + length * towards, old_point + step)
            if reached + own @ step - 0.5 * step @ curvature @ step > base - 0.1:
                break
            length /= 3
        effects, point = old_effects + length * towards, old_point + length * moved
        if not np.isfinite(reached):
            raise FloatingPointError("no step has a finite likelihood")

        deviations, shifts, totals = normal.probe(self._noise)
        shifts = normal.jacobian @ shifts[:, :2]
        shifts[self._steady] = 0
        covariance = normal.root @ normal.root.T
        log_mass = prior + reached
        log_mass += 0.5 * sum(
            f.levels * np.linalg.slogdet(P)[1] for f, P in zip(self.factors, precisions, strict=True)
        )
        log_mass -= 0.5 * normal.log_determinant
        if averaged:  # Averaging lowered the likelihood by half the number of parameters that it informs.
            log_mass += 0.5 * (
                len(point)
                + len(effects)
                - sum(np.sum(P * T) for P, T in zip(precisions, totals, strict=True))
            )
        if len(self.scales) and not hold:
            score, precision, follow, along = self._score(old_point, effects, normal, precisions, totals)
            own_curvature = curvature[np.ix_(self.scales, self.scales)]
            root, determinant = definite_inverse(
                precision + own_curvature + np.diag(0.5 * coordinates.one_sided[self.scales])
            )
            step = (root @ root.T @ (score + pull[self.scales])).clip(-1, 1)
            along[self.scales] = np.eye(len(step))
            covariance[self.scales] = covariance[:, self.scales] = 0
            covariance += along @ root @ (along @ root).T
            log_mass -= 0.5 * (determinant - np.linalg.slogdet(own_curvature)[1])
            # Only a small step may carry the others along, as if they were linear in it.
            carried = step * min(1, 0.3 / max(np.abs(step).max(), 1e-9))
            effects, point = effects + follow @ carried, point + along @ carried
            point[self.scales] = old_point[self.scales] + step
        change = np.abs(point - old_point) / np.sqrt(covariance.diagonal())
        change = max(change.max(), np.sqrt(abs(gain) / len(effects)) * 3)
        return Estimate(
            effects,
            point,
            normal,
            precisions,
            covariance,
            log_mass,
            np.vstack([deviations[:, :2], shifts]),
            change,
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
        for k, (factor, r) in enumerate(zip(self.factors, self.by_factor(effects), strict=True)):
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
