"""Draws of effects, contrasts among them, and how they are reported, against hand computations."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from stanreg import ArgumentError, LimitError, Model, StanregWarning
from stanreg.posterior import prediction
from tests.posterior.effects.test_question import DATA, ESTIMATES, A, B, C, X, assert_summarises, chance
from tests.support import real_data

BY_A = np.array([chance()[DATA.a == a].mean(axis=0) for a in ("high", "low", "mid")])


@pytest.fixture(autouse=True)
def several_chunks(monkeypatch):
    monkeypatch.setattr(prediction, "CHUNK_CELLS", 3000)


@pytest.fixture(scope="module")
def logit():
    return Model("bin ~ x + b", DATA, "bernoulli").from_draws({"b_Intercept": A, "b_x": B, "b_btrt": C})


@pytest.fixture(scope="module")
def ordinal():
    draws = {"b_Intercept[1]": A - 1, "b_Intercept[2]": A, "b_Intercept[3]": A + 1, "b_x": B}
    chances = np.diff(expit(A + np.array([-1, 0, 1])[:, None, None] - B * X), axis=0, prepend=0, append=1)
    return Model("o ~ x", DATA, "cumulative").from_draws(draws), chances


def test_draws_follow_the_rows_of_the_table(logit, ordinal):
    np.testing.assert_allclose(logit.predictions(by="a", summary=False), BY_A.T)
    steps = np.vstack([chance(X + 1) - chance(), chance(treated=1) - chance(treated=0) + 0 * X])
    np.testing.assert_allclose(logit.comparisons(summary=False), steps.T)
    fit, chances = ordinal
    np.testing.assert_allclose(fit.predictions(summary=False), chances.swapaxes(0, 1).reshape(-1, 50).T)


@pytest.mark.parametrize(
    ("hypothesis", "labels", "weights"),
    [
        (
            "pairwise",
            ["(low) - (high)", "(mid) - (high)", "(mid) - (low)"],
            [[-1, 1, 0], [-1, 0, 1], [0, -1, 1]],
        ),
        ("reference", ["(low) - (high)", "(mid) - (high)"], [[-1, 1, 0], [-1, 0, 1]]),
        ("revsequential", ["(high) - (low)", "(low) - (mid)"], [[1, -1, 0], [0, 1, -1]]),
        ("b2 - b1", ["b2 - b1"], [[-1, 1, 0]]),
        (["b3 = (b1 + b2) / 2", "b1"], ["b3 = (b1 + b2) / 2", "b1"], [[-0.5, -0.5, 1], [1, 0, 0]]),
        ([1, 0, -1], ["custom"], [[1, 0, -1]]),
        (pd.DataFrame({"up": [-1, 0, 1], "all": [1, 1, 1]}), ["up", "all"], [[-1, 0, 1], [1, 1, 1]]),
    ],
)
def test_contrasts(logit, hypothesis, labels, weights):
    table, draws = logit.predictions(by="a", hypothesis=hypothesis), weights @ BY_A
    assert list(table["hypothesis"]) == labels
    assert_summarises(table, draws)
    np.testing.assert_allclose(table["pd"], np.maximum((draws > 0).mean(1), (draws < 0).mean(1)))


def test_contrasts_of_single_rows_cross_chunks(logit):
    for hypothesis, expected in {
        "sequential": np.diff(chance(), axis=0),
        "reference": chance()[1:] - chance()[0],
        "b200 / b1": chance()[-1:] / chance()[0],
    }.items():
        np.testing.assert_allclose(logit.predictions(hypothesis=hypothesis, summary=False), expected.T)
    np.testing.assert_allclose(logit.predictions(hypothesis=X, summary=False), chance().T @ X)


def test_a_missing_row_spoils_only_its_own_contrasts(logit):
    rows = {"x": [0, 1, np.nan], "b": ["ctl"] * 3}
    for hypothesis in ("reference", ["b2 - b1", "b3 - b1"], [[-1, -1], [1, 0], [0, 1]]):
        table = logit.predictions(rows, hypothesis=hypothesis)
        assert_summarises(table.head(1), chance(1, 0) - chance(0, 0))
        assert table.loc[1, [*ESTIMATES, "pd"]].isna().all()


def test_ratios_within_categories(ordinal):
    fit, chances = ordinal
    table = fit.predictions(by="b", hypothesis="ratio ~ pairwise | category")
    assert list(table["category"]) == [1, 2, 3, 4]
    assert set(table["hypothesis"]) == {"(trt) / (ctl)"}
    assert_summarises(table, chances[:, DATA.b == "trt"].mean(1) / chances[:, DATA.b == "ctl"].mean(1))


def test_transform_rope_and_direction(logit):
    table = logit.avg_comparisons(variables={"x": -1}, type="link", transform=np.exp, rope=(0.3, 0.4))
    assert_summarises(table, np.exp(-B))
    assert table.loc[0, ["pd", "p_rope"]].tolist() == [1, np.mean((np.exp(-B) > 0.3) & (np.exp(-B) < 0.4))]
    ratios = Model("y ~ x", DATA).from_draws(
        {"b_Intercept": [1] * 4, "b_x": [-0.5, 1, 2, 3], "sigma": [1] * 4}
    )
    assert ratios.comparisons({"x": [0]}, comparison="ratio")["pd"].item() == 0.75
    assert ratios.avg_slopes(hypothesis=1.5)["pd"].item() == 0.5


def test_crossed_changes(logit):
    table = logit.avg_comparisons(variables=["x", "b"], cross=True)
    assert table.iloc[0, :3].to_dict() == {"term": "cross", "contrast_x": "+1", "contrast_b": "trt - ctl"}
    assert_summarises(table, (chance(X + 1, 1) - chance(X, 0)).mean(axis=0))


def test_mean_score(ordinal, logit):
    fit, chances = ordinal
    assert_summarises(fit.predictions(categorical=False), np.einsum("k,krs", [1, 2, 3, 4], chances))
    above = 1 - chances.cumsum(axis=0)[:3]
    assert_summarises(fit.avg_slopes(categorical=False), (B * above * (1 - above)).sum(0).mean(0), rtol=1e-5)
    nominal = Model("mode ~ 1", DATA, "categorical").from_draws(
        {"b_mucar_Intercept": A, "b_muwalk_Intercept": B}
    )
    with pytest.raises(ArgumentError, match="no average"):
        nominal.avg_predictions(categorical=False)


def test_contrasts_hold_few_rows_at_a_time(monkeypatch):
    monkeypatch.setattr(prediction, "CHUNK_CELLS", 20_000)
    monkeypatch.setattr(prediction, "available_cores", lambda: 1)
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["x", "y"])
    fit = Model("y ~ x", data).from_draws(
        dict(zip(["b_Intercept", "b_x", "sigma"], rng.random((3, 1000)), strict=True))
    )
    for hypothesis in ("b2 - b1", "sequential", np.ones(2000)):
        fit.predictions(data.head(2), hypothesis=[1, 1])
        tracemalloc.start()
        fit.predictions(hypothesis=hypothesis)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2000 * 1000 * 8 / 2
    with pytest.raises(LimitError, match="would pair 2,000 rows"):
        fit.predictions(hypothesis="pairwise")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hypothesis": "b3 - b1"}, "b1 to b2"),
        ({"hypothesis": "b0"}, "b1 to b2"),
        ({"hypothesis": [1, 2, 3]}, "result's 2 rows"),
        ({"hypothesis": "~ pairwise | a"}, "no column 'a'"),
        ({"hypothesis": "pairwise", "variables": "x"}, "needs two rows"),
        ({"rope": (1, 0)}, "lower and a higher"),
        ({"transform": np.mean}, "one number for each"),
        ({"cross": True}, "Name them"),
        ({"newdata": "typical"}, "'mean' or 'balanced'"),
    ],
)
def test_refusals(logit, options, message):
    with pytest.raises(ArgumentError, match=message):
        logit.avg_comparisons(**options)


@pytest.fixture(scope="module")
def warp():
    """One draw, at the coefficients of lm(breaks ~ wool * tension, warpbreaks)."""
    data = real_data("datasets", "warpbreaks")
    data["tension"] = pd.Categorical(data["tension"], ["L", "M", "H"])
    names = ["Intercept", "woolB", "tensionM", "tensionH", "woolB:tensionM", "woolB:tensionH"]
    values = [44.55555556, -16.33333333, -20.55555556, -20, 21.11111111, 10.55555556]
    draws = {f"b_{name}": [value] for name, value in zip(names, values, strict=True)}
    return Model("breaks ~ wool * tension", data).from_draws(draws | {"sigma": [1.0]})


@pytest.mark.parametrize("by", [["wool", "tension"], ["tension", "wool"]])
def test_trends_and_deviations_are_those_of_emmeans(warp, by):
    # contrast(emmeans(m, ~ tension | wool), "opoly"), and "eff"
    trends = warp.predictions("balanced", by=by, hypothesis="~ poly | wool")
    assert (trends["wool"] + trends["hypothesis"]).tolist() == [
        "ALinear",
        "AQuadratic",
        "BLinear",
        "BQuadratic",
    ]
    np.testing.assert_allclose(trends["estimate"], [-14.14213562, 8.61857502, -6.67823071, -4.30928751])
    deviations = warp.predictions("balanced", by=by, hypothesis="~ meandev | wool")
    assert deviations["hypothesis"].tolist() == ["(L) - Mean", "(M) - Mean", "(H) - Mean"] * 2
    expected = [13.518519, -7.037037, -6.481481, 2.962963, 3.518519, -6.481481]
    np.testing.assert_allclose(deviations["estimate"], expected, rtol=1e-6)


def test_ratios_to_the_mean_are_taken_within_each_draw(logit):
    ratios = logit.predictions(hypothesis="ratio ~ meandev", summary=False)
    np.testing.assert_allclose(ratios.T, chance() / chance().mean(axis=0))


def test_a_trend_over_uneven_doses_says_that_it_follows_their_order():
    data = pd.DataFrame({"dose": [0, 10, 20, 80] * 2, "y": [1.0, 3, 2, 5, 0, 2, 4, 9]})
    line = Model("y ~ dose", data).from_draws({"b_Intercept": [0.0], "b_dose": [1.0], "sigma": [1.0]})
    with pytest.warns(StanregWarning, match="equally spaced, but dose is"):
        uneven = line.avg_predictions(by="dose", hypothesis="~ poly")
    # c(0, 10, 20, 80) %*% contr.poly(4)
    assert uneven["estimate"][1] == pytest.approx(25)
    with warnings.catch_warnings(action="error"):
        even = line.avg_predictions(variables={"dose": [0, 40, 80]}, hypothesis="~ poly")
    np.testing.assert_allclose(even["estimate"], [80 / np.sqrt(2), 0], atol=1e-9)


def test_a_trend_needs_one_column_to_follow(warp):
    with pytest.raises(ArgumentError, match="differ in wool, tension"):
        warp.predictions(by=["wool", "tension"], hypothesis="~ poly")
    with pytest.raises(ArgumentError, match="no ratio"):
        warp.predictions(by="tension", hypothesis="ratio ~ poly")
    with pytest.raises(ArgumentError, match="two rows"):
        warp.avg_predictions(hypothesis="~ meandev")
