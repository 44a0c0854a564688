"""Any logit answer as a series of picks, each from the alternatives that are left. A single choice is one pick."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from stanreg.families.best_worst import WORST
from stanreg.families.pools import Pools


@dataclass(frozen=True)
class Round:
    """One pick in each situation whose answer goes that far."""

    #: Masks of the rows that are picked, and of those that are still on offer in the same situations.
    picked: np.ndarray
    offered: np.ndarray
    #: What multiplies the utilities: -1 where the worst is picked, and otherwise 1.
    sign: int


def rounds(y: np.ndarray, situations: Pools) -> Iterator[Round]:
    """The picks of the first rank, of the second, and so on; and last those of the worst."""
    left = np.ones(len(y), bool)
    for mark in [*np.unique(y[y > 0]), *np.unique(y[y == WORST])]:
        picked = y == mark
        ongoing = situations.reduce(np.logical_or, picked)[situations.of]
        yield Round(picked, left & ongoing, int(np.sign(mark)))
        left = left & ~picked


class Picks:
    """All picks, round by round, and within a round in the order of the situations."""

    def __init__(self, y: np.ndarray, units: np.ndarray) -> None:
        situations = Pools(units)
        rows = []
        signs = []
        offered_rows = []
        offered_picks = []
        count = 0
        for step in rounds(y, situations):
            picked = situations.order[step.picked[situations.order]]
            offered = situations.order[step.offered[situations.order]]
            rows.append(picked)
            signs.append(np.full(len(picked), step.sign))
            offered_rows.append(offered)
            offered_picks.append(count + np.searchsorted(situations.of[picked], situations.of[offered]))
            count += len(picked)
        #: For each pick: the row picked, and the sign of its round.
        self.row = np.concatenate(rows)
        self.sign = np.concatenate(signs)
        #: For each row on offer at each pick: the row, and the pick's number.
        self.offered_row = np.concatenate(offered_rows)
        self.offered_at = np.concatenate(offered_picks)

    def passed_over(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row that was on offer at a pick and not picked: the pick's number, and the row."""
        passed = self.offered_row != self.row[self.offered_at]
        return self.offered_at[passed], self.offered_row[passed]

    def preferences(self) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of rows that the answers put in order: the better ones, and the worse ones."""
        pick, passed = self.passed_over()
        is_best = self.sign[pick] > 0
        return np.where(is_best, self.row[pick], passed), np.where(is_best, passed, self.row[pick])


def chosen_rows(y: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The row that comes first in each situation, in the order of the situations."""
    rows = np.flatnonzero(y == 1)
    return rows[np.argsort(units.ravel()[rows])]


def log_likelihood(y: np.ndarray, utilities: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Situations x draws: the log probability of all picks, from utilities as rows x draws."""
    situations = Pools(units)
    total = np.zeros((len(situations), utilities.shape[1]))
    for step in rounds(y, situations):
        offered = np.flatnonzero(step.offered)
        picked = step.picked[offered]
        log_chances = Pools(units[offered]).log_shares(step.sign * utilities[offered])
        total[situations.of[offered[picked]]] += log_chances[picked]
    return total


def derivatives(y: np.ndarray, utilities: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and negative Hessian of `log_likelihood`, in the utility at each position of a situation."""
    situations = Pools(units)
    width = situations.sizes.max()
    places = (situations.positions(), situations.of)

    def by_position(values: np.ndarray) -> np.ndarray:
        table = np.zeros((width, len(situations), values.shape[1]), values.dtype)
        table[places] = values
        return table

    utilities = by_position(utilities)
    gradient = np.zeros(utilities.shape)
    information = np.zeros((width, *utilities.shape))
    for step in rounds(y, situations):
        offered = by_position(step.offered[:, None])
        ongoing = offered.any(axis=0)
        left = np.where(offered | ~ongoing, step.sign * utilities, -np.inf)
        shares = special.softmax(left, axis=0) * ongoing
        gradient += step.sign * (by_position(step.picked[:, None]) - shares)
        information += shares[:, None] * (np.eye(width)[..., None, None] - shares)
    return gradient, information
