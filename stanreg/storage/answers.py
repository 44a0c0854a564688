"""A few of a fit's answers, which are saved with it to check the model that is rebuilt from the file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stanreg.core.indexes import evenly_spaced
from stanreg.posterior.prediction import Chunk, Prediction
from stanreg.posterior.quantities import log_likelihood
from stanreg.posterior.state import FitState

_DRAWS, _ROWS = 3, 50


def linear_predictors(prediction: Prediction) -> np.ndarray:
    """Predicted parameters x rows x draws, on the scales of their links. This never needs Stan."""

    def compute(chunk: Chunk) -> np.ndarray:
        pairs = zip(prediction.responses, chunk.ps, strict=True)
        linear = [np.broadcast_to(p.linear(name), p.shape) for one, p in pairs for name in one.predictors]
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
    found = {
        "priors": sorted({prior.text for prior in model.assigned.values()} - {""}),
        "categories": [[str(label) for label in one.family.categories or ()] for one in model.responses],
    }
    # A density among the user's own functions could be evaluated only by Stan.
    in_stan = any(stanvar.block == "functions" for stanvar in model.stanvars)
    for resp in model.separately():
        prediction, own = state.prediction(draw_ids=ids, seed=0, resp=resp), f" of {resp}" if resp else ""
        found[f"predictors{own}"] = _condensed(linear_predictors(prediction))
        if not (in_stan or model.stand_ins) and not model.unscorable(prediction.responses):
            found[f"log_lik{own}"] = _condensed(log_likelihood(prediction).array().T)
    return found


def changed_answers(state: FitState, stored: Mapping[str, Any]) -> list[str]:
    """The names of the answers that are no longer the stored ones."""
    found = answers_of(state)
    return [name for name, value in stored.items() if not _same(found.get(name), value)]


def _same(found: Any, stored: Any) -> bool:
    if not isinstance(stored, np.ndarray):
        return bool(found == stored)
    # Another machine's arithmetic differs a little, most where large terms cancel.
    size = np.abs(np.where(np.isfinite(stored), stored, 0)).max(axis=-2, keepdims=True)
    return np.shape(found) == stored.shape and np.allclose(found, stored, 0, 1e-5 * size, equal_nan=True)
