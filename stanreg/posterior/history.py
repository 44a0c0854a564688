"""Further rows of people whom a latent class model was fitted to. Their fitted rows tell of their class."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from stanreg.design.levels import Levels
from stanreg.families.mixture import HISTORY, Mixture
from stanreg.families.values import Values
from stanreg.posterior.counts import is_held_out
from stanreg.posterior.prediction import Chunk, Prediction


def _all_among(rows: pd.DataFrame, others: pd.DataFrame, by_index: bool) -> bool:
    hashes = pd.util.hash_pandas_object(rows, index=by_index)
    return bool(hashes.isin(pd.util.hash_pandas_object(others, index=by_index)).all())


class KnownPeople(Prediction):
    """A prediction on new data, in which each person's chance of each class is given their fitted rows.

    The fitted rows themselves are predicted as those of strangers, since their responses would count twice.
    """

    @cached_property
    def uses_history(self) -> bool:
        """Whether the rows name people and are new to the fit, and `re_formula` has not left all groups out."""
        re_terms = self.request.re_terms
        if self.model.cluster not in self.frame or (re_terms is not None and not re_terms.terms):
            return False
        if all(name in self.frame for name in self.responses[0].syntax.response_columns):
            return is_held_out(self)
        return not _all_among(self.frame, self.model.rows.frame[self.frame.columns], by_index=True)

    def _fitted_rows(self) -> pd.DataFrame:
        """The model's rows of the people that the new rows name."""
        fitted = self.model.rows.frame
        named = Levels.learn(self.frame[self.model.cluster])
        return fitted[named.codes(fitted[self.model.cluster]) >= 0]

    def _repeats(self, fitted: pd.DataFrame) -> bool:
        """Whether the new rows hold all of these too. Where rows repeat, equal values may be chance."""
        fitted = fitted[self.frame.columns]
        return _all_among(fitted, self.frame, by_index=bool(fitted.duplicated().any()))

    def _log_likelihoods(self, fitted: pd.DataFrame, family: Mixture) -> tuple[np.ndarray, Levels]:
        """Classes x people x draws, and the people. A last person, with zeros, stands for all strangers."""
        past = Prediction(self.model, self.draws, fitted, seed=0, backend=self.backend)

        def by_class(chunk: Chunk) -> np.ndarray:
            return family.log_by_component(chunk.ys[0], chunk.ps[0])

        shape = len(family.components), len(self.draws)
        known = past.collect(by_class, shape, observed=True, by_unit=True)
        return np.pad(known, ((0, 0), (0, 1), (0, 0))), Levels(tuple(past.unit_index))

    def binders(self, observed: bool = False) -> list[Callable[[np.ndarray], Values]]:
        (bind,) = super().binders(observed)
        family = self.responses[0].family
        if not (isinstance(family, Mixture) and self.only_dpars is None and self.uses_history):
            return [bind]
        fitted = self._fitted_rows()
        if fitted.empty or self.model.sample_prior == "only" or (observed and self._repeats(fitted)):
            return [bind]
        history, people = self._log_likelihoods(fitted, family)
        codes = people.codes(self.frame[self.model.cluster])
        codes[codes < 0] = len(people)
        return [lambda rows: bind(rows).with_value(HISTORY, history[:, codes[rows]])]
