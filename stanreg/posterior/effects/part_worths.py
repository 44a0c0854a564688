"""What each attribute is worth to people in units of utility, and how much it matters beside the others."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.core.errors import FormulaError, listing
from stanreg.core.indexes import evenly_spaced
from stanreg.formula.nodes import deparse, variables
from stanreg.model.checked import CheckedModel
from stanreg.posterior.effects.estimates import Presentation
from stanreg.posterior.effects.people import crowd, named_people
from stanreg.posterior.effects.tastes import Utility, utilities_of
from stanreg.posterior.effects.worths import Worths, meaning_of, reported
from stanreg.posterior.summaries import Summariser, interval_summariser

#: The range of a curve in a numeric attribute is found among so many of its values.
_MOST_LEVELS = 41


def part_worths(
    model: CheckedModel, draws: Draws, by: Any, conf_level: float, summary: bool, interval: str
) -> Any:
    """Each coefficient in units of utility, for each of some people or for one of median tastes and mean traits."""
    present = Presentation(interval_summariser(conf_level, True, "conf_level", interval), summary)
    people = named_people(model, by)
    utilities = utilities_of(model, draws, people)
    worths = {}
    for name, utility in utilities.items():
        worths[name] = Worths(utility.keys, utility.coefs, utility.part_worth)
    meaning = meaning_of(model, "part-worth, in units of utility", list(utilities.values()))
    return reported(model, draws, worths, people, present, meaning)


def _by_attribute(utility: Utility) -> dict[str, list[str]]:
    """The coefficients of each attribute. Its effect must be the same whatever the other columns are."""
    if special := utility.special_terms():
        raise FormulaError(
            f"{listing(special)} has no part-worths, so the importances would leave it out. Enter that attribute "
            "as a factor or by poly()."
        )
    coefs: dict[str, list[str]] = {}
    for coef in utility.coefs:
        factors = utility.terms[coef]
        read = list(dict.fromkeys(name for factor in factors for name in variables(factor)))
        if len(read) != 1:
            raise FormulaError(
                f"Through {':'.join(map(deparse, factors)) or coef}, an attribute's range of utility depends on "
                "another column, so it has no one importance. Compare scenarios with market_shares()."
            )
        coefs.setdefault(read[0], []).append(coef)
    return coefs


def _described_rows(frame: pd.DataFrame, attributes: Sequence[str], layout: Sequence[str]) -> np.ndarray:
    """A mask of the rows that are not an opt-out, whose numeric attributes are zero only for want of any."""
    if "opt_out" in frame:
        return (frame["opt_out"] == 0).to_numpy()
    numeric = [name for name in attributes if name not in layout and frame[name].dtype.kind in "iuf"]
    if len(layout) < 2 or not numeric:
        return np.ones(len(frame), bool)
    zeros = (frame[numeric] == 0).all(axis=1)
    # An indicator is zero in all rows of many a real alternative.
    measured = (frame[numeric].nunique() > 2).any()
    return ~(zeros.groupby(frame[layout[1]].to_numpy()).transform("all").to_numpy() & measured)


def _range(utility: Utility, coefs: Sequence[str], levels: np.ndarray) -> np.ndarray:
    """People x draws: the utility of an attribute's best level, less that of its worst."""
    if len(coefs) == 1:
        return np.abs(utility[coefs[0]]) * np.ptp(levels)
    tastes = np.stack([utility[coef] for coef in coefs])
    best = np.full(tastes.shape[1:], -np.inf)
    worst = -best
    for level in levels:
        worth = np.tensordot(level, tastes, 1)
        np.maximum(best, worth, out=best)
        np.minimum(worst, worth, out=worst)
    return best - worst


def _importances(model: CheckedModel, utility: Utility) -> Worths:
    frame = model.rows.frame
    by_attribute = _by_attribute(utility)
    described = _described_rows(frame, list(by_attribute), model.responses[0].family.columns())
    columns = utility.columns()[described]
    ranges = {}
    for attribute, coefs in by_attribute.items():
        values = frame[attribute][described]
        firsts = np.unique(pd.factorize(values, sort=True)[0], return_index=True)[1]
        if values.dtype.kind in "iuf":
            firsts = firsts[evenly_spaced(len(firsts), _MOST_LEVELS)]
        if len(firsts) > 1:
            ranges[attribute] = _range(utility, coefs, columns[coefs].to_numpy()[firsts])
    total = sum(ranges.values())
    return Worths(utility.keys, list(ranges), lambda attribute: ranges[attribute] / total)


def _mean_of(worths: Worths, term: str) -> np.ndarray:
    return worths.values(term).mean(axis=0, keepdims=True)


def importances(
    model: CheckedModel, draws: Draws, by: Any, conf_level: float, summary: bool, interval: str
) -> Any:
    """Each attribute's range of utility as a share of all their ranges: a person's, or the population's mean."""
    asked = interval_summariser(conf_level, True, "conf_level", interval)
    # Means, unlike medians, sum to one.
    present = Presentation(Summariser(asked.probs.tolist(), point="mean", interval=asked.interval), summary)
    people = named_people(model, by)
    worths = {}
    for name, utility in utilities_of(model, draws, people or crowd(model)).items():
        each = _importances(model, utility)
        if people is None:
            each = replace(each, keys=pd.DataFrame(index=[0]), values=partial(_mean_of, each))
        worths[name] = each
    meaning = replace(meaning_of(model, "share of the range of utility"), null=None)
    return reported(model, draws, worths, people, present, meaning)
