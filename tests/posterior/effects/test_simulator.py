"""The market simulator, surplus and importances, against sums and integrals written out by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import stanreg
from stanreg import ArgumentError, DataError, FormulaError, Model, StanregWarning, choice, mixture, prior
from tests.posterior.effects.test_tastes import FAMILY, panel
from tests.support import scattered_fit

DATA = panel().assign(task=lambda d: d.trip % 8, segment=lambda d: np.where(d.person < 2, "young", "old"))
PEOPLE = DATA.drop_duplicates("person")
OFFER = pd.DataFrame({"mode": ["bus", "car", "train"], "cost": [1.0, 3.0, 2.0], "hours": [2.0, 1.0, 1.5]})
DEARER = OFFER.assign(cost=[1.0, 4.0, 2.0])
COST, HOURS = OFFER.cost.to_numpy(), OFFER.hours.to_numpy()
EFFECTS = np.linspace(-1, 1, 6)
HURRY = {"b_cost": -1, "b_hours": -0.5, "sd_person__hours": 0.8}
HURRY |= {f"r_person[{k},hours]": effect for k, effect in enumerate(EFFECTS)}


def known_fit(terms, values, family=FAMILY, **options):
    return Model(f"y ~ cost + hours{terms}", DATA, family, **options).from_draws(pd.DataFrame([values]))


def over_normal(function, mean, sd):
    return integrate.quad_vec(lambda z: stats.norm.pdf(z) * function(mean + sd * z), -9, 9)[0]


def shares(hurry, cost=COST):
    return special.softmax(-cost + np.multiply.outer(hurry, HOURS), axis=-1)


def test_products_alone_face_the_population_with_the_samples_traits():
    fit = known_fit(" + hours:income + (0 + hours | person)", HURRY | {"b_hours:income": 0.4})
    means = -0.5 + 0.4 * PEOPLE.income.to_numpy()
    table = fit.market_shares(newdata=OFFER)
    np.testing.assert_allclose(table.estimate, over_normal(shares, means, 0.8).mean(axis=0), atol=1e-4)
    own = shares(means + EFFECTS)
    np.testing.assert_allclose(fit.market_shares(newdata=OFFER, by="person").estimate, own.ravel())
    np.testing.assert_allclose(
        fit.market_shares(newdata=OFFER, group_effects="include").estimate, own.mean(0)
    )
    np.testing.assert_allclose(fit.market_shares(newdata=OFFER.assign(person=4)).estimate, own[4])
    segments = fit.market_shares(DEARER, newdata=OFFER, by="segment").set_index(["term", "segment"]).estimate
    np.testing.assert_allclose(segments["baseline"]["young"], own[:2].mean(axis=0))
    after = shares(means + EFFECTS, DEARER.cost.to_numpy())
    np.testing.assert_allclose(segments["change"]["old"], (after - own)[2:].mean(axis=0))
    with pytest.raises(DataError, match="no column 'income'"):
        fit.market_shares(newdata=OFFER.assign(person=99))


def test_respondents_count_by_their_weights():
    data = DATA.assign(w=1.0 + DATA.person)
    fit = Model("y | weights(w) ~ cost + hours + hours:region", data, FAMILY).from_draws(
        {"b_cost": [-1], "b_hours": [-0.5], "b_hours:region": [1]}
    )
    expected = np.average(shares(np.array([-0.5, 0.5])), 0, [1 + 2 + 3, 4 + 5 + 6])
    np.testing.assert_allclose(fit.market_shares(newdata=OFFER).estimate, expected)


def test_a_price_sweep_sets_one_alternatives_price_and_plots():
    fit = known_fit(" + (0 + hours | person)", HURRY)
    table = fit.price_sweep("cost", "car", [3, 4, 5], OFFER)
    expected = over_normal(lambda hurry: shares(hurry, DEARER.cost.to_numpy()), -0.5, 0.8)
    np.testing.assert_allclose(table.estimate[table.cost == 4], expected, atol=1e-4)
    assert table.plot().axes[0].get_xlabel() == "cost of car"
    with pytest.raises(ArgumentError, match="'cra' is not on offer"):
        fit.price_sweep("cost", "cra")


def test_a_sweep_from_equal_prices_still_integrates_over_the_taste_for_price():
    tastes = {"b_cost": -1, "b_hours": -0.5, "sd_person__cost": 1.2}
    fit = known_fit(" + (0 + cost | person)", tastes | {f"r_person[{k},cost]": 0 for k in range(6)})
    table = fit.price_sweep("cost", "car", [1, 4], OFFER.assign(cost=1.0))
    expected = over_normal(lambda taste: special.softmax(taste * np.array([1, 4, 1]) - 0.5 * HOURS), -1, 1.2)
    np.testing.assert_allclose(table.estimate[table.cost == 4], expected, atol=1e-3)


def test_several_markets_keep_their_own_labels():
    fit = known_fit(" + hours:income", {"b_cost": -1, "b_hours": -0.5, "b_hours:income": 0.4})
    hurry = -0.5 + 0.4 * PEOPLE.income.to_numpy()
    markets = pd.concat([OFFER.assign(trip="now"), DEARER.assign(trip="toll")])
    table = fit.market_shares(newdata=markets, by="trip").set_index("trip")
    np.testing.assert_allclose(table.estimate["now"], shares(hurry).mean(axis=0))
    np.testing.assert_allclose(table.estimate["toll"], shares(hurry, DEARER.cost.to_numpy()).mean(axis=0))
    table = fit.surplus(markets.assign(cost=markets.cost + 1), "cost", markets, by="trip")
    assert table.set_index("trip").estimate.to_dict() == pytest.approx({"now": -1, "toll": -1})


def test_each_person_that_the_rows_name_has_a_market():
    fit = known_fit(" + (0 + hours | person)", HURRY)
    table = fit.market_shares(newdata=pd.concat([OFFER.assign(person=k) for k in (1, 4)]), by="person")
    np.testing.assert_allclose(table.estimate, shares(-0.5 + EFFECTS[[1, 4]]).ravel())


def test_a_new_product_can_stand_in_a_market_and_have_its_price_swept():
    fit = known_fit(" + mode", {"b_cost": -1, "b_hours": 0, "b_modecar": 0.5, "b_modetrain": -0.2})
    market = pd.concat([OFFER, OFFER[2:].assign(mode="tram", cost=1.5)])
    like = {"tram": "train"}
    expected = special.softmax(np.array([0, 0.5, -0.2, -0.2]) - market.cost.to_numpy())
    tables = [
        fit.market_shares(newdata=market, like=like),
        fit.market_shares(OFFER, newdata=market, like=like).query("term == 'baseline'"),
        fit.price_sweep("cost", "tram", [1.5], market.assign(cost=[*COST, 9]), like=like),
    ]
    for table in tables:
        np.testing.assert_allclose(table.set_index("mode").estimate[market["mode"]], expected)
    with pytest.raises(DataError, match="no constant for 'tram'"):
        fit.market_shares(newdata=market)


def test_shares_sum_to_one_where_tastes_do_not_vary():
    fit = scattered_fit(Model("y ~ cost + hours", DATA, FAMILY), 20)
    assert fit.market_shares(newdata=OFFER).estimate.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scenario": OFFER}, "pass it as newdata="),
        ({"newdata": pd.concat([OFFER, DEARER])}, "number those in a column 'trip'"),
        ({"newdata": OFFER.drop(columns="mode")}, "a label for each product"),
        (
            {"scenario": DATA.assign(cost=DATA.cost.mask(DATA.trip < 9))},
            "lack 'cost' in different situations",
        ),
    ],
)
def test_markets_that_are_not_what_was_meant_are_refused(arguments, message):
    with pytest.raises(DataError, match=message):
        known_fit("", {"b_cost": -1, "b_hours": -0.5}).market_shares(**arguments)


def gain(hurry, money=1.0):
    after, before = (special.logsumexp(-money * side.cost + hurry * HOURS) for side in (DEARER, OFFER))
    return (after - before) / money


def test_surplus_is_the_mean_change_in_log_sums_over_the_utility_of_money():
    fit = known_fit(" + (0 + hours | person)", HURRY | {"b_cost": -2})
    table = fit.surplus(DEARER, "cost", OFFER)
    assert list(table) == ["estimate", "conf_low", "conf_high"]
    assert table.estimate.item() == pytest.approx(over_normal(lambda hurry: gain(hurry, 2), -0.5, 0.8), 1e-4)
    each = fit.surplus(DEARER, "cost", OFFER, by="person").estimate
    np.testing.assert_allclose(each, [gain(-0.5 + effect, 2) for effect in EFFECTS])
    assert fit.surplus(DATA.assign(cost=DATA.cost + 0.5), price="cost").estimate.item() == pytest.approx(-0.5)


def test_surplus_under_a_log_normal_and_a_normal_price():
    family = choice("trip", "mode", signs={"cost": -1})
    values = {"b_cost": -2, "b_hours": -0.5, "sd_person__log_cost": 0.5}
    values |= {f"r_person__log_cost[{k},Intercept]": 0 for k in range(6)}
    table = known_fit(" + (0 + cost | person)", values, family).surplus(DEARER, "cost", OFFER)
    assert table.estimate.item() == pytest.approx(
        over_normal(lambda z: gain(-0.5, 2 * np.exp(z)), 0, 0.5), 1e-4
    )
    values = {name.replace("hours", "cost"): value for name, value in HURRY.items()}
    fit = known_fit(" + (0 + cost | person)", values | {"b_cost": -2, "b_hours": -0.5})
    with pytest.warns(StanregWarning, match="for the sampled people"):
        table = fit.surplus(DEARER, "cost", OFFER)
    assert table.estimate.item() == pytest.approx(np.mean([gain(-0.5, 2 - effect) for effect in EFFECTS]))


def test_surplus_of_a_new_alternative_in_a_nest():
    family = choice("trip", "mode", nests={"public": ["bus", "train"]})
    fit = known_fit("", {"b_cost": -2, "b_hours": 0, "lambda_public": 0.4}, family)
    more = pd.concat([OFFER, OFFER[2:].assign(mode="tram", cost=1.5)])
    after, before = (
        np.logaddexp(-6, 0.4 * special.logsumexp(-2 * np.array(costs) / 0.4))
        for costs in ([1, 2, 1.5], [1, 2])
    )
    table = fit.surplus(more, "cost", OFFER, like={"tram": "train"})
    assert table.estimate.item() == pytest.approx((after - before) / 2)


def test_latent_classes_have_their_own_surplus_and_make_the_spread():
    values = {
        "b_mu1_cost": -2,
        "b_mu1_hours": -1,
        "b_mu2_cost": -1,
        "b_mu2_hours": 3,
        "theta1": 0.7,
        "theta2": 0.3,
    }
    fit = known_fit("", values, mixture(FAMILY, nmix=2, gr="person"), prior=prior("normal(0, 3)"))
    assert fit.surplus(DEARER, "cost", OFFER).estimate.item() == pytest.approx(
        0.7 * gain(-1, 2) + 0.3 * gain(3)
    )
    table = fit.wtp("cost", quantiles=[0.65, 0.75])
    assert table.estimate.tolist() == [-0.5, 3]
    np.testing.assert_allclose(table.share_positive, 0.3, atol=0.002)


def test_surplus_refuses_what_has_no_value_in_money():
    for terms in ("log(cost)", "mode:cost"):
        with pytest.raises(FormulaError, match="not worth the same"):
            scattered_fit(Model(f"y ~ {terms}", DATA, FAMILY), 2).surplus(DATA, "cost")
    fit = scattered_fit(Model("y ~ cost + mode * income", DATA, FAMILY), 2)
    with pytest.raises(DataError, match="changes 'income'"):
        fit.surplus(DATA.assign(income=0), "cost")


def test_the_spread_of_willingness_to_pay_under_normal_tastes():
    table = known_fit(" + (0 + hours | person)", HURRY).wtp("cost", quantiles=[0.1, 0.5, 0.9])
    np.testing.assert_allclose(table.estimate, stats.norm.ppf(table["quantile"], -0.5, 0.8), atol=0.005)
    np.testing.assert_allclose(table.share_positive, stats.norm.sf(0, -0.5, 0.8), atol=0.002)


def test_importances_are_shares_of_the_ranges_of_utility():
    fit = known_fit(" + mode + (0 + hours | person)", HURRY | {"b_modecar": 0.5, "b_modetrain": -0.2})

    def importances(hurry):
        ranges = np.array([np.ptp(DATA.cost), abs(hurry) * np.ptp(DATA.hours), 0.7])
        return ranges / ranges.sum()

    table = fit.importances("person")
    np.testing.assert_allclose(table.estimate[table.person == 1], importances(-0.5 + EFFECTS[1]))
    table = fit.importances()
    assert table.term.tolist() == ["cost", "hours", "mode"]
    np.testing.assert_allclose(table.estimate, over_normal(importances, -0.5, 0.8), atol=0.001)
    with pytest.raises(FormulaError, match="Through cost:hours"):
        scattered_fit(Model("y ~ cost * hours", DATA, FAMILY), 2).importances()


def test_the_zeros_of_an_opt_out_are_no_levels():
    stays = DATA["mode"] == "train"
    data = DATA.assign(cost=DATA.cost.mask(stays, 0), hours=DATA.hours.mask(stays, 0))
    fit = Model("y ~ cost + hours", data, FAMILY).from_draws({"b_cost": [-1], "b_hours": [-2]})
    ranges = np.array([np.ptp(data.cost[~stays]), 2 * np.ptp(data.hours[~stays])])
    np.testing.assert_allclose(fit.importances().estimate, ranges / ranges.sum())


def test_several_columns_can_name_a_situation(tmp_path):
    formula = "y ~ cost + hours + (0 + hours | person)"
    data = DATA.drop(columns="trip")
    Model(formula, data, choice(["person", "task"], "mode")).from_draws(pd.DataFrame([HURRY])).save(
        tmp_path / "f"
    )
    fit = stanreg.load(tmp_path / "f")
    single = known_fit(" + (0 + hours | person)", HURRY)
    np.testing.assert_allclose(fit.log_lik(), single.log_lik())
    np.testing.assert_allclose(fit.log_lik(data[24:]), single.log_lik()[:, 8:])
    dearer = DATA.cost * (1 + DATA.public)
    for method, options in (("market_shares", {}), ("surplus", {"price": "cost"})):
        expected = getattr(single, method)(DATA.assign(cost=dearer), **options)
        np.testing.assert_allclose(
            getattr(fit, method)(data.assign(cost=dearer), **options).estimate, expected.estimate
        )
    np.testing.assert_allclose(
        fit.market_shares(newdata=OFFER).estimate, over_normal(shares, -0.5, 0.8), atol=1e-4
    )
    with pytest.warns(StanregWarning, match="Dropped 3"):
        Model(formula, data.assign(task=data.task.mask(DATA.trip == 0)), choice(["person", "task"], "mode"))
