import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from stanreg import ArgumentError, LimitError, Model, StanregWarning, bf, mvbf
from tests.support import DATA, read_sim, real_data, scattered_fit

SUMMARIES = ["estimate__", "se__", "lower__", "upper__"]
RECORDED = json.loads((DATA / "brms_answers.json").read_text())


def at(formula, draws, family="gaussian", **options):
    return Model(formula, read_sim(), family, **options).from_draws(pd.DataFrame(draws))


@pytest.mark.parametrize(
    ("name", "key", "categorical"),
    [
        ("gaussian", "conditional_effects", None),
        ("softmax", "conditional_effects_categorical", None),
        ("cumulative", "conditional_effects_categorical", None),
        ("cumulative", "conditional_effects", False),
    ],
)
def test_agrees_with_brms(name, key, categorical):
    case = RECORDED[name]
    fit = at(case["formulas"][0], case["draws"][0], case["family"])
    for label, recorded in case[key].items():
        effect, theirs = label.removesuffix(":cats__"), pd.DataFrame(recorded)
        ours = fit.conditional_effects(effect, resolution=5, categorical=categorical)[effect]
        np.testing.assert_allclose(ours[SUMMARIES], theirs[SUMMARIES], rtol=1e-5, atol=1e-7)
        for column in {"x", "z", "a", "effect1__", "effect2__", "cats__"} & set(theirs):
            if ours[column].dtype.kind in "if":
                np.testing.assert_allclose(ours[column], theirs[column].astype(float), rtol=1e-6)
            else:
                assert list(ours[column]) == list(theirs[column])


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ a * x + (1 + w | g) + offset(z)", {"a", "x", "x:a"}),
        ("y ~ x * z * b", {"x", "z", "b", "x:z", "x:b", "z:b"}),
        ("y ~ mo(o) * x + s(z, by = b, k = 4)", {"x", "o", "o:x", "z", "b", "z:b"}),
        (bf("y ~ I(x * z)", "sigma ~ w"), {"x:z", "w"}),
        (bf("y ~ p * exp(q * x) + z", "p ~ a", "q ~ 1", nl=True), {"x", "z", "x:z", "a"}),
    ],
)
def test_default_effects_are_those_of_brms(sim, formula, expected):
    result = scattered_fit(Model(formula, sim), count=3).conditional_effects(resolution=3)
    assert set(result) == set(result.data["effect"]) == expected
    assert np.isfinite(result.data[SUMMARIES]).all(axis=None)


def test_transforms_and_offsets(sim):
    draws = {
        "b_Intercept": [0.5],
        "b_logw": [2.0],
        "b_factoro2": [1.0],
        "b_factoro3": [2.0],
        "b_factoro4": [3.0],
    }
    result = at("count ~ log(w) + factor(o) + offset(log(n))", draws, "poisson").conditional_effects()
    w = np.linspace(sim.w.min(), sim.w.max(), 100)
    np.testing.assert_allclose(result["w"]["estimate__"], np.exp(0.5) * w**2 * sim.n.mean())
    assert list(result["o"]["effect1__"]) == [1, 2, 3, 4]
    np.testing.assert_allclose(
        result["o"]["estimate__"], np.exp(0.5 + np.arange(4)) * sim.w.mean() ** 2 * sim.n.mean()
    )


def test_one_trial_unless_set():
    fit = at("succ | trials(n) ~ x", {"b_Intercept": [0.2], "b_x": [1.0]}, "binomial")
    for conditions, trials in ((None, 1), ({"n": 10}, 10)):
        table = fit.conditional_effects("x", conditions, {"x": [-1, 2]})["x"]
        np.testing.assert_allclose(table["estimate__"], trials * expit([-0.8, 2.2]))


def test_conditions_and_parameters():
    draws = {
        "b_Intercept": [1.0],
        "b_x": [2.0],
        "b_btrt": [3.0],
        "b_sigma_Intercept": [0.0],
        "b_sigma_z": [0.5],
    }
    fit = at(bf("y ~ x + b", "sigma ~ z"), draws)
    table = fit.conditional_effects("x", {"b": ["ctl", "trt"]}, {"x": lambda x: [0, 1]})["x"]
    assert list(table["cond__"]) == ["b = ctl"] * 2 + ["b = trt"] * 2
    assert list(table["estimate__"]) == [1, 3, 4, 6]
    for method, expected in (("posterior_epred", np.e), ("posterior_linpred", 1)):
        table = fit.conditional_effects("z", int_conditions={"z": 2}, dpar="sigma", method=method)["z"]
        assert table["estimate__"].item() == pytest.approx(expected)


