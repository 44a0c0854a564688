"""The functions that take a model's description in one call."""

import os
from collections.abc import Iterable
from typing import Any

import pandas as pd

from stanreg.fit.fit import Fit
from stanreg.fit.model import Model
from stanreg.fit.options import PossiblyImproper, split_options
from stanreg.formula.bf import Formula, Formulas
from stanreg.storage.fits import load_state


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


def default_prior(
    formula: str | Formula | Formulas, data: Any, family: Any = "gaussian", **options: Any
) -> pd.DataFrame:
    """Every address that takes a prior, with its default. Takes `Model`'s arguments."""
    return PossiblyImproper(formula, data, family, **options).default_prior()


def load(path: str | os.PathLike[str], family: Any = None) -> Fit:
    """Open a saved fit. No code in the file is run, and no compiler is needed.

    Args:
        path: The file, with or without `.stanreg`.
        family: A custom family with its callables, or a family defined outside stanreg; or a list of them.
    """
    return Fit(load_state(path, family, Model))
