import warnings

import numpy as np
import pandas as pd
import pytest

from stanreg import ArgumentError, DataError, StanregWarning, brm_multiple, load
from stanreg.core.diagnostics import rhat

QUICK = {"backend": "stanli", "chains": 2, "seed": 1, "silent": True}


def test_pooled_draws_share_one_basis_and_are_judged_within(sim, tmp_path, monkeypatch):
    sets = [sim, sim.assign(x=3 * sim.x + 1)]
    with warnings.catch_warnings(action="error", category=StanregWarning):
        fit = brm_multiple("y ~ scale(x)", sets, file=tmp_path / "fit", iter=3000, **QUICK)
    slopes = fit.draws["b_scalex"].reshape(2, -1)
    for data, draws in zip(sets, slopes, strict=True):
        least_squares = np.polyfit((data.x - sim.x.mean()) / sim.x.std(), data.y, 1)[0]
        assert draws.mean() == pytest.approx(least_squares, abs=0.15 * draws.std())
    assert rhat(slopes.reshape(4, -1)) > 1.2
    assert fit.rhats["b_scalex"].tolist() == pytest.approx(rhat(slopes.reshape(2, 2, -1)))
    assert fit.summarise_draws()["rhat"].max() == fit.rhats.max(axis=None) < 1.01
    assert "Warning" not in repr(fit) and "2 imputed data sets" in repr(fit)
    assert repr(load(tmp_path / "fit")) == repr(load(fit.save(tmp_path / "copy"))) == repr(fit)
    with pytest.raises(ArgumentError, match="brm_multiple"):
        fit.update(iter=100)

    monkeypatch.setattr("stanreg.batch.multiple.sample", lambda *_: 1 / 0)
    assert repr(brm_multiple("y ~ scale(x)", sets, file=tmp_path / "fit", iter=3000, **QUICK)) == repr(fit)
    with pytest.raises(ZeroDivisionError):
        brm_multiple("y ~ scale(x)", [sim, sim], file=tmp_path / "fit", iter=3000, **QUICK)


def test_problems_name_their_data_set(sim):
    with pytest.warns(StanregWarning) as caught:
        fit = brm_multiple("mode ~ x", [sim, sim], "categorical", iter=60, **QUICK)
    assert str(caught[0].message).startswith("Data set 1: ") and "too: 2" in str(caught[-1].message)
    first, second = fit.draws["b_mucar_x"].reshape(2, -1)
    assert (first != second).all()
    assert len(fit.relevel("car").rhats) == 2


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.assign(a=d.a.replace("high", "great")),
        lambda d: d.assign(a=pd.Categorical(d.a, ["mid", "low", "high"])),
        lambda d: d.assign(h=d.h + 100),
        lambda d: d.drop(columns="a"),
    ],
)
def test_data_sets_that_cannot_be_pooled(sim, change):
    with pytest.raises(DataError, match="Data set 2"):
        brm_multiple("y ~ a + (1 | h)", [sim, change(sim)], **QUICK)


def test_one_table_is_not_a_list_of_them(sim):
    with pytest.raises(ArgumentError, match="list of tables"):
        brm_multiple("y ~ x", sim)


def test_each_data_set_has_its_own_measurements():
    rng = np.random.default_rng(0)
    x = rng.normal(size=40)
    first = pd.DataFrame({"x": x, "error": 0.05, "y": x + rng.normal(0, 0.2, 40)})
    with warnings.catch_warnings(action="ignore", category=StanregWarning):
        fit = brm_multiple("y ~ me(x, error)", [first, first.assign(x=-x)], iter=400, **QUICK)
    slopes = fit.as_draws_df().groupby(".chain").bsp_mexerror.mean()
    np.testing.assert_allclose(slopes, [1, 1, -1, -1], atol=0.15)
