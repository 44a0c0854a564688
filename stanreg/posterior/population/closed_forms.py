"""Population means that need one integral for each predictor at most, and those that do not exist.

Each form restates the family's values so that its usual mean is the population's.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from stanreg.core.links import LINKS
from stanreg.families.base import Family
from stanreg.families.builtin.binomial import Binomial
from stanreg.families.builtin.lognormal import Lognormal
from stanreg.families.builtin.ordinal import Cumulative
from stanreg.families.values import Values
from stanreg.families.zeros import ZeroInflated
from stanreg.model.response import Response
from stanreg.posterior.population.link_means import LINK_MEANS
from stanreg.posterior.population.loadings import Loadings, Target, covariance
from stanreg.terms.group import Group
from stanreg.terms.nonlinear import NonLinear
from stanreg.terms.smooth import Smooth

Restatement = Callable[[Values, Loadings], Values]
_EXPONENTIAL_LINKS = ("log", "logm1", "log1p")
#: These have a pole at zero, which a normal predictor reaches.
_POLE_LINKS = ("inverse", "1/mu^2")
_MU = Target("mu")


@dataclass(frozen=True)
class Outcome:
    """What a quantity is: by default the response's mean; else one parameter, or a value on a link's scale."""

    dpar: str | None = None
    nlpar: str | None = None
    link: bool = False
    #: It is none of these, but a chance or a density, such as that of survival.
    bounded: bool = False


def _linear_parameters(family: Family) -> list[str] | None:
    """The parameters that the family's mean reads, if it is linear in each of them."""
    if type(family).mean in (Family.mean, Binomial.mean):
        return ["mu"]
    if isinstance(family, ZeroInflated) and type(family).mean is ZeroInflated.mean and not family.skips_zero:
        inner = _linear_parameters(family.base)
        return inner and [*inner, family.gate]
    return None


def _with_means(targets: list[Target], p: Values, loadings: Loadings) -> Values:
    for target in targets:
        variance = covariance(loadings[target], loadings[target])
        p = p.with_value(target.name, LINK_MEANS[p.link(target.name)](p.linear(target.name), variance))
    return p


def _lognormal(p: Values, loadings: Loadings) -> Values:
    return p.with_value("mu", p.linear("mu") + covariance(loadings[_MU], loadings[_MU]) / 2)


def _cumulative(family: Cumulative, p: Values, loadings: Loadings) -> Values:
    """Thresholds at which a median group has the population's cumulative probabilities."""
    location = loadings.get(_MU, {})
    variances = [covariance(location, location)]
    if any(target.step is not None for target in loadings):
        specific = [loadings.get(Target("cs", step), {}) for step in range(family.threshold_count)]
        variances = [variances[0] + 2 * covariance(location, cs) + covariance(cs, cs) for cs in specific]
    variance = np.square(p["disc"]) * np.maximum(np.broadcast_arrays(*variances), 0)
    distances = family.distances(p)
    below = np.where(np.isposinf(distances), 1, LINK_MEANS[family.link](distances, variance))
    thresholds = LINKS[family.link].forward(np.clip(below, 0, 1))
    p = p.with_value("thresholds", thresholds).with_value("disc", np.ones(1)).with_value("mu", np.zeros(1))
    return p.with_value("cs", np.zeros(1))


def unchanged(p: Values, loadings: Loadings) -> Values:
    """The form of a quantity that is linear in the effects, which have a mean of zero."""
    return p


def _of_parameters(response: Response, names: list[str], loadings: Loadings) -> Restatement | None:
    """The form of a quantity that is linear in each of these parameters, if they vary independently."""
    targets = [Target(name) for name in names if Target(name) in loadings]
    if any(loadings[first].keys() & loadings[second].keys() for first, second in combinations(targets, 2)):
        return None
    links = {target: response.predictors[target.name].scope.dpar.link for target in targets}
    if not all(link in LINK_MEANS for link in links.values()):
        return None
    curved = [target for target, link in links.items() if link != "identity"]
    return partial(_with_means, curved) if curved else unchanged


def closed_form(response: Response, outcome: Outcome, loadings: Loadings) -> Restatement | None:
    """The restatement for this outcome, or None if it needs quadrature over all predictors together."""
    family = response.family
    if outcome.nlpar and not response.nlpars[outcome.nlpar].terms_of(NonLinear):
        return unchanged
    if outcome.nlpar or any(target.nlpar for target in loadings):
        return None
    if outcome.link or not loadings:
        return unchanged
    if outcome.dpar:
        is_share = family.components and outcome.dpar.startswith("theta")
        return None if is_share else _of_parameters(response, [outcome.dpar], loadings)
    if outcome.bounded or "trunc" in response.additions:
        return None
    if names := _linear_parameters(family):
        return _of_parameters(response, names, loadings)
    if type(family).mean is Lognormal.mean and family.link == "identity" and set(loadings) == {_MU}:
        return _lognormal
    if type(family) is Cumulative and family.link in LINK_MEANS and Target("disc") not in loadings:
        return partial(_cumulative, family)
    return None


def _exponentiated(family: Family, dpar: str) -> bool:
    """Whether the mean is exp() of this parameter or of its square, as in a log-normal family."""
    if family.components:
        stem = dpar.rstrip("0123456789")
        number = dpar.removeprefix(stem)
        return bool(number) and _exponentiated(family.components[int(number) - 1], stem)
    inner = family.base if isinstance(family, ZeroInflated) else family
    return isinstance(inner, Lognormal) and dpar in ("mu", "sigma")


def why_no_mean(term: Group | Smooth, response: Response, outcome: Outcome) -> str:
    """Why the outcome has no finite mean over this term's effects; empty if it has one."""
    dpar = term.scope.dpar
    if outcome.link or outcome.bounded or outcome.nlpar or term.scope.nlpar:
        return ""
    heavy_tailed = isinstance(term, Group) and term.bar.group.heavy_tailed
    truncation = response.additions.get("trunc")
    if not outcome.dpar and (response.family.categories or (truncation and "ub" in truncation.nodes)):
        return ""
    if dpar.name == outcome.dpar or (dpar.main and not outcome.dpar):
        if dpar.link in _POLE_LINKS:
            return f"the {dpar.link} link is infinite at zero"
        if heavy_tailed and dpar.link in _EXPONENTIAL_LINKS:
            return f"its effects follow Student's t under the {dpar.link} link"
    if not outcome.dpar and _exponentiated(response.family, dpar.name):
        if heavy_tailed:
            return "its effects follow Student's t on the scale of a logarithm"
        if dpar.link in (*_EXPONENTIAL_LINKS, *_POLE_LINKS):
            return f"a log-normal mean grows too fast with the effects on {dpar.name}"
    return ""
