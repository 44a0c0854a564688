"""`gp(x)`: a Gaussian process with a squared-exponential or Matérn kernel, exact or in a Hilbert-space basis."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from stanreg.core.bars import progress_bar
from stanreg.core.draws import Draws
from stanreg.core.errors import DataError, FormulaError, LimitError
from stanreg.core.fragment import Fragment
from stanreg.core.learned import remembered
from stanreg.core.limits import MAX_DESIGN_COLUMNS, MAX_EXACT_GP_POINTS
from stanreg.core.parameter import Parameter, Section
from stanreg.design.distances import diameter, length_scale_prior
from stanreg.design.kernels import FREEDOM, Kernel
from stanreg.design.names import brms_name
from stanreg.formula.algebra import Terms
from stanreg.formula.nodes import Literal, Node
from stanreg.terms.base import Share, Term
from stanreg.terms.centring import information
from stanreg.terms.covariates import Covariates, covariate_columns
from stanreg.terms.gaussian_block import MOST_OVERLAPPING, Effect, GaussianBlock, Profile
from stanreg.terms.latent import Latent
from stanreg.terms.offset import lone_call
from stanreg.terms.process_paths import posterior_path
from stanreg.terms.scope import Build, Request, Rows, Scope

_SETTINGS = ("k", "c", "iso", "gr", "scale", "cov", "cmc")
HYPERPARAMETERS = "Gaussian Process Hyperparameters"
#: Added to the correlations' diagonal, so that they factorise at any length scale.
JITTER = 1e-9
#: A step of the Laplace approximation costs the cube of the number of waves. Past this, pilot chains search instead.
_MOST_SEARCHED_WAVES = 400


class Process(Term):
    """One curve of a call: what its exact and approximate forms share. Covariates are scaled, as in brms."""

    order = 45
    hierarchical = True
    #: It takes the calls that give `k`.
    approximate: ClassVar[bool | None] = None

    def __init__(self, given: Covariates, curve: int, scope: Scope) -> None:
        self.covariates = given
        self.curve = curve
        self.scope = scope
        self.suffix = s = f"{scope.suffix}_{scope.namer.count('gp')}"
        frame = scope.rows.frame
        options = given.options
        points = given.points(frame)[self._members(frame)]
        distinct = np.unique(points, axis=0)
        if not (len(distinct) and np.ptp(distinct, axis=0).all()):
            raise DataError(f"{given.text} needs covariates that vary within {given.by_names[curve]!r}.")
        self.key = f"{given.text} {curve + 1}"
        unit = diameter(distinct) if options.flag("scale", True) else 1.0
        centre = (distinct if options.flag("gr", True) else points).mean(axis=0)
        scaled = {"unit": unit, "points": distinct / unit, "centre": centre / unit}
        known: Any = remembered("process", self.key, lambda: scaled)
        self.unit = known["unit"]
        self.points = known["points"]
        self.centre = known["centre"]

        self.coef = coef = given.stem + given.by_names[curve]
        name = scope.name("sdgp", coef)
        self.sd = Parameter(
            f"sdgp{s}",
            names=[name],
            slots=[scope.slot("sdgp", coef, default=scope.scale_prior, lower=0)],
            section=Section(HYPERPARAMETERS, 36),
            labels=[f"sdgp({name[5:]})"],
            comment="standard deviation of the Gaussian process",
            scale=scope.spread,
        )
        self.isotropic = options.flag("iso", True) or len(given.variables) == 1
        name = options.choice("cov", list(FREEDOM))
        # The squared-exponential kernel is a product over the covariates in any case.
        self.kernel = Kernel(name, separable=not (self.isotropic or self.approximate or name == "exp_quad"))
        axes = [(coef + brms_name(one.label), self.points[:, [k]]) for k, one in enumerate(given.variables)]
        axes = [(coef, self.points)] if self.isotropic else axes
        names = [scope.name("lscale", own) for own, _ in axes]
        self.lscale = Parameter(
            f"lscale{s}",
            "real" if self.isotropic else "vector",
            () if self.isotropic else (f"Dgp{s}",),
            () if self.isotropic else (len(axes),),
            names,
            [
                scope.slot("lscale", own, default=length_scale_prior(x), own_default=True, lower=0)
                for own, x in axes
            ],
            Section(HYPERPARAMETERS, 37),
            [f"lscale({name[7:]})" for name in names],
            "its length scale",
            scale=np.array([0.1 * diameter(x) for _, x in axes]),
        )

    @classmethod
    def claims(cls, factors: tuple[Node, ...]) -> bool:
        if not super().claims(factors):
            return False
        absent = Literal(np.nan)
        return cls.approximate == (dict(lone_call(factors).kwargs).get("k", absent) != absent)

    @classmethod
    def columns(cls, factors: tuple[Node, ...]) -> list[str]:
        return covariate_columns(lone_call(factors))

    @classmethod
    def learn(cls, claimed: Terms, scope: Scope, earlier: Sequence[Term]) -> Sequence[Self]:
        terms = []
        for call in map(lone_call, claimed.terms):
            given = Covariates(call, _SETTINGS, scope.rows.frame)
            if not given.options.flag("cmc", True):
                raise FormulaError(f"In {given.text}, only cmc = TRUE is supported.")
            terms += [cls(given, curve, scope) for curve in range(len(given.by_names))]
        return terms

    def _members(self, frame: pd.DataFrame) -> np.ndarray:
        by = self.covariates.multiplier(frame, self.curve)
        return by == 1 if self.covariates.levels else ~np.isnan(by)

    def _vector(self, kind: str, size: str, count: int) -> Parameter:
        names = self.scope.elements(kind, count, self.coef)
        return Parameter(kind + self.suffix, "vector", (size + self.suffix,), (count,), names, derived=True)

    def locate(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distinct scaled points, each row's place among them (-1 for none), and each row's multiplier."""
        points = self.covariates.points(frame) / self.unit
        complete = ~np.isnan(points).any(axis=1)
        members = self._members(frame) & complete
        places = np.full(len(frame), -1)
        distinct, inverse = np.unique(points[members], axis=0, return_inverse=True)
        places[members] = inverse.ravel()
        return distinct, places, np.where(complete, self.covariates.multiplier(frame, self.curve), np.nan)

    def _fragment(self, form: str, own: dict[str, Any], count: int, places: np.ndarray, by: Any) -> Fragment:
        """`places` index the `count` points at which Stan computes the curve."""
        given = self.covariates
        s = self.suffix
        multiplied = given.by is not None and given.levels is None
        data = {"Ugp": count, "Dgp": self.points.shape[1], "Jgp": np.where(places < 0, count, places) + 1}
        data |= own | ({"Cgp": by} if multiplied else {})
        context = {"s": s, "text": given.text, "isotropic": self.isotropic, "kernel": self.kernel}
        context |= {"multiplied": multiplied, "partial": given.levels is not None}
        curve = Fragment(f"terms/gp_{form}.stan.j2", context, parameters=self.parameters, key=("gp", s))
        rows = Fragment("terms/gp_rows.stan.j2", context, {name + s: value for name, value in data.items()})
        return Fragment("terms/gp.stan.j2", context, parts={"rows": rows, "curve": curve})


