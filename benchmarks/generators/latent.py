"""Processes, maps, mixtures, and missing or mismeasured values."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.generators.common import KERNEL, NORMAL, SIGMA, Generator, line
from benchmarks.workloads import lattice
from stanreg import bf, mixture, mvbf, prior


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
MAP = lattice(3)
BYM2 = 'y ~ x + car(W, gr = g, type = "bym2")'
SPATIAL = NORMAL + prior("lognormal(0, 0.5)", "sdcar")
GENERATORS = [
    Generator("Gaussian process, integrated", "y ~ x + gp(z)", "gaussian", NORMAL + SIGMA + KERNEL, process),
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
]
