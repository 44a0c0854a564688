"""From a table's text to numbers, truth values, dates and labels."""

import re
from collections.abc import Collection, Sequence
from functools import cached_property

import pandas as pd

from stanreg.cli.dates import first_unreadable, looks_dated, readings
from stanreg.cli.grids import Grid
from stanreg.core.errors import DataError

MISSING = ("", "NA", "#N/A")
#: Among numbers these are missing too. Among labels they are labels.
_NOT_NUMBERS = ("nan", "na", "n/a", "null", "<na>")
_SPACERS = " '’\xa0\u202f"
_NUMBER = {
    mark: re.compile(
        rf"[-+−]?(?:(?:[1-9]\d{{0,2}}(?:[{other}{_SPACERS}]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:e[-+]?\d+)?|[-+]?inf(?:inity)?",
        re.ASCII | re.IGNORECASE,
    )
    for mark, other in (".,", ",.")
}
_PLAIN = {
    mark: str.maketrans({mark: ".", "−": "-"} | dict.fromkeys(other + _SPACERS))
    for mark, other in (".,", ",.")
}
_AMOUNT = re.compile(r"[-+−(]?\s*[$€£¥]?\s*[-+−]?[\d.,\s]*\d\s*[%$€£¥]?[-)]?")
_TRUTH = {"true": True, "false": False}


def is_number(text: str) -> bool:
    return bool(_NUMBER["."].fullmatch(text))


class Cells:
    """Reads a grid's columns. One column's numbers can settle the decimal mark of another's."""

    def __init__(self, grid: Grid, decimal: str | None, missing: Collection[str]) -> None:
        self._grid, self._decimal, self._missing = grid, decimal, {*MISSING, *missing}

    def labels(self, name: str) -> pd.Series:
        cells = [None if cell in self._missing else cell for cell in self._grid.columns[name]]
        return pd.Series(cells, dtype=object)

    def values(self, name: str) -> pd.Series:
        """The column as numbers, logical values, dates or labels. Numbers that could be misread are refused."""
        texts, column = self._texts(name), self._grid.columns[name]
        if texts and all(text.lower() in _TRUTH for text in texts):
            return pd.Series([_TRUTH.get(cell.lower()) for cell in column], dtype="boolean")
        marks = self._marks(texts)
        if not marks and 2 * sum(map(looks_dated, texts)) >= len(texts):
            return self._dates(name, texts)
        if not marks:
            self._refuse_amounts(name, texts)
            return self.labels(name)
        mark = marks[0] if len(marks) == 1 else self._settle(name, texts)
        plain = {text: text.translate(_PLAIN[mark]) for text in texts}
        if any(len(text) > 15 and text.isdigit() for text in plain.values()):
            return self.labels(name)  # Identifiers, which floats would merge.
        numbers = pd.Series(column).map({text: float(one) for text, one in plain.items()}).astype(float)
        return numbers.astype("int64") if ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all() else numbers

    def _dates(self, name: str, texts: Sequence[str]) -> pd.Series:
        found = readings(texts)
        if len(found) == 1:
            return pd.Series(found[0], texts).reindex(self._grid.columns[name]).reset_index(drop=True)
        if found:
            odd, problem = texts[(found[0] != found[1]).argmax()], "could have its day or its month first"
        else:
            odd = first_unreadable(texts)
            problem = "is not a full date or time in the form of the column's others"
        raise DataError(
            f"{self._place(name, odd)} {problem}. Write dates as 2024-01-31 and times as 14:30:00; "
            "or, if the column holds labels, declare it with --factor."
        )

    def _texts(self, name: str) -> list[str]:
        distinct = dict.fromkeys(self._grid.columns[name])
        return [text for text in distinct if text not in self._missing and text.lower() not in _NOT_NUMBERS]

    def _marks(self, texts: Sequence[str]) -> list[str]:
        """The decimal marks under which every text is a number."""
        return [mark for mark in self._decimal or ".," if all(map(_NUMBER[mark].fullmatch, texts))]

    @cached_property
    def _shown(self) -> set[str]:
        """The decimal marks that are the only possible one in some column."""
        found = (self._marks(self._texts(name)) for name in self._grid.columns)
        return {marks[0] for marks in found if len(marks) == 1}

    def _settle(self, name: str, texts: Sequence[str]) -> str:
        """The decimal mark of a column that can be read with either. A thousands mark is never guessed."""
        doubtful = next((text for text in texts if "." in text or "," in text), None)
        if doubtful is None:
            return "."
        used = {mark for mark in ".," if any(mark in text for text in texts)}
        if len(used) == 1 and used == (self._shown or ({"."} if self._grid.points else set())):
            return used.pop()
        raise DataError(
            f"{self._place(name, doubtful)} could have a decimal mark or a thousands mark. "
            "Say which is the decimal mark, with --decimal . or --decimal ,"
        )

    def _refuse_amounts(self, name: str, texts: Sequence[str]) -> None:
        """As labels, a column such as 5%, 10% or 1.5, 2,5 would quietly get a coefficient for each value."""
        if all(map(_AMOUNT.fullmatch, texts)):
            number = _NUMBER[self._decimal or ("," if self._shown == {","} else ".")]
            odd = next(text for text in texts if not number.fullmatch(text))
            raise DataError(
                f"{self._place(name, odd)} is not a plain number with the file's decimal mark. "
                "Correct it; or, if the column holds labels, declare it with --factor."
            )

    def _place(self, name: str, text: str) -> str:
        return f"{text!r} in column {name!r}, line {self._grid.lines[self._grid.columns[name].index(text)]},"
