"""A fit's draws by mode, each with a region of its own.

Chains that stay in different modes say nothing of the modes' masses, but each follows the posterior within its mode.
So the parameter space is cut into one region for each, and the mass of each region is estimated from the draws in it.
The regions never overlap, so nothing is counted twice. Chains that move between modes share one region.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from stanreg.core import diagnostics
from stanreg.core.draws import Draws
from stanreg.core.errors import ArgumentError, warn
from stanreg.engine.modes import LEAST_SHARE
from stanreg.posterior.density.joint import Joint
from stanreg.posterior.state import FitState

#: Chains are in different modes if these central intervals of some parameter do not overlap. A boundary between the
#: intervals then cuts at most a hundredth of the draws off either mode.
_INTERVAL = (0.01, 0.99)
#: The chains of one mode get a warning above the first R-hat. Above the second, the limit of Gelman and others
#: (2013), they are refused.
_DOUBTFUL_RHAT = 1.05
_LARGEST_RHAT = 1.1
#: Even n independent draws have an R-hat of about 1 + chi-square / n. The limit allows for a chi-square this large.
_CHANCE_CHI_SQUARE = 10


@dataclass(frozen=True)
class SampledMode:
    """The draws in one region, and a joint density that is zero outside it."""

    fit: FitState
    joint: Joint


@dataclass(frozen=True)
class _Boundary:
    """A value of one parameter that lies between two modes."""

    name: str
    value: float
    second_is_above: bool

    def on_second_side(self, draws: Draws) -> np.ndarray:
        return (draws[self.name] > self.value) == self.second_is_above


class _Regions:
    """A division of the whole parameter space among some modes."""

    def __init__(self, names: Sequence[str], intervals: Sequence[np.ndarray]) -> None:
        """`intervals` holds each mode's central intervals, as lower and upper ends x names."""
        self._count = len(intervals)
        self._boundaries = {
            (first, second): _clearest_boundary(names, intervals[first], intervals[second])
            for first, second in combinations(range(self._count), 2)
        }

    def locate(self, draws: Draws) -> np.ndarray:
        """The number of each draw's region. Each mode in turn takes the draws on its side from the earlier ones."""
        regions = np.zeros(len(draws), int)
        for second in range(1, self._count):
            for first in range(second):
                taken = (regions == first) & self._boundaries[first, second].on_second_side(draws)
                regions[taken] = second
        return regions


class _ConfinedJoint(Joint):
    """The normalised joint density within one region, and zero elsewhere."""

    def __init__(self, fit: FitState, regions: _Regions, region: int) -> None:
        super().__init__(fit, normalised=True)
        self._regions = regions
        self._region = region

    def constrained(self, free: np.ndarray) -> tuple[Draws, np.ndarray]:
        draws, log_prior = super().constrained(free)
        inside = self._regions.locate(draws) == self._region
        return draws, np.where(inside, log_prior, -np.inf)


def _shares_without_chain(fit: FitState) -> list[float]:
    if fit.info is None or not fit.info.chain_modes:
        return []
    return [share for mode, share in enumerate(fit.info.mode_shares) if mode not in fit.info.chain_modes]


def share_without_chain(fit: FitState) -> float:
    """The share of the mass that the search found in modes where no chain started."""
    return sum(_shares_without_chain(fit))


def missed_shares(fit: FitState) -> list[float]:
    """The shares of the modes that matter and have no chain."""
    return [share for share in _shares_without_chain(fit) if share >= LEAST_SHARE]


def require_chain_in_each_mode(fit: FitState) -> None:
    """Refuse a fit whose search found more modes that matter than there were chains."""
    missed = missed_shares(fit)
    if fit.info is None or not missed:
        return
    needed = len(set(fit.info.chain_modes)) + len(missed)
    raise ArgumentError(
        f"The marginal likelihood is a sum over all modes, but about {sum(missed):.0%} of this posterior's mass lies "
        f"in {len(missed)} of its {needed} modes where no chain ran. Refit with update(chains={needed})."
    )


