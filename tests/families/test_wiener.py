"""The diffusion model, against its long series and Stan's own density."""

import numpy as np
import pandas as pd
import pytest
import stanli
from scipy import integrate

import stanreg

DATA = pd.DataFrame({"rt": [0.31, 0.4, 0.9, 1.3, 2.5, 9] * 2, "dec": np.repeat(["lower", "upper"], 6)})
POINTS = [(1.2, 1.6, 0.3), (0.0, 0.8, 0.9), (-3.0, 2.5, 0.6), (1e-6, 1.0, 0.2)]


def known_fit(drift, bs, bias, count=1, data=DATA):
    values = {"b_Intercept": drift, "bs": bs, "ndt": 0.3, "bias": bias}
    return stanreg.Model("rt | dec(dec) ~ 1", data, "wiener").from_draws(pd.DataFrame(values, range(count)))


def lower_density(time, drift, bs, bias):
    k = np.arange(1, 300)
    series = k * np.sin(k * np.pi * bias) @ np.exp(-np.square(k * np.pi / bs) * time / 2)
    return np.pi / bs**2 * np.exp(-drift * bs * bias - drift**2 * time / 2) * series


@pytest.mark.parametrize(("drift", "bs", "bias"), POINTS)
def test_density_is_stans(drift, bs, bias):
    code = """data { vector[12] y, w, v; real a; } parameters { real unused; } model { unused ~ std_normal(); }
    generated quantities { vector[12] lp; for (n in 1:12) lp[n] = wiener_lpdf(y[n] | a, 0.3, w[n], v[n]); }"""
    data = {
        "y": DATA.rt.to_numpy(),
        "w": np.repeat([1 - bias, bias], 6),
        "v": np.repeat([-drift, drift], 6),
        "a": bs,
    }
    run = stanli.Model(stan_code=code, data=data).sample(
        chains=1, warmup=0, samples=1, max_depth=1, refresh=0
    )
    np.testing.assert_allclose(known_fit(drift, bs, bias).log_lik(), run["lp"], atol=1e-4)


@pytest.mark.parametrize(("drift", "bs", "bias"), POINTS)
def test_mean_and_signed_draws_follow_the_density(drift, bs, bias):
    sides = {-1: (drift, bs, bias), 1: (-drift, bs, 1 - bias)}

    def moment(side, power=0, end=40):
        return integrate.quad(
            lambda t: t**power * lower_density(t, *sides[side]), 1e-4, end, points=[0.01, 0.1]
        )[0]

    fit, row = known_fit(drift, bs, bias, 40_000), DATA[[]][:1]
    assert fit.posterior_epred(row, ndraws=1).item() == pytest.approx(
        0.3 + moment(-1, 1) + moment(1, 1), rel=1e-6
    )
    drawn = fit.posterior_predict(row, negative_rt=True, seed=1)
    np.testing.assert_array_equal(np.abs(drawn), fit.posterior_predict(row, seed=1))
    for side in sides:
        for end in (0.15, 0.5, 40):
            share = np.mean((side * drawn > 0) & (side * drawn < 0.3 + end))
            assert share == pytest.approx(moment(side, end=end), abs=0.008)


def test_decisions_are_words_numbers_or_truth_values():
    expected = known_fit(*POINTS[0]).log_lik()
    for coded in (DATA.dec == "upper", (DATA.dec == "upper") * 1.0, DATA.dec.astype("category")):
        np.testing.assert_array_equal(known_fit(*POINTS[0], data=DATA.assign(dec=coded)).log_lik(), expected)
    with pytest.raises(stanreg.DataError, match="'lower' or 'upper'"):
        known_fit(*POINTS[0], data=DATA.assign(dec=[1, 2] * 6))
    with pytest.raises(stanreg.FamilyError, match=r"needs dec\(\)"):
        stanreg.Model("rt ~ 1", DATA, "wiener")


def test_only_a_diffusion_has_signed_times():
    fit = stanreg.Model("rt ~ 1", DATA, "exponential").from_draws({"b_Intercept": [0.0]})
    with pytest.raises(stanreg.ArgumentError, match="wiener"):
        fit.posterior_predict(negative_rt=True)
