"""What a warm-up strategy needs from whatever runs Stan."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from stanreg.core.errors import SamplingError
from stanreg.engine.job import Run, Settings
from stanreg.engine.pilot import Pilot

STAN_RADIUS = 2.0


class StartError(SamplingError):
    """A chain found no starting point with a finite log density and gradient."""


@dataclass(frozen=True)
class Start:
    """Constrained values for some parameters. The rest are uniform within `radius` of unconstrained zero."""

    values: Mapping[str, Any] = field(default_factory=dict)
    radius: float = STAN_RADIUS


@dataclass(frozen=True)
class Mode:
    """A posterior mode of `size` parameters. Only the backend that found it can read `point`."""

    point: Any
    size: int


@dataclass(frozen=True)
class Curvature:
    """The log density's gradient and Hessian at a mode, on the unconstrained scale."""

    gradient: np.ndarray
    hessian: np.ndarray

    def covariance(self) -> np.ndarray | None:
        """The Laplace approximation's covariance, or None if the point is no proper maximum."""
        precision = -(self.hessian + self.hessian.T) / 2
        diagonal = np.diag(precision)
        if not (np.isfinite(precision).all() and np.isfinite(self.gradient).all() and (diagonal > 0).all()):
            return None
        scales = np.outer(diagonal**-0.5, diagonal**-0.5)
        values, vectors = np.linalg.eigh(precision * scales)
        if values[0] < 1e-9:  # Below the error of a Hessian by differences.
            return None
        covariance = (vectors / values) @ vectors.T * scales
        if self.gradient @ covariance @ self.gradient > 1:  # The optimiser stopped a whole sd short.
            return None
        return (covariance + covariance.T) / 2


@dataclass(frozen=True)
class Plan:
    """One run of NUTS. With a `covariance` as the metric, the warm-up adapts the step size alone.

    A `fixed` plan is for a program without parameters, and only runs its generated quantities.
    """

    starts: Sequence[Any]
    warmup: int
    adapt_delta: float = 0.8
    max_treedepth: int = 10
    step_size: float = 1.0
    metric: str = "diag_e"
    covariance: np.ndarray | None = None
    fixed: bool = False


class Backend(Protocol):
    """A program loaded with its data, settings and seed."""

    def find_mode(self, start: Start) -> Mode | None:
        """The mode on the unconstrained scale, or None if the search fails."""

    def curvature(self, mode: Mode) -> Curvature | None:
        """The derivatives at the mode, or None if they cannot be evaluated."""

    def scatter(self, mode: Mode, covariance: np.ndarray, spread: float) -> Sequence[Any]:
        """A start for each chain from the Laplace approximation, with its sds multiplied by `spread`."""

    def explore(self, plan: Plan, draws: int) -> Pilot:
        """Run the chains for a few draws after the plan's warm-up."""

    def sample(self, plan: Plan) -> Run:
        """Run the chains, each from a `Start` or from one of `scatter`'s points."""


def chains_at_once(settings: Settings) -> int:
    """How many chains to run at one time."""
    if settings.cores is not None:
        return min(settings.cores, settings.chains)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    slots = max(1, cores // (settings.threads or 1))
    # Sharing the cores beats a queue whose last chain runs alone.
    return settings.chains if settings.chains < 2 * slots else slots


def failure(what: str, output: str) -> SamplingError:
    """An error that gives Stan's own reason from among its output."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    if "nitialization" in output and "failed" in output:
        marks = ("Exception", "evaluates to", "not finite", "Error transforming")
        reasons = [line for line in lines if any(mark in line for mark in marks)] or lines
        return StartError(
            f"{what} found no valid starting point. Stan says: {reasons[-1]}\n"
            "Check that the priors, bounds and link allow the data, or give starting values with init=."
        )
    # CmdStan first echoes its settings, and ends them with the thread count.
    echoed = max((at for at, line in enumerate(lines) if line.startswith("num_threads =")), default=-1)
    said = [line for line in lines[echoed + 1 :] if not line.startswith("Iteration:")]
    return SamplingError(f"{what} failed. Stan says: " + ("\n".join(said[-6:]) or "nothing"))
