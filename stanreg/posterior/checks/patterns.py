"""Checks for patterns along predictors and among groups, in the residuals and in their sizes."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy import sparse

from stanreg.posterior.checks.base import BAND, Check, Panel, binned
from stanreg.posterior.checks.batches import Batch
from stanreg.posterior.checks.observations import Column, Observations
from stanreg.posterior.checks.significance import chi_square_score

#: The degrees of the polynomials, in a number's ranks, that the residuals' mean and spread are tested against.
_TREND_DEGREE = 4
_SPREAD_DEGREE = 2
#: The most dimensions whose posterior covariance the draws estimate well.
MAX_DIMENSIONS = 12
#: Interactions and varying slopes are sought among this many predictors, the first in the formula.
_MAX_CROSSED = 12
#: A column is taken to be zero where less than this is left of it, for each observation.
_NEGLIGIBLE = 1e-7


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the columns' span. They are of a size near 1, or else rounding errors."""
    basis, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return basis[:, lengths > _NEGLIGIBLE * np.sqrt(len(columns))]


def _polynomials(column: Column, degree: int) -> np.ndarray:
    """Polynomials in a number's ranks, or a factor's indicators."""
    if not column.is_number:
        return column.contrasts()
    return np.polynomial.legendre.legvander(column.ranks(), degree)[:, 1:]


class Trend(Check):
    """The residuals' regression on some columns."""

    def __init__(self, name: str, column: Column, basis: np.ndarray, words: str) -> None:
        self.name = name
        self.column = column
        self.basis = basis
        self.words = words

    def scores(self, batch: Batch) -> np.ndarray:
        return self.basis.T @ batch.scaled

    def finding(self, mean_scores: np.ndarray) -> str:
        return self.words

    def panel(self, batch: Batch, outcome: int) -> Panel:
        return binned(self.column, batch.normal[outcome], "Mean residual")


class Spread(Trend):
    """The regression of the residuals' sizes on some columns, as in Levene's test."""

    def scores(self, batch: Batch) -> np.ndarray:
        return self.basis.T @ batch.sizes

    def panel(self, batch: Batch, outcome: int) -> Panel:
        return binned(self.column, np.abs(batch.normal[outcome]), "Mean absolute residual")


class Interaction(Check):
    """The residuals' regression on the products of two predictors."""

    name = "interactions"

    def __init__(self, observations: Observations, first: Column, second: Column) -> None:
        self.observations = observations
        self.pair = (first, second)
        self.contrasts = (first.contrasts(), second.contrasts())
        products = self._products()
        main_effects = _orthonormal(observations.centred(np.hstack(self.contrasts)))
        beyond = _orthonormal(products - main_effects @ (main_effects.T @ products))
        #: The basis as a combination of the main effects and products. Every pair's own would fill the memory.
        self.combination = np.linalg.lstsq(self._design(), beyond, rcond=_NEGLIGIBLE)[0]

    def _products(self) -> np.ndarray:
        first, second = self.contrasts
        return self.observations.centred((first[:, :, None] * second[:, None]).reshape(len(first), -1))

    def _design(self) -> np.ndarray:
        return np.hstack([self.observations.centred(np.hstack(self.contrasts)), self._products()])

    def scores(self, batch: Batch) -> np.ndarray:
        return (self._design() @ self.combination).T @ batch.scaled

    def finding(self, mean_scores: np.ndarray) -> str:
        return f"{self.pair[0].name} and {self.pair[1].name} interact"

    def panel(self, batch: Batch, outcome: int) -> Panel:
        first, second = map(_halved, self.pair)
        labels = [f"{row}/{column}" for row in first.labels or () for column in second.labels or ()]
        codes = first.values * (np.nanmax(second.values) + 1) + second.values
        cells = Column(f"{first.name}/{second.name}", codes, labels)
        return binned(cells, batch.normal[outcome], "Mean residual")


def _halved(column: Column) -> Column:
    """A number as a factor of its lower and upper half; a factor as it is."""
    if not column.is_number:
        return column
    return Column(column.name, (column.ranks() > 0).astype(float), ["low", "high"])


