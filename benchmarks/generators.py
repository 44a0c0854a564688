"""Small models for calibration. Each draws its truth from the prior and its data in plain NumPy, without stanreg."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from scipy import integrate, special, stats

from benchmarks.workloads import draw_category, lattice
from stanreg import bf, categorical, choice, family, mixture, mvbf, prior

NORMAL = prior("normal(0, 1.5)") + prior("normal(0, 1.5)", "Intercept")
SCALES = prior("lognormal(0, 0.5)", "sd")
SIGMA = prior("exponential(1)", "sigma")


@dataclass(frozen=True)
class Generator:
    name: str
    formula: object
    family: object
    priors: list
    #: Gives the data and the true parameters under their public names.
    simulate: Callable[[np.random.Generator], tuple[pd.DataFrame, dict[str, float]]]
    #: The id of the one reformulation to use, even where it would not pay; "none" for the textbook program.
    forced: str = ""
    options: dict = field(default_factory=dict)
    data2: dict = field(default_factory=dict)


def line(rng, x, truth, prefix=""):
    """A linear predictor whose intercept has its prior at the mean of x."""
    centred, slope = rng.normal(0, 1.5, 2)
    truth |= {f"b_{prefix}Intercept": centred - slope * x.mean(), f"b_{prefix}x": slope}
    return centred + slope * (x - x.mean())


def softmax(rng):
    x, truth = rng.normal(1, 1, 25), {}
    logits = np.column_stack([0 * x, line(rng, x, truth, "mu2_"), line(rng, x, truth, "mu3_")])
    return pd.DataFrame({"x": x, "y": draw_category(logits, rng)}), truth


def tree(rng):
    x, truth = rng.normal(1, 1, 30), {}
    root, left, right = (rng.logistic(line(rng, x, truth, node)) > 0 for node in ("", "mub_", "muc_"))
    return pd.DataFrame({"x": x, "y": np.where(root, 2 - left, 4 - right)}), truth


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


def areas(rng):
    """BYM2: an intrinsic field, scaled to a typical variance of one, mixed with independent effects."""
    count, sd, share = len(MAP), rng.lognormal(0, 0.5), rng.beta(1, 1)
    intrinsic = np.linalg.pinv(np.diag(MAP.sum()) - MAP, rcond=1e-10)
    intrinsic /= np.exp(np.log(intrinsic.diagonal()).mean())
    r = sd * rng.multivariate_normal(np.zeros(count), share * intrinsic + (1 - share) * np.eye(count))
    truth = {"sdcar": sd, "rhocar": share} | {f"rcar[{k + 1}]": value for k, value in enumerate(r)}
    g, x = np.arange(2 * count) // 2, rng.normal(0, 0.5, 2 * count)
    return pd.DataFrame(
        {"x": x, "g": MAP.index[g], "y": rng.poisson(np.exp(line(rng, x, truth) + r[g]))}
    ), truth


def intercepts(rng, truth, group, levels, owner=""):
    """Each row's effect of one grouping factor. `owner` is the category whose predictor it is in."""
    sd, stem = rng.lognormal(0, 0.5), f"r_{group}__{owner}" if owner else f"r_{group}"
    r = rng.normal(0, sd, levels.max() + 1)
    truth |= {f"sd_{group}__{owner and owner + '_'}Intercept": sd}
    truth |= {f"{stem}[{j},Intercept]": value for j, value in enumerate(r)}
    return r[levels]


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


def process(rng):
    x, point = rng.normal(size=12), np.arange(12) // 2
    sd, length, sigma = rng.lognormal(0, 0.5), rng.lognormal(-1, 0.5), rng.exponential()
    z = np.linspace(0, 1, 6)
    f = rng.multivariate_normal(0 * z, sd**2 * np.exp(-0.5 * np.square(np.subtract.outer(z, z) / length)))
    truth = {"sdgp_gpz": sd, "lscale_gpz": length, "sigma": sigma}
    truth |= {f"fgp_gpz[{k + 1}]": value for k, value in enumerate(f)}
    return pd.DataFrame(
        {"x": x, "z": z[point], "y": rng.normal(line(rng, x, truth) + f[point], sigma)}
    ), truth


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


