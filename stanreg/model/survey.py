"""The design of a model with `weights(survey=TRUE)`, and the models whose draws can be adjusted to one."""

from collections.abc import Sequence

import pandas as pd

from stanreg.core.errors import DataError, FormulaError, listing
from stanreg.families.additions.base import Weights
from stanreg.families.additions.design import Design
from stanreg.model.response import Response
from stanreg.model.stanvar import Stanvar
from stanreg.terms.base import Term
from stanreg.terms.group import Group

#: Stan code in any other block would see the draws before they are adjusted.
_BLOCKS_WITHOUT_DRAWS = ("functions", "data", "tdata")


def survey_weights(response: Response) -> Weights | None:
    """The response's weights, if they are a survey's."""
    weights = response.additions.get("weights")
    return weights if isinstance(weights, Weights) and weights.survey else None


def design_of(weights: Weights, frame: pd.DataFrame, unit: str | None) -> Design:
    """The design of the rows. Those that share a value of the column `unit` are one observation."""
    labels = pd.DataFrame({"strata": 0, "cluster": frame[unit].array if unit else range(len(frame))})
    for key in weights.design_keys:
        labels[key] = weights.series(key, frame).array
    if labels.isna().any(axis=None):
        raise DataError(
            "The strata or cluster of weights() is missing in some rows. Fill them in, or drop them."
        )
    if unit and (labels.groupby(frame[unit].array, observed=True).nunique() > 1).any(axis=None):
        raise DataError(
            f"The strata or cluster of weights() differs within one {unit}. Give its rows the same."
        )
    return Design.of(labels["strata"], labels["cluster"])


def _obstacle(responses: Sequence[Response], terms: Sequence[Term], stanvars: Sequence[Stanvar]) -> str:
    """What keeps the observations from having scores of their own, with the mend; "" if nothing does."""
    stated = [weights and weights.nodes for weights in map(survey_weights, responses)]
    if any(nodes != stated[0] for nodes in stated):
        return "responses with different designs. Give each the same weights()"
    if any(isinstance(term, Group) for term in terms):
        return (
            "group-level terms, whose variances one weight a row would bias. Name the groups as cluster= in "
            "their place, or keep them and write scale=TRUE, which leaves the draws unadjusted"
        )
    if any(term.serial or term.latents() for term in terms):
        return "smooths, Gaussian processes or autocorrelation. Write a curve with ns() or poly()"
    if any(response.family.components for response in responses):
        return "a mixture. Write scale=TRUE, which leaves the draws unadjusted"
    if any(stanvar.block not in _BLOCKS_WITHOUT_DRAWS for stanvar in stanvars):
        return "stanvars that add parameters or quantities. Compute those from the fit's draws"
    return ""


def refuse_survey(obstacle: str) -> None:
    if obstacle:
        raise FormulaError(f"weights(survey=TRUE) cannot adjust a model with {obstacle}.")


def check_survey(
    design: Design, responses: Sequence[Response], terms: Sequence[Term], stanvars: Sequence[Stanvar]
) -> None:
    """Refuse a model or a design that has no sandwich variance."""
    refuse_survey(_obstacle(responses, terms, stanvars))
    if len(design.stratum_of) == 1:
        raise DataError(
            "The survey has one cluster, so its variance is unknown. Check cluster= in weights()."
        )
    lonely = design.stratum_labels[design.stratum_sizes == 1]
    if len(lonely):
        raise DataError(
            f"These strata have one cluster each, so their variance is unknown: {listing(map(str, lonely))}. "
            "Merge each with a similar stratum. To study a subpopulation, keep the other rows with a weight of 0."
        )
