"""p-values from scores that are standard normal, jointly over the data and a draw from their posterior.

One draw's score would give an exact test, but a random one. Its mean over the draws is not random, and by the law of
total variance it has the variance 1 - V, where V is the score's posterior variance. V is what fitting the model, and
randomising the residuals, take from the test. Dividing by the rest gives the efficient score test.
"""

import math

import numpy as np
from scipy import special

#: The largest share of V that is subtracted. The rest allows for skewed scores, as those of rare events are.
_LARGEST_SHARE = 0.85


def p_value(scores: np.ndarray, one_sided: bool = False) -> float:
    """The p-value of scores that are dimensions x draws. `one_sided` counts only a large single score."""
    dimensions, draws = scores.shape
    posterior_variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(scores, ddof=min(draws - 1, 1))))
    # V is estimated from the draws, so two of its standard errors are kept back.
    share = np.clip(1 - 2 * math.sqrt(2 / draws), 0, _LARGEST_SHARE)
    variances = 1 - share * np.clip(posterior_variances, 0, 1)
    means = scores.mean(axis=1)
    if one_sided:
        return float(special.ndtr(-means[0] / math.sqrt(variances[0])))
    return float(special.chdtrc(dimensions, np.sum((means @ directions) ** 2 / variances)))


def chi_square_score(squares: np.ndarray, df: float) -> np.ndarray:
    """Wilson and Hilferty's standard normal score of a chi-square variable."""
    variance = 2 / (9 * df)
    return (np.cbrt(squares / df) - 1 + variance) / math.sqrt(variance)


def holm(p: np.ndarray) -> np.ndarray:
    """Holm's adjusted p-values, of which any falls below a level at most that often if all hypotheses hold."""
    order = np.argsort(p, kind="stable")
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)
