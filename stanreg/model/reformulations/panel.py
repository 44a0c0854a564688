"""One grouping factor's data in wide form, so that each effect meets its rows without being copied to them.

Looking up each row's effects takes most of a mixed logit's gradient. In wide form, as in a panel study, a level has one
record, which holds its observations as occasions 1, 2, 3 and so on. A level with more observations than there are
occasions takes several records, and places left over stay empty. Stan looks up the effects once for each record, and
then takes one occasion of all records at a time.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.families.base import Form
from stanreg.families.picks import Picks
from stanreg.model.checked import CheckedModel
from stanreg.model.reformulations.base import Reformulation, form_among, only_terms, row_weights
from stanreg.model.reformulations.least_squares import offsets, stan_design
from stanreg.model.reformulations.row_groups import RowGroups, covariate_patterns
from stanreg.model.reformulations.tallies import ADDITIONS, padded_to_even
from stanreg.terms.group import Group
from stanreg.terms.offset import Offset
from stanreg.terms.population import Population
from stanreg.terms.scope import Build

#: The likelihoods that have a wide form, with the additions that each allows.
_ADDITIONS = {
    Form.POISSON: ADDITIONS[Form.POISSON],
    Form.SOFTMAX: ADDITIONS[Form.SOFTMAX],
    Form.CHOICE: ("weights",),
}
#: Every pick has room for as many alternatives as the largest. Past this many places for each that is filled, the
#: empty ones cost more than the wide form saves.
MOST_PADDING = 2.5
#: The search for the cheapest number of occasions stops here, where looking up effects is a small part of the cost.
MOST_OCCASIONS = 64

# Rough times of the parts of a gradient, in units of one effect's product with one value. They affect speed alone.
#: Starting the vector operations of one occasion and alternative.
_START_COST = 1000
#: The exponential and the logarithm of one place.
_DENSITY_COST = 4
#: One population-level column in one place. These make one matrix product, which is quicker.
_COLUMN_COST = 0.5
#: Looking up one effect of one record.
_LOOKUP_COST = 6

#: Two columns are the same if they differ by this share of their size: some thousands of rounding errors.
_SAME_COLUMN = 1e-12
#: Undoing a shift of this many times a column's size loses three digits. A column shifted further stays separate.
_LARGEST_SHIFT = 1e3


@dataclass(frozen=True)
class Observations:
    """The independent factors of the likelihood, each with one or more linear predictors `eta`.

    An observation is a covariate pattern, which has one `eta`, or a pick, which has one for each alternative that was
    passed over: its utility less that of the one picked, or the reverse if the worst is picked. For counts it adds
    `count * eta - total * exp(eta)` to the log likelihood, and otherwise
    `count * eta - total * log(1 + sum(exp(eta)))`.
    """

    #: For each observation: the first row of its pattern, or the row picked.
    row: np.ndarray
    #: For each observation: the weighted sum of its responses, which is zero for a pick.
    counts: np.ndarray
    #: For each observation: the weighted sum of its trials or exposures.
    totals: np.ndarray
    #: For each `eta`: its observation, and the row of the data that it comes from.
    observation_of_eta: np.ndarray
    row_of_eta: np.ndarray
    #: For each `eta`: -1 if the worst is picked, and otherwise 1.
    sign_of_eta: np.ndarray

    @property
    def row_picked(self) -> np.ndarray:
        """For each `eta`: the `row` of its observation."""
        return self.row[self.observation_of_eta]


def _observed_picks(model: CheckedModel) -> Observations:
    """The observations of a choice model."""
    response = model.responses[0]
    frame = model.rows.frame
    picks = Picks(response.encoded(frame), response.known(frame)["unit"])
    pick_of_passed, row_of_passed = picks.passed_over()
    return Observations(
        row=picks.row,
        counts=np.zeros(len(picks.row)),
        totals=row_weights(model)[picks.row],
        observation_of_eta=pick_of_passed,
        row_of_eta=row_of_passed,
        sign_of_eta=picks.sign[pick_of_passed],
    )


def _observed_patterns(model: CheckedModel) -> Observations:
    """The observations of a binary, binomial or Poisson model."""
    response = model.responses[0]
    known = response.known(model.rows.frame)
    exposure = known.get("trials", known.get("rate", 1))
    weights = row_weights(model)
    patterns = covariate_patterns(model)
    return Observations(
        row=patterns.first,
        counts=patterns.sums(weights * response.encoded(model.rows.frame)),
        totals=patterns.sums(weights * exposure),
        observation_of_eta=np.arange(len(patterns)),
        row_of_eta=patterns.first,
        sign_of_eta=np.ones(len(patterns)),
    )


def _ceiling_ratio(numerator: np.ndarray, denominator: np.ndarray | int) -> np.ndarray:
    return np.ceil(numerator / denominator).astype(int)


def _cheapest_occasions(sizes: np.ndarray, alternatives: int, effects: int, columns: int) -> int:
    """The number of occasions at which a gradient costs least, for levels with these numbers of observations.

    Few occasions make many records, whose effects must be looked up. Many occasions leave many places empty.
    """
    occasions = np.arange(1, MOST_OCCASIONS + 1)
    distinct_sizes, frequencies = np.unique(sizes, return_counts=True)
    records = _ceiling_ratio(distinct_sizes, occasions[:, None]) @ frequencies
    place_cost = _DENSITY_COST + effects + _COLUMN_COST * columns
    likelihood_cost = occasions * alternatives * (_START_COST + records * place_cost)
    lookup_cost = _LOOKUP_COST * records * effects
    return int(occasions[np.argmin(likelihood_cost + lookup_cost)])


class WideTable:
    """Where each `eta` stands in a table of occasions x alternatives x records."""

    def __init__(self, observation_of_eta: np.ndarray, level: np.ndarray, effects: int, columns: int) -> None:
        """`level` is that of each observation. `effects` and `columns` are the widths of the two designs."""
        alternative = RowGroups(observation_of_eta).positions()
        alternative_count = alternative.max() + 1
        levels = RowGroups(level)
        occasion_count = _cheapest_occasions(levels.sizes, alternative_count, effects, columns)

        record_counts = _ceiling_ratio(levels.sizes, occasion_count)
        first_record = np.cumsum(record_counts) - record_counts
        record_within_level, occasion = np.divmod(levels.positions(), occasion_count)
        record = first_record[levels.of] + record_within_level

        self.level_of_record = padded_to_even(np.repeat(level[levels.first], record_counts))
        self.shape = (occasion.max() + 1, alternative_count, len(self.level_of_record))
        self._places = (occasion[observation_of_eta], alternative, record[observation_of_eta])

    def spread(self, values: np.ndarray, empty: np.ndarray | float = 0.0) -> np.ndarray:
        """Occasions x alternatives x records [x columns], from one value [or row of values] for each `eta`."""
        table = np.full((*self.shape, *values.shape[1:]), empty)
        table[self._places] = values
        return table


def _in_terms_of(Z: np.ndarray, column: np.ndarray, intercept: int | None) -> np.ndarray | None:
    """The vector `w` with `Z @ w = column`, if the column is zero or one of those of `Z`; otherwise None.

    Centring has taken a mean from the column, which is given back through the column `intercept` of `Z`, if any.
    """
    weights = np.zeros(Z.shape[1])
    size = np.abs(column).max()
    if size == 0:
        return weights
    for place, candidate in enumerate(Z.T):
        shift = 0.0 if intercept is None else candidate[0] - column[0]
        mismatch = np.abs(candidate - shift - column).max()
        if abs(shift) <= _LARGEST_SHIFT * size and mismatch <= _SAME_COLUMN * size:
            weights[place] = 1
            if intercept is not None:
                weights[intercept] -= shift
            return weights
    return None


def _without_shared_columns(Z: np.ndarray, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns `rest` of `X` that `Z` lacks, and the matrix with `X = [Z rest] @ loadings`.

    A coefficient that also varies can then be added to its effects, and its column is multiplied only once.
    """
    intercept = next((place for place, column in enumerate(Z.T) if (column == 1).all()), None)
    on_Z = np.zeros((Z.shape[1], X.shape[1]))
    unshared = []
    for place, column in enumerate(X.T):
        weights = _in_terms_of(Z, column, intercept)
        if weights is None:
            unshared.append(place)
        else:
            on_Z[:, place] = weights
    on_rest = np.eye(X.shape[1])[unshared]
    return X[:, unshared], np.vstack([on_Z, on_rest])


