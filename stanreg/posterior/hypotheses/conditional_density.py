"""The posterior density of a contrast of coefficients, far beyond the draws.

Each draw is slid along a line on which the contrast changes and the other coefficients follow it. The
posterior on that line, normalised by quadrature, is a conditional density, and the mean of those is the
marginal one (Gelfand, Smith and Lee 1992).
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from stanreg.core.draws import Draws
from stanreg.core.parameter import INTERCEPTS
from stanreg.formula.nodes import Node
from stanreg.model.checked import CheckedModel
from stanreg.posterior.density.joint import total_log_likelihood
from stanreg.posterior.density.priors import log_density
from stanreg.posterior.prediction import Prediction
from stanreg.priors.matching import Assigned
from stanreg.terms.population import Population

#: The quadrature's nodes, in posterior standard deviations from the mean.
_STEP = 0.75
_NODES = _STEP * np.arange(-7, 8)
_MOST_DRAWS = 4000
#: The mean is trusted if it rests on this many draws, in effect.
_LEAST_EFFECTIVE = 15
#: How far the conditional densities' first two moments may be from the draws', in standard units.
_TOLERANCE = 0.25


def _has_plain_priors(model: CheckedModel) -> bool:
    """Whether the coefficients enter the posterior only through the likelihood and their own priors."""
    distributions = [prior.distribution for prior in model.assigned.values() if prior.distribution]
    arguments = (arg for one in distributions for arg in one.args)
    own_code = any(stanvar.block not in ("data", "functions") for stanvar in model.stanvars)
    return not own_code and not any(isinstance(arg, Node) for arg in arguments)


def _coefficients(model: CheckedModel, draws: Draws) -> Iterator[tuple[str, Assigned, np.ndarray]]:
    """The name, prior and draws of each population-level coefficient. An intercept is the centred one."""
    for term in model.terms_of(Population):
        slopes = draws.take(term.slopes.names)
        for name, slot, values in zip(term.slopes.names, term.slopes.slots, slopes, strict=True):
            yield name, model.assigned[slot], values
        if term.intercept and term.public_intercept:
            name = term.public_intercept.names[0]
            yield name, model.assigned[term.intercept.slots[0]], draws[name] + term.means @ slopes


def _public_direction(model: CheckedModel, draws: Draws, steps: dict[str, float]) -> np.ndarray:
    """The change in every row of the draws, for these changes in slopes and centred intercepts."""
    direction = np.zeros(len(draws.names))
    direction[draws.locate(list(steps))] = list(steps.values())
    for predictor in model.predictors:
        derived = [one for term in predictor.terms for one in term.parameters if one.derived]
        intercepts = [name for one in derived if one.section == INTERCEPTS for name in one.names]
        # Thresholds are subtracted from the predictor.
        sign = 1 if predictor.scope.intercept == "thresholds" else -1
        for term in predictor.terms_of(Population):
            shift = term.means @ direction[draws.locate(term.slopes.names)]
            direction[draws.locate(intercepts)] += sign * shift
    return direction


def _mean_if_reliable(logs: np.ndarray) -> float | None:
    """The mean of the exponentials, unless it rests on a few of them."""
    terms = np.exp(logs - logs.max())
    sound = terms.sum() ** 2 >= _LEAST_EFFECTIVE * np.square(terms).sum()
    return float(np.exp(logs.max()) * terms.mean()) if sound else None


def density_at_zero(
    prediction: Prediction, contrast: Callable[[Draws], np.ndarray]
) -> tuple[float, bool] | None:
    """The contrast's posterior density at zero, and whether that is only an upper bound.

    None unless the contrast is linear in population-level coefficients, and the estimate is sound.
    """
    model, draws = prediction.model, prediction.draws
    # The log likelihood leaves out the density of latent responses.
    if not _has_plain_priors(model) or model.latent.sources or model.latent.subsets:
        return None
    draws = draws.subset(np.arange(0, len(draws), -(-len(draws) // _MOST_DRAWS)))
    start, values = draws.take(list(draws.names)), contrast(draws)
    centre, spread = values.mean(), values.std()
    free = [
        (name, prior, own)
        for name, prior, own in _coefficients(model, draws)
        if prior.distribution is None or prior.distribution.numeric
    ]
    steps = {
        name: float(np.mean((own - own.mean()) * (values - centre))) / spread**2 for name, _, own in free
    }
    direction = _public_direction(model, draws, steps)

    def moved(target: float) -> Draws:
        return replace(draws, values=start + np.outer(direction, target - values), chosen=None)

    def log_posterior(target: float) -> np.ndarray:
        there = Prediction(model, moved(target), seed=0, backend=prediction.backend)
        total = total_log_likelihood(there)[0]
        total += sum(log_density(prior, own + steps[name] * (target - values)) for name, prior, own in free)
        return np.where(np.isnan(total), -np.inf, total)

    if not np.allclose(contrast(moved(0)), 0, atol=1e-6 * spread):
        return None
    with np.errstate(all="ignore"):
        line = np.array([log_posterior(centre + spread * node) for node in _NODES])
        log_area = special.logsumexp(line, axis=0)
        mass = np.exp(line - log_area).mean(axis=1)
        # Draws from another distribution, or too coarse a quadrature, do not give back the draws' moments.
        if not (abs(mass @ _NODES) < _TOLERANCE and abs(mass @ _NODES**2 - 1) < _TOLERANCE):
            return None
        log_area += np.log(_STEP * spread)
        if density := _mean_if_reliable(log_posterior(0) - log_area):
            return density, False
        # The density falls towards zero, so any that can be measured on the way bounds it.
        way = -_NODES * spread / centre
        known = [_mean_if_reliable(logs - log_area) for logs in line[(way > 0) & (way < 1)]]
    least = min(filter(None, known), default=None)
    return None if least is None else (2 * least, True)
