"""Equivalent forms of a random model, each sampled, have the same posterior."""

import re
from dataclasses import replace

import numpy as np
import pytest

import stanreg
from tests.differential.models import case_ids, random_case

pytestmark = pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
UNIT = 1e-3


def slope_priors(case, unit):
    """Proper priors, which so few rows need, in the unit of `z`."""
    table = stanreg.default_prior(stanreg.bf(*case.formulas), case.data, case.family)
    slopes = table[(table["class"] == "b") & (table["coef"] != "")]
    return [
        stanreg.prior(f"normal(0, {1 / unit if re.search(r'(^|:)z', coef) else 1})", coef=coef, dpar=dpar)
        for coef, dpar in zip(slopes["coef"], slopes["dpar"], strict=True)
    ]


def predictors(case, seed, rows, unit=1, **options):
    """Some rows' linear predictors: their means, the errors of those from batches of draws, and their sds."""
    model = case.model(prior=slope_priors(case, unit), **options)
    draws = model.fit(backend="stanli", chains=2, iter=800, seed=seed, silent=True).posterior_linpred()[
        :, rows
    ]
    batches = draws.reshape(16, len(draws) // 16, -1).mean(axis=1)
    return batches.mean(axis=0), batches.std(axis=0, ddof=1) / 4, draws.std(axis=0).ravel()


@pytest.mark.parametrize("case_id", case_ids("poisson-4"))
def test_the_posterior_does_not_depend_on_the_form(case_id):
    case = random_case(case_id, sampled=True)
    print(case)
    other = case.but(x=case.data.x / UNIT + 1e5, z=case.data.z * UNIT, row=np.arange(len(case.data)))
    other = other.expanded() if other.expands else other
    other = replace(other, data=other.data.sample(frac=1, random_state=1))
    rows = [np.argmax(other.data["row"] == row) for row in range(8)]
    mean, error, sd = predictors(case, 1, range(8), reformulate=False)
    other_mean, other_error, other_sd = predictors(other, 2, rows, UNIT)
    assert (np.abs(other_mean - mean) <= 5 * np.hypot(error, other_error)).all()
    np.testing.assert_allclose(other_sd, sd, rtol=0.35)
