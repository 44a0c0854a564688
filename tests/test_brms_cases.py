"""Recorded answers of brms for models of simulated data."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import stanreg
from tests.support import DATA

CASES = {path.stem: json.loads(path.read_text()) for path in sorted((DATA / "cases").glob("*.json"))}
ADDRESS = ["class", "coef", "group", "resp", "dpar", "nlpar"]
SAMPLED = [
    "gaussian_tight_intercept", "gaussian_bounded_slopes", "gaussian_constant_prior", "poisson_offset",
    "categorical_tight_priors", "categorical_refcat", "cumulative", "cumulative_equidistant", "cratio",
    "factor_slopes", "crossed", "bernoulli_groups", "distributional", "cox", "wiener",
    "student_groups", "thresholds_by_group",
    "car_bym2", "unstructured", "smooth_random",
    "mixture_gaussian", "mixture_shares",
    "missing_predictor", "missing_softmax", "noisy_predictor", "noisy_response",
]  # fmt: skip


def family_of(options):
    if "components" in options:
        return stanreg.mixture(*map(family_of, options["components"]))
    return stanreg.family(**{key: pd.NA if value is None else value for key, value in options.items()})


def unscaled_priors(case):
    """brms's default priors for the responses with gaps, which it does not scale. They are stated, to match it."""
    formulas = [other["formula"][0] for other in case.get("others", ())]
    with_gaps = [formula.partition("|")[0].strip() for formula in formulas if "mi()" in formula]
    return [row for row in case["brms"]["default_prior"] if row["prior"] and row["resp"] in with_gaps]


def build(case):
    data = pd.read_csv(DATA / f"{case['data']}.csv")
    for column, factor in (case.get("factors") or {}).items():
        data[column] = pd.Categorical(data[column].astype(str), factor["levels"], factor["ordered"])
    family = family_of(case["family"])
    options = {key: case[key] for key in ("nl", "rescor") if key in case} | case.get("fixed", {})
    priors = [
        stanreg.prior(**{key.replace("class", "class_"): value for key, value in one.items()})
        for one in case["priors"]
    ]
    formula = stanreg.bf(*case["formula"], **options)
    for other in case.get("others", ()):
        formula = stanreg.mvbf(
            formula, stanreg.bf(*other["formula"], family=other["family"]["name"]), rescor=False
        )
    data2 = {
        key: pd.read_csv(DATA / f"{name}.csv", index_col=0) for key, name in case.get("data2", {}).items()
    }
    priors += [stanreg.prior(row["prior"], row["class"], resp=row["resp"]) for row in unscaled_priors(case)]
    if case["family"].get("name") == "cox":  # This asks for brms's baseline.
        priors.append(stanreg.prior("dirichlet(1)", "sbhaz"))
    return stanreg.Model(formula, data, family, prior=priors, data2=data2)


def rounded(text):
    return re.sub(r"-?\d+\.?\d*", lambda number: f"{float(number[0]):.5g}", text.replace(" ", ""))


@pytest.mark.parametrize("name", CASES)
def test_priors_and_answers_at_brms_draws(name):
    brms, model = CASES[name]["brms"], build(CASES[name])
    ours = model.default_prior().set_index(ADDRESS)["prior"].to_dict()
    for row in brms["default_prior"]:
        if row["prior"] and row not in unscaled_priors(CASES[name]):
            assert rounded(ours[tuple(row[key] for key in ADDRESS)]) == rounded(row["prior"])
    if CASES[name].get("posterior_only"):
        return
    fit, rows = model.from_draws(brms["draws"]), len(brms["log_lik"][0])
    np.testing.assert_allclose(fit.log_lik()[:, :rows], brms["log_lik"], atol=1e-6)
    np.testing.assert_allclose(fit.log_lik().sum(axis=1), brms["log_lik_total"], atol=1e-4)
    # brms integrates a truncated mean only roughly.
    np.testing.assert_allclose(
        fit.posterior_epred()[:, :rows], brms["epred"], 1e-3 if "trunc" in name else 1e-7, 1e-7
    )


@pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
@pytest.mark.parametrize("name", SAMPLED)
def test_posterior_agrees_with_brms(name):
    draws = build(CASES[name]).fit(backend="stanli", seed=1, silent=True, chains=2).as_draws_df()
    for row in CASES[name]["brms"]["posterior"]:
        if not row["variable"].startswith(("par_", "first_", "s_", "bs_")):
            values = draws[row["variable"]]
            assert values.mean() == pytest.approx(row["mean"], abs=1e-9 + 0.25 * row["sd"])
            assert values.std() == pytest.approx(row["sd"], rel=0.2, abs=1e-9)
