"""Predictive checks that average within bins: calibration curves and binned residuals."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import ndtri

from stanreg.core.errors import ArgumentError, DataError
from stanreg.plots import drawing
from stanreg.plots.frequencies import Panels
from stanreg.plots.replicates import CELLS, Replicates
from stanreg.plots.style import GREY, MARKERS, colours, text
from stanreg.posterior.criteria.binning import binned
from stanreg.posterior.criteria.forecasts import forecasts
from stanreg.posterior.labels import has_labels

#: More labels than this are pooled in one curve.
MAX_CURVES = 8
#: With many rows in a bin, this many draws place its mean finely enough.
_LEAST_DRAWS = 1000


def _curves(
    data: Replicates, grid: Panels, bins: int | None, power: float, x: np.ndarray | None = None
) -> Iterator[tuple[Axes, pd.DataFrame, dict[str, Any]]]:
    """Each panel's bins for each label, with a style. By default, n observations get n to the `power` bins."""
    if bins is not None:
        drawing.check_count("bins", bins)
    if data.censored.any():
        raise DataError("Censored responses would bias the averages of this check. Use type='loo_pit'.")
    leave_out = data.fitted and data.options.get("re_formula") is None
    enough = max(_LEAST_DRAWS, CELLS // len(data.frame))
    ndraws = enough if enough < len(data.draws) else None
    prediction = data.prediction(ndraws, **{"resp": None} if leave_out else {})
    found = forecasts(prediction, data.response, leave_out, spreads=True)
    data.notes.append(
        "Each prediction leaves out its own observation." if leave_out else "Nothing is left out."
    )
    if count := found.unreliable.sum():
        data.notes.append(f"{count} observations have a high Pareto k, so their predictions are unreliable.")
    places = list(range(len(found.labels)))
    curves = {text(label): [k] for k, label in enumerate(found.labels)}
    if len(places) == 2:
        curves = {text(f"{data.name} = {found.labels[1]}"): [1]}
    elif len(places) > MAX_CURVES:
        if x is not None:
            raise ArgumentError(
                f"More than {MAX_CURVES} labels are pooled, and along x their residuals would cancel. Leave x out."
            )
        curves = {f"all {len(places)} labels": places}
    units, shades = prediction.cases[data.rows].astype(int), colours(len(curves))
    usable = (found.weights[units] > 0) & np.isfinite(found.expected[units]).all(axis=1)
    if x is not None:
        usable &= np.isfinite(x)
    for axes, own in grid:
        own = own[usable[own]]
        size = found.copies[units[own]].sum()
        if "trials" in data.response.additions:
            size = found.weights[units[own]].sum()
        count = bins or int(np.clip(round(size**power), 2, 10 if power < 0.5 or len(curves) > 1 else 40))
        for (name, labels), colour, marker in zip(curves.items(), shades, MARKERS, strict=False):
            # An alternative that was not on offer was not forecast.
            kept = own[found.expected[units[own]][:, labels].any(axis=1)] if data.family.unit else own
            if len(kept):
                table = binned(found, units[kept], labels, count, leave_out, None if x is None else x[kept])
                yield axes, table, {"color": colour, "marker": marker, "markersize": 4, "label": name}


def _critical(prob: float) -> float:
    drawing.check_mass(prob)
    return float(ndtri(min((1 + prob) / 2, 1 - 1e-12)))


def calibration(data: Replicates, grid: Panels, *, prob: float = 0.9, bins: int | None = None) -> None:
    """How often each label occurred, against its predicted probability. Intervals should reach the diagonal."""
    z = _critical(prob)
    for axes, table, style in _curves(data, grid, bins, 1 / 3):
        expected, observed, variance = table[["expected", "observed", "variance"]].to_numpy().T
        # Wilson's interval, for as many independent trials as would have this variance.
        pull = z**2 * variance / np.maximum(expected * (1 - expected), 1e-300)
        centre = (observed + pull / 2) / (1 + pull)
        half = np.sqrt(pull * np.maximum(observed * (1 - observed), 0) + pull**2 / 4) / (1 + pull)
        axes.plot(expected, observed, linewidth=1, **style)
        axes.vlines(expected, centre - half, centre + half, color=style["color"], alpha=0.5, linewidth=1.2)
    for axes, _ in grid:
        top = min(1.0, 1.05 * max(axes.dataLim.xmax, axes.dataLim.ymax, 1e-9))
        axes.plot([0, top], [0, top], "--", color=GREY, linewidth=1, zorder=0, label="calibrated")
        axes.set(xlabel=drawing.wrapped(f"predicted probability of {data.name}", 44), ylabel="observed share")
    data.notes.append(f"Bars are {drawing.percent(prob)} intervals.")


def error_binned(
    data: Replicates, grid: Panels, *, prob: float = 0.9, bins: int | None = None, x: str | None = None
) -> None:
    """Mean residuals along the prediction or a column, between the bounds that the model expects of them."""
    z, along = _critical(prob), None
    if x is not None:
        if not pd.api.types.is_numeric_dtype(values := data.column("x", x)):
            raise ArgumentError(f"x={x!r} must be a column of numbers. For a factor, use group={x!r}.")
        along = values.to_numpy(float, na_value=np.nan)
    for axes, table, style in _curves(data, grid, bins, 1 / 2, along):
        bound = z * np.sqrt(table["variance"])
        axes.plot(table["x"], table["observed"] - table["expected"], linewidth=0.6, **style)
        axes.fill_between(table["x"], -bound, bound, color=style["color"], alpha=0.13, linewidth=0)
        axes.vlines(table["x"], -bound, bound, color=style["color"], alpha=0.3, linewidth=0.8)
    predicted = f"predicted {'probability of ' * has_labels(data.response)}{data.name}"
    for axes, _ in grid:
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.set(xlabel=drawing.wrapped(x or predicted, 44), ylabel="mean of observed − predicted")
    data.notes.append(f"The band should hold {drawing.percent(prob)} of the points.")
