"""The categories that a model's coefficients are stated against. Models compare only where these agree."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanreg.design.contrasts import Coding
from stanreg.design.levels import Levels
from stanreg.families.builtin.bernoulli import Bernoulli
from stanreg.families.builtin.categorical import Softmax
from stanreg.model.checked import CheckedModel
from stanreg.terms.predictor import Predictor
from stanreg.terms.thresholds import Thresholds


@dataclass(frozen=True)
class Reference:
    """A category of the response or a level of a predictor."""

    variable: str
    label: str
    has_rows: bool = True


def _level(variable: str, levels: Levels, place: int, codes: np.ndarray) -> Reference:
    return Reference(variable, str(levels.labels[place]), bool((codes == place).any()))


def _of_response(predictor: Predictor) -> list[Reference]:
    scope = predictor.scope
    family: Any = scope.family
    name = scope.response.syntax.text
    if not scope.dpar.main:
        return []
    if isinstance(family, Softmax) and family.reference is not None:
        if family.vector_valued:
            return [Reference(name, str(family.levels.labels[family.reference]))]
        return [_level(name, family.levels, family.reference, scope.y)]
    if isinstance(family, Bernoulli) and set(family.levels.labels) != {0, 1}:
        return [Reference(name, str(family.levels.labels[0]))]
    return []


def _of_factor(coding: Coding, predictor: Predictor) -> Reference:
    """The level whose columns are all zero or, if there is none, the levels that the contrasts are among."""
    variable = coding.variable
    levels = variable.levels
    assert levels is not None
    zeros = [0] if coding.contrasts is None else np.flatnonzero(~coding.contrasts.matrix.any(axis=1)).tolist()
    if len(zeros) != 1:
        return Reference(variable.label, f"mean of {'/'.join(map(str, levels.labels))}")
    codes = variable.values(predictor.scope.rows.frame).codes(levels, variable.label)
    return _level(variable.label, levels, zeros[0], codes)


def _of_predictor(predictor: Predictor) -> Iterator[tuple[str, list[Reference]]]:
    population = predictor.population
    terms = population.design.codings
    contrasted = {}
    for coding in (coding for term in terms.values() for coding in term):
        if coding.variable.levels is not None and not coding.full:
            contrasted[coding.variable.label] = _of_factor(coding, predictor)

    def against(index: int) -> list[Reference]:
        """A term is stated at the reference of each factor that it is crossed with, as `x` is in `x * f`."""
        factors = {coding.variable.label for coding in terms.get(index, ())}
        wider = (term for term in terms.values() if factors <= {coding.variable.label for coding in term})
        labels = (coding.variable.label for term in wider for coding in term if not coding.full)
        return [contrasted[label] for label in dict.fromkeys(labels) if label in contrasted]

    response = _of_response(predictor)
    for parameter in (parameter for term in predictor.terms for parameter in term.parameters):
        yield from ((name, response) for name in parameter.names if parameter.section.title)
    for name in population.public_intercept.names if population.public_intercept else ():
        yield name, [*response, *against(-1)]
    for name, place in zip(population.slopes.names, population.places, strict=True):
        yield name, [*response, *against(population.design.assign[place])]
    for term in predictor.terms_of(Thresholds):
        # Thresholds are numbered from the lowest category.
        categories: Any = predictor.scope.family.categories
        lowest = Reference(predictor.scope.response.syntax.text, str(categories[0]))
        yield from (
            (name, [lowest, *against(-1)]) for thresholds in term.sets for name in thresholds.public.names
        )


def references(model: CheckedModel) -> dict[str, list[Reference]]:
    """For each parameter's name, the response's reference category and then the predictors' reference levels."""
    return {name: against for predictor in model.predictors for name, against in _of_predictor(predictor)}
