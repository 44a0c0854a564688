"""A projected submodel, as a state that the one predictor reads."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanreg.design.table import as_frame
from stanreg.posterior.prediction import Prediction
from stanreg.posterior.selection.candidates import Candidates
from stanreg.posterior.selection.coefficients import Coefficients
from stanreg.posterior.selection.reference import FINAL_TOLERANCE, Reference, thinned
from stanreg.posterior.state import FitState


@dataclass(eq=False, repr=False)
class Submodel(FitState):
    """The reference's model, with draws in which the coefficients of the terms left out are zero."""

    dropped_parameters: Collection[str] = ()

    def prediction(self, newdata: Any = None, **options: Any) -> Prediction:
        """New rows need only the submodel's own columns. Valid values stand in for the others."""
        if newdata is not None:
            frame = as_frame(newdata)
            stand_ins = self.model.rows.frame.iloc[np.zeros(len(frame), int)]
            newdata = frame.assign(
                **{name: stand_ins[name].array for name in stand_ins if name in self.unused_columns}
            )
        return super().prediction(newdata, **options)


def projected(fit: FitState, candidates: Candidates, chosen: Sequence[str], ndraws: int) -> Submodel:
    """The projection of so many of a fit's draws onto these terms and the held ones."""
    response = fit.model.responses[0]
    coefficients = Coefficients(response, candidates)
    draws = thinned(fit.draws, ndraws)
    reference = Reference(response, coefficients, draws, np.ones(len(response.rows)))
    return Submodel(
        fit.model,
        reference.project([chosen], draws, FINAL_TOLERANCE),
        settings=fit.settings,
        dropped_parameters=set(np.array(coefficients.names, object)[~coefficients.active(chosen)]),
        unused_columns=frozenset(candidates.unused_columns(chosen)),
    )
