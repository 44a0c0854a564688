"""Each family's Kullback-Leibler divergence from a reference, up to a constant, as a function of its layers.

The reference enters through its expected outcome alone. Arrays are layers x rows x draws.
"""

from typing import Any

import numpy as np
from scipy import special

from stanreg.core.links import LINKS, softplus
from stanreg.families.base import Family

#: The step of the differences that give a link's slope.
_STEP = 1e-5
#: Probabilities are kept above this, since they divide.
_TINY = 1e-200


def _diagonal(by_layer: np.ndarray) -> np.ndarray:
    return np.eye(len(by_layer))[..., None] * by_layer


def _slope(function: Any, eta: np.ndarray) -> np.ndarray:
    return (function(eta + _STEP) - function(eta - _STEP)) / (2 * _STEP)


class Divergence:
    """`dispersion` has a number for each draw: `sigma`, `shape`, or one that is not read."""

    def expected(self, eta: np.ndarray) -> np.ndarray:
        """The expected outcome of one trial."""
        raise NotImplementedError

    def loss(
        self, eta: np.ndarray, target: np.ndarray, dispersion: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The divergence from the expected outcome `target`, as rows x draws, and its gradient in the layers."""
        raise NotImplementedError

    def information(self, eta: np.ndarray, target: np.ndarray, dispersion: float) -> np.ndarray:
        """Layers x layers x rows: the Hessian or its expectation, from one draw's layers x rows."""
        raise NotImplementedError


class Normal(Divergence):
    def expected(self, eta: np.ndarray) -> np.ndarray:
        return eta

    def loss(
        self, eta: np.ndarray, target: np.ndarray, dispersion: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        error = eta - target
        gradient = error / dispersion**2
        return 0.5 * error[0] * gradient[0], gradient

    def information(self, eta: np.ndarray, target: np.ndarray, dispersion: float) -> np.ndarray:
        return _diagonal(np.full(eta.shape, dispersion**-2))


class Poisson(Divergence):
    def expected(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(eta)

    def loss(
        self, eta: np.ndarray, target: np.ndarray, dispersion: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        mean = np.exp(eta)
        return (mean - target * eta)[0], mean - target

    def information(self, eta: np.ndarray, target: np.ndarray, dispersion: float) -> np.ndarray:
        return _diagonal(np.exp(eta))


class NegativeBinomial(Poisson):
    """At a given shape of the submodel."""

    def loss(
        self, eta: np.ndarray, target: np.ndarray, dispersion: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        odds = np.exp(eta) / dispersion
        total = target + dispersion
        return (total * np.log1p(odds) - target * eta)[0], (odds * dispersion - target) / (1 + odds)

    def information(self, eta: np.ndarray, target: np.ndarray, dispersion: float) -> np.ndarray:
        odds = np.exp(eta) / dispersion
        return _diagonal((target + dispersion) * odds / (1 + odds) ** 2)


class Binary(Divergence):
    """One binary outcome a layer. The expected outcome stacks the chances of success, and then those of failure."""

    def __init__(self, link: str) -> None:
        self._link = LINKS[link]
        self._is_logit = link == "logit"

    def expected(self, eta: np.ndarray) -> np.ndarray:
        success = self._link.inverse(eta)
        return np.stack([success, 1 - success])

    def loss(
        self, eta: np.ndarray, target: np.ndarray, dispersion: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        successes, failures = target
        if self._is_logit:
            trials = successes + failures
            minus_log_failure = softplus(eta)
            loss = trials * minus_log_failure - successes * eta
            return loss.sum(axis=0), trials * np.exp(eta - minus_log_failure) - successes
        link = self._link
        loss = -successes * link.log(eta) - failures * link.log1m(eta)
        return loss.sum(axis=0), -successes * _slope(link.log, eta) - failures * _slope(link.log1m, eta)

    def information(self, eta: np.ndarray, target: np.ndarray, dispersion: float) -> np.ndarray:
        return _diagonal(-target.sum(axis=0) * _slope(self._link.log, eta) * _slope(self._link.log1m, eta))


class Sequential(Binary):
    """A binary outcome for each step of an ordinal scale, which counts as often as the step is reached."""

    def __init__(self, link: str, success_stops: bool) -> None:
        super().__init__(link)
        self._going_on = int(success_stops)

    def expected(self, eta: np.ndarray) -> np.ndarray:
        chances = super().expected(eta)
        chances[:, 1:] *= np.cumprod(chances[self._going_on, :-1], axis=0)
        return chances


class Softmax(Divergence):
    """A layer for each category, the reference's too."""

    def __init__(self, symmetric: bool) -> None:
        self._symmetric = symmetric

    def expected(self, eta: np.ndarray) -> np.ndarray:
        return special.softmax(eta, axis=0)

    def loss(
        self, eta: np.ndarray, target: np.ndarray, dispersion: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        logits = eta - eta.max(axis=0)
        shares = np.exp(logits)
        total = shares.sum(axis=0)
        shares /= total
        return np.log(total) - np.einsum("knd,knd->nd", target, logits), shares - target

    def information(self, eta: np.ndarray, target: np.ndarray, dispersion: float) -> np.ndarray:
        shares = self.expected(eta)
        information = _diagonal(shares) - shares[:, None] * shares
        if self._symmetric:
            # Curvature along a shift of all categories, which changes nothing, keeps the steps summing to zero.
            information += 1 / len(eta) ** 2
        return information


class Cumulative(Divergence):
    """A layer for each threshold's distance above the predictor."""

    def __init__(self, link: str) -> None:
        self._link = LINKS[link]
        self._is_logit = link == "logit"

    def _chances_and_densities(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The categories' probabilities, NaN where thresholds cross, and the latent density at each threshold."""
        if self._is_logit:
            below = 1 / (1 + np.exp(-eta))
            above = 1 / (1 + np.exp(eta))
            density = below * above
        else:
            below = self._link.inverse(eta)
            above = np.exp(self._link.log1m(eta))
            density = below * _slope(self._link.log, eta)
        # Subtract in whichever tail is nearer, where the difference does not cancel.
        between = np.where(eta[:-1] > 0, above[:-1] - above[1:], below[1:] - below[:-1])
        between[eta[1:] < eta[:-1]] = np.nan
        return np.maximum(np.concatenate([below[:1], between, above[-1:]]), _TINY), density

    def expected(self, eta: np.ndarray) -> np.ndarray:
        return np.diff(self._link.inverse(eta), axis=0, prepend=0, append=1)

    def loss(
        self, eta: np.ndarray, target: np.ndarray, dispersion: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        chances, density = self._chances_and_densities(eta)
        return -np.einsum("knd,knd->nd", target, np.log(chances)), density * np.diff(target / chances, axis=0)

    def information(self, eta: np.ndarray, target: np.ndarray, dispersion: float) -> np.ndarray:
        chances, density = self._chances_and_densities(eta)
        information = _diagonal(density**2 * (1 / chances[:-1] + 1 / chances[1:]))
        lower = np.arange(len(eta) - 1)
        neighbours = -density[:-1] * density[1:] / chances[1:-1]
        information[lower, lower + 1] = neighbours
        information[lower + 1, lower] = neighbours
        return information


def divergence_of(family: Family) -> Divergence:
    """The divergence of a family that `check_projectable` has passed."""
    match family.name:
        case "gaussian":
            return Normal()
        case "poisson":
            return Poisson()
        case "negbinomial" | "geometric":
            return NegativeBinomial()
        case "bernoulli" | "binomial":
            return Binary(family.link)
        case "sratio" | "cratio":
            return Sequential(family.link, success_stops=family.name == "sratio")
        case "cumulative":
            return Cumulative(family.link)
    return Softmax(family.symmetric)
