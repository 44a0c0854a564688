"""A program's log density at draws that were read from a file, in stanli."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from stanreg.engine.program import without_comments
from stanreg.engine.stanli.loading import load


def _restored(name: str, values: np.ndarray, code: str) -> np.ndarray:
    """A parameter's values, back on any exact constraint that rounding took them off."""
    declared = re.search(rf"\b(simplex|cholesky_factor_corr|sum_to_zero_vector)\[[^;]*\]\s*{name}\b", code)
    match declared and declared[1]:
        case "simplex":
            return values / values.sum(axis=-1, keepdims=True)
        case "cholesky_factor_corr":
            return values / np.linalg.norm(values, axis=-1, keepdims=True)
        case "sum_to_zero_vector":
            return values - values.mean(axis=-1, keepdims=True)
    return values


def log_densities(
    code: str, data: Mapping[str, Any], points: Sequence[Mapping[str, np.ndarray]]
) -> np.ndarray:
    """`lp__` at each set of values of the parameters, up to a constant; NaN where the program cannot have them."""
    model = load(code, data, seed=0)
    statements = without_comments(code)
    densities = np.full(len(points), np.nan)
    for place, point in enumerate(points):
        values = {name: _restored(name, point[name], statements).tolist() for name in point}
        with suppress(RuntimeError, ValueError):
            densities[place] = model.log_prob_grad(model.unconstrain(values))[0]
    return densities
