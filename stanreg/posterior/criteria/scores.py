"""WAIC and PSIS-LOO, computed chunk by chunk from the log likelihood."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, DataError, listing, warn
from stanreg.model.checked import CheckedModel
from stanreg.posterior.counts import is_held_out, observation_counts, single_log_likelihood
from stanreg.posterior.criteria.criterion import Criterion
from stanreg.posterior.criteria.own_effects import own_effects_integrated
from stanreg.posterior.criteria.psis import log_mean_exp, relative_efficiency, smoothed_log_weights
from stanreg.posterior.criteria.scored_data import ScoredData
from stanreg.posterior.prediction import Prediction
from stanreg.posterior.summaries import standard_deviation

#: What `loo_statistics` gives.
LOO_SCORES = ("elpd_loo", "mcse_elpd_loo", "p_loo", "looic")
LOO_DIAGNOSTICS = ("influence_pareto_k", "pareto_k", "n_eff", "r_eff")


def require_posterior(model: CheckedModel) -> None:
    """Refuse a model whose draws come from the priors alone."""
    if model.sample_prior == "only":
        raise ArgumentError(
            "These draws ignore the data (sample_prior='only'), so they cannot score the fitted model. "
            "Refit with update(sample_prior='no')."
        )


def require_draws(prediction: Prediction) -> None:
    """Refuse draws from which nothing can be left out."""
    require_posterior(prediction.model)
    if len(prediction.draws) < 2:
        raise ArgumentError("A criterion needs at least two draws, and a good one needs a thousand.")


def log_predictive_density(prediction: Prediction) -> np.ndarray:
    """The log of each complete observation's mean likelihood; in a table of counts, that of a single one.

    A draw that leaves the likelihood undefined, and that Stan would have rejected, counts as zero.
    """

    def mean(log_lik: np.ndarray) -> np.ndarray:
        return log_mean_exp(np.where(np.isnan(log_lik), -np.inf, log_lik))[:, None]

    density = single_log_likelihood(prediction).reduce(mean, 1)[:, 0]
    return np.where(np.isnan(density), -np.inf, density)


def _criterion(
    name: str,
    prediction: Prediction,
    function: Callable[[np.ndarray, bool], Sequence[np.ndarray]],
    summed: Sequence[str],
    others: Sequence[str] = (),
) -> Criterion:
    """A criterion from a function of each complete observation's log likelihood, and of whether it is new.

    The function gives the columns `summed`, which a count multiplies, and then the `others`.
    """
    require_draws(prediction)
    columns = [*summed, *others]
    held_out = is_held_out(prediction)
    if prediction.model.latent.terms and not (held_out or prediction.request.original):
        raise ArgumentError(
            "newdata repeats the model's own rows, but would lose their latent values. Leave newdata out."
        )

    def statistics(log_lik: np.ndarray) -> np.ndarray:
        is_defined = log_lik.max(axis=1) < np.inf
        return np.column_stack([is_defined, *function(log_lik, held_out)])

    values = single_log_likelihood(prediction).reduce(statistics, 1 + len(columns))
    index = prediction.unit_index
    # 1 where the likelihood is defined, 0 where it is not, and NaN for an incomplete observation.
    defined = values[:, 0]
    if (defined == 0).any():
        raise DataError(
            f"The likelihood of {listing(index[defined == 0])} is infinite or undefined under some draws. "
            "Check these observations, and whether the link keeps each parameter in its range."
        )
    complete = (defined == 1) & prediction.wanted
    if not complete.any():
        raise DataError("newdata has no complete observation to score.")
    if incomplete := (prediction.wanted & ~complete).sum():
        warn(f"Left out {incomplete} of {prediction.wanted.sum()} observations with missing values.")
    frame = prediction.frame[np.isin(prediction.units, np.flatnonzero(complete))]
    table = pd.DataFrame(values[complete, 1:], index[complete], columns)
    diagnostics = table.filter(["pareto_k", "n_eff", "r_eff"])
    counts = observation_counts(prediction)
    if counts is not None:
        counts = counts[complete]
        for column in summed:
            # Monte Carlo errors add up as squares.
            table[column] *= np.sqrt(counts) if column.startswith("mcse") else counts
        diagnostics = diagnostics.assign(count=counts)
    if held_out:
        diagnostics = diagnostics.assign(held_out=True)
    if prediction.integrated is not None:
        diagnostics = diagnostics.assign(integrated=prediction.integrated[0][complete] >= 0)
    pointwise = table.drop(columns=["n_eff", "r_eff"], errors="ignore")
    scored_data = ScoredData.of(prediction.responses, frame)
    return Criterion(name, pointwise, diagnostics, len(prediction.draws), scored_data)


def waic(prediction: Prediction) -> Criterion:
    """The widely applicable information criterion; for new rows, their log score."""

    def statistics(log_lik: np.ndarray, held_out: bool) -> list[np.ndarray]:
        if held_out:
            penalty = np.zeros(len(log_lik))
        else:
            impossible = np.isneginf(log_lik.min(axis=1))
            penalty = np.where(impossible, np.inf, standard_deviation(log_lik) ** 2)
        elpd = log_mean_exp(log_lik) - penalty
        return [elpd, penalty, -2 * elpd]

    return _criterion("waic", prediction, statistics, ["elpd_waic", "p_waic", "waic"])


def weighted_score(
    log_lik: np.ndarray, log_weights: np.ndarray, r_eff: np.ndarray | float
) -> list[np.ndarray]:
    """Each observation's elpd under normalised weights, its Monte Carlo error, and the effective sample size."""
    weighted = log_lik + log_weights
    elpd = log_mean_exp(weighted) + np.log(log_lik.shape[1])
    weights = np.exp(log_weights)
    deviations = np.exp(weighted - elpd[:, None]) - weights
    error = np.sqrt(np.log1p(np.einsum("ns,ns->n", deviations, deviations) / r_eff))
    n_eff = r_eff / np.einsum("ns,ns->n", weights, weights)
    return [elpd, error, n_eff]


