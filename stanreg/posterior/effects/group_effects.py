"""`group_effects=`: whether an effect is about the population of groups, the sampled groups or a median group."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, choose, listing, warn
from stanreg.design.levels import Levels
from stanreg.design.table import column
from stanreg.model.response import Response
from stanreg.posterior.effects.grids import Covariates
from stanreg.posterior.population.closed_forms import Outcome, why_no_mean
from stanreg.posterior.population.loadings import member_columns
from stanreg.posterior.prediction import Prediction
from stanreg.posterior.state import FitState
from stanreg.terms.group import Group, read_bars
from stanreg.terms.smooth import Smooth

INTEGRATE = "integrate"
INCLUDE = "include"
EXCLUDE = "exclude"
#: The default of `re_formula` in effects, which leaves the choice to `group_effects`.
AUTO = "auto"
_WORDS = {
    INTEGRATE: "integrated over the population of {}",
    INCLUDE: "included for each row's own level of {}",
    EXCLUDE: "zero for {}, as in a median group",
    "varies": "included in the effects that name {}, and integrated in the others",
}


def described(treatments: Mapping[str, str]) -> str:
    """A sentence that says what was done with each grouping factor; empty if there is none."""
    clauses = []
    for treatment, words in _WORDS.items():
        if names := [name for name, done in treatments.items() if done == treatment]:
            clauses.append(words.format(", ".join(names)))
    return f"Group effects are {'; '.join(clauses)}." if clauses else ""


@dataclass(frozen=True)
class Factor:
    """A grouping factor, with the columns that name its levels and the terms that vary over it."""

    name: str
    columns: frozenset[str]
    terms: list[Group | Smooth]


def grouping_factors(responses: Sequence[Response]) -> list[Factor]:
    """Those of group-level terms and of smooths over a factor, such as `s(x, g, bs = "fs")`."""
    factors: dict[str, Factor] = {}
    predictors = (predictor for response in responses for predictor in response.all_predictors)
    for term in (term for predictor in predictors for term in predictor.terms):
        if isinstance(term, Group) or (isinstance(term, Smooth) and term.level_columns):
            columns = [name for member in member_columns(term) for name in member]
            name = term.grouping.name if isinstance(term, Group) else ":".join(columns)
            factors.setdefault(name, Factor(name, frozenset(columns), [])).terms.append(term)
    return list(factors.values())


class GroupEffects:
    """What one call does with each grouping factor.

    `named` are the columns that the call names, and `options` has its `group_effects` and `re_formula`.
    """

    def __init__(
        self, fit: FitState, covariates: Covariates, options: Mapping[str, Any], named: Collection[str],
        outcome: Outcome,
    ) -> None:  # fmt: skip
        self.covariates = covariates
        self.outcome = outcome
        self.factors = grouping_factors(covariates.responses)
        # The columns that lay out a choice model's rows: the situation and the alternative.
        layout = fit.model.responses[0].family.columns() if fit.model.unit else []
        #: The columns that do nothing but name groups. A predictor has a value in every row, named or not.
        self.columns = (covariates.groups | covariates.smoothed_groups).difference(layout)
        # Every result of a choice model is about particular alternatives.
        alternative = layout[1:]
        named = {*named, *alternative}
        self.setting = options.get("group_effects")
        choose("group_effects", self.setting, (None, INTEGRATE, INCLUDE, EXCLUDE))
        re_formula = options.get("re_formula")
        self.by_formula = not (isinstance(re_formula, str) and re_formula == AUTO)
        #: For each column that the call leaves out, a named one whose levels are nested in its own.
        self.implied: dict[str, str] = {}
        #: "integrate", "include" or "exclude", by the name of the factor.
        self.treatments: dict[str, str]
        if self.by_formula:
            self.treatments = self._of_formula(fit, re_formula)
        elif self.setting in (INTEGRATE, EXCLUDE):
            self.treatments = {factor.name: self.setting for factor in self.factors}
        else:
            self.implied = self._outer_columns(named, alternative)
            self.treatments = {
                factor.name: self._default(factor, {*named, *self.implied}) for factor in self.factors
            }
        for factor in self.factors_to(INTEGRATE):
            self._check_mean(factor)

    def _of_formula(self, fit: FitState, re_formula: Any) -> dict[str, str]:
        terms = fit.prediction(re_formula=re_formula).request.re_terms
        bars = [bar for term in terms.terms for bar in read_bars(term)] if terms else []

        def kept(term: Group | Smooth) -> bool:
            return terms is None or isinstance(term, Smooth) or any(map(term.wanted, bars))

        treatments = {
            factor.name: INCLUDE if any(map(kept, factor.terms)) else EXCLUDE for factor in self.factors
        }
        if self.setting and set(treatments.values()) - {self.setting}:
            raise ArgumentError(
                f"re_formula={re_formula!r} and group_effects={self.setting!r} ask for different things. "
                "Leave one of them out."
            )
        return treatments

    def _default(self, factor: Factor, named: set[str]) -> str:
        needed = (factor.columns & self.columns) or factor.columns
        return INCLUDE if self.setting == INCLUDE or needed <= named else INTEGRATE

    def _outer_columns(self, named: Collection[str], alternative: Sequence[str]) -> dict[str, str]:
        """To name a class is to name its school, if no two schools have a class of that name.

        Likewise an alternative names its maker.
        """
        frame = self.covariates.frame
        members = [member_columns(factor.terms[0]) for factor in self.factors]
        single = self.columns.intersection(
            name for columns in members if len(columns) == 1 for name in columns[0]
        )
        implied = {}
        for inner in [*alternative, *sorted(single.intersection(named))]:
            for outer in sorted(single.difference(named)):
                if frame[outer].groupby(frame[inner], observed=True).nunique().max() == 1:
                    implied[outer] = inner
        return implied

    def _check_mean(self, factor: Factor) -> None:
        """Where the population has no finite mean, its median group stands in."""
        causes = (why_no_mean(term, term.scope.response, self.outcome) for term in factor.terms)
        if not (cause := next(filter(None, causes), "")):
            return
        problem = f"The mean over the population of {listing([factor.name])} is not finite, since {cause}."
        if self.setting:
            raise ArgumentError(f"{problem} Use group_effects='exclude' or 'include', or the link's scale.")
        warn(f"{problem} This is for a median group; group_effects='include' gives the sampled groups.")
        self.treatments[factor.name] = EXCLUDE

    def factors_to(self, treatment: str) -> list[Factor]:
        return [factor for factor in self.factors if self.treatments[factor.name] == treatment]

    @property
    def integrated_terms(self) -> list[Group | Smooth]:
        return [term for factor in self.factors_to(INTEGRATE) for term in factor.terms]

    @property
    def included_columns(self) -> set[str]:
        """The grouping columns that a row must have."""
        return {name for factor in self.factors_to(INCLUDE) for name in factor.columns} & self.columns

    def for_predictor(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """The options without those that this record acts on."""
        taken = ["group_effects"] if self.by_formula else ["group_effects", "re_formula"]
        return {name: value for name, value in options.items() if name not in taken}

    def with_outer_levels(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The rows with the levels in which their named ones are nested; missing for a new one."""
        fitted = self.covariates.frame
        for outer, inner in self.implied.items():
            levels = Levels.learn(fitted[inner])
            outers = fitted[outer].groupby(levels.codes(fitted[inner])).first()
            frame = frame.assign(**{outer: outers.reindex(levels.codes(column(frame, inner))).array})
        return frame

    def applied(self, prediction: Prediction) -> Prediction:
        """The predictor with only the included effects."""
        left_out = [
            term for factor in self.factors_to(EXCLUDE) for term in factor.terms
        ] + self.integrated_terms
        return prediction if self.by_formula or not left_out else prediction.without_terms(left_out)

    def sampled_groups(self, names: Sequence[str]) -> tuple[list[dict[Any, Any]], np.ndarray]:
        """The combinations of some grouping columns in the model's rows, and the share of the cases in each."""
        frame = self.covariates.frame[list(names)]
        codes = frame.groupby(list(names), observed=True, sort=False, dropna=False).ngroup()
        cases = np.bincount(codes, self.covariates.cases)
        return frame.drop_duplicates().to_dict("records"), cases / cases.sum()
