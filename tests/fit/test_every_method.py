"""Every public method of `Fit`, on every family and kind of term: a right-shaped answer, or a refusal where due.

The slowest methods take turns, except under `make exhaustive`.
"""

import inspect
import re
import warnings
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import stanreg
from stanreg.families.builtin.categorical import Softmax
from stanreg.plots import mcmc
from stanreg.plots.predictive import has_order
from stanreg.posterior.checks.cumulative import has_cdf
from stanreg.posterior.selection.support import LINKS_BY_FAMILY
from stanreg.terms.group import Group
from tests.families.recipes import NAMES, recipe
from tests.support import EXHAUSTIVE, scattered_fit
from tests.terms.special import chain

pytestmark = pytest.mark.usefixtures("coarse_integration")
DRAWS = 30
SUMMARY = ["Estimate", "Est.Error", "Q2.5", "Q97.5"]
REFITS = {"backend": "stanli", "chains": 1, "iter": 20, "warmup": 10, "seed": 1, "silent": True}
#: The family, and the formulas, of models with more than population-level terms.
STRUCTURES = {
    "groups and sigma": ("gaussian", "y ~ x + z + (1 + x | g)", "sigma ~ z + (1 | g)"),
    "softmax with groups": ("categorical", "k ~ x + z + (1 | id | g)"),
    "symmetric softmax": (stanreg.categorical(refcat="sum"), "k ~ x + z + (1 | g)"),
    "nested logit": (stanreg.choice("s", "k", nests={"a": [1, 2]}), "first ~ x + z + (0 + z | g)"),
    "rankings": (stanreg.choice("s", "k", ranked=True), "top ~ x + z + (0 + z | g)"),
    "money and scale": (
        stanreg.choice("s", "k", price="x", signs={"z": 1}),
        "first ~ x + z + (0 + x + z | g)",
        "scale ~ I(s > 2)",
    ),
    "probit of categories": (stanreg.categorical("probit"), "k ~ x + z"),
    "ordinal with groups and disc": ("cumulative", "k ~ x + z + (1 | g)", "disc ~ 0 + z"),
    "category-specific": ("acat", "k ~ x + cs(z)"),
    "varying thresholds": ("sratio", "k ~ x + z + (cs(1) | g)"),
    "varying steps and heavy tails": ("gaussian", 'y ~ x + z + mo(k) + (mo(k) | gr(g, dist = "student"))'),
    "smooth and monotonic": ("gaussian", "y ~ x + s(z, k = 4) + mo(k)"),
    "map": ("poisson", "k ~ x + z + car(W, g, 'bym2')"),
    "smooths over a factor": ("gaussian", "y ~ x + s(z, g, bs = 'fs', k = 3) + s(factor(w), bs = 're')"),
    "series covariance": ("student", "y ~ x + z + cosy(gr = g)"),
    "censored and truncated": ("gaussian", "y | cens(w - 1) + trunc(lb = -9) ~ x + z"),
    "noisy predictors": ("cumulative", "k ~ me(x, 0.3) + me(y, 0.2) + z"),
    "noisy response": ("gaussian", "y | mi(0.3) ~ x + z + (1 | g)"),
    "meta-analysis": ("gaussian", "y | se(w) ~ x + z + (1 | g)"),
    "survey": ("poisson", "k | weights(w, survey = TRUE, cluster = s) ~ x + z"),
    "weights and offset": ("poisson", "k | weights(w) ~ x + offset(z) + (1 | g)"),
    "mixture": (stanreg.mixture("gaussian", "student"), "y | cens(w - 1) ~ x + z + (1 | g)", "theta2 ~ z"),
    "latent classes of labels": (stanreg.mixture("categorical", nmix=2, gr="g"), "k ~ x + z"),
    "latent classes of choices": (
        stanreg.mixture(stanreg.choice("task", "k"), nmix=2, gr="g"),
        "I(k == w) ~ x + z",
    ),
}