def loo_statistics(log_lik: np.ndarray, chains: int, held_out: bool) -> list[np.ndarray]:
    """`LOO_SCORES` and `LOO_DIAGNOSTICS` for each row of the log likelihood. If `held_out`, nothing is left out."""
    r_eff = relative_efficiency(log_lik, chains)
    if held_out:
        log_weights = np.full(log_lik.shape, -np.log(log_lik.shape[1]))
        k = np.zeros(len(log_lik))
    else:
        log_weights, k = smoothed_log_weights(log_lik, r_eff)
    elpd, error, n_eff = weighted_score(log_lik, log_weights, r_eff)
    penalty = np.where(np.isneginf(elpd), np.inf, log_mean_exp(log_lik) - elpd)
    return [elpd, error, np.where(held_out, 0, penalty), -2 * elpd, k, k, n_eff, r_eff]


def loo(prediction: Prediction) -> Criterion:
    """Leave-one-out cross-validation by Pareto smoothed importance sampling; for new rows, their log score."""

    def statistics(log_lik: np.ndarray, held_out: bool) -> list[np.ndarray]:
        return loo_statistics(log_lik, prediction.draws.chains, held_out)

    require_draws(prediction)
    leaving_out = own_effects_integrated(prediction)
    result = _criterion("loo", leaving_out, statistics, LOO_SCORES, LOO_DIAGNOSTICS)
    if leaving_out.integrated is not None:
        # The integrated effects still count among the parameters.
        integrated = leaving_out.integrated[0] >= 0
        in_sample = log_predictive_density(prediction.with_observations(integrated))[integrated]
        rows = result.integrated
        result.pointwise.loc[rows, "p_loo"] = in_sample - result.elpd[rows]
    return result
