"""Reading the ranks of a ranking."""

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, listing
from stanreg.families.pools import Pools
from stanreg.families.support import Support

#: The code of a row that is worse than every ranked one, as a row that was not chosen is.
UNRANKED = 0
_RANKS = Support("whole numbers from 1, the best, or missing for an unranked alternative", 1, integer=True)


def encoded_ranks(values: pd.Series, units: np.ndarray) -> np.ndarray:
    """The ranks as floats. They stay NaN only where a situation has none at all."""
    ranks = _RANKS.check(values, "a ranking")
    answered = np.isin(units, units[~np.isnan(ranks)])
    return np.where(np.isnan(ranks) & answered, UNRANKED, ranks)


def check_ranks(y: np.ndarray, situations: pd.Series) -> None:
    """Refuse ties and gaps. A gap may mean that the unranked alternatives lie between ranked ones."""
    codes, labels = pd.factorize(situations)
    rows = np.flatnonzero((y > UNRANKED) & (codes >= 0))
    wrong = Pools(codes[rows]).ranks(-y[rows, None])[:, 0] != y[rows]
    if len(bad := np.unique(codes[rows[wrong]])):
        ranks = ", ".join(f"{rank:g}" for rank in np.sort(y[rows[codes[rows] == bad[0]]]))
        raise DataError(
            f"Ranks must run 1, 2, 3, ... without ties or gaps, but {situations.name} {listing(labels[bad[:1]])} has "
            f"{ranks}. In the {len(bad)} such situation(s), leave the ranks missing from the first tie or gap on."
        )
