"""Predictions, comparisons and slopes: for each row, or averaged over rows."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, DataError, choose
from stanreg.core.indexes import evenly_spaced
from stanreg.design.table import column
from stanreg.posterior import quantities
from stanreg.posterior.effects import averages
from stanreg.posterior.effects.averages import Estimand, alongside, by_columns, rows_to_average, seeded
from stanreg.posterior.effects.cells import Cells
from stanreg.posterior.effects.changes import COMPARISONS, SLOPES, Change, changes, has_levels, named
from stanreg.posterior.effects.conditional import mean_score
from stanreg.posterior.effects.contrasts import contrasted
from stanreg.posterior.effects.datagrid import is_balanced, named_grid, unnamed_groups
from stanreg.posterior.effects.derivatives import Stepper
from stanreg.posterior.effects.episodes import Paths, refuse_episodes
from stanreg.posterior.effects.estimates import Estimates, Presentation
from stanreg.posterior.effects.grids import Covariates, as_values, check_size, crossed
from stanreg.posterior.effects.group_effects import GroupEffects
from stanreg.posterior.effects.meaning import MEASURES, Meaning, outcome_name
from stanreg.posterior.effects.median_survival import MedianSurvival
from stanreg.posterior.effects.situations import Situations
from stanreg.posterior.effects.survival import TYPES, curves, read_times, with_horizon
from stanreg.posterior.effects.weights import row_weights
from stanreg.posterior.population.closed_forms import Outcome
from stanreg.posterior.population.integral import Population, integrated
from stanreg.posterior.prediction import Chunk, Prediction
from stanreg.posterior.quantities import Quantity
from stanreg.posterior.state import FitState
from stanreg.posterior.summaries import interval_summariser

#: The options of a question, besides those of the predictor.
OWN_OPTIONS = (
    "by", "wts", "conf_level", "type", "dpar", "nlpar", "categorical", "summary", "hypothesis", "transform", "rope",
    "variables", "comparison", "interval", "id",
)  # fmt: skip


class EffectQuestion:
    """The rows, scale and averaging that were asked for. All its predictions share draws and new levels."""

    def __init__(
        self, fit: FitState, newdata: Any, options: dict[str, Any], as_observed: bool = False, of_time: bool = False,
        scenario: pd.DataFrame | None = None,
    ) -> None:  # fmt: skip
        """`as_observed` says that no predictor will be changed, and `of_time` that survival will be asked for.

        `scenario` has other rows, which will be compared with these.
        """
        self.fit, model = fit, fit.model
        options = seeded(options)
        own = {name: options.pop(name, None) for name in OWN_OPTIONS}
        self.scale, self.dpar, self.nlpar = own["type"], own["dpar"], own["nlpar"]
        choose("type", self.scale or "response", ("response", "link"))
        self.model, resp = model, options.get("resp")
        responses = model.responses if resp is None else [model.response(resp)]
        self.covariates = Covariates(model, responses, fit.unused_columns)
        summariser = interval_summariser(own["conf_level"], True, "conf_level", own["interval"] or "eti")
        self.present = Presentation(summariser, own["summary"], own["transform"], own["rope"])
        self.hypothesis, by, wts = own["hypothesis"], own["by"], own["wts"]
        self.scores = self._wants_scores(own["categorical"])
        self.by, self.wts, self.own_rows = by_columns(by), wts, newdata is None
        self.id = own["id"]
        if not isinstance(self.id, str | None):
            raise ArgumentError(
                "id is the name of the column that says whose each row is, such as 'patient'."
            )
        if self.by is None and isinstance(own["comparison"], str) and own["comparison"].endswith("avg"):
            self.by = []
        if self.by is None and wts is not None:
            raise ArgumentError("wts weighs an average. Ask for one with by=True or by='column'.")
        self.situations = Situations(model, self.covariates) if model.unit else None
        if self.situations and self.by is not None:
            # Over all alternatives, the chances always add up to one.
            self.by = list(dict.fromkeys([*self.by, self.situations.alternative]))
        if not isinstance(newdata, str | None):
            newdata = model.keyed(newdata)
        outcome = Outcome(self.dpar, self.nlpar, link=self.scale == "link", bounded=of_time)
        columns = self._named_columns(newdata, scenario, own["variables"])
        self.groups = GroupEffects(fit, self.covariates, options, columns, outcome)
        # Earlier residuals of a series would absorb part of any change, and of any group effect that is left out.
        series = as_observed and (self.groups.by_formula or not self.groups.integrated_terms)
        self.options: dict[str, Any] = {"incl_autocor": series or None} | self.groups.for_predictor(options)
        self._lay_out_rows(newdata, columns)
        self.paths = self._paths(self.id) if self.id else None
        # Decided once, so that every version of the rows knows the same about people's latent classes.
        named_people = model.cluster in columns - (self.groups.columns - self.groups.included_columns)
        self.uses_history = (
            named_people and not self.own_rows and fit.prediction(self.frame, **self.options).uses_history
        )

    def _named_columns(self, newdata: Any, scenario: pd.DataFrame | None, variables: Any) -> set[str]:
        """The columns that the call names, or has in every frame that it passes."""
        if self.own_rows and self.by is None:
            return set(self.covariates.frame)
        frames = [frame for frame in (newdata, scenario) if isinstance(frame, pd.DataFrame)]
        passed = [set(frame) - unnamed_groups(frame) for frame in frames]
        columns = set.intersection(*passed) if passed else set()
        return columns.union(self.by or (), named(variables, self.covariates, []))

    def _lay_out_rows(self, newdata: Any, named_columns: set[str]) -> None:
        """Set the rows, and for a balanced grid its cells and their weights."""
        model, groups = self.model, self.groups
        unused = groups.columns - groups.included_columns - named_columns
        if groups.by_formula:
            unused = set()
        newdata = named_grid(model, self.covariates, newdata, self.options.get("re_formula"), unused)
        self.frame = rows_to_average(model, newdata, [*(self.by or ()), *filter(None, [self.id])], self.wts)
        if self.own_rows and model.latent:
            self.frame = model.latent.rows_of(self.covariates.responses, self.frame, self.fit.draws)
        if not len(self.frame):
            raise DataError("newdata has no rows.")
        self.cells = Cells(self.covariates) if is_balanced(newdata) and not self.situations else None
        if not self.own_rows:
            # A level that only fills a grid's column would suggest that the answer is about it.
            self.frame = self.frame.drop(columns=list(unused & unnamed_groups(self.frame)))

    def _paths(self, name: str) -> Paths:
        paths = Paths(name, self.model.response(self.options.get("resp")), self.frame)
        paths.require_constant(self.by or (), "be in by")
        if self.groups.integrated_terms:
            unnamed = sorted(self.groups.columns - self.groups.included_columns)
            paths.require_constant(unnamed, "be integrated over. Pass group_effects='include'")
        return paths

    def _wants_scores(self, categorical: Any) -> bool:
        choose("categorical", categorical, (None, True, False))
        families = [response.family for response in self.covariates.responses]
        chances = not (self.scale == "link" or self.dpar or self.nlpar) and any(
            family.categories or family.unit for family in families
        )
        if categorical and not chances:
            raise ArgumentError("categorical=True needs an outcome with categories, on the response's scale.")
        if categorical is False and chances and any(family.intercept != "thresholds" for family in families):
            raise ArgumentError("Unordered categories have no average. Leave out categorical=False.")
        return categorical is False and chances

    def _prediction(self, frame: pd.DataFrame) -> Prediction:
        """The predictor with the group effects that are included. The others are zero."""
        newdata = None if self.own_rows and frame is self.frame else self.groups.with_outer_levels(frame)
        prediction = self.fit.prediction(newdata, **self.options).with_history(self.uses_history)
        return self.groups.applied(prediction.with_true_values())

    def _from_one_origin(self, prediction: Prediction, of_lifetimes: bool = True) -> Prediction:
        """The predictor for an average of lifetimes, all of which start at the earliest entry.

        From their own entries, the rows that enter late would count as certain to live until then.
        """
        bounding = [one.additions["trunc"] for one in prediction.responses if "trunc" in one.additions]
        columns = {name for addition in bounding for name in addition.columns()}
        if self.by is None or columns.issubset(self.by):
            return prediction
        for response in prediction.responses if of_lifetimes else ():
            refuse_episodes(response, self.frame)
        return prediction.with_shared_bounds()

    def _weights(self, frame: pd.DataFrame) -> np.ndarray:
        weights = row_weights(self.wts, self.model, self.covariates.responses, frame)
        if self.paths:
            return self.paths.weights(weights)
        return weights * self.cells.weights(frame) if self.cells and self.wts is None else weights

    def _population(self, frame: pd.DataFrame) -> Population:
        weights = np.ones((1, len(frame))) if self.by is None else self._weights(frame)
        return averages.population_of(self.groups, frame, self.by, weights)

    def _quantity(
        self, frame: pd.DataFrame, keeping_groups: Sequence[str] = (), population: Population | None = None
    ) -> Quantity:
        """On some rows, which stay in the groups that the columns `keeping_groups` first gave them."""
        prediction = self._prediction(frame)
        if all(math.isfinite(response.family.horizon) for response in prediction.responses):
            of_lifetimes = not (self.scale == "link" or self.dpar or self.nlpar)
            prediction = self._from_one_origin(prediction, of_lifetimes)
        if keeping_groups:
            first = {name: column(self.frame, name).array for name in keeping_groups}
            prediction = prediction.with_groups_of(self.groups.with_outer_levels(frame).assign(**first))
        return integrated(self._given_groups(prediction), population or self._population(self.frame))

    def _given_groups(self, prediction: Prediction) -> Quantity:
        """What was asked for, with the group effects that the predictor has."""
        if self.scale != "link" and not (self.dpar or self.nlpar):
            quantity = quantities.expectation_per_trial(prediction)
            return mean_score(quantity) if self.scores else quantity
        compute = quantities.linear_predictor if self.scale == "link" else quantities.expectation
        return compute(prediction.with_one_trial(prediction.responses), self.dpar, self.nlpar)

    def _unknown(self, frames: Sequence[pd.DataFrame]) -> np.ndarray:
        """A mask of the rows of a balanced grid that, in any of these versions, the model cannot estimate."""
        if self.cells is None:
            return np.zeros(len(self.frame), bool)
        return np.any([self.cells.inestimable(frame) for frame in frames], axis=0)

    def _estimates(
        self,
        estimand: Estimand,
        frame: pd.DataFrame,
        elasticity: bool = False,
        sides: Sequence[pd.DataFrame] = (),
    ) -> Estimates:
        """The estimand by row or averaged. `sides` are the rows that it compares, if not those of `frame`."""
        unknown = self._unknown(sides or [frame])
        if self.by is None and self.paths:
            return self.paths.by_person(estimand)
        if self.by is None:
            return averages.by_row(estimand, frame).without(unknown.repeat(math.prod(estimand.lead)))
        # An absent alternative has a probability, zero, but no utility and no elasticity.
        shares = not (elasticity or self.scale == "link" or self.dpar or self.nlpar)
        situations = self.situations if shares else None
        return averages.averaged(estimand, frame, self.by, self._weights(self.frame), situations, unknown)

    @property
    def _outcome(self) -> str:
        return outcome_name(
            self.covariates.responses, self.dpar or self.nlpar, self.scale == "link", self.scores
        )

    def _with_columns(self, meaning: Meaning, table: pd.DataFrame) -> Meaning:
        """The meaning, with the part that each of the table's columns plays."""
        covariates = self.covariates
        inputs = set(covariates.inputs) - covariates.likelihood_only
        factors = {name for name in inputs if covariates.discrete(name)}
        if self.id:
            inputs.add(self.id)
            factors.add(self.id)
        data = table.columns[table.columns.get_loc(self.present.columns[-1]) + 1 :]
        # A column of the data gets a `_` where a result takes its name.
        read = inputs | {f"{name}_" for name in inputs}
        return replace(
            meaning,
            predictors=[name for name in data if name in read],
            bystanders=[str(name) for name in data if name not in read],
            factors=sorted(factors | {f"{name}_" for name in factors}),
            groups=sorted(covariates.groups),
            series=self.situations.alternative if self.situations else meaning.series,
            ordered=all(response.family.intercept == "thresholds" for response in covariates.responses),
        )

    def _reported(self, parts: Iterable[Estimates], meaning: Meaning) -> Any:
        result = self.present(parts, meaning.null or 0.0)
        if not self.present.summary:
            return result
        meaning = self._with_columns(meaning.presented(self.present), result)
        return meaning.attached(result, self.groups.treatments)

    def _answer(
        self, parts: Iterable[Estimates], meaning: Meaning, within: Sequence[str] = (), of_means: bool = True
    ) -> Any:
        contrasts, null = contrasted(parts, self.hypothesis, meaning.null or 0.0, within)
        if contrasts is not parts:
            label = f"{'ratio' if null == 1 else 'contrast'} of {meaning.label}"
            meaning = replace(meaning, label=label, unit_range=False)
        if self.hypothesis is not None:
            meaning = replace(meaning, null=null)
        answer = self._reported(contrasts, meaning)
        of_means = of_means and not (within or self.scale == "link" or self.dpar or self.nlpar)
        return with_horizon(answer, self.covariates.responses) if of_means else answer

    def _curves(self, times: np.ndarray, kind: str) -> Estimand:
        population = self._population(self.frame)
        prediction = self._prediction(self.frame)
        averaged = self.by is not None or bool(population.terms)
        if not self.paths:
            return curves(self._from_one_origin(prediction), times, kind, averaged).integrated(population)
        self.paths.require_complete(self.covariates.predictors, times.max())
        self.paths.require_same_effects(prediction, population.terms)
        return self.paths.curves(prediction, times, kind, averaged).integrated(population)

    def _median_survival(self, median: MedianSurvival) -> Any:
        """The median of each row's curve, or of each averaged curve."""
        survival = self._curves(median.times, "survival")
        if self.by is None:
            medians = self._estimates(median.of_rows(survival), self.frame)
        else:
            medians = median.of_averages(self._estimates(survival, self.frame))
        if self.hypothesis is not None:
            median.require_reached(medians)
        return self._answer([medians], Meaning(TYPES["median"].lower()), of_means=False)

    def survival(self, times: Any, kind: str) -> Any:
        """Survival, hazard or restricted mean at some times. Named contrasts compare rows at the same time."""
        response = self.model.response(self.options.get("resp"))
        if kind == "median":
            bends = self.paths.starts if self.paths else ()
            return self._median_survival(MedianSurvival(times, response, bends))
        times = read_times(times, response, kind)
        check_size(len(times) * (len(self.frame) if self.by is None else 1))
        estimand = self._curves(times, kind)
        label = TYPES[kind].lower()
        meaning = Meaning(
            label, time_label=self.covariates.responses[0].syntax.text, unit_range=kind == "survival"
        )
        return self._answer([self._estimates(estimand, self.frame)], meaning, within=["time"])

    def predictions(self, variables: Any) -> Any:
        """Predictions for the rows as they are, or for a copy of them at each value of `variables`."""
        asked, covariates = named(variables, self.covariates, []), self.covariates
        meaning = Meaning(self._outcome)
        if not asked:
            return self._answer(
                [self._estimates(Estimand.of(self._quantity(self.frame)), self.frame)], meaning
            )
        if self.situations:
            self.situations.check_settable(asked)
        for name, given in asked.items():
            if given is None and has_levels(name, covariates):
                given = covariates.span(name, 2)
            elif given is None:
                given = covariates.from_numbers(name, covariates.quantiles(name, np.arange(5) / 4))
            asked[name] = as_values(given, covariates.frame[name])
        if self.by is not None:
            self.by = list(dict.fromkeys([*asked, *self.by]))
        settings = crossed(asked).to_dict("records")
        check_size(len(settings) * (len(self.frame) if self.by is None else 1))
        frames = (self.frame.assign(**setting) for setting in settings)
        return self._answer(
            (self._estimates(Estimand.of(self._quantity(one)), one) for one in frames), meaning
        )

    def _variables(self, variables: Any) -> dict[str, Any]:
        layout = (self.situations.unit, self.situations.alternative) if self.situations else ()
        others = {*layout, *self.covariates.smoothed_groups, *self.covariates.unused}
        asked = named(variables, self.covariates, [n for n in self.covariates.predictors if n not in others])
        if not asked:
            raise ArgumentError(
                "There is no predictor to change. predictions() gives the model's predictions."
            )
        if self.situations:
            self.situations.check(asked)
        return asked

    def _changed(self, together: Sequence[Change], side: str, target: Any) -> pd.DataFrame:
        """The rows at the "high" or "low" side of some changes. An attribute changes only for `target`."""
        frame, situations, columns = self.frame, self.situations, {}
        for change in together:
            name, value = change.term, getattr(change, side)
            value = self.covariates.from_numbers(name, value) if change.derivative else value
            if situations and situations.is_attribute(name):
                rest = column(frame, name).to_numpy(object)
                value = np.where(situations.rows_of(target, frame), np.asarray(value, object), rest)
            columns[name] = value
        return frame.assign(**columns)

    def _estimand(
        self, change: Change, high: Quantity, low: Quantity, comparison: Any, slope: str
    ) -> Estimand:
        other = alongside(low)

        def parts(chunk: Chunk) -> list[np.ndarray]:
            after, before = high.compute(chunk), other(chunk)
            if not change.derivative:
                # A row that only one side can predict is missing on both.
                gaps = np.isnan(before)
                return [np.where(gaps, np.nan, after) if gaps.any() else after, before]
            top, bottom = change.high[chunk.rows, None], change.low[chunk.rows, None]
            result = (after - before) / (top - bottom)
            result = result * change.at[chunk.rows, None] if slope.endswith("ex") else result
            return [result / ((after + before) / 2) if slope.startswith("ey") else result]

        return Estimand(high, parts) if change.derivative else Estimand(high, parts, comparison)

    def _contrasts(
        self, wanted: Sequence[Sequence[Change]], comparison: Any, pattern: str, slope: str = "", cross: bool = False
    ) -> Iterator[Estimates]:  # fmt: skip
        """The effect of each set of changes; in a choice model, once for each alternative that it applies to."""
        if not wanted:
            raise DataError("These predictors take one value only, so there is nothing to compare.")
        situations = self.situations
        for together in wanted:
            first, kept = together[0], [one.term for one in together if one.keeps_groups]
            labels = {"term": first.term, "contrast": first.contrast(pattern)}
            if cross:
                each = {f"contrast_{one.term}": one.contrast(pattern) for one in together}
                labels = {"term": "cross"} | each
            attribute = situations and any(situations.is_attribute(one.term) for one in together)
            for target in situations.labels if situations and attribute else [None]:
                own = self._for_situations(first, target) if attribute and first.derivative else first
                sides = [self._changed(together, side, target) for side in ("high", "low")]
                # The error of a rule must be the same at both ends of a small step.
                population = self._population(self.frame) if own.derivative else None
                after, before = (self._quantity(side, kept, population) for side in sides)
                elasticity = own.derivative and slope.startswith("ey")
                estimand = self._estimand(own, after, before, comparison, slope)
                estimates = self._estimates(estimand, self.frame, elasticity, sides)
                yield estimates.labelled(labels | ({"changed": target} if situations else {}))

    def _for_situations(self, change: Change, target: Any) -> Change:
        """One alternative's small step, on every row of its situation."""
        assert self.situations
        # Where it is not on offer nothing changes, so any step gives the slope of zero.
        low = self.situations.broadcast(change.low, target, self.frame, absent=-1)
        high = self.situations.broadcast(change.high, target, self.frame, absent=1)
        at = self.situations.broadcast(change.at, target, self.frame, absent=0)
        return replace(change, low=low, high=high, at=at)

    def comparisons(self, variables: Any, comparison: Any, cross: bool) -> Any:
        """The effect of changing each predictor alone, or with `cross` all of them at once."""
        choose("cross", cross, (True, False))
        if cross and variables is None:
            raise ArgumentError("cross=True changes several predictors at once. Name them in variables=.")
        if callable(comparison):
            function, pattern = comparison, "{high}, {low}"
            measure = "comparison of {}"
        else:
            choose("comparison", comparison, [name + end for end in ("", "avg") for name in COMPARISONS])
            function, pattern = COMPARISONS[comparison.removesuffix("avg")]
            measure = MEASURES[comparison.removesuffix("avg")]
        asked = self._variables(variables).items()
        each = [list(changes(name, how, self.covariates, self.frame)) for name, how in asked]
        check_size(math.prod(map(len, each)) if cross else 0)
        wanted = list(product(*each)) if cross else [(one,) for own in each for one in own]
        null = 1.0 if function is np.divide else 0.0
        meaning = Meaning(measure.format(self._outcome), None if callable(comparison) else null)
        return self._answer(self._contrasts(wanted, function, pattern, cross=cross), meaning)

    @cached_property
    def _typical_nlpars(self) -> dict[str, float]:
        """The median of each non-linear parameter over some of the model's rows."""
        rows = evenly_spaced(len(self.model.rows), 50)
        request = self.fit.prediction().request
        return {
            name: float(np.median(predictor.bind(request)[""](rows)))
            for response in self.covariates.responses
            for name, predictor in response.nlpars.items()
        }

    def slopes(self, variables: Any, slope: str, eps: Any) -> Any:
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
                wanted.append(
                    Change(name, low, high, SLOPES[slope], derivative=True, keeps_groups=True, at=stepper.x)
                )
            else:
                raise ArgumentError(
                    f"A slope has no step to choose. For {name!r}: {how!r}, use comparisons()."
                )
        parts = self._contrasts([(one,) for one in wanted], *COMPARISONS["difference"], slope)
        return self._answer(parts, Meaning(MEASURES[slope].format(self._outcome), null=0.0))
