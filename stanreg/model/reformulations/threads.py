"""The rows shared among threads with `reduce_sum`."""

from dataclasses import replace

from stanreg.core.fragment import Fragment
from stanreg.families.base import Family
from stanreg.model.checked import CheckedModel
from stanreg.model.reformulations.base import Reformulation
from stanreg.model.reformulations.vectorised_logits import VectorisedLogits
from stanreg.terms.category_specific import CategorySpecific
from stanreg.terms.scope import Build


def _grains(build: Build) -> Fragment:
    """Fixed slices, so that sums, and with them the draws, do not depend on the threads' timing."""
    size = -(-len(build.rows) // build.threads)
    return Fragment("reformulations/grains.stan.j2", data={"grainsize": size})


class ThreadedRows(Reformulation):
    label = "rows shared among threads"
    textbook = threaded = True

    def applies(self, model: CheckedModel) -> bool:
        response = model.responses[0]
        by_row = response.family.likelihood == Family.likelihood and set(response.additions) <= {
            "weights",
            "trials",
        }
        plain = (
            not model.stanvars
            and not model.terms_of(CategorySpecific)
            and not any(term.serial for term in model.terms)
        )
        return len(model.responses) == 1 and by_row and plain

    def rewrite(self, tree: Fragment, model: CheckedModel, build: Build) -> Fragment:
        textbook = tree.find(model.responses[0].key)
        parts = {**textbook.parts, "grains": _grains(build)}
        return tree.substitute(
            textbook.key, replace(textbook, template="reformulations/threads.stan.j2", parts=parts)
        )


class ThreadedLogits(VectorisedLogits):
    label = "vectorised softmax, with rows shared among threads"
    threaded = True

    def rewrite(self, tree: Fragment, model: CheckedModel, build: Build) -> Fragment:
        tree = super().rewrite(tree, model, build)
        alone = tree.find(model.responses[0].key)
        return tree.substitute(alone.key, replace(alone, parts={**alone.parts, "grains": _grains(build)}))
