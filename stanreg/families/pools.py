"""Elements in pools of unequal size, such as the rows of each choice situation, in NumPy and for Stan."""

import numpy as np


class Pools:
    """The elements that share each code, in the order of the codes. Values are elements x anything."""

    def __init__(self, codes: np.ndarray) -> None:
        _, self.first, self.of, self.sizes = np.unique(
            codes.ravel(), return_index=True, return_inverse=True, return_counts=True
        )
        self.order, self.starts = np.argsort(self.of, kind="stable"), np.cumsum(self.sizes) - self.sizes

    def __len__(self) -> int:
        return len(self.sizes)

    def positions(self) -> np.ndarray:
        """Each element's place within its pool, from 0."""
        return np.argsort(self.order) - self.starts[self.of]

    def reduce(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        if len(self) and not np.ptp(self.sizes):
            # Several times as fast as reduceat, which works through one column at a time.
            return operation.reduce(values[self.order.reshape(len(self), -1)], axis=1)
        return operation.reduceat(values[self.order], self.starts)

    def log_totals(self, values: np.ndarray) -> np.ndarray:
        """Each pool's log of the sum of exponentials."""
        top = self.reduce(np.maximum, values)
        return top + np.log(self.reduce(np.add, np.exp(values - top[self.of])))

    def log_shares(self, values: np.ndarray) -> np.ndarray:
        """Each element's log softmax within its pool."""
        gaps = values - self.reduce(np.maximum, values)[self.of]
        return gaps - np.log(self.reduce(np.add, np.exp(gaps)))[self.of]

    def shares(self, values: np.ndarray) -> np.ndarray:
        """Each element's softmax within its pool."""
        odds = np.exp(values - self.reduce(np.maximum, values)[self.of])
        return odds / self.reduce(np.add, odds)[self.of]

    def ranks(self, values: np.ndarray) -> np.ndarray:
        """Elements x draws: the rank within the pool, 1 for the largest."""
        order = np.lexsort((-values, np.broadcast_to(self.of[:, None], values.shape)), axis=0)
        return np.argsort(order, axis=0) - self.starts[self.of, None] + 1

    def stan_data(self, name: str, elements: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """What `reformulations/pools.stan.j2` reads: the first members of all pools, then the second, and so on.

        The largest pools come first, so that those which have a j-th member are the leading ones.
        `elements` are the members' positions in Stan's vector, from 0, if they are not their own.
        """
        place = np.argsort(np.argsort(-self.sizes, kind="stable"))
        position = self.positions()
        members, reach = np.lexsort((place[self.of], position)), np.bincount(position)
        found = {
            "count": len(self),
            "width": len(reach),
            "reach": reach,
            "member": 1 + (members if elements is None else elements[members]),
            "place": 1 + place,
        }
        return {f"{name}_{key}": np.asarray(value) for key, value in found.items()}
