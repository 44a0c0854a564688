"""The rows shared among threads with `reduce_sum`."""

import math
from dataclasses import replace

from stanreg.core.fragment import Fragment
from stanreg.families.base import Family
from stanreg.model.reformulations.base import Reformulation, differs_by_threshold, independent_rows
from stanreg.terms.scope import Build


class ThreadedRows(Reformulation):
    """Gives the likelihood's fragment the part `grains`, with which its template sums over slices of rows."""

    id = "threaded_rows"
    label = "rows shared among threads"
    textbook = True
    threaded = True
    takes = frozenset({"threads"})

    def applies(self) -> bool:
        model = self.model
        response = self.response
        return (
            len(model.responses) == 1
            and response.family.likelihood == Family.likelihood
            and independent_rows(model)
            and set(response.additions) <= {"weights", "trials"}
            # The threads' function is passed none of the variables that these three need.
            and not model.stanvars
            and not response.wholes.parameters
            and not differs_by_threshold(model)
        )

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        # Fixed slices, so that sums, and with them the draws, do not depend on the threads' timing.
        rows_a_thread = math.ceil(len(build.rows) / build.threads)
        grains = Fragment("reformulations/grains.stan.j2", data={"grainsize": rows_a_thread})
        likelihood = tree.find(self.response.key)
        threaded = replace(likelihood, parts={**likelihood.parts, "grains": grains})
        return tree.substitute(likelihood.key, threaded)
