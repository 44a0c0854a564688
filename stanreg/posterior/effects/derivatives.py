"""The step of a numerical derivative: short enough for each transform, and never across a jump."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, StanregError, StanregWarning
from stanreg.design.interpreter import Interpreter
from stanreg.design.table import row_label
from stanreg.formula.functions import function_name
from stanreg.formula.nodes import (
    COMPARISONS,
    Binary,
    Call,
    Name,
    Node,
    Paren,
    Unary,
    deparse,
    variables,
    walk,
)
from stanreg.posterior.effects.grids import Covariates, spelled
from stanreg.posterior.prediction import model_columns
from stanreg.terms.gaussian_process import ExactProcess

_STEP_OPERATORS = (*COMPARISONS, "%in%", "%/%")
_STEP_FUNCTIONS = (
    "cut",
    "floor",
    "ceiling",
    "ceil",
    "trunc",
    "round",
    "sign",
    "step",
    "as.integer",
    "as.logical",
)
#: Difference quotients over a step and over a tenth of it must agree this well.
_TOLERANCE = 1e-4


class _Expression:
    """Part of a formula, with its centres and knots learned from the model's rows."""

    def __init__(self, node: Node, frame: pd.DataFrame) -> None:
        self.node, self.text = node, deparse(node)
        self.columns = {name for name in variables(node) if name in frame}
        self._state: dict[Node, Any] = {}
        #: The range of each of its columns in the model's rows.
        self.spread = np.ptp(np.nan_to_num(self(frame)), axis=0)

    def __call__(self, frame: pd.DataFrame) -> np.ndarray:
        """Rows x columns of numbers or level codes, NaN where undefined."""
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore", category=StanregWarning):
            values = Interpreter(self.text, frame, self._state).value(self.node)
        data = np.where(values.missing() | np.isinf(values.data), np.nan, values.data)
        return np.broadcast_to(data, (len(frame), *data.shape[1:])).reshape(len(frame), -1)


def _expressions(nodes: Iterable[Node], name: str, frame: pd.DataFrame) -> Iterator[_Expression]:
    """The largest transforms of a column that can be computed from data, such as `log(x)` in `s(log(x))`."""
    pending = list(dict.fromkeys(nodes))
    while pending:
        node = pending.pop()
        if isinstance(node, Name) or name not in variables(node):
            continue
        try:
            yield _Expression(node, frame)
        except StanregError:
            match node:
                case Call(_, args, kwargs):
                    pending += [*args, *dict(kwargs).values()]
                case Binary(_, left, right):
                    pending += [left, right]
                case Unary(_, inner) | Paren(inner):
                    pending.append(inner)


def _step_functions(nodes: Iterable[Node], name: str) -> Iterator[Node]:
    """Expressions of a column that are constant between the formula's jumps."""
    for node in (part for whole in nodes for part in walk(whole)):
        if isinstance(node, Binary) and node.op == "%%":
            node = replace(node, op="%/%")
        step_operator = isinstance(node, Binary) and node.op in _STEP_OPERATORS
        step_function = isinstance(node, Call) and function_name(node) in _STEP_FUNCTIONS
        if (step_operator or step_function) and name in variables(node):
            yield node


def _check_differentiable(name: str, covariates: Covariates) -> None:
    predictors = (one for response in covariates.responses for one in response.all_predictors)
    for term in (term for one in predictors for term in one.terms_of(ExactProcess)):
        if term.kernel.name == "exponential" and any(
            name in one.variables for one in term.covariates.variables
        ):
            raise ArgumentError(
                f"{term.covariates.text} is too rough to have a slope in {name}. Use comparisons(), "
                'or refit with cov = "matern32".'
            )


