"""Conditional effects: predictions along one or two predictors, with the others held still."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.arguments import whole_number
from stanreg.core.errors import ArgumentError, choose, warn
from stanreg.design.levels import Levels
from stanreg.design.table import as_frame
from stanreg.model.response import Response
from stanreg.posterior import quantities
from stanreg.posterior.effects.averages import alongside
from stanreg.posterior.effects.cells import Cells
from stanreg.posterior.effects.grids import Covariates, as_values, check_size, crossed, spelled
from stanreg.posterior.effects.group_effects import INCLUDE, GroupEffects
from stanreg.posterior.effects.points import at_exposure, observed_shares
from stanreg.posterior.effects.row_keys import single_values
from stanreg.posterior.effects.situations import Situations
from stanreg.posterior.population.closed_forms import Outcome
from stanreg.posterior.population.curves import integrated_along
from stanreg.posterior.population.integral import Population, in_new_groups, integrated
from stanreg.posterior.prediction import Chunk, Prediction
from stanreg.posterior.quantities import Quantity
from stanreg.posterior.summaries import Summariser

SUMMARIES = ["estimate__", "se__", "lower__", "upper__"]
_METHODS = {
    "posterior_epred": "posterior_epred", "fitted": "posterior_epred", "posterior_linpred": "posterior_linpred",
    "posterior_predict": "posterior_predict", "predict": "posterior_predict",
}  # fmt: skip


@dataclass(frozen=True)
class Effect:
    """One effect's table, with what a plot of it needs to know."""

    name: str
    #: The one or two predictors in `effect1__` and `effect2__`.
    variables: tuple[str, ...]
    #: Has `effect1__`, `cond__` and the `SUMMARIES`, and perhaps `effect2__` and `cats__`.
    table: pd.DataFrame
    #: What the estimates are, and what `cats__` holds.
    label: str
    category_label: str = ""
    #: The first predictor has labels, not numbers.
    discrete: bool = False
    surface: bool = False
    probability: bool = False
    #: The outcome's categories, if they have an order and the estimates are their chances or their mean rank.
    ranks: Sequence[Any] = ()
    #: The first predictor is a grouping factor whose levels have no order of their own.
    unordered_groups: bool = False
    #: The model's rows that a rug marks, given the first row of a panel's table.
    data: Callable[[Any], pd.DataFrame] | None = None
    #: Some draws for each row of the table, for spaghetti.
    draws: np.ndarray | None = None
    #: The data on the estimates' scale, in `observed__`, beside the predictors and `cases__`; None on other scales.
    points: Callable[[], pd.DataFrame] | None = None
    #: What was done with the effects of each grouping factor.
    group_effects: Mapping[str, str] = field(default_factory=dict)
    #: The values of the other columns that the estimates depend on, where all panels share them.
    held: Mapping[str, Any] = field(default_factory=dict)


def check_resolution(resolution: Any) -> None:
    whole_number("resolution", resolution, 2, 100_000)


def mean_score(chances: Quantity) -> Quantity:
    """The mean of ordered categories that count as 1, 2, 3, ..., and a hurdle as 0; of each response, if several."""
    responses = chances.prediction.responses

    def score(response: Response, values: np.ndarray) -> np.ndarray:
        return np.tensordot(1.0 - response.family.off_scale + np.arange(len(values)), values, 1)

    if len(responses) == 1:
        return Quantity(chances.prediction, lambda chunk: score(responses[0], chances.compute(chunk)))

    def scores(chunk: Chunk) -> np.ndarray:
        return np.stack(
            list(map(score, responses, quantities.by_response(chances, chances.compute(chunk), axis=0)))
        )

    return Quantity(
        chances.prediction, scores, pd.Index([response.name for response in responses], name="resp")
    )


