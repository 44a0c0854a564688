"""A family's values after group effects have been added to its predictors, through any non-linear formulas."""

from collections.abc import Callable, Mapping

import numpy as np

from stanreg.families.values import NLPAR, Values
from stanreg.model.response import Response
from stanreg.posterior.population.loadings import Target
from stanreg.terms.nonlinear import NonLinear
from stanreg.terms.predictor import Predictor
from stanreg.terms.scope import Request

Offsets = Mapping[Target, np.ndarray]


def _added(p: Values, offsets: Offsets) -> Values:
    """The values with the offsets of the family's own predictors."""
    for target, offset in offsets.items():
        if target.nlpar:
            continue
        linear = p.linear(target.name)
        if target.step is not None:
            offset = offset * (np.arange(len(linear)) == target.step)[:, None, None]
        p = p.with_value(target.name, linear + offset, p.link(target.name))
    return p


class Shifts:
    """Adds offsets to one response's predictors."""

    def __init__(self, response: Response, request: Request) -> None:
        self.response = response
        self.nlpars = {name: predictor.bind(request)[""] for name, predictor in response.nlpars.items()}
        terms = (term for predictor in response.all_predictors for term in predictor.terms_of(NonLinear))
        self.curves = {term: term.bind_curve(request) for term in terms}

    def on_rows(self, p: Values, rows: np.ndarray) -> Callable[[Offsets], Values]:
        """What gives the values under any offsets, from those without."""
        if not self.nlpars:
            return lambda offsets: _added(p, offsets)
        nlpars = {name: share(rows) for name, share in self.nlpars.items()}
        unshifted = {term: curve(rows, nlpars) for term, curve in self.curves.items()}

        def with_curves(predictor: Predictor, value: np.ndarray, moved: dict[str, np.ndarray]) -> np.ndarray:
            for term in predictor.terms_of(NonLinear):
                value = value - unshifted[term] + self.curves[term](rows, moved)
            return value

        def shifted(offsets: Offsets) -> Values:
            values = _added(p, offsets)
            moved: dict[str, np.ndarray] = {}
            # Each parameter comes after those that its own formula names.
            for name, predictor in self.response.nlpars.items():
                offset = offsets.get(Target(name, nlpar=True), 0)
                moved[name] = with_curves(predictor, nlpars[name], moved) + offset
                values = values.with_value(name + NLPAR, moved[name])
            for name, predictor in self.response.predictors.items():
                if name in p:  # A parameter that is asked for alone comes without the others.
                    linear = with_curves(predictor, values.linear(name), moved)
                    values = values.with_value(name, linear, p.link(name))
            return values

        return shifted
