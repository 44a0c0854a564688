"""What a family reads: its parameters and the known data, on some rows."""

from collections.abc import Collection, Mapping
from typing import Any, Protocol

import numpy as np

from stanreg.core.links import LINKS

#: After a parameter's name, it names what is added to the parameter on its natural scale.
AFTER_LINK = " after its link"
#: After a non-linear parameter's name, it names that parameter once a new group's effects are added.
NLPAR = " as a non-linear parameter"


class UserCode(Protocol):
    """The model's stanvars, ready to run for one response. The predictor hands it over as `Values.code`."""

    #: The names of the user's Stan functions.
    functions: Collection[str]

    def named(self, p: "Values") -> Mapping[str, np.ndarray]:
        """The stanvars among the family's `vars`: data as given, and parameters with the draws first."""

    def call(self, suffix: str, p: "Values", at: np.ndarray, y: np.ndarray, seed: int = 0) -> np.ndarray:
        """The family's function with that suffix, as len(at) x draws, for each row `at` and outcome `y`."""


class Values:
    """Arrays that broadcast to rows x draws, with any axis of categories or thresholds in front.

    `p["mu"]` is a parameter on its natural scale. Known data such as `p["trials"]` are rows x 1.
    """

    def __init__(
        self,
        linear: Mapping[str, np.ndarray],
        links: Mapping[str, str],
        shape: tuple[int, int],
        code: Any = None,
    ) -> None:
        self._linear = dict(linear)
        self._links = dict(links)
        self._natural: dict[str, np.ndarray] = {}
        #: Rows and draws.
        self.shape = shape
        #: Present for a family that `runs_user_code`.
        self.code: UserCode = code

    def __contains__(self, name: str) -> bool:
        return name in self._linear

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._natural:
            self._natural[name] = LINKS[self.link(name)].inverse(self._linear[name])
            if name + AFTER_LINK in self:
                self._natural[name] = self._natural[name] + self._linear[name + AFTER_LINK]
        return self._natural[name]

    def link(self, name: str) -> str:
        return self._links.get(name, "identity")

    def linear(self, name: str) -> np.ndarray:
        """A parameter on the scale of its link."""
        return self._linear[name]

    def log(self, name: str) -> np.ndarray:
        """The log of a parameter, finite even where the parameter underflows."""
        return LINKS[self.link(name)].log(self._linear[name])

    def log1m(self, name: str) -> np.ndarray:
        """The log of one minus a probability."""
        return LINKS[self.link(name)].log1m(self._linear[name])

    def with_value(self, name: str, linear: np.ndarray, link: str = "identity") -> "Values":
        """A copy with one array added or replaced."""
        return Values({**self._linear, name: linear}, {**self._links, name: link}, self.shape, self.code)

    def renamed(self, names: Mapping[str, str], without: Collection[str] = ()) -> "Values":
        """A copy in which each key of `names` reads as its value does here, if that is present."""
        sources = {name: name for name in self._linear if name not in without}
        sources |= {new: old for new, old in names.items() if old in self}
        linear = {new: self._linear[old] for new, old in sources.items()}
        return Values(linear, {new: self.link(old) for new, old in sources.items()}, self.shape, self.code)

    def incomplete(self) -> np.ndarray:
        """Which rows lack a value. A missing predictor spoils every draw, unlike an undefined expression."""
        rows = np.zeros(self.shape[0], bool)
        for array in self._linear.values():
            if array.ndim > 1 and np.isnan(array[..., 0]).any():
                rows |= np.isnan(array).all(axis=-1).reshape(-1, array.shape[-2]).any(axis=0)
        return rows

    def cells(self, mask: np.ndarray) -> "Values":
        """The pairs of a row and a draw that a mask picks, each as a row with one draw."""
        linear = {
            name: np.broadcast_to(one, (*one.shape[:-2], *self.shape))[..., mask, None]
            for name, one in self._linear.items()
        }
        return Values(linear, self._links, (int(mask.sum()), 1), self.code)

    def take(self, rows: np.ndarray) -> "Values":
        """The rows at some positions."""
        linear = {
            name: array[..., rows, :] if array.ndim > 1 and array.shape[-2] == self.shape[0] else array
            for name, array in self._linear.items()
        }
        return Values(linear, self._links, (len(rows), self.shape[1]), self.code)

    def tiled(self, count: int) -> "Values":
        """All the rows, so many times over. Vectors that they share, such as a baseline's weights, are not copied."""
        rows = np.tile(np.arange(self.shape[0]), count)
        shared = {name: one for name, one in self._linear.items() if one.ndim > 2 and one.shape[-2] == 1}
        own = {name: one for name, one in self._linear.items() if name not in shared}
        tiled = Values(own, self._links, self.shape).take(rows)
        return Values(tiled._linear | shared, self._links, tiled.shape, self.code)
