"""Exact cross-validation: refitting a model without some observations, for `kfold` and `reloo`."""

import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.cores import available_cores
from stanreg.core.errors import ArgumentError, warn
from stanreg.engine.job import LARGEST_INT
from stanreg.engine.progress import Progress
from stanreg.inference.sampling import changed_settings, job_of, program_to_run, state_of
from stanreg.model.checked import CheckedModel
from stanreg.posterior.counts import observation_counts
from stanreg.posterior.criteria import scores
from stanreg.posterior.criteria.criterion import Criterion
from stanreg.posterior.criteria.folds import Fold, leave_one_out, make_folds
from stanreg.posterior.criteria.scored_data import ScoredData
from stanreg.posterior.prediction import Prediction, generator
from stanreg.posterior.quantities import log_likelihood
from stanreg.posterior.state import FitState
from stanreg.results.health import problems


def _check_separable(fit: FitState) -> None:
    model = fit.model
    scores.require_posterior(model)
    if fit.imputations > 1:
        raise ArgumentError("A pooled fit holds only its first data set. Cross-validate a fit to each one.")
    if any(term.serial for term in model.terms):
        raise ArgumentError(
            "In this model each row depends on the responses of others, so rows cannot be held out freely. "
            "Use loo(), or fit the earlier rows and score the later ones with log_lik(newdata)."
        )
    if cause := model.unscorable(model.responses):
        raise ArgumentError(cause)
    if model.latent.subsets or any(one.idx for one in model.latent.missing):
        raise ArgumentError(
            "With subset() or idx, a row is not one observation of all responses. Use loo(resp=)."
        )
    if model.latent.sources and np.isnan(log_likelihood(fit.prediction(draw_ids=[1])).array()).any():
        raise ArgumentError(
            "Some rows have no observed response to score. Drop them and refit, or use loo()."
        )
    for stanvar in model.stanvars:
        if stanvar.x is not None and len(model.rows) in stanvar.x.shape:
            raise ArgumentError(
                f"The stanvar {stanvar.name!r} seems to hold a value for each row, and would not follow the "
                "rows of a refit. Make it a column of the data, or use loo()."
            )


def held_out_density(fit: FitState, held_out: Sequence[Fold], overrides: dict[str, Any]) -> np.ndarray:
    """Each observation's log predictive density under the refit that lacks it; 0 if none does.

    A row of a table of counts gets the total over its observations.
    """
    from stanreg.engine.run import prepare, run

    _check_separable(fit)
    model, whole, settings = fit.model, fit.prediction(), changed_settings(fit.settings, overrides)
    parent = program_to_run(model, settings)
    # The parent's reformulations decide the executable, so every refit runs the parent's.
    labels = tuple(piece.id for piece in parent.reformulations)

    counts = observation_counts(whole)

    def without(fold: Fold, check: bool = False) -> CheckedModel:
        left = np.ones(len(whole.unit_index), int) if counts is None else counts.copy()
        left[fold.observations] -= fold.removed
        by_row = left[whole.units.astype(int)]
        kept = np.flatnonzero(by_row)
        return model.on_rows(kept, labels, check, None if counts is None else by_row[kept])

    # An improper posterior is refused before any sampling.
    with warnings.catch_warnings(record=True) as doubts:
        warnings.simplefilter("always")
        for fold in held_out:
            without(fold, check=True)
    if doubts:
        warn(f"With some rows held out: {doubts[0].message}")
    prepare(job_of(parent), settings)
    cores = settings.cores or max(1, available_cores() // (settings.threads or 1))
    # stanli samples on the main thread alone, and spreads its chains over the cores itself.
    workers = 1 if settings.backend == "stanli" else min(cores, len(held_out))
    seeds = generator(settings.seed).integers(LARGEST_INT, size=len(held_out))
    progress = Progress(f"Refitting {len(held_out)} times", len(held_out), silent=settings.silent)

    def score(fold: Fold, seed: int) -> tuple[np.ndarray, list[str]]:
        part, own = without(fold), replace(settings, seed=seed, cores=cores // workers, silent=True)
        program = program_to_run(part, settings)
        refit = state_of(part, program, run(job_of(program), own), own)
        rows = whole.frame[np.isin(whole.units, fold.observations)]
        density = scores.log_predictive_density(
            Prediction(part if model.latent else model, refit.draws, rows, seed=seed, backend=own.backend)
        )
        progress.done += 1
        return density * fold.scored, problems(refit)

    with progress, ThreadPoolExecutor(workers) as pool:
        results = list((pool.map if workers > 1 else map)(score, held_out, seeds))
    total = np.zeros(len(whole.unit_index))
    for fold, (density, _) in zip(held_out, results, strict=True):
        total[fold.observations] += density
    if found := [troubles for _, troubles in results if troubles]:
        warn(
            f"{len(found)} of {len(held_out)} refits had sampler problems. In the first: {' '.join(found[0])}"
        )
    return total


def kfold(fit: FitState, K: Any, folds: Any, group: Any, overrides: dict[str, Any]) -> Criterion:
    """K-fold cross-validation."""
    whole = fit.prediction()
    # A fixed seed, not the fit's, gives rival models the same folds.
    held_out, places = make_folds(whole, K, folds, group, generator(overrides.get("seed") or 0))
    elpd = held_out_density(fit, held_out, overrides)
    columns = {
        "elpd_kfold": elpd,
        "p_kfold": scores.log_predictive_density(whole) * np.asarray(places.get("count", 1)) - elpd,
        "kfoldic": -2 * elpd,
    }
    pointwise, scored = pd.DataFrame(columns, whole.unit_index), ScoredData.of(whole.responses, whole.frame)
    return Criterion("kfold", pointwise, places, len(fit.draws), scored)


def reloo(fit: FitState, loo: Criterion, k_threshold: float | None, overrides: dict[str, Any]) -> Criterion:
    """`loo` with exact values where its Pareto k is too high. Their k becomes 0, as in brms."""
    changed_settings(fit.settings, overrides)  # Refuses a bad option even if there is nothing to refit.
    bad = loo.unreliable(k_threshold)
    if not bad.any():
        return loo
    elpd = held_out_density(fit, leave_one_out(np.flatnonzero(bad), loo.counts), overrides)[bad]
    penalty = scores.log_predictive_density(fit.prediction())[bad] * loo.counts[bad] - elpd
    pointwise, diagnostics = loo.pointwise.copy(), loo.diagnostics.copy()
    pointwise.loc[bad, ["elpd_loo", "p_loo", "looic"]] = np.column_stack([elpd, penalty, -2 * elpd])
    # The importance sampler's errors say nothing about a refit.
    pointwise.loc[bad, ["mcse_elpd_loo", "pareto_k"]] = np.nan, 0.0
    diagnostics.loc[bad, ["n_eff", "pareto_k"]] = np.nan, 0.0
    return replace(loo, pointwise=pointwise, diagnostics=diagnostics)
