"""A base for a hierarchical term of one's own: independent normal effects on the columns of a design."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from stanreg.core.draws import Draws
from stanreg.core.errors import DataError, FormulaError
from stanreg.core.fragment import Fragment
from stanreg.core.parameter import Parameter, Section
from stanreg.formula.algebra import Terms
from stanreg.formula.evaluate import evaluate
from stanreg.formula.nodes import variables
from stanreg.formula.parse import parse
from stanreg.formula.stan import to_stan_vector
from stanreg.terms.base import Share, Term, spread_of
from stanreg.terms.gaussian_block import MOST_OVERLAPPING, Effect, GaussianBlock, Profile
from stanreg.terms.latent import Latent
from stanreg.terms.offset import lone_call
from stanreg.terms.scope import Build, Request, Rows, Scope

HYPERPARAMETERS = Section("Further Hyperparameters", 38)


def _check_design(design: np.ndarray, term: str) -> None:
    if design.ndim != 2 or not design.shape[1]:
        raise FormulaError(
            f"The design of {term} has the shape {design.shape}. Give it a column for each effect, and at least one."
        )
    if not np.isfinite(design).all():
        raise DataError(
            f"The design of {term} has missing or infinite values. Fill them, or drop those rows."
        )


def _for_each_effect(name: str, values: Any, count: int) -> np.ndarray:
    """An entry of a shape's data, as a number for each effect."""
    numbers = np.asarray(values, float)
    if numbers.shape not in ((), (1,), (count,)):
        raise FormulaError(
            f"{name!r} in data has the shape {numbers.shape}. Give a number for each of the design's {count} columns."
        )
    return np.broadcast_to(numbers, count)


