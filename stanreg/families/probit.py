"""The multinomial probit: the alternative with the highest utility wins, and the errors are jointly normal.

Only differences of utility count, and those only up to a scale. So the errors are those of the differences from the
first alternative, and the first of these has a standard deviation of 1.
"""

from collections.abc import Sequence

import numpy as np

from stanreg.core.errors import LimitError
from stanreg.core.fragment import Fragment
from stanreg.core.parameter import Namer
from stanreg.families.base import Dpar, Family, Whole
from stanreg.families.orthant import ORDER, SWEEPS, log_orthant
from stanreg.families.values import Values

LIKELIHOOD = "families/probit_likelihood.stan.j2"
#: The correlations of the errors' differences.
CORRELATIONS = "errcor"
#: The work grows with the cube of the alternatives, and the data say ever less about each correlation.
MOST_ALTERNATIVES = 8
#: Any alternative leads one that is not on offer by this much, which no error can make up.
UNBEATABLE_LEAD = 1000
#: The default priors keep clear of a singular covariance, to which the likelihood often rises.
_CORRELATION_PRIOR = "lkj(2)"
#: For choices, 95% of standard deviations are within a factor of 2.7 of the first.
CHOICE_SD_PRIOR = "lognormal(0, 0.5)"
#: For categories, the factor is 1.8. Without attributes the data say little of a standard deviation, and a category's
#: coefficients grow with it, so that their flat priors would carry it far up.
CATEGORY_SD_PRIOR = "lognormal(0, 0.3)"
#: The probabilities that are computed together, few enough for their many arrays to stay in the processor's cache.
_BLOCK = 8000


class Probit:
    """The errors of some alternatives. Utilities are alternatives x situations x draws, and -inf if not on offer."""

    def __init__(self, names: Sequence[str], column: str, sd_prior: str) -> None:
        if len(names) > MOST_ALTERNATIVES:
            raise LimitError(
                f"{column!r} has {len(names)} values, and the probit serves at most {MOST_ALTERNATIVES}. Merge some, "
                "or use the logit link, where nests or group-level terms can make alternatives alike."
            )
        self.names = list(names)
        namer = Namer()
        self.dpars = tuple(
            Dpar(
                namer.claim(f"sigma_{''.join(filter(str.isalnum, name))}"),
                ("log",),
                lower=0,
                prior=sd_prior,
                alias=f"sigma{number}",
                uniform=True,
            )
            for number, name in enumerate(self.names[2:], 3)
        )

    def __len__(self) -> int:
        return len(self.names)

    def wholes(self) -> list[Whole]:
        title = "Correlations of the Errors"
        return [Whole(CORRELATIONS, "cholesky_factor_corr", self.names[1:], _CORRELATION_PRIOR, title)]

    def notes(self) -> dict[str, str]:
        first, second = self.names[:2]
        return {
            "Errors": f"normal, as differences from {first}; that of {second} has a standard deviation of 1"
        }

    def fragment(self, family: Family) -> Fragment:
        constants = {"sweeps": SWEEPS, "order": ORDER, "unbeatable_lead": UNBEATABLE_LEAD}
        return Fragment("families/probit.stan.j2", {"family": family, "errors": self, **constants})

    def covariance(self, p: Values) -> np.ndarray:
        """Alternatives x alternatives x draws. The first alternative's error is zero."""
        count = len(self)
        draws = p.shape[1]
        sds = np.ones((count, draws))
        sds[0] = 0
        for k, dpar in enumerate(self.dpars, 2):
            sds[k] = p[dpar.name]
        correlations = np.repeat(np.eye(count)[..., None], draws, axis=2)
        if count > 2:
            later, earlier = np.tril_indices(count - 1, -1)
            correlations[1 + later, 1 + earlier] = p[CORRELATIONS][:, 0]
            correlations[1 + earlier, 1 + later] = p[CORRELATIONS][:, 0]
        return correlations * sds * sds[:, None]

    def _log_chance_of(self, winner: int, utilities: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """Situations x draws: the log probability that one alternative, which all offer, leads every other."""
        others = np.delete(np.arange(len(self)), winner)
        with_winner = covariance[winner, others]
        of_leads = covariance[np.ix_(others, others)] - with_winner - with_winner[:, None]
        of_leads += covariance[winner, winner]
        _, count, draws = utilities.shape
        result = np.empty((count, draws))
        step = max(1, _BLOCK // draws)
        for start in range(0, count, step):
            block = utilities[:, start : start + step]
            leads = np.where(block[others] == -np.inf, UNBEATABLE_LEAD, block[winner] - block[others])
            result[start : start + step] = log_orthant(leads, of_leads[:, :, None])
        return result

    def log_chances(self, chosen: np.ndarray, utilities: np.ndarray, p: Values) -> np.ndarray:
        """Situations x draws: the log probability of the alternative at each situation's position `chosen`."""
        covariance = self.covariance(p)
        result = np.empty(utilities.shape[1:])
        for winner in np.unique(chosen).astype(int):
            own = chosen == winner
            result[own] = self._log_chance_of(winner, utilities[:, own], covariance)
        return result

    def log_shares(self, utilities: np.ndarray, p: Values) -> np.ndarray:
        """The log probability of every alternative. They are scaled to sum to one, which they nearly do."""
        covariance = self.covariance(p)
        result = np.full(utilities.shape, -np.inf)
        for winner in range(len(self)):
            offered = utilities[winner, :, 0] != -np.inf
            result[winner, offered] = self._log_chance_of(winner, utilities[:, offered], covariance)
        return result - np.log(np.exp(result).sum(axis=0))

    def winners(self, utilities: np.ndarray, p: Values, rng: np.random.Generator) -> np.ndarray:
        """Situations x draws: the position of a random choice."""
        roots = np.linalg.cholesky(np.moveaxis(self.covariance(p)[1:, 1:], -1, 0))
        noisy = utilities.copy()
        noisy[1:] += np.einsum("dij,jnd->ind", roots, rng.standard_normal(noisy[1:].shape))
        return noisy.argmax(axis=0)
