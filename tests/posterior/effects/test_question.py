import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

from stanreg import ArgumentError, Model, StanregWarning
from stanreg.posterior import prediction
from tests.support import read_sim, scattered_fit

ESTIMATES = ["estimate", "conf_low", "conf_high"]
DATA = read_sim()
X, TREATED = DATA[["x"]].to_numpy(), (DATA[["b"]] == "trt").to_numpy()
A, B, C = np.random.default_rng(1).normal([[-0.5], [1], [0.7]], 0.3, (3, 50))


@pytest.fixture(autouse=True)
def several_chunks(monkeypatch):
    monkeypatch.setattr(prediction, "CHUNK_CELLS", 3000)


@pytest.fixture(scope="module")
def logit():
    draws = pd.DataFrame({"b_Intercept": A, "b_x": B, "b_btrt": C})
    return Model("bin ~ x + b", DATA, "bernoulli").from_draws(draws)


def chance(x=X, treated=TREATED):
    return expit(A + B * x + C * treated)


def assert_summarises(table, draws, rtol=1e-9, probs=(0.5, 0.025, 0.975)):
    expected = np.quantile(draws, probs, axis=-1).reshape(3, -1).T
    np.testing.assert_allclose(table[ESTIMATES], expected, rtol=rtol)


def test_predictions(logit):
    assert_summarises(logit.predictions(conf_level=0.8), chance(), probs=(0.5, 0.1, 0.9))
    assert_summarises(logit.avg_predictions(type="link"), (A + B * X + C * TREATED).mean(axis=0))
    table = logit.predictions(DATA, by="a", wts="wt")
    assert list(table["a"]) == ["high", "low", "mid"]
    assert_summarises(table, [np.average(chance()[DATA.a == a], 0, DATA.wt[DATA.a == a]) for a in table["a"]])
    assert_summarises(logit.avg_predictions(variables="b"), [chance(treated=t).mean(axis=0) for t in (0, 1)])


def test_comparisons(logit):
    table = logit.avg_comparisons()
    assert table[["term", "contrast"]].to_numpy().tolist() == [["x", "+1"], ["b", "trt - ctl"]]
    assert_summarises(
        table, [(chance(X + 1) - chance()).mean(0), (chance(treated=1) - chance(treated=0)).mean(0)]
    )
    assert_summarises(logit.comparisons(variables={"x": (0, 2)}, comparison="ratio"), chance(2) / chance(0))
    assert_summarises(logit.comparisons(variables="b", comparison="lnor"), np.tile(C, (len(X), 1)))
    low, high = DATA.x.quantile([0.25, 0.75])
    assert_summarises(logit.comparisons(variables={"x": "iqr"}), chance(high) - chance(low))


def test_an_averaged_ratio_is_a_ratio_of_means(logit):
    table = logit.avg_comparisons(variables="b", comparison="ratio")
    assert_summarises(table, chance(treated=1).mean(axis=0) / chance(treated=0).mean(axis=0))


def test_slopes(logit):
    p = chance()
    exact = {
        "dydx": B * p * (1 - p),
        "eydx": B * (1 - p),
        "eyex": B * (1 - p) * X,
        "dyex": B * p * (1 - p) * X,
    }
    for slope, expected in exact.items():
        assert_summarises(logit.slopes(variables="x", slope=slope), expected, rtol=1e-3)
        assert_summarises(logit.avg_slopes(variables="x", slope=slope), expected.mean(axis=0), rtol=1e-4)


def test_a_slope_follows_a_log_over_many_orders_of_magnitude():
    data = pd.DataFrame({"x": np.logspace(-4, 5, 10), "y": np.sin(np.arange(10))})
    fit = Model("y ~ log(x)", data).from_draws(
        pd.DataFrame({"b_Intercept": [0.0], "b_logx": [2.0], "sigma": [1.0]})
    )
    np.testing.assert_allclose(fit.slopes()["estimate"], 2 / data.x, rtol=2e-4)


