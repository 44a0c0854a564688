"""The tree of a `cond_log` model, with its estimates."""

from collections.abc import Mapping, Sequence
from typing import Any

from stanreg.plots.drawing import footnote
from stanreg.plots.style import GREY, INK, Figure, colours, panels, text

#: In inches: a letter's width, a line's height, the room for a branch, and the most that a side may have.
_LETTER = 0.07
_LINE = 0.16
_BRANCH = 0.75
_LARGEST = 40.0
_NOTE = (
    "Nodes: coefficients of the log odds of the left branch. Branches and leaves: probabilities, averaged over the "
    "data. Posterior medians with 95% credible intervals."
)


def draw_tree(
    splits: Mapping[str, Sequence[Sequence[Any]]], coefficients: Mapping[str, Sequence[str]],
    left_shares: Mapping[str, float], chances: Mapping[Any, str], ax: Any,
) -> Figure:  # fmt: skip
    """`splits` has the labels to the left and right of each node, in pre-order, and `chances` each leaf's text."""
    leaves = [label for side in next(iter(splits.values())) for label in side]
    places: dict[tuple[Any, ...], tuple[float, float]] = {(label,): (k, 0) for k, label in enumerate(leaves)}
    for left, right in reversed(list(splits.values())):
        left_x, left_y = places[tuple(left)]
        right_x, right_y = places[tuple(right)]
        places[(*left, *right)] = ((left_x + right_x) / 2, max(left_y, right_y) + 1)
    levels = places[tuple(leaves)][1]
    widest_leaf = max(len(str(label)) for label in (*leaves, *chances.values()))
    widest_node = max((len(line) for lines in coefficients.values() for line in lines), default=0)
    width = 0.5 + _LETTER * max(1.2 * widest_leaf, 0.75 * widest_node)
    box_height = _LINE * (2 + max(map(len, coefficients.values())))
    level_height = box_height + _BRANCH
    size = (
        min(_LARGEST, max(5.0, width * len(leaves) + 0.3)),
        min(_LARGEST, level_height * levels + box_height / 2 + 1),
    )
    figure, (axes,) = panels(size=size, ax=ax)
    centred: dict[str, Any] = {
        "ha": "center",
        "va": "center",
        "color": INK,
        "fontsize": 9,
        "linespacing": 1.3,
    }
    for name, (left, right) in splits.items():
        x, y = places[(*left, *right)]
        fork = y - (box_height + 0.4 * _BRANCH) / 2 / level_height
        for side, share, align, gap in (
            (left, left_shares[name], "right", -4),
            (right, 1 - left_shares[name], "left", 4),
        ):
            end_x, end_y = places[tuple(side)]
            axes.plot([x, x, end_x, end_x], [y, fork, fork, end_y], color=GREY, linewidth=1.2)
            axes.annotate(
                f"{share:.2f}", (end_x, fork), (gap, -12), textcoords="offset points", ha=align, fontsize=9
            )
        box = {"boxstyle": "round,pad=0.45", "fc": "white", "ec": GREY}
        sides = " vs ".join(", ".join(map(text, side)) for side in (left, right))
        title = f"{sides} ({name})" if len(sides) <= widest_node else name
        axes.text(x, y, "\n".join([title, *map(text, coefficients[name])]), bbox=box, **centred)
    for (label, chance), colour in zip(chances.items(), colours(len(chances)), strict=True):
        leaf = {"boxstyle": "round,pad=0.45", "fc": "white", "ec": colour, "lw": 2.2}
        axes.text(*places[(label,)], text(label), bbox=leaf, **centred)
        axes.annotate(chance, places[(label,)], (0, -20), textcoords="offset points", **centred)
    axes.set(
        xlim=(-0.55, len(leaves) - 0.45),
        ylim=(-0.5 / level_height, levels + 0.55 * box_height / level_height),
    )
    axes.set_axis_off()
    footnote(figure, _NOTE, ax)
    return figure
