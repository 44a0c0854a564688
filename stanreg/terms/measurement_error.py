"""The true values behind `me(x, sdx)`: normal, correlated with each other, and measured with known error."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.core.errors import warn
from stanreg.core.fragment import Fragment
from stanreg.core.parameter import Namer, Parameter, Section, Slot
from stanreg.design.levels import Levels
from stanreg.design.names import brms_name
from stanreg.design.variable import Variable
from stanreg.families.support import NON_NEGATIVE, REALS, refuse_rows
from stanreg.formula.nodes import Node
from stanreg.terms.base import Share
from stanreg.terms.group_block import correlation, correlation_matrices
from stanreg.terms.latent_effects import given_measurement, latent_arguments
from stanreg.terms.scope import Build, Request

_TITLE = "Noise-free Variables"


class NoisyBlock:
    """The variables that share a `gr`, or have none. A unit is a level of it, or else a row."""

    def __init__(self, calls: Sequence[Node], frame: pd.DataFrame, correlated: bool, namer: Namer) -> None:
        given = [latent_arguments(call) for call in calls]
        self.id = i = namer.count("me")
        self.pairs = [(Variable.learn(one["x"], frame), Variable.learn(one["sdx"], frame)) for one in given]
        self.group = Variable.learn(given[0]["gr"], frame) if "gr" in given[0] else None
        self.levels = Levels.learn(self.group.series(frame)) if self.group else None
        self.codes = self._units(frame)[0]
        #: Variables x units.
        self.measured, self.noise = self._by_unit(frame, self.codes)
        self._check(frame)

        coefs, count = [brms_name(f"me{x.label}") for x, _ in self.pairs], len(calls)
        spread = np.maximum(self.measured.std(axis=1), self.noise.mean(axis=1))

        def hyperparameter(class_: str, comment: str, centre: Any, lower: float) -> Parameter:
            names = [namer.claim(f"{class_}_{coef}") for coef in coefs]
            slots = [Slot(class_, coef, lower=lower) for coef in coefs]
            return Parameter(
                f"{class_}_{i}", "vector", (str(count),), (count,), names, slots, Section(_TITLE, 56),
                comment=comment, centre=centre, scale=spread,
            )  # fmt: skip

        self.means = hyperparameter("meanme", "means of the true values", self.measured.mean(axis=1), -np.inf)
        self.sds = hyperparameter("sdme", "their standard deviations", 0.0, 0)
        self.correlation: Sequence[Parameter] = ()
        if correlated and count > 1:
            group = self.group.label if self.group else ""
            slot, stem = Slot("corme", group=group, default="lkj(1)"), f"corme_{group}".rstrip("_")
            self.correlation = correlation(
                f"me_{i}", str(count), coefs, slot, stem, Section(_TITLE, 57), namer
            )
        size = self.measured.shape[1]
        units = self.levels.names if self.levels else range(1, size + 1)
        self.true = [
            Parameter(
                f"Xme_{i}_{k}", "vector", (f"Nme_{i}",), (size,), [f"Xme_{coef}[{one}]" for one in units],
                derived=True,
            )
            for k, coef in enumerate(coefs, 1)
        ]  # fmt: skip
        self.parameters = [self.means, self.sds, *self.correlation, *self.true]

    def _units(self, frame: pd.DataFrame) -> tuple[np.ndarray, int]:
        """Each row's unit, with new ones after the model's own levels; and the number of those."""
        if not (self.group and self.levels):
            return np.arange(len(frame)), 0
        labels, known = self.group.series(frame), len(self.levels)
        codes = np.array(self.levels.codes(labels))
        new = codes < 0
        fresh = pd.factorize(labels[new])[0]
        # A row without a level is a unit of its own.
        codes[new] = known + np.where(fresh < 0, len(fresh) + np.arange(len(fresh)), fresh)
        return codes, known

    def _by_unit(self, frame: pd.DataFrame, codes: np.ndarray) -> np.ndarray:
        """The measurements and their errors, each as variables x the distinct units."""
        first, places = np.unique(codes, return_index=True, return_inverse=True)[1:]
        found = np.empty((2, len(self.pairs), len(first)))
        for k, pair in enumerate(self.pairs):
            for j, (variable, support) in enumerate(zip(pair, (REALS, NON_NEGATIVE), strict=True)):
                values = support.check(series := variable.series(frame), "me()")
                found[j, k] = values[first]
                differing = np.abs(values - found[j, k, places]) > 0
                refuse_rows(differing, series, "me() needs one value for each level of its gr")
        return found

    def _check(self, frame: pd.DataFrame) -> None:
        for (x, sdx), measured, noise in zip(self.pairs, self.measured, self.noise, strict=True):
            refuse_rows(noise[self.codes] == 0, sdx.series(frame), "me() needs positive standard errors")
            if measured.std() <= noise.min():
                warn(
                    f"{x.label!r} varies no more than its errors of measurement, so the data say little about its "
                    f"effect. Check that {sdx.label!r} is a standard error, and give the classes 'b' and 'sdme' priors."
                )

    @property
    def key(self) -> tuple[str, int]:
        return "me", self.id

    def fragment(self) -> Fragment:
        i = self.id
        data: dict[str, Any] = {f"Nme_{i}": self.measured.shape[1]}
        data |= {f"Jme_{i}": self.codes + 1} if self.group else {}
        for k, (measured, noise) in enumerate(zip(self.measured, self.noise, strict=True), 1):
            data |= {f"Xn_{i}_{k}": measured, f"noise_{i}_{k}": noise}
        context = {
            "i": i,
            "labels": [x.label for x, _ in self.pairs],
            "grouped": bool(self.group),
            "correlated": bool(self.correlation),
        }
        return Fragment("terms/measurement_error.stan.j2", context, data, self.parameters, key=self.key)

    def roots(self, draws: Draws) -> np.ndarray:
        """The Cholesky factors of the true values' covariance, as variables x variables x draws."""
        roots = np.eye(len(self.pairs))[None]
        if self.correlation:
            roots = np.linalg.cholesky(correlation_matrices(self.correlation[1], draws))
        return draws.take(self.sds.names)[:, None] * np.moveaxis(roots, 0, -1)

    def _drawn(self, request: Request, measured: np.ndarray, noise: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Variables x units x draws, given the measurements. `z` holds two such arrays of standard normals."""
        roots, means = self.roots(request.draws), request.draws.take(self.means.names)[:, None]
        if not self.correlation:
            sds = np.einsum("kkd->kd", roots)[:, None]
            return given_measurement(means, sds, measured[..., None], noise[..., None], z[0])
        # A draw from the prior, corrected by how far measurements simulated from it miss the real ones.
        free = means + np.einsum("kjd,jnd->knd", roots, z[0])
        miss = measured[..., None] - free - noise[..., None] * z[1]
        covariance = np.einsum("kjd,ljd->dkl", roots, roots)
        total = covariance + (np.nan_to_num(noise.T**2)[..., None] * np.eye(len(roots)))[:, None]
        weights = np.linalg.solve(total, np.moveaxis(miss, 0, -1)[..., None])[..., 0]
        return free + np.einsum("dkl,ndl->knd", covariance, weights)

    def bind(self, request: Request, k: int) -> Share:
        """One variable's true values: the fit's own for its units, and for new ones draws given their data."""
        draws = request.draws
        own = draws.locate(self.true[k].names) if request.original or self.group else None
        if request.original and own is not None:
            return lambda rows: draws.at(own[self.codes[rows]])
        codes, known = self._units(request.rows.frame)
        measured, noise = self._by_unit(request.rows.frame, codes)
        places, shape = np.unique(codes, return_inverse=True)[1], (2, len(self.pairs), len(draws))

        def share(rows: np.ndarray) -> np.ndarray:
            values, new = np.empty((len(rows), len(draws))), codes[rows] >= known
            if own is not None:
                values[~new] = draws.at(own[codes[rows[~new]]])
            if new.any():
                units, at = np.unique(places[rows[new]], return_inverse=True)
                # Every predictor and every chunk must see the same draws for a unit.
                z = [request.generator(f"me {self.id} {unit}").standard_normal(shape) for unit in units]
                values[new] = self._drawn(request, measured[:, units], noise[:, units], np.stack(z, 2))[k, at]
            return values

        return share


@dataclass(frozen=True)
class NoisyPredictor:
    """The `TrueValues` of one variable of a block."""

    block: NoisyBlock
    place: int

    @property
    def stan(self) -> str:
        return self.block.true[self.place].stan + f"[Jme_{self.block.id}]" * bool(self.block.group)

    def fragment(self, build: Build) -> Fragment:
        return self.block.fragment()

    def bind(self, request: Request) -> Share:
        return self.block.bind(request, self.place)
