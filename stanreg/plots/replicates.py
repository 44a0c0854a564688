"""The observed responses beside the model's replicates of them, as a predictive check needs both."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, DataError, suggestion, warn
from stanreg.design.levels import Levels
from stanreg.posterior import quantities
from stanreg.posterior.censoring import completed
from stanreg.posterior.counts import is_held_out
from stanreg.posterior.labels import alternatives
from stanreg.posterior.prediction import Chunk, Prediction
from stanreg.posterior.state import FitState

#: Numbers held at once, unless the user asks for more draws.
CELLS = 10_000_000
#: The least number of copies among which fractional weights are shared out.
_WEIGHTED_COPIES = 10_000


def _whole_repeats(amounts: np.ndarray) -> np.ndarray:
    """Whole numbers whose running total follows that of the amounts."""
    return np.diff(np.round(np.cumsum(amounts)), prepend=0).astype(int)


class Replicates:
    """One response on the rows that can be checked: those that are complete and have some weight."""

    def __init__(self, fit: FitState, newdata: Any, options: Mapping[str, Any]) -> None:
        self.fit, self.model, self.draws, self.options = fit, fit.model, fit.draws, dict(options)
        self.response = fit.model.response(options.get("resp"))
        self.family, self.name = self.response.family, self.response.syntax.text
        self.newdata = None if newdata is None else fit.model.keyed(newdata)
        #: What the figure should say about itself.
        self.notes: list[str] = []
        #: The posterior has seen these rows.
        self.fitted = fit.model.sample_prior != "only" and not is_held_out(self.prediction())
        #: How many of the data's observations each of these stands for: 1, unless they were thinned or copied.
        self.scale = 1.0
        #: How often a panel lists each observation, if they have fractional weights.
        self._copies: np.ndarray | None = None
        #: The categories that `y` numbers from 0, if it does.
        self.labels: Sequence[Any] | None = self.family.categories
        self._read()

    def prediction(self, ndraws: int | None = None, **changed: Any) -> Prediction:
        """The predictor on these rows, with `ndraws` draws unless the user chose."""
        options = self.options | changed
        if ndraws and options.get("ndraws") is None:
            options["ndraws"] = min(ndraws, len(self.draws))
        return self.fit.prediction(self.newdata, **options)

    def _read(self) -> None:
        prediction = self.prediction()
        probe = self.prediction(draw_ids=[1])
        complete = [rows for rows, _ in probe.map(lambda _: None, observed=True)]
        self.frame = self.model.all_columns() if self.newdata is None else self.newdata
        if self.newdata is None and self.model.latent.subsets:
            self.frame = self.frame.iloc[self.response.positions]
        known, usable = self.response.known(prediction.frame), np.zeros(len(self.frame), bool)
        usable[np.concatenate([np.zeros(0, int), *complete])] = True
        self._weights = known.get("weights", np.ones(len(usable)))
        usable &= self._weights > 0
        #: Positions in `frame` of the observations.
        self.rows = np.flatnonzero(usable)
        if not len(self.rows):
            raise DataError(
                f"No row has an observed {self.name!r} and all its predictors, so none can be checked."
            )
        #: [Categories x] observations. `complete_censored` changes `y`, and leaves `recorded`.
        self.y = self.recorded = self.response.encoded(prediction.frame)[..., self.rows]
        #: Which observations are censored.
        self.censored = known.get("cens", np.zeros(len(usable)))[self.rows] != 0
        if self.family.unit:
            self._read_choices()

    def _read_choices(self) -> None:
        """An observation is a situation, and its outcome is the alternative chosen."""
        offers = alternatives(self.family, self.frame.iloc[self.rows])
        self.name, levels = str(offers.name), Levels.learn(offers)
        self.labels, self._offered, self._alternatives = levels.labels, self.rows, levels.codes(offers)
        self._situations = np.unique(self.prediction().cases[self.rows], return_inverse=True)[1]
        chosen = np.flatnonzero(self.y == 1)
        chosen = chosen[np.argsort(self._situations[chosen])]
        self.rows, self.y = self.rows[chosen], self._alternatives[chosen].astype(float)

    def expand_counts(self, most: int, weighs: bool) -> None:
        """Let a row with a count of 3 be three rows, each with its own replicate.

        Counts that total more than `most`, and than the rows, are thinned in proportion. `weighs` says that the
        check can follow fractional weights.
        """
        if (self._weights[self.rows] == 1).all():
            return
        counts = self.model.counts(self.frame, self.response)
        if counts is None and weighs:
            self._copy_by_weight()
            return
        if counts is None:
            self.notes.append("Each observation counts once here, whatever its weight.")
            warn(self.notes[-1])
            return
        total = counts[self.rows].sum()
        self.scale = max(1.0, total / max(most, len(self.rows)))
        repeats = _whole_repeats(counts[self.rows] / self.scale)
        self.newdata = self._repeated(repeats)
        self._read()
        self.notes.append("Each row counts as often as its weight.")
        if self.scale > 1:
            self.notes.append(f"{repeats.sum():,} of {total:,.0f} are checked, so the replicates vary more.")

    def _copy_by_weight(self) -> None:
        """Copy each observation in proportion to its weight. Copies share a replicate, as they share a response."""
        weights = self._weights[self.rows]
        self.scale = weights.sum() / max(_WEIGHTED_COPIES, 2 * len(weights))
        # In the order of the responses, rounding errors do not add up within any range of them.
        order = np.lexsort(np.atleast_2d(self.y))
        self._copies = np.empty(len(weights), int)
        self._copies[order] = _whole_repeats(weights[order] / self.scale)
        self.notes.append("Observations and their replicates are weighted.")

    def _listed(self, places: np.ndarray) -> np.ndarray:
        """The positions of some observations, each as often as it is copied."""
        if self._copies is None or not self._copies[places].any():
            return places
        return places.repeat(self._copies[places])

    def _repeated(self, repeats: np.ndarray) -> pd.DataFrame:
        """The rows of each observation, so many times over. Each copy of a choice situation is a new one."""
        if not self.family.unit:
            return self.frame.iloc[self.rows.repeat(repeats)]
        places = np.arange(len(self._offered)).repeat(repeats[self._situations])
        copy = np.arange(len(places)) - np.searchsorted(places, places)
        situations = (np.cumsum(repeats) - repeats)[self._situations[places]] + copy
        return self.frame.iloc[self._offered[places]].assign(**{self.family.unit: situations})

    def complete_censored(self) -> None:
        """Draw each censored response within its interval, so that data and replicates are both uncensored."""
        if not self.censored.any():
            return
        rng = np.random.default_rng(self.prediction().seed)
        chosen = rng.integers(len(self.draws), size=1) + 1
        one_draw = self.prediction(draw_ids=chosen, seed=rng.integers(2**62))

        def draw(chunk: Chunk) -> np.ndarray:
            return completed(self.family, chunk.ys[0], chunk.ps[0], chunk.rng)

        drawn = one_draw.collect(draw, (1,), observed=True)[self.rows, 0]
        self.y = np.where(np.isfinite(drawn), drawn, self.y)
        self.notes.append(
            f"{self.censored.sum():,} censored responses are drawn from the model, within their limits."
        )

    def _simulation(self, prediction: Prediction) -> quantities.Quantity:
        """Replicates of the response as it was measured, and so with the errors of `mi(sdy)`."""
        noisy = bool(self.response.latent and self.response.latent.noisy)
        return replace(quantities.simulation(prediction, numeric=False), observed=noisy)

    def sample(self, ndraws: int) -> np.ndarray:
        """Draws x [categories x] observations, in the terms of `y`."""
        width = len(self.frame) * (len(self.y) if self.family.vector_valued else 1)
        prediction = self.prediction(min(ndraws, max(20, CELLS // width)))
        sampled = self._simulation(prediction).array()
        self.notes.insert(0, f"{len(sampled):,} replicates.")
        if not self.family.unit:
            return np.moveaxis(sampled[:, self.rows], 1, -1)
        chosen = np.zeros((len(sampled), len(self.rows)))
        draw, row = np.nonzero(sampled[:, self._offered] == 1)
        chosen[draw, self._situations[row]] = self._alternatives[row]
        return chosen

    def reduce(self, function: Callable[[np.ndarray], np.ndarray], size: int) -> np.ndarray:
        """Observations x `size`: a function of each observation's replicates."""
        return self._simulation(self.prediction()).reduce(function, size)[self.rows]

    def column(self, argument: str, name: Any) -> pd.Series:
        """A column's value for each observation."""
        if not isinstance(name, str) or name not in self.frame:
            raise ArgumentError(
                f"{argument}={name!r} is not a column. {suggestion(name, self.frame.columns)} "
                "A saved fit holds only the columns that it uses; for others, give the whole table as newdata=."
            )
        return self.frame[name].iloc[self.rows]

    def groups(self, group: str | None) -> Iterator[tuple[str, np.ndarray]]:
        """A title, and the positions of its observations, for each panel."""
        if group is None:
            yield "", self._listed(np.arange(len(self.rows)))
            return
        values = self.column("group", group)
        if values.isna().all():
            raise DataError(f"group={group!r} is missing in every row. Choose another column.")
        levels = Levels.learn(values.dropna())
        codes = levels.codes(values)
        for code, places in sorted(pd.Series(codes).groupby(codes).indices.items()):
            yield f"{group} = {levels.labels[code] if code >= 0 else 'missing'}", self._listed(places)

    def numbers(self, values: np.ndarray) -> np.ndarray:
        """Ordered categories as their own numbers, or else counted from 1; other responses as they are."""
        if not self.labels:
            return values
        own = pd.Index(self.labels)
        numeric = own.dtype.kind in "iuf" and own.is_monotonic_increasing
        return np.interp(values, np.arange(len(own)), own if numeric else np.arange(1, len(own) + 1))
