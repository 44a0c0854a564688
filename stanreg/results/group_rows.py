"""Group effects as the rows of a plot: sorted by size, and named by their levels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stanreg.posterior.state import FitState
from stanreg.terms.group import Group

#: The grouping factor, coefficient and level of each group effect, by its parameter's name.
Effects = dict[str, tuple[str, str, str]]


def _effects(fit: FitState, names: list[str]) -> Effects:
    wanted = set(names)
    return {
        name: (block.grouping.name, coefficient.label, level)
        for block in {term.block for term in fit.model.terms_of(Group)}
        for k, coefficient in enumerate(block.coefficients)
        for name, level in zip(block.names_of(k), block.grouping.names, strict=True)
        if name in wanted
    }


def _sorted(fit: FitState, names: list[str], effects: Effects) -> list[str]:
    """Each coefficient's levels from the largest median down, where the first of them stood."""
    runs: dict[Any, list[str]] = {}
    for name in names:
        runs.setdefault(effects[name][:2] if name in effects else name, []).append(name)
    medians = dict(zip(names, np.median(fit.draws.take(names), axis=1), strict=True))
    return [name for run in runs.values() for name in sorted(run, key=lambda name: -medians[name])]


def group_rows(
    fits: Mapping[Any, FitState], names: Mapping[Any, list[str]]
) -> tuple[dict[Any, list[str]], dict[str, str], str]:
    """Each fit's parameters in order, the labels of the group effects, and a title if they are all of one kind."""
    effects = {name: one for key, fit in fits.items() for name, one in _effects(fit, names[key]).items()}
    if not effects:
        return dict(names), {}, ""
    ordered = {key: _sorted(fit, names[key], effects) for key, fit in fits.items()}
    (group, coefficient), *others = {one[:2] for one in effects.values()}
    if not others and all(name in effects for own in names.values() for name in own):
        return ordered, {name: one[2] for name, one in effects.items()}, f"{coefficient} by {group}"
    return ordered, {name: f"{coef}, {group} = {level}" for name, (group, coef, level) in effects.items()}, ""
