"""Proportional hazards, against closed forms and numerical integrals."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import stanreg
from stanreg.design.hazard_basis import HazardBasis, quantile_knots
from tests.support import assert_stan_matches_numpy, quick_fit, read_sim, tuned_program

#: Without inner knots, cubic M-splines on (0, 4) are beta densities.
PLAIN = "bhaz(df = 4, Boundary.knots = c(0, 4))"
DIRICHLET = stanreg.prior("dirichlet(1)", "sbhaz")
WEIGHTS = np.array([0.1, 0.4, 0.2, 0.3])
BETAS = stats.beta([1, 2, 3, 4], [4, 3, 2, 1], scale=4)
DATA = pd.DataFrame(
    {"t": [0, 0.7, 1.5, 3.1, 4], "x": [-1, 0.3, 2, 0, 1], "c": [0, 1, -1, 0, 0], "g": list("aabba")}
)
RISKS = np.exp(0.4 + 1.5 * DATA.x.to_numpy())


def hazard(t):
    return BETAS.pdf(t) @ WEIGHTS if t <= 4 else 0.25


def survival(t, risk):
    return np.exp(-risk * (BETAS.cdf(t) @ WEIGHTS + max(0, t - 4) / 4))


def area(low, high, risk):
    ends = np.unique(np.clip([low, 4, high], low, high))
    return sum(integrate.quad(survival, *pair, args=(risk,))[0] for pair in pairwise(ends))


def known_fit(additions="cens(c)", data=DATA, count=1):
    priors = stanreg.prior("normal(0, 1)") + DIRICHLET
    model = stanreg.Model(f"t | {additions} + {PLAIN} ~ x", data, "cox", prior=priors)
    values = {"b_Intercept": 0.4, "b_x": 1.5} | {f"sbhaz[{k + 1}]": one for k, one in enumerate(WEIGHTS)}
    return model.from_draws(pd.DataFrame(values, range(count)))


def test_likelihood_and_curves_have_the_closed_form():
    fit = known_fit()
    alive = np.array([survival(*pair) for pair in zip(DATA.t, RISKS, strict=True)])
    density = alive * RISKS * DATA.t.map(hazard)
    np.testing.assert_allclose(
        fit.log_lik()[0], np.log(np.select([DATA.c > 0, DATA.c < 0], [alive, 1 - alive], density))
    )
    times, risk = [0.5, 3, 6], np.exp(0.4)
    expected = {
        "survival": [survival(t, risk) for t in times],
        "hazard": [risk * hazard(t) for t in times],
        "rmst": [area(0, t, risk) for t in times],
    }
    for kind, values in expected.items():
        with pytest.warns(stanreg.StanregWarning, match="past the end of follow-up, at 4"):
            found = fit.survival_curves(pd.DataFrame({"x": [0]}), times=times, type=kind)
        np.testing.assert_allclose(found["estimate"], values, rtol=1e-6)


@pytest.mark.parametrize(("low", "high"), [(0, np.inf), (0.5, np.inf), (0.5, 5)])
def test_means_and_draws_follow_the_survival_curve_to_the_end_of_follow_up(low, high):
    fit = known_fit(f"trunc({low}, {'Inf' if np.isinf(high) else high})", DATA[1:], 5000)
    drawn = fit.posterior_predict(seed=1)
    for risk, mean, times in zip(RISKS[1:], fit.posterior_epred(ndraws=1)[0], drawn.T, strict=True):
        first, last = survival(low, risk), survival(high, risk)
        expected = low + (area(low, 4, risk) - last * (4 - low)) / (first - last)
        assert mean == pytest.approx(expected, rel=1e-6)
        assert times.max() <= 4
        for time in (0.6, 1.5, 3.9):
            passed = (first - survival(time, risk)) / (first - last)
            assert np.mean(times <= time) == pytest.approx(passed, abs=0.025)


def test_knots_stand_at_quantiles_unless_ties_merge_them():
    np.testing.assert_allclose(quantile_knots(np.array([1.0, 2, 4, 51]), {"degree": 3, "df": 5}), [0, 3, 52])
    six = {"degree": 3, "df": 6}
    np.testing.assert_allclose(quantile_knots(np.array([10.0, 11, 14, 60]), six), [9, 11, 14, 61])
    np.testing.assert_allclose(quantile_knots(np.array([1.0, 5, 5, 5, 51]), six), np.linspace(0, 52, 4))


def test_degree_zero_is_a_step_function():
    basis = HazardBasis(np.array([1.0, 2, 6]), {"degree": 0})
    times = np.array([0.5, 1.5, 3, 6, 11])
    np.testing.assert_allclose(basis.hazard(times), [[0, 0], [1, 0], [0, 0.25], [0, 0.25], [0.2, 0.2]])
    np.testing.assert_allclose(
        basis.cumulative(times), [[0, 0], [0.5, 0], [1, 0.25], [1, 1], [2, 2]], atol=1e-12
    )


def test_each_stratum_has_its_own_baseline_and_prior(tmp_path):
    prior = stanreg.prior("dirichlet(3)", "sbhaz", group="b")
    model = stanreg.Model("t | bhaz(g, df = 4, Boundary.knots = c(0, 4)) ~ 1", DATA, "cox", prior=prior)
    values = {f"sbhaz[a,{k + 1}]": [0.25] for k in range(4)} | {
        f"sbhaz[b,{k + 1}]": [WEIGHTS[k]] for k in range(4)
    }
    fit = stanreg.load(model.from_draws(values | {"b_Intercept": [0.0]}).save(tmp_path / "cox.stanreg"))
    curves = fit.survival_curves(pd.DataFrame({"g": ["a", "b"]}), times=1)
    np.testing.assert_allclose(curves["estimate"], [np.exp(-0.25), survival(1, 1)])
    assert "sbhaz_2 ~ dirichlet(rep_vector(3," in model.stancode()
    with pytest.raises(stanreg.DataError, match="baseline hazards only for"):
        fit.fitted(pd.DataFrame({"g": ["c"]}))


def test_beside_another_response():
    formulas = stanreg.mvbf(
        stanreg.bf("pos | bhaz(flag) ~ x", family="cox"), stanreg.bf("rt ~ x", family="cox")
    )
    assert_stan_matches_numpy(stanreg.Model(formulas, read_sim()[:20]))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("df = 1", "at least 2"),
        ("df = 3, degree = 3", "at least 4"),
        ("df = 1000", "the most is"),
        ("degree = 1.5", "degree"),
        ("knots = 9", "lie between"),
        ("Boundary.knots = c(1, 3)", "hold all times"),
        ('knots = "a"', "are times"),
    ],
)
def test_a_bad_basis_is_refused(arguments, cause):
    with pytest.raises(stanreg.StanregError, match=cause):
        stanreg.Model(f"t | bhaz({arguments}) ~ 1", DATA, "cox")


def test_an_arm_without_events_is_refused():
    data = DATA.assign(c=DATA.g == "b")
    with pytest.raises(stanreg.ImproperPosteriorError, match="b_gb"):
        stanreg.Model("t | cens(c) ~ g", data, "cox")


def test_many_simplexes_decline_the_approximation():
    model = stanreg.Model("pos | bhaz(a) ~ x", read_sim(), "cox", prior=DIRICHLET)
    assert not tuned_program(model).reformulations


@pytest.mark.parametrize("frailty", ["", " + (1 | site)"])
def test_standardised_coordinates_keep_the_posterior(frailty):
    arguments = f"pos ~ x{frailty}", read_sim()[:40], "cox"
    prior = stanreg.prior("dirichlet(1, 2, 3, 4, 5)", "sbhaz")
    if frailty:
        prior += stanreg.prior("normal(0, 1)", "sd")
    tuned, plain = (quick_fit(*arguments, prior=prior, iter=2000, reformulate=flag) for flag in (True, False))
    assert [one.id for one in tuned_program(tuned.model).reformulations] == ["standardised_effects"]
    names = tuned.select("^(b_|sd_|sbhaz)", regex=True)
    ours, theirs = tuned.as_draws_df()[names], plain.as_draws_df()[names]
    np.testing.assert_allclose((ours.mean() - theirs.mean()) / theirs.std(), 0, atol=0.15)
    np.testing.assert_allclose(ours.std(), theirs.std(), rtol=0.15)
