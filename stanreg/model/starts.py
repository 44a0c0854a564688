"""Whether a posterior is known to have one mode, and dispersed starts for the search where it is not."""

from collections.abc import Mapping, Sequence

import numpy as np

from stanreg.core.parameter import Parameter, Slot
from stanreg.model.checked import CheckedModel
from stanreg.model.classes import Classes
from stanreg.model.declaration import Declaration
from stanreg.priors.matching import Assigned
from stanreg.terms.nonlinear import NonLinear

#: The starts come in rounds, and each round covers every parameter's range evenly.
ROUNDS, ROUND = 4, 20
#: So many of a mixture's starts stay near the data.
_NEAR = 10
_COEFFICIENTS = ("b", "Intercept")
_LOG_CONCAVE = {
    "",
    "constant",
    "uniform",
    "normal",
    "std_normal",
    "logistic",
    "double_exponential",
    "exponential",
}


def has_one_mode(model: CheckedModel) -> bool:
    """Whether this is a plain regression with a log-concave likelihood."""
    extra = model.stanvars or model.joint_priors or model.likelihood.parameters or model.latent.parameters
    return not extra and all(term.linear for term in model.terms) and log_concave(model)


def log_concave(model: CheckedModel) -> bool:
    """Whether the likelihood is log-concave in its predictors, under priors that cannot split its mode."""
    for response in model.responses:
        family = response.family
        distributional = any(not predictor.scope.dpar.main for predictor in response.predictors.values())
        if family.link not in family.log_concave or distributional or "trunc" in response.additions:
            return False
    dispersed = any(response.scalars for response in model.responses)
    return all(
        _harmless(model.assigned[slot], slot, centre, scale, dispersed)
        for one in model.parameters
        for slot, centre, scale in zip(
            one.slots, one.elements(one.centre), one.elements(one.scale), strict=False
        )
    )


def _harmless(prior: Assigned, slot: Slot, centre: float, scale: float, dispersed: bool) -> bool:
    """A heavy tail, or a free dispersion, lets a prior that conflicts with the data hold a mode of its own."""
    distribution = prior.distribution
    if prior.source is None or distribution is None or distribution.name == "constant":
        return True
    if not distribution.numeric:
        return False
    if slot.class_ not in _COEFFICIENTS or (prior.name in _LOG_CONCAVE and not dispersed):
        return True
    width = distribution.argument("sigma", 0.0)
    return 2 * width >= scale + abs(distribution.argument("mu", 0.0) - centre)


def is_scale(parameter: Parameter) -> bool:
    """Whether it is a scale or a shape, not a coefficient."""
    return any(slot.class_ not in _COEFFICIENTS for slot in parameter.slots)


def dispersed_starts(model: CheckedModel, declarations: Sequence[Declaration]) -> dict[str, np.ndarray]:
    """Values of the sampled parameters, one start after another along the first axis."""
    rng = np.random.default_rng(0)  # A fixed design: which modes are found should not depend on the seed.
    ranges = [ends for term in model.terms_of(NonLinear) for ends in term.ranges()]
    table = {}
    for declaration in declarations:
        parameter = declaration.parameter
        if declaration.extent is not None and parameter.size and not parameter.fragile:
            columns = [
                _values(model.assigned[slot], slot, centre, scale, ranges, rng)
                for slot, centre, scale in zip(parameter.slots, *declaration.extent, strict=True)
            ]
            table[parameter.stan] = np.reshape(np.transpose(columns), (-1, *parameter.shape), order="F")
    return table


def class_starts(
    classes: Classes, declarations: Sequence[Declaration], table: Mapping[str, np.ndarray]
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The dispersed starts, adjusted for a mixture, and the default start of its ordered intercepts, if any.

    The first starts stay near each component's own part of the data, since a component that starts far from all
    rows loses them and never comes back.
    """
    rng, table, usual = np.random.default_rng(0), dict(table), {}
    own = {parameter for k in range(classes.count) for parameter in classes.parameters(k)}
    by_name = {one.parameter.stan: one for one in declarations if one.parameter in own}
    for name, declaration in by_name.items():
        parameter = declaration.parameter
        if parameter.type == "ordered" and declaration.start is not None:
            table[name] = declaration.start + 4 * evenly(rng, ROUNDS)[:, None] - 2
        elif name in table:
            values = table[name] = table[name].copy()
            # Pulled towards their own median, the starts stay within any bounds.
            middle = np.median(values, axis=0)
            values[:_NEAR] = middle + (values[:_NEAR] - middle) / 5
    if classes.constrained(generic=True):
        names = [one.stan for one in classes.intercepts]
        centres, scales = np.hstack([by_name[name].extent or () for name in names])
        steps = 0.01 * scales.min() * np.arange(len(names))
        usual = dict(zip(names, np.sort(centres) + steps, strict=True))
        table |= zip(names, np.sort([table[name] for name in names], axis=0), strict=True)
    return table, usual


def evenly(rng: np.random.Generator, rounds: int) -> np.ndarray:
    """Numbers between 0 and 1 in a random order, of which each round has one in every twentieth."""
    order = rng.permuted(np.tile(np.arange(ROUND), (rounds, 1)), axis=1).ravel()
    return (order + rng.uniform(0.1, 0.9, order.size)) / ROUND


def _values(
    prior: Assigned,
    slot: Slot,
    centre: float,
    scale: float,
    ranges: Sequence[tuple[float, float]],
    rng: np.random.Generator,
) -> np.ndarray:
    """Starts for one number: around its rough centre and, if it is non-linear, wherever it may be."""
    u, lower, upper = evenly(rng, ROUNDS), prior.lower, prior.upper
    if np.isfinite(lower) and np.isfinite(upper):
        usual = lower + u * (upper - lower)
    elif np.isfinite(lower) or np.isfinite(upper):
        bound, side = (lower, 1) if np.isfinite(lower) else (upper, -1)
        usual = bound + side * max(side * (centre - bound), scale) * np.exp(4 * u - 3)
    else:
        usual = centre + scale * (4 * u - 2)
    if not slot.nlpar or slot.class_ != "b":
        return usual
    # A parameter of a curve is often a place on a covariate's axis, or a height on the response's.
    options = [low + u * (high - low) for low, high in ranges if slot.coef == "Intercept"]
    if prior.distribution and prior.distribution.numeric:
        options += [prior.distribution.frozen().ppf(0.005 + 0.99 * u)] * max(1, len(options))
    values = np.array([usual, *options])[rng.integers(1 + len(options), size=u.size), np.arange(u.size)]
    return np.where((values > lower) & (values < upper), values, usual)
