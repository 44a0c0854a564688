"""What all outcomes with labelled categories share."""

from typing import Any, Self

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, LimitError, listing, warn
from stanreg.core.learned import remembered
from stanreg.core.limits import MAX_CATEGORIES
from stanreg.design.levels import MISSING, UNSEEN, Levels, label_name
from stanreg.design.reading import current_reading
from stanreg.families.base import Family, Known
from stanreg.families.support import COUNTS, refuse_rows
from stanreg.families.values import Values


def plain_label(label: Any) -> Any:
    """A label that survives JSON and still matches its level."""
    label = label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label
    return label if isinstance(label, str | int | float) else label_name(label)


def codes_of(levels: Levels, values: pd.Series) -> np.ndarray:
    """Positions of a response's labels as floats, NaN where missing."""
    codes = levels.codes(values)
    refuse_rows(codes == UNSEEN, values, f"the model knows only {listing(levels.labels)}")
    return np.where(codes == MISSING, np.nan, codes)


def labels_of(levels: Levels, codes: np.ndarray) -> np.ndarray:
    """Labels, in their own type, from positions. NaN stays NaN."""
    labels = pd.Series(levels.labels).to_numpy()
    missing = np.isnan(codes)
    if not missing.any():
        return labels[codes.astype(np.intp)]
    with_gap = np.append(labels.astype(float if labels.dtype.kind in "if" else object), np.nan)
    return with_gap[np.where(missing, len(labels), codes).astype(np.intp)]


def check_category_count(count: int, name: object, first: object) -> None:
    """Refuse an outcome with one category, or with more than can be fitted."""
    if count < 2:
        raise DataError(
            f"{name!r} has only one category, {listing([first])}, from its first row on. "
            "The model needs at least two."
        )
    if count > MAX_CATEGORIES:
        raise LimitError(
            f"{name!r} has {count:,} categories; the limit is {MAX_CATEGORIES:,}. "
            "Merge some, or choose a family for numbers."
        )


class Categories(Family):
    """One label a row, out of a fixed set. A subclass gives `log_probabilities`."""

    support = COUNTS
    prior_link = ""
    levels: Levels

    def learn_levels(self, values: pd.Series, known: Known) -> Levels:
        """The categories that occur, as in brms."""
        levels = Levels.learn(values, current_reading().keep_unused)
        declared = Levels.learn(values, keep_unused=True).labels
        if unused := [label for label in declared if label not in levels.labels]:
            warn(f"{values.name!r} never takes {listing(unused)}, so the model leaves that category out.")
        return levels

    def learn(self, response: pd.DataFrame, known: Known) -> Self:
        learned = super().learn(response, known)
        values = response.iloc[:, 0]
        count = values.nunique()
        if current_reading().keep_unused and isinstance(values.dtype, pd.CategoricalDtype):
            count = len(values.cat.categories)
        check_category_count(count, values.name, values.iloc[0])
        learned.levels = remembered("categories", str(values.name), self.learn_levels, values, known)
        learned.categories = learned.levels.labels
        return learned

    def encode(self, response: pd.DataFrame, known: Known) -> np.ndarray:
        return codes_of(self.levels, response.iloc[:, 0])

    def decode(self, sampled: np.ndarray) -> np.ndarray:
        return labels_of(self.levels, sampled)

    def stan_response(self, y: np.ndarray) -> np.ndarray:
        return y.astype(np.int64) + 1

    def log_probabilities(self, p: Values) -> np.ndarray:
        """Categories x rows x draws."""
        raise NotImplementedError

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        return self.log_probabilities(p)[y[:, 0].astype(np.intp), np.arange(len(y))]

    def mean(self, p: Values) -> np.ndarray:
        return np.exp(self.log_probabilities(p))

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        left, passed = rng.random(p.shape), np.zeros(p.shape)
        for probability in self.mean(p)[:-1]:
            left -= probability
            passed += left >= 0
        return passed

    def numeric(self, encoded: np.ndarray) -> np.ndarray:
        return (encoded == np.arange(len(self.levels))[:, None, None]).astype(float)
