"""What `kfold` keeps of its refits, to predict each row from the refit that lacks it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.model.checked import CheckedModel
from stanreg.posterior.prediction import Prediction, generator
from stanreg.posterior.quantities import Quantity
from stanreg.terms.group import Group


@dataclass(frozen=True)
class FoldFit:
    """The draws of a refit, without the effects of levels that its held-out rows lack."""

    model: CheckedModel
    held_out: pd.DataFrame
    #: The positions of those rows in the whole fit, and how many of each one's observations are held out.
    rows: np.ndarray
    counts: np.ndarray
    names: pd.Index
    #: A mask of the names that `values` has.
    kept: np.ndarray
    values: np.ndarray
    backend: str

    @classmethod
    def of(cls, prediction: Prediction, rows: np.ndarray, counts: np.ndarray) -> "FoldFit":
        """From a refit's prediction of its held-out rows."""
        draws = prediction.draws
        model = prediction.model
        kept = np.ones(len(draws.names), bool)
        for block in dict.fromkeys(term.block for term in model.terms_of(Group)):
            absent = np.setdiff1d(np.arange(len(block.grouping)), block.grouping.codes(prediction.frame))
            for column in range(len(block.coefficients)):
                kept[draws.locate(block.names_of(column))[absent]] = False
        values = draws.at(np.flatnonzero(kept))
        return cls(model, prediction.frame, rows, counts, draws.names, kept, values, prediction.backend)

    def prediction(self, ndraws: int | None, resp: str | None, seed: int) -> Prediction:
        values = np.zeros((len(self.names), self.values.shape[1]))
        values[self.kept] = self.values
        draws = Draws(self.names, values)
        return Prediction(
            self.model, draws, self.held_out, ndraws=ndraws, resp=resp, seed=seed, backend=self.backend
        )


@dataclass(frozen=True)
class FoldFits:
    """The refits, and the number of rows in the whole fit."""

    fits: Sequence[FoldFit]
    size: int

    def draws_of(
        self, ask: Callable[[Prediction], Quantity], ndraws: int | None, resp: str | None, seed: int | None
    ) -> tuple[Quantity, np.ndarray]:
        """One refit's quantity, and draws x rows [x labels] of all refits'.

        Where folds divide a row of a table of counts, each gives its share of that row's draws.
        """
        totals = np.zeros(self.size)
        for fit in self.fits:
            totals[fit.rows] += fit.counts
        taken = np.zeros(self.size)
        result = np.zeros(0)
        for fit, fold_seed in zip(
            self.fits, generator(seed).integers(2**62, size=len(self.fits)), strict=True
        ):
            quantity = ask(fit.prediction(ndraws, resp, int(fold_seed)))
            values = quantity.array()
            if not result.size:
                result = np.full((len(values), self.size, *values.shape[2:]), np.nan)
            # Later folds overwrite the end of what this one fills in.
            first = np.round(len(values) * taken[fit.rows] / np.maximum(totals[fit.rows], 1))
            for start in np.unique(first).astype(int):
                chosen = slice(None) if (first == start).all() else first == start
                result[start:, fit.rows[chosen]] = values[start:, chosen]
            del values  # Or two folds' draws would be held at once.
            taken[fit.rows] += fit.counts
        return quantity, result
