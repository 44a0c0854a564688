"""The von Mises distribution, for angles."""

import math
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from stanreg.core.links import POSITIVE_LINKS
from stanreg.families.base import Dpar, Family, Known, mu
from stanreg.families.kinds import CONTINUOUS
from stanreg.families.numerics import LOG_WEIGHTS, NODE_LOGITS, positive
from stanreg.families.support import Support
from stanreg.families.values import Values

KAPPA = Dpar("kappa", POSITIVE_LINKS, lower=0, prior="gamma(2, 0.01)", intercept_prior="normal(5.0, 0.8)")


def _log_normaliser(kappa: np.ndarray) -> np.ndarray:
    return np.log(2 * np.pi * special.i0e(kappa))


def _log_cdf(y: np.ndarray, mean: np.ndarray, kappa: np.ndarray) -> np.ndarray:
    """Quadrature from -pi, with nodes that crowd at both ends and at the mode."""
    mode = np.arctan2(np.sin(mean), np.cos(mean))
    split = np.where(mode < y, mode, (y - np.pi) / 2)
    top = np.where(mode < y, 1, np.maximum(np.cos(y - mode), -np.cos(mode)))
    total = np.zeros(1)
    for node, weight in zip(special.expit(NODE_LOGITS), np.exp(LOG_WEIGHTS), strict=True):
        for start, width in ((-np.pi, split + np.pi), (split, y - split)):
            total = total + weight * width * np.exp(kappa * (np.cos(start + node * width - mode) - top))
    return np.log(total) + kappa * (top - 1) - _log_normaliser(kappa)


class VonMises(Family):
    """Angles from -pi to pi, with mean direction `mu` and concentration `kappa`."""

    name = "von_mises"
    dpars = (mu("tan_half", "identity"), KAPPA)
    support = Support("angles in radians from -pi to pi", -math.pi, math.pi)
    template = "families/von_mises.stan.j2"
    additions = CONTINUOUS

    @property
    def tail_directions(self) -> dict[int, int]:
        return {}

    def learn(self, response: pd.DataFrame, known: Known) -> Self:
        learned = super().learn(response, known)
        if self.link != "tan_half":
            return learned
        return learned.with_dpar("mu", intercept_prior="student_t(1, 0, 1)")

    def typical(self, y: np.ndarray, known: Known) -> tuple[float, float]:
        # The likelihood repeats with each turn, so the chains must all start on the same one.
        return (float(np.angle(np.exp(1j * y).mean())), 0.1) if self.link == "identity" else (0.0, 1.0)

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        return -2 * p["kappa"] * np.square(np.sin((y - p["mu"]) / 2)) - _log_normaliser(p["kappa"])

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        return rng.vonmises(p["mu"], positive(p["kappa"]), p.shape)

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return _log_cdf(y, p["mu"], p["kappa"])

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return _log_cdf(-y, -p["mu"], p["kappa"])
