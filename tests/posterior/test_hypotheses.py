import contextlib
import random

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stanreg
from stanreg import Model, prior
from tests.support import quick_fit, read_sim

ODD = ["x", "a:b", "x[1]", "o.L", "größe", "年齢", "a≥65", "2nd", "e[New York,x]", "x-ray"]
NORMAL = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)


def fit_with(draws, formula="y ~ x + z", **options):
    model = Model(formula, read_sim(), **options)
    names = [name for parameter in model.parameters for name in parameter.names if name]
    count = len(next(iter(draws.values())))
    return model.from_draws(pd.DataFrame({name: np.full(count, 0.5) for name in names} | draws))


@pytest.fixture(scope="module")
def odd():
    draws = {f"b_{name}": k + np.array([-1.0, 0, 1]) for k, name in enumerate(ODD)}
    return fit_with(draws, prior=prior("normal(0, 1)"), sample_prior="yes")


def test_odd_names(odd):
    texts = [f"2*{name} - 1e-1 > x" for name in [*ODD[:-1], "`x-ray`"]]
    np.testing.assert_allclose(odd.hypothesis(texts)["Estimate"], 2 * np.arange(len(ODD)) - 0.1)
    assert list(odd.hypothesis({"mine": "x > 0"})["Hypothesis"]) == ["mine"]


@pytest.mark.parametrize(
    "text",
    [
        "x",
        "x >",
        "x >= 0",
        "x != 0",
        "0 < x = 1",
        "1 > 0",
        "xx > 0",
        "b_x > 0",
        "log(x) > 0",
        "x) > (0",
        3,
        [],
    ],
)
def test_bad_hypotheses_are_refused(odd, text):
    with pytest.raises(stanreg.StanregError):
        odd.hypothesis(text)


@pytest.mark.filterwarnings("ignore:Too few draws")
def test_any_text_gives_an_answer_or_a_refusal(odd):
    pieces = [
        *ODD,
        *"+-*/^()[]`'\",:~|&!%\\ .\0",
        "exp(",
        "log(",
        "c(",
        "I(",
        "%in%",
        "1",
        "0",
        "1e999",
        "NA",
        "pi",
    ]
    rng, answered = random.Random(1), 0
    for _ in range(3000):
        left, right = ("".join(rng.choices(pieces, k=rng.randint(1, 4))) for _ in range(2))
        with contextlib.suppress(stanreg.StanregError):
            answered += len(odd.hypothesis(left + rng.choice("=<>") + rng.choice([right, "x"])))
    assert answered > 50


def test_savage_dickey_ratios_equal_the_closed_form():
    draws = {"b_x": 0.5 + 0.5 * NORMAL, "b_z": np.zeros(20_000), "cor_g__Intercept__x": 0.2 * NORMAL}
    priors = prior("normal(0, 3)") + prior("normal(1, 4)", coef="z") + prior("lkj(2)", class_="cor")
    fit = fit_with(draws, "y ~ x + z + (x | g)", prior=priors, sample_prior="yes")
    ratios = fit.hypothesis(["b_x = 0", "b_x = b_z", "cor_g__Intercept__x = 0"], class_="")["Evid.Ratio"]
    after = stats.norm.pdf(0, [0.5, 0.5, 0], [0.5, 0.5, 0.2])
    before = [stats.norm.pdf(0, 0, 3), stats.norm.pdf(0, -1, 5), 0.75]
    np.testing.assert_allclose(ratios, after / before, rtol=0.04)


def test_no_ratio_without_a_proper_prior_of_its_own():
    draws, texts = (
        {"b_x": NORMAL, "b_z": NORMAL, "b_Intercept": NORMAL},
        ["x = 0", "z = 0", "Intercept = 0", "x = 9"],
    )
    options = {"prior": prior("normal(0, 1)", coef="x")}
    assert fit_with(draws, **options).hypothesis(texts)["Evid.Ratio"].isna().all()
    ratios = fit_with(draws, sample_prior="yes", **options).hypothesis(texts)["Evid.Ratio"]
    assert list(ratios.isna()) == [False, True, True, True]


def test_probs_set_the_interval():
    fit = fit_with({"b_x": NORMAL})
    row = fit.hypothesis("x > 0", probs=(0.1, 0.8)).iloc[0]
    np.testing.assert_allclose([row["CI.Lower"], row["CI.Upper"]], stats.norm.ppf([0.1, 0.8]), atol=1e-3)
    with pytest.raises(stanreg.ArgumentError, match="two ends"):
        fit.hypothesis("x > 0", probs=(0.5,))


