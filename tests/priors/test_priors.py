import contextlib
import random

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stanreg
from stanreg import Model, PriorError, bf, prior
from stanreg.codegen.render import render
from stanreg.model.program import Program
from stanreg.priors.distributions import LAWS, Vocabulary, read
from tests.support import at_points, interpreted, quick_fit, random_points


def used(model):
    return {(slot.class_, slot.coef, slot.group, slot.dpar): one.text for slot, one in model.assigned.items()}


def test_a_prior_without_dpar_covers_every_category_and_the_specific_one_wins(sim):
    priors = prior("normal(0, 1)") + prior("normal(0, 2)", dpar="muwalk") + prior("normal(0, 3)", coef="z")
    assert {
        k: v for k, v in used(Model("mode ~ x + z", sim, "categorical", prior=priors)).items() if k[0] == "b"
    } == {
        ("b", "x", "", "mucar"): "normal(0, 1)",
        ("b", "z", "", "mucar"): "normal(0, 3)",
        ("b", "x", "", "muwalk"): "normal(0, 2)",
        ("b", "z", "", "muwalk"): "normal(0, 3)",
    }


def test_a_prior_without_dpar_leaves_sigma_alone(sim):
    found = used(Model(bf("y ~ x", "sigma ~ x"), sim, prior=prior("normal(0, 1)")))
    assert (found["b", "x", "", "mu"], found["b", "x", "", "sigma"]) == ("normal(0, 1)", "")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (prior("normal(0, 1)", class_="intercept"), "Did you mean 'Intercept'"),
        (prior("normal(0, 1)", coef="xx"), "Did you mean 'x'"),
        (prior("normal(0, 1)", class_="sd"), "none has class_='sd'"),
        (prior("normal(0, 1)", dpar="sigma"), "none has dpar='sigma'"),
        (prior("normal(0, 1)", group="g"), "Leave group out"),
        (prior("nromal(0, 1)"), "Did you mean 'normal'"),
        (prior("normal(0)"), r"normal\(mu, sigma\)"),
        (prior("normal(0, -1)"), "sigma must be positive"),
        (prior("normal(0, tau)"), "'tau'"),
        (prior("normal(0, 1); target += 1"), "cannot be read"),
        (prior("lkj(1)"), "does not suit"),
        (prior("normal(0, 1)", lb=2, ub=1), "leave no values"),
        (prior("constant(-1)", class_="sigma"), "outside the range"),
        (prior("normal(0, 1)") + prior("normal(0, 2)"), "same address"),
        ("normal(0, 1)", "is not a prior"),
    ],
)
def test_bad_priors_are_refused(sim, given, message):
    with pytest.raises(PriorError, match=message):
        Model("y ~ x", sim, prior=given)


def test_an_overridden_prior_warns(sim):
    with pytest.warns(stanreg.StanregWarning, match="no effect"):
        Model("y ~ x", sim, prior=prior("normal(0, 1)") + prior("normal(0, 2)", coef="x"))


def test_an_edited_table_is_a_prior(sim):
    table = stanreg.default_prior("y ~ x + z", sim)
    assert list(table.columns) == ["prior", "class", "coef", "group", "resp", "dpar", "nlpar", "lb", "ub"]
    table.loc[table["coef"] == "z", "prior"] = "cauchy(0, 1)"
    assert used(Model("y ~ x + z", sim, prior=table))["b", "z", "", "mu"] == "cauchy(0, 1)"


@pytest.mark.parametrize("name", LAWS)
def test_each_law_is_the_same_in_stan_and_scipy(name):
    import stanli

    args = [0.3, 1.7, 2.2][: len(LAWS[name].arguments)]
    text = f"{name}({', '.join(map(str, args))})"
    law = read(text, Vocabulary({}, (), (), ())).frozen()
    stan = stanli.Model(stan_code=f"parameters {{ real x; }} model {{ x ~ {text}; }}", data={})
    points = law.ppf([0.2, 0.5, 0.9])
    ours = np.array([stan.log_prob_grad([x])[0] for x in points])
    np.testing.assert_allclose(np.diff(ours), np.diff(law.logpdf(points)), atol=1e-8)


