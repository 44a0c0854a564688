"""A table of effects, which plots itself and says what groups it is about."""

from collections.abc import Mapping
from html import escape
from typing import Any, Self

import pandas as pd
from pandas.plotting import PlotAccessor

from stanreg.core.errors import ArgumentError, suggestion
from stanreg.posterior.effects.group_effects import described
from stanreg.posterior.effects.meaning import Meaning

#: With any of these, the user asks for a plot of pandas.
_OF_PANDAS = {"x", "y", "kind"}
_OPTIONS = ("ax", "along", "ncol", "at_risk")


class EffectPlot(PlotAccessor):
    """Draw the estimates: intervals by term, or ribbons along a number, with colours and panels for the rest.

    With `x`, `y` or `kind`, and as `.plot.bar()` and its kin, it is the `plot` of pandas.

    Args:
        along: The column to follow; by default the number with the most values, or else the terms.
        ncol: The number of panels in a row.
        at_risk: False leaves out the numbers at risk under survival curves.
        ax: A Matplotlib `Axes` to draw on, if there is one panel.

    Returns:
        A Matplotlib figure.
    """

    def __init__(self, table: pd.DataFrame) -> None:
        super().__init__(table)
        self._table = table

    def __call__(self, *args: Any, **options: Any) -> Any:
        from matplotlib.axes import Axes

        from stanreg.plots.estimates import draw_table

        if len(args) == 1 and isinstance(args[0], Axes):
            return self(ax=args[0], **options)
        # A table that was reshaped has no estimates left to draw.
        if args or _OF_PANDAS & set(options) or not {"estimate", "estimate__"} & set(self._table.columns):
            return super().__call__(*args, **options)
        for name in options.keys() - set(_OPTIONS):
            raise ArgumentError(
                f"plot() takes no argument {name!r}. {suggestion(name, _OPTIONS)} "
                "For a plot of pandas, name its x and y."
            )
        return draw_table(self._table, **options)


class EffectTable(pd.DataFrame):
    """A `DataFrame` of estimates that `.plot()` draws. It prints what was done with any group effects."""

    @classmethod
    def about(cls, table: pd.DataFrame, treatments: Mapping[str, str]) -> Self:
        """The table, with what was done with each grouping factor."""
        result = cls(table)
        result.attrs = table.attrs | {"group_effects": dict(treatments)}
        return result

    @property
    def _constructor(self) -> Any:
        return EffectTable

    @property
    def plot(self) -> Any:
        """Call it to draw the estimates with their intervals. It takes `along`, `ncol`, `at_risk` and `ax`."""
        return EffectPlot(self)

    @property
    def group_effects(self) -> dict[str, str]:
        """For each grouping factor, "integrate", "include" or "exclude"."""
        return dict(self.attrs.get("group_effects", {}))

    def _note(self) -> str:
        return " ".join(filter(None, [Meaning.of(self).conditions, described(self.group_effects)]))

    def __repr__(self) -> str:
        return "\n".join(filter(None, [super().__repr__(), self._note()]))

    def _repr_html_(self) -> str | None:
        html = super()._repr_html_()
        note = self._note()
        return f"{html}<p>{escape(note)}</p>" if html and note else html


def effect_table(answer: Any) -> Any:
    """A table as an `EffectTable`; an array of draws as it is."""
    if not isinstance(answer, pd.DataFrame):
        return answer
    return EffectTable.about(answer, answer.attrs.get("group_effects", {}))
