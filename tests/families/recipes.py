"""A small valid model of every registered family."""

import numpy as np
import pandas as pd

import stanreg
from stanreg.families.registry import families
from tests.support import read_sim

_RESPONSES = {
    "y2": "gaussian student skew_normal asym_laplace exgaussian",
    "angle": "von_mises",
    "pos": "lognormal Gamma weibull exponential inverse.gaussian frechet cox",
    "rt": "shifted_lognormal",
    "rt | dec(bin)": "wiener",
    "prop": "Beta",
    "bin": "bernoulli",
    "succ | trials(n)": "binomial beta_binomial",
    "count": "poisson negbinomial geometric com_poisson discrete_weibull",
    "zcount": "zero_inflated_poisson zero_inflated_negbinomial hurdle_poisson hurdle_negbinomial",
    "zsucc | trials(n)": "zero_inflated_binomial zero_inflated_beta_binomial",
    "zprop": "zero_inflated_beta",
    "zoprop": "zero_one_inflated_beta xbeta ordered_beta",
    "zpos": "hurdle_gamma hurdle_lognormal",
    "mode": "categorical",
    "ord": "cumulative sratio cratio acat cond_log cond_log_1 cond_log_2",
    "zord": "hurdle_cumulative",
    "cbind(k1, k2, k3) | trials(n)": "multinomial dirichlet_multinomial",
    "cbind(s1, s2, s3)": "dirichlet logistic_normal",
    "chosen": "choice",
}
#: The left side of each family's formula.
RESPONSES = {name: response for response, names in _RESPONSES.items() for name in names.split()}
_OPTIONS = {
    "inverse.gaussian": {"link": "log"},
    "cond_log": {"tree": ((1, 3), (2, 4))},
    "choice": {"situation": "trip", "alternative": "option"},
}
#: The families of the package itself, whatever other tests have defined.
NAMES = [name for name, kind in families().items() if kind.__module__.startswith("stanreg.")]


def recipe(name, rows=60, **options):
    """The formula, data and family. The one predictor is `x`; the data have the other columns of sim.csv too."""
    data = read_sim().iloc[:rows].copy()
    data["ord"] = data["ord"].clip(upper=4)
    data["zord"] = data["ord"] * (np.arange(rows) % 5 > 0)
    data["s3"] = 1 - data["s1"] - data["s2"]
    if name == "choice":
        trips, places = np.divmod(np.arange(rows), 3)
        picks = np.random.default_rng(1).integers(3, size=rows)[trips]
        options_on_offer = pd.Series(places).map(dict(enumerate("abc")))
        data = data.assign(
            trip=trips, option=options_on_offer, chosen=(places == picks) * 1, wt=1.0 + trips % 2
        )
    return f"{RESPONSES[name]} ~ x", data, stanreg.family(name, **_OPTIONS.get(name, {}) | options)


def formula_name(family, dpar):
    """The name under which a parameter takes a formula. Each log ratio has a scale of its own."""
    return "sigmas3" if family.name == "logistic_normal" else dpar.name


def with_addition(formula, addition):
    """The formula with one more addition to its response."""
    left, right = formula.split(" ~ ")
    return f"{left} {'+' if '|' in left else '|'} {addition} ~ {right}" if addition else formula
