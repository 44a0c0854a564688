"""Survival curves as a table that can plot itself."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from stanreg.posterior.effects.conditional import Effect
from stanreg.posterior.effects.contrasts import row_labels
from stanreg.posterior.effects.estimates import ESTIMATES
from stanreg.posterior.effects.question import EffectQuestion
from stanreg.posterior.effects.survival import TYPES
from stanreg.posterior.effects.table import EffectTable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class SurvivalCurves(EffectTable):
    """A table of estimates by row and time. `.plot()` draws a curve for each row."""

    _metadata = ["_titles"]  # noqa: RUF012 (pandas reads this list)
    #: Of the horizontal and the vertical axis.
    _titles: tuple[str, str]

    def _curves(self) -> tuple[Any, str]:
        """The name of each row's curve, and of what tells the curves apart."""
        keys = self.drop(columns=["time", *ESTIMATES, "pd", "p_rope"], errors="ignore")
        identity = keys[["rowid"]] if "rowid" in keys else keys
        codes = pd.factorize(pd.Series([str(row) for row in identity.to_numpy(object).tolist()]))[0]
        firsts = keys.iloc[np.unique(codes, return_index=True)[1]].drop(columns="rowid", errors="ignore")
        if labels := row_labels(firsts):
            varying = firsts.columns[firsts.astype(str).nunique() > 1]
            return np.array(labels)[codes], ", ".join(map(str, varying))
        return codes + 1, "row"

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw each curve with its band.

        Args:
            ax: A Matplotlib `Axes` to draw on.

        Returns:
            A Matplotlib figure.
        """
        from stanreg.plots.categories import check_groups
        from stanreg.plots.curves import draw_effects

        (names, legend), (time, label) = self._curves(), self._titles
        check_groups(count := len(set(names)))
        table = self[["time", *ESTIMATES]].set_axis(["effect1__", "estimate__", "lower__", "upper__"], axis=1)
        second = {"effect2__": names} if count > 1 else {}
        table = table.assign(cond__="1", **{time: table["effect1__"]} | second)
        if count == 1 and "hypothesis" in self:
            table["cond__"] = self["hypothesis"]
        table = table.sort_values("effect1__", kind="stable")
        chances = label == TYPES["survival"]
        effect = Effect(label, (time, legend), table, label, probability=chances)
        return draw_effects([effect], False, None, ax=ax)


def survival_curves(question: EffectQuestion, times: Any, kind: str) -> Any:
    """What `Fit.survival_curves` returns."""
    table = question.survival(times, kind)
    if not isinstance(table, pd.DataFrame) or "time" not in table:
        return table
    contrast = question.hypothesis is not None
    curves = SurvivalCurves.about(table if contrast else table.drop(columns="pd"), question.groups.treatments)
    curves._titles = question.covariates.responses[0].syntax.text, TYPES[kind] + contrast * ", contrast"
    return curves
