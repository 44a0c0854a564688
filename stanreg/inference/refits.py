"""Exact cross-validation: refitting a model without some observations, for `kfold` and `reloo`."""

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.cores import available_cores, one_blas_thread
from stanreg.core.draws import Draws
from stanreg.core.errors import ArgumentError, warn
from stanreg.engine.job import LARGEST_INT
from stanreg.engine.progress import Progress
from stanreg.inference.sampling import changed_settings, prepared, state_of
from stanreg.model.checked import CheckedModel
from stanreg.posterior.counts import observation_counts
from stanreg.posterior.criteria import scores
from stanreg.posterior.criteria.criterion import Criterion
from stanreg.posterior.criteria.fold_predictions import FoldFit, FoldFits
from stanreg.posterior.criteria.folds import (
    Fold,
    JointSets,
    joint_sets,
    leave_one_out,
    make_folds,
    sets_by_group,
    without_whole,
)
from stanreg.posterior.criteria.left_out_groups import in_sample_density
from stanreg.posterior.criteria.new_groups import joint_log_lik
from stanreg.posterior.criteria.psis import log_mean_exp
from stanreg.posterior.criteria.scored_data import ScoredData
from stanreg.posterior.prediction import Prediction, generator
from stanreg.posterior.quantities import log_likelihood
from stanreg.posterior.state import EDITED, FitState
from stanreg.results.health import problems


@dataclass(frozen=True)
class Refit:
    """The draws of a model without one fold, with the rows that it was fitted to and those that it lacks."""

    fold: Fold
    #: The model that predicts the held-out rows.
    model: CheckedModel
    draws: Draws
    fitted: pd.DataFrame
    held_out: pd.DataFrame
    seed: int
    backend: str

    def prediction(self, draws: Draws) -> Prediction:
        """The held-out rows under these draws."""
        return Prediction(self.model, draws, self.held_out, seed=self.seed, backend=self.backend)


def why_not_refittable(fit: FitState, forward: bool = False) -> str:
    """Why this fit's observations cannot be held out of a refit; "" if they can.

    `forward` says that only rows after all the fitted ones are held out, as in `lfo`, which a series allows.
    """
    model = fit.model
    if fit.edited:
        return f"A refit {EDITED}"
    if fit.imputations > 1:
        return "A pooled fit holds only its first data set. Cross-validate a fit to each one."
    if not forward and any(term.serial for term in model.terms):
        return (
            "In this model each row depends on the responses of others, so rows cannot be held out freely. "
            "Use loo(), or for a series, lfo()."
        )
    if cause := model.unscorable(model.responses):
        return cause
    if model.latent.subsets or any(missing.idx for missing in model.latent.missing):
        return "With subset() or idx, a row is not one observation of all responses. Use loo(resp=)."
    if model.latent.sources and np.isnan(log_likelihood(fit.prediction(draw_ids=[1])).array()).any():
        return "Some rows have no observed response to score. Drop them and refit, or use loo()."
    for stanvar in model.stanvars:
        if stanvar.x is not None and len(model.rows) in stanvar.x.shape:
            return (
                f"The stanvar {stanvar.name!r} seems to hold a value for each row, and would not follow the "
                "rows of a refit. Make it a column of the data, or use loo()."
            )
    return ""


