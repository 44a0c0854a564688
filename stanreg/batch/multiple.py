"""`brm_multiple`: one model on several imputed data sets."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from stanreg.batch.names import seed_of
from stanreg.core.arguments import PathLike, entry_point, given
from stanreg.core.errors import ArgumentError, DataError, StanregError, StanregWarning, listing, warn
from stanreg.design.levels import Levels
from stanreg.engine.job import Settings
from stanreg.engine.progress import Progress
from stanreg.fit.fit import Fit
from stanreg.fit.model import Model
from stanreg.inference.fitting import OF_FIT, OF_MODEL, fit_model
from stanreg.inference.sampling import pooled, sample
from stanreg.model.checked import CheckedModel, FamilyLike, FormulaLike, PriorLike, StanvarLike
from stanreg.posterior.state import FitState
from stanreg.terms.scope import Rows


def _levels(values: pd.Series) -> tuple[Any, ...] | None:
    if pd.api.types.is_numeric_dtype(values):
        return None
    levels = Levels.learn(values)
    return levels.names, levels.ordered


def _parameter_names(model: Model) -> list[Any]:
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
    ours, theirs = _parameter_names(first), _parameter_names(other)
    if odd := sorted(set(ours) ^ set(theirs), key=str):
        raise DataError(
            f"It differs from the first data set in {listing(odd)}, so the draws cannot be pooled. "
            "Give all of them the same columns and levels."
        )


def _on(model: Model, rows: Rows) -> Model:
    if model.latent:  # Its latent values and subsets belong to its rows.
        return model.rebuilt_on(rows.frame)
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


def _sample(others: list[Model], model: CheckedModel, settings: Settings) -> FitState:
    first = sample(model, settings)
    fits, seed = [first], first.info.seed if first.info else None
    with Progress("Fitting data sets", len(others) + 1, silent=settings.silent) as progress:
        for number, other in enumerate(others, 2):
            progress.done = len(fits)
            try:
                fits.append(sample(other, replace(settings, seed=seed_of(number, seed), silent=True)))
            except StanregError as error:
                raise type(error)(f"Data set {number}: {error}") from None
    return pooled(fits) if others else first


@entry_point
def brm_multiple(
    formula: FormulaLike, datasets: Iterable[Any], family: FamilyLike = "gaussian", *, prior: PriorLike = None,
    knots: Mapping[str, Any] | None = None,
    stanvars: StanvarLike = None, sample_prior: str | bool = "no", reformulate: bool = True,
    data2: Mapping[str, Any] | None = None,
    drop_unused_levels: bool = True, chains: int = 4, iter: int = 2000, warmup: int | None = None, thin: int = 1,
    cores: int | None = None, threads: int | None = None, init: Any = None, control: Mapping[str, Any] | None = None,
    seed: int | None = None, algorithm: str = "sampling", backend: str | None = None, silent: bool = False,
    file: PathLike | None = None, file_refit: str = "on_change",
) -> Fit:  # fmt: skip
    """Fit a model to each of several imputed data sets, and pool the draws.

    Levels, bases and default priors come from the first data set and hold for all, so that the pooled draws
    mean one thing. Convergence is judged within each data set. The other arguments are those of `brm`.

    Args:
        datasets: A list of tables, one for each imputation.

    Returns:
        One fit with the chains of all data sets. Its `rhats` has R-hat within each.

    Examples:
        >>> import stanreg
        >>> imputed = [{"x": [1, 2, gap, 4, 5, 6], "y": [1.2, 1.9, 3.4, 3.8, 5.1, 6.3]} for gap in (2.8, 3.3)]
        >>> stanreg.brm_multiple("y ~ x", imputed, chains=2, backend="stanli", seed=1, silent=True).ndraws()
        4000
    """
    single = isinstance(datasets, str | Mapping) or hasattr(datasets, "columns")
    if single or not isinstance(datasets, Iterable) or not (tables := list(datasets)):
        raise ArgumentError(
            "datasets must be a list of tables, one for each imputation. For one table, use brm."
        )
    first, *others = _models(formula, tables, family, given(locals(), OF_MODEL))
    return Fit(fit_model(first, given(locals(), OF_FIT), others, partial(_sample, others)))
