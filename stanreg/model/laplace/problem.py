"""A latent Gaussian model, laid out for Newton's method."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from stanreg.model.checked import CheckedModel
from stanreg.model.laplace.coordinates import Coordinates
from stanreg.model.laplace.factors import factors_of
from stanreg.model.laplace.hazard import HazardLikelihood, has_smooth_hazard
from stanreg.model.laplace.likelihood import Likelihood
from stanreg.model.structure import Structure

#: The columns of signs from which variances are estimated (Hutchinson 1990). A power of two, for a Hadamard matrix.
_PROBES = 16
#: The most of them over which the likelihood is averaged, each with its negative.
_MOST_PAIRS = 8


@dataclass(frozen=True)
class Position:
    """The effects, factor after factor, and the other parameters' coordinates."""

    effects: np.ndarray
    point: np.ndarray


class Problem:
    """What stays the same from step to step."""

    def __init__(self, model: CheckedModel, structure: Structure) -> None:
        self.model = model
        self.structure = structure
        sampled = [one for one in model.parameters if not one.derived and (one.slots or not one.size)]
        stand_ins = [block for block in structure.blocks if block.stand_in]
        shrunk = {block.variable for block in stand_ins}
        sampled = [one for one in sampled if one not in shrunk] + [block.sd for block in stand_ins]
        #: The prior of each slot among the coordinates.
        self.assigned = {
            **model.assigned,
            **{one.sd.slots[0]: one.stand_in for one in stand_ins if one.stand_in},
        }
        self.coordinates = Coordinates(self.assigned, sampled)
        self.factors = factors_of(structure.blocks, self.coordinates)
        kind = HazardLikelihood if has_smooth_hazard(model) and not structure.curved else Likelihood
        self.likelihood = kind(model, self.coordinates, self.factors)
        ends = np.cumsum([0, *(factor.size for factor in self.factors)])
        #: Where each factor's effects lie, and their number in all.
        self.slices = [slice(start, stop) for start, stop in pairwise(ends)]
        self.size = int(ends[-1])
        #: The coordinates that each factor's prior depends on, and all of those.
        self.scales_of = [factor.scale_places(self.coordinates) for factor in self.factors]
        self.scales = np.array(sorted({place for places in self.scales_of for place in places}), int)
        count = sum(len(factor.members) for factor in self.factors)
        #: So many of the first columns of `noise` give each row's effects their exact covariance.
        self.pairs = min(_MOST_PAIRS, 2 ** max(1, (count - 1).bit_length()))
        self.noise = self._signs()

    def _signs(self) -> np.ndarray:
        """Columns of signs for the effects and coordinates, in which a level's effects are orthogonal."""
        from scipy.linalg import hadamard

        rng = np.random.default_rng(0)
        patterns = hadamard(_PROBES)
        levels = [factor.levels for factor in self.factors for _ in factor.members]
        of_effects = np.repeat(patterns[np.arange(len(levels)) % _PROBES], levels, axis=0)
        # Random signs for each set of `pairs` columns keep the levels from moving together.
        flips = rng.choice([-1.0, 1.0], (self.size, _PROBES // self.pairs)).repeat(self.pairs, axis=1)
        of_coordinates = rng.choice([-1.0, 1.0], (len(self.coordinates), _PROBES))
        return np.vstack([of_effects * flips, of_coordinates * self.coordinates.free[:, None]])

    def column(self, position: Position) -> np.ndarray:
        """The effects and the natural values, as the likelihood takes a point."""
        return np.concatenate([position.effects, self.coordinates.natural(position.point)])[:, None]

    def precisions(self, point: np.ndarray) -> list[np.ndarray]:
        """Each factor's prior precisions, as levels (or one for all) x effects x effects."""
        natural = self.coordinates.natural(point)
        return [np.linalg.inv(factor.covariances(self.coordinates, natural)) for factor in self.factors]

    def penalty_gradient(self, precisions: Sequence[np.ndarray], effects: np.ndarray) -> np.ndarray:
        """The prior precision times the effects."""
        gradient = np.empty(self.size)
        for factor, precision, place in zip(self.factors, precisions, self.slices, strict=True):
            gradient[place] = factor.times(precision, effects[place])
        return gradient
