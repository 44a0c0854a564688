"""The nests of a nested logit: sets of alternatives that are closer substitutes for each other than for the rest."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, FamilyError, listing
from stanreg.design.levels import MISSING, Levels
from stanreg.families.base import Dpar
from stanreg.families.categories import plain_label
from stanreg.families.pools import Pools


def _members(name: Any, labels: Any) -> list[Any]:
    if not (isinstance(name, str) and f"lambda_{name}".isidentifier()):
        raise FamilyError(
            f"The nest {name!r} names a parameter, so it may hold only letters, digits and '_'."
        )
    if isinstance(labels, Mapping) or not pd.api.types.is_list_like(labels):
        labels = []
    labels = sorted(labels, key=str) if isinstance(labels, set | frozenset) else list(labels)
    if len(labels) < 2 or not all(pd.api.types.is_scalar(label) and pd.notna(label) for label in labels):
        raise FamilyError(
            f"The nest {name!r} needs a list of two alternatives or more, and cannot hold another nest. "
            "Leave out an alternative that stands alone."
        )
    return list(map(plain_label, labels))


class Nests:
    """A row is known by `member`: its alternative's place among all that are nested, or one past the last."""

    def __init__(self, nests: Mapping[str, Sequence[Any]] | None) -> None:
        if not isinstance(nests, Mapping | None):
            raise FamilyError("nests is a dict of lists, as in nests={'public': ['train', 'bus']}.")
        self.members = {name: _members(name, labels) for name, labels in (nests or {}).items()}
        self._levels = Levels(tuple(label for labels in self.members.values() for label in labels))
        names = pd.Index(self._levels.names)
        if names.has_duplicates:
            raise FamilyError(f"nests has {listing(names[names.duplicated()])} twice. Put each in one nest.")
        self._nest = np.repeat(np.arange(len(self) + 1), [*map(len, self.members.values()), 1])
        # The default prior has its median at the plain logit, and keeps clear of zero, where utilities are infinite.
        self.dpars = tuple(
            Dpar(
                f"lambda_{name}", ("log",), lower=0, prior="lognormal(0, 1)", alias=f"lambda{k}", uniform=True
            )
            for k, name in enumerate(self.members, 1)
        )

    def __len__(self) -> int:
        return len(self.members)

    def __str__(self) -> str:
        return "; ".join(f"{name} = {', '.join(map(str, labels))}" for name, labels in self.members.items())

    def places(self, alternatives: pd.Series) -> np.ndarray:
        """Each row's `member`, NaN where the alternative is missing."""
        codes = self._levels.codes(alternatives)
        return np.where(codes == MISSING, np.nan, np.where(codes < 0, len(self._levels), codes))

    def of(self, member: np.ndarray) -> np.ndarray:
        """Each row's nest, or one past the last."""
        return self._nest[member.ravel().astype(np.intp)]

    def branches(self, member: np.ndarray, units: np.ndarray) -> Pools:
        """The rows of each nest in each situation. Those in no nest form one branch, whose lambda is 1."""
        return Pools(units.ravel() * (len(self) + 1) + self.of(member))

    def check(self, member: np.ndarray, units: np.ndarray, unit: str) -> None:
        """Refuse nests whose lambda the data say nothing about."""
        if absent := [label for k, label in enumerate(self._levels.labels) if k not in member]:
            raise DataError(
                f"nests has {listing(absent)}, which no {unit} offers. Correct it, or leave it out."
            )
        branches = self.branches(member, units)
        nest, situations = self.of(member[branches.first]), Pools(units[branches.first])
        for k, name in enumerate(self.members):
            if not (branches.sizes[nest == k] > 1).any():
                raise DataError(
                    f"No {unit} offers two alternatives of the nest {name!r}, so its lambda cancels. Leave it out."
                )
        if len(situations) == len(branches) and len(self) not in nest:
            raise DataError(
                f"All alternatives of each {unit} are in one nest, so lambda only rescales the coefficients. "
                "Nest those that are alike, and leave the others out."
            )

    def log_chances(
        self, utilities: np.ndarray, lambdas: Sequence[np.ndarray], member: np.ndarray, units: np.ndarray
    ) -> np.ndarray:
        """Rows x draws: the log probability of each row's branch, plus that of the row within it."""
        branches = self.branches(member, units)
        scale = np.array(np.broadcast_arrays(*lambdas, 1.0))[self.of(member)]
        scaled = utilities / scale
        inclusive = branches.log_totals(scaled)
        of_branch = Pools(units[branches.first]).log_shares(scale[branches.first] * inclusive)
        return (scaled - inclusive[branches.of]) + of_branch[branches.of]
