"""Sequential ordinal models with the logit link, as one Bernoulli regression for each step."""

from dataclasses import replace

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.model.checked import CheckedModel
from stanreg.model.reformulations.base import Reformulation, sole_response
from stanreg.terms.scope import Build


class BernoulliSteps(Reformulation):
    label = "steps as Bernoulli regressions"

    def applies(self, model: CheckedModel) -> bool:
        response = sole_response(model, [("sratio", "logit"), ("cratio", "logit")])
        return (
            response is not None
            and response.fixed == {"disc": 1.0}
            and not any(term.serial for term in model.terms)
        )

    def rewrite(self, tree: Fragment, model: CheckedModel, build: Build) -> Fragment:
        response, textbook = model.responses[0], tree.find(model.responses[0].key)
        # With the highest categories first, the rows that reach a step are the leading ones.
        order = np.argsort(-response.encoded(model.rows.frame), kind="stable")
        parts = {"response": textbook.parts["response"], "predictors": textbook.parts["predictors"]}
        fragment = replace(
            textbook, template="reformulations/steps.stan.j2", data={"descending": order + 1}, parts=parts
        )
        return tree.substitute(response.key, fragment)
