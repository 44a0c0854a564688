"""The parameters other than the effects as one unconstrained vector, with their priors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy import special

from stanreg.core.constraints import Bounds, Ordered
from stanreg.core.parameter import Parameter, Slot
from stanreg.model.declaration import inside_bounds, plausible_values
from stanreg.model.starts.elements import COEFFICIENT_CLASSES
from stanreg.priors.distributions import Distribution
from stanreg.priors.matching import Assigned
from stanreg.priors.wholes import CORRELATION, SIMPLEX, beta_shapes, whole_constraint

#: The step of a difference, as a share of the quantity's plausible spread.
RELATIVE_STEP = 1e-3
#: Curvatures that keep the precision definite where a prior has none: for a coordinate with two bounds, and, in
#: units of its plausible spread, for any.
_TWO_SIDED_FLOOR = 0.1
_FLOOR = 1e-8


@dataclass(frozen=True)
class Coordinate:
    """One element of a constraint."""

    start: float
    lower: float = -np.inf
    upper: float = np.inf
    #: The plausible spread of the coordinate itself.
    scale: float = 1.0
    #: A constant is not free.
    free: bool = True
    #: With two bounds, the shapes of its beta prior. Ones give just the Jacobian.
    shape_a: float = 1.0
    shape_b: float = 1.0


@dataclass(frozen=True)
class LogPrior:
    """The log prior with the log Jacobian, its gradient, and a definite stand-in for its curvature."""

    value: float
    gradient: np.ndarray
    curvature: np.ndarray


class Coordinates:
    """A point holds each parameter's free coordinates in turn.

    Its natural values are the constraints' elements, except that ordered thresholds are summed up from their steps.
    """

    def __init__(self, assigned: Mapping[Slot, Assigned], parameters: Sequence[Parameter]) -> None:
        self._assigned = assigned
        self.places: dict[Parameter, np.ndarray] = {}
        entries: list[Coordinate] = []
        for parameter in parameters:
            is_whole = parameter.type in (CORRELATION, SIMPLEX)
            of_parameter = self._of_whole(parameter) if is_whole else self._of_elements(parameter)
            self.places[parameter] = len(entries) + np.arange(len(of_parameter))
            entries += of_parameter
        self.bounds = Bounds(
            np.array([one.lower for one in entries]), np.array([one.upper for one in entries])
        )
        self.bounded = self.bounds.one_sided | self.bounds.two_sided
        self.start = np.array([entry.start for entry in entries])
        self.scale = np.array([entry.scale for entry in entries])
        self.free = np.array([entry.free for entry in entries], bool)
        self.shape_a = np.array([entry.shape_a for entry in entries])
        self.shape_b = np.array([entry.shape_b for entry in entries])
        self._ordered = [places for parameter, places in self.places.items() if parameter.type == "ordered"]
        self._laws, self._coefficient = self._univariate_priors()

    def __len__(self) -> int:
        return len(self.start)

    def _of_whole(self, parameter: Parameter) -> list[Coordinate]:
        constraint = whole_constraint(parameter)
        prior = self._assigned[parameter.slots[0]].distribution
        arguments = prior.args if prior else (1.0,)
        if len(arguments) not in (1, parameter.size) or not isinstance(arguments[0], float):
            raise FloatingPointError("the prior is not one of numbers for this parameter")
        shapes_a, shapes_b = beta_shapes(constraint, arguments)
        return [
            Coordinate(np.log(a / b), lower, upper, shape_a=a, shape_b=b)
            for a, b, lower, upper in zip(
                shapes_a[:, 0], shapes_b[:, 0], constraint.lower, constraint.upper, strict=True
            )
        ]

    def _of_elements(self, parameter: Parameter) -> list[Coordinate]:
        priors = [self._assigned[slot] for slot in parameter.slots]
        centre, scale = plausible_values(parameter, priors)
        lower = np.array([prior.lower for prior in priors])
        upper = np.array([prior.upper for prior in priors])
        values = inside_bounds(centre, scale, lower, upper)
        constant = np.array([prior.name == "constant" for prior in priors], bool)
        numbers = [prior.distribution.args[0] for prior in compress(priors, constant) if prior.distribution]
        if not all(isinstance(number, float) for number in numbers):
            raise FloatingPointError("a constant is no number")  # Its declaration tells the user.
        values[constant] = numbers
        if parameter.type == "ordered":
            steps = Ordered(len(values))
            values = steps.elements(values)
            lower = steps.lower
            upper = steps.upper
        lower = np.where(constant, -np.inf, lower)
        upper = np.where(constant, np.inf, upper)
        start = Bounds(lower, upper).free(values[:, None])[:, 0]
        scale = np.where(np.isinf(lower) & np.isinf(upper), scale, 1.0)
        return [
            Coordinate(start[k], lower[k], upper[k], scale[k], not constant[k]) for k in range(len(start))
        ]

    def _univariate_priors(self) -> tuple[list[tuple[Distribution, list[int]]], np.ndarray]:
        """Each distinct prior with its places, and which places are coefficients."""
        laws: dict[str, tuple[Distribution, list[int]]] = {}
        coefficient = np.zeros(len(self), bool)
        for parameter, places in self.places.items():
            for slot, place in zip(parameter.slots, places, strict=False):
                prior = self._assigned[slot]
                coefficient[place] = slot.class_ in COEFFICIENT_CLASSES
                if prior.distribution and prior.distribution.numeric:
                    if prior.text not in laws:
                        laws[prior.text] = prior.distribution, []
                    laws[prior.text][1].append(place)
        return list(laws.values()), coefficient

    def natural(self, point: np.ndarray) -> np.ndarray:
        values = self.bounds.constrained(point[:, None])[:, 0]
        for places in self._ordered:
            values[places] = np.cumsum(values[places])
        return values

    def with_natural(self, point: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The point, moved to the natural values that are not NaN. None of those may be an ordered threshold."""
        return np.where(np.isnan(values), point, self.bounds.free(values[:, None])[:, 0])

    def slopes(self, point: np.ndarray) -> np.ndarray:
        """Each element's derivative in its own coordinate; zero for a constant."""
        sizes = np.exp(self.bounds.log_slopes(point[:, None])[:, 0])
        return sizes * np.where(self.bounded, self.bounds.side, 1) * self.free

    def jacobian(self, point: np.ndarray) -> np.ndarray:
        """The derivatives of `natural`."""
        matrix = np.diag(self.slopes(point))
        for places in self._ordered:
            matrix[places] = np.cumsum(matrix[places], axis=0)
        return matrix

    def log_prior(self, point: np.ndarray, flat: bool = False) -> LogPrior:
        """With `flat`, the coefficients' priors are left out. So is any that depends on other parameters."""
        values = self.natural(point)
        jacobian = self.jacobian(point)
        steps = RELATIVE_STEP * np.abs(jacobian.diagonal()) * self.scale + ~self.free
        densities = np.zeros((3, len(self)))
        for law, places in self._laws:
            densities[:, places] = law.log_density(values[places] + np.outer([-1, 0, 1], steps[places]))
        if flat:
            densities[:, self._coefficient] = 0
        below, at, above = densities
        gradient = jacobian.T @ ((above - below) / (2 * steps))
        curvature = (jacobian.T * (np.abs(above - 2 * at + below) / steps**2)) @ jacobian

        # The log Jacobian of one bound is the coordinate itself. At a mode its transform adds a curvature of about 1.
        one_sided = self.bounds.one_sided
        two_sided = self.bounds.two_sided
        share = special.expit(point)
        beta = self.shape_a * special.log_expit(point) + self.shape_b * special.log_expit(-point)
        beta_slope = self.shape_a * (1 - share) - self.shape_b * share
        beta_curvature = (self.shape_a + self.shape_b) * share * (1 - share) + _TWO_SIDED_FLOOR
        diagonal = one_sided + two_sided * beta_curvature + ~self.free + _FLOOR / self.scale**2
        return LogPrior(
            at.sum() + point[one_sided].sum() + beta[two_sided].sum(),
            gradient + one_sided + two_sided * beta_slope,
            curvature + np.diag(diagonal),
        )

    def value_of(self, parameter: Parameter, natural: np.ndarray) -> np.ndarray:
        """A parameter as Stan has it."""
        elements = natural[self.places[parameter]]
        if parameter.type in (CORRELATION, SIMPLEX):
            return whole_constraint(parameter).assembled(elements[:, None]).reshape(parameter.shape)
        return elements.reshape(parameter.shape, order="F")

    def values(self, point: np.ndarray) -> dict[str, np.ndarray]:
        """Every parameter at a point, by its name in Stan."""
        natural = self.natural(point)
        return {parameter.stan: self.value_of(parameter, natural) for parameter in self.places}
