"""Choices among alternatives, and probit and symmetric models of categories."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special, stats

from benchmarks.generators.common import NORMAL, SCALES, Generator, line
from benchmarks.workloads import draw_category
from stanreg import bf, categorical, choice, prior


def choices(rng):
    x, slope, situation = rng.normal(size=36), rng.normal(0, 1.5), np.arange(36) // 3
    y = np.arange(36) % 3 + 1 == draw_category((slope * x).reshape(-1, 3), rng)[situation]
    return pd.DataFrame({"x": x, "y": y, "who": situation, "what": np.arange(36) % 3}), {"b_x": slope}


def symmetric(rng, groups=False):
    """Each category draws its own effects. The truth is their deviations from the categories' mean."""
    x, g, names = rng.normal(1, 1, 30), np.arange(30) % 5, [f"mu{k}" for k in (1, 2, 3)]
    own, centring = {}, np.eye(3) - 1 / 3
    logits = np.column_stack([line(rng, x, own, f"{name}_") for name in names])
    truth = dict(zip(own, (centring @ np.reshape(list(own.values()), (3, 2))).ravel(), strict=True))
    if groups:
        sd = rng.lognormal(0, 0.5, 3)
        r, covariance = rng.normal(0, sd, (5, 3)) @ centring, centring * sd**2 @ centring
        logits, spread = logits + r[g], np.sqrt(covariance.diagonal())
        for k, name in enumerate(names):
            truth |= {f"r_g__{name}[{j},Intercept]": r[j, k] for j in range(5)}
            truth[f"sd_g__{name}_Intercept"] = spread[k]
            for j in range(k):
                truth[f"cor_g__{names[j]}_Intercept__{name}_Intercept"] = (
                    covariance[j, k] / spread[j] / spread[k]
                )
    return pd.DataFrame({"x": x, "g": g, "y": draw_category(logits, rng)}), truth


def offers(rng, situations):
    """Situations of four alternatives for five people, with each person's own taste for x."""
    who, what = np.divmod(np.arange(4 * situations), 4)
    x, slope, sd = rng.normal(size=len(who)), rng.normal(0, 1.5), rng.lognormal(0, 0.5)
    r = rng.normal(0, sd, 5)
    truth = {"b_x": slope, "sd_g__x": sd} | {f"r_g[{j},x]": r[j] for j in range(5)}
    data = pd.DataFrame({"x": x, "who": who, "what": what, "g": who % 5})
    return data, ((slope + r[who % 5]) * x).reshape(-1, 4), truth


def multiplied_tastes(rng, kind):
    """Five people's choices, with a log-normal factor on the taste for x ("signs"), or on all of utility."""
    who, what = np.divmod(np.arange(100), 4)
    g = who % 5
    x, z = rng.normal(size=(2, 100))
    b_x, b_z, b_scale = rng.normal(0, [1.5, 1.5, 0.5])
    sd = rng.lognormal(-1, 0.3)
    r = rng.normal(0, sd, 5)
    data = pd.DataFrame({"x": x, "z": z, "who": who, "what": what, "g": g, "late": 1.0 * (who > 12)})
    if kind == "scale":
        truth = {"b_x": b_x, "b_z": b_z, "b_scale_late": b_scale, "sd_g__scale_Intercept": sd}
        truth |= {f"r_g__scale[{j},Intercept]": r[j] for j in range(5)}
        utilities = np.exp(b_scale * data.late.to_numpy() + r[g]) * (b_x * x + b_z * z)
    else:
        truth = {"b_x": -abs(b_x), "b_z": b_z, "sd_g__log_x": sd}
        truth |= {f"r_g__log_x[{j},Intercept]": r[j] for j in range(5)}
        weight = abs(b_x) * np.exp(r[g])
        utilities = weight * (b_z * z - x) if kind == "price" else b_z * z - weight * x
    return data.assign(y=what + 1 == draw_category(utilities.reshape(-1, 4), rng)[who]), truth


def nested_choices(rng):
    """The first two alternatives share a nest. The branch is chosen first, and then an alternative within it."""
    data, utilities, truth = offers(rng, 25)
    truth["lambda_a"] = scale = rng.lognormal(-0.5, 0.5)
    within = utilities[:, :2] / scale
    branch = draw_category(
        np.column_stack([scale * special.logsumexp(within, axis=1), utilities[:, 2:]]), rng
    )
    chosen = np.where(branch == 1, draw_category(within, rng) - 1, branch)
    return data.assign(y=data.what == chosen[data.who]), truth


def rankings(rng):
    """The best two of four, by their utilities with Gumbel noise."""
    data, utilities, truth = offers(rng, 10)
    ranks = np.argsort(np.argsort(-utilities - rng.gumbel(size=utilities.shape))).ravel() + 1
    return data.assign(y=np.where(ranks > 2, np.nan, ranks)), truth


def best_and_worst(rng):
    """The best of four, and then the worst of the other three, with new noise."""
    data, utilities, truth = offers(rng, 10)
    best = draw_category(utilities, rng) - 1
    worst = draw_category(np.where(np.arange(4) == best[:, None], -np.inf, -utilities), rng) - 1
    return data.assign(y=1 * (data.what == best[data.who]) - (data.what == worst[data.who])), truth


