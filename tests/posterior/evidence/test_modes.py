"""The marginal likelihood of posteriors with several modes, against quadrature."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from stanreg import ArgumentError, Model, StanregWarning, bayes_factor, bf, brm_multiple, post_prob, prior
from tests.support import quick_fit

FIXED = prior("constant(1)", class_="sigma")
GRID = np.arange(-8, 8, 0.002)


def log_integral(log_density):
    return special.logsumexp(log_density) + np.log(GRID[1] - GRID[0])


class SquaredSlope:
    """y ~ a^2 * x under a ~ normal(centre, 2), which has modes at the two roots of the slope."""

    def __init__(self, centre=1, slope=4):
        rng = np.random.default_rng(0)
        x = rng.normal(size=40)
        y = rng.normal(slope * x)
        self.arguments = bf("y ~ a^2 * x", "a ~ 1", nl=True), {"x": x, "y": y}
        self.priors = prior(f"normal({centre}, 2)", nlpar="a") + FIXED
        likelihood = stats.norm.logpdf(y, np.outer(GRID**2, x)).sum(axis=1)
        self.log_density = likelihood + stats.norm.logpdf(GRID, centre, 2)
        self.exact = log_integral(self.log_density)

    def fit(self, **options):
        return quick_fit(*self.arguments, prior=self.priors, **{"iter": 2000} | options)

    def supplied(self, *regions):
        """Exact draws, with a chain for each region of the grid."""
        rng = np.random.default_rng(1)
        chances = (special.softmax(np.where(inside, self.log_density, -np.inf)) for inside in regions)
        draws = np.concatenate([rng.choice(GRID, 1000, p=chance) for chance in chances])
        table = {"b_a_Intercept": draws, "sigma": 1.0, ".chain": np.repeat(np.arange(len(regions)), 1000)}
        return Model(*self.arguments, prior=self.priors).from_draws(table)


@pytest.mark.parametrize(("centre", "chains"), [(0, 2), (1, 4), (3, 4)])
def test_modes_that_hold_their_chains_are_added(centre, chains):
    case = SquaredSlope(centre)
    bridge = case.fit(chains=chains).bridge_sampler()
    assert bridge.logml == pytest.approx(case.exact, abs=0.015)
    assert bridge.error < 0.015


def test_modes_between_which_the_chains_move_count_once():
    case = SquaredSlope(centre=0, slope=0.45)
    fit = case.fit(chains=4)
    positive = (fit.as_draws_df()["b_a_Intercept"] > 0).to_numpy().reshape(4, -1).mean(axis=1)
    assert (np.abs(positive - 0.5) < 0.3).all()
    assert fit.bridge_sampler().logml == pytest.approx(case.exact, abs=0.06)


@pytest.mark.parametrize("starts", [[-2, -2], [2, 2], [-2, 2]])
def test_a_fit_from_init_counts_the_modes_that_it_did_not_start_in(starts):
    case = SquaredSlope()
    fit = case.fit(init=[{"b_nl1": [start]} for start in starts])
    assert np.round(fit.as_draws_df().groupby(".chain")["b_a_Intercept"].mean()).tolist() == starts
    assert fit.bridge_sampler().logml == pytest.approx(case.exact, abs=0.015)


def test_bayes_factors_count_every_mode_or_refuse():
    first, second = SquaredSlope(0), SquaredSlope(3)
    other = second.fit(init={"b_nl1": [-2]})
    assert bayes_factor(first.fit(), other, log=True) == pytest.approx(first.exact - second.exact, abs=0.03)
    shares = post_prob(first.fit(chains=1), other)
    np.testing.assert_allclose(shares, special.softmax([first.exact, second.exact]), atol=0.01)
    # Only the refit's search shows how many chains are needed.
    with pytest.raises(ArgumentError, match=r"50%.*no chain ran.*update\(chains=2\)"):
        first.fit(chains=1, init={"b_nl1": [2]}).bridge_sampler()


def test_chains_that_disagree_without_known_modes_are_refused():
    case = SquaredSlope()
    with pytest.raises(ArgumentError, match=r"2 separate places \(chains 1, 3; 2\).*init="):
        case.supplied(GRID > 0, GRID < 0, GRID > 0).bridge_sampler()
    # The middle chain visits both modes, so the chains overlap, but their draws do not weigh the modes.
    with pytest.raises(ArgumentError, match="b_a_Intercept has an R-hat"):
        case.supplied(GRID > 0, GRID < 8, GRID < 0).bridge_sampler()


def test_a_mirror_image_without_draws_is_refused_only_if_it_matters():
    with pytest.raises(ArgumentError, match=r"'a' has the opposite sign.*lb=0"):
        SquaredSlope().supplied(GRID > 0, GRID > 0).bridge_sampler()
    lopsided = SquaredSlope(centre=7)
    assert lopsided.supplied(GRID > 0).bridge_sampler().logml == pytest.approx(lopsided.exact, abs=0.01)


def test_four_modes_of_two_signs():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(2, 30))
    y = rng.normal(np.array([4, 2]) @ x)
    priors = prior("normal(0.5, 2)", nlpar="a") + prior("normal(-1, 2)", nlpar="c") + FIXED
    curve = bf("y ~ a^2 * x + c^2 * z", "a + c ~ 1", nl=True)
    fit = quick_fit(curve, {"x": x[0], "z": x[1], "y": y}, prior=priors, chains=4, iter=2000)
    axis = np.arange(-3, 3, 0.02)
    mean = np.square(axis)[:, None, None] * x[0] + np.square(axis)[:, None] * x[1]
    grid = stats.norm.logpdf(y, mean).sum(axis=2)
    grid += stats.norm.logpdf(axis, 0.5, 2)[:, None] + stats.norm.logpdf(axis, -1, 2)
    assert fit.bridge_sampler().logml == pytest.approx(special.logsumexp(grid) + 2 * np.log(0.02), abs=0.02)


def test_a_multilevel_model_whose_sd_or_whose_intercept_explains_the_mean():
    rng = np.random.default_rng(3)
    g = np.repeat(np.arange(8), 10)
    y = rng.normal(8 + 0.4 * rng.normal(size=8)[g])
    priors = prior("normal(0, 1.23)", class_="Intercept") + prior("normal(0, 5)", class_="sd") + FIXED
    sds = np.arange(0.01, 25, 0.02)
    # Given sd, the groups' means are normal, and independent of the deviations from them.
    means = y.reshape(8, 10).mean(axis=1)
    grid = [stats.multivariate_normal(cov=1.23**2 + (sd**2 + 0.1) * np.eye(8)).logpdf(means) for sd in sds]
    grid += stats.halfnorm.logpdf(sds, scale=5) + np.log(0.02)
    within = -(72 * np.log(2 * np.pi) + 8 * np.log(10) + np.square(y - means[g]).sum()) / 2
    assert 0.1 < special.softmax(grid)[sds < 2].sum() < 0.9
    fit = quick_fit("y ~ (1 | g)", pd.DataFrame({"y": y, "g": g}), prior=priors, chains=4, iter=2000)
    assert fit.bridge_sampler().logml == pytest.approx(special.logsumexp(grid) + within, abs=0.06)


def test_a_pooled_fit_tells_of_the_data_set_that_has_several_modes():
    case = SquaredSlope(centre=0)
    formula, data = case.arguments
    tables = [pd.DataFrame(data).assign(y=-3 * data["x"]), pd.DataFrame(data)]
    with pytest.warns(StanregWarning, match=r"Data set 2: .*50% of the mass at b_a_Intercept = -?[12]"):
        brm_multiple(formula, tables, prior=case.priors, chains=2, backend="stanli", seed=1, silent=True)
