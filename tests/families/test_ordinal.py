import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stanreg
from stanreg import DataError, Model, StanregWarning, bf, prior
from tests.support import assert_stan_matches_numpy, quick_fit, scattered_fit

NAMES = ["cumulative", "sratio", "cratio", "acat"]
CDFS = {
    "logit": special.expit,
    "probit": stats.norm.cdf,
    "probit_approx": lambda x: special.expit(0.07056 * x**3 + 1.5976 * x),
    "cloglog": stats.gumbel_l.cdf,
    "cauchit": stats.cauchy.cdf,
    "softit": lambda x: np.logaddexp(0, x) / (1 + np.logaddexp(0, x)),
}
WEAK = prior("normal(0, 5)")


@pytest.fixture(scope="module")
def data():
    """Group 'c' has three categories; the other has four."""
    rng = np.random.default_rng(0)
    y, g = [1, 2, 3, 4] * 6 + [1, 2, 3] * 6, ["a b"] * 24 + ["c"] * 18
    return pd.DataFrame({"y": y, "g": g, "x": rng.uniform(-1, 1, 42), "z": rng.uniform(-1, 1, 42)})


def closed_form(name, cdf, gaps):
    """One row's probabilities, from disc * (threshold - predictor)."""
    if name == "cumulative":
        return np.diff([0, *cdf(gaps), 1])
    if name == "acat":
        up = cdf(-gaps)
        odds = np.array([up[:k].prod() * (1 - up[k:]).prod() for k in range(len(gaps) + 1)])
        return odds / odds.sum()
    stop = np.r_[cdf(gaps) if name == "sratio" else 1 - cdf(-gaps), 1]
    return np.array([stop[k] * (1 - stop[:k]).prod() for k in range(len(stop))])


def assert_probabilities(fit, data, expected):
    np.testing.assert_allclose(fit.posterior_epred()[0], expected, atol=1e-12)
    np.testing.assert_allclose(fit.log_lik()[0], np.log(np.array(expected)[np.arange(len(data)), data.y - 1]))


@pytest.mark.parametrize("link", CDFS)
@pytest.mark.parametrize("name", NAMES)
def test_every_link_with_disc_and_cs_has_its_closed_form(data, name, link):
    model = Model(bf("y ~ x + cs(z)", "disc ~ 0 + x"), data, stanreg.family(name, link))
    cuts, shifts = np.array([-1, 0.2, 1]), np.array([0.3, -0.1, 0.2])
    draw = {f"b_Intercept[{k + 1}]": cuts[k] for k in range(3)} | {
        f"bcs_z[{k + 1}]": shifts[k] for k in range(3)
    }
    fit = model.from_draws(pd.DataFrame([draw | {"b_x": 0.7, "b_disc_x": 0.4}]))
    gaps = [np.exp(0.4 * x) * (cuts - 0.7 * x - shifts * z) for x, z in zip(data.x, data.z, strict=True)]
    assert_probabilities(fit, data, [closed_form(name, CDFS[link], row) for row in gaps])
    assert_stan_matches_numpy(model, radius=0.1, generated=("log_lik", "y_rep"))


@pytest.mark.parametrize("threshold", ["flexible", "equidistant"])
@pytest.mark.parametrize("link", ["logit", "cloglog"])
@pytest.mark.parametrize("name", NAMES)
def test_groups_may_have_unequal_numbers_of_thresholds(data, name, link, threshold):
    model = Model("y | thres(gr = g) ~ x", data, stanreg.family(name, link, threshold=threshold))
    fit = scattered_fit(model, count=3)
    draw = fit.as_draws_df().iloc[0]
    cuts = {"a b": draw.filter(like="b_Intercept[ab,").to_numpy(), "c": draw.filter(like="[c,").to_numpy()}
    rows = [
        closed_form(name, CDFS[link], cuts[g] - draw.b_x * x) for g, x in zip(data.g, data.x, strict=True)
    ]
    assert_probabilities(fit, data, [np.r_[row, 0][:4] for row in rows])
    assert fit.posterior_predict(seed=1)[:, 24:].max() == 3
    if threshold == "equidistant":
        np.testing.assert_allclose(np.diff(cuts["a b"]), draw.delta_1)
    assert_stan_matches_numpy(model, generated=("log_lik", "y_rep"))


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ 1", "y ~ x + (1 | g)", "y | weights(z + 1) ~ x"])
def test_the_built_in_cumulative_logit_agrees(data, formula):
    assert_stan_matches_numpy(Model(formula, data, "cumulative"), generated=("log_lik", "y_rep"))


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize("name", NAMES)
def test_the_tails_stay_finite(data, name, link):
    model = Model("y ~ x", data, stanreg.family(name, link), prior=prior("constant(900)"))
    fit = scattered_fit(model)
    assert np.isfinite(fit.log_lik()).all()
    np.testing.assert_allclose(fit.posterior_epred().sum(axis=2), 1)


