"""An ordinal scale, beside one more category that stands apart from it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError
from stanreg.core.fragment import Fragment
from stanreg.design.levels import Levels
from stanreg.families.base import Known, Pull
from stanreg.families.builtin.ordinal import Cumulative, Ordinal
from stanreg.families.kinds import probability_pulls, share
from stanreg.families.support import NON_NEGATIVE
from stanreg.families.values import Values


class HurdleCumulative(Ordinal):
    """Zero, or the first level, in the share `hu`, and otherwise a `cumulative` scale over the other categories."""

    name = "hurdle_cumulative"
    log_concave = Cumulative.log_concave
    dpars = (*Ordinal.dpars, share("hu"))
    template = "families/hurdle_cumulative.stan.j2"
    ordered_thresholds = True
    off_scale = 1
    #: The family of the scale.
    base: Cumulative

    def learn_levels(self, values: pd.Series, known: Known) -> Levels:
        if not pd.api.types.is_numeric_dtype(values):
            return super().learn_levels(values, known)
        NON_NEGATIVE.check(values, f"the {self.name} family")
        # Zero is the hurdle even in data that lack it.
        with_zero = pd.Series([*values.unique(), 0], name=values.name)
        return Levels.learn(pd.Series([0, *super().learn_levels(with_zero, known).labels]))

    def learn(self, response: pd.DataFrame, known: Known) -> Self:
        learned = super().learn(response, known)
        if len(learned.levels) < 3:
            raise DataError(
                f"{self.name} needs at least two categories besides the hurdle's, but {response.columns[0]!r} "
                "has one. Use bernoulli."
            )
        learned.base = Cumulative(self.link)
        learned.base.levels = Levels(learned.levels.labels[1:])
        return learned

    def notes(self) -> dict[str, str]:
        return {"Levels": f"{self.base.notes()['Levels']} (hurdle: {self.levels.labels[0]})"}

    def dichotomies(self) -> list[tuple[Sequence[Any], Sequence[Any]]]:
        return self.base.dichotomies()

    def linear_labels(self, channels: Collection[str]) -> list[Any] | None:
        return self.base.linear_labels(channels)

    def pulls(self, y: np.ndarray, known: Known) -> Iterator[Pull]:
        yield from probability_pulls(self.dpars[-1], y == 0, y > 0)
        rows = np.flatnonzero(y > 0)
        yield from (replace(pull, rows=rows[pull.rows]) for pull in self.base.pulls(y[rows] - 1, {}))
        yield Pull(rows, {"disc": 1}, pinned=True)

    def fragment(self) -> Fragment:
        return Fragment(self.template, {"family": self}, parts={"base": self.base.fragment()})

    def log_probabilities(self, p: Values) -> np.ndarray:
        hurdle = np.broadcast_to(p.log("hu"), (1, *p.shape))
        return np.concatenate([hurdle, p.log1m("hu") + self.base.log_probabilities(p)])

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        return np.where(y == 0, p.log("hu"), p.log1m("hu") + self.base.log_density(np.maximum(y - 1, 0), p))

    def mean(self, p: Values) -> np.ndarray:
        hurdle = np.broadcast_to(p["hu"], (1, *p.shape))
        return np.concatenate([hurdle, (1 - hurdle) * self.base.mean(p)])
