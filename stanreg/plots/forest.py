"""The forest plot of a meta-analysis."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from stanreg.plots.style import GREY, INK, Figure, colours, panels, text

#: In rows: how far a study's two intervals stand from its label, and half the height of the mean's diamond.
_OFFSET = 0.17
_DIAMOND = 0.3
_INCHES_A_ROW = 0.3


def _draw_intervals(axes: Axes, rows: pd.DataFrame, heights: np.ndarray, colour: str, **marker: Any) -> None:
    axes.hlines(heights, rows["conf_low"], rows["conf_high"], color=colour, linewidth=1.3)
    axes.plot(rows["estimate"], heights, linestyle="", color=colour, markersize=4.5, **marker)


def _figures(rows: pd.DataFrame) -> list[str]:
    """Each estimate and interval as text, with two digits of the narrowest interval's width."""
    narrowest = (rows["conf_high"] - rows["conf_low"]).min()
    decimals = max(0, 1 - int(np.floor(np.log10(narrowest)))) if narrowest > 0 else 2
    ends = rows[["estimate", "conf_low", "conf_high"]].to_numpy()
    texts = [f"{middle:.{decimals}f} [{low:.{decimals}f}, {high:.{decimals}f}]" for middle, low, high in ends]
    return [figures.replace("-", "\N{MINUS SIGN}") for figures in texts]


def draw_forest(table: pd.DataFrame, title: str, ratios: bool, ax: Any) -> Figure:
    """Each study above the mean and the prediction, with the model's figures on the right."""
    observed = table[table["kind"] == "observed"]
    modelled = table[table["kind"] != "observed"]
    count = len(observed)
    heights = np.arange(len(modelled), dtype=float)
    heights[count:] += 0.5
    figure, (axes,) = panels(size=(7.5, 1.3 + _INCHES_A_ROW * len(modelled)), ax=ax)
    blue, orange = colours(2)

    axes.axvline(float(ratios), color=GREY, linewidth=0.8)
    _draw_intervals(axes, observed, heights[:count] - _OFFSET, GREY, marker="s", label="Observed")
    _draw_intervals(axes, modelled[:count], heights[:count] + _OFFSET, blue, marker="o", label="Shrunk")
    mean = modelled.iloc[count]
    corners = mean[["conf_low", "estimate", "conf_high", "estimate"]].to_numpy(float)
    axes.fill(corners, heights[count] + _DIAMOND * np.array([0, 1, 0, -1]), color=INK)
    axes.axvline(mean["estimate"], color=INK, linewidth=0.8, linestyle=":")
    prediction = modelled[count + 1 :]
    axes.hlines(
        heights[count + 1 :], prediction["conf_low"], prediction["conf_high"], color=orange, linewidth=5
    )

    axes.set_yticks(heights, list(map(text, modelled["label"])))
    axes.set_ylim(heights[-1] + 0.7, -0.7)
    axes.set_xlabel(text(title))
    right = axes.secondary_yaxis("right")
    right.set_yticks(heights, _figures(modelled), fontsize=9, color=blue)
    for figures in right.get_yticklabels()[count:]:
        figures.set_color(INK)
    right.spines["right"].set_visible(False)
    right.tick_params(length=0)
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)
    if ratios:
        axes.set_xscale("log")
        low, high = axes.get_xlim()
        steps = (1,) if high / low > 1000 else (1, 2, 5)
        axes.xaxis.set_major_locator(LogLocator(subs=steps if high / low > 5 else "all"))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, fontsize=9)
    return figure
