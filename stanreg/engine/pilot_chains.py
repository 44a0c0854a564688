"""Short chains as a climber, for posteriors that no Laplace approximation describes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stanreg.engine.backend import Backend, Plan, StartError
from stanreg.engine.labels import Point, switched
from stanreg.engine.modes import Metric, Mode, NoModeError, Peak, Start
from stanreg.engine.pilot import Pilot

#: The shortest warm-up in which Stan adapts a metric, and the draws that follow it.
PILOT_WARMUP = 150
PILOT_DRAWS = 75
#: Before the metric is adapted trajectories are long. This depth of tree keeps them to 255 steps.
PILOT_TREEDEPTH = 8
#: Two chains are in one mode if every coordinate's means are within this many times their summed sds.
#: It is wide because so few draws give poor means, and there may be thousands of coordinates.
_APART = 4
#: A dense metric of this size costs a step little, whatever the model.
_SMALL_METRIC = 120
#: The error of a log mass, for no parameters and for each unit of the square root of their number.
_DOUBT = 2.0
_DOUBT_BY_SIZE = 0.5


def pilot_plan(starts: Sequence[Start]) -> Plan:
    """A pilot run, with a chain from each start."""
    return Plan(starts, PILOT_WARMUP, max_treedepth=PILOT_TREEDEPTH, draws=PILOT_DRAWS, label="Pilot run")


class PilotChains:
    """A chain's peak is its mean, and its height the log mass around it. A chain that is stuck has none."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._peaks: list[Peak] = []
        #: The draws of each mode that was measured, by parameter.
        self._measured: list[Point] = []
        self._pilot: Pilot
        self.doubt = _DOUBT

    def climb(self, starts: Sequence[Start]) -> list[Peak | None]:
        try:
            self._pilot = self._backend.explore(pilot_plan(starts), PILOT_DRAWS)
        except StartError:
            raise NoModeError("the pilot run could not start") from None
        self.doubt = _DOUBT + _DOUBT_BY_SIZE * np.sqrt(self._pilot.points.shape[2])
        ends = [self._peak(chain) for chain in range(len(starts))]
        self._peaks = list(filter(None, ends))
        if not self._peaks:
            raise NoModeError("the pilot run did not move")
        return ends

    def measure(self, peak: Peak) -> Mode | None:
        tolerance = 2 * _APART * self._series(peak.detail).std(axis=0)
        mode = Mode(peak, peak.log_density, tolerance)
        chains = self._pilot.part([other.detail for other in self._peaks if mode.contains(other)])
        draws = {name: np.concatenate(values) for name, values in chains.values.items()}
        labels = self._backend.job.labels
        if any(switched(earlier, draws, labels, _APART) for earlier in self._measured):
            return None
        self._measured.append(draws)
        return replace(mode, starts=chains.ends, metric=self._metric(chains))

    def as_one_mode(self) -> Mode:
        """All chains where they stand, so that those which disagree go on to show it."""
        peak = self._peaks[0]
        everywhere = np.full(peak.location.shape, np.inf)
        return Mode(peak, 0.0, everywhere, self._pilot.ends, self._metric(self._pilot))

    def _series(self, chain: int) -> np.ndarray:
        """Draws x the coordinates and the log density."""
        return np.column_stack([self._pilot.points[chain], self._pilot.log_density[chain]])

    @np.errstate(all="ignore")
    def _peak(self, chain: int) -> Peak | None:
        alone = self._pilot.part([chain])
        if not alone.moving()[0]:
            return None
        log_mass = alone.log_mass()
        if not np.isfinite(log_mass):
            return None
        return Peak(log_mass, self._series(chain).mean(axis=0), alone.ends[0].values, chain)

    @np.errstate(all="ignore")
    def _metric(self, chains: Pilot) -> Metric | None:
        count, draws, size = self._pilot.points.shape
        # A dense metric must be estimable from the draws, and cheap beside a gradient.
        affordable = max(_SMALL_METRIC, 2 * np.sqrt(self._backend.job.work))
        covariance = chains.covariance(dense=size <= min(count * draws, affordable))
        if not np.isfinite(covariance).all():
            return None
        return Metric(covariance, pilot_steps=float(chains.leapfrog_steps.mean()))
