"""What holds for every special kind of term."""

from functools import cache

import numpy as np
import pytest

import stanreg
from stanreg import Model
from stanreg.codegen.render import render
from stanreg.model.program import Program
from tests.support import assert_stan_matches_numpy, scattered_fit
from tests.terms.special import MODELS, SERIAL, model_of, table

model = cache(model_of)


@cache
def fitted(name):
    return scattered_fit(model(name), count=4)


@pytest.mark.parametrize("name", MODELS)
def test_stan_matches_numpy(name):
    assert_stan_matches_numpy(model(name))


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_fit_predicts_the_same(name, tmp_path):
    fitted(name).save(tmp_path / "fit.stanreg")
    loaded = stanreg.load(tmp_path / "fit.stanreg")
    np.testing.assert_allclose(loaded.posterior_epred(), fitted(name).posterior_epred(), rtol=1e-12)
    np.testing.assert_allclose(loaded.log_lik(), fitted(name).log_lik(), rtol=1e-12)


@pytest.mark.parametrize("name", [name for name in MODELS if name not in SERIAL])
def test_a_row_does_not_depend_on_the_others(name):
    fit, rows = fitted(name), [77, 3, 40]
    np.testing.assert_allclose(fit.posterior_epred(fit.data.iloc[rows]), fit.posterior_epred()[:, rows], 1e-8)
    np.testing.assert_allclose(fit.log_lik(fit.data.iloc[[3]]), fit.log_lik()[:, [3]], 1e-8)


@pytest.mark.parametrize(
    ("name", "column"),
    [("mo", "o"), ("s", "z"), ("s", "b"), ("gp", "time"), ("gp approximate", "z"), ("ar", "x")],
)
def test_a_missing_value_spoils_its_row_alone(name, column):
    data = fitted(name).data
    data[column] = data[column].mask(data.index == 5)
    spoiled = np.isnan(fitted(name).posterior_epred(data)).any(axis=0)
    assert np.flatnonzero(spoiled).tolist() == [5]


@pytest.mark.parametrize("name", MODELS)
def test_the_cached_program_serves_other_data(name):
    assert render(Program(model(name), generic=True)) == render(Program(model_of(name, 150), generic=True))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ car(W, gr = g)", "needs data2"),
        ("y ~ te(x, z)", r"te\(\) terms are not supported"),
        ("y ~ sar(W)", "needs data2"),
        ("y ~ (1 + s(x, bs = 'cr') | g)", r"s\(\) is a special term"),
        ("y ~ s(x):b", "cannot be an interaction"),
        ("y ~ mo(o):s(x)", "special term"),
        ("y ~ mo(x)", "whole numbers or ordered levels"),
        ("y ~ mo(a)", "whole numbers or ordered levels"),
        ("y ~ s(x, bs = 're')", "write factor"),
        ("y ~ s(x, z, bs = 'cr')", "takes one covariate"),
        ("y ~ s(x, fx = TRUE)", "no argument 'fx'"),
        ("y ~ s(x, 5)", "named settings"),
        ("y ~ s(ord)", "too few for k = 10"),
        ("y ~ s(a)", "needs numbers"),
        ("y ~ s(x, k = 100000)", "past the limit"),
        ("y ~ x + s(x)", "cannot tell"),
        ("y ~ gp(x, cov = 'periodic')", "exp_quad"),
        ("y ~ gp(x, z, w, k = 50)", "past the limit"),
        ("y ~ gp(x, k = 5, c = 0.2)", "beyond the boundary"),
        ("y ~ car(W)", "names each row's area"),
        ("y ~ s(x, z, bs = 'fs')", "numbers and one factor"),
        ("y ~ ar(time)", "repeats a time"),
        ("y ~ ar(g)", "order of the times is unknown"),
        ("y ~ ar(time, g) + ma(time, g)", "write arma"),
        ("y ~ ar(time, g, p = 40)", "longer than its order"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(stanreg.StanregError, match=message):
        Model(formula, table(80))


def test_a_mixture_as_text_is_told_its_constructor():
    with pytest.raises(stanreg.StanregError, match=r"write mixture\('gaussian'"):
        Model("y ~ x", table(), "mixture(gaussian, gaussian)")
