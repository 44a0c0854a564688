"""The table of `fit.check()`. Matplotlib is imported only when it is drawn."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError
from stanreg.posterior.checks.battery import Result, run_checks
from stanreg.posterior.checks.observations import Observations
from stanreg.posterior.checks.significance import holm
from stanreg.posterior.state import FitState
from stanreg.results.identities import Identities

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from stanreg.plots.style import Figure

#: A true model has any check flagged at most this often.
LEVEL = 0.05
#: The tests are normal approximations, and Holm's method alone leaves them no room for error.
_MARGIN = 1.25


class CheckTable(pd.DataFrame):
    """A `DataFrame` with a row a check, which can draw them."""

    _metadata = ["_results"]  # noqa: RUF012 (pandas reads a list)
    _results: dict[str, Result]

    @property
    def _constructor(self) -> Any:
        return CheckTable

    def readable(self) -> pd.DataFrame:
        """The table with its p-values as text."""
        table = pd.DataFrame(self)
        columns = [name for name in ("p", "p_alone") if name in table and table[name].dtype.kind == "f"]
        return table.assign(**{name: table[name].map(p_text) for name in columns})

    def __repr__(self) -> str:
        return self.readable().to_string()

    def _repr_html_(self) -> str:
        return self.readable().to_html()

    def plot(self, *, ax: "Axes | None" = None) -> "Figure":
        """Draw a panel for each row; of more than 12, for those with the smallest p-values.

        Args:
            ax: A Matplotlib `Axes` to draw on, for a table cut down to one row.

        Returns:
            The figure.
        """
        from stanreg.plots.checks import plot_checks

        results = getattr(self, "_results", {})
        if self.empty or not {"check", "p", "flagged"} <= set(self) or not self["check"].isin(results).all():
            raise ArgumentError("plot() needs some rows of one table from check(), with all of its columns.")
        notes = [f"p = {p_text(p)}".replace("= <", "< ") for p in self["p"]]
        return plot_checks([results[name] for name in self["check"]], notes, self["flagged"].tolist(), ax)


def p_text(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def check_table(
    fit: FitState, group: str | None, time: str | None, resp: str | None, seed: Any
) -> CheckTable:
    """Every check that applies to the responses, with p-values adjusted for the whole table."""
    if fit.model.sample_prior == "only":
        raise ArgumentError(
            "These draws ignore the data (sample_prior='only'), so they leave no residuals to check. "
            "Use pp_check(), or refit with update(sample_prior='no')."
        )
    # The model holds the rows of the first imputed data set, which only its own chains were fitted to.
    fit = fit.parts[0] if fit.imputations > 1 else fit
    responses = fit.model.responses if resp is None else [fit.model.response(resp)]
    private = Identities(fit.model).columns
    results = []
    for response in responses:
        prediction = fit.prediction(resp=response.name or None, seed=seed)
        for result in run_checks(Observations(prediction, group, time, private)):
            suffix = f" ({response.name})" if len(responses) > 1 else ""
            results.append(replace(result, name=result.name + suffix))
    return _table(results)


def _table(results: list[Result]) -> CheckTable:
    p_alone = np.array([result.p for result in results], float)
    p = holm(_MARGIN * p_alone)
    flagged = p < LEVEL
    findings = [
        _finding(result) if is_flagged else "" for result, is_flagged in zip(results, flagged, strict=True)
    ]
    names = [result.name for result in results]
    table = CheckTable({"check": names, "p": p, "flagged": flagged, "p_alone": p_alone, "finding": findings})
    table._results = dict(zip(names, results, strict=True))
    return table


def _finding(result: Result) -> str:
    if result.category is None:
        return result.finding
    return f"{result.finding} (category {result.category})"
