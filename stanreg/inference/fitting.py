"""A model's fit: sampled, or read from its `file=`, with a warning for each problem."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from functools import partial
from typing import Any

from stanreg.core.arguments import given, keywords
from stanreg.core.errors import choose
from stanreg.engine.job import Settings
from stanreg.inference.sampling import sample
from stanreg.model.checked import CheckedModel
from stanreg.posterior.state import FitState
from stanreg.results.health import with_warnings
from stanreg.storage.cache import REFITS, FitFile

#: The names of the options of a model, of the sampler, and of `Model.fit`.
OF_MODEL = keywords(CheckedModel)
OF_SAMPLER = [field.name for field in fields(Settings)]
OF_FIT = [*OF_SAMPLER, "file", "file_refit"]


def fit_model(
    model: CheckedModel,
    options: Mapping[str, Any],
    others: Sequence[CheckedModel] = (),
    run: Callable[[CheckedModel, Settings], FitState] | None = None,
) -> FitState:
    """Fit with the options of `Model.fit`. `run` samples a model together with `others`, its imputations."""
    settings, file, refit = Settings(**given(options, OF_SAMPLER)), options["file"], options["file_refit"]
    choose("file_refit", refit, REFITS)
    afresh = partial(run or sample, model, settings)
    result = afresh() if file is None else FitFile(file, refit, model, settings, others).fit(afresh)
    return with_warnings(result)
