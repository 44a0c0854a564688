"""A table of counts has the effects of the rows that it stands for."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from stanreg import DataError, Model, StanregWarning, bf, mvbf
from tests.support import scattered_fit

ESTIMATES = ["estimate", "conf_low", "conf_high"]
RNG = np.random.default_rng(2)
TABLE = pd.DataFrame({"x": RNG.normal(size=12), "f": list("ab") * 6, "n": RNG.integers(2, 40, 12)})
TABLE = TABLE.assign(hit=RNG.binomial(TABLE.n, 0.4), y=list("uvw") * 4, freq=[0, *RNG.integers(1, 9, 11)])
TABLE = TABLE.assign(miss=TABLE.n - TABLE.hit)
DRAWS = pd.DataFrame(RNG.normal([-1, 0.8, 0.5], 0.2, (20, 3)), columns=["b_Intercept", "b_x", "b_fb"])
QUESTIONS = {
    "mean": lambda fit: fit.avg_predictions(),
    "by": lambda fit: fit.avg_predictions(by="f"),
    "quartiles": lambda fit: fit.avg_predictions(variables="x"),
    "slopes": lambda fit: fit.avg_slopes(),
    "odds": lambda fit: fit.avg_comparisons(variables={"x": "sd", "f": None}, comparison="lnor"),
    "iqr": lambda fit: fit.avg_comparisons(variables={"x": "iqr"}),
    "conditional": lambda fit: fit.conditional_effects(["f", "x"]).data[["estimate__", "lower__"]],
}


def expanded(counts):
    return TABLE.loc[TABLE.index.repeat(counts)].reset_index(drop=True)


def assert_same(table, rows, question):
    ours, theirs = (QUESTIONS[question](fit).select_dtypes("number") for fit in (table, rows))
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)


@pytest.mark.parametrize("question", QUESTIONS)
def test_weights_count_rows(question):
    rows = scattered_fit(Model("y ~ x + f", expanded(TABLE.freq), "categorical"))
    table = Model("y | weights(freq) ~ x + f", TABLE, "categorical").from_draws(rows.as_draws_df())
    assert_same(table, rows, question)


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize(
    ("additions", "counts"),
    [("trials(hit + miss)", TABLE.n), ("trials(n) + weights(freq)", TABLE.n * TABLE.freq)],
    ids=["trials", "both"],
)
def test_trials_count_rows(additions, counts, question):
    rows = expanded(counts).assign(hit=lambda d: d.index % 2)
    table = Model(f"hit | {additions} ~ x + f", TABLE, "binomial").from_draws(DRAWS)
    assert_same(table, Model("hit ~ x + f", rows, "bernoulli").from_draws(DRAWS), question)


def test_a_multinomial_gives_shares_of_all_trials():
    fit = scattered_fit(Model("cbind(hit, miss) | trials(n) ~ x", TABLE, "multinomial"), count=1)
    shares = fit.posterior_epred()[0].sum(axis=0) / TABLE.n.sum()
    np.testing.assert_allclose(fit.avg_predictions()["estimate"], shares)
    np.testing.assert_allclose([bar.get_height() for bar in fit.plot_probabilities().axes[0].patches], shares)


def test_new_rows_need_no_trials_and_wts_replaces_them():
    fit = Model("hit | trials(n) ~ x + f", TABLE, "binomial").from_draws(DRAWS.head(1))
    chance = expit(DRAWS.iloc[0] @ np.array([np.ones(12), TABLE.x, TABLE.f == "b"]))
    np.testing.assert_allclose(fit.predictions(TABLE[["x", "f"]])["estimate"], chance)
    np.testing.assert_allclose(fit.avg_predictions(TABLE[["x", "f"]])["estimate"], chance.mean())
    np.testing.assert_allclose(fit.avg_predictions(wts="n")["estimate"], np.average(chance, weights=TABLE.n))
    np.testing.assert_allclose(fit.fitted()["Estimate"], chance * TABLE.n)


def test_fractional_weights_weigh_the_average():
    fit = scattered_fit(Model("hit | weights(n / 7) ~ x", TABLE, "poisson"), count=1)
    np.testing.assert_allclose(
        fit.avg_predictions()["estimate"], np.average(fit.posterior_epred()[0], weights=TABLE.n)
    )


def test_trials_that_are_also_a_predictor_keep_their_value():
    draws = pd.DataFrame({"b_Intercept": [-1.0], "b_n": [0.1]})
    fit = Model("hit | trials(n) ~ n", TABLE, "binomial").from_draws(draws)
    table = fit.conditional_effects("n", int_conditions={"n": [10, 20]})["n"]
    np.testing.assert_allclose(table["estimate__"], expit([0, 1]))


def test_each_response_has_its_own_trials():
    formula = mvbf(bf("hit | trials(n) ~ x", family="binomial"), bf("miss ~ x", family="poisson"))
    fit = scattered_fit(Model(formula, TABLE), count=1)
    totals = fit.posterior_epred()[0].sum(axis=0)
    np.testing.assert_allclose(fit.avg_predictions()["estimate"], totals / [TABLE.n.sum(), len(TABLE)])


def test_truncated_counts_are_shares_of_a_typical_number_of_trials():
    data = pd.DataFrame({"x": [0.0, 1, 2], "hit": [1, 2, 3], "n": 4})
    draws = pd.DataFrame({"b_Intercept": [0.0], "b_x": [0.0]})
    fit = Model("hit | trials(n) + trunc(lb = 1) ~ x", data, "binomial").from_draws(draws)
    np.testing.assert_allclose(fit.conditional_effects().data["estimate__"], 0.5 / (1 - 0.5**4))
    np.testing.assert_allclose(fit.avg_predictions()["estimate"], 0.5 / (1 - 0.5**4))


def test_by_and_wts_may_name_columns_that_the_model_does_not_use():
    data = TABLE.assign(x=TABLE.x.mask(TABLE.index == 3)).set_axis([7] * 12)
    with pytest.warns(StanregWarning, match="missing"):
        fit = Model("hit | trials(n) ~ x", data, "binomial").from_draws(DRAWS[["b_Intercept", "b_x"]])
    expected = [
        np.median(expit(DRAWS[["b_Intercept"]].values + np.outer(DRAWS.b_x, rows.x)) @ rows.freq)
        / rows.freq.sum()
        for _, rows in data.dropna().groupby("f")
    ]
    np.testing.assert_allclose(fit.avg_predictions(by="f", wts="freq")["estimate"], expected)
    assert list(fit.avg_slopes(by="f")["f"]) == ["a", "b"]
    with pytest.raises(DataError, match=r"no column 'fre'.*freq.*newdata"):
        fit.avg_predictions(wts="fre")
    categories = scattered_fit(Model("y ~ x", TABLE, "categorical"))
    assert categories.plot_probabilities(by="f").axes
