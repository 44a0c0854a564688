"""Figures for outcomes with categories: their probabilities, their regions, and a tree over them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from contourpy import contour_generator
from matplotlib.collections import LineCollection

from stanreg.core.errors import LimitError
from stanreg.plots.curves import dodge, draw_intervals, jittered, label_levels, side_legend
from stanreg.plots.style import GREY, INK, MARKERS, Figure, colours, panels, text
from stanreg.posterior.effects.boundaries import Boundary
from stanreg.posterior.effects.estimates import ESTIMATES

MAX_GROUPS = 60
_DASHES = ("solid", (0, (7, 3)), (0, (2, 1.5)), (0, (6, 2, 1, 2)))


def check_groups(count: int) -> None:
    if count > MAX_GROUPS:
        raise LimitError(
            f"The plot would have {count:,} groups; the most is {MAX_GROUPS}. Average with by=True or by a factor, "
            "or follow a number with conditional_effects()."
        )


def draw_probabilities(table: pd.DataFrame, group: str, outcome: str, ordered: bool, ax: Any) -> Figure:
    """The estimates of each `category` at each `tick`, or as bars if there is no `group`."""
    table = table.drop_duplicates(["tick", "category"])
    labels, ticks = table["category"].unique().tolist(), pd.Index(table["tick"].unique())
    check_groups(len(ticks))
    figure, (axes,) = panels(size=(min(16.0, max(5.5, 2 + 0.18 * len(table))), 3.8), ax=ax)
    for k, (label, colour) in enumerate(zip(labels, colours(len(labels), ordered), strict=True)):
        own = table[table["category"] == label]
        values = own[ESTIMATES].to_numpy()
        if group:
            places = ticks.get_indexer(own["tick"]) + dodge(k, len(labels))
            draw_intervals(axes, places, values, colour, k, label)
        else:
            axes.bar(k, values[0, 0], 0.7, color=colour, alpha=0.6)
            draw_intervals(axes, [k], values, INK, 0, label)
    label_levels(axes, list(ticks) if group else labels)
    axes.set(xlabel=text(group or outcome), ylabel="Probability", ylim=(0, 1.06 * axes.dataLim.ymax))
    axes.grid(axis="y", color=GREY, alpha=0.2)
    if group:
        side_legend(axes, outcome)
    return figure


def draw_boundaries(
    xs: np.ndarray,
    ys: np.ndarray,
    chances: pd.DataFrame,
    lines: Iterable[Boundary],
    points: pd.DataFrame,
    outcome: str,
    ordered: bool,
    ax: Any,
) -> Figure:
    """`chances` and `lines` run over the grid with x changing slowest; `points` has x, y and the label's place."""
    figure, (axes,) = panels(size=(7.0, 4.8), ax=ax)
    shape, (x, y, seen) = (len(xs), len(ys)), (points.iloc[:, k] for k in range(3))
    rng = np.random.default_rng(0)
    across, up = jittered(x, x, rng), jittered(y, y, rng)
    values, area = chances.to_numpy(), float(np.clip(8000 / max(len(points), 1), 2, 18))
    for k, (label, colour) in enumerate(zip(chances, colours(chances.shape[1], ordered), strict=True)):
        lead = (values[:, k] - np.delete(values, k, axis=1).max(axis=1)).reshape(shape).T
        axes.contourf(xs, ys, lead, levels=[0, 2], colors=[colour], alpha=0.16)
        axes.scatter(
            across[seen == k], up[seen == k], area, colour, marker=MARKERS[k % len(MARKERS)], linewidths=0,
            label=text(label), zorder=3, clip_on=False, rasterized=len(points) > 5000,
        )  # fmt: skip
    for k, boundary in enumerate(lines):
        dashes: Any = _DASHES[k % len(_DASHES)] if boundary.name else "solid"
        fields = (np.ma.masked_invalid(field.reshape(shape).T) for field in boundary.field)
        paths: Any = [
            path for z in fields for path in contour_generator(xs, ys, z, line_type="Separate").lines(0)
        ]
        contours = LineCollection(paths, colors=INK, linewidths=0.6, linestyles=[dashes], alpha=0.35)
        axes.add_collection(contours)
        if boundary.name:
            axes.plot([], [], color=INK, linewidth=1, linestyle=dashes, label=text(boundary.name))
    axes.set(xlabel=text(x.name), ylabel=text(y.name))
    side_legend(axes, outcome, handlelength=2.4, markerscale=(30 / area) ** 0.5)
    return figure
