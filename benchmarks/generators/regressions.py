"""Regressions without group-level terms."""

import numpy as np
import pandas as pd
from scipy import special, stats

from benchmarks.generators.common import CORRELATED, NORMAL, SHAPE, SIGMA, Generator, line
from benchmarks.workloads import draw_category
from stanreg import bf, prior


def softmax(rng):
    x, truth = rng.normal(1, 1, 25), {}
    logits = np.column_stack([0 * x, line(rng, x, truth, "mu2_"), line(rng, x, truth, "mu3_")])
    return pd.DataFrame({"x": x, "y": draw_category(logits, rng)}), truth


def tree(rng):
    x, truth = rng.normal(1, 1, 30), {}
    root, left, right = (rng.logistic(line(rng, x, truth, node)) > 0 for node in ("", "mub_", "muc_"))
    return pd.DataFrame({"x": x, "y": np.where(root, 2 - left, 4 - right)}), truth


def cumulative(rng):
    x, slope, cuts = rng.normal(1, 1, 20), rng.normal(0, 1.5), np.sort(rng.normal(0, 1.5, 2))
    y = np.digitize(rng.logistic(slope * (x - x.mean())), cuts) + 1
    truth = {"b_x": slope} | {f"b_Intercept[{k + 1}]": cut + slope * x.mean() for k, cut in enumerate(cuts)}
    return pd.DataFrame({"x": x, "y": y}), truth


def sequential(rng):
    x, (cuts, slopes) = rng.normal(size=20), rng.normal(0, 1.5, (2, 2))
    stops = np.column_stack([rng.logistic(cuts - np.outer(x, slopes)) > 0, np.ones(20, bool)])
    truth = {
        f"{stem}[{k + 1}]": own[k]
        for stem, own in (("b_Intercept", cuts), ("bcs_x", slopes))
        for k in range(2)
    }
    return pd.DataFrame({"x": x, "y": stops.argmax(axis=1) + 1}), truth


def gaussian(rng):
    x, truth = rng.normal(1, 1, 6), {"sigma": rng.exponential()}
    return pd.DataFrame({"x": x, "y": rng.normal(line(rng, x, truth), truth["sigma"])}), truth


def cells(rng):
    x, truth = np.arange(24) % 2, {}
    return pd.DataFrame({"x": x, "y": rng.binomial(1, special.expit(line(rng, x, truth)))}), truth


def inflated_counts(rng):
    x = np.arange(40) % 4 / 2
    truth = {"shape": rng.lognormal(1, 0.5)}
    mean = np.exp(line(rng, x, truth))
    counts = rng.poisson(mean * rng.gamma(truth["shape"], 1 / truth["shape"], 40))
    extra_zero = rng.logistic(line(rng, x, truth, "zi_")) > 0
    return pd.DataFrame({"x": x, "y": np.where(extra_zero, 0, counts)}), truth


def hurdle_amounts(rng):
    x = np.arange(30) % 3
    truth = {"sigma": rng.exponential(), "hu": rng.beta(1, 1)}
    amounts = rng.lognormal(line(rng, x, truth), truth["sigma"])
    return pd.DataFrame({"x": x, "y": amounts * (rng.random(30) > truth["hu"])}), truth


def reaction_times(rng):
    x = rng.normal(size=30)
    truth = {"sigma": rng.lognormal(-0.5, 0.5), "beta": rng.lognormal(0, 0.5)}
    start = line(rng, x, truth) - truth["beta"]
    return pd.DataFrame(
        {"x": x, "y": rng.normal(start, truth["sigma"]) + rng.exponential(truth["beta"], 30)}
    ), truth


def bounded_responses(rng):
    """Only responses from -2 to 3 are seen, and those above 1 are censored."""
    x = np.arange(30) % 3
    truth = {"sigma": rng.lognormal(0, 0.5)}
    mean = line(rng, x, truth)
    ends = (np.array([[-2], [3]]) - mean) / truth["sigma"]
    y = stats.truncnorm.rvs(*ends, mean, truth["sigma"], random_state=rng)
    return pd.DataFrame({"x": x, "y": np.minimum(y, 1), "censored": y > 1}), truth


#: Every row is counted twice, so the posterior is too narrow.
PLANTED = Generator("planted error", "y | weights(2) ~ x", "categorical", NORMAL, softmax)
GENERATORS = [
    Generator("softmax", "y ~ x", "categorical", NORMAL, softmax, "softmax_glm"),
    Generator("tree, textbook", "y ~ x", "cond_log_2", NORMAL, tree, "none"),
    Generator("cumulative", "y ~ x", "cumulative", NORMAL, cumulative),
    Generator(
        "zero-inflated counts, split",
        bf("y ~ x", "zi ~ x"),
        "zero_inflated_negbinomial",
        NORMAL + SHAPE + [prior("normal(0, 1.5)", class_, dpar="zi") for class_ in ("b", "Intercept")],
        inflated_counts,
    ),
    Generator("hurdle, split", "y ~ x", "hurdle_lognormal", NORMAL + SIGMA, hurdle_amounts),
    Generator(
        "reaction times, split",
        "y ~ x",
        "exgaussian",
        NORMAL + CORRELATED[-1:] + prior("lognormal(0, 0.5)", "beta"),
        reaction_times,
    ),
    Generator(
        "censored and truncated, split",
        "y | cens(censored) + trunc(lb = -2, ub = 3) ~ x",
        "gaussian",
        NORMAL + prior("lognormal(0, 0.5)", "sigma"),
        bounded_responses,
    ),
    Generator("sequential steps", "y ~ cs(x)", "sratio", NORMAL, sequential),
    Generator(
        "sufficient statistics", "y ~ x", "gaussian", NORMAL + SIGMA, gaussian, "sufficient_statistics"
    ),
    Generator("collapsed rows", "y ~ x", "bernoulli", NORMAL, cells, "collapsed_rows"),
    Generator("vectorised softmax", "y ~ x", "categorical", NORMAL, softmax, "vectorised_softmax"),
    Generator("tree, tallied", "y ~ x", "cond_log_2", NORMAL, tree),
    Generator("threads", "y ~ x", "gaussian", NORMAL + SIGMA, gaussian, options={"threads": 2}),
]
