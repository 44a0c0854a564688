"""The integral of a density over the mode that some draws come from, by the optimal bridge of Meng and Wong (1996).

The bridge compares the density with a normalised proposal, at the draws and at a sample from the proposal. All that
it needs of a point is the log ratio of the two densities there.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from stanreg.core.errors import DataError
from stanreg.posterior.criteria.psis import relative_efficiency
from stanreg.posterior.density.joint import Joint
from stanreg.posterior.evidence.proposal import Proposal

#: The effort rises until the error of the log mass is this small.
_TARGET_ERROR = 0.02
#: The rising efforts: the thinning of the posterior draws, and the number of proposals for each draw that is kept.
_EFFORTS = ((16, 1), (4, 1), (1, 1), (1, 4))
#: With fewer rows x draws than this, the density at every draw takes a fraction of a second, so none is skipped.
_CHEAP_CELLS = 8_000_000
#: Thinning leaves each half at least this many draws, since fewer cannot show their own error.
_FEWEST_DRAWS = 100
#: Stan's `lp__` is compared with the joint density at so many draws of each chain, and of at least so many chains.
_PROBES_A_CHAIN = 8
_FEWEST_PROBED_CHAINS = 4
#: The two count as equal but for a constant if their difference varies by less, which allows for rounded output.
_ROUNDING = 1e-4
#: A proposal from the moments of n draws in d dimensions is off by about d^2 / 4n nats. This much is poor.
_POOR_PROPOSAL = 0.05
#: The root is sought this many nats beyond the log ratios, where the bridge's terms have surely underflowed.
_ROOT_MARGIN = 1e3
#: The error of samples that do not overlap at all is reported as one over this.
_LEAST_OVERLAP = 1e-3


@dataclass(frozen=True)
class LogMass:
    """The log of an integral, and its Monte Carlo standard error."""

    value: float
    error: float


@dataclass(frozen=True)
class _Estimate:
    """A log mass, with the errors that it owes to the posterior draws and to the proposal's sample."""

    value: float
    draw_error: float
    proposal_error: float


def estimate_log_mass(joint: Joint, stan_density: np.ndarray | None, rng: np.random.Generator) -> LogMass:
    """The mean of two estimates, in which each half of every chain fits the proposal that the other half scores.

    Scoring the draws that fitted the proposal would bias the estimate (Overstall and Forster, 2010).
    `stan_density` is `lp__`, if it was recorded.
    """
    positions = np.arange(len(joint.draws)).reshape(joint.draws.chains, -1)
    early, late = np.array_split(positions, 2, axis=1)
    densities = _densities_at_draws(joint, stan_density)
    first = _half_estimate(joint, densities, early, late, rng)
    second = _half_estimate(joint, densities, late, early, rng)
    # The halves share the posterior draws, so that part of their errors is not taken to average out.
    draw_error = (first.draw_error + second.draw_error) / 2
    proposal_error = np.hypot(first.proposal_error, second.proposal_error) / 2
    disagreement = abs(first.value - second.value) / 2
    error = max(np.hypot(draw_error, proposal_error), disagreement)
    return LogMass((first.value + second.value) / 2, error)


def _is_cheap(joint: Joint) -> bool:
    return len(joint.model.rows) * len(joint.draws) < _CHEAP_CELLS


def _densities_at_draws(joint: Joint, stan_density: np.ndarray | None) -> np.ndarray | None:
    """The log joint density at every draw of a model without effects, if that is free or saves more than it costs."""
    if joint.effects or joint.numberings or _is_cheap(joint):
        return None
    count = len(joint.draws)
    probe_count = _PROBES_A_CHAIN * max(_FEWEST_PROBED_CHAINS, joint.draws.chains)
    probes = np.linspace(0, count - 1, probe_count, dtype=int)
    free = joint.coordinates(probes)
    if stan_density is not None:
        # Where Stan's coordinates are linear in ours, as in a plain regression, its density is ours but for a constant.
        recorded = stan_density.ravel()
        gaps = joint.log_density(free[:, probes])[0] - recorded[probes]
        if np.isfinite(gaps).all() and np.ptp(gaps) < _ROUNDING:
            return recorded + gaps.mean()
    if len(free) ** 2 / (4 * count) <= _POOR_PROPOSAL:
        return None
    # A poor proposal would need every draw's density anyway, and with them it can be sharpened.
    densities, _ = joint.log_density(free)
    return densities if np.isfinite(densities).all() else None


