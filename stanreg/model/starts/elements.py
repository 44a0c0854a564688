"""The numbers among a model's parameters that can be given any start within their bounds."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from stanreg.core.parameter import Parameter, Slot
from stanreg.model.checked import CheckedModel
from stanreg.model.declaration import inside_bounds, plausible_values
from stanreg.priors.matching import Assigned

COEFFICIENT_CLASSES = ("b", "Intercept")
_ELEMENTWISE_TYPES = ("real", "vector", "matrix")


class Elements:
    """A table with an entry for each such number. Its attributes are the columns."""

    def __init__(
        self,
        model: CheckedModel,
        parameters: Sequence[Parameter],
        sds: Collection[Parameter] = (),
        assigned: Mapping[Slot, Assigned] | None = None,
    ) -> None:
        """`sds` are variance components, as is any hyperparameter whose class begins with "sd".

        `assigned` takes the place of the model's priors.
        """
        assigned = assigned or model.assigned
        #: For each parameter, which of its elements are in the table, and their entries.
        self.places: dict[Parameter, tuple[np.ndarray, np.ndarray]] = {}
        self.slots: list[Slot] = []
        owners: list[Parameter] = []
        centres: list[float] = []
        scales: list[float] = []
        for parameter in parameters:
            priors = [assigned[slot] for slot in parameter.slots]
            free = np.flatnonzero([prior.name != "constant" for prior in priors])
            if parameter.type not in _ELEMENTWISE_TYPES or parameter.fragile or not free.size:
                continue
            self.places[parameter] = free, len(self.slots) + np.arange(len(free))
            centre, scale = plausible_values(parameter, priors)
            self.slots += [parameter.slots[k] for k in free.tolist()]
            owners += [parameter] * len(free)
            centres += list(centre[free])
            scales += list(scale[free])
        self.priors = [assigned[slot] for slot in self.slots]
        self.centre = np.array(centres)
        self.scale = np.array(scales)
        self.lower = np.array([prior.lower for prior in self.priors])
        self.upper = np.array([prior.upper for prior in self.priors])
        self.usual = inside_bounds(self.centre, self.scale, self.lower, self.upper)

        self.coefficient = np.array([slot.class_ in COEFFICIENT_CLASSES for slot in self.slots], bool)
        #: Scales and shapes: those with a lower bound that are no coefficients.
        self.positive = ~self.coefficient & np.isfinite(self.lower) & np.isinf(self.upper)
        of_hierarchies = {
            parameter.stan for term in model.terms if term.hierarchical for parameter in term.parameters
        }
        #: The parameters of a prior that several effects share.
        self.hyperparameter = ~self.coefficient & np.isin(
            [owner.stan for owner in owners], [*of_hierarchies, *(sd.stan for sd in sds)]
        )
        named_sd = np.array([slot.class_.startswith("sd") for slot in self.slots], bool)
        declared_sd = np.array([owner in sds for owner in owners], bool)
        #: The variance components.
        self.component = (self.hyperparameter & named_sd | declared_sd) & np.isfinite(self.lower)
        stated = np.array([bool(prior.source and prior.distribution) for prior in self.priors], bool)
        #: The coefficients that the user has given a prior.
        self.informed = self.coefficient & stated

    def __len__(self) -> int:
        return len(self.slots)

    def unset(self) -> np.ndarray:
        """A value for each entry, none of which is given yet."""
        return np.full(len(self), np.nan)

    def by_slot(self, values: Mapping[Slot, float]) -> np.ndarray:
        """Values for some slots as a column, with NaN for the others and for any outside their bounds."""
        column = np.array([values.get(slot, np.nan) for slot in self.slots])
        return np.where((column > self.lower) & (column < self.upper), column, np.nan)

    def by_name(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """Whole parameters, by their names in Stan, as a column."""
        column = self.unset()
        for parameter, (free, entries) in self.places.items():
            if parameter.stan in values:
                column[entries] = np.ravel(values[parameter.stan], order="F")[free]
        return column

    def in_stan(self, column: np.ndarray) -> dict[str, np.ndarray]:
        """A column's values, on its last axis, as Stan's parameters. Any other axis comes first."""
        values = {}
        for parameter, (free, entries) in self.places.items():
            if len(free) < parameter.size:
                values[f"{parameter.stan}_free"] = column[..., entries]
            else:
                shape = (*column.shape[:-1], *parameter.shape)
                values[parameter.stan] = column[..., entries].reshape(shape, order="F")
        return values
