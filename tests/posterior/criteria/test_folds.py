import numpy as np
import pandas as pd
import pytest

from stanreg import Model, StanregError
from stanreg.posterior.criteria.folds import assign_folds

DATA = pd.DataFrame({"y": np.arange(24.0), "g": np.repeat(list("abcdef"), 4), "h": ["u"] * 18 + ["v"] * 6})


def folds_of(K=None, folds=None, group=None, data=DATA):
    fit = Model("y ~ 1", data).from_draws({"b_Intercept": [0], "sigma": [1]})
    return assign_folds(fit._state.prediction(), K, folds, group, np.random.default_rng(0))


def test_kinds_of_folds():
    assert sorted(np.bincount(folds_of())) == [2] * 6 + [3] * 4
    assert list(folds_of(folds="loo")) == list(range(24))
    assert pd.crosstab(folds_of(3, "stratified", "h"), DATA["h"]).to_numpy().tolist() == [[6, 2]] * 3
    grouped = pd.crosstab(folds_of(3, "grouped", "g"), DATA["g"])
    assert ((grouped == 4).sum(axis=1) == 2).all()
    assert list(folds_of(folds=[7, 3] * 12)) == [1, 0] * 12


@pytest.mark.filterwarnings("ignore:Dropped")
def test_a_group_follows_the_rows_that_the_model_kept():
    data = DATA.assign(y=DATA["y"].mask(DATA.index < 3))
    expected = list(np.repeat(range(6), 4)[3:])
    assert list(folds_of(group="g", data=data.set_axis([0] * 24))) == expected
    assert list(folds_of(group=data["g"][:2:-1], data=data)) == expected


@pytest.mark.parametrize(
    "arguments",
    [
        {"K": 1}, {"K": 25}, {"K": 2.5}, {"folds": "grouped"}, {"folds": "random", "group": "g"}, {"folds": "all"},
        {"folds": [1, 2]}, {"folds": [1] * 24}, {"folds": [1, None] * 12}, {"folds": 3}, {"group": "absent"},
        {"K": 7, "group": "g"}, {"K": 3, "folds": "loo"}, {"K": 3, "folds": [1, 2] * 12},
    ],
)  # fmt: skip
def test_bad_folds_are_refused(arguments):
    with pytest.raises(StanregError):
        folds_of(**arguments)