class AmongGroups(Check):
    """The sum of squares of each group's own score, for its mean or for its slope along `weights`.

    The scores are not standardised by group, which would bias them where a group's rows end at an event.
    """

    one_sided = True

    def __init__(
        self, name: str, groups: Column, weights: np.ndarray, words: str, y_label: str, sizes: bool = False
    ) -> None:
        self.name = name
        self.groups = groups
        self.words = words
        self.y_label = y_label
        #: It is about the residuals' sizes.
        self.sizes = sizes
        rows = np.flatnonzero(np.isfinite(groups.values) & (np.abs(weights) > _NEGLIGIBLE))
        codes = np.unique(groups.values[rows], return_inverse=True)[1]
        #: The variance of each group's score.
        self.variances = np.bincount(codes, weights[rows] ** 2)
        self.basis = sparse.csr_array(
            (weights[rows], (codes, rows)), shape=(len(self.variances), len(weights))
        )

    def _values(self, batch: Batch) -> np.ndarray:
        return batch.sizes if self.sizes else batch.scaled

    def scores(self, batch: Batch) -> np.ndarray:
        squares = np.array([np.square(self.basis @ values).sum(axis=0) for values in self._values(batch)])
        # Satterthwaite's approximation. Sizes are centred, which costs a degree of freedom.
        scale = np.square(self.variances).sum() / self.variances.sum()
        df = max(self.variances.sum() / scale - self.sizes, 1)
        return chi_square_score(squares / scale, df)[:, None]

    def finding(self, mean_scores: np.ndarray) -> str:
        return self.words

    def panel(self, batch: Batch, outcome: int) -> Panel:
        values = self._values(batch)[outcome].mean(axis=1)
        scores = np.sort(self.basis @ values / np.sqrt(self.variances)) / values.std()
        margin = np.full(len(scores), BAND)
        x_label = f"Levels of {self.groups.name}, in order"
        return Panel(np.arange(1.0, len(scores) + 1), scores, -margin, margin, x_label, self.y_label)


def _trends(observations: Observations, column: Column) -> Iterator[Check]:
    name = f"trend in {column.name}"
    words = f"the effect of {column.name} has another shape"
    polynomials = _polynomials(column, _TREND_DEGREE)
    basis = _orthonormal(observations.centred(polynomials))
    if basis.size:
        yield Trend(name, column, basis, words)
        return
    # What all rows of a choice situation share can act only through the alternatives.
    offers = observations.offers()
    for code, label in enumerate((offers.labels or [])[:MAX_DIMENSIONS]):
        offered = offers.values == code
        centred = polynomials - polynomials[offered].mean(axis=0)
        basis = _orthonormal(observations.centred(centred * offered[:, None]))
        if basis.size:
            shown = replace(column, values=np.where(offered, column.values, np.nan))
            yield Trend(name, shown, basis, f"{words} (alternative {label})")


def _spread(observations: Observations, column: Column) -> Iterator[Check]:
    name = f"spread by {column.name}"
    words = f"the spread varies with {column.name}"
    if column.is_number or column.distinct <= MAX_DIMENSIONS + 1:
        basis = _orthonormal(observations.centred(_polynomials(column, _SPREAD_DEGREE)))
        yield Spread(name, column, basis, words)
    elif column.distinct <= len(observations) / 2:
        yield AmongGroups(name, column, np.ones(len(observations)), words, "Spread, as a z-score", sizes=True)


def _means(observations: Observations, groups: Column) -> Iterator[Check]:
    """Whether the groups differ, as they do where a group-level intercept is missing."""
    name = f"means by {groups.name}"
    words = f"the levels of {groups.name} differ"
    weights = [np.ones(len(observations))]
    if observations.situations is not None:
        offers = observations.offers()
        indicators = offers.values[:, None] == np.arange(min(offers.distinct, MAX_DIMENSIONS))
        weights = list(observations.centred(indicators.astype(float)).T)
    for weight in weights:
        if weight.any():
            yield AmongGroups(name, groups, weight, words, "Mean residual, as a z-score")


def _slopes(observations: Observations, groups: Column, column: Column) -> Iterator[Check]:
    """Whether a predictor's effect differs among the groups."""
    # Centring within groups would make a row's value depend on the outcomes, where a group's rows end at an event.
    for contrast in observations.centred(column.contrasts()).T:
        pairs = np.unique(
            np.column_stack([groups.values, contrast.round(9)])[np.isfinite(groups.values)], axis=0
        )
        if len(pairs) >= 1.5 * groups.distinct:
            words = f"the effect of {column.name} varies by {groups.name}"
            y_label = f"Slope of {column.name}, as a z-score"
            yield AmongGroups(f"slopes by {groups.name}", groups, contrast, words, y_label)


def pattern_checks(observations: Observations) -> Iterator[Check]:
    """Those that apply to the response's predictors and groupings."""
    predictors = observations.predictors
    groupings = {column.name: column for column in observations.groupings}
    if observations.group:
        groupings[observations.group.name] = observations.group
        yield from _means(observations, observations.group)
    for column in predictors:
        if column.is_number:
            yield from _trends(observations, column)
    crossed = [column for column in predictors if column.is_number or column.distinct <= MAX_DIMENSIONS + 1]
    crossed = crossed[:_MAX_CROSSED]
    for first, second in combinations(crossed, 2):
        if first.contrasts().shape[1] * second.contrasts().shape[1] <= MAX_DIMENSIONS:
            interaction = Interaction(observations, first, second)
            if interaction.combination.size:
                yield interaction
    if not observations.is_binary:
        for column in (groupings | {column.name: column for column in predictors}).values():
            yield from _spread(observations, column)
    for groups in groupings.values():
        for column in crossed:
            yield from _slopes(observations, groups, column)
