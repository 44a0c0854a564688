"""The change in consumer surplus: that in the log-sum, over the utility of money (Small and Rosen 1981)."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, DataError, FamilyError, FormulaError, suggestion, warn
from stanreg.core.indexes import evenly_spaced
from stanreg.design.table import column
from stanreg.families.base import Family
from stanreg.families.builtin.choice import Choice
from stanreg.families.mixture import Mixture
from stanreg.families.pools import Pools
from stanreg.families.values import Values
from stanreg.formula.nodes import variables
from stanreg.posterior import quantities
from stanreg.posterior.effects.averages import Estimand, averaged, population_of
from stanreg.posterior.effects.group_effects import INCLUDE
from stanreg.posterior.effects.markets import Market
from stanreg.posterior.effects.meaning import Meaning
from stanreg.posterior.effects.people import require_choices
from stanreg.posterior.effects.weights import row_weights
from stanreg.posterior.effects.willingness import price_of
from stanreg.posterior.population.integral import integrated
from stanreg.posterior.prediction import Chunk
from stanreg.posterior.quantities import Quantity
from stanreg.posterior.state import FitState
from stanreg.terms.group import Group
from stanreg.terms.traits import first_rows

#: A situation's rows come in three parts, so that all meet the same tastes: as they are, in the scenario, and the
#: first of them once more at a higher price.
_BASELINE, _SCENARIO, _DEARER = _PARTS = range(3)
#: Utility's linearity in the price is tried on so many draws, and holds to this share of the price's largest effect.
_TRIAL_DRAWS = 3
_LINEARITY = 1e-6
#: A label that is in no nest.
_NO_ALTERNATIVE = "none`"


def _classes(family: Family, p: Values) -> Iterator[tuple[Family, Values, np.ndarray]]:
    """Each latent class, or else the model alone, with its values and its chance."""
    if not isinstance(family, Mixture):
        yield family, p, np.ones(1)
        return
    for k, log_share in enumerate(family.log_shares(p)):
        yield family.components[k], p.renamed(family.keys_of(k)), np.exp(log_share)


def _log_sums(family: Choice, utilities: np.ndarray, p: Values) -> np.ndarray:
    """Situations x draws: the expected utility of the best alternative, up to a constant."""
    situations = Pools(p["unit"])
    plain = situations.log_totals(utilities)
    if not family.nests:
        return plain
    # Whatever the nests, one more alternative that stands alone has the log odds of its utility less the log-sum.
    alone = family.nests.places(pd.Series([_NO_ALTERNATIVE] * len(situations)))
    log_chances = family.nests.log_chances(
        np.vstack([utilities, plain]),
        [p[name] for name in family.lambdas],
        np.concatenate([p["member"].ravel(), alone]),
        np.concatenate([situations.of, np.arange(len(situations))]),
    )[len(utilities) :]
    return plain - log_chances + np.log(-np.expm1(log_chances))


class Surplus(Market):
    """The mean gain of a situation's chooser, in money, when a scenario takes the baseline's place."""

    def __init__(
        self, fit: FitState, newdata: Any, options: dict[str, Any], scenario: Any, price: Any
    ) -> None:
        require_choices(fit.model)
        if scenario is None:
            raise ArgumentError("surplus() needs a scenario: the baseline's situations, after the change.")
        family = fit.model.responses[0].family
        if any(member.link != "logit" for member in family.components or [family]):
            raise FamilyError(
                "Log-sums give the surplus of logit models only. Refit with the logit link, or use wtp()."
            )
        super().__init__(fit, newdata, options, scenario)
        self.price = price_of(fit.model, price)
        self._step = self._checked_step()
        if self._has_normal_price():
            problem = (
                f"The taste for {self.price!r} is normal across people, so some hardly mind paying, and the "
                "population's mean surplus is not finite."
            )
            mend = f"choice(..., signs={{{self.price!r}: -1}}) makes it log-normal."
            if options.get("group_effects"):
                raise ArgumentError(f"{problem} Use group_effects='include', or refit: {mend}")
            warn(f"{problem} This is for the sampled people; {mend}")
            super().__init__(fit, newdata, options | {"group_effects": INCLUDE}, scenario)

    def _has_normal_price(self) -> bool:
        terms = [term for term in self.groups.integrated_terms if isinstance(term, Group)]
        return any(
            term.scope.intercept == "none" and self.price in variables(term.bar.effects) for term in terms
        )

    def _checked_step(self) -> float:
        """A rise in the price, of its usual size. It must cost every alternative the same, at any price."""
        price = self.price
        frame = self.model.rows.frame
        prices = [name for name in self.covariates.predictors if frame[name].dtype.kind in "iuf"]
        prices = [name for name in prices if self.situations.is_attribute(name)]
        if price not in prices:
            raise ArgumentError(
                f"price={price!r} is no numeric attribute of the model. {suggestion(price, prices)}"
            )
        step = float(frame[price].std())
        draw_ids = evenly_spaced(len(self.fit.draws), _TRIAL_DRAWS) + 1
        utilities = []
        for steps in range(3):
            dearer = self.fit.prediction(
                frame.assign(**{price: frame[price] + steps * step}), draw_ids=draw_ids
            )
            utilities.append(quantities.linear_predictor(dearer).array())
        rises = np.diff(utilities, axis=0)
        of_first = rises[0][:, first_rows(frame, self.situations.unit)]
        if not np.abs(rises - of_first).max() <= _LINEARITY * np.abs(rises).max():
            raise FormulaError(
                f"A unit of {price!r} is not worth the same at every price and for every alternative, so log-sums "
                f"have no one value in money. Let {price} enter the formula as it is, or with traits of the chooser."
            )
        return step

    def _refuse_other_traits(self, before: pd.DataFrame, after: pd.DataFrame) -> None:
        """Given one row of each situation, in the same order."""
        for name in self.covariates.predictors:
            if not self.situations.is_attribute(name):
                old, new = (column(frame, name).to_numpy(object) for frame in (before, after))
                if ((old != new) & pd.notna(old) & pd.notna(new)).any():
                    raise DataError(
                        f"The scenario changes {name!r}, a trait of the chooser. Choices do not show what a trait "
                        "is worth, so change only the alternatives."
                    )

    def _stacked(self, scenario: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        """The rows of all parts, a number for each row's situation and part, and parts x situations of first rows."""
        unit = self.situations.unit
        self._check_same_situations(scenario)
        baseline = self.frame
        dearer = baseline[~baseline[unit].duplicated()]
        dearer = dearer.assign(**{self.price: column(dearer, self.price) + self._step})
        frames = [baseline, scenario, dearer]
        stacked = pd.concat(frames, ignore_index=True)
        for name in self.model.rows.frame.columns.intersection(baseline.columns):
            if name in self.covariates.predictors:
                column(scenario, name)  # Refuses a scenario that lacks it.
        situation = pd.factorize(stacked[unit].astype(object))[0]
        if (situation < 0).any():
            raise DataError(f"Some rows have no {unit}. Fill it in, or drop them.")
        parts = len(_PARTS) * situation + np.repeat(_PARTS, list(map(len, frames)))
        firsts = np.unique(parts, return_index=True)[1].reshape(-1, len(_PARTS)).T
        self._refuse_other_traits(stacked.iloc[firsts[_BASELINE]], stacked.iloc[firsts[_SCENARIO]])
        return stacked, parts, firsts

    def _gains(
        self, situation: np.ndarray, firsts: np.ndarray, ndraws: int, doubts: set[int]
    ) -> Callable[[Chunk], np.ndarray]:
        """What gives each row its situation's gain. It adds to `doubts` those whose choosers may like to pay."""
        family = self.model.responses[0].family
        tail = self.present.summariser.probs[0]

        def gains(chunk: Chunk) -> np.ndarray:
            present, of_row = np.unique(situation[chunk.rows], return_inverse=True)
            order = np.argsort(chunk.rows)
            before, after, dearer = order[np.searchsorted(chunk.rows, firsts[:, present], sorter=order)]
            total = np.zeros((1, 1))
            for member, p, chance in _classes(family, chunk.ps[0]):
                assert isinstance(member, Choice)
                utilities = np.broadcast_to(p.linear("mu"), p.shape)
                money = (utilities[before] - utilities[dearer]) / self._step
                part = np.unique(p["unit"], return_inverse=True)[1].ravel()
                log_sums = _log_sums(member, utilities, p)
                gain = (log_sums[part[after]] - log_sums[part[before]]) / money
                total = total + gain * (chance[before] if len(chance) > 1 else chance)
                if p.shape[1] == ndraws:  # Not in the trials that choose a rule.
                    doubts.update(present[(money <= 0).mean(axis=1) > tail].tolist())
            return total[of_row]

        return gains

    def change(self, like: Any) -> Any:
        """The weighted mean over the situations, in all or within each group of `by`."""
        assert self.scenario is not None
        stacked, parts, firsts = self._stacked(self.scenario)
        situation = parts // len(_PARTS)
        prediction = self._scenario_prediction(stacked, like, parts)
        prediction.cases = prediction.units = situation
        weights = np.zeros((1, len(stacked)))
        of_baseline = row_weights(self.wts, self.model, self.covariates.responses, self.frame)
        weights[:, firsts[_BASELINE]] = of_baseline[:, firsts[_BASELINE]]
        by = [name for name in self.by or () if name != self.situations.alternative]
        for name in by:
            if self.situations.is_attribute(name, self.frame):
                raise ArgumentError(
                    f"Surplus belongs to a chooser, and {name!r} to alternatives. Take it out of by=."
                )
            stacked[name] = stacked[name].array[firsts[_BASELINE][situation]]
        doubts: set[int] = set()
        gains = Quantity(prediction, self._gains(situation, firsts, len(prediction.draws), doubts))
        mean = integrated(gains, population_of(self.groups, stacked, by, weights))
        estimates = averaged(Estimand.of(mean), stacked, by, weights)
        if doubts:
            warn(
                f"The utility of {self.price!r} is not clearly below zero in {len(doubts):,} of {firsts.shape[1]:,} "
                "situations, so the surplus is unstable and may have either sign. "
                f"choice(..., signs={{{self.price!r}: -1}}) rules that out."
            )
        meaning = Meaning(f"change in consumer surplus, in units of {self.price}", null=0.0)
        result = self._reported([estimates], meaning)
        if not self.present.summary:
            return result
        return replace(Meaning.of(result), series=meaning.series).attached(result.drop(columns="pd"))
