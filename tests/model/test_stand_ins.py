"""Simulating from the priors without a response."""

import numpy as np
import pandas as pd
import pytest

import stanreg
from stanreg import DataError, Model, prior
from tests.families.recipes import NAMES, recipe
from tests.support import quick_fit, scattered_fit

X = pd.DataFrame({"x": np.linspace(-1, 1, 9)})
ONLY = {"prior": prior("normal(0, 1)"), "sample_prior": "only"}


@pytest.fixture(scope="module")
def fit():
    priors = (
        prior("normal(0, 1)")
        + prior("normal(50, 2)", class_="Intercept")
        + prior("constant(3)", class_="sigma")
    )
    return quick_fit("y ~ x", X, prior=priors, sample_prior="only", iter=2000)


def test_the_draws_follow_the_priors(fit, tmp_path):
    fit.save(tmp_path / "fit")
    drawn = stanreg.load(tmp_path / "fit").posterior_predict(seed=1)[:, -1]
    assert (drawn.mean(), drawn.std()) == pytest.approx((50, np.sqrt(4 + 1 + 9)), abs=0.3)
    assert list(fit.data) == ["x"] and len(fit.conditional_effects("x").data)
    assert "observed_data" not in fit.to_arviz()
    assert "priors alone" in fit.report(tmp_path / "fit.html").read_text("utf-8")


def test_nothing_takes_the_stand_ins_for_data(fit):
    for method in (fit.log_lik, fit.residuals, fit.pp_check, fit.bayes_R2, fit.loo):
        with pytest.raises(stanreg.StanregError, match=r"without any|ignore the data"):
            method()
    with pytest.raises(DataError, match="no column 'y'"):
        fit.update(sample_prior="no")


def test_default_priors_are_those_of_a_standardised_response():
    table = Model("y | trunc(lb = 100) ~ x", X, **ONLY).default_prior()
    assert set(table.prior) == {"", "student_t(3, 0, 2.5)"}


@pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
@pytest.mark.parametrize("name", NAMES)
def test_every_family_simulates_or_says_what_it_needs(name):
    formula, data, family = recipe(name, 30)
    response = Model.unchecked(formula, data, family).responses[0]
    columns, labels = response.syntax.response_columns, response.family.categories
    data = data.drop(columns=columns)
    if labels and len(columns) == 1 and not family.unit:
        with pytest.raises(DataError, match="empty column"):
            Model.unchecked(formula, data, family, **ONLY)
        data[columns[0]] = pd.Categorical([None] * 30, labels, ordered=True)
    if name in ("shifted_lognormal", "wiener", "cox"):
        with pytest.raises(DataError, match="from the response"):
            Model.unchecked(formula, data, family, **ONLY)
    else:
        assert len(scattered_fit(Model.unchecked(formula, data, family, **ONLY), 2).posterior_predict()) == 2
