"""What the plots of parameters and of predictive checks share."""

import math
import textwrap
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from stanreg.core.arguments import keywords, whole_number
from stanreg.core.diagnostics import array_stats
from stanreg.core.errors import ArgumentError, suggestion
from stanreg.plots.style import USER_AXES, Figure, colours, text
from stanreg.posterior.effects.grids import spelled

BLUE, ALARM = colours(5)[0], colours(5)[4]
#: A difference that is this small a share of its scale is taken for an error of rounding.
_ROUNDING = 1e-6


def check_options(kind: str, draw: Callable[..., Any], given: Iterable[str], common: Iterable[str]) -> None:
    """Refuse what is neither common to all types of plot nor a keyword-only argument of this one."""
    own = keywords(draw)
    for name in given:
        if name not in own:
            raise ArgumentError(
                f"type={kind!r} takes no argument {name!r}. {suggestion(name, [*own, *common])}"
            )


def check_mass(value: Any, name: str = "prob") -> None:
    if not (isinstance(value, Real) and 0 < float(value) <= 1):
        raise ArgumentError(f"{name} must lie between 0 and 1, such as 0.9, not {value!r}.")


def outer_mass(prob: float, prob_outer: float | None, default: float) -> float:
    """The mass of the interval around that of `prob`."""
    check_mass(prob)
    if prob_outer is None:
        return max(prob, default)
    check_mass(prob_outer, "prob_outer")
    if prob > prob_outer:
        raise ArgumentError(
            f"prob ({prob}) is the inner interval, so prob_outer ({prob_outer}) must hold it."
        )
    return prob_outer


def check_count(name: str, value: Any) -> None:
    whole_number(name, value, 1, 1000)


def tails(*masses: float) -> list[float]:
    """The probabilities at the ends of central intervals, two for each."""
    return [(1 + side * mass) / 2 for mass in masses for side in (-1, 1)]


def percent(mass: float) -> str:
    return f"{100 * mass:.10g}%"


def masses(inner: float, outer: float) -> str:
    return (
        f"{percent(inner)} and {percent(outer)} intervals" if inner < outer else f"{percent(inner)} interval"
    )


def density(
    values: np.ndarray, limits: Sequence[float] | None = None, copies: float = 1
) -> tuple[np.ndarray, np.ndarray]:
    """A kernel density between limits, by default the values' own; values outside take their share along.

    `copies` is how often an independent value is typically repeated, which must not narrow the kernel.
    """
    finite = values[np.isfinite(values)]
    low, high = limits or ((finite.min(), finite.max()) if len(finite) else (0, 0))
    inside = finite[(finite >= low) & (finite <= high)]
    if not len(inside) or np.ptp(inside) == 0:
        return np.zeros(0), np.zeros(0)
    unit = (inside - low) / (high - low)
    # Silverman's rule gives no width where half of the values are tied.
    spread = min(unit.std(), np.ptp(np.quantile(unit, (0.25, 0.75))) / 1.34) or unit.std()
    width = max(0.9 * spread * (len(unit) / copies) ** -0.2, 1 / 512)
    grid, heights, _ = array_stats().kde(unit, bw=float(width), custom_lims=[0, 1])
    return low + (high - low) * grid, heights * len(inside) / len(values) / (high - low)


def _bin_edges(values: np.ndarray, bins: int) -> np.ndarray:
    """The edges of at most so many equal bins."""
    low, high = (values.min(), values.max()) if len(values) else (0.0, 0.0)
    if high - low <= 1e-12 * abs(high):
        return np.linspace(low - (0.1 * abs(low) or 0.5), high + (0.1 * abs(high) or 0.5), bins + 1)
    # Counts and shares take evenly spaced values. Bins that held unequal numbers of those would show false dips.
    gaps = np.diff(np.unique(values))
    step = gaps[gaps > _ROUNDING * (high - low)].min(initial=high - low)
    places = (values - low) / step
    if not np.allclose(places, places.round(), rtol=0, atol=_ROUNDING):
        return np.linspace(low, high, bins + 1)
    possible = round(places.max()) + 1
    per_bin = math.ceil(possible / bins)
    return low + step * (per_bin * np.arange(math.ceil(possible / per_bin) + 1) - 0.5)


def histogram(axes: Axes, values: np.ndarray, bins: int, **style: Any) -> None:
    finite = values[np.isfinite(values)]
    axes.stairs(*np.histogram(finite, _bin_edges(finite, bins)), fill=True, color=BLUE, alpha=0.4, **style)
    axes.use_sticky_edges = False
    axes.set_ylim(0, 1.05 * axes.dataLim.ymax or 1)
    hide_height(axes)


def hide_height(axes: Axes) -> None:
    """Drop a vertical axis whose numbers mean nothing."""
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)


def wrapped(label: object, width: int = 32) -> str:
    return text(textwrap.fill(spelled(label), width, break_on_hyphens=False))


def label_ticks(axes: Axes, places: np.ndarray, labels: Sequence[Any], side: str = "x") -> None:
    """Name places on an axis: slanted if the names are long, and only some if they are many."""
    figure: Any = axes.figure
    inches = figure.get_figwidth() * axes.get_position().width
    letters = int(inches / len(labels) / 0.07)
    longest_word = max(len(word) for label in labels for word in f"{label} .".split())
    slanted = side == "x" and longest_word > max(5, letters)
    names = [wrapped(label, 24 if slanted or side == "y" else max(5, letters)) for label in labels]
    longest = max(len(line) for name in names for line in name.split("\n"))
    room = 0.2 if slanted or side == "y" else 0.1 + 0.07 * longest
    step = 1 if len(names) <= 12 else math.ceil(room * len(names) / inches)
    # Counted from the end, where a label may say that it takes in all larger values.
    shown = slice((len(names) - 1) % step, None, step)
    style = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    getattr(axes, f"set_{side}ticks")(places[shown], names[shown], **style)


def legend(figure: Figure, axes: Axes) -> None:
    """One panel's legend, above all panels; or inside the panel, if that is the user's own."""
    handles, labels = axes.get_legend_handles_labels()
    if handles and axes in USER_AXES:
        axes.legend(handles, labels, edgecolor="#dddddd", fontsize=8)
    elif handles:
        fitting = max(1, int(figure.get_figwidth() / (0.6 + 0.07 * max(map(len, labels)))))
        figure.legend(handles, labels, loc="outside upper center", ncols=fitting, frameon=False, fontsize=9)


def footnote(figure: Figure, note: str, ax: Axes | None = None) -> None:
    """A note under the figure, or under the user's `ax`."""
    style: dict[str, Any] = {"fontsize": 8.5, "color": "#555555"}
    if ax is None:
        figure.supxlabel(wrapped(note, int(15 * figure.get_figwidth())), **style)
        return
    lines = wrapped(note, int(15 * ax.bbox.width / figure.dpi))
    style |= {"ha": "center", "va": "top", "textcoords": "offset points"}
    ax.annotate(lines, (0.5, 0), (0, -4), xycoords=("axes fraction", ax.xaxis.label), **style)
