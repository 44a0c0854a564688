"""brms's recorded answers (tests/data/brms_answers.R), from the very draws that it used."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest

import stanreg
from tests.support import DATA, read_sim

pytestmark = pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
ANSWERS = json.loads((DATA / "brms_answers.json").read_text())
each_model = pytest.mark.parametrize("name", ANSWERS)


@cache
def fits(name):
    case, prior = ANSWERS[name], stanreg.prior("normal(0, 5)")
    return [
        stanreg.Model(formula, read_sim(), case["family"], prior=prior, sample_prior="yes").from_draws(draws)
        for formula, draws in zip(case["formulas"], case["draws"], strict=True)
    ]


def table(recorded):
    frame = pd.DataFrame({key: np.atleast_1d(value) for key, value in recorded.items()})
    return frame.set_index("index") if "index" in frame else frame


def assert_numbers(found, expected):
    for column in expected:
        wanted = expected[column].replace("NA", "nan").astype(float)
        np.testing.assert_allclose(found[column], wanted, rtol=1e-6, atol=1e-8, err_msg=column)


@each_model
@pytest.mark.parametrize("criterion", ["loo", "waic"])
def test_criterion(name, criterion):
    found, expected = getattr(fits(name)[0], criterion)(), ANSWERS[name][criterion]
    assert list(found.estimates.index) == expected["estimates"]["index"]
    assert_numbers(found.estimates, table(expected["estimates"]))
    assert_numbers(found.pointwise.head(40), table(expected["pointwise"]))
    if criterion == "loo":
        np.testing.assert_allclose(found.diagnostics["n_eff"].head(40), expected["n_eff"], rtol=1e-6)


@each_model
@pytest.mark.parametrize("criterion", ["loo", "waic"])
def test_loo_compare(name, criterion):
    found = stanreg.loo_compare(dict(zip(["full", "rival"], fits(name), strict=True)), criterion=criterion)
    expected = table(ANSWERS[name][f"{criterion}_compare"])
    assert list(found.index) == list(expected.index)
    assert list(found.columns) == list(expected.columns)
    assert_numbers(found, expected)


@each_model
def test_model_weights(name):
    for weights, expected in ANSWERS[name]["weights"].items():
        # R's optimiser stops early on the flat top of the stacking objective.
        tolerance = 5e-3 if weights == "stacking" else 1e-7
        np.testing.assert_allclose(
            stanreg.model_weights(fits(name), weights=weights), expected, atol=tolerance
        )


@each_model
def test_bayes_r2(name):
    if ANSWERS[name]["bayes_R2"] == "refused":
        with pytest.raises(stanreg.FamilyError, match="unordered"):
            fits(name)[0].bayes_R2()
    else:
        assert_numbers(fits(name)[0].bayes_R2(), table(ANSWERS[name]["bayes_R2"]))


@each_model
def test_hypothesis(name):
    for case in ANSWERS[name]["hypothesis"]:
        arguments = {key.replace("class", "class_"): value for key, value in case["arguments"].items()}
        found, expected = fits(name)[0].hypothesis(**arguments), table(case["answer"])
        assert [name for name in found if name != "Evid.Bound"] == list(expected.columns)
        for column in found.columns.intersection(["Group", "Hypothesis", "Star"]):
            assert list(found[column]) == list(expected[column])
        assert_numbers(found, expected[["Estimate", "Est.Error", "CI.Lower", "CI.Upper"]])
        point = found["Hypothesis"].str.contains("=")
        assert_numbers(found[~point], expected.loc[~point, ["Evid.Ratio", "Post.Prob"]])
        # brms takes the prior's density from as few draws as the posterior's.
        ratios = expected.loc[point, "Evid.Ratio"].replace("NA", "nan").astype(float)
        # Its kernel means nothing beyond the draws.
        near = ratios.index[~(ratios < 1e-6)]
        np.testing.assert_allclose(found.loc[near, "Evid.Ratio"], ratios[near], rtol=0.35, atol=1e-3)


@each_model
def test_conditional_effects(name):
    for key, categorical in [("conditional_effects", False), ("conditional_effects_categorical", True)]:
        for effect, recorded in ANSWERS[name].get(key, {}).items():
            asked = effect.removesuffix(":cats__")
            found = fits(name)[0].conditional_effects(asked, resolution=5, categorical=categorical).data
            assert_numbers(found, table(recorded)[["estimate__", "se__", "lower__", "upper__"]])
