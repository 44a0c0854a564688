"""Many parameters on one axis, from one fit or several."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from stanreg.core.errors import choose
from stanreg.plots import drawing
from stanreg.plots.parameters import Chains
from stanreg.plots.style import GREY, MARKERS, Figure, colours, panels, text
from stanreg.posterior.summaries import Summariser, quantiles

#: Rows beyond this many share the height, and only some are labelled.
LABELLED_ROWS = 100
Fits = Mapping[Any, Chains]


def _rows(fits: Fits, height: float, ax: Any) -> tuple[Figure, Axes, dict[str, int]]:
    names = list(dict.fromkeys(name for chains in fits.values() for name in chains.names))
    labels = [drawing.wrapped(name, 60) for name in names]
    width = 5 + 0.075 * min(60, max(map(len, names)))
    figure, (axes,) = panels(size=(width, 1.3 + min(height * len(names), 0.2 * LABELLED_ROWS)), ax=ax)
    step = math.ceil(len(names) / LABELLED_ROWS)
    axes.set_yticks(range(0, len(names), step), labels[::step])
    axes.set_ylim(len(names) - 0.4, -0.7)
    axes.grid(axis="y", color="#eeeeee")
    return figure, axes, {name: row for row, name in enumerate(names)}


def _styled(fits: Fits) -> Iterator[tuple[int, Chains, str, str | None]]:
    for k, ((name, chains), colour) in enumerate(zip(fits.items(), colours(len(fits)), strict=True)):
        yield k, chains, colour, text(name) if len(fits) > 1 else None


def _points(chains: Chains, point_est: str) -> np.ndarray:
    choose("point_est", point_est, ("median", "mean", "mode"))
    return Summariser((), point=point_est)(chains.pooled)[:, 0]


def _finish(figure: Figure, axes: Axes, caption: str) -> Figure:
    low, high = axes.get_xlim()
    if low < 0 < high:
        axes.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    axes.set_xlabel(caption, fontsize=9)
    drawing.legend(figure, axes)
    return figure


def intervals(
    fits: Fits, ax: Any, *, prob: float = 0.5, prob_outer: float | None = None, point_est: str = "median"
) -> Figure:
    """A point with an inner and an outer central interval."""
    outer = drawing.outer_mass(prob, prob_outer, 0.9)
    figure, axes, rows = _rows(fits, 0.16 + 0.12 * len(fits), ax)
    weight = min(1.0, max(0.25, LABELLED_ROWS / len(rows) / len(fits)))
    for k, chains, colour, label in _styled(fits):
        y = np.array([rows[name] for name in chains.names]) + 0.7 * ((k + 0.5) / len(fits) - 0.5)
        ends = quantiles(np.sort(chains.pooled), drawing.tails(prob, outer)).T
        axes.hlines(y, ends[2], ends[3], color=colour, linewidth=1.1 * weight)
        axes.hlines(y, ends[0], ends[1], color=colour, linewidth=3.2 * weight)
        style: dict[str, Any] = {"color": colour, "markerfacecolor": "white", "markersize": 5.5 * weight}
        axes.plot(_points(chains, point_est), y, MARKERS[k % len(MARKERS)], label=label, **style)
    return _finish(figure, axes, f"{point_est}, with {drawing.masses(prob, outer)}")


def areas(
    fits: Fits, ax: Any, *, prob: float = 0.5, prob_outer: float | None = None, point_est: str = "median"
) -> Figure:
    """A density, shaded over the inner interval and cut at the outer one."""
    outer = drawing.outer_mass(prob, prob_outer, 1.0)
    figure, axes, rows = _rows(fits, 0.45, ax)
    for _, chains, colour, label in _styled(fits):
        ends = quantiles(np.sort(chains.pooled), drawing.tails(prob, outer))
        for name, values, point, (low, high, first, last) in zip(
            chains.names, chains.pooled, _points(chains, point_est), ends, strict=True
        ):
            grid, heights = drawing.density(values)
            row, top = rows[name], rows[name] - 0.8
            if len(grid):
                curve = row - 0.8 * heights / heights.max()
                shown, shaded = np.linspace(first, last, 200), np.linspace(low, high, 100)
                axes.plot(shown, np.interp(shown, grid, curve), color=colour, linewidth=1)
                axes.fill_between(shaded, row, np.interp(shaded, grid, curve), color=colour, alpha=0.3, lw=0)
                top = np.interp(point, grid, curve)
            axes.plot([point, point], [row, top], color=colour, label=label)
            label = None
    axes.set_ylim(len(rows) - 0.7, -1)
    return _finish(figure, axes, f"{point_est}, with the central {drawing.percent(prob)} shaded")
