"""McFadden's choice model: a softmax over the rows of each situation."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, FamilyError, listing
from stanreg.design.levels import Levels
from stanreg.design.table import column
from stanreg.families.base import Dpar, Family, Known, Pull, mu
from stanreg.families.categories import codes_of, labels_of
from stanreg.families.support import COUNTS
from stanreg.families.values import Values

#: How a response may spell "passed over" and "chosen". Other labels do not say which is which.
_MARKS = (("0", "1"), ("false", "true"), ("no", "yes"))


class _ChoiceSets:
    """The rows grouped by situation, in the order of the situations' codes."""

    def __init__(self, units: np.ndarray) -> None:
        _, self.of_row, sizes = np.unique(units.ravel(), return_inverse=True, return_counts=True)
        self.order, self.starts = np.argsort(self.of_row, kind="stable"), np.cumsum(sizes) - sizes

    def reduce(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        return operation.reduceat(values[self.order], self.starts)

    def below_best(self, utilities: np.ndarray) -> np.ndarray:
        return utilities - self.reduce(np.maximum, utilities)[self.of_row]


class Choice(Family):
    """One row for each alternative on offer; the response marks the chosen row of each situation.

    `situation` names the column that says which rows were on offer together, and `alternative` the column
    that says what each row is. The predictor is the row's utility. It has no intercept, which would cancel.
    """

    name = "choice"
    log_concave = ("logit",)
    dpars: tuple[Dpar, ...] = (mu("logit"),)
    support = COUNTS
    template = "families/choice.stan.j2"
    likelihood = "families/choice_likelihood.stan.j2"
    prior_link = ""
    intercept = "none"
    unit: str
    levels: Levels

    def __init__(
        self,
        situation: str | None = None,
        alternative: str | None = None,
        link: str | None = None,
        **links: str,
    ) -> None:
        super().__init__(link, **links)
        if (
            not isinstance(situation, str)
            or not isinstance(alternative, str | None)
            or situation == alternative
        ):
            raise FamilyError(
                "choice needs the names of two different columns, as in "
                "choice(situation='individual', alternative='mode')."
            )
        self.unit, self.alternative = situation, alternative
        self.options |= {"situation": situation} | ({"alternative": alternative} if alternative else {})
        self.dpars = (Dpar("mu", main=True),)

    @property
    def link(self) -> str:
        return "logit"

    def columns(self) -> list[str]:
        return [self.unit, *filter(None, [self.alternative])]

    def notes(self) -> dict[str, str]:
        return {"Choices": f"one {self.alternative or 'row'} for each {self.unit}"}

    def known(self, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        codes = pd.factorize(column(frame, self.unit))[0]
        if self.alternative in frame.columns:
            offers = frame[self.columns()].dropna()
            if len(repeated := offers[offers.duplicated().to_numpy()]):
                situation, alternative = (listing(repeated[name].iloc[:1]) for name in self.columns())
                raise DataError(
                    f"{self.unit} {situation} has {self.alternative} {alternative} in more than one row. "
                    "Keep one, or name a column that has a value of its own for each single choice as situation=."
                )
        return {"unit": np.where(codes < 0, np.nan, codes)}

    def learn(self, response: pd.DataFrame, known: Known) -> Self:
        learned, values = super().learn(response, known), response.iloc[:, 0]
        seen = Levels.learn(values)
        spelled = dict(zip((name.casefold() for name in seen.names), seen.labels, strict=True))
        marks = next((marks for marks in _MARKS if set(marks) == set(spelled)), None)
        if marks is None:
            raise DataError(
                f"{values.name!r} takes {listing(seen.labels)}, but must mark one row of each {self.unit} with 1, "
                "True or 'yes', and the others with 0, False or 'no'. Recode it so."
            )
        learned.levels = Levels(tuple(spelled[mark] for mark in marks))
        if "weights" in known:
            self.observation_weights(known["weights"], known)
        return learned

    def encode(self, response: pd.DataFrame, known: Known) -> np.ndarray:
        return codes_of(self.levels, response.iloc[:, 0])

    def check(self, y: np.ndarray, frame: pd.DataFrame) -> None:
        codes, labels = pd.factorize(frame[self.unit])
        chosen = np.bincount(codes[codes >= 0], y[codes >= 0])
        if len(wrong := np.flatnonzero(np.abs(chosen - 1) > 0)):
            raise DataError(
                f"Each situation needs exactly one chosen row, but {self.unit} {listing(labels[wrong[:1]])} has "
                f"{chosen[wrong[0]]:.0f}. Correct or drop the {len(wrong)} such situation(s)."
            )

    def decode(self, sampled: np.ndarray) -> np.ndarray:
        return labels_of(self.levels, sampled)

    def observation_weights(self, weights: np.ndarray, known: Known | Values) -> np.ndarray:
        sets = _ChoiceSets(known["unit"])
        least, most = (sets.reduce(operation, weights) for operation in (np.minimum, np.maximum))
        if (least < most).any():
            raise DataError(
                f"weights() differs between the rows of one {self.unit}, from {least[least < most][0]:g} to "
                f"{most[least < most][0]:g}. Give all rows of a situation its weight."
            )
        return least

    def pulls(self, y: np.ndarray, known: Known) -> Iterator[Pull]:
        units, chosen, others = known["unit"], np.flatnonzero(y == 1), np.flatnonzero(y == 0)
        by_unit = chosen[np.argsort(units[chosen])]
        yield Pull(by_unit[units[others].astype(np.intp)], {"mu": 1}, against=others)

    def stan_data(self, known: Known) -> dict[str, np.ndarray]:
        return {"situation": known["unit"].astype(np.int64) + 1}

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        sets = _ChoiceSets(p["unit"])
        utilities, chosen = sets.below_best(p.linear("mu")), sets.order[y[sets.order, 0] == 1]
        return utilities[chosen] - np.log(sets.reduce(np.add, np.exp(utilities)))

    def mean(self, p: Values) -> np.ndarray:
        sets = _ChoiceSets(p["unit"])
        odds = np.exp(sets.below_best(p.linear("mu")))
        return odds / sets.reduce(np.add, odds)[sets.of_row]

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        # The largest utility, after Gumbel noise, is a draw from the softmax.
        sets = _ChoiceSets(p["unit"])
        noisy = sets.below_best(p.linear("mu")) + rng.gumbel(size=p.shape)
        return (sets.below_best(noisy) == 0).astype(float)
