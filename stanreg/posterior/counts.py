"""The observations behind a prediction's rows: how many each stands for, and whether the fit has seen them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from stanreg.posterior.prediction import Chunk, Prediction
from stanreg.posterior.quantities import Quantity, log_likelihood


def observation_counts(prediction: Prediction) -> np.ndarray | None:
    """The count of each observation in `unit_index`; None unless the rows are a table of counts."""
    alone = prediction.responses[0] if len(prediction.responses) == 1 else None
    by_row = prediction.model.counts(prediction.frame, alone)
    if by_row is None or (by_row == 1).all():
        return None
    counts, known = np.zeros(len(prediction.unit_index), np.int64), np.isfinite(prediction.units + by_row)
    counts[prediction.units[known].astype(int)] = by_row[known]
    return counts


def single_log_likelihood(prediction: Prediction) -> Quantity:
    """The log likelihood of just one of the observations that each row of a table of counts stands for.

    It is the one with own effects integrated, where the prediction has that.
    """
    whole, counts = log_likelihood(prediction), observation_counts(prediction)
    if counts is None and prediction.integrated is None:
        return whole

    def compute(chunk: Chunk) -> np.ndarray:
        units = np.unique(prediction.units[chunk.rows]).astype(int)
        log_lik = whole.compute(chunk)
        if counts is not None:
            log_lik = log_lik / np.maximum(counts[units], 1)[:, None]
        if prediction.integrated is not None:
            places, integrated = prediction.integrated
            log_lik = np.where(places[units, None] < 0, log_lik, integrated[places[units]])
        return log_lik

    return replace(whole, compute=compute)


def is_held_out(prediction: Prediction) -> bool:
    """Whether the rows are new to the fit. They are not if all complete ones are its own, or all its responses are."""
    if prediction.request.original:
        return False
    new, own = prediction.frame, prediction.model.rows.frame
    new = new.dropna(subset=[name for name in new if own[name].notna().all()])
    # Another imputation of the same data has other predictors.
    if new.index.equals(own.index) and all(
        np.array_equal(one.encoded(new), one.encoded(own)) for one in prediction.responses
    ):
        return False
    own = own[new.columns]
    # Where rows repeat, equal values may be chance, and the index must agree too.
    by_index = bool(own.duplicated().any())
    new_rows, own_rows = (pd.util.hash_pandas_object(frame, index=by_index) for frame in (new, own))
    return not new_rows.isin(own_rows).all()
