"""A few of a fit's answers, which are saved with it to check the model that is rebuilt from the file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stanreg.core.indexes import evenly_spaced
from stanreg.posterior.prediction import Chunk, Prediction
from stanreg.posterior.quantities import log_likelihood
from stanreg.posterior.state import FitState

#: The numbers of draws and of rows at which answers are kept.
_DRAWS = 3
_ROWS = 50
#: Another machine's arithmetic differs by less than this share of the largest value, even where large terms cancel.
_TOLERANCE = 1e-5


def linear_predictors(prediction: Prediction) -> np.ndarray:
    """Predicted parameters x rows x draws, on the scales of their links. This never needs Stan."""

    def compute(chunk: Chunk) -> np.ndarray:
        linear = []
        for response, p in zip(prediction.responses, chunk.ps, strict=True):
            linear += [np.broadcast_to(p.linear(name), p.shape) for name in response.predictors]
        return np.stack(linear)

    count = sum(len(response.predictors) for response in prediction.responses)
    return prediction.collect(compute, (count, len(prediction.draws)))


def _condensed(values: np.ndarray) -> np.ndarray:
    """Some rows, and the mean size of all."""
    size = np.abs(values).mean(axis=-2, keepdims=True)
    return np.concatenate([values[..., evenly_spaced(values.shape[-2], _ROWS), :], size], axis=-2)


def answers_of(state: FitState) -> dict[str, Any]:
    """The priors, the categories, and the predictors and log likelihood of some rows at some draws."""
    model = state.model
    ids = evenly_spaced(len(state.draws), _DRAWS) + 1
    answers = {
        "priors": sorted({prior.text for prior in model.assigned.values()} - {""}),
        "categories": [list(map(str, response.family.categories or ())) for response in model.responses],
    }
    # A density among the user's own functions could be evaluated only by Stan.
    in_stan = any(stanvar.block == "functions" for stanvar in model.stanvars)
    for resp in model.separately():
        prediction = state.prediction(draw_ids=ids, seed=0, resp=resp)
        suffix = f" of {resp}" if resp else ""
        answers[f"predictors{suffix}"] = _condensed(linear_predictors(prediction))
        if not (in_stan or model.stand_ins) and not model.unscorable(prediction.responses):
            answers[f"log_lik{suffix}"] = _condensed(log_likelihood(prediction).array().T)
    return answers


def changed_answers(state: FitState, stored: Mapping[str, Any]) -> list[str]:
    """The names of the answers that are no longer the stored ones."""
    current = answers_of(state)
    return [name for name, value in stored.items() if not _same(current.get(name), value)]


def _same(current: Any, stored: Any) -> bool:
    if not isinstance(stored, np.ndarray):
        return bool(current == stored)
    if np.shape(current) != stored.shape:
        return False
    size = np.abs(np.where(np.isfinite(stored), stored, 0)).max(axis=-2, keepdims=True)
    return np.allclose(current, stored, rtol=0, atol=_TOLERANCE * size, equal_nan=True)
