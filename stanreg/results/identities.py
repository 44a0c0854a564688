"""What would name a participant, or any other member of a grouping, in a page that is to be shared."""

import re
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from stanreg.core.draws import Draws
from stanreg.design.levels import Levels
from stanreg.design.names import brms_name
from stanreg.formula.nodes import variables
from stanreg.model.checked import CheckedModel
from stanreg.posterior.effects.grids import Covariates
from stanreg.posterior.state import FitState
from stanreg.results.term_names import term_names
from stanreg.terms.group import Group
from stanreg.terms.population import Population
from stanreg.terms.smooth import Smooth
from stanreg.terms.spatial import Car

_MASK = "(withheld)"


def _groupings(model: CheckedModel) -> Iterator[set[str]]:
    """For each grouping of the rows, the columns that together say which member a row belongs to."""
    for group in model.terms_of(Group):
        for member in group.bar.group.members:
            yield {column for part in member for column in variables(part)}
    for smooth in model.terms_of(Smooth):
        pairs = zip(smooth.covariates.variables, smooth.covariates.factors, strict=True)
        yield {column for variable, levels in pairs if levels for column in variable.variables}
    for car in model.terms_of(Car):
        yield set(car.group.variables)
    for term in model.terms:
        series = getattr(term, "series", None)
        yield {column for variable in getattr(series, "groups", ()) for column in variable.variables}
    yield from ({column} for column in (model.unit, model.cluster) if column)


def _identifying_columns(model: CheckedModel) -> set[str]:
    """The columns that name the members of a grouping. In `cond + (1 | id:cond)`, that is `id` alone."""
    predictors = {column for term in model.terms_of(Population) for column in term.design.variables}
    columns: set[str] = set()
    for grouping in _groupings(model):
        columns |= grouping if len(grouping) == 1 else grouping - predictors
    # A number that is a predictor too, as in year + (1 | year), is shown as an amount and not as a name.
    covariates = Covariates(model, model.responses)
    return {name for name in columns if covariates.discrete(name) or name not in covariates.predictors}


class Identities:
    """A model's identifying columns, and the parameters whose names hold their levels."""

    def __init__(self, model: CheckedModel) -> None:
        self.columns = _identifying_columns(model)
        names = term_names(model)
        self.parameters = {variable for variable, name in names.items() if name.factors & self.columns}
        levels = [Levels.learn(model.rows.frame[name]).labels for name in self.columns]
        labels = [label for column in levels for label in column]
        #: The addresses of priors that hold a level: a coefficient, or the group of some thresholds.
        self._addresses = self._prior_addresses(model, {brms_name(str(label)) for label in labels})
        # A refusal quotes a level, or the label of a row.
        quoted = {repr(label) for label in (*labels, *model.rows.frame.index) if isinstance(label, str)}
        spelled = {address for address in self._addresses if not address.isdecimal()}
        self._secrets = self.parameters | quoted | spelled

    def _prior_addresses(self, model: CheckedModel, levels: set[str]) -> set[str]:
        hidden: set[str] = set()
        shown: set[str] = set()
        for parameter in model.parameters:
            for variable, slot in zip(parameter.names, parameter.slots, strict=False):
                (hidden if variable in self.parameters else shown).add(slot.coef)
            hidden.update(slot.group for slot in parameter.slots if slot.group in levels)
        return {address for address in hidden - shown if address and address != "Intercept"}

    def masked(self, text: str) -> str:
        """The text, with a placeholder for each name that holds a level and for each quoted label."""
        present = sorted((secret for secret in self._secrets if secret in text), key=len, reverse=True)
        if not present:
            return text
        return re.sub(rf"(?<!\w)({'|'.join(map(re.escape, present))})(?!\w)", _MASK, text)

    def without_parameters(self, fit: FitState) -> FitState:
        """The fit with only those of the summary's parameters that name no member, for drawing them."""
        kept = [name for name in fit.headline if name not in self.parameters]
        draws = Draws(pd.Index(kept, dtype=object), fit.draws.take(kept), fit.draws.chains)
        return replace(fit, draws=draws)

    def without_priors(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table of priors without the rows that are addressed to one member."""
        return table[~table[["coef", "group"]].isin(self._addresses).any(axis=1)]

    def note(self) -> str:
        """A sentence on the parameters that are left out; "" if there are none."""
        if not self.parameters:
            return ""
        return (
            f"{len(self.parameters)} parameters of single levels of {', '.join(sorted(self.columns))} are left "
            "out, so that the page names none of them. print(fit) shows them."
        )
