"""Leaving out an observation that has group-level effects to itself, as each study of a meta-analysis has.

Without the observation, such an effect would revert to its prior, which is too far for importance weights to go.
So the weights come from the likelihood with that effect integrated out (Vehtari et al. 2016), and predictions of the
observation draw the effect afresh.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stanreg.core.draws import Draws
from stanreg.posterior.counts import observation_counts, single_log_likelihood
from stanreg.posterior.criteria import psis
from stanreg.posterior.criteria.effect_integral import NewLevels
from stanreg.posterior.criteria.new_groups import clusters_of, joint_log_lik, new_levels
from stanreg.posterior.prediction import Prediction
from stanreg.terms.group import Group

#: The same fit should always get the same score.
_SEED = 0


def _may_have_own_effects(prediction: Prediction) -> bool:
    """Whether these are the fitted rows, with all their effects, and each bears on no other's likelihood."""
    model = prediction.model
    if not prediction.request.original or prediction.request.re_terms is not None:
        return False
    if len(model.responses) > 1 and any(response.latent for response in model.responses):
        return False
    return bool(model.terms_of(Group)) and not any(term.serial for term in model.terms)


def _numbered(mask: np.ndarray) -> np.ndarray:
    """A set for each observation that the mask picks, and -1 for the others."""
    return np.where(mask, np.cumsum(mask) - 1, -1)


def _with_own_effects(prediction: Prediction) -> np.ndarray:
    """A mask of the observations that are alone in a level. A row that stands for several observations is not."""
    counts = observation_counts(prediction)
    single = np.ones(len(prediction.unit_index), bool) if counts is None else counts == 1
    alone = np.zeros(len(single), bool)
    for new in new_levels(prediction, prediction.frame[:0], _numbered(single)):
        alone[single] |= new.places >= 0
    return alone


def _pareto_k(prediction: Prediction, chosen: np.ndarray) -> np.ndarray:
    """That of each observation under plain leaving out; NaN unless it is chosen and complete."""

    def shape(log_lik: np.ndarray) -> np.ndarray:
        return psis.leave_one_out_weights(log_lik, prediction.draws.chains)[1][:, None]

    return single_log_likelihood(prediction.with_observations(chosen)).reduce(shape, 1)[:, 0]


def _redrawn(draws: Draws, blocks: Sequence[NewLevels]) -> Draws:
    """A copy in which these levels' effects come from their fitted distribution."""
    rng = np.random.default_rng(_SEED)
    values = draws.at(np.arange(len(draws.names)))
    for new in blocks:
        block = new.block
        roots = block.covariance_roots(draws)
        rows = np.array([draws.locate(block.names_of(column)) for column in range(new.width)])
        for level in new.levels:
            noise = rng.standard_normal((new.width, len(draws)))
            if block.tails:
                # The blocks of one factor share each level's scale.
                noise *= block.tails.sample(draws, np.random.default_rng([_SEED, block.tails.id, level]))
            values[rows[:, level]] = np.einsum("dij,jd->id", roots[block.grouping.stratum[level]], noise)
    return replace(draws, values=values, chosen=None)


def own_effects_integrated(prediction: Prediction) -> Prediction:
    """The prediction from which to leave observations out. It is the same one unless own effects raise Pareto k."""
    if prediction.integrated is not None or not _may_have_own_effects(prediction):
        return prediction
    alone = _with_own_effects(prediction) & prediction.wanted
    if not alone.any():
        return prediction
    draws = prediction.draws
    k = _pareto_k(prediction, alone)
    if not (k > psis.pareto_k_limit(len(draws))).any():
        return prediction
    # A low k is no proof where its like have high ones, so all of them are integrated.
    sets = _numbered(~np.isnan(k))
    no_rows = prediction.frame[:0]
    clusters = clusters_of(prediction, no_rows, sets, seen=True)
    if clusters is None:
        return prediction
    log_lik = joint_log_lik(prediction.under, draws, no_rows, sets, _SEED, seen=True)
    return prediction.under(_redrawn(draws, clusters.blocks)).with_integrated(sets, log_lik)