def two_lines(rng, x):
    """Two components in the order of their intercepts, which is the prior's own given that order."""
    drawn = [(line(rng, x, own), own) for own in ({}, {})]
    drawn.sort(key=lambda pair: pair[0].mean())
    share = rng.beta(3, 3)
    truth = {name.replace("b_", f"b_mu{k}_"): one for k in (1, 2) for name, one in drawn[k - 1][1].items()}
    return np.array([values for values, _ in drawn]), truth | {"theta1": share, "theta2": 1 - share}


def gaussian_mixture(rng):
    x, sigma = rng.normal(1, 1, 30), rng.lognormal(-0.5, 0.3, 2)
    mu, truth = two_lines(rng, x)
    k = rng.binomial(1, truth["theta2"], 30)
    y = rng.normal(mu[k, np.arange(30)], sigma[k])
    return pd.DataFrame({"x": x, "y": y}), truth | {"sigma1": sigma[0], "sigma2": sigma[1]}


def latent_classes(rng):
    g, x = np.arange(60) // 4, rng.normal(1, 1, 60)
    eta, truth = two_lines(rng, x)
    k = rng.binomial(1, truth["theta2"], 15)[g]
    return pd.DataFrame({"x": x, "g": g, "y": rng.binomial(1, special.expit(eta[k, np.arange(60)]))}), truth


def incomplete(rng, binary=False):
    """Whether z is missing depends on x and on the outcome."""
    x, truth = rng.normal(size=24), {"sigma_z": rng.lognormal(0, 0.5), "bsp_y_miz": rng.normal(0, 1.5)}
    z = rng.normal(line(rng, x, truth, "z_"), truth["sigma_z"])
    mu = line(rng, x, truth, "y_") + truth["bsp_y_miz"] * z
    truth |= {} if binary else {"sigma_y": rng.lognormal(0, 0.5)}
    y = rng.binomial(1, special.expit(mu)) if binary else rng.normal(mu, truth["sigma_y"])
    order = np.argsort(-x - y / (y.std() or 1))
    x, y, z = x[order], y[order], z[order]
    truth |= {f"Ymi_z[{k + 1}]": z[k] for k in range(0, 12, 2)}
    z[:12:2] = np.nan
    return pd.DataFrame({"x": x, "y": y, "z": z}), truth


def mismeasured(rng, binary=False):
    x, se, cor = rng.normal(size=16), rng.uniform(0.2, 0.8, 16), 2 * rng.beta(2, 2) - 1
    (means, slopes), sds = rng.normal(0, 1.5, (2, 2)), rng.lognormal(0, 0.5, 2)
    true, truth = rng.multivariate_normal(means, np.outer(sds, sds) * [[1, cor], [cor, 1]], 16), {}
    for k, name in enumerate(("meu", "mev")):
        truth |= {f"meanme_{name}": means[k], f"sdme_{name}": sds[k], f"bsp_{name}se": slopes[k]}
        truth |= {f"Xme_{name}[{row + 1}]": value for row, value in enumerate(true[:, k])}
    mu = line(rng, x, truth) + true @ slopes
    truth |= {"corme__meu__mev": cor} | ({} if binary else {"sigma": rng.exponential()})
    y = rng.binomial(1, special.expit(mu)) if binary else rng.normal(mu, truth["sigma"])
    u, v = rng.normal(true.T, se)
    return pd.DataFrame({"x": x, "y": y, "u": u, "v": v, "se": se}), truth


