"""Quantile and Pearson residuals, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stanreg
from tests.support import quick_fit


def known_fit(formula, data, family, **values):
    """A fit whose draws all hold the same parameters."""
    return stanreg.Model(formula, data, family).from_draws(pd.DataFrame(values, range(40)))


def assert_uniform_between(residuals, lower, upper):
    places = (stats.norm.cdf(residuals) - lower) / (upper - lower)
    assert stats.kstest(places, "uniform").pvalue > 0.01
    assert places.min() > -1e-6 and places.max() < 1 + 1e-6


def test_a_regressions_quantile_residuals_are_its_studentised_residuals():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=30), "y": rng.normal(size=30)}, range(100, 130))
    design = np.column_stack([np.ones(30), data.x])
    inverse = np.linalg.inv(design.T @ design)
    estimate = inverse @ design.T @ data.y
    errors = data.y - design @ estimate
    # Exact draws under the prior 1 / sigma, whose leave-one-out predictions follow t with n - 3 degrees of freedom.
    sigma = np.sqrt(errors @ errors / rng.chisquare(28, 8000))
    b = estimate + sigma[:, None] * rng.multivariate_normal([0, 0], inverse, 8000)
    draws = pd.DataFrame({"b_Intercept": b[:, 0], "b_x": b[:, 1], "sigma": sigma})
    fit = stanreg.Model("y ~ x", data).from_draws(draws)
    spare = 1 - np.diag(design @ inverse @ design.T)
    studentised = errors / np.sqrt(spare * (errors @ errors - errors**2 / spare) / 27)
    residuals = fit.residuals(type="quantile")
    assert residuals.index.equals(data.index)
    np.testing.assert_allclose(residuals, stats.norm.ppf(stats.t.cdf(studentised, 27)), atol=0.03)

    # Nothing is left out of new rows.
    scale = np.sqrt(errors @ errors / 28 * (1 + inverse[0, 0]))
    expected = stats.norm.ppf(stats.t.cdf((2 - estimate[0]) / scale, 28))
    new = fit.residuals({"x": [0, np.nan], "y": [2, 2]}, type="quantile")
    np.testing.assert_allclose(new, [expected, np.nan], atol=0.03)


def test_a_truncated_count_lies_at_random_within_its_step():
    y = np.random.default_rng(1).poisson(2, 500)
    y = y[y > 0]
    fit = known_fit("y | trunc(lb = 1) ~ 1", {"y": y}, "poisson", b_Intercept=np.log(2))
    lower, upper = (stats.poisson.cdf([y - 1, y], 2) - np.exp(-2)) / (1 - np.exp(-2))
    assert_uniform_between(fit.residuals(type="quantile", seed=1), lower, upper)
    assert fit.residuals(type="quantile", seed=1).equals(fit.residuals(type="quantile", seed=1))


def test_a_censored_time_lies_at_random_beyond_its_limit():
    times = np.random.default_rng(1).exponential(size=400)
    lost = times > 0.8
    data = {"y": np.minimum(times, 0.8), "lost": lost}
    residuals = known_fit("y | cens(lost) ~ 1", data, "exponential", b_Intercept=0).residuals(
        type="quantile", seed=1
    )
    np.testing.assert_allclose(residuals[~lost], stats.norm.ppf(stats.expon.cdf(times[~lost])), atol=1e-8)
    assert_uniform_between(residuals[lost], stats.expon.cdf(0.8), 1)


def test_a_rating_lies_at_random_between_its_thresholds():
    y = np.random.default_rng(1).integers(1, 4, 300)
    fit = known_fit("y ~ 1", {"y": y}, "cumulative", **{"b_Intercept[1]": -1, "b_Intercept[2]": 0.5})
    steps = special.expit([-np.inf, -1, 0.5, np.inf])
    assert_uniform_between(fit.residuals(type="quantile", seed=1), steps[y - 1], steps[y])


def test_each_nominal_category_has_the_residuals_of_its_indicator():
    y = np.random.default_rng(1).choice(list("abc"), 300)
    fit = known_fit("y ~ 1", {"y": y}, "categorical", b_mub_Intercept=1, b_muc_Intercept=-1)
    quantile = fit.residuals(type="quantile", seed=1).unstack()
    pearson = fit.residuals(type="pearson", method="posterior_epred")["Estimate"].unstack()
    for label, chance in zip("abc", special.softmax([0, 1, -1]), strict=True):
        occurred = y == label
        assert_uniform_between(
            quantile[label], np.where(occurred, 1 - chance, 0), np.where(occurred, 1, 1 - chance)
        )
        np.testing.assert_allclose(pearson[label], (occurred - chance) / np.sqrt(chance * (1 - chance)))


def test_counts_of_categories_lie_within_their_binomial_steps():
    y = np.random.default_rng(1).multinomial(6, [1 / 3] * 3, 300)
    data = pd.DataFrame(y, columns=list("abc"))
    fit = known_fit(
        "cbind(a, b, c) | trials(6) ~ 1", data, "multinomial", b_mub_Intercept=0, b_muc_Intercept=0
    )
    places = stats.norm.cdf(fit.residuals(type="quantile", seed=1).unstack())
    assert (places > stats.binom.cdf(y - 1, 6, 1 / 3) - 0.08).all()
    assert (places < stats.binom.cdf(y, 6, 1 / 3) + 0.08).all()
    assert stats.kstest(places[:, 0], "uniform").pvalue > 0.01


def test_an_effect_for_each_row_is_left_out_with_its_row():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"y": rng.normal(size=60), "study": range(60)})
    residuals = quick_fit("y | se(0.3) ~ 1 + (1 | study)", data).residuals(type="quantile", seed=1)
    np.testing.assert_allclose(residuals, stats.zscore(data.y), atol=0.35)


def test_pearson_residuals_of_counts():
    y = np.array([0, 2, 9])
    fit = stanreg.Model("y ~ 1", {"y": y}, "poisson").from_draws(
        pd.DataFrame({"b_Intercept": [np.log(4)] * 8000})
    )
    for method in ("posterior_predict", "posterior_epred"):
        residuals = fit.residuals(type="pearson", method=method, seed=1)
        np.testing.assert_allclose(residuals["Estimate"], (y - 4) / 2, rtol=0.05)
    rare = known_fit("y ~ 1", {"y": [0, 1]}, "poisson", b_Intercept=np.log(1e-6))
    estimates = rare.residuals(type="pearson", method="posterior_epred", seed=1)["Estimate"]
    np.testing.assert_allclose(estimates, [-1e-3, 1e3], rtol=1e-5)


def test_an_unknown_type_is_refused():
    with pytest.raises(stanreg.ArgumentError, match="quantile"):
        known_fit("y ~ 1", {"y": [0, 1]}, "poisson", b_Intercept=0).residuals(type="quantil")
