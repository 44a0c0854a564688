"""Wrote the fits in this folder and `answers.json`. It runs only on the code of commit 1cdbd42:

    python -m tests.data.version1.freeze

It adds the fits that are missing, and never writes one again.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import stanreg as sr
from stanreg import Model, bf, mvbf, prior, stanvar
from tests.data.version1.questions import questions, rows
from tests.families.recipes import NAMES, RESPONSES
from tests.support import quick_fit, scattered_fit

HERE, D = Path(__file__).parent, rows()
WEAK = prior("normal(0, 3)")
CHOICE = sr.choice(situation="trip", alternative="option")
KIN = pd.DataFrame([[1, 0.5, 0.2], [0.5, 2, 0.1], [0.2, 0.1, 1]], *[["south", "north", "west"]] * 2)
SPREAD = stanvar(
    block="functions",
    scode="real spread_lpmf(int y, real mu, real phi, int n) {\n"
    "  return beta_binomial_lpmf(y | n, mu * phi, (1 - mu) * phi);\n}",
)
SHIFT = stanvar(
    block="functions",
    scode="real shift_lpdf(real y, real mu, real a, int b) { return normal_lpdf(y | mu + a, b); }",
)
TAU = stanvar(scode="real<lower=0> tau;", block="parameters") + stanvar(
    scode="tau ~ gamma(4, 4);", block="model"
)
RUN = {"iter": 120, "warmup": 100}


def scattered(formula, family="gaussian", **options):
    return lambda: scattered_fit(Model(formula, D, family, **options), 4)


def weak(formula, family="gaussian", **options):
    return scattered(formula, family, prior=WEAK, **options)


def curve(formula, *further):
    priors = [prior("normal(1, 1)", nlpar=name) for name in "pq"]
    return scattered(bf(formula, *further or ["p + q ~ 1"], nl=True), prior=priors)


def sampled(formula, family="gaussian", **options):
    return quick_fit(formula, D, family, **RUN | options)


def spread():
    return sr.custom_family("spread", ["mu", "phi"], ["logit", "log"], "int", "trials[n]", lb=0, ub=[1, None])


OPTIONS = {"inverse.gaussian": {"link": "log"}, "cond_log": {"tree": ((1, 3), (2, 4))}}
FITS = {
    f"family_{name.replace('.', '_').lower()}": weak(f"{RESPONSES[name]} ~ x", sr.family(name, **OPTIONS.get(name, {})))
    for name in NAMES
    if name != "choice"
} | {
    "links": scattered(bf("pos ~ x", "sigma ~ z"), sr.lognormal(link_sigma="softplus")),
    "probit": weak("bin ~ x", sr.bernoulli(link="probit")),
    "bernoulli_labels": weak("b ~ x", "bernoulli"),
    "fixed_dpar": scattered(bf("y ~ x", quantile=0.25), "asym_laplace"),
    "zi_formula": weak(bf("zcount ~ x", "zi ~ z + (1 | g)"), "zero_inflated_poisson"),
    "sigma_cells": scattered(bf("y ~ x", "sigma ~ 0 + a")),
    "refcat": weak(bf("mode ~ x", "mubus ~ x + z"), sr.categorical(refcat="car")),
    "no_refcat": weak("mode ~ x + (1 | i | g)", sr.categorical(refcat=pd.NA)),
    "counts_refcat": weak("cbind(k1, k2, k3) | trials(n) ~ x", sr.multinomial(refcat="k2")),
    "tree_labels": weak(bf("mode ~ x", "mub ~ z"), sr.cond_log(("walk", ("bus", "car")))),
    "equidistant": weak("ord ~ x", sr.cumulative(link="probit", threshold="equidistant")),
    "ordinal_unused": weak("unused ~ x", "cumulative"),
    "thres_count": weak("ord | thres(5) ~ x", "cumulative"),
    "thres_groups": weak("ord | thres(gr = site) ~ x", "cumulative"),
    "cs": weak("ord ~ z + cs(x) + cs(b)", sr.sratio(link="cloglog")),
    "disc_number": weak(bf("ord ~ x", "disc ~ 0 + z"), "cumulative"),
    "choice": weak("chosen ~ option + x + (0 + x | person)", CHOICE),
    "choice_unnamed": weak('chosen ~ x + I(income * (option == "car"))', sr.choice(situation="trip")),
    "weights": scattered("y | weights(wt, scale = TRUE) ~ x"),
    "cens": scattered("pos | cens(interval, upper) + weights(wt) ~ x", "weibull"),
    "trunc": scattered("y2 | trunc(lb = -20, ub = y + 30) + cens(rcens) ~ x"),
    "se": scattered("y | se(se) ~ x"),
    "se_sigma": scattered("y | se(se, sigma = TRUE) ~ x", "student"),
    "rate": weak("count | rate(w) + trunc(ub = 60) ~ x", "negbinomial"),
    "trials_sum": weak("k1 | trials(k1 + k2 + 1) ~ x", "binomial"),
    "factors": weak("y ~ a * b + grade + flag + factor(o) + relevel(factor(c), ref = 'q') + site / x"),
    "transforms": weak("y ~ scale(x) + poly(z, 2) + I((w - mean(w))^2 / sd(w)) + cut(w, 3) + as.numeric(grade)"),
    "splines": weak("y ~ bs(x, df = 4) + ns(z, df = 3) + I(w > median(w)) + offset(log(w))"),
    "cell_means": weak("y ~ 0 + a + `my var`"),
    "plain_intercept": weak("y ~ 0 + Intercept + x"),
    "uncentred": weak(bf("y ~ x", center=False)),
    "dot": lambda: scattered_fit(Model("y ~ . - z", D[["x", "y", "z", "a"]]), 4),
    "missing_rows": scattered("y ~ scale(holes)"),
    "groups": scattered("y ~ x + (scale(x) | g) + (a || h) + (1 | site / b)"),
    "group_by": scattered("y ~ (x | gr(h, by = team))"),
    "group_cov": scattered("y ~ (1 | gr(site, cov = A))", data2={"A": KIN}),
    "multi_membership": scattered("y ~ (1 | mm(h, h2, weights = cbind(w, wt)))"),
    "mo": scattered("y ~ mo(o) * x + mo(grade)"),
    "mo_id": scattered("y ~ mo(o, id = 'i') + mo(o, id = 'i'):b + mo(unused)"),
    "mo_gaps": scattered("y ~ mo(gaps)"),
    "s_tp": scattered("y ~ s(x) + s(z, w, k = 8)"),
    "s_ts": scattered("y ~ s(x, bs = 'ts', k = 5) + s(z, m = 3, k = 6)"),
    "s_cr_cc_ps": scattered("y ~ s(x, bs = 'cr', k = 5) + s(z, bs = 'cc', k = 5) + s(w, bs = 'ps', k = 6)"),
    "s_cs": scattered("y ~ s(x, bs = 'cs', k = 6)"),
    "s_by": scattered("y ~ b + s(x, by = b, k = 4) + s(z, by = grade, k = 4) + s(w, by = x, k = 4)"),
    "t2": scattered("y ~ t2(x, z, k = 4)"),
    "t2_shared": scattered("y ~ s(x, k = 4) + t2(x, z, k = c(3, 4), bs = c('tp', 'cs'))"),
    "gp": scattered("y ~ gp(x)"),
    "gp_by": weak("count ~ w + gp(x, z, by = b, iso = FALSE)", "poisson"),
    "gp_basis": scattered("y ~ gp(x, k = 6) + gp(z, w, k = 3, c = 2, scale = FALSE, by = x)"),
    "arma": scattered("y ~ x + arma(step, site, p = 2, q = 1)"),
    "ar_latent": weak("count ~ x + ar(step, site)", "poisson"),
    "nonlinear": curve("decay ~ p * exp(-q * z)", "p ~ a + (1 | g)", "q ~ 1"),
    "horseshoe": scattered("y ~ x + z + mo(o)", prior=prior("horseshoe(par_ratio = 0.5)")),
    "r2d2": scattered("y ~ x + z", prior=prior("R2D2()")),
    "priors": scattered("y ~ x + z", prior=prior("normal(0, 1)", lb=0) + prior("constant(2)", coef="z")),
    "rescor": scattered("mvbind(y, y2) ~ x"),
    "responses": scattered(mvbf("y ~ x + (1 | p | g)", bf("count ~ z + (1 | p | g)", family="poisson"))),
    "stanvar_data": scattered("y ~ x", prior=prior("normal(0, s)"), stanvars=stanvar(4.0, "s")),
    "stanvar_parameter": lambda: sampled("y ~ x", prior=prior("normal(0, tau)"), stanvars=TAU),
    "custom": lambda: sampled("succ | trials(n) ~ x", spread(), stanvars=SPREAD),
    "custom_vars": lambda: sampled(
        "y | vreal(z) + vint(n) ~ x", sr.custom_family("shift", vars=["vreal1[n]", "vint1[n]"]), stanvars=SHIFT
    ),
    "sampled": lambda: sampled("y ~ x + a + (1 | g)"),
    "sampled_settings": lambda: sampled(
        "y ~ x", prior=WEAK, sample_prior="yes", reformulate=False, control={"adapt_delta": 0.9}, init={"sigma": 2}
    ),
    "prior_only": lambda: sampled("y ~ x", prior=WEAK, sample_prior="only"),
    "criteria": lambda: sampled("y ~ x").add_criterion(["loo", "waic", "bayes_R2"]).add_criterion("kfold", K=2),
    "criteria_counts": lambda: (
        sampled("ord | weights(freq) ~ x", "cumulative").add_criterion(["loo", "waic"]).add_criterion("kfold", K=2)
    ),
    "relevelled": lambda: sampled("mode ~ x + (1 | site)", "categorical", prior=WEAK).relevel("walk"),
    "pooled": lambda: sr.brm_multiple(
        "y ~ scale(x)", [D, D.assign(x=D.x + D.z / 9)], backend="stanli", chains=1, cores=1, seed=1, silent=True, **RUN
    ),
    "fold": lambda: scattered_fit(Model("y ~ poly(x, 2) + s(z, k = 4) + (1 | g)", D).on_rows(np.arange(20), ()), 4),
    "from_draws": lambda: Model("y ~ x", D).from_draws({"b_Intercept": [1, 2], "b_x": [2, 3], "sigma": [4, 5]}),
    # Later releases read these inputs in another way, or refuse them.
    "nonlinear_bar": curve("decay ~ p * x + q + (1 | h)"),
    "nonlinear_or": curve("decay ~ p * x + q * (x > 1 | z > 4)"),
    "disc_cells": weak(bf("ord ~ x", "disc ~ 0 + a"), "cumulative"),
    "disc_cells_groups": weak(bf("ord ~ x", "disc ~ 0 + z + b + (0 + b | g)"), "cumulative"),
    "ordinal_gaps": weak("gaps ~ x", "acat"),
    "ordinal_gaps_groups": weak("gaps | thres(gr = site) ~ x", "cumulative"),
    "ordinal_codes": weak("codes ~ x", "cumulative"),
    "ordinal_from0": weak("from0 ~ x", "cumulative"),
    "ordinal_from3": weak("from3 ~ x", "cratio"),
    "choice_intercepts": weak("chosen ~ x + (1 | person)", CHOICE),
    "choice_slopes": weak("chosen ~ x + (x | person)", CHOICE),
    "choice_bar": scattered("chosen ~ x | income", CHOICE),
    "choice_product": weak("chosen ~ option * income", CHOICE),
    "choice_interaction": weak("chosen ~ option + option:income", CHOICE),
    "blank_level": weak("y ~ empty + (1 | blank_g)"),
    "blank_levels": weak("y ~ spaces"),
    "blank_response": weak("blank_mode ~ x", "categorical"),
    "float32": weak("y ~ I(dose == 0.1) + I(dose > 0.3) + dose"),
    "float32_number": weak("y ~ I(x + (dose == 0.1)) + I(z * (dose %in% c(0.3, 0.5)))"),
    "float32_factor": weak("y ~ factor(dose)"),
    "dates_as_text": weak("y ~ date + (1 | date)"),
    "cut_and_period": weak("y ~ band + month + (1 | month)"),
    "cut": weak("y ~ band + (1 | band)"),
    "category_sum": weak("words ~ x", "categorical"),
}  # fmt: skip


def answers_of(fit):
    found = {"variables": fit.variables(), "priors": sorted(set(fit.prior_summary()["prior"]))}
    for key, ask in questions(fit).items():
        try:
            found[key] = [float(f"{value:.9g}") for value in np.ravel(ask())]
        except sr.StanregError as error:
            print(f"  no {key}: {error}")
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore", sr.StanregWarning)
    record = HERE / "answers.json"
    answers = json.loads(record.read_text()) if record.exists() else {}
    for name in [name for name in FITS if name not in answers]:
        print(name, flush=True)
        try:
            fit = FITS[name]()
        except sr.StanregError as error:
            print(f"  REFUSED: {error}")
            continue
        fit.save(HERE / f"{name}.stanreg")
        answers[name] = answers_of(fit)
        lines = (f'"{key}": {json.dumps(one, separators=(",", ":"))}' for key, one in answers.items())
        record.write_text("{\n" + ",\n".join(lines) + "\n}\n")
