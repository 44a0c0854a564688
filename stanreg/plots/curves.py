"""Drawing conditional effects: curves with bands, points with intervals, and surfaces."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.dates import ConciseDateFormatter

from stanreg.core.errors import ArgumentError, choose
from stanreg.core.indexes import evenly_spaced
from stanreg.design.dates import days, is_dated
from stanreg.plots.drawing import footnote, label_ticks, wrapped
from stanreg.plots.held import held_note
from stanreg.plots.style import INK, MARKERS, USER_AXES, Figure, colours, panels, text
from stanreg.posterior.effects.conditional import Effect
from stanreg.posterior.effects.grids import spelled
from stanreg.posterior.effects.weights import quantiles

_BINS = 8
#: The colour of the data beside a single curve.
_DATA = "#666666"
_MOST_IN_LEGEND = 24
#: Data with at most this many values are jittered, and a rug has at most so many marks.
_FEW_VALUES, _MOST_MARKS = 25, 2000
_LEGEND_STYLE: dict[str, Any] = {
    "frameon": False,
    "fontsize": 9,
    "title_fontsize": 9,
    "alignment": "left",
    "handlelength": 1.4,
}
#: A surface fades between these distances from the nearest observation, as shares of its sides, to this opacity.
_NEAR, _FAR = 0.05, 0.15
_FAINTEST = 0.12


@dataclass(frozen=True)
class _Panel:
    effect: Effect
    table: pd.DataFrame
    #: The values of the columns that set it apart from the effect's other panels.
    where: dict[str, Any]
    title: str


def _split(effect: Effect) -> Iterator[_Panel]:
    table, facets = effect.table, {"cond__": ""}
    if "cats__" in table and effect.surface:
        facets["cats__"] = f"{effect.category_label} = "
    elif "cats__" in table and len(effect.variables) == 2:
        facets["effect2__"] = f"{effect.variables[1]} = "
    titled = [name for name in facets if name != "cond__" or set(table[name]) != {"1"}]
    for key, part in table.groupby(list(facets), sort=False, observed=True):
        where = dict(zip(facets, key, strict=True))
        yield _Panel(
            effect, part, where, ", ".join(f"{facets[name]}{spelled(where[name])}" for name in titled)
        )


def label_levels(axes: Axes, labels: Sequence[Any]) -> None:
    """Put labels at 0, 1, 2, ... of the horizontal axis."""
    label_ticks(axes, np.arange(len(labels)), labels)
    axes.set_xlim(-0.6, len(labels) - 0.4)


def dodge(place: int, count: int) -> float:
    """How far one of several series stands from its tick."""
    return (place - (count - 1) / 2) * min(0.18, 0.75 / count)


def draw_intervals(axes: Axes, x: Any, values: np.ndarray, colour: str, place: int, label: Any) -> None:
    """Points with vertical intervals, from rows of estimate, lower and upper end."""
    axes.vlines(x, values[:, 1], values[:, 2], color=colour, linewidth=1.8, zorder=2.5)
    # The white edge sets it off from any data behind it.
    style: dict[str, Any] = {"color": colour, "markersize": 7.5, "markeredgecolor": "white", "zorder": 2.6}
    axes.plot(x, values[:, 0], MARKERS[place % len(MARKERS)], label=text(label), **style)


def side_legend(axes: Axes, title: str, **options: Any) -> None:
    """A legend beside the panel, where it hides nothing."""
    count = len(axes.get_legend_handles_labels()[0])
    # Only a layout engine makes room beside a panel of the user's figure.
    inside = axes in USER_AXES and axes.figure.figure.get_layout_engine() is None
    place: dict[str, Any] = {} if inside else {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
    if count <= _MOST_IN_LEGEND:
        axes.legend(title=text(title), ncols=1 + (count > 12), **_LEGEND_STYLE | place | options)


def shared_legend(figure: Figure, grid: Sequence[Axes], source: Axes, title: str) -> None:
    """One legend for all panels, with the entries of `source`."""
    handles, labels = source.get_legend_handles_labels()
    if len(grid) == 1:
        side_legend(source, title)
    elif len(handles) <= _MOST_IN_LEGEND:
        figure.legend(handles, labels, loc="outside right center", title=text(title), **_LEGEND_STYLE)


def jittered(values: pd.Series, among: pd.Series, rng: np.random.Generator) -> Any:
    """The values, moved a little at random if `among`, their whole column, repeats a few numbers."""
    if among.dtype.kind not in "iufb":
        return values
    distinct = np.unique(among.to_numpy(float))
    if not 1 < len(distinct) <= min(_FEW_VALUES, len(among) / 2):
        return values
    width = min(0.2 * np.diff(distinct).min(), 0.03 * np.ptp(distinct))
    return values.to_numpy(float) + rng.uniform(-width, width, len(values))


def _numbers(values: pd.Series) -> np.ndarray:
    return days(values) if is_dated(values) else values.to_numpy(float)


def _points(panel: _Panel, observed: pd.DataFrame, series: str | None, label: Any) -> pd.DataFrame:
    """The data of one series; for categories, their shares in a few bins."""
    effect, where = panel.effect, panel.where | ({series: label} if series else {})
    first, second = effect.variables[0], effect.variables[-1]
    rows = observed[observed["cond__"] == where["cond__"]]
    if "effect2__" in where:
        known = effect.table.drop_duplicates(second)
        if rows[second].dtype.kind in "iufmM" and known[second].dtype.kind in "iufmM":
            nearest = np.abs(_numbers(rows[second])[:, None] - _numbers(known[second])).argmin(axis=1)
            rows = rows[known["effect2__"].to_numpy()[nearest] == where["effect2__"]]
        else:
            rows = rows[rows[second].isin(known.loc[known["effect2__"] == where["effect2__"], second])]
    if "cats__" not in where or rows.empty:
        return rows
    rows = rows[rows["cats__"] == where["cats__"]]
    cases, x = rows["cases__"].to_numpy(), rows[first]
    if effect.discrete or x.nunique() <= _BINS:
        bins, places = pd.factorize(x, sort=True)
    else:
        above = _numbers(x) - _numbers(x).min()
        edges = quantiles(above, cases, np.arange(1, _BINS) / _BINS)
        bins = pd.factorize(np.searchsorted(edges, above))[0]
        means = np.bincount(bins, cases * above) / np.bincount(bins, cases)
        places = x.min() + (pd.to_timedelta(means, "D") if is_dated(x) else means)
    shares = np.bincount(bins, cases * rows["observed__"]) / np.bincount(bins, cases)
    return pd.DataFrame({first: places, "observed__": shares})


def _draw_points(
    axes: Axes, panel: _Panel, rows: pd.DataFrame, observed: pd.DataFrame, ticks: pd.Index, shift: float, colour: str
) -> None:  # fmt: skip
    """One series' data. `ticks` has the values of a discrete predictor, from left to right."""
    name, rng = panel.effect.variables[0], np.random.default_rng(len(rows))
    x, y, shares = rows[name], rows["observed__"], "cats__" in panel.table
    if panel.effect.discrete:
        places = ticks.get_indexer(x.tolist())
        spread = 0.06 if shares else rng.uniform(-0.08, 0.08, len(x))
        x = np.where(places < 0, np.nan, places + shift + spread)
    elif not shares:
        x = jittered(x, observed[name], rng)
    if shares:
        axes.scatter(x, y, 22, "white", edgecolors=colour, linewidths=1, zorder=3)
    else:
        y = jittered(y, observed["observed__"], rng)
        # Many points are smaller and fainter, so that their density shows.
        crowding = np.sqrt(max(len(observed), 1) / 300)
        area = float(np.clip(16 / crowding, 5, 20))
        alpha = float(np.clip(0.55 / crowding, 0.2, 0.7))
        axes.scatter(x, y, area, colour, alpha=alpha, linewidths=0, zorder=2, rasterized=len(rows) > 5000)


