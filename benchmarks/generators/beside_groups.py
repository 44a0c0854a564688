"""Non-linear formulas, special terms and shrinkage priors beside group effects, and the options of `gr()`."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import signal, stats

from benchmarks.generators.common import KERNEL, NORMAL, SCALES, Generator, intercepts, line
from stanreg import bf, prior

LEVELS, VISITS = 6, 6
ROWS = LEVELS * VISITS
GROUP, VISIT = np.divmod(np.arange(ROWS), VISITS)
#: Three pairs of siblings, of whom the first two pairs are cousins.
KINSHIP = pd.DataFrame(
    np.kron([[0.5, 0.125, 0], [0.125, 0.5, 0], [0, 0, 0.5]], np.ones((2, 2))) + 0.5 * np.eye(LEVELS)
)
#: The `k` and `c` of the approximate process.
WAVES, BOUNDARY = 5, 1.5
PREDICTORS = ["x1", "x2", "x3", "x4"]


def observed(rng, truth, mean, **columns):
    """Gaussian responses around the mean, with the truth."""
    truth["sigma"] = rng.lognormal(-0.5, 0.5)
    return pd.DataFrame({"y": rng.normal(mean, truth["sigma"]), "g": GROUP, **columns}), truth


def named_effects(r):
    return {f"r_g[{j},Intercept]": value for j, value in enumerate(r)}


def decay(rng):
    """An exponential decay, whose height and log rate vary by group."""
    top, log_rate = rng.normal([5, -1], [1, 0.5])
    truth = {"b_top_Intercept": top, "b_lograte_Intercept": log_rate}
    tops = top + intercepts(rng, truth, "g", GROUP, "top")
    rates = np.exp(log_rate + intercepts(rng, truth, "g", GROUP, "lograte", log_sd=-1))
    return observed(rng, truth, tops * np.exp(-rates * VISIT), t=VISIT)


def items(rng):
    """Twelve people answer five items, each with its own easiness and discrimination."""
    person, item = np.divmod(np.arange(60), 5)
    easiness, log_discrimination = rng.normal(0, [1, 0.5])
    truth = {"b_eta_Intercept": easiness, "b_logalpha_Intercept": log_discrimination}
    eta = easiness + intercepts(rng, truth, "person", person, "eta")
    eta += intercepts(rng, truth, "item", item, "eta")
    alpha = np.exp(log_discrimination + intercepts(rng, truth, "item", item, "logalpha", log_sd=-1))
    return pd.DataFrame({"y": 1 * (rng.logistic(alpha * eta) > 0), "person": person, "item": item}), truth


def monotonic(rng):
    """The coefficient is the mean of three steps, and the simplex has each step's share."""
    x, dose = rng.normal(size=ROWS), np.arange(ROWS) % 4
    step, shares = rng.normal(0, 1.5), rng.dirichlet(np.ones(3))
    truth = {"bsp_modose": step} | {f"simo_modose1[{k + 1}]": share for k, share in enumerate(shares)}
    heights = 3 * step * np.r_[0, np.cumsum(shares)]
    mean = line(rng, x, truth) + heights[dose] + intercepts(rng, truth, "g", GROUP)
    return observed(rng, truth, mean, x=x, dose=dose)


def process(rng, truth, z):
    """The Hilbert-space process of Riutort-Mayol and others (2023), on a covariate of range one and mean zero."""
    sd, length, weights = rng.lognormal(0, 0.5), rng.lognormal(-1, 0.5), rng.normal(size=WAVES)
    truth |= {"sdgp_gpz": sd, "lscale_gpz": length}
    truth |= {f"zgp_gpz[{k + 1}]": weight for k, weight in enumerate(weights)}
    frequencies = np.pi * np.arange(1, WAVES + 1) / (2 * BOUNDARY)
    basis = np.sin(np.outer(z + BOUNDARY, frequencies)) / np.sqrt(BOUNDARY)
    spectral_density = sd**2 * np.sqrt(2 * np.pi) * length * np.exp(-0.5 * (length * frequencies) ** 2)
    return basis @ (np.sqrt(spectral_density) * weights)


def waves(rng):
    x, z, truth = rng.normal(size=ROWS), np.linspace(-0.5, 0.5, VISITS)[VISIT], {}
    mean = process(rng, truth, z) + line(rng, x, truth) + intercepts(rng, truth, "g", GROUP)
    return observed(rng, truth, mean, x=x, z=z)


