"""The names and default priors of a utility's parts, which users know as the terms of one formula."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np

from stanreg.core.parameter import Slot
from stanreg.design.matrix import Design
from stanreg.design.table import INTERCEPT
from stanreg.families.pools import Pools
from stanreg.formula.algebra import Terms, expand
from stanreg.terms.base import sort_terms, spread_of
from stanreg.terms.group import Group, read_bars
from stanreg.terms.population import Population
from stanreg.terms.scope import Rows, Scope

#: The prior scale of the utility of an attribute's typical difference within a situation. A change of 5 in the
#: log odds is as large as effects get (Gelman et al. 2008), and a spread of tastes gets half of that.
_UTILITY_PRIORS = {"b": 5.0, "sd": 2.5}


def _columns(
    terms: Terms, rows: Rows, design_of: Callable[[Terms], Design]
) -> Iterator[tuple[str, np.ndarray]]:
    """The ordinary columns of a formula and of its group-level terms, with their names."""
    by_kind = sort_terms(terms)
    formulas = [Terms(True, by_kind[Population].terms)]
    for bar in (bar for factors in by_kind[Group].terms for bar in read_bars(factors)):
        formulas.append(sort_terms(expand(bar.effects))[Population])
    for design in map(design_of, formulas):
        yield from zip(design.columns, rows.matrix(design).T, strict=True)


def spreads_within(terms: Terms, rows: Rows, situations: Pools) -> dict[str, float]:
    """Each column's standard deviation within situations; 1 for one that is constant there."""
    spreads = {}
    for name, column in _columns(terms, rows, rows.design):
        means = situations.reduce(np.add, column) / situations.sizes
        deviations = column - means[situations.of]
        differs = (column != column[situations.first][situations.of]).any()
        spreads[name] = float(np.sqrt(np.square(deviations).mean())) if differs else 1.0
    return spreads


def spreads_overall(terms: Terms, scope: Scope) -> dict[str, float]:
    """Each column's standard deviation; 1 for a constant."""
    columns = _columns(terms, scope.rows, scope.design)
    return {name: spread_of(column[:, None], centred=True).item() for name, column in columns}


@dataclass(eq=False)
class PartScope(Scope):
    """A predictor that the utility's curve reads, but that priors and names do not treat as a non-linear parameter."""

    #: The typical size of each column, by the name of its coefficient.
    spreads: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def like(cls, scope: Scope, **changes: Any) -> Self:
        """One with the fields of another scope, but for some."""
        return cls(**{entry.name: getattr(scope, entry.name) for entry in fields(Scope)} | changes)

    @property
    def prefix(self) -> str:
        return ""

    @property
    def intercept(self) -> str:
        return "reference"


@dataclass(eq=False)
class UtilityScope(PartScope):
    """The terms that add to utility. Without `spreads` they keep the default priors of any choice model."""

    #: The known signs, by coefficient.
    signs: Mapping[str, int] = field(default_factory=dict)

    @property
    def intercept(self) -> str:
        return "none"

    def slot(self, class_: str, coef: str = "", group: str = "", **defaults: Any) -> Slot:
        if self.spreads and class_ in _UTILITY_PRIORS:
            width = _UTILITY_PRIORS[class_] * self.spread / self.spreads.get(coef, 1.0)
            defaults |= {"default": f"student_t(3, 0, {width:.3g})", "own_default": True}
        if class_ == "b" and coef in self.signs:
            defaults["lower" if self.signs[coef] > 0 else "upper"] = 0.0
        return Slot(class_, coef, group, dpar=self.dpar.name, **defaults)


@dataclass(eq=False)
class MedianScope(UtilityScope):
    """One column, whose coefficient is the median of a signed taste."""

    @property
    def intercept(self) -> str:
        return "reference"


@dataclass(eq=False)
class PriceScope(UtilityScope):
    """The median taste for the price, as an intercept under the price's name, since it multiplies all of utility."""

    coef: str = ""

    @property
    def intercept(self) -> str:
        return "own"

    def label(self, coef: str) -> str:
        return self.coef

    def slot(self, class_: str, coef: str = "", group: str = "", **defaults: Any) -> Slot:
        return super().slot(class_, self.coef, group, **defaults)


@dataclass(eq=False)
class LogScope(PartScope):
    """The logarithm of a factor that is 1 at the first levels, the means of numbers, and group effects of zero."""

    def design(self, terms: Terms) -> Design:
        # The coefficients that the factor multiplies have their priors where it is 1. Far from the data, as at a
        # year of birth of zero, those priors would decide the slope, and flat ones would pull it without limit.
        return self.rows.design(terms).centred(self.rows.frame)

    def log_scale_prior(self, class_: str, coef: str) -> dict[str, Any]:
        """One standard deviation of a column, or of people, is unlikely to change the factor more than sevenfold."""
        if class_ not in ("b", "sd"):
            return {}
        return {"default": f"normal(0, {1 / self.spreads.get(coef, 1.0):.3g})", "own_default": True}


@dataclass(eq=False)
class LogTasteScope(LogScope):
    """What multiplies a signed taste. Its effects are called `log_cost`, and `log_cost_income` for a trait."""

    coef: str = ""

    @property
    def prefix(self) -> str:
        return f"log_{self.coef}"

    def label(self, coef: str) -> str:
        return self.prefix if coef == INTERCEPT else super().label(coef)

    def slot(self, class_: str, coef: str = "", group: str = "", **defaults: Any) -> Slot:
        defaults |= self.log_scale_prior(class_, coef)
        return Slot(class_, self.label(coef), group, dpar=self.dpar.name, **defaults)


@dataclass(eq=False)
class ScaleScope(LogScope):
    """The scale of utility, which is named and addressed as a distributional parameter."""

    @property
    def prefix(self) -> str:
        return "scale"

    def slot(self, class_: str, coef: str = "", group: str = "", **defaults: Any) -> Slot:
        defaults |= self.log_scale_prior(class_, coef)
        return Slot(class_, coef, group, dpar=self.prefix, main=False, **defaults)
