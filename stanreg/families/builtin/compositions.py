"""Counts and shares of categories, one column each: `cbind(a, b, c)`."""

from collections import Counter
from collections.abc import Iterator
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from stanreg.core.errors import DataError, listing
from stanreg.core.links import POSITIVE_LINKS, log_sum_exp
from stanreg.design.levels import Levels
from stanreg.families.base import Dpar, Form, Known, Pull, mu
from stanreg.families.builtin.categorical import Softmax
from stanreg.families.categories import check_category_count
from stanreg.families.support import COUNTS, Support, refuse_rows
from stanreg.families.values import Values

PRECISION = Dpar("phi", POSITIVE_LINKS, lower=0, prior="gamma(0.01, 0.01)")
#: How far from one the shares of a row may sum, as after rounding in a file.
SUM_TOLERANCE = 1e-5


def _totals(y: np.ndarray, response: pd.DataFrame) -> pd.Series:
    return pd.Series(y.sum(axis=0), response.index, name=" + ".join(response.columns))


def _dirichlet_draws(log_alpha: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Gamma draws on the log scale, where those of a small shape do not all round to zero."""
    alpha = np.maximum(np.exp(log_alpha), 1e-300)
    logs = np.log(rng.standard_gamma(alpha + 1)) - rng.standard_exponential(alpha.shape) / alpha
    return np.exp(logs - log_sum_exp(logs))


class Composition(Softmax):
    """A softmax whose categories are the columns of the response."""

    vector_valued = True

    def learn(self, response: pd.DataFrame, known: Known) -> Self:
        names = tuple(response.columns)
        if len(names) < 2:
            raise DataError(
                f"{self.name} needs a column for each category, as in cbind(a, b, c), not only {names[0]!r}. "
                "For one label a row, use categorical."
            )
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise DataError(f"cbind() has {listing(repeated)} twice. Give each category one column.")
        check_category_count(len(names), "cbind()", names[0])
        learned = super().learn(response, known)
        learned.learn_reference(Levels(names))
        return learned

    def encode(self, response: pd.DataFrame, known: Known) -> np.ndarray:
        return np.array([self.support.check(one, f"the {self.name} family") for _, one in response.items()])

    def pulls(self, y: np.ndarray, known: Known) -> Iterator[Pull]:
        return self.seen_pulls(y > 0)

    def stan_response(self, y: np.ndarray) -> np.ndarray:
        return super().stan_response(y[self.stan_order])

    def log_concentrations(self, p: Values) -> np.ndarray:
        """The log of each category's share of `phi`, for the families that have one."""
        return self.log_probabilities(p) + p.log("phi")


class Multinomial(Composition):
    """Counts of categories in `trials()`. `refcat` names the reference column."""

    name = "multinomial"
    form = Form.SOFTMAX
    log_concave = ("logit",)
    dpars: tuple[Dpar, ...] = (mu("logit"),)
    support = COUNTS
    template = "families/multinomial.stan.j2"
    additions = frozenset({"weights", "trials"})
    required_additions = frozenset({"trials"})

    def encode(self, response: pd.DataFrame, known: Known) -> np.ndarray:
        y = super().encode(response, known)
        totals = _totals(y, response)
        wrong = np.abs(totals.to_numpy() - known["trials"]) > 0
        refuse_rows(wrong, totals, "the counts must sum to trials()")
        return y

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        ways = special.gammaln(y.sum(axis=0) + 1) - special.gammaln(y + 1).sum(axis=0)
        return ways + np.einsum("kn,kns->ns", y[..., 0], self.log_probabilities(p))

    def mean(self, p: Values) -> np.ndarray:
        return self.shares(p) * p["trials"]

    def chances(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        """The probabilities that a row's trials share."""
        return self.shares(p)

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        counts = rng.multinomial(p["trials"].astype(np.int64), np.moveaxis(self.chances(p, rng), 0, -1))
        return np.moveaxis(counts, -1, 0).astype(float)


class DirichletMultinomial(Multinomial):
    """Counts of categories whose probabilities vary from row to row; the less, the larger `phi` is."""

    name = "dirichlet_multinomial"
    dpars = (mu("logit"), PRECISION)
    template = "families/dirichlet_multinomial.stan.j2"

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        def log_ways(count: np.ndarray, log_alpha: np.ndarray) -> np.ndarray:
            """log(gamma(count + alpha) / (gamma(alpha) count!)), finite where alpha underflows."""
            alpha, some = np.exp(log_alpha), np.maximum(count, 1)
            return (count > 0) * (log_alpha - np.log(some * (some + alpha)) - special.betaln(some, alpha + 1))

        return log_ways(y, self.log_concentrations(p)).sum(axis=0) - log_ways(y.sum(axis=0), p.log("phi"))

    def chances(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        return _dirichlet_draws(self.log_concentrations(p), rng)


class Shares(Composition):
    """Positive shares that sum to one."""

    support = Support("shares above 0 (merge a category that has zeros), up to 1", 0, 1, includes_lower=False)

    def encode(self, response: pd.DataFrame, known: Known) -> np.ndarray:
        y = super().encode(response, known)
        totals = _totals(y, response)
        needed = "the shares must sum to 1 (divide rounded ones by their sum)"
        refuse_rows(np.abs(totals.to_numpy() - 1) > SUM_TOLERANCE, totals, needed)
        return y / totals.to_numpy()


class Dirichlet(Shares):
    """Positive shares that sum to one, with precision `phi`. `refcat` names the reference column."""

    name = "dirichlet"
    dpars = (mu("logit"), PRECISION)
    template = "families/dirichlet.stan.j2"

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        log_alpha = self.log_concentrations(p)
        alpha = np.exp(log_alpha)
        terms = log_alpha - special.gammaln(alpha + 1) + (alpha - 1) * np.log(y)
        return special.gammaln(p["phi"]) + terms.sum(axis=0)

    def mean(self, p: Values) -> np.ndarray:
        return self.shares(p)

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        return _dirichlet_draws(self.log_concentrations(p), rng)
