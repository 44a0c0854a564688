"""The scikit-learn estimators, by its own checks and against closed forms."""

import doctest
import importlib
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, cross_val_score, cross_validate
from sklearn.utils.estimator_checks import parametrize_with_checks

import stanreg
from stanreg.sklearn import BayesianClassifier, BayesianRegressor

pytestmark = pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
QUICK = {"backend": "stanli", "chains": 1, "iter": 60, "control": {"max_treedepth": 4}}


@parametrize_with_checks([BayesianClassifier(**QUICK), BayesianRegressor(**QUICK)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_the_examples_run():
    assert doctest.testmod(stanreg.sklearn) == (0, 6)


def test_default_priors_follow_the_units_and_yield_to_the_users():
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"y": rng.normal(size=80), "size (mm)": rng.normal(5000, 1000, 80)})
    y = 3 * X["y"] + X["size (mm)"] / 100 + rng.normal(size=80)
    own = stanreg.prior("normal(0, 7)", coef="y")
    found = BayesianRegressor(prior=own, backend="stanli", chains=1, iter=600).fit(X, y)
    scale = 2.5 * y.std() / X["size (mm)"].std()
    assert {"normal(0, 7)", f"normal(0, {scale:.3g})"} <= set(found.fit_.prior_summary()["prior"])
    design = np.column_stack([np.ones(80), X])
    np.testing.assert_allclose(found.predict(X), design @ np.linalg.lstsq(design, y)[0], atol=0.1)


def test_an_ordinal_family_keeps_the_declared_order_and_columns_follow_the_classes():
    y = pd.Series(pd.Categorical(np.repeat(["low", "mid", "high"], 10), ["low", "mid", "high"], ordered=True))
    found = BayesianClassifier("grade ~ x0", family="cumulative", backend="stanli", chains=1, iter=300)
    found.fit(np.arange(30.0)[:, None], y)
    assert found.classes_.tolist() == ["high", "low", "mid"]
    assert found.predict_proba([[0], [15], [29]]).argmax(axis=1).tolist() == [1, 2, 0]


def test_folds_may_lack_groups_and_classes_may_be_separable():
    X = pd.DataFrame({"x": np.tile([-2.0, -1, 1, 2], 6), "g": np.repeat(list("abcdef"), 4), "unused": np.nan})
    estimator = BayesianClassifier("x + (1 | g)", backend="stanli", chains=1, iter=200)
    assert cross_val_score(estimator, X, X.x > 0, groups=X.g, cv=GroupKFold(2)).tolist() == [1, 1]


WITHOUT_FIRST_ROW = [(np.arange(1, 40), np.array([0, 1, 2]))]


@pytest.mark.parametrize("formula", ["x + f", "x + factor(f)", "x * C(f, sum)", "x + (1 | gr(f, by = h))"])
@pytest.mark.parametrize("rare", ["a", "c"])
def test_a_fold_may_lack_a_declared_level_of_a_predictor(formula, rare):
    rng = np.random.default_rng(1)
    levels = [rare, *np.resize([level for level in "abc" if level != rare], 39)]
    X = pd.DataFrame({"x": rng.normal(size=40), "f": pd.Categorical(levels), "h": "all"})
    y = 10 * X["x"] + rng.normal(size=40)
    estimator = BayesianRegressor(formula, backend="stanli", chains=1, iter=200)
    folds = cross_validate(estimator, X, y, cv=WITHOUT_FIRST_ROW, error_score="raise", return_estimator=True)
    errors = folds["estimator"][0].predict(X) - y
    # Only its prior speaks for the level of the first row.
    assert np.isfinite(errors[0]) and errors[1:].abs().mean() < 1.2


@pytest.mark.parametrize("family", [None, "cumulative"])
@pytest.mark.parametrize("others", ["ac", "a"])
def test_a_fold_may_lack_a_declared_class(family, others):
    y = pd.Series(pd.Categorical(["b", *np.resize(list(others), 39)], list("abc"), ordered=True))
    X = pd.DataFrame({"x": np.random.default_rng(1).normal(size=40)})
    estimator = BayesianClassifier(family=family, backend="stanli", chains=1, iter=200).fit(X[1:], y[1:])
    chances = estimator.predict_proba(X).mean(axis=0)
    assert estimator.classes_.tolist() == list("abc") and 0 < chances[1] < 0.1
    np.testing.assert_allclose(chances, y.value_counts(normalize=True, sort=False), atol=0.1)


def test_refusals_name_the_mend():
    X, y = pd.DataFrame({"x": [1.0, 2, 3, 4], "z": [1, np.nan, 2, 5]}), [0, 1, 0, 1]
    with pytest.raises(ValueError, match="'z' of X contains NaN"):
        BayesianClassifier(**QUICK).fit(X, y)
    with pytest.raises(stanreg.ArgumentError, match="no column of X"):
        BayesianClassifier("z ~ x", **QUICK).fit(X, y)
    with pytest.raises(stanreg.ArgumentError, match="one number a row"):
        BayesianRegressor("~ x", family="bernoulli", **QUICK).fit(X, y)


def test_the_error_without_scikit_learn_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    monkeypatch.delitem(sys.modules, "stanreg.sklearn")
    with pytest.raises(ImportError, match=r"pip install 'stanreg\[sklearn\]'"):
        importlib.import_module("stanreg.sklearn")


def test_a_fold_that_lacks_an_undeclared_level_says_how_to_declare_it():
    X = pd.DataFrame({"f": list("abababab")})
    regressor = BayesianRegressor(backend="stanli", chains=2).fit(X, np.sin(np.arange(8)))
    with pytest.raises(stanreg.DataError, match=r"the level 'c'.*astype\('category'\)"):
        regressor.predict(pd.DataFrame({"f": ["a", "c"]}))
