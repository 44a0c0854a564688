"""Binary trees over labels, written as nested pairs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from stanreg.core.errors import FamilyError, LimitError
from stanreg.core.limits import MAX_CATEGORIES, MAX_NESTING
from stanreg.families.categories import plain_label

_EXAMPLE = "as in cond_log((1, (2, (3, 4))))"


class Node(NamedTuple):
    """A split of the leaves `start:stop`, counted from the left, into `start:cut` and `cut:stop`."""

    start: int
    cut: int
    stop: int


def flatten(tree: Any) -> tuple[list[Any], list[Node]]:
    """The leaves from left to right, and the nodes in pre-order."""
    if not isinstance(tree, tuple | list):
        raise FamilyError(f"cond_log needs a tree of nested pairs of categories, {_EXAMPLE}, not {tree!r}.")
    leaves: list[Any] = []
    nodes: list[Node] = []

    def visit(branch: Any, depth: int) -> None:
        if depth > MAX_NESTING or len(leaves) >= MAX_CATEGORIES:
            raise LimitError(
                f"A tree may be {MAX_NESTING} pairs deep and have {MAX_CATEGORIES} categories. "
                "For a longer chain, put the levels in order and use family='cond_log_1'."
            )
        if not isinstance(branch, tuple | list):
            leaves.append(plain_label(branch))
            return
        if len(branch) != 2:
            raise FamilyError(
                f"Each node of a tree has two branches, but {branch!r:.200} has {len(branch)}. "
                f"Nest them in pairs, {_EXAMPLE}."
            )
        start = len(leaves)
        visit(branch[0], depth + 1)
        cut = len(leaves)
        visit(branch[1], depth + 1)
        nodes.append(Node(start, cut, len(leaves)))

    visit(tree, 0)
    return leaves, sorted(nodes, key=lambda node: (node.start, -node.stop))


def nest(leaves: Sequence[Any], nodes: Sequence[Node]) -> Any:
    """The nested pairs that `flatten` took apart."""
    branches = {(k, k + 1): leaf for k, leaf in enumerate(leaves)}
    for start, cut, stop in reversed(nodes):
        branches[start, stop] = (branches[start, cut], branches[cut, stop])
    return branches[0, len(leaves)]
