"""The common priors of all parameters as one table of data, so that changing among them needs no compile."""

from collections.abc import Mapping

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.core.parameter import Parameter
from stanreg.priors.distributions import Distribution

#: The template has a branch for each of these.
_LAWS = (
    "student_t",
    "normal",
    "cauchy",
    "exponential",
    "gamma",
    "lognormal",
    "inv_gamma",
    "beta",
    "logistic",
    "double_exponential",
    "std_normal",
    "uniform",
)


def is_common(distribution: Distribution) -> bool:
    """Whether the table can hold this prior."""
    return distribution.numeric and distribution.name in _LAWS


def common_priors(priors: Mapping[Parameter, Mapping[int, Distribution]]) -> Fragment:
    """The table and its statements, from each parameter's common priors by the positions of their elements."""
    rows = [(place + 1, prior) for own in priors.values() for place, prior in own.items()]
    data = {
        "n_priors": len(rows),
        "prior_ends": np.cumsum([0, *map(len, priors.values())]),
        "prior_places": np.array([place for place, _ in rows], int),
        "prior_laws": np.array([_LAWS.index(prior.name) + 1 for _, prior in rows], int),
        "prior_arguments": np.ravel([(*prior.args, 0.0, 0.0, 0.0)[:3] for _, prior in rows]),
    }
    return Fragment("priors/common.stan.j2", {"covered": list(priors), "laws": _LAWS}, data)
