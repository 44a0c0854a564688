"""A fit's methods that describe its parameters."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import choose
from stanreg.core.parameter import COEFFICIENTS
from stanreg.fit.base import FitBase
from stanreg.posterior import groups, summaries
from stanreg.posterior.summaries import PROBS, Summariser
from stanreg.priors.table import used_table

Names = str | Sequence[str] | None


class Estimates(FitBase):
    def _coefficients(self) -> dict[str, np.ndarray]:
        pairs = [
            pair
            for parameter in self.model.parameters
            if parameter.section.title == COEFFICIENTS
            for pair in zip(parameter.labels, parameter.names, strict=True)
        ]
        counts = Counter(label for label, _ in pairs)
        # Labels of different classes can collide, as a column `mox` and the term `mo(x)` do.
        return {name if counts[label] > 1 else label: self.draws[name] for label, name in pairs}

    def fixef(
        self, summary: bool = True, robust: bool = False, probs: Sequence[float] = PROBS, pars: Names = None
    ) -> pd.DataFrame:
        """The population-level coefficients, or with `summary=False` their draws."""
        found = self._coefficients()
        labels = list(found) if pars is None else [pars] if isinstance(pars, str) else list(pars)
        for label in labels:
            choose("coefficient", label, found)
        values = np.array([found[label] for label in labels]).reshape(len(labels), len(self.draws))
        return (
            Summariser(probs, robust).frame(values, labels)
            if summary
            else pd.DataFrame(values.T, columns=labels)
        )

    def vcov(self, correlation: bool = False, pars: Names = None) -> pd.DataFrame:
        """The posterior covariances, or correlations, of the population-level coefficients."""
        draws = self.fixef(summary=False, pars=pars)
        return draws.corr() if correlation else draws.cov()

    def ranef(
        self, summary: bool = True, robust: bool = False, probs: Sequence[float] = PROBS, groups: Names = None
    ) -> dict[str, Any]:
        """Group-level effects: for each grouping factor, a table indexed by level and coefficient.

        With `summary=False`, arrays of draws x levels x coefficients in the same order.
        """
        return self._by_level({}, Summariser(probs, robust) if summary else None, groups)

    def coef(
        self, summary: bool = True, robust: bool = False, probs: Sequence[float] = PROBS, groups: Names = None
    ) -> dict[str, Any]:
        """Population-level plus group-level effects, in the shape of `ranef`."""
        return self._by_level(self._coefficients(), Summariser(probs, robust) if summary else None, groups)

    def _by_level(
        self, added: dict[str, np.ndarray], summariser: Summariser | None, names: Names
    ) -> dict[str, Any]:
        found = groups.blocks_by_group(self.model, names)
        return {
            name: groups.by_level(blocks, self.draws, added, summariser) for name, blocks in found.items()
        }

    def VarCorr(self, robust: bool = False, probs: Sequence[float] = PROBS) -> dict[str, pd.DataFrame]:
        """For each grouping factor, and `residual__`, a table of spreads.

        `.loc["sd"]` has a row for each effect; `.loc["cor"]` and `.loc["cov"]` have one for each pair.
        """
        return groups.variance_components(self.model, self.draws, Summariser(probs, robust))

    def posterior_summary(
        self,
        variable: Names = None,
        *,
        regex: bool = False,
        point: str | None = None,
        interval: str = "eti",
        probs: Sequence[float] = PROBS,
        robust: bool = False,
    ) -> pd.DataFrame:
        """Summaries of any parameters.

        Args:
            variable: Names, stems such as `r_g`, or with `regex` patterns. All by default.
            point: "mean" (the default), "median" or "mode".
            interval: "eti" for quantiles, or "hdi" for the shortest interval that holds the mass between
                `probs`. Its columns are named as `l-95% HDI` and `u-95% HDI`.
        """
        names = self.select(variable, regex)
        return Summariser(probs, robust, point, interval).frame(self.draws.take(names), names)

    def summarise_draws(self, variable: Names = None, regex: bool = False) -> pd.DataFrame:
        """Mean, median, spread, quantiles, R-hat and effective sample sizes."""
        return summaries.summarise_draws(self.draws, self.select(variable, regex))

    def autocorrelation(
        self, lags: int | Sequence[int] = 20, variable: Names = None, regex: bool = False
    ) -> pd.DataFrame:
        """Autocorrelations within chains, up to a lag or at given lags: a row a lag, a column a parameter."""
        names = self.headline if variable is None else self.select(variable, regex)
        return summaries.autocorrelation(self.draws, names, lags)

    def as_draws_df(self, variable: Names = None, regex: bool = False) -> pd.DataFrame:
        """The draws under their public names, with `.chain`, `.iteration` and `.draw` counted from 1."""
        names, count = self.select(variable, regex), len(self.draws)
        chain, iteration = np.divmod(np.arange(count), count // self.draws.chains)
        extra = {"lp__": self.stats["lp__"].ravel()} if variable is None and "lp__" in self.stats else {}
        extra |= {".chain": chain + 1, ".iteration": iteration + 1, ".draw": np.arange(1, count + 1)}
        return pd.concat(
            [pd.DataFrame(self.draws.take(names).T, columns=names, copy=False), pd.DataFrame(extra)], axis=1
        )

    def prior_summary(self) -> pd.DataFrame:
        """The prior that each parameter had, and whether it was the user's or a default. "" is flat."""
        return used_table(self.model.assigned)

    def stancode(self) -> str:
        """The model's Stan program."""
        return self.model.stancode()

    def standata(self) -> dict[str, Any]:
        """The data for that program."""
        return self.model.standata()
