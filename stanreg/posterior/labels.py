"""The probability of each label of an outcome: its categories, its alternatives, or failure and success."""

from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, LimitError
from stanreg.core.indexes import label_index
from stanreg.design.levels import Levels
from stanreg.design.table import column
from stanreg.families.base import Family
from stanreg.model.response import Response
from stanreg.posterior.prediction import Prediction
from stanreg.posterior.quantities import by_response, expectation_per_trial

_MAX_CELLS = 20_000_000


def has_labels(response: Response) -> bool:
    """Whether each observation, or each of its trials, falls under one of a set of labels."""
    family = response.family
    if family.categories:
        return family.support.integer
    return bool(family.unit) or hasattr(family, "levels") or "trials" in response.additions


def has_order(family: Family) -> bool:
    """Whether one response can be larger than another."""
    return family.intercept == "thresholds" or not (family.categories or family.unit)


def require_labels(response: Response, method: str, instead: str) -> None:
    if not has_labels(response):
        raise ArgumentError(
            f"{method} needs an outcome with labels, such as that of a bernoulli, binomial, categorical, ordinal or "
            f"choice model. For the {response.family.name} response {response.syntax.text!r}, use {instead}."
        )


def alternatives(family: Family, frame: pd.DataFrame) -> pd.Series:
    """What each row of a choice model offers: the family's column for it, or else the row's place, from 1."""
    if named := [name for name in family.columns() if name != family.unit and name in frame]:
        return frame[named[0]]
    return (frame.groupby(column(frame, str(family.unit)), observed=True).cumcount() + 1).rename(
        f"place within {family.unit}"
    )


class Layout:
    """Arranges values on the scale of a response's mean as cases x labels. Numbers get one column."""

    def __init__(self, prediction: Prediction, response: Response) -> None:
        self.family, self.size = response.family, len(prediction.case_index)
        self.labelled, name = has_labels(response), response.syntax.text
        #: The mean is that of the second label, and the first has the rest.
        self.binary = self.labelled and not (self.family.categories or self.family.unit)
        if self.family.unit:
            self._read_offers(prediction)
        elif self.binary:
            levels = getattr(self.family, "levels", None)
            self.labels = label_index(levels.labels if levels else (0, 1), name)
        else:
            self.labels = label_index(self.family.categories or [name], name)

    def _read_offers(self, prediction: Prediction) -> None:
        offers = alternatives(self.family, prediction.frame)
        self._rows = np.flatnonzero(offers.notna().to_numpy() & np.isfinite(prediction.cases))
        fitted = alternatives(self.family, prediction.model.rows.frame)
        # The model's own alternatives keep their columns, whichever of them the new rows offer.
        known = Levels.learn(fitted).labels if fitted.name == offers.name else ()
        offers = offers.iloc[self._rows]
        self.labels = label_index(dict.fromkeys([*known, *Levels.learn(offers).labels]), offers.name)
        if self.size * len(self.labels) > _MAX_CELLS:
            raise LimitError(
                f"A table of {self.size:,} situations by {len(self.labels):,} alternatives is too large. "
                "Pass fewer situations as newdata, or use fitted() and loo()."
            )
        self._places = prediction.cases[self._rows].astype(int), self.labels.get_indexer(offers)

    def table(self, values: np.ndarray, total: Any = None) -> np.ndarray:
        """From [categories x] rows. A failure has the rest of `total`, or without one the same as a success."""
        if self.family.unit:
            table = np.zeros((self.size, len(self.labels)))
            table[self._places] = values[self._rows]
            table[np.isnan(table).any(axis=1)] = np.nan
            return table
        if self.binary:
            return np.column_stack([values if total is None else total - values, values])
        return np.atleast_2d(values).T


def label_probabilities(prediction: Prediction, method: str) -> pd.DataFrame:
    """Cases x labels: the posterior mean of each probability. Several responses' labels stand under their names."""
    responses = prediction.responses
    if len(responses) > 1 and not all(map(has_labels, responses)):
        prediction.model.response(None)  # Asks for resp=.
    require_labels(responses[0], method, "fitted() or predict()")
    layouts = [Layout(prediction, response) for response in responses]
    quantity = expectation_per_trial(prediction)
    means = quantity.reduce(lambda values: values.mean(axis=-1, keepdims=True), 1)[..., 0]
    if len(responses) == 1:
        return pd.DataFrame(layouts[0].table(means, 1), prediction.case_index, layouts[0].labels)
    tables = {}
    for response, layout, own in zip(responses, layouts, by_response(quantity, means, axis=0), strict=True):
        values = layout.table(own[0] if layout.binary else own, 1)
        tables[response.name] = pd.DataFrame(values, prediction.case_index, layout.labels.astype(object))
    return pd.concat(tables, axis=1, names=["resp", "category"])


def most_probable(probabilities: pd.DataFrame) -> Any:
    """Each row's label, the first of any that tie; missing where the probabilities are. Each response has its own."""
    if probabilities.columns.nlevels > 1:
        names = probabilities.columns.unique("resp")
        return pd.DataFrame({name: most_probable(probabilities[name]) for name in names}).infer_objects()
    values, labels = probabilities.to_numpy(), probabilities.columns
    found = pd.Series(labels[np.nan_to_num(values).argmax(axis=1)], probabilities.index, name=labels.name)
    return found.mask(np.isnan(values).any(axis=1))
