"""The marginal likelihood of a fit: the sum of its modes' masses, each found by bridge sampling."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from stanreg.core.errors import PriorError, listing, warn
from stanreg.core.parameter import Slot
from stanreg.posterior.criteria.scored_data import ScoredData
from stanreg.posterior.density.joint import Joint, require_exact_posterior
from stanreg.posterior.density.priors import is_improper
from stanreg.posterior.evidence.mirror_images import require_mirror_images
from stanreg.posterior.evidence.modes import require_chain_in_each_mode, share_without_chain, split_by_mode
from stanreg.posterior.evidence.optimal_bridge import estimate_log_mass
from stanreg.posterior.prediction import generator
from stanreg.posterior.state import FitState

#: A Monte Carlo error above this, a tenth of a Bayes factor, gets a warning.
_DOUBTFUL_ERROR = 0.1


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


def require_bridgeable(fit: FitState) -> None:
    """Refuse a fit without a marginal likelihood, as far as that is known without computing anything."""
    require_exact_posterior(fit, "Bridge sampling")
    _require_proper_priors(fit)


def _require_proper_priors(fit: FitState) -> None:
    improper = [slot for slot, prior in fit.model.assigned.items() if is_improper(prior)]
    if not improper:
        return
    names = dict.fromkeys(slot.coef or slot.class_ for slot in improper)
    addresses = dict.fromkeys(_address(slot) for slot in improper)
    priors = " + ".join(f"prior('normal(0, 1)', {address})" for address in addresses)
    raise PriorError(
        f"A marginal likelihood needs proper priors, but the prior of {listing(names)} is improper. "
        f"Refit with update(prior={priors}), at a scale that you believe: the answer depends on it."
    )


def _address(slot: Slot) -> str:
    """The arguments of `prior` that reach a slot's class."""
    arguments = {"class_": slot.class_, "resp": slot.resp, "dpar": slot.dpar, "nlpar": slot.nlpar}
    if slot.main:
        del arguments["dpar"]
    return ", ".join(f"{name}={value!r}" for name, value in arguments.items() if value)


def bridge_sampler(fit: FitState, seed: int | None) -> Bridge:
    """The marginal likelihood, summed over the modes in which the fit has chains."""
    rng = generator(seed)
    require_bridgeable(fit)
    require_chain_in_each_mode(fit)
    joint = Joint(fit, normalised=True)
    scored_data = ScoredData.of(fit.model.responses, fit.model.rows.frame)
    if not joint.parameters.size and not joint.effects:
        log_density, _ = joint.log_density(np.empty((0, 1)))
        return Bridge(float(log_density[0]), 0.0, scored_data)

    modes = split_by_mode(fit, joint)
    masses = [estimate_log_mass(mode.joint, mode.fit.stats.get("lp__"), rng) for mode in modes]
    log_masses = [mass.value for mass in masses]
    shares = special.softmax(log_masses)
    require_mirror_images(modes, shares)

    # The modes' estimates are independent. Modes too small to get a chain are left out, which is an error too.
    errors = [share * mass.error for share, mass in zip(shares, masses, strict=True)]
    error = float(np.linalg.norm([*errors, share_without_chain(fit)]))
    if error > _DOUBTFUL_ERROR:
        warn(
            f"The log marginal likelihood has a Monte Carlo error of {error:.2g} or more. "
            "Refit with several times as many draws (iter)."
        )
    return Bridge(float(special.logsumexp(log_masses)), error, scored_data)
