"""What an exponentiated coefficient is: an odds, rate, hazard, time or other ratio, or nothing at all."""

from stanreg.families.additions.observation import RIGHT
from stanreg.families.base import Dpar, Family
from stanreg.families.builtin.cox import Cox
from stanreg.families.builtin.gamma import Exponential
from stanreg.families.builtin.lognormal import Lognormal
from stanreg.families.builtin.weibull import Weibull
from stanreg.families.kinds import Counts, Delayed, Probability
from stanreg.families.mixture import Mixture
from stanreg.families.zeros import ZeroInflated
from stanreg.formula.nodes import Call
from stanreg.terms.scope import Scope

_ODDS = "odds ratio"
_TIME = "time ratio"


def _owner(family: Family, dpar: Dpar) -> tuple[Family, Dpar]:
    """The plain family within a mixture or a zero-inflated one that has this parameter, and its record there."""
    if isinstance(family, Mixture):
        for k, component in enumerate(family.components):
            for numbered, plain in zip(family.dpars_of(k), component.dpars, strict=True):
                if numbered.name == dpar.name:
                    return _owner(component, plain)
    if isinstance(family, ZeroInflated) and dpar.main:
        return family.base, dpar
    return family, dpar


def _is_duration(family: Family, scope: Scope) -> bool:
    """Whether the response is a time to an event, as its family or its right-censoring shows."""
    if isinstance(family, Weibull | Exponential | Delayed):
        return True
    if "cens" not in scope.additions or family.support.lower < 0:
        return False
    return bool((scope.response.known(scope.rows.frame)["cens"] == RIGHT).any())


def _is_logged(scope: Scope) -> bool:
    """Whether the formula's left side is a natural logarithm, as in `log(y) ~ x`."""
    _, node = scope.response.syntax.outcomes[0]
    return isinstance(node, Call) and node.name == "log" and len(node.args) == 1 and not node.kwargs


def _ratio_under_log_link(family: Family, scope: Scope) -> str:
    if isinstance(family, Cox):
        return "hazard ratio"
    if isinstance(family, Counts):
        return "rate ratio"
    if isinstance(family, Probability) and family.support.integer:
        return "risk ratio"
    if family.runs_user_code or isinstance(family, Lognormal):
        return "ratio of mu"  # It need not be the mean.
    if _is_duration(family, scope):
        return _TIME
    return "ratio of means"


def ratio_name(scope: Scope) -> str:
    """What the exponential of a coefficient of this predictor is; "" if it has no such meaning."""
    if scope.nlpar:
        return ""
    family, dpar = _owner(scope.family, scope.dpar)
    if isinstance(family, Mixture):
        return _ODDS  # The components' shares are a softmax of their predictors.
    if not dpar.main:
        return {"logit": _ODDS, "log": f"ratio of {scope.dpar.name}"}.get(dpar.link, "")
    if family.link == "logit":
        # A nest rescales its utilities, so no pair of alternatives keeps one odds ratio.
        return "" if getattr(family, "nests", None) else _ODDS
    if family.link == "log":
        return _ratio_under_log_link(family, scope)
    if family.link == "identity" and (isinstance(family, Lognormal) or _is_logged(scope)):
        return _TIME if _is_duration(family, scope) else "ratio of geometric means"
    return ""
