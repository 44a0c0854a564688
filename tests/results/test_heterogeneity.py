"""`icc` and the forest plot, at the estimates of lme4 and metafor."""

import numpy as np
import pandas as pd
import pytest

import stanreg
from stanreg.results.heterogeneity import forest_table
from tests.support import quick_fit, real_data, scattered_fit


def fixed_at(model, **values):
    draws = scattered_fit(model, 3).as_draws_df()
    return model.from_draws(draws.assign(**values))


@pytest.fixture(scope="module")
def bcg():
    trials = real_data("HSAUR", "BCG")
    ratio = trials.BCGTB / trials.BCGVacc / (trials.NoVaccTB / trials.NoVacc)
    variance = 1 / trials.BCGTB - 1 / trials.BCGVacc + 1 / trials.NoVaccTB - 1 / trials.NoVacc
    return trials.assign(y=np.log(ratio), error=np.sqrt(variance))


def test_crossed_factors():
    # lmer(diameter ~ (1 | plate) + (1 | sample), Penicillin)
    model = stanreg.Model("diameter ~ (1 | plate) + (1 | sample)", real_data("lme4", "Penicillin"))
    fit = fixed_at(model, sd_plate__Intercept=0.8467, sd_sample__Intercept=1.9316, sigma=0.5499)
    assert fit.icc()["estimate"].to_dict() == pytest.approx({"plate": 0.15092, "sample": 0.78543}, abs=1e-4)


def test_slopes_are_averaged_over_rows():
    # lmer(Reaction ~ Days + (Days | Subject), sleepstudy). Days have a mean of 4.5 and a mean square of 28.5.
    model = stanreg.Model("Reaction ~ Days + (Days | Subject)", real_data("lme4", "sleepstudy"))
    fit = fixed_at(
        model,
        sd_Subject__Intercept=24.74,
        sd_Subject__Days=5.922,
        cor_Subject__Intercept__Days=0.0656,
        sigma=25.59,
    )
    between = 24.74**2 + 2 * 4.5 * 0.0656 * 24.74 * 5.922 + 28.5 * 5.922**2
    assert fit.icc()["estimate"].item() == pytest.approx(between / (between + 25.59**2))


@pytest.mark.parametrize(
    ("family", "within"), [("bernoulli", np.pi**2 / 3), (stanreg.cumulative(link="probit"), 1.0)]
)
def test_latent_variances(family, within):
    data = pd.DataFrame({"y": [1, 2, 2, 1, 1, 2], "g": list("aabbcc")})
    fit = fixed_at(stanreg.Model("y ~ (1 | g)", data, family), sd_g__Intercept=2.0)
    assert fit.icc()["estimate"].item() == pytest.approx(4 / (4 + within))


@pytest.mark.parametrize(
    ("formula", "name"),
    [("se(error) ~ (1 | Study)", "sd_Study__Intercept"), ("se(error, sigma = TRUE) ~ 1", "sigma")],
)
def test_i_squared_is_metafors(bcg, formula, name):
    # rma(yi, vi, data = escalc("RR", ...)) gives tau = 0.5597 and I^2 = 92.22%.
    table = fixed_at(stanreg.Model(f"y | {formula}", bcg), **{name: 0.5597}).icc()
    assert table["estimate"].item() == pytest.approx(0.9222, abs=1e-4)
    assert table["statistic"].item() == "I2"


@pytest.mark.parametrize(
    ("formula", "class_"), [("se(error) ~ (1 | Study)", "sd"), ("se(error, sigma = TRUE) ~ 1", "sigma")]
)
def test_the_forest_is_metafors_given_its_tau(bcg, formula, class_):
    prior = stanreg.prior("normal(0.5597, 0.001)", class_=class_)
    fit = quick_fit(f"y | {formula}", bcg, prior=prior, iter=3000)
    table = forest_table(fit._state, "Year", 0.95, None, 1).groupby("kind").first()
    ends = table[["conf_low", "conf_high"]]
    # predict() and blup() of that rma().
    np.testing.assert_allclose(ends.loc["mean"], [-1.0669, -0.3622], atol=0.05)
    np.testing.assert_allclose(ends.loc["prediction"], [-1.8667, 0.4376], atol=0.12)
    np.testing.assert_allclose(ends.loc["shrunk"], [-1.6036, 0.0032], atol=0.1)
    np.testing.assert_allclose(ends.loc["observed"], [-2.0077, 0.2290], atol=1e-3)
    labels = [
        label.get_text() for label in fit.plot_forest("Year", transform="exp").axes[0].get_yticklabels()
    ]
    assert labels == [*bcg["Year"].astype(str), "Mean", "Prediction for a new study"]


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize(
    ("formula", "name"),
    [("se(error) ~ (1 | Study)", "sd_Study__Intercept"), ("se(error, sigma = TRUE) ~ 1", "sigma")],
)
def test_the_prediction_interval_has_little_noise_of_its_own(bcg, formula, name, seed):
    model = stanreg.Model(f"y | {formula}", bcg)
    draws = scattered_fit(model, 1000).as_draws_df().assign(b_Intercept=-0.7, **{name: 0.5})
    table = forest_table(model.from_draws(draws)._state, None, 0.95, None, seed).set_index("kind")
    prediction = table.loc["prediction", ["estimate", "conf_low", "conf_high"]].astype(float)
    np.testing.assert_allclose(prediction, -0.7 + 0.5 * np.array([0, -1.96, 1.96]), atol=0.015)


def test_refusals(bcg):
    fit = scattered_fit(stanreg.Model("y ~ Year", bcg))
    with pytest.raises(stanreg.StanregError, match="group-level term"):
        fit.icc()
    with pytest.raises(stanreg.StanregError, match="meta-analysis"):
        fit.plot_forest()
