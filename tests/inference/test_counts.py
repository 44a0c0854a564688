"""A table of counts gives the answers of the rows that it stands for."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stanreg
from stanreg import Model, bf, loo_compare, model_weights
from stanreg.posterior.criteria.folds import make_folds

TABLE = pd.DataFrame({"y": [0, 1, 0, 1, 1], "x": [0, 0, 1, 1, 2], "n": [30, 12, 21, 20, 0]})
ROWS = TABLE.loc[TABLE.index.repeat(TABLE.n)].reset_index(drop=True)
FLAT = stanreg.prior("", class_="Intercept")
QUICK = {"backend": "stanli", "chains": 2, "iter": 3000, "silent": True, "seed": 1}


def rivals(left, data):
    rng = np.random.default_rng(1)
    low, high, both = (special.logit(rng.beta(*ab, 2500)) for ab in ((12, 30), (20, 21), (32, 51)))
    return [
        Model(f"{left} ~ x", data, "bernoulli").from_draws({"b_Intercept": low, "b_x": high - low}),
        Model(f"{left} ~ 1", data, "bernoulli").from_draws({"b_Intercept": both}),
    ]


@pytest.fixture(scope="module")
def fits():
    return rivals("y | weights(n)", TABLE), rivals("y", ROWS)


@pytest.mark.parametrize("name", ["loo", "waic"])
def test_criteria_and_their_errors(fits, name):
    table, rows = (loo_compare(pair, criterion=name) for pair in fits)
    pd.testing.assert_frame_equal(table, rows, rtol=1e-6)


def test_loo_is_the_beta_binomial_closed_form(fits):
    loo = fits[0][1].loo()
    assert loo.elpd.sum() == pytest.approx(32 * np.log(31 / 82) + 51 * np.log(50 / 82), abs=0.1)
    errors = [np.linalg.norm(pair[1].loo().pointwise["mcse_elpd_loo"]) for pair in fits]
    assert errors[0] == pytest.approx(errors[1])
    assert "5 rows stand for 83" in repr(loo)
    assert loo.pareto_k_table()["Count"].sum() == 83


@pytest.mark.parametrize(("weights", "error"), [("stacking", 1e-4), ("pseudobma", 0.03), ("loo", 1e-6)])
def test_model_weights(fits, weights, error):
    np.testing.assert_allclose(*(model_weights(pair, weights=weights) for pair in fits), atol=error)


def test_bayes_r2(fits):
    pd.testing.assert_frame_equal(*(pair[0].bayes_R2() for pair in fits))


@pytest.mark.filterwarnings("ignore:p_waic")
def test_log_lik_and_fractional_weights_count_rows(fits):
    single = fits[1][0].log_lik()[:, 0]
    np.testing.assert_allclose(fits[0][0].log_lik()[:, 0], 30 * single)
    waic = rivals("y | weights(n / 4)", TABLE)[0].waic()
    assert waic.pointwise["p_waic"][0] == pytest.approx(np.var(7.5 * single, ddof=1))


def test_a_choice_counts_whole_situations():
    table = pd.DataFrame({"s": [1, 1, 2, 2], "y": [1, 0, 0, 1], "x": [1, 0, 1, 0], "n": [30, 30, 10, 10]})
    model = Model("y | weights(n) ~ x", table, stanreg.choice(situation="s"))
    fit = model.from_draws({"b_x": special.logit(np.random.default_rng(1).beta(30, 10, 4000))})
    np.testing.assert_allclose(fit.loo().elpd, [30 * np.log(29 / 39), 10 * np.log(9 / 39)], atol=0.15)


def mean_fit(counts):
    data = pd.DataFrame({"y": [-1.0, 0.5, 2], "n": counts, "g": list("aab")})
    draws = np.random.default_rng(2).normal(np.average(data.y, weights=counts), sum(counts) ** -0.5, 4000)
    return Model(bf("y | weights(n) ~ 1", sigma=1), data, prior=FLAT).from_draws({"b_Intercept": draws})


def exact(fit, removed):
    y, left = fit.data.y.to_numpy(), fit.data.n.to_numpy() - removed
    return stats.norm.logpdf(y, np.average(y, weights=left), np.sqrt(1 + 1 / left.sum()))


def test_kfold_divides_each_count_among_the_folds():
    fit = mean_fit([12, 8, 4])
    kfold = fit.kfold(2, **QUICK)
    assert (list(kfold.folds.sum(axis=0)), list(kfold.folds.sum(axis=1))) == ([12, 12], [12, 8, 4])
    np.testing.assert_allclose(kfold.elpd, sum(one * exact(fit, one) for one in kfold.folds.T), rtol=0.03)
    assert "2-fold" in repr(kfold)


def test_a_refit_leaves_out_one_observation_of_a_row():
    fit = mean_fit([5, 3, 2])
    expected = [n * exact(fit, one)[k] for k, (n, one) in enumerate(zip(fit.data.n, np.eye(3), strict=True))]
    np.testing.assert_allclose(fit.reloo(-np.inf, **QUICK).elpd, expected, rtol=0.03)


@pytest.mark.parametrize("scale", [1, 10**12])
def test_folds_are_stratified_without_expanding_the_table(scale):
    fit = mean_fit([12 * scale, 8 * scale, 4 * scale])
    places = make_folds(fit._state.prediction(), 4, "stratified", "g", np.random.default_rng(0))[1]
    by_level = places.drop(columns="count").groupby(list("aab")).sum()
    np.testing.assert_allclose(by_level / scale, [[5] * 4, [1] * 4], rtol=1e-4)


@pytest.mark.parametrize("counts", [[1, 2, 30, 4, 0], [3, 1, 2, 1, 1]])
def test_default_priors_and_centring(counts, tmp_path):
    table = pd.DataFrame(
        {"y": [1.0, 20, 50, 90, 900], "x": [0, 1, 4, 2, 7], "o": [1, 0, 3, 2, 9], "n": counts}
    )
    rows = table.loc[table.index.repeat(counts)]
    short, long = Model("y | weights(n) ~ x + offset(o)", table), Model("y ~ x + offset(o)", rows)
    pd.testing.assert_frame_equal(short.default_prior(), long.default_prior())
    assert short.standata()["means_X"] == pytest.approx([rows.x.mean()])
    fit = short.from_draws({"b_Intercept": [0, 1], "b_x": 1, "sigma": 1})
    back = stanreg.load(fit.save(tmp_path / "table"))
    pd.testing.assert_frame_equal(back.prior_summary(), fit.prior_summary())
