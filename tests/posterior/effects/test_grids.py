"""Columns that are neither text nor numbers."""

import numpy as np
import pandas as pd
import pytest

from stanreg import Model
from tests.support import scattered_fit

RNG = np.random.default_rng(1)
CODES = np.arange(36) % 3
FACTORS = {
    "cut": pd.cut(10 * CODES + 5, [0, 10, 20, 30]),
    "period": pd.Categorical(pd.period_range("2020Q1", periods=3, freq="Q")[CODES]),
    "date": pd.Categorical(pd.date_range("2020-01-01", periods=3, tz="UTC")[CODES]),
}


@pytest.fixture(params=FACTORS)
def data(request):
    factor = FACTORS[request.param]
    columns = {"x": RNG.normal(size=36), "z": RNG.normal(size=36), "y": RNG.choice(list("uvw"), 36)}
    return pd.DataFrame(columns | {"f": factor, "g": factor[RNG.permutation(36)]})


def test_effects(data):
    fit = scattered_fit(Model("z ~ x * f + (1 | g)", data), count=1)
    levels = list(data.f.cat.categories)
    means = np.array(
        [fit.posterior_epred(data.assign(f=data.f.array[[k] * 36]), re_formula="~0").mean() for k in range(3)]
    )
    table = fit.avg_predictions(variables="f")
    assert list(table["f"]) == levels
    np.testing.assert_allclose(table["estimate"], means)
    np.testing.assert_allclose(fit.avg_slopes(variables="f")["estimate"], means[1:] - means[0])
    np.testing.assert_allclose(
        fit.avg_comparisons(variables={"f": levels[1:]})["estimate"], np.diff(means)[1]
    )
    assert list(fit.avg_slopes(variables="x", by="f")["f"]) == levels
    figure = fit.conditional_effects(["f", "x:f", "g"], re_formula=None).plot(points=True)
    assert len(figure.axes[0].get_xticklabels()) == 3
    assert np.isfinite(figure.axes[0].collections[0].get_offsets()).all(axis=1).sum() == 36
    assert len(fit.conditional_effects("x", {"f": levels[:2]}).plot(points=True).axes) == 2


def test_plots_of_categories(data):
    fit = scattered_fit(Model("f ~ x + z + g", data, "categorical"), count=2)
    assert len(fit.plot_probabilities(by="g").axes[0].get_xticklabels()) == 3
    assert len(fit.conditional_effects("g").plot(points=True).axes[0].lines) == 3
    assert fit.plot_boundaries(conditions={"g": data.g.iloc[0]}, resolution=10).axes


def test_netcdf(data, tmp_path):
    import xarray as xr

    fit = scattered_fit(
        Model("f ~ x + (1 | g)", data.set_index(data.f.rename("row")), "categorical"), count=2
    )
    fit.to_arviz().to_netcdf(str(tmp_path / "fit.nc"))
    with xr.open_dataset(tmp_path / "fit.nc", group="posterior") as saved:
        assert list(saved["g"].values) == [str(level) for level in data.g.cat.categories]


@pytest.mark.parametrize("zone", [None, "Europe/Oslo"])
def test_dates_in_as_numeric_are_numbers_of_days(zone):
    day = pd.date_range("1970-01-01", periods=21, tz=zone)
    data = pd.DataFrame({"day": day, "x": RNG.normal(size=21), "y": RNG.normal(size=21)})
    draws = pd.DataFrame({"b_Intercept": [0.0], "b_as.numericday": [0.5], "b_x": [0.0], "sigma": [1.0]})
    fit = Model("y ~ as.numeric(day) + x", data).from_draws(draws)
    line = fit.posterior_epred()[0]
    np.testing.assert_allclose(fit.avg_slopes(variables="day")["estimate"], [0.5], rtol=1e-6)
    np.testing.assert_allclose(fit.avg_comparisons(variables={"day": 7})["estimate"], [3.5])
    np.testing.assert_allclose(fit.avg_comparisons(variables={"day": "iqr"})["estimate"], [5])
    np.testing.assert_allclose(fit.avg_predictions(variables="day")["estimate"], line[::5])
    effects = fit.conditional_effects(["day", "x", "x:day"], resolution=21)
    assert list(effects["day"]["day"]) == list(day)
    np.testing.assert_allclose(effects["x"]["estimate__"], line[10])
    assert len(effects.plot(points=True).axes[0].lines) == 1