def spaghetti_draws(spaghetti: Any, options: Mapping[str, Any], count: int) -> int:
    """How many of `count` draws get a line: all that the user chose, or else up to 100."""
    choose("spaghetti", spaghetti, (True, False))
    if options.get("draw_ids") is not None:
        return spaghetti * np.size(options["draw_ids"])
    return spaghetti * whole_number("ndraws", options.get("ndraws", min(count, 100)), 1, count)


def with_some_draws(summariser: Summariser, kept: int, values: np.ndarray) -> np.ndarray:
    """The summaries, followed by `kept` evenly spaced draws."""
    some = values[..., np.linspace(0, values.shape[-1] - 1, kept).astype(int)]
    return np.concatenate([summariser(values), some], axis=-1)


def read_conditions(conditions: Any, covariates: Covariates) -> pd.DataFrame:
    """A row for each condition, named in `cond__`."""
    if conditions is None or (isinstance(conditions, Mapping) and not conditions):
        return pd.DataFrame({"cond__": ["1"]})
    frame = as_frame(conditions).drop_duplicates()
    covariates.check("conditions", frame.columns.drop("cond__", errors="ignore"))
    if "cond__" not in frame:
        rows = frame.to_dict("records")
        titles = [", ".join(f"{k} = {spelled(v)}" for k, v in row.items()) for row in rows]
        frame["cond__"] = titles if frame.index.dtype.kind == "i" else frame.index.map(str)
    if frame.empty or frame["cond__"].duplicated().any():
        raise ArgumentError("conditions needs at least one row, and a different name in cond__ for each.")
    for name in frame.columns[frame.isna().any()].difference(list(covariates.groups)):
        raise ArgumentError(f"conditions lacks a value of {name!r}. Give one, or leave the column out.")
    return frame.reset_index(drop=True)


def read_int_conditions(given: Any, covariates: Covariates) -> dict[str, Any]:
    """The values to show, by predictor."""
    if not isinstance(given, Mapping | None):
        raise ArgumentError("int_conditions is a dict of values by predictor, such as {'z': [0, 1]}.")
    covariates.check("int_conditions", given or {})
    return dict(given or {})


def matching_rows(covariates: Covariates, condition: Mapping[Any, Any]) -> np.ndarray:
    """A mask of the rows whose factors are as a condition sets them, and which hold any cases."""
    mask = covariates.cases > 0
    for name, value in condition.items():
        if covariates.discrete(name) and pd.notna(value):
            levels = Levels.learn(covariates.frame[name])
            mask &= levels.codes(covariates.frame[name]) == levels.position(value)
    return mask


