"""A matrix in `data2` as a predictor."""

import numpy as np
import pandas as pd
import pytest

import stanreg
from stanreg import DataError, Model
from tests.support import quick_fit, scattered_fit

RNG = np.random.default_rng(1)
X = RNG.normal(size=(40, 3))
DATA = pd.DataFrame({"z": RNG.normal(size=40), "g": np.arange(40) % 5})
DATA["y"] = RNG.normal(X @ [1, -2, 0.5])


def test_columns_are_named_as_in_brms():
    # get_prior(y ~ X * z, data2 = list(X = cbind(a = ..., b = ...)))
    named = pd.DataFrame(X[:, :2], columns=["a", "b"])
    design = stanreg.model_matrix("~ X * z", DATA, data2={"X": named})
    assert list(design) == ["Intercept", "Xa", "Xb", "z", "Xa:z", "Xb:z"]
    np.testing.assert_array_equal(design["Xb:z"], X[:, 1] * DATA.z)
    assert list(stanreg.model_matrix("~ 0 + X", DATA, data2={"X": X})) == ["X1", "X2", "X3"]


@pytest.mark.parametrize(
    ("formula", "columns"),
    [  # R's model.matrix, with a matrix of two columns and a factor of two levels
        ("~ (X + z)^2", "X1 X2 z X1:z X2:z"),
        ("~ X * X", "X1 X2"),
        ("~ X / f", "X1 X2 X1:fb X2:fb"),
        ("~ X / z + f", "X1 X2 fb X1:z X2:z"),
        ("~ z + z %in% X", "z z:X1 z:X2"),
        ("~ X:f", "X1:fa X2:fa X1:fb X2:fb"),
        ("~ . * X - X:f", "z fb X1 X2 z:X1 z:X2"),
    ],
)
def test_it_is_one_factor_in_the_algebra_of_terms(formula, columns):
    data = pd.DataFrame({"z": DATA.z, "f": ["a", "b"] * 20})
    design = stanreg.model_matrix(formula, data, data2={"X": X[:, :2]})
    assert set(design) == {"Intercept", *columns.split()}


def test_it_is_one_factor_before_a_bar():
    model = Model("y ~ (0 + X / z || g)", DATA, data2={"X": X[:, :2]})
    assert set(model.default_prior()["coef"]) == {"", "X1", "X2", "X1:z", "X2:z"}


@pytest.mark.parametrize("names", [["b", "a", "c"], ["1", "2", "3"]])
def test_a_new_array_is_matched_by_position_and_needs_the_same_width(names):
    model = Model("y ~ 0 + X", DATA, data2={"X": pd.DataFrame(X, columns=names)})
    fit = model.from_draws({f"b_X{name}": [k + 2.0] for k, name in enumerate(names)} | {"sigma": [1.0]})
    np.testing.assert_allclose(fit.posterior_epred({"X": X[:2]})[0], X[:2] @ [2, 3, 4])
    with pytest.raises(DataError, match="has 4 columns, and the model's has 3"):
        fit.posterior_epred({"X": np.c_[np.ones(40), X]})


def test_a_matrix_in_the_data_takes_the_place_of_that_in_data2():
    model = Model("y ~ 0 + X", {"y": DATA.y, "X": X}, data2={"X": pd.DataFrame(X, columns=list("abc"))})
    fit = model.from_draws({"b_X1": [2.0], "b_X2": [3.0], "b_X3": [4.0], "sigma": [1.0]})
    np.testing.assert_allclose(fit.posterior_epred({"X": X[:2]})[0], X[:2] @ [2, 3, 4])


def test_it_is_not_mistaken_for_columns_of_like_names():
    design = stanreg.model_matrix("~ 0 + X", DATA.assign(X1=0.0, X2=0.0, X3=0.0), data2={"X": X})
    np.testing.assert_array_equal(design, X)


def test_it_serves_in_further_formulas_and_group_level_terms():
    model = Model(stanreg.bf("y ~ z + (0 + X || g)", "sigma ~ X"), DATA, data2={"X": X})
    assert {"sd_g__X3", "b_sigma_X2"} <= set(scattered_fit(model).variables())


def test_rows_are_dropped_with_the_data_and_a_saved_fit_predicts(tmp_path):
    gappy = X.copy()
    gappy[3, 1] = np.nan
    with pytest.warns(stanreg.StanregWarning, match="Dropped 2 of 40"):
        model = Model("y ~ X", DATA.assign(y=DATA.y.mask(DATA.index == 7)), data2={"X": gappy})
    fit = model.from_draws(
        {"b_Intercept": [1.0], "b_X1": [2.0], "b_X2": [3.0], "b_X3": [4.0], "sigma": [1.0]}
    )
    fit.save(tmp_path / "fit")
    loaded = stanreg.load(tmp_path / "fit")
    expected = 1 + X @ [2, 3, 4]
    np.testing.assert_allclose(loaded.posterior_epred()[0], np.delete(expected, [3, 7]))
    np.testing.assert_allclose(loaded.posterior_epred({"X": X[:2]})[0], expected[:2])
    np.testing.assert_allclose(loaded.avg_slopes(variables="X[2]")["estimate"], 3)


def test_the_posterior_is_at_least_squares_and_an_update_takes_another_matrix():
    fit = quick_fit("y ~ X", DATA, data2={"X": X})
    expected = np.linalg.lstsq(np.c_[np.ones(40), X], DATA.y)[0]
    np.testing.assert_allclose(fit.fixef()["Estimate"], expected, atol=0.04)
    flipped = fit.update(data2={"X": -X}, iter=2000)
    np.testing.assert_allclose(flipped.fixef()["Estimate"][1:], -expected[1:], atol=0.04)


@pytest.mark.parametrize(
    ("formula", "matrix", "message"),
    [
        ("y ~ X", X[:30], "has 30 rows, and the data have 40"),
        ("y ~ X", pd.DataFrame(X)[::-1], "in another order"),
        ("y ~ X", X[..., None], "must be a matrix"),
        ("y ~ X", pd.DataFrame(X, columns=["a", "a", "b"]), "a different name for each"),
        ("y ~ scale(X)", X, "not part of an expression"),
    ],
)
def test_refusals(formula, matrix, message):
    with pytest.raises(DataError, match=message):
        Model(formula, DATA, data2={"X": matrix})
