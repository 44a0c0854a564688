"""A fit's smooth terms, each on its own."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, choose, suggestion
from stanreg.formula.nodes import deparse
from stanreg.formula.parse import parse
from stanreg.plots.effects import ConditionalEffects
from stanreg.posterior.effects import conditional
from stanreg.posterior.effects.conditional import SUMMARIES, Effect, spaghetti_draws, with_some_draws
from stanreg.posterior.effects.grids import Covariates, as_values, crossed, spelled
from stanreg.posterior.prediction import CHUNK_CELLS, Prediction
from stanreg.posterior.state import FitState, Names
from stanreg.posterior.summaries import Summariser
from stanreg.terms.smooth import Smooth


def _summarised(term: Smooth, prediction: Prediction, summariser: Summariser, kept: int) -> list[np.ndarray]:
    """The summaries of a smooth on each row, and `kept` of its draws."""
    share = term.bind(prediction.request, np.zeros_like)
    count = len(prediction.frame)
    chunks = np.array_split(np.arange(count), min(count, count * len(prediction.draws) // CHUNK_CELLS + 1))
    values = np.vstack([with_some_draws(summariser, kept, share(rows)) for rows in chunks])
    return np.hsplit(values, [len(SUMMARIES)])


def conditional_smooths(
    fit: FitState, smooths: Names, int_conditions: Mapping[str, Any] | None, summariser: Summariser, surface: bool,
    resolution: int, options: dict[str, Any], spaghetti: bool,
) -> ConditionalEffects:  # fmt: skip
    """Each smooth's part of its predictor, on a grid of its covariates."""
    conditional.check_resolution(resolution)
    choose("surface", surface, (True, False))
    covariates = Covariates(fit.model, fit.model.responses)
    given = conditional.read_int_conditions(int_conditions, covariates)
    kept = spaghetti_draws(spaghetti, options, len(fit.draws))
    effects = []
    for term in _smooths(fit, smooths):
        names = sorted(term.covariates.columns, key=covariates.discrete)
        plane = surface and term.covariates.factors.count(None) > 1 and len(names) > 1
        values = {}
        for k, name in enumerate(names):
            if name in given:
                values[name] = as_values(given[name], covariates.frame[name])
            elif k == 0 or (k == 1 and plane):
                values[name] = covariates.span(name, resolution)
            else:
                values[name] = covariates.reference_values(name)
        grid = crossed(values)
        summaries, draws = _summarised(term, fit.prediction(grid, **options), summariser, kept)
        titles = [", ".join(f"{k} = {spelled(row[k])}" for k in names[2:]) for row in grid.to_dict("records")]
        table = grid.assign(
            **{f"effect{k}__": grid[name] for k, name in enumerate(names[:2], 1)},
            cond__=[title or "1" for title in titles],
        ).join(pd.DataFrame(summaries, columns=SUMMARIES))
        title = f"{term.scope.prefix or 'mu'}: {term.covariates.text}"
        effect = Effect(
            title, tuple(names[:2]), table, title, discrete=covariates.discrete(names[0]), surface=plane,
            data=lambda _: covariates.frame, draws=draws if kept else None,
        )  # fmt: skip
        effects.append(effect)
    return ConditionalEffects(effects, summariser)


def _smooths(fit: FitState, wanted: Names) -> list[Smooth]:
    terms = fit.model.terms_of(Smooth)
    if not terms:
        raise ArgumentError("The model has no s() or t2() term. Use conditional_effects().")
    known = [term.covariates.text for term in terms]
    texts = [deparse(parse(text)) for text in ([wanted] if isinstance(wanted, str) else wanted or known)]
    for text in texts:
        if text not in known:
            raise ArgumentError(f"{text!r} is not a smooth of the model. {suggestion(text, known)}")
    return [term for term in terms if term.covariates.text in texts]
