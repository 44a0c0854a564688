"""Posteriors with several modes. STANREG_TEST_SEEDS=20 runs each case for that many seeds."""

import os
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from stanreg import CompileError, Model, StanregWarning, bf, brm, family, prior, stanvar
from stanreg.core.draws import Draws
from stanreg.engine.job import RunInfo
from stanreg.results.health import problems
from tests.support import real_data

SEEDS = range(int(os.environ.get("STANREG_TEST_SEEDS", "1")))
BACKENDS = ["stanli"] + ["cmdstanpy"] * (len(SEEDS) > 1)
every_seed = pytest.mark.parametrize(("backend", "seed"), [(b, s) for b in BACKENDS for s in SEEDS])


def fitted(*arguments, **options):
    """The fit, and what it warned of."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = brm(*arguments, silent=True, **options)
    return fit, " ".join(str(one.message) for one in caught if one.category is StanregWarning)


def chain_means(fit, name):
    return fit.as_draws_df().groupby(".chain")[name].mean().to_numpy()


@every_seed
@pytest.mark.parametrize("options", [{}, {"warmup": 300, "iter": 800}], ids=["short", "stated"])
def test_a_cluster_of_outliers_does_not_capture_a_robust_fit(backend, seed, options):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=100)
    y = x + rng.normal(0, 0.2, 100)
    x[:12], y[:12] = rng.normal(6, 0.2, 12), rng.normal(-3, 0.2, 12)
    fit, warned = fitted("y ~ x", {"x": x, "y": y}, "student", backend=backend, seed=seed, **options)
    np.testing.assert_allclose(chain_means(fit, "b_x"), np.polyfit(x[12:], y[12:], 1)[0], atol=0.05)
    assert "modes" not in warned
    assert "dispersed starts" in str(fit)


@every_seed
@pytest.mark.parametrize("reformulate", [True, False])
def test_opposite_slopes_within_and_between_groups(backend, seed, reformulate):
    data = pd.read_csv(os.path.join(os.path.dirname(__file__), "data", "opposite_slopes.csv"))
    fit, warned = fitted("y ~ x + (1 | g)", data, backend=backend, seed=seed, reformulate=reformulate)
    np.testing.assert_allclose(chain_means(fit, "b_x"), 1.0, atol=0.03)  # By quadrature, and in brms.
    assert "modes" not in warned


@every_seed
@pytest.mark.parametrize("place", ["normal(5, 3)", "normal(0, 100)", "uniform(0, 10)"])
def test_the_higher_of_two_peaks(backend, seed, place):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, 150)
    y = 3 * np.exp(-((x - 8) ** 2) / 0.5) + 1.5 * np.exp(-((x - 4.5) ** 2) / 0.5) + rng.normal(0, 0.2, 150)
    curve = bf("y ~ a * exp(-(x - m)^2 / 0.5)", "a + m ~ 1", nl=True)
    priors = [prior("normal(0, 5)", nlpar="a"), prior(place, nlpar="m")]
    fit, _ = fitted(curve, {"x": x, "y": y}, prior=priors, backend=backend, seed=seed)
    np.testing.assert_allclose(chain_means(fit, "b_m_Intercept"), 8, atol=0.15)


def squared_slope(seed, formula, *further):
    rng = np.random.default_rng(seed)
    x, g = rng.normal(size=80), np.arange(80) % 10
    data = {"x": x, "g": g, "y": 4 * x + rng.normal(size=80) + bool(further) * rng.normal(size=10)[g]}
    return bf(formula, "a ~ 1", *further, nl=True), data


@every_seed
@pytest.mark.parametrize(("centre", "shares"), [(0, ["50%", "50%"]), (1, ["73%", "27%"])])
def test_two_modes_are_named_with_their_shares(backend, seed, centre, shares):
    # Under normal(1, 2) the odds of +2 against -2 are exp(1).
    stated = prior(f"normal({centre}, 2)", nlpar="a")
    fit, warned = fitted(*squared_slope(seed, "y ~ a^2 * x"), prior=stated, backend=backend, seed=seed)
    assert set(np.round(chain_means(fit, "b_a_Intercept"))) == {-2, 2}
    np.testing.assert_allclose(fit.info.mode_shares[:2], [int(s[:2]) / 100 for s in shares], atol=0.03)
    assert warned.count("of the mass at b_a_Intercept = ") == 2
    assert "b_a_Intercept = -" in warned


@every_seed
def test_two_modes_of_a_hierarchical_model(backend, seed):
    priors = [prior("normal(0, 3)", nlpar=name) for name in "ac"]
    model = squared_slope(seed, "y ~ a^2 * x + c", "c ~ (1 | g)")
    fit, warned = fitted(*model, prior=priors, backend=backend, seed=seed)
    assert set(np.round(chain_means(fit, "b_a_Intercept"))) == {-2, 2}
    assert "several modes" in warned


@pytest.mark.parametrize(("gap", "message"), [(0.4, "R-hat is"), (5, "several modes")])
def test_chains_that_overlap_are_not_said_to_stay_in_their_modes(gap, message):
    quantiles = np.random.default_rng(0).permutation(stats.norm.ppf(np.linspace(0.001, 0.999, 500)))
    values = np.array([np.r_[quantiles, quantiles + gap], np.exp(np.r_[quantiles, quantiles])])
    names = ["b_Intercept", "sigma"]
    fit = Model("y ~ 1", {"y": [1.0, 2.0, 4.0]}).from_draws(dict(zip(names, values, strict=True)))
    info = RunInfo(mode_shares=[0.7, 0.3], chain_modes=[0, 1])
    (problem,) = problems(replace(fit._state, draws=Draws(pd.Index(names), values, chains=2), info=info))
    assert message in problem


def test_a_mode_without_a_chain_is_still_reported():
    stated = prior("normal(0, 2)", nlpar="a")
    _, warned = fitted(*squared_slope(0, "y ~ a^2 * x"), prior=stated, backend="stanli", chains=1, seed=1)
    assert "50% in 1 without a chain" in warned


@every_seed
def test_no_chain_is_stranded_at_a_huge_shape(backend, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(21, 33, 173)
    w = 1 + 0.3 * (x - 21) + rng.normal(0, 0.3, 173)
    data = {"x": x, "w": w, "count": rng.poisson(np.exp(0.5 * w - 0.4) * rng.gamma(1, 1, 173))}
    fit, _ = fitted("count ~ s(x, k = 6) + s(w, k = 5)", data, "negbinomial", backend=backend, seed=seed)
    assert (np.abs(np.log(chain_means(fit, "shape"))) < 0.7).all()


def test_a_prior_in_conflict_with_the_data_has_its_own_mode():
    rng = np.random.default_rng(0)
    x = rng.normal(size=50)
    data = {"x": x, "y": 10 * x + rng.normal(0, 0.1, 50)}
    # The data's mode costs 10^2 / (2 * 0.25^2) = 800 in the prior, and gains only 50 * log(100) = 230.
    fit, _ = fitted("y ~ x", data, prior=prior("normal(0, 0.25)"), backend="stanli", seed=1)
    assert (chain_means(fit, "b_x") < 1).all()
    assert fit.info.starts_tried >= 20


@pytest.mark.parametrize("kind", ["gaussian", "bernoulli", "categorical", "cumulative", "poisson"])
def test_a_plain_regression_is_not_searched(kind):
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=60), "y": rng.integers(2 if kind == "bernoulli" else 3, size=60)}
    fit, _ = fitted("y ~ x", data, kind, prior=prior("normal(0, 5)"), backend="stanli", seed=1, iter=200)
    assert fit.info.starts_tried == 0
    assert "no search" in str(fit)


def test_a_log_concave_posterior_needs_no_fit_to_prove_its_one_mode():
    priors = [prior("normal(0, 1)"), prior("normal(0, 1)", "Intercept")]
    data = {"x": [-1.0, -0.5, 0.5, 1.0], "y": [0, 0, 1, 1]}
    fit, _ = fitted("y ~ x", data, "bernoulli", prior=priors, backend="stanli", seed=1, iter=200)
    assert "since the posterior is log-concave" in str(fit)


def test_a_fit_from_init_claims_no_search():
    fit, _ = fitted("y ~ 1", {"y": [1.0, 2, 4]}, "student", backend="stanli", seed=1, iter=200, init=0)
    assert "not searched for" in str(fit)


@every_seed
def test_a_smooth_finds_the_seasons(backend, seed):
    temperatures = real_data("datasets", "nottem").iloc[:120]
    fit, warned = fitted("value ~ s(time, k = 40)", temperatures, backend=backend, seed=seed)
    # The flat line has a sigma of 8.45, and by quadrature 5e-21 of the mass.
    np.testing.assert_allclose(chain_means(fit, "sigma"), 2.39, atol=0.1)
    assert "modes" not in warned


@every_seed
def test_a_smooth_beside_serial_errors_finds_the_seasons(backend, seed):
    temperatures = real_data("datasets", "nottem").iloc[48:]
    fit, _ = fitted("value ~ s(time, k = 38) + ar()", temperatures, backend=backend, seed=seed)
    # Where the errors alone carry the seasons sigma is 5, and by quadrature that holds 3% of the mass.
    assert fit.as_draws_df()["sigma"].median() == pytest.approx(3.06, abs=0.15)


@every_seed
@pytest.mark.parametrize("kind", ["gaussian", "lognormal", "gamma"])
def test_a_steep_slope_within_groups_outweighs_the_one_between_them(backend, seed, kind):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(30), 5)
    between = rng.normal(0, 1, 30)[g]
    within = rng.normal(0, 0.1, 150)
    y = between - 6 * within + rng.normal(0, 0.1, 150)
    data = pd.DataFrame({"g": g, "x": between + within, "y": y})
    centred = data - data.groupby("g").transform("mean")
    data["y"] = y if kind == "gaussian" else np.exp(y)
    link = None if kind != "gamma" else "log"
    fit, _ = fitted("y ~ x + (1 | g)", data, family(kind, link), backend=backend, seed=seed)
    np.testing.assert_allclose(chain_means(fit, "b_x"), np.polyfit(centred.x, centred.y, 1)[0], atol=0.1)


def grid_median(log_density, grid):
    """The median of a density on a grid of logs."""
    mass = special.softmax(log_density + np.log(grid))
    return grid[np.searchsorted(mass.cumsum(), 0.5)]


def exact_sigma(y, X, prior_sds, known_errors=0.0):
    """The posterior median of sigma under exponential(1), with the coefficients integrated in closed form."""
    grid = np.geomspace(1e-4, 100, 600)
    fixed = X * np.square(prior_sds) @ X.T + np.diag(np.broadcast_to(known_errors, len(y)) ** 2)
    variances, axes = np.linalg.eigh(fixed)
    likelihood = stats.norm.logpdf(axes.T @ y, 0, np.sqrt(variances.clip(0) + grid[:, None] ** 2)).sum(axis=1)
    return grid_median(likelihood - grid, grid)


NOISE_AND_LEVEL = [prior("exponential(1)", "sigma"), prior("normal(0, 10)", "Intercept")]


@every_seed
def test_precise_studies_that_agree_outweigh_vague_ones_that_do_not(backend, seed):
    se = np.r_[np.full(12, 0.01), np.ones(6)]
    y = 0.3 + np.r_[0.01 * np.sin(np.arange(12)), 3.0, -3, 3.5, -2.5, 2, -3]
    formula = "y | se(se, sigma = TRUE) ~ 1"
    fit, _ = fitted(formula, {"y": y, "se": se}, prior=NOISE_AND_LEVEL, backend=backend, seed=seed)
    expected = exact_sigma(y, np.ones((18, 1)), [10], se)
    assert expected < 0.01
    assert fit.as_draws_df().sigma.median() == pytest.approx(expected, rel=0.15)


@every_seed
@pytest.mark.parametrize("case", ["collinear", "steep"])
def test_data_that_overrule_a_standard_normal_prior(backend, seed, case):
    rng = np.random.default_rng(seed)
    x, gap, noise = rng.normal(size=(3, 100))
    data = pd.DataFrame({"x": x, "z": x + 0.14 * gap, "y": gap + 0.017 * noise})
    if case == "steep":
        data = pd.DataFrame({"x": x, "y": 19 * x + 0.3 * noise})
    data -= data.mean()
    X = np.column_stack([np.ones(100), data.drop(columns="y")])
    priors = [prior("normal(0, 1)"), *NOISE_AND_LEVEL]
    fit, _ = fitted("y ~ .", data, prior=priors, backend=backend, seed=seed)
    expected = exact_sigma(data.y.to_numpy(), X, [10] + [1] * (X.shape[1] - 1))
    assert expected < 0.5
    assert fit.as_draws_df().sigma.median() == pytest.approx(expected, rel=0.05)
    assert "no search" not in str(fit)


@every_seed
def test_a_climb_far_out_on_a_sine_ends(backend, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, 50)
    data = {"x": x, "y": rng.normal(np.sin(5.3 * x), 0.3)}
    priors = [prior("normal(0, 2)", nlpar="a"), prior("lognormal(0, 1)", nlpar="m", lb=0)]
    fit, _ = fitted(
        bf("y ~ a * sin(m * x)", "a + m ~ 1", nl=True), data, prior=priors, backend=backend, seed=seed
    )
    np.testing.assert_allclose(chain_means(fit, "b_m_Intercept"), 5.3, atol=0.05)


@pytest.mark.parametrize("kernel", ["exp_quad", "matern32"])
def test_stanli_refuses_code_that_it_misreads(kernel):
    def attempt(scale):
        code = f"target += 0 * sum(gp_{kernel}_cov({{[0, 1]', [1, 3]'}}, sigma, {scale}));"
        return fitted(
            "y ~ 1", {"y": [1.0, 2, 4]}, stanvars=stanvar(scode=code, block="model"), backend="stanli"
        )

    with pytest.raises(CompileError, match="several length scales"):
        attempt("{1.0, 2.0}")
    assert attempt("2.0")[0].ndraws() == 4000
