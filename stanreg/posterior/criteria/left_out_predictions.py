"""Each observation's prediction from all the others, by Pareto smoothed importance sampling, and their R-squared."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, DataError, FamilyError, choose, warn
from stanreg.core.indexes import label_index
from stanreg.families.additions import observation
from stanreg.families.values import Values
from stanreg.model.response import Response
from stanreg.posterior import quantities
from stanreg.posterior.counts import single_log_likelihood
from stanreg.posterior.criteria import psis
from stanreg.posterior.criteria.own_effects import own_effects_integrated
from stanreg.posterior.criteria.r_squared import check_family
from stanreg.posterior.criteria.scores import require_draws
from stanreg.posterior.prediction import CHUNK_CELLS, Chunk, Prediction, generator
from stanreg.posterior.quantities import Quantity
from stanreg.posterior.summaries import Summariser

#: Turns values and weights, whose last axes are rows x draws, into rows x statistics.
Statistic = Callable[[np.ndarray, np.ndarray], np.ndarray]


def weighted_mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.einsum("...ns,ns->...n", values, weights)[..., None]


def _variance(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted variance, which under equal weights is the usual unbiased one."""
    squares = weighted_mean(np.square(values - weighted_mean(values, weights)), weights)
    return squares / (1 - weighted_mean(weights, weights))


