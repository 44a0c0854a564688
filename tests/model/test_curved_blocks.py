"""Blocks beside curves, under strata and known covariances, and with profiles, are exact changes of variables."""

import numpy as np
import pandas as pd
import pytest

from stanreg import Model, bf, prior
from stanreg.model.laplace.approximation import approximate
from stanreg.model.program import Program
from tests.model.test_on_cmdstan import IDS, Reference
from tests.support import quick_fit, read_sim, real_data, tuned_program

ROWS = read_sim().iloc[:48].assign(g=np.arange(48) // 8, time=np.arange(48) % 8, half=np.arange(48) // 24)
KINSHIP = pd.DataFrame(0.6 ** np.abs(np.subtract.outer(range(6), range(6))), range(6), range(6))
MODELS = {
    "monotonic": ("count ~ mo(ord) * x + (1 | g)", "poisson"),
    "monotonic, binary": ("bin ~ mo(ord) + (1 | g)", "bernoulli"),
    "serial": ("y ~ x + (x | g) + ar(time, g, p = 2)", "gaussian"),
    "process": ("y ~ gp(z, k = 6)", "gaussian"),
    "process beside groups": ('bin ~ gp(z, k = 5, cov = "matern32") + (1 | g)', "bernoulli"),
    "two processes": (bf("y ~ gp(x, z, k = 3, iso = FALSE)", "sigma ~ gp(x, k = 4)"), "gaussian"),
    "process in varying noise": (bf("y ~ x + gp(z, k = 6) + offset(pos)", "sigma ~ x"), "gaussian"),
    "strata": ("count ~ x + (x | gr(g, by = half))", "poisson"),
    "uncorrelated strata": ("count ~ x + (x || gr(g, by = half))", "poisson"),
    "known covariance": ("y ~ x + (x | gr(g, cov = A))", "gaussian"),
    "known errors": ("y | se(pos, sigma = TRUE) ~ x", "gaussian"),
    "heavy tails": ('count ~ x + (x | gr(g, dist = "student"))', "poisson"),
    "horseshoe": ("bin ~ x + z + b", "bernoulli", prior("horseshoe(1)")),
    "horseshoe beside groups": ("y ~ x + z + (1 | g)", "gaussian", prior("horseshoe(3)")),
    "R2D2 beside groups": ("count ~ x + z + b + (1 | g)", "poisson", prior("R2D2(0.3, 3)")),
}


def model_of(name, **options):
    formula, family, *priors = MODELS[name]
    return Model(formula, ROWS, family, prior=priors, data2={"A": KINSHIP}, **options)


def assert_same_density(program, textbook):
    reference = Reference(program, Program(textbook, without=IDS))
    points = np.random.default_rng(1).uniform(-1, 1, (3, reference.reformulated.size))
    gaps = [
        reference.reformulated.stan.log_prob_grad(point)[0] - reference.log_density(point) for point in points
    ]
    assert np.ptp(gaps) < 1e-5


@pytest.mark.parametrize("name", MODELS)
def test_the_density_is_the_textbook_one_times_the_jacobian(name):
    program = tuned_program(model_of(name))
    assert program.build.whitened
    assert_same_density(program, model_of(name, reformulate=False))


@pytest.mark.parametrize("name", ["two processes", "process in varying noise"])
def test_waves_in_varying_noise_are_standard_normal_given_all_else(name):
    program = tuned_program(model_of(name))
    stan = Reference(program, Program(model_of(name, reformulate=False), without=IDS)).reformulated
    point = np.random.default_rng(1).uniform(-1, 1, stan.size)
    waves = slice(-program.data["G_f1"], None)
    np.testing.assert_allclose(stan.stan.log_prob_grad(point)[1][waves], -point[waves], atol=1e-6)


@pytest.mark.parametrize(("shared", "together"), [(0, False), (3, True)], ids=["independent", "collinear"])
@pytest.mark.parametrize("shrinkage", ["horseshoe(1)", "R2D2(0.3, 3)"])
def test_many_shrunk_coefficients_are_factorised_together_only_if_collinear(shrinkage, shared, together):
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.normal(size=(80, 12)) + shared * rng.normal(size=(80, 1))).add_prefix("x")
    arguments = f"y ~ {' + '.join(X)}", X.assign(y=rng.normal(X.x0))
    program = tuned_program(Model(*arguments, prior=prior(shrinkage)))
    assert program.build.whitened
    assert ("P_f1" in program.data) == together
    assert_same_density(program, Model(*arguments, prior=prior(shrinkage), reformulate=False))


def reaction_times():
    sleep = real_data("lme4", "sleepstudy")
    return sleep.assign(rt=sleep.Reaction / 1000)


@pytest.mark.parametrize("noise", [[], ["sigma ~ (1 | p | Subject)"]], ids=["one sigma", "a sigma each"])
def test_following_a_ridge_is_an_exact_change_of_variables(noise):
    arguments = bf("rt ~ Days + (1 | p | Subject)", *noise), reaction_times().iloc[:80], "shifted_lognormal"
    program = tuned_program(Model(*arguments))
    assert "ridge_sd" in program.data
    assert_same_density(program, Model(*arguments, reformulate=False))


def test_a_loose_non_decision_time_needs_no_pilot_run():
    formula = bf("rt ~ Days + (Days | p | Subject)", "sigma ~ (1 | p | Subject)")
    fit = quick_fit(formula, reaction_times(), "shifted_lognormal", iter=2000)
    assert fit.info.adaptation == "short warm-up from the Laplace approximation"
    # brms's quantiles, from 6,000 draws.
    np.testing.assert_allclose(
        fit.as_draws_df()["ndt"].quantile([0.1, 0.5, 0.9]), [0.053, 0.119, 0.157], atol=0.012
    )


def test_the_approximation_integrates_abilities_out_of_their_product_with_a_discrimination():
    answers = real_data("lme4", "VerbAgg").query("id <= 60").assign(y=lambda d: (d.r2 == "Y") * 1)
    formula = bf("y ~ exp(loga) * eta", "eta ~ (1 | item) + (1 | id)", "loga ~ 1", nl=True)
    priors = [prior("normal(0, 2)", nlpar=name) for name in ("eta", "loga")]
    priors.append(prior("constant(1)", class_="sd", group="id", nlpar="eta"))
    peak = approximate(Model(formula, answers, "bernoulli", prior=priors)).search.modes[0].peak
    # The discrimination is the sd of the people in glmer(y ~ (1 | item) + (1 | id)). The joint mode has it at infinity.
    assert np.exp(peak.values["b_nl2"]) == pytest.approx(1.395, rel=0.1)


@pytest.mark.parametrize("name", ["monotonic", "serial", "process", "known covariance"])
def test_they_need_no_pilot_run(name):
    fit = quick_fit(MODELS[name][0], ROWS, MODELS[name][1], data2={"A": KINSHIP}, iter=1000)
    assert fit.info.adaptation == "short warm-up from the Laplace approximation"
