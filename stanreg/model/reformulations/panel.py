"""One grouping factor's rows in wide form, so that each effect meets its rows without being copied to them.

Looking up each row's effects takes most of a mixed logit's gradient. Here a level's cases fill a lane, or several
if they are many, and the likelihood takes one slot of all lanes at a time.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.families.base import Form
from stanreg.families.pools import Pools
from stanreg.families.rankings import picks
from stanreg.model.checked import CheckedModel
from stanreg.model.reformulations.base import Reformulation, form_among, only_terms
from stanreg.model.reformulations.linear import offsets, stan_design
from stanreg.model.reformulations.tallies import ADDITIONS, tally_numbers
from stanreg.terms.group import Group
from stanreg.terms.offset import Offset
from stanreg.terms.population import Population
from stanreg.terms.scope import Build

_ADDITIONS = {form: ADDITIONS[form] for form in (Form.POISSON, Form.SOFTMAX)} | {Form.CHOICE: ("weights",)}
MOST_SLOTS = 64
#: Every pick has room for the rivals of the widest. Past this many places for each rival, that is too wasteful.
MOST_PADDING = 2.5
#: The time to start a slot and to look up a lane's effect, in that of one effect's product with one case.
_SLOT_COST, _LANE_COST = 1000, 6


class Cases(NamedTuple):
    """A case adds `count * eta - total * f(sum(exp(eta)))`, where f is the identity for counts, and else `log1p`.

    It is a tally of rows with one `eta`, or a pick with one for each rival: its utility less that of the row picked.
    """

    #: A row of each case, which for a pick is the one picked.
    row: np.ndarray
    counts: np.ndarray
    totals: np.ndarray
    #: The case and the row of each `eta`.
    owner: np.ndarray
    member: np.ndarray


def _cases(model: CheckedModel) -> Cases:
    response, frame = model.responses[0], model.rows.frame
    y, known = response.encoded(frame), response.known(frame)
    weights = known.get("weights", np.ones(len(frame)))
    if form_among(model, _ADDITIONS) is Form.CHOICE:
        picked, offer, rows = picks(y, known["unit"])
        rival = rows != picked[offer]
        return Cases(picked, np.zeros(len(picked)), weights[picked], offer[rival], rows[rival])
    numbers, exposure = tally_numbers(model), known.get("trials", known.get("rate", 1))
    own, first = np.unique(numbers, return_index=True)
    return Cases(
        first, np.bincount(numbers, weights * y), np.bincount(numbers, weights * exposure), own, first
    )


def _layout(levels: np.ndarray, rivals: int, effects: int, columns: int) -> tuple[np.ndarray, ...]:
    """Each case's slot and lane, and each lane's level, for the number of slots that costs least."""
    sizes, slots = np.bincount(levels), np.arange(1, MOST_SLOTS + 1)
    distinct, repeats = np.unique(sizes, return_counts=True)
    lanes = -(-distinct // slots[:, None]) @ repeats
    costs = slots * rivals * (_SLOT_COST + lanes * (4 + effects + columns / 2)) + _LANE_COST * lanes * effects
    count = slots[costs.argmin()]
    own, place = -(-sizes // count), Pools(levels).positions()
    level = np.repeat(np.arange(len(sizes)), own)
    # An even number, for the reason that `Tallies` has one.
    return place % count, (np.cumsum(own) - own)[levels] + place // count, np.pad(level, (0, len(level) % 2))


def _shared(Z: np.ndarray, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`X` as `[Z own] @ mix`, where `own` has the columns of `X` that are not already among those of `Z`."""
    mix, own = np.zeros((Z.shape[1] + X.shape[1], X.shape[1])), list[int]()
    constant = np.flatnonzero((Z == 1).all(axis=0))[:1]
    for k, column in enumerate(X.T):
        size = np.abs(column).max()
        for m, other in enumerate(Z.T):
            # Centring has taken a mean from the column, which an intercept among the effects can take up.
            shift = (other[0] - column[0]) * len(constant)
            if abs(shift) <= 1e3 * size and np.abs(other - shift - column).max() <= 1e-12 * size:
                mix[m, k] = 1
                mix[constant, k] -= shift
                break
        else:
            mix[Z.shape[1] + len(own), k] = 1
            own.append(k)
    return X[:, own], mix[: Z.shape[1] + len(own)]


