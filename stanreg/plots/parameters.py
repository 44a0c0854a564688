"""A panel for each parameter: its posterior, and how its chains behaved."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from stanreg.core.diagnostics import array_stats
from stanreg.core.errors import ArgumentError
from stanreg.plots import drawing
from stanreg.plots.drawing import ALARM, BLUE, wrapped
from stanreg.plots.style import GREY, INK, Figure, colours, panels
from stanreg.posterior import summaries


@dataclass(frozen=True)
class Chains:
    """Some parameters of one fit."""

    names: list[str]
    #: Parameters x chains x draws.
    values: np.ndarray
    #: Chains x draws.
    divergent: np.ndarray

    @property
    def pooled(self) -> np.ndarray:
        return self.values.reshape(len(self.names), -1)


def _each(chains: Chains, ax: Any, draw: Callable[[Axes, np.ndarray], None], width: float = 2.9) -> Figure:
    count = len(chains.names)
    columns = count if count <= 3 else min(math.ceil(math.sqrt(count)), 5)
    figure, grid = panels(count, columns, (5.0, 3.2) if count == 1 else (width, 2.1), ax=ax)
    for axes, name, values in zip(grid, chains.names, chains.values, strict=True):
        draw(axes, values)
        axes.set_title(wrapped(name), fontsize=10)
        axes.locator_params(axis="x", nbins=5)
    drawing.legend(figure, grid[0])
    return figure


def _by_chain(values: np.ndarray) -> Iterator[tuple[np.ndarray, dict]]:
    for k, (chain, colour) in enumerate(zip(values, colours(len(values)), strict=True), 1):
        yield chain, {"color": colour, "label": f"chain {k}" if 1 < len(values) <= 8 else None}


def _density(axes: Axes, values: np.ndarray) -> None:
    grid, heights = drawing.density(values.ravel())
    axes.fill_between(grid, heights, color=BLUE, alpha=0.25, linewidth=0)
    axes.plot(grid, heights, color=BLUE)
    if not len(grid):
        axes.axvline(values.flat[0], color=BLUE)
    axes.set_ylim(bottom=0)
    drawing.hide_height(axes)


def _trace(axes: Axes, values: np.ndarray, divergent: np.ndarray) -> None:
    steps = np.arange(1, values.shape[1] + 1)
    for chain, style in _by_chain(values):
        axes.plot(steps, chain, linewidth=0.6, alpha=0.8, **style)
    if len(places := np.nonzero(divergent)[1] + 1):
        floor = axes.get_xaxis_transform()
        axes.plot(places, np.full(len(places), 0.03), "|", color=INK, transform=floor, label="divergence")
    axes.margins(x=0.01)


def combo(chains: Chains, ax: Any) -> Figure:
    """Density and trace, side by side."""
    count = len(chains.names)
    figure, grid = panels(2 * count, 2 if count <= 6 else 4, (4.0, 1.8) if count <= 6 else (2.9, 1.6), ax=ax)
    for name, values, left, right in zip(chains.names, chains.values, grid[::2], grid[1::2], strict=True):
        _density(left, values)
        _trace(right, values, chains.divergent)
        for axes in (left, right):
            axes.set_title(wrapped(name), fontsize=10)
            axes.locator_params(axis="x", nbins=5)
    drawing.legend(figure, grid[1])
    return figure


def hist(chains: Chains, ax: Any, *, prob: float = 0.95, bins: int = 40) -> Figure:
    """Histograms, marked with the mode and the highest-density interval."""
    drawing.check_mass(prob)
    drawing.check_count("bins", bins)

    def draw(axes: Axes, values: np.ndarray) -> None:
        values = values.ravel()
        drawing.histogram(axes, values, bins)
        whole = prob * len(values) >= len(values) - 1
        low, high = (values.min(), values.max()) if whole else summaries.hdi(values, prob)
        mode, floor = float(summaries.mode(values)), axes.get_xaxis_transform()
        interval = f"{drawing.percent(prob)} HDI"
        axes.plot([low, high], [0.03, 0.03], color=INK, linewidth=3, transform=floor, label=interval)
        axes.plot([mode], [0.03], "o", color=INK, markerfacecolor="white", transform=floor, label="mode")
        decimals = max(0, 2 - math.floor(math.log10(high - low))) if 0 < high - low < math.inf else 2
        form = f".{decimals}f" if decimals <= 6 else ".3g"
        note = f"{mode:{form}}  [{low:{form}}, {high:{form}}]".replace("-", "−")
        axes.text(0.5, 0.99, note, ha="center", va="top", fontsize=9, color=INK, transform=axes.transAxes)
        axes.set_ylim(0, 1.15 * axes.get_ylim()[1])

    return _each(chains, ax, draw)


def dens(chains: Chains, ax: Any) -> Figure:
    return _each(chains, ax, _density)


def dens_overlay(chains: Chains, ax: Any) -> Figure:
    """A density for each chain."""

    def draw(axes: Axes, values: np.ndarray) -> None:
        for chain, style in _by_chain(values):
            axes.plot(*drawing.density(chain), linewidth=1, **style)
        drawing.hide_height(axes)

    return _each(chains, ax, draw)


def trace(chains: Chains, ax: Any) -> Figure:
    return _each(chains, ax, lambda axes, values: _trace(axes, values, chains.divergent), width=3.6)


def rank(chains: Chains, ax: Any, *, bins: int = 20) -> Figure:
    """How each chain's draws rank among all draws. Chains that agree stay near the dashed line."""
    from scipy.stats import rankdata

    drawing.check_count("bins", bins)
    if chains.values.shape[1] < 2:
        raise ArgumentError("type='rank' compares chains, and this fit has one. Use type='trace'.")

    def draw(axes: Axes, values: np.ndarray) -> None:
        edges = np.linspace(0.5, values.size + 0.5, bins + 1)
        for ranks, style in _by_chain(rankdata(values).reshape(values.shape)):
            axes.stairs(np.histogram(ranks, edges)[0], edges, baseline=None, **style)
        axes.axhline(values.shape[1] / bins, color=GREY, linestyle="--", linewidth=1)
        axes.set_ylim(0, max(2 * values.shape[1] / bins, axes.get_ylim()[1]))
        axes.set_xlabel("rank", fontsize=9)

    return _each(chains, ax, draw)


