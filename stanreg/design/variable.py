"""One factor of a term, with everything that it learned from the model's data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.learned import remembered
from stanreg.design.interpreter import LOGICAL, Column, Interpreter
from stanreg.design.levels import Levels
from stanreg.design.reading import current_reading
from stanreg.design.table import column
from stanreg.design.values import Values
from stanreg.formula.nodes import Call, Name, Node, deparse, walk


@dataclass(frozen=True, eq=False)
class Variable:
    """An expression whose levels, centres and knots are frozen, so that no row depends on another."""

    node: Node
    levels: Levels | None  # those that occur, and always both logical values; None for numbers
    width: int  # above 1 for a basis such as poly(x, 3)
    _state: dict[Node, Any]

    @classmethod
    def learn(cls, node: Node, frame: pd.DataFrame) -> "Variable":
        """Learn from a frame that `select` made."""
        if node in (Name("T"), Name("F")):  # on its own, it can only be meant as a column
            column(frame, deparse(node))
        known = remembered("variable", deparse(node), cls._learn, node, frame)
        parts = ((part, deparse(part)) for part in walk(node) if isinstance(part, Name | Call))
        state: dict[Node, Any] = {
            part: known["parts"][text] for part, text in parts if text in known["parts"]
        }
        return cls(node, known["levels"], known["width"], state)

    @classmethod
    def _learn(cls, node: Node, frame: pd.DataFrame) -> dict[str, Any]:
        variable = cls(node, None, 1, {})
        values = variable.values(frame)
        levels = LOGICAL if values.logical else None
        if values.levels is not None:
            levels = Levels.learn(values.series(frame.index, variable.label), current_reading().keep_unused)
        parts = {deparse(part): known for part, known in variable._state.items()}
        width = values.data.shape[1] if values.data.ndim == 2 else 1
        return {"levels": levels, "width": width, "parts": parts}

    @property
    def label(self) -> str:
        """The expression as text."""
        return deparse(self.node)

    @property
    def variables(self) -> list[str]:
        """The data columns that it reads."""
        columns = (node for node, known in self._state.items() if isinstance(known, Column))
        return [node.name for node in columns if isinstance(node, Name)]

    def dates(self, frame: pd.DataFrame) -> pd.Series | None:
        """The dates or durations, if that is what the expression gives."""
        return self.values(frame, labels=True).dates

    def values(self, frame: pd.DataFrame, labels: bool = False) -> Values:
        """The values, one for each row. With `labels`, a column of numbers may come as text."""
        interpreter = Interpreter(self.label, frame, self._state)
        with np.errstate(all="ignore"):
            values = interpreter.value(self.node, labels)
        # A column or constant may itself be infinite, as a bound of truncation is.
        if not isinstance(self.node, Name) and (self.variables or values.missing().any()):
            interpreter.check_finite(values)
        shape = (len(frame), *values.data.shape[1:])
        return replace(values, data=np.broadcast_to(values.data, shape))

    def series(self, frame: pd.DataFrame) -> pd.Series:
        """The raw values on the frame's index. Labels that the model never saw are kept."""
        name = self.node.name if isinstance(self.node, Name) else self.label
        return self.values(frame, labels=True).series(frame.index, name)

    def numbers(self, frame: pd.DataFrame) -> np.ndarray:
        """The values as floats, with logical ones as 0 and 1. A factor is refused."""
        return self.values(frame).numbers(self.label)
