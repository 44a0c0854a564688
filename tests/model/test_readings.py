"""Formulas and responses that are easily read as another model."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stanreg
from stanreg import DataError, FormulaError, LimitError, Model, StanregError, StanregWarning, bf, prior
from stanreg.formula.update import update_formula
from tests.support import assert_stan_matches_numpy, quick_fit

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({name: RNG.uniform(0.2, 2, 48) for name in "xyz"})
DATA = DATA.assign(
    f=list("abc") * 16, h=list("uv") * 24, g=np.repeat(list("pqrs"), 12), r=RNG.integers(1, 5, 48)
)
DATA = DATA.assign(high=DATA.x > 1, late=DATA.z > 1)
WEAK = prior("normal(0, 1)")


def at(model, **draw):
    return model.from_draws(pd.DataFrame([draw]))


def columns(formula, family="gaussian", dpar="mu"):
    return Model(formula, DATA, family).response().predictors[dpar].population.design.columns


@pytest.mark.parametrize(
    ("curve", "advice"),
    [
        ("a * x + (1 | g)", r"'a ~ 1 \+ \(1 \| g\)'"),
        ("exp(a * x + (z || g))", r"\(z \|\| g\)"),
        ("x * (a + (1 | p | g))", r"\(1 \| p \| g\)"),
        ("x * (1 | g) + a", r"\(1 \| g\)"),
        ("a * x | g", r"'a ~ 1 \+ \(1 \| g\)'"),
    ],
)
def test_a_group_term_in_a_curve_is_refused(curve, advice):
    with pytest.raises(FormulaError, match=advice):
        Model(bf(f"y ~ {curve}", "a ~ 1", nl=True), DATA)


@pytest.mark.parametrize(
    "curve",
    ["a * (x > 1 | z > 1)", "a * (high | late)", "ifelse(high | late, a, 0)", "a - a * !(high | late)"],
)
def test_a_curve_keeps_its_logical_or(curve):
    fit = at(Model(bf(f"y ~ {curve}", "a ~ 1", nl=True), DATA), b_a_Intercept=2.0, sigma=1.0)
    np.testing.assert_array_equal(fit.posterior_epred()[0], 2 * (DATA.high | DATA.late))


@pytest.mark.parametrize(
    ("change", "curve"),
    [(". + z", "a - exp(k * x) + z"), (". * z", "(a - exp(k * x)) * z"), ("z - .", "z - (a - exp(k * x))")],
)
def test_an_updated_curve_is_arithmetic(change, curve):
    assert update_formula("y ~ a - exp(k * x)", f". ~ {change}", nonlinear=True) == f"y ~ {curve}"


@pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
def test_update_keeps_the_whole_curve():
    priors = prior("normal(0, 1)", nlpar="a") + prior("normal(0, 1)", nlpar="k")
    fit = quick_fit(bf("y ~ a - exp(k * x)", "a + k ~ 1", nl=True), DATA, prior=priors, iter=100)
    updated = at(fit.update(". ~ . + z").model, b_a_Intercept=2.0, b_k_Intercept=0.5, sigma=1.0)
    np.testing.assert_allclose(updated.posterior_epred()[0], 2 - np.exp(0.5 * DATA.x) + DATA.z)


def test_disc_is_one_at_the_reference_level():
    model = Model(bf("r ~ 1", "disc ~ 0 + f"), DATA, "cumulative")
    cuts = {f"b_Intercept[{k + 1}]": k - 1.0 for k in range(3)}
    lowest = at(model, b_disc_fb=np.log(2), b_disc_fc=np.log(3), **cuts).posterior_epred()[0, :3, 0]
    np.testing.assert_allclose(lowest, special.expit([-1, -2, -3]))
    assert_stan_matches_numpy(model)
    assert columns(bf("r ~ 1", "disc ~ 0 + f", cmc=True), "cumulative", "disc") == ("fa", "fb", "fc")
    with pytest.raises(FormulaError, match="add up to an intercept"):
        Model(bf("r ~ 1", "disc ~ 0 + f:h"), DATA, "cumulative")


def test_cmc_gives_the_columns_of_brms():
    assert columns(bf("y ~ 0 + x + f * h", cmc=False)) == ("x", "fb", "fc", "hv", "fb:hv", "fc:hv")
    assert columns(bf("y ~ x", "sigma ~ 0 + f", cmc=False), dpar="sigma") == ("fa", "fb", "fc")
    table = stanreg.default_prior(bf("y ~ f + (0 + f | g)", cmc=False), DATA)
    assert set(table.loc[table["class"] == "sd", "coef"]) == {"", "fb", "fc"}


@pytest.mark.parametrize(
    ("codes", "count"), [([1, 2, 9, 10], 10), ([0.0, 20.0, 5.0], 21), ([1, 2, 22], 3), ([0.5, 1.5, 4.5], 3)]
)
def test_points_of_a_scale_keep_their_places(codes, count):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = Model("y ~ 1", {"y": codes * 3}, "acat")
    assert len(caught) == (count > len(codes))
    assert model.standata()["nthres"] == count - 1
    places = np.array(codes) - min(codes) if count > len(codes) else np.arange(count)
    assert model.standata()["Y"][: len(codes)].tolist() == (places + 1).tolist()


TRIPS = DATA.assign(trip=np.repeat(range(16), 3), income=np.repeat(RNG.normal(size=16), 3))
TRIPS["chosen"] = TRIPS.y == TRIPS.groupby("trip").y.transform("max")
CHOICE = stanreg.choice(situation="trip", alternative="f")


@pytest.mark.parametrize(
    ("terms", "advice"),
    [
        ("x + (1 | g)", r"\(1 \| g:f\)"),
        ("x + (1 | trip)", r"\(1 \| trip:f\)"),
        ("x + (x | g)", r"Write \(0 \+ x \| g\)"),
        ("x + (0 + x + income | g)", r"Write \(0 \+ x \| g\)"),
        ("x + s(income, k = 4)", "cancels"),
        ("income", r"f \* trait"),
        ("x | income", r"'chosen ~ f \+ x \+ f:income'"),
        ("x | 0 | z", r"'chosen ~ x \+ f:z'"),
    ],
)
def test_a_choice_model_refuses_what_cancels(terms, advice):
    with pytest.raises(StanregError, match=advice):
        Model(f"chosen ~ {terms}", TRIPS, CHOICE)


@pytest.mark.parametrize("term", ["(0 + x | g)", "(1 | g:f)", "(1 | f)", 'I(income * (f == "b"))'])
def test_a_choice_model_takes_what_differs_between_alternatives(term):
    assert Model(f"chosen ~ x + {term}", TRIPS, CHOICE, prior=WEAK).standata()["N"] == 48


@pytest.mark.parametrize(
    ("family", "start", "draw", "law"),
    [
        ("Gamma", 0, {"shape": 2.0}, stats.gamma(2, scale=0.5)),
        ("lognormal", 0, {"sigma": 2.0}, stats.lognorm(2)),
        ("Beta", 0, {"phi": 4.0}, stats.beta(2, 2)),
        ("gaussian", -np.inf, {"sigma": 2.0}, stats.norm(0, 2)),
    ],
)
def test_an_interval_from_the_lowest_value_is_left_censored(family, start, draw, law):
    data = {"y": [start, 0.2, 0.5], "c": ["interval", "interval", "none"], "u": [0.3, 0.6, np.nan]}
    model = Model("y | cens(c, u) ~ 1", data, family)
    fit = at(model, b_Intercept=0.0, **draw)
    expected = np.log([law.cdf(0.3), law.cdf(0.6) - law.cdf(0.2), law.pdf(0.5)])
    np.testing.assert_allclose(fit.log_lik()[0], expected)
    np.testing.assert_allclose(fit.log_lik(newdata=data)[0], expected)
    assert_stan_matches_numpy(model)


def test_an_interval_from_zero_leaves_out_the_zeros_of_a_hurdle():
    model = Model("y | cens(c, u) ~ 1", {"y": [0, 0, 1.0], "c": [2, 0, 0], "u": 2.0}, "hurdle_lognormal")
    found = at(model, b_Intercept=0.0, sigma=1.0, hu=0.25).log_lik()[0, 0]
    assert found == pytest.approx(np.log(0.75 * stats.lognorm(1).cdf(2)))


@pytest.mark.parametrize(
    "term",
    [
        "(a | b)",
        "(a || b)",
        "mo(k):a",
        "gp(x, by = a)",
        "gp(x, by = a, k = 5)",
        "s(x, by = a)",
        "(1 | gr(b, by = a))",
    ],
)
def test_parameters_for_thousands_of_levels_are_refused(term):
    labels = np.arange(8000) // 2
    data = {"y": RNG.normal(size=8000), "x": RNG.normal(size=8000), "a": pd.Categorical(labels), "b": labels}
    data["k"] = labels % 3
    with pytest.raises(LimitError, match="4,000"):
        Model(f"y ~ {term}", data)


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ('y ~ s(x, g, bs = "sz")', "not supported"),
        ("Surv(y, high) ~ x", "'y | cens(1 - high)'"),
        ("survival::Surv(y, r == 2) ~ x", "'y | cens(1 - (r == 2))'"),
        ("y ~ np.log(x)", "Write log(x)."),
        ("y ~ np.maximum(x, 1)", "Write pmax(x, 1)."),
        ("y ~ expit(x)", "Write inv_logit(x)."),
        ("y ~ C(f, h)", "unknown contrasts"),
        ("y ~ lag(x)", "Compute it"),
        ("y ~ dnorm(x)", "Compute it"),
        ("y ~ log3(x)", "Compute it"),
        ("cbind(r, r) ~ x", "trials(successes + failures)"),
    ],
)
def test_advice_keeps_the_model_that_was_meant(formula, advice):
    with pytest.raises(StanregError) as error:
        Model(formula, DATA)
    assert advice in str(error.value)


@pytest.mark.parametrize(
    "make",
    [
        lambda: stanreg.family("loglogistic"),
        lambda: stanreg.family("hurdle_normal"),
        lambda: stanreg.family("zero_inflated_gamma"),
        lambda: stanreg.bernoulli(link="loglog"),
        lambda: Model("y ~ x", DATA, prior=prior("halfnormal(1)")),
    ],
)
def test_a_similar_name_is_not_offered_for_another_distribution(make):
    with pytest.raises(StanregError) as error:
        make()
    assert "Did you mean" not in str(error.value)


def test_no_order_is_offered_for_words():
    with pytest.raises(DataError, match="lowest to highest") as error:
        Model("y ~ 1", {"y": ["poor", "fair", "good"]}, "cumulative")
    assert "fair" not in str(error.value)


def test_miswritten_numbers_are_not_advised_to_become_missing():
    with pytest.raises(DataError, match="'1,5'") as error:
        Model("y ~ x", {"y": [1, 2, 3], "x": ["1.2", "1,5", "2.5"]})
    assert "coerce" not in str(error.value)


def test_a_power_outside_a_function_is_pointed_out():
    with pytest.warns(StanregWarning, match=r"write I\(x\^2\)"):
        Model("y ~ x + x**2", DATA)
