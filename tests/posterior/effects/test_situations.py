import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from stanreg import ArgumentError, Model, choice, prior

MODES = ["bus", "car", "walk"]
RNG = np.random.default_rng(3)
COST, INCOME = RNG.normal([1, 3, 0], 1, (40, 3)), RNG.normal(size=(40, 1))


def chances(cost=COST, income=INCOME):
    return softmax(-0.8 * cost + 0.5 * income * np.array([0, 1, 0]), axis=-1)


@pytest.fixture(scope="module")
def fit():
    data = pd.DataFrame({"trip": np.arange(40).repeat(3), "mode": MODES * 40, "cost": COST.ravel()})
    data = data.assign(income=INCOME.repeat(3), chosen=np.eye(3, dtype=int)[np.arange(40) % 3].ravel())
    model = Model(
        'chosen ~ cost + I(income * (mode == "car"))',
        data.sample(frac=1, random_state=1),
        choice("trip", "mode"),
    )
    return model.from_draws(
        pd.DataFrame([[-0.8, 0.5]], columns=[p for one in model.parameters for p in one.names])
    )


def test_own_and_cross_elasticities(fit):
    table = fit.avg_slopes(variables="cost", slope="eyex").pivot(
        index="changed", columns="mode", values="estimate"
    )
    exact = -0.8 * COST[:, :, None] * (np.eye(3) - chances()[:, :, None])
    np.testing.assert_allclose(table.loc[MODES, MODES], exact.mean(axis=0), rtol=1e-4)


def test_a_trait_changes_for_the_whole_situation(fit):
    table = fit.avg_comparisons(variables="income")
    assert list(table["mode"]) == MODES
    np.testing.assert_allclose(table["estimate"], (chances(income=INCOME + 1) - chances()).mean(axis=0))


def test_conditional_effects_vary_one_alternative(fit):
    table = fit.conditional_effects("cost", int_conditions={"cost": [5.0]})["cost"].query(
        "changed__ == 'car'"
    )
    cost = np.where([0, 1, 0], 5, COST.mean(axis=0))
    assert list(table["cats__"]) == MODES
    np.testing.assert_allclose(table["estimate__"], chances(cost, INCOME.mean()))
    titles = [axes.get_title() for axes in fit.conditional_effects("cost").plot().axes]
    assert titles == [f"cost of {mode}" for mode in MODES]


def test_the_plot_shows_each_alternatives_share(fit):
    np.testing.assert_allclose(
        [bar.get_height() for bar in fit.plot_probabilities().axes[0].patches], chances().mean(0)
    )


def test_the_layout_cannot_be_varied(fit):
    with pytest.raises(ArgumentError, match="lays out the choices"):
        fit.conditional_effects("mode")
    with pytest.raises(ArgumentError, match="one alternative at a time"):
        fit.predictions(variables="cost")
    with pytest.raises(ArgumentError, match="choice model"):
        fit.plot_boundaries()


OFFERED = np.column_stack([np.ones((40, 2), bool), np.arange(40) % 5 < 2])
UNEVEN = softmax(np.where(OFFERED, -0.8 * COST, -np.inf), axis=-1)


@pytest.fixture(scope="module")
def uneven():
    data = pd.DataFrame({"trip": np.arange(40).repeat(3), "mode": MODES * 40, "cost": COST.ravel()})
    data = data.assign(chosen=[1, 0, 0] * 40, late=data.trip >= 12, n=1 + data.trip % 3)[OFFERED.ravel()]
    model = Model("chosen | weights(n) ~ cost", data, choice("trip", "mode"), prior=prior("normal(0, 1)"))
    return model.from_draws(pd.DataFrame({"b_cost": [-0.8]})), data, 1 + np.arange(40) % 3


@pytest.mark.filterwarnings("error")
def test_an_absent_alternative_has_probability_zero(uneven):
    fit, data, n = uneven
    shares = np.average(UNEVEN, 0, n)
    np.testing.assert_allclose(fit.avg_predictions()["estimate"], shares)
    np.testing.assert_allclose([bar.get_height() for bar in fit.plot_probabilities().axes[0].patches], shares)
    halves = [np.average(UNEVEN[part], 0, n[part]) for part in (slice(12), slice(12, 40))]
    np.testing.assert_allclose(fit.avg_predictions(data, by="late")["estimate"], np.ravel(halves))
    slopes = -0.8 * UNEVEN[:, :, None] * (np.eye(3) - UNEVEN[:, None, :])
    np.testing.assert_allclose(fit.avg_slopes()["estimate"], np.average(slopes, 0, n).ravel(), rtol=1e-5)


def test_an_absent_alternative_has_no_elasticity(uneven):
    fit, _, n = uneven
    table = fit.avg_slopes(slope="eyex").query("changed == 'walk' and mode == 'walk'")
    exact = np.average(-0.8 * COST[:, 2] * (1 - UNEVEN[:, 2]), weights=n * OFFERED[:, 2])
    np.testing.assert_allclose(table["estimate"], exact, rtol=1e-4)