class ExactProcess(Process):
    """Its values at the distinct points are in the draws, as `fgp_...`."""

    functions = ("gp",)
    approximate = False

    def __init__(self, given: Covariates, curve: int, scope: Scope) -> None:
        super().__init__(given, curve, scope)
        if len(self.points) > MAX_EXACT_GP_POINTS:
            raise LimitError(
                f"{given.text} has {len(self.points):,} distinct points; the limit for an exact process is "
                f"{MAX_EXACT_GP_POINTS:,}. Approximate it by adding k = 20."
            )
        self.latent = self._vector("fgp", "Ugp", len(self.points))
        self.parameters = [self.sd, self.lscale, self.latent]

    def width(self) -> int:
        return len(self.points) ** 3 // len(self.scope.rows) + 1

    def latents(self) -> Sequence[Latent]:
        count = len(self.points)

        def correlations(lscale: np.ndarray) -> np.ndarray:
            scaled = (self.points / own for own in lscale.T)
            return np.array([self.kernel.correlations(x, x) for x in scaled]) + JITTER * np.eye(count)

        # The data inform the smoothest shapes and leave the rest to the prior, so these axes keep the two apart.
        typical = correlations(2 * self.lscale.elements(self.lscale.scale)[:, None])[0]
        axes = np.linalg.eigh(typical)[1][:, ::-1].copy()

        def root(draws: Draws) -> np.ndarray:
            roots = np.linalg.cholesky(axes.T @ correlations(draws.take(self.lscale.names)) @ axes)
            return np.moveaxis(roots, 0, -1)[:, :, None] * draws[self.sd.names[0]]

        return [Latent(self.latent.names, root, count, axes)]

    def _among_known(self, points: np.ndarray) -> np.ndarray:
        """Each point's place among the model's own, or -1."""
        known = {point: k for k, point in enumerate(map(tuple, self.points.tolist()))}
        return np.array([known.get(point, -1) for point in map(tuple, points.tolist())], int)

    def fragment(self, build: Build) -> Fragment:
        distinct, places, by = self.locate(build.rows.frame)
        places = np.append(self._among_known(distinct), -1)[places]
        data = {"Xgp": self.points - self.centre, "jitter": JITTER}
        return self._fragment("exact", data, len(self.points), places, by)

    def _conditional(self, points: np.ndarray, request: Request) -> np.ndarray:
        """Points x draws, given the values at the model's points. The seed fixes each draw's whole curve."""
        draws = request.draws
        rng = request.generator(self.sd.names[0])
        latent = draws.take(self.latent.names)
        lscale = draws.take(self.lscale.names)
        sd = draws[self.sd.names[0]]
        values = np.empty((len(points), len(draws)))
        for d in progress_bar("Gaussian process", range(len(draws))):
            known, new = ((x - self.centre) / lscale[:, d] for x in (self.points, points))
            standardised = latent[:, d] / (sd[d] or 1)
            values[:, d] = sd[d] * posterior_path(self.kernel, known, standardised, new, JITTER, rng)
        return values

    def bind(self, request: Request, so_far: Share) -> Share:
        distinct, places, by = self.locate(request.rows.frame)
        known = self._among_known(distinct)
        values = np.zeros((len(distinct) + 1, len(request.draws)))
        values[:-1] = request.draws.take(self.latent.names)[known]
        if (new := np.flatnonzero(known < 0)).size:
            values[new] = self._conditional(distinct[new], request)
        return lambda rows: by[rows, None] * values[places[rows]]


