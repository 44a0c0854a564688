"""Two theorems under which a posterior has one mode, so that none need be searched for.

1. A log-concave likelihood under log-concave priors gives a log-concave posterior.
2. Let the likelihood rise along a path from any point to its peak, with no coordinate turning back. A prior with
   one peak is nowhere on that path lower than at one of its ends. So the posterior has no valley deeper than the
   log of the priors' highest density over their density at the likelihood's peak.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from stanreg.core.parameter import Parameter
from stanreg.engine.modes import Start
from stanreg.model.checked import CheckedModel
from stanreg.model.declaration import Declaration
from stanreg.model.starts.prior_data import data_with_priors
from stanreg.model.structure import is_linear
from stanreg.priors.matching import Assigned

_LOG_CONCAVE = {
    "",
    "constant",
    "uniform",
    "normal",
    "std_normal",
    "logistic",
    "double_exponential",
    "exponential",
}
#: The priors that the second theorem is applied to. Each falls away from its `centre`.
_PEAKED = {"normal", "std_normal", "logistic", "double_exponential", "exponential", "student_t", "cauchy"}


def has_concave_likelihood(model: CheckedModel) -> bool:
    """Whether each row's likelihood is log-concave in predictors that are sums of terms, given the dispersions."""
    for response in model.responses:
        family = response.family
        distributional = any(not predictor.scope.dpar.main for predictor in response.predictors.values())
        if family.link not in family.log_concave or distributional or response.nlpars:
            return False
        # With known errors beside it, the residual variance is a component that precise and vague rows dispute.
        if "trunc" in response.additions or ("se" in response.additions and response.scalars):
            return False
    sums = all(term.hierarchical or is_linear(term, model.rows) for term in model.terms)
    return sums and not model.classes


def _is_plain_regression(model: CheckedModel) -> bool:
    extra = model.stanvars or model.joint_priors or model.likelihood.parameters or model.latent.parameters
    shared = any(response.wholes.parameters for response in model.responses)
    hierarchical = any(term.hierarchical for term in model.terms)
    return not (extra or shared or hierarchical) and has_concave_likelihood(model)


def _is_log_concave(prior: Assigned) -> bool:
    fixed = prior.distribution is None or prior.distribution.numeric or prior.name == "constant"
    return fixed and prior.name in _LOG_CONCAVE


def is_log_concave(model: CheckedModel) -> bool:
    """Whether the first theorem applies."""
    dispersed = any(response.scalars for response in model.responses)
    priors = all(map(_is_log_concave, model.assigned.values()))
    return priors and not dispersed and _is_plain_regression(model)


@dataclass(frozen=True)
class PriorConflict:
    """The second theorem, ready for the likelihood's peak."""

    #: A climb from here, under its own data, ends at that peak.
    start: Start
    #: The priors that the climb leaves out, each with its parameter's name and the positions of its elements.
    priors: Sequence[tuple[Assigned, str, Sequence[int]]]

    def deepest_valley(self, values: Mapping[str, np.ndarray]) -> float:
        depth = 0.0
        for prior, name, positions in self.priors:
            assert prior.distribution
            highest = np.clip(prior.distribution.centre, prior.lower, prior.upper)
            points = np.append(highest, np.ravel(values[name], order="F")[list(positions)])
            log_density = prior.distribution.log_density(points)
            depth += np.sum(log_density[0] - log_density[1:])
        return depth


def prior_conflict(
    model: CheckedModel, declarations: Sequence[Declaration], inits: Mapping[str, np.ndarray]
) -> PriorConflict | None:
    """None unless the second theorem applies.

    A normal likelihood has such paths, since it is log-concave in the coefficients over `sigma` and in 1 / `sigma`
    (Olsen 1978). Without a dispersion, log-concave priors count as part of the likelihood.
    """
    dispersions = {name for response in model.responses for name in response.scalars}
    if not dispersions <= {"sigma"} or model.sample_prior == "only" or not _is_plain_regression(model):
        return None
    left_out: dict[Parameter, list[int]] = {}
    priors = []
    for declaration in declarations:
        alike: dict[tuple[str, float, float], list[int]] = {}
        for position, prior in enumerate(declaration.priors):
            level = prior.name in ("", "constant", "uniform")
            if _is_log_concave(prior) and (level or not dispersions):
                continue
            peaked = prior.name in _PEAKED and prior.distribution and prior.distribution.numeric
            if not peaked or declaration.context["fixed"]:
                return None
            alike.setdefault((prior.text, prior.lower, prior.upper), []).append(position)
            left_out.setdefault(declaration.parameter, []).append(position)
        name = declaration.parameter.stan
        priors += [(declaration.priors[positions[0]], name, positions) for positions in alike.values()]
    start = Start(inits, radius=0.0, data=data_with_priors(declarations, left_out, {}))
    return PriorConflict(start, priors)
