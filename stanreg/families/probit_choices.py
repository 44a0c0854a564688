"""The probit for choices in long form, whose rows it lays out as a table of alternatives by situations."""

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, listing
from stanreg.core.learned import remembered
from stanreg.design.levels import MISSING, UNSEEN, Levels
from stanreg.families.base import Known
from stanreg.families.picks import chosen_rows
from stanreg.families.pools import Pools
from stanreg.families.probit import CHOICE_SD_PRIOR, Probit
from stanreg.families.values import Values

#: Among a family's known values: the position of each row's alternative.
PLACE = "place of the alternative"


def _cells(known: Known | Values) -> tuple[np.ndarray, np.ndarray]:
    """Each row's alternative and situation."""
    return known[PLACE].ravel().astype(np.intp), Pools(known["unit"]).of


class ProbitChoices:
    """Utilities and results are rows x draws, unless a method says otherwise."""

    def __init__(self, alternatives: pd.Series) -> None:
        name = str(alternatives.name)
        self._levels: Levels = remembered("categories", name, Levels.learn, alternatives)
        if len(self._levels) < 2:
            raise DataError(f"{name!r} has only one value, so there is nothing to choose between.")
        self.errors = Probit(self._levels.names, name, CHOICE_SD_PRIOR)

    def places(self, alternatives: pd.Series) -> np.ndarray:
        """The position of each row's alternative, NaN where that is missing."""
        codes = self._levels.codes(alternatives)
        if (codes == UNSEEN).any():
            raise DataError(
                f"The probit was fitted without {listing(alternatives[codes == UNSEEN].unique())}, so it does not "
                "know how that alternative's error is correlated with the others'. Leave its rows out; or, to "
                "predict a new alternative, fit a nested or mixed logit."
            )
        return np.where(codes == MISSING, np.nan, codes)

    def rows(self, known: Known) -> np.ndarray:
        """Situations x alternatives: each one's row, counted from 1, or 0 if it is not on offer."""
        place, situation = _cells(known)
        table = np.zeros((situation.max() + 1, len(self.errors)), np.int64)
        table[situation, place] = 1 + np.arange(len(place))
        return table

    def stan_layout(self, known: Known) -> dict[str, np.ndarray]:
        rows = self.rows(known)
        return {"S": np.asarray(len(rows)), "J": np.asarray(len(self.errors)), "row_of": rows}

    def _table(self, utilities: np.ndarray, p: Values) -> np.ndarray:
        place, situation = _cells(p)
        table = np.full((len(self.errors), situation.max() + 1, p.shape[1]), -np.inf)
        table[place, situation] = utilities
        return table

    def log_likelihood(self, y: np.ndarray, utilities: np.ndarray, p: Values) -> np.ndarray:
        """Situations x draws."""
        chosen = p[PLACE][chosen_rows(y, p["unit"]), 0]
        return self.errors.log_chances(chosen, self._table(utilities, p), p)

    def log_chances(self, utilities: np.ndarray, p: Values) -> np.ndarray:
        return self.errors.log_shares(self._table(utilities, p), p)[_cells(p)]

    def sample(self, utilities: np.ndarray, p: Values, rng: np.random.Generator) -> np.ndarray:
        place, situation = _cells(p)
        winners = self.errors.winners(self._table(utilities, p), p, rng)
        return (winners[situation] == place[:, None]).astype(float)
