"""Label switching: points that differ only in how a mixture's classes are numbered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

Point = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Labels:
    """Classes that can trade places without changing the likelihood."""

    #: Each class's Stan parameters, in corresponding order.
    classes: Sequence[Sequence[str]]
    #: The simplex of all classes' shares, if there is one, and the places of these classes in it.
    simplex: str = ""
    places: Sequence[int] = ()

    def table(self, point: Point) -> np.ndarray:
        """Classes x their values."""
        rows = ([np.ravel(point[name]) for name in names if name in point] for names in self.classes)
        return np.array([np.concatenate([[], *row]) for row in rows])

    def matching(self, point: Point, pivot: Point, scale: np.ndarray | None = None) -> np.ndarray:
        """For each class of the pivot, the class of the point that is most like it."""
        from scipy.optimize import linear_sum_assignment

        own, wanted = self.table(point), self.table(pivot)
        scale = np.vstack([own, wanted]).std(axis=0) if scale is None else scale
        with np.errstate(all="ignore"):
            gaps = np.nan_to_num(np.square((wanted[:, None] - own) / scale), posinf=0)
        return linear_sum_assignment(gaps.sum(axis=2))[1]

    def permuted(self, point: Point, order: np.ndarray) -> dict[str, np.ndarray]:
        """The point with its classes in this order."""
        moved = dict(point)
        for names, source in zip(self.classes, order, strict=True):
            pairs = zip(names, self.classes[source], strict=True)
            moved |= {new: point[old] for new, old in pairs if old in point}
        if self.simplex in point:
            moved[self.simplex] = np.array(point[self.simplex])
            moved[self.simplex][list(self.places)] = point[self.simplex][np.asarray(self.places)[order]]
        return moved


def aligned(point: Point, pivot: Point, sets: Sequence[Labels]) -> Point:
    """The point with its classes numbered as the pivot's are: the same object, if they are already."""
    for labels in sets:
        order = labels.matching(point, pivot)
        if (order != np.arange(len(order))).any():
            point = labels.permuted(point, order)
    return point


def switched(first: Point, second: Point, sets: Sequence[Labels], apart: float) -> bool:
    """Whether two sets of draws, along the first axis, cover the same place under different labels.

    They do not if some value's means are still `apart` times their summed sds apart.
    """
    (pivot, pivot_sds), (means, sds) = (
        [{name: summary(values, axis=0) for name, values in draws.items()} for summary in (np.mean, np.std)]
        for draws in (first, second)
    )
    moved = False
    for labels in sets:
        order = labels.matching(means, pivot, (labels.table(sds) + labels.table(pivot_sds)).mean(axis=0))
        moved |= bool((order != np.arange(len(order))).any())
        means, sds = labels.permuted(means, order), labels.permuted(sds, order)
    # Predicted shares are left out, since they are stated against a class that may have moved.
    names = {name for labels in sets for own in (*labels.classes, [labels.simplex]) for name in own}
    return moved and all(
        (np.abs(means[name] - pivot[name]) <= apart * (sds[name] + pivot_sds[name]) + 1e-9).all()
        for name in names & means.keys()
    )
