"""The posterior density of a contrast of coefficients, far beyond the draws.

Each draw is slid along a line on which the contrast changes and the other coefficients follow it. The
posterior on that line, normalised by quadrature, is a conditional density, and the mean of those is the
marginal one (Gelfand, Smith and Lee 1992).
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from stanreg.core.draws import Draws
from stanreg.core.parameter import INTERCEPTS
from stanreg.formula.nodes import Node
from stanreg.model.checked import CheckedModel
from stanreg.posterior.density.joint import total_log_likelihood
from stanreg.posterior.density.priors import log_density
from stanreg.posterior.hypotheses.kernel_density import Support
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
#: Zero is approached from this far, in standard units, so that rounding cannot put it outside a bound.
_NUDGE = 1e-9


@dataclass(frozen=True)
class Density:
    """A density at zero, or only an upper bound of it."""

    value: float
    is_bound: bool = False


@dataclass(frozen=True)
class _Coefficient:
    """A population-level coefficient with its draws. An intercept is the centred one."""

    name: str
    prior: Assigned
    values: np.ndarray


def _has_plain_priors(model: CheckedModel) -> bool:
    """Whether the coefficients enter the posterior only through the likelihood and their own priors."""
    distributions = [prior.distribution for prior in model.assigned.values() if prior.distribution]
    arguments = (argument for distribution in distributions for argument in distribution.args)
    has_user_code = any(stanvar.block not in ("data", "functions") for stanvar in model.stanvars)
    return not has_user_code and not any(isinstance(argument, Node) for argument in arguments)


def _coefficients(model: CheckedModel, draws: Draws) -> Iterator[_Coefficient]:
    for term in model.terms_of(Population):
        slopes = draws.take(term.slopes.names)
        for name, slot, values in zip(term.slopes.names, term.slopes.slots, slopes, strict=True):
            yield _Coefficient(name, model.assigned[slot], values)
        if term.intercept and term.public_intercept:
            name = term.public_intercept.names[0]
            centred = draws[name] + term.means @ slopes
            yield _Coefficient(name, model.assigned[term.intercept.slots[0]], centred)


def _public_direction(model: CheckedModel, draws: Draws, steps: dict[str, float]) -> np.ndarray:
    """The change in every row of the draws, for these changes in slopes and centred intercepts."""
    direction = np.zeros(len(draws.names))
    direction[draws.locate(list(steps))] = list(steps.values())
    for predictor in model.predictors:
        derived = [
            parameter for term in predictor.terms for parameter in term.parameters if parameter.derived
        ]
        intercepts = [
            name for parameter in derived if parameter.section == INTERCEPTS for name in parameter.names
        ]
        # Thresholds are subtracted from the predictor.
        sign = 1 if predictor.scope.intercept == "thresholds" else -1
        for term in predictor.terms_of(Population):
            shift = term.means @ direction[draws.locate(term.slopes.names)]
            direction[draws.locate(intercepts)] += sign * shift
    return direction


class _Lines:
    """For each draw, the line through it along which the coefficients follow their regression on the contrast."""

    def __init__(self, prediction: Prediction, draws: Draws, contrast: np.ndarray) -> None:
        self.model = prediction.model
        self.backend = prediction.backend
        self.draws = draws
        self.contrast = contrast
        self.start = draws.take(list(draws.names))
        self.moving = [
            coefficient
            for coefficient in _coefficients(self.model, draws)
            if coefficient.prior.distribution is None or coefficient.prior.distribution.numeric
        ]
        self.steps = {
            coefficient.name: np.cov(coefficient.values, contrast, bias=True)[0, 1] / contrast.var()
            for coefficient in self.moving
        }
        self.direction = _public_direction(self.model, draws, self.steps)

    def draws_at(self, target: float) -> Draws:
        """The draws, each slid to where the contrast has this value."""
        values = self.start + np.outer(self.direction, target - self.contrast)
        return replace(self.draws, values=values, chosen=None)

    def log_posterior(self, target: float) -> np.ndarray:
        """The log posterior density of `draws_at(target)`, up to a constant for each line."""
        prediction = Prediction(self.model, self.draws_at(target), seed=0, backend=self.backend)
        total = total_log_likelihood(prediction)[0]
        for coefficient in self.moving:
            slid = coefficient.values + self.steps[coefficient.name] * (target - self.contrast)
            total += log_density(coefficient.prior, slid)
        return np.where(np.isnan(total), -np.inf, total)


def _quadrature(lower: float, upper: float) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights in standard units, for a density that ends at these bounds."""
    if lower < _NODES[0] and upper > _NODES[-1]:
        return _NODES, np.full(len(_NODES), _STEP)
    # Equal steps suit a density that fades out, and Gauss-Legendre one that is cut off.
    lower = max(lower, _NODES[0])
    upper = min(upper, _NODES[-1])
    nodes, weights = special.roots_legendre(len(_NODES))
    half_width = (upper - lower) / 2
    return lower + half_width * (nodes + 1), half_width * weights


def _mean_if_reliable(logs: np.ndarray) -> float | None:
    """The mean of the exponentials, unless it rests on a few of them."""
    terms = np.exp(logs - logs.max())
    if not terms.sum() ** 2 >= _LEAST_EFFECTIVE * np.square(terms).sum():
        return None
    return float(np.exp(logs.max()) * terms.mean())


def density_at_zero(
    prediction: Prediction, contrast: Callable[[Draws], np.ndarray], support: Support
) -> Density | None:
    """The posterior density at zero of a contrast that lies within `support`.

    None unless the contrast is linear in population-level coefficients, and the estimate is sound.
    """
    model = prediction.model
    # The log likelihood leaves out the density of latent responses.
    if not _has_plain_priors(model) or model.latent.sources or model.latent.subsets:
        return None
    count = len(prediction.draws)
    draws = prediction.draws.subset(np.arange(0, count, math.ceil(count / _MOST_DRAWS)))
    values = contrast(draws)
    centre = values.mean()
    spread = values.std()
    lines = _Lines(prediction, draws, values)
    if not np.allclose(contrast(lines.draws_at(0)), 0, atol=1e-6 * spread):
        return None

    nodes, weights = _quadrature((support.lower - centre) / spread, (support.upper - centre) / spread)
    with np.errstate(all="ignore"):
        at_nodes = np.array([lines.log_posterior(centre + spread * node) for node in nodes])
        log_area = special.logsumexp(at_nodes, axis=0, b=weights[:, None])
        mass = weights * np.exp(at_nodes - log_area).mean(axis=1)
        # Draws from another distribution, or too coarse a quadrature, do not give back the draws' moments.
        if not (abs(mass @ nodes) < _TOLERANCE and abs(mass @ nodes**2 - 1) < _TOLERANCE):
            return None
        log_area += np.log(spread)
        at_zero = lines.log_posterior(math.copysign(_NUDGE * spread, centre))
        if density := _mean_if_reliable(at_zero - log_area):
            return Density(density)
        # The density falls towards zero, so any that can be measured on the way bounds it.
        share_of_way = -nodes * spread / centre
        on_the_way = at_nodes[(share_of_way > 0) & (share_of_way < 1)]
        measured = [_mean_if_reliable(logs - log_area) for logs in on_the_way]
    least = min(filter(None, measured), default=None)
    if least is None:
        return None
    return Density(2 * least, is_bound=True)
