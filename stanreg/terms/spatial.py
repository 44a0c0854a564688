"""`car(W, gr = area)`: effects of areas that resemble those of their neighbours on a map."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.core.errors import DataError, FormulaError, LimitError, listing, warn
from stanreg.core.fragment import Fragment
from stanreg.core.learned import remembered
from stanreg.core.limits import MAX_SPECTRAL_AREAS
from stanreg.core.parameter import Parameter
from stanreg.design.levels import MISSING, Levels
from stanreg.design.neighbours import Neighbours
from stanreg.design.options import Options
from stanreg.design.variable import Variable
from stanreg.formula.algebra import Terms
from stanreg.formula.nodes import Call, Node, arguments, constant, deparse, variables
from stanreg.terms.autocorrelation import structure_parameter
from stanreg.terms.base import Share, Term
from stanreg.terms.gaussian_block import Effect, GaussianBlock, Profile, is_small_enough_for_dense
from stanreg.terms.known_covariance import LabelledMatrix
from stanreg.terms.latent import Latent
from stanreg.terms.offset import lone_call
from stanreg.terms.scope import Build, Request, Rows, Scope

_TYPES = ("escar", "esicar", "icar", "bym2")
#: The parameter that says how spatial a field is: its class, its default prior and a typical value.
_STRENGTHS = {"escar": ("car", "", 0.9), "bym2": ("rhocar", "beta(1, 1)", 0.6)}


def _arguments(call: Call) -> dict[str, Node]:
    given = arguments(call, ["M", "gr", "type"], required=1)
    if "gr" not in given or not variables(given["gr"]):
        raise FormulaError(
            f"{deparse(call)} needs the column that names each row's area, as in car(W, gr = area)."
        )
    return given


class Car(Term):
    """`icar` and `esicar` are one model, whose effects sum to zero within each part of the map."""

    functions = ("car",)
    order = 48
    hierarchical = True
    explanatory = False

    def __init__(self, call: Call, scope: Scope) -> None:
        given, frame = _arguments(call), scope.rows.frame
        self.scope, self.text, s = scope, deparse(call), scope.suffix
        options = Options(self.text, {"type": constant(given["type"])} if "type" in given else {})
        self.type = options.choice("type", _TYPES)
        self.group = Variable.learn(given["gr"], frame)
        observed = remembered("areas", self.group.label, Levels.learn, self.group.series(frame))
        matrix = LabelledMatrix(given["M"], scope.data2, self.group.label, observed.labels)
        # An area without rows still joins its neighbours, and they tell of its effect.
        unobserved = remembered("areas without rows", self.text, lambda: matrix.unfitted)
        self.areas = Levels((*observed.labels, *unobserved.labels))
        self.map = self._read_map(matrix)
        if self.type == "escar" and len(self.map) > MAX_SPECTRAL_AREAS:
            raise LimitError(
                f'{self.text} has {len(self.map):,} areas; the limit for "escar" is {MAX_SPECTRAL_AREAS:,}. '
                'Use type = "bym2" or "icar".'
            )
        comment = "scale of the areas' effects"
        self.sd = structure_parameter(scope, "sdcar", comment, 0.5 * scope.spread, default=scope.scale_prior)
        self.strength = None
        if self.type in _STRENGTHS:
            kind, default, _ = _STRENGTHS[self.type]
            self.strength = structure_parameter(scope, kind, "how spatial they are", default=default, upper=1)
        count = len(self.map)
        names = scope.elements("rcar", count)
        self.field = Parameter(f"rcar{s}", "vector", (f"Nloc{s}",), (count,), names, derived=True)
        self.parameters = [*filter(None, [self.strength]), self.sd, self.field]

    def _read_map(self, matrix: LabelledMatrix) -> Neighbours:
        values = matrix.among(matrix.places(self.areas.labels))
        name = f"data2[{matrix.key!r}]"
        if (values < 0).any() or values.diagonal().any() or not values.any():
            raise DataError(
                f"{name} must hold 1 for each pair of neighbours, and 0 elsewhere and on its diagonal."
            )
        if ((values != 0) & (values != 1)).any():
            warn(f"{name} holds weights. As in brms, {self.text} reads every one that is not 0 as 1.")
        found = Neighbours(values > 0)
        if found.islands.any():
            islands = listing(self.areas.labels[k] for k in np.flatnonzero(found.islands))
            warn(
                f"In {name}, some areas have no neighbours: {islands}. Each gets an independent effect of scale sdcar."
            )
        if self.type != "escar" and (found.sizes > 1).sum() > 1:
            firsts = np.unique(found.parts, return_index=True)[1][found.sizes > 1]
            warn(
                f"{name} falls into unconnected parts, those of {listing(self.areas.labels[k] for k in firsts)}. "
                "The spatial effects sum to zero within each, so add a factor if the parts differ in level."
            )
        return found

    @classmethod
    def columns(cls, factors: tuple[Node, ...]) -> list[str]:
        return list(variables(_arguments(lone_call(factors))["gr"]))

    @classmethod
    def learn(cls, claimed: Terms, scope: Scope, earlier: Sequence[Term]) -> Sequence[Self]:
        if len(claimed.terms) > 1:
            raise FormulaError("A formula takes one car() term. Keep one.")
        return [cls(lone_call(factors), scope) for factors in claimed.terms]

    def width(self) -> int:
        return 1 + 10 * len(self.map) // len(self.scope.rows)

    def places(self, frame: pd.DataFrame) -> np.ndarray:
        """Each row's area, or `MISSING`. An area that is not on the map is refused."""
        return self.group.values(frame, labels=True).codes(self.areas, self.group.label)

    @cached_property
    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """Eigenvalues, and the axes along which the field is independent."""
        if self.type == "escar":
            return self.map.proper_spectrum()
        variances, axes = self.map.intrinsic_spectrum()
        return variances / self.map.typical_variances if self.type == "bym2" else variances, axes

    def spreads(self, strength: Any = None) -> np.ndarray:
        """Axes x draws of standard deviations, in units of `sdcar`; by default at a typical strength."""
        values = self.spectrum[0][:, None]
        if self.strength is None:
            return np.sqrt(values)
        strength = _STRENGTHS[self.type][2] if strength is None else strength
        return (
            (1 - strength * values) ** -0.5 if self.type == "escar" else np.sqrt(1 + strength * (values - 1))
        )

    def latents(self) -> Sequence[Latent]:
        def root(draws: Draws) -> np.ndarray:
            spreads = self.spreads(draws[self.strength.names[0]] if self.strength else None)
            return (spreads * draws[self.sd.names[0]])[None, None]

        small = len(self.map) <= MAX_SPECTRAL_AREAS
        return [Latent(self.field.names, root, basis=self.spectrum[1])] if small else []

    def gaussian_blocks(self, rows: Rows) -> Sequence[GaussianBlock]:
        if not is_small_enough_for_dense(len(self.map), len(rows)):
            return []
        return [SpectralField(self).block(rows)]

    def fragment(self, build: Build, spectral: Mapping[str, Any] | None = None) -> Fragment:
        """With the data of a `SpectralField`, the field is made from its coefficients and has no prior here."""
        s = self.scope.suffix
        data: dict[str, Any] = {"Nloc": len(self.map), "Jloc": self.places(build.rows.frame) + 1}
        if spectral is None:
            first, second = self.map.edges + 1
            data |= {"Nedges": len(first), "edges1": first, "edges2": second} | self._sparse_prior()
        data = {name + s: value for name, value in data.items()} | dict(spectral or {})
        context = {"s": s, "text": self.text, "type": self.type, "spectral": spectral is not None}
        return Fragment("terms/car.stan.j2", context, data, self.parameters, key=("car", s))

    def _sparse_prior(self) -> dict[str, Any]:
        graph = self.map
        if self.type == "escar":
            return {"degrees": graph.degrees, "eigenvalues": self.spectrum[0]}
        return {
            "Nparts": len(graph.sizes),
            "parts": graph.parts + 1,
            "by_part": np.argsort(graph.parts, kind="stable") + 1,
            "part_starts": np.cumsum([1, *graph.sizes]),
            "joined": ~graph.islands / np.sqrt(graph.sizes[graph.parts]),
            "part_weights": 1 / np.sqrt(np.repeat(graph.sizes, graph.sizes)),
        } | ({"car_units": graph.typical_variances**-0.5} if self.type == "bym2" else {})

    def bind(self, request: Request, so_far: Share) -> Share:
        if not request.spatial:
            return lambda rows: np.zeros((1, 1))
        places, field = self.places(request.rows.frame), request.draws.take(self.field.names)
        return lambda rows: np.where(places[rows, None] == MISSING, np.nan, field[places[rows]])


