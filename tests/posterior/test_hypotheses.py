import contextlib
import random

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stanreg
from stanreg import Model, prior
from tests.support import read_sim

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
        "0 < x < 1",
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
