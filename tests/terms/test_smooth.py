import numpy as np
import pandas as pd
import pytest

from stanreg import Model, StanregError, StanregWarning, bf, load, prior
from stanreg.design.eigen import canonical_vectors
from stanreg.terms.smooth import Smooth
from tests.support import quick_fit, scattered_fit

RNG = np.random.default_rng(1)
X = RNG.uniform(0, 2 * np.pi, 150)
DATA = pd.DataFrame({"x": X, "y": np.sin(X) + RNG.normal(0, 0.2, 150)})


@pytest.mark.parametrize("priors", [None, prior("normal(0, 100)")])
def test_the_posterior_is_ridge_regression(priors):
    fixed = [prior("constant(0.5)", "sds"), prior("constant(0.2)", "sigma"), prior("", "Intercept"), priors]
    fit = quick_fit("y ~ s(x, k = 6)", DATA, prior=fixed, iter=2000)
    (term,) = fit.model.terms_of(Smooth)
    columns = np.column_stack([np.ones(len(X)), term.matrix(fit.model.rows)])
    covariance = np.linalg.inv(columns.T @ columns / 0.04 + np.diag([0, 0, 4, 4, 4, 4]))
    draws = fit.as_draws_df()[["b_Intercept", "bs_sx_1", *(f"s_sx_1[{k}]" for k in range(1, 5))]]
    sd = np.sqrt(np.diag(covariance))
    np.testing.assert_allclose((draws.mean() - covariance @ columns.T @ DATA.y / 0.04) / sd, 0, atol=0.2)
    np.testing.assert_allclose(draws.std(), sd, rtol=0.12)


def test_conditional_smooths_show_the_centred_curve():
    result = quick_fit("y ~ s(x)", DATA).conditional_smooths()
    table = result["mu: s(x)"]
    np.testing.assert_allclose(table["estimate__"], np.sin(table["x"]) - np.sin(X).mean(), atol=0.2)
    assert result.plot().axes[0].get_xlabel() == "x"


def test_conditional_smooths_of_several_covariates(sim):
    fit = scattered_fit(Model(bf("y ~ t2(x, z, by = b, k = 3)", "sigma ~ s(w, by = a, k = 4)"), sim))
    result = fit.conditional_smooths(resolution=5)
    assert {name: len(table) for name, table in result.items()} == {
        "mu: t2(x, z, by = b, k = 3)": 50,
        "sigma: s(w, by = a, k = 4)": 15,
    }
    assert len(fit.conditional_smooths("s(w,by=a,k=4)")) == 1
    with pytest.raises(StanregError, match="not a smooth of the model"):
        fit.conditional_smooths("s(x)")


def test_a_cyclic_smooth_repeats():
    fit = scattered_fit(Model("y ~ s(x, bs = 'cc')", DATA))
    draws = fit.posterior_epred({"x": [1.0, 1.0 + np.ptp(X)]})
    np.testing.assert_allclose(draws[:, 0], draws[:, 1])


def test_a_basis_from_some_of_many_points_spans_a_smooth_curve():
    x = np.linspace(0, 1, 5000)
    model = Model("y ~ s(x)", {"x": x, "y": np.sin(6 * x)})
    columns = np.column_stack([np.ones(len(x)), model.terms_of(Smooth)[0].matrix(model.rows)])
    np.testing.assert_allclose(columns @ np.linalg.lstsq(columns, np.sin(6 * x))[0], np.sin(6 * x), atol=0.03)


def test_eigenvectors_do_not_depend_on_the_solver():
    rng, values = np.random.default_rng(2), np.array([3.0, 2, 2, 1])
    vectors = np.linalg.qr(rng.normal(size=(6, 4)))[0]
    other = vectors * [-1, 1, 1, -1]
    other[:, 1:3] = other[:, 1:3] @ np.linalg.qr(rng.normal(size=(2, 2)))[0]
    np.testing.assert_allclose(
        canonical_vectors(values, other), canonical_vectors(values, vectors), atol=1e-12
    )


@pytest.mark.parametrize(
    ("basis", "knots", "message"),
    [
        ("cr", {"x": [0, 1, 2]}, "must be 4 distinct numbers"),
        ("cc", {"x": [0, 1]}, "two ends of the cycle"),
        ("ps", {"x": [0, 1]}, "data between the ends"),
        ("tp", {"x": [0, 1, 1, 2]}, "at least 4 distinct points"),
        ("cr", [0, 1, 2, 3], "knots is a dict"),
        ("cr", {"x": [0, 1, 2, np.nan]}, "knots is a dict"),
    ],
)
def test_knots_that_do_not_suit_the_basis_are_refused(sim, basis, knots, message):
    with pytest.raises(StanregError, match=message):
        Model(f"y ~ s(x, bs = '{basis}', k = 4)", sim, knots=knots)


def test_knots_set_the_period_and_are_saved(sim, tmp_path):
    model = Model("y ~ s(time, bs = 'cc', k = 5)", sim, knots={"time": [0, 40]})
    scattered_fit(model, count=2).save(tmp_path / "fit.stanreg")
    fit = load(tmp_path / "fit.stanreg")
    np.testing.assert_allclose(fit.posterior_epred({"time": [3]}), fit.posterior_epred({"time": [43]}))
    assert fit.model.knots["time"].tolist() == [0, 40]
    with pytest.warns(StanregWarning, match="'tim', which is no covariate"):
        Model("y ~ s(time)", sim, knots={"tim": [0, 40]})