class IndependentEffects(Term):
    """Its share is `design(rows) @ effects`, and effect k is normal around zero with the sd `sd * shape[k]`.

    A subclass is made from `(call, scope)`, gives `design`, and calls `declare` once. All else follows from that.
    """

    hierarchical = True

    def __init__(self, call: Any, scope: Scope) -> None:
        raise NotImplementedError

    def design(self, rows: Rows) -> np.ndarray:
        """Rows x effects, as an array or a data frame."""
        raise NotImplementedError

    def _matrix(self, rows: Rows) -> np.ndarray:
        """The design as an array of floats."""
        return np.asarray(self.design(rows), float)

    @classmethod
    def learn(cls, claimed: Terms, scope: Scope, earlier: Sequence[Term]) -> Sequence[Self]:
        return [cls(lone_call(factors), scope) for factors in claimed.terms]

    def declare(
        self,
        scope: Scope,
        label: str,
        shape: str = "",
        scales: Mapping[str, str] | None = None,
        data: Mapping[str, Any] | None = None,
    ) -> None:
        """Name the effects and their scales for the term's function and a `label`, such as its column.

        `shape` is arithmetic over the names in `scales` and `data`. Each scale is a positive parameter, given with
        its default prior, and each entry of `data` has a number for every effect.
        """
        kind = self.functions[0]
        self._scope = scope
        self._suffix = f"_own{scope.namer.count('independent effects')}"
        design = self._matrix(scope.rows)
        _check_design(design, f"{kind}({label})")
        count = design.shape[1]
        typical = scope.spread / spread_of(np.linalg.norm(design, axis=1)[:, None], centred=False)[0]
        self._sd = self._scale("sd", f"sd{kind}", label, scope.scale_prior, 0.5 * typical)
        self._scales = {
            name: self._scale(f"scale{k}", name, label, prior, 1.0)
            for k, (name, prior) in enumerate((scales or {}).items(), 1)
        }
        self._data = {name: _for_each_effect(name, values, count) for name, values in (data or {}).items()}
        self._shape = parse(shape) if shape else None
        s = self._suffix
        names = scope.elements(kind, count, label)
        self._effects = Parameter(f"effects{s}", "vector", (f"M{s}",), (count,), names, derived=True)
        self._standardised = Parameter(
            f"z{s}", "vector", (f"M{s}",), (count,), comment="standardised effects"
        )
        self.parameters = [self._sd, *self._scales.values(), self._standardised, self._effects]
        self._stan_shape = self._shape_in_stan()
        self._check_shape()

    def _scale(self, stan: str, class_: str, label: str, prior: str, typical: float) -> Parameter:
        scope = self._scope
        return Parameter(
            stan + self._suffix,
            names=[scope.name(class_, label)],
            slots=[scope.slot(class_, label, default=prior, lower=0)],
            section=HYPERPARAMETERS,
            labels=[f"{class_}({scope.label(label)})"],
            scale=typical,
        )

    def _data_in_stan(self) -> dict[str, str]:
        return {name: f"shape{k}{self._suffix}" for k, name in enumerate(self._data, 1)}

    def _shape_in_stan(self) -> str:
        if self._shape is None:
            return ""
        names = self._data_in_stan() | {name: parameter.stan for name, parameter in self._scales.items()}
        try:
            code = to_stan_vector(self._shape, names.__getitem__, set(self._data))
        except KeyError as error:
            raise FormulaError(
                f"The shape names {error}, which is in neither scales nor data. Add it to one."
            ) from None
        if not code:
            raise FormulaError(
                "The shape must read a vector in data, and hold no comparison. Put those in data."
            )
        return code

    def _check_shape(self) -> None:
        """Refuse a scale that the shape does not read, and a shape that is not finite where every scale is one."""
        read = () if self._shape is None else variables(self._shape)
        for name in self._scales:
            if name not in read:
                raise FormulaError(
                    f"The shape does not read the scale {name!r}. Use it there, or leave it out."
                )
        with np.errstate(all="ignore"):
            shapes = self._shapes({parameter.stan: np.ones(1) for parameter in self._scales.values()})
        undefined = np.flatnonzero(~np.isfinite(shapes))
        if undefined.size:
            raise FormulaError(
                f"The shape is not finite for effect {undefined[0] + 1}, as where zero has a negative power. "
                "Change the shape or its data."
            )

    def _shapes(self, scales: Mapping[str, np.ndarray]) -> np.ndarray:
        """Effects x points, from the scales' values by their names in Stan."""
        if self._shape is None:
            return np.ones((1, 1))
        values = {name: column[:, None] for name, column in self._data.items()}
        values |= {name: scales[parameter.stan] for name, parameter in self._scales.items()}
        return evaluate(self._shape, values.__getitem__)

    def gaussian_blocks(self, rows: Rows) -> Sequence[GaussianBlock]:
        profile = None
        if self._shape is not None:
            overlapping = self._effects.size <= MOST_OVERLAPPING
            profile = Profile(list(self._scales.values()), self._shapes, self._stan_shape, overlapping)
        block = GaussianBlock(
            [Effect(self._scope, self._matrix(rows))],
            self._effects,
            self._sd,
            self._suffix,
            self._without_prior,
            profile=profile,
            replaces=[self._standardised],
        )
        return [block]

    def fragment(self, build: Build) -> Fragment:
        s = self._suffix
        shape_data = {stan: self._data[name] for name, stan in self._data_in_stan().items()}
        context = {"s": s, "shape": self._stan_shape, "shape_data": list(shape_data), "with_prior": True}
        data = {f"M{s}": self._effects.size, f"Z{s}": self._matrix(build.rows), **shape_data}
        return Fragment("terms/independent_effects.stan.j2", context, data, self.parameters, key=s)

    def _without_prior(self, build: Build) -> Fragment:
        textbook = self.fragment(build)
        parameters = [parameter for parameter in self.parameters if parameter is not self._standardised]
        return replace(textbook, context={**textbook.context, "with_prior": False}, parameters=parameters)

    def latents(self) -> Sequence[Latent]:
        def root(draws: Draws) -> np.ndarray:
            scales = {parameter.stan: draws.take(parameter.names) for parameter in self._scales.values()}
            return (self._shapes(scales) * draws.take(self._sd.names))[None, None]

        return [Latent(self._effects.names, root)]

    def width(self) -> int:
        return self._effects.size

    def bind(self, request: Request, so_far: Share) -> Share:
        design = self._matrix(request.rows)
        effects = request.draws.take(self._effects.names)
        return lambda rows: design[rows] @ effects
