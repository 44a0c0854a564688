"""The probability of each category or alternative, as a table to plot."""

from typing import Any

import pandas as pd

from stanreg.posterior.effects.averages import Estimand, averaged, by_columns, by_row, population_of
from stanreg.posterior.effects.boundaries import probabilities
from stanreg.posterior.effects.estimates import Presentation
from stanreg.posterior.effects.grids import Covariates, spelled
from stanreg.posterior.effects.group_effects import GroupEffects
from stanreg.posterior.effects.situations import Situations
from stanreg.posterior.effects.weights import row_weights
from stanreg.posterior.population.integral import integrated
from stanreg.posterior.prediction import Prediction
from stanreg.posterior.quantities import expectation
from stanreg.posterior.summaries import Summariser


def probability_table(
    prediction: Prediction,
    frame: pd.DataFrame,
    by: Any,
    wts: Any,
    summariser: Summariser,
    groups: GroupEffects,
) -> tuple[pd.DataFrame, str, str]:
    """Estimates by `tick` and `category`, the name of what the ticks show, and the name of the outcome."""
    model, (response,) = prediction.model, prediction.responses
    names, weights, outcome = by_columns(by), row_weights(wts, model, [response], frame), response.syntax.text
    chances = expectation(prediction) if model.unit else probabilities(prediction)
    estimand = Estimand.of(integrated(chances, population_of(groups, frame, names, weights)))
    summarised = Presentation(summariser).table
    if model.unit:
        situations = Situations(model, Covariates(model, [response]))
        outcome = situations.alternative
        names = [name for name in ([model.unit] if names is None else names) if name != outcome]
        table = summarised(averaged(estimand, frame, [*names, outcome], weights, situations))
        keys, labels = table.iloc[:, : len(names)], table.iloc[:, len(names)]
    elif names is None:
        table = summarised(by_row(estimand, frame[[]]))
        names = [name for name in frame if name in model.rows.frame and frame[name].nunique() > 1]
        keys, labels = frame[names].iloc[table["rowid"]], table["category"]
    else:
        table = summarised(averaged(estimand, frame, names, weights))
        keys, labels = table.iloc[:, : len(names)], table["category"]
    ticks = [", ".join(map(spelled, row)) for row in keys.to_numpy(object)]
    return table.assign(tick=ticks, category=labels), ", ".join(names), outcome
