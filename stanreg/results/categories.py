"""Figures of outcomes with categories."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, LimitError
from stanreg.posterior.effects.averages import by_columns, rows_to_average, seeded
from stanreg.posterior.effects.boundaries import boundaries, outcome_labels, plane, probabilities
from stanreg.posterior.effects.categories import probability_table
from stanreg.posterior.effects.conditional import check_resolution, matching_rows, read_conditions
from stanreg.posterior.effects.datagrid import unnamed_groups
from stanreg.posterior.effects.grids import Covariates, crossed
from stanreg.posterior.effects.group_effects import GroupEffects
from stanreg.posterior.effects.points import observed_shares
from stanreg.posterior.population.closed_forms import Outcome
from stanreg.posterior.quantities import Quantity
from stanreg.posterior.state import FitState
from stanreg.posterior.summaries import Summariser
from stanreg.results.effects import on_grid

if TYPE_CHECKING:
    from stanreg.plots.style import Figure

#: Enough draws to place the regions' borders more finely than a line is wide.
_REGION_DRAWS = 400
_LINE_DRAWS = 30
_MAX_LINE_CELLS = 50_000_000


def plot_probabilities(
    fit: FitState, newdata: Any, by: Any, summariser: Summariser, wts: Any, options: dict[str, Any], ax: Any
) -> "Figure":
    """Each category's probability, for each row or each average."""
    from stanreg.plots.categories import check_groups, draw_probabilities

    ordered = fit.model.response(options.get("resp")).family.intercept == "thresholds"
    frame = rows_to_average(fit.model, newdata, by_columns(by), wts)
    if by is None:
        by = newdata is None or wts is not None
    if by is False and not fit.model.unit:
        check_groups(len(frame))
    named = set(by_columns(by) or ())
    if newdata is not None or by is False:
        named |= set(frame) - unnamed_groups(frame)
    covariates = Covariates(fit.model, [fit.model.response(options.get("resp"))])
    groups = GroupEffects(fit, covariates, options, named, Outcome())
    rows = None if newdata is None else groups.with_outer_levels(frame)
    prediction = groups.applied(fit.prediction(rows, **groups.for_predictor(options)))
    table = probability_table(prediction, frame, by, wts, summariser, groups)
    return draw_probabilities(*table, ordered, ax)


def plot_boundaries(
    fit: FitState, x: str | None, y: str | None, ndraws: int | None, conditions: Any, points: bool, resolution: int,
    options: dict[str, Any], ax: Any,
) -> "Figure":  # fmt: skip
    """The most probable category over two predictors, and lines from some draws."""
    from stanreg.plots.categories import draw_boundaries

    response = fit.model.response(options.get("resp"))
    labels = outcome_labels(response.family)
    covariates = Covariates(fit.model, [response])
    x, y = plane(covariates, x, y)
    held = read_conditions(conditions, covariates)
    frame = covariates.frame
    if len(held) > 1 or {x, y} & set(held):
        raise ArgumentError(f"conditions takes one value for each predictor other than {x!r} and {y!r}.")
    check_resolution(resolution)
    xs, ys = (np.array(covariates.span(name, resolution)) for name in (x, y))
    grid = covariates.completed(crossed({x: xs.tolist(), y: ys.tolist()}).merge(held, how="cross"))
    options = seeded(options)

    def chances(count: int) -> Quantity:
        return probabilities(on_grid(fit, options | {"ndraws": count}, grid, covariates.lacks_groups(grid)))

    lines = chances(min(_LINE_DRAWS, len(fit.draws)) if ndraws is None else ndraws)
    if len(grid) * len(lines.prediction.draws) * len(labels) > _MAX_LINE_CELLS:
        raise LimitError("The lines would take too much memory. Lower ndraws or resolution.")
    mean = chances(min(_REGION_DRAWS, len(fit.draws))).reduce(lambda v: v.mean(axis=-1, keepdims=True), 1)
    shares = observed_shares(response, frame).to_numpy()
    seen = shares.argmax(axis=1) if response.family.categories else shares[:, 0]
    shown = matching_rows(covariates, held.iloc[0].to_dict()) & points
    data = pd.DataFrame(np.column_stack([frame[x], frame[y], seen])[shown], columns=[x, y, ""])
    regions = pd.DataFrame(mean[..., 0].T, columns=list(labels))
    borders = boundaries(response.family, lines.array())
    ordered = response.family.intercept == "thresholds"
    return draw_boundaries(xs, ys, regions, borders, data, response.syntax.text, ordered, ax)
