"""The settings of a transform, such as `df = 5`, read with checks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanreg.core.errors import DataError, FormulaError, LimitError, listing
from stanreg.core.limits import MAX_FACTOR_LEVELS
from stanreg.design.values import Values


@dataclass(frozen=True)
class Options:
    """The values of a call's arguments. `term` is the call's text, for messages."""

    term: str
    given: dict[str, Any]

    def __contains__(self, name: str) -> bool:
        return name in self.given

    def refusal(self, name: str, expected: str) -> FormulaError:
        """The error for a bad setting."""
        return FormulaError(f"In {self.term}, {name!r} must be {expected}.")

    def observed(self, values: Values) -> np.ndarray:
        """The numbers to learn from."""
        x = np.atleast_1d(values.numbers(self.term))
        if np.isnan(x).all():
            raise DataError(f"{self.term} has no values to learn from. Fill in its column.")
        return x[~np.isnan(x)]

    def flag(self, name: str, default: bool) -> bool:
        """TRUE or FALSE."""
        value = self.given.get(name, default)
        if value not in (0, 1):
            raise self.refusal(name, "TRUE or FALSE")
        return bool(value)

    def choice(self, name: str, choices: Sequence[str]) -> str:
        """One of some words, the first by default."""
        value = self.given.get(name, choices[0])
        if value not in choices:
            raise self.refusal(name, f"one of {listing(choices)}")
        return value

    def flag_or_number(self, name: str) -> bool | float:
        """TRUE, which is the default, FALSE or a number."""
        value = self.given.get(name, True)
        if not isinstance(value, bool | float):
            raise self.refusal(name, "TRUE, FALSE or one number")
        return value

    def count(self, name: str, default: int, *, least: int = 1, most: int) -> int:
        """A whole number."""
        value = self.given.get(name, float(default))
        if not isinstance(value, float) or not value.is_integer() or value < least:
            raise self.refusal(name, f"a whole number of at least {least}")
        if value > most:
            raise LimitError(f"In {self.term}, {name!r} is past the limit of {most:,}. Lower it.")
        return int(value)

    def items(self, name: str, default: Any = None, most: int = MAX_FACTOR_LEVELS) -> list[Any]:
        """One value or several."""
        value = self.given.get(name, default)
        items = value if isinstance(value, list) else [value]
        if len(items) > most:
            raise LimitError(f"In {self.term}, {name!r} has more than the limit of {most:,} values.")
        return items

    def numbers(self, name: str, default: Any = None, most: int = MAX_FACTOR_LEVELS) -> np.ndarray:
        """One number or several."""
        items = self.items(name, default, most)
        if not items or not all(isinstance(item, float) and not np.isnan(item) for item in items):
            raise self.refusal(name, "numbers, as in c(1, 2.5)")
        return np.array(items)

    def labels(self, name: str) -> list[Any]:
        """Labels, with whole numbers as integers."""
        return [int(x) if isinstance(x, float) and x.is_integer() else x for x in self.items(name)]
