"""`ar()`, `ma()` and `arma()`: residuals that depend on those before them in a series."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from stanreg.core.errors import DataError, FormulaError
from stanreg.core.fragment import Fragment
from stanreg.core.limits import MAX_BASIS_SIZE
from stanreg.core.links import LINKS
from stanreg.core.parameter import Parameter, Section
from stanreg.design.options import Options
from stanreg.formula.algebra import Terms
from stanreg.formula.nodes import Call, Node, arguments, constant, deparse, variables
from stanreg.terms.base import Share, Term
from stanreg.terms.centring import information
from stanreg.terms.latent import Latent, independent
from stanreg.terms.offset import lone_call
from stanreg.terms.scope import Build, Request, Scope
from stanreg.terms.series import Series

STRUCTURES = Section("Correlation Structures", 40)
_SETTINGS = {"ar": ["p", "cov"], "ma": ["q", "cov"], "arma": ["p", "q", "cov"], "cosy": [], "unstr": []}


def _arguments(call: Call) -> dict[str, Node]:
    return arguments(call, ["time", "gr", *_SETTINGS[call.name]])


def _options(call: Call) -> Options:
    given = _arguments(call)
    return Options(deparse(call), {key: constant(given[key]) for key in _SETTINGS[call.name] if key in given})


def _is_serial(factors: tuple[Node, ...]) -> bool:
    return any(isinstance(factor, Call) and factor.name in _SETTINGS for factor in factors)


def has_covariance(factors: tuple[Node, ...]) -> bool:
    """Whether a term of the formula gives a series a covariance matrix."""
    return _is_serial(factors) and _options(call := lone_call(factors)).flag("cov", not _SETTINGS[call.name])


def structure_parameter(
    scope: Scope, kind: str, comment: str = "", scale: float = 1.0, **slot: Any
) -> Parameter:
    """One number of a correlation structure. It is positive; `slot` gives any default prior or upper bound."""
    names, slots = [scope.name(kind)], [scope.slot(kind, lower=0, **slot)]
    return Parameter(
        kind + scope.suffix, names=names, slots=slots, section=STRUCTURES, comment=comment, scale=scale
    )


def latent_residuals(scope: Scope) -> tuple[Parameter, Parameter]:
    """`sderr`, and `err` with a residual for each row."""
    s, count, comment = scope.suffix, len(scope.rows), "standard deviation of the latent residuals"
    errors = Parameter(
        f"err{s}", "vector", (f"Nerr{s}",), (count,), scope.elements("err", count), derived=True
    )
    return structure_parameter(scope, "sderr", comment, 0.5 * scope.spread, default=scope.scale_prior), errors


def _lagged(values: np.ndarray, weights: np.ndarray, before: np.ndarray) -> Any:
    """The weighted sum of some rows' predecessors. The last row of `values` is zero, for none."""
    return sum(weight * values[rows] for weight, rows in zip(weights, before, strict=False))


def _for_stan(before: np.ndarray) -> np.ndarray:
    return before % (before.shape[1] + 1) + 1


class Autocorrelation(Term):
    """The syntax and coefficients of all forms. As in brms, a lag counts rows, whatever the gaps in time."""

    functions: ClassVar[tuple[str, ...]] = ("ar", "ma", "arma")
    order = 90
    serial = True
    explanatory = False
    #: The size that no coefficient may pass.
    bound = np.inf

    def __init__(self, call: Call, scope: Scope) -> None:
        given, frame = _arguments(call), scope.rows.frame
        self.scope, self.options, self.orders = scope, _options(call), _SETTINGS[call.name]
        time, group = given.get("time"), given.get("gr")
        self.series = Series(deparse(call), time, group, frame, ordered=bool(self.orders))

    def _coefficients(self, kind: str, count: int) -> Parameter:
        scope = self.scope
        return Parameter(
            kind + scope.suffix,
            "vector",
            (f"K{kind}{scope.suffix}",),
            (count,),
            scope.elements(kind, count),
            [scope.slot(kind, lower=-self.bound, upper=self.bound)] * count,
            STRUCTURES,
            comment="autoregressive coefficients" if kind == "ar" else "moving-average coefficients",
            scale=0.1,  # Chains must start where the recursion does not explode.
        )

    @classmethod
    def claims(cls, factors: tuple[Node, ...]) -> bool:
        return cls is Autocorrelation and _is_serial(factors) and not has_covariance(factors)

    @classmethod
    def columns(cls, factors: tuple[Node, ...]) -> list[str]:
        given = _arguments(lone_call(factors))
        return [name for key in ("time", "gr") if key in given for name in variables(given[key])]

    @classmethod
    def learn(cls, claimed: Terms, scope: Scope, earlier: Sequence[Term]) -> Sequence[Any]:
        if not claimed.terms:
            return []
        call = lone_call(claimed.terms[0])
        repeated = len(claimed.terms) > 1 or any(isinstance(term, Autocorrelation) for term in earlier)
        if repeated or scope.nlpar or scope.dpar.name != "mu":
            raise FormulaError(
                f"{deparse(call)} belongs once in the formula of a response with one mean. "
                "For both kinds of dependence, write arma()."
            )
        return [cls.form(scope)(call, scope)]

    @classmethod
    def form(cls, scope: Scope) -> type["Autocorrelation"]:
        return Arma if scope.family.has_residuals else LatentAr

    def bind(self, request: Request, so_far: Share) -> Share:
        return self.dependence(request, so_far) if request.autocorrelation else lambda rows: np.zeros((1, 1))

    def dependence(self, request: Request, so_far: Share) -> Share:
        raise NotImplementedError


