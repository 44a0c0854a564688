"""Draws as a long table, in the columns of tidybayes."""

from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, LimitError, warn
from stanreg.design.table import as_frame
from stanreg.posterior import quantities
from stanreg.posterior.effects.datagrid import named_grid, unnamed_groups
from stanreg.posterior.effects.grids import Covariates
from stanreg.posterior.prediction import Prediction
from stanreg.posterior.quantities import Quantity
from stanreg.posterior.state import FitState

MAX_LONG_CELLS = 1_000_000_000


def _warn_of_filled_groups(grid: pd.DataFrame) -> None:
    """Say so if the draws are those of one group that the grid, and not the user, chose."""
    single = [name for name in sorted(unnamed_groups(grid)) if grid[name].nunique() == 1]
    if single:
        levels = ", ".join(f"{name} = {grid[name].iloc[0]}" for name in single)
        warn(
            f"These draws are for {levels}, which the grid filled in. For the population of groups, use "
            "predictions(grid, summary=False); for a median group, re_formula='~0'. Or name a level in datagrid()."
        )


def on_rows(fit: FitState, newdata: Any, options: dict[str, Any]) -> tuple[Prediction, pd.DataFrame]:
    """The predictor on the rows that `newdata` asks for, and those rows with all their columns."""
    model = fit.model
    newdata = named_grid(model, Covariates(model, model.responses), newdata, options.get("re_formula"))
    prediction = fit.prediction(newdata, **options)
    if isinstance(newdata, pd.DataFrame) and options.get("re_formula") is None:
        _warn_of_filled_groups(newdata)
    return prediction, prediction.frame if newdata is None else as_frame(newdata)


def _layout(quantity: Quantity, frame: pd.DataFrame, name: str) -> dict[Any, Any]:
    """Every column but the values. Rows change slowest, then categories, then draws."""
    draws, axis = quantity.prediction.draws, quantity.axis
    for taken in frame.columns.intersection([".row", ".draw", ".resp", ".category", name]):
        raise DataError(f"newdata has a column {taken!r}, which the result needs. Rename or drop it.")
    width = 1 if axis is None else len(axis)
    each = width * len(draws)
    if (cells := len(frame) * each * (frame.shape[1] + 3)) > MAX_LONG_CELLS:
        raise LimitError(
            f"The table would have {cells:,} cells; the most is {MAX_LONG_CELLS:,}. "
            "Give fewer rows, such as those of datagrid(), or set ndraws=."
        )
    numbers = (np.arange(len(draws)) if draws.chosen is None else draws.chosen) + 1
    rows = frame.reset_index(drop=True).assign(**{".row": np.arange(1, len(frame) + 1)})
    columns: dict[Any, Any] = {
        label: pd.Series(own.array.repeat(each), dtype=own.dtype, copy=False) for label, own in rows.items()
    }
    columns[".draw"] = np.tile(numbers, len(frame) * width)
    if axis is not None:
        codes = np.tile(np.arange(width, dtype=np.int16).repeat(len(draws)), len(frame))
        for level, label in enumerate([".resp", ".category"][-axis.nlevels :]):
            places, labels = axis.get_level_values(level).factorize()
            columns[label] = pd.Categorical.from_codes(places.astype(np.int16)[codes], labels.rename(None))
    return columns


def _flat(values: np.ndarray) -> np.ndarray:
    return np.moveaxis(values, 0, -1).ravel()


def long_table(quantity: Quantity, frame: pd.DataFrame, name: str) -> pd.DataFrame:
    """A row for each row of the frame, category and draw, with the quantity in the column `name`."""
    return pd.DataFrame(_layout(quantity, frame, name) | {name: _flat(quantity.array())}, copy=False)


def long_predictions(prediction: Prediction, frame: pd.DataFrame) -> pd.DataFrame:
    """New responses, as the outcome's own numbers or labels."""
    columns = _layout(quantities.simulation(prediction, numeric=False), frame, ".prediction")
    values: Any = _flat(quantities.predicted_responses(prediction))
    family, *others = (response.family for response in prediction.responses)
    if family.categories and not others and values.dtype.kind not in "iufb":
        values = pd.Categorical(values, list(family.categories), family.intercept == "thresholds")
    return pd.DataFrame(columns | {".prediction": values}, copy=False)
