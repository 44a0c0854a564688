"""The panels of `fit.check()`."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine

from stanreg.plots.drawing import ALARM, BLUE, footnote, label_ticks, wrapped
from stanreg.plots.style import GREY, INK, Figure, panels
from stanreg.posterior.checks.base import Panel
from stanreg.posterior.checks.battery import Result

MAX_CHECKS = 12
_BAND_COLOUR = "#dddddd"


def plot_checks(
    results: Sequence[Result], notes: Sequence[str], flagged: Sequence[bool], ax: Axes | None
) -> Figure:
    """A panel for each check, with its note in the title."""
    shown = np.sort(np.argsort([result.p for result in results], kind="stable")[:MAX_CHECKS])
    size = (3.4, 2.7) if len(shown) > 1 else None
    figure, grid = panels(len(shown), 2 if len(shown) == 4 else 3, size, ax=ax)
    layout = figure.get_layout_engine()
    if ax is None and isinstance(layout, ConstrainedLayoutEngine):
        # Each panel has a label of its own, which must not seem to belong to its neighbour.
        layout.set(w_pad=0.12)
    for axes, place in zip(grid, shown, strict=True):
        result = results[place]
        _draw(axes, result.panel, ALARM if flagged[place] else BLUE)
        name = result.name if result.category is None else f"{result.name}: {result.category}"
        note = f"{notes[place]}, flagged" if flagged[place] else notes[place]
        axes.set_title(f"{wrapped(name, 36)}\n{note}", fontsize=10, color=ALARM if flagged[place] else INK)
    caption = "Under a true model, a point lies in its grey range about 95% of the time or more."
    if len(shown) < len(results):
        caption += f" These are the {len(shown)} of {len(results)} checks with the smallest p-values."
    footnote(figure, caption, ax)
    return figure


def _draw(axes: Axes, panel: Panel, colour: str) -> None:
    if panel.ticks is None:
        places = panel.x
        axes.fill_between(places, panel.low, panel.high, color=_BAND_COLOUR, linewidth=0)
        axes.axhline(float(np.median(panel.low + panel.high)) / 2, color=GREY, linewidth=0.8)
        axes.locator_params(axis="x", nbins=5)
    else:
        places = np.arange(len(panel.x))
        axes.bar(places, panel.high - panel.low, 0.6, panel.low, color=_BAND_COLOUR)
        axes.use_sticky_edges = False
        axes.set(xlim=(-0.8, len(places) - 0.2), xticks=[])
        if panel.ticks:
            label_ticks(axes, places, panel.ticks)
    axes.plot(places, panel.y, "o", color=colour, markersize=5 if len(places) <= 20 else 3)
    axes.set_xlabel(wrapped(panel.x_label, 40), fontsize=9)
    axes.set_ylabel(wrapped(panel.y_label, 26), fontsize=9)
