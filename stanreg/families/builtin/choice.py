"""McFadden's choice models: a softmax over the rows of each situation, perhaps in nests or for several picks."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, FamilyError, choose, listing
from stanreg.core.fragment import Fragment
from stanreg.design.keys import key_columns, key_name
from stanreg.design.levels import Levels
from stanreg.design.table import column
from stanreg.families import picks
from stanreg.families.base import LAYOUT, Dpar, Family, Form, Known, Pull, Whole, mu
from stanreg.families.best_worst import BEST, MARKS, WORST, check_best_worst, with_worst
from stanreg.families.categories import codes_of, labels_of
from stanreg.families.nests import Nests
from stanreg.families.pools import Pools
from stanreg.families.probit import LIKELIHOOD
from stanreg.families.probit_choices import PLACE, ProbitChoices
from stanreg.families.rankings import UNRANKED, check_ranks, encoded_ranks
from stanreg.families.support import COUNTS
from stanreg.families.taste_options import TasteOptions
from stanreg.families.values import Values

#: How a response may spell "passed over" and "chosen". Other labels do not say which is which.
_MARKS = (("0", "1"), ("false", "true"), ("no", "yes"))
#: A column, which no formula can name, with the alternative whose nest each row joins.
RESEMBLES = "resembles`"


class Choice(Family):
    """One row for each alternative on offer; the response marks the chosen row of each situation, or ranks them.

    The predictor is the row's utility. It has no intercept, which would cancel.
    """

    name = "choice"
    log_concave: tuple[str, ...] = ("logit",)
    dpars: tuple[Dpar, ...] = (mu("logit", "probit"),)
    support = COUNTS
    template = "families/choice.stan.j2"
    likelihood = "families/choice_likelihood.stan.j2"
    form = Form.CHOICE
    link = "logit"
    prior_link = ""
    intercept = "none"
    unit: str
    levels: Levels
    #: Under the probit link, once the alternatives are known: their errors.
    probit: ProbitChoices | None = None

    def __init__(
        self,
        situation: str | Sequence[str] | None = None,
        alternative: str | None = None,
        link: str | None = None,
        *,
        nests: Mapping[str, Sequence[Any]] | None = None,
        ranked: bool = False,
        best_worst: bool = False,
        signs: Mapping[str, int] | None = None,
        price: str | None = None,
        **links: str,
    ) -> None:
        """Name the columns that lay out the choices.

        Args:
            situation: The column that says which rows were on offer together, or several that do so jointly, as
                in `["id", "task"]`.
            alternative: The column that says what each row is.
            link: "logit", or "probit" for normal errors that are correlated between up to eight alternatives.
            nests: The alternatives of each nest, as in `{"public": ["train", "bus"]}`. Utilities within it are
                divided by `lambda_public`. Other alternatives stand alone. A nest may hold others, as in
                `{"land": ["car", {"public": ["train", "bus"]}]}`.
            ranked: The response is a rank, 1 the best, and is missing for unranked alternatives.
            best_worst: The response is 1 for the best, -1 for the worst and 0 otherwise (MaxDiff). The worst is
                picked from the rest.
            signs: Tastes of known sign, as in `{"cost": -1}`. One that varies by person is log-normal.
            price: The price's column, for a model in willingness-to-pay space: all other coefficients are in money.
        """
        super().__init__(link, **links)
        self.unit_keys = key_columns(situation)
        if not (self.unit_keys and isinstance(alternative, str | None)) or alternative in self.unit_keys:
            raise FamilyError(
                "choice needs the names of two different columns, as in "
                "choice(situation='individual', alternative='mode')."
            )
        choose("ranked", ranked, (True, False))
        choose("best_worst", best_worst, (True, False))
        self.unit, self.alternative, self.nests = key_name(self.unit_keys), alternative, Nests(nests)
        self.ranked = self.gaps_are_data = bool(ranked)
        self.best_worst = bool(best_worst)
        if ranked and best_worst:
            raise FamilyError(
                "The response holds ranks, or the best and the worst. Give ranked or best_worst."
            )
        if self.nests and not alternative:
            raise FamilyError("nests= lists alternatives, so choice() needs their column as alternative=.")
        if self.nests and (ranked or best_worst):
            raise FamilyError(
                "An answer is a series of independent picks only without nests. To let similar alternatives be "
                "judged alike, give them a taste in common, as in (0 + public | person)."
            )
        given = {"alternative": alternative, "nests": self.nests.members, "ranked": self.ranked}
        given["best_worst"] = self.best_worst
        self.options |= {"situation": situation if isinstance(situation, str) else list(self.unit_keys)}
        self.options |= {key: value for key, value in given.items() if value}
        self.tastes = TasteOptions.checked(signs, price)
        self.options |= self.tastes.options
        self.dpars = (Dpar("mu", main=True), *self.nests.dpars)
        self.lambdas = [dpar.name for dpar in self.nests.dpars]
        if self.nests:
            self.log_concave = ()
        if link == "probit":
            self._become_probit()

    def _become_probit(self) -> None:
        if not self.alternative:
            raise FamilyError(
                "The probit learns how alike the alternatives are, so choice() needs their column as alternative=."
            )
        if self.nests:
            raise FamilyError("The probit's correlations already do the work of nests. Leave nests= out.")
        if self.ranked or self.best_worst:
            raise FamilyError(
                "The probit serves single choices. For ranks, or best and worst, use the logit link."
            )
        self.link = "probit"
        self.likelihood = LIKELIHOOD

    @property
    def has_wholes(self) -> bool:
        return self.link == "probit"

    def wholes(self) -> list[Whole]:
        return self.probit.errors.wholes() if self.probit else []

    def learn_columns(self, frame: pd.DataFrame) -> Self:
        if self.link != "probit":
            return self
        learned = copy.copy(self)
        learned.probit = ProbitChoices(column(frame, str(self.alternative)))
        learned.dpars = (self.dpars[0], *learned.probit.errors.dpars)
        return learned

    def has_form(self, form: Form) -> bool:
        return not self.nests and super().has_form(form)

    def columns(self) -> list[str]:
        return [self.unit, *filter(None, [self.alternative])]

    def notes(self) -> dict[str, str]:
        what = f"one {self.alternative or 'row'}"
        if self.ranked:
            what = "a ranking, 1 the best,"
        elif self.best_worst:
            what = f"the best and the worst {self.alternative or 'row'}"
        nests = {"Nests": str(self.nests)} if self.nests else {}
        errors = self.probit.errors.notes() if self.probit else {}
        return {"Choices": f"{what} for each {self.unit}"} | nests | errors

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
        known = {"unit": np.where(codes < 0, np.nan, codes)}
        if self.nests:
            labels = column(frame, RESEMBLES if RESEMBLES in frame else str(self.alternative))
            known["member"] = self.nests.places(labels)
        if self.probit:
            known[PLACE] = self.probit.places(column(frame, str(self.alternative)))
        return known

    def learn(self, response: pd.DataFrame, known: Known) -> Self:
        learned = super().learn(response, known)
        if not (self.ranked or self.best_worst):
            learned.levels = self._marks(response.iloc[:, 0])
        elif self.ranked and len(empty := response.index[np.isnan(self.encode(response, known))]):
            raise DataError(
                f"The {self.unit} of row {listing(empty[:1])} has no rank at all. Drop the situations that have none."
            )
        if self.nests:
            self.nests.check(known["member"], known["unit"], self.unit)
        if "weights" in known:
            self.observation_weights(known["weights"], known)
        return learned

    def _marks(self, values: pd.Series) -> Levels:
        seen = Levels.learn(values)
        spelled = dict(zip((name.casefold() for name in seen.names), seen.labels, strict=True))
        marks = next((marks for marks in _MARKS if set(marks) == set(spelled)), None)
        if marks is None:
            raise DataError(
                f"{values.name!r} takes {listing(seen.labels)}, but must mark one row of each {self.unit} with 1, "
                "True or 'yes', and the others with 0, False or 'no'. Recode it so. For ranks pass ranked=True, "
                "and for 1, 0 and -1 pass best_worst=True."
            )
        return Levels(tuple(spelled[mark] for mark in marks))

    def encode(self, response: pd.DataFrame, known: Known) -> np.ndarray:
        values = response.iloc[:, 0]
        if self.best_worst:
            return MARKS.check(values, "best_worst=True")
        return encoded_ranks(values, known["unit"]) if self.ranked else codes_of(self.levels, values)

    def stand_in(self, frame: pd.DataFrame) -> np.ndarray:
        places = Pools(pd.factorize(frame[self.unit])[0]).positions()
        if self.ranked:
            return places + 1
        return BEST * (places == 0) + WORST * ((places == 1) & self.best_worst)

    def check(self, y: np.ndarray, frame: pd.DataFrame) -> None:
        if self.best_worst:
            check_best_worst(y, frame[self.unit])
            return
        if self.ranked:
            check_ranks(y, frame[self.unit])
            return
        codes, labels = pd.factorize(frame[self.unit])
        chosen = np.bincount(codes[codes >= 0], y[codes >= 0])
        if len(wrong := np.flatnonzero(np.abs(chosen - 1) > 0)):
            raise DataError(
                f"Each situation needs exactly one chosen row, but {self.unit} {listing(labels[wrong[:1]])} has "
                f"{chosen[wrong[0]]:.0f}. Correct or drop the {len(wrong)} such situation(s)."
            )

    def decode(self, sampled: np.ndarray) -> np.ndarray:
        if self.ranked:
            return super().decode(np.where(sampled == UNRANKED, np.nan, sampled))
        return super().decode(sampled) if self.best_worst else labels_of(self.levels, sampled)

    def numeric(self, encoded: np.ndarray) -> np.ndarray:
        return np.where((encoded > 1) | (encoded == WORST), 0.0, encoded)

    def observation_weights(self, weights: np.ndarray, known: Known | Values) -> np.ndarray:
        situations = Pools(known["unit"])
        least, most = (situations.reduce(operation, weights) for operation in (np.minimum, np.maximum))
        if (least < most).any():
            raise DataError(
                f"weights() differs between the rows of one {self.unit}, from {least[least < most][0]:g} to "
                f"{most[least < most][0]:g}. Give all rows of a situation its weight."
            )
        return least

    def pulls(self, y: np.ndarray, known: Known) -> Iterator[Pull]:
        better, worse = picks.Picks(y, known["unit"]).preferences()
        yield Pull(better, {"mu": 1}, against=worse)

    def fragment(self) -> Fragment:
        if self.probit:
            return self.probit.errors.fragment(self)
        return Fragment(self.template, {"family": self}, key=LAYOUT)

    def stan_data(self, known: Known) -> dict[str, np.ndarray]:
        return {"nest": self.nests.of(known["member"]) + 1} if self.nests else {}

    def stan_layout(self, y: np.ndarray, known: Known) -> dict[str, np.ndarray]:
        if self.probit:
            return self.probit.stan_layout(known)
        situations = Pools(known["unit"])
        layout = {
            "S": np.asarray(len(situations)),
            "by_situation": situations.order + 1,
            "first": situations.starts + 1,
            "last": situations.starts + situations.sizes,
        }
        if self.nests:
            layout["parent"] = self.nests.parents + 1
        return layout

    def _utilities(self, p: Values) -> np.ndarray:
        """Rows x draws."""
        return np.broadcast_to(p.linear("mu"), p.shape)

    def _log_chances(self, p: Values) -> np.ndarray:
        """Each row's log probability of being chosen, or of coming first."""
        if self.probit:
            return self.probit.log_chances(self._utilities(p), p)
        if self.nests:
            lambdas = [p[name] for name in self.lambdas]
            return self.nests.log_chances(self._utilities(p), lambdas, p["member"], p["unit"])
        return Pools(p["unit"]).log_shares(self._utilities(p))

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        if self.probit:
            return self.probit.log_likelihood(y[:, 0], self._utilities(p), p)
        if self.nests:
            return self._log_chances(p)[picks.chosen_rows(y[:, 0], p["unit"])]
        return picks.log_likelihood(y[:, 0], self._utilities(p), p["unit"])

    def derivatives(self, y: np.ndarray, p: Values) -> tuple[np.ndarray, np.ndarray] | None:
        """In the utility at each position of a situation."""
        if self.nests or self.probit:
            return None
        return picks.derivatives(y[:, 0], self._utilities(p), p["unit"])

    def mean(self, p: Values) -> np.ndarray:
        if self.nests or self.probit:
            return np.exp(self._log_chances(p))
        return Pools(p["unit"]).shares(self._utilities(p))

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        if self.probit:
            return self.probit.sample(self._utilities(p), p, rng)
        # The largest log probability, after Gumbel noise, is a draw; without nests their whole order is one.
        situations, noisy = Pools(p["unit"]), self._log_chances(p) + rng.gumbel(size=p.shape)
        if self.ranked:
            return situations.ranks(noisy).astype(float)
        best = noisy == situations.reduce(np.maximum, noisy)[situations.of]
        if self.best_worst:
            return with_worst(best, self._utilities(p), situations, rng)
        return best.astype(float)
