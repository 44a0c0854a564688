"""Survival curves as a table, with the numbers at risk for its figure."""

from dataclasses import replace
from typing import Any

import pandas as pd

from stanreg.plots.effect_table import effect_table
from stanreg.posterior.effects.at_risk import numbers_at_risk
from stanreg.posterior.effects.changes import has_levels
from stanreg.posterior.effects.meaning import Meaning
from stanreg.posterior.effects.question import EffectQuestion
from stanreg.posterior.effects.row_keys import row_keys, varying


def _at_risk(question: EffectQuestion, table: pd.DataFrame) -> dict[str, Any]:
    """The numbers at risk, by the factors that tell the curves apart."""
    covariates = question.covariates
    response = covariates.responses[0]
    # The model's own rows come with any further column that `by` names.
    has_own_rows = question.own_rows and len(question.frame) == len(response.rows.frame)
    data = question.frame if has_own_rows else response.rows.frame
    curves = row_keys(table[table["time"] == table["time"].iloc[0]], Meaning.of(table))
    names = [name for name in varying(curves) if name in data and name not in ("time", "rowid")]
    if question.by is None:
        names = [name for name in names if name != question.id]
    averaged_by = question.by if has_own_rows and question.by else []
    by = [name for name in names if name in averaged_by or has_levels(name, covariates)]
    return numbers_at_risk(response, table["time"].to_numpy(), curves, by, data)


def survival_curves(question: EffectQuestion, times: Any, kind: str) -> Any:
    """What `Fit.survival_curves` returns."""
    table = question.survival(times, kind)
    if isinstance(table, pd.DataFrame) and (kind == "median" or "time" in table):
        if kind != "median":
            table = replace(Meaning.of(table), at_risk=_at_risk(question, table)).attached(table)
        if question.hypothesis is None:
            table = table.drop(columns="pd")
    return effect_table(table)
