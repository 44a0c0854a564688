"""A fit whose chains come from several imputed data sets."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.core.errors import ArgumentError
from stanreg.fit.fit import Fit
from stanreg.fit.health import problems
from stanreg.fit.model import Model
from stanreg.fit.summary import Summary
from stanreg.posterior.summaries import convergence


class PooledFit(Fit):
    """Each data set has as many chains, one set after another. The fit's own rows are those of the first.

    Chains on different data rightly differ, so R-hat is the largest within any data set, and an effective
    sample size is the sum over them.
    """

    @classmethod
    def of(cls, fits: Sequence[Fit]) -> "PooledFit":
        """Pool fits of one model."""
        first, infos = fits[0], [fit.info for fit in fits if fit.info]
        chains = sum(fit.draws.chains for fit in fits)
        draws = Draws(first.draws.names, np.hstack([fit.draws.values for fit in fits]), chains)
        stats = {name: np.vstack([fit.stats[name] for fit in fits]) for name in first.stats}
        shapes = [info.pareto_k for info in infos if info.pareto_k is not None]
        info = replace(
            max(infos, key=lambda one: one.warmup),
            chains=chains,
            seed=infos[0].seed,
            seconds=sum(one.seconds for one in infos),
            pareto_k=max(shapes) if len(shapes) == len(infos) else None,
        )
        pooled = cls(first.model, draws, stats, info, first.settings, first.reformulations)
        pooled.imputations = len(fits)
        return pooled

    @cached_property
    def _parts(self) -> list[Fit]:
        """Each data set's chains, to be judged alone."""
        count, parts = self.imputations, []
        for k, values in enumerate(np.hsplit(self.draws.values, count)):
            draws = Draws(self.draws.names, values, self.draws.chains // count)
            stats = {name: np.vsplit(one, count)[k] for name, one in self.stats.items()}
            parts.append(Fit(self.model, draws, stats, self.info))
        return parts

    @cached_property
    def convergence(self) -> pd.DataFrame:
        return _pooled([part.convergence for part in self._parts])

    @property
    def rhats(self) -> pd.DataFrame:
        """R-hat within each data set: a row a data set, counted from 1, and a column a parameter."""
        rows = [part.convergence["rhat"] for part in self._parts]
        return pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="dataset"))

    def problems(self) -> list[str]:
        """The problems of the first data set that has any, and which others do."""
        found = {k: own for k, part in enumerate(self._parts, 1) if (own := problems(part))}
        if not found:
            return []
        first, *others = found
        more = [f"These data sets have problems too: {', '.join(map(str, others))}."] if others else []
        return [*(f"Data set {first}: {problem}" for problem in found[first]), *more]

    def summary(
        self, prob: float = 0.95, robust: bool = False, probs: Sequence[float] | None = None
    ) -> Summary:
        """Pooled estimates, with convergence judged within each data set."""
        plain = super().summary(prob, robust, probs)
        note = f"{self.imputations} imputed data sets; Rhat is the largest within one, ESS the sum over them"
        return replace(plain, header=[*plain.header, ("Pooled", note)], problems=self.problems())

    def summarise_draws(
        self, variable: str | Sequence[str] | None = None, regex: bool = False
    ) -> pd.DataFrame:
        """Pooled summaries, with convergence judged within each data set."""
        table = super().summarise_draws(variable, regex)
        return table.assign(**_pooled([convergence(part.draws, list(table.index)) for part in self._parts]))

    def restated(self, model: Model) -> Self:
        fit = super().restated(model)
        fit.imputations = self.imputations
        return fit

    def update(self, *arguments: Any, **options: Any) -> Any:
        """Refused, since the fit holds only the first data set."""
        raise ArgumentError("A pooled fit holds only its first data set. Call brm_multiple again.")


def _pooled(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    total = sum(tables[1:], tables[0])
    return total.assign(rhat=np.max([table["rhat"] for table in tables], axis=0))
