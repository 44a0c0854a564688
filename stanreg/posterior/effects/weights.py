"""The weight of each row in an average: the number of cases that it stands for, or the user's `wts`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError
from stanreg.design.table import column, select
from stanreg.families.support import NON_NEGATIVE
from stanreg.model.checked import CheckedModel
from stanreg.model.likelihood import Correlated
from stanreg.model.response import Response


def _addition(name: str, response: Response, frame: pd.DataFrame) -> np.ndarray:
    """Each row's `weights()` or `trials()`; one where the model or the rows lack them."""
    addition = response.additions.get(name)
    if not addition or not all(read in frame for read in addition.columns()):
        return np.ones(len(frame))
    return addition.known(select(frame, list(addition.columns()), checks=False))[name]


def case_counts(model: CheckedModel, response: Response, frame: pd.DataFrame) -> np.ndarray:
    """Each row's whole-number `weights()` times its `trials()`. New rows that lack either count once."""
    read = [name for addition in response.additions.values() for name in addition.columns()]
    counts = model.counts(select(frame, [name for name in read if name in frame], checks=False), response)
    trials = _addition("trials", response, frame)
    return trials if counts is None else counts * trials


def _model_weights(model: CheckedModel, response: Response, frame: pd.DataFrame) -> np.ndarray:
    """Each row's `weights()`, whole or not, times its `trials()`."""
    # Responses with correlated residuals are one observation, which has the first's weights.
    weighted = model.responses[0] if isinstance(model.likelihood, Correlated) else response
    return _addition("weights", weighted, frame) * _addition("trials", response, frame)


def row_weights(
    wts: Any, model: CheckedModel, responses: Sequence[Response], frame: pd.DataFrame
) -> np.ndarray:
    """Responses x rows of the model's weights and trials, or one row of `wts`, which is a column's name or numbers."""
    if wts is None:
        return np.array([_model_weights(model, response, frame) for response in responses])
    if not isinstance(wts, str) and np.shape(wts) != (len(frame),):
        raise ArgumentError(f"wts is the name of a column, or a number for each of the {len(frame):,} rows.")
    if isinstance(wts, pd.Series) and not wts.index.equals(frame.index):
        raise ArgumentError("wts has another index than the rows. Align it, or give wts.to_numpy().")
    values = (
        column(frame, wts) if isinstance(wts, str) else pd.Series(np.asarray(wts), frame.index, name="wts")
    )
    return NON_NEGATIVE.check(values, "wts")[None]


def quantiles(values: np.ndarray, counts: np.ndarray, probs: Any) -> np.ndarray:
    """NumPy's default quantiles of the values repeated `counts` times, without repeating them."""
    order = np.argsort(values)
    ends, place = np.cumsum(counts[order]), (counts.sum() - 1) * np.asarray(probs)
    low, high = (values[order][np.searchsorted(ends, side(place), "right")] for side in (np.floor, np.ceil))
    return low + (place % 1) * (high - low)
