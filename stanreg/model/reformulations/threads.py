"""The rows shared among threads with `reduce_sum`."""

from dataclasses import replace

from stanreg.core.fragment import Fragment
from stanreg.families.base import Family
from stanreg.model.reformulations.base import Reformulation, differs_by_threshold, independent_rows
from stanreg.terms.scope import Build


class ThreadedRows(Reformulation):
    """Gives the likelihood's fragment the part `grains`, with which its template sums over slices of rows."""

    id = "threaded_rows"
    label = "rows shared among threads"
    textbook = threaded = True
    takes = frozenset({"threads"})

    def applies(self) -> bool:
        model = self.model
        response, *others = model.responses
        by_row = response.family.likelihood == Family.likelihood and independent_rows(model)
        plain = not model.stanvars and not response.wholes.parameters and not differs_by_threshold(model)
        return not others and by_row and plain and set(response.additions) <= {"weights", "trials"}

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        whole = tree.find(self.model.responses[0].key)
        # Fixed slices, so that sums, and with them the draws, do not depend on the threads' timing.
        size = -(-len(build.rows) // build.threads)
        grains = Fragment("reformulations/grains.stan.j2", data={"grainsize": size})
        return tree.substitute(whole.key, replace(whole, parts={**whole.parts, "grains": grains}))
