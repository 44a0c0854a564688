"""Rows after a fitted series continue it. The expected values are closed forms, or conditional normals in NumPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from stanreg import Model, gaussian
from tests.support import quick_fit, real_data

PAST = pd.DataFrame({"time": [1, 2, 3, 4] * 2, "g": list("aaaabbbb"), "y": [0.5, 3, 2, 6, 1, -2, 0, -3]})
PAST["count"] = [1, 0, 2, 5, 3, 3, 0, 1]
ERRORS = np.array([0.2, -0.4, 0.1, 1.0, 0.3, 0.5, -0.2, -0.8])
DRAW = {"b_Intercept": 1.0, "ar[1]": 0.6, "ar[2]": -0.2, "ma[1]": 0.3, "sigma": 2.0, "cosy": 0.4, "nu": 7.0}
DRAW |= {"sderr": 0.5} | {f"err[{k + 1}]": error for k, error in enumerate(ERRORS)}
LAGS = np.abs(np.subtract.outer(range(7), range(7)))
#: The covariances of seven steps at a scale of one.
COVARIANCES = {
    "ar(time, g, cov = TRUE)": 0.6**LAGS / 0.64,
    "ma(time, g, cov = TRUE)": np.select([LAGS == 0, LAGS == 1], [1.09, 0.3]),
    "cosy(time, g)": np.where(LAGS == 0, 1, 0.4),
}
FUTURE = pd.DataFrame({"time": [5, 6, 7], "g": "a"})


def at(formula, family="gaussian", count=1, data=PAST, **changed):
    return Model(formula, data, family).from_draws(pd.DataFrame(DRAW | changed, range(count)))


def conditional(covariance, past):
    """The mean and covariance of the later steps of a normal series, given the first."""
    n = len(past)
    gain = covariance[n:, :n] @ np.linalg.inv(covariance[:n, :n])
    return gain @ past, covariance[n:, n:] - gain @ covariance[:n, n:]


@pytest.mark.parametrize("term", ["ar(year, p = 2)", "ar(p = 2)"])
def test_the_year_after_lake_hurons_record(term):
    lake = real_data("datasets", "LakeHuron").rename(columns={"time": "year"})
    fit = quick_fit(f"value ~ year + {term}", lake)
    # predict(arima(LakeHuron, c(2, 0, 0), xreg = time(LakeHuron)), newxreg = 1973) gives 579.40, with se 0.68.
    forecast = fit.predict({"year": [1973]}, seed=1).iloc[0]
    assert forecast["Estimate"] == pytest.approx(579.40, abs=0.2)
    assert forecast["Est.Error"] == pytest.approx(0.68, abs=0.1)


@pytest.mark.parametrize("family", ["gaussian", gaussian("log")])
@pytest.mark.parametrize("term", ["ar(time, g, p = 2)", "ma(time, g)", "arma(time, g, 2, 1)", "arma(gr = g)"])
def test_later_rows_score_as_in_a_fit_to_the_whole_series(term, family):
    later = pd.DataFrame({"time": [5, 5, 6], "g": list("bab"), "y": [1.0, 4, 2]})
    whole = at(f"y ~ {term}", family, data=pd.concat([PAST, later], ignore_index=True))
    fit = at(f"y ~ {term}", family)
    np.testing.assert_allclose(fit.log_lik(later), whole.log_lik()[:, 8:])
    np.testing.assert_allclose(fit.log_lik(pd.concat([PAST, later])), whole.log_lik())


def test_each_draw_of_a_forecast_is_one_path():
    draws = at("y ~ ar(time, g)", count=20_000).posterior_predict(FUTURE, seed=1)
    mean, covariance = conditional(4 * COVARIANCES["ar(time, g, cov = TRUE)"], PAST.y[:4] - 1)
    np.testing.assert_allclose(draws.mean(axis=0), 1 + mean, atol=0.06)
    np.testing.assert_allclose(np.cov(draws.T), covariance, atol=0.2)


@pytest.mark.parametrize("term", ["ar(time, g)", "ar(time, g, cov = TRUE)"])
@pytest.mark.parametrize("dates", [False, True])
def test_a_row_several_steps_ahead_needs_none_before_it(term, dates):
    def timed(frame):
        months = pd.to_datetime({"year": 2020, "month": frame["time"], "day": 1})
        return frame.assign(time=months) if dates else frame

    draws = at(f"y ~ {term}", count=20_000, data=timed(PAST)).posterior_predict(timed(FUTURE[2:]), seed=1)
    assert draws.mean() == pytest.approx(1 + 5 * 0.6**3, abs=0.06)
    assert draws.var() == pytest.approx(4 * (1 + 0.36 + 0.36**2), rel=0.04)


def test_another_history_in_the_new_data_replaces_the_fitted_one():
    fit = at("y ~ ar(time, g)")
    new = pd.DataFrame({"time": [4, 5], "g": "a", "y": [11, np.nan]})
    assert fit.posterior_epred(new)[0, 1] == pytest.approx(1 + 0.6 * 10)
    assert fit.posterior_epred(new.drop(columns="y"))[0, 1] == pytest.approx(1 + 0.6 * 5)
    assert fit.posterior_epred({"time": [5], "g": ["c"]})[0, 0] == 1


@pytest.mark.parametrize("term", COVARIANCES)
def test_a_series_with_a_covariance_is_conditioned_on_its_past(term):
    mean, covariance = conditional(4 * COVARIANCES[term], PAST.y[:4] - 1)
    fit = at(f"y ~ {term}", count=20_000)
    np.testing.assert_allclose(fit.posterior_epred(FUTURE, draw_ids=[1])[0], 1 + mean)
    draws = fit.posterior_predict(pd.concat([PAST, FUTURE]), seed=1)[:, 8:]
    np.testing.assert_allclose(draws.mean(axis=0), 1 + mean, atol=0.06)
    np.testing.assert_allclose(np.cov(draws.T), covariance, atol=0.2)


@pytest.mark.parametrize("term", COVARIANCES)
def test_the_next_row_of_a_t_series_has_the_ratio_of_joint_densities(term):
    def joint(y):
        shape = 4 * COVARIANCES[term][: len(y), : len(y)]
        return stats.multivariate_t(np.ones(len(y)), shape, df=7).logpdf(y)

    log_lik = at(f"y ~ {term}", "student").log_lik({"time": [5], "g": ["b"], "y": [2.0]})
    assert log_lik[0, 0] == pytest.approx(joint([*PAST.y[4:], 2.0]) - joint(list(PAST.y[4:])))


def test_a_missed_last_visit_is_predicted_from_the_earlier_ones():
    correlations = {"cortime__1__2": 0.5, "cortime__1__3": 0.2, "cortime__2__3": 0.6}
    fit = at("y ~ unstr(time, g)", data=PAST.iloc[[0, 1, 4, 5, 6]], **correlations)
    mean, _ = conditional(np.array([[1, 0.5, 0.2], [0.5, 1, 0.6], [0.2, 0.6, 1]]), PAST.y[:2] - 1)
    np.testing.assert_allclose(fit.posterior_epred({"time": [3], "g": ["a"]})[0], 1 + mean)


@pytest.mark.parametrize("term", COVARIANCES)
def test_latent_residuals_go_on(term):
    fit = at(f"count ~ {term}", "poisson", 20_000)
    new = pd.concat([FUTURE, pd.DataFrame({"time": [4, 1], "g": ["a", "new"]})])
    draws = fit.posterior_linpred(new, seed=1) - 1
    mean, covariance = conditional(0.25 * COVARIANCES[term], ERRORS[:4])
    np.testing.assert_allclose(draws.mean(axis=0), [*mean, ERRORS[3], 0], atol=0.02)
    np.testing.assert_allclose(np.cov(draws[:, :3].T), covariance, atol=0.015)
    assert draws[:, 4].var() == pytest.approx(0.25 * COVARIANCES[term][0, 0], rel=0.04)


def test_the_latent_regression_form_goes_on():
    draws = at("count ~ ar(time, g, p = 2)", "poisson", 20_000).posterior_linpred(FUTURE, seed=1) - 1
    np.testing.assert_allclose(draws.mean(axis=0), [0.6 * 1.0 - 0.2 * 0.1, -0.2 * 1.0, 0], atol=0.02)
    np.testing.assert_allclose(draws.var(axis=0), 0.25 * np.array([1, 1.36, 1.4]), rtol=0.04)
