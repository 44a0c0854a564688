"""Cross-validating a search for terms: each fold has a refit of the reference model, and a search of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.arguments import whole_number
from stanreg.core.bars import progress_bar
from stanreg.core.draws import Draws
from stanreg.core.errors import choose
from stanreg.inference.refits import Refit, scores_of_refits
from stanreg.posterior.counts import observation_counts
from stanreg.posterior.criteria.folds import Fold, make_folds, sets_by_group
from stanreg.posterior.criteria.scores import log_predictive_density, require_posterior
from stanreg.posterior.prediction import Prediction, generator
from stanreg.posterior.selection.candidates import Candidates
from stanreg.posterior.selection.coefficients import Coefficients
from stanreg.posterior.selection.performance import Performance
from stanreg.posterior.selection.reference import SCORING_TOLERANCE, Reference, thinned
from stanreg.posterior.selection.search import forward_search
from stanreg.posterior.selection.support import check_projectable
from stanreg.posterior.state import FitState

DEFAULT_K = 5
#: By default the search stops at this size, and goes twice as far for as long as that is too small.
_FIRST_LIMIT = 20
#: The search projects the mean prediction of this many draws.
_SEARCH_DRAWS = 400


@dataclass(frozen=True)
class Search:
    """What `varsel` found."""

    candidates: Candidates
    #: The terms in their order of entry: on all rows, and without each fold.
    ranking: list[str]
    fold_rankings: list[list[str]]
    performance: Performance
    #: Each fold had its own search.
    validated: bool


def _folds(whole: Prediction, K: Any, group: Any, seed: Any) -> tuple[list[Fold], np.ndarray | None]:
    """The folds, and each row's group if they keep groups whole."""
    rng = generator(seed or 0)
    if group is not None:
        sets = sets_by_group(whole, group)
        K = min(DEFAULT_K, len(sets.table)) if K is None else K
        return make_folds(whole, K, "grouped", group, rng)[0], sets.codes
    K = DEFAULT_K if K is None else K
    response = whole.responses[0]
    if hasattr(response.family, "levels") and not response.family.vector_valued:
        # So that no refit lacks a rare category.
        return make_folds(whole, K, "stratified", response.y, rng)[0], None
    return make_folds(whole, K, "random", None, rng)[0], None


def _shares_left(whole: Prediction, fold: Fold) -> np.ndarray:
    """How much of each row a refit keeps: all or nothing, outside a table of counts."""
    counts = observation_counts(whole)
    shares = np.ones(len(whole.frame))
    shares[fold.observations] -= fold.removed / (
        1 if counts is None else np.maximum(counts[fold.observations], 1)
    )
    return shares


def _refitted_draws(
    fit: FitState, folds: Sequence[Fold], count: int, settings: dict[str, Any]
) -> list[Draws]:
    """At most `count` draws from the refit without each fold."""
    public = (name for parameter in fit.model.parameters for name in parameter.names)
    names = [name for name in dict.fromkeys([*public, *fit.model.constants]) if name]

    def kept(refit: Refit) -> np.ndarray:
        return thinned(refit.draws, count).take(names)

    return [Draws(pd.Index(names), values) for values in scores_of_refits(fit, folds, settings, kept)]


def _held_out_densities(
    whole: Prediction, fold: Fold, reference: Reference, ranking: list[str], ndraws: int
) -> np.ndarray:
    """The rows of `Performance.pointwise`. All come from the same draws, so their differences are precise."""
    draws = thinned(reference.draws, ndraws)
    submodels = [ranking[:size] for size in range(len(ranking) + 1)]
    submodels.append(reference.coefficients.terms.tolist())
    projections = reference.project(submodels, draws, SCORING_TOLERANCE)
    held_out = Prediction(whole.model, projections, whole.frame.iloc[fold.observations])
    by_submodel = np.arange(len(projections)).reshape(len(submodels), len(draws))
    return np.array([log_predictive_density(held_out.with_draws(positions)) for positions in by_submodel])


def _performance(
    folds: Sequence[Fold], densities: list[np.ndarray], groups: np.ndarray | None
) -> Performance:
    pointwise = np.hstack(densities)
    counts = np.concatenate([fold.scored for fold in folds])
    if groups is None:
        return Performance(pointwise, counts)
    # The rows of a group are not independent, so the standard errors count groups.
    rows = np.concatenate([fold.observations for fold in folds])
    totals = pd.DataFrame((pointwise * counts).T).groupby(groups[rows]).sum().to_numpy()
    return Performance(totals.T, np.ones(len(totals)))


def varsel(
    fit: FitState, hold: Any, nterms_max: Any, K: Any, group: Any, validate_search: bool, ndraws_pred: Any,
    settings: dict[str, Any],
) -> Search:  # fmt: skip
    """The ranking of a fit's terms, and the cross-validated score of each size."""
    require_posterior(fit.model)
    fit.require_unadjusted("varsel()")
    check_projectable(fit.model)
    choose("validate_search", validate_search, (True, False))
    ndraws = whole_number("ndraws_pred", ndraws_pred, 1, 10**6)
    limit = _FIRST_LIMIT if nterms_max is None else whole_number("nterms_max", nterms_max, 1, 10**6)
    response = fit.model.responses[0]
    candidates = Candidates.of(response, hold)
    coefficients = Coefficients(response, candidates)
    whole = fit.prediction()
    folds, groups = _folds(whole, K, group, settings.get("seed"))
    refitted = _refitted_draws(fit, folds, max(ndraws, _SEARCH_DRAWS), settings)
    on_all_rows = Reference(
        response, coefficients, thinned(fit.draws, _SEARCH_DRAWS), np.ones(len(whole.frame))
    )

    while True:
        limit = min(limit, len(candidates))
        ranking = forward_search(on_all_rows, candidates, limit)
        fold_rankings = []
        densities = []
        pairs: Any = list(zip(folds, refitted, strict=True))
        for fold, draws in (
            pairs if settings.get("silent", fit.settings.silent) else progress_bar("Searching", pairs)
        ):
            reference = Reference(response, coefficients, draws, _shares_left(whole, fold))
            fold_rankings.append(forward_search(reference, candidates, limit) if validate_search else ranking)
            densities.append(_held_out_densities(whole, fold, reference, fold_rankings[-1], ndraws))
        performance = _performance(folds, densities, groups)
        size = performance.suggested_size()
        # Near the limit, a larger submodel may yet do better.
        has_levelled_off = size is not None and size <= 0.75 * limit
        if has_levelled_off or nterms_max is not None or limit == len(candidates):
            return Search(candidates, ranking, fold_rankings, performance, validate_search)
        limit *= 2
