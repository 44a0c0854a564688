"""The prior density of one parameter, with its normalising constants. Arrays are elements x draws."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np
from scipy import special

from stanreg.core.constraints import Constraint, Elementwise, Ordered
from stanreg.core.errors import FormulaError, PriorError
from stanreg.core.parameter import Parameter
from stanreg.formula.evaluate import evaluate
from stanreg.formula.nodes import Node
from stanreg.priors.distributions import LAWS
from stanreg.priors.matching import Assigned
from stanreg.priors.multivariate import Multivariate
from stanreg.priors.wholes import CORRELATION, SIMPLEX, element_law, whole_constraint

#: The values of a Stan variable that a prior's arguments name.
Lookup = Callable[[str], Any]


def _no_variable(name: str) -> NoReturn:
    raise KeyError(name)


def refuse(cause: str) -> NoReturn:
    raise PriorError(f"The density of this model's priors cannot be computed outside Stan: {cause}.")


def _arguments(prior: Assigned, lookup: Lookup) -> list[Any]:
    assert prior.distribution
    try:
        return [evaluate(arg, lookup) if isinstance(arg, Node) else arg for arg in prior.distribution.args]
    except (KeyError, FormulaError):
        refuse(f"{prior.text!r} depends on Stan code. Give it numbers, or data from stanvar()")


def _law(prior: Assigned, lookup: Lookup) -> Any:
    from scipy import stats

    if prior.name not in LAWS:
        refuse(f"{prior.text!r} is a Stan function of your own. Use a built-in distribution")
    return LAWS[prior.name].scipy(stats, *_arguments(prior, lookup))


def log_density(prior: Assigned, values: np.ndarray, lookup: Lookup = _no_variable) -> np.ndarray:
    """Of each value, under a univariate prior that is cut at its bounds. A flat prior gives zero within them."""
    density: Any = 0.0
    if prior.distribution:
        law = _law(prior, lookup)
        density = law.logpdf(values)
        if math.isfinite(prior.lower) or math.isfinite(prior.upper):
            # A bound far in the upper tail would round the CDF to one.
            high = law.cdf(prior.lower) > 0.5
            outer = np.where(high, law.logsf(prior.lower), law.logcdf(prior.upper))
            inner = np.where(high, law.logsf(prior.upper), law.logcdf(prior.lower))
            density = density - outer - np.log1p(-np.exp(inner - outer))
    return np.where((values >= prior.lower) & (values <= prior.upper), density, -np.inf)


def is_improper(prior: Assigned) -> bool:
    """Whether it has infinite mass, as a periodic density has on an endless range."""
    return prior.flat or (prior.name == "von_mises" and prior.upper - prior.lower == math.inf)


def _log_chance_of_order(laws: Sequence[Any]) -> float:
    """That independent draws from these distributions rise, by integrating over one after another."""
    tails = special.expit(np.linspace(-25, 25, 2001))
    grid = np.unique(np.concatenate([law.ppf(tails) for law in laws]))
    below = laws[0].cdf(grid)
    for law in laws[1:]:
        cdf = law.cdf(grid)
        mass = np.where(cdf[1:] < 0.5, np.diff(cdf), -np.diff(law.sf(grid)))
        below = np.append(0, np.cumsum(mass * (below[1:] + below[:-1]) / 2))
    if not below[-1] > 1e-8:
        refuse(
            "the priors of its ordered parameters all but rule out their order. Give them rising locations"
        )
    return math.log(below[-1])


class Factor:
    """A parameter's factor of the joint prior."""

    constraint: Constraint

    def __init__(self, parameter: Parameter, priors: Sequence[Assigned], in_lprior: bool) -> None:
        self.parameter = parameter
        self.priors = priors
        self.in_lprior = in_lprior

    def log_density(self, values: np.ndarray, lookup: Lookup) -> np.ndarray:
        """For each draw, as brms counts it in `lprior`."""
        raise NotImplementedError

    def log_constant(self, lookup: Lookup) -> Any:
        """What must be added to that for a proper prior to integrate to one."""
        raise NotImplementedError


