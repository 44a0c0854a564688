"""Group-level terms in linear predictors."""

import numpy as np
import pandas as pd
from scipy import integrate

from benchmarks.generators.common import CORRELATED, NORMAL, SCALES, SHAPE, Generator, intercepts, line
from benchmarks.workloads import draw_category
from stanreg import bf, family, prior


def correlated_effects(rng, truth, g, x):
    """Each row's part of (x | g), for six levels."""
    sd, cor = rng.lognormal(0, 0.5, 2), 2 * rng.beta(2, 2) - 1
    r = rng.multivariate_normal([0, 0], np.outer(sd, sd) * [[1, cor], [cor, 1]], 6)
    truth |= {"sd_g__Intercept": sd[0], "sd_g__x": sd[1], "cor_g__Intercept__x": cor}
    truth |= {f"r_g[{j},{coef}]": r[j, k] for j in range(6) for k, coef in enumerate(("Intercept", "x"))}
    return r[g, 0] + r[g, 1] * x


def gaussian_groups(rng):
    g, x, truth = np.arange(24) // 4, rng.normal(size=24), {"sigma": rng.lognormal(-0.5, 0.5)}
    y = rng.normal(line(rng, x, truth) + correlated_effects(rng, truth, g, x), truth["sigma"])
    return pd.DataFrame({"x": x, "g": g, "y": y}), truth


def poisson_groups(rng):
    g, x, sd = np.arange(32) // 4, rng.normal(0, 0.5, 32), rng.lognormal(0, 0.5)
    r = rng.normal(0, sd, 8)
    truth = {"sd_g__Intercept": sd} | {f"r_g[{j},Intercept]": r[j] for j in range(8)}
    return pd.DataFrame(
        {"x": x, "g": g, "e": 1.0, "y": rng.poisson(np.exp(1 + line(rng, x, truth) + r[g]))}
    ), truth


def crossed(rng):
    g, h, x = np.arange(36) // 9, np.arange(36) % 3, rng.normal(size=36)
    truth = {"sigma": rng.lognormal(-0.5, 0.5)}
    mean = line(rng, x, truth) + intercepts(rng, truth, "g", g) + intercepts(rng, truth, "h", h)
    return pd.DataFrame({"x": x, "g": g, "h": h, "y": rng.normal(mean, truth["sigma"])}), truth


def nested_counts(rng):
    g, h, x = np.arange(32) // 8, np.arange(32) // 4, np.arange(32) % 2
    truth = {"shape": rng.lognormal(1, 0.5)}
    mean = np.exp(line(rng, x, truth) + intercepts(rng, truth, "g", g) + intercepts(rng, truth, "h", h))
    y = rng.poisson(mean * rng.gamma(truth["shape"], 1 / truth["shape"], 32))
    return pd.DataFrame({"x": x, "g": g, "h": h, "y": y}), truth


def softmax_groups(rng):
    g, x, truth = np.arange(40) // 8, np.arange(40) % 2, {}
    logits = [line(rng, x, truth, f"{mu}_") + intercepts(rng, truth, "g", g, mu) for mu in ("mu2", "mu3")]
    return pd.DataFrame({"x": x, "g": g, "y": draw_category(np.column_stack([0 * x, *logits]), rng)}), truth


def ordinal_slopes(rng):
    g, x, slope, cuts = (
        np.arange(36) // 6,
        rng.normal(size=36),
        rng.normal(0, 1.5),
        np.sort(rng.normal(0, 1.5, 2)),
    )
    truth = {"b_x": slope} | {f"b_Intercept[{k + 1}]": cut + slope * x.mean() for k, cut in enumerate(cuts)}
    latent = rng.logistic(slope * (x - x.mean()) + correlated_effects(rng, truth, g, x))
    return pd.DataFrame({"x": x, "g": g, "y": np.digitize(latent, cuts) + 1}), truth


def binary_slopes(rng):
    g, x, truth = np.arange(36) // 6, rng.normal(size=36), {}
    latent = rng.logistic(line(rng, x, truth) + correlated_effects(rng, truth, g, x))
    return pd.DataFrame({"x": x, "g": g, "y": (latent > 0) * 1}), truth