def split_by_mode(fit: FitState, joint: Joint) -> list[SampledMode]:
    """The modes in which the chains stay. `joint` is the fit's normalised joint density."""
    names = [name for name in joint.names if name in joint.draws]
    values = joint.draws.by_chain(names)
    groups = _chains_by_mode(values)
    _require_known_modes(fit, groups)
    _require_convergence(fit, groups)
    if len(groups) == 1:
        return [SampledMode(fit, joint)]

    regions = _Regions(names, [np.quantile(values[:, chains], _INTERVAL, axis=(1, 2)) for chains in groups])
    region_of_draw = regions.locate(joint.draws)
    chain_of_draw = np.repeat(np.arange(fit.draws.chains), values.shape[2])
    modes = []
    for region, chains in enumerate(groups):
        kept = np.isin(chain_of_draw, chains) & (region_of_draw == region)
        part = _part_of(fit, kept)
        modes.append(SampledMode(part, _ConfinedJoint(part, regions, region)))
    return modes


def _chains_by_mode(values: np.ndarray) -> list[np.ndarray]:
    """The numbers of the chains in each mode, from parameters x chains x draws."""
    from scipy.sparse.csgraph import connected_components

    lower, upper = np.quantile(values, _INTERVAL, axis=2)
    reaches_up_to = np.array([(ends[:, None] >= lower).all(axis=0) for ends in upper.T])
    overlaps = reaches_up_to & reaches_up_to.T
    count, mode_of_chain = connected_components(overlaps)
    return [np.flatnonzero(mode_of_chain == mode) for mode in range(count)]


def _clearest_boundary(names: Sequence[str], first: np.ndarray, second: np.ndarray) -> _Boundary:
    """The boundary in the parameter whose two intervals lie the most widths apart."""
    first_width = first[1] - first[0]
    second_width = second[1] - second[0]
    total_width = first_width + second_width
    gap = np.maximum(second[0] - first[1], first[0] - second[1])
    separation = np.divide(gap, total_width, out=np.full(len(gap), -np.inf), where=total_width > 0)
    best = int(separation.argmax())
    # Each mode gets a part of the gap in proportion to its width.
    margin = separation[best] * first_width[best]
    if second[0, best] > first[0, best]:
        return _Boundary(names[best], first[1, best] + margin, second_is_above=True)
    return _Boundary(names[best], first[0, best] - margin, second_is_above=False)


def _part_of(fit: FitState, kept: np.ndarray) -> FitState:
    """The fit with only some of its draws, which count as one chain."""
    draws = Draws(fit.draws.names, fit.draws.values[:, kept])
    stats = {name: values.reshape(1, -1)[:, kept] for name, values in fit.stats.items()}
    return replace(fit, draws=draws, stats=stats)


def _require_known_modes(fit: FitState, groups: Sequence[np.ndarray]) -> None:
    """Refuse chains that lie apart by accident: other chains might then have found further places."""
    if len(groups) == 1 or (fit.info is not None and fit.settings.init is not None):
        return
    if fit.info is not None and len(groups) <= len(set(fit.info.chain_modes)):
        return
    places = "; ".join(", ".join(str(chain + 1) for chain in chains) for chains in groups)
    raise ArgumentError(
        f"The chains disagree: they stay in {len(groups)} separate places (chains {places}), which no search for "
        "modes accounts for, so a marginal likelihood could miss others. If these are modes, refit with init= "
        "as a list that starts a chain in each. Otherwise refit with a larger iter, or with tighter priors."
    )


def _require_convergence(fit: FitState, groups: Sequence[np.ndarray]) -> None:
    """Refuse chains that overlap and yet disagree, as those do that change modes only now and then."""
    if len(groups) == 1:
        rhats = fit.convergence["rhat"].to_numpy()
    else:
        values = fit.draws.by_chain(fit.headline)
        rhats = np.fmax.reduce([diagnostics.rhat(values[:, chains]) for chains in groups])
    if (rhats > _LARGEST_RHAT + _CHANCE_CHI_SQUARE / len(fit.draws)).any():
        worst = int(np.nanargmax(rhats))
        raise ArgumentError(
            f"The chains disagree: {fit.headline[worst]} has an R-hat of {rhats[worst]:.2f}, so the draws give no "
            "marginal likelihood. They may mix slowly, or change modes too seldom to weigh them. Refit with several "
            "times as many draws (iter), or rule a mode out with a bound or a prior."
        )
    if (rhats > _DOUBTFUL_RHAT).any():
        warn("The chains have not converged, so the marginal likelihood may be off by more than its error.")
