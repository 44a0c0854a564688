"""Identical rows, written once with their count as a weight."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from stanreg.model.checked import CheckedModel
from stanreg.model.reformulations.base import (
    LARGE,
    Reformulation,
    independent_rows,
    patterns,
)
from stanreg.terms.scope import Build, Rows

#: A weighted row costs several times as much as one inside a `_glm` call.
LEAST_RATIO = 10


def _patterns(model: CheckedModel) -> np.ndarray:
    return patterns([column for _, column in model.rows.frame.items()])


class Collapse(Reformulation):
    id = "collapsed_rows"
    label = "identical rows collapsed"
    takes = frozenset({"rows"})

    @cached_property
    def patterns(self) -> np.ndarray:
        return _patterns(self.model)

    def applies(self) -> bool:
        model = self.model
        weighable = len(model.responses) == 1 and "weights" in model.responses[0].family.additions
        return weighable and independent_rows(model)

    def pays(self) -> bool:
        model = self.model
        most, frame = len(model.rows) / LEAST_RATIO, model.rows.frame
        return (
            len(frame) >= LARGE
            and all(frame[name].nunique() <= most for name in frame)
            and self.patterns.max() < most
        )

    def work(self, textbook: float) -> float:
        return textbook * (self.patterns.max() + 1) / len(self.model.rows)

    def prepare(self, build: Build) -> Build:
        model = self.model
        frame, numbers = model.rows.frame, self.patterns
        first = np.unique(numbers, return_index=True)[1]
        weights = model.responses[0].known(frame).get("weights", np.ones(len(numbers)))
        return replace(build, rows=Rows(frame.iloc[first]), weights=np.bincount(numbers, weights))
