"""The default Cox baseline, against coxph, Kaplan–Meier and closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate

import stanreg
from stanreg.design.hazard_knots import event_knots
from stanreg.model.laplace.elimination import dense
from stanreg.model.laplace.hazard import HazardLikelihood
from stanreg.model.laplace.likelihood import Likelihood
from stanreg.model.laplace.problem import Problem
from stanreg.model.structure import structure_of
from tests.support import (
    assert_stan_matches_numpy,
    quick_fit,
    read_sim,
    real_data,
    scattered_fit,
    tuned_program,
)

HEART = "stop | cens(1 - event) + trunc(lb = start){} ~ age + year + surgery + transplant"
#: coxph(Surv(start, stop, event) ~ age + year + surgery + transplant, heart)
HEART_COXPH = [0.027167, -0.14635, -0.63721, -0.010251], [0.013714, 0.070468, 0.36723, 0.31375]
#: The data, the formula, and coxph's coefficients and standard errors.
COXPH = {
    "heart": ("heart", HEART.format(""), *HEART_COXPH),
    "heart, 5 splines": ("heart", HEART.format(" + bhaz(df = 5)"), *HEART_COXPH),
    "heart, 10 splines": ("heart", HEART.format(" + bhaz(df = 10)"), *HEART_COXPH),
    "heart, 20 splines": ("heart", HEART.format(" + bhaz(df = 20)"), *HEART_COXPH),
    # coxph(Surv(time, status) ~ trt + karno + strata(celltype), veteran)
    "strata": (
        "veteran",
        "time | cens(1 - status) + bhaz(gr = celltype) ~ trt + karno",
        [0.23283, -0.035801],
        [0.2011, 0.0055302],
    ),
    # coxph(Surv(ceiling(futime / 12), death) ~ age + sex + hgb, mgus2)
    "ties": (
        "mgus2",
        "ceiling(futime / 12) | cens(1 - death) ~ age + sex + hgb",
        [0.05506, 0.49198, -0.14704],
        [0.0034002, 0.067525, 0.017264],
    ),
    # coxph approximates the integral over frailties, so these are from lme4, on the data split at 14 quantiles:
    # glmer(status ~ trt + risk + factor(piece) + offset(log(exposure)) + (1 | id), poisson, nAGQ = 9).
    # The errors are coxph's.
    "frailties": (
        "retinopathy",
        "futime | cens(1 - status) ~ trt + risk + (1 | id)",
        [-0.9378, 0.17085],
        [0.17448, 0.066835],
    ),
}
ROWS = read_sim()[:30].assign(entry=lambda d: d.pos / 3, c=[0, 1, 0, -1, 2, 0] * 5, w=[1, 2, 0.5] * 10)


@pytest.mark.parametrize("name", COXPH)
def test_coefficients_are_within_a_quarter_of_an_error_of_coxph(name):
    data, formula, estimates, errors = COXPH[name]
    found = quick_fit(formula, real_data("survival", data), "cox", iter=5000).fixef().drop("Intercept")
    np.testing.assert_allclose((found["Estimate"] - estimates) / errors, 0, atol=0.25)
    np.testing.assert_allclose(found["Est.Error"], errors, rtol=0.15)


@pytest.mark.parametrize("unit", [1, 86_400])
def test_the_curve_follows_an_early_burst_of_events(unit):
    rng = np.random.default_rng(1)
    died = rng.random(1000) < 0.2
    days = np.where(died, rng.exponential(7, 1000), rng.uniform(1000, 2000, 1000))
    fit = quick_fit("t | cens(alive) ~ 1", pd.DataFrame({"t": unit * days, "alive": ~died}), "cox")
    times = np.array([3, 10, 30, 365, 999])
    # Nobody is censored by then, so Kaplan-Meier's estimate is the share who are left.
    left = (days[:, None] > times).mean(axis=0)
    curve = fit.survival_curves(fit.datagrid(), times=unit * times)
    np.testing.assert_allclose((curve["estimate"] - left) / np.sqrt(left * (1 - left) / 1000), 0, atol=0.5)


@pytest.mark.parametrize("predictors", ["1", "site"])
def test_strata_have_their_own_heights_whether_or_not_they_are_predictors(predictors):
    rng = np.random.default_rng(2)
    site = np.repeat(["a", "b"], 200)
    times = rng.exponential(np.where(site == "a", 1, 12))
    data = pd.DataFrame({"t": times.clip(max=2), "c": times > 2, "site": site})
    fit = quick_fit(f"t | cens(c) + bhaz(gr = site) ~ {predictors}", data, "cox")
    curves = fit.survival_curves(pd.DataFrame({"site": ["a", "b"]}), times=1.9)
    np.testing.assert_allclose(curves["estimate"], (data.t > 1.9).groupby(site).mean(), atol=0.015)
    assert ("sbhazlevel[a]" in fit.variables()) == (predictors == "1")


@pytest.mark.parametrize("predictors", ["0 + age", "age - 1", "0 + I(age + 1900)"])
def test_removing_the_intercept_leaves_the_baseline_its_level(predictors):
    fit = quick_fit(f"time | cens(status != 2) ~ {predictors}", real_data("survival", "cancer"), "cox")
    # coxph(Surv(time, status) ~ 0 + age, lung)
    slope = fit.fixef().drop("Intercept")
    assert slope["Estimate"].item() == pytest.approx(0.01872, abs=0.002)
    assert slope["Est.Error"].item() == pytest.approx(0.0092, rel=0.15)


@pytest.mark.parametrize(
    ("predictors", "kept"), [("0 + flag", False), ("0 + (1 | g)", True), ("0 + x:flag", True)]
)
def test_the_intercept_goes_only_where_other_columns_stand_in(predictors, kept):
    fit = scattered_fit(stanreg.Model(f"pos ~ {predictors}", ROWS, "cox"))
    assert ("b_Intercept" in fit.variables()) == kept


def test_averages_under_delayed_entry_are_those_of_kaplan_meier():
    data = real_data("survival", "heart")
    fit = quick_fit("stop | cens(1 - event) + trunc(lb = start) ~ transplant", data, "cox")
    # summary(survfit(Surv(start, stop, event) ~ 1, heart), times = c(30, 100), rmean = 1800)
    # The rows are episodes. Without their ends, they stand for people who enter late.
    entrants = data.drop(columns="stop")
    curve = fit.survival_curves(entrants, times=[30, 100], by=True)
    np.testing.assert_allclose(curve["estimate"], [0.7756, 0.4940], atol=0.025)
    assert fit.avg_predictions(entrants)["estimate"].item() == pytest.approx(494.3, abs=35)
    assert (fit.conditional_effects()["transplant"]["start"] == 0).all()


@pytest.fixture(scope="module")
def pbc():
    data = real_data("survival", "pbc").assign(years=lambda d: d.time / 365.25)
    return quick_fit("years | cens(status != 2) ~ log(bili)", data, "cox", iter=400)


def test_means_and_draws_stop_at_the_end_of_follow_up(pbc):
    end = 4795 / 365.25
    rows = pd.DataFrame({"bili": [0.3, 20]})
    times = np.linspace(0, end, 801)
    curves = pbc.survival_curves(rows, times=times, draw_ids=[1])
    areas = [integrate.simpson(curve["estimate"], x=times) for _, curve in curves.groupby("bili")]
    np.testing.assert_allclose(pbc.posterior_epred(rows, draw_ids=[1])[0], areas, rtol=1e-4)
    assert pbc.posterior_predict(rows, seed=1).max() == pytest.approx(end)
    # summary(survfit(Surv(time / 365.25, status == 2) ~ 1, pbc))$table["rmean"] is 8.35, with an error of 0.27.
    assert pbc.avg_predictions()["estimate"].item() == pytest.approx(8.35, abs=0.3)


def test_restricted_means_are_labelled(pbc):
    assert pbc.avg_slopes()["restricted_mean_to"].item() == pytest.approx(13.128, abs=1e-3)
    assert "restricted_mean_to" not in pbc.avg_slopes(type="link")
    assert pbc.conditional_effects().plot().axes[0].get_ylabel() == "years (restricted mean to 13.13)"
    assert "restricted to the end of follow-up, at 13.13" in str(pbc)


def test_past_follow_up_the_hazard_keeps_its_last_height_with_a_warning(pbc):
    with pytest.warns(stanreg.StanregWarning, match="past the end of follow-up"):
        hazards = pbc.survival_curves(pbc.datagrid(), times=[4795 / 365.25, 30], type="hazard")["estimate"]
    assert hazards.iloc[1] == pytest.approx(hazards.iloc[0])


@pytest.mark.parametrize(
    ("formula", "family", "times"),
    [
        ("pos | cens(c > 0) ~ x", "cox", True),
        ("pos | cens(c > 0) ~ x", "weibull", True),
        ("ceiling(pos) | cens(c > 0) ~ x", "discrete_weibull", True),
        ("pos | cens(-1 * (c > 0)) ~ x", "lognormal", False),
        ("I(pos - 2) | cens(c > 0) ~ x", "gaussian", False),
    ],
)
def test_censored_times_are_checked_against_kaplan_meier(formula, family, times):
    fit = scattered_fit(stanreg.Model(formula, ROWS, family))
    assert (fit.pp_check().axes[0].get_ylabel() == "Survival probability") == times


@pytest.mark.parametrize("strata", ["", " + bhaz(gr = flag, degree = 2, df = 5)"])
def test_a_report_names_the_baseline(strata, tmp_path):
    fit = scattered_fit(stanreg.Model(f"pos{strata.replace('+', '|')} ~ x", ROWS, "cox"))
    assert "sbhazstep[1]" in fit.variables()
    fit.report(tmp_path / "cox.html")
    assert "random walk" in (tmp_path / "cox.html").read_text()


@pytest.mark.parametrize("strata", ["", " + bhaz(gr = flag, degree = 2, df = 5)"])
def test_stan_has_the_same_likelihood(strata):
    formula = f"pos | cens(c, 2 * pos) + trunc(lb = entry, ub = 3 * pos) + weights(w){strata} ~ x"
    assert_stan_matches_numpy(stanreg.Model(formula, ROWS, "cox"), generated=("log_lik", "y_rep"))


def test_exact_derivatives_are_those_that_differences_give():
    formula = "pos | cens(c > 0) + trunc(lb = entry) + weights(w) + bhaz(gr = flag, df = 3) ~ x + (1 | g)"
    model = stanreg.Model(formula, ROWS, "cox")
    problem = Problem(model, structure_of(model))
    points = np.random.default_rng(0).normal(0, 0.2, (problem.size + len(problem.coordinates), 1))
    exact, numerical = (
        kind(model, problem.coordinates, problem.factors).linearised(points, problem.coordinates.start)
        for kind in (HazardLikelihood, Likelihood)
    )
    assert exact[0] == pytest.approx(numerical[0])
    np.testing.assert_allclose(exact[1], numerical[1], atol=1e-4)
    np.testing.assert_allclose(dense(exact[2]), dense(numerical[2]), atol=0.1, rtol=0.01)
    assert [one.id for one in tuned_program(model).reformulations] == ["standardised_effects"]


def test_knots_follow_events_and_their_counts():
    times = np.array([1.0, 2, 3, 5, 8, 13])
    counts = np.array([9, 1, 4, 1, 1, 2])
    tabled = event_knots(times, counts, 0, 500, 4)
    np.testing.assert_array_equal(tabled, event_knots(times.repeat(counts), np.ones(18), 0, 500, 4))
    assert set(tabled[1:-1]) <= set(times)
    np.testing.assert_array_equal(event_knots(times[:1], counts[:1], 0, 9, 3), [0, 1, 5, 9])
