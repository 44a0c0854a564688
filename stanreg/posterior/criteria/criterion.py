"""`Criterion`: what `waic`, `loo`, `kfold` and `lfo` return."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError
from stanreg.posterior import quantities
from stanreg.posterior.criteria.fold_predictions import FoldFits
from stanreg.posterior.criteria.psis import HIGHEST_GOOD_K, pareto_k_limit
from stanreg.posterior.criteria.scored_data import ScoredData

#: The name of each criterion on the deviance scale.
DEVIANCES = {"loo": "looic", "waic": "waic", "kfold": "kfoldic", "lfo": "lfoic"}
P_WAIC_LIMIT = 0.4
#: With more refits than this, K-fold cross-validation is the cheaper mend.
_FEW_REFITS = 10


def total_error(pointwise: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The standard error of a sum over the last axis, where each value is the total of `counts` equal ones."""
    size = counts.sum()
    with np.errstate(invalid="ignore", divide="ignore"):
        deviations = pointwise / np.maximum(counts, 1) - pointwise.sum(axis=-1, keepdims=True) / size
        return np.sqrt(np.square(deviations) @ counts * size / (size - 1))


@dataclass(frozen=True, eq=False, repr=False)
class Criterion:
    """An estimate of how well a model predicts new observations."""

    name: str
    #: A row for each observation, with the columns of R's loo package. In a table of counts, a row holds
    #: the total over the observations that it stands for.
    pointwise: pd.DataFrame
    #: On the same index: `pareto_k`, `n_eff` and `r_eff` for loo, `fold` for kfold, and `count` for a
    #: table of counts. `held_out` marks the scores of new data, and `moment_matched` those after matching.
    #: `integrated` marks the observations whose own effects were integrated out.
    #: Where groups are scored whole, each has its number of `observations`, and the position of its `first`.
    diagnostics: pd.DataFrame
    ndraws: int
    scored_data: ScoredData
    #: The mends for a high Pareto k that the fit allows, and that `advice` may therefore name.
    can_refit: bool = True
    can_match_moments: bool = True
    #: The refits of `kfold`, which a saved fit does not keep.
    refits: FoldFits | None = None

    @property
    def is_joint(self) -> bool:
        """Whether each row of `pointwise` is the joint score of a whole group or fold."""
        return "observations" in self.diagnostics

    @property
    def integrated(self) -> np.ndarray:
        """A mask of the observations whose own effects were integrated out."""
        return np.asarray(self.diagnostics.get("integrated", np.zeros(len(self.pointwise))), bool)

    @property
    def elpd(self) -> np.ndarray:
        """Each observation's expected log predictive density."""
        return self.pointwise[f"elpd_{self.name}"].to_numpy()

    @property
    def counts(self) -> np.ndarray:
        """How many observations each row of `pointwise` stands for."""
        return np.asarray(self.diagnostics.get("count", np.ones(len(self.pointwise))), float)

    @property
    def folds(self) -> np.ndarray:
        """Rows x 1 of each row's fold; or rows x folds, where counts were divided among them. Empty but for kfold."""
        if "fold" in self.diagnostics:
            return pd.factorize(self.diagnostics["fold"])[0][:, None]
        return self.diagnostics.filter(like="in_fold").to_numpy()

    @property
    def estimates(self) -> pd.DataFrame:
        """The elpd, the effective number of parameters and the information criterion, with their errors."""
        rows = [f"elpd_{self.name}", f"p_{self.name}", DEVIANCES[self.name]]
        values = self.pointwise[rows].to_numpy().T
        return pd.DataFrame({"Estimate": values.sum(axis=1), "SE": self._error(values)}, rows)

    def _error(self, values: np.ndarray) -> np.ndarray:
        """The standard error of a sum over the last axis. Forecasts that overlap add their covariances."""
        error = total_error(values, self.counts)
        if "horizon" not in self.diagnostics:
            return error
        centred = values - values.mean(axis=-1, keepdims=True)
        lags = range(1, self.diagnostics["horizon"].iloc[0])
        covariances = sum((centred[..., lag:] * centred[..., :-lag]).sum(axis=-1) for lag in lags)
        return np.sqrt(error**2 + 2 * np.maximum(covariances, 0))

    def difference(self, other: "Criterion") -> dict[str, float]:
        """By how much its elpd exceeds that of another model of the same observations, and the error of that."""
        differences = np.subtract(
            self.elpd, other.elpd, out=np.zeros(len(self.elpd)), where=self.elpd != other.elpd
        )
        return {"elpd_diff": differences.sum(), "se_diff": float(self._error(differences))}

    def _fold_fits(self) -> FoldFits:
        if self.name != "kfold":
            raise ArgumentError(
                f"Only kfold() keeps refits to predict from, not {self.name}(). See also the fit's loo_epred()."
            )
        if self.refits is None:
            raise ArgumentError("A saved fit does not keep the refits. Run kfold() again, with K= or folds=.")
        return self.refits

    def epred(
        self, *, ndraws: int | None = None, resp: str | None = None, seed: int | None = None
    ) -> np.ndarray:
        """For `kfold`, draws of each row's expected response from the refit that lacks the row.

        Returns:
            Draws x rows in the data's order, as from `posterior_epred`, whose arguments these are.
        """
        return self._fold_fits().draws_of(quantities.expectation, ndraws, resp, seed)[1]

    def predict(
        self, *, ndraws: int | None = None, resp: str | None = None, seed: int | None = None
    ) -> np.ndarray:
        """For `kfold`, draws of a new response for each row from the refit that lacks the row.

        Returns:
            Draws x rows in the data's order, as from `posterior_predict`, whose arguments these are.
        """
        simulation = partial(quantities.simulation, numeric=False)
        return quantities.decoded(*self._fold_fits().draws_of(simulation, ndraws, resp, seed))

    def unreliable(self, k_threshold: float | None = None) -> np.ndarray:
        """A mask of the observations whose Pareto k, or `p_waic`, is too high."""
        if "pareto_k" in self.pointwise:
            limit = pareto_k_limit(self.ndraws) if k_threshold is None else k_threshold
            return self.pointwise["pareto_k"].to_numpy() > limit
        if "p_waic" in self.pointwise:
            return self.pointwise["p_waic"].to_numpy() > P_WAIC_LIMIT * self.counts
        return np.zeros(len(self.pointwise), bool)

    def advice(self) -> str:
        """Why the estimate may be off and what to do about it; "" if all is well."""
        unreliable = self.unreliable()
        count = int(unreliable.sum())
        if not count:
            return ""
        if self.name == "lfo":
            return f"Pareto k is high for {count} forecasts, so lfo may be off. Lower k_threshold, to refit more often."
        scored = "groups" if self.is_joint else "observations"
        share = f"{self.counts[unreliable].sum():.0f} of {self.counts.sum():.0f} {scored}"
        if "p_waic" in self.pointwise:
            return f"p_waic is above {P_WAIC_LIMIT} for {share}, so waic may be too optimistic. Use loo()."
        limit = pareto_k_limit(self.ndraws)
        return f"Pareto k is above {limit:.2g} for {share}, so loo may be too optimistic. {self._mend(count)}"

    def _mend(self, count: int) -> str:
        """What to do about this many high Pareto k."""
        if not self.unreliable(HIGHEST_GOOD_K).any():
            return "Refit with a larger iter: from 2,200 draws on, k up to 0.7 is fine."
        if self.is_joint and not self.can_refit:
            mend = "Check whether the model suits these groups."
        elif self.is_joint:
            mend = "Add reloo=True, which refits the model without each of them, or use kfold(K=10, group=)."
        elif not self.can_refit:
            mend = (
                "Check whether the model suits these observations, or score held-out rows with loo(newdata)."
            )
        elif count <= _FEW_REFITS:
            mend = "Use loo(reloo=True), which refits the model without each of them."
        else:
            mend = "Use kfold(K=10), and check whether the model suits these observations."
        if self.can_match_moments and "moment_matched" not in self.diagnostics:
            mend += " loo(moment_match=True) may mend them without a refit."
        return mend

    def pareto_k_table(self) -> pd.DataFrame:
        """How many observations have a good, bad and very bad Pareto k."""
        limit = pareto_k_limit(self.ndraws)
        k = self.diagnostics["pareto_k"].to_numpy()
        grades = np.searchsorted([limit, 1], k)
        counts = np.bincount(grades, self.counts, minlength=3).astype(int)
        least = self.diagnostics["n_eff"][k <= limit].min()
        return pd.DataFrame(
            {"Count": counts, "Pct.": 100 * counts / counts.sum(), "Min. ESS": [least, np.nan, np.nan]},
            [f"(-Inf, {limit:.2g}] (good)", f"({limit:.2g}, 1] (bad)", "(1, Inf) (very bad)"],
        )

    def _heading(self) -> str:
        """The lines that say what was scored, and how."""
        if self.name == "lfo":
            return (
                f"Based on {len(self.pointwise)} forecasts, each of the next {self.diagnostics['horizon'].iloc[0]} "
                f"time(s), and {self.diagnostics['refit'].sum()} refit(s)."
            )
        if "fold" in self.diagnostics:
            head = f"Based on {self.diagnostics['fold'].nunique()}-fold cross-validation."
        elif self.folds.size:
            head = f"Based on {self.folds.shape[1]}-fold cross-validation."
        else:
            head = f"Computed from {self.ndraws} by {len(self.pointwise)} log-likelihood matrix."
        if "count" in self.diagnostics:
            head += f"\nThe {len(self.pointwise)} rows stand for {self.counts.sum():.0f} observations."
        if self.is_joint:
            head += (
                f"\nEach of the {len(self.pointwise)} levels of {self.pointwise.index.name!r} is scored whole, "
                "so the standard errors count those."
            )
        if "integrated" in self.diagnostics:
            count = self.integrated.sum()
            head += f"\nGroup-level effects that belong to one observation are integrated out, for {count} of them."
        if "held_out" in self.diagnostics:
            head += "\nThe rows are new to the fit, so this is their log score, with nothing left out."
        return head

    def __repr__(self) -> str:
        table = self.estimates.to_string(float_format="{:.1f}".format)
        if self.name == "loo" and "held_out" not in self.diagnostics:
            table += f"\n------\n{self._importance_sampling()}"
        return "\n\n".join(filter(None, [self._heading(), table, self.advice()]))

    def _importance_sampling(self) -> str:
        """The lines on the Monte Carlo error and on Pareto k."""
        r_eff = self.diagnostics["r_eff"]
        error = f"{math.sqrt((self.pointwise['mcse_elpd_loo'] ** 2).sum()):.1f}"
        verdict = f"All Pareto k estimates are good (k < {pareto_k_limit(self.ndraws):.2g})."
        if self.unreliable().any():
            formats = {"Pct.": "{:.1f}%".format, "Min. ESS": "{:.0f}".format}
            table = self.pareto_k_table().to_string(formatters=formats, na_rep="NA")
            error = "NA"
            verdict = f"Pareto k diagnostic values:\n{table}"
        return (
            f"MCSE of elpd_loo is {error}.\n"
            f"MCSE and ESS estimates assume MCMC draws (r_eff in [{r_eff.min():.1f}, {r_eff.max():.1f}]).\n\n"
            f"{verdict}"
        )
