"""Effects for levels of a grouping factor that the model never saw."""

from functools import cached_property
from threading import Lock

import numpy as np

from stanreg.core.errors import DataError
from stanreg.terms.group_block import GroupBlock
from stanreg.terms.known_covariance import KnownCovariance
from stanreg.terms.scope import Request

METHODS = ("gaussian", "uncertainty", "old_levels")


class NewLevels:
    """Each level's randomness comes from the seed and its own name.

    So it is the same in every chunk and predictor, and does not depend on the other rows.
    """

    def __init__(self, block: GroupBlock, request: Request) -> None:
        self.block, self.request = block, request
        self._relatives: dict[tuple[int, int], np.ndarray] = {}
        self._lock = Lock()

    @cached_property
    def _roots(self) -> list[np.ndarray]:
        return self.block.covariance_roots(self.request.draws)

    def _normal(self, label: str, stratum: int, column: int) -> np.ndarray:
        """One coefficient of a level's draws from the fitted normal distribution."""
        root, rng = self._roots[stratum][:, column], self.request.generator(f"{self.block.id}\0{label}")
        return (root * rng.standard_normal(root.shape)).sum(axis=1)

    def _related(
        self, covariance: KnownCovariance, stratum: int, column: int, known: np.ndarray
    ) -> np.ndarray:
        """The matrix's unfitted levels x draws, from their joint normal distribution given the fitted ones."""
        with self._lock:  # chunks run in threads, and would each compute it
            if (stratum, column) not in self._relatives:
                regression, root = covariance.conditional
                noise = np.array([self._normal(name, stratum, column) for name in covariance.unfitted.names])
                self._relatives[stratum, column] = regression @ self.request.draws.at(known) + root @ noise
            return self._relatives[stratum, column]

    def effect(self, label: str, stratum: int, column: int, known: np.ndarray) -> np.ndarray:
        """Draws of one coefficient. `known` locates the old levels' effects in the draws."""
        request, grouping, count = self.request, self.block.grouping, len(self.request.draws)
        method, covariance = request.sample_new_levels, grouping.covariance
        place = covariance.unfitted.position(label) if covariance else None
        if covariance and place is not None and method != "old_levels":
            if self.block.tails:
                raise DataError(
                    f"The new level {label!r} of {grouping.name!r} cannot be drawn given its relatives under "
                    'dist = "student". Fit it as an unused level, with drop_unused_levels=False.'
                )
            return self._related(covariance, stratum, column, known)[place]
        if method == "gaussian":
            tails, identity = self.block.tails, f"scale\0{grouping.name}\0{label}"
            scale = tails.sample(request.draws, request.generator(identity)) if tails else 1.0
            if covariance:
                # A level outside the matrix has no relatives, and the fitted levels' mean variance.
                scale = scale * np.sqrt(np.square(covariance.root).sum(axis=1).mean())
            return scale * self._normal(label, stratum, column)
        # All blocks of one factor borrow from the same old level.
        rng = request.generator(f"{grouping.name}\0{label}")
        donors = rng.choice(known[grouping.stratum == stratum], 1 if method == "old_levels" else count)
        chosen = request.draws.chosen
        return request.draws.values[donors, np.arange(count) if chosen is None else chosen]
