"""The sentence under a figure that says where the other predictors are held."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_MOST_NAMED = 6


def _short(value: Any) -> str:
    if not isinstance(value, float | np.floating):
        return str(value)
    size = abs(float(value))
    # A centred predictor's mean is zero but for rounding.
    if size < 1e-12:
        return "0"
    return f"{value:.0f}" if 100 <= size < 1e9 else f"{value:.3g}"


def held_note(panels: Sequence[Mapping[str, Any]]) -> str:
    """Such as "Held at age = 60, arm = drug."; "" if the panels hold nothing still."""
    values: dict[str, dict[str, None]] = {}
    for held in panels:
        for name, value in held.items():
            values.setdefault(name, {})[_short(value)] = None
    if not values:
        return ""
    # Spaces that do not break keep a name on the line of its value.
    settings = [
        f"{name}\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}{' or '.join(own)}" for name, own in values.items()
    ]
    shown = ", ".join(settings[:_MOST_NAMED])
    if len(settings) > _MOST_NAMED:
        shown += f" and {len(settings) - _MOST_NAMED} more (see the table)"
    everywhere = all(len(held) == len(values) for held in panels)
    return f"Held at {shown}." if everywhere else f"Where not varied, held at {shown}."
