"""Conditional effects as a table and as a figure."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from stanreg.core.errors import ArgumentError, suggestion
from stanreg.plots.effect_table import EffectTable
from stanreg.posterior.effects.conditional import Effect
from stanreg.posterior.effects.meaning import Meaning
from stanreg.posterior.summaries import Summariser

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from stanreg.plots.style import Figure


class UnknownEffectError(ArgumentError, KeyError):
    """An effect that was not computed."""

    __str__ = ArgumentError.__str__


def _treatments(effects: Sequence[Effect]) -> dict[str, str]:
    """What was done with each grouping factor, or "varies" if that differs between the effects."""
    treatments: dict[str, str] = {}
    for name, treatment in (item for effect in effects for item in effect.group_effects.items()):
        treatments[name] = treatment if treatments.get(name, treatment) == treatment else "varies"
    return treatments


def _meaning(effects: Sequence[Effect], table: pd.DataFrame, summariser: Summariser) -> Meaning:
    """That of one effect's table, for each of its responses."""
    first = effects[0]
    shown = {*first.variables, "cats__", "resp__"}
    if table["cond__"].nunique() > 1:
        shown.add("cond__")
    meaning = Meaning(
        first.label if len(effects) == 1 else "estimate",
        bystanders=[str(name) for name in table if name not in shown],
        held=list(dict.fromkeys(name for effect in effects for name in effect.held)),
        factors=list(first.variables[not first.discrete :]),
        ordered=bool(first.ranks),
    )
    return meaning.summarised(summariser)


class ConditionalEffects(Mapping[str, pd.DataFrame]):
    """Tables of estimates by effect. `.data` has them all, and `.plot()` draws them."""

    def __init__(self, effects: Sequence[Effect], summariser: Summariser) -> None:
        self.effects = list(effects)
        self._summariser = summariser

    def __getitem__(self, name: str) -> pd.DataFrame:
        effects = [effect for effect in self.effects if effect.name == name]
        if not effects:
            raise UnknownEffectError(f"There is no effect {name!r} here. {suggestion(name, self)}")
        table = pd.concat([effect.table for effect in effects], ignore_index=True)
        return EffectTable.about(
            _meaning(effects, table, self._summariser).attached(table), _treatments(effects)
        )

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(effect.name for effect in self.effects))

    def __len__(self) -> int:
        return len({effect.name for effect in self.effects})

    @property
    def group_effects(self) -> dict[str, str]:
        """For each grouping factor, "integrate", "include" or "exclude"; "varies" if the effects differ in that."""
        return _treatments(self.effects)

    @property
    def data(self) -> pd.DataFrame:
        """Every table, with its name in `effect` (in `effect__` if a predictor is called that)."""
        column = "effect__" if any("effect" in effect.table for effect in self.effects) else "effect"
        table = pd.concat([one.table.assign(**{column: one.name}) for one in self.effects], ignore_index=True)
        return EffectTable.about(table[[column, *table.columns.drop(column)]], self.group_effects)

    def plot(
        self, points: bool = False, ncol: int | None = None, *, rug: bool = False, ax: "Axes | None" = None
    ) -> "Figure":
        """Draw a panel for each effect and condition.

        Args:
            points: Add the data, jittered if they have few values; for categories, their shares.
            ncol: The number of panels in a row.
            rug: Mark the data's values of a numeric predictor along the axis.
            ax: A Matplotlib `Axes` to draw on, if there is one panel.

        Returns:
            A Matplotlib figure.
        """
        from stanreg.plots.curves import draw_effects

        return draw_effects(self.effects, points, ncol, rug, ax)

    def __repr__(self) -> str:
        return f"Conditional effects of {', '.join(self)}; .plot() draws them.\n{self.data!r}"

    def _repr_png_(self) -> Any:
        return self.plot()._repr_png_()
