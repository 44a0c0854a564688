"""Predictions, comparisons and slopes: for each row, or averaged over rows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.core.errors import ArgumentError, DataError, choose
from stanreg.design.table import column
from stanreg.model.checked import CheckedModel
from stanreg.posterior import quantities
from stanreg.posterior.effects.averages import (
    Estimand,
    alongside,
    averaged,
    by_columns,
    by_row,
    rows_to_average,
    seeded,
)
from stanreg.posterior.effects.changes import (
    COMPARISONS,
    SLOPES,
    Change,
    changes,
    has_levels,
    named,
)
from stanreg.posterior.effects.conditional import interval_summariser
from stanreg.posterior.effects.derivatives import Stepper
from stanreg.posterior.effects.grids import Covariates, as_values, check_size, crossed
from stanreg.posterior.effects.situations import Situations
from stanreg.posterior.effects.weights import row_weights
from stanreg.posterior.prediction import Chunk, Prediction
from stanreg.posterior.quantities import Quantity


class EffectQuestion:
    """The rows, scale and averaging that were asked for. All its predictions share draws and new levels."""

    def __init__(
        self,
        model: CheckedModel,
        draws: Draws,
        newdata: Any,
        by: Any,
        wts: Any,
        conf_level: float,
        options: dict[str, Any],
    ) -> None:
        # With the responses held as observed, earlier residuals would absorb part of any change.
        options = seeded({"incl_autocor": False} | options)
        self.scale, self.dpar, self.nlpar = (options.pop(name, None) for name in ("type", "dpar", "nlpar"))
        choose("type", self.scale or "response", ("response", "link"))
        self.draws, self.options, resp = draws, options, options.get("resp")
        self.covariates = Covariates(model, model.responses if resp is None else [model.response(resp)])
        self.summariser = interval_summariser(conf_level, robust=True, argument="conf_level")
        self.model = model
        self.by, self.wts = by_columns(by), wts
        self.own_rows = newdata is None
        self.frame = rows_to_average(model, newdata, self.by, wts)
        if not len(self.frame):
            raise DataError("newdata has no rows.")
        if self.by is None and wts is not None:
            raise ArgumentError("wts weighs an average. Ask for one with by=True or by='column'.")
        self.situations = Situations(model, self.covariates) if model.unit else None
        if self.situations and self.by is not None:
            # Over all alternatives, the chances always add up to one.
            self.by = list(dict.fromkeys([*self.by, self.situations.alternative]))

    def _quantity(self, frame: pd.DataFrame, keeps_groups: bool = False) -> Quantity:
        newdata = None if self.own_rows and frame is self.frame else frame
        prediction = Prediction(self.model, self.draws, newdata, **self.options)
        if keeps_groups:
            prediction = prediction.with_groups_of(self.frame)
        if self.scale != "link" and not (self.dpar or self.nlpar):
            return quantities.expectation_per_trial(prediction)
        compute = quantities.linear_predictor if self.scale == "link" else quantities.expectation
        return compute(prediction.with_one_trial(prediction.responses), self.dpar, self.nlpar)

    def _answer(self, estimand: Estimand, frame: pd.DataFrame, elasticity: bool = False) -> pd.DataFrame:
        if self.by is None:
            return by_row(estimand, frame, self.summariser)
        # An absent alternative has a probability, zero, but no utility and no elasticity.
        shares = not (elasticity or self.scale == "link" or self.dpar or self.nlpar)
        weights = row_weights(self.wts, self.model, self.covariates.responses, self.frame)
        return averaged(
            estimand, frame, self.by, weights, self.summariser, self.situations if shares else None
        )

    def predictions(self, variables: Any) -> pd.DataFrame:
        """Predictions for the rows as they are, or for a copy of them at each value of `variables`."""
        asked, covariates = named(variables, self.covariates, []), self.covariates
        if not asked:
            return self._answer(Estimand.of(self._quantity(self.frame)), self.frame)
        if self.situations:
            self.situations.check(asked)
            for name in filter(self.situations.is_attribute, asked):
                raise ArgumentError(
                    f"Setting {name!r} for every alternative at once tells little. Use comparisons(), which changes "
                    "one alternative at a time, or set it in newdata."
                )
        for name, given in asked.items():
            own = covariates.frame[name]
            if given is None:
                given = (
                    covariates.span(name, 2)
                    if has_levels(name, covariates)
                    else covariates.from_numbers(name, covariates.quantiles(name, np.arange(5) / 4))
                )
            asked[name] = as_values(given, own)
        if self.by is not None:
            self.by = list(dict.fromkeys([*asked, *self.by]))
        settings = crossed(asked).to_dict("records")
        check_size(len(settings) * (len(self.frame) if self.by is None else 1))
        frames = (self.frame.assign(**setting) for setting in settings)
        return pd.concat([self._answer(Estimand.of(self._quantity(f)), f) for f in frames], ignore_index=True)

    def _variables(self, variables: Any) -> dict[str, Any]:
        layout = (self.situations.unit, self.situations.alternative) if self.situations else ()
        asked = named(variables, self.covariates, [n for n in self.covariates.predictors if n not in layout])
        if not asked:
            raise ArgumentError(
                "There is no predictor to change. predictions() gives the model's predictions."
            )
        if self.situations:
            self.situations.check(asked)
        return asked

    def _sides(self, change: Change) -> Iterator[tuple[Any, pd.DataFrame, pd.DataFrame]]:
        """The rows after and before a change; in a choice model, once for each alternative that it applies to."""
        frame, name, situations = self.frame, change.term, self.situations
        after, before = (
            self.covariates.from_numbers(name, value) if change.derivative else value
            for value in (change.high, change.low)
        )
        if not (situations and situations.is_attribute(name)):
            yield None, frame.assign(**{name: after}), frame.assign(**{name: before})
            return
        for label in situations.labels:
            own, rest = situations.rows_of(label, frame), column(frame, name).to_numpy(object)
            high, low = (np.where(own, np.asarray(value, object), rest) for value in (after, before))
            yield label, frame.assign(**{name: high}), frame.assign(**{name: low})

    def _estimand(
        self, change: Change, high: Quantity, low: Quantity, comparison: Any, slope: str
    ) -> Estimand:
        other = alongside(low)

        def parts(chunk: Chunk) -> list[np.ndarray]:
            after, before = high.compute(chunk), other(chunk)
            if not change.derivative:
                gap = np.where(np.isnan(before), np.nan, 0)
                return [after + gap, before]
            top, bottom = change.high[chunk.rows, None], change.low[chunk.rows, None]
            result = (after - before) / (top - bottom)
            result = result * (top + bottom) / 2 if slope.endswith("ex") else result
            return [result / ((after + before) / 2) if slope.startswith("ey") else result]

        return Estimand(high, parts) if change.derivative else Estimand(high, parts, comparison)

    def _contrasts(
        self, wanted: Iterable[Change], comparison: Any, pattern: str, slope: str = ""
    ) -> pd.DataFrame:
        tables = []
        for change in list(wanted):
            for target, high, low in self._sides(change):
                own = change
                if target is not None and change.derivative:
                    own = self._for_situations(change, target)
                after, before = (self._quantity(side, change.keeps_groups) for side in (high, low))
                table = self._answer(
                    self._estimand(own, after, before, comparison, slope),
                    self.frame,
                    elasticity=own.derivative and slope.startswith("ey"),
                )
                labels = {"term": change.term, "contrast": change.contrast(pattern)}
                labels |= {"changed": target} if self.situations else {}
                tables.append(pd.concat([pd.DataFrame(labels, table.index), table], axis=1))
        if not tables:
            raise DataError("These predictors take one value only, so there is nothing to compare.")
        return pd.concat(tables, ignore_index=True)

    def _for_situations(self, change: Change, target: Any) -> Change:
        """One alternative's small step, on every row of its situation."""
        assert self.situations
        # Where it is not on offer nothing changes, so any step gives the slope of zero.
        low = self.situations.broadcast(change.low, target, self.frame, absent=-1)
        high = self.situations.broadcast(change.high, target, self.frame, absent=1)
        return replace(change, low=low, high=high)

    def comparisons(self, variables: Any, comparison: Any) -> pd.DataFrame:
        if callable(comparison):
            function, pattern = comparison, "{high}, {low}"
        else:
            choose("comparison", comparison, [name + end for end in ("", "avg") for name in COMPARISONS])
            function, pattern = COMPARISONS[comparison.removesuffix("avg")]
            if comparison.endswith("avg") and self.by is None:
                self.by = [self.situations.alternative] if self.situations else []
        asked = self._variables(variables).items()
        wanted = (one for name, how in asked for one in changes(name, how, self.covariates, self.frame))
        return self._contrasts(wanted, function, pattern)

    @cached_property
    def _typical_nlpars(self) -> dict[str, float]:
        """The median of each non-linear parameter over some of the model's rows."""
        rows = np.unique(np.linspace(0, len(self.model.rows) - 1, 50).astype(int))
        request = Prediction(self.model, self.draws).request
        return {
            name: float(np.median(predictor.bind(request)[""](rows)))
            for response in self.covariates.responses
            for name, predictor in response.nlpars.items()
        }

    def slopes(self, variables: Any, slope: str, eps: Any) -> pd.DataFrame:
        choose("slope", slope, SLOPES)
        if eps is not None and not (isinstance(eps, Real) and 0 < float(eps) < np.inf):
            raise ArgumentError(f"eps must be a positive number, not {eps!r}.")
        wanted: list[Change] = []
        for name, how in self._variables(variables).items():
            if has_levels(name, self.covariates):
                wanted += changes(name, how, self.covariates, self.frame)
            elif how is None:
                stepper = Stepper(name, self.covariates, self.frame, self._typical_nlpars)
                low, high = stepper.steps(None if eps is None else float(eps), times_x=slope.endswith("ex"))
                wanted.append(Change(name, low, high, SLOPES[slope], derivative=True, keeps_groups=True))
            else:
                raise ArgumentError(
                    f"A slope has no step to choose. For {name!r}: {how!r}, use comparisons()."
                )
        return self._contrasts(wanted, *COMPARISONS["difference"], slope)
