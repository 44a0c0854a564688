"""Softmax and logistic regressions as whole-matrix operations, which use the processor's vector units."""

from dataclasses import replace

from stanreg.core.fragment import Fragment
from stanreg.model.reformulations.base import Reformulation
from stanreg.model.reformulations.softmax_glm import shared_design
from stanreg.terms.scope import Build


class VectorisedLogits(Reformulation):
    id = "vectorised_softmax"
    label = "vectorised softmax"
    takes = frozenset({"likelihood"})
    compiled_only = True

    def applies(self) -> bool:
        populations = shared_design(self.model)
        return bool(populations and populations[0].width())

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        response, populations = self.model.responses[0], shared_design(self.model)
        if not populations[0].has_slopes(build):
            return tree
        observed = response.data_fragment(build)
        # A Bernoulli response is a softmax over 0 and 1.
        data = {**observed.context["added"], "Y": observed.data["Y"] + (response.family.categories is None)}
        population = populations[0].fragment(build, populations)
        parts = {"population": replace(population, context={**population.context, "centred": False})}
        context = {
            "labels": response.family.stan_labels() or ["failure", "success"],
            "referenced": len(populations) < len(response.family.categories or (0, 1)),
            "weighted": "weights" in data,
            "centred": population.context["centred"],
        }
        return tree.substitute(
            response.key, Fragment("reformulations/vectorised_logits.stan.j2", context, data, parts=parts)
        )
