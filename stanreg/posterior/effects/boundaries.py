"""Decision boundaries between the categories of an outcome, over two predictors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from stanreg.core.errors import ArgumentError
from stanreg.core.indexes import label_index
from stanreg.families.base import Family
from stanreg.posterior import quantities
from stanreg.posterior.effects.grids import Covariates
from stanreg.posterior.prediction import Chunk, Prediction
from stanreg.posterior.quantities import Quantity


def outcome_labels(family: Family) -> tuple[Any, ...]:
    """The categories, or failure and success."""
    if family.unit:
        raise ArgumentError("A choice model has no one plane of predictors. Use conditional_effects().")
    if family.categories:
        return family.categories
    if levels := getattr(family, "levels", None):
        return levels.labels
    raise ArgumentError(
        f"This plot needs an outcome with categories, which a {family.name} model lacks. "
        "Use conditional_effects(), with surface=True for two predictors."
    )


def probabilities(prediction: Prediction) -> Quantity:
    """The probability of each label, or its share of a vector of counts."""
    family = prediction.responses[0].family
    labels, mean = outcome_labels(family), quantities.expectation_per_trial(prediction)

    def compute(chunk: Chunk) -> np.ndarray:
        values = mean.compute(chunk)
        return values / values.sum(axis=0) if family.categories else np.stack([1 - values, values])

    return Quantity(mean.prediction, compute, label_index(labels, "category"))


def plane(covariates: Covariates, x: str | None, y: str | None) -> tuple[str, str]:
    """The two predictors asked for; where one is not given, the first continuous one that is left."""
    covariates.check("x or y", [name for name in (x, y) if name is not None])
    stepped = covariates.whole | covariates.dates
    usable = [name for name in covariates.predictors if not covariates.discrete(name) and name not in stepped]
    usable = [name for name in usable if covariates.frame[name].nunique() > 1]
    spare = (name for name in usable if name not in (x, y))
    x, y = x or next(spare, None), y or next(spare, None)
    if x not in usable or y not in usable or x == y:
        raise ArgumentError(
            f"Boundaries need two different continuous predictors; the model has {', '.join(usable) or 'none'}. "
            "For one predictor, or a factor, use conditional_effects()."
        )
    return str(x), str(y)


def _braced(labels: Sequence[Any]) -> str:
    return str(labels[0]) if len(labels) == 1 else "{" + ", ".join(map(str, labels)) + "}"


@dataclass(frozen=True)
class Boundary:
    """Draws x points of a field that is zero on the line, and NaN where the line does not apply."""

    #: Empty for a border between the most probable categories.
    name: str
    field: np.ndarray


def boundaries(family: Family, chances: np.ndarray) -> Iterator[Boundary]:
    """Where the two sides of each of the family's dichotomies are equally likely, from draws x points x labels.

    A family that states none gets the borders between its most probable categories.
    """
    labels = list(outcome_labels(family))

    def log_odds(*sides: Sequence[Any]) -> np.ndarray:
        left, right = (chances[..., [labels.index(label) for label in side]].sum(axis=-1) for side in sides)
        with np.errstate(all="ignore"):
            return np.log(left) - np.log(right)

    if dichotomies := family.dichotomies():
        for left, right in dichotomies:
            yield Boundary(f"{_braced(left)} against {_braced(right)}", log_odds(left, right))
        return
    winners = chances.argmax(axis=-1)
    for a, b in combinations(np.unique(winners), 2):
        either = (winners == a) | (winners == b)
        yield Boundary("", np.where(either, log_odds([labels[a]], [labels[b]]), np.nan))
