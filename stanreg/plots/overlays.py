"""Predictive checks of responses that have an order: distributions, statistics and each row's interval."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.dates import ConciseDateFormatter

from stanreg.core.errors import ArgumentError, choose, listing
from stanreg.design.levels import Levels
from stanreg.plots import drawing
from stanreg.plots.drawing import BLUE, wrapped
from stanreg.plots.frequencies import Panels
from stanreg.plots.replicates import Replicates
from stanreg.plots.style import INK
from stanreg.posterior.summaries import quantiles, standard_deviation

Curve = tuple[np.ndarray, np.ndarray]
STATISTICS: dict[str, Callable[[np.ndarray], Any]] = {
    "mean": np.mean,
    "median": np.median,
    "sd": standard_deviation,
    "var": lambda y: standard_deviation(y) ** 2,
    "min": np.min,
    "max": np.max,
    "sum": np.sum,
    "prop_zero": lambda y: np.mean(y == 0),
}


def overlay(axes: Axes, observed: Curve, others: Sequence[Curve], label: str = "replicated") -> None:
    lines = [np.column_stack(curve) for curve in others]
    alpha = float(np.clip(12 / len(lines), 0.05, 0.7))
    axes.add_collection(LineCollection(lines, colors=BLUE, alpha=alpha, linewidths=0.8))
    axes.plot(*observed, color=INK, linewidth=2, label="observed")
    axes.plot([], [], color=BLUE, alpha=0.7, linewidth=0.8, label=label)


def _limits(y: np.ndarray, sampled: np.ndarray) -> tuple[float, float]:
    """All of the data and nearly all replicates, but no tail so long that it would squeeze the bulk."""
    finite = np.append(sampled[np.isfinite(sampled)], y[0])
    low, left, right, high = np.quantile(finite, (0.001, 0.1, 0.9, 0.999))
    low = min(y.min(), max(low, left - 3 * (right - left)))
    high = max(y.max(), min(high, right + 3 * (right - left)))
    return (low, high) if low < high else (low - 0.5, high + 0.5)


def _label_outcome(axes: Axes, data: Replicates, side: str) -> None:
    getattr(axes, f"set_{side}label")(wrapped(data.name))
    if data.labels:
        drawing.label_ticks(axes, data.numbers(np.arange(len(data.labels))), data.labels, side)


def _distributions(data: Replicates, grid: Panels, curve: Callable[..., Curve], height: str) -> None:
    y, sampled = data.numbers(data.y), data.numbers(data.sample(50))
    for axes, own in grid:
        limits = _limits(y[own], sampled[:, own])
        copies = np.bincount(own)[own].mean()
        replicated = [curve(replicate, limits, copies) for replicate in sampled[:, own]]
        overlay(axes, curve(y[own], limits, copies), replicated)
        _label_outcome(axes, data, "x")
        axes.set_ylabel(height)
        axes.set_ylim(bottom=0)


def dens_overlay(data: Replicates, grid: Panels) -> None:
    _distributions(data, grid, drawing.density, "density")
    for axes, own in grid:
        if np.ptp(data.y[own]) == 0:
            axes.axvline(data.numbers(data.y[own])[0], color=INK, linewidth=2)


def _ecdf(values: np.ndarray, limits: tuple[float, float], _copies: float) -> Curve:
    ordered = np.sort(values)
    steps = np.unique(np.append(np.clip(ordered[:: 1 + len(ordered) // 1000], *limits), limits))
    sides = [np.searchsorted(ordered, steps, side) for side in ("left", "right")]
    return steps.repeat(2), np.column_stack(sides).ravel() / len(values)


def ecdf_overlay(data: Replicates, grid: Panels) -> None:
    _distributions(data, grid, _ecdf, "share at or below")


def stat(data: Replicates, grid: Panels, *, stat: Any = "mean", bins: int = 30) -> None:
    """A statistic of the data among those of the replicates."""
    drawing.check_count("bins", bins)
    if not callable(stat):
        choose("stat", stat, STATISTICS)
    function = stat if callable(stat) else STATISTICS[stat]
    name = getattr(stat, "__name__", "statistic").replace("<lambda>", "statistic") if callable(stat) else stat
    y, sampled = data.numbers(data.y), data.numbers(data.sample(1000))
    if stat == "sum":
        y = data.scale * y
        sampled = data.scale * sampled
    for axes, own in grid:
        observed = np.asarray(function(y[own]))
        if observed.ndim or observed.dtype.kind not in "fiub":
            raise ArgumentError("stat must turn an array of responses into one number, as np.mean does.")
        with np.errstate(all="ignore"):
            replicated = np.array([function(one) for one in sampled[:, own]], float)
        drawing.histogram(axes, replicated, bins, label="replicated")
        axes.axvline(float(observed), color=INK, linewidth=2, label="observed")
        axes.set_xlabel(wrapped(f"{name} of {data.name}"))
        if np.isfinite(observed):
            note = f"P(replicated ≥ observed) = {np.mean(replicated >= observed):.2f}"
            axes.annotate(note, (0.5, 0.99), xycoords="axes fraction", ha="center", va="top", fontsize=8.5)
            axes.set_ylim(0, 1.12 * axes.get_ylim()[1])
            axes.lines[-1].set_ydata([0, 0.9])
    if data.labels:
        scores = data.numbers(np.arange(len(data.labels)))
        if list(scores) != list(data.labels):
            data.notes.append(f"{listing(data.labels)} count as 1 to {len(scores)}.")


def _places(data: Replicates, x: str | None) -> tuple[np.ndarray, Sequence[Any]]:
    """Each observation's place on the horizontal axis, and that axis's labels if it has levels."""
    if x is None:
        return data.rows + 1.0, ()
    values = data.column("x", x)
    if pd.api.types.is_datetime64_any_dtype(values):
        return values.dt.tz_localize(None).to_numpy(), ()
    if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values):
        return values.to_numpy(float, na_value=np.nan), ()
    levels = Levels.learn(values.dropna())
    codes = pd.Series(levels.codes(values))
    within = codes.groupby(codes)
    spread = 0.7 * ((within.cumcount() + 0.5) / within.transform("size") - 0.5)
    return (codes + spread).where(codes >= 0).to_numpy(), levels.labels


def intervals(
    data: Replicates,
    grid: Panels,
    *,
    x: str | None = None,
    prob: float = 0.5,
    prob_outer: float | None = None,
) -> None:
    """Each observation within its own predictive intervals."""
    outer = drawing.outer_mass(prob, prob_outer, 0.9)
    places, labels = _places(data, x)
    probs = drawing.tails(prob, outer)
    ends = data.numbers(data.reduce(lambda values: quantiles(np.sort(values), probs), len(probs)))
    for axes, own in grid:
        weight = float(np.clip(80 / len(own), 0.3, 1))
        style: dict[str, Any] = {"color": BLUE, "rasterized": len(own) > 1000}
        for mass, low, alpha, width in ((outer, 2, 0.3, 1.5), (prob, 0, 0.7, 3)):
            label = f"{drawing.percent(mass)} interval"
            axes.vlines(
                places[own], *ends[own, low : low + 2].T, alpha=alpha, lw=width * weight, label=label, **style
            )
        style |= {"color": INK, "markersize": np.clip(40 / len(own) ** 0.5, 0.6, 4), "markeredgewidth": 0}
        y, exact, censored = data.numbers(data.y), own[~data.censored[own]], own[data.censored[own]]
        axes.plot(places[exact], y[exact], "o", label="observed", **style)
        if data.censored.any():
            style["markeredgewidth"] = 0.8
            axes.plot(places[censored], y[censored], "x", label="censored here", **style)
        axes.set_xlabel(wrapped(x or "row"))
        if labels:
            drawing.label_ticks(axes, np.arange(len(labels)), labels)
        if places.dtype.kind == "M":
            axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
        _label_outcome(axes, data, "y")
