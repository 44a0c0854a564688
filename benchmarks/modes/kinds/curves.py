"""Non-linear curves. Each is an amplitude `a` times a shape with one parameter, so the amplitude integrates out."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.modes.case import Case, log_uniform, standard_scores
from benchmarks.modes.quadrature import SCALE_PRIOR, Axis, integrate, outer, scale_axis
from stanreg import bf, prior

WIDE = 3
COMMON_PRIORS = [prior(f"normal(0, {WIDE})", nlpar="a"), prior(SCALE_PRIOR, "sigma")]
PLACE_PRIOR = prior("normal(5, 3)", nlpar="m")
PEAK = "y ~ a * exp(-(x - m)^2 / 0.5)"


def _curve_case(
    formula: str, data: pd.DataFrame, shape: Callable[[float], np.ndarray], axis: Axis, shape_prior: object
) -> Case:
    """The case of a curve whose shape has the parameter `m`."""
    quadrature = partial(integrate, data["y"].to_numpy(), lambda m: outer(WIDE * shape(m)), [axis])
    return Case(bf(formula, "a + m ~ 1", nl=True), data, [*COMMON_PRIORS, shape_prior], quadrature=quadrature)


def sine(rng: np.random.Generator) -> Case:
    """One sine for data that hold two: a slow one that the prior expects, and a fast one that is often stronger."""
    x = rng.uniform(0, 10, rng.integers(40, 60))
    slow = np.sin(rng.uniform(0.7, 2) * x)
    fast = log_uniform(rng, 0.7, 2) * np.sin(rng.uniform(3, 7) * x)
    data = pd.DataFrame({"y": rng.normal(slow + fast, 0.3), "x": x})
    axis = Axis("b_m_Intercept", stats.lognorm(1), np.arange(0.003, 12, 0.006))
    shape_prior = prior("lognormal(0, 1)", nlpar="m", lb=0)
    return _curve_case("y ~ a * sin(m * x)", data, lambda m: np.sin(m * x), axis, shape_prior)


def _peak(x: np.ndarray, place: float) -> np.ndarray:
    return np.exp(-np.square(x - place) / 0.5)


def _two_peaks(rng: np.random.Generator, x: np.ndarray) -> np.ndarray:
    """A peak near the prior's centre, and one of about the same height far from it."""
    near = rng.uniform(4, 6)
    far = near + rng.choice([-1, 1]) * rng.uniform(2.5, 3.5)
    return 2 * (_peak(x, near) + log_uniform(rng, 0.8, 1.3) * _peak(x, far))


def _place_axis(step: float) -> Axis:
    return Axis("b_m_Intercept", stats.norm(5, 3), np.arange(-4, 14, step))


def two_peaks(rng: np.random.Generator) -> Case:
    x = np.linspace(0, 10, rng.integers(50, 80))
    data = pd.DataFrame({"y": rng.normal(_two_peaks(rng, x), log_uniform(rng, 0.1, 0.4)), "x": x})
    return _curve_case(PEAK, data, partial(_peak, x), _place_axis(0.02), PLACE_PRIOR)


def decay_against_prior(rng: np.random.Generator) -> Case:
    """A decay that is far faster than its prior allows. A large sigma explains that too."""
    x = np.linspace(0, 5, rng.integers(20, 40))
    rate = rng.uniform(1, 2)
    noise = log_uniform(rng, 0.005, 0.015)
    y = rng.normal(3 * np.exp(-rate * x), noise)
    cost_of_large_sigma = len(x) * np.log(y.std() / noise)
    prior_sd = round(rate / np.sqrt(2 * cost_of_large_sigma) * log_uniform(rng, 0.9, 1.1), 3)
    axis = Axis("b_m_Intercept", stats.norm(0, prior_sd), np.arange(-0.5, 2.5, 0.001))
    shape_prior = prior(f"normal(0, {prior_sd})", nlpar="m")
    data = pd.DataFrame({"y": y, "x": x})
    return _curve_case("y ~ a * exp(-m * x)", data, lambda m: np.exp(-m * x), axis, shape_prior)


def peaks_in_groups(rng: np.random.Generator) -> Case:
    """One peak, with a height for each group, for data with two: one that all groups share, and one that varies."""
    count = int(rng.integers(4, 6))
    g = np.repeat(np.arange(count), 14)
    x = np.tile(np.linspace(0.5, 9, 14), count) + rng.uniform(0, 0.6, count)[g]
    shared, varying = rng.permutation([rng.uniform(2, 3.5), rng.uniform(6, 8)])
    heights = 2 * log_uniform(rng, 0.6, 2.2) * standard_scores(rng, count)
    y = rng.normal(2 * _peak(x, shared) + heights[g] * _peak(x, varying), 0.2)
    same_group = g[:, None] == g

    def covariance(place: float, sd: float) -> np.ndarray:
        return outer(_peak(x, place)) * (WIDE**2 + sd**2 * same_group)

    axes = [_place_axis(0.05), scale_axis("sd_g__a_Intercept", step=0.25)]
    return Case(
        bf(PEAK, "a ~ 1 + (1 | g)", "m ~ 1", nl=True),
        pd.DataFrame({"y": y, "x": x, "g": g}),
        [*COMMON_PRIORS, PLACE_PRIOR, prior(SCALE_PRIOR, "sd", nlpar="a")],
        quadrature=partial(integrate, y, covariance, axes),
    )
