"""Best-worst scaling (MaxDiff): the best alternative is picked first, and then the worst of the rest."""

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, listing
from stanreg.families.pools import Pools
from stanreg.families.support import Support

BEST = 1
WORST = -1
MARKS = Support("1 for the best, -1 for the worst and 0 for the others", WORST, BEST, integer=True)


def check_best_worst(y: np.ndarray, situations: pd.Series) -> None:
    """Refuse a situation that does not mark one best and one worst row."""
    codes, labels = pd.factorize(situations)
    known = (codes >= 0) & ~situations.isin(situations[np.isnan(y)]).to_numpy()
    answered = np.bincount(codes[known], minlength=len(labels)) > 0
    for mark, name in ((BEST, "best"), (WORST, "worst")):
        counts = np.bincount(codes[known & (y == mark)], minlength=len(labels))
        wrong = np.flatnonzero(answered & (counts != 1))
        if len(wrong):
            raise DataError(
                f"Each situation needs exactly one {name} row, marked {mark}, but {situations.name} "
                f"{listing(labels[wrong[:1]])} has {counts[wrong[0]]}. "
                f"Correct or drop the {len(wrong)} such situation(s)."
            )


def with_worst(
    best: np.ndarray, utilities: np.ndarray, situations: Pools, rng: np.random.Generator
) -> np.ndarray:
    """Rows x draws: the marks of a mask of the best rows, and of a random pick of the worst among the rest."""
    dislike = np.where(best, -np.inf, rng.gumbel(size=best.shape) - utilities)
    worst = dislike == situations.reduce(np.maximum, dislike)[situations.of]
    return np.where(best, BEST, WORST * worst).astype(float)
