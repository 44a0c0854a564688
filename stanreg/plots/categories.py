"""Figures for outcomes with categories: their probabilities, their regions, and a tree over them."""

from collections.abc import Iterable, Mapping, Sequence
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


def draw_tree(splits: Mapping[str, Sequence[Sequence[Any]]], categories: Sequence[Any], ax: Any) -> Figure:
    """`splits` has the labels to the left and right of each node, in pre-order."""
    leaves = [label for side in next(iter(splits.values())) for label in side]
    places: dict[tuple[Any, ...], tuple[float, float]] = {(label,): (k, 0) for k, label in enumerate(leaves)}
    for left, right in reversed(list(splits.values())):
        (x1, y1), (x2, y2) = places[tuple(left)], places[tuple(right)]
        places[(*left, *right)] = ((x1 + x2) / 2, max(y1, y2) + 1)
    height = places[tuple(leaves)][1]
    width = max(1.3, 0.5 + 0.09 * max(len(str(label)) for label in leaves))
    size = (min(40.0, width * len(leaves) + 0.5), min(40.0, 0.9 * height + 0.9))
    figure, (axes,) = panels(size=size, ax=ax)
    centred: dict[str, Any] = {"ha": "center", "va": "center", "color": INK}
    for name, (left, right) in splits.items():
        x, y = places[(*left, *right)]
        for side, chance, align in ((left, "p", "right"), (right, "1 − p", "left")):
            end = places[tuple(side)]
            axes.plot([x, end[0], end[0]], [y, y, end[1]], color=GREY, linewidth=1.2)
            offset = (-4 if align == "right" else 4, 0)
            axes.annotate(chance, (end[0], y - 0.3), offset, textcoords="offset points", ha=align, fontsize=9)
        axes.text(x, y, name, bbox={"boxstyle": "round,pad=0.35", "fc": "white", "ec": GREY}, **centred)
    for label, colour in zip(categories, colours(len(categories)), strict=True):
        box = {"boxstyle": "round,pad=0.45", "fc": "white", "ec": colour, "lw": 2.2}
        axes.text(*places[(label,)], text(label), bbox=box, **centred)
    axes.set(xlim=(-0.6, len(leaves) - 0.4), ylim=(-0.35, height + 0.3))
    axes.set_title("Each node is the log odds of its left branch, logit(p)", fontsize=9, color=INK)
    axes.set_axis_off()
    return figure
