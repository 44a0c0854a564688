"""A normal approximation to the posterior that stays close to it in thousands of dimensions.

A full covariance matrix from n draws is off by about d^2 / 4n nats, which is hopeless for hundreds of levels. So
only a core has one. Each further effect is regressed on the core, with slopes shrunk towards those of its fellow
levels, and then on the few earlier effects and sums of effects that matter to it, such as the sum of those
with which it shares rows.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stanreg.core.errors import ArgumentError
from stanreg.posterior.density.effects import Effects

#: A block of up to so many effects always belongs to the core.
_FEW = 12
#: An effect's strongest correlations are sought among so many of the first.
_SEARCHED = 1500
#: The most parents of each kind: correlated effects, earlier columns of its unit, and means of earlier columns.
_PARENTS = 4
#: The squared t statistic that a parent must reach: one found by search, and one that the structure suggests.
_CLEAR, _LIKELY = 25, 6


def _autocorrelations(values: np.ndarray) -> np.ndarray:
    """Rows x lags, of centred rows."""
    lagged = [np.einsum("kd,kd->k", values[:, lag:], values[:, :-lag]) for lag in range(1, 16)]
    return np.transpose(lagged / np.square(values).sum(axis=1))


def _inflation(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """How much autocorrelation raises the variance of each row's correlation with a typical one of `others`."""
    return np.maximum(1 + 2 * _autocorrelations(values) @ _autocorrelations(others).mean(axis=0), 1)


def _shrunk_slopes(values: np.ndarray, core: np.ndarray) -> np.ndarray:
    """Empirical Bayes slopes of one column's levels on the whitened core."""
    count = core.shape[1]
    slopes = values @ core.T / count
    if len(values) < 8:
        return slopes
    noise = np.maximum(values.var(axis=1) - np.square(slopes).sum(axis=1), 0).mean() / (count - len(core))
    noise = noise * _inflation(core, values)
    common = slopes.mean(axis=0)
    return common + (slopes - common) * np.maximum(1 - noise / slopes.var(axis=0, ddof=1), 0)


def _links(blocks: Sequence[Effects]) -> list[Any]:
    """Effects x effects: how much of each one's rows the effects of the block before hold, and of that before it."""
    from scipy import sparse

    links = []
    for lag in range(1, min(len(blocks), 3)):
        grid = [[sparse.csr_array((one.size, other.size)) for other in blocks] for one in blocks]
        for k, (earlier, later) in enumerate(zip(blocks, blocks[lag:], strict=False)):
            if earlier.latent.design is not None and later.latent.design is not None:
                grid[k + lag][k] = (later.latent.design.T @ earlier.latent.design) * earlier.spread
        links.append(sparse.block_array(grid, format="csr"))
    return links


