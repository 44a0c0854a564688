"""The levels of a factor: their order, their printed names, and matching new values to them."""

import contextlib
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, listing
from stanreg.formula.nodes import number_text

MISSING = -1
UNSEEN = -2

# Unicode's default collation puts these, in this order, before digits and letters.
_SYMBOLS = "\t\n\r _-–—,;:!¡?¿.'‘’\"“”«»()[]{}§@*/\\&#%`^°+±÷×<=>|~−≤≥¢$£¥€"
# Letters that sort as accented forms although Unicode does not decompose them.
_LIGATURES = str.maketrans({"ø": "o\u0338", "ł": "l\u0338", "đ": "d\u0338", "æ": "a\u0338e", "œ": "o\u0338e"})
_ACCENTS = "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0338\u0327\u0328\u0304"
_WEIGHTS = {ord(char): i + 1 for order in (_SYMBOLS, _ACCENTS) for i, char in enumerate(order)}
_WEIGHTS |= {ord(digit): len(_SYMBOLS) + 1 + int(digit) for digit in "0123456789"}


def _collation_key(text: str) -> tuple[Any, ...]:
    """English order: by letters, then by accents, then lower case first."""
    plain = unicodedata.normalize("NFKD", text)
    folded = plain.casefold().translate(_LIGATURES)
    letters = "".join(char for char in folded if not unicodedata.combining(char))
    accents = "".join(char if unicodedata.combining(char) else "\0" for char in folded)
    return letters.translate(_WEIGHTS), accents.translate(_WEIGHTS), [char.isupper() for char in plain], text


def _sort_key(label: Any) -> tuple[Any, ...]:
    """Numbers by size, and then text in English order."""
    if isinstance(label, int | float):
        return 0, label
    return 1, _collation_key(str(label))


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label


def label_name(label: Any) -> str:
    """A label as R prints it: 7.0 is "7" and True is "TRUE"."""
    label = _plain(label)
    if isinstance(label, bool):
        return str(label).upper()
    if isinstance(label, float):
        return str(int(label)) if label.is_integer() and abs(label) < 2**64 else number_text(label)
    return str(label)


@dataclass(frozen=True)
class Levels:
    """Labels in order, with their own types. 7, 7.0 and "7" are the same label."""

    labels: tuple[Any, ...]
    ordered: bool = False

    @classmethod
    def learn(cls, values: pd.Series, keep_unused: bool = False) -> "Levels":
        """A Categorical's declared order, or else the sorted values."""
        if not isinstance(values.dtype, pd.CategoricalDtype):
            distinct = {label_name(label): _plain(label) for label in values.dropna().unique().tolist()}
            return cls(tuple(sorted(distinct.values(), key=_sort_key)))
        declared = values if keep_unused else values.cat.remove_unused_categories()
        levels = cls(tuple(map(_plain, declared.cat.categories.tolist())), bool(values.cat.ordered))
        if len(levels._positions) < len(levels):
            twins = [label for label in levels.labels if levels.names.count(label_name(label)) > 1]
            raise DataError(f"{values.name!r} has levels that print alike: {listing(twins)}. Merge them.")
        return levels

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The labels as R prints them."""
        return tuple(map(label_name, self.labels))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.names)}

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        return {label: i for i, label in enumerate(self.labels) if isinstance(label, int | float)}

    def position(self, label: Any) -> int | None:
        """The 0-based place of a label, or None if it is no level."""
        label = _plain(label)
        place = self._positions.get(label_name(label))
        if place is not None or not self._numbers:
            return place
        # Other spellings of a numeric or logical level: "7.0", "True", 1 for True.
        if isinstance(label, int | float):
            return self._numbers.get(label)
        if not isinstance(label, str):
            return None
        logical = self._positions.get(label.upper())
        with contextlib.suppress(ArithmeticError, TypeError):
            return self._numbers.get(Decimal(label), logical)
        return logical

    def codes(self, values: Any) -> np.ndarray:
        """The 0-based place of each value, or `MISSING` or `UNSEEN`."""
        typed = values if hasattr(values, "dtype") else pd.Series(values, dtype=object)
        codes, distinct = pd.factorize(typed)
        places = [UNSEEN if (place := self.position(label)) is None else place for label in distinct.tolist()]
        return np.array([*places, MISSING], dtype=np.int64)[codes]