def test_softmax_slopes():
    draws = pd.DataFrame({"b_mucar_Intercept": A, "b_mucar_x": B, "b_muwalk_Intercept": C, "b_muwalk_x": -B})
    fit = Model("mode ~ x", DATA, "categorical").from_draws(draws)
    slopes = np.array([0 * B, B, -B])[:, None]
    p = softmax(np.array([0 * A, A, C])[:, None] + slopes * X, axis=0)
    exact = p * (slopes - (p * slopes).sum(axis=0))
    assert list(fit.avg_slopes()["category"]) == ["bus", "car", "walk"]
    assert_summarises(fit.avg_slopes(), exact.mean(axis=1), rtol=1e-4)
    assert_summarises(fit.predictions(), p.swapaxes(0, 1))


def test_both_sides_share_draws_and_new_levels():
    model = Model("y ~ x + (1 | g)", DATA)
    fit = model.from_draws(scattered_fit(model).as_draws_df().assign(b_x=2.0))
    table = fit.comparisons({"x": [0.0], "g": ["new"]}, allow_new_levels=True, ndraws=5)
    np.testing.assert_allclose(table[ESTIMATES], 2)


def test_contrasts_of_levels():
    fit = scattered_fit(Model("y ~ a + mo(o) + bin", DATA), count=2)
    assert list(fit.avg_slopes()["contrast"]) == [
        "low - high",
        "mid - high",
        "1 - 0",
        "2 - 1",
        "3 - 1",
        "4 - 1",
    ]
    assert list(fit.avg_comparisons(variables={"a": "revsequential"})["contrast"]) == [
        "high - low",
        "low - mid",
    ]


def test_missing_rows(logit):
    rows = pd.DataFrame({"x": [1.0, np.nan], "b": "ctl", "estimate": 0})
    table = logit.comparisons(rows, variables="x")
    assert list(table["estimate"].isna()) == [False, True]
    assert list(table["estimate_"]) == [0, 0]
    with pytest.warns(StanregWarning, match="1 of 2 rows"):
        assert_summarises(logit.avg_predictions(rows), chance(1, 0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variables": "z"}, "not a predictor"),
        ({"variables": {"b": 2}}, "valid contrast"),
        ({"variables": {"x": [1, 2, 3]}}, "two values"),
        ({"comparison": "ration"}, "Did you mean 'ratio'"),
        ({"wts": np.ones(200)}, "by=True"),
        ({"by": True, "wts": [1, 2]}, "each of the 200 rows"),
        ({"conf": 0.9}, "no argument 'conf'"),
    ],
)
def test_refusals(logit, options, message):
    with pytest.raises(ArgumentError, match=message):
        logit.comparisons(**options)


def test_autocorrelation_absorbs_no_part_of_an_effect():
    draws = pd.DataFrame({"b_Intercept": [0.0], "b_x": [2.0], "ar[1]": [0.5], "sigma": [1.0]})
    fit = Model("y ~ x + ar()", DATA).from_draws(draws)
    np.testing.assert_allclose(fit.comparisons()["estimate"], 2)
    np.testing.assert_allclose(fit.predictions()["estimate"], fit.fitted()["Estimate"])
    np.testing.assert_allclose(fit.conditional_effects("x", None, {"x": [0, 1]})["x"]["estimate__"], [0, 2])


@pytest.mark.parametrize("term", ["gp(x, k = 5)", "gp(x)"])
def test_a_process_has_slopes(term):
    fit = scattered_fit(Model(f"y ~ {term}", DATA.head(6)), 2)
    x = DATA.x.head(6).to_numpy()
    above, below = (fit.posterior_epred({"x": x + step}, seed=1) for step in (0.001, -0.001))
    assert_summarises(fit.slopes(seed=1), (above - below).T / 0.002, rtol=2e-3)
