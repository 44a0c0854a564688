"""`ar()`, `ma()` and `arma()`: residuals that depend on those before them in a series."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, FormulaError
from stanreg.core.fragment import Fragment
from stanreg.core.limits import MAX_BASIS_SIZE
from stanreg.core.parameter import Parameter, Section
from stanreg.design.options import Options
from stanreg.design.table import row_label
from stanreg.formula.algebra import Terms
from stanreg.formula.nodes import Call, Node, arguments, constant, deparse, variables
from stanreg.terms.base import Share, Term
from stanreg.terms.centring import information
from stanreg.terms.latent import Latent, independent
from stanreg.terms.offset import lone_call
from stanreg.terms.scope import Build, Request, Rows, Scope
from stanreg.terms.series import Series

STRUCTURES = Section("Correlation Structures", 40)
_ORDERS = {"ar": ["p"], "ma": ["q"], "arma": ["p", "q"]}


def _arguments(call: Call) -> dict[str, Node]:
    return arguments(call, ["time", "gr", *_ORDERS[call.name], "cov"])


def _lagged(values: np.ndarray, weights: np.ndarray, before: np.ndarray) -> Any:
    """The weighted sum of some rows' predecessors. The last row of `values` is zero, for none."""
    return sum(weight * values[rows] for weight, rows in zip(weights, before, strict=False))


def _for_stan(before: np.ndarray) -> np.ndarray:
    return before % (before.shape[1] + 1) + 1


class Autocorrelation(Term):
    """The syntax and coefficients of both forms. As in brms, a lag counts rows, whatever the gaps in time."""

    functions = ("ar", "ma", "arma")
    order = 90
    serial = True
    explanatory = False
    #: The size that no coefficient may pass.
    bound = np.inf

    def __init__(self, call: Call, scope: Scope) -> None:
        given, text = _arguments(call), deparse(call)
        self.scope = scope
        self.series = Series(text, given.pop("time", None), given.pop("gr", None), scope.rows.frame)
        options = Options(text, {name: constant(node) for name, node in given.items()})
        if options.flag("cov", False):
            raise FormulaError(
                f"In {text}, cov = TRUE is not supported. Leave it out for the regression form."
            )
        p, q = (options.count(k, k in _ORDERS[call.name], least=0, most=MAX_BASIS_SIZE) for k in "pq")
        self.lags = max(p, q)
        self.steps, self.before = self.series.arrange(scope.rows.frame, self.lags)
        if not 0 < self.lags <= self.steps.max():
            raise DataError(
                f"{text} needs an order of at least 1, and a series longer than its order. "
                f"The longest has {self.steps.max() + 1} row(s)."
            )
        self.ar, self.ma = self._coefficients("ar", p), self._coefficients("ma", q)
        self.parameters = [one for one in (self.ar, self.ma) if one.size]

    def _coefficients(self, kind: str, count: int) -> Parameter:
        scope, stem = self.scope, self.scope.name(kind)
        return Parameter(
            kind + scope.suffix,
            "vector",
            (f"K{kind}{scope.suffix}",),
            (count,),
            [f"{stem}[{k + 1}]" for k in range(count)],
            [scope.slot(kind, lower=-self.bound, upper=self.bound)] * count,
            STRUCTURES,
            comment="autoregressive coefficients" if kind == "ar" else "moving-average coefficients",
            scale=0.1,  # Chains must start where the recursion does not explode.
        )

    @classmethod
    def claims(cls, factors: tuple[Node, ...]) -> bool:
        return cls is Autocorrelation and super().claims(factors)

    @classmethod
    def columns(cls, factors: tuple[Node, ...]) -> list[str]:
        given = _arguments(lone_call(factors))
        return [name for key in ("time", "gr") if key in given for name in variables(given[key])]

    @classmethod
    def learn(cls, claimed: Terms, scope: Scope, earlier: Sequence[Term]) -> Sequence[Any]:
        if not claimed.terms:
            return []
        call = lone_call(claimed.terms[0])
        if len(claimed.terms) > 1 or scope.nlpar or scope.dpar.name != "mu":
            raise FormulaError(
                f"{deparse(call)} belongs once in the formula of a response with one mean. "
                "For both kinds of dependence, write arma()."
            )
        return [(Arma if scope.family.has_residuals else LatentAr)(call, scope)]

    def bind(self, request: Request, so_far: Share) -> Share:
        return self.dependence(request, so_far) if request.autocorrelation else lambda rows: np.zeros((1, 1))

    def dependence(self, request: Request, so_far: Share) -> Share:
        raise NotImplementedError


