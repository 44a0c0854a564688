"""Predictive checks of how often each value occurs."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from stanreg.core.errors import choose
from stanreg.plots import drawing
from stanreg.plots.drawing import BLUE
from stanreg.plots.replicates import Replicates
from stanreg.plots.style import GREY, INK

#: Each panel, with the positions of its observations.
Panels = Sequence[tuple[Axes, np.ndarray]]
#: Whole numbers that one axis can show.
MAX_VALUES = 300
_BAR = "#cfcfcf"
#: So many whole numbers get a tick each.
_ALL_LABELLED = 12


def _values(data: Replicates, sampled: np.ndarray) -> tuple[int, list[Any]]:
    """The first value and every value's label. The ends take in any replicates beyond them."""
    if data.labels:
        return 0, list(data.labels)
    low, high = np.quantile(sampled, (0.001, 0.999), method="nearest")
    reach = max(5, np.ptp(data.recorded) // 2)
    least, most = data.recorded.min(), data.recorded.max()
    first = int(np.clip(np.nan_to_num(low), least - reach, least))
    last = int(np.clip(np.nan_to_num(high), most, most + reach))
    labels = list(data.family.decode(np.arange(first, last + 1.0)))
    labels[0] = f"≤{labels[0]}" if min(sampled.min(), data.y.min()) < first else labels[0]
    labels[-1] = f"≥{labels[-1]}" if max(sampled.max(), data.y.max()) > last else labels[-1]
    return first, labels


def _round_places(first: int, labels: Sequence[Any]) -> np.ndarray:
    """The places of round values, zero among them, and of an end that takes in all values beyond it."""
    last = len(labels) - 1
    if len(labels) <= _ALL_LABELLED:
        return np.arange(len(labels))
    values = MaxNLocator(8, steps=[1, 2, 5, 10], integer=True).tick_values(first, first + last)
    places = np.asarray(values, int) - first
    places = places[(places >= 0) & (places <= last)]
    room = 0.6 * (values[1] - values[0])
    for end in (0, last):
        crowded = np.abs(places - end) < room
        if str(labels[end])[0] in "≤≥" and -first not in places[crowded]:
            places = np.union1d(places[~crowded], [end])
    return places


def _counts(data: Replicates, values: np.ndarray, first: int, size: int) -> np.ndarray:
    """Draws x values, from draws x [categories x] observations."""
    if data.family.vector_valued:
        return values.sum(axis=-1)
    codes = np.clip(values - first, 0, size - 1) + size * np.arange(len(values))[:, None]
    return np.bincount(codes[~np.isnan(codes)].astype(int), minlength=size * len(values)).reshape(-1, size)


def _tallies(data: Replicates, grid: Panels) -> Iterator[tuple[Axes, np.ndarray, np.ndarray]]:
    """Each panel, with its axis labelled, and its observed and replicated counts."""
    sampled = data.sample(1000)
    first, labels = _values(data, sampled)
    for axes, own in grid:
        places = np.arange(len(labels)) if data.labels else _round_places(first, labels)
        drawing.label_ticks(axes, places, [labels[place] for place in places])
        axes.set_xlabel(drawing.wrapped(data.name))
        observed = _counts(data, data.y[None][..., own], first, len(labels))[0]
        yield axes, data.scale * observed, data.scale * _counts(data, sampled[..., own], first, len(labels))


def bars(data: Replicates, grid: Panels, *, prob: float = 0.9, freq: bool = True) -> None:
    """Observed counts as bars, and the replicates' as medians with intervals."""
    drawing.check_mass(prob)
    choose("freq", freq, (True, False))
    for axes, observed, replicated in _tallies(data, grid):
        total, x = 1 if freq else observed.sum(), np.arange(len(observed))
        median, low, high = np.quantile(replicated / total, [0.5, *drawing.tails(prob)], axis=0)
        axes.bar(x, observed / total, color=_BAR, label="observed")
        axes.errorbar(
            x, median, [median - low, high - median], fmt="o", color=BLUE, markersize=5 if len(x) < 25 else 3,
            label=f"replicated: median, {drawing.percent(prob)} interval",
        )  # fmt: skip
        axes.set_ylabel(("total" if data.family.vector_valued else "count") if freq else "share")


def rootogram(data: Replicates, grid: Panels, *, prob: float = 0.9, style: str = "standing") -> None:
    """Square roots of counts, which give rare values room. Bars stand, hang from the expectation, or show the gap."""
    drawing.check_mass(prob)
    choose("style", style, ("standing", "hanging", "suspended"))
    for axes, counts, replicated in _tallies(data, grid):
        x, observed, expected = np.arange(len(counts)), np.sqrt(counts), np.sqrt(replicated.mean(axis=0))
        if style == "suspended":
            axes.bar(x, expected - observed, color=_BAR, label="expected − observed")
        else:
            bottom = expected - observed if style == "hanging" else 0
            axes.bar(x, observed, bottom=bottom, color=_BAR, label="observed")
        band = np.sqrt(np.quantile(replicated, drawing.tails(prob), axis=0))
        label = f"{drawing.percent(prob)} interval"
        axes.fill_between(x, *band, color=BLUE, alpha=0.2, linewidth=0, label=label)
        axes.plot(x, expected, color=BLUE, label="expected")
        axes.axhline(0, color=GREY if style == "standing" else INK, linewidth=0.8)
        axes.set_ylabel("square root of count")
