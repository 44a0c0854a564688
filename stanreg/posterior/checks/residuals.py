"""Quantile and Pearson residuals."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import choose
from stanreg.model.response import Response
from stanreg.posterior import quantities
from stanreg.posterior.checks.cumulative import is_indicator, limits, normal_scores
from stanreg.posterior.counts import is_held_out
from stanreg.posterior.criteria.left_out_predictions import LeftOut, weighted_mean
from stanreg.posterior.labels import has_order
from stanreg.posterior.prediction import Chunk, Prediction
from stanreg.posterior.quantities import Quantity
from stanreg.posterior.state import FitState
from stanreg.posterior.summaries import Summariser


def quantile_residuals(fit: FitState, newdata: Any, options: dict[str, Any]) -> pd.Series:
    """Each row's randomised quantile residual. Several responses' residuals stand under their names."""
    fit = fit.parts[0] if fit.imputations > 1 else fit
    responses = fit.prediction(newdata, **options).responses
    by_name = {response.name: _of_response(fit, response, newdata, options) for response in responses}
    if len(responses) == 1:
        return by_name[responses[0].name]
    return pd.concat(by_name, names=["resp"])


def _of_response(fit: FitState, response: Response, newdata: Any, options: dict[str, Any]) -> pd.Series:
    prediction = fit.prediction(newdata, **options | {"resp": response.name or None})
    family = response.family
    by_category = family.categories and not has_order(family)
    axis = quantities.expectation(prediction).axis if by_category else None
    left_out = None
    if fit.model.sample_prior != "only" and not is_held_out(prediction):
        left_out = LeftOut(
            fit.prediction(newdata, **options | {"resp": fit.model.left_out(response)}), response
        )
        prediction = left_out.prediction
    place = list(prediction.responses).index(response)

    def compute(chunk: Chunk) -> np.ndarray:
        y = chunk.ys[place]
        lower, upper = limits(
            response, y, chunk.ps[place], prediction.draws, chunk.rng, sequential=not left_out
        )
        # One share serves all draws, or their mean would tend to the middle of the step.
        probabilities = lower + chunk.rng.random((*lower.shape[:-1], 1)) * (upper - lower)
        return probabilities if by_category else probabilities[0]

    quantity = Quantity(prediction, compute, axis, observed=True)
    if left_out:
        probabilities = left_out.reduce(quantity, weighted_mean, 1)
    else:
        probabilities = quantity.reduce(lambda values: values.mean(axis=-1, keepdims=True), 1)
    return quantity.framed(normal_scores(probabilities), ["residual"])["residual"]


def pearson_residuals(prediction: Prediction, method: str) -> Quantity:
    """Draws of each error, over the standard deviation of the row's posterior predictive distribution."""
    errors = quantities.errors(prediction, method)
    replicates = quantities.simulation(prediction, numeric=True)
    means = quantities.expectation(prediction)
    indicators = all(_is_zero_or_one(response) for response in prediction.responses)

    def compute(chunk: Chunk) -> np.ndarray:
        error = errors.compute(chunk)
        if indicators:
            chance = means.compute(chunk).mean(axis=-1, keepdims=True)
            return error / np.sqrt(chance * (1 - chance))
        # Errors from new draws vary as those do, and drawing is the slow step.
        varying = error if method == "posterior_predict" else replicates.compute(chunk)
        variance = varying.var(axis=-1, ddof=1, keepdims=True)
        if (variance == 0).any():
            # A count so rare that no replicate has one varies about as much as its mean.
            rate = np.abs(means.compute(chunk) - replicates.compute(chunk)).mean(axis=-1, keepdims=True)
            variance = np.where(variance == 0, rate, variance)
        return error / np.sqrt(variance)

    return replace(errors, compute=compute)


def _is_zero_or_one(response: Response) -> bool:
    family = response.family
    return is_indicator(family) or bool(family.categories and not family.vector_valued)


def residuals(
    fit: FitState,
    newdata: Any,
    options: dict[str, Any],
    type: str,
    method: str,
    summariser: Summariser | None,
) -> Any:
    """Residuals of any type. Those that have draws come as a table, or without a summariser as an array."""
    choose("type", type, ("ordinary", "pearson", "quantile"))
    if type == "quantile":
        return quantile_residuals(fit, newdata, options)
    compute = pearson_residuals if type == "pearson" else quantities.errors
    quantity = compute(fit.prediction(newdata, **options), method)
    return quantity.table(summariser) if summariser else quantity.array()
