"""Identical rows, written once with their count as a weight."""

from dataclasses import replace
from functools import cached_property

from stanreg.model.reformulations.base import LARGE, Reformulation, independent_rows, row_weights
from stanreg.model.reformulations.row_groups import RowGroups
from stanreg.terms.scope import Build, Rows

#: A weighted row costs several times as much as one inside a `_glm` call, so the rows must shrink by this factor.
LEAST_REDUCTION = 10


class Collapse(Reformulation):
    id = "collapsed_rows"
    label = "identical rows collapsed"
    takes = frozenset({"rows"})

    @cached_property
    def copies(self) -> RowGroups:
        """The rows that agree in every column, the response among them."""
        return RowGroups.alike_in([column for _, column in self.model.rows.frame.items()])

    def applies(self) -> bool:
        return (
            len(self.model.responses) == 1
            and "weights" in self.response.family.additions
            and independent_rows(self.model)
        )

    def pays(self) -> bool:
        frame = self.model.rows.frame
        if len(frame) < LARGE:
            return False
        most_distinct = len(frame) / LEAST_REDUCTION
        # One continuous column settles the matter, and is much quicker to find than the groups are.
        if any(frame[name].nunique() > most_distinct for name in frame):
            return False
        return len(self.copies) <= most_distinct

    def work(self, textbook: float) -> float:
        return textbook * len(self.copies) / len(self.model.rows)

    def prepare(self, build: Build) -> Build:
        distinct = Rows(self.model.rows.frame.iloc[self.copies.first])
        return replace(build, rows=distinct, weights=self.copies.sums(row_weights(self.model)))
