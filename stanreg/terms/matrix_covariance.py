"""`fcor()` and `sar()`: a matrix of `data2` says how the residuals of all rows depend on each other."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.core.errors import DataError, FormulaError, LimitError, suggestion
from stanreg.core.fragment import Fragment
from stanreg.core.limits import MAX_SPECTRAL_AREAS
from stanreg.core.parameter import Parameter
from stanreg.design.matrix_predictors import check_rows
from stanreg.design.options import Options
from stanreg.design.spatial_weights import SpatialWeights
from stanreg.families.values import AFTER_LINK, Values
from stanreg.formula.nodes import Call, Node, arguments, constant, deparse
from stanreg.terms.autocorrelation import STRUCTURES, Autocorrelation
from stanreg.terms.base import Share
from stanreg.terms.scope import Build, Request, Scope
from stanreg.terms.series import Series
from stanreg.terms.series_covariance import given_residuals

#: A covariance matrix may differ from its transpose by this share of its largest entry, as rounding makes it.
_ASYMMETRY = 1e-8


class _AllRows(Series):
    """The fitted rows as one series. The matrix knows them by position, so other rows have no place in it."""

    def __init__(self, text: str, frame: pd.DataFrame) -> None:
        super().__init__(text, None, None, frame, ordered=False)
        self.index = frame.index

    def holds(self, frame: pd.DataFrame) -> bool:
        """Whether these are the fitted rows, perhaps with other values."""
        return frame.index.equals(self.index)

    def codes(self, frame: pd.DataFrame) -> np.ndarray:
        if self.holds(frame):
            return np.zeros(len(frame), int)
        return np.arange(len(frame))


def _without_shift(p: Values) -> Values:
    """The same values, with anything that is added after the link taken into the mean."""
    return p.with_value("mu", p["mu"]).renamed({}, without=["mu" + AFTER_LINK])


class MatrixCovariance(Autocorrelation):
    """Some matrix A makes the residuals independent: A (y - mean) / sigma is standard normal, or multivariate t.

    Its methods take and give arrays of rows x draws.
    """

    functions: ClassVar[tuple[str, ...]] = ()
    #: The arguments that follow the matrix.
    settings: ClassVar[tuple[str, ...]] = ()
    series: _AllRows
    #: Its name in the template, and the sparse matrix that Stan multiplies by.
    kind: str
    stan_matrix: Any

    def __init__(self, call: Call, scope: Scope) -> None:
        text = deparse(call)
        given = arguments(call, ["M", *self.settings], required=1)
        self.scope = scope
        self.series = _AllRows(text, scope.rows.frame)
        self.key = deparse(given.pop("M"))
        self.options = Options(text, {name: constant(node) for name, node in given.items()})
        if not scope.family.has_residuals:
            raise FormulaError(
                f"{text} needs the gaussian or student family. For others, give the rows latent effects, "
                "with car() or (1 | gr(row, cov = M))."
            )
        if scope.additions or "nu" in scope.response.syntax.further:
            what = f"{next(iter(scope.additions))}()" if scope.additions else "a formula for nu"
            raise FormulaError(
                f"{text} gives all rows one joint density, which does not combine with {what}."
            )
        if len(scope.rows) > MAX_SPECTRAL_AREAS:
            raise LimitError(f"{text} has {len(scope.rows):,} rows; the limit is {MAX_SPECTRAL_AREAS:,}.")

    def _matrix(self) -> np.ndarray:
        """The user's matrix or vector, checked against the rows."""
        key = self.key
        data2 = self.scope.data2
        if key not in data2:
            raise DataError(f"The matrix {key} needs data2={{{key!r}: matrix}}. {suggestion(key, data2)}")
        given = data2[key]
        if hasattr(given, "toarray"):
            given = given.toarray()
        if isinstance(given, pd.DataFrame) and given.index.is_unique and set(given) == set(given.index):
            given = given[given.index]
        try:
            matrix = np.asarray(given, float)
        except (TypeError, ValueError):
            matrix = np.asarray(np.nan)
        if matrix.shape[1:] not in ((), matrix.shape[:1]) or not matrix.ndim or not np.isfinite(matrix).all():
            raise DataError(f"data2[{key!r}] must be a square matrix of finite numbers.")
        if len(matrix) != len(self.scope.rows):
            raise DataError(
                f"data2[{key!r}] has {len(matrix)} rows, and the data have {len(self.scope.rows)} complete ones. "
                "Drop any incomplete rows from both."
            )
        check_rows(given, key, self.series.index)
        return matrix

    @classmethod
    def claims(cls, factors: tuple[Node, ...]) -> bool:
        return any(isinstance(factor, Call) and factor.name in cls.functions for factor in factors)

    @classmethod
    def columns(cls, factors: tuple[Node, ...]) -> list[str]:
        return []

    @classmethod
    def form(cls, scope: Scope) -> type[Autocorrelation]:
        return cls

    def width(self) -> int:
        return 1 + self.stan_matrix.nnz // len(self.scope.rows)

    def _whitened(self, residuals: np.ndarray, draws: Draws) -> np.ndarray:
        """A times the residuals."""
        raise NotImplementedError

    def _coloured(self, noise: np.ndarray, draws: Draws) -> np.ndarray:
        """The inverse of `_whitened`."""
        raise NotImplementedError

    def _leave_one_out(self, innovations: np.ndarray, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
        """A' times the innovations, and the diagonal of the precision matrix A'A."""
        raise NotImplementedError

    def _step_precisions(self, draws: Draws) -> np.ndarray:
        """A precision for each row's innovation, such that their product is the determinant of A'A."""
        raise NotImplementedError

    def dependence(self, request: Request, so_far: Share) -> Share:
        return lambda rows: np.zeros((1, 1))

    def bind_series(
        self, request: Request, values: Callable[[np.ndarray], Values]
    ) -> Callable[[np.ndarray], Values]:
        """The family's `values`, with `series` 1 if they are those of the fitted rows, and otherwise 0."""
        fitted = np.full((1, 1), float(self.series.holds(request.rows.frame)))
        return lambda rows: values(rows).with_value("series", fitted)

    def _require_fitted_rows(self, p: Values) -> None:
        if not p["series"].all() or p.shape[0] != len(self.scope.rows):
            raise DataError(
                f"{self.series.text} gives the covariance of the fitted rows alone, so new data need all "
                f"{len(self.scope.rows)} of them, complete and under the same index. For other rows, use fitted(), "
                "or pass incl_autocor=False for independent errors of scale sigma."
            )

    def conditional(self, y: np.ndarray, p: Values, draws: Draws, sequential: bool) -> Values:
        """Each row's distribution given all others; with `sequential`, ones that multiply to the joint density."""
        self._require_fitted_rows(p)
        p = _without_shift(p)
        innovations = self._whitened(np.broadcast_to((y - p["mu"]) / p["sigma"], p.shape), draws)
        squares = np.square(innovations)
        if sequential:
            precision = self._step_precisions(draws)
            earlier = np.arange(len(y))[:, None]
            surprise = innovations / np.sqrt(precision)
            return given_residuals(y, p, surprise, precision, squares.cumsum(axis=0), earlier)
        gradient, precision = self._leave_one_out(innovations, draws)
        return given_residuals(y, p, gradient / precision, precision, squares.sum(axis=0), len(y) - 1)

    def simulate(self, p: Values, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        """New responses, correlated over all rows."""
        self._require_fitted_rows(p)
        noise = self._coloured(rng.standard_normal(p.shape), draws)
        if "nu" in p:
            noise *= np.sqrt(p["nu"] / rng.chisquare(p["nu"], p.shape[1]))
        return p["mu"] + p["sigma"] * noise

    def _further_data(self) -> dict[str, Any]:
        """What Stan needs besides the matrix."""
        raise NotImplementedError

    def fragment(self, build: Build) -> Fragment:
        s = self.scope.suffix
        matrix = self.stan_matrix
        data = {
            "Ncells": matrix.nnz,
            "cells": matrix.data,
            "cell_columns": matrix.indices + 1,
            "row_starts": matrix.indptr + 1,
            **self._further_data(),
        }
        named = {name + s: value for name, value in data.items()}
        return Fragment(
            "terms/matrix_covariance.stan.j2", {"s": s, "kind": self.kind}, named, self.parameters
        )

    def likelihood(self, textbook: Fragment, build: Build) -> Fragment:
        """The response's fragment, with the joint density of all rows."""
        context = {**textbook.context, "kind": self.kind}
        return replace(textbook, template="joint_response.stan.j2", context=context)


class Fcor(MatrixCovariance):
    """The residuals have the covariance `sigma`² M. A is the inverse of M's Cholesky factor."""

    functions = ("fcor",)
    kind = "fcor"

    def __init__(self, call: Call, scope: Scope) -> None:
        from scipy import linalg, sparse

        super().__init__(call, scope)
        covariance = self._matrix()
        if covariance.ndim == 1:
            covariance = np.diag(covariance)
        refusal = DataError(
            f"data2[{self.key!r}] must be symmetric and positive definite, or positive variances."
        )
        if np.abs(covariance - covariance.T).max() > _ASYMMETRY * np.abs(covariance).max():
            raise refusal
        try:
            self.root = np.linalg.cholesky(covariance)
        except np.linalg.LinAlgError:
            raise refusal from None
        self.whitening = linalg.solve_triangular(self.root, np.eye(len(self.root)), lower=True)
        self.stan_matrix = sparse.csr_array(self.whitening)

    def _whitened(self, residuals: np.ndarray, draws: Draws) -> np.ndarray:
        return self.whitening @ residuals

    def _coloured(self, noise: np.ndarray, draws: Draws) -> np.ndarray:
        return self.root @ noise

    def _leave_one_out(self, innovations: np.ndarray, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
        return self.whitening.T @ innovations, np.square(self.whitening).sum(axis=0)[:, None]

    def _step_precisions(self, draws: Draws) -> np.ndarray:
        return np.square(self.whitening.diagonal())[:, None]

    def _further_data(self) -> dict[str, Any]:
        return {"log_det": np.log(self.whitening.diagonal()).sum()}


class Sar(MatrixCovariance):
    """A is I - rho W. Under `type = "lag"` the mean spreads over the map too, and is the inverse of A times `mu`."""

    functions = ("sar",)
    settings = ("type",)

    def __init__(self, call: Call, scope: Scope) -> None:
        super().__init__(call, scope)
        text = self.series.text
        self.kind = self.options.choice("type", ("lag", "error")) + "sar"
        self.after_link = self.kind == "lagsar"
        if "sigma" in scope.response.syntax.further:
            raise FormulaError(f"{text} needs one sigma for all rows. Leave its formula out.")
        if self.after_link and scope.dpar.link != "identity":
            raise FormulaError(
                f'{text} needs the identity link. Transform the response, or use type = "error".'
            )
        self.weights = SpatialWeights(self._matrix(), f"data2[{self.key!r}]")
        self.stan_matrix = self.weights.matrix
        lower, upper = self.weights.stable_range
        self.rho = Parameter(
            self.kind + scope.suffix,
            names=[scope.name(self.kind)],
            slots=[scope.slot(self.kind, lower=lower, upper=upper)],
            section=STRUCTURES,
            comment="spatial autocorrelation",
        )
        self.parameters = [self.rho]

    def _strengths(self, draws: Draws) -> np.ndarray:
        return draws[self.rho.names[0]]

    def _whitened(self, residuals: np.ndarray, draws: Draws) -> np.ndarray:
        return residuals - self._strengths(draws) * (self.weights.matrix @ residuals)

    def _coloured(self, noise: np.ndarray, draws: Draws) -> np.ndarray:
        return self.weights.spread(noise, self._strengths(draws))

    def _leave_one_out(self, innovations: np.ndarray, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
        rho = self._strengths(draws)
        matrix = self.weights.matrix
        return innovations - rho * (matrix.T @ innovations), 1 + np.outer(matrix.power(2).sum(axis=0), rho**2)

    def _step_precisions(self, draws: Draws) -> np.ndarray:
        return np.exp(2 * self.weights.log_determinants(self._strengths(draws)) / len(self.scope.rows))

    def _further_data(self) -> dict[str, Any]:
        eigenvalues = self.weights.eigenvalues
        data = {"eigen_real": eigenvalues.real, "eigen_imaginary": eigenvalues.imag}
        if self.kind == "lagsar":
            data["lagged"] = self.weights.matrix @ self.scope.y
        return data

    def bind(self, request: Request, so_far: Share) -> Share:
        """What the neighbours add to the mean."""
        # A grid of effects must be on the response's scale, even where it leaves other autocorrelation out.
        if not (self.after_link and (request.spatial or request.true_values)):
            return lambda rows: np.zeros((1, 1))
        rho = self._strengths(request.draws)
        count = len(self.scope.rows)
        if not (request.autocorrelation and self.series.holds(request.rows.frame)):
            # The map's mean if every area had this row's values: LeSage and Pace's average total impact.
            multiplier = self.weights.spread(np.ones((count, 1)), rho).mean(axis=0)
            return lambda rows: so_far(rows) * (multiplier - 1)

        @cache
        def spillover() -> np.ndarray:
            own_part = so_far(np.arange(count))
            return self.weights.spread(np.broadcast_to(own_part, (count, len(rho))), rho) - own_part

        return lambda rows: spillover()[rows]
