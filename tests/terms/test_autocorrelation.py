import numpy as np
import pandas as pd
import pytest

from stanreg import Model, StanregError, gaussian
from tests.support import scattered_fit

DRAW = {"b_Intercept": 1.0, "b_x": 0.5, "ar[1]": 0.6, "ar[2]": -0.2, "ma[1]": 0.3, "sigma": 2.0}


def at(formula, data, count=1):
    return Model(formula, data).from_draws(pd.DataFrame([DRAW] * count))


@pytest.mark.parametrize(("term", "ma"), [("ar(time, g, p = 2)", 0), ("arma(time, g, 2, 1)", 0.3)])
def test_the_recursion_follows_time_in_any_row_order(sim, term, ma):
    expected = pd.Series(np.nan, sim.index)
    for _, series in sim.sort_values("time").groupby("g"):
        errors = [0, 0]
        for row in series.itertuples():
            mean = 1 + 0.5 * row.x + ma * errors[-1]
            expected[row.Index] = mean + 0.6 * errors[-1] - 0.2 * errors[-2]
            errors.append(row.y - mean)
    shuffled = sim.sample(frac=1, random_state=1)
    fit = at(f"y ~ x + {term}", shuffled)
    np.testing.assert_allclose(fit.posterior_epred()[0], expected[shuffled.index])
    np.testing.assert_allclose(fit.posterior_epred(sim)[0], expected)
    np.testing.assert_allclose(fit.posterior_epred(sim, incl_autocor=False)[0], 1 + 0.5 * sim.x)


def test_a_forecast_simulates_the_missing_responses(sim):
    future = {"y": [6, np.nan, np.nan, np.nan], "x": [0] * 4, "time": [1, 2, 3, 4], "g": ["new"] * 4}
    draws = at("y ~ x + ar(time, g)", sim, 20_000).posterior_predict(future, seed=1)[:, 1:]
    np.testing.assert_allclose(draws.mean(axis=0), 1 + 5 * 0.6 ** np.arange(1, 4), atol=0.06)
    np.testing.assert_allclose(draws.var(axis=0), 4 * np.cumsum(0.36 ** np.arange(3)), rtol=0.04)


def test_conditional_effects_leave_the_series_out(sim):
    table = at("y ~ x + ar(time, g)", sim).conditional_effects()["x"]
    np.testing.assert_allclose(table["estimate__"], 1 + 0.5 * table["x"])


def test_under_a_link_the_residuals_are_on_the_responses_scale():
    data = pd.DataFrame({"x": [0.0, 1, 2], "y": [0.5, -9, 4]})
    fit = Model("y ~ x + ar()", data, gaussian("log")).from_draws(pd.DataFrame([DRAW]))
    mean = np.exp(1 + 0.5 * data.x)
    np.testing.assert_allclose(fit.posterior_epred()[0], mean + 0.6 * (data.y - mean).shift(fill_value=0))
    np.testing.assert_allclose(fit.posterior_linpred()[0], np.log(mean))


def test_latent_residuals_do_not_exist_between_the_fitted_times(sim):
    fit = scattered_fit(Model("count ~ ar(time, g)", sim, "poisson"), count=2)
    with pytest.raises(StanregError, match="incl_autocor=False"):
        fit.posterior_epred({"time": [1.5], "g": ["g01"]})
    with pytest.raises(StanregError, match="only with cov = TRUE"):
        Model("count ~ ma(time, g)", sim, "poisson")
