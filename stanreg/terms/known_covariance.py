"""Matrices over the levels of a factor, from `data2`: above all the known covariance of `gr(g, cov = A)`."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, listing, suggestion
from stanreg.design.levels import Levels
from stanreg.formula.nodes import Node, deparse


class LabelledMatrix:
    """A symmetric matrix whose index holds the levels. `fitted` are the places of those that the data have."""

    expected = "a symmetric matrix of numbers"

    def __init__(self, node: Node, data2: Mapping[str, Any], group: str, fitted: Sequence[Any]) -> None:
        self.key = key = deparse(node)
        if key not in data2:
            raise DataError(f"The matrix {key} needs data2={{{key!r}: matrix}}. {suggestion(key, data2)}")
        self._matrix = matrix = data2[key]
        if not isinstance(matrix, pd.DataFrame) or matrix.shape[0] != matrix.shape[1]:
            raise DataError(
                f"data2[{key!r}] must be a square DataFrame whose index holds the levels of {group!r}."
            )
        self.fitted = places = self.places(fitted)
        if (places < 0).any():
            absent = listing(label for label, place in zip(fitted, places, strict=True) if place < 0)
            raise DataError(
                f"The index of data2[{key!r}] lacks {absent}. Add a row and column for each level."
            )
        self._others = np.setdiff1d(np.arange(len(matrix)), places)
        #: The levels that the matrix has and the data lack.
        self.unfitted = Levels(tuple(matrix.index[self._others].tolist()))

    def places(self, labels: Sequence[Any]) -> np.ndarray:
        """The row of each label, or a negative number if it has none."""
        return Levels(tuple(self._matrix.index.tolist())).codes(list(labels))

    def _refusal(self) -> DataError:
        return DataError(f"data2[{self.key!r}] must be {self.expected}.")

    def among(self, rows: np.ndarray) -> np.ndarray:
        """The matrix over some rows. Its columns are matched by label, or else stand in the rows' order."""
        by_label = Levels(tuple(self._matrix.columns.tolist())).codes(self._matrix.index[rows].tolist())
        try:
            values = self._matrix.to_numpy(float)[np.ix_(rows, rows if (by_label < 0).any() else by_label)]
        except ValueError:
            raise self._refusal() from None
        if not np.allclose(values, values.T):
            raise self._refusal()
        return values


class KnownCovariance(LabelledMatrix):
    """`root` is its Cholesky factor over the fitted levels, in their order."""

    expected = "a symmetric, positive definite matrix of numbers"

    def __init__(self, node: Node, data2: Mapping[str, Any], group: str, fitted: Sequence[Any]) -> None:
        super().__init__(node, data2, group, fitted)
        try:
            self.root = np.linalg.cholesky(self.among(self.fitted))
        except np.linalg.LinAlgError:
            raise self._refusal() from None

    @cached_property
    def conditional(self) -> tuple[np.ndarray, np.ndarray]:
        """The unfitted levels' regression on the fitted ones, and a square root of the covariance left over."""
        from scipy.linalg import cho_solve

        count, whole = len(self.fitted), self.among(np.concatenate([self.fitted, self._others]))
        regression = cho_solve((self.root, True), whole[:count, count:]).T
        # Not a Cholesky factor: a clone of a fitted level has no variance left.
        variances, axes = np.linalg.eigh(whole[count:, count:] - regression @ whole[:count, count:])
        if variances[0] < -1e-6 * whole.diagonal().max():
            raise self._refusal()
        return regression, (axes * np.sqrt(variances.clip(0))) @ axes.T
