"""Group effects as the rows of a plot: sorted by size, and named by their levels."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from stanreg.posterior.state import FitState
from stanreg.terms.group import Group


class _Effect(NamedTuple):
    """What one group effect is of."""

    group: str
    coefficient: str
    level: str


def _effects(fit: FitState, names: list[str]) -> dict[str, _Effect]:
    """The group effects among some parameters, by name."""
    wanted = set(names)
    return {
        name: _Effect(block.grouping.name, coefficient.label, level)
        for block in {term.block for term in fit.model.terms_of(Group)}
        for k, coefficient in enumerate(block.coefficients)
        for name, level in zip(block.names_of(k), block.grouping.names, strict=True)
        if name in wanted
    }


def _sorted(fit: FitState, names: list[str], effects: Mapping[str, _Effect]) -> list[str]:
    """Each coefficient's levels from the largest median down, where the first of them stood."""
    runs: dict[Any, list[str]] = {}
    for name in names:
        effect = effects.get(name)
        key = (effect.group, effect.coefficient) if effect else name
        runs.setdefault(key, []).append(name)
    medians = dict(zip(names, np.median(fit.draws.take(names), axis=1), strict=True))
    return [name for run in runs.values() for name in sorted(run, key=lambda name: -medians[name])]


def group_rows(
    fits: Mapping[Any, FitState], names: Mapping[Any, list[str]]
) -> tuple[dict[Any, list[str]], dict[str, str], str]:
    """Each fit's parameters in order, the labels of the group effects, and a title if they are all of one kind."""
    effects: dict[str, _Effect] = {}
    for key, fit in fits.items():
        effects |= _effects(fit, names[key])
    if not effects:
        return dict(names), {}, ""
    ordered = {key: _sorted(fit, names[key], effects) for key, fit in fits.items()}
    kinds = {(effect.group, effect.coefficient) for effect in effects.values()}
    only_effects = all(name in effects for listed in names.values() for name in listed)
    if len(kinds) == 1 and only_effects:
        group, coefficient = kinds.pop()
        return ordered, {name: effect.level for name, effect in effects.items()}, f"{coefficient} by {group}"
    labels = {
        name: f"{effect.coefficient}, {effect.group} = {effect.level}" for name, effect in effects.items()
    }
    return ordered, labels, ""
