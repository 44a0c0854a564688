"""Market shares of a choice model: their elasticities, and how a scenario changes them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, DataError, choose, listing, suggestion
from stanreg.design.levels import UNSEEN, Levels
from stanreg.design.table import column
from stanreg.families.builtin.choice import RESEMBLES
from stanreg.posterior import quantities
from stanreg.posterior.effects.averages import Estimand, alongside, averaged, by_columns
from stanreg.posterior.effects.changes import Change, has_levels
from stanreg.posterior.effects.estimates import Estimates
from stanreg.posterior.effects.grids import as_values
from stanreg.posterior.effects.meaning import Meaning
from stanreg.posterior.effects.people import require_choices
from stanreg.posterior.effects.question import EffectQuestion
from stanreg.posterior.effects.respondents import MARKET, WEIGHT, Respondents, keyed_scenario, with_situations
from stanreg.posterior.effects.situations import Situations
from stanreg.posterior.effects.weights import row_weights
from stanreg.posterior.population.integral import Population, integrated
from stanreg.posterior.prediction import Prediction, model_columns
from stanreg.posterior.quantities import Quantity
from stanreg.posterior.state import FitState
from stanreg.posterior.summaries import Summariser
from stanreg.terms.scope import Rows

#: A sweep over an attribute's whole range takes so many values.
_SWEEP = 11


class Market(EffectQuestion):
    """The situations that make up a market. An alternative's share is its mean probability over all of them."""

    situations: Situations

    def __init__(self, fit: FitState, newdata: Any, options: dict[str, Any], scenario: Any = None) -> None:
        require_choices(fit.model)
        model = fit.model
        by = by_columns(options.get("by")) or []
        options = options | {"by": by or True}
        #: The baseline's situations after a change, if there is one.
        self.scenario = None
        if isinstance(newdata, str | None):
            self.scenario = None if scenario is None else keyed_scenario(model, scenario)
        else:
            newdata = with_situations(model, newdata)
            respondents = Respondents(model, newdata, by, options.get("wts"), options.get("group_effects"))
            newdata = respondents.facing(newdata)
            if scenario is not None:
                self.scenario = respondents.facing(with_situations(model, scenario))
            if respondents.crossed:
                options["wts"] = WEIGHT
                options["by"] = [MARKET if name == model.unit else name for name in by] or True
        super().__init__(fit, newdata, options, scenario=self.scenario)

    def _reported(self, parts: Iterable[Estimates], meaning: Meaning) -> Any:
        names = {MARKET: self.situations.unit}
        return super()._reported(
            (replace(one, keys=one.keys.rename(columns=names)) for one in parts), meaning
        )

    def _estimand(
        self, change: Change, high: Quantity, low: Quantity, comparison: Any, slope: str
    ) -> Estimand:
        """The mean slope in the attribute's logarithm, over the mean probability."""
        slopes = super()._estimand(change, high, low, comparison, slope)
        chances = alongside(self._quantity(self.frame))
        return Estimand(high, lambda chunk: [*slopes.parts(chunk), chances(chunk)], np.divide)

    def elasticities(self, variable: Any) -> Any:
        """The percent change in each share when one alternative's attribute rises by 1% in every situation."""
        if not isinstance(variable, str):
            raise ArgumentError(f"variable is the name of one attribute, such as 'cost', not {variable!r}.")
        self._variables(variable)
        if has_levels(variable, self.covariates):
            raise ArgumentError(f"{variable!r} has levels, so it has no elasticity. Use avg_comparisons().")
        found = self.slopes(variable, "dyex", None)
        if not self.present.summary:
            return found
        meaning = replace(Meaning.of(found), label=f"elasticity of market share to {variable}")
        return meaning.attached(found.drop(columns=["term", "contrast", "pd"]))

    def _stand_ins(self, labels: pd.Series, like: Any) -> np.ndarray:
        """For each row, the fitted alternative that it is or resembles."""
        if not isinstance(like, Mapping):
            raise ArgumentError(
                "like is a dict that names a fitted alternative for each new one, as {'tram': 'train'}."
            )
        known, result = Levels(tuple(self.situations.labels)), labels.to_numpy(object).copy()
        sides = [frame for frame in (self.frame, self.scenario) if frame is not None]
        for new, old in like.items():
            offered = any(self.situations.rows_of(new, frame).any() for frame in sides)
            if known.position(new) is not None or not offered:
                raise ArgumentError(f"like names {new!r}, which is not a new alternative of the scenario.")
            if (place := known.position(old)) is None:
                raise ArgumentError(f"{old!r} is not a fitted alternative. {suggestion(old, known.names)}")
            result[Levels((new,)).codes(labels) == 0] = known.labels[place]
        unseen = known.codes(result) == UNSEEN
        if unseen.any() and self.situations.alternative in self.covariates.predictors:
            raise DataError(
                f"The model has no constant for {listing(dict.fromkeys(result[unseen]))}. Say which alternative's it "
                f"takes, as in like={{{result[unseen][0]!r}: {known.labels[-1]!r}}}."
            )
        return result

    def _check_same_situations(self, frame: pd.DataFrame) -> None:
        unit = self.situations.unit
        for name in {unit, *(self.by or ())} - {self.situations.alternative}:
            if set(column(frame, name).dropna()) != set(column(self.frame, name).dropna()):
                raise DataError(
                    f"The scenario and the baseline have other values of {name!r}, so their shares would differ for "
                    "that reason alone. Give the same situations, before the change, as newdata."
                )
        for name in frame.columns.intersection(self.frame.columns).intersection(self.covariates.predictors):
            before, after = (set(side[unit][side[name].isna()]) for side in (self.frame, frame))
            if before != after:
                raise DataError(
                    f"The scenario and the baseline lack {name!r} in different situations, so their shares would "
                    "differ for that reason alone. Fill it in. To withdraw an alternative, leave its rows out."
                )

    def _scenario_prediction(
        self, frame: pd.DataFrame, like: Any, parts: np.ndarray | None = None
    ) -> Prediction:
        """The predictor on rows that may hold new alternatives. With `parts`, those compete in place of situations."""
        unit = self.situations.unit
        alternative = self.situations.alternative
        stand_ins = self._stand_ins(column(frame, alternative), {} if like is None else like)
        # The family lays out the rows by their own labels; the predictor and the nests see the stand-ins.
        prediction = self._prediction(frame if parts is None else frame.assign(**{unit: parts}))
        rows = prediction.frame.assign(**{alternative: stand_ins, unit: column(frame, unit).array})
        seen = model_columns(rows, self.model.rows.frame)
        prediction.frame = prediction.frame.assign(**{RESEMBLES: stand_ins})
        prediction.request = replace(prediction.request, rows=Rows(seen))
        return prediction

    def _shares_in(self, frame: pd.DataFrame, like: Any, population: Population) -> Estimates:
        """The shares of rows that may hold new alternatives."""
        prediction = self._scenario_prediction(frame, like)
        weights = row_weights(self.wts, self.model, self.covariates.responses, frame)
        estimand = Estimand.of(integrated(quantities.expectation(prediction), population))
        return averaged(estimand, frame, self.by or [], weights, self.situations)

    def _baseline_shares(self, frame: pd.DataFrame, like: Any, population: Population) -> Estimates:
        """The shares of the baseline's rows, perhaps with other attributes."""
        labels = column(frame, self.situations.alternative)
        if (Levels(tuple(self.situations.labels)).codes(labels) == UNSEEN).any():
            return self._shares_in(frame, like, population)
        if self.scenario is None and like is not None:
            raise ArgumentError("like describes new alternatives, and there is none. Give the scenario too.")
        return self._estimates(Estimand.of(self._quantity(frame, population=population)), frame)

    def shares(self, like: Any) -> Any:
        """The shares as they are; with a scenario, also those under it and their differences."""
        sides = [self._baseline_shares(self.frame, like, self._population(self.frame))]
        if self.scenario is not None:
            self._check_same_situations(self.scenario)
            sides.append(self._shares_in(self.scenario, like, self._population(self.scenario)))
        stacked = pd.concat([side.keys for side in sides], ignore_index=True)
        places = stacked.groupby(list(stacked), sort=False, observed=True).ngroup().to_numpy()
        keys = stacked.drop_duplicates(ignore_index=True)
        # An alternative that one side does not offer has a share of zero there.
        values = np.zeros((len(sides), len(keys), sides[0].ndraws))
        for k, own in enumerate(np.split(places, [len(sides[0].keys)])[: len(sides)]):
            values[k, own] = sides[k].reduced(np.asarray, sides[k].ndraws)
        named = zip(("baseline", "scenario", "change"), [*values, *np.diff(values, axis=0)], strict=False)
        parts = (Estimates.held(keys, own).labelled({"term": name}) for name, own in named)
        meaning = Meaning("market share", null=0.0, measures={"change": "change in market share"})
        return self._shares_table(parts, meaning, "term")

    def sweep(self, price: Any, alternative: Any, values: Any, like: Any) -> Any:
        """The shares as one alternative's attribute takes each value in turn."""
        situations = self.situations
        attributes = [name for name in self.covariates.predictors if situations.is_attribute(name)]
        choose("price", price, [name for name in attributes if name != situations.alternative])
        own = situations.rows_of(alternative, self.frame) if pd.api.types.is_scalar(alternative) else None
        if own is None or not own.any():
            offered = list(dict.fromkeys(self.frame[situations.alternative]))
            raise ArgumentError(f"{alternative!r} is not on offer. {suggestion(alternative, offered)}")
        fitted = self.covariates.frame[price]
        if values is None and has_levels(price, self.covariates):
            values = self.covariates.levels(price)
        elif values is None:
            seen = fitted[situations.rows_of(alternative, self.covariates.frame)]
            seen = seen if seen.nunique() > 1 else fitted
            values = np.linspace(seen.min(), seen.max(), _SWEEP)
        values = as_values(values, fitted)
        parts = []
        for value in values:
            prices = np.where(own, np.asarray(value, object), column(self.frame, price).to_numpy(object))
            frame = self.frame.assign(**{price: pd.Series(prices, self.frame.index).infer_objects()})
            # Tastes matter more as the prices draw apart, so each value needs a rule of integration of its own.
            shares = self._baseline_shares(frame, like, self._population(frame))
            parts.append(shares.labelled({price: value}))
        meaning = Meaning(
            "market share",
            conditions=f"The {price} is that of {alternative}.",
            titles={price: f"{price} of {alternative}"},
        )
        return self._shares_table(parts, meaning, situations.alternative)

    def _shares_table(self, parts: Iterable[Estimates], meaning: Meaning, series: str) -> Any:
        # Means, unlike medians, sum to one.
        asked = self.present.summariser
        self.present.summariser = Summariser(asked.probs.tolist(), point="mean", interval=asked.interval)
        found = self._reported(parts, meaning)
        if not self.present.summary:
            return found
        return replace(Meaning.of(found), series=series).attached(found.drop(columns="pd"))