class Stepper:
    """Chooses the two values of one column between which each row's slope is measured.

    `parameters` are typical values of a non-linear formula's parameters, at which its curve is examined.
    """

    def __init__(
        self, name: str, covariates: Covariates, frame: pd.DataFrame, parameters: Mapping[str, float]
    ) -> None:
        _check_differentiable(name, covariates)
        self.name, self.covariates, self.x = name, covariates, covariates.numbers(name, frame)
        self.frame = model_columns(frame, covariates.frame).assign(**parameters)
        original = covariates.frame.assign(**parameters)
        jumps = list(_step_functions(covariates.factors, name))
        self.low, self.high = np.nanmin(covariates.numbers(name)), np.nanmax(covariates.numbers(name))
        self.range = float(self.high - self.low) or 1.0
        self.transforms, self.pieces = (
            [one for one in _expressions(nodes, name, original) if one.columns <= set(self.frame)]
            for nodes in (covariates.factors, jumps)
        )
        # A jump at a parameter is elsewhere in each draw. Hardly any falls within a very short step.
        moving = any(set(variables(node)) & set(parameters) for node in jumps)
        self.first_half = self.range * (1e-8 if moving else 1e-4) / 2

    def _at(self, expressions: list[_Expression], rows: np.ndarray, x: np.ndarray) -> np.ndarray:
        frame = self.frame.iloc[rows].assign(**{self.name: self.covariates.from_numbers(self.name, x)})
        return np.hstack([np.empty((len(rows), 0)), *(one(frame) for one in expressions)])

    def _ends(self, rows: np.ndarray, half: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """2 x rows: the ends of the best step around, above or below each value; and whether it is usable."""
        x = self.x[rows]
        # One-sided steps start just beside the value, which may be a piece of its own, as in I(x == 0).
        gap = np.maximum(half / 1000, 4 * np.spacing(np.abs(x)))
        half = np.maximum(half, 2 * gap)
        options = np.array([[x - half, x + half], [x + gap, x + half], [x - half, x - gap]])
        own, costs = self._at(self.pieces, rows, x), []
        for ends in options:
            below, above = (self._at(self.pieces, rows, end) for end in ends)
            undefined = np.isnan([self._at(self.transforms, rows, end) for end in ends]).any(axis=(0, 2))
            leaves_data = (ends[0] < self.low) & (x >= self.low)
            leaves_data |= (ends[1] > self.high) & (x <= self.high)
            cost = 2 * (below != own).any(axis=1) + leaves_data
            costs.append(np.where(undefined | (below != above).any(axis=1), np.inf, cost))
        return options[np.argmin(costs, axis=0), :, np.arange(len(x))].T, np.isfinite(np.min(costs, axis=0))

    def _quotients(self, rows: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows x the transforms' columns: difference quotients, and a bound on their rounding errors."""
        below, above = (self._at(self.transforms, rows, end) for end in ends)
        length = (ends[1] - ends[0])[:, None]
        quotients = (above - below) / length
        return quotients, 2e-15 * (np.abs(above) + np.abs(quotients * ends[1][:, None])) / length

    def steps(self, eps: float | None, times_x: bool) -> np.ndarray:
        """2 x rows: the values before and after. With `times_x`, a slope at zero need not be finite."""
        rows, half = np.arange(len(self.x)), np.full(len(self.x), self.first_half)
        ends, usable = self._ends(rows, half)
        spreads = np.concatenate([[], *(one.spread for one in self.transforms)])
        shortest = np.where(self.x == 0, 1e-12 * self.range, 1e-11 * np.abs(self.x))
        rows = rows[np.isfinite(self.x)] if self.transforms else rows[:0]
        while len(rows):
            half[rows] /= 10
            shorter, valid = self._ends(rows, half[rows])
            coarse, (fine, rounding) = self._quotients(rows, ends[:, rows])[0], self._quotients(rows, shorter)
            allowed = _TOLERANCE * (np.abs(fine) + 0.01 * spreads / self.range) + rounding
            settled = usable[rows] & valid & (np.abs(fine - coarse) <= allowed).all(axis=1)
            last = half[rows] <= shortest[rows]
            examined = last & usable[rows] & valid & ~(times_x & (self.x[rows] == 0))
            self._refuse_infinite(rows, examined[:, None] & (np.abs(fine) > 1.01 * np.abs(coarse) + allowed))
            ends[:, rows[~settled]], usable[rows] = shorter[:, ~settled], valid
            rows = rows[~settled & ~last]
        if eps is None:
            return ends
        asked, usable = self._ends(np.arange(len(self.x)), np.full(len(self.x), eps / 2))
        return np.where(usable, asked, ends)

    def _refuse_infinite(self, rows: np.ndarray, growing: np.ndarray) -> None:
        if not growing.any():
            return
        place, column = np.argwhere(growing)[0]
        texts = [one.text for one in self.transforms for _ in one.spread]
        row = row_label(self.frame.index, np.arange(len(self.x)) == rows[place])
        raise ArgumentError(
            f"{texts[column]} has no finite slope where {self.name} is {spelled(self.x[rows[place]])} (row {row}). "
            f"Use comparisons(variables={self.name!r}), which takes a step of a stated size."
        )
