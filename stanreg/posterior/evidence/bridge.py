"""The marginal likelihood, by the optimal bridge of Meng and Wong (1996)."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from stanreg.core.errors import DataError, PriorError, listing, warn
from stanreg.posterior.criteria.psis import relative_efficiency
from stanreg.posterior.criteria.scored_data import ScoredData
from stanreg.posterior.density.joint import Joint, require_exact_posterior
from stanreg.posterior.density.priors import is_improper
from stanreg.posterior.evidence.proposal import Proposal
from stanreg.posterior.prediction import generator
from stanreg.posterior.state import FitState

#: The effort rises until the error is this small: every so many posterior draws, and proposals for each of them.
_TARGET, _EFFORTS = 0.02, ((16, 1), (4, 1), (1, 1), (1, 4))
#: With fewer rows x draws than this, no draw is skipped; nor are so many that fewer than `_FEWEST` remain.
_CHEAP, _FEWEST = 8_000_000, 200
#: An error above this gets a warning.
_DOUBTFUL = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Bridge:
    """An estimate of a model's marginal likelihood."""

    #: The log of the marginal likelihood.
    logml: float
    #: The Monte Carlo standard error of `logml`, which is also about the relative error of the likelihood.
    error: float
    scored_data: ScoredData

    def __repr__(self) -> str:
        return f"Log marginal likelihood: {self.logml:.3f} (Monte Carlo error {self.error:.3f})"


def _bridged(posterior: np.ndarray, proposed: np.ndarray, chains: int) -> tuple[float, float, float]:
    """From log ratios of the joint density to the proposal's: the estimate, and its error from either sample.

    The errors are those of Frühwirth-Schnatter (2004), with the chains' autocorrelation.
    """
    from scipy.optimize import brentq

    efficiency = relative_efficiency(special.log_expit(np.median(posterior) - posterior)[None], chains)[0]
    odds = np.log(len(posterior) * min(efficiency, 1) / len(proposed))

    def terms(logml: float) -> tuple[np.ndarray, np.ndarray]:
        return special.log_expit(logml - posterior - odds), special.log_expit(proposed + odds - logml) - odds

    def imbalance(logml: float) -> float:
        below, above = (special.logsumexp(one) - np.log(len(one)) for one in terms(logml))
        return above - below

    finite = np.concatenate([posterior, proposed[np.isfinite(proposed)]])
    logml = brentq(imbalance, np.quantile(finite, 0.25) - 1e3, finite.max() + 1e3)
    below, above = terms(logml)
    sizes = len(below) * min(relative_efficiency(below[None], chains)[0], 1), len(above)
    first, second = (special.softmax(one).std() * len(one) for one in (below, above))
    # Samples that hardly overlap understate their own variation, but not the overlap's smallness.
    overlap = np.exp(special.logsumexp(below)) * min(efficiency, 1)
    return logml, max(first / np.sqrt(sizes[0]), 1 / max(overlap, 1e-3)), second / np.sqrt(sizes[1])


def _is_cheap(joint: Joint) -> bool:
    return len(joint.model.rows) * len(joint.draws) < _CHEAP


def _heights(fit: FitState, joint: Joint) -> np.ndarray | None:
    """The log joint density at every draw of a model without effects, if that is free or saves more than it costs."""
    if joint.effects or joint.numberings or _is_cheap(joint):
        return None
    tried = np.linspace(0, len(joint.draws) - 1, 8 * max(4, joint.draws.chains), dtype=int)
    free = joint.coordinates(tried)
    if "lp__" in fit.stats:
        # Where Stan's coordinates are linear in ours, as in a plain regression, its density is ours but for a constant.
        recorded = fit.stats["lp__"].ravel()
        gaps = joint.log_density(free[:, tried])[0] - recorded[tried]
        if np.isfinite(gaps).all() and np.ptp(gaps) < 1e-4:
            return recorded + gaps.mean()
    # With so many parameters a proposal from moments is poor, and would need every draw's density anyway.
    found = joint.log_density(free)[0] if len(free) ** 2 > len(joint.draws) / 5 else None
    return found if found is not None and np.isfinite(found).all() else None


