"""Softmax and logistic regressions as whole-matrix operations, which use the processor's vector units."""

from dataclasses import replace

from stanreg.core.fragment import Fragment
from stanreg.model.reformulations.base import Reformulation
from stanreg.model.reformulations.softmax_glm import has_shared_design
from stanreg.terms.population import Population
from stanreg.terms.scope import Build


class VectorisedLogits(Reformulation):
    id = "vectorised_softmax"
    label = "vectorised softmax"
    takes = frozenset({"likelihood"})
    compiled_only = True

    def applies(self) -> bool:
        return has_shared_design(self.model) and self.model.terms_of(Population)[0].width() > 0

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        response = self.response
        populations = self.model.terms_of(Population)
        if not populations[0].has_slopes(build):
            return tree

        observed = response.data_fragment(build)
        data = {**observed.context["added"], "Y": observed.data["Y"]}
        labels = response.family.stan_labels()
        if response.family.categories is None:
            # A Bernoulli response is a softmax over two categories, which Stan numbers from 1.
            data["Y"] = data["Y"] + 1
            labels = ["failure", "success"]

        # The template centres the design itself, as it adds the intercept's column.
        population = populations[0].fragment(build, stacked=populations)
        uncentred = replace(population, context={**population.context, "centred": False})
        context = {
            "labels": labels,
            "has_reference": len(populations) < len(labels),
            "weighted": "weights" in data,
            "centred": population.context["centred"],
        }
        fragment = Fragment(
            "reformulations/vectorised_logits.stan.j2", context, data, parts={"population": uncentred}
        )
        return tree.substitute(response.key, fragment)
