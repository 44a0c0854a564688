"""Survey designs. R's figures are from survey 4, on svydesign(~1, strata = ~province, weights = ~weight, CES11)."""

import numpy as np
import pandas as pd
import pytest

import stanreg
from stanreg.families.additions.design import Design
from tests.support import quick_fit, real_data

WEIGHTS = "weights(weight, survey = TRUE, strata = province)"


@pytest.fixture(scope="module")
def ces():
    data = real_data("carData", "CES11")
    return data.assign(score=pd.factorize(data["importance"], sort=True)[0] + 1)


@pytest.fixture(scope="module")
def binary(ces):
    return quick_fit(f"abortion | {WEIGHTS} ~ gender + urban", ces, "bernoulli", iter=1000)


def assert_agrees(fit, estimates, errors):
    table = fit.fixef()
    np.testing.assert_allclose((table["Estimate"] - estimates) / errors, 0, atol=0.2)
    np.testing.assert_allclose(table["Est.Error"], errors, rtol=0.12)


def test_a_logistic_regression_has_the_errors_of_svyglm(binary):
    assert_agrees(binary, [-1.18279, -0.076053, -0.34829], [0.13507, 0.131833, 0.14525])
    assert "2231 sampling units in 10 strata; draws adjusted" in str(binary)


def test_an_underdispersed_count_gets_narrower_intervals(ces):
    fit = quick_fit(f"score | {WEIGHTS} ~ gender + urban", ces, "poisson", iter=1000)
    assert_agrees(fit, [1.031354, -0.150543, -0.023295], [0.023867, 0.022952, 0.025571])


def test_an_ordinal_model_has_the_errors_of_svyolr(ces):
    fit = quick_fit(f"score | {WEIGHTS} ~ gender + urban", ces, "cumulative", iter=800)
    estimates = [-1.3138, -0.70067, 0.64196, -0.605125, -0.096394]
    assert_agrees(fit, estimates, [0.1089, 0.10503, 0.10545, 0.091712, 0.105979])


def test_a_softmax_has_the_errors_of_the_log_ratios_of_svymean(ces):
    fit = quick_fit(f"importance | {WEIGHTS} ~ 1", ces, "categorical", iter=1000)
    assert_agrees(fit, [-0.727404, 0.108122, -0.012523], [0.0783, 0.0633, 0.0675])


def test_clusters_are_nested_in_strata(ces):
    # svyglm on svydesign(~education, strata = ~province, weights = ~weight, nest = TRUE)
    weights = "weights(weight, survey = TRUE, strata = province, cluster = education)"
    fit = quick_fit(f"score | {weights} ~ gender + urban", ces, iter=1000)
    assert_agrees(fit, [2.801768, -0.384913, -0.060623], [0.065838, 0.059943, 0.056262])


def test_what_only_the_prior_tells_keeps_its_spread(ces):
    prior = stanreg.prior("normal(0, 0.001)")
    fit = quick_fit(f"score | {WEIGHTS} ~ gender", ces.iloc[::8], prior=prior, iter=1000)
    assert fit.draws["b_genderMale"].std() == pytest.approx(0.001, rel=0.12)


def test_the_variance_of_a_total():
    design = Design.of(pd.Series(list("aaabb")), pd.Series([1, 1, 2, 1, 2]))
    # With two clusters a stratum, it is the sum of the squared differences of their totals.
    assert design.variance_of_total(np.array([[1.0], [2], [7], [4], [6]])) == pytest.approx(16 + 4)


def test_a_saved_fit_keeps_the_adjustment_and_predicts_without_the_design(binary, tmp_path):
    loaded = stanreg.load(binary.save(tmp_path / "fit.stanreg"))
    np.testing.assert_array_equal(loaded.draws.values, binary.draws.values)
    assert "draws adjusted" in str(loaded)
    rows = pd.DataFrame({"gender": ["Male", "Female"], "urban": "urban", "weight": [1.0, 0]})
    average = loaded.avg_predictions(newdata=rows)["estimate"].item()
    assert average == pytest.approx(loaded.predictions(rows)["estimate"].iloc[0])
    with pytest.warns(stanreg.StanregWarning, match="from_csv"):
        loaded.model.export(tmp_path / "exported")


@pytest.mark.parametrize(
    "method", ["loo", "waic", "loo_subsample", "bridge_sampler", "prior_sensitivity", "varsel"]
)
def test_what_needs_the_posterior_is_refused(binary, method):
    with pytest.raises(stanreg.StanregError, match="survey=TRUE"):
        getattr(binary, method)()


@pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
def test_refits_are_adjusted(ces):
    rows = ces.iloc[::10]
    fit = quick_fit("score | weights(weight, survey = TRUE, cluster = education) ~ 1", rows, iter=300)
    assert "5 degrees of freedom" in str(fit)
    assert np.isfinite(fit.kfold(K=2).elpd).all()
    assert "draws adjusted" in str(fit.update(". ~ . + gender", newdata=rows))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (f"{WEIGHTS} ~ (1 | education)", "group-level terms"),
        (f"{WEIGHTS} ~ s(id)", "smooths"),
        ("weights(weight, strata = province) ~ 1", "Add survey=TRUE"),
        ("weights(weight, survey = TRUE, scale = FALSE) ~ 1", "always scales"),
        ("weights(weight, survey = TRUE, strata = 'province') ~ 1", "without quotes"),
        ("weights(weight, survey = TRUE, strata = province, cluster = province) ~ 1", "one cluster each"),
        ("weights(weight) ~ 1", "survey=TRUE.*scale=TRUE.*scale=FALSE"),
    ],
)
def test_refusals(ces, formula, message):
    with pytest.raises(stanreg.StanregError, match=message):
        stanreg.Model(f"score | {formula}", ces)


def test_a_level_in_one_cluster_is_warned_of(ces):
    rows = ces.iloc[::10].assign(rare=lambda frame: np.arange(len(frame)) == 0)
    with pytest.warns(stanreg.StanregWarning, match="almost no variance"):
        stanreg.brm(f"score | {WEIGHTS} ~ rare", rows, backend="stanli", seed=1, silent=True)


def test_the_kinks_of_a_median_regression_do_not_spoil_its_errors():
    data = pd.DataFrame(np.random.default_rng(2).normal(size=(400, 5)), columns=list("yabcd")).assign(w=1.0)
    formula = stanreg.bf("y | weights(w, survey = TRUE) ~ a + b + c + d", quantile=0.5)
    errors = quick_fit(formula, data, "asym_laplace", iter=1000).fixef()["Est.Error"]
    # The standard error of a median of normal values.
    np.testing.assert_allclose(errors, np.sqrt(np.pi / 2 / 400), rtol=0.35)
