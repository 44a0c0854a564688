"""`varsel`, against known truths and held-out densities that are computed directly."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stanreg
from stanreg import ArgumentError
from stanreg.posterior.selection.performance import Performance
from tests.support import quick_fit, scattered_fit

pytestmark = pytest.mark.filterwarnings("ignore:.*refits had sampler problems")
NOISE = [f"n{k}" for k in range(5)]
QUICK = {"chains": 1, "iter": 400}


def predictors(rows, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(rows, 7)), columns=["x", "z", *NOISE])
    return data.assign(f=rng.choice(list("abc"), rows)), rng


@pytest.fixture(scope="module")
def fit():
    data, rng = predictors(200, 1)
    data["y"] = rng.normal(2 * data.x + 1.5 * (data.f == "c"))
    return quick_fit(f"y ~ z + f + x + {' + '.join(NOISE)}", data, **QUICK)


@pytest.fixture(scope="module")
def selection(fit):
    return fit.varsel()


def test_it_finds_the_true_terms(selection):
    assert selection.ranking[:2] == ["x", "f"]
    assert sorted(selection.ranking) == sorted(["x", "z", "f", *NOISE])
    assert selection.suggest_size() == 2
    assert selection.summary()["cv_proportion"].tolist()[1:3] == [1, 1]
    assert repr(selection).endswith("Suggested size: 2")


def test_scores_are_those_of_held_out_rows(fit, selection):
    table = selection.summary()
    assert table["elpd_diff"].iloc[-1] == pytest.approx(0, abs=1e-8)
    # The full model's score is that of k-fold cross-validation on the same folds.
    kfold = fit.kfold(5)
    assert table["elpd"].iloc[-1] == pytest.approx(kfold.estimates.loc["elpd_kfold", "Estimate"], abs=1.5)
    assert table["se"].iloc[-1] == pytest.approx(kfold.estimates.loc["elpd_kfold", "SE"], rel=0.05)
    y = fit.data.y
    folds = kfold.diagnostics["fold"]
    null = sum(
        stats.norm.logpdf(y[folds == k], y[folds != k].mean(), y[folds != k].std()).sum() for k in range(1, 6)
    )
    assert table["elpd"][0] == pytest.approx(null, abs=1)


def test_a_projection_has_no_effects_of_the_terms_that_it_lacks(selection):
    submodel = selection.project(["f", "x"])
    assert submodel.avg_comparisons()["term"].tolist() == ["f", "f", "x"]
    assert set(submodel.avg_slopes()["term"]) == {"f", "x"}
    assert list(submodel.conditional_effects()) == ["f", "x"]
    with pytest.raises(ArgumentError, match="'z', which this projection leaves out"):
        submodel.avg_slopes(variables="z")
    with pytest.raises(ArgumentError, match="'z', which this projection leaves out"):
        submodel.conditional_effects("x:z")


def test_a_projection_predicts_from_its_own_columns(selection):
    submodel = selection.project()
    assert submodel.fixef().index.tolist() == ["Intercept", "fb", "fc", "x"]
    new = pd.DataFrame({"x": [0, 1], "f": ["a", "c"], "z": np.nan})
    np.testing.assert_allclose(submodel.fitted(new)["Estimate"], [0, 3.5], atol=0.4)
    assert submodel.posterior_predict(new, seed=1).shape == (200, 2)
    assert submodel.avg_slopes(variables="x")["estimate"].item() == pytest.approx(2, abs=0.2)
    assert selection.project(["f", "x"]).summary().equals(submodel.summary())
    assert "b_z" not in repr(submodel)
    with pytest.raises(AttributeError, match="A projection has no 'loo'"):
        submodel.loo()


def test_a_projection_is_scored_and_set_as_a_table(selection):
    submodel = selection.project(["f", "x"])
    new = pd.DataFrame({"x": [0, 1], "f": ["a", "c"], "y": [1.0, 2.0]})
    errors = new.y - submodel.posterior_epred(new).mean(axis=0)
    assert submodel.score(new)["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    with pytest.raises(ArgumentError, match="cannot leave out its own rows"):
        submodel.score()
    table = stanreg.model_table({"Small": submodel})
    assert table.estimates["variable"].tolist() == ["b_Intercept", "b_fb", "b_fc", "b_x", "sigma"]
    assert "Small: projected from" in table.note


def test_the_plot_names_each_term(selection):
    labels = [label.get_text() for label in selection.plot().axes[-1].get_xticklabels()]
    assert labels[:3] == ["none (0)", "x (1)", "f (2)"]


def test_noise_gets_no_terms_unless_the_search_goes_unchecked():
    rng = np.random.default_rng(2)
    data = pd.DataFrame(rng.normal(size=(120, 41))).add_prefix("x").rename(columns={"x0": "y"})
    fit = quick_fit("y ~ .", data, **QUICK)
    honest = fit.varsel(K=3, nterms_max=8)
    assert honest.suggest_size() == 0
    assert honest.project().fixef().index.tolist() == ["Intercept"]
    optimistic = fit.varsel(K=3, nterms_max=8, validate_search=False)
    assert optimistic.summary()["elpd"][8] > honest.summary()["elpd"][8] + 10


def test_the_search_goes_on_until_the_scores_level_off():
    rng = np.random.default_rng(2)
    data = pd.DataFrame(rng.normal(size=(150, 24))).add_prefix("x")
    fit = quick_fit("y ~ .", data.assign(y=rng.normal(data.sum(axis=1), 0.3)), **QUICK)
    assert fit.varsel(K=2).suggest_size() == 24
    with pytest.warns(stanreg.StanregWarning, match="Raise nterms_max"):
        assert fit.varsel(K=2, nterms_max=3).suggest_size() is None


@pytest.mark.parametrize("family", ["categorical", "cumulative"])
def test_categories_on_a_saved_fit(family, tmp_path):
    data, rng = predictors(300, 3)
    if family == "categorical":
        data["y"] = np.argmax(
            np.column_stack([0 * data.x, 2 * data.x, 1.5 * data.z]) + rng.gumbel(size=(300, 3)), 1
        )
    else:
        data["y"] = np.digitize(rng.logistic(2 * data.x + data.z), [-1, 0, 2])
    path = quick_fit("y ~ n0 + z + f + x", data, family, **QUICK).save(tmp_path / "fit.stanreg")
    selection = stanreg.load(path).varsel(K=3)
    assert selection.ranking[: selection.suggest_size()] == ["x", "z"]
    np.testing.assert_allclose(selection.project(1).predict_proba({"x": [0, 1]}).sum(axis=1), 1)


def test_a_trait_of_the_groups_counts_only_if_it_is_real():
    data, rng = predictors(400, 4)
    g = np.arange(400) // 20
    data = data.assign(g=g, real=rng.normal(size=20)[g], idle=rng.normal(size=20)[g])
    data["y"] = rng.normal(data.x + 2 * data.real + rng.normal(size=20)[g])
    fit = quick_fit("y ~ x + z + real + idle + (1 | g)", data, **QUICK)
    for group, expected in [(None, {"x"}), ("g", {"x", "real"})]:
        selection = fit.varsel(K=3, group=group, ndraws_pred=50)
        assert selection.held == ["(1 | g)"]
        assert expected <= set(selection.ranking[: selection.suggest_size()]) <= {"x", "real"}


def test_a_table_of_counts_scores_as_its_rows_would():
    cells = pd.DataFrame({"x": [0, 0, 1, 1] * 2, "z": [0, 1] * 4, "y": np.repeat([0, 1], 4)})
    cells["n"] = [80, 78, 30, 31, 20, 22, 70, 69]
    selection = quick_fit("y | weights(n) ~ z + x", cells, "bernoulli", **QUICK).varsel()
    assert selection.ranking[: selection.suggest_size()] == ["x"]
    densities = np.log(np.repeat([0.79, 0.21, 0.305, 0.695], [158, 42, 61, 139]))
    row = selection.summary().loc[1]
    assert row["elpd"] == pytest.approx(densities.sum(), abs=4)
    assert row["se"] == pytest.approx(20 * densities.std(), rel=0.1)


def test_the_rule_for_the_size():
    wobble = np.tile([0.1, -0.1], 50)
    # Against the last row, the sizes lose 30, 3 and -10, with standard errors of 1.
    performance = Performance(np.array([wobble - 0.3, wobble - 0.03, 0.1 - wobble, 0 * wobble]), np.ones(100))
    assert performance.suggested_size("ref") == 1
    assert performance.suggested_size("ref", None) == 2
    assert performance.suggested_size("best") == 2


@pytest.mark.parametrize(
    ("formula", "family", "named"),
    [
        ("y ~ x + z", "student", "the student family"),
        ("y ~ x + z", stanreg.gaussian(link="log"), "the link 'log'"),
        ("y ~ x + mo(k)", "gaussian", "mo(k)"),
        ("k ~ x + cs(z)", "sratio", "cs(z)"),
        ("k ~ x + z", stanreg.cumulative(threshold="equidistant"), "equidistant thresholds"),
        ("k | thres(gr = f) ~ x + z", "cumulative", "thres(gr = )"),
        ("y | trunc(lb = -9) ~ x + z", "gaussian", "trunc()"),
        (stanreg.bf("y ~ x", "sigma ~ z"), "gaussian", "a formula for 'sigma'"),
        ("mvbind(y, z) ~ x", "gaussian", "several responses"),
        ('y ~ x + (1 | gr(f, dist = "student"))', "gaussian", "the effects over 'f'"),
        ("y ~ 1 + (1 | f)", "gaussian", "no term to select"),
    ],
)
def test_other_models_are_refused_by_name(formula, family, named):
    data, rng = predictors(60, 1)
    data = data.assign(y=rng.uniform(1, 2, 60), k=np.tile([1, 2, 3], 20))
    fit = scattered_fit(stanreg.Model(formula, data, family), 4)
    with pytest.raises(ArgumentError, match=re.escape(named)):
        fit.varsel()


def test_bad_arguments(fit, selection):
    for call, message in [
        (lambda: fit.varsel(hold="xx"), "Did you mean 'x'"),
        (lambda: fit.varsel(hold=3), "a list of terms"),
        (lambda: fit.varsel(K=1), "K must be a whole number"),
        (lambda: fit.varsel(nterms_max=0), "nterms_max must be"),
        (lambda: selection.project(9), "size must be a whole number from 0 to 8"),
        (lambda: selection.project(["y"]), "no term of the model"),
        (lambda: selection.suggest_size(thres_elpd=4), "such as -4"),
        (lambda: selection.summary("worst"), "not a valid baseline"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            call()
