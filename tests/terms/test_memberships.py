"""`mmc()`, interactions in `mm()`, and prior weights."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stanreg
from stanreg import DataError, FormulaError, Model, prior
from tests.support import assert_stan_matches_numpy, quick_fit, scattered_fit

RNG = np.random.default_rng(2)
DATA = pd.DataFrame(
    {
        "g1": np.arange(48) % 6,
        "g2": RNG.integers(0, 7, 48),
        "h": RNG.choice(["a", "b"], 48),
        "x1": RNG.normal(size=48),
        "x2": RNG.normal(size=48),
        "w1": RNG.uniform(1, 2, 48),
        "w2": RNG.uniform(1, 2, 48),
        "y": RNG.normal(size=48),
    }
)
DATA["pw"] = np.array([0.25, 0.5, 1, 2, 4, 9])[DATA.g1]
SLOPES = "y ~ 1 + (1 + mmc(x1, x2) | mm(g1, g2, weights = cbind(w1, w2)))"


def effects(fit, group, levels, coef):
    return fit.as_draws_df()[[f"r_{group}[{level},{coef}]" for level in levels]].to_numpy()


def test_each_member_has_its_own_covariate(tmp_path):
    scattered_fit(Model(SLOPES, DATA)).save(tmp_path / "fit")
    fit = stanreg.load(tmp_path / "fit")
    assert {"sd_mmg1g2__mmcx1x2", "cor_mmg1g2__Intercept__mmcx1x2"} <= set(fit.variables())
    share = (DATA.w1 / (DATA.w1 + DATA.w2)).to_numpy()
    slopes = share * DATA.x1.to_numpy() * effects(fit, "mmg1g2", DATA.g1, "mmcx1x2")
    slopes += (1 - share) * DATA.x2.to_numpy() * effects(fit, "mmg1g2", DATA.g2, "mmcx1x2")
    intercepts = fit.posterior_epred(re_formula="~(1 | mm(g1, g2))")
    np.testing.assert_allclose(fit.posterior_epred() - intercepts, slopes, atol=1e-12)


def test_members_may_be_combinations():
    fit = scattered_fit(Model("y ~ 0 + (1 | g1:h) + (1 | mm(g1:h, g2:h))", DATA))
    first, second = (DATA[g].astype(str) + "_" + DATA.h for g in ("g1", "g2"))
    members = [effects(fit, "mmg1:hg2:h", levels, "Intercept") for levels in (first, second)]
    expected = effects(fit, "g1:h", first, "Intercept") + sum(members) / 2
    np.testing.assert_allclose(fit.posterior_epred(), expected, atol=1e-12)


@pytest.mark.parametrize(
    "formula",
    [
        SLOPES,
        "y ~ (0 + mmc(x1, x2) + mmc(w1, w2) + h || mm(g1:h, g2:h))",
        "y ~ (x1 | gr(g1, pw = pw))",
    ],
)
def test_stan_matches_numpy(formula):
    assert_stan_matches_numpy(Model(formula, DATA))


def exact_moments(design, variances):
    """The posterior means and standard deviations of effects with known variances, under unit noise."""
    covariance = np.linalg.inv(design.T @ design + np.diag(1 / variances))
    return covariance @ design.T @ DATA.y, np.sqrt(covariance.diagonal())


def test_the_posterior_of_members_slopes_is_exact():
    formula = stanreg.bf("y ~ 0 + (0 + mmc(x1, x2) | mm(g1, g2))", sigma=1)
    fit = quick_fit(formula, DATA, prior=prior("normal(0.8, 0.001)", "sd"), iter=2000)
    design = (np.eye(7)[DATA.g1] * DATA[["x1"]].to_numpy() + np.eye(7)[DATA.g2] * DATA[["x2"]].to_numpy()) / 2
    means, sds = exact_moments(design, np.full(7, 0.64))
    draws = effects(fit, "mmg1g2", range(7), "mmcx1x2")
    np.testing.assert_allclose(draws.mean(axis=0), means, atol=0.06)
    np.testing.assert_allclose(draws.std(axis=0), sds, rtol=0.1)


def test_a_prior_weight_divides_a_levels_variance():
    formula = stanreg.bf("y ~ 0 + (1 | gr(g1, pw = pw))", sigma=1)
    fit = quick_fit(formula, DATA, prior=prior("normal(0.5, 0.001)", "sd"), iter=2000)
    design = np.eye(6)[DATA.g1]
    variances = 0.25 / DATA.pw.to_numpy()[:6]
    means, sds = exact_moments(design, variances)
    draws = effects(fit, "g1", range(6), "Intercept")
    np.testing.assert_allclose(draws.mean(axis=0), means, atol=0.04)
    np.testing.assert_allclose(draws.std(axis=0), sds, rtol=0.1)
    exact = stats.multivariate_normal(cov=np.eye(48) + design * variances @ design.T).logpdf(DATA.y)
    assert fit.bridge_sampler(seed=1).logml == pytest.approx(exact, abs=0.05)
    new = fit.posterior_epred({"g1": [99]}, allow_new_levels=True, seed=1)
    assert new.std() == pytest.approx(0.5, rel=0.1)


@pytest.mark.parametrize(
    ("formula", "error", "message"),
    [
        ("y ~ mmc(x1, x2)", FormulaError, "term of its own before the '|'"),
        ("y ~ (mmc(x1, x2):h | mm(g1, g2))", FormulaError, "term of its own"),
        ("y ~ (mmc(x1, x2) | g1)", FormulaError, "needs mm"),
        ("y ~ (mmc(x1, x2, w1) | mm(g1, g2))", FormulaError, "one covariate for each member"),
        ("y ~ (mmc(x1, h) | mm(g1, g2))", DataError, "needs numbers"),
        ("y ~ (1 | mm(g1:h, g2))", FormulaError, "equally many factors"),
        ("y ~ (1 | gr(g1, pw = w1))", DataError, "one value for each level"),
        ("y ~ (1 | gr(g1, pw = g1))", DataError, "positive"),
    ],
)
def test_refusals(formula, error, message):
    with pytest.raises(error, match=message):
        Model(formula, DATA)
