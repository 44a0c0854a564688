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
        return (
            has_form(self.model, Form.LOGISTIC_STEPS)
            and self.response.fixed == {"disc": 1.0}
            and independent_rows(self.model)
            # Group-level effects must be the same at every step.
            and not any(term.channel for term in self.model.terms_of(Group))
        )

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        textbook = tree.find(self.response.key)
        # With the highest categories first, the rows that reach a step are the leading ones.
        descending = np.argsort(-self.response.encoded(build.rows.frame), kind="stable")
        fragment = replace(
            textbook,
            template="reformulations/steps.stan.j2",
            data={"descending": descending + 1},
            parts={name: textbook.parts[name] for name in ("response", "predictors")},
        )
        return tree.substitute(textbook.key, fragment)
