"""A posterior's modes, and the one search that finds them, whatever does the climbing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np

#: Stan's own random starts are uniform within this distance of zero, on the unconstrained scale.
STAN_RADIUS = 2.0
#: A mode matters if it holds this share of the posterior's mass. A smaller one moves no 95% interval by much.
LEAST_SHARE = 0.01
#: A chain would give a smaller mode far more than its share of the draws, so it gets one only where chains are so many
#: that its share is half of one. Otherwise it is left out, and warned of.
_SHARE_OF_A_CHAIN = 0.08
#: Measuring a mode costs a Hessian, so only this many of the highest peaks are measured.
MOST_MODES = 8
#: Peaks whose log densities are this close may be one mode, which the climbs did not quite reach.
SAME_HEIGHT = 1.0

S_contra = TypeVar("S_contra", contravariant=True)


class NoModeError(Exception):
    """A climber cannot describe this posterior. The message says why, in words that fit into the summary."""


@dataclass(frozen=True)
class Start:
    """Where a climb or a chain begins."""

    #: Constrained values of some parameters. The rest are uniform within `radius` of unconstrained zero.
    values: Mapping[str, Any] = field(default_factory=dict)
    radius: float = STAN_RADIUS
    #: A whole unconstrained point in place of those, from a backend that can start at one.
    point: np.ndarray | None = None
    #: Data that replace some of the job's, such as other priors or one mode's coordinates.
    data: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Peak:
    """Where a climb ended."""

    log_density: float
    #: Its place in the climber's own coordinates.
    location: np.ndarray
    #: The parameters there, by their names in Stan.
    values: Mapping[str, np.ndarray]
    #: Whatever else the climber needs to come back to it.
    detail: Any = None


@dataclass(frozen=True)
class Metric:
    """The posterior's covariance on Stan's unconstrained scale, and where the estimate comes from."""

    #: A matrix or its diagonal. None stands for the identity.
    covariance: np.ndarray | None
    #: If a pilot run gave it, the leapfrog steps that a draw took there. None if the Laplace approximation did.
    pilot_steps: float | None = None
    #: With the identity: how many standardised effects are among the coordinates.
    effects: int = 0


@dataclass(frozen=True, eq=False)
class Mode:
    """A peak with the mass around it."""

    peak: Peak
    #: Up to a constant that all modes of a search share.
    log_mass: float
    #: In each coordinate, how far from `peak` another climb may end and still be in this mode.
    tolerance: np.ndarray
    #: Where its chains begin.
    starts: Sequence[Start] = ()
    metric: Metric | None = None

    def contains(self, peak: Peak) -> bool:
        return bool((np.abs(peak.location - self.peak.location) <= self.tolerance).all())


@dataclass(frozen=True)
class Search:
    """The modes that some starts led to, the most massive first."""

    modes: Sequence[Mode]
    #: The number of starts; zero if the one mode was not searched for.
    tried: int = 0
    #: By how much a log mass may be wrong.
    doubt: float = 0.0

    @property
    def shares(self) -> np.ndarray:
        """Each mode's share of the mass."""
        masses = np.exp([mode.log_mass - self.modes[0].log_mass for mode in self.modes])
        return masses / masses.sum()

    @property
    def that_matter(self) -> Sequence[Mode]:
        count = np.sum(self.shares >= LEAST_SHARE * np.exp(-self.doubt))
        return self.modes[:count]

    def allot(self, chains: int, every_mode: bool = False) -> list[int]:
        """How many chains each mode gets: one for each that is large enough, and the rest by share.

        With `every_mode`, any mode that matters is large enough.
        """
        least = 0 if every_mode else min(_SHARE_OF_A_CHAIN, 0.5 / chains) * np.exp(-self.doubt)
        shares = self.shares[: min(len(self.that_matter), chains)]
        shares = shares[: max(1, np.sum(shares >= least))]
        counts = np.ones(len(shares), int)
        while counts.sum() < chains:
            counts[np.argmax(shares * chains - counts)] += 1
        return counts.tolist()


class Climber(Protocol[S_contra]):
    """A way uphill: the nested Laplace approximation, Stan's optimiser, or pilot chains."""

    #: By how much its log masses may be wrong.
    doubt: float

    def climb(self, starts: Sequence[S_contra]) -> list[Peak | None]:
        """The peak that each start leads to; None where the climb fails."""

    def measure(self, peak: Peak) -> Mode | None:
        """The mode at a peak; None if the peak is no proper maximum, or only a copy of a mode."""


def find_modes(climber: Climber[S_contra], rounds: Iterable[Sequence[S_contra]]) -> Search:
    """The modes that the starts lead to. A round is tried only if those before it did not all end alike."""
    ends: list[Peak | None] = []
    measured: dict[Peak, Mode | None] = {}
    modes: list[Mode] = []
    for starts in rounds:
        ends += climber.climb(starts)
        peaks = sorted(filter(None, ends), key=lambda peak: -peak.log_density)
        modes = _distinct_modes(climber, peaks, measured)
        most_arrived = 2 * len(peaks) > len(ends)
        if most_arrived and _ended_alike(peaks, modes):
            break
    if not any(ends):
        raise NoModeError("no mode was found")
    if not modes:
        raise NoModeError("the Hessian at the mode was unusable")
    return Search(sorted(modes, key=lambda mode: -mode.log_mass), len(ends), climber.doubt)


def _ended_alike(peaks: Sequence[Peak], modes: Sequence[Mode]) -> bool:
    """Whether all peaks, which are given highest first, are equally high or lie in the one mode."""
    if len(modes) > 1:
        return False
    in_the_mode = bool(modes) and all(map(modes[0].contains, peaks))
    return in_the_mode or peaks[0].log_density - peaks[-1].log_density < SAME_HEIGHT


def _distinct_modes(climber: Climber, peaks: Sequence[Peak], measured: dict[Peak, Mode | None]) -> list[Mode]:
    """The modes at some peaks, which are given highest first. `measured` keeps the work for the next round."""
    modes: list[Mode] = []
    tries = 0
    for peak in dict.fromkeys(peaks):
        if any(mode.contains(peak) for mode in modes):
            continue
        # A higher peak without a proper curvature may hold the mass, and only chains can tell.
        below_an_improper_peak = not modes and peak.log_density < peaks[0].log_density - SAME_HEIGHT
        if below_an_improper_peak or tries == MOST_MODES:
            break
        tries += 1
        if peak not in measured:
            measured[peak] = climber.measure(peak)
        mode = measured[peak]
        # Measuring may have moved the peak into a mode that is known.
        if mode and not any(known.contains(mode.peak) for known in modes):
            modes.append(mode)
    return modes