def test_default_priors_are_those_of_brms(data):
    family = stanreg.cumulative(threshold="equidistant", link_disc="identity")
    table = stanreg.default_prior(bf("y | thres(gr = g) ~ x", "disc ~ 1"), data, family)
    assert sorted(map(tuple, table[["class", "coef", "group", "dpar", "prior"]].to_numpy())) == [
        ("Intercept", "", "", "", "student_t(3, 0, 2.5)"),
        ("Intercept", "", "", "disc", "lognormal(0, 1)"),
        *(("Intercept", "", group, "", "") for group in ("ab", "c")),
        *(("b", coef, "", "", "") for coef in ("", "x")),
        *(("delta", "", group, "", "") for group in ("", "ab", "c")),
    ]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ I(1e9 + 1e6 * x)", {}),
        ("y ~ I(x^9 * 1e-9) + offset(z + 50)", {"link": "probit"}),
        ("y ~ x", {"link": "cloglog", "threshold": "equidistant"}),
        ("y | thres(9) ~ cs(x) + cs(z)", {}),
        ("y | thres(gr = g) ~ I(x + 1000)", {"link": "cloglog"}),
    ],
)
def test_the_sampler_starts_with_ordered_thresholds(data, formula, options):
    short = {"iter": 40, "control": {"max_treedepth": 4}, "prior": WEAK if "cs" in formula else None}
    fit = quick_fit(formula, data, stanreg.cumulative(**options), **short)
    assert np.isfinite(fit.log_lik()).all()


def test_an_empty_middle_level_keeps_its_place(data):
    levels = pd.Categorical(data.y, [1, 2, 2.5, 3, 4], ordered=True)
    with pytest.warns(StanregWarning, match="never takes 2.5"):
        Model("y ~ x", data.assign(y=levels), "cumulative")
    shares = quick_fit("y ~ x", data.assign(y=levels), "cumulative").posterior_epred().mean(axis=(0, 1))
    assert shares.argmin() == 2


@pytest.mark.parametrize("name", ["categorical", "cumulative", "cond_log_1"])
@pytest.mark.parametrize("labels", [[-30, -1, 0, 3], [2, 10, 33, 100]])
def test_numbers_keep_their_numeric_order(data, name, labels):
    fit = scattered_fit(Model("y ~ x", data.assign(y=np.array(labels)[4 - data.y]), name))
    assert list(fit.fitted().index.get_level_values("category")[:4]) == labels
    assert set(fit.posterior_predict(seed=1).ravel()) == set(labels)


@pytest.mark.parametrize(
    ("name", "y", "message"),
    [("sratio", ["b", "a"] * 21, "ordered=True"), ("acat", 1, "only one"), ("categorical", "a", "only one")],
)
def test_an_unknown_order_or_a_single_level_is_refused(data, name, y, message):
    with pytest.raises(DataError, match=message):
        Model("y ~ x", data.assign(y=y), name)


@pytest.mark.parametrize("name", [*NAMES, "categorical"])
def test_two_categories_are_a_logistic_regression(data, name):
    two = data.assign(y=1 + (data.y > 2))
    model = Model("y ~ x", two, name, prior=WEAK)
    assert_stan_matches_numpy(model)
    draw = (
        {"b_mu2_Intercept": 0.3, "b_mu2_x": 2}
        if name == "categorical"
        else {"b_Intercept[1]": -0.3, "b_x": 2}
    )
    second = special.expit(0.3 + 2 * two.x)
    assert_probabilities(model.from_draws(pd.DataFrame([draw])), two, np.c_[1 - second, second])


@pytest.mark.parametrize(("codes", "skipped"), [([1, 2, 4, 5], 3), ([0, 1, 3], 2), ([-2, -1, 1, 2], 0)])
def test_a_gap_in_any_rating_scale_is_named(codes, skipped):
    with pytest.warns(StanregWarning, match=f"skips {skipped},"):
        model = Model("y ~ 1", {"y": codes * 3}, "acat")
    assert list(model.response().family.categories) == sorted([*codes, skipped])


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("answers", [[0, 1, 0, 1], [0, 0, 0, 0]])
@pytest.mark.filterwarnings("ignore:The data cannot tell")  # No row of b reaches the last steps.
def test_every_group_has_the_declared_scale(name, answers):
    y = pd.Categorical.from_codes([0, 1, 2, 3, *answers], list("pqrs"), ordered=True)
    data = pd.DataFrame({"y": y, "g": list("aaaabbbb")})
    model = Model("y | thres(gr = g) ~ 1", data, name)
    assert_stan_matches_numpy(model)
    cuts = [-1.0, 0.5, 2.0]
    fit = model.from_draws({f"b_Intercept[{g},{k}]": [cut] for g in "ab" for k, cut in enumerate(cuts, 1)})
    in_a, in_b = fit.posterior_epred({"g": ["a", "b"]})[0]
    np.testing.assert_allclose(in_b, in_a)
    if name == "cumulative":
        np.testing.assert_allclose(in_b, np.diff([0, *special.expit(cuts), 1]))


def test_thresholds_that_cross_beyond_the_data_still_give_probabilities():
    data = {"y": [1, 2, 3] * 4, "x": np.linspace(-1, 1, 12)}
    draws = {"b_Intercept[1]": [-1.0], "b_Intercept[2]": [1.0], "bcs_x[1]": [0.0], "bcs_x[2]": [1.0]}
    fit = stanreg.Model("y ~ cs(x)", data, "cumulative").from_draws(pd.DataFrame(draws))
    # At x = 5 the thresholds lie at -1 and -4.
    expected = np.diff([0, *special.expit([-4, -1]), 1])
    np.testing.assert_allclose(fit.posterior_epred({"x": [5.0]})[0, 0], expected)
