"""Gaussian group effects integrated out, then drawn back exactly from their conditional normal."""

from functools import cached_property

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.model.reformulations.base import Reformulation, only_terms
from stanreg.model.reformulations.least_squares import (
    augmented_design,
    plain_gaussian,
    rotate_groups,
    triangular_factor,
)
from stanreg.model.reformulations.row_groups import RowGroups
from stanreg.terms.group import Group
from stanreg.terms.offset import Offset
from stanreg.terms.population import Population
from stanreg.terms.scope import Build

#: For each level, the program keeps a table whose size is the number of effects to the fourth power.
MOST_EFFECTS = 6


class MarginalGroups(Reformulation):
    id = "marginal_groups"
    label = "group effects integrated out and drawn back"

    @cached_property
    def term(self) -> Group:
        """The only group-level term."""
        return self.model.terms_of(Group)[0]

    def applies(self) -> bool:
        return (
            len(self.model.terms_of(Group)) == 1
            and self.term.grouping.is_plain
            and plain_gaussian(self.model)
            and only_terms(self.model, Population, Offset, Group)
        )

    def pays(self) -> bool:
        # Coefficients under a joint prior can be standardised only together with the effects.
        shrunk = any(prior.gaussian_blocks(self.model.rows) for prior in self.model.joint_priors)
        return len(self.term.places) <= MOST_EFFECTS and not shrunk

    def gives_mode(self) -> bool:
        return True

    def work(self, textbook: float) -> float:
        return textbook * len(self.term.grouping) / len(self.model.rows)

    def _rotated_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """What `rotate_groups` gives for the levels, with rows of zeros for a level that has no data."""
        rows = self.model.rows
        level = self.term.grouping.codes(rows.frame)[0]
        observed = RowGroups(level)
        leading, trailing = rotate_groups(
            rows.matrix(self.term.design), augmented_design(self.model), observed
        )
        by_level = np.zeros((len(self.term.grouping), *leading.shape[1:]))
        by_level[level[observed.first]] = leading
        return by_level, trailing

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        response = self.response
        block = self.term.block
        textbook = block.fragment(build, switchable=not build.whitened)

        # Stan works on all levels at once, so they come after the index of the rotated row.
        leading, trailing = self._rotated_rows()
        effect_count = len(self.term.places)
        XY = leading[:, :, effect_count:].swapaxes(0, 1).reshape(-1, trailing.shape[1])
        Z = np.moveaxis(leading[:, :, :effect_count], 0, 2)
        if block.single:
            Z = Z[0, 0]

        # Whitening gives uncorrelated effects the identity, so that `|` and `||` share a program.
        has_root = block.correlated or build.whitened
        kept = [parameter for parameter in textbook.parameters if parameter is not block.standardised]
        fragment = Fragment(
            "reformulations/marginal.stan.j2",
            context={**textbook.context, "sigma": response.operands()[1].stan, "has_root": has_root},
            data={
                **textbook.data,
                "P": trailing.shape[1],
                "R": triangular_factor(trailing),
                "XY": XY,
                "Z": Z,
            },
            parameters=[*response.scalars.values(), *kept],
            parts={"coefficients": response.predictors["mu"].population.coefficients(build)},
        )
        return tree.substitute(response.key, fragment)
