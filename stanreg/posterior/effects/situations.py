"""Choice models, whose rows come in situations with one row for each alternative."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError
from stanreg.design.levels import Levels
from stanreg.design.table import column
from stanreg.model.checked import CheckedModel
from stanreg.posterior.effects.grids import Covariates, check_size


class Situations:
    """The layout of a choice model's rows: which columns name the situation and the alternative."""

    def __init__(self, model: CheckedModel, covariates: Covariates) -> None:
        self.unit, self.covariates = str(model.unit), covariates
        others = [name for name in model.responses[0].family.columns() if name != self.unit]
        if not others:
            raise ArgumentError(
                "Effects in a choice model are those of one alternative, so choice() needs alternative=. "
                "Without it, compare fitted() on two versions of the data."
            )
        self.alternative = others[0]
        self.labels = covariates.levels(self.alternative)

    def check(self, names: Iterable[str]) -> None:
        for name in {self.unit, self.alternative}.intersection(names):
            raise ArgumentError(
                f"{name!r} lays out the choices, so it cannot be set. Name an attribute or a trait of the chooser; "
                "avg_predictions() gives each alternative's share."
            )

    def check_settable(self, names: Iterable[str]) -> None:
        """Refuse a column that cannot take one value throughout a situation."""
        self.check(names)
        for name in filter(self.is_attribute, names):
            raise ArgumentError(
                f"Setting {name!r} for every alternative at once tells little. Use comparisons(), which changes "
                "one alternative at a time, or set it in newdata."
            )

    def is_attribute(self, name: str, frame: pd.DataFrame | None = None) -> bool:
        """Whether a column differs between the alternatives of a situation, by default in the model's data."""
        frame = self.covariates.frame if frame is None else frame
        return bool(frame[name].groupby(self._codes(frame)).nunique().max() > 1)

    def _codes(self, frame: pd.DataFrame) -> np.ndarray:
        return pd.factorize(column(frame, self.unit), use_na_sentinel=False)[0]

    def spread(self, weights: np.ndarray, counted: np.ndarray, frame: pd.DataFrame) -> np.ndarray:
        """The weights divided among the `counted` rows of each situation, so that it weighs as one row did."""
        codes = self._codes(frame)
        return weights / np.maximum(np.bincount(codes, counted), 1)[codes]

    def broadcast(self, values: np.ndarray, label: object, frame: pd.DataFrame, absent: float) -> np.ndarray:
        """One alternative's value on every row of its situation, or `absent` where it is not on offer."""
        codes, own = self._codes(frame), self.rows_of(label, frame)
        by_situation = np.full(codes.max() + 1, absent, float)
        by_situation[codes[own]] = values[own]
        return by_situation[codes]

    def rows_of(self, label: object, frame: pd.DataFrame) -> np.ndarray:
        """A mask of one alternative's rows."""
        return Levels((label,)).codes(column(frame, self.alternative)) == 0

    def offer(self, grid: pd.DataFrame, varied: list[str], target: object) -> pd.DataFrame:
        """A situation for each row of the grid, with every alternative at its own typical attributes.

        Only `target` gets the grid's values of the `varied` columns. Alternatives change slowest.
        """
        check_size(len(grid) * len(self.labels))
        covariates, parts = self.covariates, []
        attributes = [name for name in covariates.inputs if name != self.unit and self.is_attribute(name)]
        for label in self.labels:
            rows = np.flatnonzero(self.rows_of(label, covariates.frame))
            own = grid if label == target else grid.drop(columns=varied)
            typical = {name: covariates.typical(name, rows) for name in attributes if name not in own}
            layout = {self.unit: np.arange(len(grid)), self.alternative: label}
            parts.append(covariates.completed(own.assign(**typical | layout)))
        return pd.concat(parts, ignore_index=True)
