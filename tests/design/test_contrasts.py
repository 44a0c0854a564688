"""`C()`, `interaction()` and unused levels. Expected values are R's."""

import numpy as np
import pandas as pd
import pytest

import stanreg
from stanreg import DataError, FormulaError, Model, model_matrix, prior
from tests.support import scattered_fit

D = pd.DataFrame({"f": list("abc") * 4, "h": list("uuuvvv") * 2, "y": np.sin(np.arange(12))})
FILLED = [[1, 0.4082483], [0, -0.8164966], [-1, 0.4082483]]


@pytest.mark.parametrize(
    ("contrasts", "rows", "suffixes"),
    [
        ('"sum"', [[1, 0], [0, 1], [-1, -1]], "1 2"),
        ("contr.sum(3)", [[1, 0], [0, 1], [-1, -1]], "1 2"),
        ("helmert", [[-1, -1], [1, -1], [0, 2]], "1 2"),
        ('"treatment", base = 2', [[1, 0], [0, 0], [0, 1]], "1 3"),
        ('contr.treatment, base = "c"', [[1, 0], [0, 1], [0, 0]], "a b"),
        ('"poly", 1', [[-0.7071068], [0], [0.7071068]], ".L"),
        ("matrix(c(1, 0, -1), 3)", FILLED, "1 2"),
        ("matrix(c(1, 2, 0, 1, 3, 3), ncol = 2, byrow = TRUE)", [[1, 2], [0, 1], [3, 3]], "1 2"),
        ("cbind(p = c(1, 0, -1), q = c(1, 1, -2) / 2)", [[1, 0.5], [0, 0.5], [-1, -1]], "p q"),
        ("M", [[0, 1], [2, 0], [0, 0]], "s t"),
    ],
)
def test_chosen_contrasts(contrasts, rows, suffixes):
    M = pd.DataFrame([[0, 0], [0, 1], [2, 0]], list("cab"), list("st"))
    matrix = model_matrix(f"~ C(f, {contrasts})", D, data2={"M": M}).iloc[:3, 1:]
    np.testing.assert_allclose(matrix, rows, atol=1e-7)
    assert all(name.endswith(end) for name, end in zip(matrix, suffixes.split(), strict=True))


def test_interaction():
    assert list(model_matrix("~ interaction(f, h)", D))[1:] == [
        f"interactionfh{cell}" for cell in ("b.u", "c.u", "a.v", "b.v", "c.v")
    ]
    matrix = model_matrix('~ 0 + interaction(f, h, sep = "_", lex.order = TRUE)', D.iloc[:5])
    assert [name[-3:] for name in matrix] == ["a_u", "a_v", "b_u", "b_v", "c_u"]
    assert matrix.to_numpy().argmax(axis=1).tolist() == [0, 2, 4, 1, 3]
    with pytest.raises(DataError, match="two combinations"):
        model_matrix("~ interaction(a, b)", {"a": ["x.y", "x"], "b": ["z", "y.z"]})


def test_they_predict_for_one_new_row_after_saving(tmp_path):
    M = np.array([[1.0, 0], [0, 2], [-1, -1]])
    fit = scattered_fit(Model("y ~ C(f, M) * C(h, sum) + (1 | interaction(f, h))", D, data2={"M": M}))
    fit.save(tmp_path / "fit")
    fit = stanreg.load(tmp_path / "fit")
    np.testing.assert_allclose(fit.posterior_epred(D.iloc[[5]]), fit.posterior_epred()[:, [5]])
    assert len(fit.avg_comparisons()) == 3 and len(fit.conditional_effects("f").data) == 3
    with pytest.raises(DataError, match="'d'"):
        fit.posterior_epred({"f": ["d"], "h": ["u"]})


@pytest.mark.parametrize(
    ("contrasts", "message"),
    [
        ('"summ"', "unknown contrasts"),
        ('"sum", base = 2', "base="),
        ('"treatment", base = 4', "no level"),
        ("c(1, 1, 1)", "constant"),
        ("c(1, -1)", "a row for each level"),
        ("contr.sum(4)", "3 levels"),
    ],
)
def test_refusals(contrasts, message):
    with pytest.raises(FormulaError, match=message):
        model_matrix(f"~ C(f, {contrasts})", D)


def test_unused_levels_stay_on_request(tmp_path):
    data = D.assign(f=pd.Categorical(D.f, list("azbc")), h=pd.Categorical(D.h, list("uvw")))
    with pytest.warns(stanreg.StanregWarning, match="only the priors"):
        model = Model("y ~ f + (1 | h)", data, prior=prior("normal(0, 1)"), drop_unused_levels=False)
    assert len(model.standata()["means_X"]) == model.standata()["G_1"] == 3
    scattered_fit(model).save(tmp_path / "fit")
    fit = stanreg.load(tmp_path / "fit")
    d = fit.as_draws_df()
    expected = d.b_Intercept + d.b_fz + d["r_h[w,Intercept]"]
    np.testing.assert_allclose(fit.posterior_epred({"f": ["z"], "h": ["w"]})[:, 0], expected)
    with pytest.raises(stanreg.ImproperPosteriorError, match="b_fz"):
        Model("y ~ f", data, drop_unused_levels=False)
    kept = Model.unchecked("f ~ 1", data, "categorical", drop_unused_levels=False)
    assert set(kept.default_prior().dpar) == {"muz", "mub", "muc"}
