"""Shares whose log ratios are jointly normal."""

from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from stanreg.core.errors import FamilyError
from stanreg.core.links import POSITIVE_LINKS
from stanreg.families.base import Dpar, Known, Whole, mu
from stanreg.families.builtin.compositions import Shares
from stanreg.families.numerics import log_normal_density
from stanreg.families.values import Values

SCALE = Dpar("sigma", POSITIVE_LINKS, lower=0, prior="student_t(3, 0, 2.5)")
#: The nodes of the mean's quadrature along each axis, by the number of axes; and in all, where there are more.
_NODES, _POINTS = {1: 48, 2: 16, 3: 8}, 512


@cache
def _normal_rule(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Points and weights that average over independent standard normals."""
    if size in _NODES:
        rule = special.roots_hermitenorm(_NODES[size])
        nodes, weights = (np.array(list(product(one, repeat=size))) for one in rule)
        weights = weights.prod(axis=1)
        kept = weights > 1e-10 * weights.max()
        return nodes[kept], weights[kept] / weights[kept].sum()
    from scipy.stats import qmc

    half = special.ndtri(qmc.Sobol(size, seed=0).random(_POINTS // 2))
    half /= np.sqrt(np.square(half).mean(axis=0))
    return np.vstack([half, -half]), np.full(_POINTS, 1 / _POINTS)


class LogisticNormal(Shares):
    """Positive shares that sum to one, whose logs against the column `refcat` are normal, with correlations `lncor`."""

    name = "logistic_normal"
    link = "identity"
    dpars: tuple[Dpar, ...] = (mu("identity"), SCALE)
    template = "families/logistic_normal.stan.j2"

    def against(self, refcat: Any) -> Self:
        raise FamilyError(
            f"The scales of {self.name} belong to its reference category. Refit it with refcat=."
        )

    def learn(self, response: pd.DataFrame, known: Known) -> Self:
        if "prior_refcat" in self.options:
            self.against(None)
        learned = super().learn(response, known)
        *means, scale = learned.dpars
        if learned.reference is None or len(means) != len(learned.levels) - 1:
            raise FamilyError(
                f"{self.name} needs one of its columns as refcat. Name one, or leave refcat out."
            )
        scales = [replace(scale, name=f"sigma{one.name[2:]}", alias=f"sigma{one.stan[2:]}") for one in means]
        learned.dpars = (*means, *scales)
        return learned

    @property
    def _others(self) -> list[int]:
        """The position of each category but the reference."""
        return self.stan_order[1:]

    def wholes(self) -> list[Whole]:
        labels = [self.levels.names[k] for k in self._others]
        return [Whole("lncor", "cholesky_factor_corr", labels, "lkj(1)", "Correlations of the Log Ratios")]

    def _normal(self, p: Values) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The log ratios' means and scales, and the Cholesky factors of their correlations with the draws first."""
        size = len(self._others)
        means, scales = (
            np.stack(np.broadcast_arrays(*(np.atleast_2d(p[one.name]) for one in own)))
            for own in (self.dpars[:size], self.dpars[size:])
        )
        matrices = np.tile(np.eye(size), (p.shape[1], 1, 1))
        if size > 1:
            matrices[:, np.tri(size, k=-1, dtype=bool)] = p["lncor"][:, 0].T
        return means, scales, np.linalg.cholesky(matrices)

    def _shares(self, ratios: np.ndarray) -> np.ndarray:
        return special.softmax(np.insert(ratios, self.stan_order[0], 0, axis=0), axis=0)

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        (means, scales, roots), logs = self._normal(p), np.log(y)
        standardised = (logs[self._others] - logs[self.reference] - means) / scales
        independent = np.einsum("dij,jnd->ind", np.linalg.inv(roots), standardised)
        volume = np.log(scales).sum(axis=0) + np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
        return log_normal_density(independent).sum(axis=0) - volume - logs.sum(axis=0)

    def mean(self, p: Values) -> np.ndarray:
        (means, scales, roots), reference = self._normal(p), self.stan_order[0]
        central, total = self._shares(np.broadcast_to(means, (len(means), *p.shape))), 0
        for point, weight in zip(*_normal_rule(len(means)), strict=True):
            noise = np.insert(scales * (roots @ point).T[:, None], reference, 0, axis=0)
            parts = central * np.exp(noise.clip(-300, 300))
            total = total + parts * (weight / parts.sum(axis=0))
        return np.asarray(total)

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        means, scales, roots = self._normal(p)
        noise = np.einsum("dij,jnd->ind", roots, rng.standard_normal((len(means), *p.shape)))
        return self._shares(means + scales * noise)
