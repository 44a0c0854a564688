"""`to_arviz`, through whichever ArviZ is installed."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stanreg
from stanreg.inference.criteria import criterion
from tests.support import quick_fit, scattered_fit

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:arviz")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    columns = {"x": rng.normal(size=40), "g": np.tile(["north, far", "b c", "ö", "z"], 10)}
    columns |= {"y": columns["x"] + rng.normal(size=40), "k": rng.choice(["no", "so-so", "yes"], 40)}
    return pd.DataFrame(columns, pd.Index([f"p{k}" for k in range(40)], name="person"))


def test_arviz_summarises_and_scores_a_multilevel_fit(data):
    import arviz

    fit = quick_fit("y ~ x + (1 + x | g)", data)
    found = fit.to_arviz(log_lik=True, posterior_predictive=True)
    np.testing.assert_array_equal(
        found.posterior["r_g"].sel(g="b c", r_g_coef="x").values.ravel(), fit.draws["r_g[b.c,x]"]
    )
    np.testing.assert_array_equal(found.sample_stats["diverging"], fit.stats["divergent__"] > 0)
    assert {"lp", "energy", "tree_depth", "n_steps", "step_size", "acceptance_rate"} <= set(
        found.sample_stats
    )
    assert found.observed_data["y"].sel(person="p7") == data.loc["p7", "y"]
    assert found.posterior_predictive["y"].dims == ("chain", "draw", "person")
    assert float(arviz.summary(found).loc["b_x", "mean"]) == pytest.approx(fit.draws["b_x"].mean(), abs=0.01)
    loo = arviz.loo(found)
    elpd = loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo
    assert elpd == pytest.approx(criterion(fit._state, "loo", None, {}).elpd.sum(), abs=0.2)


def test_text_labels_are_positions_among_the_categories(data):
    found = scattered_fit(stanreg.Model("k ~ x", data, "categorical")).to_arviz(posterior_predictive=True)
    observed = found.observed_data
    assert observed["category"].values[observed["k"].values].tolist() == data["k"].tolist()
    assert set(np.unique(found.posterior_predictive["k"])) == {0, 1, 2}
    assert not hasattr(found, "log_likelihood")


def test_thresholds_form_a_vector_and_numbers_stay_themselves(data):
    rated = data.assign(k=np.tile([10, 20, 30, 40], 10))
    fit = scattered_fit(stanreg.Model("k ~ x", rated, "cumulative"))
    found = fit.to_arviz()
    np.testing.assert_array_equal(
        found.posterior["b_Intercept"].sel(b_Intercept_index=2).values.ravel(), fit.draws["b_Intercept[2]"]
    )
    assert found.observed_data["k"].values.tolist() == rated["k"].tolist()


def test_awkward_names_and_indices(data):
    table = data.rename(columns={"g": "chain"}).set_index("k", append=True)
    found = scattered_fit(stanreg.Model("I(y / 2) ~ x + (1 | chain)", table)).to_arviz(True, True)
    assert found.posterior["r_chain"].dims == ("chain", "draw", "chain__1", "r_chain_coef")
    assert found.observed_data["row"].values[0] == f"p0, {data['k'].iloc[0]}"


def test_several_responses_share_one_likelihood(data):
    formulas = stanreg.mvbf(stanreg.bf("y ~ x"), stanreg.bf("k ~ x", family="categorical"))
    fit = scattered_fit(stanreg.Model(formulas, data))
    found = fit.to_arviz(True, True)
    assert set(found.observed_data.data_vars) == set(found.posterior_predictive.data_vars) == {"y", "k"}
    np.testing.assert_allclose(found.log_likelihood["y_k"].values[0], fit.log_lik())
    np.testing.assert_allclose(found.log_likelihood["y"].values[0], fit.log_lik(resp="y"))


@pytest.fixture(scope="module")
def two_responses(data):
    formulas = stanreg.mvbf("y ~ 1", "x ~ 1", rescor=False)
    return quick_fit(formulas, data, prior=stanreg.prior("normal(2, 0.3)", "Intercept", resp="y"))


def test_arviz_checks_each_of_several_responses_and_scores_them_together(data, two_responses):
    import arviz

    found = two_responses.to_arviz(True, True, seed=1)
    pit = arviz.loo_pit(found, y="x") if arviz.__version__ < "1" else arviz.loo_pit(found)["x"]
    np.testing.assert_allclose(pit, stats.norm.cdf(data.x, data.x.mean(), data.x.std()), atol=0.08)
    loo = arviz.loo(found)
    elpd = loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo
    assert elpd == pytest.approx(criterion(two_responses._state, "loo", None, {}).elpd.sum(), abs=0.2)


def test_the_log_prior_is_the_sum_of_the_priors(data):
    priors = [stanreg.prior("normal(1, 2)"), stanreg.prior("exponential(3)", "sigma")]
    fit = scattered_fit(stanreg.Model("y ~ 0 + x", data, prior=priors))
    expected = stats.norm.logpdf(fit.draws["b_x"], 1, 2) + stats.expon.logpdf(fit.draws["sigma"], scale=1 / 3)
    np.testing.assert_allclose(fit.to_arviz().log_prior["lprior"].values.ravel(), expected)


def test_arviz_finds_a_conflict_between_prior_and_data(two_responses):
    import arviz

    if not hasattr(arviz, "psense_summary"):
        pytest.skip("ArviZ has power-scaling from version 1 on")
    table = arviz.psense_summary(two_responses.to_arviz(log_lik=True))
    assert "conflict" in table.loc["b_y_Intercept", "diagnosis"]


def test_responses_with_subsets_have_rows_of_their_own(data):
    table = data.assign(early=np.arange(40) < 25)
    formulas = stanreg.mvbf("y | subset(early) ~ 1", "x ~ 1", rescor=False)
    fit = scattered_fit(stanreg.Model(formulas, table))
    found = fit.to_arviz(True, True)
    assert found.posterior_predictive["y"].shape[-1] == 25 and found.observed_data["x"].shape == (40,)
    mean, sigma = fit.draws["b_y_Intercept"][:, None], fit.draws["sigma_y"][:, None]
    np.testing.assert_allclose(
        found.log_likelihood["y"].values[0], stats.norm.logpdf(data.y[:25], mean, sigma)
    )
