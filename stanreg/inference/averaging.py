"""`pp_average`: predictions from a mixture of models, each of which gives its share of the draws."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, DataError, choose
from stanreg.inference.comparison import check_same_data, named, scored_data, weights_of
from stanreg.posterior import quantities
from stanreg.posterior.prediction import CHUNK_CELLS, choose_draws, generator
from stanreg.posterior.quantities import Quantity
from stanreg.posterior.state import FitState
from stanreg.posterior.summaries import Summariser

#: The numbers that are held at once for a summary.
_BLOCK_CELLS = 20 * CHUNK_CELLS
_METHODS = ("posterior_predict", "posterior_epred", "predictive_error", "predict", "fitted", "residuals")


def _weights(fits: Mapping[Any, FitState], weights: Any) -> pd.Series:
    """The models' weights, of the named kind or as given, with a sum of one."""
    if isinstance(weights, str):
        return weights_of(fits, (), weights, None, 1)
    check_same_data({name: scored_data(fit) for name, fit in fits.items()})
    if isinstance(weights, Mapping | pd.Series) and set(weights.keys()) == set(fits):
        weights = [weights[name] for name in fits]
    values = np.asarray(weights)
    numbers = values.shape == (len(fits),) and values.dtype.kind in "iuf"
    if not (numbers and (values >= 0).all() and 0 < values.sum() < np.inf):
        raise ArgumentError(
            f"weights is a kind, such as 'stacking', or a number from 0 for each of the {len(fits)} models, "
            f"not {weights!r}."
        )
    return pd.Series(values / values.sum(), list(fits))


def _table(parts: Sequence[Quantity], ndraws: int, summariser: Summariser) -> pd.DataFrame:
    """Summaries of the pooled draws, for a block of observations at a time."""
    first = parts[0]
    prediction = first.prediction
    width = 1 if first.axis is None else len(first.axis)
    size = max(1, _BLOCK_CELLS // (width * ndraws))
    lead = () if first.axis is None else (width,)
    summaries = np.full((*lead, len(prediction.frame), len(summariser.columns)), np.nan)
    blocks = np.arange(len(prediction.unit_index)) // size
    for block in np.unique(blocks):
        wanted = blocks == block
        pooled = np.concatenate([part.on_observations(wanted) for part in parts], axis=-1)
        summaries[..., np.isin(prediction.units, np.flatnonzero(wanted)), :] = summariser(pooled)
    return first.framed(summaries, summariser.columns)


def pp_average(
    fits: Any,
    more: Sequence[Any],
    model_names: Any,
    weights: Any,
    method: str,
    newdata: Any,
    summariser: Summariser | None,
    options: dict[str, Any],
) -> pd.DataFrame | np.ndarray:
    """The table of `pp_average`; without a summariser, its draws."""
    choose("method", method, _METHODS)
    models = named(fits, more, model_names)
    if not all(isinstance(model, FitState) for model in models.values()):
        raise ArgumentError(
            "pp_average needs the fits themselves, to predict from. Give criteria's weights as weights=."
        )
    # The smallest fit says which draws all models have.
    smallest = min(models.values(), key=lambda fit: len(fit.draws)).draws
    rng = generator(options.get("seed"))
    chosen = choose_draws(smallest, options.get("ndraws"), options.get("draw_ids"), rng).chosen
    draw_ids = 1 + rng.permutation(len(smallest) if chosen is None else chosen)
    weights = _weights(models, weights)
    ends = np.round(len(draw_ids) * weights.to_numpy().cumsum()).astype(int)
    predictions = [
        fit.prediction(newdata, **options | {"draw_ids": np.sort(share), "seed": int(rng.integers(2**62))})
        for fit, share in zip(models.values(), np.split(draw_ids, ends[:-1]), strict=True)
        if len(share)
    ]
    ask: Any = partial(quantities.simulation, numeric=True)
    if method in ("posterior_epred", "fitted"):
        ask = quantities.expectation
    elif method in ("predictive_error", "residuals"):
        ask = partial(quantities.errors, method="posterior_predict")
    parts = [ask(prediction) for prediction in predictions]
    if len({None if part.axis is None else tuple(map(str, part.axis)) for part in parts}) > 1:
        raise DataError(
            "These models predict different things: their categories or responses differ, or are in another "
            "order. Give each the same response column and the same kind of family."
        )
    if summariser:
        table = _table(parts, len(draw_ids), summariser)
        table.attrs["weights"] = weights.to_dict()
        return table
    if method in ("posterior_predict", "predict"):
        return np.concatenate([quantities.predicted_responses(prediction) for prediction in predictions])
    return np.concatenate([part.array() for part in parts])
