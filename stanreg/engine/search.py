"""The search for the posterior's modes from dispersed starts, and the chains' share of each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stanreg.engine.backend import Backend, Optimum, Start
from stanreg.engine.job import LEAST_SHARE, Job, RunInfo
from stanreg.engine.labels import aligned

#: Starts in the first round. If they do not all end alike, the job's other starts follow.
FIRST_ROUND = 20
MOST_MODES = 8
_SAME_HEIGHT = 1e-4


@dataclass(frozen=True)
class Mode:
    """A mode's log mass up to a constant, starts within it, and a metric: a matrix, its diagonal, or None."""

    log_mass: float
    starts: Sequence[Any]
    covariance: np.ndarray | None = None
    #: That of its `Optimum`, if it has one.
    source: str = ""


@dataclass(frozen=True)
class Search:
    """The modes that some starts led to. A log mass may be wrong by `doubt`."""

    tried: int
    modes: Sequence[Mode]
    doubt: float = 0.0

    @property
    def ranked(self) -> list[Mode]:
        return sorted(self.modes, key=lambda mode: -mode.log_mass)

    @property
    def shares(self) -> np.ndarray:
        """Each mode's share of the mass, the largest first."""
        masses = np.exp([mode.log_mass - self.ranked[0].log_mass for mode in self.ranked])
        return masses / masses.sum()

    @property
    def that_matter(self) -> int:
        return int((self.shares >= LEAST_SHARE * np.exp(-self.doubt)).sum())

    def allot(self, chains: int) -> list[int]:
        """The rank of each chain's mode: one chain for each that matters, and the rest by share."""
        shares = self.shares[: min(self.that_matter, chains)]
        counts = np.ones(len(shares), int)
        while counts.sum() < chains:
            counts[np.argmax(shares * chains - counts)] += 1
        return np.repeat(np.arange(len(shares)), counts).tolist()

    def starts(self, chains: int) -> list[Any]:
        modes = [self.ranked[rank] for rank in self.allot(chains)]
        return [mode.starts[at % len(mode.starts)] for at, mode in enumerate(modes)]

    def covariances(self, chains: int) -> list[Any]:
        return [self.ranked[rank].covariance for rank in self.allot(chains)]

    def recorded(self, info: RunInfo, chains: int) -> RunInfo:
        """A run's record with what was searched and found."""
        return replace(
            info,
            starts_tried=self.tried,
            mode_shares=self.shares.tolist(),
            chain_modes=self.allot(chains),
        )


def rough_search(job: Job) -> Search | None:
    """The modes that a rough fit has found and weighed, if the job has any."""
    modes = [Mode(log_mass, [Start({**job.inits, **values})]) for log_mass, values in job.rough_modes]
    return Search(FIRST_ROUND, modes, doubt=1) if modes else None


def _highest_first(optima: Sequence[Optimum | None]) -> list[Optimum]:
    return sorted(filter(None, optima), key=lambda one: -one.log_density)


class Optimiser:
    """Climbs from the job's dispersed starts, or from `only` where the user or the model rules out a search."""

    def __init__(self, backend: Backend, job: Job, only: Sequence[Start] = ()) -> None:
        self._backend, self._job, self._only = backend, job, only
        self.optima: list[Optimum] = []
        self.tried = 0

    def climb(self, starts: Sequence[Start], iterations: int = 2000) -> None:
        found = self._backend.optimise(starts, iterations)
        self.tried += len(starts)
        self.optima = _highest_first([*self.optima, *found])
        if self._job.labels and self.optima and not self._only:
            self._number_alike(iterations)

    def _number_alike(self, iterations: int) -> None:
        """Move each optimum to its copy in which a mixture's classes are numbered as in the highest one."""
        pivot, labels, left, kept = self.optima[0].values, self._job.labels, self.optima, list[Optimum]()
        # A climb from a poor optimum's copy may end anywhere, so its result is looked at again.
        for _ in range(3):
            pairs = [(one, aligned(one.values, pivot, labels)) for one in left]
            kept, left = kept + [one for one, values in pairs if values is one.values], []
            for one, values in ((one, values) for one, values in pairs if values is not one.values):
                # Copies are equally high, so most need no climb.
                twins = (
                    other for other in kept + left if abs(other.log_density - one.log_density) < _SAME_HEIGHT
                )
                left += filter(
                    None, [next(twins, None) or self._backend.optimise([Start(values)], iterations)[0]]
                )
        self.optima = _highest_first(kept)

    def dispersed(self, first: int, last: int | None = None) -> list[Start]:
        """Some of the job's starts. Without any, Stan's random ones."""
        table = self._job.dispersed
        count = len(next(iter(table.values()))) if table else FIRST_ROUND
        rows = ({name: values[at] for name, values in table.items()} for at in range(count)[first:last])
        return [Start({**self._job.inits, **row}) for row in rows]

    def modes(self, largest: float = np.inf) -> Search | str:
        """The modes, weighed by the Laplace approximation, or why there is no such approximation."""
        if self._only:
            found: Search | str = "no mode was found"
            for start in self._only:
                self.optima.clear()
                self.climb([start])
                if isinstance(found := self._weigh(largest), Search):
                    return replace(found, tried=0)
            return found
        self.climb(self.dispersed(0, FIRST_ROUND))
        found, heights = self._weigh(largest), [one.log_density for one in self.optima]
        agreed = 2 * len(heights) > FIRST_ROUND and np.ptp(heights) < 1
        if not agreed or (isinstance(found, Search) and len(found.modes) > 1):
            self.climb(self.dispersed(FIRST_ROUND))
            found = self._weigh(largest)
        return found

    def _weigh(self, largest: float) -> Search | str:
        if not self.optima:
            return "no mode was found"
        if self.optima[0].place.size > largest:
            return "too many parameters for a dense metric"
        left, modes, highest = self.optima, list[Mode](), self.optima[0].log_density
        for _ in range(MOST_MODES):
            # A higher point without a proper curvature may hold the mass, and only chains can tell.
            if not left or (not modes and left[0].log_density < highest - 1):
                break
            top, *left = left
            if laplace := self._backend.laplace(top):
                volume = 0.5 * np.linalg.slogdet(laplace.covariance)[1]
                modes.append(Mode(top.log_density + volume, laplace.starts, laplace.covariance, top.source))
                left = [one for one in left if (np.abs(one.place - top.place) > laplace.spread).any()]
            else:
                left = [one for one in left if one.log_density < top.log_density - 0.1]
        return Search(self.tried, modes) if modes else "the Hessian at the mode was unusable"

    def candidates(self, most: int) -> list[Start]:
        """The highest optima that lie apart, for a pilot run to compare.

        In a hierarchical model the joint optimum has absurd scales, so those are brought back within the
        range of the starts.
        """
        table = self._job.dispersed
        if not self.tried:
            self.climb(self.dispersed(0, FIRST_ROUND), 200)
        ends = {name: (values.min(axis=0), values.max(axis=0)) for name, values in table.items()}
        scales = [name for name in ends if name in self._job.scales]
        chosen: list[Optimum] = []
        for optimum in self.optima:
            apart = all(
                any(
                    (np.abs(optimum.values[name] - other.values[name]) > 0.05 * (high - low)).any()
                    for name, (low, high) in ends.items()
                    if name not in scales and name in optimum.values
                )
                for other in chosen
            )
            if apart and len(chosen) < most and optimum.log_density > self.optima[0].log_density - 50:
                chosen.append(optimum)
        return [
            Start({**one.values, **{name: np.clip(one.values[name], *ends[name]) for name in scales}})
            for one in chosen
        ]