class Panel(Reformulation):
    id = "panel_rows"
    label = "each level's rows side by side, with a vectorised likelihood"
    unthreaded = compiled_only = True

    @cached_property
    def cases(self) -> Cases:
        return _cases(self.model)

    def applies(self) -> bool:
        model = self.model
        groups, response = model.terms_of(Group), model.responses[0]
        if not (
            form_among(model, _ADDITIONS)
            and list(response.predictors) == ["mu"]
            and only_terms(model, Population, Offset, Group)
            and len(groups) == 1
            and groups[0].ordinary
            and len(groups[0].grouping.members) == 1
            and not model.has_joint_prior
        ):
            return False
        cases, levels = self.cases, groups[0].grouping.codes(model.rows.frame)[0]
        return cases.owner.size > 0 and np.array_equal(levels[cases.member], levels[cases.row[cases.owner]])

    def pays(self) -> bool:
        cases = self.cases
        return len(cases.row) * np.bincount(cases.owner).max() <= MOST_PADDING * len(cases.owner)

    def work(self, textbook: float) -> float:
        return textbook * len(self.cases.owner) / len(self.model.rows)

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        response, (group,), rows, cases = (
            self.model.responses[0],
            self.model.terms_of(Group),
            self.model.rows,
            self.cases,
        )
        predictor, form = response.predictors["mu"], form_among(self.model, _ADDITIONS)
        rival = Pools(cases.owner).positions()
        Z, X = (
            rows.matrix(group.design),
            np.column_stack([offsets(predictor, rows), stan_design(predictor, rows)]),
        )
        Z, X = (one[cases.member] - (form is Form.CHOICE) * one[cases.row[cases.owner]] for one in (Z, X))
        used = X.any(axis=0)
        own, mix = _shared(Z, X[:, used])
        mix = mix @ np.eye(len(used))[used]
        levels = group.grouping.codes(rows.frame)[0][cases.row]
        slot, lane, level = _layout(levels, rival.max() + 1, Z.shape[1], own.shape[1])
        shape = slot.max() + 1, rival.max() + 1, len(level)

        def wide(values: np.ndarray, empty: np.ndarray | float = 0.0) -> np.ndarray:
            """Slots x rivals x lanes x the values' columns."""
            spread = np.full((*shape, *values.shape[1:]), empty)
            spread[slot[cases.owner], rival, lane[cases.owner]] = values
            return spread

        population, single, counts = predictor.population, group.block.single, cases.counts[cases.owner]
        context = {"i": group.block.id, "single": single, "poisson": form is Form.POISSON}
        context["slopes"] = not (single and form is not Form.CHOICE and (Z == 1).all())
        Z = Z[:, 0] if single else Z
        # Without Z an empty place has its lane's intercept, which alone may be too large for exp().
        X = wide(own) if context["slopes"] else wide(own, own[0])
        data: dict[str, Any] = {
            **dict(zip(("slots", "rivals", "lanes"), shape, strict=True)),
            "lane_level": level + 1,
            "totals": wide(cases.totals[cases.owner])[:, 0],
            "P": own.shape[1],
            "X": X.reshape(np.prod(shape) * bool(own.size), own.shape[1]),
            "counts_Z": wide((Z.T * counts).T).sum(axis=(0, 1)),
            "counts_X": np.append(np.zeros(len(mix) - own.shape[1]), counts @ own),
            "mix_offset": mix[:, 0],
        }
        data |= {"Z": wide(Z)} if context["slopes"] else {}
        data |= {"mix_Intercept": mix[:, 1]} if population.intercept else {}
        data |= {"mix_b": mix[:, 1 + bool(population.intercept) :]} if population.has_slopes(build) else {}
        if form is not Form.POISSON:
            data["present"] = wide(np.ones(len(Z)))
            # The square of a sum of M terms is at most M times the sum of their squares.
            squares = np.square(data["Z"]).max(axis=(0, 1)) if context["slopes"] else np.ones(len(level))
            data["reach_Z"] = len(group.places) * squares
            data["reach_X"] = np.append(np.zeros(len(mix) - own.shape[1]), np.abs(own).max(axis=0))
        parts = {"coefficients": population.coefficients(build), "block": group.block.fragment(build)}
        return tree.substitute(
            response.key, Fragment("reformulations/panel.stan.j2", context, data, parts=parts)
        )
