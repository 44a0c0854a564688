"""Which trees `compare_trees` tries. Leaves are the positions of the levels."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import combinations
from typing import Any

#: The categories on the left and on the right of a node. The left holds the earliest.
Split = tuple[tuple[int, ...], tuple[int, ...]]
#: Gives the score of each split, fitting those that are new.
Scorer = Callable[[Iterable[Split]], Mapping[Split, float]]

#: Every tree is tried up to this many categories: 945 trees from 301 splits.
MOST_FOR_ALL_TREES = 6


def leaves(tree: Any) -> tuple[int, ...]:
    return tuple(sorted(leaves(tree[0]) + leaves(tree[1]))) if isinstance(tree, tuple) else (tree,)


def splits(tree: Any) -> list[Split]:
    if not isinstance(tree, tuple):
        return []
    return [(leaves(tree[0]), leaves(tree[1])), *splits(tree[0]), *splits(tree[1])]


def _pair(one: Any, other: Any) -> Any:
    return (one, other) if leaves(one) < leaves(other) else (other, one)


def _grafts(tree: Any, branch: Any) -> Iterator[Any]:
    """The tree with one more branch, at each place in turn."""
    yield _pair(tree, branch)
    if isinstance(tree, tuple):
        for side, rest in (tree, tree[::-1]):
            yield from (_pair(grown, rest) for grown in _grafts(side, branch))


def _rotations(tree: Any) -> Iterator[Any]:
    """The trees in which one branch has changed places with its parent's sibling."""
    if isinstance(tree, tuple):
        for side, rest in (tree, tree[::-1]):
            if isinstance(side, tuple):
                yield from (_pair(up, _pair(down, rest)) for up, down in (side, side[::-1]))
            yield from (_pair(turned, rest) for turned in _rotations(side))


def _cuts(tree: Any) -> Iterator[tuple[Any, Any]]:
    """Each branch, with what is left of the tree without it."""
    if isinstance(tree, tuple):
        for side, rest in (tree, tree[::-1]):
            yield side, rest
            yield from ((branch, _pair(stump, rest)) for branch, stump in _cuts(side))


def _moves(tree: Any) -> Iterator[Any]:
    """The trees in which one branch has moved to any other place."""
    for branch, stump in _cuts(tree):
        yield from _grafts(stump, branch)


@cache
def all_trees(count: int) -> Sequence[Any]:
    if count == 1:
        return (0,)
    return tuple(grown for tree in all_trees(count - 1) for grown in _grafts(tree, count - 1))


def _merged(count: int, score: Scorer, baseline: Callable[[Split], float]) -> Any:
    """From single categories, join again and again the two branches that the predictors tell apart least."""
    branches: list[Any] = list(range(count))
    while len(branches) > 1:
        pairs = {splits(pair := _pair(*two))[0]: pair for two in combinations(branches, 2)}
        scores = score(pairs)
        joined = pairs[max(pairs, key=lambda split: scores[split] / baseline(split))]
        branches = [*(branch for branch in branches if branch not in joined), joined]
    return branches[0]


def search(count: int, score: Scorer, baseline: Callable[[Split], float]) -> dict[Any, float]:
    """The score of each tree that was tried. `baseline` is a split's score without predictors."""
    totals: dict[Any, float] = {}

    def best_of(trees: Iterable[Any]) -> Any:
        parts = {tree: splits(tree) for tree in trees}
        scores = score(split for own in parts.values() for split in own)
        totals.update({tree: sum(scores[split] for split in own) for tree, own in parts.items()})
        return max(totals, key=totals.__getitem__)

    if count <= MOST_FOR_ALL_TREES:
        best_of(all_trees(count))
        return totals
    tree, better = None, best_of([_merged(count, score, baseline)])
    while better != tree:
        # Rotations need two new fits each, so the many other moves wait until no rotation helps.
        tree, better = better, best_of(_rotations(better))
        if better == tree:
            better = best_of(_moves(tree))
    return totals
