"""Conditional logistic regression: a binary tree over the categories, with a logistic model at each node."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from string import ascii_lowercase
from typing import Any, Self

import numpy as np
import pandas as pd

from stanreg.core.errors import FamilyError, listing, suggestion, warn
from stanreg.core.links import softplus
from stanreg.design.levels import Levels, label_name
from stanreg.families.base import Dpar, Form, Known, Pull, binary_pulls, mu
from stanreg.families.builtin.trees import Node, flatten, nest
from stanreg.families.categories import Categories
from stanreg.families.values import Values


def node_name(position: int) -> str:
    """mu, mub, muc, ..., muz, muaa, muab, ..."""
    rounds, letter = divmod(position, len(ascii_lowercase))
    prefix = ascii_lowercase[rounds - 1] if rounds else ""
    return "mu" + prefix + (ascii_lowercase[letter] if position else "")


class Tree(Categories):
    """Each node's predictor is the log odds of its left branch. A subclass gives `grow`."""

    link = "logit"
    log_concave = ("logit",)
    dpars: tuple[Dpar, ...] = (mu("logit"),)
    template = "families/cond_log.stan.j2"
    form = Form.LOGISTIC_NODES
    #: The position among the levels of each leaf, from left to right. Stan numbers the categories so.
    leaves: list[int]
    #: By parameter name, in pre-order.
    nodes: dict[str, Node]

    def grow(self, levels: Levels) -> tuple[list[int], list[Node]]:
        """The leaves and the nodes over these levels."""
        raise NotImplementedError

    def learn(self, response: pd.DataFrame, known: Known) -> Self:
        learned = super().learn(response, known)
        learned.leaves, nodes = self.grow(learned.levels)
        learned.nodes = {node_name(k): node for k, node in enumerate(nodes)}
        learned.dpars = tuple(Dpar(name, main=True) for name in learned.nodes)
        return learned

    @property
    def tree(self) -> Any:
        """Nested pairs of the response's own labels."""
        return nest(self.stan_labels(), list(self.nodes.values()))

    @property
    def splits(self) -> dict[str, tuple[tuple[Any, ...], tuple[Any, ...]]]:
        """The labels on the left and on the right of each node."""
        labels = tuple(self.stan_labels())
        return {
            name: (labels[start:cut], labels[cut:stop]) for name, (start, cut, stop) in self.nodes.items()
        }

    def dichotomies(self) -> list[tuple[Sequence[Any], Sequence[Any]]]:
        return list(self.splits.values())

    def notes(self) -> dict[str, str]:
        lines = (
            f"{name} = log odds of "
            + " against ".join("{" + ", ".join(map(str, side)) + "}" for side in sides)
            for name, sides in self.splits.items()
        )
        return {"Nodes": "\n".join(lines)}

    def _places(self, y: np.ndarray) -> np.ndarray:
        """Each row's leaf, counted from the left."""
        return np.argsort(self.leaves)[y.astype(np.intp)]

    def branches(self, y: np.ndarray) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Each node's name, with masks of the rows that go left and right there."""
        places = self._places(y)
        for name, (start, cut, stop) in self.nodes.items():
            yield name, (start <= places) & (places < cut), (cut <= places) & (places < stop)

    def pulls(self, y: np.ndarray, known: Known) -> Iterator[Pull]:
        for name, left, right in self.branches(y):
            yield from binary_pulls(name, left, right)

    def stan_labels(self) -> list[Any]:
        return [self.levels.labels[k] for k in self.leaves]

    def stan_response(self, y: np.ndarray) -> np.ndarray:
        return self._places(y) + 1

    def linear(self, p: Values) -> np.ndarray:
        return np.stack([np.broadcast_to(p.linear(name), p.shape) for name in self.nodes])

    def linear_labels(self, channels: Collection[str]) -> list[Any] | None:
        return list(self.nodes)

    def log_probabilities(self, p: Values) -> np.ndarray:
        # A branch's first leaf holds the log probability of reaching that branch.
        result = np.zeros((len(self.leaves), *p.shape))
        for name, (start, cut, _) in self.nodes.items():
            odds, left = p.linear(name), self.leaves[start]
            shared = np.log1p(np.exp(-np.abs(odds)))
            result[self.leaves[cut]] = result[left] - np.maximum(odds, 0) - shared
            result[left] += np.minimum(odds, 0) - shared
        return result

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        total = np.zeros(p.shape)
        for name, left, right in self.branches(y[:, 0]):
            odds = np.broadcast_to(p.linear(name), p.shape)
            total[left] -= softplus(-odds[left])
            total[right] -= softplus(odds[right])
        return total


class CondLog(Tree):
    """Any binary tree over the categories, as nested pairs of labels: `cond_log((1, (2, (3, 4))))`.

    The nodes, in pre-order, are `mu`, `mub`, `muc`, ...; each is the log odds of its left branch.
    """

    name = "cond_log"

    def __init__(self, tree: Any = None, link: str | None = None, **links: str) -> None:
        super().__init__(link, **links)
        self._labels, self._shape = flatten(tree)
        self._refuse_repeats(list(map(label_name, self._labels)))
        self.options["tree"] = nest(self._labels, self._shape)

    def _refuse_repeats(self, keys: list[Any]) -> None:
        counts = Counter(keys)
        repeated = {key: label for key, label in zip(keys, self._labels, strict=True) if counts[key] > 1}
        if repeated:
            raise FamilyError(f"The tree repeats {listing(repeated.values())}. Give each category one leaf.")

    def learn_levels(self, values: pd.Series, known: Known) -> Levels:
        declared, seen = Levels.learn(values, keep_unused=True), set(Levels.learn(values).labels)
        places = [declared.position(label) for label in self._labels]
        if invented := [label for label, place in zip(self._labels, places, strict=True) if place is None]:
            raise FamilyError(
                f"The tree has {listing(invented)}, which {values.name!r} never takes. "
                f"{suggestion(invented[0], declared.names)}"
            )
        self._refuse_repeats(places)
        kept = [label for k, label in enumerate(declared.labels) if k in places]
        if omitted := [label for label in declared.labels if label in seen and label not in kept]:
            raise FamilyError(
                f"The tree omits {listing(omitted)}, which {values.name!r} takes. "
                "Give each category a leaf, or drop those rows."
            )
        if empty := [label for label in kept if label not in seen]:
            warn(
                f"{values.name!r} never takes {listing(empty)}. It keeps its leaf, and the priors shape its node."
            )
        return Levels(tuple(kept), declared.ordered)

    def grow(self, levels: Levels) -> tuple[list[int], list[Node]]:
        return levels.codes(self._labels).tolist(), self._shape


class Chain(Tree):
    """The tree `(1, (2, (3, ...)))` over the levels in order: each against all later ones."""

    name = "cond_log_1"

    def grow(self, levels: Levels) -> tuple[list[int], list[Node]]:
        count = len(levels)
        return list(range(count)), [Node(k, k + 1, count) for k in range(count - 1)]


class TwoPairs(Tree):
    """The tree `((1, 2), (3, 4))` over four levels in order."""

    name = "cond_log_2"

    def grow(self, levels: Levels) -> tuple[list[int], list[Node]]:
        if len(levels) != 4:
            raise FamilyError(
                f"cond_log_2 needs four categories, but the response has {len(levels)}: "
                f"{listing(levels.labels)}. Give your own tree to cond_log()."
            )
        return flatten(((0, 1), (2, 3)))
