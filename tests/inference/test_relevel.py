import numpy as np
import pandas as pd
import pytest

import stanreg
from stanreg import FamilyError, Model, bf, categorical, prior
from tests.support import quick_fit, scattered_fit

PRIORS = [prior("normal(0, 5)"), prior("normal(1, 0.1)", dpar="muc")]


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"y": list("abc") * 20, "x": rng.normal(size=60), "g": rng.integers(5, size=60)})


@pytest.mark.parametrize("terms", ["x", "0 + x", "x + (1 | g)", "(x || g)", "(x | id | g)"])
@pytest.mark.parametrize("refcat", [None, "b", pd.NA], ids=str)
def test_predictions_stay_the_same(data, terms, refcat):
    priors = PRIORS if terms[0] != "(" else None
    with pytest.warns(match="aliased") if refcat is pd.NA else np.errstate():
        fit = scattered_fit(Model(f"y ~ {terms}", data, categorical(refcat=refcat), prior=priors))
    other = fit.relevel("c")
    np.testing.assert_allclose(other.posterior_epred(), fit.posterior_epred())
    np.testing.assert_allclose(other.relevel("a").log_lik(), fit.log_lik())
    pd.testing.assert_frame_equal(other.prior_summary(), fit.prior_summary())
    assert not [name for name in other.variables() if "muc" in name]


def test_coefficients_and_scales_are_those_of_the_differences(data):
    fit = scattered_fit(Model("y ~ x + (1 | g)", data, "categorical"))
    old, new = fit.as_draws_df(), fit.relevel("c").as_draws_df()
    np.testing.assert_allclose(new["b_mua_x"], -old["b_muc_x"])
    np.testing.assert_allclose(new["b_mub_Intercept"], old["b_mub_Intercept"] - old["b_muc_Intercept"])
    b, c = old["sd_g__mub_Intercept"], old["sd_g__muc_Intercept"]
    np.testing.assert_allclose(new["sd_g__mub_Intercept"], np.hypot(b, c))
    np.testing.assert_allclose(new["cor_g__mua_Intercept__mub_Intercept"], c / np.hypot(b, c))


@pytest.mark.parametrize("terms", ["x + (x | g)", "(x | id | g)"])
def test_going_there_and_back_restores_the_draws(data, terms):
    fit = scattered_fit(Model(f"y ~ {terms}", data, "categorical"))
    pd.testing.assert_frame_equal(fit.relevel("b").relevel("c").relevel("a").as_draws_df(), fit.as_draws_df())


@pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
def test_a_refit_keeps_the_priors_of_the_first_reference(data):
    fit = quick_fit("y ~ x", data, "categorical", prior=PRIORS)
    other = fit.relevel("c")
    assert "reference a" in dict(other.summary().header)["Priors"]
    pd.testing.assert_frame_equal(other.update(newdata=data).fixef(), other.fixef())
    with pytest.raises(stanreg.ArgumentError, match="either reference"):
        other.update(prior=prior("normal(0, 1)"))


@pytest.mark.parametrize(
    ("formula", "family", "refcat", "message"),
    [
        ("y ~ x", "categorical", "d", "not a category"),
        ("y ~ x", "categorical", pd.NA, "not a category"),
        ("y ~ x", "cond_log_1", "b", "no reference"),
        (bf("y ~ x", "muc ~ 1"), "categorical", "b", "formula of its own"),
        ("y ~ offset(x)", "categorical", "b", "offset"),
    ],
)
def test_refusals(data, formula, family, refcat, message):
    with pytest.raises(FamilyError, match=message):
        scattered_fit(Model(formula, data, family)).relevel(refcat)


def test_a_saved_fit_keeps_its_reference_and_its_priors(data, tmp_path):
    fit = quick_fit("y ~ x + (1 | g)", data, "categorical", prior=PRIORS, iter=100).relevel("c")
    fit.save(tmp_path / "fit.stanreg")
    loaded = stanreg.load(tmp_path / "fit.stanreg")
    pd.testing.assert_frame_equal(loaded.as_draws_df(), fit.as_draws_df())
    pd.testing.assert_frame_equal(loaded.prior_summary(), fit.prior_summary())
    np.testing.assert_allclose(loaded.relevel("a").log_lik(), fit.log_lik())


def test_a_relevelled_fit_can_gain_a_column(data):
    fit = quick_fit("y ~ 1", data, "categorical", iter=40).relevel("c")
    with pytest.warns(stanreg.StanregWarning):  # So short a run has few effective draws.
        assert {"b_mua_x", "b_mub_x"} <= set(fit.update(". ~ . + x").variables())