@dataclass(frozen=True)
class Conditional:
    """One response's conditional effects. `predict` makes the prediction on a grid."""

    predict: Callable[[GroupEffects, pd.DataFrame, bool], Prediction]
    #: What is done with the group effects, given the columns that are named and what is predicted.
    group_effects: Callable[[set[str], Outcome], GroupEffects]
    covariates: Covariates
    conditions: pd.DataFrame
    int_conditions: Mapping[str, Any]
    summariser: Summariser
    method: str = "posterior_epred"
    categorical: bool | None = None
    resolution: int = 100
    surface: bool = False
    dpar: str | None = None
    nlpar: str | None = None
    situations: Situations | None = None
    #: How many draws to keep, for spaghetti.
    kept: int = 0

    def __post_init__(self) -> None:
        choose("method", self.method, _METHODS)
        choose("categorical", self.categorical, (None, True, False))
        check_resolution(self.resolution)

        family, parameter = self.response.family, self.dpar or self.nlpar
        if parameter and self.kind == "posterior_predict":
            raise ArgumentError("dpar and nlpar have no predictive draws. Use method='posterior_epred'.")
        if self.categorical and not self.situations and (parameter or not family.categories):
            raise ArgumentError("categorical=True needs an outcome with categories, and no dpar or nlpar.")
        if family.categories and not parameter and self.kind != "posterior_linpred":
            if self.categorical is False and family.intercept != "thresholds":
                raise ArgumentError("Unordered categories have no average. Use categorical=True, or dpar=.")
            draws_labels = self.kind == "posterior_predict" and not family.vector_valued
            if self.categorical is not False and draws_labels:
                raise ArgumentError("The chance of each category needs method='posterior_epred'.")

    @property
    def response(self) -> Response:
        return self.covariates.responses[0]

    @property
    def kind(self) -> str:
        return _METHODS[self.method]

    def read(self, effects: Any) -> list[tuple[str, ...]]:
        """The effects that were named, or those that the model estimates."""
        if effects is None:
            layout = {self.situations.unit, self.situations.alternative} if self.situations else set()
            found = [tuple(n for n in one if n not in layout) for one in self.covariates.default_effects()]
            return list(dict.fromkeys(filter(None, found)))
        found = []
        for effect in effects if pd.api.types.is_list_like(effects) else [effects]:
            whole = not isinstance(effect, str) or effect in self.covariates.inputs
            names = (effect,) if whole else tuple(part.strip().strip("`") for part in effect.split(":"))
            if len(names) > 2 or names[1:] == names[:1]:
                raise ArgumentError(
                    f"{effect!r} is not one predictor or two, as in 'x:z'. Set more in conditions=."
                )
            found.append(names)
        return list(dict.fromkeys(found))

    def _is_binary(self, name: str) -> bool:
        """Whether a predictor is shown only at its two values, 0 and 1."""
        return not self.surface and name not in self.int_conditions and self.covariates.indicator(name)

    def _grid(self, names: Sequence[str], sources: Mapping[str, Covariates]) -> pd.DataFrame:
        """Each condition with each value of the effect. A predictor in `sources` takes its values from there."""
        values = {
            name: replace(self, covariates=sources.get(name, self.covariates))._values(name, name == names[0])
            for name in names
        }
        grid = crossed({name: list(own) for name, own in values.items()})
        effects = {f"effect{k}__": grid[name].map(values[name]) for k, name in enumerate(names, 1)}
        grid = grid.assign(**effects)
        check_size(len(grid) * len(self.conditions))
        return self.conditions.drop(columns=list(names), errors="ignore").merge(grid, how="cross")

    def _values(self, name: str, first: bool) -> dict[Any, Any]:
        """The values of a predictor, with their labels."""
        given, column = self.int_conditions.get(name), self.covariates.frame[name]
        if isinstance(given, Mapping):
            return dict(zip(as_values(list(given.values()), column), given, strict=False))
        if given is not None:
            values = as_values(given, column)
        elif self._is_binary(name):
            values = self.covariates.levels(name)
        elif first or self.surface:
            values = self.covariates.span(name, self.resolution)
        else:
            values = self.covariates.reference_values(name)
        if self.covariates.discrete(name) or not all(isinstance(value, Real) for value in values):
            return dict(zip(values, values, strict=True))
        values = sorted(values)
        rounded = np.round(values, 2).tolist()
        exact = first or self.surface or len(set(rounded)) < len(values)
        return dict(zip(values, values if exact else rounded, strict=True))

    def _per_trial(self, names: Sequence[str]) -> bool:
        """Whether the response has trials that neither the conditions nor the effect's own columns set."""
        covariates = self.covariates
        given = {*self.conditions, *(name for name in names if name not in covariates.in_terms)}
        return "trials" in self.response.additions and not covariates.trials & given

    def _unset_numbers(self) -> set[str]:
        """Numbers that also group. Their mean, or a point of their range, names no group in particular."""
        return self.covariates.grouped_numbers - {*self.conditions, *self.int_conditions}

    def _groups(self, names: Sequence[str]) -> GroupEffects:
        """What is done with the group effects along one effect."""
        named = {*self.conditions, *names} - self._unset_numbers()
        simulated = self.kind == "posterior_predict"
        outcome = Outcome(self.dpar, self.nlpar, link=self.kind == "posterior_linpred", bounded=simulated)
        groups = self.group_effects(named, outcome)
        if not (groups.by_formula or groups.setting):
            for name in sorted((groups.columns & named) - groups.included_columns):
                warn(
                    f"{name!r} groups rows only together with other columns, so it changes nothing here. "
                    "Set those in conditions= too."
                )
        return groups

    def _prediction(self, grid: pd.DataFrame, groups: GroupEffects, unset: set[str]) -> Prediction:
        # A group need not have met every level of a predictor that it is crossed with.
        crossed_groups = any(factor.columns - groups.columns for factor in groups.factors_to(INCLUDE))
        named_in_part = crossed_groups and not self.covariates.groups.isdisjoint(groups.included_columns)
        lacking = groups.included_columns if not groups.by_formula else self.covariates.groups
        unnamed = grid[list(lacking.intersection(grid))].isna().any(axis=None)
        prediction = self.predict(groups, grid, bool(unset or named_in_part or unnamed))
        if unset:
            prediction = prediction.with_groups_of(grid.assign(**dict.fromkeys(unset, np.nan)))
        return groups.applied(prediction)

    def _quantity(self, grid: pd.DataFrame, names: Sequence[str], groups: GroupEffects) -> Quantity:
        grid = groups.with_outer_levels(grid)
        unset = self._unset_numbers() & set(grid)
        if groups.setting == INCLUDE and not groups.by_formula:
            unnamed = groups.included_columns - {*self.conditions, *names, *groups.implied}
            if unnamed or unset:
                return self._over_sampled_groups(grid, names, groups, sorted(unnamed), sorted(unset))
        quantity = self._given_groups(self._prediction(grid, groups, unset), self._per_trial(names))
        if self.kind == "posterior_predict":
            return in_new_groups(quantity, groups.integrated_terms)
        population = Population(groups.integrated_terms, groups.outcome)
        if grid["effect1__"].dtype.kind == "f" and not self.covariates.discrete(names[0]):
            return integrated_along(quantity, population, grid["effect1__"].to_numpy())
        return integrated(quantity, population)

    def _over_sampled_groups(
        self,
        grid: pd.DataFrame,
        names: Sequence[str],
        groups: GroupEffects,
        unnamed: list[str],
        numbers: list[str],
    ) -> Quantity:
        """The mean over the sampled groups; for new responses, one of those groups in each draw."""
        levels, shares = groups.sampled_groups([*unnamed, *numbers])

        def in_group(level: dict[Any, Any]) -> Quantity:
            rows = grid.assign(**{name: level[name] for name in unnamed})
            prediction = self.predict(groups, rows, True).with_groups_of(rows.assign(**level))
            return self._given_groups(prediction, self._per_trial(names))

        first = in_group(levels[0])
        weights = shares[:, None]
        if self.kind == "posterior_predict":
            rng = first.prediction.request.generator("the sampled groups")
            weights = np.arange(len(levels))[:, None] == rng.choice(
                len(levels), len(first.prediction.draws), p=shares
            )

        def compute(chunk: Chunk) -> np.ndarray:
            values = (
                weight * alongside(in_group(level))(chunk)
                for level, weight in zip(levels, weights, strict=True)
            )
            return sum(values, np.zeros((1, 1)))

        return replace(first, compute=compute)

    def _given_groups(self, prediction: Prediction, per_trial: bool) -> Quantity:
        """What was asked for, with the group effects that the predictor has."""
        of_response = self.kind == "posterior_epred" and not (self.dpar or self.nlpar)
        if per_trial and of_response and self.covariates.truncated:
            return quantities.expectation_per_trial(prediction)
        if per_trial:
            prediction = prediction.with_one_trial([self.response])
        if self.kind == "posterior_linpred":
            return quantities.linear_predictor(prediction, self.dpar, self.nlpar)
        if self.kind == "posterior_predict":
            quantity = quantities.simulation(prediction, numeric=True)
        else:
            quantity = quantities.expectation(prediction, self.dpar, self.nlpar)
        if self.categorical is False and quantity.axis is not None:
            return mean_score(quantity)
        return quantity

    def _summarised(
        self, grid: pd.DataFrame, names: Sequence[str], groups: GroupEffects
    ) -> tuple[pd.DataFrame, np.ndarray]:
        held = [name for name in self.covariates.predictors if name not in grid]
        grid = self.covariates.completed(Cells(self.covariates).with_nested(grid, held, "first"))
        quantity = self._quantity(grid, names, groups)
        if not groups.by_formula:
            # A level that only fills the grid would suggest that the estimates are about it.
            unnamed = self.covariates.smoothed_groups - {*self.conditions, *names}
            grid = grid.assign(**dict.fromkeys(unnamed, np.nan))
        size = len(SUMMARIES) + self.kept
        values = quantity.reduce(partial(with_some_draws, self.summariser, self.kept), size).reshape(-1, size)
        if quantity.axis is not None:
            grid = pd.concat([grid.assign(cats__=label) for label in quantity.axis], ignore_index=True)
        summaries, draws = np.hsplit(values, [len(SUMMARIES)])
        return grid.join(pd.DataFrame(summaries, columns=SUMMARIES)), draws

    def _varied_alternatives(self, situations: Situations, varied: Sequence[str]) -> dict[Any, Covariates]:
        """The rows of each alternative whose attributes are varied: not one whose attribute never changes."""
        if not varied:
            return {None: self.covariates}
        covariates = self.covariates
        own = {
            label: covariates.of_rows(situations.rows_of(label, covariates.frame))
            for label in situations.labels
        }
        free = [name for name in varied[:1] if name not in self.int_conditions]
        return {label: rows for label, rows in own.items() if (rows.frame[free].nunique() > 1).all()} or own

    def _choices(
        self, situations: Situations, names: Sequence[str], groups: GroupEffects
    ) -> tuple[pd.DataFrame, np.ndarray]:
        situations.check([*self.conditions, *names])
        varied, tables, draws = [name for name in names if situations.is_attribute(name)], [], []
        for target, rows in self._varied_alternatives(situations, varied).items():
            grid = self._grid(names, dict.fromkeys(varied, rows))
            table, own = self._summarised(situations.offer(grid, varied, target), names, groups)
            draws.append(own)
            table["cats__"] = table[situations.alternative]
            if varied:
                title = f"{' and '.join(varied)} of {target}"
                table["cond__"] = (
                    title if len(self.conditions) == 1 else table["cond__"].astype(str) + f": {title}"
                )
                table["changed__"] = target
            tables.append(table)
        return pd.concat(tables, ignore_index=True), np.vstack(draws)

    def effect(self, names: tuple[str, ...]) -> Effect:
        """The effect of one predictor or two."""
        covariates, per_trial = self.covariates, self._per_trial(names)
        groups = self._groups(names)
        if self.situations:
            table, draws = self._choices(self.situations, names, groups)
        else:
            table, draws = self._summarised(self._grid(names, {}), names, groups)
        if table["estimate__"].isna().any():
            warn(
                f"The model has no prediction at some values of {':'.join(names)}. Set others in conditions=."
            )
        if "cats__" in table and len(names) == 1:
            table["effect2__"] = table["cats__"]
        own_scale = not (self.dpar or self.nlpar or self.kind == "posterior_linpred")
        shares = own_scale and "cats__" in table and (per_trial or "trials" not in self.response.additions)
        labelled = [
            covariates.discrete(name)
            or self._is_binary(name)
            or isinstance(self.int_conditions.get(name), Mapping)
            for name in names
        ]
        legend = self.situations.alternative if self.situations else self.response.syntax.text
        family, first = self.response.family, covariates.frame[names[0]]
        ordinal = own_scale and family.intercept == "thresholds"
        unordered = first.dtype.kind == "O" and not Levels.learn(first).ordered
        effect = Effect(
            ":".join(names), names, table, self._label(shares, per_trial), legend,
            labelled[0], self.surface and len(names) == 2 and not any(labelled), shares,
            ranks=(family.categories or ()) if ordinal else (), draws=draws if self.kept else None,
            data=self._rows_shown, group_effects=groups.treatments, held=self._held(table, names),
            unordered_groups=unordered and names[0] in covariates.groups - set(self.int_conditions),
        )  # fmt: skip
        has_points = own_scale and not self.situations
        return replace(effect, points=lambda: self._points(effect)) if has_points else effect

    def _held(self, table: pd.DataFrame, names: Sequence[str]) -> dict[str, Any]:
        """What the grid holds still and no title names. Exposures come first, since they set the scale."""
        covariates = self.covariates
        silent = {*names, *covariates.likelihood_only, *covariates.unused}
        silent |= covariates.groups - covariates.in_terms
        if self._per_trial(names):
            silent |= covariates.trials - covariates.in_terms
        if self.situations:
            silent |= {self.situations.unit, self.situations.alternative}
        others = [name for name in covariates.inputs if name in table and name not in silent]
        others.sort(key=lambda name: name in covariates.predictors)
        return single_values(table, others)

    def _rows_shown(self, shown: pd.Series) -> pd.DataFrame:
        """The rows whose factors match a panel's conditions, and of the alternative that it changes."""
        frame = self.covariates.frame
        rows = matching_rows(self.covariates, {name: shown[name] for name in self.conditions})
        if self.situations and "changed__" in shown:
            rows &= self.situations.rows_of(shown["changed__"], frame)
        return frame[rows]

    def _label(self, shares: bool, per_trial: bool) -> str:
        name = self.dpar or self.nlpar or self.response.syntax.text
        if self.kind == "posterior_linpred":
            return f"{name} (link scale)"
        if name != self.response.syntax.text:
            return name
        if shares:
            return "Share" if self.response.family.vector_valued else "Probability"
        if self.categorical is False and self.response.family.categories:
            return f"{name} (mean rank)"
        if np.isfinite(horizon := self.response.family.horizon):
            return f"{name} (restricted mean to {horizon:.4g})"
        return f"{name} per trial" if per_trial else name

    def _points(self, effect: Effect) -> pd.DataFrame:
        """For each condition, the rows whose factors match it."""
        frame, names, parts = self.covariates.frame.reset_index(drop=True), list(effect.variables), []
        frame, names = frame.assign(cases__=self.covariates.cases), [*names, "cases__"]
        shares, categories = observed_shares(self.response, frame), self.response.family.categories
        for condition in self.conditions.to_dict("records"):
            others = {name: value for name, value in condition.items() if name not in names}
            rows = frame.loc[matching_rows(self.covariates, others), names].assign(cond__=condition["cond__"])
            first = effect.table[effect.table["cond__"] == condition["cond__"]].head(1)
            held = {
                name: first[name].iloc[0]
                for name in self.covariates.inputs
                if name not in names and len(first)
            }
            values = at_exposure(self.response, shares, frame, frame.assign(**held))
            if "trials" in self.response.additions and not self._per_trial(effect.variables):
                at = frame if self.covariates.trials & set(names) else first
                trials = self.response.known(at, likelihood=False)["trials"]
                values = values.mul(np.broadcast_to(trials, len(shares)), axis=0)
            if "cats__" in effect.table:
                parts += [rows.assign(cats__=c, observed__=values[k]) for k, c in enumerate(categories or ())]
            else:
                scores = np.arange(1, values.shape[1] + 1) - self.response.family.off_scale
                parts.append(rows.assign(observed__=values @ scores))
        return pd.concat(parts, ignore_index=True).dropna(subset=["observed__", "cond__"])