IMPUTED = [prior("normal(0, 1.5)", class_, resp=resp) for class_ in ("b", "Intercept") for resp in "zy"]
IMPUTED += [prior("lognormal(0, 0.5)", "sigma", resp=resp) for resp in "zy"]
NOISY = (
    NORMAL + prior("normal(0, 1.5)", "meanme") + prior("lognormal(0, 0.5)", "sdme") + prior("lkj(2)", "corme")
)
MI = mvbf("y ~ x + mi(z)", bf("z | mi() ~ x", family="gaussian"), rescor=False)
ME = "y ~ x + me(u, se) + me(v, se)"
SHARES = NORMAL + prior("dirichlet(3)", "theta")
SPREADS = prior("lognormal(-0.5, 0.3)", "sigma1") + prior("lognormal(-0.5, 0.3)", "sigma2")
MAP, BYM2 = lattice(3), 'y ~ x + car(W, gr = g, type = "bym2")'
SPATIAL = NORMAL + prior("lognormal(0, 0.5)", "sdcar")
KERNEL = prior("lognormal(0, 0.5)", "sdgp") + prior("lognormal(-1, 0.5)", "lscale", coef="gpz")
CORRELATED = NORMAL + SCALES + prior("lkj(2)", "cor") + prior("lognormal(-0.5, 0.5)", "sigma")
SHAPE = prior("lognormal(1, 0.5)", "shape")
TWO_FACTORS = "y ~ x + (1 | g) + (1 | h)"
TASTES, SUM = "y ~ x + (0 + x | g)", categorical(refcat="sum")
NESTED = NORMAL[:1] + SCALES + prior("lognormal(-0.5, 0.5)", "lambda_a")
MULTIPLIED = "y ~ x + z + (0 + x | g)"
LOG_NORMAL = NORMAL[:1] + prior("lognormal(-1, 0.3)", "sd")
SCALED = NORMAL[:1] + prior("normal(0, 0.5)", dpar="scale") + prior("lognormal(-1, 0.3)", "sd", dpar="scale")
GENERATORS = [
    Generator("softmax", "y ~ x", "categorical", NORMAL, softmax, "softmax_glm"),
    Generator("tree, textbook", "y ~ x", "cond_log_2", NORMAL, tree, "none"),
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
    Generator("cumulative", "y ~ x", "cumulative", NORMAL, cumulative),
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
    Generator("binary slopes, side by side", "y ~ x + (x | g)", "bernoulli", CORRELATED[:-1], binary_slopes),
    Generator("Gaussian process, integrated", "y ~ x + gp(z)", "gaussian", NORMAL + SIGMA + KERNEL, process),
    Generator(
        "Cox with frailties",
        "y | cens(censored) + bhaz(knots = c(0.2, 0.5), Boundary.knots = c(0, 1)) ~ x + (1 | g)",
        "cox",
        NORMAL + SCALES + prior("normal(0, 0.4)", "sbhazstep"),
        frailties,
    ),
    Generator(
        "mixture", "y ~ x", mixture("gaussian", nmix=2, order="mu"), SHARES + SPREADS, gaussian_mixture
    ),
    Generator(
        "latent classes", "y ~ x", mixture("bernoulli", nmix=2, order="mu", gr="g"), SHARES, latent_classes
    ),
    Generator("map, standardised", BYM2, "poisson", SPATIAL, areas, data2={"W": MAP}),
    Generator("map, textbook", BYM2, "poisson", SPATIAL, areas, "none", data2={"W": MAP}),
    Generator("mi(), integrated", MI, "gaussian", IMPUTED, incomplete),
    Generator("mi(), sampled", MI, "bernoulli", IMPUTED[:-1], partial(incomplete, binary=True)),
    Generator("me(), integrated", ME, "gaussian", NOISY + SIGMA, mismeasured),
    Generator("me(), sampled", ME, "bernoulli", NOISY, partial(mismeasured, binary=True)),
    Generator("sequential steps", "y ~ cs(x)", "sratio", NORMAL, sequential),
    Generator(
        "sufficient statistics", "y ~ x", "gaussian", NORMAL + SIGMA, gaussian, "sufficient_statistics"
    ),
    Generator("collapsed rows", "y ~ x", "bernoulli", NORMAL, cells, "collapsed_rows"),
    Generator("vectorised softmax", "y ~ x", "categorical", NORMAL, softmax, "vectorised_softmax"),
    Generator("tree, tallied", "y ~ x", "cond_log_2", NORMAL, tree),
    Generator("threads", "y ~ x", "gaussian", NORMAL + SIGMA, gaussian, options={"threads": 2}),
]
#: Every row is counted twice, so the posterior is too narrow.
PLANTED = Generator("planted error", "y | weights(2) ~ x", "categorical", NORMAL, softmax)