def _half_estimate(
    joint: Joint,
    heights: np.ndarray | None,
    fitting: np.ndarray,
    scoring: np.ndarray,
    rng: np.random.Generator,
) -> tuple[float, float, float]:
    """`_bridged`, with a proposal fitted to some draws and scored on others. Both are chains x positions."""
    free = joint.coordinates(fitting.ravel())
    proposal = Proposal(free[:, fitting.ravel()], joint.effects)
    ratios, proposed = np.full(len(joint.draws), np.nan), np.empty(0)
    if heights is not None:
        proposal.sharpen(free[:, fitting.ravel()], heights[fitting.ravel()])
        ratios = heights - proposal.log_density(free)
    for step, multiple in _EFFORTS:
        count = scoring[:, ::step].size
        if step > 1 and (_is_cheap(joint) or 2 * count < _FEWEST):
            continue
        chosen = scoring[:, :: step if heights is None else 1].ravel()
        if (new := chosen[np.isnan(ratios[chosen])]).size:
            ratios[new] = joint.log_density(free[:, new])[0] - proposal.log_density(free[:, new])
        while (lacking := multiple * count - len(proposed)) > 0:
            points, density = proposal.sample(min(lacking, count), rng)
            proposed = np.append(proposed, joint.log_density(points)[0] - density)
        if not (np.isfinite(ratios[chosen]).all() and np.isfinite(proposed).any()):
            raise DataError(
                "The model's density is zero or undefined at some of the draws, or all around them. "
                "Check that they come from this model, and that its links keep each parameter in range."
            )
        found = _bridged(ratios[chosen], proposed, len(scoring))
        if np.hypot(*found[1:]) < _TARGET:
            break
    return found


def require_proper_priors(fit: FitState) -> None:
    improper = [slot for slot, prior in fit.model.assigned.items() if is_improper(prior)]
    if improper:
        parts = ("class_", "resp", "dpar", "nlpar")
        addresses = (
            ", ".join(
                f"{k}={v!r}" for k in parts if (v := getattr(slot, k)) and not (k == "dpar" and slot.main)
            )
            for slot in improper
        )
        priors = " + ".join(f"prior('normal(0, 1)', {address})" for address in dict.fromkeys(addresses))
        raise PriorError(
            "A marginal likelihood needs proper priors, but the prior of "
            f"{listing(dict.fromkeys(slot.coef or slot.class_ for slot in improper))} is improper. Refit with "
            f"update(prior={priors}), at a scale that you believe: the answer depends on it."
        )


def bridge_sampler(fit: FitState, seed: int | None) -> Bridge:
    """The mean of two estimates, in which each half of every chain fits the proposal that the other half scores."""
    rng = generator(seed)
    require_exact_posterior(fit, "Bridge sampling")
    require_proper_priors(fit)
    joint, scored_data = Joint(fit, normalised=True), ScoredData.of(fit.model.responses, fit.model.rows.frame)
    if not joint.parameters.size and not joint.effects:
        return Bridge(float(joint.log_density(np.empty((0, 1)))[0][0]), 0.0, scored_data)
    early, late = np.array_split(np.arange(len(fit.draws)).reshape(fit.draws.chains, -1), 2, axis=1)
    heights = _heights(fit, joint)
    halves = [_half_estimate(joint, heights, *sets, rng) for sets in ((early, late), (late, early))]
    logml, of_draws, of_proposals = np.transpose(halves)
    # The halves share the posterior draws, so that part of their errors is not taken to average out.
    error = max(np.hypot(of_draws.mean(), np.linalg.norm(of_proposals) / 2), np.ptp(logml) / 2)
    if (fit.convergence["rhat"] > 1.05).any():
        warn("The chains have not converged, so the marginal likelihood may be off by more than its error.")
    if error > _DOUBTFUL:
        warn(
            f"The log marginal likelihood has a Monte Carlo error of {error:.2g} or more. "
            "Refit with several times as many draws (iter)."
        )
    return Bridge(float(logml.mean()), float(error), scored_data)
