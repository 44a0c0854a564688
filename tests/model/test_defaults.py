"""Default priors keep their scale, raw weights and improper posteriors are refused, and new levels are new."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from stanreg import (
    DataError,
    ImproperPosteriorError,
    Model,
    bf,
    default_prior,
    gaussian,
    mvbf,
    prior,
    von_mises,
)
from stanreg.engine.backend import failure
from tests.support import quick_fit, real_data, scattered_fit

RNG = np.random.default_rng(1)
ROWS = pd.DataFrame({"x": RNG.normal(size=300), "z": RNG.normal(size=300), "g": np.arange(300) % 30})
ROWS = ROWS.assign(f=np.array(list("abc"))[ROWS.g % 3], line=1e3 + 2 * ROWS.x, noise=RNG.normal(size=300))
ROWS = ROWS.assign(curve=np.exp(1 + ROWS.x), shifted=ROWS.line + ROWS.z, by_group=np.sin(ROWS.g) + ROWS.x)
ROWS = ROWS.assign(one_flat=ROWS.noise.where(ROWS.f != "b", 4.0), gappy=ROWS.line.where(ROWS.g > 0), same=3.0)
ROWS = ROWS.assign(nearly=ROWS.line + 1e-8 * ROWS.noise, but_last=ROWS.line + (np.arange(300) == 299), se=0.1)


def priors_of(*model):
    table = default_prior(*model)
    return table[table["prior"] != ""].set_index("class")["prior"]


def test_a_gap_leaves_the_default_priors_their_scale():
    sleep = real_data("lme4", "sleepstudy")[:30].copy()
    sleep.loc[4, "Reaction"] = np.nan
    seen = sleep["Reaction"].dropna()
    mad = stats.median_abs_deviation(seen) * 1.4826
    expected = f"student_t(3, {seen.median():.1f}, {mad:.1f})"
    assert priors_of("Reaction | mi() ~ Days", sleep)["Intercept"] == expected
    joint = mvbf("Days ~ mi(Reaction)", "Reaction | mi() ~ 1", rescor=False)
    assert expected in set(priors_of(joint, sleep))
    intercept = (
        quick_fit("Reaction | mi() ~ Days + (1 | Subject)", sleep).fixef().loc["Intercept", "Estimate"]
    )
    assert intercept == pytest.approx(np.polyfit(sleep["Days"][seen.index], seen, 1)[1], abs=20)


def test_a_mostly_tied_response_keeps_its_scale():
    earnings = pd.DataFrame({"y": [0.0] * 36 + [*np.linspace(500, 2000, 24)]})
    assert priors_of("y ~ 1", earnings)["sigma"] == "student_t(3, 0, 500)"
    assert quick_fit("y ~ 1", earnings).fixef().loc["Intercept", "Estimate"] == pytest.approx(500, abs=50)


def test_raw_survey_weights_are_refused():
    survey = real_data("carData", "CES11")
    with pytest.raises(DataError, match=r"mean of 7,18\d.*scale=TRUE.*scale=FALSE"):
        Model("abortion | weights(weight) ~ gender", survey, "bernoulli")
    for scale, total in [("TRUE", len(survey)), ("FALSE", round(survey["weight"].sum(), 2))]:
        model = Model(f"abortion | weights(weight, scale = {scale}) ~ gender", survey, "bernoulli")
        assert f"Weights: sum to {total}\n" in repr(scattered_fit(model, 4).summary())
    Model("abortion | weights(round(weight)) ~ gender", survey, "bernoulli")
    Model("abortion | weights(weight / 1000) ~ gender", survey, "bernoulli")


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("line ~ x + z", "gaussian"),
        ("same ~ 1", "gaussian"),
        ("line ~ x", "student"),
        ("line ~ x", "skew_normal"),
        ("line ~ s(x)", "gaussian"),
        ("curve ~ x", "lognormal"),
        ("curve ~ x", gaussian("log")),
        ("shifted ~ x + offset(z)", "gaussian"),
        ("gappy | mi() ~ x", "gaussian"),
        ("by_group ~ x + (1 | g)", "gaussian"),
        (bf("line ~ x", "sigma ~ z"), "gaussian"),
        (bf("one_flat ~ f", "sigma ~ f"), "gaussian"),
        (mvbf("noise ~ x", "line ~ x"), "gaussian"),
    ],
)
def test_an_exact_fit_is_refused(formula, family):
    with pytest.raises(ImproperPosteriorError, match=r"exactly.*sigma.*improper"):
        Model(formula, ROWS, family)


@pytest.mark.parametrize(
    ("formula", "priors"),
    [
        ("nearly ~ x", None),
        ("but_last ~ x + (1 | g)", None),
        ("one_flat ~ f", None),
        ("line | se(se, sigma = TRUE) ~ x", None),
        ("line ~ x", prior("lognormal(0, 1)", "sigma")),
        ("line ~ x", prior("normal(0, 1)", "sigma", lb=0.01)),
        ("line ~ x", prior("normal(0, 1)", ub=1)),
    ],
)
def test_a_proper_posterior_near_an_exact_fit_is_accepted(formula, priors):
    assert len(Model(formula, ROWS, prior=priors).data) == 300


@pytest.mark.parametrize(
    ("link", "mean", "kappa", "formula", "name"),
    [
        ("tan_half", 3 + 0.05 * ROWS.x, 4, "angle ~ x", "b_x"),
        ("tan_half", 0.3 * ROWS.x, 0.1, "angle ~ x", "b_x"),
        ("tan_half", np.where(ROWS.f == "c", 3.1, 0), 8, "angle ~ f", "b_fc"),
        ("identity", 0.3 * ROWS.x, 0.1, "angle ~ x", "b_x"),
    ],
)
def test_angles_that_do_not_hold_a_flat_coefficient_are_refused(link, mean, kappa, formula, name):
    rows = ROWS.assign(angle=np.random.default_rng(1).vonmises(mean, kappa))
    with pytest.raises(ImproperPosteriorError, match=f"von_mises.*large '{name}' may.*improper"):
        Model(formula, rows, von_mises(link))
    Model(formula, rows, von_mises(link), prior=prior("normal(0, 1)"))


def test_an_error_leaves_out_stans_timing():
    output = """num_threads = 1 (Default)
        Gradient evaluation took 2.1e-05 seconds
        1000 transitions using 10 leapfrog steps per transition would take 0.21 seconds.
        Adjust your expectations accordingly!
        Chain [2] Iteration:    1 / 2000 [  0%]  (Warmup)
        Posterior is improper. Please check your model."""
    expected = "A chain failed. Stan says: Posterior is improper. Please check your model."
    assert str(failure("A chain", output)) == expected


def test_a_new_study_is_drawn_from_the_fitted_distribution():
    studies = pd.DataFrame({"y": [-0.9, -0.2, 0.1], "se": 0.2, "study": list("abc")})
    draw = {"b_Intercept": -0.7, "sd_study__Intercept": 0.6} | {f"r_study[{k},Intercept]": 0.1 for k in "abc"}
    fit = Model("y | se(se) ~ (1 | study)", studies).from_draws(pd.DataFrame(draw, range(20_000)))
    new = fit.fitted({"study": ["new"], "se": [0.2]}, allow_new_levels=True, seed=1)
    np.testing.assert_allclose(
        new[["Q2.5", "Q97.5"]].iloc[0], stats.norm(-0.7, 0.6).interval(0.95), atol=0.04
    )


@pytest.mark.parametrize("more", ["", " + (1 | row)"])
def test_a_response_that_crossed_factors_fit_exactly_together_is_refused(more):
    plates = real_data("lme4", "Penicillin").assign(row=range(144))
    means = [plates.groupby(name)["diameter"].transform("mean") for name in ("plate", "sample")]
    terms = "(1 | plate) + (1 | sample)" + more
    with pytest.raises(ImproperPosteriorError, match="effects of 'plate', 'sample' fit 'y' exactly"):
        Model(f"y ~ {terms}", plates.assign(y=sum(means)))
    assert len(Model(f"y ~ {terms}", plates.assign(y=sum(means) + 1e-6 * np.sin(plates.row))).data) == 144
