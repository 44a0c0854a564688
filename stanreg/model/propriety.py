"""Refusing a model whose flat priors leave the posterior improper."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NoReturn

import numpy as np

from stanreg.core.errors import ImproperPosteriorError, listing, warn
from stanreg.core.parameter import Slot
from stanreg.families.additions import observation
from stanreg.families.base import Pull
from stanreg.families.builtin.von_mises import VonMises
from stanreg.model.angles import drifting_coefficients
from stanreg.model.cancellation import refuse_cancelling_terms
from stanreg.model.choice_errors import refuse_unidentified_errors
from stanreg.model.exact_fit import refuse_exact_fit
from stanreg.model.response import Response
from stanreg.model.separation import null_space, rules_out_separation, separable_rows, separating_direction
from stanreg.model.symmetry import anchors
from stanreg.model.syntax import chooser_advice
from stanreg.model.tastes.contradiction import warn_of_contradicted_signs
from stanreg.priors.matching import Assigned
from stanreg.priors.prior import Prior
from stanreg.terms.base import spread_of
from stanreg.terms.scope import Rows
from stanreg.terms.thresholds import Thresholds

#: An intercept with one of these priors barely restrains separated slopes.
_HEAVY_TAILED = ("student_t", "cauchy")
#: The default of those priors has three degrees of freedom, so it holds at most this many slopes.
_MOST_SLOPES_HELD = 2
#: What some rows bound, all rows bound, and a few hundred are nearly always enough. So the test starts with a sample.
_FIRST_ROWS = 400
_FIRST_ROWS_A_COEFFICIENT = 20
#: Where the sample leaves a doubt, the next is this many times as large, so that few rounds reach all rows.
_GROWTH = 16
#: Next to 1, a part of a direction or a cost that counts for nothing, though it is well above rounding error.
_NEGLIGIBLE = 1e-6


def _prior_advice(slots: Sequence[Slot], text: str = "normal(0, 5)") -> str:
    """The argument that would give these coefficients proper priors, in words for a message."""
    priors = []
    for slot in slots:
        dpar = "" if slot.main else slot.dpar
        priors.append(repr(Prior(text, slot.class_, resp=slot.resp, dpar=dpar, nlpar=slot.nlpar)))
    return f"prior={' + '.join(dict.fromkeys(priors))}, with a scale that suits your units"


class _Constraints:
    """The linear coefficients of a response, and the constraints that its rows put on them."""

    def __init__(self, response: Response, rows: Rows, assigned: Mapping[Slot, Assigned]) -> None:
        self.family = response.family
        #: For each predictor: its sets of effects, with their places among `names` and their columns' spreads.
        self.blocks: dict[str, list[tuple]] = {}
        self.names: list[str] = []
        self.slots: list[Slot] = []
        for name, predictor in (response.nlpars | response.predictors).items():
            for effects in (effects for term in predictor.terms for effects in term.effects(rows)):
                places = slice(len(self.names), len(self.names) + len(effects.names))
                spread = spread_of(effects.matrix, centred=False)
                self.blocks.setdefault(response.pulled_as(name), []).append((effects, places, spread))
                self.names += effects.names
                self.slots += effects.slots
        self.priors = [assigned[slot] for slot in self.slots]
        held = anchors(response, assigned)
        #: The coefficients that can move against the others.
        free = [assigned[slot].name != "constant" and slot not in held for slot in self.slots]
        self.free = np.array(free, bool)
        known = response.known(rows.frame)
        if response.latent:  # A row without a response bounds nothing.
            known["weights"] = known.get("weights", 1.0) * ~response.latent.gaps
        self.pulls = list(observation.pulls(response.family, response.encoded(rows.frame), known))
        self.pulls += [Pull(np.arange(len(rows)), {name: 1}, pinned=True) for name in response.nlpars]

    def _matrix(self, pull: Pull, selection: slice) -> np.ndarray:
        """Selected rows x coefficients: the constraint of a pull, with each column in units of its spread."""
        rows = pull.rows[selection]
        A = np.zeros((len(rows), len(self.names)))
        for key, weight in pull.weights.items():
            # A key is the name of a parameter, or the position of one of the thresholds of `pull.cut`.
            name = pull.cut if isinstance(key, int) else key
            for effects, places, spread in self.blocks.get(name, ()):
                design = effects.matrix[rows]
                if pull.against is not None:
                    design = design - effects.matrix[pull.against[selection]]
                if effects.by_threshold is not None and not isinstance(key, str):
                    design = effects.by_threshold[key] * design
                A[:, places] += design * (weight / spread)
        return A

    def constraints(self, most: int) -> tuple[np.ndarray, np.ndarray, bool]:
        """The inequalities and the equalities from about `most` rows, and whether that is all of them."""
        no_rows = np.zeros((0, len(self.names)))
        inequalities = [no_rows]
        equalities = [no_rows]
        # Each pull gives at least two rows, so if there are very many, only some are taken.
        rows_a_pull = max(2, most // len(self.pulls))
        chosen = np.random.default_rng(0).permutation(len(self.pulls))[: most // 2]
        for place, pull in enumerate(self.pulls[k] for k in chosen):
            # A softmax has a pull for each pair of categories. Staggered, a few rows of each reach many in all.
            step = len(pull.rows) // rows_a_pull + 1
            matrix = self._matrix(pull, slice(place % step, None, step))
            if pull.pinned:
                equalities.append(matrix)
            else:
                inequalities.append(matrix)
        complete = len(chosen) == len(self.pulls) and all(len(pull.rows) < rows_a_pull for pull in self.pulls)
        return np.vstack(inequalities), np.vstack(equalities), complete

    def involved(self, columns: np.ndarray, directions: np.ndarray) -> list[int]:
        """Those of these coefficients that move in a direction, or in any column of a matrix of directions."""
        size = np.abs(directions).reshape(len(columns), -1).max(axis=1)
        return columns[size > _NEGLIGIBLE * size.max()].tolist()

    def refuse(self, places: list[int], cause: str, otherwise: str) -> NoReturn:
        raise ImproperPosteriorError(
            f"{cause.format(listing(self.names[k] for k in places))}, so under flat priors the posterior is "
            f"improper. Add {_prior_advice([self.slots[k] for k in places])}, or {otherwise}."
        )

    def check(self) -> None:
        """Refuse directions that neither the rows nor the priors bound, and warn of those that only priors do."""
        free = np.flatnonzero(self.free)
        flat = np.flatnonzero([prior.flat for prior in self.priors])
        is_heavy_tailed = [
            slot.class_ == "Intercept" and prior.name in _HEAVY_TAILED
            for slot, prior in zip(self.slots, self.priors, strict=True)
        ]
        heavy_tailed = np.flatnonzero(np.array(is_heavy_tailed, bool) & self.free)
        unbounded = np.r_[flat, heavy_tailed]
        # A bound on one side of a coefficient is one more inequality.
        signs = np.array(
            [float(np.isfinite(prior.lower)) - np.isfinite(prior.upper) for prior in self.priors]
        )
        bounds = np.diag(signs)[signs != 0]

        row_count = _FIRST_ROWS + _FIRST_ROWS_A_COEFFICIENT * len(self.names)
        complete = False
        while not complete:
            # A direction d lowers no row's likelihood if A d >= 0 and E d = 0.
            A, E, complete = self.constraints(row_count)
            aliases = null_space(np.vstack([A, E])[:, free])
            A = np.vstack([A, bounds])
            bounded = not len(flat) or _is_bounded(A[:, unbounded], E[:, unbounded])
            if bounded and not aliases.size:
                return
            row_count *= _GROWTH
        if not bounded:
            self._refuse_if_unbounded(A, E, flat, heavy_tailed)
        if aliases.size:
            warn(
                f"The data cannot tell {listing(self.names[k] for k in self.involved(free, aliases))} apart "
                "(their columns are aliased), so only the priors do. Drop a column unless that is meant."
            )

    def _refuse_if_unbounded(
        self, A: np.ndarray, E: np.ndarray, flat: np.ndarray, heavy_tailed: np.ndarray
    ) -> None:
        if (aliases := null_space(np.vstack([A, E])[:, flat])).size:
            cause = "The data cannot tell {} apart (their columns are aliased or constant)"
            if self.family.unit:
                raise ImproperPosteriorError(
                    f"{cause.format(listing(self.names[k] for k in self.involved(flat, aliases)))}, since only "
                    f"differences within each {self.family.unit} count. Drop a column. "
                    + chooser_advice(self.family)
                )
            self.refuse(self.involved(flat, aliases), cause, "drop a column")
        # Rows that the intercepts separate alone, as when all outcomes are equal, are held by the intercepts' prior.
        rows = np.vstack([A, E, -E])
        rows = rows[~separable_rows(rows[:, heavy_tailed])]
        # The intercepts move at no cost, so that the message names as few slopes as it can.
        cost = np.r_[np.ones(len(flat)), np.full(len(heavy_tailed), _NEGLIGIBLE)]
        direction = separating_direction(rows[:, np.r_[flat, heavy_tailed]], cost)
        unconstrained = null_space(rows[:, flat])
        if direction is not None or unconstrained.shape[1] > _MOST_SLOPES_HELD:
            places = self.involved(flat, unconstrained if direction is None else direction[: len(flat)])
            problem = "The outcomes are separated: nothing in the data bounds {}"
            self.refuse(places, problem, "merge rare levels")


def _is_bounded(A: np.ndarray, E: np.ndarray) -> bool:
    """Whether it is proved that only `d = 0` has `A d >= 0` and `E d = 0`."""
    restricted = A @ null_space(E)
    if not restricted.shape[1]:
        return True
    return not null_space(restricted).size and rules_out_separation(restricted)


def _refuse_drifting_thresholds(response: Response, assigned: Mapping[Slot, Assigned]) -> None:
    terms = [term for predictor in response.predictors.values() for term in predictor.terms_of(Thresholds)]
    centred_sets = [thresholds for term in terms if term.sum_to_zero for thresholds in term.sets]
    for thresholds in centred_sets:
        if all(assigned[slot].flat for slot in thresholds.free[0].slots):
            raise ImproperPosteriorError(
                "Only their priors hold the mean that is subtracted from sum-to-zero thresholds, and those are "
                "flat. Keep the default of class 'Intercept', or give it another proper prior."
            )


def _refuse_drifting_angles(response: Response, rows: Rows, assigned: Mapping[Slot, Assigned]) -> None:
    if not isinstance(response.family, VonMises):
        return
    effects = [each for term in response.predictors["mu"].terms for each in term.effects(rows)]
    slots = [slot for each in effects for slot in each.slots]
    flat = np.array([assigned[slot].flat for slot in slots], bool)
    if not flat.any():
        return
    y = response.encoded(rows.frame)
    weights = np.where(np.isnan(y), 0.0, response.known(rows.frame).get("weights", 1.0))
    columns = np.hstack([each.matrix for each in effects])
    columns = columns / spread_of(columns, centred=False)
    drifting = drifting_coefficients(np.nan_to_num(y), columns, weights, flat, response.family.link)
    if drifting.any():
        names = [name for each in effects for name in each.names]
        raise ImproperPosteriorError(
            f"Under von_mises, the angles fit nearly as well however large {listing(compress(names, drifting))} "
            "may grow, so under flat priors the posterior is improper. "
            f"Add {_prior_advice(list(compress(slots, drifting)), 'normal(0, 1)')}. "
            "If the angles gather near pi, also turn them so that they gather near 0."
        )


def check_propriety(
    responses: Sequence[Response], rows: Rows, assigned: Mapping[Slot, Assigned], prior_only: bool
) -> None:
    """Refuse separation and aliasing under flat priors, and warn of aliasing under proper ones."""
    if not prior_only:
        for response in responses:
            _refuse_drifting_thresholds(response, assigned)
            refuse_cancelling_terms(response, rows.frame)
            refuse_unidentified_errors(response, assigned)
            _Constraints(response, response.rows_in(rows), assigned).check()
            _refuse_drifting_angles(response, response.rows_in(rows), assigned)
            refuse_exact_fit(response, response.rows_in(rows), assigned)
            warn_of_contradicted_signs(response)
    elif flat := [
        slot
        for slot, prior in assigned.items()
        if prior.flat and slot.class_ not in ("cor", "rescor", "lncor", "errcor", "cortime", "simo", "sbhaz")
    ]:
        raise ImproperPosteriorError(
            f"sample_prior='only' needs proper priors, but those of "
            f"{listing(dict.fromkeys(slot.coef or slot.class_ for slot in flat))} are flat. Add {_prior_advice(flat)}."
        )
