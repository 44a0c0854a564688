"""`Selection`, which `Fit.varsel` returns, and the `Projection` onto one of its submodels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from stanreg.core.arguments import entry_points, whole_number
from stanreg.core.errors import ArgumentError, warn
from stanreg.inference.selection import Search
from stanreg.posterior.selection.performance import SMALL_LOSS
from stanreg.posterior.selection.submodel import Submodel, projected
from stanreg.posterior.state import FitState
from stanreg.posterior.summaries import PROBS, Summariser
from stanreg.results import estimates
from stanreg.results.digits import precise

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from stanreg.plots.style import Figure

#: The methods of a fit that mean the same for a projection. The others need a posterior, which it is not.
_PREDICTING = (
    "fitted", "predict", "posterior_epred", "posterior_linpred", "posterior_predict", "predict_proba", "predict_label",
    "epred_draws", "linpred_draws", "predicted_draws", "predictions", "avg_predictions", "comparisons",
    "avg_comparisons", "slopes", "avg_slopes", "conditional_effects", "datagrid", "log_lik", "ranef", "ndraws", "nobs",
)  # fmt: skip


@entry_points
class Projection:
    """A submodel whose draws are projected from those of a fit.

    It has the fit's methods for predictions and effects, such as `fitted`, `predict`, `posterior_epred`,
    `predict_proba`, `avg_slopes` and `log_lik`. New data need only the columns of its own terms.

    Attributes:
        terms: Its terms: those that were held in, and then those that were selected.
    """

    def __init__(self, state: Submodel, terms: list[str], as_fit: Callable[[FitState], Any]) -> None:
        self._state = state
        self._fit = as_fit(state)
        self.terms = terms

    def __getattr__(self, name: str) -> Any:
        if name in _PREDICTING:
            return getattr(self._fit, name)
        raise AttributeError(
            f"A projection has no {name!r}. It has fixef, as_draws_df, summary, score, {', '.join(_PREDICTING)}."
        )

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_PREDICTING]

    def __repr__(self) -> str:
        title = (
            f"Projection of {len(self._state.draws)} draws onto {' + '.join(self.terms) or 'the intercept'}"
        )
        texts = self.summary().apply(lambda row: row.apply(precise, error=row["Est.Error"]), axis=1)
        return f"{title}\n{texts.to_string()}"

    def _kept(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name not in self._state.dropped_parameters]

    def score(self, newdata: Any = None, **options: Any) -> pd.Series:
        """Score the predictions of held-out rows.

        Args:
            newdata: Rows to predict, with their responses.
            options: Those of `Fit.score`.

        Returns:
            The scores of `Fit.score`.
        """
        if newdata is None:
            raise ArgumentError(
                "A projection cannot leave out its own rows. Give held-out rows as newdata, or see the selection's "
                "summary() for cross-validated scores."
            )
        return self._fit.score(newdata, **options)

    def as_draws_df(self) -> pd.DataFrame:
        """The projected draws.

        Returns:
            A row a draw and a column a parameter, under the fit's names.
        """
        return estimates.draws_table(self._state, self._kept(self._state.select(None)), False)

    def summary(self, robust: bool = False, probs: Sequence[float] = PROBS) -> pd.DataFrame:
        """Summaries of the coefficients, the groups' standard deviations, and any `sigma` or `shape`.

        Returns:
            A row a parameter, with `Estimate`, `Est.Error` and the quantiles.
        """
        names = self._kept(self._state.headline)
        return Summariser(probs, robust).frame(self._state.draws.take(names), names)

    def fixef(
        self, summary: bool = True, robust: bool = False, probs: Sequence[float] = PROBS
    ) -> pd.DataFrame:
        """The population-level coefficients of its terms.

        Returns:
            A row a coefficient, with `Estimate`, `Est.Error` and the quantiles; with `summary=False`, a row a draw.
        """
        dropped = [name.partition("_")[2] for name in self._state.dropped_parameters]
        table = estimates.fixef(self._state, Summariser(probs, robust) if summary else None, None)
        return table.drop(dropped, axis=0 if summary else 1, errors="ignore")


@entry_points
class Selection:
    """The order in which a fit's terms matter, and how well each number of them predicts.

    Attributes:
        ranking: The terms in their order of entry, by the search on all rows.
        held: The terms that every submodel has. They do not count towards its size.
    """

    def __init__(self, fit: FitState, search: Search, as_fit: Callable[[FitState], Any]) -> None:
        self._fit = fit
        self._search = search
        self._as_fit = as_fit
        self.ranking = list(search.ranking)
        self.held = list(search.candidates.held)

    def __repr__(self) -> str:
        search = self._search
        size = search.performance.suggested_size()
        how = (
            "each with its own search"
            if search.validated
            else "with one search for all, so the scores are optimistic"
        )
        lines = [f"Projection predictive selection: {len(search.fold_rankings)} folds, {how}"]
        if self.held:
            lines.append(f"Held in: {', '.join(self.held)}")
        table = self.summary().reset_index()
        lines.append(table.to_string(index=False, float_format="{:.1f}".format, na_rep="",
                                     formatters={"cv_proportion": "{:.2f}".format}))  # fmt: skip
        lines.append(f"Suggested size: {f'more than {len(self.ranking)}' if size is None else size}")
        return "\n".join(lines)

    def cv_proportions(self) -> pd.DataFrame:
        """How far the folds' searches agree.

        Returns:
            A row a size and a column a term: the share of the folds whose submodel of that size has the term.
        """
        rankings = self._search.fold_rankings
        terms = list(dict.fromkeys(term for ranking in [self._search.ranking, *rankings] for term in ranking))
        entries = np.array(rankings, object)[..., None] == np.array(terms, object)
        shares = entries.cumsum(axis=1).mean(axis=0)
        return pd.DataFrame(shares, pd.RangeIndex(1, len(shares) + 1, name="size"), terms)

    def summary(self, baseline: str = "ref") -> pd.DataFrame:
        """The held-out score of each size.

        Args:
            baseline: What the differences are from: "ref" for the reference model, or "best" for whichever of it
                and the submodels scores highest.

        Returns:
            A row a size, from 0: the `term` that enters, `elpd` and its `se`, `elpd_diff` and `se_diff`, and
            `cv_proportion`, the share of the folds that had taken the term by that size.
        """
        table = self._search.performance.table(baseline).iloc[:-1].rename_axis("size")
        table.insert(0, "term", ["(Intercept)", *self._search.ranking])
        agreement = np.diag(self.cv_proportions()) if self._search.validated else np.nan
        table["cv_proportion"] = pd.Series(agreement, table.index[1:])
        return table

    def suggest_size(self, baseline: str = "best", thres_elpd: float | None = SMALL_LOSS) -> int | None:
        """The fewest terms that predict as well as the baseline: to within a standard error, or `thres_elpd`.

        Args:
            baseline: "best" for whichever of the reference model and the submodels scores highest, or "ref" for
                the reference model.
            thres_elpd: A difference in elpd above this is accepted, whatever its standard error. None accepts none.

        Returns:
            The number of terms; None, with a warning, if `nterms_max` stopped the search too soon.
        """
        size = self._search.performance.suggested_size(baseline, thres_elpd)
        if size is None:
            warn(
                f"No submodel of up to {len(self.ranking)} terms predicts as well as the fit. Raise nterms_max."
            )
        return size

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw each size's difference in elpd from the reference model, and mark the suggested size.

        Returns:
            The figure.
        """
        from stanreg.plots.selection import plot_selection  # Matplotlib is slow to import.

        return plot_selection(self.summary(), self._search.performance.suggested_size(), ax)

    def project(self, size: int | Sequence[str] | None = None, *, ndraws: int = 400) -> Projection:
        """Project the fit onto a submodel, draw by draw.

        Args:
            size: The number of terms from the head of `ranking`; by default the suggested size. Or a list of terms.
            ndraws: The most draws to project. They are evenly spaced among the fit's.

        Returns:
            A `Projection`, which predicts like a fit.
        """
        search = self._search
        if size is None:
            size = search.performance.suggested_size()
            if size is None:
                raise ArgumentError("No size is suggested. Give one, or raise nterms_max in varsel().")
        if isinstance(size, str | list | tuple):
            chosen = search.candidates.submodel(size)
        else:
            chosen = search.ranking[: whole_number("size", size, 0, len(search.ranking))]
        state = projected(self._fit, search.candidates, chosen, whole_number("ndraws", ndraws, 1, 10**6))
        return Projection(state, [*search.candidates.held, *chosen], self._as_fit)
