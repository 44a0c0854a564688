"""`s(bs = "mrf")`."""

import numpy as np
import pandas as pd
import pytest

import stanreg
from stanreg import DataError, FormulaError, Model
from stanreg.terms.smooth import Smooth
from tests.support import assert_stan_matches_numpy, scattered_fit

DATA = pd.DataFrame({"y": np.arange(8.0), "f": list("abcdeaac")})
NB = {"a": ["b", "c"], "b": ["a", "c"], "c": ["a", "b", "d"], "d": ["c", "e"], "e": ["d"]}
ADJACENT = pd.DataFrame([[float(b in NB[a]) for b in NB] for a in NB], list(NB), list(NB))
FORMULA = 'y ~ s(f, bs = "mrf", xt = list(nb = map))'
# tcrossprod(standata(y ~ s(f, bs = "mrf", xt = list(nb = nb)), ...)$Zs_1_1)[1, 1:5], and the same with k = 3
FULL = [1.78125, 0.28125, -0.46875, -1.96875, -2.71875]
LOW_RANK = [0.194125, 0.06055, -0.057997, -0.234492, -0.292439]


@pytest.mark.parametrize(
    ("settings", "given", "expected"),
    [
        ("xt = list(nb = map)", NB, FULL),
        ("xt = list(nb = map)", ADJACENT.iloc[::-1], FULL),
        ("xt = list(penalty = map)", np.diag(ADJACENT.sum()) - ADJACENT, FULL),
        ("k = 3, xt = list(nb = map)", NB, LOW_RANK),
    ],
)
def test_the_prior_covariance_is_that_of_brms(settings, given, expected):
    model = Model(f'y ~ s(f, bs = "mrf", {settings})', DATA, data2={"map": given})
    columns = model.terms_of(Smooth)[0].matrix(model.rows)
    np.testing.assert_allclose((columns @ columns.T)[0, :5], expected, atol=2e-6)


def test_an_area_without_rows_is_centred_on_its_neighbours():
    model = Model(FORMULA, DATA[DATA.f != "d"], data2={"map": NB})
    c, d, e = model.terms_of(Smooth)[0].matrix(type(model.rows)(pd.DataFrame({"f": list("cde")})))
    surprise = d - (c + e) / 2
    np.testing.assert_allclose([surprise @ c, surprise @ e], 0, atol=1e-10)
    assert surprise @ surprise > 0.1


def test_a_map_in_parts_is_fitted_saved_and_plotted(tmp_path):
    parts = NB | {"c": ["a", "b"], "d": ["e"]}
    model = Model(FORMULA, DATA, data2={"map": parts})
    assert_stan_matches_numpy(model)
    fit = scattered_fit(model)
    assert "bs_sf_1" in fit.variables()
    fit.save(tmp_path / "fit")
    loaded = stanreg.load(tmp_path / "fit")
    np.testing.assert_allclose(loaded.posterior_epred(DATA[::-1])[:, ::-1], fit.posterior_epred())
    assert loaded.conditional_smooths().plot()


@pytest.mark.parametrize(
    ("formula", "given", "error", "message"),
    [
        ('y ~ s(f, bs = "mrf")', NB, FormulaError, "needs its map"),
        ("y ~ s(y, xt = list(nb = map))", NB, FormulaError, "xt is not supported"),
        (FORMULA.replace("(f", "(y"), NB, FormulaError, "needs a factor"),
        (FORMULA, NB | {"e": []}, DataError, "'d' lists 'e', which does not"),
        (FORMULA, NB | {"e": [4]}, DataError, "by their labels"),
        (FORMULA, ADJACENT.iloc[1:, 1:], DataError, "lacks 'a'"),
        (FORMULA, ADJACENT / 2, DataError, "only 0 and 1"),
        (FORMULA.replace("nb", "penalty"), ADJACENT, DataError, "semi-definite"),
    ],
)
def test_refusals(formula, given, error, message):
    with pytest.raises(error, match=message):
        Model(formula, DATA, data2={"map": given})
