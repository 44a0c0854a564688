"""A linear map from coefficients to a family's layers: its predictors by category, threshold or step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

#: This share of its diagonal is added to an information matrix, so that collinear columns still give a step.
_DAMPING = 1e-10


@dataclass(frozen=True)
class Block:
    """Columns whose sum enters each layer with one multiplier."""

    #: Rows x coefficients; sparse for group-level effects.
    matrix: Any
    loading: np.ndarray


@dataclass(frozen=True)
class Layers:
    """Arrays are layers x rows x draws, and coefficients x draws."""

    blocks: Sequence[Block]
    offset: np.ndarray

    @cached_property
    def _slices(self) -> list[slice]:
        ends = np.cumsum([0, *(block.matrix.shape[1] for block in self.blocks)])
        return list(map(slice, ends[:-1], ends[1:]))

    def on_rows(self, rows: np.ndarray) -> "Layers":
        return Layers(
            [replace(block, matrix=block.matrix[rows]) for block in self.blocks], self.offset[:, rows]
        )

    def with_only(self, active: np.ndarray) -> "Layers":
        """The map of the coefficients that a mask picks."""
        blocks = []
        for block, place in zip(self.blocks, self._slices, strict=True):
            if active[place].all():
                blocks.append(block)
            else:
                blocks.append(replace(block, matrix=block.matrix[:, active[place]]))
        return Layers(blocks, self.offset)

    def predictors(self, coefficients: np.ndarray) -> np.ndarray:
        total = np.repeat(self.offset, coefficients.shape[1], axis=2)
        for block, place in zip(self.blocks, self._slices, strict=True):
            share = block.matrix @ coefficients[place]
            for layer in np.flatnonzero(block.loading):
                total[layer] += block.loading[layer] * share
        return total

    def gradient(self, by_layer: np.ndarray) -> np.ndarray:
        """The gradient in the coefficients, from that in the layers."""
        parts = []
        for block in self.blocks:
            by_row = sum(block.loading[layer] * by_layer[layer] for layer in np.flatnonzero(block.loading))
            parts.append(block.matrix.T @ by_row)
        return np.concatenate(parts)

    def information(self, by_layer: np.ndarray, precision: np.ndarray) -> Any:
        """The coefficients' information, from layers x layers x rows and a penalty's diagonal; sparse with groups."""
        from scipy import sparse

        parts: list[list[Any]] = [[None] * len(self.blocks) for _ in self.blocks]
        for j, left in enumerate(self.blocks):
            loaded = np.tensordot(left.loading, by_layer, 1)
            for k, right in enumerate(self.blocks[: j + 1]):
                parts[j][k] = left.matrix.T @ (right.matrix * (right.loading @ loaded)[:, None])
                parts[k][j] = parts[j][k].T
        if any(sparse.issparse(block.matrix) for block in self.blocks):
            return (sparse.block_array(parts) + sparse.diags_array(precision)).tocsc()
        return np.block(parts) + np.diag(precision)


def solver(information: Any) -> Callable[[np.ndarray], np.ndarray]:
    """What multiplies columns by the inverse of an information matrix, whatever the coefficients' units."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    diagonal = information.diagonal()
    scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1))[:, None]
    scaled = information * scale * scale.T
    if sparse.issparse(information):
        damped = (scaled + _DAMPING * sparse.eye_array(len(scale))).tocsc()
        factors = splu(damped, "COLAMD", diag_pivot_thresh=0, options={"SymmetricMode": True})
        return lambda columns: scale * factors.solve(scale * columns)
    damped = scaled + _DAMPING * np.eye(len(scale))
    return lambda columns: scale * np.linalg.solve(damped, scale * columns)
