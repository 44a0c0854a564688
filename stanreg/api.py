"""The functions that take a model's description in one call."""

import inspect
from collections.abc import Iterable
from typing import Any

import pandas as pd

from stanreg.core.errors import ArgumentError, suggestion
from stanreg.fit.fit import Fit
from stanreg.fit.model import Model
from stanreg.formula.bf import Formula, Formulas


def split_options(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options of `Model`, and those of `Model.fit`."""
    of_model, of_fit = (
        [name for name, one in inspect.signature(function).parameters.items() if one.kind is one.KEYWORD_ONLY]
        for function in (Model, Model.fit)
    )
    for name in options:
        if name not in (*of_model, *of_fit):
            raise ArgumentError(f"There is no option {name!r}. {suggestion(name, [*of_model, *of_fit])}")
    return {k: v for k, v in options.items() if k in of_model}, {
        k: v for k, v in options.items() if k in of_fit
    }


def brm(formula: str | Formula | Formulas, data: Any, family: Any = "gaussian", **options: Any) -> Fit:
    """Fit a model: `Model(...).fit(...)`, with the options of both."""
    of_model, of_fit = split_options(options)
    return Model(formula, data, family, **of_model).fit(**of_fit)


def stancode(
    formula: str | Formula | Formulas,
    data: Any,
    family: Any = "gaussian",
    *,
    generated: Iterable[str] = (),
    **options: Any,
) -> str:
    """The Stan program of a model. Takes `Model`'s arguments."""
    return Model(formula, data, family, **options).stancode(generated)


def standata(
    formula: str | Formula | Formulas,
    data: Any,
    family: Any = "gaussian",
    *,
    generated: Iterable[str] = (),
    **options: Any,
) -> dict[str, Any]:
    """The data for `stancode`'s program. Takes `Model`'s arguments."""
    return Model(formula, data, family, **options).standata(generated)


class _PossiblyImproper(Model):
    def _check_posterior(self) -> None:
        """`default_prior` is how users find the prior that an improper posterior needs."""


def default_prior(
    formula: str | Formula | Formulas, data: Any, family: Any = "gaussian", **options: Any
) -> pd.DataFrame:
    """Every address that takes a prior, with its default. Takes `Model`'s arguments."""
    return _PossiblyImproper(formula, data, family, **options).default_prior()
