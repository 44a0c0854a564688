"""Refusing terms of a choice model that are the same for all alternatives, and so cancel."""

from collections.abc import Iterable

import pandas as pd

from stanreg.core.errors import FormulaError
from stanreg.families.base import Family
from stanreg.formula.algebra import Terms, expand
from stanreg.formula.nodes import Node, deparse, variables
from stanreg.model.response import Response
from stanreg.model.syntax import chooser_advice
from stanreg.terms.base import sort_terms
from stanreg.terms.group import Bar, Group
from stanreg.terms.offset import Offset
from stanreg.terms.population import Population
from stanreg.terms.predictor import Predictor
from stanreg.terms.traits import attributes


def refuse_cancelling_terms(response: Response, frame: pd.DataFrame) -> None:
    """Refuse a group-level or special term whose posterior would be its prior.

    Population-level columns that cancel are dropped, or else found as aliased ones.
    """
    family = response.family
    for predictor in response.all_predictors:
        if family.unit and predictor.scope.intercept == "none":
            _refuse_special_terms(predictor, family, frame)
            for term in predictor.terms_of(Group):
                refuse_cancelling_bar(term.bar, family, frame)


def _cause(family: Family) -> str:
    return f"is the same for all alternatives of each {family.unit}, so it cancels and the data say nothing about it."


def _refuse_special_terms(predictor: Predictor, family: Family, frame: pd.DataFrame) -> None:
    if predictor.scope.nlpars:
        return
    varying = attributes(frame, str(family.unit))
    for kind, own in sort_terms(predictor.formula).items():
        for factors in () if kind in (Population, Group, Offset) else own.terms:
            if varying.isdisjoint(kind.columns(factors)):
                text = ":".join(map(deparse, factors))
                raise FormulaError(f"{text} {_cause(family)} {chooser_advice(family)}")


def refuse_cancelling_bar(bar: Bar, family: Family, frame: pd.DataFrame) -> None:
    """Refuse a group-level term of a utility if any of its effects is the same for all alternatives."""
    varying = attributes(frame, str(family.unit))

    def cancels(nodes: Iterable[Node]) -> bool:
        return varying.isdisjoint(name for node in nodes for name in variables(node))

    group = bar.group
    effects = expand(bar.effects)
    kept = tuple(factors for factors in effects.terms if not cancels(factors))
    if not varying.isdisjoint(group.columns()) or (not effects.intercept and kept == effects.terms):
        return
    lost = tuple(factors for factors in effects.terms if factors not in kept)
    alternative = family.columns()[1:] or ["alternative"]
    sign = "|" if bar.correlated else "||"
    mend = (
        f"Write ({Terms(False, kept).text()} {sign} {group.name})."
        if kept
        else f"For a taste for each alternative, write (1 | {group.name}:{alternative[0]}). "
        f"For a slope that varies, write (0 + x | {group.name})."
    )
    part = "The intercept" if effects.intercept else Terms(True, lost).text()
    raise FormulaError(f"{part} of ({deparse(bar.effects)} {sign} {group.name}) {_cause(family)} {mend}")
