"""A family's simplexes, vectors and correlation matrices, as parameters of one response."""

from collections.abc import Sequence

import numpy as np

from stanreg.core.draws import Draws
from stanreg.core.fragment import Fragment
from stanreg.core.parameter import FURTHER, Namer, Parameter, Section, Slot
from stanreg.families.base import Whole
from stanreg.terms.group_block import correlation

#: In the summary, they come just after the family's further parameters.
_RANK = FURTHER.rank + 5


def _parameters(whole: Whole, number: int, resp: str, suffix: str, namer: Namer) -> list[Parameter]:
    """A simplex or a vector; or a Cholesky factor and then its correlation matrix; or nothing, for a matrix of one."""
    stem = "_".join(filter(None, [whole.name, resp]))
    stan = whole.name + suffix
    size = f"K{stan}"
    slot = Slot(whole.name, group=whole.group, resp=resp, default=whole.prior)
    section = Section(whole.title, _RANK)
    if whole.type not in ("simplex", "vector"):
        if len(whole.labels) < 2:
            return []
        return list(correlation(stan, size, whole.labels, slot, stem, section, namer))

    indexes = [",".join(filter(None, [whole.group, label])) for label in whole.labels]
    names = [namer.claim(f"{stem}[{index}]") for index in indexes]
    if whole.group:
        stan += f"_{number}"
    # A simplex has one prior as a whole, and a vector has it for each element.
    slots = [slot] if whole.type == "simplex" else [slot] * len(names)
    return [Parameter(stan, whole.type, (size,), (len(names),), names, slots, section)]


class Wholes:
    """The parameters that a family lists in `wholes()`: those that are several numbers, shared by all rows."""

    def __init__(self, wholes: Sequence[Whole], resp: str, suffix: str, namer: Namer) -> None:
        self.parameters: list[Parameter] = []
        #: What Stan samples, with the name under which the family reads it.
        self.sampled: list[tuple[str, Parameter]] = []
        self._public_names: dict[str, list[str]] = {}
        self._sizes = {f"K{whole.name}{suffix}": len(whole.labels) for whole in wholes}
        for number, whole in enumerate(wholes, 1):
            parameters = _parameters(whole, number, resp, suffix, namer)
            if not parameters:
                continue
            self.parameters += parameters
            self.sampled.append((whole.name, parameters[0]))
            self._public_names.setdefault(whole.name, []).extend(filter(None, parameters[-1].names))

    def fragments(self) -> list[Fragment]:
        """The fragment that declares them; none if there are none."""
        if not self.parameters:
            return []
        correlations = [parameter for parameter in self.parameters if parameter.derived]
        context = {"sizes": self._sizes, "correlations": correlations}
        return [Fragment("wholes.stan.j2", context, self._sizes, self.parameters)]

    def read(self, draws: Draws) -> dict[str, np.ndarray]:
        """Each name's public values, as elements x 1 x draws."""
        return {name: draws.take(names)[:, None] for name, names in self._public_names.items()}
