"""A scenario that describes only the products, put before the respondents whom the model was fitted to."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, listing
from stanreg.design.keys import key_name, with_key
from stanreg.design.levels import Levels
from stanreg.design.table import as_frame
from stanreg.model.checked import CheckedModel
from stanreg.posterior.effects.averages import rows_to_average
from stanreg.posterior.effects.grids import check_size
from stanreg.posterior.effects.group_effects import INCLUDE, grouping_factors
from stanreg.posterior.effects.people import chooser_columns
from stanreg.posterior.effects.weights import row_weights
from stanreg.terms.traits import attributes

#: Columns that no formula can name.
WEIGHT = "weight`"
MARKET = "market`"
_RESPONDENT = "respondent`"


def with_situations(model: CheckedModel, data: Any) -> pd.DataFrame:
    """The rows with their situations, made from the keys and the person that they have. With none, they are one."""
    frame = as_frame(data)
    family = model.responses[0].family
    unit, *alternative = family.columns()
    if alternative and alternative[0] not in frame:
        raise DataError(f"The rows have no column {alternative[0]!r}. Add it, with a label for each product.")
    if unit in frame:
        return frame
    keys = [name for name in dict.fromkeys([*family.unit_keys, *chooser_columns(model)[:1]]) if name in frame]
    frame = frame.assign(**{unit: with_key(frame, keys)[key_name(keys)] if keys else 1})
    if alternative and (repeated := frame.duplicated([unit, *alternative])).any():
        label = frame.loc[repeated.to_numpy(), alternative[0]].tolist()[0]
        lacking = [name for name in family.unit_keys if name not in keys] or [unit]
        raise DataError(
            f"The rows offer {label!r} twice in one market. If they are several markets, number those in a column "
            f"{lacking[-1]!r}. If it is a second product, give it a new label, and like={{'new label': {label!r}}}."
        )
    return frame


def keyed_scenario(model: CheckedModel, scenario: Any) -> pd.DataFrame:
    """A scenario whose baseline is the model's own situations."""
    frame = as_frame(scenario)
    lacking = [name for name in model.responses[0].family.unit_keys if name not in frame]
    if lacking and model.unit not in frame:
        raise DataError(
            f"The scenario has no column {listing(lacking)}, so it is no change of the fitted situations. To simulate "
            "one market, pass it as newdata=. To compare two, pass the market before the change as newdata= too."
        )
    return model.keyed(frame)


class Respondents:
    """What the sample supplies to some rows that lack it: traits, segments, weights, and the people themselves."""

    def __init__(
        self, model: CheckedModel, frame: pd.DataFrame, by: Sequence[str], wts: Any, group_effects: str | None
    ) -> None:
        self._model = model
        self._wts = wts
        self._unit = str(model.unit)
        asked = [name for name in (*by, *[wts] * isinstance(wts, str)) if name not in frame]
        self._sample = sample = rows_to_average(model, None, asked, None)
        choosers = chooser_columns(model)
        self._person = next(iter(choosers), self._unit)
        levels = {name for factor in grouping_factors(model.responses) for name in factor.columns}
        traits = [name for name in model.responses[0].syntax.predictor_columns if name not in levels]
        # Segments that the model does not know differ only through their members' own tastes.
        unmodelled = [name for name in asked if name in by and name not in model.rows.frame]
        if group_effects == INCLUDE or (group_effects is None and unmodelled):
            asked += choosers
        varying = attributes(sample, self._unit)
        absent = [name for name in dict.fromkeys([*traits, *asked]) if name not in frame and name in sample]
        #: The columns that the sample supplies.
        self.columns = [name for name in absent if name not in varying]
        #: The rows name no one, so every respondent faces each of their situations.
        self.crossed = bool(self.columns) and self._person not in set(frame).intersection(choosers)

    def facing(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The rows with those columns. If `crossed`, `WEIGHT` has their weights, and `MARKET` their situations."""
        if not self.columns:
            return frame
        frame = frame.drop(columns=self.columns, errors="ignore")
        return self._crossed(frame) if self.crossed else self._looked_up(frame)

    def _unsteady(self) -> list[str]:
        """Those of the columns that change between one person's situations."""
        counts = self._sample[self.columns].groupby(self._sample[self._person].to_numpy()).nunique().max()
        return list(counts.index[counts > 1])

    def _looked_up(self, frame: pd.DataFrame) -> pd.DataFrame:
        people = self._sample.drop_duplicates(self._person)
        codes = Levels(tuple(people[self._person])).codes(frame[self._person])
        if lacking := (self.columns if (codes < 0).any() else self._unsteady()):
            raise DataError(
                f"The rows have no column {listing(lacking)}, and the fit has no one value of it for each "
                f"{self._person} that they name. Add it."
            )
        return frame.assign(**{name: people[name].array[codes] for name in self.columns})

    def _crossed(self, frame: pd.DataFrame) -> pd.DataFrame:
        model = self._model
        respondents = self._sample.drop_duplicates(self._unit if self._unsteady() else self._person)
        if isinstance(self._wts, str) and self._wts in self.columns:
            of_respondents = row_weights(self._wts, model, model.responses, respondents)[0]
            of_rows = np.ones(len(frame))
        else:
            of_respondents = row_weights(None, model, model.responses, respondents)[0]
            of_rows = row_weights(self._wts, model, model.responses, frame)[0]
        # Respondents who are alike in all that is asked need only one copy of the rows.
        kinds = respondents.groupby(self.columns, observed=True, sort=False, dropna=False).ngroup().to_numpy()
        distinct = respondents.iloc[np.unique(kinds, return_index=True)[1]]
        check_size(len(distinct) * len(frame))
        kind, row = np.indices((len(distinct), len(frame))).reshape(2, -1)
        crossed = frame.iloc[row].reset_index(drop=True)
        crossed = crossed.assign(**{name: distinct[name].array[kind] for name in self.columns})
        crossed[WEIGHT] = np.bincount(kinds, of_respondents)[kind] * of_rows[row]
        crossed[MARKET] = crossed[self._unit]
        keys = [_RESPONDENT, self._unit]
        crossed[self._unit] = with_key(crossed.assign(**{_RESPONDENT: kind}), keys)[key_name(keys)]
        return crossed