def nests_in_nests(rng):
    """Alternatives 0 and 1 form the nest b, which forms the nest a with 2. The choice runs from the outside in."""
    data, utilities, truth = offers(rng, 25)
    truth["lambda_a"], truth["lambda_b"] = outer, inner = rng.lognormal(-0.5, 0.5, 2)
    in_b = utilities[:, :2] / inner
    in_a = np.column_stack([inner * special.logsumexp(in_b, axis=1), utilities[:, 2]]) / outer
    at_root = np.column_stack([outer * special.logsumexp(in_a, axis=1), utilities[:, 3]])
    outside = [draw_category(at_root, rng) == 2, draw_category(in_a, rng) == 2]
    chosen = np.select(outside, [3, 2], draw_category(in_b, rng) - 1)
    return data.assign(y=data.what == chosen[data.who]), truth


def probit_winners(rng, utilities, labels, log_spread, truth):
    """The position of the highest utility after errors under the default priors. This Wishart's are lkj(2)."""
    count = len(labels) - 1
    scatter = stats.wishart(count + 3, np.eye(count)).rvs(random_state=rng)
    correlations = scatter / np.sqrt(np.outer(scatter.diagonal(), scatter.diagonal()))
    sd = np.r_[1, rng.lognormal(0, log_spread, count - 1)]
    for k in range(1, count):
        truth[f"sigma_{labels[k + 1]}"] = sd[k]
        truth |= {f"errcor__{labels[j + 1]}__{labels[k + 1]}": correlations[j, k] for j in range(k)}
    errors = sd * rng.multivariate_normal(np.zeros(count), correlations, len(utilities))
    return np.argmax(utilities + np.pad(errors, ((0, 0), (1, 0))), axis=1)


def probit_choices(rng):
    who, what = np.divmod(np.arange(4 * 30), 4)
    x = rng.normal(size=len(who))
    truth = {"b_x": rng.normal(0, 1.5)}
    chosen = probit_winners(rng, (truth["b_x"] * x).reshape(-1, 4), range(4), 0.5, truth)
    return pd.DataFrame({"x": x, "who": who, "what": what, "y": what == chosen[who]}), truth


def probit_categories(rng):
    x, truth = rng.normal(1, 1, 30), {}
    utilities = np.column_stack([0 * x, line(rng, x, truth, "mu2_"), line(rng, x, truth, "mu3_")])
    return pd.DataFrame({"x": x, "y": 1 + probit_winners(rng, utilities, [1, 2, 3], 0.3, truth)}), truth


TASTES = "y ~ x + (0 + x | g)"
SUM = categorical(refcat="sum")
NESTED = NORMAL[:1] + SCALES + prior("lognormal(-0.5, 0.5)", "lambda_a")
MULTIPLIED = "y ~ x + z + (0 + x | g)"
LOG_NORMAL = NORMAL[:1] + prior("lognormal(-1, 0.3)", "sd")
SCALED = NORMAL[:1] + prior("normal(0, 0.5)", dpar="scale") + prior("lognormal(-1, 0.3)", "sd", dpar="scale")
GENERATORS = [
    Generator("choice", "y ~ x", choice(situation="who", alternative="what"), NORMAL[:1], choices),
    Generator("symmetric softmax", "y ~ x", SUM, NORMAL, symmetric),
    Generator(
        "symmetric softmax, groups", "y ~ x + (1 | g)", SUM, NORMAL + SCALES, partial(symmetric, groups=True)
    ),
    Generator("nested logit", TASTES, choice("who", "what", nests={"a": [0, 1]}), NESTED, nested_choices),
    Generator("rankings", TASTES, choice("who", "what", ranked=True), NORMAL[:1] + SCALES, rankings),
    Generator(
        "best and worst", TASTES, choice("who", "what", best_worst=True), NORMAL[:1] + SCALES, best_and_worst
    ),
    Generator(
        "nests within nests",
        TASTES,
        choice("who", "what", nests={"a": [2, {"b": [0, 1]}]}),
        NESTED + prior("lognormal(-0.5, 0.5)", "lambda_b"),
        nests_in_nests,
    ),
    Generator(
        "log-normal taste",
        MULTIPLIED,
        choice("who", "what", signs={"x": -1}),
        LOG_NORMAL,
        partial(multiplied_tastes, kind="signs"),
    ),
    Generator(
        "willingness-to-pay space",
        MULTIPLIED,
        choice("who", "what", price="x"),
        LOG_NORMAL,
        partial(multiplied_tastes, kind="price"),
    ),
    Generator(
        "scale of utility",
        bf("y ~ x + z", "scale ~ late + (1 | g)"),
        choice("who", "what"),
        SCALED,
        partial(multiplied_tastes, kind="scale"),
    ),
    Generator("probit choices", "y ~ x", choice("who", "what", link="probit"), NORMAL[:1], probit_choices),
    Generator("probit categories", "y ~ x", categorical(link="probit"), NORMAL, probit_categories),
]
