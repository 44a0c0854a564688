"""Median survival, against closed forms and Kaplan and Meier's."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import stanreg
from tests.support import quick_fit, real_data

DATA = pd.DataFrame({"t": np.linspace(0.5, 20, 40), "x": [0, 1] * 20, "lost": [0, 0, 0, 1] * 10})
SLOPES = np.array([0.2, 0.5, 0.9, 2.5])
ROWS = {"x": [0, 1]}


@pytest.fixture(scope="module")
def weibull():
    model = stanreg.Model("t | cens(lost) ~ x", DATA, "weibull")
    return model.from_draws({"b_Intercept": [1.5] * 4, "b_x": SLOPES, "shape": [1.4] * 4})


def law(x, slope):
    return stats.weibull_min(1.4, scale=np.exp(1.5 + x * slope) / special.gamma(1 + 1 / 1.4))


def test_a_median_past_follow_up_is_open_unless_a_later_end_is_given(weibull):
    exact = law(np.array([0, 1]), SLOPES[:, None]).median()
    medians = weibull.survival_curves(ROWS, type="median", summary=False)
    np.testing.assert_allclose(medians, np.where(exact > 20, np.inf, exact))
    np.testing.assert_allclose(weibull.survival_curves(ROWS, 100, "median", summary=False), exact)
    table = weibull.survival_curves(ROWS, type="median")
    assert np.isinf(table["conf_high"]).tolist() == [False, True]
    assert table.plot().axes


def test_by_gives_the_median_of_the_averaged_curve(weibull):
    exact = [
        optimize.brentq(lambda t, b=b: law(np.array([0, 1]), b).sf(t).mean() - 0.5, 0, 20) for b in SLOPES
    ]
    medians = weibull.survival_curves(type="median", by=True, summary=False)
    np.testing.assert_allclose(medians[:, 0], exact, rtol=2e-3)


def test_contrasts_need_medians_that_are_reached(weibull):
    with pytest.raises(stanreg.StanregError, match="not reached by 20"):
        weibull.survival_curves(ROWS, type="median", hypothesis="reference")
    ratios = weibull.survival_curves(ROWS, 100, "median", hypothesis="ratio ~ reference", summary=False)
    np.testing.assert_allclose(ratios[:, 0], np.exp(SLOPES))


def test_counts_have_whole_medians():
    model = stanreg.Model("round(t) ~ x", DATA, "poisson")
    fit = model.from_draws({"b_Intercept": [1.5] * 3, "b_x": SLOPES[:3]})
    medians = fit.survival_curves({"x": [1]}, type="median", summary=False)
    np.testing.assert_array_equal(medians[:, 0], stats.poisson(np.exp(1.5 + SLOPES[:3])).median())


def test_cox_agrees_with_survfit():
    # survfit(Surv(time, status) ~ 1, lung) has a median of 310, from 285 to 363.
    fit = quick_fit("time | cens(2 - status) ~ 1", real_data("survival", "cancer"), "cox")
    table = fit.survival_curves(type="median", by=True)
    np.testing.assert_allclose(
        table[["estimate", "conf_low", "conf_high"]].iloc[0], [310, 285, 363], rtol=0.07
    )
