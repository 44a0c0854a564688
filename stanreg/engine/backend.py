"""What a warm-up strategy needs from whatever runs Stan, and what the backends do alike."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stanreg.core.cores import available_cores
from stanreg.core.errors import SamplingError
from stanreg.engine.acceptance import Rule
from stanreg.engine.job import Job, Run, Settings
from stanreg.engine.modes import Peak, Start
from stanreg.engine.pilot import Pilot
from stanreg.engine.program import parameters
from stanreg.engine.progress import Progress

#: Chains start this far out, so that R-hat can expose those that disagree.
SCATTER = 2.0
#: How Stan's lines about its progress and timing begin. They never say why it failed.
_CHATTER = (
    "Iteration:", "Gradient evaluation took", "1000 transitions using", "Adjust your expectations", "Elapsed Time:",
)  # fmt: skip


class StartError(SamplingError):
    """A chain found no starting point with a finite log density and gradient."""


@dataclass(frozen=True)
class Laplace:
    """The normal approximation at a peak, on the unconstrained scale."""

    covariance: np.ndarray
    #: The standard deviations of the peak's `location`.
    spread: np.ndarray
    #: One for each chain, drawn at `SCATTER` times the standard deviations.
    starts: Sequence[Start]


def covariance_at(gradient: np.ndarray, hessian: np.ndarray) -> np.ndarray | None:
    """The inverse of the negative Hessian, or None if the point is no proper maximum."""
    precision = -(hessian + hessian.T) / 2
    diagonal = np.diag(precision)
    if not (np.isfinite(precision).all() and np.isfinite(gradient).all() and (diagonal > 0).all()):
        return None
    scales = np.outer(diagonal**-0.5, diagonal**-0.5)
    values, vectors = np.linalg.eigh(precision * scales)
    if values.min(initial=1) < 1e-9:  # Below the error of a Hessian by differences.
        return None
    covariance = (vectors / values) @ vectors.T * scales
    if gradient @ covariance @ gradient > 1:  # The optimiser stopped a whole sd short.
        return None
    return (covariance + covariance.T) / 2


@dataclass(frozen=True)
class Plan:
    """One run of NUTS, with a chain for each start. The starts all have the same `data`."""

    starts: Sequence[Start]
    warmup: int
    #: These four have Stan's defaults.
    adapt_delta: float = 0.8
    max_treedepth: int = 10
    step_size: float = 1.0
    metric: str = "diag_e"
    #: With this as the metric, the warm-up adapts the step size alone.
    covariance: np.ndarray | None = None
    #: The backend raises `AbandonedError` soon after a chain breaks this.
    rule: Rule | None = None
    #: The run is this many times as long as the settings ask, and thinned that much more.
    lengthening: int = 1
    #: A pilot run keeps this many draws of each chain, whatever the settings ask.
    draws: int | None = None
    #: The number of its first chain among the fit's, which decides the chains' random numbers.
    first_chain: int = 1
    #: What the progress line says.
    label: str = "Sampling"
    #: The program has no parameters, so only its generated quantities are run.
    fixed: bool = False


class Backend(ABC):
    """A program loaded with its data, settings and seed."""

    def __init__(self, job: Job, settings: Settings, seed: int) -> None:
        self.job = job
        self.settings = settings
        self.seed = seed
        self._parameters = parameters(job.code)
        self._wanted = {*job.keep, *job.watch}
        self._threads = settings.threads or 1

    @abstractmethod
    def optimise(self, starts: Sequence[Start], iterations: int) -> list[Peak | None]:
        """Where the density on the unconstrained scale peaks from each start, under that start's own data."""

    @abstractmethod
    def laplace(self, peak: Peak) -> Laplace | None:
        """None if the peak is no proper maximum."""

    @abstractmethod
    def explore(self, plan: Plan, draws: int) -> Pilot:
        """A few draws of each chain after the plan's warm-up."""

    @abstractmethod
    def sample(self, plan: Plan) -> Run:
        """As many draws as the settings ask for.

        If chains break the plan's rule, the fault that is raised must not depend on their timing.
        """

    def _length(self, plan: Plan) -> tuple[int, int]:
        """The iterations after the warm-up, and the thinning."""
        if plan.draws:
            return plan.draws, 1
        return self.settings.samples * plan.lengthening, self.settings.thin * plan.lengthening

    def _progress(self, label: str, total: int | None = None) -> Progress:
        return Progress(label, total, silent=self.settings.silent)

    def _at_once(self, chains: int) -> int:
        """How many chains to run at one time."""
        if self.settings.cores is not None:
            return min(self.settings.cores, chains)
        slots = max(1, available_cores() // self._threads)
        # Sharing the cores beats a queue whose last chain runs alone.
        return chains if chains < 2 * slots else slots


def failure(what: str, output: str) -> SamplingError:
    """An error that gives Stan's own reason from among its output."""
    lines = [re.sub(r"^Chain \[\d+\]\s*", "", line.strip()) for line in output.splitlines()]
    lines = [line for line in lines if line]
    if "nitialization" in output and "failed" in output:
        marks = ("Exception", "evaluates to", "not finite", "Error transforming")
        reasons = [line for line in lines if any(mark in line for mark in marks)] or lines
        return StartError(
            f"{what} found no valid starting point. Stan says: {reasons[-1]}\n"
            "Check that the priors, bounds and link allow the data, or give starting values with init=."
        )
    # CmdStan first echoes its settings, and ends them with the thread count.
    echoed = max((at for at, line in enumerate(lines) if line.startswith("num_threads =")), default=-1)
    said = [line for line in lines[echoed + 1 :] if not line.startswith(_CHATTER)]
    return SamplingError(f"{what} failed. Stan says: " + ("\n".join(said[-6:]) or "nothing"))
