"""Smooths and Gaussian processes: a fast signal against the penalty, which would rather call it noise."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.modes.case import Case, Reference, log_uniform
from benchmarks.modes.quadrature import SCALE_PRIOR, Axis, integrate, outer, scale_axis
from stanreg import prior

WIDE = 5
INTERCEPT_PRIOR = prior(f"normal(0, {WIDE})", "Intercept")
SIGMA_PRIOR = prior(SCALE_PRIOR, "sigma")
SMOOTH_PRIORS = [INTERCEPT_PRIOR, prior(f"normal(0, {WIDE})", "b"), prior(SCALE_PRIOR, "sds")]
GP_PRIORS = [
    INTERCEPT_PRIOR,
    SIGMA_PRIOR,
    prior(SCALE_PRIOR, "sdgp"),
    prior("lognormal(-1.5, 1)", "lscale", coef="gpx"),
]
LENGTH_SCALE = Axis("lscale_gpx", stats.lognorm(1, scale=np.exp(-1.5)), np.arange(-6, 4, 0.06), np.exp)
GP_AXES = [scale_axis("sdgp_gpx"), LENGTH_SCALE]


def _wave(rng: np.random.Generator, x: np.ndarray, cycles: float) -> np.ndarray:
    return np.sin(2 * np.pi * (cycles * x + rng.uniform()))


def _columns(case: Case, coefficients: Sequence[str], **others: float) -> np.ndarray:
    """Rows x coefficients: the linear predictor when each coefficient in turn is one."""
    draws = pd.DataFrame(np.eye(len(coefficients)), columns=coefficients).assign(b_Intercept=0.0, **others)
    return np.asarray(case.textbook().from_draws(draws).posterior_linpred()).T


def smooth_gaussian(rng: np.random.Generator) -> Case:
    k = int(rng.integers(18, 30))
    x = np.linspace(0, 1, 3 * k)
    y = rng.normal(x + _wave(rng, x, k * rng.uniform(0.25, 0.33)), log_uniform(rng, 0.2, 0.6))
    case = Case(f"y ~ s(x, k = {k})", pd.DataFrame({"y": y, "x": x}), [*SMOOTH_PRIORS, SIGMA_PRIOR])

    def quadrature() -> Reference:
        names = ["bs_sx_1", *(f"s_sx_1[{j}]" for j in range(1, k - 1))]
        basis = _columns(case, names, sds_sx_1=1.0, sigma=1.0)
        unpenalised = WIDE**2 * outer(np.ones(len(y)), basis[:, 0])
        penalised = outer(basis[:, 1:])
        return integrate(y, lambda sds: unpenalised + sds**2 * penalised, [scale_axis("sds_sx_1")])

    return replace(case, quadrature=quadrature)


def smooth_poisson(rng: np.random.Generator) -> Case:
    """Poisson noise cannot grow to absorb a wave, so it takes a faster one to set two modes apart."""
    k = int(rng.integers(32, 42))
    x = np.linspace(0, 1, 2 * k)
    mean = log_uniform(rng, 20, 60)
    # Without the taper the wave's ends would show at slow frequencies, and fill the valley between the modes.
    wave = np.sin(np.pi * x) * _wave(rng, x, k * rng.uniform(0.33, 0.38))
    # Following the wave gains mean * amplitude^2 / 8 nats a row, and costs about 2 for each basis function.
    amplitude = np.sqrt(8 / mean) * log_uniform(rng, 0.72, 1.15)
    data = pd.DataFrame({"y": rng.poisson(mean * np.exp(amplitude * wave)), "x": x})
    case = Case(f"y ~ s(x, k = {k})", data, SMOOTH_PRIORS, "poisson", compared=["sds_sx_1"])
    return replace(case, starts=_smooth_starts(case))


def smooth_negbinomial(rng: np.random.Generator) -> Case:
    k = int(rng.integers(18, 28))
    x = np.linspace(0, 1, 3 * k)
    amplitude = 0.7
    means = 300 * np.exp(amplitude * _wave(rng, x, k * rng.uniform(0.28, 0.34)))
    shape = (amplitude * log_uniform(rng, 0.15, 0.5)) ** -2
    data = pd.DataFrame({"y": rng.poisson(rng.gamma(shape, means / shape)), "x": x})
    case = Case(f"y ~ s(x, k = {k})", data, SMOOTH_PRIORS, "negbinomial", compared=["sds_sx_1", "shape"])
    flat, unpenalised = _smooth_starts(case)
    return replace(case, starts=[flat | {"shape": 2 / amplitude**2}, unpenalised | {"shape": shape}])


def _smooth_starts(case: Case) -> list[dict]:
    """The textbook program's parameters at a flat line, and at the curve of least squares without a penalty."""
    stan_data = case.textbook().standata()
    basis = np.asarray(stan_data["Bs_1"])[np.asarray(stan_data["Js_1"]) - 1]
    log_y = np.log(case.data["y"].to_numpy() + 0.5)
    weights = np.linalg.lstsq(basis, log_y - log_y.mean())[0]
    penalised = weights[1:]
    sds = np.sqrt(np.square(penalised).mean())
    partly_centred = penalised / sds * np.sqrt(1 + sds**2 * np.asarray(stan_data["info_s_1"]))
    return [
        {"Intercept": log_y.mean(), "sds_1": [0.05], "bs_1": [0], "z_s_1": np.zeros(len(penalised))},
        {"Intercept": log_y.mean(), "sds_1": [sds], "bs_1": weights[:1], "z_s_1": partly_centred},
    ]


def _slow_and_fast(rng: np.random.Generator) -> pd.DataFrame:
    """A slow wave with a fast one on top. x spans exactly 1, so `gp` does not rescale it."""
    x = np.linspace(0, 1, rng.integers(32, 44))
    slow = _wave(rng, x, rng.uniform(0.5, 1))
    amplitude = log_uniform(rng, 0.1, 0.3)
    fast = amplitude * _wave(rng, x, rng.uniform(4, 6))
    return pd.DataFrame({"y": rng.normal(slow + fast, amplitude * log_uniform(rng, 0.3, 0.7)), "x": x})


def gp_exact(rng: np.random.Generator) -> Case:
    data = _slow_and_fast(rng)
    squared_distances = np.square(np.subtract.outer(data["x"].to_numpy(), data["x"].to_numpy()))

    def covariance(sd: float, length_scale: float) -> np.ndarray:
        return WIDE**2 + sd**2 * np.exp(-squared_distances / (2 * length_scale**2))

    quadrature = partial(integrate, data["y"].to_numpy(), covariance, GP_AXES)
    return Case("y ~ gp(x)", data, GP_PRIORS, quadrature=quadrature)


def gp_basis(rng: np.random.Generator) -> Case:
    """The approximation by sines on an interval (Riutort-Mayol and others, 2023), here of half-width 1.25."""
    data = _slow_and_fast(rng)
    k = int(rng.integers(32, 40))
    half_width = 1.25
    frequencies = np.pi * np.arange(1, k + 1) / (2 * half_width)
    basis = np.sin(np.outer(data["x"] - 0.5 + half_width, frequencies)) / np.sqrt(half_width)

    def covariance(sd: float, length_scale: float) -> np.ndarray:
        spectrum = (
            sd**2 * np.sqrt(2 * np.pi) * length_scale * np.exp(-np.square(length_scale * frequencies) / 2)
        )
        return WIDE**2 + basis * spectrum @ basis.T

    quadrature = partial(integrate, data["y"].to_numpy(), covariance, GP_AXES)
    return Case(f"y ~ gp(x, k = {k}, c = {half_width})", data, GP_PRIORS, quadrature=quadrature)
