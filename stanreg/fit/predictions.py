"""A fit's methods that answer for rows of data."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from stanreg.core.errors import choose
from stanreg.fit.base import FitBase
from stanreg.posterior import quantities
from stanreg.posterior.prediction import Options
from stanreg.posterior.summaries import PROBS, Summariser


class Predictions(FitBase):
    """All of these take `newdata` and the options `re_formula`, `allow_new_levels`, `sample_new_levels`,
    `ndraws`, `draw_ids`, `seed` and `resp`. A row with a missing value gives NaN.
    """

    def posterior_epred(
        self,
        newdata: Any = None,
        *,
        dpar: str | None = None,
        nlpar: str | None = None,
        **options: Unpack[Options],
    ) -> np.ndarray:
        """Draws x rows of the expected response; for categories, draws x rows x their probabilities."""
        return quantities.expectation(self.prediction(newdata, **options), dpar, nlpar).array()

    def posterior_linpred(
        self,
        newdata: Any = None,
        *,
        transform: bool = False,
        dpar: str | None = None,
        nlpar: str | None = None,
        **options: Unpack[Options],
    ) -> np.ndarray:
        """Draws x rows of the linear predictor; with `transform`, through the inverse link."""
        return quantities.linear_predictor(
            self.prediction(newdata, **options), dpar, nlpar, transform
        ).array()

    def posterior_predict(self, newdata: Any = None, **options: Unpack[Options]) -> np.ndarray:
        """Draws x rows of new responses, as the outcome's own labels."""
        return quantities.predicted_responses(self.prediction(newdata, **options))

    def log_lik(self, newdata: Any = None, **options: Unpack[Options]) -> np.ndarray:
        """Draws x observations of the log likelihood."""
        return quantities.log_likelihood(self.prediction(newdata, **options)).array()

    def fitted(
        self,
        newdata: Any = None,
        *,
        scale: str = "response",
        dpar: str | None = None,
        nlpar: str | None = None,
        summary: bool = True,
        robust: bool = False,
        probs: Sequence[float] = PROBS,
        **options: Unpack[Options],
    ) -> Any:
        """Summaries of the expected response, or with `scale="linear"` of the linear predictor."""
        choose("scale", scale, ("response", "linear"))
        compute = quantities.expectation if scale == "response" else quantities.linear_predictor
        quantity = compute(self.prediction(newdata, **options), dpar, nlpar)
        return quantity.table(Summariser(probs, robust)) if summary else quantity.array()

    def predict(
        self,
        newdata: Any = None,
        *,
        summary: bool = True,
        robust: bool = False,
        probs: Sequence[float] = PROBS,
        **options: Unpack[Options],
    ) -> Any:
        """Summaries of new responses. For categories, `Estimate` is how often each one was drawn."""
        if not summary:
            return self.posterior_predict(newdata, **options)
        return quantities.simulation(self.prediction(newdata, **options), numeric=True).table(
            Summariser(probs, robust)
        )

    def residuals(
        self,
        newdata: Any = None,
        *,
        method: str = "posterior_predict",
        summary: bool = True,
        robust: bool = False,
        probs: Sequence[float] = PROBS,
        **options: Unpack[Options],
    ) -> Any:
        """The response minus new draws of it, or with `method="posterior_epred"` minus its expectation."""
        quantity = quantities.errors(self.prediction(newdata, **options), method)
        return quantity.table(Summariser(probs, robust)) if summary else quantity.array()