class Lagged(Autocorrelation):
    """The regression forms, in which each row adds multiples of the residuals before it."""

    def __init__(self, call: Call, scope: Scope) -> None:
        super().__init__(call, scope)
        p, q = (self.options.count(k, k in self.orders, least=0, most=MAX_BASIS_SIZE) for k in "pq")
        self.lags = max(p, q)
        self.steps, self.before = self.series.arrange(scope.rows.frame, self.lags)
        if not 0 < self.lags <= self.steps.max():
            raise DataError(
                f"{self.series.text} needs an order of at least 1, and a series longer than its order. "
                f"The longest has {self.steps.max() + 1} row(s)."
            )
        self.ar, self.ma = self._coefficients("ar", p), self._coefficients("ma", q)
        self.parameters = [one for one in (self.ar, self.ma) if one.size]


class Arma(Lagged):
    """An error is the response minus its mean and moving-average part: on the response's scale, under any link."""

    def __init__(self, call: Call, scope: Scope) -> None:
        super().__init__(call, scope)
        self.after_link = scope.dpar.link != "identity"
        if "se" in scope.additions:
            raise FormulaError(f"{deparse(call)} does not combine with se().")

    def fragment(self, build: Build) -> Fragment:
        s, (steps, before) = self.scope.suffix, self.series.arrange(build.rows.frame, self.lags)
        data: dict[str, Any] = {one.dims[0]: one.size for one in self.parameters}
        data[f"before{s}"] = _for_stan(before)
        data |= {f"by_time{s}": np.argsort(steps, kind="stable") + 1} if self.ma.size else {}
        context = {"s": s, "ar": bool(self.ar.size), "ma": bool(self.ma.size), "link": self.scope.dpar.link}
        return Fragment("terms/arma.stan.j2", context, data, self.parameters)

    def dependence(self, request: Request, so_far: Share) -> Share:
        def mean(rows: np.ndarray) -> np.ndarray:
            return LINKS[self.scope.dpar.link].inverse(so_far(rows))

        frame, response = request.rows.frame, self.scope.response
        steps, before = self.series.arrange(frame, self.lags)
        ar, ma = request.draws.take(self.ar.names), request.draws.take(self.ma.names)
        observed = all(name in frame for name in response.syntax.response_columns)
        y = response.encoded(frame) if observed else np.full(len(frame), np.nan)
        unplaced = np.where(steps < 0, np.nan, 0)[:, None]

        def residuals(rows: np.ndarray) -> np.ndarray:
            return np.nan_to_num(y[rows, None] - mean(rows)) * (rows >= 0)[:, None]

        if not self.ma.size and not np.isnan(y).any():
            # Without a recursion, no more than a chunk is ever held.
            return lambda rows: unplaced[rows] + sum(map(np.multiply, ar, map(residuals, before[:, rows])))
        errors = self._errors(request, y, mean, steps, before)
        return lambda rows: unplaced[rows] + sum(_lagged(errors, own, before[:, rows]) for own in (ar, ma))

    def _errors(
        self, request: Request, y: np.ndarray, mean: Share, steps: np.ndarray, before: np.ndarray
    ) -> np.ndarray:
        """Rows x draws, one step of all series at a time. As in brms, a missing response is simulated."""
        response = self.scope.response
        rng = np.random.default_rng([request.seed, *self.scope.suffix.encode()])
        ar, ma = request.draws.take(self.ar.names), request.draws.take(self.ma.names)
        plain = response.bind(replace(request, autocorrelation=False), {})
        errors, order = np.zeros((len(y) + 1, len(request.draws))), np.argsort(steps, kind="stable")
        for rows in np.split(order, np.searchsorted(steps[order], np.arange(steps.max(initial=0) + 1)))[1:]:
            own = y[rows, None] - mean(rows) - _lagged(errors, ma, before[:, rows])
            errors[rows] = np.nan_to_num(own)
            if (unknown := rows[np.isnan(y[rows])]).size:
                p = plain(unknown)
                noise = np.nan_to_num(response.family.sample(p, rng) - p["mu"])
                errors[unknown] = noise + _lagged(errors, ar, before[:, unknown])
        return errors


class LatentAr(Lagged):
    """brms's form for other families: each row has a normal residual, and adds those before it times `ar`."""

    hierarchical = True
    bound = 1.0

    def __init__(self, call: Call, scope: Scope) -> None:
        super().__init__(call, scope)
        if self.ma.size:
            raise FormulaError(
                f"{deparse(call)}: the {scope.family.name} family takes ma() and arma() only with cov = TRUE."
            )
        self.sd, self.errors = latent_residuals(scope)
        self.parameters = [self.ar, self.sd, self.errors]

    def latents(self) -> Sequence[Latent]:
        return [independent(self.errors.names, self.sd.names)]

    def width(self) -> int:
        return 10 * self.lags

    def fragment(self, build: Build) -> Fragment:
        s, count = self.scope.suffix, self.errors.size
        data = {
            f"Kar{s}": self.lags,
            f"Nerr{s}": count,
            f"before{s}": _for_stan(self.before),
            f"Jerr{s}": self.series.places(self.scope.rows, build.rows) + 1,
            f"info_err{s}": information(np.ones((1, count)), self.scope, build),
        }
        return Fragment("terms/ar_latent.stan.j2", {"s": s}, data, self.parameters)

    def dependence(self, request: Request, so_far: Share) -> Share:
        places, ar = self.series.places(self.scope.rows, request.rows), request.draws.take(self.ar.names)
        errors = np.pad(request.draws.take(self.errors.names), ((0, 1), (0, 0)))
        return lambda rows: errors[places[rows]] + _lagged(errors, ar, self.before[:, places[rows]])