class Panel(Reformulation):
    id = "panel_rows"
    label = "each level's rows side by side, with a vectorised likelihood"
    unthreaded = True
    compiled_only = True

    @cached_property
    def form(self) -> Form | None:
        return form_among(self.model, _ADDITIONS)

    @cached_property
    def term(self) -> Group:
        """The only group-level term."""
        return self.model.terms_of(Group)[0]

    @cached_property
    def level_of_row(self) -> np.ndarray:
        return self.term.grouping.codes(self.model.rows.frame)[0]

    @cached_property
    def observations(self) -> Observations:
        if self.form is Form.CHOICE:
            return _observed_picks(self.model)
        return _observed_patterns(self.model)

    def applies(self) -> bool:
        model = self.model
        has_structure = (
            self.form is not None
            and list(self.response.predictors) == ["mu"]
            and only_terms(model, Population, Offset, Group)
            and len(model.terms_of(Group)) == 1
            and self.term.ordinary
            and len(self.term.grouping.members) == 1
            and not model.has_joint_prior
        )
        if not has_structure or not len(self.observations.row_of_eta):
            return False
        # All alternatives of a pick must have the same effects.
        level = self.level_of_row
        return np.array_equal(level[self.observations.row_of_eta], level[self.observations.row_picked])

    def pays(self) -> bool:
        observation_of_eta = self.observations.observation_of_eta
        most_alternatives = np.bincount(observation_of_eta).max()
        places = len(self.observations.row) * most_alternatives
        return places <= MOST_PADDING * len(observation_of_eta)

    def work(self, textbook: float) -> float:
        return textbook * len(self.observations.row_of_eta) / len(self.model.rows)

    def _for_each_eta(self, design: np.ndarray) -> np.ndarray:
        """The design of the linear predictors `eta`, from that of the data's rows."""
        selected = design[self.observations.row_of_eta]
        if self.form is Form.CHOICE:
            return self.observations.sign_of_eta[:, None] * (selected - design[self.observations.row_picked])
        return selected

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        rows = self.model.rows
        predictor = self.response.predictors["mu"]
        population = predictor.population
        block = self.term.block

        # The offset is a column like the others, whose coefficient is 1.
        fixed_design = np.column_stack([offsets(predictor, rows), stan_design(predictor, rows)])
        Z = self._for_each_eta(rows.matrix(self.term.design))
        X, loadings = _without_shared_columns(Z, self._for_each_eta(fixed_design))
        intercept_only = block.single and self.form is not Form.CHOICE and bool((Z == 1).all())

        data = self._wide_data(Z, X, intercept_only)
        data["loadings_offset"] = loadings[:, 0]
        loadings = loadings[:, 1:]
        if population.intercept:
            data["loadings_Intercept"] = loadings[:, 0]
            loadings = loadings[:, 1:]
        elif population.has_optional_intercept(build):
            data["loadings_Intercept"] = np.zeros(len(loadings))
        if population.has_slopes(build):
            data["loadings_b"] = loadings

        context = {
            "i": block.id,
            "single": block.single,
            "poisson": self.form is Form.POISSON,
            "has_Z": not intercept_only,
        }
        parts = {"coefficients": population.coefficients(build), "block": block.fragment(build)}
        fragment = Fragment("reformulations/panel.stan.j2", context, data, parts=parts)
        return tree.substitute(self.response.key, fragment)

    def _wide_data(self, Z: np.ndarray, X: np.ndarray, intercept_only: bool) -> dict[str, Any]:
        """The designs and the response in wide form, under the names that the template declares and explains."""
        observations = self.observations
        effect_count = Z.shape[1]
        column_count = X.shape[1]
        level = self.level_of_row[observations.row]
        table = WideTable(observations.observation_of_eta, level, effect_count, column_count)
        occasions, alternatives, records = table.shape
        counts = observations.counts[observations.observation_of_eta]
        totals = observations.totals[observations.observation_of_eta]

        weighted_Z = Z * counts[:, None]
        if self.term.block.single:
            Z = Z[:, 0]
            weighted_Z = weighted_Z[:, 0]
        wide_Z = table.spread(Z)
        # Without Z, an empty place still has its record's intercept, which alone may be too large for exp().
        # Any real row of X brings it back to a moderate value.
        wide_X = table.spread(X, empty=X[0] if intercept_only else 0.0)
        place_count = occasions * alternatives * records if column_count else 0

        # Stan's vector of coefficients begins with those that it adds to the effects, which do not multiply X.
        before_X = (effect_count, 0)
        data: dict[str, Any] = {
            "occasions": occasions,
            "alternatives": alternatives,
            "records": records,
            "record_level": table.level_of_record + 1,
            "totals": table.spread(totals)[:, 0],
            "P": column_count,
            "X": wide_X.reshape(place_count, column_count),
            "counts_Z": table.spread(weighted_Z).sum(axis=(0, 1)),
            "counts_X": np.pad(counts @ X, before_X),
        }
        if not intercept_only:
            data["Z"] = wide_Z
        if self.form is not Form.POISSON:
            data["present"] = table.spread(np.ones(len(Z)))
            data["bound_X"] = np.pad(np.abs(X).max(axis=0), before_X)
            # The square of a sum of M terms is at most M times the sum of their squares.
            largest_squares = np.ones(records) if intercept_only else np.square(wide_Z).max(axis=(0, 1))
            data["bound_Z"] = effect_count * largest_squares
        return data
