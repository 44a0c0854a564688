"""Effects for levels of a grouping factor that the model never saw."""

import hashlib
from functools import cached_property

import numpy as np

from stanreg.core.errors import DataError
from stanreg.terms.group_block import GroupBlock
from stanreg.terms.scope import Request

METHODS = ("uncertainty", "gaussian", "old_levels")


class NewLevels:
    """Each level's randomness comes from the seed and its own name.

    So it is the same in every chunk and predictor, and does not depend on the other rows.
    """

    def __init__(self, block: GroupBlock, request: Request) -> None:
        if block.grouping.root is not None and request.sample_new_levels == "gaussian":
            raise DataError(
                f"New levels of {block.grouping.name!r} have no place in its cov= matrix. "
                "Use sample_new_levels='uncertainty'."
            )
        self.block, self.request = block, request

    @cached_property
    def _roots(self) -> list[np.ndarray]:
        draws = self.request.draws
        return [
            draws.take(sd.names).T[:, :, None] * np.linalg.cholesky(self.block.correlation_matrices(draws, k))
            for k, sd in enumerate(self.block.sds)
        ]

    def effect(self, label: str, stratum: int, column: int, known: np.ndarray) -> np.ndarray:
        """Draws of one coefficient. `known` locates the old levels' effects in the draws."""
        request, grouping, count = self.request, self.block.grouping, len(self.request.draws)
        gaussian = request.sample_new_levels == "gaussian"
        # All blocks of one factor borrow from the same old level, but draw their own normals.
        identity = f"{self.block.id if gaussian else grouping.name}\0{label}".encode()
        rng = np.random.default_rng([request.seed, int.from_bytes(hashlib.sha256(identity).digest()[:8])])
        if gaussian:
            root = self._roots[stratum][:, column]
            return (root * rng.standard_normal(root.shape)).sum(axis=1)
        donors = rng.choice(
            known[grouping.stratum == stratum], 1 if request.sample_new_levels == "old_levels" else count
        )
        chosen = request.draws.chosen
        return request.draws.values[donors, np.arange(count) if chosen is None else chosen]
