"""Marginal likelihoods, and `bayes_factor` and `post_prob`, which weigh models of the same observations by them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from stanreg.core.errors import ArgumentError, choose, warn
from stanreg.core.indexes import label_index
from stanreg.engine.backend import StartError
from stanreg.engine.modes import LEAST_SHARE
from stanreg.inference.comparison import check_same_data, named, scored_data
from stanreg.inference.sampling import pooled, sample
from stanreg.model.starts.one_mode import is_log_concave
from stanreg.posterior.evidence.bridge import Bridge, bridge_sampler, require_bridgeable
from stanreg.posterior.evidence.modes import missed_shares
from stanreg.posterior.state import FitState


class BayesFactor(float):
    """A Bayes factor, or its log. `error` is the Monte Carlo standard error of the log."""

    error: float

    def __new__(cls, value: float, error: float = np.nan) -> Self:
        self = super().__new__(cls, value)
        self.error = error
        return self


def marginal_likelihood(fit: FitState, seed: int | None) -> Bridge:
    """The result of `bridge_sampler`."""
    require_bridgeable(fit)
    return bridge_sampler(_with_every_mode(fit), seed)


def _with_every_mode(fit: FitState) -> FitState:
    """The fit, or a refit if a mode that matters has no chain. A fit from `init` is joined by the refit's chains."""
    if fit.info is None:
        return fit
    unsearched = fit.settings.init is not None and not is_log_concave(fit.model.original or fit.model)
    if not (unsearched or missed_shares(fit)):
        return fit
    modes = sum(share >= LEAST_SHARE for share in fit.info.mode_shares)
    settings = replace(fit.settings, init=None, seed=fit.info.seed, chains=max(fit.settings.chains, modes))
    try:
        searched = sample(fit.model, settings, every_mode=True)
    except StartError:
        warn(
            "This model starts only from init, so its modes could not be searched for. The marginal likelihood "
            "counts only those in which the chains ran: start a chain in every mode that you suspect."
        )
        return fit
    if not unsearched:
        return searched
    return replace(pooled([fit, searched]), imputations=1, info=searched.info)


def _bridges(models: Mapping[Any, FitState | Bridge], seed: int | None) -> Mapping[Any, Bridge]:
    # Before anything slow is computed.
    check_same_data({key: scored_data(one) for key, one in models.items()})
    for one in models.values():
        if isinstance(one, FitState):
            require_bridgeable(one)
    return {
        key: one if isinstance(one, Bridge) else marginal_likelihood(one, seed) for key, one in models.items()
    }


def ratio(first: Any, second: Any, log: bool, seed: int | None) -> BayesFactor:
    """The result of `bayes_factor`."""
    choose("log", log, (True, False))
    above, below = _bridges(named([first, second], (), None, Bridge), seed).values()
    difference = above.logml - below.logml
    error = float(np.hypot(above.error, below.error))
    with np.errstate(over="ignore"):
        return BayesFactor(difference if log else np.exp(difference), error)


def probabilities(
    fits: Any, more: Sequence[Any], prior_prob: Any, model_names: Any, seed: int | None
) -> pd.Series:
    """The result of `post_prob`."""
    models = named(fits, more, model_names, Bridge)
    if isinstance(prior_prob, Mapping | pd.Series) and set(prior_prob.keys()) == set(models):
        prior_prob = [prior_prob[key] for key in models]
    odds = np.ones(len(models)) if prior_prob is None else np.asarray(prior_prob)
    numbers = odds.shape == (len(models),) and odds.dtype.kind in "iuf"
    if not (numbers and (odds >= 0).all() and 0 < odds.sum() < np.inf):
        raise ArgumentError(
            f"prior_prob must give each of the {len(models)} models a probability, not {prior_prob!r}."
        )
    logml = np.array([one.logml for one in _bridges(models, seed).values()])
    with np.errstate(divide="ignore"):
        values = special.softmax(logml + np.log(odds))
    return pd.Series(values, label_index(models), name="post_prob")
