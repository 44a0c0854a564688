import numpy as np
import pandas as pd
import pytest
from scipy import stats

from stanreg import FamilyError, FormulaError, Model, bf, mvbf
from tests.support import assert_stan_matches_numpy, scattered_fit

DRAW = {"b_y_Intercept": 10, "b_y2_Intercept": 1, "sigma_y": 4, "sigma_y2": 2, "rescor__y__y2": -0.6, "nu": 7}
SCALE = np.array([[16, -4.8], [-4.8, 4]])


def at(data, family, count=1):
    return Model("mvbind(y, y2) ~ 1", data, family).from_draws(pd.DataFrame([DRAW] * count))


@pytest.mark.parametrize(
    ("family", "joint", "margin"),
    [
        ("gaussian", stats.multivariate_normal([10, 1], SCALE), stats.norm(1, 2)),
        ("student", stats.multivariate_t([10, 1], SCALE, 7), stats.t(7, 1, 2)),
    ],
)
def test_density_and_draws_are_scipys(sim, family, joint, margin):
    np.testing.assert_allclose(at(sim, family).log_lik()[0], joint.logpdf(sim[["y", "y2"]]))
    np.testing.assert_allclose(at(sim, family).log_lik(resp="y2")[0], margin.logpdf(sim.y2))
    draws = at(sim, family, 200).posterior_predict(seed=1).reshape(-1, 2)
    np.testing.assert_allclose(np.cov(draws.T), SCALE * margin.var() / 4, rtol=0.05)
    assert_stan_matches_numpy(at(sim, family).model, generated=("log_lik", "y_rep"))


def test_independent_responses_add_their_densities(sim):
    fit = scattered_fit(Model(mvbf("y ~ x", bf("count ~ z", family="poisson")), sim))
    means = fit.posterior_epred()
    normal = stats.norm.logpdf(sim.y, means[..., 0], fit.draws["sigma_y"][:, None])
    np.testing.assert_allclose(fit.log_lik(), normal + stats.poisson.logpmf(sim["count"], means[..., 1]))


@pytest.mark.parametrize(("rescor", "expected"), [(None, True), (True, True), (False, False)])
def test_residuals_are_correlated_by_default(sim, rescor, expected):
    table = Model(bf("mvbind(y, y2) ~ x", rescor=rescor), sim).default_prior()
    assert ("rescor" in set(table["class"])) == expected


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (mvbf("y ~ x", bf("count ~ x", family="poisson"), rescor=True), "all responses gaussian"),
        (mvbf("y | weights(wt) ~ x", "y2 | weights(se) ~ x"), "theirs differ"),
        (bf("y ~ x", rescor=True), "several responses"),
    ],
)
def test_refusals(sim, formula, message):
    with pytest.raises(FamilyError, match=message):
        Model(formula, sim)


def test_bf_says_that_a_decomposition_is_not_needed():
    with pytest.raises(FormulaError, match="Leave out decomp="):
        bf("y ~ x", decomp="QR")