def scores_of_refits(
    fit: FitState,
    folds: Sequence[Fold],
    overrides: dict[str, Any],
    score: Callable[[Refit], np.ndarray],
    forward: bool = False,
) -> list[np.ndarray]:
    """What `score` makes of the refit without each fold."""
    from stanreg.engine.run import prepare, run

    model = fit.model
    scores.require_posterior(model)
    if cause := why_not_refittable(fit, forward):
        raise ArgumentError(cause)
    whole = fit.prediction()
    counts = observation_counts(whole)
    settings = changed_settings(fit.settings, overrides)
    parent = prepared(model, settings)
    # The parent's reformulations decide the executable, so every refit runs the parent's.
    reformulation_ids = tuple(piece.id for piece in parent.program.reformulations)

    def without(fold: Fold, check: bool = False) -> CheckedModel:
        """The model on the remaining rows. In a table of counts, a row may only lose part of its count."""
        left = np.ones(len(whole.unit_index), int) if counts is None else counts.copy()
        left[fold.observations] -= fold.removed
        by_row = left[whole.units.astype(int)]
        kept = np.flatnonzero(by_row)
        return model.on_rows(kept, reformulation_ids, check, None if counts is None else by_row[kept])

    # An improper posterior is refused before any sampling.
    with warnings.catch_warnings(record=True) as doubts:
        warnings.simplefilter("always")
        for fold in folds:
            without(fold, check=True)
    if doubts:
        warn(f"With some rows held out: {doubts[0].message}")
    prepare(parent.job, settings)
    cores = settings.cores or max(1, available_cores() // (settings.threads or 1))
    # stanli samples on the main thread alone, and spreads its chains over the cores itself.
    workers = 1 if settings.backend == "stanli" else min(cores, len(folds))
    seeds = generator(settings.seed).integers(LARGEST_INT, size=len(folds))
    progress = Progress(f"Refitting {len(folds)} times", len(folds), silent=settings.silent)

    def refit_and_score(fold: Fold, seed: int) -> tuple[np.ndarray, list[str]]:
        part = without(fold)
        fold_settings = replace(settings, seed=seed, cores=cores // workers, silent=True)
        ready = prepared(part, fold_settings)
        state = state_of(part, ready.program, run(ready.job, fold_settings), fold_settings)
        held_out = whole.frame[np.isin(whole.units, fold.observations)]
        # Latent values belong to the rows that were fitted, so the draws fit only the refit's own model.
        predicting = part if model.latent else model
        values = score(
            Refit(fold, predicting, state.draws, part.rows.frame, held_out, seed, settings.backend)
        )
        progress.done += 1
        return values, problems(state)

    with progress, one_blas_thread(workers > 1), ThreadPoolExecutor(workers) as pool:
        results = list((pool.map if workers > 1 else map)(refit_and_score, folds, seeds))
    if troubled := [troubles for _, troubles in results if troubles]:
        warn(
            f"{len(troubled)} of {len(folds)} refits had sampler problems. In the first: {' '.join(troubled[0])}"
        )
    return [values for values, _ in results]


def held_out_density(
    fit: FitState,
    folds: Sequence[Fold],
    overrides: dict[str, Any],
    keep: Callable[[Refit], None] | None = None,
) -> np.ndarray:
    """Each observation's log predictive density under the refit that lacks it; 0 if none does.

    A row of a table of counts gets the total over its observations. `keep` is shown each refit.
    """

    def score(refit: Refit) -> np.ndarray:
        if keep:
            keep(refit)
        return scores.log_predictive_density(refit.prediction(refit.draws)) * refit.fold.scored

    total = np.zeros(len(fit.prediction().unit_index))
    for fold, density in zip(folds, scores_of_refits(fit, folds, overrides, score), strict=True):
        total[fold.observations] += density
    return total


def _joint_densities(
    fit: FitState,
    folds: Sequence[Fold],
    sets: JointSets,
    overrides: dict[str, Any],
    keep: Callable[[Refit], None] | None = None,
) -> np.ndarray:
    """Each set's joint log predictive density under the refit that lacks it; 0 if none does."""

    def score(refit: Refit) -> np.ndarray:
        if keep:
            keep(refit)
        within_fold = np.unique(sets.codes[refit.fold.observations], return_inverse=True)[1]
        return log_mean_exp(
            joint_log_lik(refit.prediction, refit.draws, refit.fitted, within_fold, refit.seed)
        )

    held_out = np.zeros(len(sets.table))
    for fold, density in zip(folds, scores_of_refits(fit, folds, overrides, score), strict=True):
        held_out[np.unique(sets.codes[fold.observations])] = density
    return held_out


def kfold(fit: FitState, K: Any, folds: Any, group: Any, joint: Any, overrides: dict[str, Any]) -> Criterion:
    """K-fold cross-validation, of single observations or of whole groups or folds."""
    whole = fit.prediction()
    # A fixed seed, not the fit's, gives rival models the same folds.
    rng = generator(overrides.get("seed") or 0)
    # Listed folds need no group, but may be scored by one.
    listed = joint == "group" and not isinstance(folds, str | None)
    # `places` is the table that says which observation, or set of them, each pointwise value is for.
    held_out, places = make_folds(whole, K, folds, None if listed else group, rng)
    sets = joint_sets(whole, places, folds, group, joint)
    kept: dict[int, FoldFit] = {}

    def keep(refit: Refit) -> None:
        fold = refit.fold
        rows = np.flatnonzero(np.isin(whole.units, fold.observations))
        kept[id(fold)] = FoldFit.of(refit.prediction(refit.draws), rows, whole.spread(rows, fold.scored))

    if sets is None:
        elpd = held_out_density(fit, held_out, overrides, keep)
        in_sample = scores.log_predictive_density(whole) * np.asarray(places.get("count", 1))
    else:
        elpd = _joint_densities(fit, held_out, sets, overrides, keep)
        in_sample = in_sample_density(whole, sets)
        places = sets.table
    columns = {"elpd_kfold": elpd, "p_kfold": in_sample - elpd, "kfoldic": -2 * elpd}
    pointwise = pd.DataFrame(columns, places.index)
    scored_data = ScoredData.of(whole.responses, whole.frame)
    refits = FoldFits([kept[id(fold)] for fold in held_out], len(whole.frame))
    return Criterion("kfold", pointwise, places, len(fit.draws), scored_data, refits=refits)


def reloo(
    fit: FitState, loo: Criterion, k_threshold: float | None, overrides: dict[str, Any], group: Any = None
) -> Criterion:
    """`loo`, of observations or by `group`, with a refit's value, and a Pareto k of 0, wherever k was too high."""
    changed_settings(fit.settings, overrides)  # Refuses a bad option even if there is nothing to refit.
    bad = loo.unreliable(k_threshold)
    if not bad.any():
        return loo
    whole = fit.prediction()
    if group is None:
        elpd = held_out_density(fit, leave_one_out(np.flatnonzero(bad), loo.counts), overrides)[bad]
        in_sample = scores.log_predictive_density(whole) * loo.counts
    else:
        sets = sets_by_group(whole, group)
        folds = [without_whole(whole, np.flatnonzero(sets.codes == code)) for code in np.flatnonzero(bad)]
        elpd = _joint_densities(fit, folds, sets, overrides)[bad]
        in_sample = in_sample_density(whole, sets)
    penalty = in_sample[bad] - elpd
    pointwise = loo.pointwise.copy()
    diagnostics = loo.diagnostics.copy()
    pointwise.loc[bad, ["elpd_loo", "p_loo", "looic"]] = np.column_stack([elpd, penalty, -2 * elpd])
    # The importance sampler's errors say nothing about a refit.
    pointwise.loc[bad, ["mcse_elpd_loo", "pareto_k"]] = np.nan, 0.0
    diagnostics.loc[bad, ["n_eff", "pareto_k"]] = np.nan, 0.0
    return replace(loo, pointwise=pointwise, diagnostics=diagnostics)
