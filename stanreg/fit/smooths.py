"""A fit's smooth terms, each on its own."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, choose, suggestion
from stanreg.fit.base import FitBase
from stanreg.formula.nodes import deparse
from stanreg.formula.parse import parse
from stanreg.plots.effects import ConditionalEffects
from stanreg.posterior.effects.conditional import SUMMARIES, Effect, check_resolution, interval_summariser
from stanreg.posterior.effects.grids import Covariates, as_values, crossed, spelled
from stanreg.posterior.prediction import CHUNK_CELLS, Prediction
from stanreg.posterior.summaries import Summariser
from stanreg.terms.smooth import Smooth


def _title(term: Smooth) -> str:
    return f"{term.scope.prefix or 'mu'}: {term.covariates.text}"


def _summarised(term: Smooth, prediction: Prediction, summariser: Summariser) -> pd.DataFrame:
    share, count = term.bind(prediction.request, np.zeros_like), len(prediction.frame)
    chunks = np.array_split(np.arange(count), min(count, count * len(prediction.draws) // CHUNK_CELLS + 1))
    return pd.DataFrame(np.vstack([summariser(share(rows)) for rows in chunks]), columns=SUMMARIES)


class Smooths(FitBase):
    def conditional_smooths(
        self,
        smooths: str | Sequence[str] | None = None,
        int_conditions: Mapping[str, Any] | None = None,
        *,
        prob: float = 0.95,
        robust: bool = True,
        surface: bool = True,
        resolution: int = 100,
        ndraws: int | None = None,
        draw_ids: Sequence[int] | None = None,
        seed: int | None = None,
    ) -> ConditionalEffects:
        """Each `s()` or `t2()` term's part of its predictor, under a name such as `"mu: s(x)"`.

        `smooths` picks terms as they are written. Two numeric covariates give a surface, or with
        `surface=False` a few curves; further ones give panels. `int_conditions` sets a covariate's values.
        """
        check_resolution(resolution)
        choose("surface", surface, (True, False))
        if not isinstance(int_conditions, Mapping | None):
            raise ArgumentError("int_conditions is a dict of values by predictor, such as {'z': [0, 1]}.")
        covariates, given = Covariates(self.model, self.model.responses), dict(int_conditions or {})
        covariates.check("int_conditions", given)
        summariser, found = interval_summariser(prob, robust), []
        for term in self._smooths(smooths):
            names = sorted(term.covariates.columns, key=covariates.discrete)
            plane = surface and len(term.covariates.variables) > 1 and len(names) > 1
            values = {
                name: as_values(given[name], covariates.frame[name])
                if name in given
                else covariates.span(name, resolution)
                if k <= plane
                else covariates.landmarks(name)
                for k, name in enumerate(names)
            }
            grid = crossed(values)
            prediction = self.prediction(grid, ndraws=ndraws, draw_ids=draw_ids, seed=seed)
            titles = [
                ", ".join(f"{k} = {spelled(row[k])}" for k in names[2:]) for row in grid.to_dict("records")
            ]
            table = grid.assign(
                **{f"effect{k}__": grid[name] for k, name in enumerate(names[:2], 1)},
                cond__=[title or "1" for title in titles],
            ).join(_summarised(term, prediction, summariser))
            found.append(Effect(_title(term), tuple(names[:2]), table, _title(term), surface=plane))
        return ConditionalEffects(found)

    def _smooths(self, wanted: str | Sequence[str] | None) -> list[Smooth]:
        terms = self.model.terms_of(Smooth)
        if not terms:
            raise ArgumentError("The model has no s() or t2() term. Use conditional_effects().")
        known = [term.covariates.text for term in terms]
        texts = [deparse(parse(text)) for text in ([wanted] if isinstance(wanted, str) else wanted or known)]
        for text in texts:
            if text not in known:
                raise ArgumentError(f"{text!r} is not a smooth of the model. {suggestion(text, known)}")
        return [term for term in terms if term.covariates.text in texts]