class Proposal:
    """Fitted to coordinates x draws, of which those of the `effects` come last."""

    def __init__(self, free: np.ndarray, effects: Sequence[Effects]) -> None:
        self.size, count = free.shape
        blocks = [one for one in effects if one.size > _FEW] if self.size > 2 * np.sqrt(count) else []
        self.core = self.size - sum(one.size for one in blocks)
        self.links = _links(blocks)
        self.mean, self.scale = free.mean(axis=1, keepdims=True), free.std(axis=1, keepdims=True)
        if 2 * self.core > count or not (self.scale > 0).all():
            raise ArgumentError(
                f"Bridge sampling of {self.core} parameters needs more than {4 * self.core} draws, in which each "
                "of them varies. Refit with a larger iter."
            )
        scaled = (free - self.mean) / self.scale
        top = scaled[: self.core]
        self.root = np.linalg.cholesky(top @ top.T / count + 1e-12 * np.eye(self.core))
        white = self._whitened(top)
        #: For each column beyond the core: its first effect, its length, and its place in its block.
        self.columns, start = [], 0
        for columns, units in (one.shape for one in blocks):
            self.columns += [(start + j * units, units, j) for j in range(columns)]
            start += columns * units
        rest = scaled[self.core :]
        slopes = (_shrunk_slopes(rest[first : first + units], white) for first, units, _ in self.columns)
        self.slopes = np.vstack([np.empty((0, self.core)), *slopes])
        self._choose_parents(rest - self.slopes @ white)

    def sharpen(self, free: np.ndarray, heights: np.ndarray) -> None:
        """Refit a proposal without effects to the posterior's log density at the draws, if that serves better.

        Moments from n draws are off by about d^2 / 4n nats however normal the posterior is. A quadratic through
        the log densities is exact for a normal one, and a tenth of the draws are held out to judge it.
        """
        from scipy.sparse.linalg import LinearOperator, lsqr

        white = self._whitened((free - self.mean) / self.scale)
        excess, terms = heights - self._density_of(white), np.vstack([np.ones(len(heights)), white])
        cut, size = 9 * len(heights) // 10, len(terms)
        excess, used = excess - excess.mean(), terms[:, :cut]

        def quadratic(flat: np.ndarray, at: np.ndarray = used) -> np.ndarray:
            return np.einsum("kd,kd->d", at, flat.reshape(size, size) @ at)

        design = LinearOperator(
            (cut, size**2), quadratic, lambda r: ((used * r) @ used.T).ravel(), dtype=float
        )
        found = lsqr(design, excess[:cut], iter_lim=30)[0].reshape(size, size)
        precision = np.eye(self.size) - 2 * found[1:, 1:]
        left = excess[cut:] - quadratic(found, terms[:, cut:])
        if left.std() < excess[cut:].std() and np.linalg.eigvalsh(precision)[0] > 0.25:
            self.mean = self.mean + self.scale * (self.root @ np.linalg.solve(precision, 2 * found[1:, :1]))
            self.root = self.root @ np.linalg.cholesky(np.linalg.inv(precision))

    def _whitened(self, top: np.ndarray) -> np.ndarray:
        from scipy.linalg import solve_triangular

        return solve_triangular(self.root, top, lower=True) if self.core else top

    def _with_sums(self, rest: np.ndarray) -> np.ndarray:
        """The effects; below them each one's running sum within its column; and then its sums by `links`."""
        running = (rest[first : first + units].cumsum(axis=0) for first, units, _ in self.columns)
        return np.vstack([rest, *running, *(link @ rest for link in self.links)])

    def _choose_parents(self, rest: np.ndarray) -> None:
        (size, count), table = rest.shape, self._with_sums(rest)
        self.parents: list[tuple[np.ndarray, np.ndarray]] = []
        self.spreads = np.empty((size, 1))
        searched = rest[:_SEARCHED] / np.linalg.norm(rest[:_SEARCHED], axis=1, keepdims=True)
        totals = [size + first + units - 1 for first, units, _ in self.columns]
        for number, (first, units, place) in enumerate(self.columns):
            inflation = _inflation(*[rest[first : first + units]] * 2)
            for k in range(first, first + units):
                if (k - first) % 256 == 0:
                    strengths = np.abs(rest[k : min(k + 256, first + units)] @ searched[: k + 256].T)
                found = np.argsort(-strengths[(k - first) % 256, :k])[:_PARENTS].tolist()
                likely = {
                    *(k - units * lag for lag in range(1, min(place, _PARENTS) + 1)),
                    *totals[:number][-_PARENTS:],
                    *([size + k - 1] if k > first else []),
                    *(row for row in range(2 * size + k, len(table), size) if table[row].any()),
                }
                parents = np.array(sorted(likely.union(found)), int)
                thresholds = np.array([_LIKELY if one in likely else _CLEAR for one in parents])
                bars = inflation[k - first] * thresholds
                rows = table[[*parents, k]]
                kept, weights, left = _pruned_regression(rows @ rows.T, bars / count)
                self.parents.append((parents[kept], weights))
                self.spreads[k] = np.sqrt(left / (count - len(kept) - 1))

    def sample(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Coordinates x draws, and their log density."""
        noise, size = rng.standard_normal((self.size, count)), len(self.spreads)
        white, table = noise[: self.core], np.zeros(((2 + len(self.links)) * size, count))
        starts = {first: slice(first, first + units) for first, units, _ in self.columns}
        for k, (parents, weights) in enumerate(self.parents):
            for number, link in enumerate(self.links if k in starts else (), 2):
                table[number * size :][starts[k]] = link[starts[k]] @ table[:size]
            table[k] = weights @ table[parents] + self.spreads[k] * noise[self.core + k]
            table[size + k] = table[k] + (0 if k in starts else table[size + k - 1])
        scaled = np.vstack([self.root @ white, table[:size] + self.slopes @ white])
        return self.mean + self.scale * scaled, self._density_of(noise)

    def log_density(self, free: np.ndarray) -> np.ndarray:
        scaled = (free - self.mean) / self.scale
        white = self._whitened(scaled[: self.core])
        rest = scaled[self.core :] - self.slopes @ white
        table = self._with_sums(rest)
        for k, (parents, weights) in enumerate(self.parents):
            rest[k] -= weights @ table[parents]
        return self._density_of(np.vstack([white, rest / self.spreads]))

    def _density_of(self, noise: np.ndarray) -> np.ndarray:
        volume = sum(np.log(part).sum() for part in (self.scale, self.spreads, self.root.diagonal()))
        return -volume - (self.size * np.log(2 * np.pi) + np.einsum("kd,kd->d", noise, noise)) / 2


def _pruned_regression(products: np.ndarray, bars: np.ndarray) -> tuple[list[int], np.ndarray, float]:
    """Of the last variable on the others, by backward selection: those kept, their slopes, and the residual."""
    kept = list(range(len(products) - 1))
    while kept:
        own = products[kept][:, kept]
        # A running sum of one effect repeats it.
        inverse = np.linalg.inv(own + 1e-10 * np.diag(own.diagonal()))
        slopes = inverse @ products[kept, -1]
        left = products[-1, -1] - slopes @ products[kept, -1]
        clarity = np.square(slopes) / inverse.diagonal() / left / bars[kept]
        if clarity.min() > 1:
            return kept, slopes, left
        kept.pop(int(clarity.argmin()))
    return kept, np.empty(0), products[-1, -1]
