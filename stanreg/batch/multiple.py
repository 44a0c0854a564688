"""`brm_multiple`: one model on several imputed data sets."""

import copy
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from stanreg.api import split_options
from stanreg.batch.names import seed_of
from stanreg.core.errors import ArgumentError, DataError, StanregError, StanregWarning, choose, listing, warn
from stanreg.design.levels import Levels
from stanreg.engine.job import Settings
from stanreg.engine.progress import Progress
from stanreg.fit.fit import Fit
from stanreg.fit.model import Model
from stanreg.formula.bf import Formula, Formulas
from stanreg.inference.sampling import pooled, sample
from stanreg.posterior.state import FitState
from stanreg.storage.cache import REFITS, FitFile
from stanreg.terms.scope import Rows


def _levels(values: pd.Series) -> tuple[Any, ...] | None:
    if pd.api.types.is_numeric_dtype(values):
        return None
    levels = Levels.learn(values)
    return levels.names, levels.ordered


def _meaning(model: Model) -> list[Any]:
    """What the draws are draws of."""
    names = [name for parameter in model.parameters for name in parameter.names]
    return [*names, *(label for one in model.responses for label in one.family.categories or ())]


def _check_alike(first: Model, other: Model) -> None:
    for name, values in first.rows.frame.items():
        if name not in other.rows.frame or _levels(values) != _levels(other.rows.frame[name]):
            raise DataError(
                f"Column {name!r} has another type, or other levels or another order of them, than in the first "
                "data set, so the draws cannot be pooled. Make it alike in all, merging any rare levels."
            )
    ours, theirs = _meaning(first), _meaning(other)
    if odd := sorted(set(ours) ^ set(theirs), key=str):
        raise DataError(
            f"It differs from the first data set in {listing(odd)}, so the draws cannot be pooled. "
            "Give all of them the same columns and levels."
        )


def _on(model: Model, rows: Rows) -> Model:
    moved = copy.copy(model)
    moved.rows, moved.original = rows, model.original and _on(model.original, rows)
    return moved


def _models(formula: Any, datasets: list[Any], family: Any, options: Mapping[str, Any]) -> list[Model]:
    """The model that was learned from the first data set, on the rows of each."""
    models: list[Model] = []
    said: set[str] = set()
    for number, data in enumerate(datasets, 1):
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", StanregWarning)
                own = Model(formula, data, family, **options)
            if models:
                _check_alike(models[0], own)
                own = _on(models[0], Rows(own.rows.frame))
        except StanregError as error:
            raise type(error)(f"Data set {number}: {error}") from None
        for message in (str(one.message) for one in caught if str(one.message) not in said):
            said.add(message)
            warn(f"Data set {number}: {message}")
        models.append(own)
    return models


def _sample(models: list[Model], settings: Settings) -> FitState:
    first = sample(models[0], settings)
    fits, seed = [first], first.info.seed if first.info else None
    with Progress("Fitting data sets", len(models), silent=settings.silent) as progress:
        for number, model in enumerate(models[1:], 2):
            progress.done = len(fits)
            try:
                fits.append(sample(model, replace(settings, seed=seed_of(number, seed), silent=True)))
            except StanregError as error:
                raise type(error)(f"Data set {number}: {error}") from None
    return pooled(fits) if len(fits) > 1 else first


def brm_multiple(
    formula: str | Formula | Formulas, datasets: Iterable[Any], family: Any = "gaussian", **options: Any
) -> Fit:
    """Fit a model to each of several imputed data sets, and pool the draws.

    Levels, bases and default priors come from the first data set and hold for all, so that the pooled draws
    mean one thing. Convergence is judged within each data set. Takes the options of `brm`.
    """
    single = isinstance(datasets, str | Mapping) or hasattr(datasets, "columns")
    if single or not isinstance(datasets, Iterable) or not (tables := list(datasets)):
        raise ArgumentError(
            "datasets must be a list of tables, one for each imputation. For one table, use brm."
        )
    of_model, of_fit = split_options(options)
    file, refit = of_fit.pop("file", None), of_fit.pop("file_refit", "on_change")
    choose("file_refit", refit, REFITS)
    settings, models = Settings(**of_fit), _models(formula, tables, family, of_model)
    if file is None:
        fit = Fit(_sample(models, settings))
    else:
        fit = Fit(
            FitFile(file, refit, models[0], settings, models[1:]).fit(lambda: _sample(models, settings))
        )
    for problem in fit.summary().problems:
        warn(problem)
    return fit
