"""Draws adjusted to a survey design's sandwich variance (Williams and Savitsky, 2021).

The weighted posterior has about the covariance H^-1, where H is the curvature of its log density. Over repeated
samples its centre has the covariance H^-1 J H^-1, where J is the design's variance of the total score. A linear map
of the unconstrained draws about their mean takes the one to the other. The prior's curvature is added to J, so that
what only the prior tells keeps the prior's spread.
"""

from dataclasses import replace
from typing import NoReturn

import numpy as np
from scipy import linalg

from stanreg.core.bars import progress_bar
from stanreg.core.errors import ArgumentError, PriorError, warn
from stanreg.model.checked import CheckedModel
from stanreg.posterior.density.joint import Joint
from stanreg.posterior.density.parameters import Parameters
from stanreg.posterior.quantities import log_likelihood
from stanreg.posterior.state import FitState

#: The step of the finite differences, in posterior standard deviations.
_STEP = 0.5
#: The effective sample size as a share of the draws, set so low that chance alone hardly ever rejects a curvature.
_EFFECTIVE_SHARE = 0.05
#: The density is computed at so many points at once.
_BATCH = 2000
#: A design effect below this comes from a parameter that fits its few clusters exactly, and not from a good design.
_LEAST_DESIGN_EFFECT = 0.01


def _refuse(cause: str) -> NoReturn:
    raise ArgumentError(f"The draws cannot be adjusted to the survey's design, since {cause}.")


class _Whitened:
    """A fit's density in coordinates in which its draws have a mean of zero and the identity as their covariance."""

    def __init__(self, fit: FitState) -> None:
        self.fit = fit
        self.joint = Joint(fit)
        free = self.joint.parameters.free(fit.draws)
        self.size = len(free)
        self.centre = free.mean(axis=1, keepdims=True)
        centred = free - self.centre
        if np.unique(free, axis=1).shape[1] <= self.size:
            _refuse("there are fewer distinct draws than parameters. Raise iter")
        self.root = linalg.qr(centred.T, mode="economic")[1].T / np.sqrt(len(fit.draws))
        self.points = linalg.solve_triangular(self.root, centred, lower=True)

    def free(self, points: np.ndarray) -> np.ndarray:
        return self.centre + self.root @ points

    def scores(self) -> np.ndarray:
        """Rows x coordinates: the gradient of each observation's weighted log likelihood, in its first row."""
        steps = _STEP * np.eye(self.size)
        draws, _ = self.joint.constrained(self.free(np.hstack([steps, -steps])))
        prediction = self.fit.prediction(seed=0).under(draws)
        forward, backward = np.split(log_likelihood(prediction).array(), 2)
        _, first_rows = np.unique(prediction.units, return_index=True)
        scores = np.zeros((len(prediction.frame), self.size))
        scores[first_rows] = (forward - backward).T / (2 * _STEP)
        return scores

    def _log_densities(self, points: np.ndarray) -> np.ndarray:
        """The log posterior and the log prior, as 2 x points."""
        free = self.free(points)
        return np.array([self.joint.log_density(free)[0], self.joint.constrained(free)[1]])

    def curvatures(self) -> np.ndarray:
        """The negative Hessians of the log posterior and of the log prior at the centre."""
        first, second = np.triu_indices(self.size)
        half_steps = _STEP / 2 * np.eye(self.size)
        at_centre = self._log_densities(np.zeros((self.size, 1)))
        # The curvature along the mean of each pair of axes, which for an axis with itself is that axis.
        along = np.empty((2, self.size, self.size))
        for start in progress_bar("Adjusting to the design", range(0, len(first), _BATCH)):
            rows = first[start : start + _BATCH]
            columns = second[start : start + _BATCH]
            steps = half_steps[:, rows] + half_steps[:, columns]
            fall = 2 * at_centre - self._log_densities(steps) - self._log_densities(-steps)
            along[:, rows, columns] = along[:, columns, rows] = fall / _STEP**2
        diagonals = np.diagonal(along, axis1=1, axis2=2)
        return 2 * along - (diagonals[:, :, None] + diagonals[:, None, :]) / 2


def _describes_draws(curvature: np.ndarray, count: int) -> bool:
    """Whether the curvature at the centre is that which the draws show, to within their Monte Carlo error.

    It is then the more precise of the two. Otherwise the posterior has kinks or is far from normal, and the inverse
    of the draws' covariance serves better, being the curvature averaged over the posterior.
    """
    # The edge of the spectrum of a sample covariance matrix (Marchenko and Pastur).
    limit = (1 + np.sqrt(len(curvature) / (_EFFECTIVE_SHARE * count))) ** 2
    values = np.linalg.eigvalsh(curvature)
    return bool(values[0] > 1 / limit and values[-1] < limit)


def _share_of(curvature: np.ndarray, prior_curvature: np.ndarray) -> np.ndarray:
    """The prior's curvature, held in every direction between none and all of the posterior's."""
    shares, directions = linalg.eigh(prior_curvature, curvature)
    loadings = curvature @ directions
    return loadings * np.clip(shares, 0, 1) @ loadings.T


def require_known_priors(model: CheckedModel) -> None:
    """Refuse, before sampling, a survey's model whose priors only Stan can compute."""
    if not model.is_survey or model.sample_prior == "only":
        return
    try:
        parameters = Parameters(model.original or model)
        with np.errstate(all="ignore"):
            parameters.constrained(np.zeros((parameters.size, 1)), normalised=False)
    except PriorError as error:
        raise PriorError(f"weights(survey=TRUE) needs the priors to adjust the draws. {error}") from None


def adjusted_to_design(fit: FitState) -> FitState:
    """The fit with the design's variance; the same fit if it is no survey's, or has not seen the data."""
    design = fit.model.design
    if design is None or fit.model.sample_prior == "only":
        return fit
    whitened = _Whitened(fit)
    with np.errstate(all="ignore"):
        scores = whitened.scores()
        curvature, prior_curvature = whitened.curvatures()
    if not (np.isfinite(scores).all() and np.isfinite(curvature).all()):
        _refuse(
            "the posterior lies against a bound of the likelihood. Use a link that keeps the mean in range"
        )
    if not _describes_draws(curvature, len(fit.draws)):
        curvature = np.eye(whitened.size)
    score_variance = design.variance_of_total(scores) + _share_of(curvature, prior_curvature)
    # Each eigenvalue is the design effect along its vector, so the map does not depend on the parameters' order.
    design_effects, directions = linalg.eigh(score_variance, curvature)
    # With few clusters in all, the summary has its own warning.
    if design_effects[0] < _LEAST_DESIGN_EFFECT and design.degrees_of_freedom >= whitened.size:
        warn(
            "The design leaves some combination of the parameters almost no variance, as when a factor's level "
            "lies in one cluster. Intervals that involve it are far too narrow. Merge rare levels."
        )
    stretch = directions * np.sqrt(np.maximum(design_effects, 0)) @ directions.T @ curvature
    moved, _ = whitened.joint.constrained(whitened.free(stretch @ whitened.points))
    values = fit.draws.values.copy()
    values[fit.draws.locate(list(moved.names))] = moved.values
    return replace(fit, draws=replace(fit.draws, values=values))