def acf(chains: Chains, ax: Any, *, lags: int = 20) -> Figure:
    """Each chain's autocorrelation."""
    drawing.check_count("lags", lags)

    def draw(axes: Axes, values: np.ndarray) -> None:
        with np.errstate(invalid="ignore", divide="ignore"):
            correlations = array_stats().autocorr(values)[:, : lags + 1]
        for chain, style in _by_chain(correlations):
            axes.plot(chain, ".-", linewidth=1, markersize=3, **style)
        axes.axhline(0, color=GREY, linewidth=1)
        axes.set_xlabel("lag", fontsize=9)

    return _each(chains, ax, draw)


def pairs(chains: Chains, ax: Any) -> Figure:
    """Each parameter against each other, with divergent transitions marked."""
    count, values, divergent = len(chains.names), chains.pooled, chains.divergent.ravel()
    if count < 2:
        raise ArgumentError("type='pairs' needs at least two parameters. Name them with variable=.")
    side = max(1.7, 5 / count)
    figure, grid = panels(count**2, count, (side, side), sharex="col", ax=ax)
    for place, axes in enumerate(grid):
        row, column = divmod(place, count)
        if column > row:
            axes.remove()
            continue
        if column == row:
            drawing.histogram(axes, values[row], 25)
        else:
            x, y = values[column], values[row]
            alpha = float(np.clip(600 / len(x), 0.1, 0.7))
            axes.plot(x, y, ".", color=BLUE, markersize=2.5, alpha=alpha, markeredgewidth=0, rasterized=True)
            if divergent.any():
                label = f"{divergent.sum()} divergent"
                axes.plot(x[divergent], y[divergent], "x", color=ALARM, markersize=4, label=label)
            axes.tick_params(labelleft=column == 0)
        axes.locator_params(axis="x", nbins=3)
        if column == 0 and row:
            axes.set_ylabel(wrapped(chains.names[row], 20), fontsize=9)
        if row == count - 1:
            axes.set_xlabel(wrapped(chains.names[column], 20), fontsize=9)
    drawing.legend(figure, grid[count])
    return figure
