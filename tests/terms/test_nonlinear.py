import numpy as np
import pandas as pd
import pytest

from stanreg import Model, StanregError, bf, prior
from tests.support import assert_stan_matches_numpy

PRIORS = [prior("normal(1, 1)", nlpar="u"), prior("normal(1, 1)", nlpar="v")]


def model(curve, data, family="gaussian"):
    return Model(bf(curve, "u ~ 1", "v ~ z", nl=True), data, family, prior=PRIORS)


@pytest.mark.parametrize(
    "curve",
    [
        "u / w * v - x / v^2 / (1 + w)^u",
        "-w^u * 2^-v + pmax(v, x) * inv_logit(u * x) + log(w, 2)",
        "u * (x > v) + step(v) + pi",
        "pow(w, u) + atan2(v, w) + hypot(u, x) + Phi(v) + lgamma(w + exp(u))",
    ],
)
def test_stan_matches_numpy(sim, curve):
    assert_stan_matches_numpy(model(f"y ~ {curve}", sim), radius=0.05, generated=())


def test_with_thresholds(sim):
    assert_stan_matches_numpy(model("ord ~ u * exp(v * x / 9)", sim, "cumulative"))


def test_the_curve_is_the_formula(sim):
    draws = pd.DataFrame([{"b_u_Intercept": 2, "b_v_Intercept": 1, "b_v_z": 0.1, "sigma": 1}])
    fit = model("y ~ u * exp(-v * w)", sim).from_draws(draws)
    np.testing.assert_allclose(fit.posterior_epred()[0], 2 * np.exp(-(1 + 0.1 * sim.z) * sim.w))


@pytest.mark.parametrize(
    ("curve", "message"),
    [("u * v * a", "holds labels"), ("u * x", "'v' is not a parameter"), ("u * v * s(x)", "special term")],
)
def test_refusals(sim, curve, message):
    with pytest.raises(StanregError, match=message):
        model(f"y ~ {curve}", sim)


@pytest.mark.parametrize(
    ("curve", "sign"),
    [
        ("u * x - v + offset(log(t))", 1),
        ("offset(log(t)) - v + u * x", 1),
        ("u * x - offset(log(t)) - v", -1),
    ],
)
def test_an_offset_is_added_to_the_curve(curve, sign):
    data = pd.DataFrame({"y": [1, 0, 4, 2], "x": [0.1, 0.5, 1, 2], "z": [0, 1, 1, 0], "t": [1, 2, 5, 3]})
    counts = model(f"y ~ {curve}", data, "poisson")
    fit = counts.from_draws({"b_u_Intercept": [0.5], "b_v_Intercept": [0.2], "b_v_z": [0.0]})
    new = data.assign(t=10.0 * data.t)
    np.testing.assert_allclose(fit.posterior_epred(new)[0], np.exp(0.5 * new.x - 0.2) * new.t**sign)
    assert_stan_matches_numpy(counts)
    with pytest.raises(StanregError, match="without offset"):
        model("y ~ u * offset(t) + v", data)
