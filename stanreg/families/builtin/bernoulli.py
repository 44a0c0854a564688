"""The Bernoulli distribution."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, listing
from stanreg.core.learned import remembered
from stanreg.core.links import PROBABILITY_LINKS
from stanreg.design.levels import Levels
from stanreg.families.base import Form, Known, Pull, mu
from stanreg.families.categories import codes_of, labels_of
from stanreg.families.kinds import Probability, probability_pulls
from stanreg.families.support import COUNTS, refuse_rows
from stanreg.families.values import Values


def binary_levels(values: pd.Series, family: str) -> Levels:
    """Failure and success. Zero and one keep their meaning even if only one of them occurs."""
    if pd.api.types.is_bool_dtype(values):
        return Levels.learn(pd.Series([False, True]))
    if pd.api.types.is_numeric_dtype(values) and values.isin([0, 1]).all():
        return Levels.learn(pd.Series([0, 1]))
    levels = Levels.learn(values)
    if len(levels) == 1:
        levels = Levels.learn(values, keep_unused=True)
    if len(levels) > 2:
        usual = [0, 1] if values.isin([0, 1]).any() else list(values.value_counts().index[:2])
        refuse_rows(~values.isin(usual).to_numpy(), values, f"{family} takes two values ({listing(usual)})")
    if len(levels) != 2:
        raise DataError(
            f"{values.name!r} is always {listing(levels.labels)}, so it is unknown whether that is a success. "
            "Code it as 0 or 1, or declare both values with pd.Categorical(values, [failure, success])."
        )
    return levels


class Bernoulli(Probability):
    """Two values, of which the second has probability `mu`."""

    name = "bernoulli"
    log_concave = ("logit", "probit", "cloglog")
    dpars = (mu(*PROBABILITY_LINKS),)
    support = COUNTS
    template = "families/bernoulli.stan.j2"
    form = Form.SOFTMAX
    levels: Levels

    def learn(self, response: pd.DataFrame, known: Known) -> Self:
        learned, values = super().learn(response, known), response.iloc[:, 0]
        learned.levels = remembered("categories", response.columns[0], binary_levels, values, self.name)
        return learned

    def encode(self, response: pd.DataFrame, known: Known) -> np.ndarray:
        values = response.iloc[:, 0]
        if set(self.levels.labels) == {0, 1} and pd.api.types.is_numeric_dtype(values):
            labels = dict(zip((0, 1), self.levels.labels, strict=True))
            values = values.astype(float).map(labels).fillna(values)
        return codes_of(self.levels, values)

    def decode(self, sampled: np.ndarray) -> np.ndarray:
        return labels_of(self.levels, sampled)

    def notes(self) -> dict[str, str]:
        failure, success = self.levels.labels
        return {"Success": f"{success} (against {failure})"}

    def pulls(self, y: np.ndarray, known: Known) -> Iterator[Pull]:
        return probability_pulls(self.dpars[0], y == 1, y == 0)

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        eta = np.broadcast_to(p.linear("mu"), p.shape)
        result, success = np.empty(p.shape), y[:, 0] == 1
        for rows, log in ((success, Values.log), (~success, Values.log1m)):
            result[rows] = log(p.with_value("mu", eta[rows], p.link("mu")), "mu")
        return result

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        return (rng.random(p.shape) < p["mu"]).astype(float)

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return np.where(y >= 1, 0, p.log1m("mu"))

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return np.where(y >= 1, -np.inf, p.log("mu"))
