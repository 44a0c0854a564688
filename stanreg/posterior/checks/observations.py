"""The observations of one response that are checked, and the columns along which their residuals may show a pattern."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, DataError, suggestion
from stanreg.design.levels import Levels
from stanreg.families.pools import Pools
from stanreg.model.response import Response
from stanreg.posterior.checks.cumulative import is_indicator
from stanreg.posterior.effects.grids import Covariates
from stanreg.posterior.labels import alternatives, has_order
from stanreg.posterior.prediction import Prediction
from stanreg.terms.group import Group

#: A table of counts stands for at most about this many observations; more are thinned at random.
MAX_COUNTED = 50_000
#: The tests are normal approximations, which fewer observations do not support.
MIN_OBSERVATIONS = 10


@dataclass(frozen=True)
class Column:
    """A predictor or a grouping, with a value for each observation."""

    name: str
    #: Numbers, or the codes of levels from 0; NaN where missing.
    values: np.ndarray
    #: The levels' labels; None for a number, and empty if they must not be shown.
    labels: list[str] | None = None

    @property
    def is_number(self) -> bool:
        return self.labels is None

    @property
    def distinct(self) -> int:
        return int(pd.Series(self.values).nunique())

    def ranks(self) -> np.ndarray:
        """Mid-ranks between -1 and 1, and 0 where missing. No outlier can rule a test that uses them."""
        ranks = pd.Series(self.values).rank()
        return ((2 * ranks - 1) / ranks.count() - 1).fillna(0).to_numpy()

    def contrasts(self) -> np.ndarray:
        """Observations x columns: a number's ranks, or an indicator of each level but the first."""
        if self.is_number:
            return self.ranks()[:, None]
        return (self.values[:, None] == np.arange(1, self.distinct)).astype(float)


def _factor(name: str, values: pd.Series, shown: bool) -> Column:
    levels = Levels.learn(values.dropna())
    codes = levels.codes(values)
    labels = [str(label) for label in levels.labels] if shown else []
    return Column(name, np.where(codes < 0, np.nan, codes), labels)


class Observations:
    """The complete rows of a response, each as often as its weight says.

    `group` and `time` name further columns. The levels of `private` columns get no labels.
    """

    def __init__(
        self, prediction: Prediction, group: str | None, time: str | None, private: Collection[str]
    ) -> None:
        self.prediction = prediction
        self.response: Response = prediction.responses[0]
        self.family = self.response.family
        known = self.response.known(prediction.frame)
        #: Each observation's row, and in a choice model its situation.
        self.rows, cases = self._repeated_rows(known)
        self.situations = Pools(cases) if self.family.unit else None
        self.frame = prediction.frame.iloc[self.rows]
        self.known = {name: values[self.rows] for name, values in known.items()}
        self.y = self.response.encoded(prediction.frame)[..., self.rows]
        self.predictors = self._predictors(private)
        self.groupings = self._groupings()
        #: The user's grouping, and the user's time.
        self.group = None if group is None else _factor(group, self._column("group", group), shown=False)
        self.time = None if time is None else self._column("time", time)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_binary(self) -> bool:
        """Whether every outcome is 0 or 1, so that its mean leaves nothing more to check of its distribution."""
        single_trials = "trials" in self.known and self.known["trials"].max() == 1
        two_steps = has_order(self.family) and len(self.family.categories or ()) == 2
        return is_indicator(self.family) or single_trials or two_steps

    @property
    def categories(self) -> list[str]:
        """The categories that have residuals of their own; none for an ordered response."""
        return [] if has_order(self.family) else [str(label) for label in self.family.categories or ()]

    def _repeated_rows(self, known: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Row positions, repeated as their weights say, and a code for each copy of a case."""
        prediction = self.prediction
        probe = prediction.with_draws(np.arange(1))
        chunks = [rows for rows, _ in probe.map(lambda _: None, observed=True)]
        complete = np.sort(np.concatenate([np.zeros(0, int), *chunks]))
        counts = np.ones(len(complete), int)
        cases = Pools(prediction.cases[complete])
        if "weights" in known:
            stated = self.response.counts(prediction.frame)
            if stated is None:
                raise ArgumentError(
                    "check() takes weights() as counts of observations, and these are not counts. "
                    "Check the model without them, or use pp_check('error_binned')."
                )
            of_case = stated[complete][cases.first].astype(np.int64)
            kept = max(MAX_COUNTED, len(cases)) / max(of_case.sum(), 1)
            if kept < 1:
                of_case = np.random.default_rng(prediction.seed).binomial(of_case, kept)
            counts = of_case[cases.of]
        if (total := counts.sum()) < MIN_OBSERVATIONS:
            raise DataError(
                f"check() needs at least {MIN_OBSERVATIONS} observations of {self.response.syntax.text!r}, and there "
                f"are {total}. Use pp_check()."
            )
        places = np.arange(len(complete)).repeat(counts)
        copies = np.arange(len(places)) - np.searchsorted(places, places)
        return complete[places], cases.of[places] * counts.max() + copies

    def _predictors(self, private: Collection[str]) -> list[Column]:
        covariates = Covariates(self.prediction.model, [self.response])
        columns = []
        for name in covariates.predictors:
            values = self.frame[name]
            if name in self.response.syntax.response_columns or not pd.api.types.is_scalar(values.iloc[0]):
                continue
            if values.nunique() > 2 and not covariates.discrete(name):
                columns.append(Column(name, covariates.numbers(name, self.frame)))
            else:
                columns.append(_factor(name, values, shown=name not in private))
        return [column for column in columns if column.distinct > 1]

    def _groupings(self) -> list[Column]:
        """The grouping factors that give each row one level, and a level two observations on average."""
        columns = {}
        for predictor in self.response.all_predictors:
            for term in predictor.terms_of(Group):
                grouping = term.grouping
                if len(grouping.members) == 1:
                    codes = pd.Series(grouping.codes(self.frame)[0])
                    columns[grouping.name] = _factor(grouping.name, codes, shown=False)
        return [column for column in columns.values() if 1 < column.distinct <= len(self) / 2]

    def _column(self, argument: str, name: str) -> pd.Series:
        model = self.prediction.model
        frame = model.all_columns()
        if not isinstance(name, str) or name not in frame:
            raise ArgumentError(
                f"{argument}={name!r} is not a column. {suggestion(name, frame.columns)} "
                "A saved fit holds only the columns that its formula uses."
            )
        values = frame[name].iloc[self.response.positions[self.rows]]
        if values.nunique() < 2:
            raise DataError(f"{argument}={name!r} has fewer than two values. Choose another column.")
        return values

    def offers(self) -> Column:
        """In a choice model, the alternative that each row offers."""
        return _factor("alternative", alternatives(self.family, self.prediction.frame).iloc[self.rows], True)

    def centred(self, columns: np.ndarray) -> np.ndarray:
        """Columns less their means; in a choice model, within each situation, where only differences count."""
        if self.situations is None:
            return columns - columns.mean(axis=0)
        means = self.situations.reduce(np.add, columns) / self.situations.sizes[:, None]
        return columns - means[self.situations.of]
