"""`lf` and `nlf`."""

import numpy as np
import pandas as pd
import pytest

import stanreg
from stanreg import FormulaError, Model, bf, default_prior, lf, nlf, prior
from stanreg.inference.revision import revised
from tests.support import assert_stan_matches_numpy, scattered_fit

rng = np.random.default_rng(2)
D = pd.DataFrame(rng.normal(size=(30, 4)), columns=["x", "z", "y", "v"]).assign(f=list("abc") * 10)
NESTED = (
    bf("y ~ eta", nlf("eta ~ a + b * exp(x)"), nl=True)
    + nlf("sigma ~ k * eta - b")
    + lf("a + k ~ 1", "b ~ z")
)


def addresses(formula):
    return {tuple(row) for row in default_prior(formula, D)[["class", "coef", "dpar", "nlpar"]].to_numpy()}


def test_curves_nest_and_share_parameters(tmp_path):
    model = Model(NESTED, D)
    assert_stan_matches_numpy(model)
    scattered_fit(model).save(tmp_path / "fit")
    fit = stanreg.load(tmp_path / "fit")
    d = {name: own.to_numpy()[:, None] for name, own in fit.as_draws_df().items()}
    b = d["b_b_Intercept"] + d["b_b_z"] * D.z.to_numpy()
    eta = d["b_a_Intercept"] + b * np.exp(D.x.to_numpy())
    np.testing.assert_allclose(fit.posterior_epred(), eta)
    np.testing.assert_allclose(fit.posterior_epred(dpar="sigma"), np.exp(d["b_k_Intercept"] * eta - b))
    slope = np.median((b * np.exp(D.x.to_numpy())).mean(axis=1))
    assert fit.avg_slopes(variables="x").estimate.item() == pytest.approx(slope, rel=1e-4)


def test_each_category_or_response_may_have_a_curve():
    assert_stan_matches_numpy(
        Model(bf("f ~ 1") + nlf("mub ~ a * x") + nlf("muc ~ a * x^2") + lf("a ~ z"), D, "categorical",
              prior=prior("normal(0, 1)", nlpar="a"))
    )  # fmt: skip
    both = bf("y ~ x") + bf("v ~ x") + nlf("sigma ~ a * z", resp="v") + lf("a ~ 1", resp="v")
    assert_stan_matches_numpy(model := Model(both, D), generated=())
    assert {"sigma_y", "b_v_a_Intercept"} <= set(scattered_fit(model).variables())


def test_lf_has_the_priors_of_brms():
    coded = addresses(bf("y ~ 0 + f") + lf("sigma ~ 0 + f", cmc=False))
    assert {(coef, dpar) for _, coef, dpar, _ in coded if coef} == {
        ("fa", ""), ("fb", ""), ("fc", ""), ("fb", "sigma"), ("fc", "sigma"),
    }  # fmt: skip
    plain = addresses(bf("y ~ x") + lf("sigma ~ x", center=False))
    assert {("Intercept", "", "", ""), ("b", "Intercept", "sigma", "")} <= plain
    centred = bf("y ~ a * z + k", nl=True) + lf("a ~ x", "k ~ 1", center=True)
    assert {("Intercept", "", "", "a"), ("Intercept", "", "", "k")} <= addresses(centred)
    assert_stan_matches_numpy(Model(centred, D))


def test_update_keeps_curves_and_drops_what_they_no_longer_name():
    state = scattered_fit(Model(NESTED, D))._state
    assert revised(state, bf(". ~ .", "b ~ . + x"), None, None, {})[0].formula.lines()[-1] == "b ~ z + x"
    lines = revised(state, bf(". ~ .", "sigma ~ z"), None, None, {})[0].formula.lines()
    assert lines == ["y ~ eta", "eta ~ a + b * exp(x)", "sigma ~ z", "a ~ 1", "b ~ z"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bf("y ~ a", nlf("a ~ b"), nlf("b ~ a * x"), nl=True), "circle"),
        (lambda: bf("y ~ x") + nlf("a ~ b * x") + lf("b ~ 1"), "'a' is not a parameter"),
        (lambda: bf("y ~ x") + bf("v ~ x") + lf("sigma ~ z"), "resp="),
        (lambda: bf("y ~ x") + lf("sigma ~ z", resp="v"), "not the response"),
        (lambda: bf("y ~ x") + nlf("sigma ~ a + (1 | f)") + lf("a ~ 1"), "group-level"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(FormulaError, match=message):
        Model(make(), D)
