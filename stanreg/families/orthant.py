"""The probability that a normal vector is positive in every element, which is that of a probit's choice.

It is found by expectation propagation (Minka 2001), with the correction for pairs of Opper, Paquet and Winther (2013).
The result is smooth in its arguments, and its error is relative, so logs stay accurate in the tails.
`docs/methods.md` has the equations and the measured error, and `functions/orthant.stan.j2` takes the same steps.
"""

import math
from itertools import combinations

import numpy as np
from scipy import special

#: Passes over the elements. A third one changes the result by less than the correction leaves.
SWEEPS = 2
#: The last term of the correction's series, whose first is the third.
ORDER = 6
#: Past this many standard deviations outside the orthant, the terms of that series are rounding error.
_FAR = 40
#: Past this many, so is one less a truncated normal's loss of variance, and its limit serves.
_VERY_FAR = 1000


def _truncated(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the variance of a standard normal above -z."""
    mean = math.sqrt(2 / math.pi) / special.erfcx(-math.sqrt(0.5) * z)
    variance = 1 - mean * (mean + z)
    if (very_far := z < -_VERY_FAR).any():
        variance[very_far] = z[very_far] ** -2.0
    return mean, variance


def _hermite_means(z: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> list[np.ndarray]:
    """The means of the Hermite polynomials 3 to `ORDER` of that truncated normal, once it is standardised."""
    sd = np.sqrt(variance)
    edge = -(z + mean) / sd
    hazard = np.where(z < -_FAR, 0, mean / sd)
    excess = 1 / variance - 1
    # Integration by parts gives each from the two before it, and from the polynomial's value at the edge.
    at_edge = [hazard, hazard * edge]
    means = [np.ones(1), np.zeros(1), np.zeros(1)]
    for n in range(2, ORDER):
        at_edge.append(edge * at_edge[n - 1] - (n - 1) * at_edge[n - 2])
        means.append(at_edge[n] - hazard * means[n] + n * excess * means[n - 1])
    return means[3:]


def _correction(covariance: list[list[np.ndarray]], hermite: list[list[np.ndarray]]) -> np.ndarray:
    """What each pair of elements adds to the log probability, by Mehler's series in their correlation."""
    total = np.zeros(1)
    for j, i in combinations(range(len(hermite)), 2):
        correlation = covariance[i][j] / np.sqrt(covariance[i][i] * covariance[j][j])
        series = np.zeros(1)
        for n in range(ORDER, 2, -1):
            series = (series + hermite[i][n - 3] * hermite[j][n - 3]) * correlation / n
        total = total + series * np.square(correlation) / 2
    return total


def log_orthant(means: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """The log probability, from means as elements x anything, and covariances as elements x elements x the same."""
    size = len(means)
    # The normal that stands in for the truncated one. Only the lower triangle of its covariance is kept.
    mean = list(means)
    covariance = [list(covariances[i, : i + 1]) for i in range(size)]
    # The normal factor that stands in for each element's truncation, as a precision and a precision times a mean.
    site_precision = [np.zeros(1)] * size
    site_shift = [np.zeros(1)] * size
    hermite = []
    total = np.zeros(1)
    for sweep in range(1, SWEEPS + 1):
        for i in range(size):
            # Take out the element's factor, truncate what is left, and match the mean and variance of that.
            variance = covariance[i][i]
            shift = mean[i] / variance
            cavity_precision = 1 / variance - site_precision[i]
            cavity_shift = shift - site_shift[i]
            cavity_sd = 1 / np.sqrt(cavity_precision)
            z = cavity_shift * cavity_sd
            rise, shrinkage = _truncated(z)
            new_mean = cavity_sd * (z + rise)
            new_variance = shrinkage / cavity_precision
            if sweep < SWEEPS:
                new_shift = new_mean / new_variance
                site_precision[i] = 1 / new_variance - cavity_precision
                site_shift[i] = new_shift - cavity_shift
                total = total + (new_mean * new_shift - mean[i] * shift + np.log(new_variance / variance)) / 2
            else:
                total = total + (z * z - mean[i] * shift - np.log(cavity_precision * variance)) / 2
                total += special.log_ndtr(z)
                hermite.append(_hermite_means(z, rise, shrinkage))

            # The other elements follow by their regressions on this one.
            slopes = [covariance[max(i, j)][min(i, j)] / variance for j in range(size)]
            mean_change = new_mean - mean[i]
            variance_change = new_variance - variance
            for j, slope in enumerate(slopes):
                mean[j] = mean[j] + slope * mean_change
                scaled = slope * variance_change
                covariance[j] = [entry + scaled * slopes[k] for k, entry in enumerate(covariance[j])]
            covariance[i][i] = new_variance
    return np.minimum(total + _correction(covariance, hermite), 0)
