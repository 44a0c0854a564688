"""Proper priors in the data's units, for coefficients that would otherwise be flat."""

import numpy as np

from stanreg.core.errors import ImproperPosteriorError
from stanreg.core.parameter import Slot
from stanreg.model.checked import CheckedModel
from stanreg.model.exact_fit import refuse_exact_fit
from stanreg.priors.prior import Prior

#: The prior's standard deviation for the effect of one standard deviation of a column (Gelman et al. 2008).
_SCALE = 2.5
#: The least `sigma` of an exact fit, as a share of the response's spread.
_LEAST_SIGMA = 1e-3
#: A declared level without rows has a column of zeros. It gets the prior of a level that half of the rows have.
_INDICATOR_SD = 0.5


def _floors(model: CheckedModel) -> list[Prior]:
    """A lower bound for the `sigma` of each response that its predictors fit exactly."""
    floors = []
    for response in model.responses:
        if "sigma" not in response.scalars:
            continue
        try:
            refuse_exact_fit(response, response.rows_in(model.rows), model.assigned)
        except ImproperPosteriorError:
            assigned = model.assigned[response.scalars["sigma"].slots[0]]
            if assigned.source is None:
                floors.append(
                    Prior(assigned.text, "sigma", resp=response.name, lb=_LEAST_SIGMA * response.spread)
                )
    return floors


def weak_priors(model: CheckedModel) -> list[Prior]:
    """A normal prior for each flat coefficient, which no change of a column's units alters, and any floor of sigma."""
    scales: dict[Slot, float] = {}
    for response in model.responses:
        for predictor in response.all_predictors:
            in_units = predictor.scope.dpar.main and response.family.link == "identity"
            unit = (float(np.std(response.y)) if in_units else 0) or 1.0
            rows = response.rows_in(model.rows)
            for effects in (one for term in predictor.terms for one in term.effects(rows)):
                for slot, column in zip(effects.slots, effects.matrix.T, strict=False):
                    if np.ptp(column) > 0:
                        scales[slot] = unit / column.std()
                    elif column[0]:
                        # A constant column is an intercept, which must reach the response's level.
                        scales[slot] = (unit + in_units * abs(np.mean(response.y))) / abs(column[0])
                    else:
                        scales[slot] = unit / _INDICATOR_SD
    return _floors(model) + [
        Prior(
            f"normal(0, {_SCALE * scales.get(slot, 1.0):.3g})", slot.class_, slot.coef, slot.group, slot.resp,
            "" if slot.dpar == "mu" else slot.dpar, slot.nlpar,
        )
        for slot, assigned in model.assigned.items()
        if assigned.flat and slot.class_ == "b" and not slot.nlpar
    ]  # fmt: skip
