"""`cosy()`, `unstr()` and `arma(cov = TRUE)`: the residuals of a series have a covariance matrix."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.core.errors import DataError, FormulaError, LimitError
from stanreg.core.fragment import Fragment
from stanreg.core.learned import remembered
from stanreg.core.limits import MAX_BASIS_SIZE, MAX_SERIES_COVARIANCE, MAX_UNSTRUCTURED_TIMES
from stanreg.core.parameter import Parameter
from stanreg.design.levels import MISSING, Levels
from stanreg.families.values import AFTER_LINK, Values
from stanreg.formula.nodes import Call, Node
from stanreg.terms.autocorrelation import (
    STRUCTURES,
    Autocorrelation,
    has_covariance,
    latent_residuals,
    structure_parameter,
)
from stanreg.terms.base import Share
from stanreg.terms.continuation import Continuation, observed_responses
from stanreg.terms.group_block import correlation, correlation_matrices, correlation_roots
from stanreg.terms.latent import Latent
from stanreg.terms.scope import Build, Request, Scope

#: Numbers in the Cholesky factors that are held at once.
_CELLS = 4_000_000


def _patterns(series: np.ndarray, times: np.ndarray) -> dict[tuple[int, ...], np.ndarray]:
    """For each set of times that occurs, the rows of the series that have it, as series x times."""
    order, found = np.lexsort([times, series]), dict[tuple[int, ...], list[np.ndarray]]()
    for rows in np.split(order, np.flatnonzero(np.diff(series[order])) + 1):
        found.setdefault(tuple(times[rows].astype(int).tolist()), []).append(rows)
    return {pattern: np.array(rows) for pattern, rows in found.items()}


def _given_history(p: Values) -> Values:
    """The parameters of the normal or t distribution of rows that continue a fitted series."""
    if "past" not in p:
        return p
    given = p.with_value("mu", p["mu"]).renamed({}, without=["mu" + AFTER_LINK])
    if "nu" not in p:
        return given
    nu = p["nu"] + p["past size"]
    sigma = p["sigma"] * np.sqrt((p["nu"] + p["past distance"]) / nu)
    return given.with_value("nu", nu).with_value("sigma", sigma)


def given_residuals(
    y: np.ndarray, p: Values, surprise: np.ndarray, precision: np.ndarray, distance: np.ndarray, others: Any
) -> Values:
    """The parameters of each row's normal or t distribution, given the residuals of so many `others`.

    In units of sigma, `surprise` is the response less its conditional mean, and `precision` is that of the normal
    case. `distance` is the squared Mahalanobis length of the row together with the others.
    """
    given = p.with_value("mu", y - p["sigma"] * surprise)
    variance = 1 / precision
    if "nu" in p:
        given = given.with_value("nu", p["nu"] + others)
        variance = variance * (p["nu"] + distance - precision * surprise**2) / given["nu"]
    return given.with_value("sigma", p["sigma"] * np.sqrt(variance))


class SeriesCovariance(Autocorrelation):
    """The family's own residuals have the covariance, or else latent ones, `err`, that join the predictor."""

    functions = ("cosy", "unstr")
    bound = 1.0

    def __init__(self, call: Call, scope: Scope) -> None:
        super().__init__(call, scope)
        self.kind, self.latent = call.name, not scope.family.has_residuals
        self.hierarchical, text = self.latent, self.series.text
        self.levels: Levels | None = None
        #: The rows and columns of the matrix.
        self.size = int(self.series.arrange(scope.rows.frame, 0)[0].max()) + 1
        if not 1 < self.size <= MAX_SERIES_COVARIANCE:
            raise (LimitError if self.size > 1 else DataError)(
                f"{text} takes series of 2 to {MAX_SERIES_COVARIANCE:,} rows, and the longest has {self.size:,}. "
                "Name the series with gr=; or for a long one, use ar() without cov = TRUE."
            )
        if self.kind == "cosy":
            self.own = [structure_parameter(scope, "cosy", upper=1)]
        elif self.kind == "unstr":
            self.own = self._unstructured()
        else:
            orders = {k: self.options.count(k, k in self.orders, least=0, most=MAX_BASIS_SIZE) for k in "pq"}
            if max(orders.values()) != 1:
                raise FormulaError(
                    f"In {text}, cov = TRUE needs the order 1. Leave it out for higher orders."
                )
            self.lagged = [kind for kind, k in (("ar", "p"), ("ma", "q")) if orders[k]]
            self.own = [self._coefficients(kind, 1) for kind in self.lagged]
        self.parameters = list(self.own)
        if self.latent:
            self.sd, self.errors = latent_residuals(scope)
            self.parameters += [self.sd, self.errors]
        elif scope.additions or "nu" in scope.response.syntax.further:
            what = f"{next(iter(scope.additions))}()" if scope.additions else "a formula for nu"
            raise FormulaError(
                f"{text} gives each series one joint density, which does not combine with {what}."
            )

    def _unstructured(self) -> list[Parameter]:
        scope, time = self.scope, self.series.time
        if time is None or not self.series.groups:
            raise FormulaError(f"{self.series.text} needs a time and a group, as in unstr(visit, person).")
        self.levels = levels = remembered("times", time.label, Levels.learn, time.series(scope.rows.frame))
        self.size = len(levels)
        if self.size > MAX_UNSTRUCTURED_TIMES:
            raise LimitError(
                f"{self.series.text} has {self.size:,} distinct times; the limit is {MAX_UNSTRUCTURED_TIMES}. "
                "Give visits' numbers as the times, or use ar()."
            )
        slot, s = scope.slot("cortime", default="lkj(1)"), scope.suffix
        stem = "_".join(filter(None, ["cortime", scope.prefix]))
        root, public = correlation(f"time{s}", f"Ntime{s}", levels.names, slot, stem, STRUCTURES, scope.namer)
        return [root, replace(public, labels=[label.replace("cortime", stem, 1) for label in public.labels])]

    @classmethod
    def claims(cls, factors: tuple[Node, ...]) -> bool:
        return has_covariance(factors)

    @classmethod
    def form(cls, scope: Scope) -> type[Autocorrelation]:
        return cls

    def width(self) -> int:
        return self.size + self.size**3 // len(self.scope.rows)

    def _level_codes(self, frame: pd.DataFrame) -> np.ndarray | None:
        """Each row's time among those of `unstr()`; None for the other kinds, whose times count rows."""
        time = self.series.time
        if self.levels is None or time is None:
            return None
        return time.values(frame, labels=True).codes(self.levels, time.label)

    def layout(self, frame: pd.DataFrame, continuing: np.ndarray | bool = False) -> dict[str, np.ndarray]:
        """Each row's `series`, and its `time` as a row of the matrix: NaN if it has none, and 0 if `continuing`."""
        steps = self.series.arrange(frame, 0)[0]
        series = self.series.codes(frame)
        if (codes := self._level_codes(frame)) is not None:
            steps = np.where(steps < 0, MISSING, codes)
        steps = np.where(continuing, 0, steps)
        if steps.max(initial=0) >= MAX_SERIES_COVARIANCE:
            raise LimitError(
                f"A series of {self.series.text} is past the limit of {MAX_SERIES_COVARIANCE:,} rows."
            )
        return {"series": np.where(steps < 0, np.nan, series), "time": np.where(steps < 0, np.nan, steps)}

    def _root(self, times: Sequence[int], draws: Draws) -> np.ndarray:
        """Draws x times x times: the Cholesky factor of the covariance at a scale of one."""
        if self.kind == "unstr":
            return correlation_roots(correlation_matrices(self.own[1], draws)[:, times][:, :, times])
        lags = np.arange(max(times) - min(times) + 1)
        values = [draws[one.names[0]][:, None] for one in self.own]
        if self.kind == "cosy":
            by_lag = np.where(lags, values[0], 1.0)
        else:
            ar, ma = (dict(zip(self.lagged, values, strict=True)).get(kind, 0.0) for kind in ("ar", "ma"))
            later = (1 + ar * ma) * (ar + ma) * ar ** (lags - 1).clip(0)
            by_lag = np.where(lags, later, 1 + 2 * ar * ma + ma**2) / (1 - ar**2)
        return np.linalg.cholesky(by_lag[:, np.abs(np.subtract.outer(times, times))])

    def _roots(self, times: Sequence[int], draws: Draws) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The positions of a few draws at a time, with `_root` there."""
        step = max(1, _CELLS // max(len(times), self.size) ** 2)
        for some in np.split(np.arange(len(draws)), range(step, len(draws), step)):
            yield some, self._root(times, draws.subset(some))

    def _blocks(self, p: Values, draws: Draws) -> Iterator[tuple[tuple, np.ndarray]]:
        """Indexes that take draws x times x series out of rows x draws, with the Cholesky factors there.

        For rows that continue a fitted series, the factor is that of their covariance given its history.
        """
        pasts = p["past"][:, 0].astype(int) if "past" in p else np.zeros(p.shape[0], int)
        for past in np.unique(pasts):
            history = self._pasts[past]
            members = np.flatnonzero(pasts == past)
            for times, rows in _patterns(p["series"][members, 0], p["time"][members, 0]).items():
                for some, root in self._roots([*history, *times], draws):
                    yield (members[rows.T], some[:, None, None]), root[:, len(history) :, len(history) :]

    @cached_property
    def _fitted_times(self) -> np.ndarray:
        return self.layout(self.scope.rows.frame)["time"].astype(int)

    def _remembered(self, history: np.ndarray) -> np.ndarray:
        """The rows of a history that bear on its future: under a normal autoregression, the last alone."""
        is_normal = self.latent or not any(dpar.name == "nu" for dpar in self.scope.family.dpars)
        if is_normal and self.kind not in self.functions and self.lagged == ["ar"]:
            return history[-1:]
        return history[np.argsort(self._fitted_times[history])]

    @cached_property
    def _pasts(self) -> list[tuple[int, ...]]:
        """Each set of times that a fitted series remembers, after the empty one. `p["past"]` is a place here."""
        patterns = _patterns(self.series.codes(self.scope.rows.frame), self._fitted_times)
        remembered_times = (self._fitted_times[self._remembered(rows[0])] for rows in patterns.values())
        return list(dict.fromkeys([(), *(tuple(times.tolist()) for times in remembered_times)]))

    def _futures(
        self, request: Request, future: Continuation
    ) -> Iterator[tuple[tuple[int, ...], tuple[int, ...], np.ndarray, np.ndarray, list[tuple[Any, ...]]]]:
        """Continued series that share their past and future times: those, their rows as times x series, and labels."""
        levels = self._level_codes(request.rows.frame)
        alike: dict[tuple[tuple[int, ...], tuple[int, ...]], list[tuple]] = {}
        for labels, whole_history, rows in zip(future.labels, future.histories, future.futures, strict=True):
            history = self._remembered(whole_history)
            times = len(whole_history) - 1 + future.ahead[rows] if levels is None else levels[rows]
            if len(history) + len(rows) > 2 * MAX_SERIES_COVARIANCE:
                raise LimitError(
                    f"{self.series.text} forecasts at most {MAX_SERIES_COVARIANCE:,} rows of a series at once."
                )
            order = np.argsort(times)
            key = tuple(self._fitted_times[history].tolist()), tuple(times[order].tolist())
            alike.setdefault(key, []).append((history, rows[order], labels))
        for (past, later), members in alike.items():
            histories, futures, all_labels = zip(*members, strict=True)
            yield past, later, np.array(histories).T, np.array(futures).T, list(all_labels)

    def bind_series(
        self, request: Request, values: Callable[[np.ndarray], Values]
    ) -> Callable[[np.ndarray], Values]:
        """The family's `values` with each row's place in its series, and given any fitted history."""
        future = Continuation(self.series, self.scope, request)
        extras = {
            key: column[:, None] for key, column in self.layout(request.rows.frame, future.ahead > 0).items()
        }
        shift = self._condition_on_history(request, future, extras) if future else None

        def in_series(rows: np.ndarray) -> Values:
            p = values(rows)
            for key, column in extras.items():
                p = p.with_value(key, column[rows])
            if shift is None:
                return p
            if p.link("mu") == "identity":
                return p.with_value("mu", p["mu"] + p["sigma"] * shift[rows])
            return p.with_value("mu" + AFTER_LINK, p["sigma"] * shift[rows])

        return in_series

    def _condition_on_history(
        self, request: Request, future: Continuation, extras: dict[str, np.ndarray]
    ) -> np.ndarray:
        """Rows x draws of the expected residuals in units of sigma. What else the history says joins `extras`."""
        fitted = self._plain(self._on_fitted_rows(request))
        y = observed_responses(self.scope, self.scope.rows.frame)
        shift = np.zeros((len(request.rows), len(request.draws)))
        extras["past"] = np.zeros((len(request.rows), 1))
        extras["past size"] = np.zeros((len(request.rows), 1))
        extras["past distance"] = np.zeros(shift.shape)
        # The rows after a series' end are apart from any at its fitted times.
        extras["series"][future.ahead > 0] += len(request.rows)
        for past, times, history, rows, _ in self._futures(request, future):
            p = fitted(history.ravel())
            residuals = np.broadcast_to((y[history.ravel(), None] - p["mu"]) / p["sigma"], p.shape)
            residuals = residuals.T.reshape(-1, *history.shape)
            for some, root in self._roots([*past, *times], request.draws):
                z = np.linalg.solve(root[:, : len(past), : len(past)], residuals[some])
                shift[rows, some[:, None, None]] = root[:, len(past) :, : len(past)] @ z
                extras["past distance"][rows, some[:, None, None]] = np.square(z).sum(axis=1, keepdims=True)
            extras["time"][rows, 0] = np.array(times)[:, None]
            extras["past"][rows] = self._pasts.index(past)
            extras["past size"][rows] = len(past)
        return shift

    def conditional(self, y: np.ndarray, p: Values, draws: Draws, sequential: bool) -> Values:
        """Each row's distribution given the rest of its series, or with `sequential` given the earlier rows.

        The first is what leaving a row out needs (Bürkner, Gabry and Vehtari, 2021); the second multiplies
        to the joint density.
        """
        p = _given_history(p)
        residuals = np.broadcast_to((y - p["mu"]) / p["sigma"], p.shape)
        surprise, precision, distance, others = np.empty((4, *p.shape))
        for at, root in self._blocks(p, draws):
            inverse = np.linalg.inv(root)
            z = inverse @ residuals[at]
            if sequential:
                precision[at] = np.square(inverse.diagonal(axis1=1, axis2=2))[..., None]
                surprise[at], others[at] = z / np.sqrt(precision[at]), np.arange(z.shape[1])[:, None]
                distance[at] = np.square(z).cumsum(axis=1)
            else:
                precision[at] = np.square(inverse).sum(axis=1)[..., None]
                surprise[at], others[at] = inverse.swapaxes(1, 2) @ z / precision[at], z.shape[1] - 1
                distance[at] = np.square(z).sum(axis=1, keepdims=True)
        return given_residuals(y, p, surprise, precision, distance, others)

    def simulate(self, p: Values, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        """New responses, correlated within each series."""
        p = _given_history(p)
        noise = rng.standard_normal(p.shape)
        for at, root in self._blocks(p, draws):
            noise[at] = root @ noise[at]
        if "nu" in p:
            distinct, series = np.unique(p["series"][:, 0], return_inverse=True)
            noise *= np.sqrt(p["nu"] / rng.chisquare(p["nu"], (len(distinct), p.shape[1])))[series]
        return p["mu"] + p["sigma"] * noise

    def latents(self) -> Sequence[Latent]:
        def root(times: Sequence[int], draws: Draws) -> np.ndarray:
            return np.moveaxis(self._root(times, draws), 0, -1)[:, :, None] * draws[self.sd.names[0]]

        if not self.latent:
            return []
        return [
            Latent([self.errors.names[k] for k in rows.T.flat], partial(root, times), len(times))
            for times, rows in _patterns(*self.layout(self.scope.rows.frame).values()).items()
        ]

    def fragment(self, build: Build) -> Fragment:
        s = self.scope.suffix
        patterns = _patterns(*self.layout((self.scope if self.latent else build).rows.frame).values())
        order = np.concatenate([rows.ravel() for rows in patterns.values()])
        data: dict[str, Any] = {
            "Ntime": self.size,
            "Npatterns": len(patterns),
            "lengths": np.array([len(times) for times in patterns]),
            "repeats": np.array([len(rows) for rows in patterns.values()]),
            "times": np.array([np.pad(times, (0, self.size - len(times))) for times in patterns]) + 1,
        }
        if self.latent:
            data |= {"Nerr": len(order), "Jerr": self.series.places(self.scope.rows, build.rows) + 1}
        else:
            data["by_series"] = order + 1
        data["in_series"] = np.argsort(order) + 1
        kinds = [self.kind] if self.kind in self.functions else self.lagged
        data = {name + s: value for name, value in data.items()}
        data |= {one.dims[0]: 1 for one in self.own if one.type == "vector"}
        context = {"s": s, "kinds": kinds, "latent": self.latent}
        return Fragment("terms/series_covariance.stan.j2", context, data, self.parameters)

    def likelihood(self, textbook: Fragment, build: Build) -> Fragment:
        """The response's fragment, with the joint density of each series in place of its rows'."""
        context = {**textbook.context, **self.fragment(build).context}
        return replace(textbook, template="serial_response.stan.j2", context=context)

    def dependence(self, request: Request, so_far: Share) -> Share:
        if not self.latent:
            return lambda rows: np.zeros((1, 1))
        draws = request.draws
        future = Continuation(self.series, self.scope, request, latent=True)
        places = self.series.places(self.scope.rows, request.rows, future.ahead > 0)
        errors = draws.take(self.errors.names)
        if not future:
            return lambda rows: errors[places[rows]]
        shares = errors[places]
        for past, times, history, rows, all_labels in self._futures(request, future):
            noise = np.array([self._future_noise(request, labels, len(times)) for labels in all_labels])
            noise = (noise * draws[self.sd.names[0]]).T
            for some, root in self._roots([*past, *times], draws):
                z = np.linalg.solve(root[:, : len(past), : len(past)], errors[history, some[:, None, None]])
                path = np.concatenate([z, noise[some]], axis=1)
                shares[rows, some[:, None, None]] = root[:, len(past) :] @ path
        return lambda rows: shares[rows]
