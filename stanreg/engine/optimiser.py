"""Stan's optimiser as a climber, with the Laplace approximation to weigh each mode."""

from collections.abc import Sequence

import numpy as np

from stanreg.engine.backend import Backend
from stanreg.engine.labels import aligned
from stanreg.engine.modes import Metric, Mode, NoModeError, Peak, Start

#: The default of Stan's L-BFGS.
ITERATIONS = 2000
#: Peaks within so many standard deviations are one mode. Along a ridge, two real ones can be as near as one.
_SAME_MODE = 0.4
#: Copies of a mixture's mode are equally high, up to the optimiser's tolerance.
_COPY_HEIGHT = 1e-4
#: A climb from a poor peak's copy may end under yet other labels, so it is renumbered up to this often.
_RENUMBERINGS = 3


class Optimiser:
    """A `Climber` whose peaks are maxima of the joint density on Stan's unconstrained scale.

    A start's own data state other priors, which hold some parameters or leave them flat. Such a start is climbed
    twice: under those priors, and from there under the model's.
    """

    #: Its log masses are taken as right.
    doubt = 0.0

    def __init__(self, backend: Backend, most_parameters: float = np.inf) -> None:
        self._backend = backend
        self._most_parameters = most_parameters
        #: The end of every climb so far, the highest first.
        self.peaks: list[Peak] = []

    def placed(self, starts: Sequence[Start], iterations: int = ITERATIONS) -> list[Start]:
        """The starts, with each that has data of its own moved to the peak under those data."""
        with_data = [start for start in starts if start.data]
        peaks = iter(self._backend.optimise(with_data, iterations) if with_data else ())
        placed = []
        for start in starts:
            peak = next(peaks) if start.data else None
            placed.append(Start(peak.values) if peak else Start(start.values, start.radius))
        return placed

    def climb(self, starts: Sequence[Start], iterations: int = ITERATIONS) -> list[Peak | None]:
        """The peak that each start leads to, with a mixture's classes numbered alike; None where a climb fails."""
        ends = self._backend.optimise(self.placed(starts, iterations), iterations)
        if self._backend.job.labels and any(ends):
            ends = self._numbered_alike(ends, iterations)
        self.peaks = sorted([*self.peaks, *filter(None, ends)], key=lambda peak: -peak.log_density)
        return ends

    def measure(self, peak: Peak) -> Mode | None:
        """The mode with its mass and metric from the Hessian at the peak; None if that is no proper maximum."""
        if peak.location.size > self._most_parameters:
            raise NoModeError("too many parameters for a dense metric")
        laplace = self._backend.laplace(peak)
        if laplace is None:
            return None
        log_volume = 0.5 * np.linalg.slogdet(laplace.covariance)[1]
        metric = Metric(laplace.covariance)
        return Mode(peak, peak.log_density + log_volume, _SAME_MODE * laplace.spread, laplace.starts, metric)

    def _numbered_alike(self, ends: Sequence[Peak | None], iterations: int) -> list[Peak | None]:
        """For each peak, its copy in which a mixture's classes are numbered as in the pivot."""
        pivot = self._pivot(ends)
        known = [peak for peak in (*self.peaks, *ends) if peak and self._renumbered(peak, pivot) is None]
        copies = []
        for peak in ends:
            copy = peak and self._copy_of(peak, pivot, known, iterations)
            copies.append(copy)
        return copies

    def _pivot(self, ends: Sequence[Peak | None]) -> Peak:
        """The highest peak of the earlier rounds, or of this one if it is the first."""
        return self.peaks[0] if self.peaks else max(filter(None, ends), key=lambda peak: peak.log_density)

    def _renumbered(self, peak: Peak, pivot: Peak) -> Start | None:
        """The peak under the pivot's numbering; None if it has that already."""
        values = aligned(peak.values, pivot.values, self._backend.job.labels)
        return None if values is peak.values else Start(values)

    def _copy_of(self, peak: Peak, pivot: Peak, known: list[Peak], iterations: int) -> Peak | None:
        """The peak's copy under the pivot's numbering: one of `known` if it is as high, or else a new one."""
        for _ in range(_RENUMBERINGS):
            start = self._renumbered(peak, pivot)
            if start is None:
                known.append(peak)
                return peak
            for other in known:
                if abs(other.log_density - peak.log_density) < _COPY_HEIGHT:
                    return other
            (climbed,) = self._backend.optimise([start], iterations)
            if climbed is None:
                return None
            peak = climbed
        return None
