"""Calibration curves and binned residuals, and plots on the user's own axes."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import special, stats
from sklearn.calibration import calibration_curve

import stanreg


def fixed(formula, data, family, **values):
    return stanreg.Model(formula, data, family).from_draws(pd.DataFrame(values, index=range(1000)))


@pytest.fixture(scope="module")
def binary():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=200), "g": ["a", "b"] * 100})
    data["y"] = rng.binomial(1, special.expit(data.x))
    return fixed("y ~ x", data, "bernoulli", b_Intercept=0.0, b_x=1.0)


def test_calibration_is_the_default_and_is_scikit_learns_curve(binary):
    y, chances = binary.data.y, special.expit(binary.data.x)
    (axes,) = binary.pp_check(bins=5).axes
    observed, expected = calibration_curve(y, chances, n_bins=5, strategy="quantile")
    np.testing.assert_allclose(axes.lines[0].get_xydata(), np.column_stack([expected, observed]))
    wilson = [stats.binomtest(round(40 * share), 40).proportion_ci(0.9, "wilson") for share in observed]
    np.testing.assert_allclose([bar[:, 1] for bar in axes.collections[0].get_segments()], wilson, atol=0.01)


def test_leaving_out_raises_no_false_alarm_among_like_rows():
    rng, wins = np.random.default_rng(1), {"a": 60, "b": 100, "c": 150}
    data = pd.DataFrame(
        [(g, int(k < won)) for g, won in wins.items() for k in range(200)], columns=["g", "y"]
    )
    draws = {f"b_g{g}": special.logit(rng.beta(won, 200 - won, 1000)) for g, won in wins.items()}
    (axes,) = stanreg.Model("y ~ 0 + g", data, "bernoulli").from_draws(pd.DataFrame(draws)).pp_check().axes
    assert all(low < x < high for (x, low), (_, high) in axes.collections[0].get_segments())


def test_binned_residuals_of_numbers():
    x = np.linspace(-2, 2, 100)
    fit = fixed("y ~ x", {"x": x, "y": x + x**2, "z": -x}, "gaussian", b_Intercept=0.0, b_x=1.0, sigma=2.0)
    (axes,) = fit.pp_check("error_binned", bins=4, seed=1).axes
    means = np.column_stack([x, x**2]).reshape(4, 25, 2).mean(axis=1)
    np.testing.assert_allclose(axes.lines[0].get_xydata(), means)
    np.testing.assert_allclose(
        [bar[1, 1] for bar in axes.collections[1].get_segments()], 1.645 * 2 / 5, rtol=0.03
    )
    along = fit.pp_check("error_binned", bins=4, x="z").axes[0].lines[0].get_xydata()
    np.testing.assert_allclose(along, means[::-1] * [-1, 1])
    with pytest.raises(stanreg.ArgumentError, match="needs an outcome with labels"):
        fit.pp_check("calibration")


def test_many_labels_are_pooled_but_not_along_a_column():
    intercepts = {f"b_mu{k}_Intercept": 0.0 for k in range(1, 10)}
    fit = fixed("y ~ 1", {"y": np.arange(20) % 10, "x": np.arange(20)}, "categorical", **intercepts)
    np.testing.assert_allclose(fit.pp_check().axes[0].lines[0].get_xydata(), [[0.1, 0.1]])
    with pytest.raises(stanreg.ArgumentError, match="would cancel"):
        fit.pp_check("error_binned", x="x")


def test_the_band_allows_for_overdispersed_trials():
    fit = fixed("y | trials(20) ~ 1", {"y": [4, 10, 13] * 10}, "beta_binomial", b_Intercept=0.0, phi=2.0)
    (axes,) = fit.pp_check("error_binned", seed=1).axes
    np.testing.assert_allclose(axes.lines[0].get_xydata(), [[0.5, -0.05]])
    bound = 1.645 * stats.betabinom.std(20, 1, 1) / 20 / np.sqrt(30)
    assert axes.collections[1].get_segments()[0][1, 1] == pytest.approx(bound, rel=0.03)


def test_a_plot_of_one_panel_stays_within_the_users_axes(binary):
    figure = Figure()
    grid = figure.subplots(1, 3)
    assert binary.pp_check(ax=grid[0]) is binary.mcmc_plot(ax=grid[1]) is figure
    binary.mcmc_plot("trace", variable="b_x", ax=grid[2])
    assert all(axes.has_data() for axes in grid) and grid[0].get_legend()
    assert not figure.legends and not figure.texts
    with pytest.raises(stanreg.ArgumentError, match="this plot has 2"):
        binary.pp_check(group="g", ax=grid[0])
