"""A large conditional-logistic tree, as one Bernoulli regression for each node on the rows that reach it."""

from dataclasses import replace
from typing import Any

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.model.checked import CheckedModel
from stanreg.model.reformulations.base import LARGE, Reformulation
from stanreg.terms.scope import Build


class BernoulliNodes(Reformulation):
    label = "nodes as Bernoulli regressions"

    def applies(self, model: CheckedModel) -> bool:
        response = model.responses[0]
        plain = (
            len(model.responses) == 1
            and not response.additions
            and not any(term.serial for term in model.terms)
        )
        return plain and hasattr(response.family, "splits")

    def pays(self, model: CheckedModel) -> bool:
        return len(model.rows) >= LARGE

    def rewrite(self, tree: Fragment, model: CheckedModel, build: Build) -> Fragment:
        response = model.responses[0]
        data: dict[str, Any] = {}
        family: Any = response.family
        y = response.encoded(model.rows.frame)
        for k, name in enumerate(response.predictors, 1):
            left, right = (np.isin(y, family.levels.codes(list(labels))) for labels in family.splits[name])
            rows = np.flatnonzero(left | right)
            data |= {
                f"N_node{k}": len(rows),
                f"rows_node{k}": rows + 1,
                f"left_node{k}": left[rows].astype(int),
            }
        textbook = tree.find(response.key)
        splits = [
            " against ".join(", ".join(map(str, side)) for side in family.splits[name])
            for name in response.predictors
        ]
        fragment = replace(
            textbook,
            template="reformulations/tree_nodes.stan.j2",
            context={"splits": splits},
            data=data,
            parts={"predictors": textbook.parts["predictors"]},
        )
        return tree.substitute(response.key, fragment)
