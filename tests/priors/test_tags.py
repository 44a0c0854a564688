"""Priors with a tag, and priors for several coefficients."""

import numpy as np
import pytest
from scipy import stats

import stanreg
from stanreg import ArgumentError, Model, PriorError, prior
from tests.support import quick_fit, scattered_fit


def test_a_list_of_coefficients_gives_each_the_prior(sim):
    priors = prior("normal(0, 2)", coef=["x", "w"]) + prior("normal(0, 9)")
    table = scattered_fit(Model("y ~ x + z + w", sim, prior=priors)).prior_summary().set_index("coef")
    assert table.loc[["x", "z", "w"], "prior"].tolist() == ["normal(0, 2)", "normal(0, 9)", "normal(0, 2)"]
    with pytest.raises(PriorError, match="coef='v'"):
        Model("y ~ x", sim, prior=prior("normal(0, 2)", coef=["x", "v"]))
    with pytest.raises(PriorError, match="name of each"):
        prior("normal(0, 2)", coef=[])


def test_a_tag_collects_the_density_of_its_priors(sim, tmp_path):
    priors = [
        prior("normal(0, 2)"),
        prior("normal(0, 2)", coef="x", tag="mine"),
        prior("exponential(3)", "sigma", tag="mine"),
    ]
    scattered_fit(Model("y ~ x + z", sim, prior=priors)).save(tmp_path / "fit")
    fit = stanreg.load(tmp_path / "fit")
    draws = fit.as_draws_df()
    expected = stats.norm(0, 2).logpdf(draws.b_x) + stats.expon(0, 1 / 3).logpdf(draws.sigma)
    np.testing.assert_allclose(draws.lprior_mine, expected)
    np.testing.assert_allclose(fit.as_draws_df("lprior_mine").lprior_mine, expected)
    assert fit.prior_summary().query("tag == 'mine'")["class"].tolist() == ["b", "sigma"]


def test_a_shrinkage_prior_passes_its_tag_on(sim):
    draws = scattered_fit(Model("y ~ 0 + x + z", sim, prior=prior("R2D2(0.4, 5)", tag="r2"))).as_draws_df()
    np.testing.assert_allclose(draws.lprior_r2, stats.beta(2, 3).logpdf(draws.R2D2_R2))


def test_sensitivity_finds_the_prior_in_conflict(sim):
    priors = prior("normal(5, 0.2)", coef="x", tag="firm") + prior("normal(0, 100)", coef="z", tag="vague")
    fit = quick_fit("y ~ x + z", sim, prior=priors)
    assert fit.prior_sensitivity("b_x", prior_selection="firm")["prior"].item() > 0.2
    assert fit.prior_sensitivity("b_x", prior_selection=["vague"])["prior"].item() < 0.01
    with pytest.raises(ArgumentError, match=r"has the tag 'form'.*firm"):
        fit.prior_sensitivity(prior_selection="form")
    with pytest.raises(PriorError, match="letters, digits"):
        prior("normal(0, 1)", tag="a b")
