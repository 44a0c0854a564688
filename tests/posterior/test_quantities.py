"""Predictions of several responses with categories, and of one parameter from its own columns."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

from stanreg import DataError, Model, bf, choice, mixture, mvbf, prior
from tests.families.test_choice import trips
from tests.support import scattered_fit

rng = np.random.default_rng(0)
D = pd.DataFrame(
    {"x": rng.normal(size=24), "z": rng.normal(size=24), "y": rng.normal(size=24), "g": list("abc") * 8}
)
D["low"] = [1, 2, 3] * 8
D["word"] = pd.Categorical.from_codes([0, 1, 2, 3] * 6, list("pqrs"), ordered=True)
D["yes"] = [0, 0, 1] * 8
D["n"] = 2


def test_two_ordinal_responses_come_side_by_side():
    cuts = {"low": [-1.0, 1.0], "word": [-2.0, 0.0, 0.5]}
    draws = {f"b_{name}_Intercept[{k}]": [cut] * 2 for name in cuts for k, cut in enumerate(cuts[name], 1)}
    draws |= {"b_low_x": [1.0] * 2, "b_word_x": [1.0] * 2}
    fit = Model("mvbind(low, word) ~ x", D, "cumulative").from_draws(draws)
    new = pd.DataFrame({"x": [0.3]})
    expected = np.concatenate(
        [np.diff([0, *special.expit(np.subtract(cuts[name], 0.3)), 1]) for name in cuts]
    )
    labels = [("low", k) for k in (1, 2, 3)] + [("word", word) for word in "pqrs"]

    np.testing.assert_allclose(fit.posterior_epred(new)[0, 0], expected)
    table = fit.fitted(new).loc[0, "Estimate"]
    assert table.index.names == ["resp", "category"]
    assert table.to_dict() == pytest.approx(dict(zip(labels, expected, strict=True)))
    assert fit.predict_proba(new).iloc[0].to_dict() == pytest.approx(table.to_dict())
    assert fit.predict_label(new).iloc[0].to_dict() == {"low": 2, "word": "s"}
    assert fit.predict(new, seed=1).loc[0].index.tolist() == labels
    effects = fit.avg_predictions(new).set_index(["resp", "category"])["estimate"]
    assert effects.to_dict() == pytest.approx(table.to_dict())
    scores = fit.avg_predictions(new, categorical=False).set_index("resp")["estimate"]
    assert scores.to_dict() == pytest.approx(
        {"low": expected[:3] @ [1, 2, 3], "word": expected[3:] @ [1, 2, 3, 4]}
    )
    long = fit.epred_draws(new).query("`.draw` == 1").set_index([".resp", ".category"])[".epred"]
    assert long.to_dict() == pytest.approx(table.to_dict())


def test_responses_of_several_kinds_agree_with_each_alone():
    formula = mvbf(
        bf("y ~ x"),
        bf("g ~ x", family="categorical"),
        bf("cbind(a = yes, b = n - yes) | trials(n) ~ x", family="multinomial"),
    )
    fit = scattered_fit(Model(formula, D), 4)
    names = [response.name for response in fit.model.responses]
    for method in (fit.posterior_epred, fit.posterior_linpred):
        np.testing.assert_allclose(method(), np.dstack([method(resp=name) for name in names]))
    sampled = fit.posterior_predict(seed=1)
    assert set(sampled[..., 1].ravel()) == set("abc")
    assert (sampled[..., 2:].sum(axis=-1) == 2).all()
    assert fit.residuals(method="posterior_epred").loc[(0, "y", ""), "Estimate"] == pytest.approx(
        D.y[0] - fit.posterior_epred(resp="y")[:, 0].mean()
    )


def test_a_parameter_needs_only_its_own_columns():
    fit = scattered_fit(Model(bf("y | trunc(ub = n + 9) ~ x + (x | g)", "sigma ~ z"), D), 4)
    expected = np.exp(fit.draws["b_sigma_Intercept"] + 2 * fit.draws["b_sigma_z"])
    np.testing.assert_allclose(fit.fitted({"z": [2]}, dpar="sigma", summary=False)[:, 0], expected)
    np.testing.assert_allclose(fit.posterior_epred({"z": [2], "x": [np.nan]}, dpar="sigma")[:, 0], expected)
    np.testing.assert_allclose(fit.predictions({"z": [2]}, dpar="sigma", summary=False)[:, 0], expected)
    np.testing.assert_allclose(fit.posterior_linpred(D[["x", "g"]]), fit.posterior_linpred())
    with pytest.raises(DataError, match="no column 'z'"):
        fit.fitted({"x": [2]}, dpar="sigma")


def test_a_share_needs_only_the_predictors_of_the_shares():
    fit = scattered_fit(Model(bf("y ~ x", "theta2 ~ z"), D, mixture("gaussian", nmix=2)), 4)
    logit = fit.draws["b_theta2_Intercept"] + 2 * fit.draws["b_theta2_z"]
    np.testing.assert_allclose(fit.posterior_epred({"z": [2]}, dpar="theta1")[:, 0], special.expit(-logit))


def test_a_curves_parameter_needs_neither_the_curves_columns_nor_situations():
    formula = bf("y ~ -exp(money) * cost", "money ~ w", nl=True)
    fit = scattered_fit(
        Model(formula, trips(), choice("trip", "mode"), prior=prior("normal(0, 1)", nlpar="money")), 4
    )
    expected = fit.draws["b_money_Intercept"] + 2 * fit.draws["b_money_w"]
    np.testing.assert_allclose(fit.posterior_epred({"w": [2]}, nlpar="money")[:, 0], expected)
    for method in (fit.fitted, fit.predict_proba):
        with pytest.raises(DataError, match="no column 'trip'"):
            method({"w": [2], "cost": [1], "mode": ["bus"]})