def _quantiles(probs: np.ndarray) -> Statistic:
    """For each probability, the smallest value at or below which that much weight lies."""

    def statistic(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        order = np.argsort(values, axis=-1)
        below = np.take_along_axis(np.broadcast_to(weights, values.shape), order, axis=-1).cumsum(axis=-1)
        ranks = np.stack([(below[..., :-1] < prob).sum(axis=-1) for prob in probs], axis=-1)
        return np.take_along_axis(values, np.take_along_axis(order, ranks, axis=-1), axis=-1)

    return statistic


def _statistic(type: str, probs: Any) -> tuple[Statistic, list[str]]:
    """The statistic of this name, and its columns."""
    choose("type", type, ("mean", "var", "quantile"))
    if type == "quantile":
        summariser = Summariser(probs)
        if not len(summariser.probs):
            raise ArgumentError("type='quantile' needs at least one of probs, such as (0.05, 0.95).")
        return _quantiles(summariser.probs), summariser.columns[2:]
    return {"mean": weighted_mean, "var": _variance}[type], [type]


class LeftOut:
    """One response of a fit, with each observation left out in turn. All responses of its row are left out with it."""

    def __init__(self, prediction: Prediction, response: Response) -> None:
        require_draws(prediction)
        self.prediction = own_effects_integrated(prediction)
        self.response = response
        self.place = list(prediction.responses).index(response)

    def _quantity(self, compute: Callable[[Chunk], np.ndarray]) -> Quantity:
        categories = self.response.family.categories
        axis = None if categories is None else label_index(categories, "category")
        return Quantity(self.prediction, compute, axis, observed=True)

    def _given_others(self, chunk: Chunk) -> Values:
        """The response's parameters. In a series with a covariance, they are given its other rows."""
        likelihood = quantities.likelihood_of(self.prediction)
        return likelihood.given_series(chunk.ys, chunk.ps, self.prediction.draws, sequential=False)[
            self.place
        ]

    def _expectation(self) -> Quantity:
        return self._quantity(
            lambda chunk: observation.expectation(self.response.family, self._given_others(chunk))
        )

    def _simulation(self) -> Quantity:
        family = self.response.family
        return self._quantity(
            lambda chunk: family.numeric(observation.simulate(family, self._given_others(chunk), chunk.rng))
        )

    def reduce(self, quantity: Quantity, statistic: Statistic, size: int) -> np.ndarray:
        """[Categories x] rows x `size`: the statistic under the weights that leave each row out."""
        prediction = self.prediction
        draws = prediction.draws
        log_lik = single_log_likelihood(prediction).compute
        lead = () if quantity.axis is None else (len(quantity.axis),)
        unreliable: list[int] = []

        def compute(chunk: Chunk) -> np.ndarray:
            log_weights, k = psis.leave_one_out_weights(log_lik(chunk), draws.chains)
            unreliable.append(int((k > psis.pareto_k_limit(len(draws))).sum()))
            weights = prediction.spread(chunk.rows, np.exp(log_weights))
            return statistic(np.broadcast_to(quantity.compute(chunk), (*lead, *weights.shape)), weights)

        values = prediction.collect(compute, (*lead, size), observed=True)
        if sum(unreliable):
            mend = "kfold() refits, and its epred() and predict() need no weights."
            if any(term.serial for term in prediction.model.terms):
                mend = "loo().pointwise finds them; check whether the model suits them."
            warn(
                f"Pareto k is too high for {sum(unreliable)} of {len(prediction.unit_index)} observations, so their "
                f"predictions may be too close to them. {mend}"
            )
        return values

    def epred(self, type: str, probs: Any) -> pd.Series | pd.DataFrame:
        """A statistic of each row's expected response."""
        return self._table(self._expectation(), type, probs)

    def predict(self, type: str, probs: Any) -> pd.Series | pd.DataFrame:
        """A statistic of each row's new response."""
        # The mean of new responses is that of their expectations, without the noise of drawing them.
        return self._table(self._expectation() if type == "mean" else self._simulation(), type, probs)

    def _table(self, quantity: Quantity, type: str, probs: Any) -> pd.Series | pd.DataFrame:
        """A statistic of the quantity on the data's own index. Categories, and several quantiles, are columns."""
        statistic, columns = _statistic(type, probs)
        values = self.reduce(quantity, statistic, len(columns))
        index = self.prediction.frame.index
        if quantity.axis is None:
            return pd.DataFrame(values, index, columns).squeeze(axis="columns")
        labels = quantity.axis if len(columns) == 1 else pd.MultiIndex.from_product([quantity.axis, columns])
        return pd.DataFrame(values.swapaxes(0, 1).reshape(len(index), -1), index, labels)

    def r_squared(self, seed: int | None) -> np.ndarray:
        """Draws of one minus the variance of the errors over that of the response, by the Bayesian bootstrap."""
        family = self.response.family
        frame = self.prediction.frame
        check_family(family, "loo_R2")
        if self.response.known(frame).get("cens", np.zeros(1)).any():
            raise FamilyError(
                "loo_R2 needs each response's value, but some are censored. Compare models with loo()."
            )
        predicted = self.reduce(self._expectation(), weighted_mean, 1)[..., 0]
        actual = family.numeric(self.response.encoded(frame)[..., None])[..., 0]
        if family.categories:
            ranks = np.arange(len(family.categories))
            predicted = ranks @ predicted
            actual = ranks @ actual
        counts = self.prediction.model.counts(frame, self.response)
        counts = np.ones(len(frame)) if counts is None else counts
        used = ~np.isnan(actual - predicted) & (counts > 0)
        if not used.any() or np.ptp(actual[used]) == 0:
            raise DataError("loo_R2 needs a response that varies.")
        values = np.array([actual - predicted, actual])[:, used]
        errors, total = _bootstrap_variances(
            values, counts[used], len(self.prediction.draws), generator(seed)
        )
        return np.maximum(1 - errors / total, -1)


def _bootstrap_variances(
    values: np.ndarray, counts: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """The variance of each row of `values` under `size` sets of Dirichlet weights, which the rows share."""
    centred = values - values.mean(axis=1, keepdims=True)
    step = max(1, CHUNK_CELLS // len(counts))
    variances = []
    for start in range(0, size, step):
        weights = rng.standard_gamma(counts, (min(step, size - start), len(counts))).T
        weights /= weights.sum(axis=0)
        variances.append(np.square(centred) @ weights - np.square(centred @ weights))
    return np.hstack(variances)
