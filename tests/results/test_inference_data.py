"""`to_arviz`, through whichever ArviZ is installed."""

import numpy as np
import pandas as pd
import pytest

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
