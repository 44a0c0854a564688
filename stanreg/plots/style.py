"""One readable, colour-blind-safe style. It is set on each figure, never in matplotlib's global settings."""

import io
import math
from collections.abc import Mapping
from functools import cache
from typing import Any, Self
from weakref import WeakSet

import matplotlib as mpl
import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import get_font_names
from matplotlib.text import Text

from stanreg.core.errors import ArgumentError, LimitError
from stanreg.plots.relabelling import relabel
from stanreg.posterior.effects.grids import spelled

#: Data and reference lines, and whatever should recede.
INK, GREY = "#222222", "#8a8a8a"
#: Shapes that tell categories apart without colour.
MARKERS = "os^DvPX<>*"
MAX_PANELS = 100
# Okabe and Ito's palette, with its faint yellow last.
_PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#333333", "#d9c800")
# matplotlib's own font lacks Chinese, Japanese and Korean.
_WIDE_FONTS = (
    "Noto Sans CJK JP", "Hiragino Sans", "Arial Unicode MS", "Microsoft YaHei", "Yu Gothic", "Malgun Gothic",
    "WenQuanYi Zen Hei", "Droid Sans Fallback",
)  # fmt: skip
#: Panels of users' own figures, whose legends and notes must stay with the panel.
USER_AXES: WeakSet[Axes] = WeakSet()


@cache
def _wide_fonts() -> list[str]:
    return [name for name in _WIDE_FONTS if name in get_font_names()]


class Figure(matplotlib.figure.Figure):
    """A figure that pyplot does not hold: a notebook shows it once, and a loop does not pile them up."""

    def draw(self, renderer: Any) -> None:
        for label in self.findobj(Text):
            if not label.get_text().isascii():
                label.set_fontfamily(list(dict.fromkeys([*label.get_fontfamily(), *_wide_fonts()])))
        super().draw(renderer)

    def relabel(self, labels: Mapping[Any, Any]) -> Self:
        """Put your own words in place of names, on the axes and in the titles and legends.

        Args:
            labels: New texts by old, as in `{"age": "Age (years)"}`. An old text is a whole label, or whole words
                within one.

        Returns:
            The same figure.
        """
        if not isinstance(labels, Mapping) or not all(str(name).strip() for name in labels):
            raise ArgumentError("relabel takes a dict of new texts by old, as in {'age': 'Age (years)'}.")
        if labels:
            relabel(self, {text(name): text(label) for name, label in labels.items()})
        return self

    def show(self, warn: bool = True) -> None:
        """Open it in a window."""
        from matplotlib import pyplot

        adopt: Any = lambda **_: self  # noqa: E731
        pyplot.figure(FigureClass=adopt)
        pyplot.show()

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def colours(n: int, ordered: bool = False) -> list[str]:
    """Colours for `n` categories; past eight, or if they are `ordered`, evenly spaced shades of one scale."""
    if n <= len(_PALETTE) and not ordered:
        return list(_PALETTE[:n])
    return [mpl.colors.to_hex(shade) for shade in mpl.colormaps["viridis"](np.linspace(0, 0.88, n))]


def text(label: object) -> str:
    """A user's label as matplotlib must be given it: `$` starts no formula, and `_` hides no legend entry."""
    escaped = spelled(label).replace("$", r"\$")
    return f"\N{ZERO WIDTH SPACE}{escaped}" if escaped.startswith("_") else escaped


def apply_style(axes: Axes) -> Axes:
    """Give one panel the style."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(color=GREY, labelcolor=INK, labelsize=9, length=3)
    axes.set_prop_cycle(color=list(_PALETTE))
    axes.set_axisbelow(True)
    return axes


def panels(
    count: int = 1,
    columns: int | None = None,
    size: tuple[float, float] | None = None,
    *,
    sharex: Any = False,
    sharey: Any = False,
    ax: Any = None,
) -> tuple[Figure, list[Axes]]:
    """A figure and its `count` styled panels, row by row. `size` is one panel's, in inches.

    The user's `ax` serves as the only panel, and its figure as the figure.
    """
    if ax is not None:
        if not isinstance(ax, Axes):
            raise ArgumentError(
                f"ax is one Matplotlib Axes, as from pyplot.subplots(), not {type(ax).__name__}."
            )
        if count > 1:
            raise ArgumentError(
                f"ax holds one panel, and this plot has {count}. Ask for one, or leave ax out."
            )
        USER_AXES.add(ax)
        whole: Any = ax.figure
        return whole.figure, [apply_style(ax)]
    if count > MAX_PANELS:
        raise LimitError(f"This figure would have {count:,} panels; the most is {MAX_PANELS}. Ask for fewer.")
    columns = min(count, columns or (count if count <= 3 else math.ceil(math.sqrt(count))))
    rows = math.ceil(count / columns)
    width, height = size or ((6.0, 4.0) if count == 1 else (3.8, 3.0))
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained", facecolor="white")
    grid = list(figure.subplots(rows, columns, sharex=sharex, sharey=sharey, squeeze=False).flat)
    for place in range(count, len(grid)):
        grid[place].remove()
        grid[place - columns].tick_params(labelbottom=True)
    return figure, [apply_style(axes) for axes in grid[:count]]