class ApproximateProcess(Process):
    """A sum of sine waves whose variances follow the kernel's spectrum (Riutort-Mayol and others, 2023)."""

    functions = ("gp",)
    approximate = True

    def __init__(self, given: Covariates, curve: int, scope: Scope) -> None:
        super().__init__(given, curve, scope)
        options = given.options
        count = self.points.shape[1]
        k = options.count("k", 1, most=MAX_DESIGN_COLUMNS)
        c = options.numbers("c", 1.25)
        if k**count > MAX_DESIGN_COLUMNS:
            raise LimitError(f"{given.text} is past the limit of {MAX_DESIGN_COLUMNS:,} columns. Lower k.")
        if len(c) not in (1, count) or not (np.isfinite(c) & (c > 0)).all():
            raise options.refusal("c", "one positive number, or one for each covariate")
        #: The waves vanish this far from the centre.
        reach = c * max(1.0, np.ptp(self.points - self.centre))
        self.boundary = remembered("boundary", self.key, np.full, count, reach)
        orders = np.array(list(product(range(1, k + 1), repeat=count)))[:, ::-1]
        self.frequencies = orders * np.pi / (2 * self.boundary)
        self.standardised = self._vector("zgp", "Mgp", len(self.frequencies))
        self.parameters = [self.sd, self.lscale, self.standardised]
        self.waves(self.points)

    def width(self) -> int:
        return len(self.frequencies)

    def waves(self, points: np.ndarray) -> np.ndarray:
        """Scaled points x basis functions."""
        if (np.abs(points - self.centre) > self.boundary).any():
            raise DataError(
                f"{self.covariates.text} has a point beyond the boundary of its approximation, where the curve "
                "would mirror itself. Fit it with a larger c, and raise k in step."
            )
        columns = np.full((len(points), len(self.frequencies)), 1 / np.sqrt(self.boundary.prod()))
        for x, frequencies in zip((points - self.centre + self.boundary).T, self.frequencies.T, strict=True):
            columns *= np.sin(np.outer(x, frequencies))
        return columns

    def fragment(self, build: Build) -> Fragment:
        distinct, places, by = self.locate(build.rows.frame)
        data = {
            "Mgp": len(self.frequencies),
            "Xgp": self.waves(distinct),
            "frequencies": self.frequencies,
            "info_wgp": self._information(build),
        }
        return self._fragment("approximate", data, len(distinct), places, by)

    def _information(self, build: Build) -> np.ndarray:
        """That of all the data's rows on each weight. Stan may see only one row of each covariate pattern."""
        distinct, places, by = self.locate(self.scope.rows.frame)
        on_rows = self.waves(distinct)[places[places >= 0]] * by[places >= 0, None]
        return information(on_rows, self.scope, build)

    def _relative_spreads(self, lscale: np.ndarray) -> np.ndarray:
        """Waves x points: the standard deviations of their weights over `sdgp`, from length scales x points."""
        lscale = np.broadcast_to(lscale, (self.points.shape[1], lscale.shape[1]))
        density = self.kernel.log_spectrum(self.frequencies**2 @ lscale**2, len(lscale))
        return np.sqrt(lscale.prod(axis=0)) * np.exp(density / 2)

    def _spectrum(self, draws: Draws) -> np.ndarray:
        """The standard deviations of the waves' weights, as waves x draws."""
        return draws[self.sd.names[0]] * self._relative_spreads(draws.take(self.lscale.names))

    def gaussian_blocks(self, rows: Rows) -> Sequence[GaussianBlock]:
        count = len(self.frequencies)
        if count > _MOST_SEARCHED_WAVES:
            return []
        s = self.suffix
        distinct, places, by = self.locate(rows.frame)
        design = by[:, None] * np.pad(self.waves(distinct), ((0, 1), (0, 0)))[places]
        profile = Profile(
            [self.lscale],
            lambda values: self._relative_spreads(values[self.lscale.stan]),
            f"relative_spreads{s}(lscale{s}, decay{s}, Dgp{s})" if count <= MOST_OVERLAPPING else "",
            overlapping=True,
            standardised=self.standardised,
        )
        weights = Parameter(f"wgp{s}", "vector", (f"Mgp{s}",), (count,), derived=True)
        effect = Effect(self.scope, design)
        return [GaussianBlock([effect], weights, self.sd, ("gp", s), self._without_prior, profile=profile)]

    def _without_prior(self, build: Build) -> Fragment:
        curve = self.fragment(build).find(("gp", self.suffix))
        return replace(curve, template="terms/gp_without_prior.stan.j2")

    def latents(self) -> Sequence[Latent]:
        names = self.standardised.names
        return [Latent(names, lambda draws: self._spectrum(draws)[None, None], standardised=True)]

    def bind(self, request: Request, so_far: Share) -> Share:
        weights = self._spectrum(request.draws) * request.draws.take(self.standardised.names)
        distinct, places, by = self.locate(request.rows.frame)
        waves = np.pad(self.waves(distinct), ((0, 1), (0, 0)))
        return lambda rows: (by[rows, None] * waves[places[rows]]) @ weights
