"""A large conditional-logistic tree, as one Bernoulli regression for each node on the rows that reach it."""

from typing import Any

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.families.base import Form
from stanreg.model.checked import CheckedModel
from stanreg.model.reformulations.base import LARGE, Reformulation, has_form, independent_rows
from stanreg.terms.scope import Build


class BernoulliNodes(Reformulation):
    id = "bernoulli_nodes"
    label = "nodes as Bernoulli regressions"
    takes = frozenset({"likelihood", "threads"})

    def applies(self, model: CheckedModel) -> bool:
        return has_form(model, Form.LOGISTIC_NODES) and independent_rows(model)

    def pays(self, model: CheckedModel) -> bool:
        return len(model.rows) >= LARGE

    def rewrite(self, tree: Fragment, model: CheckedModel, build: Build) -> Fragment:
        response, textbook = model.responses[0], tree.find(model.responses[0].key)
        family: Any = response.family
        weights = tree.find(("response", "")).data.get("weights")
        data: dict[str, Any] = {}
        for k, (_, left, right) in enumerate(family.branches(response.encoded(build.rows.frame)), 1):
            rows = np.flatnonzero(left | right)
            own = {"N": len(rows), "rows": rows + 1, "left": left[rows].astype(int)}
            own |= {} if weights is None else {"weights": weights[rows]}
            data |= {f"{name}_node{k}": values for name, values in own.items()}
        splits = [
            " against ".join(", ".join(map(str, side)) for side in one) for one in family.splits.values()
        ]
        context = {"splits": splits, "weighted": weights is not None}
        parts = {"predictors": textbook.parts["predictors"]}
        fragment = Fragment("reformulations/tree_nodes.stan.j2", context, data, parts=parts)
        return tree.substitute(response.key, fragment)