class Arma(Autocorrelation):
    """An error is the response minus the predictor and its moving-average part."""

    def __init__(self, call: Call, scope: Scope) -> None:
        super().__init__(call, scope)
        if scope.dpar.link != "identity" or "se" in scope.additions:
            raise FormulaError(f"{deparse(call)} needs the identity link, and does not combine with se().")

    def fragment(self, build: Build) -> Fragment:
        s, (steps, before) = self.scope.suffix, self.series.arrange(build.rows.frame, self.lags)
        data: dict[str, Any] = {one.dims[0]: one.size for one in self.parameters}
        data[f"before{s}"] = _for_stan(before)
        data |= {f"by_time{s}": np.argsort(steps, kind="stable") + 1} if self.ma.size else {}
        context = {"s": s, "ar": bool(self.ar.size), "ma": bool(self.ma.size)}
        return Fragment("terms/arma.stan.j2", context, data, self.parameters)

    def dependence(self, request: Request, so_far: Share) -> Share:
        frame, response = request.rows.frame, self.scope.response
        steps, before = self.series.arrange(frame, self.lags)
        ar, ma = request.draws.take(self.ar.names), request.draws.take(self.ma.names)
        observed = all(name in frame for name in response.syntax.response_columns)
        y = response.encoded(frame) if observed else np.full(len(frame), np.nan)
        unplaced = np.where(steps < 0, np.nan, 0)[:, None]

        def residuals(rows: np.ndarray) -> np.ndarray:
            return np.nan_to_num(y[rows, None] - so_far(rows)) * (rows >= 0)[:, None]

        if not self.ma.size and not np.isnan(y).any():
            # Without a recursion, no more than a chunk is ever held.
            return lambda rows: unplaced[rows] + sum(map(np.multiply, ar, map(residuals, before[:, rows])))
        errors = self._errors(request, y, so_far, steps, before)
        return lambda rows: unplaced[rows] + sum(_lagged(errors, own, before[:, rows]) for own in (ar, ma))

    def _errors(
        self, request: Request, y: np.ndarray, so_far: Share, steps: np.ndarray, before: np.ndarray
    ) -> np.ndarray:
        """Rows x draws, one step of all series at a time. As in brms, a missing response is simulated."""
        response, rng = (
            self.scope.response,
            np.random.default_rng([request.seed, *self.scope.suffix.encode()]),
        )
        ar, ma = request.draws.take(self.ar.names), request.draws.take(self.ma.names)
        plain = response.bind(replace(request, autocorrelation=False), {})
        errors, order = np.zeros((len(y) + 1, len(request.draws))), np.argsort(steps, kind="stable")
        for rows in np.split(order, np.searchsorted(steps[order], np.arange(steps.max(initial=0) + 1)))[1:]:
            own = y[rows, None] - so_far(rows) - _lagged(errors, ma, before[:, rows])
            errors[rows] = np.nan_to_num(own)
            if (unknown := rows[np.isnan(y[rows])]).size:
                p = plain(unknown)
                noise = np.nan_to_num(response.family.sample(p, rng) - p["mu"])
                errors[unknown] = noise + _lagged(errors, ar, before[:, unknown])
        return errors


class LatentAr(Autocorrelation):
    """brms's form for other families: each row has a normal residual, and adds those before it times `ar`."""

    hierarchical = True
    bound = 1.0

    def __init__(self, call: Call, scope: Scope) -> None:
        super().__init__(call, scope)
        if self.ma.size:
            raise FormulaError(f"{deparse(call)}: the {scope.family.name} family takes only ar().")
        s, stem, count = scope.suffix, scope.name("err"), len(scope.rows)
        self.sd = Parameter(
            f"sderr{s}",
            names=[scope.name("sderr")],
            slots=[scope.slot("sderr", default=scope.scale_prior, lower=0)],
            section=STRUCTURES,
            comment="standard deviation of the latent residuals",
            scale=0.5 * scope.spread,
        )
        names = [f"{stem}[{k + 1}]" for k in range(count)]
        self.errors = Parameter(f"err{s}", "vector", (f"Nerr{s}",), (count,), names, derived=True)
        self.parameters = [self.ar, self.sd, self.errors]

    def latents(self) -> Sequence[Latent]:
        return [independent(self.errors.names, self.sd.names)]

    def width(self) -> int:
        return 10 * self.lags

    def _places(self, rows: Rows) -> np.ndarray:
        """Each row's place among the model's own."""
        if rows is self.scope.rows:
            return np.arange(len(rows))
        own, asked = (
            pd.MultiIndex.from_frame(self.series.keys(one.frame)) for one in (self.scope.rows, rows)
        )
        places = own.get_indexer(asked) if self.series.time else np.full(len(rows), -1)
        if (places < 0).any():
            raise DataError(
                f"{self.series.text} has latent residuals only at the times and groups that it was fitted to, "
                f"which row {row_label(rows.frame.index, places < 0)} is not among. Pass incl_autocor=False."
            )
        return places

    def fragment(self, build: Build) -> Fragment:
        s, count = self.scope.suffix, self.errors.size
        data = {
            f"Kar{s}": self.lags,
            f"Nerr{s}": count,
            f"before{s}": _for_stan(self.before),
            f"Jerr{s}": self._places(build.rows) + 1,
            f"info_err{s}": information(np.ones((1, count)), self.scope, build),
        }
        return Fragment("terms/ar_latent.stan.j2", {"s": s}, data, self.parameters)

    def dependence(self, request: Request, so_far: Share) -> Share:
        places, ar = self._places(request.rows), request.draws.take(self.ar.names)
        errors = np.pad(request.draws.take(self.errors.names), ((0, 1), (0, 0)))
        return lambda rows: errors[places[rows]] + _lagged(errors, ar, self.before[:, places[rows]])
