"""Additions against SciPy, the responses that are refused, and default priors as brms 2.23 gives them."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stanreg
from stanreg import DataError, FamilyError, FormulaError, ImproperPosteriorError, Model, bf
from tests.support import quick_fit

D = pd.DataFrame({"y": [1, 2, 3, 4], "x": [1, 3, 2, 5], "s": [1, 2, 0.5, 1], "n": [4, 4, 2, 4]})
KINDS = {"c": ["none", "left", "right", "interval"], "y2": [np.nan, np.nan, np.nan, 9]}


def at(formula, data, family, **draw):
    return Model(formula, data, family).from_draws(pd.DataFrame(draw, index=[0]))


@pytest.mark.parametrize("kinds", [KINDS["c"], [0, -1, 1, 2], pd.Categorical(["n", "l", "r", "i"])])
def test_censoring_is_clipped_to_inclusive_bounds(kinds):
    data = D.assign(**KINDS | {"c": kinds})
    fit = at("y | cens(c, y2) + trunc(1, 6) ~ 1", data, "poisson", b_Intercept=np.log(3))
    mass = stats.poisson.pmf(np.arange(7), 3)
    expected = np.array([mass[1], mass[1:3].sum(), mass[4:].sum(), mass[5:].sum()]) / mass[1:].sum()
    np.testing.assert_allclose(fit.log_lik()[0], np.log(expected))


def test_predictions_need_no_response_weights_or_censoring():
    fit = at("y | cens(x > 2) + weights(s) ~ x", D, "exponential", b_Intercept=0.0, b_x=1.0)
    assert fit.posterior_epred({"x": [2]}).item() == pytest.approx(np.exp(2))
    assert fit.posterior_predict({"x": [2]}, seed=1).item() > 0
    assert fit.log_lik()[0, 1] == pytest.approx(2 * -2 / np.exp(3))


def test_known_errors_fix_sigma_at_zero():
    fit = at("y | se(s) ~ 1", D, "student", b_Intercept=2.0, nu=4.0)
    assert fit.as_draws_df()["sigma"].item() == 0
    np.testing.assert_allclose(fit.log_lik()[0], stats.t.logpdf(D.y, 4, 2, D.s))


def test_exposure_scales_the_geometric_shape():
    fit = at("y | rate(s) ~ 1", D, "geometric", b_Intercept=np.log(2))
    np.testing.assert_allclose(fit.log_lik()[0], stats.nbinom.logpmf(D.y, D.s, 1 / 3))
    np.testing.assert_allclose(fit.posterior_epred()[0], 2 * D.s)


@pytest.mark.parametrize(
    ("formula", "family", "error", "message"),
    [
        ("s ~ x", "poisson", DataError, "'s' is 0.5 in row 2"),
        ("y - 2 ~ x", "negbinomial", DataError, "-1.* in row 0"),
        ("y | trials(n) ~ x", "binomial", DataError, "'y' is 3 in row 2.*trials"),
        ("y ~ x", "binomial", FamilyError, "needs trials"),
        ("y - 1 ~ x", "Gamma", DataError, "row 0.*positive"),
        ("y / 4 ~ x", "Beta", DataError, "row 3"),
        ("y ~ x", "von_mises", DataError, "row 3.*radians"),
        ("y | trunc(lb = 2) ~ x", "gaussian", DataError, "row 0.*lower bound"),
        ("y | trunc(ub = n) ~ x", "poisson", DataError, "row 2.*upper bound"),
        ("y | trunc(5, 0) ~ x", "gaussian", DataError, "leaves no values"),
        ("y | trunc() ~ x", "gaussian", FormulaError, "needs a bound"),
        ("y | cens(x) ~ 1", "weibull", DataError, "'x' is 3 in row 1"),
        ("y | cens(c) ~ x", "weibull", DataError, "row 3.*upper end"),
        ("y | cens(c, n) ~ x", "weibull", DataError, "row 3.*above the response"),
        ("y | cens(x > 4) + trunc(ub = 4) ~ 1", "poisson", DataError, "row 3.*no larger value"),
        ("y | se(s) ~ x", "poisson", FamilyError, "does not suit"),
        ("y | rate(x - 1) ~ 1", "poisson", DataError, "row 0.*positive"),
        (bf("y | se(s) ~ 1", "sigma ~ x"), "gaussian", FormulaError, "sigma = TRUE"),
    ],
)
def test_refusals(formula, family, error, message):
    with pytest.raises(error, match=message):
        Model(formula, D.assign(**KINDS), family)


@pytest.mark.parametrize(
    ("formula", "family", "treated"),
    [
        ("y | trials(n) ~ g", "binomial", [5, 5, 5]),
        ("y ~ g", "negbinomial", [0, 0, 0]),
        ("y ~ g", "hurdle_poisson", [1, 0, 1]),
        ("y | trunc(lb = 0, ub = 5) ~ g", "poisson", [5, 5, 5]),
        (bf("y ~ 1", "zi ~ 0 + g"), "zero_inflated_poisson", [1, 2, 3]),
        ("y ~ 0 + g", "hurdle_gamma", [0, 0, 0]),
        ("y + 1 | cens(y > 4) ~ g", "lognormal", [5, 5, 5]),
    ],
)
def test_separation_is_refused(formula, family, treated):
    data = pd.DataFrame({"y": [0, 2, 3, *treated], "g": list("aaabbb"), "n": 5})
    with pytest.raises(ImproperPosteriorError):
        Model(formula, data, family)
    Model(formula, data.assign(y=[0, 2, 3, 0, 4, 2]), family)


@pytest.mark.parametrize(
    ("family", "dpar", "expected"),
    [
        (stanreg.skew_normal(link_sigma="softplus"), "sigma", "student_t(3, 0, 2.5)"),
        (stanreg.skew_normal(link_alpha="log"), "alpha", "normal(0, 4)"),
        (stanreg.lognormal(link_sigma="identity"), "sigma", "student_t(3, 0, 2.5)"),
        (stanreg.gaussian("log", link_sigma="identity"), "sigma", "student_t(3, 0, 148.3)"),
        (stanreg.shifted_lognormal(link_ndt="identity"), "ndt", "uniform(0, min_Y)"),
        (stanreg.shifted_lognormal(), "ndt", ""),
    ],
)
def test_intercept_priors_of_other_parameters(family, dpar, expected):
    table = stanreg.default_prior(bf("y * 100 ~ x", f"{dpar} ~ x"), D, family)
    assert table.prior[(table["class"] == "Intercept") & (table.dpar == dpar)].item() == expected


def test_chains_start_with_a_predicted_shift_below_every_response(sim):
    fit = quick_fit(bf("rt ~ x", "ndt ~ z"), sim, "shifted_lognormal", iter=200)
    assert (fit.posterior_epred(dpar="ndt") < sim.rt.to_numpy()).all()
