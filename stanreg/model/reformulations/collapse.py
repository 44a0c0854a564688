"""Identical rows, written once with their count as a weight."""

from dataclasses import replace

import numpy as np

from stanreg.core.fragment import Fragment, Operand
from stanreg.model.checked import CheckedModel
from stanreg.model.reformulations.base import LARGE, Reformulation
from stanreg.terms.scope import Build, Rows

#: A weighted row costs several times as much as one inside a `_glm` call.
LEAST_RATIO = 10


def _patterns(model: CheckedModel) -> np.ndarray:
    """For each row, the number of its pattern of values."""
    frame = model.rows.frame.reset_index(drop=True)
    return frame.groupby(list(frame.columns), sort=False, observed=True).ngroup().to_numpy()


class Collapse(Reformulation):
    label = "identical rows collapsed"

    def applies(self, model: CheckedModel) -> bool:
        weighable = len(model.responses) == 1 and "weights" in model.responses[0].family.additions
        return weighable and not model.unit and not any(term.serial for term in model.terms)

    def pays(self, model: CheckedModel) -> bool:
        most, frame = len(model.rows) / LEAST_RATIO, model.rows.frame
        return (
            len(frame) >= LARGE
            and all(frame[name].nunique() <= most for name in frame)
            and _patterns(model).max() < most
        )

    def work(self, model: CheckedModel, textbook: float) -> float:
        return textbook * (_patterns(model).max() + 1) / len(model.rows)

    def rewrite(self, tree: Fragment, model: CheckedModel, build: Build) -> Fragment:
        response, patterns = model.responses[0], _patterns(model)
        first = np.unique(patterns, return_index=True)[1]
        weights = np.bincount(
            patterns, response.known(model.rows.frame).get("weights", np.ones(len(patterns)))
        )
        likelihood = response.fragment(replace(build, rows=Rows(model.rows.frame.iloc[first])))
        observed = likelihood.find(("response", ""))
        observed = replace(
            observed,
            context={**observed.context, "added": {**observed.context["added"], "weights": weights}},
            data={**observed.data, "weights": weights},
        )
        dpars = dict.fromkeys([*likelihood.context["dpars"], Operand("weights", "weights", by_row=True)])
        likelihood = replace(likelihood, context={**likelihood.context, "dpars": list(dpars)})
        size = tree.find("rows")
        tree = tree.substitute("rows", replace(size, data={**size.data, "N": len(first)}))
        return tree.substitute(response.key, likelihood.substitute(observed.key, observed))
