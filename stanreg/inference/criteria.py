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
from stanreg.posterior.criteria import scores, subsample
from stanreg.posterior.criteria.criterion import DEVIANCES, Criterion
from stanreg.posterior.criteria.left_out_groups import loo_by_group
from stanreg.posterior.criteria.left_out_predictions import LeftOut
from stanreg.posterior.criteria.r_squared import r_squared
from stanreg.posterior.density.joint import Joint, require_exact_posterior
from stanreg.posterior.evidence.moment_matching import moment_matched
from stanreg.posterior.state import FitState
from stanreg.posterior.summaries import Summariser
from stanreg.storage.fits import update_file
from stanreg.terms.group import Group

_DEFAULTS = {"allow_new_levels": False, "sample_new_levels": "gaussian", "incl_autocor": True}


def _is_whole_fit(newdata: Any, options: dict[str, Any]) -> bool:
    """Whether a call leaves every option as it is for a stored criterion."""
    return newdata is None and options.items() <= _DEFAULTS.items()


def advised(criterion: Criterion) -> Criterion:
    """The same criterion, after a warning if it is unreliable."""
    if advice := criterion.advice():
        warn(advice)
    return criterion


def warn_if_pooled(fit: FitState, name: str) -> None:
    """Say that this method sees one data set, if the fit pools several."""
    if fit.imputations > 1:
        warn(
            f"{name} scores the pooled draws on the first imputed data set alone, so it is only a rough guide."
        )


def _require_known_effects(fit: FitState, integrates: bool) -> None:
    """Refuse to integrate group-level effects over a distribution that an edit may have changed."""
    if integrates:
        fit.require_unedited("Integrating the group-level effects of what is left out")


def _with_mends(fit: FitState, criterion: Criterion, whole_fit: bool) -> Criterion:
    """The criterion, with the ways in which its high Pareto k can be mended. Both mends take no other options."""
    if criterion.name != "loo" or not criterion.unreliable().any():
        return criterion
    can_refit = whole_fit and not refits.why_not_refittable(fit)
    can_match = whole_fit and _can_match_moments(fit, criterion)
    return replace(criterion, can_refit=can_refit, can_match_moments=can_match)


def _can_match_moments(fit: FitState, loo: Criterion) -> bool:
    if loo.is_joint or loo.integrated[loo.unreliable()].all():
        return False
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
    if name == "lfo":
        raise ArgumentError(
            "lfo needs the times. Pass each fit's lfo(time=), or store it with add_criterion first."
        )
    if name == "kfold":
        return kfold(fit, None, None, None, None, {})
    fit.require_unadjusted(f"{name}()")
    if newdata is None:
        warn_if_pooled(fit, name)
    estimate = scores.loo if name == "loo" else scores.waic
    result = estimate(fit.prediction(newdata, **options))
    _require_known_effects(fit, bool(result.integrated.any()))
    return _with_mends(fit, result, _is_whole_fit(newdata, options))


def current_criterion(fit: FitState, name: str) -> Criterion:
    """The whole fit's criterion, computed afresh if the stored one left out whole rows of a table of counts."""
    found = criterion(fit, name, None, {})
    if "count" in found.diagnostics or found.is_joint or observation_counts(fit.prediction()) is None:
        return found
    return criterion(replace(fit, criteria={}), name, None, {})


def _loo_of_observations(fit: FitState) -> Criterion:
    """The whole fit's `loo`, even if the stored one leaves out groups."""
    stored = current_criterion(fit, "loo")
    return current_criterion(replace(fit, criteria={}), "loo") if stored.is_joint else stored


def _loo_of_groups(fit: FitState, group: Any, newdata: Any, options: dict[str, Any]) -> Criterion:
    fit.require_unadjusted("loo()")
    _require_known_effects(fit, bool(fit.model.terms_of(Group)))
    warn_if_pooled(fit, "loo")
    result = loo_by_group(fit.prediction(newdata, **options), group)
    return _with_mends(fit, result, _is_whole_fit(newdata, options))


def loo(
    fit: FitState,
    newdata: Any,
    group: Any,
    refit: bool,
    moment_match: bool,
    k_threshold: Any,
    options: dict[str, Any],
) -> Criterion:
    """Cross-validation that leaves out one observation or group, with moment matching and then refits on request."""
    choose("moment_match", moment_match, (True, False))
    mending = refit or moment_match
    if not mending and k_threshold is None:
        if group is not None:
            return advised(_loo_of_groups(fit, group, newdata, options))
        return advised(criterion(fit, "loo", newdata, options))
    if not mending or not _is_whole_fit(newdata, options):
        raise ArgumentError(
            "reloo=True takes k_threshold and nothing else, as does moment_match=True, and k_threshold needs one."
        )
    check_threshold(k_threshold)
    if moment_match and group is not None:
        raise ArgumentError("moment_match=True mends single observations. With group=, use reloo=True.")
    result = _loo_of_observations(fit) if group is None else _loo_of_groups(fit, group, None, {})
    if moment_match:
        result = moment_matched(fit, result, k_threshold)
    return advised(refits.reloo(fit, result, k_threshold, {}, group) if refit else result)


def check_threshold(k_threshold: Any) -> None:
    """Refuse anything but None or a number."""
    if k_threshold is not None and (not isinstance(k_threshold, Real) or math.isnan(k_threshold)):
        raise ArgumentError(f"k_threshold is a number such as 0.7, not {k_threshold!r}.")


def reloo(fit: FitState, k_threshold: float | None, settings: dict[str, Any]) -> Criterion:
    """`loo`, with a refit wherever Pareto k is too high."""
    check_threshold(k_threshold)
    return advised(refits.reloo(fit, _loo_of_observations(fit), k_threshold, settings))


def kfold(
    fit: FitState, K: int | None, folds: Any, group: Any, joint: Any, settings: dict[str, Any]
) -> Criterion:
    """K-fold cross-validation."""
    if "kfold" in fit.criteria and not settings and all(given is None for given in (K, folds, group, joint)):
        return fit.criteria["kfold"]
    return refits.kfold(fit, K, folds, group, joint, settings)


def loo_subsample(fit: FitState, observations: Any, resp: str | None, seed: int | None) -> Criterion:
    """`loo`, estimated from a subsample."""
    fit.require_unadjusted("loo_subsample()")
    warn_if_pooled(fit, "loo_subsample")
    result = subsample.loo_subsample(fit.prediction(resp=resp), observations, seed)
    _require_known_effects(fit, bool(result.integrated.any()))
    return advised(result)


def left_out(fit: FitState, resp: str | None, seed: int | None) -> LeftOut:
    """One response, for predictions that leave out each observation in turn."""
    response = fit.model.response(resp)
    warn_if_pooled(fit, "Leaving one out")
    result = LeftOut(fit.prediction(resp=fit.model.left_out(response), seed=seed), response)
    _require_known_effects(fit, result.prediction.integrated is not None)
    return result


def loo_R2(fit: FitState, resp: str | None, summariser: Summariser | None, seed: int | None) -> Any:
    """The share of variance explained in left-out observations; without a summariser, draws x responses."""
    responses = fit.model.responses if resp is None else [fit.model.response(resp)]
    values = np.array([left_out(fit, response.name or None, seed).r_squared(seed) for response in responses])
    names = [f"R2{response.name}" for response in responses]
    return summariser.frame(values, names) if summariser else values.T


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
