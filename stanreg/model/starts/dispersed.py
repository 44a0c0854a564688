"""Starts that cover each parameter's plausible range evenly: a Latin hypercube (McKay and others 1979)."""

from collections.abc import Mapping, Sequence

import numpy as np

from stanreg.model.checked import CheckedModel
from stanreg.model.classes import Classes
from stanreg.model.declaration import Declaration, plausible_values
from stanreg.model.starts.elements import Elements

#: A free number starts within this many of its plausible spreads of its centre.
_SPREADS = 2
#: The log distance of a start from a single bound, less that of the usual value: from a twentieth to three times.
_LOG_DISTANCES = (-3, 1)
#: Starts from a prior leave out this much of each tail.
_TAIL = 0.005
#: So many of a mixture's starts are drawn in toward their median, to this share of their distance.
_NEAR_STARTS = 10
_NEAR_SHARE = 0.2
#: Intercepts that must rise start at least this share of their spread apart.
_LEAST_STEP = 0.01


def evenly(rng: np.random.Generator, rounds: Sequence[int]) -> np.ndarray:
    """Numbers between 0 and 1 in a random order. A round of n has one in every nth of the range."""
    return np.concatenate([(rng.permutation(size) + rng.uniform(0.1, 0.9, size)) / size for size in rounds])


def dispersed_values(model: CheckedModel, elements: Elements, rounds: Sequence[int]) -> np.ndarray:
    """Starts x elements, round after round."""
    rng = np.random.default_rng(0)  # A fixed design: which modes are found should not depend on the seed.
    ranges = _curve_ranges(model)
    values = np.empty((sum(rounds), len(elements)))
    for k, slot in enumerate(elements.slots):
        positions = evenly(rng, rounds)
        values[:, k] = _around_centre(elements, k, positions)
        if slot.nlpar and slot.class_ == "b":
            values[:, k] = _anywhere(elements, k, positions, values[:, k], ranges, rng)
    return values


def _curve_ranges(model: CheckedModel) -> list[tuple[float, float]]:
    """The ends of each covariate of a curve, and of its response."""
    columns = []
    for predictor in model.predictors:
        for curve in filter(None, (term.curved_share(model.rows) for term in predictor.terms)):
            if not curve.parameters:
                columns += [*curve.data.values(), predictor.scope.y]
    return [(float(np.nanmin(column)), float(np.nanmax(column))) for column in columns]


def _around_centre(elements: Elements, k: int, positions: np.ndarray) -> np.ndarray:
    lower = elements.lower[k]
    upper = elements.upper[k]
    if np.isfinite(lower) and np.isfinite(upper):
        return lower + positions * (upper - lower)
    if np.isinf(lower) and np.isinf(upper):
        return elements.centre[k] + _SPREADS * elements.scale[k] * (2 * positions - 1)
    bound = lower if np.isfinite(lower) else upper
    return bound + (elements.usual[k] - bound) * np.exp(np.interp(positions, [0, 1], _LOG_DISTANCES))


def _anywhere(
    elements: Elements,
    k: int,
    positions: np.ndarray,
    around_centre: np.ndarray,
    ranges: Sequence[tuple[float, float]],
    rng: np.random.Generator,
) -> np.ndarray:
    """A parameter of a curve is often a place on a covariate's axis, or a height on the response's."""
    options = []
    if elements.slots[k].coef == "Intercept":
        options = [low + positions * (high - low) for low, high in ranges]
    distribution = elements.priors[k].distribution
    if distribution and distribution.numeric:
        from_prior = distribution.frozen().ppf(_TAIL + (1 - 2 * _TAIL) * positions)
        options += [from_prior] * max(1, len(options))
    options.insert(0, around_centre)
    values = np.array(options)[rng.integers(len(options), size=len(positions)), np.arange(len(positions))]
    return np.where((values > elements.lower[k]) & (values < elements.upper[k]), values, around_centre)


def class_starts(
    classes: Classes,
    declarations: Sequence[Declaration],
    table: Mapping[str, np.ndarray],
    rounds: Sequence[int],
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The dispersed starts, adjusted for a mixture, and the default start of its ordered intercepts, if any.

    The first starts stay near each component's own part of the data, since a component that starts far from all
    rows loses them and never comes back.
    """
    rng = np.random.default_rng(0)
    table = dict(table)
    of_classes = {parameter for k in range(classes.count) for parameter in classes.parameters(k)}
    by_name = {entry.parameter.stan: entry for entry in declarations if entry.parameter in of_classes}
    for name, declaration in by_name.items():
        if declaration.parameter.type == "ordered" and declaration.start is not None:
            table[name] = declaration.start + _SPREADS * (2 * evenly(rng, rounds)[:, None] - 1)
        elif name in table:
            values = table[name] = table[name].copy()
            # Drawn in toward their own median, the starts stay within any bounds.
            middle = np.median(values, axis=0)
            values[:_NEAR_STARTS] = middle + _NEAR_SHARE * (values[:_NEAR_STARTS] - middle)
    if not classes.constrained(generic=True):
        return table, {}
    names = [intercept.stan for intercept in classes.intercepts]
    centres, scales = np.hstack(
        [plausible_values(by_name[name].parameter, by_name[name].priors) for name in names]
    )
    rising = np.sort(centres) + _LEAST_STEP * scales.min() * np.arange(len(names))
    table |= zip(names, np.sort([table[name] for name in names], axis=0), strict=True)
    return table, dict(zip(names, rising, strict=True))
