"""New rows on which some draws make no sense."""

import numpy as np
import pytest
from scipy import stats

import stanreg
from stanreg import ArgumentError, DataError, Model, StanregWarning, bf, prior
from stanreg.posterior.criteria.scores import log_predictive_density
from tests.support import quick_fit


def risk_fit():
    data = {"y": [0, 1, 1], "x": [-1.0, -2, -3]}
    model = Model("y ~ x", data, stanreg.bernoulli(link="log"), prior=prior("normal(0, 1)"))
    return model.from_draws({"b_Intercept": [-0.5, -1.5], "b_x": [1.0, 1.0]})


def test_a_probability_above_one_has_no_likelihood():
    fit, new = risk_fit(), {"y": [1, 1], "x": [0.0, 1.0]}
    with pytest.warns(StanregWarning, match="1 new row"):
        np.testing.assert_allclose(fit.log_lik(new), [[-0.5, np.nan], [-1.5, -0.5]])
    with pytest.warns(StanregWarning, match="1 new row"):
        fit.fitted(new)
    with pytest.warns(StanregWarning, match="1 new row"):
        assert log_predictive_density(fit._state.prediction(new))[1] == pytest.approx(-0.5 - np.log(2))


def test_an_undefined_first_draw_is_no_missing_value():
    formula = bf("y ~ sqrt(a + x)", "a ~ 1", nl=True, sigma=1)
    model = Model(formula, {"y": [1.0, 2], "x": [1.0, 2]}, prior=prior("normal(0, 1)", nlpar="a"))
    fit, new = model.from_draws({"b_a_Intercept": [0.0, 5.0]}), {"y": [1.0, 1.0], "x": [-1.0, 4.0]}
    np.testing.assert_allclose(fit.log_lik(new)[:, 0], [np.nan, stats.norm.logpdf(1, 2)])
    with pytest.raises(DataError, match="undefined under some draws"):
        fit.waic(new)


def test_kfold_scores_a_row_that_some_draws_rule_out():
    data = {"x": [0.0] * 5 + [1.0] * 5 + [6.0], "y": [0.9, 1.3, 0.7, 1.1, 1.0, 1.2, 0.8, 1.0, 1.4, 0.9, 1.1]}
    fit = quick_fit("y ~ x", data, "inverse.gaussian", prior=prior("normal(0, 1)"))
    with pytest.warns(StanregWarning) as caught:
        found = fit.kfold(folds=[1, 2] * 5 + [3])
    assert any("cannot have" in str(one.message) for one in caught)
    assert np.isfinite(found.estimates).all(axis=None)


@pytest.mark.parametrize("options", [{"allow_new_levels": "no"}, {"re_formula": np.arange(2)}])
def test_options_of_the_wrong_type_are_refused(options):
    with pytest.raises(ArgumentError, match=next(iter(options))):
        risk_fit().fitted(**options)
