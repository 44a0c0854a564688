import numpy as np
import pandas as pd
import pytest

from stanreg import ArgumentError, Model, bf, prior
from tests.support import scattered_fit

RNG = np.random.default_rng(1)
AGE = np.tile(np.arange(50, 81), 2)
DATA = pd.DataFrame({"age": AGE, "x": AGE - 50, "g": np.arange(62) % 4, "y": RNG.normal(size=62)})


def fit_with(formula, data=DATA, **values):
    model = Model(formula, data)
    return model.from_draws(scattered_fit(model, count=3).as_draws_df().assign(**values))


def curve(text, **values):
    formula = bf(f"y ~ {text}", "a + k ~ 1", nl=True)
    model = Model(formula, DATA, prior=[prior("normal(0, 1)", nlpar=name) for name in "ak"])
    draws = {f"b_{name}_Intercept": value for name, value in values.items()}
    return model.from_draws(pd.DataFrame(draws).assign(sigma=1.0))


@pytest.mark.parametrize(
    "term",
    [
        "I(age >= 65)", "I(age > 50)", "I(age == 65)", "I(age %in% c(60, 70))", "I(age %/% 10)", "floor(age / 5)",
        "I(age >= 65) + I(age > 65)", "cut(age, c(50, 60, 70, 80), include.lowest = TRUE)", "(I(age >= 65) | g)",
        "(1 | age)", "(1 | factor(age))", "(1 | g:age)", "(1 | cut(age, 3))",
    ],
)  # fmt: skip
def test_jumps_and_groups_are_no_part_of_a_slope(term):
    fit = fit_with(f"y ~ age + {term}", b_age=0.1)
    for options in ({}, {"eps": 0.5}):
        np.testing.assert_allclose(fit.slopes(**options)[["conf_low", "conf_high"]], 0.1, rtol=1e-6)


def test_a_row_at_a_jump_has_the_slope_of_its_own_piece():
    for sign in (">=", ">"):
        model = Model(f"y ~ age * I(age {sign} 65)", DATA)
        names = [name for one in model.parameters for name in one.names]
        draws = pd.DataFrame({name: [0.3 if ":" in name else 0.1] for name in names})
        expected = 0.1 + 0.3 * DATA.eval(f"age {sign} 65")
        np.testing.assert_allclose(model.from_draws(draws).slopes()["estimate"], expected, rtol=1e-6)


def test_a_step_keeps_the_grouping_and_named_values_set_it():
    fit = fit_with("y ~ age + (1 | age)", b_age=0.1)
    np.testing.assert_allclose(fit.avg_comparisons()["estimate"], 0.1)
    by_hand = np.median(np.diff(fit.posterior_epred({"age": [60, 70]})))
    np.testing.assert_allclose(fit.avg_comparisons(variables={"age": (60, 70)})["estimate"], by_hand)


@pytest.mark.parametrize("term", ["sqrt(x)", "I(x^0.9)", "sqrt(30 - x)", "s(sqrt(x), k = 4)", "asin(x / 30)"])
@pytest.mark.parametrize("eps", [None, 0.01])
def test_an_infinite_slope_is_refused(term, eps):
    with pytest.raises(ArgumentError, match=r"\(.*x.*\) has no finite slope where x is 3?0 .*comparisons"):
        fit_with(f"y ~ {term}").avg_slopes(eps=eps)


def test_finite_slopes_of_a_root():
    fit = fit_with("y ~ sqrt(x)", b_sqrtx=2.0)
    np.testing.assert_allclose(fit.slopes({"x": [1e-9, 4, np.nan]})["estimate"], [10**4.5, 0.5, np.nan], 2e-4)
    np.testing.assert_allclose(fit.avg_slopes(slope="dyex")["estimate"], np.sqrt(DATA.x).mean(), rtol=1e-4)


def test_a_steep_transform_gets_a_shorter_step():
    fit = fit_with("y ~ 0 + log(x + 0.0001)")
    slope = np.median(fit.draws[fit.variables()[0]])
    np.testing.assert_allclose(fit.slopes()["estimate"], slope / (DATA.x + 0.0001), rtol=2e-4)


def test_non_linear_curves():
    with pytest.raises(ArgumentError, match="no finite slope where x is 0"):
        curve("a * x^k", a=[1.0], k=[0.5]).avg_slopes()
    squared = curve("a * x^k", a=[1.0], k=[2.0]).slopes()
    np.testing.assert_allclose(squared["estimate"], 2 * DATA.x, rtol=1e-4, atol=1e-4)
    change_point = curve("a * x + 5 * step(x - k)", a=0.1, k=np.linspace(9.99, 10.01, 100))
    np.testing.assert_allclose(change_point.avg_slopes()[["conf_low", "conf_high"]], 0.1, rtol=1e-5)


def test_a_conditional_effect_stays_in_one_group():
    table = fit_with("y ~ age + (1 | age)", b_age=0.1).conditional_effects(re_formula=None)["age"]
    np.testing.assert_allclose(np.diff(table["estimate__"]) / np.diff(table["age"]), 0.1)
