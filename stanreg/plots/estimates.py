"""Drawing a table of effects: intervals by term, or ribbons along a number."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter

from stanreg.core.errors import choose
from stanreg.plots.categories import check_groups
from stanreg.plots.curves import dodge, shared_legend
from stanreg.plots.drawing import footnote, wrapped
from stanreg.plots.held import held_note
from stanreg.plots.layout import Layout, lay_out
from stanreg.plots.style import GREY, INK, MARKERS, Figure, colours, panels, text
from stanreg.posterior.effects.estimates import ESTIMATES
from stanreg.posterior.effects.meaning import Meaning
from stanreg.posterior.effects.row_keys import row_keys, single_values, with_usual_names, written

#: More rows than this share the height, and go without labels.
_LABELLED_ROWS = 60
_LONGEST_LABEL = 50
#: A ribbon with at most so many estimates marks each.
_MARKED_POINTS = 12
#: More intervals than this are stored as a picture within a PDF.
_MOST_VECTORS = 5000
#: In points: a line of the numbers at risk, and the room that the axis takes above them.
_LINE = 13
_BELOW_AXIS = 44
_POINTS_AN_INCH = 72


def _minus(label: str) -> str:
    return label.replace(" - ", " − ")


def _draw_rows(axes: Axes, points: pd.DataFrame, layout: Layout, shades: Mapping[str, str]) -> None:
    """A horizontal interval for each row and series. One without an end runs to an arrow at the edge."""
    order = points.groupby("place", sort=False)["estimate"].first()
    labels = order.sort_values(ascending=False).index if layout.sorts_rows else order.index
    weight = float(np.clip(_LABELLED_ROWS / 2 / len(labels), 0.3, 1))
    values = layout.points[ESTIMATES].to_numpy()
    finite = values[np.isfinite(values)]
    margin = 0.1 * np.ptp(finite) if len(finite) else 0
    edges = (finite.min() - margin, finite.max() + margin) if len(finite) else (0, 1)
    for k, (series, colour) in enumerate(shades.items()):
        part = points[points["series"] == series]
        y = labels.get_indexer(part["place"]) + dodge(k, len(shades))
        low, high = (part[end].clip(*edges) for end in ("conf_low", "conf_high"))
        style: dict[str, Any] = {"color": colour, "rasterized": len(part) > _MOST_VECTORS}
        axes.hlines(y, low, high, linewidth=1.8 * weight, alpha=1 if weight == 1 else 0.45, **style)
        marker = MARKERS[k % len(MARKERS)]
        axes.plot(part["estimate"], y, marker, markersize=6 * weight, label=text(_minus(series)), **style)
        for end, edge, arrow in zip(("conf_low", "conf_high"), edges, "<>", strict=True):
            if (is_open := np.isinf(part[end]).to_numpy()).any():
                axes.plot(np.full(is_open.sum(), edge), y[is_open], arrow, markersize=6 * weight, **style)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    if len(labels) <= _LABELLED_ROWS:
        axes.set_yticks(range(len(labels)), [wrapped(_minus(label), _LONGEST_LABEL) for label in labels])
        axes.grid(axis="y", color="#eeeeee")
        axes.set_ylabel(wrapped(layout.axis_title))
    else:
        axes.set_yticks([])
        axes.set_ylabel(wrapped(layout.axis_title + ", in order of the estimates" * layout.sorts_rows))


def _draw_along(axes: Axes, points: pd.DataFrame, layout: Layout, shades: Mapping[str, str]) -> None:
    """A ribbon for each series, or an interval at each of its places."""
    for k, (series, colour) in enumerate(shades.items()):
        part = points[points["series"] == series].sort_values("place", kind="stable")
        x = part["place"]
        style: dict[str, Any] = {"color": colour, "label": text(_minus(series)), "zorder": 2.5}
        marker = MARKERS[k % len(MARKERS)]
        if layout.kind == "ribbons" and len(part) > 1:
            marker = marker if len(part) <= _MARKED_POINTS else ""
            axes.plot(x, part["estimate"], marker=marker, markersize=4.5, linewidth=1.8, **style)
            axes.fill_between(x, part["conf_low"], part["conf_high"], color=colour, alpha=0.2, linewidth=0)
        else:
            many = len(part) > _MOST_VECTORS
            axes.vlines(
                x, part["conf_low"], part["conf_high"], color=colour, alpha=0.3, lw=1, rasterized=many
            )
            axes.plot(x, part["estimate"], marker, markersize=3.5, rasterized=many, **style)
    if points["place"].dtype.kind == "M":
        axes.xaxis.set_major_formatter(
            ConciseDateFormatter(axes.xaxis.get_major_locator(), points["place"].dt.tz)
        )
    elif points["place"].nunique() <= _MARKED_POINTS and (points["place"] % 1 == 0).all():
        axes.locator_params(axis="x", integer=True)
    axes.set_xlabel(wrapped(layout.axis_title))


def _strata_at_risk(table: pd.DataFrame, meaning: Meaning) -> dict[str, list[int]]:
    """The numbers at risk in those strata that the table still has."""
    keys = row_keys(table, meaning)
    by = meaning.at_risk["by"]
    shown = set(written(keys, by, bare=by)) if set(by) <= set(keys) else set()
    return {label: counts for label, counts in meaning.at_risk["counts"].items() if label in shown}


def _draw_at_risk(
    axes: Axes, meaning: Meaning, strata: Mapping[str, list[int]], shades: Mapping[str, str]
) -> None:
    """A line of counts for each stratum, under ticks at their times."""
    times = meaning.at_risk["times"]
    first, last = axes.get_xlim()
    axes.set_xticks([time for time in times if first <= time <= last])
    style: dict[str, Any] = {"textcoords": "offset points", "va": "top", "fontsize": 9}
    axes.annotate(
        "Number at risk", (0, 0), (0, -_BELOW_AXIS), "axes fraction", color=INK, weight="bold", **style
    )
    for line, (label, counts) in enumerate(strata.items(), 1):
        drop = -_BELOW_AXIS - _LINE * line
        colour = shades.get(label, INK) if label else INK
        # Without a curve of that name in the legend, a level needs its column's name.
        name = label if label in shades else f"{', '.join(meaning.at_risk['by'])} = {label}"
        axes.annotate(
            text(name if label else "all"),
            (0, 0),
            (-10, drop),
            "axes fraction",
            ha="right",
            color=colour,
            **style,
        )
        for time, count in zip(times, counts, strict=True):
            if first <= time <= last:
                place = ("data", "axes fraction")
                axes.annotate(f"{count:,}", (time, 0), (0, drop), place, ha="center", color=INK, **style)


def _panel_size(layout: Layout, count: int, lines_below: int) -> tuple[float, float]:
    """In inches."""
    points = layout.points
    series = points["series"].nunique()
    width = 5.6 if count == 1 else 3.6
    width += (series > 1) * (0.6 + 0.07 * points["series"].str.len().max()) / min(count, 2)
    if layout.kind != "rows":
        return width, (4.0 if count == 1 else 3.0) + lines_below * _LINE / _POINTS_AN_INCH
    rows = points.groupby(["panel", "measure"])["place"].nunique().max()
    if rows > _LABELLED_ROWS:
        return width, 4.0
    width += 0.06 * min(_LONGEST_LABEL, points["place"].str.len().max())
    return width, 1.3 + min(9.0, rows * (0.17 + 0.11 * series))


def _share_scales(grid: Sequence[Axes], measures: list[str], rows: bool) -> None:
    """Give the panels of each measure one scale."""
    for axes, measure in zip(grid, measures, strict=True):
        first = grid[measures.index(measure)]
        if axes is not first:
            share = axes.sharex if rows else axes.sharey
            share(first)


def draw_table(
    table: pd.DataFrame,
    ax: Any = None,
    along: str | None = None,
    ncol: int | None = None,
    at_risk: bool = True,
) -> Figure:
    """The figure of a table of effects."""
    choose("at_risk", at_risk, (True, False))
    meaning = Meaning.of(table)
    table = with_usual_names(table)
    layout = lay_out(table, meaning, along)
    labels = layout.points["series"].unique().tolist()
    check_groups(len(labels))
    shades = dict(zip(labels, colours(len(labels), meaning.ordered and meaning.series in table), strict=True))
    if ax is not None and layout.points["measure"].nunique() > 1:  # The user has asked for one axis.
        layout = replace(layout, points=layout.points.assign(measure=meaning.label))
    parts = list(layout.points.groupby(["panel", "measure"], sort=False))
    one_measure = layout.points["measure"].nunique() == 1
    over_time = layout.kind == "ribbons" and layout.axis_title == meaning.time_label
    strata = _strata_at_risk(table, meaning) if at_risk and over_time and meaning.at_risk else {}
    rows = layout.kind == "rows"
    size = _panel_size(layout, len(parts), len(strata) + bool(strata))
    shared = {"sharex" if rows else "sharey": layout.shares_scale and one_measure}
    figure, grid = panels(len(parts), ncol, size, ax=ax, **shared)
    if layout.shares_scale and not one_measure:
        _share_scales(grid, [measure for (_, measure), _ in parts], rows)
    for axes, ((title, measure), points) in zip(grid, parts, strict=True):
        heading = replace(meaning, label=measure).heading
        if meaning.null is not None:
            mark = axes.axvline if rows else axes.axhline
            mark(meaning.null, color=GREY, linewidth=0.8, zorder=1)
        if rows:
            _draw_rows(axes, points, layout, shades)
            axes.set_xlabel(wrapped(heading, 60 if len(parts) == 1 else 36))
            axes.locator_params(axis="x", nbins=6)
        else:
            _draw_along(axes, points, layout, shades)
            axes.set_ylabel(wrapped(heading, 45 if len(parts) == 1 else 32))
            if meaning.unit_range:
                axes.set_ylim(-0.02, 1.02)
        axes.set_title(wrapped(_minus(str(title)), 40), fontsize=10)
    if strata:
        _draw_at_risk(grid[0], meaning, strata, shades)
    if len(labels) > 1:
        shared_legend(figure, grid, grid[0], layout.legend_title)
    if ax is None:
        # A comparison changes its term, whatever value the row has for it.
        held = {} if "term" in table else single_values(table, [*meaning.held, *meaning.predictors])
        notes = [f"{meaning.intervals().capitalize()}.", meaning.conditions, held_note([held])]
        footnote(figure, " ".join(filter(None, notes)))
    return figure
