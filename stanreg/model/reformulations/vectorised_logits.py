"""Large softmax and logistic regressions as whole-matrix operations, which use the processor's vector units."""

from dataclasses import replace

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.model.checked import CheckedModel
from stanreg.model.reformulations.base import LARGE, Reformulation, only_terms, sole_response
from stanreg.model.reformulations.softmax_glm import shared_design
from stanreg.terms.population import Population
from stanreg.terms.scope import Build


def _populations(model: CheckedModel) -> list[Population]:
    """The predictors of all categories but the reference, if they share their columns."""
    if sole_response(model, [("bernoulli", "logit")]) and only_terms(model, Population):
        return model.terms_of(Population)
    found = shared_design(model) if sole_response(model, [("categorical", "logit")]) else []
    return found if len(found) < len(model.responses[0].family.categories or ()) else []


class VectorisedLogits(Reformulation):
    label = "vectorised softmax"

    def applies(self, model: CheckedModel) -> bool:
        populations = _populations(model)
        return bool(populations and populations[0].slopes.size) and not model.has_joint_prior

    def pays(self, model: CheckedModel) -> bool:
        return len(model.rows) >= LARGE

    def rewrite(self, tree: Fragment, model: CheckedModel, build: Build) -> Fragment:
        response, populations = model.responses[0], _populations(model)
        observed = response.data_fragment(build)
        # A Bernoulli response is a softmax over 0 and 1.
        Y = np.asarray(observed.data["Y"]) + (response.family.categories is None)
        population = populations[0].fragment(build, populations)
        parts = {"population": replace(population, context={**population.context, "centred": False})}
        context = {
            "labels": response.family.stan_labels() or ["failure", "success"],
            "centred": population.context["centred"],
        }
        return tree.substitute(
            response.key, Fragment("reformulations/vectorised_logits.stan.j2", context, {"Y": Y}, parts=parts)
        )