def _draw_curve(axes: Axes, effect: Effect, part: pd.DataFrame, colour: str, label: Any) -> None:
    """The estimate, over its band or over a line for each draw."""
    x = part["effect1__"]
    (line,) = axes.plot(x, part["estimate__"], color=colour, linewidth=1.8, label=text(label), zorder=2.5)
    if effect.draws is None:
        axes.fill_between(x, part["lower__"], part["upper__"], color=colour, alpha=0.2, linewidth=0)
        return
    places = np.asarray(line.get_xydata())[:, 0]
    lines = [np.column_stack([places, draw]) for draw in effect.draws[part.index].T]
    alpha = float(np.clip(12 / len(lines), 0.03, 0.5))
    axes.add_collection(LineCollection(lines, colors=colour, alpha=alpha, linewidths=0.6))
    axes.autoscale_view()


def _draw_series(axes: Axes, panel: _Panel, observed: pd.DataFrame | None) -> None:
    effect, table = panel.effect, panel.table
    series = next((name for name in ("cats__", "effect2__") if name in table), None)
    parts = list(table.groupby(series, sort=False, observed=True)) if series else [("", table)]
    ordered = parts[0][1].sort_values("estimate__") if effect.unordered_groups else table
    firsts = ordered.drop_duplicates("effect1__")
    ticks, levels = (pd.Index(firsts[name].tolist()) for name in ("effect1__", effect.variables[0]))
    shades = colours(len(parts), ordered=series == "cats__" and bool(effect.ranks))
    for k, ((label, part), colour) in enumerate(zip(parts, shades, strict=True)):
        values = part[["estimate__", "lower__", "upper__"]].to_numpy()
        shift = dodge(k, len(parts))
        if observed is not None:
            rows = _points(panel, observed, series, label)
            _draw_points(axes, panel, rows, observed, levels, shift, colour if series else _DATA)
        if effect.discrete:
            places = ticks.get_indexer(part["effect1__"].tolist()) + shift
            draw_intervals(axes, places, values, colour, k, label)
        elif len(part) == 1:
            draw_intervals(axes, part["effect1__"], values, colour, k, label)
        else:
            _draw_curve(axes, effect, part, colour, label)
    if effect.discrete:
        label_levels(axes, ticks.tolist())
    if effect.ranks and series != "cats__":
        label_ticks(axes, np.arange(1, len(effect.ranks) + 1), effect.ranks, "y")
        axes.set_ylim(0.7, len(effect.ranks) + 0.3)
    axes.set_ylabel(wrapped(effect.label))


