"""Latent effects in coordinates that are nearly standard normal, however much the data say about them.

An effect `b` with the prior N(m, s^2), whose log likelihood is about `score * b - information * b^2 / 2`, has a normal
posterior given m and s. Its coordinate is its z-score under that. `information` and `score` are estimated from the
draws; a poor estimate costs efficiency, and never changes the density.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from stanreg.core.bars import progress_bar
from stanreg.core.draws import Draws
from stanreg.terms.latent import Latent

#: Numbers in the Cholesky factors that are held at once.
_CELLS = 4_000_000
#: The information is found by this many fixed-point iterations, on about this many draws.
_ITERATIONS = 20
_TUNING_DRAWS = 250
#: Keeps a division finite where a spread is fixed at zero.
_TINY = 1e-200


@dataclass(frozen=True)
class Decomposition:
    """Effects as `means + sds * z`, under their priors given the earlier columns, as columns x units x draws."""

    z: np.ndarray
    means: np.ndarray
    sds: np.ndarray

    @property
    def values(self) -> np.ndarray:
        return self.means + self.sds * self.z

    def at(self, draws: np.ndarray) -> "Decomposition":
        """The same for the draws at these positions."""
        return Decomposition(self.z[..., draws], self.means[..., draws], self.sds[..., draws])


def _t_over_normal(squares: np.ndarray, size: int, df: np.ndarray) -> np.ndarray:
    """The log ratio of the standard multivariate t density to the normal one, at these squared lengths."""
    constant = special.gammaln((df + size) / 2) - special.gammaln(df / 2) - size / 2 * np.log(df / 2)
    return constant - (df + size) / 2 * np.log1p(squares / df) + squares / 2


def _information(posterior_variance: np.ndarray, prior_variances: np.ndarray) -> np.ndarray:
    """The information under which the posterior variance, averaged over the prior variances, is the one given."""
    information = np.zeros(posterior_variance.shape)
    for _ in range(_ITERATIONS):
        implied = (prior_variances / (1 + information * prior_variances)).mean(axis=-1, keepdims=True)
        information = np.maximum(information + 1 / posterior_variance - 1 / np.maximum(implied, _TINY), 0)
    return information


class Effects:
    """The coordinates of one `Latent`. Arrays are columns x units x draws."""

    def __init__(self, latent: Latent) -> None:
        self.latent = latent
        self.size = len(latent.names)
        self.shape = (latent.columns, self.size // latent.columns)
        #: The log likelihood's negative curvature, and its slope at zero.
        self.information = np.zeros((*self.shape, 1))
        self.score = np.zeros((*self.shape, 1))
        #: The effects' posterior standard deviations.
        self.spread = np.ones(self.size)
        self._inverse_basis = None if latent.basis is None else np.linalg.inv(latent.basis)

    def _times(self, basis: np.ndarray | None, values: np.ndarray) -> np.ndarray:
        """The values as columns x units x draws, after any basis has multiplied them."""
        count = values.shape[-1]
        if basis is not None:
            values = basis @ values.reshape(-1, len(basis), count)
        return values.reshape(*self.shape, count)

    def _conditional_priors(
        self, draws: Draws, z: np.ndarray
    ) -> Iterator[tuple[int, slice, np.ndarray, np.ndarray]]:
        """Each column and batch of draws, with the prior mean and standard deviation given the earlier columns.

        The caller fills in that part of `z` before it asks for the next.
        """
        batch_size = max(1, _CELLS // (self.size * self.latent.columns))
        for start in progress_bar("Latent effects", range(0, len(draws), batch_size)):
            batch = slice(start, start + batch_size)
            root = self.latent.root(draws.subset(np.arange(len(draws))[batch]))
            for column, loadings in enumerate(root):
                mean = (loadings[:column] * z[:column, :, batch]).sum(axis=0)
                yield column, batch, mean, loadings[column]

    def decomposed(self, draws: Draws) -> Decomposition:
        """The effects' z-scores under their priors, with those priors' means and standard deviations."""
        values = self._times(self._inverse_basis, draws.take(self.latent.names))
        z, means, sds = np.zeros((3, *values.shape))
        rng = np.random.default_rng(0)
        for column, batch, mean, sd in self._conditional_priors(draws, z):
            place = np.s_[column, :, batch]
            means[place] = mean
            sds[place] = sd
            if self.latent.standardised:
                z[place] = values[place]
                continue
            if not sd.all():
                # With a spread fixed at zero the draws say nothing of z, whose posterior is its prior.
                z[place] = rng.standard_normal(mean.shape)
            np.divide(values[place] - mean, sd, out=z[place], where=sd > 0)
        return Decomposition(z, means, sds)

    def tune(self, effects: Decomposition, others: np.ndarray) -> None:
        """Estimate the likelihood from the effects' variation when `others`, variables x draws, are held still."""
        shape = effects.z.shape
        count = shape[-1]
        values = effects.values.reshape(self.size, count)
        self.spread = values.std(axis=1)

        regressors = np.linalg.qr(np.vstack([np.ones(count), others]).T)[0]
        residuals = (values - values @ regressors @ regressors.T).reshape(shape)
        # Each column is regressed on the earlier columns of its unit too.
        degrees_of_freedom = count - regressors.shape[1] - np.arange(self.latent.columns)[:, None]
        if degrees_of_freedom.min() < count / 4:
            return
        triangles = np.linalg.qr(residuals.transpose(1, 2, 0), mode="r")
        squares = np.square(np.diagonal(triangles, axis1=1, axis2=2).T)
        posterior_variance = np.maximum(squares / degrees_of_freedom, _TINY)[..., None]
        prior_variances = np.square(effects.sds[..., :: max(1, count // _TUNING_DRAWS)])
        self.information = _information(posterior_variance, prior_variances)

        # The score is that which centres the coordinates, by least squares.
        self.score = np.zeros(self.information.shape)
        uncentred = self.free(effects).reshape(shape)
        posterior_sds = effects.sds / np.sqrt(1 + self.information * effects.sds**2)
        products = (posterior_sds * uncentred).sum(axis=-1, keepdims=True)
        self.score = products / np.maximum(np.square(posterior_sds).sum(axis=-1, keepdims=True), _TINY)

    def free(self, effects: Decomposition) -> np.ndarray:
        """Coordinates x draws."""
        sd_ratio = np.sqrt(1 + self.information * effects.sds**2)
        shift = effects.sds * (self.score - self.information * effects.means) / sd_ratio
        return (sd_ratio * effects.z - shift).reshape(self.size, -1)

    def constrained(self, free: np.ndarray, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
        """The public values as names x draws, and the log prior density of the coordinates."""
        free = free.reshape(*self.shape, -1)
        z = np.zeros(free.shape)
        values = np.zeros(free.shape)
        density = np.full(len(draws), -self.size / 2 * np.log(2 * np.pi))
        for column, batch, mean, sd in self._conditional_priors(draws, z):
            place = np.s_[column, :, batch]
            information = self.information[column]
            sd_ratio = np.sqrt(1 + information * sd**2)
            shift = sd * (self.score[column] - information * mean) / sd_ratio
            z[place] = (free[place] + shift) / sd_ratio
            values[place] = z[place] if self.latent.standardised else mean + sd * z[place]
            density[batch] -= (np.log(sd_ratio) + np.square(z[place]) / 2).sum(axis=0)
        if self.latent.df:
            density += _t_over_normal(np.square(z).sum(axis=0), len(z), draws[self.latent.df]).sum(axis=0)
        return self._times(self.latent.basis, values).reshape(self.size, -1), density
