"""How well submodels predict, by their size."""

from typing import Any

import numpy as np
import pandas as pd

from stanreg.plots.style import GREY, INK, Figure, colours, panels, text
from stanreg.posterior.selection.performance import SMALL_LOSS

#: Inches for each size, for the margins, and for each letter of a slanted label.
_STEP_WIDTH = 0.3
_MARGIN_WIDTH = 1.5
_LETTER_HEIGHT = 0.05
#: The later sizes get a closer view if the whole range is this many times theirs.
_ZOOM = 8


def _draw(axes: Any, table: pd.DataFrame, suggested: int | None) -> None:
    line, mark = colours(2)
    axes.axhline(0, color=GREY, linestyle="--", linewidth=1, label="Reference model")
    axes.errorbar(
        table.index, table["elpd_diff"], table["se_diff"], color=line, marker="o", markersize=4, linewidth=1.2,
        label="Submodel ± 1 SE",
    )  # fmt: skip
    axes.margins(y=0.1)
    if suggested is not None:
        ring = {"markersize": 11, "markerfacecolor": "none", "markeredgewidth": 2, "color": mark}
        axes.plot(suggested, table["elpd_diff"][suggested], "o", label="Suggested size", **ring)


def _close_range(table: pd.DataFrame, suggested: int | None) -> tuple[float, float] | None:
    """The range of the sizes around and past the suggested one, if the first terms' gains would hide it."""
    if suggested is None:
        return None
    later = table.loc[suggested:]
    low = min((later["elpd_diff"] - later["se_diff"]).min(), SMALL_LOSS)
    high = max((later["elpd_diff"] + later["se_diff"]).max(), 0)
    span = high - low
    if np.ptp(table["elpd_diff"]) < _ZOOM * span:
        return None
    return low - span, high + 0.2 * span


def plot_selection(table: pd.DataFrame, suggested: int | None, ax: Any) -> Figure:
    """The difference in elpd from the reference, with the term that enters at each size."""
    close_range = _close_range(table, suggested) if ax is None else None
    width = max(6.0, _MARGIN_WIDTH + _STEP_WIDTH * len(table))
    label_height = _LETTER_HEIGHT * table["term"].str.len().max()
    if close_range:
        figure, axes = panels(2, 1, (width, 2.6 + label_height / 2), sharex=True)
        axes[1].set_ylim(close_range)
        axes[1].set_ylabel("The same, enlarged", color=INK)
    else:
        figure, axes = panels(1, 1, (width, 3.8 + label_height), ax=ax)
    for panel in axes:
        _draw(panel, table, suggested)
    axes[0].set_ylabel("elpd difference", color=INK)
    axes[0].legend(frameon=False, fontsize=9, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    labels = [text(f"{term} ({size})") for size, term in table["term"].items()]
    axes[-1].set_xticks(
        table.index, ["none (0)", *labels[1:]], rotation=45, ha="right", rotation_mode="anchor"
    )
    axes[-1].set_xlabel("Term added (size of the submodel)", color=INK)
    return figure
