"""The likelihood of observations that share group-level effects, integrated over those effects within each draw.

Effects are standardised: `effects = root @ z`, where `z` is standard normal a priori. Newton's method finds the
Laplace approximation to their conditional posterior, and quadrature or importance sampling corrects it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from stanreg.core.draws import Draws
from stanreg.posterior.population.rules import Rule
from stanreg.terms.group_block import GroupBlock
from stanreg.terms.group_tails import Tails

#: The step of the finite differences, in prior standard deviations.
_STEP = 1e-3
#: Newton's method stops once a step would gain fewer nats than this.
_NEGLIGIBLE_GAIN = 0.02
_MOST_ITERATIONS = 25
_MOST_HALVINGS = 8
#: The proposal is a t distribution, whose tails bound the weights.
_PROPOSAL_DF = 10
_LOG_TWO_PI = np.log(2 * np.pi)


@dataclass(frozen=True)
class NewLevels:
    """The levels of one block whose effects are to be integrated."""

    block: GroupBlock
    levels: np.ndarray
    #: For each observation, its level's place in `levels`; -1 if it has none of them.
    places: np.ndarray

    @property
    def width(self) -> int:
        return len(self.block.coefficients)


def summing(owners: np.ndarray, count: int) -> Any:
    """The sparse matrix that adds up the rows of each of `count` owners. A row whose owner is -1 is left out."""
    from scipy import sparse

    rows = np.flatnonzero(owners >= 0)
    return sparse.csr_array((np.ones(len(rows)), (owners[rows], rows)), (count, len(owners)))


def _effect_places(blocks: Sequence[NewLevels]) -> np.ndarray:
    """Coefficients x observations: where in `z` each observation finds each of its effects; -1 for none."""
    places = []
    start = 0
    for new in blocks:
        for _ in range(new.width):
            places.append(np.where(new.places < 0, -1, start + new.places))
            start += len(new.levels)
    return np.array(places)


class Clusters:
    """The connected parts of the graph that joins each observation to its effects. Each has an integral of its own."""

    def __init__(self, blocks: Sequence[NewLevels]) -> None:
        from scipy import sparse
        from scipy.sparse.csgraph import connected_components

        self.blocks = blocks
        self.places = places = _effect_places(blocks)
        count = places.shape[1]
        coefficients, observations = np.nonzero(places >= 0)
        edges = (observations, count + places[coefficients, observations])
        nodes = count + places.max() + 1
        graph = sparse.coo_array((np.ones(len(observations)), edges), (nodes, nodes))
        labels = connected_components(graph, directed=False)[1][count:]
        #: The cluster of each effect, and each cluster's number of effects.
        _, self.of_effect, self.sizes = np.unique(labels, return_inverse=True, return_counts=True)
        some_effect = places.max(axis=0)
        #: The cluster of each observation; -1 if it has none of the effects.
        self.of_observation = np.where(some_effect < 0, -1, self.of_effect[some_effect])
        self.over_observations = summing(self.of_observation, len(self.sizes))
        self.over_effects = summing(self.of_effect, len(self.sizes))

        in_order = np.argsort(self.of_effect, kind="stable")
        starts = np.cumsum(self.sizes) - self.sizes
        #: Each effect's position within its cluster.
        self.within = np.argsort(in_order) - starts[self.of_effect]
        #: Clusters of one size are solved together. For each size: their numbers, and their effects as clusters x size.
        self.members = [np.flatnonzero(self.sizes == size) for size in np.unique(self.sizes)]
        self.effects = [
            in_order[starts[numbers, None] + np.arange(self.sizes[numbers[0]])] for numbers in self.members
        ]
        self.into_gradient = summing(places.ravel(), len(self.of_effect))
        self.into_hessians = [self._into_hessian(numbers) for numbers in self.members]

    def _into_hessian(self, numbers: np.ndarray) -> Any:
        """The matrix that sums coefficients x coefficients x observations into these clusters x size x size."""
        size = self.sizes[numbers[0]]
        within = self.within[self.places]
        present = (self.places >= 0) & np.isin(self.of_observation, numbers)
        cells = (np.searchsorted(numbers, self.of_observation) * size + within[:, None]) * size + within
        return summing(np.where(present[:, None] & present, cells, -1).ravel(), len(numbers) * size**2)


@dataclass(frozen=True)
class Laplace:
    """A normal approximation to the conditional posterior of `z`."""

    clusters: Clusters
    mode: np.ndarray
    #: For each size of cluster, the axes of the covariance as clusters x draws x effects x axes, and their lengths.
    axes: list[np.ndarray]
    lengths: list[np.ndarray]

    def point(self, noise: np.ndarray) -> np.ndarray:
        """The `z` that lies so many lengths along each axis from the mode."""
        z = self.mode.copy()
        for effects, axes, lengths in zip(self.clusters.effects, self.axes, self.lengths, strict=True):
            z[effects] += np.einsum("cdij,cjd->cid", axes, lengths * noise[effects])
        return z

    def noise(self, z: np.ndarray) -> np.ndarray:
        """The inverse of `point`."""
        noise = z - self.mode
        for effects, axes, lengths in zip(self.clusters.effects, self.axes, self.lengths, strict=True):
            noise[effects] = np.einsum("cdij,cid->cjd", axes, noise[effects]) / lengths
        return noise

    def log_volumes(self) -> np.ndarray:
        """Clusters x draws: the log Jacobian of `point`."""
        volumes = np.empty((len(self.clusters.sizes), self.mode.shape[1]))
        for numbers, lengths in zip(self.clusters.members, self.lengths, strict=True):
            volumes[numbers] = np.log(lengths).sum(axis=1)
        return volumes


class Integral:
    """The integral over the effects, for one batch of draws. Arrays of `z` are effects x draws."""

    def __init__(
        self,
        log_lik_of: Callable[[Draws], np.ndarray],
        draws: Draws,
        clusters: Clusters,
        scales: Mapping[Tails, np.ndarray],
    ) -> None:
        """`log_lik_of` gives observations x draws. `scales`, as levels x draws, make effects follow Student's t."""
        self.log_lik_of = log_lik_of
        self.clusters = clusters
        #: A copy of the draws, whose effects are overwritten.
        self.draws = replace(draws, values=draws.at(np.arange(len(draws.names))), chosen=None)
        #: For each block: its effects' rows in the draws, and levels x draws x coefficients x coefficients.
        self.rows = []
        self.roots = []
        drawn = []
        for new in clusters.blocks:
            block = new.block
            rows = np.array([draws.locate(block.names_of(column))[new.levels] for column in range(new.width)])
            by_stratum = np.array(block.covariance_roots(draws))
            strata = block.grouping.stratum[new.levels]
            scale = scales[block.tails][new.levels] if block.tails else np.ones((1, 1))
            self.rows.append(rows)
            self.roots.append(by_stratum[strata] * scale[..., None, None])
            inverse = np.linalg.pinv(by_stratum)[strata]
            drawn.extend(np.einsum("ldij,jld->ild", inverse, self.draws.values[rows]) / scale)
        #: The `z` of the draws' own effects.
        self.drawn = np.concatenate(drawn)

    def log_lik(self, z: np.ndarray) -> np.ndarray:
        """Observations x draws, under these standardised effects."""
        start = 0
        for root, rows in zip(self.roots, self.rows, strict=True):
            standardised = z[start : start + rows.size].reshape(*rows.shape, -1)
            self.draws.values[rows] = np.einsum("ldij,jld->ild", root, standardised)
            start += rows.size
        return self.log_lik_of(self.draws)

    def _log_posteriors(self, z: np.ndarray, log_lik: np.ndarray) -> np.ndarray:
        """Clusters x draws: the log likelihood plus the log prior density of `z`."""
        clusters = self.clusters
        log_prior = -0.5 * (clusters.over_effects @ np.square(z) + clusters.sizes[:, None] * _LOG_TWO_PI)
        return clusters.over_observations @ log_lik + log_prior

    def _derivatives(self, z: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each observation's gradient and Hessian in its own effects, with the draws as the second of two axes.

        An observation has one level of each block, so one evaluation moves a coefficient of all levels at once.
        """
        count = len(self.clusters.places)
        shifts = np.zeros((count, len(z), 1))
        for shift, places in zip(shifts, self.clusters.places, strict=True):
            shift[places[places >= 0]] = _STEP
        above = np.array([self.log_lik(z + shift) for shift in shifts])
        below = np.array([self.log_lik(z - shift) for shift in shifts])
        hessian = np.empty((count, count, *centre.shape))
        for j in range(count):
            hessian[j, j] = above[j] + below[j] - 2 * centre
        for j, k in combinations(range(count), 2):
            hessian[j, k] = self.log_lik(z + shifts[j] + shifts[k]) - above[j] - above[k] + centre
            hessian[k, j] = hessian[j, k]
        gradient = (above - below).reshape(-1, z.shape[1]) / (2 * _STEP)
        return _finite_or_zero(gradient), _finite_or_zero(hessian.reshape(-1, z.shape[1]) / _STEP**2)

    def _newton(self, z: np.ndarray, log_lik: np.ndarray) -> tuple[Laplace, np.ndarray]:
        """The approximation after one step of Newton's method, and what each cluster should gain by the step."""
        clusters = self.clusters
        gradients, hessians = self._derivatives(z, log_lik)
        gradient = clusters.into_gradient @ gradients - z
        step = np.empty(z.shape)
        all_axes = []
        all_lengths = []
        for effects, into_hessian in zip(clusters.effects, clusters.into_hessians, strict=True):
            hessian = (into_hessian @ hessians).reshape(*effects.shape, effects.shape[1], -1)
            curvatures, axes = _eigen(-np.moveaxis(hessian, -1, 1))
            # Where the likelihood is not concave, the prior's curvature serves alone.
            variances = 1 / (1 + np.moveaxis(curvatures, 1, -1).clip(0))
            along_axes = np.einsum("cdij,cid->cjd", axes, gradient[effects])
            step[effects] = np.einsum("cdij,cjd->cid", axes, variances * along_axes)
            all_axes.append(axes)
            all_lengths.append(np.sqrt(variances))
        gains = 0.5 * (clusters.over_effects @ (step * gradient))
        return Laplace(clusters, z + step, all_axes, all_lengths), gains

    def laplace(self, z: np.ndarray) -> Laplace:
        """The approximation at the mode, which is sought from this start."""
        of_effect = self.clusters.of_effect
        log_lik = self.log_lik(z)
        heights = self._log_posteriors(z, log_lik)
        stuck = np.zeros(heights.shape, bool)
        for _ in range(_MOST_ITERATIONS):
            laplace, gains = self._newton(z, log_lik)
            far = gains > _NEGLIGIBLE_GAIN
            moving = ~stuck
            if not (far & moving).any():
                break
            step = laplace.mode - z
            for _ in range(_MOST_HALVINGS):
                trial = z + step * moving[of_effect]
                trial_log_lik = self.log_lik(trial)
                trial_heights = self._log_posteriors(trial, trial_log_lik)
                improved = moving & (trial_heights > heights)
                z = np.where(improved[of_effect], trial, z)
                log_lik = np.where(improved[self.clusters.of_observation], trial_log_lik, log_lik)
                heights = np.where(improved, trial_heights, heights)
                moving &= far & ~improved
                if not moving.any():
                    break
                step /= 2
            stuck |= moving
        return replace(laplace, mode=np.where(far[of_effect], z, laplace.mode))

    def _log_sum(self, laplace: Laplace, weighted: Iterator[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        """Clusters x draws: the log integral, from values of the noise that come with the logs of their weights."""
        total = np.full((1, 1), -np.inf)
        for noise, log_weight in weighted:
            z = laplace.point(noise)
            total = np.logaddexp(total, self._log_posteriors(z, self.log_lik(z)) + log_weight)
        return total + laplace.log_volumes()

    def by_quadrature(self, rule: Rule) -> np.ndarray:
        """Clusters x draws of log integrals, by adaptive quadrature. The rule has a variable for each effect."""

        def nodes() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for node, weight in zip(rule.nodes, rule.weights, strict=True):
                noise = node[self.clusters.within, None]
                log_density = -0.5 * (self.clusters.over_effects @ (np.square(noise) + _LOG_TWO_PI))
                yield noise, np.log(weight) - log_density

        return self._log_sum(self.laplace(self.drawn), nodes())

    def by_sampling(self, samples: int, with_drawn: bool, rng: np.random.Generator) -> np.ndarray:
        """Clusters x draws of log integrals, by importance sampling, which is unbiased for the integral.

        Leaving out needs its reciprocal. That is unbiased if one of the samples comes from the effects' posterior,
        which `with_drawn` takes the draws' own to do.
        """
        clusters = self.clusters
        laplace = self.laplace(np.zeros(self.drawn.shape))

        def proposals() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for sample in range(samples):
                if with_drawn and sample == 0:
                    noise = laplace.noise(self.drawn)
                else:
                    precisions = rng.chisquare(_PROPOSAL_DF, (len(clusters.sizes), len(self.draws)))
                    noise = rng.standard_normal(self.drawn.shape)
                    noise *= np.sqrt(_PROPOSAL_DF / precisions)[clusters.of_effect]
                squares = clusters.over_effects @ np.square(noise)
                yield noise, -np.log(samples) - _log_t_density(squares, clusters.sizes[:, None])

        return self._log_sum(laplace, proposals())


def _finite_or_zero(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, 0)


def _eigen(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`numpy.linalg.eigh`, without a call of LAPACK for each of millions of single numbers."""
    if matrices.shape[-1] == 1:
        return matrices[..., 0], np.ones(matrices.shape)
    return np.linalg.eigh(matrices)


def _log_t_density(squares: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """That of the proposal's standard multivariate t, at these squared distances in so many dimensions."""
    from scipy.special import gammaln

    power = (_PROPOSAL_DF + sizes) / 2
    constant = gammaln(power) - gammaln(_PROPOSAL_DF / 2) - sizes / 2 * np.log(_PROPOSAL_DF * np.pi)
    return constant - power * np.log1p(squares / _PROPOSAL_DF)
