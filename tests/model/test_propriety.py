import numpy as np
import pandas as pd
import pytest

import stanreg
from stanreg import ImproperPosteriorError, Model, family, prior
from tests.support import outside_data, quick_fit

WEAK = prior("normal(0, 5)")


@pytest.fixture
def data(sim):
    return sim.assign(
        split=(sim.x > 0.8).astype(int),
        quasi=np.where(sim.a == "low", 1, sim.bin),
        zeros=np.where(sim.a == "mid", 0, sim["count"]),
        band=np.digitize(sim.x, [-0.5, 0.5]) + 1,
        corner=np.where(sim.z > 4, "far", sim["mode"]),
        jointly=(sim.x + sim.z > 3).astype(int),
        double=2 * sim.x + 3,
        same=1.0,
    )


@pytest.mark.parametrize(
    ("formula", "kind", "named", "spared"),
    [
        ("split ~ z + x", "bernoulli", "b_x", "b_z"),
        ("quasi ~ x + a", "bernoulli", "b_alow", "b_x"),
        ("split ~ x + (1 | g)", family("bernoulli", "probit"), "b_x", "sd"),
        ("jointly ~ x + z", "bernoulli", "'b_x', 'b_z'", "Intercept"),
        ("zeros ~ x + a", "poisson", "b_amid", "b_x"),
        ("corner ~ z", "categorical", "b_mufar_z", "b_mucar"),
        ("band ~ x", "cumulative", "b_x", "Intercept"),
        ("band ~ cs(x)", "sratio", "bcs_x", "Intercept"),
        ("y ~ x + z + double", "gaussian", "'b_x', 'b_double'", "b_z"),
        ("y ~ x + same", "gaussian", "b_same", "b_x"),
        ("y ~ a:b", "gaussian", "b_alow:bctl", "sigma"),
        ("mode ~ x", family("categorical", refcat=pd.NA), "b_mubus_x", "Intercept"),
    ],
)
def test_improper_posteriors_are_refused_with_columns_and_a_prior(data, formula, kind, named, spared):
    with pytest.raises(ImproperPosteriorError, match=r"prior\('normal\(0, 5\)', class_='b'\)") as refusal:
        Model(formula, data, kind)
    assert named in str(refusal.value)
    assert spared not in str(refusal.value)
    assert "b" in set(stanreg.default_prior(formula, data, kind)["class"])


def test_one_overlapping_row_in_many_is_enough():
    x = np.linspace(-1, 1, 20_000)
    y = (x > 0).astype(int)
    with pytest.raises(ImproperPosteriorError):
        Model("y ~ x", {"x": x, "y": y}, "bernoulli")
    y[12_345] = 0
    assert len(Model("y ~ x", {"x": x, "y": y}, "bernoulli").data) == 20_000


def test_a_softmax_is_judged_jointly():
    assert len(Model("Y ~ X1 + X2", outside_data("SoftmaxRegData1"), "categorical").data) == 475


def test_a_bound_on_the_runaway_side_is_enough(data):
    assert Model("split ~ x", data, "bernoulli", prior=prior("", ub=3)).stancode()
    with pytest.raises(ImproperPosteriorError):
        Model("split ~ x", data, "bernoulli", prior=prior("", lb=0))


def test_rows_without_weight_do_not_count(data):
    data.loc[0, "split"] = 1 - data.loc[0, "split"]
    with pytest.raises(ImproperPosteriorError):
        Model("split | weights(wt) ~ x", data.assign(wt=np.arange(len(data)) > 0), "bernoulli")


def test_under_proper_priors_separation_fits_and_aliasing_warns(data):
    fit = quick_fit("corner ~ z", data, "categorical", prior=WEAK)
    np.testing.assert_allclose(fit.posterior_epred().sum(axis=2), 1)
    with pytest.warns(stanreg.StanregWarning, match="'b_x', 'b_double'"):
        Model("y ~ x + z + double", data, prior=WEAK)
