"""How well a fit predicts labels or numbers: on new rows, or on its own by leaving one out."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, warn
from stanreg.posterior.criteria.forecasts import Forecasts, forecasts
from stanreg.posterior.criteria.scores import require_posterior
from stanreg.posterior.labels import has_labels
from stanreg.posterior.state import FitState


def _doubts(predicted: Forecasts) -> Iterator[str]:
    total = len(predicted.complete)
    if count := (~predicted.complete).sum():
        yield f"Left out {count} of {total} observations with missing values."
    if count := predicted.unreliable.sum():
        yield (
            f"Pareto k is too high for {count} of {total} observations, so the result may be too optimistic. "
            "Give held-out rows as newdata, or see loo() for other mends."
        )
    if count := predicted.censored.sum():
        yield f"{count} of {total} responses are censored. They count in no score but elpd."


class Scored:
    """One response's forecasts, and the reasons to doubt what follows from them."""

    def __init__(self, fit: FitState, newdata: Any, options: dict[str, Any]) -> None:
        self.response = fit.model.response(options.get("resp"))
        leave_out = newdata is None
        if leave_out:
            require_posterior(fit.model)
            options = options | {"resp": fit.model.left_out(self.response)}
        self.forecasts = forecasts(fit.prediction(newdata, **options), self.response, leave_out)
        if not (used := self.forecasts.weights > 0).any():
            raise DataError(
                "Every response is censored, so none can be set beside its prediction. Use loo()."
            )
        self.expected = self.forecasts.expected[used]
        self.observed = self.forecasts.observed[used]
        self.weights = self.forecasts.weights[used]
        self.doubts = list(_doubts(self.forecasts))
        if leave_out and fit.imputations > 1:
            self.doubts.append("Only the first imputed data set is scored, so this is only a rough guide.")

    def warned(self) -> Self:
        for doubt in self.doubts:
            warn(doubt)
        return self

    def scores(self) -> pd.Series:
        """`elpd`, and `accuracy` and `brier` for labels or `rmse` for numbers."""
        expected = self.expected
        observed = self.observed
        shares = self.weights / self.weights.sum()
        scores = {"elpd": self.forecasts.elpd.sum()}
        if has_labels(self.response):
            scores["accuracy"] = shares @ observed[np.arange(len(observed)), expected.argmax(axis=1)]
            errors = (observed * (1 - expected) ** 2 + (1 - observed) * expected**2).sum(axis=1)
            # With two labels, the custom is to count the error of one.
            scores["brier"] = shares @ errors / (2 if len(self.forecasts.labels) == 2 else 1)
        else:
            scores["rmse"] = np.sqrt(shares @ np.square(observed - expected).mean(axis=1))
        return pd.Series(scores, dtype=float)

    def confusion_matrix(self) -> pd.DataFrame:
        """Observed x predicted labels: counts, or totals of weights that are not whole."""
        labels = self.forecasts.labels
        table = np.zeros((len(labels), len(labels)))
        np.add.at(table.T, self.expected.argmax(axis=1), self.observed * self.weights[:, None])
        if np.allclose(table, table.round(), rtol=1e-12, atol=1e-9):
            table = table.round().astype(np.int64)
        return pd.DataFrame(table, labels.rename("observed"), labels.rename("predicted"))
