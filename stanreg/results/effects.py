"""Conditional effects: predictions along one predictor or two."""

from functools import partial
from typing import Any

import pandas as pd

from stanreg.core.errors import ArgumentError
from stanreg.plots.effects import ConditionalEffects
from stanreg.posterior.effects.averages import seeded
from stanreg.posterior.effects.conditional import (
    Conditional,
    read_conditions,
    read_int_conditions,
    spaghetti_draws,
)
from stanreg.posterior.effects.grids import Covariates
from stanreg.posterior.effects.group_effects import GroupEffects
from stanreg.posterior.effects.situations import Situations
from stanreg.posterior.prediction import Prediction
from stanreg.posterior.state import FitState, Names
from stanreg.posterior.summaries import Summariser


def on_grid(fit: FitState, options: dict[str, Any], grid: pd.DataFrame, new_groups: bool) -> Prediction:
    """The predictor on made-up rows."""
    return fit.prediction(grid, **{"allow_new_levels": new_groups} | options).with_true_values()


def _with_groups(
    fit: FitState, options: dict[str, Any], groups: GroupEffects, grid: pd.DataFrame, new_groups: bool
) -> Prediction:
    return on_grid(fit, groups.for_predictor(options), grid, new_groups)


def conditional_effects(
    fit: FitState, effects: Names, options: dict[str, Any], summariser: Summariser, conditions: Any = None,
    int_conditions: Any = None, spaghetti: bool = False, **settings: Any,
) -> ConditionalEffects:  # fmt: skip
    """Predictions along each effect, for each response that has its predictors. `settings` go to `Conditional`."""
    model = fit.model
    options = seeded(options)
    responses = model.responses
    if options.get("resp") is not None:
        responses = [model.response(options["resp"])]
    everything = Covariates(model, responses, fit.unused_columns)
    table = read_conditions(conditions, everything)
    given = read_int_conditions(int_conditions, everything)
    computed = []
    for response in responses:
        covariates = Covariates(model, [response], fit.unused_columns)
        conditional = Conditional(
            partial(_with_groups, fit, options | {"resp": response.name or None}),
            partial(GroupEffects, fit, covariates, options),
            covariates,
            table,
            {name: values for name, values in given.items() if name in covariates.inputs},
            summariser,
            situations=Situations(model, covariates) if model.unit else None,
            kept=spaghetti_draws(spaghetti, options, len(fit.draws)),
            **settings,
        )
        for names in conditional.read(effects):
            everything.check("effects", names)
            if set(names) <= set(covariates.inputs):
                effect = conditional.effect(names)
                if response.name:
                    effect.table.insert(0, "resp__", response.name)
                computed.append(effect)
    if not computed:
        raise ArgumentError("The model has no such predictors to vary. fitted() gives its predictions.")
    return ConditionalEffects(computed, summariser)