def waves_in_varying_noise(rng):
    x, z, truth = rng.normal(0, 0.5, ROWS), np.linspace(-0.5, 0.5, ROWS), {}
    mean = process(rng, truth, z) + line(rng, x, truth)
    sigma = np.exp(line(rng, x, truth, "sigma_"))
    return pd.DataFrame({"y": rng.normal(mean, sigma), "x": x, "z": z}), truth


def series(rng):
    """Each group's errors start from zero, as they do without `cov = TRUE`."""
    x = rng.normal(size=ROWS)
    ar = stats.truncnorm.rvs(-2, 2, scale=0.5, random_state=rng)
    truth = {"ar[1]": ar, "sigma": rng.lognormal(-0.5, 0.5)}
    errors = signal.lfilter([1], [1, -ar], rng.normal(0, truth["sigma"], (LEVELS, VISITS))).ravel()
    y = line(rng, x, truth) + intercepts(rng, truth, "g", GROUP) + errors
    return pd.DataFrame({"y": y, "x": x, "g": GROUP, "t": VISIT}), truth


def scales_by_arm(rng):
    x, arm = rng.normal(size=ROWS), np.arange(LEVELS) % 2
    sd = rng.lognormal(0, 0.5, 2)
    r = rng.normal(0, sd[arm])
    truth = {"sd_g__Intercept:arma": sd[0], "sd_g__Intercept:armb": sd[1]} | named_effects(r)
    return observed(rng, truth, line(rng, x, truth) + r[GROUP], x=x, arm=np.array(["a", "b"])[arm[GROUP]])


def relatives(rng):
    x, sd = rng.normal(0, 0.5, ROWS), rng.lognormal(0, 0.5)
    r = sd * rng.multivariate_normal(np.zeros(LEVELS), KINSHIP)
    truth = {"sd_g__Intercept": sd} | named_effects(r)
    return pd.DataFrame({"y": rng.poisson(np.exp(line(rng, x, truth) + r[GROUP])), "x": x, "g": GROUP}), truth


def heavy_tails(rng):
    """The degrees of freedom have their prior cut off below one."""
    x, sd, df = rng.normal(size=ROWS), rng.lognormal(0, 0.5), 0
    while df < 1:
        df = rng.gamma(4, 2)
    r = sd * rng.standard_t(df, LEVELS)
    truth = {"sd_g__Intercept": sd, "df_g": df} | named_effects(r)
    return observed(rng, truth, line(rng, x, truth) + r[GROUP], x=x)


def horseshoe_scales(rng, truth):
    """Piironen and Vehtari's (2017), with a global scale relative to sigma and a slab of scale 2 and 4 df."""
    truth["hs_global"] = 0.5 * truth["sigma"] * abs(rng.standard_cauchy())
    truth["hs_slab"] = 1 / rng.gamma(2, 1 / 2)
    unbounded = truth["hs_global"] * abs(rng.standard_cauchy(len(PREDICTORS)))
    slab = 2**2 * truth["hs_slab"]
    return np.sqrt(slab * unbounded**2 / (slab + unbounded**2))


def r2d2_scales(rng, truth):
    """Zhang and others' (2022): R² has a mean of 0.4 and a precision of 5, and a Dirichlet shares it out."""
    truth["R2D2_R2"] = r2 = rng.beta(2, 3)
    truth["R2D2_tau2"] = truth["sigma"] ** 2 * r2 / (1 - r2)
    return np.sqrt(truth["R2D2_tau2"] * rng.dirichlet(np.full(len(PREDICTORS), 0.5)))


def shrunk(rng, draw_scales):
    X = pd.DataFrame(rng.normal(size=(ROWS, len(PREDICTORS))), columns=PREDICTORS)
    truth = {"sigma": rng.lognormal(-0.5, 0.5)}
    scales = draw_scales(rng, truth)
    centred, b = rng.normal(0, 1.5), rng.normal(0, scales)
    truth["b_Intercept"] = centred - X.mean() @ b
    for name, slope, scale in zip(PREDICTORS, b, scales, strict=True):
        truth |= {f"b_{name}": slope, f"sdb_{name}": scale}
    mean = truth["b_Intercept"] + X @ b + intercepts(rng, truth, "g", GROUP)
    return X.assign(y=rng.normal(mean, truth["sigma"]), g=GROUP), truth


