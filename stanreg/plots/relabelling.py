"""Putting a reader's words in place of the names of columns and levels in a finished figure."""

import re
import textwrap
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator

from stanreg.core.errors import ArgumentError, suggestion

#: A text of the figure, and the function that replaces it.
Caption = tuple[str, Callable[[str], Any]]
#: The names and values in the sentence of `held_note`.
_HELD = re.compile(r"\b[Hh]eld\sat\s(.+?)\.(?:\s|$)", re.DOTALL)


def _set_tick(axis: Axis, place: int, label: str) -> None:
    labels = [tick.get_text() for tick in axis.get_ticklabels()]
    labels[place] = label
    axis.set_ticklabels(labels)


def _set_held(note: Text, held: re.Match[str], settings: str) -> None:
    whole = held.string[: held.start(1)] + settings + held.string[held.end(1) :]
    # Longer names need new lines.
    width = max(map(len, held.string.splitlines()))
    note.set_text(textwrap.fill(whole, max(width, 80), break_long_words=False))


def _captions(figure: Figure) -> Iterator[Caption]:
    """The titles, the labels of axes, the legends, the names along axes, the notes within panels, and what is held."""
    texts: list[Text] = []
    for legend in figure.findobj(Legend):
        texts += [legend.get_title(), *legend.get_texts()]
    for axes in figure.axes:
        texts += [axes.title, axes.xaxis.label, axes.yaxis.label, *axes.texts]
        for axis in (axes.xaxis, axes.yaxis):
            # Ticks are written anew at each drawing, so they are changed through their axis.
            if isinstance(axis.get_major_locator(), FixedLocator):
                for place, tick in enumerate(axis.get_ticklabels()):
                    yield tick.get_text(), partial(_set_tick, axis, place)
    for caption in texts:
        yield caption.get_text(), caption.set_text
    for note in figure.texts:
        # The rest of a footnote is prose, whose words might equal a name by chance.
        if held := _HELD.search(note.get_text()):
            yield held[1], partial(_set_held, note, held)


def _one_line(caption: str) -> str:
    return " ".join(caption.split())


def relabel(figure: Figure, labels: Mapping[str, str]) -> None:
    """Replace each key wherever it stands as whole words. Keys and labels are already escaped for Matplotlib."""
    labels = {_one_line(name): label for name, label in labels.items()}
    longest_first = sorted(labels, key=len, reverse=True)
    names = "|".join(r"\s+".join(map(re.escape, name.split())) for name in longest_first)
    # A name does not match within another, as `age` might in `age.group` or `5` in `0.5`.
    pattern = re.compile(rf"(?<![\w.])(?:{names})(?!\w|\.\w)")
    captions = list(_captions(figure))
    present = {_one_line(match) for caption, _ in captions for match in pattern.findall(caption)}
    for name in labels:
        if name not in present:
            known = dict.fromkeys(_one_line(caption) for caption, _ in captions if caption)
            raise ArgumentError(f"The figure has no text {name!r} to relabel. {suggestion(name, known)}")
    for caption, replace in captions:
        if pattern.search(caption):
            replace(pattern.sub(lambda match: labels[_one_line(match[0])], caption))
