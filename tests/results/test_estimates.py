import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from stanreg import ArgumentError, DataError, Model, StanregWarning, bf, brm, prior
from stanreg.posterior import prediction
from tests.support import quick_fit, read_sim


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(0)
    draws = {
        "b_Intercept": rng.normal(12, 1, 8000),
        "b_x": rng.normal(2, 0.5, 8000),
        "sigma": rng.gamma(4, 1, 8000),
    }
    return Model("y ~ x", read_sim().head(30)).from_draws(draws | {".chain": np.arange(8000) % 4})


def test_fixef_and_vcov(fit):
    draws = fit.as_draws_df()
    expected = [draws.b_x.mean(), draws.b_x.std(), *draws.b_x.quantile([0.1, 0.9])]
    table = fit.fixef(probs=(0.1, 0.9))
    assert list(table.columns) == ["Estimate", "Est.Error", "Q10", "Q90"]
    np.testing.assert_allclose(table.loc["x"], expected)
    robust = [draws.b_x.median(), stats.median_abs_deviation(draws.b_x, scale="normal")]
    np.testing.assert_allclose(fit.fixef(robust=True).loc["x"][:2], robust, rtol=1e-5)
    np.testing.assert_allclose(fit.vcov(), draws[["b_Intercept", "b_x"]].cov())


def test_mode_and_hdi_of_a_gamma(fit):
    row = fit.posterior_summary(point="mode", interval="hdi").loc["sigma"]
    np.testing.assert_allclose(row[["Estimate", "l-95% HDI", "u-95% HDI"]], [3, 0.71, 7.95], atol=0.3)


@pytest.mark.parametrize(
    ("estimate", "error", "digits", "shown"),
    [
        (0.004, 0.03, None, ["0.004", "0.030"]),
        (12.3456, 2, None, ["12.35", "2.00"]),
        (1.00000002, 3e-8, None, ["1.000000020e+00", "3.00e-08"]),
        (12.3456, 2, 3, ["12.346", "2.000"]),
    ],
)
def test_the_summary_shows_two_digits_of_the_error(fit, estimate, error, digits, shown):
    draws = {"b_Intercept": 0, "b_x": estimate + error * np.array([-1, 0, 1]), "sigma": 1}
    text = repr(fit.model.from_draws(draws).summary(digits=digits))
    assert next(line for line in text.splitlines() if line.startswith("x ")).split()[1:3] == shown


def test_draws_are_numbered_by_chain(fit):
    draws = fit.as_draws_df()
    assert draws.iloc[2000][[".chain", ".iteration", ".draw"]].tolist() == [2, 1, 2001]
    assert fit.summarise_draws().loc["b_x", "ess_bulk"] == pytest.approx(8000, rel=0.1)
    np.testing.assert_allclose(fit.autocorrelation(2)["b_x"], [1, 0, 0], atol=0.04)


def test_predictions_follow_the_closed_form(fit):
    draws, data = fit.as_draws_df(), fit.data
    mean, sigma = draws[["b_Intercept"]].to_numpy() + np.outer(draws.b_x, data.x), draws[["sigma"]].to_numpy()
    np.testing.assert_allclose(fit.posterior_epred(draw_ids=[1, 8000]), mean[[0, -1]])
    np.testing.assert_allclose(fit.log_lik(), stats.norm.logpdf(data.y, mean, sigma))
    np.testing.assert_allclose(fit.fitted(dpar="sigma")["Estimate"], sigma.mean())
    np.testing.assert_allclose(
        fit.residuals(method="posterior_epred", summary=False), data.y.to_numpy() - mean
    )
    assert stats.kstest(((fit.posterior_predict(seed=1) - mean) / sigma).ravel(), "norm").pvalue > 0.001


def test_one_seed_gives_one_answer(fit):
    np.testing.assert_array_equal(
        fit.posterior_predict(seed=5, ndraws=9), fit.posterior_predict(seed=5, ndraws=9)
    )
    assert not np.array_equal(fit.posterior_predict(ndraws=9), fit.posterior_predict(ndraws=9))


def test_chunks_do_not_show(fit, monkeypatch):
    whole = fit.fitted()
    monkeypatch.setattr(prediction, "CHUNK_CELLS", 1)
    pd.testing.assert_frame_equal(fit.fitted(), whole)


@pytest.mark.parametrize(
    "options",
    [{"draw_ids": [0]}, {"ndraws": 9000}, {"probs": [95]}, {"scale": "link"}, {"dpar": "nu"}, {"seed": -1}],
)
def test_bad_options(fit, options):
    with pytest.raises(ArgumentError):
        fit.fitted(**options)


def test_supplied_draws_must_hold_what_the_likelihood_needs(sim):
    with pytest.raises(DataError, match="'sigma'"):
        Model("y ~ x", sim).from_draws({"b_Intercept": [1], "b_x": [1]})


def test_the_summary_has_brms_layout(sim):
    text = str(quick_fit(bf("y ~ x + (x | g)"), sim, iter=2000))
    lines = [re.sub(r"( +-?[\d.]+){7}$", "", line).strip() for line in text.splitlines()]
    wanted = [
        "Family: gaussian", "Multilevel Hyperparameters:", "~g (Number of levels: 14)", "sd(Intercept)",
        "cor(Intercept,x)", "Regression Coefficients:", "Intercept", "Further Distributional Parameters:", "sigma",
    ]  # fmt: skip
    assert [line for line in lines if line in wanted] == wanted
    assert "Warning" not in text


def test_fixed_parameters_are_in_the_draws(sim):
    assert (quick_fit(bf("y ~ x", sigma=2), sim).as_draws_df().sigma == 2).all()


def test_a_short_run_warns_with_the_remedy(sim):
    with pytest.warns(StanregWarning) as caught:
        fit = brm("y ~ x", sim, backend="stanli", iter=60, seed=1, silent=True)
    assert any("ESS" in str(one.message) and "larger iter" in str(one.message) for one in caught)
    assert "Warning:" in str(fit)


def test_divergences_warn_with_the_remedy(sim):
    options = {"backend": "stanli", "seed": 1, "silent": True, "chains": 2, "warmup": 0, "iter": 100}
    with pytest.warns(StanregWarning) as caught:
        brm("y ~ x", sim, prior=prior("normal(0, 1)"), control={"step_size": 50}, **options)
    assert any("diverged" in str(one.message) and "adapt_delta" in str(one.message) for one in caught)


def test_the_summary_takes_prob_or_probs(fit):
    table = fit.summary(probs=(0.05, 0.95)).fixed
    np.testing.assert_allclose(table["l-90% CI"], fit.fixef(probs=[0.05])["Q5"])
    pd.testing.assert_frame_equal(table, fit.summary(prob=0.9).fixed)
