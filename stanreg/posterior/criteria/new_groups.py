"""The joint likelihood of a set of observations, with the effects that only that set informs integrated out.

A refit draws a held-out group's effects from their prior. Many observations pin those effects down, so few such
draws come near them, and the mean likelihood is noisy and, on the log scale, too low. A fit that has seen the group
has the opposite trouble: its effects suit the group so well that no weights can make the draws forget it. Both are
mended by taking the integral within each draw.

The effects of `mm()`, of `gr(cov=)` and of levels that several sets share keep their draws, which is valid too.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd

from stanreg.core.bars import progress_bar
from stanreg.core.draws import Draws
from stanreg.model.checked import CheckedModel
from stanreg.posterior.criteria.effect_integral import Clusters, Integral, NewLevels, summing
from stanreg.posterior.population import rules
from stanreg.posterior.population.integral import scale_nodes
from stanreg.posterior.population.loadings import Scale
from stanreg.posterior.prediction import Prediction
from stanreg.posterior.quantities import log_likelihood
from stanreg.terms.autocorrelation import Autocorrelation
from stanreg.terms.group import Group
from stanreg.terms.group_block import GroupBlock

#: The nodes of quadrature for each effect, where one or two are integrated together. More are sampled.
_NODES = {1: 9, 2: 5}
#: The importance samples within a draw: for a mean over the draws, and for the weights that leave a set out.
_SAMPLES = 4
_SAMPLES_TO_LEAVE_OUT = 16
#: The cost grows with the cube of the effects that are integrated together. Past this, the finest factor is left out.
_MOST_EFFECTS = 80
#: The numbers in the arrays of one batch of draws.
_BATCH_CELLS = 4_000_000


def _separable(block: GroupBlock, prediction: Prediction) -> bool:
    """Whether each level's effects are independent of the other levels', and reach only the responses asked for."""
    grouping = block.grouping
    if len(grouping.members) > 1 or grouping.root is not None:
        return False
    asked = {response.name for response in prediction.responses}
    if any(coefficient.scope.resp not in asked for coefficient in block.coefficients):
        return False
    # Through a series, an effect reaches the later rows too.
    inseparable = [term.series.codes(prediction.frame) for term in prediction.model.terms_of(Autocorrelation)]
    codes = pd.Series(grouping.codes(prediction.frame)[0])
    return all(codes.groupby(rows).nunique().max() == 1 for rows in [prediction.units, *inseparable])


def new_levels(prediction: Prediction, fitted: pd.DataFrame, sets: np.ndarray) -> list[NewLevels]:
    """For each block that allows it, the levels that just one set has and the rows `fitted` lack.

    `sets` numbers the set of each observation from 0. The levels of observations with -1 are not new.
    """
    first_rows = np.unique(prediction.units, return_index=True)[1]
    result = []
    for block in dict.fromkeys(term.block for term in prediction.model.terms_of(Group)):
        codes = block.grouping.codes(prediction.frame)[0][first_rows]
        set_counts = pd.Series(sets).groupby(codes).nunique()
        levels = np.setdiff1d(set_counts.index[set_counts == 1], codes[sets < 0])
        if len(fitted):
            levels = np.setdiff1d(levels, block.grouping.codes(fitted))
        if len(levels) and _separable(block, prediction):
            result.append(NewLevels(block, levels, pd.Index(levels).get_indexer(codes[sets >= 0])))
    return result


def _has_one_scale_each(new: NewLevels, blocks: Sequence[NewLevels], model: CheckedModel) -> bool:
    """Whether a block under Student's t has one level in a cluster, and every block that shares its scale is there."""
    kin = {term.block for term in model.terms_of(Group) if term.block.tails is new.block.tails}
    present = new.places >= 0
    levels = pd.Series(new.places[present]).groupby(Clusters(blocks).of_observation[present])
    return levels.nunique().max() == 1 and kin <= {other.block for other in blocks}


def clusters_of(
    prediction: Prediction, fitted: pd.DataFrame, sets: np.ndarray, seen: bool
) -> Clusters | None:
    """The effects that `joint_log_lik` integrates: of as many blocks as can be afforded, the coarsest first."""
    blocks = sorted(new_levels(prediction, fitted, sets), key=lambda new: len(new.levels))
    while blocks and Clusters(blocks).sizes.max() > _MOST_EFFECTS:
        blocks.pop()
    if seen:
        # The draws do not hold the scales of Student's t, so these must be integrated with the effects.
        model = prediction.model
        blocks = [new for new in blocks if not new.block.tails or _has_one_scale_each(new, blocks, model)]
    return Clusters(blocks) if blocks else None


