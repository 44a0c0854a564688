"""A Gaussian likelihood with several grouping factors, from a few rotated rows for each cell of levels."""

from functools import cached_property
from typing import Any

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.model.checked import CheckedModel
from stanreg.model.reformulations.base import Reformulation, only_terms
from stanreg.model.reformulations.linear import augmented_design, triangular_factor
from stanreg.model.reformulations.marginal import rotate_levels
from stanreg.model.reformulations.sufficient import plain_gaussian
from stanreg.terms.group import Group
from stanreg.terms.offset import Offset
from stanreg.terms.population import Population
from stanreg.terms.scope import Build


def _layout(model: CheckedModel) -> tuple[np.ndarray, ...]:
    """Each term's level in each cell, each row's cell, the distinct group-level columns, and each effect's."""
    groups, rows = model.terms_of(Group), model.rows
    codes = np.column_stack([group.grouping.codes(rows.frame)[0] for group in groups])
    cell = np.zeros(len(rows), int)
    for own in codes.T:
        _, first, cell = np.unique(cell * (own.max() + 1) + own, return_index=True, return_inverse=True)
    columns = [column for group in groups for column in rows.matrix(group.design).T]
    same = [next(k for k, other in enumerate(columns) if np.array_equal(one, other)) for one in columns]
    distinct, places = np.unique(same, return_inverse=True)
    return codes[first].T, cell, np.column_stack([columns[k] for k in distinct]), places


class Cells(Reformulation):
    id = "rotated_cells"
    label = "Gaussian likelihood from each cell's sufficient statistics"

    @cached_property
    def layout(self) -> tuple[np.ndarray, ...]:
        return _layout(self.model)

    def applies(self) -> bool:
        model = self.model
        groups = model.terms_of(Group)
        single = bool(groups) and all(len(group.grouping.members) == 1 for group in groups)
        return single and plain_gaussian(model, ("weights",)) and only_terms(model, Population, Offset, Group)

    def pays(self) -> bool:
        _, cell, Z, _ = self.layout
        return 1.5 * np.minimum(np.bincount(cell), Z.shape[1]).sum() < len(cell)

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        model = self.model
        response, (levels, cell, Z, places) = model.responses[0], self.layout
        weights = response.known(model.rows.frame).get("weights", np.ones(len(cell)))
        root, count = np.sqrt(weights)[:, None], Z.shape[1]
        leading, others = rotate_levels(Z * root, augmented_design(model) * root, cell, levels.shape[1])
        kept = np.arange(count) < np.bincount(cell)[:, None]
        # What no effect explains takes a few more rows, in which any level will do.
        rest = np.pad(triangular_factor(others), ((0, 0), (count, 0)))
        rotated, owner = np.vstack([leading[kept], rest]), np.pad(np.nonzero(kept)[0], (0, len(rest)))
        population = response.predictors["mu"].population
        first = count + bool(population.intercept)
        data: dict[str, Any] = {"R": len(rotated), "cases": weights.sum(), "Y": rotated[:, -1]}
        data |= {"ones": rotated[:, count]} if population.intercept else {}
        data |= {"X": rotated[:, first:-1]} if population.has_slopes(build) else {}
        effects: list[str] = []
        for t, (group, own) in enumerate(zip(model.terms_of(Group), levels, strict=True), 1):
            data[f"J_{t}"] = own[owner] + 1
            for place in group.places:
                data[f"Z_{len(effects) + 1}"] = rotated[:, int(places[len(effects)])]
                effects.append(f"r_{group.block.id}[J_{t}{'' if group.block.single else f', {place + 1}'}]")
        context = {"sigma": response.operands()[1].stan, "effects": effects, "terms": len(levels)}
        parts: dict[str, Any] = {
            "coefficients": population.coefficients(build),
            "blocks": [group.block.fragment(build) for group in model.terms_of(Group)],
        }
        fragment = Fragment(
            "reformulations/cells.stan.j2", context, data, list(response.scalars.values()), parts
        )
        return tree.substitute(response.key, fragment)