def model_of(name):
    prior = stanreg.prior("normal(0, 1)")
    if name in NAMES:
        formula, data, family = recipe(name, rows=36)
        return stanreg.Model(f"{formula} + z", data, family, prior=prior)
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(24, 3)), 100 + np.arange(24), ["y", "x", "z"])
    data = data.assign(g=np.repeat(list("abcd"), 6), k=np.tile([1, 2, 3], 8), w=np.tile([1, 2], 12))
    rank = data.y.groupby(np.arange(24) // 3).rank()
    data = data.assign(s=np.arange(24) // 3, first=rank == 1, top=rank.where(rank < 3))
    family, *formulas = STRUCTURES[name]
    if name.endswith("choices"):
        data = data.assign(task=np.arange(24) // 3, w=np.tile([1, 2, 3, 2], 2).repeat(3))
    data2 = {"W": chain(data.g)} if name == "map" else None
    return stanreg.Model(stanreg.bf(*formulas), data, family, prior=prior, data2=data2)


class Case:
    """A fit, and the sizes that its answers should have."""

    def __init__(self, model, folder):
        self.fit, self.folder = scattered_fit(model, DRAWS, radius=0.3), folder
        self.fit._state.settings = replace(self.fit.settings, **REFITS, control={"max_treedepth": 3})
        self.family, self.rows = model.responses[0].family, len(model.data)
        self.cases = model.data[model.unit].nunique() if model.unit else self.rows
        self.units = model.data[model.cluster].nunique() if model.cluster else self.cases
        self.labels = (len(self.family.categories),) if self.family.categories else ()
        self.cells = self.rows * int(np.prod(self.labels))
        self.labelled = self.family.support.integer and (
            self.labels or model.unit or "bernoulli" in self.family.name
        )
        self.labelled = self.labelled or "trials" in self.family.required_additions
        self.grouped = bool(model.terms_of(Group))
        self.survey = "survey" in str(model.formula)
        self.softmax = isinstance(self.family, Softmax)
        self.coefficients = [
            name for name in self.fit.variables() if name.startswith(("b_", "bcs_", "bs_", "bsp_"))
        ]

    @cached_property
    def longer(self):
        """A fit with the fewest draws that the methods of evidence take."""
        return scattered_fit(self.fit.model, 100, radius=0.3)

    @cached_property
    def relevelled(self):
        return self.fit.relevel((self.family.categories or [0])[-1])


def table(found, rows=None, columns=SUMMARY):
    assert isinstance(found, pd.DataFrame)
    assert len(found) == rows if rows is not None else len(found) > 0
    assert not found[columns].isna().any(axis=None)


def array(found, *shape):
    assert found.shape == shape
    assert not pd.isna(found).any()


def same(found, expected):
    np.testing.assert_equal(found, expected)


def figure(found):
    assert isinstance(found, Figure)
    assert any(axes.has_data() or axes.texts for axes in found.axes)


def scores(case, found):
    table(found.estimates, 3, ["Estimate", "SE"])
    assert len(found.pointwise) == case.units


def effects(found, rows=None):
    table(found, rows, ["estimate"])


def published(found):
    effects(found)
    assert found.plot().axes[0].has_data()
    assert len(stanreg.model_table(found).estimates) == len(found)


def by_level(found):
    table(found["g"])
    assert found["g"].index.get_level_values(0).unique().tolist() == list("abcd")


def same_predictions(case, other):
    np.testing.assert_allclose(other.log_lik(), case.fit.log_lik(), atol=1e-9)


def conditional(found):
    table(found.data, columns=["estimate__", "lower__", "upper__"])
    figure(found.plot())


def checks(case, method):
    figure(method(ndraws=3))
    if "cens" not in case.fit.model.responses[0].additions:
        figure(method("error_binned"))
    if has_order(case.family):
        figure(method("loo_pit"))


def residuals(case, method):
    table(method(), case.cells)
    table(method(type="pearson"), case.cells)
    array(method(type="quantile"), case.rows if has_order(case.family) else case.cells)


def hypotheses(case, method):
    last = f"`{case.coefficients[-1]}`"
    found = method([f"{last} > 0", f"{last} > 0 & {last} < 99", f"0 < {last} < 99"], class_="")
    same(found["Post.Prob"].tolist(), [(case.fit.as_draws_df()[case.coefficients[-1]] > 0).mean()] * 3)


def new_responses(case, method):
    shape = (DRAWS, case.rows, *case.labels[: case.family.vector_valued])
    array(method(), *shape)
    array(stanreg.pp_average(case.fit, case.fit, weights=[1, 1], summary=False), *shape)
    if has_order(case.family) and has_cdf(case.fit.model.responses[0]):
        array(method(output="pit"), *shape)


def scored(case, method):
    elpd = method()["elpd"]
    assert np.isfinite(elpd)
    if not case.survey:
        np.testing.assert_allclose(elpd, case.fit.loo().elpd.sum())


def averaged(case, method):
    effects(method())
    if case.grouped:
        effects(method(group_effects="include"))


def handed_on(case, found):
    assert found.posterior.sizes["draw"] == DRAWS
    assert [values.shape for values in found.log_likelihood.data_vars.values()] == [(1, DRAWS, case.units)]
    for name, values in found.observed_data.data_vars.items():
        assert found.posterior_predictive[name].shape == (1, DRAWS, *values.shape)


def one_refit(case, method):
    second = np.sort(case.fit.loo().pointwise["pareto_k"])[-2]
    scores(case, method(k_threshold=second))


def cross_validated(case, method):
    result = method(K=2)
    scores(case, result)
    array(result.epred(ndraws=5), 5, case.rows, *case.labels)
    array(result.predict(ndraws=5), 5, case.rows, *case.labels[: case.family.vector_valued])


def left_out(case, method):
    scores(case, method())
    group = "g" if "g" in case.fit.data and not case.family.unit else np.arange(case.units) % 3
    assert np.isfinite(method(group=group, ndraws=4).elpd).all()


def forecast(case, method):
    result = method(np.arange(case.units), case.units - 2, k_threshold=np.inf)
    table(result.pointwise, 2, ["elpd_lfo", "p_lfo"])


def selected(case, method):
    selection = method(K=2, nterms_max=1, ndraws_pred=2)
    table(selection.summary(), 2, ["term", "elpd", "se_diff"])
    array(selection.project(1, ndraws=2).posterior_epred(), 2, case.rows, *case.labels)


def is_projectable(case):
    plain_terms = not re.search(r"\b(cs|mo|me|mi|se|car|wave|cens|sigma|disc)\b", str(case.fit.model.formula))
    return plain_terms and case.family.link in LINKS_BY_FAMILY.get(case.family.name, ())


def survival(case, method):
    effects(method(times=[0, 1]), 2 * case.rows)
    effects(method(times=9, type="median", ndraws=2), case.rows)


def written_up(path):
    page = path.read_text("utf-8")
    assert "Not drawn" not in page
    assert page.count("<img") >= 4


#: Each takes the case and the bound method.
CALLS = {
    "VarCorr": lambda c, m: table(pd.concat(m())),
    "add_criterion": lambda c, m: scores(c, m("waic").criteria["waic"]),
    "as_draws_df": lambda c, m: table(m(), DRAWS, [*c.fit.variables(), ".draw"]),
    "autocorrelation": lambda c, m: table(m(3), 4, c.coefficients),
    "avg_comparisons": lambda c, m: published(m(interval="hdi")),
    "avg_predictions": averaged,
    "avg_slopes": lambda c, m: effects(m()),
    "bayes_R2": lambda c, m: table(m(), 1),
    "bridge_sampler": lambda c, m: same(np.isfinite(c.longer.bridge_sampler().logml), True),
    "check": lambda c, m: table(m(), columns=["check", "p", "flagged"]),
    "coef": lambda c, m: by_level(m()),
    "comparisons": lambda c, m: effects(m()),
    "conditional_effects": lambda c, m: conditional(m(resolution=5)),
    "conditional_smooths": lambda c, m: conditional(m(resolution=5)),
    "confusion_matrix": lambda c, m: table(found := m(), found.shape[1], list(found)),
    "datagrid": lambda c, m: effects(c.fit.predictions(m(grid_type="balanced"))),
    "describe_posterior": lambda c, m: table(m(rope=(-1, 1)), columns=["median", "pd", "p_rope"]),
    "epred_draws": lambda c, m: table(m(), c.cells * DRAWS, [".epred"]),
    "elasticities": lambda c, m: effects(m("x")),
    "expose_functions": lambda c, m: same(list(m()), []),
    "fitted": lambda c, m: table(m(), c.cells),
    "fixef": lambda c, m: table(m(), len(c.coefficients)),
    "hypothesis": hypotheses,
    "icc": lambda c, m: effects(m()),
    "kfold": cross_validated,
    "lfo": forecast,
    "linpred_draws": lambda c, m: table(m("mean"), columns=[".linpred"]),
    "log_lik": lambda c, m: array(m(), DRAWS, c.units),
    "loo": left_out,
    "loo_R2": lambda c, m: table(m(), 1),
    "loo_epred": lambda c, m: array(m().to_numpy(), c.rows, *c.labels),
    "loo_predict": lambda c, m: array(m("quantile").to_numpy(), c.rows, *c.labels),
    "loo_subsample": lambda c, m: table(m(3).estimates, 3, ["Estimate", "SE", "subsampling SE"]),
    "market_shares": lambda c, m: effects(m(c.fit.data)),
    "mcmc_plot": lambda c, m: figure(m()),
    "ndraws": lambda c, m: same(m(), DRAWS),
    "nobs": lambda c, m: same(m(), c.cases),
    "plot": lambda c, m: figure(m(c.coefficients[0])),
    "plot_boundaries": lambda c, m: figure(m(ndraws=2, resolution=8)),
    "plot_forest": lambda c, m: figure(m()),
    "plot_probabilities": lambda c, m: figure(m()),
    "plot_tree": lambda c, m: figure(m()),
    "posterior_epred": lambda c, m: array(m(), DRAWS, c.rows, *c.labels),
    "posterior_linpred": lambda c, m: array(m().reshape(DRAWS, c.rows, -1)[..., 0], DRAWS, c.rows),
    "posterior_predict": new_responses,
    "posterior_summary": lambda c, m: table(m(), len(c.fit.variables())),
    "pp_check": checks,
    "pp_mixture": lambda c, m: table(m(), c.units * len(c.family.components)),
    "predict": lambda c, m: table(m(), c.cells),
    "predict_label": lambda c, m: array(m(), c.cases),
    "predict_proba": lambda c, m: np.testing.assert_allclose(m().sum(axis=1), np.ones(c.cases)),
    "predicted_draws": lambda c, m: table(m(), columns=[".prediction"]),
    "predictions": lambda c, m: effects(m(), c.cells),
    "prior_sensitivity": lambda c, m: table(c.longer.prior_sensitivity(), columns=["prior", "likelihood"]),
    "prior_summary": lambda c, m: table(m(), columns=["prior", "class"]),
    "ranef": lambda c, m: by_level(m()),
    "relevel": lambda c, m: same_predictions(c, c.relevelled),
    "reloo": one_refit,
    "report": lambda c, m: written_up(m(c.folder / "fit.html")),
    "residuals": residuals,
    "save": lambda c, m: same_predictions(c, stanreg.load(m(c.folder / "fit.stanreg"))),
    "score": scored,
    "select": lambda c, m: same(m("^(b(cs|s|sp)?|amplitude)_", regex=True), c.coefficients),
    "slopes": lambda c, m: effects(m()),
    "stancode": lambda c, m: same(m().count("\nmodel {"), 1),
    "standata": lambda c, m: same(m()["N"], c.rows),
    "summarise_draws": lambda c, m: table(m(), len(c.fit.variables()), ["mean", "q95"]),
    "summary": lambda c, m: table(m().fixed, len(c.coefficients), ["Estimate", "Rhat"]),
    "survival_curves": survival,
    "to_arviz": lambda c, m: handed_on(c, m(log_lik=True, posterior_predictive=True)),
    "update": lambda c, m: same(m(seed=2).variables(), c.fit.variables()),
    "variables": lambda c, m: same(len(set(m())), len(c.fit.draws.values)),
    "varsel": selected,
    "vcov": lambda c, m: array(m().to_numpy(), len(c.coefficients), len(c.coefficients)),
    "waic": lambda c, m: scores(c, m()),
    "importances": lambda c, m: effects(m(), 2 * (len(c.family.components) or 1)),
    "part_worths": lambda c, m: effects(m(), 2 * (len(c.family.components) or 1)),
    "price_sweep": lambda c, m: (
        effects(m("x", c.fit.data[c.family.columns()[1]].iloc[0], [0, 1]), 6) if c.family.unit else m("x", 1)
    ),
    "surplus": lambda c, m: effects(m(c.fit.data.assign(x=0), "x"), 1),
    "wtp": lambda c, m: effects(m("x"), len(c.family.components) or 1),
}
#: When a method may refuse. Any other refusal is a fault.
MAY_REFUSE = {
    **dict.fromkeys(["kfold", "reloo"], lambda c: any(term.serial for term in c.fit.model.terms)),
    "VarCorr": lambda c: not c.grouped,
    "bridge_sampler": lambda c: c.family.cluster or any(one.flat for one in c.fit.model.assigned.values()),
    "icc": lambda c: (
        not c.grouped
        or c.family.unit
        or c.family.components
        or c.family.name == "gumbel"  # The manual's new family declares no residual variance.
        or any(term.channel or "mo(" in str(c.fit.model.formula) for term in c.fit.model.terms_of(Group))
    ),
    "plot_forest": lambda c: "se" not in c.fit.model.responses[0].additions,
    "coef": lambda c: not c.grouped,
    "ranef": lambda c: not c.grouped,
    "bayes_R2": lambda c: c.labels or c.family.unit,
    "loo_R2": lambda c: c.labels or c.family.unit or "cens" in c.fit.model.responses[0].additions,
    "lfo": lambda c: c.fit.model.latent,
    "conditional_smooths": lambda c: " s(" not in str(c.fit.model.formula),
    "expose_functions": lambda c: not c.fit.model.stanvars,
    **dict.fromkeys(["confusion_matrix", "predict_label", "predict_proba"], lambda c: not c.labelled),
    "pp_mixture": lambda c: not c.family.components,
    "relevel": lambda c: not c.softmax or c.family.has_wholes,
    **dict.fromkeys(("elasticities", "market_shares", "wtp"), lambda c: not c.family.unit),
    **dict.fromkeys(("importances", "part_worths", "price_sweep"), lambda c: not c.family.unit),
    "surplus": lambda c: not c.family.unit or c.family.link == "probit",
    "survival_curves": lambda c: "cens" not in c.family.additions,
    "varsel": lambda c: not is_projectable(c),
    "plot_boundaries": lambda c: not c.labels,
    "plot_probabilities": lambda c: not c.labels,
    "plot_tree": lambda c: not c.family.name.startswith("cond_log"),
}
#: These need the model's own posterior, which that of a survey is not.
NOT_FOR_SURVEYS = {
    "add_criterion", "bridge_sampler", "check", "lfo", "loo", "loo_subsample", "prior_sensitivity", "reloo", "varsel",
    "waic",
}  # fmt: skip

MODELS = [*NAMES, *STRUCTURES]
#: Slow methods, in sets. Each model gets one of each set.
TURNS = [
    ("kfold", "reloo", "lfo", "update"),
    ("avg_comparisons", "avg_slopes", "comparisons", "slopes"),
    ("report", "pp_check", "conditional_effects"),
    ("bridge_sampler", "check"),
]


def left_to_others(name):
    """The methods whose turn it is not, on this model."""
    if EXHAUSTIVE:
        return set()
    place = MODELS.index(name)
    return {method for methods in TURNS for method in methods if method != methods[place % len(methods)]}


def may_refuse(method, case):
    if case.survey and method in NOT_FOR_SURVEYS:
        return True
    return method in MAY_REFUSE and MAY_REFUSE[method](case)


def test_every_public_method_has_a_call():
    methods = inspect.getmembers(stanreg.Fit, callable)
    assert {name for name, _ in methods if not name.startswith("_")} == set(CALLS)


@pytest.mark.parametrize("name", MODELS)
def test_every_method_answers_or_refuses(name, tmp_path, monkeypatch):
    warnings.simplefilter("ignore", stanreg.StanregWarning)
    try_every_method(Case(model_of(name), tmp_path), monkeypatch, left_to_others(name))


def try_every_method(case, monkeypatch, without=()):
    # Rasterising the report's figures and tracing every parameter would take most of the time.
    monkeypatch.setitem(mcmc.TYPES, "combo", replace(mcmc.TYPES["combo"], usual=1))
    monkeypatch.setattr(Figure, "savefig", lambda _, file, **options: file.write(b"picture"))
    warnings.simplefilter("ignore", stanreg.StanregWarning)
    faults = []
    for method, call in CALLS.items():
        if method in without:
            continue
        try:
            call(case, getattr(case.fit, method))
        except Exception as error:
            if not (isinstance(error, stanreg.StanregError) and may_refuse(method, case)):
                error.add_note(f"in Fit.{method}")
                faults.append(error)
    if faults:
        raise ExceptionGroup(f"Methods that fail on {case.fit.model.formula}", faults)
