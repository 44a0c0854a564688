"""The joint predictive density of held-out observations, with the effects of their new groups integrated out.

A refit draws a held-out group's effects from their prior. Many observations pin those effects down, so few such
draws come near them, and the mean likelihood is noisy and, on the log scale, too low. Here the integral is taken
within each draw, by importance sampling from a Laplace approximation to the effects' conditional posterior.

Effects are standardised: `effects = root @ z`, where `z` is standard normal a priori. Those of `mm()`, of
`gr(cov=)` and of levels that several held-out sets share keep the refit's draws, which is unbiased too.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from stanreg.core.draws import Draws
from stanreg.posterior.prediction import Prediction
from stanreg.posterior.quantities import log_likelihood
from stanreg.terms.group import Group
from stanreg.terms.group_block import GroupBlock

#: The step of the finite differences, in prior standard deviations.
_STEP = 1e-3
#: Newton's method stops once a step would gain fewer nats than this. Its errors cost precision, and add no bias.
_NEGLIGIBLE_GAIN = 0.02
_MOST_ITERATIONS = 25
_MOST_HALVINGS = 8
#: The proposal is a t distribution, whose tails bound the weights.
_PROPOSAL_DF = 10
_SAMPLES_PER_DRAW = 4
#: The cost grows with the cube of the effects that are integrated together. Past this, the finest factor is left out.
_MOST_EFFECTS = 80
#: The numbers in the arrays of one batch of draws.
_BATCH_CELLS = 4_000_000


@dataclass(frozen=True)
class _NewLevels:
    """The levels of one block of effects that a refit has no rows of."""

    block: GroupBlock
    levels: np.ndarray
    #: For each observation, its level's place in `levels`; -1 if it has none of them.
    places: np.ndarray

    @property
    def width(self) -> int:
        return len(self.block.coefficients)


@dataclass(frozen=True)
class _Cluster:
    """Observations that are joined by the new effects that they share."""

    observations: np.ndarray
    #: The places of those effects in `z`.
    effects: np.ndarray


def _new_levels(held_out: Prediction, fitted: pd.DataFrame, sets: np.ndarray) -> list[_NewLevels]:
    """For each block with independent levels, those that just one held-out set has."""
    units = held_out.units.astype(int)
    first_rows = np.unique(units, return_index=True)[1]
    result = []
    for block in dict.fromkeys(term.block for term in held_out.model.terms_of(Group)):
        grouping = block.grouping
        if len(grouping.members) > 1 or grouping.root is not None:
            continue
        by_row = grouping.codes(held_out.frame)[0]
        codes = by_row[first_rows]
        if (codes[units] != by_row).any():
            continue
        set_counts = pd.Series(sets).groupby(codes).nunique()
        levels = np.setdiff1d(set_counts.index[set_counts == 1], grouping.codes(fitted))
        if len(levels):
            result.append(_NewLevels(block, levels, pd.Index(levels).get_indexer(codes)))
    return result


def _effect_places(blocks: Sequence[_NewLevels]) -> np.ndarray:
    """Coefficients x observations: where in `z` each observation finds each of its effects; -1 for none."""
    places = []
    start = 0
    for new in blocks:
        for _ in range(new.width):
            places.append(np.where(new.places < 0, -1, start + new.places))
            start += len(new.levels)
    return np.array(places)


def _clusters(places: np.ndarray) -> list[_Cluster]:
    """The connected parts of the graph that joins each observation to its effects."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    count = places.shape[1]
    coefficients, observations = np.nonzero(places >= 0)
    edges = (observations, count + places[coefficients, observations])
    nodes = count + places.max() + 1
    graph = sparse.coo_array((np.ones(len(observations)), edges), (nodes, nodes))
    labels = connected_components(graph, directed=False)[1]
    members = pd.Series(labels).groupby(labels).indices.values()
    clusters = [_Cluster(nodes[nodes < count], nodes[nodes >= count] - count) for nodes in members]
    return [cluster for cluster in clusters if len(cluster.effects)]