class SpectralField:
    """The field as `axes @ coefficients`, whose prior at a typical strength is normal(0, sdcar)."""

    def __init__(self, term: Car) -> None:
        self._term = term
        s = term.scope.suffix
        self._typical_spreads = term.spreads()[:, 0]
        self._axes = (term.spectrum[1] * self._typical_spreads)[:, self._typical_spreads > 0]
        self._coefficients = Parameter(
            f"wcar{s}", "vector", (f"Mcar{s}",), self._axes.shape[1:], derived=True
        )
        self._data: dict[str, Any] = {f"Mcar{s}": self._coefficients.size, f"Bcar{s}": self._axes}
        self._profile = self._profile_in(term.strength) if term.strength else None

    def _profile_in(self, strength: Parameter) -> Profile:
        """The precisions of a proper field are linear in its strength, as are the variances of a `bym2` one."""
        s = self._term.scope.suffix
        eigenvalues = self._term.spectrum[0]
        line = f"(level_car{s} + {strength.stan} * slope_car{s})"
        if self._term.type == "escar":
            level = self._typical_spreads**2
            slope = -level * eigenvalues
            stan = f"inv_sqrt{line}"
        else:
            level = self._typical_spreads**-2
            slope = level * (eigenvalues - 1)
            stan = f"sqrt{line}"
        self._data |= {f"level_car{s}": level, f"slope_car{s}": slope}

        def multipliers(values: Mapping[str, np.ndarray]) -> np.ndarray:
            return self._term.spreads(values[strength.stan]) / self._typical_spreads[:, None]

        return Profile([strength], multipliers, stan)

    def block(self, rows: Rows) -> GaussianBlock:
        term = self._term
        effect = Effect(term.scope, self._axes[term.places(rows.frame)])
        key = "car", term.scope.suffix
        return GaussianBlock(
            [effect], self._coefficients, term.sd, key, self._fragment, profile=self._profile
        )

    def _fragment(self, build: Build) -> Fragment:
        return self._term.fragment(build, self._data)
