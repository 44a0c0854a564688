"""Gaussian group effects integrated out, then drawn back exactly from their conditional normal."""

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.model.reformulations.base import Reformulation, only_terms
from stanreg.model.reformulations.linear import augmented_design, triangular_factor
from stanreg.model.reformulations.sufficient import plain_gaussian
from stanreg.terms.group import Group
from stanreg.terms.offset import Offset
from stanreg.terms.population import Population
from stanreg.terms.scope import Build

#: The data hold a table of this many effects to the fourth power for each level.
MOST_EFFECTS = 6


def rotate_levels(
    Z: np.ndarray, data: np.ndarray, codes: np.ndarray, levels: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rotate each level's rows so that only the first few see its effects.

    Returns those rows of `[Z data]` as levels x effects x columns, and all the other rows of `data`.
    """
    count, order = Z.shape[1], np.argsort(codes, kind="stable")
    joined, sizes = np.hstack([Z, data])[order], np.bincount(codes, minlength=levels)
    starts = np.cumsum(sizes) - sizes
    leading, others = np.zeros((levels, count, joined.shape[1])), [np.zeros((0, data.shape[1]))]
    for size in np.unique(sizes[sizes > 0]):  # Levels of one size go through LAPACK together.
        same = np.flatnonzero(sizes == size)
        R = np.asarray(np.linalg.qr(joined[starts[same, None] + np.arange(size)], mode="r"))
        leading[same, : min(size, count)] = R[:, :count]
        others.append(R[:, count:, count:].reshape(-1, data.shape[1]))
    return leading, np.vstack(others)


class MarginalGroups(Reformulation):
    id = "marginal_groups"
    label = "group effects integrated out and drawn back"

    def applies(self) -> bool:
        model = self.model
        groups = model.terms_of(Group)
        simple = len(groups) == 1 and groups[0].grouping.is_plain
        return simple and plain_gaussian(model) and only_terms(model, Population, Offset, Group)

    def pays(self) -> bool:
        return len(self.model.terms_of(Group)[0].places) <= MOST_EFFECTS

    def gives_mode(self) -> bool:
        return True

    def work(self, textbook: float) -> float:
        return textbook * len(self.model.terms_of(Group)[0].grouping) / len(self.model.rows)

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        model = self.model
        response, (group,), rows = model.responses[0], model.terms_of(Group), model.rows
        block, count = group.block, len(group.places)
        codes = group.grouping.codes(rows.frame)[0]
        leading, others = rotate_levels(
            rows.matrix(group.design), augmented_design(model), codes, len(group.grouping)
        )
        textbook, Z = block.fragment(build), leading[:, :, :count]
        sigma = response.operands()[1].stan
        fragment = Fragment(
            "reformulations/marginal.stan.j2",
            # Whitening gives uncorrelated effects the identity, so that `|` and `||` share a program.
            {**textbook.context, "sigma": sigma, "has_root": block.correlated or build.whitened},
            {
                **textbook.data,
                "P": others.shape[1],
                "R": triangular_factor(others),
                "XY": leading[:, :, count:].swapaxes(0, 1),
                "Z": Z[:, 0, 0] if block.single else np.moveaxis(Z, 0, 2),
            },
            [
                *response.scalars.values(),
                *(one for one in textbook.parameters if one is not block.standardised),
            ],
            {"coefficients": response.predictors["mu"].population.coefficients(build)},
        )
        return tree.substitute(response.key, fragment)
