"""How well a fit predicts: computed now, or as `add_criterion` stored it."""

import math
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from stanreg.core.errors import ArgumentError, StanregError, choose, warn
from stanreg.inference import refits
from stanreg.posterior.counts import observation_counts
from stanreg.posterior.criteria import scores
from stanreg.posterior.criteria.criterion import DEVIANCES, Criterion
from stanreg.posterior.criteria.r_squared import r_squared
from stanreg.posterior.density.joint import Joint, require_exact_posterior
from stanreg.posterior.evidence.moment_matching import moment_matched
from stanreg.posterior.state import FitState
from stanreg.posterior.summaries import Summariser
from stanreg.storage.fits import update_file

_DEFAULTS = {"allow_new_levels": False, "sample_new_levels": "gaussian", "incl_autocor": True}


def _is_whole_fit(newdata: Any, options: dict[str, Any]) -> bool:
    """Whether a call leaves every option as it is for a stored criterion."""
    return newdata is None and options.items() <= _DEFAULTS.items()


def advised(criterion: Criterion) -> Criterion:
    """The same criterion, after a warning if it is unreliable."""
    if advice := criterion.advice():
        warn(advice)
    return criterion


def _with_mends(fit: FitState, criterion: Criterion, whole_fit: bool) -> Criterion:
    """The criterion, with the ways in which its high Pareto k can be mended. Both mends take no other options."""
    if criterion.name != "loo" or not criterion.unreliable().any():
        return criterion
    can_refit = whole_fit and not refits.why_not_refittable(fit)
    can_match = whole_fit and _can_match_moments(fit, criterion)
    return replace(criterion, can_refit=can_refit, can_match_moments=can_match)


def _can_match_moments(fit: FitState, loo: Criterion) -> bool:
    try:
        require_exact_posterior(fit, "Moment matching")
        Joint(fit)
    except StanregError:
        return False
    return len(loo.pointwise) == len(fit.prediction().unit_index)


def criterion(fit: FitState, name: str, newdata: Any, options: dict[str, Any]) -> Criterion:
    """The criterion of that name, without a warning about its diagnostics."""
    choose("criterion", name, DEVIANCES)
    if name in fit.criteria and _is_whole_fit(newdata, options):
        return _with_mends(fit, fit.criteria[name], whole_fit=True)
    if name == "kfold":
        return kfold(fit, None, None, None, None, {})
    if fit.imputations > 1 and newdata is None:
        warn(
            f"{name} scores the pooled draws on the first imputed data set alone, so it is only a rough guide."
        )
    estimate = scores.loo if name == "loo" else scores.waic
    return _with_mends(fit, estimate(fit.prediction(newdata, **options)), _is_whole_fit(newdata, options))


def current_criterion(fit: FitState, name: str) -> Criterion:
    """The whole fit's criterion, computed afresh if the stored one left out whole rows of a table of counts."""
    found = criterion(fit, name, None, {})
    if "count" in found.diagnostics or found.is_joint or observation_counts(fit.prediction()) is None:
        return found
    return criterion(replace(fit, criteria={}), name, None, {})


def loo(
    fit: FitState, newdata: Any, refit: bool, moment_match: bool, k_threshold: Any, options: dict[str, Any]
) -> Criterion:
    """Leave-one-out cross-validation, with moment matching and then refits on request."""
    choose("moment_match", moment_match, (True, False))
    mending = refit or moment_match
    if not mending and k_threshold is None:
        return advised(criterion(fit, "loo", newdata, options))
    if not mending or not _is_whole_fit(newdata, options):
        raise ArgumentError(
            "reloo=True takes k_threshold and nothing else, as does moment_match=True, and k_threshold needs one."
        )
    _check_threshold(k_threshold)
    found = current_criterion(fit, "loo")
    if moment_match:
        found = moment_matched(fit, found, k_threshold)
    return advised(refits.reloo(fit, found, k_threshold, {}) if refit else found)


def _check_threshold(k_threshold: Any) -> None:
    if k_threshold is not None and (not isinstance(k_threshold, Real) or math.isnan(k_threshold)):
        raise ArgumentError(f"k_threshold is a number such as 0.7, not {k_threshold!r}.")


def reloo(fit: FitState, k_threshold: float | None, settings: dict[str, Any]) -> Criterion:
    """`loo`, with a refit wherever Pareto k is too high."""
    _check_threshold(k_threshold)
    return advised(refits.reloo(fit, current_criterion(fit, "loo"), k_threshold, settings))


def kfold(
    fit: FitState, K: int | None, folds: Any, group: Any, joint: Any, settings: dict[str, Any]
) -> Criterion:
    """K-fold cross-validation."""
    if "kfold" in fit.criteria and not settings and all(given is None for given in (K, folds, group, joint)):
        return fit.criteria["kfold"]
    return refits.kfold(fit, K, folds, group, joint, settings)


def bayes_R2(fit: FitState, newdata: Any, summariser: Summariser | None, options: dict[str, Any]) -> Any:
    """The share of variance explained; without a summariser, draws x responses."""
    # Censored responses are completed at random, and the same call should give the same answer.
    prediction = fit.prediction(newdata, **{"seed": 0, **options})
    stored = "bayes_R2" in fit.criteria and _is_whole_fit(newdata, options)
    values = np.array(fit.criteria["bayes_R2"]).T if stored else r_squared(prediction)
    names = [f"R2{response.name}" for response in prediction.responses]
    return summariser.frame(values, names) if summariser else values.T


def add(
    fit: FitState, criterion: Any, overwrite: bool, options: dict[str, Any], method: Callable[[str], Any]
) -> None:
    """Compute and store each named criterion. `method` gives the method of `Fit` that has a name."""
    names: list[Any] = list(criterion) if isinstance(criterion, list | tuple) else [criterion]
    for name in names:
        choose("criterion", name, [*DEVIANCES, "bayes_R2"])
    if {"newdata", "resp", "summary"} & set(options):
        raise ArgumentError(
            "A stored criterion describes the whole fit on its own data, so it takes no newdata, resp or "
            "summary. Call the method itself; loo_compare takes its results."
        )
    for name in names:
        if overwrite and not options:
            fit.criteria.pop(name, None)
        raw = {"summary": False} if name == "bayes_R2" else {}
        fit.criteria[name] = method(name)(**options, **raw)
    update_file(fit)
