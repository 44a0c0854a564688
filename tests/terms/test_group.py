import numpy as np
import pandas as pd
import pytest

from stanreg import ArgumentError, DataError, FormulaError, Model, bf
from tests.support import assert_stan_matches_numpy, quick_fit, read_sim, scattered_fit

LEVELS = sorted(read_sim().g.unique())
KINSHIP = pd.DataFrame(0.5 ** np.abs(np.subtract.outer(*[np.arange(len(LEVELS))] * 2)), LEVELS, LEVELS)


@pytest.mark.parametrize(
    ("formula", "kind"),
    [
        ("y ~ x + (x | g) + (1 | h)", "gaussian"),
        ("count ~ (0 + x | g) + (1 | g:b)", "poisson"),
        ("y ~ (x || g/b)", "gaussian"),
        ("y ~ (x | gr(g, by = site))", "gaussian"),
        ("bin ~ (1 | gr(g, by = site))", "bernoulli"),
        ("y ~ (x | gr(g, cov = A))", "gaussian"),
        ("y ~ (x | mm(h, h2, weights = cbind(w, wt)))", "gaussian"),
        (bf("y ~ (x | p | g)", "sigma ~ (1 | p | g)"), "gaussian"),
        ("mode ~ x + (x | p | g)", "categorical"),
        ("ord ~ (x | g)", "cumulative"),
        ("ord ~ x + (1 | p | g)", "cond_log_1"),
    ],
)
def test_stan_and_numpy_agree(sim, formula, kind):
    assert_stan_matches_numpy(Model(formula, sim, kind, data2={"A": KINSHIP}, reformulate=False))


def test_a_known_covariance_shapes_the_prior(sim):
    from stanreg import prior

    shuffled = KINSHIP.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=1)
    fit = quick_fit("y ~ (1 | gr(g, cov = A))", sim, data2={"A": shuffled}, sample_prior="only", iter=4000,
                    prior=prior("constant(2)", class_="sd"))  # fmt: skip
    np.testing.assert_allclose(np.cov(fit.ranef(summary=False)["g"][:, :, 0].T), 4 * KINSHIP, atol=0.5)


@pytest.fixture
def fit():
    data = {"y": [1.0, 2, 3, 5], "x": [0, 1, 2, 3], "z": [1, 0, 0, 2], "g": [10, 10, 2, 2]}
    draws = {
        "b_Intercept": 1, "b_z": 0.5, "sigma": 3, "sd_g__Intercept": 2, "sd_g__x": 0.5, "cor_g__Intercept__x": -0.6,
        "r_g[2,Intercept]": 0.2, "r_g[10,Intercept]": -0.4, "r_g[2,x]": 0.1, "r_g[10,x]": 0.3,
    }  # fmt: skip
    return Model("y ~ z + (x | g)", data).from_draws(pd.DataFrame(draws, range(4000)))


def test_tables_by_group(fit):
    assert fit.ranef()["g"]["Estimate"].to_dict() == pytest.approx(
        {(2, "Intercept"): 0.2, (2, "x"): 0.1, (10, "Intercept"): -0.4, (10, "x"): 0.3}
    )
    assert fit.coef()["g"].loc[10, "Estimate"].to_dict() == pytest.approx(
        {"Intercept": 0.6, "z": 0.5, "x": 0.3}
    )
    spreads = fit.VarCorr()
    assert spreads["g"].loc["sd", "Estimate"].tolist() == pytest.approx([2, 0.5])
    assert spreads["g"].loc[("cov", "Intercept", "x"), "Estimate"] == pytest.approx(-0.6)
    assert spreads["residual__"]["Estimate"].tolist() == pytest.approx([3])


def test_ordinal_coefficients_lower_the_thresholds(sim):
    fit = scattered_fit(Model("ord ~ (1 | g)", sim, "cumulative"))
    expected = (fit.draws["b_Intercept[2]"] - fit.draws["r_g[g03,Intercept]"]).mean()
    assert fit.coef()["g"].loc[("g03", "Intercept[2]"), "Estimate"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("re_formula", "expected"), [(None, 1.2), ("~0", 1), (pd.NA, 1), ("~(1 | g)", 0.6), ("~(0 + x | g)", 1.6)]
)
def test_re_formula(fit, re_formula, expected):
    assert fit.posterior_epred({"x": [2], "z": [0], "g": [10]}, re_formula=re_formula)[0, 0] == pytest.approx(
        expected
    )


def test_re_formula_names_what_the_model_has(fit):
    assert fit.posterior_epred({"z": [2]}, re_formula="~0")[0, 0] == 2
    with pytest.raises(ArgumentError, match="'h'"):
        fit.fitted(re_formula="~(1 | h)")


@pytest.mark.parametrize("method", ["uncertainty", "gaussian", "old_levels"])
def test_a_new_level_has_one_effect_whatever_the_other_rows(fit, method):
    new = pd.DataFrame({"x": 0, "z": 0, "g": ["p", "q", "p", 2]})
    options = {"allow_new_levels": True, "sample_new_levels": method, "seed": 3}
    values = fit.posterior_epred(new, **options)
    np.testing.assert_array_equal(values[:, 0], values[:, 2])
    np.testing.assert_array_equal(values[:, [1]], fit.posterior_epred(new.iloc[[1]], **options))
    np.testing.assert_allclose(values[:, 3], 1.2)
    distinct = set(values[:, 0].round(9))
    assert len(distinct) == {"uncertainty": 2, "gaussian": 4000, "old_levels": 1}[method]


def test_gaussian_new_levels_have_the_fitted_covariance(fit):
    new = {"x": [0, 1], "z": [0, 0], "g": ["p", "p"]}
    first, second = fit.posterior_epred(new, allow_new_levels=True, sample_new_levels="gaussian", seed=1).T
    np.testing.assert_allclose(np.cov(first, second - first), [[4, -0.6], [-0.6, 0.25]], rtol=0.1)


def test_combined_levels_that_print_alike_stay_apart():
    data = {"y": [1.0, 2, 3, 4], "a": ["u_v", "u"] * 2, "b": ["w", "v_w"] * 2}
    assert len(scattered_fit(Model("y ~ (1 | a:b)", data)).ranef()["a:b"]) == 2


@pytest.mark.parametrize(
    ("formula", "error", "message"),
    [
        ("y ~ (1 | g) + (x | g)", FormulaError, "in two terms"),
        ("y ~ (1 | p | g) + (1 | p | h)", FormulaError, "same grouping factor"),
        ("y ~ (0 | g)", FormulaError, "Nothing varies"),
        ("y ~ x:(1 | g)", FormulaError, "not a group-level term"),
        ("y ~ (1 | gr(g, by = b))", DataError, "one value for each level"),
        ("y ~ (1 | gr(g, cov = B))", DataError, "data2"),
        ("y ~ (1 | gr(h, cov = A))", DataError, "lacks"),
        ("y ~ (1 | gr(g, dist = 'cauchy'))", FormulaError, "dist"),
    ],
)
def test_refusals(sim, formula, error, message):
    with pytest.raises(error, match=message):
        Model(formula, sim, data2={"A": KINSHIP})