def shifted_times(rng):
    """A small sigma leaves `ndt` loosely identified.

    The likelihood is zero for an `ndt` above the fastest time, so stanreg's bound there leaves the posterior as it is.
    """
    mu, log_sigma = rng.normal([-1, -1.5], 0.3)
    truth = {"b_Intercept": mu, "b_sigma_Intercept": log_sigma, "ndt": rng.gamma(4, 1 / 20)}
    mus = mu + intercepts(rng, truth, "g", GROUP, log_sd=-2)
    sigmas = np.exp(log_sigma + intercepts(rng, truth, "g", GROUP, "sigma", log_sd=-1))
    return pd.DataFrame({"y": truth["ndt"] + rng.lognormal(mus, sigmas), "g": GROUP}), truth


NOISE = prior("lognormal(-0.5, 0.5)", "sigma")
GAUSSIAN = NORMAL + SCALES + NOISE
UNSHRUNK = NORMAL[1:] + SCALES + NOISE
SPARSE = f"y ~ {' + '.join(PREDICTORS)} + (1 | g)"
GENERATORS = [
    Generator(
        "non-linear curve, groups",
        bf("y ~ top * exp(-exp(lograte) * t)", "top + lograte ~ 1 + (1 | g)", nl=True),
        "gaussian",
        prior("normal(5, 1)", nlpar="top")
        + prior("normal(-1, 0.5)", nlpar="lograte")
        + prior("lognormal(0, 0.5)", "sd", nlpar="top")
        + prior("lognormal(-1, 0.5)", "sd", nlpar="lograte")
        + NOISE,
        decay,
    ),
    Generator(
        "discrimination times ability",
        bf(
            "y ~ exp(logalpha) * eta",
            "eta ~ 1 + (1 | person) + (1 | item)",
            "logalpha ~ 1 + (1 | item)",
            nl=True,
        ),
        "bernoulli",
        prior("normal(0, 1)", nlpar="eta")
        + prior("normal(0, 0.5)", nlpar="logalpha")
        + prior("lognormal(0, 0.5)", "sd", nlpar="eta")
        + prior("lognormal(-1, 0.5)", "sd", nlpar="logalpha"),
        items,
    ),
    Generator("mo(), groups", "y ~ x + mo(dose) + (1 | g)", "gaussian", GAUSSIAN, monotonic),
    Generator(
        "gp(k =), groups",
        f"y ~ x + gp(z, k = {WAVES}, c = {BOUNDARY}) + (1 | g)",
        "gaussian",
        GAUSSIAN + KERNEL,
        waves,
    ),
    Generator(
        "gp(k =), varying noise",
        bf(f"y ~ x + gp(z, k = {WAVES}, c = {BOUNDARY})", "sigma ~ x"),
        "gaussian",
        NORMAL
        + KERNEL
        + prior("normal(0, 1.5)", dpar="sigma")
        + prior("normal(0, 1.5)", "Intercept", dpar="sigma"),
        waves_in_varying_noise,
    ),
    Generator(
        "ar(), groups",
        "y ~ x + ar(t, g) + (1 | g)",
        "gaussian",
        GAUSSIAN + prior("normal(0, 0.5)", "ar", lb=-1, ub=1),
        series,
    ),
    Generator("gr(by =)", "y ~ x + (1 | gr(g, by = arm))", "gaussian", GAUSSIAN, scales_by_arm),
    Generator(
        "gr(cov =)",
        "y ~ x + (1 | gr(g, cov = A))",
        "poisson",
        NORMAL + SCALES,
        relatives,
        data2={"A": KINSHIP},
    ),
    Generator(
        "gr(dist =)",
        'y ~ x + (1 | gr(g, dist = "student"))',
        "gaussian",
        GAUSSIAN + prior("gamma(4, 0.5)", "df", group="g"),
        heavy_tails,
    ),
    Generator(
        "horseshoe, groups",
        SPARSE,
        "gaussian",
        UNSHRUNK + prior("horseshoe(scale_global = 0.5)"),
        partial(shrunk, draw_scales=horseshoe_scales),
    ),
    Generator(
        "R2D2, groups",
        SPARSE,
        "gaussian",
        UNSHRUNK + prior("R2D2(0.4, 5)"),
        partial(shrunk, draw_scales=r2d2_scales),
    ),
    Generator(
        "shifted lognormal, groups",
        bf("y ~ 1 + (1 | g)", "sigma ~ 1 + (1 | g)"),
        "shifted_lognormal",
        prior("normal(-1, 0.3)", "Intercept")
        + prior("normal(-1.5, 0.3)", "Intercept", dpar="sigma")
        + prior("lognormal(-2, 0.5)", "sd")
        + prior("lognormal(-1, 0.5)", "sd", dpar="sigma")
        + prior("gamma(4, 20)", "ndt"),
        shifted_times,
    ),
]
