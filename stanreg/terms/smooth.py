"""`s(x)` and `t2(x, z)`: penalised splines."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, DataError, LimitError, suggestion, warn
from stanreg.core.fragment import Fragment
from stanreg.core.learned import remembered
from stanreg.core.limits import MAX_DESIGN_COLUMNS
from stanreg.core.parameter import COEFFICIENTS, Parameter, Section
from stanreg.design.eigen import eigen
from stanreg.design.smooth_margins import mixed_basis
from stanreg.formula.algebra import Terms
from stanreg.formula.nodes import Call, Node, variables
from stanreg.terms.base import Effects, Share, Term, slopes_parameter, spread_of
from stanreg.terms.centring import information
from stanreg.terms.covariates import Covariates, covariate_columns
from stanreg.terms.gaussian_block import Effect, GaussianBlock
from stanreg.terms.latent import Latent, independent
from stanreg.terms.offset import lone_call
from stanreg.terms.scope import Build, Request, Rows, Scope

HYPERPARAMETERS = Section("Smoothing Spline Hyperparameters", 35)


def _outside(columns: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The part of some columns that the others do not span."""
    others = others / spread_of(others, centred=False)
    return columns - others @ np.linalg.lstsq(others, columns, rcond=None)[0]


class Smooth(Term):
    """One call, with a curve for each level of a `by` factor. Its columns are the free ones, then the rest."""

    functions = ("s", "t2")
    order = 40
    hierarchical = True

    def __init__(self, call: Call, scope: Scope, siblings: Sequence["Smooth"]) -> None:
        frame = scope.rows.frame
        self.scope = scope
        self.suffix = f"{scope.suffix}_{scope.namer.count('smooth')}"
        self.covariates = given = Covariates(call, ["k", "bs", *(["m"] * (call.name == "s"))], frame)
        points = given.points(frame)
        numeric_by = given.by is not None and given.levels is None
        centred = not (numeric_by and np.ptp(given.multiplier(frame, 0)))
        levels = [len(factor or ()) for factor in given.factors]
        knots = [scope.knots.get(variable.label) for variable in given.variables]
        self.basis = remembered(
            "basis", given.text, mixed_basis, call, given.options, points, centred, levels, knots
        )
        # As in mgcv, an ordered factor's curves are differences from its first level, which has none.
        self.curves = range(bool(given.levels and given.levels.ordered), len(given.by_names))
        if not self.curves:
            raise DataError(f"The by variable of {given.text} has one level. Leave it out.")
        if len(self.curves) * len(self.basis.free) > MAX_DESIGN_COLUMNS:
            raise LimitError(f"{given.text} is past the limit of {MAX_DESIGN_COLUMNS:,} columns. Lower k.")
        raw = self.basis.raw(points)
        known = remembered("smooth", scope.label(given.text), self._combinations, call, raw, siblings)
        #: For each curve, the combinations of the raw basis that are free, and each penalised block.
        self.free = known["free"]
        self.blocks = known["blocks"]
        self._matrix = self._columns(frame, raw)
        self._name_parameters()

    def _combinations(self, call: Call, raw: np.ndarray, siblings: Sequence["Smooth"]) -> dict[str, list]:
        given = self.covariates
        frame = self.scope.rows.frame
        taken = self._taken(siblings)
        # As in brms, so that a prior on class b means the same: on the first curve's rows, the free columns
        # of s() are as large as the penalised ones.
        first = raw * given.multiplier(frame, self.curves[0])[:, None]
        typical = np.sqrt(np.square(first @ self.basis.blocks[0]).mean())
        units = typical / spread_of(first @ self.basis.free, centred=False) if call.name == "s" else 1.0
        found: dict[str, list] = {"free": [], "blocks": []}
        for curve in self.curves:
            own = raw * given.multiplier(frame, curve)[:, None]
            free = (self.basis.free * units)[:, self._new(own @ self.basis.free, taken)]
            # A rotation leaves a block's prior as it is, and makes its posterior nearly uncorrelated. The
            # coefficients of a factor's levels stay apart.
            blocks = list(self.basis.blocks)
            if not any(given.factors):
                outside = [_outside(own @ block, own @ free) for block in blocks]
                blocks = [b @ eigen(Z.T @ Z)[1] for b, Z in zip(blocks, outside, strict=True)]
            found["blocks"].append(blocks)
            found["free"].append(free)
        return found

    def _taken(self, siblings: Sequence["Smooth"]) -> np.ndarray:
        """The free columns of earlier smooths that share a covariate, and a constant if there are any."""
        own = {variable.node for variable in self.covariates.variables}
        shared = [
            one.matrix(self.scope.rows)[:, : one.slopes.size]
            for one in siblings
            if own & {variable.node for variable in one.covariates.variables}
        ]
        return np.hstack([np.ones((len(self.scope.rows), int(bool(shared)))), *shared])

    def _new(self, free: np.ndarray, taken: np.ndarray) -> list[int]:
        """The free columns that nested smooths, as in `s(x) + t2(x, z)`, have not supplied already."""
        kept: list[int] = []
        for k, column in enumerate(free.T):
            rest = _outside(column, np.hstack([taken, free[:, kept]]))
            if not taken.size or np.linalg.norm(rest) > 1e-6 * np.linalg.norm(column):
                kept.append(k)
        return kept

    def _name_parameters(self) -> None:
        scope = self.scope
        given = self.covariates
        s = self.suffix
        coefs = []
        sds = []
        weights = []
        for curve, free, blocks in zip(self.curves, self.free, self.blocks, strict=True):
            by = given.by_names[curve]
            coefs += [f"{given.stem}{':' * bool(by)}{by}_{k + 1}" for k in range(free.shape[1])]
            for k, block in enumerate(blocks, 1):
                sds.append(scope.name("sds", f"{given.stem}{by}_{k}"))
                weights += [f"s{sds[-1][3:]}[{j + 1}]" for j in range(block.shape[1])]
        section = Section(COEFFICIENTS, 12)
        comment = "unpenalised spline coefficients"
        scale = scope.spread / spread_of(self._matrix[:, : len(coefs)], centred=False)
        self.slopes = slopes_parameter(scope, "bs", s, coefs, section, comment, scale=scale)
        self.sds = Parameter(
            f"sds{s}",
            "vector",
            (f"Gs{s}",),
            (len(sds),),
            sds,
            [scope.slot("sds", given.text, default=scope.scale_prior, lower=0)] * len(sds),
            HYPERPARAMETERS,
            [f"sds({name[4:]})" for name in sds],
            "standard deviations of the penalised spline coefficients",
            scale=scope.spread,
        )
        self.weights = Parameter(f"s{s}", "vector", (f"Ms{s}",), (len(weights),), weights, derived=True)
        self.parameters = [*([self.slopes] if coefs else []), self.sds, self.weights]

    @classmethod
    def columns(cls, factors: tuple[Node, ...]) -> list[str]:
        return covariate_columns(lone_call(factors))

    @classmethod
    def learn(cls, claimed: Terms, scope: Scope, earlier: Sequence[Term]) -> Sequence[Self]:
        terms: list[Self] = []
        for call in sorted(map(lone_call, claimed.terms), key=lambda call: len(call.args)):
            terms.append(cls(call, scope, terms))
        return terms

    def _columns(self, frame: pd.DataFrame, raw: np.ndarray) -> np.ndarray:
        by = [self.covariates.multiplier(frame, curve)[:, None] for curve in self.curves]
        parts = [*self.free, *map(np.hstack, self.blocks)]
        return np.hstack([raw @ part * multiplier for part, multiplier in zip(parts, by * 2, strict=True)])

    def matrix(self, rows: Rows) -> np.ndarray:
        """Rows x coefficients; NaN where a covariate is missing."""
        if rows is self.scope.rows:
            return self._matrix
        points = self.covariates.points(rows.frame)
        raw = self.basis.raw(np.nan_to_num(points))
        raw[np.isnan(points).any(axis=1)] = np.nan
        return self._columns(rows.frame, raw)

    def effects(self, rows: Rows) -> Iterator[Effects]:
        yield Effects(self.slopes.names, self.slopes.slots, self.matrix(rows)[:, : self.slopes.size])

    @property
    def level_columns(self) -> list[str]:
        """Under `bs = "re"` or `"fs"`, the columns whose levels have independent effects or curves; else none."""
        given = self.covariates
        factors = compress(given.variables, given.factors)
        return [name for factor in factors for name in variables(factor.node)]

    def weights_of_level(self, level: Mapping[str, Any]) -> np.ndarray:
        """The positions of the penalised coefficients that act on one level of `level_columns`."""
        points = self.covariates.points(self.scope.rows.frame.assign(**level))
        used = self.basis.raw(np.unique(points, axis=0)).any(axis=0)
        return np.flatnonzero(
            np.hstack([block[used].any(axis=0) for curve in self.blocks for block in curve])
        )

    @property
    def penalty_sizes(self) -> list[int]:
        """The number of columns under each penalty."""
        return [block.shape[1] for blocks in self.blocks for block in blocks]

    def gaussian_blocks(self, rows: Rows) -> Sequence[GaussianBlock]:
        penalised = self.matrix(rows)[:, self.slopes.size :]
        key = "smooth", self.suffix
        blocks = []
        first = 0
        for penalty, size in enumerate(self.penalty_sizes):
            effect = Effect(self.scope, penalised[:, first : first + size], element=penalty, position=first)
            blocks.append(GaussianBlock([effect], self.weights, self.sds, key, self._without_prior))
            first += size
        return blocks

    def _without_prior(self, build: Build) -> Fragment:
        textbook = self.fragment(build, may_shear=False)
        data = {
            name: value for name, value in textbook.data.items() if not name.startswith(("info", "blocks"))
        }
        return replace(textbook, template="terms/smooth_without_prior.stan.j2", data=data)

    def latents(self) -> Sequence[Latent]:
        return [independent(self.weights.names, np.repeat(self.sds.names, self.penalty_sizes).tolist())]

    def width(self) -> int:
        return self._matrix.shape[1]

    def fragment(self, build: Build, may_shear: bool = True) -> Fragment:
        s = self.suffix
        frame = build.rows.frame
        given = self.covariates
        free, penalised = np.hsplit(self.matrix(build.rows), [self.slopes.size])
        overlap = np.linalg.lstsq(free, penalised, rcond=None)[0]
        outside = penalised - free @ overlap
        # Under a flat prior the free coefficients can absorb the overlap, which ties them to the others.
        priors = [build.priors[slot] for slot in self.slopes.slots]
        sheared = bool(priors) and may_shear and all(p.flat and -p.lower == p.upper for p in priors)
        inputs = np.column_stack([given.points(frame), *(given.multiplier(frame, k) for k in self.curves)])
        _, first, places = np.unique(inputs, axis=0, return_index=True, return_inverse=True)
        sizes = self.penalty_sizes
        data: dict[str, Any] = {
            f"Us{s}": len(first),
            f"Ms{s}": sum(sizes),
            f"Gs{s}": len(sizes),
            f"Bs{s}": np.hstack([free, outside if sheared else penalised])[first],
            f"Js{s}": places.ravel() + 1,
            f"blocks{s}": np.repeat(np.arange(len(sizes)) + 1, sizes),
            f"info_s{s}": information(outside, self.scope, build),
        }
        data |= {f"Ks{s}": len(priors)} if priors else {}
        data |= {f"overlap{s}": overlap, f"trend_scale{s}": self.slopes.scale} if sheared else {}
        parameters = [
            replace(p, derived=True) if sheared and p is self.slopes else p for p in self.parameters
        ]
        context = {"s": s, "text": given.text, "free": bool(priors), "sheared": sheared}
        return Fragment("terms/smooth.stan.j2", context, data, parameters, key=("smooth", s))

    def bind(self, request: Request, so_far: Share) -> Share:
        if self in request.omitted:
            return lambda rows: np.zeros((len(rows), 1))
        matrix = self.matrix(request.rows)
        coefficients = request.draws.take([*self.slopes.names, *self.weights.names])
        return lambda rows: matrix[rows] @ coefficients


def as_knots(knots: Any) -> dict[str, np.ndarray]:
    """The argument `knots`, checked."""
    with suppress(AttributeError, TypeError, ValueError):
        found = {} if knots is None else {name: np.array(one, float) for name, one in sorted(knots.items())}
        if all(one.ndim == 1 and np.isfinite(one).all() for one in found.values()):
            return found
    raise ArgumentError("knots is a dict of lists of numbers by covariate, such as {'month': [0.5, 12.5]}.")


def check_knots_used(knots: Mapping[str, np.ndarray], smooths: Sequence[Smooth]) -> None:
    """Warn of knots that no smooth reads."""
    names = [variable.label for smooth in smooths for variable in smooth.covariates.variables]
    for name in knots:
        if name not in names:
            warn(f"knots has {name!r}, which is no covariate of an s() or t2(). {suggestion(name, names)}")