@pytest.mark.parametrize("generic", [True, False])
def test_mixed_priors_bounds_and_constants_reach_the_right_elements(sim, generic):
    priors = [
        prior("normal(1, 2)"),
        prior("constant(0.7)", coef="z", dpar="mucar"),
        prior("gamma(2, 3)", coef="w", dpar="muwalk"),
        prior("cauchy(0, 1)", coef="x", dpar="muwalk", ub=0),
        prior("logistic(0, 2)", class_="Intercept"),
    ]
    fit = quick_fit("mode ~ x + z + w", sim, "categorical", prior=priors, sample_prior="only", iter=6000)
    if not generic:
        program = Program(fit.model)
        stan = interpreted(program)
        draws = at_points(program, stan, random_points(stan, radius=2))[0].as_draws_df()
        assert (
            (draws.b_mucar_z == 0.7).all() and (draws.b_muwalk_w > 0).all() and (draws.b_muwalk_x < 0).all()
        )
        return
    medians = fit.as_draws_df().median()
    expected = {
        "b_mucar_x": 1,
        "b_mucar_z": 0.7,
        "b_muwalk_z": 1,
        "b_muwalk_x": -1,
        "b_muwalk_w": stats.gamma(2, scale=1 / 3).median(),
    }
    np.testing.assert_allclose(medians[list(expected)], list(expected.values()), atol=0.15)


def test_the_intercepts_prior_stands_at_the_means(sim):
    priors = prior("normal(0, 1)") + prior("constant(4)", class_="Intercept")
    draws = quick_fit("y ~ z", sim, prior=priors).as_draws_df()
    np.testing.assert_allclose(draws.b_Intercept + sim.z.mean() * draws.b_z, 4)


def test_sample_prior_adds_draws_of_the_priors(sim):
    draws = quick_fit("y ~ x", sim, prior=prior("normal(2, 3)"), sample_prior="yes", iter=2000).as_draws_df()
    assert stats.kstest(draws.prior_b, stats.norm(2, 3).cdf).pvalue > 0.001
    assert stats.kstest(draws.prior_sigma, lambda x: 2 * stats.t(3, 0, 4.3).cdf(x) - 1).pvalue > 0.001


def test_priors_alone_must_be_proper(sim):
    with pytest.raises(stanreg.ImproperPosteriorError, match="'x'"):
        Model("y ~ x", sim, sample_prior="only")


def test_prior_summary_says_where_each_prior_came_from(sim):
    model = Model("y ~ x + z", sim, prior=prior("normal(0, 1)", coef="x"))
    table = model.from_draws({"b_Intercept": [0], "b_x": [0], "b_z": [0], "sigma": [1]}).prior_summary()
    assert table.set_index(["class", "coef"])[["prior", "source"]].apply(tuple, axis=1).to_dict() == {
        ("b", "x"): ("normal(0, 1)", "user"),
        ("b", "z"): ("", "default"),
        ("Intercept", ""): ("student_t(3, 12.9, 4.3)", "default"),
        ("sigma", ""): ("student_t(3, 0, 4.3)", "default"),
    }


def test_any_text_is_a_prior_or_a_refusal():
    data, rng = pd.DataFrame({"y": [1.0, 2, 4], "x": [0, 1, 3]}), random.Random(0)
    heads = [*LAWS, "constant", "lkj", "dirichlet", "horseshoe", "R2D2", "", "c"]
    pieces = [
        "0",
        "1",
        "2.5",
        "-1",
        "1e400",
        "1/0",
        "sigma",
        "x",
        "'a'",
        "c(1, 2)",
        "df = 1",
        "TRUE",
        "(",
        "*/",
        "",
        "1:3",
    ]
    accepted = 0
    for _ in range(400):
        text = f"{rng.choice(heads)}({', '.join(rng.choices(pieces, [8, 20, 20, *[1] * 13], k=rng.randrange(4)))})"
        with contextlib.suppress(stanreg.StanregError):
            render(Program(Model("y ~ x", data, prior=prior(text, rng.choice(["b", "sigma", "Intercept"])))))
            accepted += 1
    assert 10 < accepted < 390
