"""`posterior_predict(output=)`, against SciPy and against each family's own draws."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from stanreg import ArgumentError, FamilyError, Model
from tests.families.recipes import NAMES, recipe
from tests.support import scattered_fit

pytestmark = pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")


def fixed(formula, data, family, count=1, **values):
    return Model(formula, data, family).from_draws(pd.DataFrame(values, range(count)))


def test_a_normal_with_known_errors():
    data = pd.DataFrame({"y": [0.0, 1, 5], "s": [1.0, 2, 3]})
    predict = fixed(
        "y | se(s, sigma = TRUE) ~ 1", data, "gaussian", b_Intercept=1.0, sigma=2.0
    ).posterior_predict
    law = stats.norm(1, np.hypot(2, data.s))
    np.testing.assert_allclose(predict(output="probability")[0], law.cdf(data.y))
    np.testing.assert_allclose(predict(output="pit")[0], law.cdf(data.y))
    np.testing.assert_allclose(
        predict(output="probability", q=90, lower_tail=False, log=True)[0], law.logsf(90)
    )
    np.testing.assert_allclose(predict(data[["s"]], output="density", q=[3, 2, 1])[0], law.pdf([3, 2, 1]))
    np.testing.assert_allclose(predict(output="quantile", p=0.1, lower_tail=False)[0], law.isf(0.1))


def test_truncated_counts_keep_their_lower_bound():
    fit = fixed(
        "y | trunc(lb = 2, ub = 6) ~ 1", {"y": [2, 3, 4, 5, 6, 2, 2]}, "poisson", b_Intercept=np.log(3)
    )
    values = [1, 2, 3, 4, 5, 6, 7]
    mass = stats.poisson.pmf(values, 3) * [0, 1, 1, 1, 1, 1, 0]
    mass /= mass.sum()
    np.testing.assert_allclose(fit.posterior_predict(output="density", q=values)[0], mass)
    np.testing.assert_allclose(fit.posterior_predict(output="probability", q=values)[0], mass.cumsum())
    assert (fit.posterior_predict(output="density", q=2.5) == 0).all()
    assert (fit.posterior_predict(output="quantile", p=0.001) == 2).all()


def test_a_censored_response_takes_a_random_place_beyond_its_limit():
    fit = fixed("y | cens(c) ~ 1", {"y": [1.0, 1], "c": [0, 1]}, "exponential", 2000, b_Intercept=0.0)
    pit = fit.posterior_predict(output="pit", seed=1)
    np.testing.assert_allclose(pit[:, 0], 1 - np.exp(-1))
    assert stats.kstest(pit[:, 1], stats.uniform(1 - np.exp(-1), np.exp(-1)).cdf).pvalue > 0.01


@pytest.mark.parametrize("name", NAMES)
def test_each_family_agrees_with_its_own_draws(name):
    formula, data, family = recipe(name, rows=36)
    fit = scattered_fit(Model(formula, data, family), 1, radius=0.3)
    family = fit.model.responses[0].family
    unordered = family.categories and family.intercept != "thresholds"
    if unordered or family.unit or name == "wiener":
        with pytest.raises(FamilyError, match=family.name):
            fit.posterior_predict(output="probability")
        return
    np.testing.assert_allclose(fit.posterior_predict(output="density", log=True), fit.log_lik())
    rows = data.iloc[np.zeros(600, int)]
    drawn = fit.posterior_predict(rows, seed=1)[0]
    if name != "cox":  # Its draws stop at the end of follow-up.
        pit = fit.posterior_predict(rows, output="pit", q=drawn, seed=2)[0]
        assert stats.kstest(pit, "uniform").pvalue > 0.001
    if drawn.dtype.kind in "if":
        quantile = fit.posterior_predict(rows[:1], output="quantile", p=0.4).item()
        assert (drawn < quantile).mean() < 0.47
        assert (drawn <= quantile).mean() > 0.33


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"output": "quantile"}, "needs p"),
        ({"output": "quantile", "p": 1.5}, "needs p"),
        ({"q": 1}, "q belongs to"),
        ({"output": "density", "q": [1, 2]}, "each of the 3 rows"),
        ({"output": "density", "q": "a"}, "needs numbers"),
        ({"output": "cdf"}, "probability"),
    ],
)
def test_bad_arguments(arguments, cause):
    fit = fixed("y ~ 1", {"y": [0, 1, 3]}, "poisson", b_Intercept=0.0)
    with pytest.raises(ArgumentError, match=cause):
        fit.posterior_predict(**arguments)
