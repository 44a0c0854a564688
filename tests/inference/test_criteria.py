"""Criteria and comparison, on a normal mean with known spread, whose cross-validation has a closed form."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stanreg
from stanreg import ArgumentError, DataError, Model, StanregWarning, bf, loo_compare, model_weights
from stanreg.posterior import prediction
from stanreg.posterior.criteria import weighting
from tests.support import quick_fit, scattered_fit

quiet = pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
Y = np.random.default_rng(1).normal(size=30)
DATA = pd.DataFrame({"y": Y, "g": np.repeat(list("abcde"), 6)}, [f"row{k}" for k in range(30)])
FLAT = stanreg.prior("", class_="Intercept")
QUICK = {"backend": "stanli", "chains": 2, "iter": 3000, "silent": True}


def mean_fit(data=DATA, formula="y ~ 1", sigma=1):
    draws = np.random.default_rng(2).normal(data["y"].mean(), len(data) ** -0.5, 4000)
    return Model(bf(formula, sigma=sigma), data, prior=FLAT).from_draws({"b_Intercept": draws})


def exact(y, fold):
    others = [y[fold != own] for own in fold]
    return stats.norm.logpdf(y, [o.mean() for o in others], [np.sqrt(1 + 1 / len(o)) for o in others])


def test_loo_is_near_exact_leave_one_out_on_the_data_index():
    loo = mean_fit().loo()
    assert loo.pointwise.index.equals(DATA.index)
    np.testing.assert_allclose(loo.elpd, exact(Y, np.arange(30)), atol=0.02)
    assert "Computed from 4000 by 30" in repr(loo)
    assert "All Pareto k estimates are good (k < 0.7)" in repr(loo)


def test_chunks_change_nothing(monkeypatch, sim):
    fit = scattered_fit(Model("y ~ x", sim.assign(y=sim["y"] + 1e6)))
    whole, expected = mean_fit().loo(), fit.posterior_epred()
    explained, left = expected.var(axis=1), (fit.data["y"].to_numpy() - expected).var(axis=1)
    monkeypatch.setattr(prediction, "CHUNK_CELLS", 140)
    pd.testing.assert_frame_equal(mean_fit().loo().pointwise, whole.pointwise)
    np.testing.assert_allclose(fit.bayes_R2(summary=False)[:, 0], explained / (explained + left), rtol=1e-7)


def test_newdata_leaves_out_incomplete_rows():
    fit = mean_fit()
    with pytest.warns(StanregWarning, match="Left out 1 of 3"):
        waic = fit.waic(pd.DataFrame({"y": [Y[4], np.nan, Y[2]]}, ["row4", "new", "row2"]))
    assert list(waic.pointwise.index) == ["row4", "row2"]
    np.testing.assert_allclose(waic.elpd, fit.waic().elpd[[4, 2]])


@pytest.mark.parametrize("name", ["loo", "waic"])
def test_new_rows_get_their_held_out_log_score(name):
    new = np.array([-3, 0.2, 4])
    found = getattr(mean_fit(), name)({"y": new})
    np.testing.assert_allclose(found.elpd, stats.norm.logpdf(new, Y.mean(), np.sqrt(1 + 1 / 30)), atol=0.03)
    assert found.estimates.loc[f"p_{name}", "Estimate"] == 0
    assert "new to the fit" in repr(found)


@quiet
def test_the_fitted_rows_are_left_out_even_as_newdata():
    data = DATA.assign(x=np.arange(30.0))
    fit = scattered_fit(Model("y ~ x", data))
    for same in (data.reset_index(drop=True)[5:], data.assign(x=data.x + 0.1)):
        assert (fit.loo(same).pointwise["p_loo"] > 0).all()


def test_r2_under_censoring_is_that_of_the_uncensored_responses():
    rng = np.random.default_rng(1)
    x = rng.normal(size=2000)
    y = x + rng.normal(size=2000)
    model = Model("y | cens(c) ~ x", {"y": np.minimum(y, 0), "c": y > 0, "x": x})
    fit = model.from_draws({"b_Intercept": [0] * 9, "b_x": 1, "sigma": 1})
    assert fit.bayes_R2().loc["R2", "Estimate"] == pytest.approx(0.5, abs=0.02)


def test_a_row_without_weight_scores_zero():
    loo = mean_fit(DATA.assign(w=[0] + [1] * 29), "y | weights(w) ~ 1").loo()
    np.testing.assert_allclose(loo.pointwise.iloc[0], 0, atol=1e-12)


@quiet
@pytest.mark.parametrize("name", ["loo", "waic"])
def test_an_impossible_observation_ranks_last_and_survives_saving(name, tmp_path):
    model = Model("y ~ 1", {"y": [0, 1, 2]}, stanreg.poisson(link="sqrt"))
    bad, good = (model.from_draws({"b_Intercept": np.linspace(low, 2, 50)}) for low in (0, 0.5))
    criterion = getattr(bad, name)()
    assert list(np.isneginf(criterion.elpd)) == [False, True, True]
    assert list(loo_compare(bad, good, name)["elpd_diff"]) == [0, -np.inf]
    np.testing.assert_allclose(model_weights(bad, good, weights=name), [0, 1])
    back = stanreg.load(bad.add_criterion(name).save(tmp_path / "bad.stanreg")).criteria[name]
    pd.testing.assert_frame_equal(back.pointwise, criterion.pointwise)
    assert (repr(back), back.scored_data) == (repr(criterion), criterion.scored_data)


def test_add_criterion_stores_and_refuses():
    fit = mean_fit()
    assert fit.add_criterion(["loo", "bayes_R2"]) is fit
    stored = fit.criteria["loo"]
    assert fit.loo() is stored
    assert fit.loo(ndraws=3000).ndraws == 3000
    assert fit.add_criterion("loo", overwrite=True).loo() is not stored
    for name, options in [("looo", {}), ("loo", {"newdata": DATA}), ("waic", {"ndraw": 3})]:
        with pytest.raises(ArgumentError):
            fit.add_criterion(name, **options)


def test_draws_from_the_prior_are_not_scored():
    fit = Model(bf("y ~ 1", sigma=1), DATA, sample_prior="only").from_draws({"b_Intercept": Y})
    for method in (fit.loo, fit.waic, fit.kfold):
        with pytest.raises(ArgumentError, match="ignore the data"):
            method()


def test_reloo_mends_an_outlier():
    y = np.array([0.1, -0.3, 0.2, 9])
    fit = mean_fit(pd.DataFrame({"y": y}))
    with pytest.warns(StanregWarning, match="reloo=True"):
        loo = fit.loo()
    assert "(very bad)" in repr(loo)
    fit = mean_fit()
    k = fit.loo().pointwise["pareto_k"]
    mended = fit.reloo(k.nlargest(3).iloc[-1], seed=1, **QUICK)
    refitted = (mended.pointwise["pareto_k"] == 0).to_numpy()
    assert set(DATA.index[refitted]) == set(k.nlargest(2).index)
    assert list(mended.elpd != fit.loo().elpd) == list(refitted)
    np.testing.assert_allclose(mended.elpd, exact(Y, np.arange(30)), atol=0.06)


@pytest.mark.parametrize("options", [{"K": 3}, {"group": "g", "joint": False}])
def test_kfold_equals_the_closed_form(options):
    kfold = mean_fit().kfold(seed=1, **options, **QUICK)
    fold = kfold.diagnostics["fold"].to_numpy()
    assert list(np.bincount(fold)[1:]) == ([10] * 3 if "K" in options else [6] * 5)
    np.testing.assert_allclose(kfold.elpd, exact(Y, fold), atol=0.06)
    assert list(kfold.estimates.index) == ["elpd_kfold", "p_kfold", "kfoldic"]


def test_a_held_out_group_gets_its_effect_from_the_hierarchy():
    data = DATA.assign(y=Y + np.repeat([-2, -1, 0, 1, 2], 6))
    fixed = stanreg.prior("constant(0)", class_="Intercept") + stanreg.prior("constant(2)", class_="sd")
    fit = quick_fit(bf("y ~ (1 | g)", sigma=1), data, prior=fixed, iter=3000)
    expected = stats.norm.logpdf(data["y"], 0, np.sqrt(5))
    np.testing.assert_allclose(fit.kfold(group="g", joint="obs").elpd, expected, atol=0.25)
    together = stats.multivariate_normal(np.zeros(6), 4 + np.eye(6)).logpdf(
        data["y"].to_numpy().reshape(5, 6)
    )
    np.testing.assert_allclose(fit.kfold(group="g").elpd, together, atol=0.02)


def test_refit_problems_are_reported_once():
    with pytest.warns(StanregWarning, match="3 of 3 refits") as caught:
        mean_fit().kfold(3, **QUICK | {"iter": 40})
    assert len(caught) == 1


def test_a_fold_that_leaves_a_coefficient_unbounded_is_refused():
    fit = scattered_fit(Model("y ~ 0 + g", DATA))
    with pytest.raises(stanreg.ImproperPosteriorError, match="held out"):
        fit.kfold(group="g", **QUICK)


def test_rows_that_a_refit_cannot_follow_are_refused():
    own = stanreg.stanvar(np.arange(30.0), "extra")
    fit = Model(bf("y ~ 1", sigma=1), DATA, stanvars=own).from_draws({"b_Intercept": Y})
    with pytest.raises(ArgumentError, match="extra"):
        fit.kfold(**QUICK)
    fit = Model(bf("y ~ ar(p = 1)", sigma=1), DATA).from_draws({"b_Intercept": Y, "ar[1]": Y / 10})
    with pytest.raises(ArgumentError, match="responses of others"):
        fit.kfold(**QUICK)


def scattered(formula, data, family="gaussian"):
    return scattered_fit(Model(formula, data, family), 5)


@quiet
def test_the_response_may_have_any_name_and_type(sim):
    words = np.array(["", "none", "few", "many", "all"])[sim["ord"]]
    data = sim.assign(a=pd.Categorical(sim["ord"], ordered=True), b=sim["ord"].astype(str), c=words)
    fits = [scattered(f"{y} ~ x", data, "categorical") for y in ("ord", "b", "c")]
    fits += [scattered("a ~ x", data.set_axis(data.index + 5), "cumulative")]
    assert len(loo_compare(fits)) == 4
    assert (
        len(loo_compare(scattered("pos ~ x", sim), scattered("pos | weights(w) ~ z", sim.assign(w=1)))) == 2
    )


def test_different_data_are_refused(sim):
    base, ordered = scattered("pos ~ x", sim), sim.sort_values("bin")
    pairs = [
        (base, scattered("log(pos) ~ x", sim), "response values"),
        (base, scattered("pos ~ x", sim[1:]), "rows"),
        (base, scattered("pos ~ x", sim[::-1]), "rows"),
        (base, scattered("pos | weights(wt) ~ x", sim), "weights"),
        (*(scattered(f"{y} ~ x", sim, "poisson") for y in ("count", "I(count + 1)")), "response values"),
        (*(scattered("bin ~ x", ordered.drop(ordered.index[k]), "bernoulli") for k in (0, 1)), "rows"),
    ]
    for one, other, cause in pairs:
        for compare in (loo_compare, model_weights):
            with pytest.raises(DataError, match=cause):
                compare(one, other)


@pytest.mark.parametrize(
    ("y", "families"),
    [
        ("count", ("gaussian", "poisson")),
        ("zpos", ("gaussian", "hurdle_gamma")),
        ("zoprop", ("student", "zero_one_inflated_beta")),
    ],
)
def test_a_point_mass_against_a_density_is_refused(sim, y, families):
    for compare in (loo_compare, model_weights):
        with pytest.raises(DataError, match="units"):
            compare([scattered(f"{y} ~ x", sim, family) for family in families])


@quiet
def test_point_masses_at_the_same_responses_compare(sim):
    for y, other in (("zpos", "hurdle_lognormal"), ("pos", "gaussian")):
        assert len(loo_compare([scattered(f"{y} ~ x", sim, one) for one in ("hurdle_gamma", other)])) == 2


def test_ways_to_name_the_models():
    wide, right = mean_fit(sigma=3), mean_fit()
    assert list(loo_compare([wide, right]).index) == ["model2", "model1"]
    assert list(loo_compare(wide.waic(), right, model_names=["w", "r"]).index) == ["r", "w"]
    weights = model_weights({"wide": wide, "right": right}, weights="pseudobma")
    assert weights["right"] > 0.99
    for arguments in [(wide,), (wide, 3), (wide.waic(), right.loo()), (wide, right, "aic")]:
        with pytest.raises(ArgumentError):
            loo_compare(*arguments)


def test_stacking_finds_the_share_that_each_model_explains():
    elpd = np.repeat(np.log(np.eye(3) + 1e-30), [50, 30, 20], axis=0) - 1000
    np.testing.assert_allclose(weighting.stacking(elpd, np.ones(100)), [0.5, 0.3, 0.2], atol=1e-6)


def test_the_bootstrap_allows_for_the_error_of_a_difference():
    elpd = np.column_stack([np.zeros(300), 0.2 * stats.zscore(np.resize(Y, 300)) - 0.01])
    expected = special.expit(np.random.default_rng(0).normal(-3, 0.2 * np.sqrt(300), 100_000)).mean()
    assert weighting.pseudo_bma(elpd, np.ones(300), np.random.default_rng(1))[1] == pytest.approx(
        expected, abs=0.03
    )
