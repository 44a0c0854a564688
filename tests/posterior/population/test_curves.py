"""Interpolated conditional effects against a dense sum over the tastes at every point."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import stanreg
from stanreg.posterior.population import curves
from tests.posterior.population.test_integral import fit_with, table_of

pytestmark = pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
NORMALS = np.linspace(-8, 8, 801)
WEIGHTS = special.softmax(-(NORMALS**2) / 2)


@pytest.fixture
def knots(monkeypatch):
    """The number of knots of each interpolated grid, however small the job."""
    counts = []
    interpolated = curves._interpolated

    def counting(quantity, at_knots, *more):
        counts.append(at_knots.shape[-2])
        return interpolated(quantity, at_knots, *more)

    monkeypatch.setattr(curves, "_LEAST_WORK", 0)
    monkeypatch.setattr(curves, "_interpolated", counting)
    return counts


def test_a_mixed_logits_curves_need_few_knots(knots):
    fit = fit_with("chosen ~ x + (0 + x | person)", stanreg.choice("trip", "mode"))
    table = fit.conditional_effects("x", robust=False)["x"]
    draws = table_of(fit)
    tastes = draws[["b_x"]].to_numpy() + draws[["sd_person__x"]].to_numpy() * NORMALS
    odds = pd.DataFrame(np.exp(np.outer(table.x, tastes)))
    totals = odds.groupby([table["changed__"].to_numpy(), table["effect1__"].to_numpy()]).transform("sum")
    expected = (odds / totals).to_numpy().reshape(-1, *tastes.shape) @ WEIGHTS
    np.testing.assert_allclose(table["estimate__"], expected.mean(axis=1), atol=1e-4)
    assert len(knots) == 3 and max(knots) < 25


@pytest.mark.parametrize("term", ["x", "I(x > 0.3)", "abs(x)"])
def test_each_curve_of_a_grid_keeps_its_own_values_and_any_jump(knots, term):
    fit = fit_with(f"rank ~ {term} + side + (1 | h)", "sratio")
    table = fit.conditional_effects("x:side", robust=False, conditions={"cond__": ["a", "b"]}).data
    first = table[table["cats__"] == table["cats__"].iloc[0]]
    draws = table_of(fit)
    location = fit.posterior_linpred(first[["x", "side"]], re_formula="~0")
    distance = draws[["b_Intercept[1]"]].to_numpy() - location
    spread = draws[["sd_h__Intercept"]].to_numpy() * NORMALS
    expected = special.expit(distance[..., None] - spread[:, None]) @ WEIGHTS
    np.testing.assert_allclose(first["estimate__"], expected.mean(axis=0), atol=1e-4)
    assert knots
