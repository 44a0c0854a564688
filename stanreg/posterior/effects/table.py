"""A table of effects, which says what groups it is about."""

from collections.abc import Mapping
from html import escape
from typing import Any, Self

import pandas as pd

from stanreg.posterior.effects.group_effects import described


class EffectTable(pd.DataFrame):
    """A `DataFrame` of estimates. For a multilevel model, it prints what was done with the group effects."""

    @classmethod
    def about(cls, table: pd.DataFrame, treatments: Mapping[str, str]) -> Self:
        """The table, with what was done with each grouping factor."""
        result = cls(table)
        result.attrs = {"group_effects": dict(treatments)}
        return result

    @property
    def _constructor(self) -> Any:
        return EffectTable

    @property
    def group_effects(self) -> dict[str, str]:
        """For each grouping factor, "integrate", "include" or "exclude"."""
        return dict(self.attrs.get("group_effects", {}))

    def __repr__(self) -> str:
        return "\n".join(filter(None, [super().__repr__(), described(self.group_effects)]))

    def _repr_html_(self) -> str | None:
        html = super()._repr_html_()
        note = described(self.group_effects)
        return f"{html}<p>{escape(note)}</p>" if html and note else html
