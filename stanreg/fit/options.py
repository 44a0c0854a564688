"""The options that `brm` and `update` pass on to a model and its fit."""

import inspect
from collections.abc import Callable
from typing import Any

from stanreg.core.errors import ArgumentError, suggestion
from stanreg.fit.model import Model


class PossiblyImproper(Model):
    """A model that is asked only which priors it takes."""

    def _check_posterior(self) -> None:
        """`default_prior` is how users find the prior that an improper posterior needs."""


def keywords(function: Callable[..., Any]) -> list[str]:
    return [
        name for name, one in inspect.signature(function).parameters.items() if one.kind is one.KEYWORD_ONLY
    ]


def split_options(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options of `Model`, and those of `Model.fit`."""
    of_model, of_fit = keywords(Model), keywords(Model.fit)
    for name in options:
        if name not in (*of_model, *of_fit):
            raise ArgumentError(f"There is no option {name!r}. {suggestion(name, [*of_model, *of_fit])}")
    return {k: v for k, v in options.items() if k in of_model}, {
        k: v for k, v in options.items() if k in of_fit
    }
