"""`Fit`: what `brm` returns."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from stanreg.fit.criteria import Criteria
from stanreg.fit.display import Display
from stanreg.fit.effects import Effects
from stanreg.fit.estimates import Estimates
from stanreg.fit.nominal import Nominal
from stanreg.fit.predictions import Predictions
from stanreg.fit.questions import Questions
from stanreg.fit.saving import Saving
from stanreg.fit.smooths import Smooths
from stanreg.fit.summary import Summary, summarise


class Fit(Criteria, Questions, Effects, Smooths, Display, Nominal, Estimates, Predictions, Saving):
    """A fitted model, with brms's methods."""

    def summary(
        self,
        prob: float = 0.95,
        robust: bool = False,
        probs: Sequence[float] | None = None,
        digits: int | None = None,
    ) -> Summary:
        """Estimates with intervals of mass `prob`, R-hat and effective sample sizes, and any sampler problem.

        It prints two significant digits of each error, or else `digits` decimals.
        """
        plain = summarise(self, prob, robust, probs, digits)
        note = f"{self.imputations} imputed data sets; Rhat is the largest within one, ESS the sum over them"
        return replace(plain, header=[*plain.header, ("Pooled", note)]) if self.imputations > 1 else plain

    @property
    def rhats(self) -> pd.DataFrame:
        """R-hat within each data set: a row a data set, counted from 1, and a column a parameter."""
        rows = [part.convergence["rhat"] for part in self.parts]
        return pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="dataset"))

    def summarise_draws(
        self, variable: str | Sequence[str] | None = None, regex: bool = False
    ) -> pd.DataFrame:
        """Mean, median, spread, quantiles, R-hat and effective sample sizes."""
        table = super().summarise_draws(variable, regex)
        return table.assign(**self.convergence_of(list(table.index))) if self.imputations > 1 else table

    def __repr__(self) -> str:
        return repr(self.summary())
