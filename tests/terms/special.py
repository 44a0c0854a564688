"""A model of each special kind, in several families, for the tests that all kinds must pass."""

import numpy as np
import pandas as pd

from stanreg import Model, bf, gaussian, mvbf, prior
from tests.support import read_sim

NORMAL = prior("normal(0, 2)")
DECAY = [prior("normal(5, 2)", nlpar="top"), prior("normal(1, 1)", nlpar="k")]
MODELS = {
    "mo": ("y ~ mo(o) * b + mo(o):x + mo(o):mo(ord)", "gaussian", None),
    "mo ordinal": (
        "ord ~ mo(o, id = 'i') * x + (1 | g)",
        "cumulative",
        prior("dirichlet(c(1, 2, 3))", "simo"),
    ),
    "mo sigma": (bf("y ~ x", "sigma ~ mo(count)"), "gaussian", None),
    "s": (bf("wave ~ b + s(z, by = b, k = 6)", "sigma ~ s(w, bs = 'cs', k = 5)"), "gaussian", None),
    "s softmax": ("mode ~ s(z, by = x, bs = 'ps', k = 5)", "categorical", NORMAL),
    "t2": ("count ~ s(x, k = 4) + t2(x, z, k = 4) + s(w, bs = 'cc', k = 5)", "poisson", None),
    "gp": ("wave ~ gp(time, by = b) + (1 | g)", "gaussian", None),
    "gp anisotropic": ("bin ~ gp(time, n, iso = FALSE, by = x)", "bernoulli", None),
    "gp approximate": ("count ~ gp(z, k = 6, by = b) + gp(x, w, k = 3, iso = FALSE)", "poisson", None),
    "horseshoe": ("y ~ x + a + mo(o) + s(z, k = 4)", "gaussian", prior("horseshoe(3, par_ratio = 0.2)")),
    "horseshoe softmax": ("mode ~ x + z", "categorical", prior("horseshoe()")),
    "R2D2": ("count ~ x + z + (1 | g)", "poisson", prior("R2D2(0.3, 3, cons_D2 = c(1, 2))")),
    "nl": (
        bf("decay ~ top * exp(-k * w) / 2^k", "top ~ (1 | g)", "k ~ s(z, k = 4)", nl=True),
        "gaussian",
        DECAY,
    ),
    "nl rows": (bf("count ~ ifelse(x > 0, top, k^2)", "top + k ~ 1", nl=True), "poisson", DECAY),
    "rescor": (bf("mvbind(y, y2, wave) ~ x + (1 | i | g)"), "gaussian", None),
    "rescor weights": (bf("mvbind(y, y2) | weights(wt) ~ mo(o)", "sigma ~ z"), "gaussian", None),
    "rescor student": (mvbf(bf("y ~ x", "sigma ~ z"), "y2 ~ 1"), "student", None),
    "mixed families": (
        mvbf("y ~ x + (1 | i | g)", bf("count ~ (1 | i | g)", family="poisson")),
        "gaussian",
        None,
    ),
    "ar": ("y ~ x + ar(time, g, p = 2) + (1 | g)", "gaussian", None),
    "arma": (bf("y ~ x + arma(time, g, q = 2)", "sigma ~ z"), "student", None),
    "ma rescor": ("mvbind(y, y2) ~ ma(gr = g)", "gaussian", None),
    "arma log": ("pos ~ x + arma(time, g)", gaussian("log"), None),
    "cosy": (bf("y ~ x + cosy(time, g)", "sigma ~ z"), "student", None),
    "unstr": ("y ~ x + unstr(time, g)", "gaussian", None),
    "arma cov": ("y ~ x + arma(time, g, cov = TRUE)", "gaussian", None),
    "ma cov latent": ("count ~ x + ma(time, g, cov = TRUE)", "poisson", None),
    "unstr latent": ("bin ~ x + unstr(time, g)", "bernoulli", None),
    "bym2": ("count ~ x + car(W, g, 'bym2') + (1 | a)", "poisson", None),
    "icar": (bf("y ~ x", "sigma ~ car(W, g, 'icar')"), "gaussian", None),
    "escar": ("y ~ x + car(W, gr = g)", "gaussian", None),
    "s over factors": ("wave ~ s(g, bs = 're') + s(z, a, bs = 'fs', k = 4)", "gaussian", None),
    "matern": ("wave ~ gp(time, n, iso = FALSE, cov = 'matern32')", "student", None),
    "matern approximate": (
        "count ~ gp(z, k = 5, cov = 'matern52') + gp(x, w, k = 3, iso = FALSE, cov = 'exponential')",
        "poisson",
        None,
    ),
    "ar latent": ("count ~ x + ar(time, g)", "poisson", None),
}
SERIAL = {"ar", "arma", "ma rescor", "arma log", "cosy", "unstr", "arma cov"}


def table(rows=None):
    frame = read_sim()[:rows]
    return frame.assign(o=pd.Categorical(frame.o, ordered=True))


def chain(areas):
    """A map on which each area is next to the two before it."""
    labels = sorted(set(areas))
    gaps = np.abs(np.subtract.outer(*[np.arange(len(labels))] * 2))
    return pd.DataFrame(np.isin(gaps, [1, 2]).astype(int), labels, labels)


def model_of(name, rows=120):
    formula, family, priors = MODELS[name]
    data = table(rows)
    return Model(
        formula,
        data,
        family,
        prior=priors,
        data2={"W": chain(data.g)} if "car" in name or name == "bym2" else None,
    )