class Elements(Factor):
    """Numbers with a univariate prior each. Ordered ones have those priors, given that they rise."""

    def __init__(self, parameter: Parameter, priors: Sequence[Assigned], in_lprior: bool) -> None:
        super().__init__(parameter, priors, in_lprior)
        bounds = np.array([(prior.lower, prior.upper) for prior in priors], float)
        alike: dict[Any, list[int]] = {}
        for k, prior in enumerate(priors):
            if prior.distribution and prior.name == "constant":
                bounds[k] = prior.distribution.args[0]
            else:
                alike.setdefault((prior.text, prior.lower, prior.upper), []).append(k)
        self.groups = [(priors[places[0]], places) for places in alike.values()]
        self.ordered = parameter.type == "ordered" and bool(alike)
        self.constraint = Ordered(len(priors)) if self.ordered else Elementwise(*bounds.T)

    def log_density(self, values: np.ndarray, lookup: Lookup) -> np.ndarray:
        parts = (log_density(prior, values[places], lookup).sum(axis=0) for prior, places in self.groups)
        return sum(parts, np.zeros(values.shape[1]))

    def log_constant(self, lookup: Lookup) -> Any:
        if not self.ordered:
            uniform = ((prior, places) for prior, places in self.groups if not prior.distribution)
            return -sum(len(places) * math.log(prior.upper - prior.lower) for prior, places in uniform)
        arguments = [arg for prior in self.priors for arg in _arguments(prior, lookup)]
        alike = all(one.text == other.text for one, other in pairwise(self.priors))
        if alike and all(np.ndim(arg) < 2 or len(arg) == 1 for arg in arguments):
            return math.lgamma(len(self.priors) + 1)
        if any(np.size(arg) > 1 for arg in arguments):
            refuse(
                "the thresholds have unequal priors that depend on vectors or parameters. Give them numbers"
            )
        laws = [_law(prior, lambda name: np.ravel(lookup(name))[0]) for prior in self.priors]
        return -_log_chance_of_order(laws)


class Vector(Factor):
    """Numbers with one multivariate prior."""

    def __init__(self, parameter: Parameter, priors: Sequence[Assigned], in_lprior: bool) -> None:
        super().__init__(parameter, priors, in_lprior)
        distribution = priors[0].distribution
        bounds = np.array([(one.lower, one.upper) for one in priors])
        if not (isinstance(distribution, Multivariate) and distribution.known):
            refuse(f"{priors[0].text!r} depends on Stan code. Give each argument as data from stanvar()")
        if parameter.type == "ordered" or np.isfinite(bounds).any():
            refuse(f"{priors[0].text!r} is cut by bounds or by the thresholds' order")
        self.law = distribution.frozen()
        self.constraint = Elementwise(*bounds.T)

    def log_density(self, values: np.ndarray, lookup: Lookup) -> np.ndarray:
        return np.reshape(self.law.logpdf(values.T), values.shape[1])

    def log_constant(self, lookup: Lookup) -> float:
        return 0.0


class Whole(Factor):
    """A simplex under a Dirichlet prior, or a correlation matrix's Cholesky factor under an LKJ prior."""

    def __init__(self, parameter: Parameter, priors: Sequence[Assigned], in_lprior: bool) -> None:
        super().__init__(parameter, priors, in_lprior)
        self.constraint = whole_constraint(parameter)

    def log_density(self, values: np.ndarray, lookup: Lookup) -> np.ndarray:
        if not self.priors[0].distribution:
            return np.zeros(values.shape[1])
        elements = self.constraint.elements(values)
        law = element_law(self.constraint, _arguments(self.priors[0], lookup))
        return law.logpdf(elements).sum(axis=0) - self.constraint.log_volume(elements)

    def log_constant(self, lookup: Lookup) -> float:
        if self.priors[0].distribution:
            return 0.0
        if self.parameter.type == SIMPLEX:
            return math.lgamma(self.parameter.size)
        # Without a prior, each row's elements below the diagonal are uniform in a ball.
        dimensions = range(self.parameter.shape[0])
        return -sum(k / 2 * math.log(math.pi) - math.lgamma(k / 2 + 1) for k in dimensions)


_KINDS: dict[str, type[Factor]] = dict.fromkeys(("real", "vector", "matrix", "ordered"), Elements)
_KINDS |= dict.fromkeys((SIMPLEX, CORRELATION), Whole)


def factor(parameter: Parameter, priors: Sequence[Assigned], in_lprior: bool = True) -> Factor:
    if priors and isinstance(priors[0].distribution, Multivariate):
        return Vector(parameter, priors, in_lprior)
    if parameter.type not in _KINDS:
        refuse(f"it has a parameter of type {parameter.type}")
    return _KINDS[parameter.type](parameter, priors, in_lprior)