def _half_estimate(
    joint: Joint,
    densities: np.ndarray | None,
    fitting: np.ndarray,
    scoring: np.ndarray,
    rng: np.random.Generator,
) -> _Estimate:
    """The estimate from a proposal that is fitted to some draws and scored on others, both chains x positions."""
    fitting = fitting.ravel()
    free = joint.coordinates(fitting)
    proposal = Proposal(free[:, fitting], joint.effects)
    draw_ratios = np.full(len(joint.draws), np.nan)
    if densities is not None:
        proposal.sharpen(free[:, fitting], densities[fitting])
        draw_ratios = densities - proposal.log_density(free)

    proposal_ratios = np.empty(0)
    for thinning, proposals_a_draw in _EFFORTS:
        thinned = scoring[:, ::thinning].ravel()
        if thinning > 1 and (_is_cheap(joint) or len(thinned) < _FEWEST_DRAWS):
            continue
        scored = thinned if densities is None else scoring.ravel()
        unscored = scored[np.isnan(draw_ratios[scored])]
        if unscored.size:
            points = free[:, unscored]
            draw_ratios[unscored] = joint.log_density(points)[0] - proposal.log_density(points)
        while (lacking := proposals_a_draw * len(thinned) - len(proposal_ratios)) > 0:
            # In batches, so that the proposals never take more memory than the draws.
            points, proposal_density = proposal.sample(min(lacking, len(thinned)), rng)
            proposal_ratios = np.append(proposal_ratios, joint.log_density(points)[0] - proposal_density)
        estimate = _solve_bridge(draw_ratios[scored], proposal_ratios, chains=len(scoring))
        if np.hypot(estimate.draw_error, estimate.proposal_error) < _TARGET_ERROR:
            break
    return estimate


def _solve_bridge(draw_ratios: np.ndarray, proposal_ratios: np.ndarray, chains: int) -> _Estimate:
    """The log mass at which the bridge function has the same mean over the draws as over the proposals.

    The errors are those of Frühwirth-Schnatter (2004), with the chains' autocorrelation.
    """
    from scipy.optimize import brentq

    possible = np.isfinite(proposal_ratios)
    if not (np.isfinite(draw_ratios).all() and possible.any()):
        raise DataError(
            "The model's density is zero or undefined at some of the draws, or all around them. "
            "Check that they come from this model, and that its links keep each parameter in range."
        )
    # The optimal bridge weighs each sample by its effective size. The median stands in for the unknown log mass.
    efficiency = _efficiency(special.log_expit(np.median(draw_ratios) - draw_ratios), chains)
    log_size_ratio = np.log(len(draw_ratios) * efficiency / len(proposal_ratios))

    def draw_terms(log_mass: float) -> np.ndarray:
        return special.log_expit(log_mass - draw_ratios - log_size_ratio)

    def proposal_terms(log_mass: float) -> np.ndarray:
        return special.log_expit(proposal_ratios + log_size_ratio - log_mass) - log_size_ratio

    def imbalance(log_mass: float) -> float:
        return _log_mean(proposal_terms(log_mass)) - _log_mean(draw_terms(log_mass))

    # A few proposals have absurdly low ratios, so the lower quartile bounds the root in place of the minimum.
    ratios = np.concatenate([draw_ratios, proposal_ratios[possible]])
    log_mass = brentq(imbalance, np.quantile(ratios, 0.25) - _ROOT_MARGIN, ratios.max() + _ROOT_MARGIN)

    at_draws = draw_terms(log_mass)
    draw_error = _relative_error(at_draws, _efficiency(at_draws, chains))
    # Samples that hardly overlap understate their own variation, but not the overlap's smallness.
    overlap = np.exp(special.logsumexp(at_draws)) * efficiency
    draw_error = max(draw_error, 1 / max(overlap, _LEAST_OVERLAP))
    return _Estimate(log_mass, draw_error, _relative_error(proposal_terms(log_mass), efficiency=1.0))


def _log_mean(log_terms: np.ndarray) -> float:
    return special.logsumexp(log_terms) - np.log(len(log_terms))


def _efficiency(log_terms: np.ndarray, chains: int) -> float:
    """The effective sample size of some terms' mean, as a share of their number, and at most 1."""
    return min(relative_efficiency(log_terms[None], chains)[0], 1)


def _relative_error(log_terms: np.ndarray, efficiency: float) -> float:
    """The standard error of some terms' mean, relative to that mean."""
    count = len(log_terms)
    coefficient_of_variation = special.softmax(log_terms).std() * count
    return coefficient_of_variation / np.sqrt(count * efficiency)
