"""The nests of a nested logit: sets of alternatives that are closer substitutes for each other than for the rest."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, FamilyError, listing
from stanreg.design.levels import MISSING, Levels
from stanreg.families.base import Dpar
from stanreg.families.categories import plain_label
from stanreg.families.pools import Pools

#: The default prior has its median at the plain logit, and keeps clear of zero, where utilities are infinite.
_PRIOR = "lognormal(0, 1)"


def _checked(nests: Mapping[Any, Any]) -> dict[str, list[Any]]:
    """Each nest's members, as plain labels and as dicts of one inner nest each."""
    for name in nests:
        if not (isinstance(name, str) and f"lambda_{name}".isidentifier()):
            raise FamilyError(
                f"The nest {name!r} names a parameter, so it may hold only letters, digits and '_'."
            )
    return {name: _members(name, given) for name, given in nests.items()}


def _members(name: str, given: Any) -> list[Any]:
    if isinstance(given, Mapping) or not pd.api.types.is_list_like(given):
        given = [given]
    if isinstance(given, set | frozenset):
        given = sorted(given, key=str)
    members: list[Any] = []
    for member in given:
        if isinstance(member, Mapping):
            members += [{inner: held} for inner, held in _checked(member).items()]
        elif pd.api.types.is_scalar(member) and pd.notna(member):
            members.append(plain_label(member))
        else:
            raise FamilyError(
                f"The nest {name!r} holds {member!r}, which is no alternative. To hold another nest, name it, "
                "as in {'land': ['car', {'public': ['train', 'bus']}]}."
            )
    if len(members) < 2:
        raise FamilyError(
            f"The nest {name!r} needs a list of two alternatives or more, of which any may be another nest. "
            "Leave out an alternative that stands alone."
        )
    return members


def _flattened(nests: Mapping[str, list[Any]], outer: str = "") -> Iterator[tuple[str, str, list[Any]]]:
    """Each nest before those within it: its name, that of the nest which holds it or "", and its own alternatives."""
    for name, members in nests.items():
        yield name, outer, [member for member in members if not isinstance(member, dict)]
        for member in members:
            if isinstance(member, dict):
                yield from _flattened(member, name)


def _described(members: list[Any]) -> str:
    texts = []
    for member in members:
        if isinstance(member, dict):
            texts += [f"({name} = {_described(held)})" for name, held in member.items()]
        else:
            texts.append(str(member))
    return ", ".join(texts)


@dataclass(frozen=True)
class Tier:
    """One step up the tree, in which rows, or the branches of the tier below, join in branches."""

    branches: Pools
    #: For each branch: the nest whose lambda divides its members' utilities, and its situation.
    nest: np.ndarray
    unit: np.ndarray


