"""Refusing a multinomial probit or a nested logit whose data cannot identify how alike its errors are."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, FormulaError
from stanreg.core.parameter import Slot
from stanreg.families.builtin.categorical import Categorical
from stanreg.families.builtin.choice import Choice
from stanreg.families.probit import Probit
from stanreg.families.probit_choices import PLACE
from stanreg.formula.nodes import deparse
from stanreg.model.response import Response
from stanreg.priors.matching import Assigned
from stanreg.terms.group import Group
from stanreg.terms.offset import Offset
from stanreg.terms.population import Population


def refuse_unidentified_errors(response: Response, assigned: Mapping[Slot, Assigned]) -> None:
    """Refuse a model in which only the priors would decide some standard deviation, correlation or nest's lambda."""
    family = response.family
    frame = response.rows.frame
    if isinstance(family, Choice) and family.nests:
        known = response.known(frame)
        rows = _choice_rows(known["unit"], known["member"])
        _refuse_too_few_patterns(response, rows, assigned, "its nests the logit", "leave nests= out")
        return
    if isinstance(family, Choice) and family.probit:
        errors = family.probit.errors
        known = response.known(frame)
        _refuse_pairs_that_never_meet(errors, family.probit.rows(known) > 0, family.unit)
        rows = _choice_rows(known["unit"], known[PLACE])
    elif isinstance(family, Categorical) and family.errors:
        errors = family.errors
        rows = pd.DataFrame({"observation": np.arange(len(frame)), "alternative": 0, "free": len(errors) - 1})
    else:
        return
    _refuse_effects_that_are_errors(response, rows)
    if len(errors) > 2:
        model = "its errors' covariance the probit"
        _refuse_too_few_patterns(response, rows, assigned, model, "use the logit link")


def _choice_rows(situations: np.ndarray, alternatives: np.ndarray) -> pd.DataFrame:
    """Each row but the first of its situation adds a free probability."""
    rows = pd.DataFrame({"observation": situations, "alternative": alternatives})
    return rows.assign(free=rows.observation.duplicated())


def _refuse_pairs_that_never_meet(errors: Probit, offered: np.ndarray, unit: str) -> None:
    meetings = offered.T.astype(int) @ offered
    for first, second in np.argwhere(meetings == 0):
        raise DataError(
            f"No {unit} offers both {errors.names[first]!r} and {errors.names[second]!r}, so the probit cannot learn "
            "how alike their errors are. Give the two one label, or use the logit link."
        )


def _refuse_effects_that_are_errors(response: Response, rows: pd.DataFrame) -> None:
    """A constant that varies over levels of one observation each is one more normal error."""
    for predictor in response.predictors.values():
        for term in predictor.terms_of(Group):
            if not term.ordinary or len(term.grouping.members) > 1:
                continue
            levels = term.grouping.codes(response.rows.frame)[0]
            columns = pd.DataFrame(response.rows.matrix(term.design))
            has_constant = (columns.groupby(rows.alternative).nunique().max() == 1).any()
            if has_constant and rows.observation.groupby(levels).nunique().max() == 1:
                name = term.grouping.name
                raise FormulaError(
                    f"Each {name} has one observation, so the constants of ({deparse(term.bar.effects)} | {name}) "
                    "cannot be told from the probit's own errors, which are already correlated. Leave them out, "
                    f"or keep only slopes, as in (0 + x | {name})."
                )


def _refuse_too_few_patterns(
    response: Response, rows: pd.DataFrame, assigned: Mapping[Slot, Assigned], model: str, simpler: str
) -> None:
    """The distinct observations have so many free probabilities, which must not be fewer than the parameters.

    `rows.free` is the number of free probabilities that each row adds to its observation. The message calls the
    model `model`, and advises the `simpler` one.
    """
    terms = [term for predictor in response.all_predictors for term in predictor.terms]
    if response.nlpars or not all(isinstance(term, Population | Offset) for term in terms):
        return
    frame = response.rows.frame
    columns = [frame[name].to_numpy() for name in response.syntax.predictor_columns if name in frame]
    row_codes = pd.util.hash_pandas_object(
        pd.DataFrame(dict(enumerate([rows.alternative, *columns]))), index=False
    )
    # A sum of hashes stands for an observation's rows, in whatever order they come.
    observations = rows.assign(pattern=row_codes).groupby("observation")[["pattern", "free"]].sum()
    probabilities = int(observations.drop_duplicates("pattern").free.sum())

    parameters = [*(one for term in terms for one in term.parameters), *set(response.scalars.values())]
    slots = [slot for parameter in parameters if not parameter.derived for slot in parameter.slots]
    count = sum(assigned[slot].name != "constant" for slot in slots)
    if response.wholes.parameters:
        _, correlations = response.wholes.parameters
        count += sum(map(bool, correlations.names))
    if probabilities < count:
        response_text = response.syntax.text
        raise FormulaError(
            f"The predictors of {response_text!r} leave {probabilities} distinct probabilities, and with "
            f"{model} has {count} parameters, so it is not identified. Add a predictor with more values, as in "
            f"'{response_text} ~ {response.syntax.main.text()} + x', or keep the formula and {simpler}."
        )
