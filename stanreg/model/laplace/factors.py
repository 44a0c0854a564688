"""Gaussian blocks, gathered into factors: sets of effects that have the same levels."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stanreg.model.laplace.coordinates import Coordinates
from stanreg.terms.gaussian_block import Effect, GaussianBlock

#: A level's effects are factorised together, at a cost that grows with the cube of their number.
MOST_TOGETHER = 8
#: A profile may all but rule a level out. Its multiplier is kept above this, so that the precision stays finite.
_LEAST_MULTIPLIER = 1e-8


@dataclass(frozen=True, eq=False)
class Member:
    """An effect, with the block that it belongs to."""

    block: GaussianBlock
    effect: Effect


@dataclass(frozen=True, eq=False)
class Factor:
    """As one vector, its values run effect after effect, and within each level after level."""

    members: Sequence[Member]

    @property
    def levels(self) -> int:
        return self.members[0].effect.design.shape[1]

    @property
    def size(self) -> int:
        return self.levels * len(self.members)

    @property
    def is_basis(self) -> bool:
        """Whether a row has a part in most of its levels, as in a smooth."""
        design = self.members[0].effect.design
        return isinstance(design, np.ndarray) or 2 * design.nnz > np.prod(design.shape) > 2 * design.shape[0]

    def sd_places(self, coordinates: Coordinates) -> list[int]:
        """The coordinate of each effect's standard deviation."""
        return [coordinates.places[member.block.sd][member.effect.element] for member in self.members]

    def scale_places(self, coordinates: Coordinates) -> list[int]:
        """The free coordinates that its prior depends on."""
        places = self.sd_places(coordinates)
        for block in dict.fromkeys(member.block for member in self.members):
            for parameter in block.scales[1:]:
                places += list(coordinates.places.get(parameter, ()))
        return [place for place in dict.fromkeys(places) if coordinates.free[place]]

    def covariances(self, coordinates: Coordinates, natural: np.ndarray) -> np.ndarray:
        """The prior covariance of each level's effects, as levels (or one for all) x effects x effects."""
        root = np.eye(len(self.members))
        for k, member in enumerate(self.members):
            correlations = member.block.correlations
            if correlations in coordinates.places and member.effect.position == 0:
                together = slice(k, k + len(member.block.effects))
                root[together, together] = coordinates.value_of(correlations, natural)
        root *= natural[self.sd_places(coordinates), None]
        return (root @ root.T) * self.multipliers(coordinates, natural)[:, None, None] ** 2

    def multipliers(self, coordinates: Coordinates, natural: np.ndarray) -> np.ndarray:
        """What multiplies each level's prior standard deviation; a single one if they are alike."""
        profile = self.members[0].block.profile
        if profile is None:
            return np.ones(1)
        scales = {
            parameter.stan: natural[coordinates.places[parameter], None] for parameter in profile.scales
        }
        return np.maximum(np.abs(profile.multipliers(scales)[:, 0]), _LEAST_MULTIPLIER)

    @cached_property
    def _pattern(self) -> tuple[np.ndarray, np.ndarray]:
        """The columns and row starts of a sparse matrix that joins each level's effects."""
        count = len(self.members)
        columns = np.tile(np.arange(self.size).reshape(count, -1).T.ravel(), count)
        return columns, np.arange(0, len(columns) + 1, count)

    def matrix(self, by_level: np.ndarray) -> Any:
        """Levels x effects x effects as one sparse matrix."""
        from scipy import sparse

        entries = np.broadcast_to(by_level, (self.levels, *by_level.shape[-2:])).swapaxes(0, 1).ravel()
        return sparse.csr_array((entries, *self._pattern), (self.size, self.size))

    def by_level(self, matrix: Any) -> np.ndarray:
        """Levels x effects x effects: the entries of a symmetric matrix that join a level to itself."""
        count = len(self.members)
        entries = np.empty((self.levels, count, count))
        for gap in range(count):
            first = np.arange(count - gap)
            diagonal = matrix.diagonal(gap * self.levels).reshape(-1, self.levels).T
            entries[:, first, first + gap] = diagonal
            entries[:, first + gap, first] = diagonal
        return entries

    def times(self, by_level: np.ndarray, values: np.ndarray) -> np.ndarray:
        """`matrix(by_level) @ values`, without forming the matrix."""
        effects = values.reshape(len(self.members), self.levels)
        if len(by_level) == 1:
            return (by_level[0] @ effects).ravel()
        return np.einsum("ljk,kl->jl", by_level, effects).ravel()


def factors_of(blocks: Sequence[GaussianBlock], coordinates: Coordinates) -> list[Factor]:
    """The factors in the order in which they are integrated out: those with the most levels first."""
    by_levels: dict[Hashable, list[list[Member]]] = {}
    for block in blocks:
        members = [Member(block, effect) for effect in block.effects]
        inseparable = [members] if block.correlations in coordinates.places else [[one] for one in members]
        alone = block.levels is None or block.profile is not None
        sets = by_levels.setdefault(block if alone else block.levels, [[]])
        for together in inseparable:
            if sets[-1] and len(sets[-1]) + len(together) > MOST_TOGETHER:
                sets.append([])
            sets[-1] += together
    factors = [Factor(members) for sets in by_levels.values() for members in sets]
    # Integrating out a basis would join the levels of every later factor.
    return sorted(factors, key=lambda factor: (factor.is_basis, -factor.levels))
