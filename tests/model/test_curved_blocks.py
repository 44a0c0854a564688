"""Blocks beside curves, under strata and known covariances, and with profiles, are exact changes of variables."""

import numpy as np
import pandas as pd
import pytest

from stanreg import Model, bf
from stanreg.model.program import Program
from tests.model.test_on_cmdstan import IDS, Reference
from tests.support import quick_fit, read_sim, tuned_program

ROWS = read_sim().iloc[:48].assign(g=np.arange(48) // 8, time=np.arange(48) % 8, half=np.arange(48) // 24)
KINSHIP = pd.DataFrame(0.6 ** np.abs(np.subtract.outer(range(6), range(6))), range(6), range(6))
MODELS = {
    "monotonic": ("count ~ mo(ord) * x + (1 | g)", "poisson"),
    "monotonic, binary": ("bin ~ mo(ord) + (1 | g)", "bernoulli"),
    "serial": ("y ~ x + (x | g) + ar(time, g, p = 2)", "gaussian"),
    "process": ("y ~ gp(z, k = 6)", "gaussian"),
    "process beside groups": ('bin ~ gp(z, k = 5, cov = "matern32") + (1 | g)', "bernoulli"),
    "two processes": (bf("y ~ gp(x, z, k = 3, iso = FALSE)", "sigma ~ gp(x, k = 4)"), "gaussian"),
    "strata": ("count ~ x + (x | gr(g, by = half))", "poisson"),
    "uncorrelated strata": ("count ~ x + (x || gr(g, by = half))", "poisson"),
    "known covariance": ("y ~ x + (x | gr(g, cov = A))", "gaussian"),
    "known errors": ("y | se(pos, sigma = TRUE) ~ x", "gaussian"),
}


def model_of(name, **options):
    formula, family = MODELS[name]
    return Model(formula, ROWS, family, data2={"A": KINSHIP}, **options)


@pytest.mark.parametrize("name", MODELS)
def test_the_density_is_the_textbook_one_times_the_jacobian(name):
    program = tuned_program(model_of(name))
    assert program.build.whitened
    reference = Reference(program, Program(model_of(name, reformulate=False), without=IDS))
    points = np.random.default_rng(1).uniform(-1, 1, (3, reference.reformulated.size))
    gaps = [
        reference.reformulated.stan.log_prob_grad(point)[0] - reference.log_density(point) for point in points
    ]
    assert np.ptp(gaps) < 1e-5


@pytest.mark.parametrize("name", ["monotonic", "serial", "process", "known covariance"])
def test_they_need_no_pilot_run(name):
    fit = quick_fit(MODELS[name][0], ROWS, MODELS[name][1], data2={"A": KINSHIP}, iter=1000)
    assert fit.info.adaptation == "short warm-up from the Laplace approximation"
