"""A family as the rows observe it: with the additions that change its density, mean and draws."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stanreg.families.additions import truncation
from stanreg.families.base import Family, Known, Pull
from stanreg.families.values import Values

#: The kinds of censoring, as brms codes them.
LEFT, NONE, RIGHT, INTERVAL = -1, 0, 1, 2


def adjusted(p: Values) -> Values:
    """The parameters with known standard errors and exposures taken in. A mixture has none until it is split."""
    if "se" in p and "sigma" in p:
        p = p.with_value("sigma", np.hypot(p["se"], p["sigma"]))
    if "rate" in p and "mu" in p:
        p = p.with_value("mu", p.log("mu") + np.log(p["rate"]), "log")
    return p


def _truncated(known: Known | Values) -> bool:
    return "lb" in known or "ub" in known


def bounds(family: Family, p: Values) -> tuple[np.ndarray, np.ndarray]:
    """The truncation as an interval that is open below: a count may equal its lower bound."""
    endless = np.full((p.shape[0], 1), np.inf)
    lower = p["lb"] - family.support.integer if "lb" in p else -endless
    return lower, p["ub"] if "ub" in p else endless  # noqa: SIM401 (Values has no get)


def with_widest_bounds(known: Known) -> dict[str, np.ndarray]:
    """The same values, with the least `lb` and the greatest `ub` in every row where they are not missing."""
    widened = dict(known)
    for side, widest in (("lb", np.fmin), ("ub", np.fmax)):
        if side in known:
            widened[side] = np.where(np.isnan(known[side]), np.nan, widest.reduce(known[side]))
    return widened


def censoring_interval(family: Family, y: np.ndarray, p: Values) -> tuple[np.ndarray, np.ndarray]:
    """The interval, open below, in which each censored response lies."""
    lower, upper = bounds(family, p)
    end = np.minimum(p["rcens"], upper) if "rcens" in p else upper
    return np.where(p["cens"] == LEFT, lower, y), np.where(p["cens"] == LEFT, y, end)


def log_probability(family: Family, low: np.ndarray, high: np.ndarray, p: Values) -> np.ndarray:
    """The log probability of an interval that is open below, within any truncation."""
    p, (lower, upper) = adjusted(p), bounds(family, p)
    low, high = np.maximum(low, lower), np.minimum(high, upper)
    mass = truncation.log_mass(family, low, high, p) - truncation.log_mass(family, lower, upper, p)
    return np.where(low < high, mass, -np.inf)


def _unweighted(family: Family, y: np.ndarray, p: Values) -> np.ndarray:
    p = adjusted(p)
    if "noise" in p:  # Only a normal response has a likelihood with its errors of measurement.
        p = p.with_value("sigma", np.hypot(p["noise"], p["sigma"]))
    density = family.log_density(y, p)
    lower, upper = bounds(family, p)
    if "cens" in p and len(rows := np.flatnonzero(p["cens"])):
        start, end = censoring_interval(family, y, p)
        density = np.array(np.broadcast_to(density, p.shape))
        density[rows] = truncation.log_mass(family, start[rows], end[rows], p.take(rows))
    return density - truncation.log_mass(family, lower, upper, p) if _truncated(p) else density


def log_likelihood(family: Family, y: np.ndarray, p: Values) -> np.ndarray:
    density = np.logaddexp.reduce(family.log_joint(y, p)) if family.components else _unweighted(family, y, p)
    if "weights" not in p:
        return density
    weights = family.observation_weights(p["weights"], p)
    return np.where(weights > 0, weights * density, 0)


def expectation(family: Family, p: Values) -> np.ndarray:
    p = adjusted(p)
    if np.isfinite(family.horizon):
        return family.restricted_mean(family.horizon, *bounds(family, p), p)
    if _truncated(p) and not family.components:
        return truncation.mean_between(family, *bounds(family, p), p)
    return family.mean(p)


def simulate(family: Family, p: Values, rng: np.random.Generator) -> np.ndarray:
    p = adjusted(p)
    if _truncated(p) and not family.components:
        true = truncation.sample_between(family, *bounds(family, p), p, rng)
    else:
        true = family.sample(p, rng)
    if np.isfinite(family.horizon):
        true = np.minimum(true, family.horizon)
    return true + p["noise"] * rng.standard_normal(p.shape) if "noise" in p else true


def subsets(family: Family, y: np.ndarray, known: Known) -> dict[str, np.ndarray]:
    """Sets of rows that Stan treats together, by their numbers there."""
    if "cens" in known:
        kinds = {"observed": NONE, "left": LEFT, "right": RIGHT, "interval": INTERVAL}
        masks = {name: known["cens"] == code for name, code in kinds.items()}
    else:
        masks = family.subsets(y)
    if _truncated(known):
        masks["truncated"] = np.any([np.isfinite(known[side]) for side in ("lb", "ub") if side in known], 0)
    return {name: np.flatnonzero(mask) + 1 for name, mask in masks.items()}


def _one_sided(family: Family, y: np.ndarray, known: Known) -> dict[int, np.ndarray]:
    """The rows whose likelihood never falls as the mean falls (-1) or rises (1), and other censored ones (0)."""
    cens = known.get("cens", np.zeros(len(y)))
    falling, rising = cens == LEFT, cens == RIGHT
    if family.support.integer:
        falling |= (cens == NONE) & (y == known.get("lb", -np.inf))
        rising |= (cens == NONE) & (y == known.get("ub", np.inf)) & ~falling
    return {-1: falling, 1: rising, 0: cens == INTERVAL}


def _stated(family: Family, y: np.ndarray, known: Known) -> Iterator[Pull]:
    if family.components or ("cens" not in known and not _truncated(known)):
        yield from family.pulls(y, known)
        return
    sides = _one_sided(family, y, known)
    plain = ~np.any(list(sides.values()), axis=0)
    if "cens" in known:
        # For a probability of zeros, it matters only whether a censored row can be one.
        y = np.where(known["cens"] == NONE, y, known["cens"] != LEFT)
    own = list(family.pulls(y, known))
    if not any("mu" in pull.weights for pull in own):
        own.append(Pull(np.arange(len(y)), {"mu": 1}, pinned=True))
    for pull in own:
        yield Pull(
            pull.rows[plain[pull.rows]] if "mu" in pull.weights else pull.rows, pull.weights, pull.pinned
        )
    for side, rows in sides.items():
        direction = family.tail_directions.get(side)
        yield Pull(np.flatnonzero(rows), {"mu": direction or 1}, pinned=not direction)


def pulls(family: Family, y: np.ndarray, known: Known) -> Iterator[Pull]:
    """The family's pulls, with every parameter that they leave out pinned by every row."""
    stated = list(_stated(family, y, known))
    named = {pull.cut if isinstance(key, int) else key for pull in stated for key in pull.weights}
    everything = np.arange(y.shape[-1])
    left_out = [dpar.name for dpar in family.dpars if dpar.name not in named]
    stated += [Pull(everything, {name: 1}, pinned=True) for name in left_out]
    for pull in stated:
        counted = known["weights"][pull.rows] > 0 if "weights" in known else slice(None)
        against = None if pull.against is None else pull.against[counted]
        yield replace(pull, rows=pull.rows[counted], against=against)
