"""A Cox model's log likelihood with exact derivatives. Differences would cost a pass for each pair of splines."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stanreg.families.additions.observation import RIGHT
from stanreg.families.baselines import SmoothBaseline
from stanreg.families.builtin.cox import Cox, event_times
from stanreg.model.checked import CheckedModel
from stanreg.model.laplace.coordinates import Coordinates
from stanreg.model.laplace.factors import Factor
from stanreg.model.laplace.inputs import Inputs


def has_smooth_hazard(model: CheckedModel) -> bool:
    """Whether the model is one Cox response with a log link and the smooth baseline."""
    family = model.responses[0].family
    smooth = isinstance(family, Cox) and isinstance(family.baseline, SmoothBaseline)
    return smooth and family.link == "log" and len(model.responses) == 1


class HazardLikelihood:
    """It serves as `Likelihood` does. It puts an event within a window at the middle, and ignores `ub`."""

    def __init__(self, model: CheckedModel, coordinates: Coordinates, factors: Sequence[Factor]) -> None:
        from scipy import sparse

        (response,) = model.responses
        family: Any = response.family
        known = response.known(model.rows.frame)
        times = event_times(response.encoded(model.rows.frame), known)
        predictor = next(iter(Inputs(model, coordinates, factors)))
        self._design = predictor.design
        self._offset = np.reshape(predictor.offset, (-1, 1))
        #: The effects follow the baseline's weights as they do the coefficients, so none counts as shared.
        self.shared: list[int] = []
        self.not_spread = self.shared
        self.serial = self.shared
        self.dispersed = False
        self._weights = known.get("weights", np.ones(len(times)))[:, None]
        self._events = np.flatnonzero(known.get("cens", 0 * times) != RIGHT)

        basis = family.basis
        count = len(family.baseline.strata)
        strata = known.get("stratum", 0 * times).astype(int)

        def by_stratum(splines: np.ndarray) -> Any:
            """Rows x the splines of all strata, each with a height of one."""
            rows, columns = np.nonzero(splines)
            values = splines[rows, columns] * basis.flat_weights[columns]
            places = rows, strata[rows] * basis.size + columns
            return sparse.csr_array((values, places), (len(times), count * basis.size))

        entries = np.broadcast_to(known.get("lb", 0.0), times.shape)
        self._exposures = by_stratum(basis.cumulative(times) - basis.cumulative(entries))
        self._hazards = by_stratum(basis.hazard(times))[self._events]

        width = self._design.shape[1]
        sampled = np.concatenate([coordinates.places[parameter] for _, parameter in response.wholes.sampled])
        selection = sparse.identity(width, format="csr")[width - len(coordinates) + sampled]
        self._log_heights = sparse.csr_array(family.baseline.log_heights() @ selection)

    def _terms(self, points: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The value averaged over the points, and at each point the rows' weighted risks and the splines' heights."""
        log_risks = self._design @ points + self._offset
        risks = self._weights * np.exp(log_risks)
        heights = np.exp(self._log_heights @ points)
        log_hazards = log_risks[self._events] + np.log(self._hazards @ heights)
        total = np.sum(self._weights[self._events] * log_hazards) - np.sum(
            risks * (self._exposures @ heights)
        )
        return float(total) / points.shape[1], risks, heights

    def value(self, points: np.ndarray) -> float:
        return self._terms(points)[0]

    def linearised(self, points: np.ndarray, point: np.ndarray) -> tuple[float, np.ndarray, Any]:
        """The value, gradient and information, averaged over some points."""
        from scipy import sparse

        def diagonal(values: np.ndarray) -> Any:
            return sparse.csr_array(sparse.diags(values))

        value, risks, heights = self._terms(points)
        event_weights = self._weights[self._events]
        by_row = -np.mean(risks * (self._exposures @ heights), axis=1)
        by_row[self._events] += event_weights[:, 0]
        observed = np.mean(heights * (self._hazards.T @ (event_weights / (self._hazards @ heights))), axis=1)
        by_spline = observed - np.mean(heights * (self._exposures.T @ risks), axis=1)
        gradient = self._design.T @ by_row + self._log_heights.T @ by_spline

        # Rows x splines: the events that are expected, and each spline's share of those that happened.
        typical = heights.mean(axis=1)
        expected = diagonal(risks.mean(axis=1)) @ self._exposures @ diagonal(typical)
        shares = diagonal(1 / (self._hazards @ typical)) @ self._hazards @ diagonal(typical)
        weighted = diagonal(event_weights[:, 0]) @ shares
        among_splines = shares.T @ weighted + diagonal(expected.sum(axis=0) - weighted.sum(axis=0))
        across = (self._design.T @ expected) @ self._log_heights
        information = self._design.T @ diagonal(expected.sum(axis=1)) @ self._design + across + across.T
        information += self._log_heights.T @ among_splines @ self._log_heights
        return value, gradient, sparse.csr_array(information)
