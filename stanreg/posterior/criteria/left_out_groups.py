"""Leave-one-group-out cross-validation, by importance sampling with each group's effects integrated out."""

from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError
from stanreg.posterior.criteria import scores
from stanreg.posterior.criteria.criterion import Criterion
from stanreg.posterior.criteria.folds import JointSets, sets_by_group
from stanreg.posterior.criteria.new_groups import joint_log_lik
from stanreg.posterior.criteria.psis import log_mean_exp
from stanreg.posterior.criteria.scored_data import ScoredData
from stanreg.posterior.prediction import CHUNK_CELLS, Prediction
from stanreg.posterior.quantities import log_likelihood
from stanreg.terms.autocorrelation import Autocorrelation
from stanreg.terms.matrix_covariance import MatrixCovariance

#: The same fit should always get the same score.
_SEED = 0


def in_sample_density(prediction: Prediction, sets: JointSets) -> np.ndarray:
    """The log of each set's mean likelihood under these draws, its own effects included."""
    log_lik = np.zeros((len(sets.table), len(prediction.draws)))
    for rows, values in prediction.map(log_likelihood(prediction, sequential=True).compute, observed=True):
        np.add.at(log_lik, sets.codes[np.unique(prediction.units[rows]).astype(int)], values)
    return log_mean_exp(log_lik)


def _check(prediction: Prediction, sets: JointSets) -> None:
    """Refuse a model whose likelihood is not a product over the groups."""
    model = prediction.model
    if not prediction.request.original or prediction.request.re_terms is not None:
        raise ArgumentError(
            "loo(group=) leaves groups out of the fit itself, so it takes no newdata or re_formula."
        )
    by_row = pd.Series(sets.codes[prediction.units.astype(int)])
    for term in model.terms_of(Autocorrelation):
        if isinstance(term, MatrixCovariance):
            raise ArgumentError(
                f"Under {term.series.text} all rows depend on each other, so no group can be left out."
            )
        if by_row.groupby(term.series.codes(prediction.frame)).nunique().max() > 1:
            raise ArgumentError(
                f"A series of {term.series.text} runs through several groups, so none can be left out alone. "
                "Give a group that holds whole series, or use lfo()."
            )
    for response in model.responses:
        if response.latent and np.isnan(response.encoded(response.rows.frame)).any():
            raise ArgumentError(
                f"{response.syntax.text!r} has missing values, so its groups have no joint density. "
                "Drop those rows and refit, or use loo() without group."
            )


def loo_by_group(prediction: Prediction, group: Any) -> Criterion:
    """The criterion, with a row for each level of `group`."""
    scores.require_draws(prediction)
    sets = sets_by_group(prediction, group)
    _check(prediction, sets)
    draws = prediction.draws
    log_lik = joint_log_lik(prediction.under, draws, prediction.frame[:0], sets.codes, _SEED, seen=True)
    parts = np.array_split(log_lik, min(len(log_lik), 1 + log_lik.size // CHUNK_CELLS))
    values = np.hstack([scores.loo_statistics(part, draws.chains, held_out=False) for part in parts])
    table = pd.DataFrame(values.T, sets.table.index, [*scores.LOO_SCORES, *scores.LOO_DIAGNOSTICS])
    # As in `kfold`, the group's own effects count among the parameters.
    table["p_loo"] = in_sample_density(prediction, sets) - table["elpd_loo"]
    diagnostics = table[["pareto_k", "n_eff", "r_eff"]].join(sets.table)
    pointwise = table.drop(columns=["n_eff", "r_eff"])
    scored_data = ScoredData.of(prediction.responses, prediction.frame)
    return Criterion("loo", pointwise, diagnostics, len(draws), scored_data, can_match_moments=False)
