"""Identical rows, written once with their count as a weight."""

from dataclasses import replace

import numpy as np

from stanreg.model.checked import CheckedModel
from stanreg.model.reformulations.base import (
    LARGE,
    Reformulation,
    independent_rows,
    once_for_a_model,
    patterns,
)
from stanreg.terms.scope import Build, Rows

#: A weighted row costs several times as much as one inside a `_glm` call.
LEAST_RATIO = 10


@once_for_a_model
def _patterns(model: CheckedModel) -> np.ndarray:
    return patterns([column for _, column in model.rows.frame.items()])


class Collapse(Reformulation):
    id = "collapsed_rows"
    label = "identical rows collapsed"
    takes = frozenset({"rows"})

    def applies(self, model: CheckedModel) -> bool:
        weighable = len(model.responses) == 1 and "weights" in model.responses[0].family.additions
        return weighable and independent_rows(model)

    def pays(self, model: CheckedModel) -> bool:
        most, frame = len(model.rows) / LEAST_RATIO, model.rows.frame
        return (
            len(frame) >= LARGE
            and all(frame[name].nunique() <= most for name in frame)
            and _patterns(model).max() < most
        )

    def work(self, model: CheckedModel, textbook: float) -> float:
        return textbook * (_patterns(model).max() + 1) / len(model.rows)

    def prepare(self, model: CheckedModel, build: Build) -> Build:
        frame, numbers = model.rows.frame, _patterns(model)
        first = np.unique(numbers, return_index=True)[1]
        weights = model.responses[0].known(frame).get("weights", np.ones(len(numbers)))
        return replace(build, rows=Rows(frame.iloc[first]), weights=np.bincount(numbers, weights))