def _draw_legends(figure: Figure, grid: Sequence[Axes], lasts: Sequence[tuple[Effect, Axes]]) -> None:
    """One legend if the colours mean the same throughout; otherwise one beside each effect's last panel."""
    legends = []
    for effect, axes in lasts:
        if "cats__" in effect.table:
            legends.append((effect.category_label, axes))
        elif "effect2__" in effect.table:
            legends.append((effect.variables[1], axes))
    contents = {(title, *axes.get_legend_handles_labels()[1]) for title, axes in legends}
    if len(contents) == 1 and len(legends) == len(lasts):
        shared_legend(figure, grid, legends[0][1], legends[0][0])
        return
    for title, axes in legends:
        side_legend(axes, title)


def _draw_rug(axes: Axes, panel: _Panel) -> None:
    """A mark at the foot of the panel for each row's value of the predictor."""
    if panel.effect.discrete or panel.effect.data is None:
        return
    x = panel.effect.data(panel.table.iloc[0])[panel.effect.variables[0]].sort_values()
    x = x.iloc[evenly_spaced(len(x), _MOST_MARKS)]
    axes.plot(
        jittered(x, x, np.random.default_rng(0)), np.zeros(len(x)), linestyle="", marker=2, markersize=6, color=INK,
        alpha=0.35, markeredgewidth=0.6, transform=axes.get_xaxis_transform(), scalex=False, scaley=False,
    )  # fmt: skip


