"""`loo` from a subsample of the observations, by the difference estimator of Magnusson et al. (2020).

Every observation gets a cheap approximation, its log likelihood at the posterior mean. A simple random sample gets
`loo` too, and the mean difference between the two corrects the approximations' total.
"""

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.arguments import whole_number
from stanreg.core.draws import Draws
from stanreg.core.errors import ArgumentError, DataError
from stanreg.posterior.counts import observation_counts
from stanreg.posterior.criteria import scores
from stanreg.posterior.criteria.criterion import Criterion
from stanreg.posterior.criteria.scored_data import ScoredData
from stanreg.posterior.prediction import Prediction, generator
from stanreg.posterior.quantities import log_likelihood


@dataclass(frozen=True, eq=False, repr=False)
class SubsampledLoo(Criterion):
    """`loo` of all observations, estimated from some. `pointwise` holds those alone, and `estimates` is about all."""

    #: For every observation: the approximation to its elpd, its count, and whether it was sampled.
    population: pd.DataFrame = field(default_factory=pd.DataFrame)

    def _total(self, exact: np.ndarray, approximate: np.ndarray) -> list[float]:
        """The estimated sum over all observations, its standard error, and the error due to subsampling."""
        sampled = self.population["sampled"].to_numpy()
        counts = self.population["count"].to_numpy()
        size = len(sampled)

        def estimated(in_sample: np.ndarray, everywhere: np.ndarray) -> float:
            return everywhere.sum() + size * (in_sample - everywhere[sampled]).mean()

        total = estimated(exact, approximate)
        differences = exact - approximate[sampled]
        subsampling_variance = size**2 * (1 - sampled.mean()) * differences.var(ddof=1) / len(exact)
        # Squares are taken around the mean, and a row of a table holds the total of its equal observations.
        centre = counts * total / counts.sum()
        divisor = np.maximum(counts, 1)
        squares = estimated(
            (exact - centre[sampled]) ** 2 / divisor[sampled], (approximate - centre) ** 2 / divisor
        )
        variance = max(squares, 0) * counts.sum() / (counts.sum() - 1)
        return [total, np.sqrt(variance), np.sqrt(subsampling_variance)]

    @property
    def _approximation(self) -> np.ndarray:
        return self.population["approximation"].to_numpy()

    @property
    def estimates(self) -> pd.DataFrame:
        """As for `loo`, with the error that subsampling adds as a further column."""
        elpd, error, subsampling_error = self._total(self.elpd, self._approximation)
        penalty = self._total(self.pointwise["p_loo"].to_numpy(), np.zeros(len(self.population)))
        rows = [[elpd, error, subsampling_error], penalty, [-2 * elpd, 2 * error, 2 * subsampling_error]]
        return pd.DataFrame(rows, ["elpd_loo", "p_loo", "looic"], ["Estimate", "SE", "subsampling SE"])

    def difference(self, other: Criterion) -> dict[str, float]:
        assert isinstance(other, SubsampledLoo)
        values = self._total(self.elpd - other.elpd, self._approximation - other._approximation)
        return dict(zip(["elpd_diff", "se_diff", "subsampling_se_diff"], values, strict=True))

    def _heading(self) -> str:
        return (
            f"Computed from {self.ndraws} draws, for a subsample of {len(self.pointwise)} "
            f"of the {len(self.population)} observations."
        )


def _chosen(observations: Any, scorable: np.ndarray, seed: int | None) -> np.ndarray:
    """A mask of the subsample, among the observations that can be scored."""
    if isinstance(observations, SubsampledLoo):
        if len(observations.population) != scorable.sum():
            raise DataError(
                "observations is the subsample of a fit to other rows. Fit both to the same rows."
            )
        return observations.population["sampled"].to_numpy()
    if not isinstance(observations, Integral):
        raise ArgumentError(
            "observations is the size of the subsample, or another model's loo_subsample() for the same one."
        )
    size = int(scorable.sum())
    count = min(whole_number("observations", observations, 2, 2**62), size)
    return np.isin(np.arange(size), generator(seed).choice(size, count, replace=False))


def loo_subsample(prediction: Prediction, observations: Any, seed: int | None) -> SubsampledLoo:
    """The estimate from a random sample of so many observations, or from those of an earlier result."""
    scores.require_draws(prediction)
    draws = prediction.draws
    centre = Draws(draws.names, draws.values.mean(axis=1, keepdims=True))

    def finite(log_lik: np.ndarray) -> np.ndarray:
        # Any finite stand-in leaves the estimate unbiased.
        return np.where(np.isfinite(log_lik), log_lik, 0)

    approximation = log_likelihood(prediction.under(centre)).reduce(finite, 1)[:, 0]
    scorable = ~np.isnan(approximation)
    sampled = _chosen(observations, scorable, seed)
    wanted = scorable.copy()
    wanted[scorable] = sampled
    part = scores.loo(prediction.with_observations(wanted))
    counts = observation_counts(prediction)
    columns = {"approximation": approximation, "count": 1 if counts is None else counts, "sampled": wanted}
    population = pd.DataFrame(columns, prediction.unit_index)[scorable]
    scored_data = ScoredData.of(prediction.responses, prediction.frame)
    return SubsampledLoo(
        "loo",
        part.pointwise,
        part.diagnostics,
        part.ndraws,
        scored_data,
        can_refit=False,
        can_match_moments=False,
        population=population,
    )
