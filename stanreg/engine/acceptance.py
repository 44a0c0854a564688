"""The one rule by which a run after a short warm-up is kept or given up."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum

import numpy as np

from stanreg.core import diagnostics
from stanreg.engine.job import Run

#: Under a good metric a draw takes 3 to 31 leapfrog steps. Past this many, a better metric repays its warm-up.
MOST_STEPS = 128
#: A run's first draws may be slow by chance, so its cost is averaged over at least this many.
_FEWEST_DRAWS = 50
#: A little above the 1.01 of Vehtari and others (2021), which one of many parameters passes by chance.
MOST_RHAT = 1.02
#: R-hat is about 1 + chains / ESS, so a run of n draws is allowed this over n.
_RHAT_NOISE = 40
#: The least bulk ESS, as a share of the draws. With less, Stan's full warm-up usually does better.
LEAST_RELATIVE_ESS = 0.05
#: What Vehtari and others ask of a run, and the default number of draws, from which a user expects as much.
_GOOD_RHAT = 1.01
_GOOD_ESS = 400
_USUAL_DRAWS = 4000


class Fault(Enum):
    """Why a run is given up. The words follow "the short one" in the summary, and "the last run" in the progress."""

    NO_START = "could not start"
    DIVERGED = "diverged"
    COSTLY = "needed long trajectories"
    HIGH_RHAT = "left a high R-hat"
    LOW_ESS = "gave a low ESS"


class AbandonedError(Exception):
    """A backend has stopped a run that the rule would not keep."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.value)
        self.fault = fault


@dataclass(frozen=True)
class Rule:
    """A run is kept if no transition diverges, a draw is not too costly, and the chains mix."""

    #: The mean number of leapfrog steps that a draw may take.
    most_steps: float = MOST_STEPS
    #: Smaller steps are no longer to be had, so divergences are left for the user to be warned of.
    allows_divergences: bool = False

    def chain_fault(self, divergent: np.ndarray, leapfrog_steps: np.ndarray) -> Fault | None:
        """The first fault in a chain's draws so far.

        Later draws cannot undo it, so the verdict does not depend on when a backend happens to look.
        """
        draws = np.arange(1, len(divergent) + 1)
        costly = np.cumsum(leapfrog_steps) > self.most_steps * np.maximum(draws, _FEWEST_DRAWS)
        diverged = (divergent > 0) & (not self.allows_divergences)
        faulty = np.flatnonzero(costly | diverged)
        if not faulty.size:
            return None
        return Fault.DIVERGED if diverged[faulty[0]] else Fault.COSTLY


@dataclass(frozen=True)
class Verdict:
    """How a finished run mixed."""

    fault: Fault | None
    #: The smallest bulk ESS.
    effective_draws: float = np.inf
    #: The run has the usual number of draws, but its diagnostics would still be warned of.
    falls_short: bool = False


def judge_mixing(run: Run, watched: Collection[str]) -> Verdict:
    """The rest of the rule, which only a finished run can show."""
    chains, draws = run.stats["lp__"].shape
    arrays = [run.variables[name].reshape(chains, draws, -1) for name in watched if name in run.variables]
    if not arrays or draws < _FEWEST_DRAWS:  # Too few draws to tell a bad run from bad luck.
        return Verdict(None)
    series = np.moveaxis(np.concatenate(arrays, axis=2), 2, 0)
    total = chains * draws
    effective_draws = np.nanmin(diagnostics.ess_bulk(series), initial=np.inf)
    rhat = np.nanmax(diagnostics.rhat(series), initial=1)
    if rhat > max(MOST_RHAT, 1 + _RHAT_NOISE / total):
        return Verdict(Fault.HIGH_RHAT, effective_draws)
    if effective_draws < LEAST_RELATIVE_ESS * total:
        return Verdict(Fault.LOW_ESS, effective_draws)
    is_good = rhat <= _GOOD_RHAT and effective_draws >= _GOOD_ESS
    return Verdict(None, effective_draws, falls_short=total >= _USUAL_DRAWS and not is_good)