@pytest.mark.parametrize("slope", [0.4, 0.6])
def test_a_ratio_beyond_the_draws_equals_that_of_the_marginal_likelihoods(slope):
    rng = np.random.default_rng(1)
    x = rng.normal(3, 1, 150)
    z = x + rng.normal(size=150)
    y = slope * x + rng.normal(size=150)
    priors = prior("normal(0, 1)") + prior("normal(0, 5)", class_="Intercept")
    priors += prior("exponential(1)", class_="sigma")
    fit = quick_fit("y ~ x + z", {"x": x, "y": y, "z": z}, prior=priors, sample_prior="yes", iter=4000)

    def log_evidence(*columns):
        values, vectors = np.linalg.eigh(25 + sum(np.outer(c - c.mean(), c - c.mean()) for c in columns))
        sigma = np.linspace(0.5, 2, 400)
        densities = stats.norm.logpdf(y @ vectors, 0, np.sqrt(values + sigma[:, None] ** 2)).sum(axis=1)
        return special.logsumexp(densities - sigma)

    found = fit.hypothesis("x = 0")
    assert "Evid.Bound" not in found
    assert found["Estimate"][0] > 3.5 * found["Est.Error"][0]
    assert np.log(found["Evid.Ratio"][0]) == pytest.approx(log_evidence(z) - log_evidence(x, z), abs=0.4)


def test_an_ordinal_slope_reaches_beyond_the_draws():
    rng = np.random.default_rng(1)
    x = rng.normal(5, 1, 400)
    data = {"x": x, "y": 1 + np.digitize(0.45 * (x - 5) + rng.logistic(size=400), [-1, 1])}
    fit = quick_fit("y ~ x", data, "cumulative", prior=prior("normal(0, 1)"), sample_prior="yes", iter=2000)
    row = fit.hypothesis("x = 0").iloc[0]
    nearly = stats.norm.logpdf(0, row["Estimate"], row["Est.Error"]) - stats.norm.logpdf(0)
    assert np.log(row["Evid.Ratio"]) == pytest.approx(nearly, abs=1.5)
    assert row["Evid.Ratio"] < 0.01


@pytest.mark.parametrize("text", ["x = 0", "exp(x) = 1"])
def test_a_ratio_that_the_draws_cannot_tell_is_a_bound(text):
    fit = fit_with({"b_x": 0.45 + 0.1 * NORMAL}, prior=prior("normal(0, 1)"), sample_prior="yes")
    with pytest.warns(stanreg.StanregWarning, match="upper bounds"):
        found = fit.hypothesis([text, "x > 0"])
    assert list(found["Evid.Bound"]) == ["<", ""]
    assert stats.norm.pdf(0, 0.45, 0.1) / stats.norm.pdf(0) < found["Evid.Ratio"][0] < 0.05


def test_an_overwhelming_effect_gets_a_small_bound():
    x, noise = np.random.default_rng(1).normal(size=(2, 50))
    fit = quick_fit("y ~ x", {"x": x, "y": 3 * x + noise}, prior=prior("normal(0, 3)"), sample_prior="yes")
    with pytest.warns(stanreg.StanregWarning, match="upper bounds"):
        assert 1e-8 < fit.hypothesis("x = 0")["Evid.Ratio"][0] < 0.05


@pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
def test_a_pooled_fit_is_not_judged_by_its_first_data_set():
    x, noise = np.random.default_rng(1).normal(size=(2, 200))
    sets = [{"x": x, "y": slope * x + noise} for slope in (0.34, 0.3)]
    options = {"backend": "stanli", "chains": 1, "cores": 1, "seed": 1, "silent": True}
    fit = stanreg.brm_multiple("y ~ x", sets, prior=prior("normal(0, 1)"), sample_prior="yes", **options)
    assert fit.hypothesis("x = -0.05")["Evid.Bound"][0] == "<"


@pytest.mark.parametrize(("effect", "bound"), [(0.0, "lb"), (0.25, "lb"), (0.45, "lb"), (-0.45, "ub")])
def test_savage_dickey_at_a_bound(effect, bound):
    x = np.tile([-1.0, 1.0], 32)
    data = {"x": x, "y": effect * x + np.tile([1, 1, -1, -1], 16)}
    priors = prior("normal(0, 1)", **{bound: 0}) + prior("constant(1)", "sigma")
    fit = quick_fit("y ~ x", data, prior=priors, sample_prior="yes", iter=2000)
    # The posterior is a normal of precision 65, and the prior a standard one, both cut at zero.
    posterior = stats.norm(abs(effect) * 64 / 65, 65**-0.5)
    expected = posterior.pdf(0) / posterior.sf(0) / (2 * stats.norm.pdf(0))
    assert fit.hypothesis("x = 0")["Evid.Ratio"][0] == pytest.approx(expected, rel=0.06)


def test_savage_dickey_for_a_standard_deviation_of_zero():
    def ratio(text, stated):
        data = {"y": [1.0, 2, 4, 3], "g": list("aabb")}
        model = Model("y ~ (1 | g)", data, prior=prior(stated, "sd"), sample_prior="yes")
        draws = {name: 1.0 for parameter in model.parameters for name in parameter.names}
        draws["sd_g__Intercept"] = stats.expon(scale=0.2).ppf(np.linspace(0, 1, 4002)[1:-1])
        return model.from_draws(pd.DataFrame(draws)).hypothesis(text, "sd", "g")["Evid.Ratio"][0]

    assert ratio("Intercept = 0", "exponential(1)") == pytest.approx(5, rel=0.05)
    assert ratio("Intercept = 0.02", "exponential(1)") == pytest.approx(5 * np.exp(-0.08), rel=0.05)
    assert np.isnan(ratio("Intercept = -0.02", "exponential(1)"))
    assert np.isnan(ratio("Intercept = 0", "gamma(2, 1)"))
