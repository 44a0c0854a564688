"""A reference model's draws on some rows, and their projections onto submodels."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.model.response import Response
from stanreg.posterior.selection.coefficients import Coefficients
from stanreg.posterior.selection.divergences import divergence_of
from stanreg.posterior.selection.newton import Objective, Target
from stanreg.posterior.selection.shape import SHAPE_TOLERANCE, ShapeProjection
from stanreg.terms.group import Group

#: Divergences, summed over the rows, that are too small to matter to a score, and to a published coefficient.
SCORING_TOLERANCE = 1e-4
FINAL_TOLERANCE = 1e-10
#: Numbers in one array of a batch of draws.
_BATCH_CELLS = 400_000
#: The coefficients and the shape of a negative binomial are nearly orthogonal, so few turns at each are needed.
_MOST_TURNS = 10


def thinned(draws: Draws, count: int) -> Draws:
    """At most `count` of the draws, evenly spaced."""
    return draws.subset(np.linspace(0, len(draws) - 1, min(count, len(draws))).round().astype(int))


class Reference:
    """`shares` says how much of each of the model's rows the draws were fitted to."""

    def __init__(
        self, response: Response, coefficients: Coefficients, draws: Draws, shares: np.ndarray
    ) -> None:
        self._response = response
        self.coefficients = coefficients
        self.draws = draws
        known = response.known(response.rows.frame)
        weights = shares * known.get("weights", 1) * known.get("trials", 1)
        rows = np.flatnonzero(weights)
        precisions = {sd: 1 / np.mean(draws[sd] ** 2) for sd in set(coefficients.sds) - {""}}
        precision = np.array([precisions.get(sd, 0.0) for sd in coefficients.sds])
        layers = coefficients.layers.on_rows(rows)
        self.objective = Objective(divergence_of(response.family), layers, weights[rows], precision)
        #: For each group-level effect, a mask of the levels that these rows inform.
        self._informed = [abs(effect.design).T @ weights > 0 for effect in coefficients.group_effects]

    def _dispersion(self, draws: Draws) -> np.ndarray:
        for parameter in self._response.scalars.values():
            return draws[parameter.names[0]]
        fixed = self._response.fixed
        return np.full(len(draws), fixed.get("sigma", fixed.get("shape", 1.0)))

    def _batches(self, draws: Draws) -> Iterator[tuple[Draws, Target]]:
        layers = self.objective.layers
        size = max(1, _BATCH_CELLS // layers.offset.size)
        for positions in np.array_split(np.arange(len(draws)), -(-len(draws) // size)):
            batch = draws.subset(positions)
            values = self.coefficients.read(batch)
            expected = self.objective.divergence.expected(layers.predictors(values))
            yield batch, Target(expected, values, self._dispersion(batch))

    @cached_property
    def pooled(self) -> Target:
        """The mean of the draws' targets, whose projection is that of the posterior predictive distribution."""
        total = sum(target.expected.sum(axis=-1, keepdims=True) for _, target in self._batches(self.draws))
        values = self.coefficients.read(self.draws).mean(axis=1, keepdims=True)
        dispersion = np.median(self._dispersion(self.draws), keepdims=True)
        return Target(np.asarray(total) / len(self.draws), values, dispersion)

    def project_pooled(self, chosen: Collection[str], start: np.ndarray) -> tuple[np.ndarray, float]:
        """All coefficients x 1, with zeros outside the submodel, and the value of its objective."""
        active = self.coefficients.active(chosen)
        objective = self.objective.with_only(active)
        target = replace(self.pooled, coefficients=self.pooled.coefficients[active])
        solution = np.zeros_like(start)
        solution[active] = objective.minimise(start[active], target, SCORING_TOLERANCE / 100)
        return solution, float(objective.evaluate(solution[active], target)[0][0])

    def project(self, submodels: Sequence[Collection[str]], draws: Draws, tolerance: float) -> Draws:
        """The projections of some of its draws onto one submodel after another, under the model's public names."""
        centres = []
        centre = self.pooled.coefficients
        for chosen in submodels:
            centre = self.project_pooled(chosen, centre)[0]
            centres.append(centre)
        parts: list[list[np.ndarray]] = [[] for _ in submodels]
        for batch, target in self._batches(draws):
            shapes = None
            if "shape" in self._response.scalars:
                shapes = ShapeProjection(target.expected[0], target.dispersion, self.objective.weights)
            for part, chosen, centre in zip(parts, submodels, centres, strict=True):
                values, dispersion = self._project_batch(chosen, centre, target, shapes, tolerance)
                part.append(self._public(batch, values, dispersion))
        return Draws(self._names, np.hstack([values for part in parts for values in part]))

    def _project_batch(
        self, chosen: Collection[str], centre: np.ndarray, target: Target, shapes: ShapeProjection | None,
        tolerance: float,
    ) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
        """Each draw's coefficients and dispersion."""
        dispersion = target.dispersion
        active = self.coefficients.active(chosen)
        if active.all():
            return target.coefficients.copy(), dispersion
        objective = self.objective.with_only(active)
        # With one dispersion for all draws, one information matrix suits them all.
        shared = np.repeat(self.pooled.dispersion, len(dispersion))
        target = Target(target.expected, target.coefficients[active], shared)
        solution = objective.minimise(np.repeat(centre[active], len(dispersion), axis=1), target, tolerance)

        if "sigma" in self._response.scalars:
            errors = (objective.layers.predictors(solution) - target.expected)[0]
            dispersion = np.sqrt(dispersion**2 + np.average(errors**2, axis=0, weights=objective.weights))
        elif shapes:
            for _ in range(_MOST_TURNS):
                dispersion = shapes.best(np.exp(objective.layers.predictors(solution)[0]), dispersion)
                if np.abs(np.log(dispersion / target.dispersion)).max() < SHAPE_TOLERANCE:
                    break
                target = replace(target, dispersion=dispersion)
                solution = objective.minimise(solution, target, tolerance)
        values = np.zeros((len(active), len(dispersion)))
        values[active] = solution
        return values, dispersion

    @cached_property
    def _copied(self) -> list[str]:
        """The parameters that a projection leaves as they are, and that predictions read."""
        terms = [
            term for predictor in self._response.predictors.values() for term in predictor.terms_of(Group)
        ]
        names = [name for term in terms for matrix in term.block.correlations for name in matrix.names]
        return [name for name in dict.fromkeys([*names, *self._response.constants]) if name in self.draws]

    @cached_property
    def _names(self) -> pd.Index:
        sds = [effect.sd for effect in self.coefficients.group_effects]
        scalars = [parameter.names[0] for parameter in self._response.scalars.values()]
        return pd.Index([*self.coefficients.names, *sds, *scalars, *self._copied], dtype=object)

    def _public(self, draws: Draws, values: np.ndarray, dispersion: np.ndarray) -> np.ndarray:
        """The values of `_names`. What the group effects took up widens their distribution, for levels without data."""
        moved = values - self.coefficients.read(draws)
        sds = []
        for effect, informed in zip(self.coefficients.group_effects, self._informed, strict=True):
            added_variance = np.sum(moved[effect.places[informed]] ** 2, axis=0) / max(informed.sum(), 1)
            sd = np.sqrt(draws[effect.sd] ** 2 + added_variance)
            values[effect.places[~informed]] *= sd / draws[effect.sd]
            sds.append(sd)
        scalars = [dispersion] * len(self._response.scalars)
        return np.vstack([self.coefficients.public(values), *sds, *scalars, draws.take(self._copied)])