class _Integral:
    """The integral over the new effects, for one batch of draws. Arrays of `z` are effects x draws."""

    def __init__(
        self,
        predict: Callable[[Draws], Prediction],
        draws: Draws,
        blocks: Sequence[_NewLevels],
        clusters: Sequence[_Cluster],
        rng: np.random.Generator,
    ) -> None:
        self.predict = predict
        self.blocks = blocks
        self.clusters = clusters
        self.rng = rng
        self.places = _effect_places(blocks)
        #: A copy of the draws, whose new effects are overwritten.
        self.draws = replace(draws, values=draws.take(list(draws.names)), chosen=None)
        self.roots = self._roots()
        self.rows = [
            [self.draws.locate(new.block.names_of(column))[new.levels] for column in range(new.width)]
            for new in blocks
        ]

    def _roots(self) -> list[np.ndarray]:
        """For each block, levels x draws x coefficients x coefficients. A t level's scale comes from its prior."""
        scales: dict[tuple[int, int], np.ndarray] = {}
        roots = []
        for new in self.blocks:
            root = np.array(new.block.covariance_roots(self.draws))[new.block.grouping.stratum[new.levels]]
            if tails := new.block.tails:
                for place, level in enumerate(new.levels):
                    scale = scales.setdefault((tails.id, level), tails.sample(self.draws, self.rng))
                    root[place] *= scale[:, None, None]
            roots.append(root)
        return roots

    def log_lik(self, z: np.ndarray) -> np.ndarray:
        """Observations x draws, under these standardised effects."""
        start = 0
        for new, root, rows in zip(self.blocks, self.roots, self.rows, strict=True):
            size = new.width * len(new.levels)
            standardised = z[start : start + size].reshape(new.width, len(new.levels), -1)
            self.draws.values[np.array(rows)] = np.einsum("ldij,jld->ild", root, standardised)
            start += size
        return _defined_log_lik(self.predict(self.draws))

    def _log_posteriors(self, z: np.ndarray, log_lik: np.ndarray) -> np.ndarray:
        """Clusters x draws: the log likelihood plus the log prior density of `z`."""
        log_prior = -0.5 * (np.square(z) + np.log(2 * np.pi))
        return np.array(
            [
                log_lik[each.observations].sum(axis=0) + log_prior[each.effects].sum(axis=0)
                for each in self.clusters
            ]
        )

    def _derivatives(self, z: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each observation's gradient and Hessian in its own effects, with the coefficients as leading axes.

        An observation has one level of each block, so one evaluation moves a coefficient of all levels at once.
        """
        count = len(self.places)
        shifts = np.zeros((count, len(z), 1))
        for shift, places in zip(shifts, self.places, strict=True):
            shift[places[places >= 0]] = _STEP
        above = np.array([self.log_lik(z + shift) for shift in shifts])
        below = np.array([self.log_lik(z - shift) for shift in shifts])
        hessian = np.empty((count, count, *centre.shape))
        hessian[range(count), range(count)] = above + below - 2 * centre
        for j, k in combinations(range(count), 2):
            hessian[j, k] = self.log_lik(z + shifts[j] + shifts[k]) - above[j] - above[k] + centre
            hessian[k, j] = hessian[j, k]
        gradient = (above - below) / (2 * _STEP)
        return _finite_or_zero(gradient), _finite_or_zero(hessian / _STEP**2)

    def _newton(self, z: np.ndarray, log_lik: np.ndarray) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
        """Newton's step; each cluster's root of the covariance, as draws x effects x effects; and the step's gains."""
        gradients, hessians = self._derivatives(z, log_lik)
        step = np.zeros(z.shape)
        roots = []
        gains = []
        for cluster in self.clusters:
            size = len(cluster.effects)
            places = self.places[:, cluster.observations]
            # The derivatives for effects that an observation lacks go to a spare last place.
            local = np.where(places < 0, size, np.searchsorted(cluster.effects, places))
            gradient = np.zeros((size + 1, z.shape[1]))
            hessian = np.zeros((size + 1, size + 1, z.shape[1]))
            np.add.at(gradient, local, gradients[:, cluster.observations])
            np.add.at(hessian, (local[:, None], local[None]), hessians[:, :, cluster.observations])
            curvatures, axes = np.linalg.eigh(-np.moveaxis(hessian[:size, :size], -1, 0))
            # Where the likelihood is not concave, the prior's curvature serves alone.
            root = axes / np.sqrt(1 + curvatures.clip(0))[:, None]
            whitened = np.einsum("dij,id->dj", root, gradient[:size] - z[cluster.effects])
            step[cluster.effects] = np.einsum("dij,dj->id", root, whitened)
            roots.append(root)
            gains.append(0.5 * np.square(whitened).sum(axis=1))
        return step, roots, np.array(gains)

    def laplace(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """The mode of `z`, and each cluster's root of the covariance there."""
        z = np.zeros((self.places.max() + 1, len(self.draws)))
        cluster_of = np.empty(len(z), int)
        for number, cluster in enumerate(self.clusters):
            cluster_of[cluster.effects] = number
        log_lik = self.log_lik(z)
        stuck = np.zeros((len(self.clusters), len(self.draws)), bool)
        for _ in range(_MOST_ITERATIONS):
            step, roots, gains = self._newton(z, log_lik)
            pending = (gains > _NEGLIGIBLE_GAIN) & ~stuck
            if not pending.any():
                break
            heights = self._log_posteriors(z, log_lik)
            for _ in range(_MOST_HALVINGS):
                trial = z + step * pending[cluster_of]
                improved = pending & (self._log_posteriors(trial, self.log_lik(trial)) > heights)
                z = np.where(improved[cluster_of], trial, z)
                pending &= ~improved
                if not pending.any():
                    break
                step /= 2
            stuck |= pending
            log_lik = self.log_lik(z)
        return z, roots

    def log_values(self) -> np.ndarray:
        """Observations x draws. The first of each cluster holds its log integral, and the others 0."""
        mode, roots = self.laplace()
        log_volumes = [np.linalg.slogdet(root)[1] for root in roots]
        log_weights = []
        for _ in range(_SAMPLES_PER_DRAW):
            z = mode.copy()
            log_proposals = []
            for cluster, root, log_volume in zip(self.clusters, roots, log_volumes, strict=True):
                noise, log_density = _standard_t(len(cluster.effects), len(self.draws), self.rng)
                z[cluster.effects] += np.einsum("dij,jd->id", root, noise)
                log_proposals.append(log_density - log_volume)
            log_lik = self.log_lik(z)
            log_weights.append(self._log_posteriors(z, log_lik) - log_proposals)
        log_integrals = special.logsumexp(log_weights, axis=0) - np.log(_SAMPLES_PER_DRAW)
        for cluster, log_integral in zip(self.clusters, log_integrals, strict=True):
            log_lik[cluster.observations] = 0
            log_lik[cluster.observations[0]] = log_integral
        return log_lik


def _finite_or_zero(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, 0)


def _defined_log_lik(prediction: Prediction) -> np.ndarray:
    """Observations x draws. A draw that leaves the likelihood undefined, which Stan would reject, gives -inf."""
    log_lik = log_likelihood(prediction).array().T
    return np.where(np.isnan(log_lik), -np.inf, log_lik)


def _standard_t(size: int, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Size x count draws of the proposal's standard multivariate t, and their log densities."""
    from scipy import stats

    law = stats.multivariate_t(np.zeros(size), df=_PROPOSAL_DF)
    values = law.rvs(count, random_state=rng).reshape(count, size)
    return values.T, np.reshape(law.logpdf(values), count)


def joint_log_lik(
    predict: Callable[[Draws], Prediction], draws: Draws, fitted: pd.DataFrame, sets: np.ndarray, seed: int
) -> np.ndarray:
    """Sets x draws: the log likelihood of each set of held-out observations, given the refit's other parameters.

    `predict` gives the held-out rows under any draws, `fitted` are the refit's rows, and `sets` numbers the set of
    each held-out observation from 0.
    """
    blocks = _new_levels(predict(draws), fitted, sets)
    blocks.sort(key=lambda new: len(new.levels))
    clusters: list[_Cluster] = []
    while blocks:
        clusters = _clusters(_effect_places(blocks))
        if max(len(cluster.effects) for cluster in clusters) <= _MOST_EFFECTS:
            break
        blocks.pop()
    coefficients = sum(new.width for new in blocks)
    cells = len(sets) * (1 + coefficients**2) + len(draws.names)
    cells += sum(len(cluster.effects) ** 2 for cluster in clusters if blocks)
    batch_size = max(1, _BATCH_CELLS // cells)

    rng = np.random.default_rng(seed)
    totals = np.zeros((sets.max() + 1, len(draws)))
    for start in range(0, len(draws), batch_size):
        batch = np.arange(start, min(start + batch_size, len(draws)))
        with np.errstate(invalid="ignore"):
            if blocks:
                log_lik = _Integral(predict, draws.subset(batch), blocks, clusters, rng).log_values()
            else:
                log_lik = _defined_log_lik(predict(draws.subset(batch)))
        np.add.at(totals[:, start : start + batch_size], sets, log_lik)
    return totals
