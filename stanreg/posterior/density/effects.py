"""Latent effects in coordinates that are nearly standard normal, however much the data say about them.

An effect with the prior N(m, s^2), whose likelihood is about exp(pull * b - information * b^2 / 2), has a normal
posterior given m and s. Its coordinate is its z-score under that. `information` and `pull` are guessed from the
draws; a poor guess costs efficiency, and never changes the density.
"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from stanreg.core.bars import progress_bar
from stanreg.core.draws import Draws
from stanreg.terms.latent import Latent

#: Numbers in the Cholesky factors that are held at once.
_CELLS = 4_000_000


def _t_over_normal(squares: np.ndarray, size: int, df: np.ndarray) -> np.ndarray:
    """The log ratio of the standard multivariate t density to the normal one, at these squared lengths."""
    constant = special.gammaln((df + size) / 2) - special.gammaln(df / 2) - size / 2 * np.log(df / 2)
    return constant - (df + size) / 2 * np.log1p(squares / df) + squares / 2


class Effects:
    """One `Latent`. Arrays are columns x units x draws."""

    def __init__(self, latent: Latent) -> None:
        self.latent, self.size = latent, len(latent.names)
        self.shape = (latent.columns, self.size // latent.columns)
        self.information, self.pull = np.zeros((2, *self.shape, 1))
        #: The effects' posterior standard deviations.
        self.spread = np.ones(self.size)
        self._inverse = None if latent.basis is None else np.linalg.inv(latent.basis)

    def _mixed(self, basis: np.ndarray | None, values: np.ndarray) -> np.ndarray:
        count = values.shape[-1]
        mixed = values if basis is None else basis @ values.reshape(-1, len(basis), count)
        return mixed.reshape(*self.shape, count)

    def _priors(self, draws: Draws, z: np.ndarray) -> Iterator[tuple[tuple, np.ndarray, np.ndarray]]:
        """Each column's place, and its prior mean and spread given the earlier ones, whose `z` the caller fills in."""
        step = max(1, _CELLS // (self.size * self.latent.columns))
        for start in progress_bar("Latent effects", range(0, len(draws), step)):
            some = slice(start, start + step)
            root = self.latent.root(draws.subset(np.arange(len(draws))[some]))
            for j, row in enumerate(root):
                yield (j, slice(None), some), (row[:j] * z[:j, :, some]).sum(axis=0), row[j]

    def decomposed(self, draws: Draws) -> np.ndarray:
        """The effects' z-scores under their priors, and those priors' means and spreads."""
        values = self._mixed(self._inverse, draws.take(self.latent.names))
        parts = z, means, spreads = np.zeros((3, *values.shape))
        rng = np.random.default_rng(0)
        for at, mean, spread in self._priors(draws, z):
            means[at], spreads[at] = mean, spread
            if self.latent.standardised:
                z[at] = values[at]
            else:
                # With a spread fixed at zero the draws say nothing of z, whose posterior is its prior.
                z[at] = 0 if spread.all() else rng.standard_normal(mean.shape)
                np.divide(values[at] - mean, spread, out=z[at], where=spread > 0)
        return parts

    def tune(self, parts: np.ndarray, others: np.ndarray) -> None:
        """Guess the likelihood from the effects' variation when `others`, variables x draws, are held still."""
        z, means, spreads = parts
        count = z.shape[-1]
        axes = np.linalg.qr(np.vstack([np.ones(count), others]).T)[0]
        rest = (means + spreads * z).reshape(self.size, count)
        self.spread = rest.std(axis=1)
        rest = (rest - rest @ axes @ axes.T).reshape(z.shape)
        freedom = count - axes.shape[1] - np.arange(len(z))[:, None]
        if freedom.min() < count / 4:
            return
        lengths = np.diagonal(np.linalg.qr(rest.transpose(1, 2, 0), mode="r"), axis1=1, axis2=2).T
        variance = np.maximum(np.square(lengths) / freedom, 1e-200)[..., None]
        prior = np.square(spreads[..., :: max(1, count // 250)])
        information = np.zeros(variance.shape)
        for _ in range(20):
            expected = (prior / (1 + information * prior)).mean(axis=-1, keepdims=True)
            information = np.maximum(information + 1 / variance - 1 / np.maximum(expected, 1e-200), 0)
        self.information = information
        reach = spreads / np.sqrt(1 + information * spreads**2)
        self.pull = np.zeros(information.shape)
        moment = (reach * self.free(parts).reshape(z.shape)).sum(axis=-1, keepdims=True)
        self.pull = moment / np.maximum(np.square(reach).sum(axis=-1, keepdims=True), 1e-200)

    def free(self, parts: np.ndarray) -> np.ndarray:
        """Coordinates x draws."""
        z, means, spreads = parts
        gain = np.sqrt(1 + self.information * spreads**2)
        return (gain * z - spreads * (self.pull - self.information * means) / gain).reshape(self.size, -1)

    def constrained(self, free: np.ndarray, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
        """The public values as names x draws, and the log prior density of the coordinates."""
        free = free.reshape(*self.shape, -1)
        z, values = np.zeros((2, *free.shape))
        density = np.full(len(draws), -self.size / 2 * np.log(2 * np.pi))
        for at, mean, spread in self._priors(draws, z):
            information, pull = self.information[at[0]], self.pull[at[0]]
            gain = np.sqrt(1 + information * spread**2)
            z[at] = (free[at] + spread * (pull - information * mean) / gain) / gain
            values[at] = z[at] if self.latent.standardised else mean + spread * z[at]
            density[at[2]] -= (np.log(gain) + np.square(z[at]) / 2).sum(axis=0)
        if self.latent.df:
            density += _t_over_normal(np.square(z).sum(axis=0), len(z), draws[self.latent.df]).sum(axis=0)
        return self._mixed(self.latent.basis, values).reshape(self.size, -1), density
