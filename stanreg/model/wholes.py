"""A family's simplexes, vectors and correlation matrices, as parameters of one response."""

from collections.abc import Sequence

import numpy as np

from stanreg.core.draws import Draws
from stanreg.core.fragment import Fragment
from stanreg.core.parameter import FURTHER, Namer, Parameter, Section, Slot
from stanreg.families.base import Whole
from stanreg.terms.group_block import correlation


class Wholes:
    def __init__(self, wholes: Sequence[Whole], resp: str, suffix: str, namer: Namer) -> None:
        self.parameters: list[Parameter] = []
        #: What Stan samples, with the name under which the family reads it.
        self.sampled: list[tuple[str, Parameter]] = []
        self._names: dict[str, list[str]] = {}
        self._sizes = {f"K{one.name}{suffix}": len(one.labels) for one in wholes}
        for k, one in enumerate(wholes, 1):
            stem, size = "_".join(filter(None, [one.name, resp])), f"K{one.name}{suffix}"
            slot = Slot(one.name, group=one.group, resp=resp, default=one.prior)
            section, stan = Section(one.title, FURTHER.rank + 5), one.name + suffix
            if one.type in ("simplex", "vector"):
                names = [
                    namer.claim(f"{stem}[{','.join(filter(None, [one.group, at]))}]") for at in one.labels
                ]
                stan += f"_{k}" * bool(one.group)
                slots = [slot] if one.type == "simplex" else [slot] * len(names)
                own = [Parameter(stan, one.type, (size,), (len(names),), names, slots, section)]
            elif len(one.labels) > 1:
                own = list(correlation(stan, size, one.labels, slot, stem, section, namer))
            else:
                continue
            self.parameters += own
            self.sampled.append((one.name, own[0]))
            self._names.setdefault(one.name, []).extend(filter(None, own[-1].names))

    def fragments(self) -> list[Fragment]:
        context = {"sizes": self._sizes, "correlations": [one for one in self.parameters if one.derived]}
        return [Fragment("wholes.stan.j2", context, self._sizes, self.parameters)] if self.parameters else []

    def read(self, draws: Draws) -> dict[str, np.ndarray]:
        """Each name's public values, as elements x 1 x draws."""
        return {name: draws.take(names)[:, None] for name, names in self._names.items()}
