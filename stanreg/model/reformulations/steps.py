"""Sequential ordinal models with the logit link, as one Bernoulli regression for each step."""

from dataclasses import replace

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.families.base import Form
from stanreg.model.reformulations.base import Reformulation, has_form, independent_rows
from stanreg.terms.group import Group
from stanreg.terms.scope import Build


class BernoulliSteps(Reformulation):
    id = "bernoulli_steps"
    label = "steps as Bernoulli regressions"
    takes = frozenset({"likelihood", "threads"})

    def applies(self) -> bool:
        model = self.model
        plain = model.responses[0].fixed == {"disc": 1.0} and independent_rows(model)
        plain = plain and not any(term.channel for term in model.terms_of(Group))
        return plain and has_form(model, Form.LOGISTIC_STEPS)

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        response, textbook = self.model.responses[0], tree.find(self.model.responses[0].key)
        # With the highest categories first, the rows that reach a step are the leading ones.
        order = np.argsort(-response.encoded(build.rows.frame), kind="stable")
        parts = {"response": textbook.parts["response"], "predictors": textbook.parts["predictors"]}
        fragment = replace(
            textbook, template="reformulations/steps.stan.j2", data={"descending": order + 1}, parts=parts
        )
        return tree.substitute(response.key, fragment)