def unequal_variances(rng):
    """A cumulative probit whose latent variable has another spread in one of two conditions."""
    g = np.arange(48) // 8
    x = np.arange(48) % 2
    slope = rng.normal(0, 1.5)
    log_disc = rng.normal(0, 0.5)
    cuts = np.sort(rng.normal(0, 1.5, 2))
    truth = {"b_x": slope, "b_disc_x": log_disc}
    truth |= {f"b_Intercept[{k + 1}]": cut + slope * x.mean() for k, cut in enumerate(cuts)}
    latent = rng.normal(slope * (x - x.mean()) + intercepts(rng, truth, "g", g), np.exp(-log_disc * x))
    return pd.DataFrame({"x": x, "g": g, "y": np.digitize(latent, cuts) + 1}), truth


def frailties(rng):
    """The baseline hazard runs straight between its knots, where its logs are a centred random walk with drift."""
    g = np.arange(36) // 6
    x = rng.normal(size=36)
    sd = rng.lognormal(0, 0.5)
    r = rng.normal(0, sd, 6)
    steps = rng.normal(0, 0.4, 3)
    truth = {"sd_g__Intercept": sd} | {f"r_g[{j},Intercept]": r[j] for j in range(6)}
    truth |= {f"sbhazstep[{k + 1}]": step for k, step in enumerate(steps)}
    centres = np.array([0.2, 0.7, 1.7, 2.5]) / 3  # Of the four triangles that the knots make.
    lengths = np.diff(np.log(centres + np.quantile(centres, 0.25)))
    stretches = np.maximum(lengths / np.median(lengths), 1)
    walk = np.r_[0, np.cumsum(stretches * (steps + 3 * steps.mean()))]
    grid = np.linspace(0, 1, 100_001)
    hazard = np.interp(grid, [0, 0.2, 0.5, 1], np.exp(walk - walk.mean()))
    cumulative = integrate.cumulative_trapezoid(hazard, grid, initial=0)
    reached = rng.exponential(size=36) / np.exp(line(rng, x, truth) + r[g])
    y = np.interp(reached, cumulative, grid)
    return pd.DataFrame({"x": x, "g": g, "y": y, "censored": reached > cumulative[-1]}), truth


TWO_FACTORS = "y ~ x + (1 | g) + (1 | h)"
GENERATORS = [
    Generator(
        "Gaussian groups, textbook", "y ~ x + (x | g)", "gaussian", CORRELATED, gaussian_groups, "none"
    ),
    Generator("Gaussian groups, integrated", "y ~ x + (x | g)", "gaussian", CORRELATED, gaussian_groups),
    Generator(
        "Poisson groups, standardised",
        "y ~ x + offset(e) + (1 | g)",
        "poisson",
        NORMAL + SCALES,
        poisson_groups,
    ),
    Generator("crossed Gaussian, cells", TWO_FACTORS, "gaussian", NORMAL + SCALES + CORRELATED[-1:], crossed),
    Generator("nested counts, tallied", TWO_FACTORS, "negbinomial", NORMAL + SCALES + SHAPE, nested_counts),
    Generator("softmax groups, tallied", "y ~ x + (1 | g)", "categorical", NORMAL + SCALES, softmax_groups),
    Generator("ordinal slopes, tallied", "y ~ x + (x | g)", "cumulative", CORRELATED[:-1], ordinal_slopes),
    Generator(
        "unequal variances, split",
        bf("y ~ x + (1 | g)", "disc ~ 0 + x"),
        family("cumulative", "probit"),
        NORMAL + SCALES + prior("normal(0, 0.5)", dpar="disc"),
        unequal_variances,
    ),
    Generator("binary slopes, side by side", "y ~ x + (x | g)", "bernoulli", CORRELATED[:-1], binary_slopes),
    Generator(
        "Cox with frailties",
        "y | cens(censored) + bhaz(knots = c(0.2, 0.5), Boundary.knots = c(0, 1)) ~ x + (1 | g)",
        "cox",
        NORMAL + SCALES + prior("normal(0, 0.4)", "sbhazstep"),
        frailties,
    ),
]
