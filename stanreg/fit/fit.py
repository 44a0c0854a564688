"""`Fit`: what `brm` returns."""

from collections.abc import Sequence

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
        self, prob: float = 0.95, robust: bool = False, probs: Sequence[float] | None = None
    ) -> Summary:
        """Estimates with intervals of mass `prob`, R-hat and effective sample sizes, and any sampler problem."""
        return summarise(self, prob, robust, probs)

    def __repr__(self) -> str:
        return repr(self.summary())
