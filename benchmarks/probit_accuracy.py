"""The probit's probabilities against SciPy's multivariate normal: python -m benchmarks.probit_accuracy [cases]."""

import sys

import numpy as np
from scipy import stats

from benchmarks import pages
from stanreg.families.orthant import log_orthant

#: SciPy's error is kept to about this, and logs are compared only where the probability is a hundred times as large.
REFERENCE_ERROR = 1e-5


def moderate(count: int, rng: np.random.Generator) -> np.ndarray:
    """A covariance around that of independent errors, with correlations of about 0.3 either way."""
    freedom = count + 7
    return stats.wishart(freedom, np.eye(count) / (2 * freedom)).rvs(random_state=rng)


def from_the_prior(count: int, rng: np.random.Generator) -> np.ndarray:
    """A covariance from the default priors, which is often nearly singular. This Wishart's correlations are lkj(2)."""
    differences = stats.wishart(count + 2, np.eye(count - 1)).rvs(random_state=rng)
    scales = np.r_[1, rng.lognormal(0, 0.5, count - 2)] / np.sqrt(differences.diagonal())
    return np.pad(differences * np.outer(scales, scales), (1, 0))


def errors(count: int, covariance_of, cases: int) -> list[str]:
    """The mean and the largest error of a probability, and of its log, for an alternative chosen under the model."""
    rng = np.random.default_rng(count)
    ours = []
    exact = []
    for _ in range(cases):
        covariance = covariance_of(count, rng)
        utilities = rng.normal(0, 0.7, count)
        winner = np.argmax(rng.multivariate_normal(utilities, covariance))
        leads = -np.delete(np.eye(count), winner, axis=0)
        leads[:, winner] = 1
        of_leads = leads @ covariance @ leads.T
        ours.append(log_orthant((leads @ utilities)[:, None], of_leads[..., None])[0])
        law = stats.multivariate_normal(cov=of_leads, seed=1, abseps=REFERENCE_ERROR, maxpts=50_000)
        exact.append(law.cdf(leads @ utilities))
    absolute = np.abs(np.exp(ours) - exact)
    of_logs = np.abs(ours - np.log(exact))[np.greater(exact, 100 * REFERENCE_ERROR)]
    return [f"{value:.5f}" for value in (absolute.mean(), absolute.max(), of_logs.mean(), of_logs.max())]


def main(cases: int = 300) -> None:
    kinds = {"Moderate": moderate, "From the default priors": from_the_prior}
    rows = [
        [name, count, *errors(count, kind, cases)] for name, kind in kinds.items() for count in (3, 4, 6, 8)
    ]
    header = ["Covariances", "Alternatives", "Mean error", "Largest", "Mean error of the log", "Largest"]
    note = f"{cases} random situations a row, by `python -m benchmarks.probit_accuracy`."
    pages.publish("methods.md", "probit", f"{pages.table(header, rows)}\n\n{note}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
