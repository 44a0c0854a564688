"""Other priors for a compiled program, whose common priors are data."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stanreg.core.parameter import Parameter
from stanreg.formula.nodes import Call
from stanreg.model.common_priors import common_priors
from stanreg.model.declaration import Declaration
from stanreg.priors.distributions import Distribution

#: A normal prior outside the table of common ones counts as flat at this many times its width.
_FLAT = 1e8
_NORMAL = Distribution("normal", (), Call("normal", (), ()))


def data_with_priors(
    declarations: Sequence[Declaration],
    flat: Mapping[Parameter, Collection[int]],
    normal: Mapping[Parameter, Mapping[int, tuple[float, float]]],
) -> dict[str, Any]:
    """The data that make some elements' priors flat, and give others a normal one with this mean and sd.

    Elements are given by their positions. A prior that the program states in its text stays in force.
    """
    table = {}
    data: dict[str, Any] = {}
    for declaration in declarations:
        parameter = declaration.parameter
        if declaration.common is None:
            continue
        dropped = flat.get(parameter, ())
        table[parameter] = {k: prior for k, prior in declaration.common.items() if k not in dropped}
        table[parameter] |= {k: replace(_NORMAL, args=args) for k, args in normal.get(parameter, {}).items()}
        widths = f"{parameter.stan}_normal_2"
        if widths in declaration.data:
            positions = declaration.data[f"{parameter.stan}_normal_at"] - 1
            data[widths] = declaration.data[widths] * np.where(np.isin(positions, list(dropped)), _FLAT, 1)
    return data | dict(common_priors(table).data)
