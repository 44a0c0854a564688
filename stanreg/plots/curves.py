"""Drawing conditional effects: curves with bands, points with intervals, and surfaces."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter

from stanreg.core.errors import ArgumentError
from stanreg.design.dates import days, is_dated
from stanreg.plots.drawing import footnote, label_ticks
from stanreg.plots.style import GREY, MARKERS, Figure, colours, panels, text
from stanreg.posterior.effects.conditional import Effect
from stanreg.posterior.effects.weights import quantiles

_BINS = 8
_MOST_IN_LEGEND = 24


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
        yield _Panel(effect, part, where, ", ".join(f"{facets[name]}{where[name]}" for name in titled))


def label_levels(axes: Axes, labels: Sequence[Any]) -> None:
    """Put labels at 0, 1, 2, ... of the horizontal axis."""
    label_ticks(axes, np.arange(len(labels)), labels)
    axes.set_xlim(-0.6, len(labels) - 0.4)


def dodge(place: int, count: int) -> float:
    """How far one of several series stands from its tick."""
    return (place - (count - 1) / 2) * min(0.18, 0.75 / count)


def draw_intervals(axes: Axes, x: Any, values: np.ndarray, colour: str, place: int, label: Any) -> None:
    """Points with vertical intervals, from rows of estimate, lower and upper end."""
    axes.vlines(x, values[:, 1], values[:, 2], color=colour, linewidth=1.8)
    axes.plot(x, values[:, 0], MARKERS[place % len(MARKERS)], color=colour, markersize=5.5, label=text(label))


def side_legend(axes: Axes, title: str, **options: Any) -> None:
    """A legend beside the panel, where it hides nothing."""
    count = len(axes.get_legend_handles_labels()[0])
    if count <= _MOST_IN_LEGEND:
        axes.legend(
            title=text(title), frameon=False, fontsize=9, title_fontsize=9, loc="center left", alignment="left",
            bbox_to_anchor=(1, 0.5), ncols=1 + (count > 12), **{"handlelength": 1.4} | options,
        )  # fmt: skip


def _numbers(values: pd.Series) -> np.ndarray:
    return days(values) if is_dated(values) else values.to_numpy(float)


def _points(
    panel: _Panel, observed: pd.DataFrame | None, series: str | None, label: Any
) -> pd.DataFrame | None:
    """The data of one series; for categories, their shares in a few bins."""
    if observed is None:
        return None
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


def _draw_series(axes: Axes, panel: _Panel, observed: pd.DataFrame | None, legend: bool) -> None:
    effect, table = panel.effect, panel.table
    series = next((name for name in ("cats__", "effect2__") if name in table), None)
    parts = list(table.groupby(series, sort=False, observed=True)) if series else [("", table)]
    ticks = pd.Index(table["effect1__"].unique().tolist())
    for k, ((label, part), colour) in enumerate(zip(parts, colours(len(parts)), strict=True)):
        values = part[["estimate__", "lower__", "upper__"]].to_numpy()
        shift = dodge(k, len(parts))
        if (rows := _points(panel, observed, series, label)) is not None:
            x = rows[effect.variables[0]]
            if effect.discrete:
                places = pd.Index(part[effect.variables[0]].tolist()).get_indexer(x.tolist())
                jitter = np.random.default_rng(k).uniform(-0.06, 0.06, len(x))
                x = np.where(places < 0, np.nan, places + shift + (0.06 if series == "cats__" else jitter))
            if series == "cats__":
                axes.scatter(x, rows["observed__"], 22, "white", edgecolors=colour, linewidths=1, zorder=3)
            else:
                axes.scatter(x, rows["observed__"], 12, colour if series else GREY, alpha=0.4, linewidths=0)
        if effect.discrete:
            draw_intervals(
                axes, ticks.get_indexer(part["effect1__"].tolist()) + shift, values, colour, k, label
            )
        elif len(part) == 1:
            draw_intervals(axes, part["effect1__"], values, colour, k, label)
        else:
            axes.fill_between(
                part["effect1__"], values[:, 1], values[:, 2], color=colour, alpha=0.2, linewidth=0
            )
            axes.plot(part["effect1__"], values[:, 0], color=colour, linewidth=1.8, label=text(label))
    if effect.discrete:
        label_levels(axes, ticks.tolist())
    axes.set_ylabel(text(effect.label))
    if series and legend:
        side_legend(axes, effect.category_label if series == "cats__" else effect.variables[1])


def _draw_surface(axes: Axes, panel: _Panel, observed: pd.DataFrame | None) -> Any:
    effect, estimates = panel.effect, panel.effect.table["estimate__"]
    grid = panel.table.pivot(index="effect2__", columns="effect1__", values="estimate__")
    low, high = (0, 1) if effect.probability else (estimates.min(), estimates.max())
    mesh = axes.pcolormesh(
        grid.columns, grid.index, grid, vmin=low, vmax=high, shading="gouraud", rasterized=True
    )
    if observed is not None:
        rows = observed[observed["cond__"] == panel.where["cond__"]]
        if "cats__" in rows:
            rows = rows[(rows["cats__"] == panel.where["cats__"]) & (rows["observed__"] > 0)]
        x, y = (rows[name] for name in effect.variables)
        axes.scatter(x, y, 9, "white", edgecolors="black", linewidths=0.4)
    axes.set_ylabel(text(effect.variables[1]))
    return mesh


def draw_effects(effects: Sequence[Effect], points: bool, columns: int | None) -> Figure:
    """A panel for each effect and condition. The panels of one effect share their scale and legend."""
    split = [list(_split(effect)) for effect in effects]
    if points and any(effect.points is None for effect in effects):
        raise ArgumentError("The data are not on the scale of these estimates. Plot them with points=False.")
    count = sum(map(len, split))
    figure, grid = panels(count, columns, None if count == 1 else (4.1, 3.0))
    remaining = iter(grid)
    for effect, own in zip(effects, split, strict=True):
        observed = effect.points() if points and effect.points else None
        row = [next(remaining) for _ in own]
        for axes, panel in zip(row, own, strict=True):
            if effect.surface:
                mesh = _draw_surface(axes, panel, observed)
            else:
                if axes is not row[0]:
                    axes.sharey(row[0])
                _draw_series(axes, panel, observed, legend=axes is row[-1])
            if not effect.discrete and panel.table["effect1__"].dtype.kind == "M":
                axes.xaxis.set_major_formatter(
                    ConciseDateFormatter(axes.xaxis.get_major_locator(), panel.table["effect1__"].dt.tz)
                )
            axes.set_xlabel(text(effect.variables[0]))
            axes.set_title(text(panel.title), fontsize=10)
        if effect.surface:
            figure.colorbar(
                mesh, ax=row if len(effects) == 1 else row[-1], label=text(effect.label), aspect=30
            )
        elif effect.probability:
            row[0].set_ylim(-0.02, 1.02)
    if points and any("cats__" in effect.table and not effect.surface for effect in effects):
        footnote(figure, "Open circles: shares in the data, over all values of the predictors not shown.")
    return figure
