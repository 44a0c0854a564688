"""Hypotheses of several inequalities."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stanreg
from tests.support import scattered_fit

RNG = np.random.default_rng(1)
DATA = pd.DataFrame(RNG.normal(size=(12, 3)), columns=["y", "a", "b"]).assign(g=list("uvw") * 4)
A, B = RNG.normal([[0.3], [0.6]], 0.4, (2, 2000))
DRAWS = {"b_Intercept": 0 * A, "b_a": A, "b_b": B, "sigma": 1 + 0 * A}


@pytest.fixture(scope="module")
def fit():
    return stanreg.Model("y ~ a + b", DATA, prior=stanreg.prior("normal(0, 1)")).from_draws(DRAWS)


@pytest.mark.parametrize(
    ("text", "holds", "prior"),
    [
        ("a > 0 & b > a", (A > 0) & (B > A), 1 / 8),
        ("0 < a < b", (A > 0) & (B > A), 1 / 8),
        ("-1 < a < 0", (A > -1) & (A < 0), stats.norm.cdf(1) - 0.5),
        ("(a > 0) & ((b - 0) * 2 > 0)", (A > 0) & (B > 0), 1 / 4),
        ("a < 0 | a > 0 & b < 0", (A < 0) | (B < 0), 3 / 4),
        ("(a < 0 | a > 0) & b < 0", B < 0, 1 / 2),
    ],
)
def test_the_bayes_factor_is_the_ratio_of_odds(fit, text, holds, prior):
    row = fit.hypothesis(text).iloc[0]
    odds = holds.mean() / (1 - holds.mean())
    assert row["Post.Prob"] == holds.mean()
    assert row["Evid.Ratio"] == pytest.approx(odds)
    assert row["Bayes.Factor"] == pytest.approx(odds * (1 - prior) / prior, rel=0.03)


def test_an_interval_has_the_estimate_of_its_middle(fit):
    table = fit.hypothesis(["-1 < a - b < 0", "a > 0 & b > 0", "a > 0"])
    np.testing.assert_allclose(table["Estimate"], [(A - B).mean(), np.nan, A.mean()])


def test_flat_priors_give_no_bayes_factor():
    table = stanreg.Model("y ~ a + b", DATA).from_draws(DRAWS).hypothesis("a > 0 & b > a")
    assert table["Bayes.Factor"].isna().all()


def test_beyond_the_draws_it_is_a_bound(fit):
    with pytest.warns(stanreg.StanregWarning, match="bound"):
        row = fit.hypothesis("-3 < a < -2").iloc[0]
    assert row["BF.Bound"] == "<"
    assert row["Bayes.Factor"] == pytest.approx(3 / 1997 * 0.9786 / 0.0214, rel=0.1)


def test_each_level():
    fit = scattered_fit(stanreg.Model("y ~ (1 | g)", DATA))
    effects = fit.ranef(summary=False)["g"][..., 0]
    table = fit.hypothesis("0 < Intercept < 0.1", scope="ranef", group="g")
    np.testing.assert_allclose(table["Post.Prob"], ((effects > 0) & (effects < 0.1)).mean(axis=0))


@pytest.mark.parametrize(
    "text", ["a = 0 & b > 0", "a > 0 &", "a & b", "0 < a <", "a > 0 & 1 > 0", "(a > 0 & b > 0"]
)
def test_refusals(fit, text):
    with pytest.raises(stanreg.StanregError):
        fit.hypothesis(text)