def _opacity(panel: _Panel, grid: pd.DataFrame) -> Any:
    """For each point of a surface, 1 near the data and less far from them."""
    from scipy.spatial import KDTree

    effect = panel.effect
    if effect.data is None:
        return np.ones(grid.shape)
    rows = effect.data(panel.table.iloc[0])[list(effect.variables)].dropna()
    observed = np.column_stack([_numbers(rows[name]) for name in effect.variables])
    sides = [_numbers(pd.Series(side)) for side in (grid.columns, grid.index)]
    lengths = np.array([np.ptp(side) or 1 for side in sides])
    places = np.stack(np.meshgrid(*sides), axis=-1)
    distances = KDTree(observed / lengths).query(places / lengths)[0]
    return np.interp(distances, [_NEAR, _FAR], [1, _FAINTEST])


def _draw_surface(axes: Axes, panel: _Panel, observed: pd.DataFrame | None) -> Any:
    effect, estimates = panel.effect, panel.effect.table["estimate__"]
    grid = panel.table.pivot(index="effect2__", columns="effect1__", values="estimate__")
    low, high = (0, 1) if effect.probability else (estimates.min(), estimates.max())
    mesh = axes.pcolormesh(
        grid.columns, grid.index, grid, vmin=low, vmax=high, shading="nearest", rasterized=True,
        alpha=_opacity(panel, grid),
    )  # fmt: skip
    if observed is not None:
        rows = observed[observed["cond__"] == panel.where["cond__"]]
        if "cats__" in rows:
            rows = rows[(rows["cats__"] == panel.where["cats__"]) & (rows["observed__"] > 0)]
        rng = np.random.default_rng(0)
        x, y = (jittered(rows[name], observed[name], rng) for name in effect.variables)
        axes.scatter(x, y, 12, "white", edgecolors="black", linewidths=0.4)
    axes.set_ylabel(wrapped(effect.variables[1]))
    return mesh


def draw_effects(
    effects: Sequence[Effect], points: bool, columns: int | None, rug: bool = False, ax: Any = None
) -> Figure:
    """A panel for each effect and condition. The panels of one effect share their scale and legend."""
    choose("rug", rug, (True, False))
    split = [list(_split(effect)) for effect in effects]
    if points and any(effect.points is None for effect in effects):
        raise ArgumentError("The data are not on the scale of these estimates. Plot them with points=False.")
    count = sum(map(len, split))
    figure, grid = panels(count, columns, None if count == 1 else (4.1, 3.0), ax=ax)
    remaining = iter(grid)
    lasts = []
    for effect, own in zip(effects, split, strict=True):
        observed = effect.points() if points and effect.points else None
        row = [next(remaining) for _ in own]
        if not effect.surface:
            lasts.append((effect, row[-1]))
        for axes, panel in zip(row, own, strict=True):
            if effect.surface:
                mesh = _draw_surface(axes, panel, observed)
            else:
                if axes is not row[0]:
                    axes.sharey(row[0])
                _draw_series(axes, panel, observed)
            if rug:
                _draw_rug(axes, panel)
            if not effect.discrete and (x := panel.table["effect1__"]).dtype.kind == "M":
                axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator(), x.dt.tz))
            axes.set_xlabel(wrapped(effect.variables[0]))
            axes.set_title(wrapped(panel.title, 40), fontsize=10)
        if effect.surface:
            beside = row if len(effects) == 1 else row[-1]
            figure.colorbar(mesh, ax=beside, label=text(effect.label), aspect=30)
        elif effect.probability:
            # Of many ordered categories, none need come near 1.
            top = min(1, 1.04 * max(axes.dataLim.ymax for axes in row)) if effect.ranks else 1
            row[0].set_ylim(-0.02 * top, 1.02 * top)
    _draw_legends(figure, grid, lasts)
    held = held_note([effect.held for effect in effects])
    notes = [held] if held else []
    if points and any("cats__" in effect.table and not effect.surface for effect in effects):
        notes.append("Open circles: shares in the data, over all values of the predictors not shown.")
    elif points and held:
        notes.append("The points are the data, whatever their other predictors.")
    if any(effect.surface for effect in effects):
        notes.append("Colours fade far from the data.")
    if notes:
        footnote(figure, " ".join(notes), ax)
    return figure
