"""Refusing terms of a choice model that are the same for all alternatives, and so cancel."""

from collections.abc import Iterable

import pandas as pd

from stanreg.core.errors import FormulaError
from stanreg.formula.algebra import Terms, expand
from stanreg.formula.nodes import Node, deparse, variables
from stanreg.model.response import Response
from stanreg.model.syntax import chooser_advice
from stanreg.terms.base import sort_terms
from stanreg.terms.group import Group
from stanreg.terms.offset import Offset
from stanreg.terms.population import Population
from stanreg.terms.predictor import Predictor
from stanreg.terms.traits import attributes


def refuse_cancelling_terms(response: Response, frame: pd.DataFrame) -> None:
    """Refuse a group-level or special term whose posterior would be its prior.

    Population-level columns that cancel are dropped, or else found as aliased ones.
    """
    for predictor in response.predictors.values():
        if response.family.unit and predictor.scope.dpar.main:
            _refuse_in(predictor, response, response.family.unit, frame)


def _refuse_in(predictor: Predictor, response: Response, unit: str, frame: pd.DataFrame) -> None:
    varying = attributes(frame, unit)

    def cancels(nodes: Iterable[Node]) -> bool:
        return varying.isdisjoint(name for node in nodes for name in variables(node))

    cause = f"is the same for all alternatives of a {unit}, so it cancels and the data say nothing about it."
    for kind, own in sort_terms(predictor.formula).items():
        for factors in () if kind in (Population, Group, Offset) or response.nlpars else own.terms:
            if varying.isdisjoint(kind.columns(factors)):
                text = ":".join(map(deparse, factors))
                raise FormulaError(f"{text} {cause} {chooser_advice(response.family)}")
    for term in predictor.terms_of(Group):
        group, effects = term.bar.group, expand(term.bar.effects)
        kept = tuple(factors for factors in effects.terms if not cancels(factors))
        if not varying.isdisjoint(group.columns()) or (not effects.intercept and kept == effects.terms):
            continue
        lost = tuple(factors for factors in effects.terms if factors not in kept)
        alternative = response.family.columns()[1:] or ["alternative"]
        bar = "|" if term.bar.correlated else "||"
        mend = (
            f"Write ({Terms(False, kept).text()} {bar} {group.name})."
            if kept
            else f"For a taste for each alternative, write (1 | {group.name}:{alternative[0]}). "
            f"For a slope that varies, write (0 + x | {group.name})."
        )
        part = "The intercept" if effects.intercept else Terms(True, lost).text()
        raise FormulaError(f"{part} of ({deparse(term.bar.effects)} {bar} {group.name}) {cause} {mend}")
