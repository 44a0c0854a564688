import numpy as np
import pandas as pd
import pytest
from scipy import special

from stanreg import ArgumentError, DataError, FormulaError, Model, StanregWarning, choice, mixture, prior
from tests.families.test_choice import FAMILY, known_fit, probabilities, trips
from tests.support import scattered_fit

DATA = trips(90).assign(cost=lambda d: np.exp(d.cost), time=lambda d: d.index % 7)
MODES = ["bus", "car", "train"]


def shares(data, weights=1):
    weights = pd.Series(weights, data.index)
    return (probabilities(data) * weights).groupby(data["mode"]).sum() / weights.groupby(
        data.trip
    ).first().sum()


def dearer(mode, factor):
    return DATA.assign(cost=DATA.cost * np.where(DATA["mode"] == mode, factor, 1))


@pytest.mark.parametrize("wts", [None, "w"])
def test_elasticities_are_those_of_the_shares_not_means_over_situations(wts):
    table, weights = known_fit(DATA).elasticities("cost", wts=wts), DATA[wts] if wts else 1
    assert list(table) == ["changed", "mode", "estimate", "conf_low", "conf_high"]
    expected = [
        np.log(shares(dearer(m, np.exp(1e-6)), weights) / shares(DATA, weights)) / 1e-6 for m in MODES
    ]
    np.testing.assert_allclose(table.estimate, np.ravel(expected), atol=1e-5)
    assert table.changed.tolist() == np.repeat(MODES, 3).tolist()


def test_an_attribute_of_zero_has_no_elasticity():
    table = known_fit(dearer("bus", 0)).elasticities("cost")
    assert ((table.estimate == 0) == (table.changed == "bus")).all()


def test_a_price_rise_and_a_withdrawal_move_the_shares():
    fit = known_fit(DATA, count=3)
    np.testing.assert_allclose(fit.market_shares().estimate, shares(DATA))
    table = fit.market_shares(dearer("car", 1.1)).set_index(["term", "mode"]).estimate
    np.testing.assert_allclose(table["scenario"], shares(dearer("car", 1.1)))
    np.testing.assert_allclose(table["change"], shares(dearer("car", 1.1)) - shares(DATA))
    several = DATA[DATA.trip.duplicated(keep=False)]
    table = fit.market_shares(several[several["mode"] != "car"], newdata=several, by="w")
    changes = table[table.term == "change"].set_index(["w", "mode"]).estimate
    assert changes[2, "car"] == pytest.approx(-shares(several[several.w == 2])["car"])
    np.testing.assert_allclose(changes.groupby("w").sum(), 0, atol=1e-12)


def test_a_new_alternative_takes_the_constant_and_the_nest_of_one_that_it_is_like():
    family = choice("trip", "mode", nests={"public": ["bus", "train"]})
    draws = {"b_modecar": [0.5], "b_modetrain": [0.2], "b_cost": [-1], "lambda_public": [0.5]}
    fit = Model("y ~ mode + cost", DATA, family).from_draws(draws)
    now = pd.DataFrame({"trip": 1, "mode": ["car", "train"], "cost": [1.0, 2.0]})
    then = pd.DataFrame({"trip": 1, "mode": ["car", "train", "tram"], "cost": [1.0, 2.0, 1.5]})
    table = fit.market_shares(then, newdata=now, like={"tram": "train"}).set_index(["term", "mode"]).estimate
    within = np.array([0.2 - 2, 0.2 - 1.5]) / 0.5
    car, public = special.softmax([0.5 - 1, 0.5 * special.logsumexp(within)])
    np.testing.assert_allclose(table["scenario"], [car, *(public * special.softmax(within))])
    assert table["baseline", "tram"] == 0
    with pytest.raises(DataError, match="no constant for 'tram'"):
        fit.market_shares(then, newdata=now)
    with pytest.raises(ArgumentError, match="'trian' is not a fitted"):
        fit.market_shares(then, newdata=now, like={"tram": "trian"})
    with pytest.raises(DataError, match="other values of 'trip'"):
        fit.market_shares(now)


def tastes(price=-3):
    model = Model("y ~ cost + time + (0 + cost + time | person)", DATA, FAMILY)
    draws = scattered_fit(model, 50).as_draws_df()
    return model.from_draws(draws := draws.assign(b_cost=draws.b_cost + price)), draws


def test_willingness_to_pay_is_the_ratio_in_each_draw():
    fit, draws = tastes()
    table = fit.wtp(price="cost", conf_level=0.8)
    assert list(table) == ["term", "estimate", "conf_low", "conf_high"]
    assert table.term.tolist() == ["time"]
    np.testing.assert_allclose(
        table.iloc[0, 1:].astype(float), (-draws.b_time / draws.b_cost).quantile([0.5, 0.1, 0.9])
    )
    own = -(draws.b_time + draws["r_person[3,time]"]) / (draws.b_cost + draws["r_person[3,cost]"])
    assert fit.wtp("cost", by="person").set_index("person").estimate[3] == pytest.approx(own.median())
    np.testing.assert_allclose(fit.wtp("cost", by=True, summary=False)[:, 3], own)


def test_each_latent_class_has_its_own_willingness_to_pay():
    draws = {
        "b_mu1_cost": [-2],
        "b_mu1_time": [-1],
        "b_mu2_cost": [-1],
        "b_mu2_time": [-3],
        "theta1": [0.5],
        "theta2": [0.5],
    }
    fit = Model(
        "y ~ cost + time", DATA, mixture(FAMILY, nmix=2, gr="person"), prior=prior("normal(0, 3)")
    ).from_draws(draws)
    assert fit.wtp("cost")[["dpar", "estimate"]].to_numpy().tolist() == [["mu1", -0.5], ["mu2", -3]]


def test_a_price_that_may_be_welcome_gets_a_warning():
    with pytest.warns(StanregWarning, match="not clearly below zero"):
        tastes(price=3)[0].wtp("cost")


@pytest.mark.parametrize("terms", ["cost * w", "cost + I(cost^2)", "cost + (0 + log(cost) | person)"])
def test_a_price_without_one_coefficient_is_refused(terms):
    with pytest.raises(FormulaError, match="no one coefficient"):
        scattered_fit(Model(f"y ~ time + {terms}", DATA, FAMILY), 2).wtp("cost")


def test_the_shares_of_one_new_person_sum_to_one():
    data = DATA.assign(person=pd.factorize(DATA.trip)[0] % 9)
    fit = scattered_fit(Model("y ~ cost + (0 + mode | person)", data, FAMILY), radius=2)
    trip = data[data.trip == data.trip.iloc[0]].assign(person="new")
    table = fit.market_shares(newdata=trip, allow_new_levels=True, seed=1)
    assert table.estimate.sum() == pytest.approx(1)