class Nests:
    """A tree whose nests are numbered from 0, outer ones first. Its root comes last, and has a lambda of 1.

    A row is known by `member`: its alternative's place among all that are nested, or one past the last.
    """

    def __init__(self, nests: Mapping[str, Sequence[Any]] | None) -> None:
        if not isinstance(nests, Mapping | None):
            raise FamilyError("nests is a dict of lists, as in nests={'public': ['train', 'bus']}.")
        self.members = _checked(nests or {})
        flat = list(_flattened(self.members))
        self.names = [name for name, _, _ in flat]
        self._levels = Levels(tuple(label for _, _, labels in flat for label in labels))
        self._refuse_repeats()
        root = len(self)
        self._nest = np.repeat(np.arange(root + 1), [*(len(labels) for _, _, labels in flat), 1])
        #: The nest that holds each nest.
        self.parents = np.array([self.names.index(outer) if outer else root for _, outer, _ in flat], int)
        # For each nest, and then for the root: the nests that lead to it from the root.
        self._paths = [[root]] * (root + 1)
        for nest, parent in enumerate(self.parents):
            self._paths[nest] = [*self._paths[parent], nest]
        #: The most nests that hold any alternative.
        self.depth = max(map(len, self._paths)) - 1
        self.dpars = tuple(
            Dpar(f"lambda_{name}", ("log",), lower=0, prior=_PRIOR, alias=f"lambda{k}", uniform=True)
            for k, name in enumerate(self.names, 1)
        )

    def _refuse_repeats(self) -> None:
        labels = pd.Index(self._levels.names)
        if labels.has_duplicates:
            raise FamilyError(
                f"nests has {listing(labels[labels.duplicated()])} twice. Put each in one nest."
            )
        names = pd.Index(self.names)
        if names.has_duplicates:
            raise FamilyError(
                f"Two nests are called {listing(names[names.duplicated()])}. Give each its own name; "
                "bf(..., lambda_b='lambda_a') lets the nests a and b share their parameter."
            )

    def __len__(self) -> int:
        return len(self.names)

    def __str__(self) -> str:
        return "; ".join(f"{name} = {_described(members)}" for name, members in self.members.items())

    def places(self, alternatives: pd.Series) -> np.ndarray:
        """Each row's `member`, NaN where the alternative is missing."""
        codes = self._levels.codes(alternatives)
        return np.where(codes == MISSING, np.nan, np.where(codes < 0, len(self._levels), codes))

    def of(self, member: np.ndarray) -> np.ndarray:
        """Each row's innermost nest, or the root."""
        return self._nest[member.ravel().astype(np.intp)]

    def tiers(self, member: np.ndarray, units: np.ndarray) -> list[Tier]:
        """The steps from the rows up to the situations, which are the branches of the last.

        In the tiers below a nest's own, its alternatives form one branch with its lambda, which changes nothing.
        """
        tiers = []
        nest = self.of(member)
        unit = units.ravel()
        for depth in range(self.depth, -1, -1):
            at_depth = np.array([path[: depth + 1][-1] for path in self._paths])[nest]
            branches = Pools(unit * (len(self) + 1) + at_depth)
            nest = at_depth[branches.first]
            unit = unit[branches.first]
            tiers.append(Tier(branches, nest, unit))
        return tiers

    def check(self, member: np.ndarray, units: np.ndarray, unit: str) -> None:
        """Refuse nests whose lambda the data say nothing about."""
        if absent := [label for k, label in enumerate(self._levels.labels) if k not in member]:
            raise DataError(
                f"nests has {listing(absent)}, which no {unit} offers. Correct it, or leave it out."
            )
        # The nests that decide between two members in some situation.
        tiers = self.tiers(member, units)
        deciding = {int(nest) for tier in tiers for nest in np.unique(tier.nest[tier.branches.sizes > 1])}
        for k, name in enumerate(self.names):
            if k not in deciding:
                raise DataError(
                    f"No {unit} offers two alternatives of the nest {name!r} that no inner nest joins, so its "
                    "lambda cancels. Leave it out."
                )
        if len(self) not in deciding:
            raise DataError(
                f"All alternatives of each {unit} are in one nest, so lambda only rescales the coefficients. "
                "Nest those that are alike, and leave the others out."
            )

    def log_chances(
        self, utilities: np.ndarray, lambdas: Sequence[np.ndarray], member: np.ndarray, units: np.ndarray
    ) -> np.ndarray:
        """Rows x draws: the sum, over the tiers, of the log probability of the row's way within its branch."""
        scales = np.array(np.broadcast_arrays(*lambdas, 1.0))
        total = np.zeros(utilities.shape)
        # The utilities of a tier's members, and the member that each row is or lies in.
        values = utilities
        holder = np.arange(len(utilities))
        for tier in self.tiers(member, units):
            scale = scales[tier.nest]
            scaled = values / scale[tier.branches.of]
            inclusive = tier.branches.log_totals(scaled)
            total += (scaled - inclusive[tier.branches.of])[holder]
            values = scale * inclusive
            holder = tier.branches.of[holder]
        return total