def _is_nearly_normal(model: CheckedModel) -> bool:
    """Whether the effects' conditional posterior is smooth and has one mode, as quadrature needs."""
    families = [response.family for response in model.responses]
    concave = all(family.link in family.log_concave and not family.kinked for family in families)
    linear = not any(response.nlpars for response in model.responses)
    return concave and linear and not any("trunc" in response.additions for response in model.responses)


class _SetLikelihood:
    """The log likelihood of each set, for a batch of draws at a time."""

    def __init__(
        self,
        predict: Callable[[Draws], Prediction],
        draws: Draws,
        fitted: pd.DataFrame,
        sets: np.ndarray,
        seed: int,
        seen: bool,
    ) -> None:
        prediction = predict(draws)
        self.predict = predict
        self.seen = seen
        self.scored = sets >= 0
        self.rng = np.random.default_rng(seed)
        self.clusters = clusters = clusters_of(prediction, fitted, sets, seen)
        sets = sets[self.scored]
        self.cells = len(sets) + len(draws.names)
        self.over_rest = summing(sets, sets.max() + 1)
        if clusters is None:
            return
        integrated = clusters.of_observation >= 0
        set_of_cluster = np.empty(len(clusters.sizes), int)
        set_of_cluster[clusters.of_observation[integrated]] = sets[integrated]
        self.over_clusters = summing(set_of_cluster, sets.max() + 1)
        self.over_rest = summing(np.where(integrated, -1, sets), sets.max() + 1)
        self.cells += len(sets) * len(clusters.places) ** 2 + int(np.square(clusters.sizes).sum())
        self.tails = list(dict.fromkeys(new.block.tails for new in clusters.blocks if new.block.tails))
        size = int(clusters.sizes.max())
        self.rule = None
        if size in _NODES and _is_nearly_normal(prediction.model):
            self.rule = rules.product_rule([_NODES[size]] * size, 0, _NODES[size] ** size)

    def _log_lik(self, draws: Draws) -> np.ndarray:
        """Scored observations x draws. A draw that leaves it undefined, which Stan would reject, gives -inf."""
        log_lik = log_likelihood(self.predict(draws), sequential=True).on_observations(self.scored)
        log_lik[np.isnan(log_lik)] = -np.inf
        return log_lik

    def _scales(self, draws: Draws) -> Iterator[tuple[float, dict]]:
        """Weights, each with levels x draws of the scales of Student's t: by quadrature, or drawn from their prior."""
        if not (self.seen and self.tails):
            drawn = {
                tails: np.array([tails.sample(draws, self.rng) for _ in range(tails.levels)])
                for tails in self.tails
            }
            yield 1.0, drawn
            return
        for weight, scales in scale_nodes([Scale(tails, 0) for tails in self.tails], draws):
            shared = {
                scale.tails: np.broadcast_to(values, (scale.tails.levels, len(draws)))
                for scale, values in scales.items()
            }
            yield weight, shared

    def _log_integrals(self, integral: Integral) -> np.ndarray:
        if self.rule:
            return integral.by_quadrature(self.rule)
        if self.seen and not self.tails:
            return integral.by_sampling(_SAMPLES_TO_LEAVE_OUT, True, self.rng)
        return integral.by_sampling(_SAMPLES, False, self.rng)

    def __call__(self, draws: Draws) -> np.ndarray:
        """Sets x draws."""
        totals = self.over_rest @ self._log_lik(draws) if self.over_rest.nnz else 0
        if self.clusters is None:
            return np.asarray(totals)
        log_integrals = np.full((1, 1), -np.inf)
        for weight, scales in self._scales(draws):
            integral = Integral(self._log_lik, draws, self.clusters, scales)
            log_integrals = np.logaddexp(log_integrals, np.log(weight) + self._log_integrals(integral))
        return totals + self.over_clusters @ log_integrals


def joint_log_lik(
    predict: Callable[[Draws], Prediction],
    draws: Draws,
    fitted: pd.DataFrame,
    sets: np.ndarray,
    seed: int,
    seen: bool = False,
) -> np.ndarray:
    """Sets x draws: the log likelihood of each set of observations, given the parameters that others inform too.

    `predict` gives the rows under any draws, and `sets` numbers the set of each of their observations from 0, with
    -1 for none. `fitted` are any further rows that the draws were fitted to. `seen` says that they were fitted to
    the sets as well. A row of a series is given the earlier ones.
    """
    likelihood = _SetLikelihood(predict, draws, fitted, sets, seed, seen)
    batch_size = max(1, _BATCH_CELLS // likelihood.cells)
    totals = np.empty((sets.max() + 1, len(draws)))
    for start in progress_bar("Scoring groups", range(0, len(draws), batch_size)):
        batch = np.arange(start, min(start + batch_size, len(draws)))
        with np.errstate(invalid="ignore", over="ignore"):
            totals[:, start : start + batch_size] = likelihood(draws.subset(batch))
    return totals
