"""Stationary kernels at unit variance and length scale (Rasmussen and Williams, 2006, section 4.2)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

#: Twice the smoothness of each Matérn kernel, which is the degrees of freedom of its spectrum, a t density.
FREEDOM = {"exp_quad": math.inf, "matern52": 5.0, "matern32": 3.0, "exponential": 1.0}


@dataclass(frozen=True)
class Kernel:
    name: str
    #: It is a product of one kernel for each covariate, as brms's exact process is with `iso = FALSE`.
    separable: bool = False

    @property
    def freedom(self) -> float:
        return FREEDOM[self.name]

    def _at(self, distance: np.ndarray) -> np.ndarray:
        if math.isinf(self.freedom):
            return np.exp(-0.5 * distance**2)
        r = math.sqrt(self.freedom) * distance
        return np.exp(-r) * (1 + r * (self.freedom > 1) + r**2 / 3 * (self.freedom > 3))

    def correlations(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Between two sets of points, each as points x covariates."""
        from scipy.spatial.distance import cdist

        if not self.separable:
            return self._at(cdist(left, right))
        by_covariate = [self._at(cdist(left[:, [k]], right[:, [k]])) for k in range(left.shape[1])]
        return np.prod(by_covariate, axis=0)

    def log_spectrum(self, squares: np.ndarray, dimensions: int) -> np.ndarray:
        """The log spectral density at frequencies of these squared lengths. It integrates to (2 pi)^dimensions."""
        nu = self.freedom
        half = dimensions / 2
        if math.isinf(nu):
            return half * np.log(2 * np.pi) - squares / 2
        height = half * np.log(4 * np.pi / nu) + gammaln(nu / 2 + half) - gammaln(nu / 2)
        return height - (nu / 2 + half) * np.log1p(squares / nu)
