"""The observed responses beside the model's replicates of them, as a predictive check needs both."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.core.errors import ArgumentError, DataError, suggestion, warn
from stanreg.design.levels import Levels
from stanreg.design.table import as_frame
from stanreg.model.checked import CheckedModel
from stanreg.posterior import quantities
from stanreg.posterior.prediction import Prediction

#: Numbers held at once, unless the user asks for more draws.
CELLS = 10_000_000
#: Rows that whole-number weights may stand for.
MAX_REPEATED = 500_000


class Replicates:
    """One response on the rows that can be checked: those that are complete, counted and not censored."""

    def __init__(self, model: CheckedModel, draws: Draws, newdata: Any, options: Mapping[str, Any]) -> None:
        self.model, self.draws, self.options = model, draws, dict(options)
        self.response = model.response(options.get("resp"))
        self.family, self.name = self.response.family, self.response.syntax.text
        self.newdata = None if newdata is None else as_frame(newdata)
        #: What the figure should say about itself.
        self.notes: list[str] = []
        self._read()
        if self._censored:
            self._caution(
                f"{self._censored} censored responses are left out, so the rest need not look like replicates."
            )
        #: The categories that `y` numbers from 0, if it does.
        self.labels: Sequence[Any] | None = self.family.categories
        if self.family.unit:
            self._read_choices()

    def _caution(self, message: str) -> None:
        warn(message)
        self.notes.append(message)

    def prediction(self, ndraws: int | None = None, **changed: Any) -> Prediction:
        """The predictor on these rows, with `ndraws` draws unless the user chose."""
        options = self.options | changed
        if ndraws and options.get("ndraws") is None:
            options["ndraws"] = min(ndraws, len(self.draws))
        return Prediction(self.model, self.draws, self.newdata, **options)

    def _read(self) -> None:
        prediction = self.prediction()
        probe = self.prediction(draw_ids=[1])
        complete = [rows for rows, _ in probe.map(lambda _: None, observed=True)]
        self.frame = prediction.frame if self.newdata is None else self.newdata
        known, usable = self.response.known(prediction.frame), np.zeros(len(self.frame), bool)
        usable[np.concatenate([np.zeros(0, int), *complete])] = True
        self._weights = known.get("weights", np.ones(len(usable)))
        usable &= self._weights > 0
        censored = usable & (known.get("cens", 0) != 0)
        self._censored = int(censored.sum())
        #: Positions in `frame` of the observations.
        self.rows = np.flatnonzero(usable & ~censored)
        if not len(self.rows):
            raise DataError(
                f"No row has an observed {self.name!r} and all its predictors, so none can be checked."
            )
        #: [Categories x] observations.
        self.y = self.response.encoded(prediction.frame)[..., self.rows]

    def _read_choices(self) -> None:
        """An observation is a situation, and its outcome is the alternative chosen."""
        unit, frame = self.family.unit, self.frame.iloc[self.rows]
        named = [column for column in self.family.columns() if column != unit and column in frame]
        self.name = named[0] if named else f"place within {unit}"
        alternatives = frame[self.name] if named else frame.groupby(unit, observed=True).cumcount() + 1
        levels = Levels.learn(alternatives)
        self.labels, self._offered, self._alternatives = levels.labels, self.rows, levels.codes(alternatives)
        self._situations = np.unique(self.prediction().units[self.rows], return_inverse=True)[1]
        chosen = np.flatnonzero(self.y == 1)
        chosen = chosen[np.argsort(self._situations[chosen])]
        self.rows, self.y = self.rows[chosen], self._alternatives[chosen].astype(float)

    def expand_weights(self) -> None:
        """Let a row of weight 3 count as three rows, each with its own replicate, as the likelihood does."""
        weights = self._weights[self.rows]
        if (weights == 1).all():
            return
        if self.family.unit or (weights % 1).any() or weights.sum() > MAX_REPEATED:
            self._caution("Each observation counts once here, whatever its weight.")
            return
        self.newdata = self.frame.iloc[self.rows.repeat(weights.astype(int))]
        self._read()
        self.notes.append("Each row counts as often as its weight.")

    def sample(self, ndraws: int) -> np.ndarray:
        """Draws x [categories x] observations, in the terms of `y`."""
        width = len(self.frame) * (len(self.y) if self.family.vector_valued else 1)
        prediction = self.prediction(min(ndraws, max(20, CELLS // width)))
        sampled = quantities.simulation(prediction, numeric=False).array()
        self.notes.insert(0, f"{len(sampled):,} replicates.")
        if not self.family.unit:
            return np.moveaxis(sampled[:, self.rows], 1, -1)
        chosen = np.zeros((len(sampled), len(self.rows)))
        draw, row = np.nonzero(sampled[:, self._offered] == 1)
        chosen[draw, self._situations[row]] = self._alternatives[row]
        return chosen

    def reduce(self, function: Callable[[np.ndarray], np.ndarray], size: int) -> np.ndarray:
        """Observations x `size`: a function of each observation's replicates."""
        return quantities.simulation(self.prediction(), numeric=False).reduce(function, size)[self.rows]

    def column(self, argument: str, name: Any) -> pd.Series:
        """A column's value for each observation."""
        if not isinstance(name, str) or name not in self.frame:
            raise ArgumentError(
                f"{argument}={name!r} is not a column. {suggestion(name, self.frame.columns)} "
                "For a column that the model does not use, give the whole table as newdata=."
            )
        return self.frame[name].iloc[self.rows]

    def groups(self, group: str | None) -> Iterator[tuple[str, np.ndarray]]:
        """A title, and the positions of its observations, for each panel."""
        if group is None:
            yield "", np.arange(len(self.rows))
            return
        values = self.column("group", group)
        if values.isna().all():
            raise DataError(f"group={group!r} is missing in every row. Choose another column.")
        levels = Levels.learn(values.dropna())
        codes = levels.codes(values)
        for code, places in sorted(pd.Series(codes).groupby(codes).indices.items()):
            yield f"{group} = {levels.labels[code] if code >= 0 else 'missing'}", places

    def numbers(self, values: np.ndarray) -> np.ndarray:
        """Ordered categories as their own numbers, or else counted from 1; other responses as they are."""
        if not self.labels:
            return values
        own = pd.Index(self.labels)
        numeric = own.dtype.kind in "iuf" and own.is_monotonic_increasing
        return np.interp(values, np.arange(len(own)), own if numeric else np.arange(1, len(own) + 1))
