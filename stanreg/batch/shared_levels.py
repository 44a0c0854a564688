"""The categories of a whole table, for models of its parts: a coefficient's name then means the same in each."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import StanregWarning
from stanreg.core.learned import Learned, learned_so_far, learning
from stanreg.design.contrast_matrices import contrasts_of
from stanreg.design.levels import Levels
from stanreg.design.matrix import predictor_variable
from stanreg.design.reading import Reading, reading
from stanreg.design.table import narrow_columns, select
from stanreg.design.variable import Variable
from stanreg.families.builtin.bernoulli import Bernoulli, binary_levels
from stanreg.families.builtin.categorical import Categorical
from stanreg.families.categories import Categories
from stanreg.formula.bf import Formula
from stanreg.formula.nodes import Node, variables
from stanreg.model.syntax import ResponseSyntax, numbered_alternatives, one_for_each_response
from stanreg.terms.base import sort_terms
from stanreg.terms.category_specific import CategorySpecific, inner_terms
from stanreg.terms.population import Population


def _predictors(syntax: ResponseSyntax) -> list[Node]:
    """The expressions that have population-level coefficients."""
    nodes: list[Node] = []
    for formula in (syntax.main, *syntax.further.values()):
        by_kind = sort_terms(formula)
        for terms in (by_kind[Population], inner_terms(by_kind[CategorySpecific])):
            nodes += [node for term in terms.terms for node in term]
    return list(dict.fromkeys(nodes))


def _occurring(levels: Levels, values: pd.Series, reference: int | None) -> Levels:
    """The levels that some of the values take, and the reference whether they do or not."""
    seen = set(np.unique(levels.codes(values)).tolist()) | {reference}
    return replace(levels, labels=tuple(label for k, label in enumerate(levels.labels) if k in seen))


class SharedLevels:
    """Learns the response's categories and the predictors' levels from all rows.

    Each part keeps the reference, an ordered scale and what contrasts are among. It loses any other category
    that it lacks, which changes the meaning of no coefficient.
    """

    def __init__(self, formula: Formula, family: Any, frame: pd.DataFrame) -> None:
        self._responses: list[tuple[ResponseSyntax, Variable, Levels]] = []
        self._factors: dict[str, Variable] = {}
        # Each part gives its own warnings.
        with warnings.catch_warnings(action="ignore", category=StanregWarning), learning():
            syntaxes = [
                ResponseSyntax(one, family, frame) for one in one_for_each_response(formula).responses
            ]
            self._columns = [name for syntax in syntaxes for name in syntax.needed_columns if name in frame]
            rows = self._complete(frame)
            with reading(Reading(narrow=narrow_columns(frame), labels=numbered_alternatives(syntaxes, rows))):
                for syntax in syntaxes:
                    self._learn_response(syntax, rows)
                    self._learn_factors(syntax, rows)
            self._variables = learned_so_far().get("variable", {})

    def _complete(self, frame: pd.DataFrame) -> pd.DataFrame:
        return select(frame, self._columns, checks=False).dropna()

    def _learn_response(self, syntax: ResponseSyntax, rows: pd.DataFrame) -> None:
        family = syntax.family
        thres = syntax.additions.get("thres")
        if not isinstance(family, Categories | Bernoulli) or (thres and "x" in thres.nodes):
            return
        variable = Variable.learn(syntax.response, rows)
        values = variable.series(rows)
        levels = (
            binary_levels(values, family.name)
            if isinstance(family, Bernoulli)
            else family.learn_levels(values, {})
        )
        self._responses.append((syntax, variable, levels))

    def _learn_factors(self, syntax: ResponseSyntax, rows: pd.DataFrame) -> None:
        for node in _predictors(syntax):
            if all(name in rows for name in variables(node)):
                variable = predictor_variable(node, rows)
                if variable.levels is not None:
                    self._factors[variable.label] = variable

    def of(self, part: pd.DataFrame) -> Learned:
        """What the model of some of the rows starts from, for `learning`."""
        rows = self._complete(part)
        categories = {}
        for syntax, variable, levels in self._responses:
            if isinstance(syntax.family, Categorical):
                reference = levels.position(syntax.family.options.get("refcat", levels.labels[0]))
                if reference is not None:
                    levels = _occurring(levels, variable.series(rows), reference)
            elif not (isinstance(syntax.family, Bernoulli) or syntax.family.intercept == "thresholds"):
                continue  # A tree names its own categories.
            categories[syntax.text] = levels
        factors = {}
        for label, variable in self._factors.items():
            levels = self._variables[label]["levels"]
            if not variable.values(rows).logical and contrasts_of(variable.node, levels) is None:
                levels = _occurring(levels, variable.series(rows), reference=0)
            factors[label] = self._variables[label] | {"levels": levels}
        return {"categories": categories, "variable": factors}
