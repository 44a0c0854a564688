"""`ar()`, `ma()` and `arma()`: residuals that depend on those before them in a series."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from stanreg.core.errors import DataError, FormulaError
from stanreg.core.fragment import Fragment
from stanreg.core.limits import MAX_BASIS_SIZE
from stanreg.core.links import LINKS
from stanreg.core.parameter import Parameter, Section
from stanreg.design.options import Options
from stanreg.families.values import Values
from stanreg.formula.algebra import Terms
from stanreg.formula.nodes import Call, Node, arguments, constant, deparse, variables
from stanreg.terms.base import Share, Term
from stanreg.terms.centring import information
from stanreg.terms.continuation import Continuation, observed_responses
from stanreg.terms.gaussian_block import Curve
from stanreg.terms.latent import Latent, independent
from stanreg.terms.offset import lone_call
from stanreg.terms.scope import Build, Request, Rows, Scope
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
    names = [scope.name(kind)]
    slots = [scope.slot(kind, lower=0, **slot)]
    return Parameter(
        kind + scope.suffix, names=names, slots=slots, section=STRUCTURES, comment=comment, scale=scale
    )


def latent_residuals(scope: Scope) -> tuple[Parameter, Parameter]:
    """`sderr`, and `err` with a residual for each row."""
    s = scope.suffix
    count = len(scope.rows)
    comment = "standard deviation of the latent residuals"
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
        given = _arguments(call)
        frame = scope.rows.frame
        self.scope = scope
        self.options = _options(call)
        self.orders = _SETTINGS[call.name]
        time = given.get("time")
        group = given.get("gr")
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

    def _plain(self, request: Request) -> Callable[[np.ndarray], Values]:
        """The family's parameters on the request's rows, without any dependence."""
        return self.scope.response.bind(replace(request, autocorrelation=False), {})

    def _on_fitted_rows(self, request: Request) -> Request:
        """The same request, about the rows that the model was fitted to."""
        return replace(request, rows=self.scope.rows, original=True, grouping_frame=None, true_values=False)

    def _future_noise(self, request: Request, labels: tuple[Any, ...], steps: int) -> np.ndarray:
        """Steps x draws of standard normals for one series, whatever other series are asked for."""
        rng = request.generator(f"series{self.scope.suffix}\0{labels}")
        return rng.standard_normal((steps, len(request.draws)))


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
        self.ar = self._coefficients("ar", p)
        self.ma = self._coefficients("ma", q)
        self.parameters = [one for one in (self.ar, self.ma) if one.size]


class Arma(Lagged):
    """An error is the response minus its mean and moving-average part: on the response's scale, under any link."""

    def __init__(self, call: Call, scope: Scope) -> None:
        super().__init__(call, scope)
        self.after_link = scope.dpar.link != "identity"
        if "se" in scope.additions:
            raise FormulaError(f"{deparse(call)} does not combine with se().")

    def curved_share(self, rows: Rows) -> Curve | None:
        """A moving average has none, since it depends on all earlier rows."""
        if self.ma.size or self.after_link or self.scope.response.nlpars:
            return None
        before = self.series.arrange(rows.frame, self.lags)[1]
        y = observed_responses(self.scope, rows.frame)
        data: dict[str, np.ndarray] = {}
        earlier = {}
        for lag, places in enumerate(before):
            present = places >= 0
            # A row without a predecessor reads itself, so that it stays within its own levels.
            earlier[f"mean {lag}"] = np.where(present, places, np.arange(len(places)))
            data |= {f"y {lag}": y[places], f"present {lag}": present}

        def share(values: Mapping[str, np.ndarray]) -> np.ndarray:
            total: Any = 0.0
            for lag, coefficient in enumerate(values[self.ar.stan]):
                residuals = values[f"y {lag}"] - values[f"mean {lag}"]
                total = total + coefficient * values[f"present {lag}"] * residuals
            return total

        return Curve(share, data, [self.ar], earlier)

    def fragment(self, build: Build) -> Fragment:
        s = self.scope.suffix
        steps, before = self.series.arrange(build.rows.frame, self.lags)
        data: dict[str, Any] = {one.dims[0]: one.size for one in self.parameters}
        data[f"before{s}"] = _for_stan(before)
        data |= {f"by_time{s}": np.argsort(steps, kind="stable") + 1} if self.ma.size else {}
        context = {"s": s, "ar": bool(self.ar.size), "ma": bool(self.ma.size), "link": self.scope.dpar.link}
        return Fragment("terms/arma.stan.j2", context, data, self.parameters)

    def dependence(self, request: Request, so_far: Share) -> Share:
        def mean(rows: np.ndarray) -> np.ndarray:
            return LINKS[self.scope.dpar.link].inverse(so_far(rows))

        steps, before = self.series.arrange(request.rows.frame, self.lags)
        y = observed_responses(self.scope, request.rows.frame)
        unplaced = np.where(steps < 0, np.nan, 0)[:, None]
        future = Continuation(self.series, self.scope, request)
        if self.ma.size or future or np.isnan(y).any():
            carried, _ = self._recursion(request, future)
            return lambda rows: unplaced[rows] + carried[rows]

        def residuals(rows: np.ndarray) -> np.ndarray:
            return np.nan_to_num(y[rows, None] - mean(rows)) * (rows >= 0)[:, None]

        # Without a recursion, no more than a chunk is ever held.
        ar = request.draws.take(self.ar.names)
        return lambda rows: unplaced[rows] + sum(map(np.multiply, ar, map(residuals, before[:, rows])))

    def simulated_noise(self, request: Request) -> np.ndarray | None:
        """Rows x draws: the noise of each missing response, which later rows build on. NaN for the other rows."""
        if not np.isnan(observed_responses(self.scope, request.rows.frame)).any():
            return None
        return self._recursion(request, Continuation(self.series, self.scope, request))[1]

    def _recursion(self, request: Request, future: Continuation) -> tuple[np.ndarray, np.ndarray]:
        """Rows x draws, twice: what each row carries over from earlier errors, and any simulated noise."""
        count = len(request.rows)
        carried = np.zeros((count, len(request.draws)))
        noise = np.full(carried.shape, np.nan)
        recursion = _Recursion(self, request, self._plain(request), carried, noise)

        steps = self.series.arrange(request.rows.frame, 0)[0]
        standing_alone = np.flatnonzero((steps >= 0) & (future.ahead == 0))
        series = self.series.codes(request.rows.frame)
        distinct, series = np.unique(series[standing_alone], return_inverse=True)
        recursion.run(standing_alone, series, steps[standing_alone], self._no_errors(len(distinct), request))
        if future:
            rows, series, steps = _side_by_side(future.futures)
            recursion.run(rows, series, future.ahead[rows] - 1, self._last_errors(request, future))
        return carried, noise

    def _no_errors(self, series: int, request: Request) -> np.ndarray:
        return np.zeros((self.lags, series, len(request.draws)))

    def _last_errors(self, request: Request, future: Continuation) -> np.ndarray:
        """Lags x series x draws: the errors at the end of each fitted history, the latest first."""
        # Only a moving average remembers more than its order.
        histories = [rows if self.ma.size else rows[-self.lags :] for rows in future.histories]
        fitted = self._on_fitted_rows(request)
        recent = self._no_errors(len(histories), request)
        _Recursion(self, fitted, self._plain(fitted)).run(*_side_by_side(histories), recent)
        return recent


