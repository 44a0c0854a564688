"""Normal effects with unknown scales, gathered into factors whose levels are exchangeable."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stanreg.core.parameter import Parameter
from stanreg.model.checked import CheckedModel
from stanreg.model.rough_fit.coordinates import Coordinates, correlation_root
from stanreg.terms.group import Group
from stanreg.terms.scope import Scope
from stanreg.terms.smooth import Smooth
from stanreg.terms.spatial import Car, SpectralField

#: A level's effects are factorised together, at a cost that grows with the cube of their number.
MOST_TOGETHER = 8


@dataclass(frozen=True, eq=False)
class Effect:
    """One effect of every level: a column of a group-level term, or the coefficients under one penalty."""

    scope: Scope
    #: Rows x levels, sparse.
    design: Any
    #: The variable that holds it, and its column there, or its first row in a smooth's vector.
    variable: Parameter
    place: int
    #: Its standard deviation, as a parameter and an element, and the correlations that it has a part in.
    sd: Parameter
    element: int
    root: Parameter | None = None
    #: In Stan, what multiplies each level's prior precision, if they differ. The rough fit takes it as one.
    uneven: str = ""


@dataclass(frozen=True, eq=False)
class Factor:
    """Effects with the same levels. As one vector they run effect after effect."""

    effects: Sequence[Effect]

    @property
    def levels(self) -> int:
        return self.effects[0].design.shape[1]

    @property
    def size(self) -> int:
        return self.levels * len(self.effects)

    def scales(self, coordinates: Coordinates) -> list[int]:
        """The coordinates that its prior depends on."""
        sds = [coordinates.places[one.sd][one.element] for one in self.effects]
        return sds + [
            at for one in self.effects if one.root and not one.element for at in coordinates.places[one.root]
        ]

    def covariance(self, coordinates: Coordinates, natural: np.ndarray) -> np.ndarray:
        """The prior covariance of a level's effects."""
        root = np.eye(len(self.effects))
        for k, effect in enumerate(self.effects):
            if effect.root and not effect.element:
                own = slice(k, k + effect.root.shape[0])
                root[own, own] = correlation_root(natural[coordinates.places[effect.root]], own.stop - k)
            root[k] *= natural[coordinates.places[effect.sd][effect.element]]
        return root @ root.T

    @cached_property
    def _pattern(self) -> tuple[np.ndarray, np.ndarray]:
        count = len(self.effects)
        columns = np.tile(np.arange(self.size).reshape(count, -1).T.ravel(), count)
        return columns, np.arange(0, len(columns) + 1, count)

    def matrix(self, blocks: np.ndarray) -> Any:
        """Levels x effects x effects as one sparse matrix."""
        from scipy import sparse

        entries = np.broadcast_to(blocks, (self.levels, *blocks.shape[-2:])).swapaxes(0, 1).ravel()
        return sparse.csr_array((entries, *self._pattern), (self.size, self.size))

    def blocks(self, matrix: Any) -> np.ndarray:
        """Levels x effects x effects: the entries of a symmetric matrix that join a level to itself."""
        count, levels = len(self.effects), self.levels
        found = np.empty((levels, count, count))
        for gap in range(count):
            first = np.arange(count - gap)
            found[:, first, first + gap] = found[:, first + gap, first] = (
                matrix.diagonal(gap * levels).reshape(-1, levels).T
            )
        return found


def factors_of(model: CheckedModel) -> list[Factor]:
    """The model's factors, those with the most levels first."""
    from scipy import sparse

    rows, sets = model.rows, dict[Hashable, dict[Hashable, list[Effect]]]()
    for term in model.terms_of(Group):
        block, grouping = term.block, term.grouping
        codes, weights = grouping.codes(rows.frame), grouping.weights(rows.frame)
        where = np.tile(np.arange(len(rows)), len(codes)), codes.ravel()
        root = block.roots[0] if block.roots else None
        for place, column in zip(term.places, rows.matrix(term.design).T, strict=True):
            design = sparse.csr_array(((weights * column).ravel(), where), (len(rows), len(grouping)))
            effect = Effect(term.scope, design, block.effects, place, block.sds[0], place, root)
            sets.setdefault(grouping.name, {}).setdefault(root or effect, []).append(effect)
    found: list[list[Effect]] = []
    for correlated in sets.values():
        found.append([])
        for effects in correlated.values():
            if found[-1] and len(found[-1]) + len(effects) > MOST_TOGETHER:
                found.append([])
            found[-1] += effects
    for smooth in model.terms_of(Smooth):
        penalised, first = smooth.matrix(rows)[:, smooth.slopes.size :], 0
        for k, size in enumerate(smooth.penalty_sizes):
            design = sparse.csr_array(penalised[:, first : first + size])
            found.append([Effect(smooth.scope, design, smooth.weights, first, smooth.sds, k)])
            first += size
    for car in model.terms_of(Car):
        field = SpectralField(car)
        design = sparse.csr_array(field.axes[car.places(rows.frame)])
        found.append([Effect(car.scope, design, field.coefficients, 0, car.sd, 0, uneven=field.precisions)])
    # A smooth is dense, so it must not come before a factor whose levels are independent.
    return sorted(
        map(Factor, found), key=lambda one: (one.effects[0].sd.slots[0].class_ != "sd", -one.levels)
    )
