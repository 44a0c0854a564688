"""The probability of each category or alternative, as a table to plot."""

from typing import Any

import pandas as pd

from stanreg.posterior.effects.averages import Estimand, averaged, by_columns, by_row
from stanreg.posterior.effects.boundaries import probabilities
from stanreg.posterior.effects.estimates import Presentation
from stanreg.posterior.effects.grids import Covariates, spelled
from stanreg.posterior.effects.situations import Situations
from stanreg.posterior.effects.weights import row_weights
from stanreg.posterior.prediction import Prediction
from stanreg.posterior.quantities import expectation
from stanreg.posterior.summaries import Summariser


def probability_table(
    prediction: Prediction, frame: pd.DataFrame, by: Any, wts: Any, summariser: Summariser
) -> tuple[pd.DataFrame, str, str]:
    """Estimates by `tick` and `category`, the name of what the ticks show, and the name of the outcome."""
    model, (response,) = prediction.model, prediction.responses
    names, weights, outcome = by_columns(by), row_weights(wts, model, [response], frame), response.syntax.text
    summarised = Presentation(summariser).table
    if model.unit:
        situations = Situations(model, Covariates(model, [response]))
        outcome = situations.alternative
        names = [name for name in ([model.unit] if names is None else names) if name != outcome]
        estimand = Estimand.of(expectation(prediction))
        table = summarised(averaged(estimand, frame, [*names, outcome], weights, situations))
        keys, labels = table.iloc[:, : len(names)], table.iloc[:, len(names)]
    elif names is None:
        table = summarised(by_row(Estimand.of(probabilities(prediction)), frame[[]]))
        names = [name for name in frame if name in model.rows.frame and frame[name].nunique() > 1]
        keys, labels = frame[names].iloc[table["rowid"]], table["category"]
    else:
        table = summarised(averaged(Estimand.of(probabilities(prediction)), frame, names, weights))
        keys, labels = table.iloc[:, : len(names)], table["category"]
    ticks = [", ".join(map(spelled, row)) for row in keys.to_numpy(object)]
    return table.assign(tick=ticks, category=labels), ", ".join(names), outcome