def _side_by_side(series: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows of several series in one array, with the number of each one's series and its step there."""
    lengths = [len(rows) for rows in series]
    steps = np.concatenate([np.arange(length) for length in lengths])
    return np.concatenate(series), np.repeat(np.arange(len(series)), lengths), steps


class _Recursion:
    """The errors of `Arma`, one step of all series at a time. As in brms, a missing response is simulated."""

    def __init__(
        self, term: Arma, request: Request, plain: Callable[[np.ndarray], Values],
        carried: np.ndarray | None = None, noise: np.ndarray | None = None,
    ) -> None:  # fmt: skip
        """`carried` and `noise` are arrays of rows x draws to fill in."""
        self.plain = plain
        self.carried = carried
        self.noise = noise
        self.family = term.scope.response.family
        self.y = observed_responses(term.scope, request.rows.frame)
        self.ar = request.draws.take(term.ar.names)
        self.ma = request.draws.take(term.ma.names)
        self.rng = request.generator(f"errors{term.scope.suffix}")

    def run(self, rows: np.ndarray, series: np.ndarray, steps: np.ndarray, recent: np.ndarray) -> None:
        """Pass through the rows. `recent`, of lags x series x draws, holds the latest errors before and after."""
        order = np.argsort(steps, kind="stable")
        reached = np.zeros(recent.shape[1], int)
        for at in np.split(order, np.flatnonzero(np.diff(steps[order])) + 1) if len(rows) else ():
            step = steps[at[0]]
            p = self.plain(rows[at])
            # A step that no row stands for has an unknown response, with the noise of the row after it.
            while len(waiting := np.flatnonzero(reached[series[at]] < step)):
                self._advance(p.take(waiting), np.full(len(waiting), np.nan), series[at[waiting]], recent)
                reached[series[at[waiting]]] += 1
            carried, noise = self._advance(p, self.y[rows[at]], series[at], recent)
            reached[series[at]] += 1
            if self.carried is not None and self.noise is not None:
                self.carried[rows[at]] = carried
                self.noise[rows[at]] = noise

    def _advance(
        self, p: Values, y: np.ndarray, series: np.ndarray, recent: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Add one error to each of these series. Returns what their rows carry over, and any simulated noise."""
        earlier = recent[:, series]
        autoregression = np.einsum("kd,knd->nd", self.ar, earlier[: len(self.ar)])
        moving_average = np.einsum("kd,knd->nd", self.ma, earlier[: len(self.ma)])
        errors = np.nan_to_num(y[:, None] - p["mu"] - moving_average)
        noise = np.full(errors.shape, np.nan)
        if len(unknown := np.flatnonzero(np.isnan(y))):
            simulated = p.take(unknown)
            noise[unknown] = np.nan_to_num(self.family.sample(simulated, self.rng) - simulated["mu"])
            errors[unknown] = noise[unknown] + autoregression[unknown]
        recent[1:, series] = earlier[:-1]
        recent[0, series] = errors
        return autoregression + moving_average, noise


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
        s = self.scope.suffix
        count = self.errors.size
        data = {
            f"Kar{s}": self.lags,
            f"Nerr{s}": count,
            f"before{s}": _for_stan(self.before),
            f"Jerr{s}": self.series.places(self.scope.rows, build.rows) + 1,
            f"info_err{s}": information(np.ones((1, count)), self.scope, build),
        }
        return Fragment("terms/ar_latent.stan.j2", {"s": s}, data, self.parameters)

    def dependence(self, request: Request, so_far: Share) -> Share:
        future = Continuation(self.series, self.scope, request, latent=True)
        places = self.series.places(self.scope.rows, request.rows, future.ahead > 0)
        ar = request.draws.take(self.ar.names)
        errors = np.pad(request.draws.take(self.errors.names), ((0, 1), (0, 0)))

        def fitted(rows: np.ndarray) -> np.ndarray:
            return errors[places[rows]] + _lagged(errors, ar, self.before[:, places[rows]])

        if not future:
            return fitted
        shares = fitted(np.arange(len(places)))
        for labels, history, rows in zip(future.labels, future.histories, future.futures, strict=True):
            ahead = future.ahead[rows]
            new_errors = request.draws[self.sd.names[0]] * self._future_noise(request, labels, ahead[-1])
            last_rows = np.concatenate([np.full(self.lags, -1), history])[-self.lags :]
            path = np.vstack([errors[last_rows], new_errors])
            at = self.lags + ahead - 1
            shares[rows] = path[at] + _lagged(path, ar, at - np.arange(1, self.lags + 1)[:, None])
        return lambda rows: shares[rows]