def test_groups(sim):
    fit = scattered_fit(Model("y ~ x + (1 | g)", sim))
    table = fit.conditional_effects("g", re_formula=None, robust=False)["g"]
    np.testing.assert_allclose(table["estimate__"], fit.fitted(table)["Estimate"])
    assert table["estimate__"].is_unique
    assert np.isfinite(fit.conditional_effects("x", re_formula=None, seed=1)["x"]["estimate__"]).all()


def test_a_named_group_brings_its_own_terms(sim):
    fit = scattered_fit(Model("y ~ x + (x | g) + (1 | h:b)", sim))
    for effect, conditions in (("g", None), ("x", {"g": "g01"})):
        table = fit.conditional_effects(effect, conditions, robust=False)[effect]
        expected = fit.fitted(table, re_formula="~(x | g)")["Estimate"]
        np.testing.assert_allclose(table["estimate__"], expected)
    assert fit.conditional_effects("g", re_formula="~0")["g"]["estimate__"].nunique() == 1
    with pytest.warns(StanregWarning, match="'h' groups rows only together"):
        fit.conditional_effects("h")


def test_each_response_has_its_own_effects(sim):
    fit = scattered_fit(Model(mvbf(bf("y ~ x"), bf("mode ~ x + z", family="categorical"), rescor=False), sim))
    data = fit.conditional_effects(resolution=2).data
    assert data.groupby(["resp__", "effect"]).size().to_dict() == {
        ("y", "x"): 2,
        ("mode", "x"): 6,
        ("mode", "z"): 6,
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effects": "xx"}, "Did you mean 'x'"),
        ({"effects": "x:z:a"}, "one predictor or two"),
        ({"conditions": {"y2": 1}}, "not a predictor"),
        ({"int_conditions": {"x": []}}, "list of values"),
        ({"categorical": False}, "no average"),
        ({"method": "posterior_predict"}, "posterior_epred"),
        ({"prob": 95}, "between 0 and 1"),
        ({"resolution": 1}, "resolution"),
        ({"ndraw": 1}, "ndraws"),
    ],
)
def test_refusals(sim, options, message):
    fit = scattered_fit(Model("mode ~ x + z + a", sim, "categorical"), count=2)
    with pytest.raises(ArgumentError, match=message):
        fit.conditional_effects(**options)


def test_a_huge_grid_is_refused(sim):
    with pytest.raises(LimitError):
        scattered_fit(Model("y ~ x * z", sim)).conditional_effects("x:z", surface=True, resolution=5000)


def test_counts_of_categories_show_as_shares(sim):
    fit = scattered_fit(Model("cbind(k1, k2, k3) | trials(n) ~ b", sim, "multinomial"), count=1)
    result = fit.conditional_effects()
    np.testing.assert_allclose(result["b"].groupby("b")["estimate__"].sum(), 1)
    circles = result.plot(points=True).axes[0].collections[0].get_offsets()
    np.testing.assert_allclose(circles[:, 1], sim.k1.groupby(sim.b).sum() / sim.n.groupby(sim.b).sum())


@pytest.mark.parametrize("formula", ["Claims ~ Age + offset(log(Holders))", "Claims | rate(Holders) ~ Age"])
def test_points_are_at_the_exposure_of_the_predictions(formula):
    data = real_data("MASS", "Insurance")
    fit = scattered_fit(Model(formula, data, "poisson"), 2)
    for conditions, holders in [(None, data.Holders.mean()), ({"Holders": [100]}, 100)]:
        (effect,) = fit.conditional_effects("Age", conditions).effects
        np.testing.assert_allclose(effect.points()["observed__"], data.Claims / data.Holders * holders)


def test_points_lose_an_offset_on_the_identity_link():
    data = pd.DataFrame({"x": [0.0, 1, 2, 3], "before": [1.0, 5, 2, 4], "y": [2.0, 7, 4, 9]})
    (effect,) = scattered_fit(Model("y ~ x + offset(before)", data), 2).conditional_effects("x").effects
    np.testing.assert_allclose(effect.points()["observed__"], [4, 5, 5, 8])
