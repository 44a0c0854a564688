"""Each person's coefficients and willingness to pay are differences of the fit's own utilities."""

import numpy as np
import pandas as pd
import pytest

import stanreg
from stanreg import FormulaError, Model, choice, choice_data, mixture, prior
from tests.data.version2.freeze import FOLDER
from tests.support import assert_stan_matches_numpy, real_data, scattered_fit

FAMILY = choice("trip", "mode")
MODES = ["bus", "car", "train"]
pytestmark = pytest.mark.filterwarnings("ignore:The coefficient of")


def panel(modes=MODES):
    """Six people in two regions, who make eight trips each."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"trip": np.arange(48).repeat(len(modes)), "mode": modes * 48})
    data["person"] = data.trip // 8
    data["region"] = data.person // 3
    data["income"] = rng.normal(size=6)[data.person]
    data["cost"] = rng.uniform(1, 3, len(data))
    data["hours"] = rng.uniform(1, 3, len(data))
    data["public"] = 1 * (data["mode"] != "car")
    data["y"] = (np.arange(len(modes)) == rng.integers(len(modes), size=(48, 1))).ravel()
    return data


DATA = panel()


def utility(fit, **offer):
    """Draws x people, of a bus that costs 1 and takes an hour, unless the offer says otherwise."""
    people = fit.model.data.drop_duplicates("person")
    offer = {"mode": "bus", "cost": 1.0, "hours": 1.0} | offer
    return fit.posterior_linpred(people.assign(**offer, public=1 * (offer["mode"] != "car")))


def assert_wtp_follows_the_utilities(fit, offers, by="person"):
    money = utility(fit) - utility(fit, cost=2.0)
    table = fit.wtp("cost", by=by)
    draws = fit.wtp("cost", by=by, summary=False)
    assert table.term.unique().tolist() == list(offers)
    for term, offer in offers.items():
        expected = (utility(fit, **offer) - utility(fit)) / money
        np.testing.assert_allclose(draws[:, table.term == term], expected, rtol=1e-6, err_msg=term)


CONSTANTS = {"modecar": {"mode": "car"}, "modetrain": {"mode": "train"}}


@pytest.mark.parametrize(
    "terms",
    [
        "mode + cost + hours + (0 + mode | person)",
        "mode + cost + hours + (0 + mode + cost || person)",
        "mode + cost + hours + (0 + public | person)",
        "mode + cost + hours + (1 | person:mode)",
        "mode + cost + hours + (1 | region:mode) + (0 + hours | person)",
        "mode + cost + hours + (0 + mode + cost | region) + (0 + hours | person)",
        "mode * income + cost + hours * factor(region) + (0 + hours | person)",
        "mode + cost * income + hours + hours:income + (0 + cost | person)",
        "mode + I(cost / 100) + hours + (0 + hours | person)",
        "mode + scale(cost) + hours + (0 + scale(cost) | person)",
    ],
)
def test_a_persons_willingness_to_pay_is_the_difference_of_utilities(terms):
    fit = scattered_fit(Model(f"y ~ {terms}", DATA, FAMILY, prior=prior("normal(0, 3)")), 5)
    assert_wtp_follows_the_utilities(fit, CONSTANTS | {"hours": {"hours": 2.0}})


def test_tastes_are_against_the_reference_of_the_constants():
    fit = scattered_fit(
        Model('y ~ relevel(factor(mode), "car") + cost + (0 + mode | person)', DATA, FAMILY), 5
    )
    against_car = [utility(fit, mode=mode) - utility(fit, mode="car") for mode in ("bus", "train")]
    np.testing.assert_allclose(fit.coef(summary=False)["person"][..., :2].T, np.swapaxes(against_car, 1, 2))


@pytest.mark.parametrize("source", ["y ~ mode + cost + (0 + mode || person)", "saved"])
def test_coef_counts_the_taste_for_the_reference_against_the_others(source):
    if source == "saved":
        fit = stanreg.load(FOLDER / "choices" / "every_alternative")
    else:
        fit = scattered_fit(Model(source, DATA, FAMILY), 5)
    assert "sd_person__modebus" in fit.variables()
    assert fit.coef()["person"].loc[0].index.tolist() == ["modecar", "modetrain", "cost"]
    expected = [utility(fit, **offer) - utility(fit) for offer in (*CONSTANTS.values(), {"cost": 2.0})]
    np.testing.assert_allclose(fit.coef(summary=False)["person"], np.stack(expected, axis=-1))
    assert_wtp_follows_the_utilities(fit, CONSTANTS)


@pytest.mark.parametrize(
    ("modes", "term", "varying"),
    [
        (MODES, "(0 + mode | person)", ["modecar", "modetrain"]),
        (MODES, "(0 + mode:income + cost | region)", ["cost", "modecar:income", "modetrain:income"]),
        (MODES, "(0 + mode:cost | person)", [f"mode{mode}:cost" for mode in MODES]),
        # Three differences have three variances, from which those of three independent tastes follow.
        (MODES, "(0 + mode || person)", [f"mode{mode}" for mode in MODES]),
        (MODES[:2], "(0 + mode || person)", ["modecar"]),
        (MODES, "(0 + public + I(1 - public) || person)", ["I1Mpublic"]),
        (MODES, "(0 + public | person) + (0 + I(1 - public) | person)", ["public"]),
        (MODES, "(0 + public | person) + (0 + cost | person)", ["public", "cost"]),
    ],
)
def test_only_identified_variances_are_sampled(modes, term, varying):
    model = Model(f"y ~ mode + cost + {term}", panel(modes), FAMILY)
    fit = scattered_fit(model, 4)
    assert [name.partition("__")[2] for name in fit.variables() if name.startswith("sd_")] == varying
    assert_stan_matches_numpy(model, generated=())


def test_the_households_of_the_yogurt_data():
    wide = real_data("Ecdat", "Yogurt")
    data = choice_data(wide, "choice", ["price", "feat"], alternative="brand")
    model = Model("choice ~ brand + price + (0 + brand | id)", data, choice("situation", "brand"))
    fit = scattered_fit(model, 3)
    assert dict(fit.summary().header)["Dropped"].startswith("branddannon by id")
    households = data.drop_duplicates("id").assign(price=0.0)
    yoplait, dannon = (fit.posterior_linpred(households.assign(brand=name)) for name in ("yoplait", "dannon"))
    table = fit.wtp("price", by="id").query("term == 'brandyoplait'")
    np.testing.assert_allclose(table.estimate, np.median((dannon - yoplait).T / fit.draws["b_price"], axis=1))


def one_draw(terms, data=DATA, family=FAMILY):
    """A fit, and its coefficients in the first draw."""
    fit = scattered_fit(Model(f"y ~ {terms}", data, family, prior=prior("normal(0, 3)")), 1)
    return fit, fit.as_draws_df().iloc[0].rename(lambda name: name.removeprefix("b_"))


#: The first person made one trip, and the others eight. The mean of their ages is 45.
UNEVEN = DATA[DATA.trip > 6].assign(age=lambda d: 20 + 10 * d.person, wet=lambda d: 1.0 * (d.trip % 4 == 0))


def test_a_term_is_valued_at_the_choosers_mean_trait_and_says_so():
    fit, b = one_draw("mode * age + cost + (0 + cost | person)", UNEVEN)
    table = fit.wtp("cost")
    slopes = b[["modecar:age", "modetrain:age"]].to_numpy()
    worths = np.r_[b[["modecar", "modetrain"]] + 45 * slopes, slopes]
    np.testing.assert_allclose(table.estimate, worths / -b["cost"])
    np.testing.assert_allclose(fit.part_worths().query("term != 'cost'").estimate, worths)
    figure = table.plot()
    for text in (repr(table), stanreg.model_table(table).to_markdown(), figure_texts(figure)):
        assert "against mode = bus. Valued at the choosers' means: age = 45." in " ".join(text.split())
    assert [len(axes.get_yticks()) for axes in figure.axes] == [2, 2]
    assert figure.axes[1].get_xlabel().endswith("per unit of age")


def figure_texts(figure):
    return " ".join(text.get_text() for text in figure.findobj(lambda artist: hasattr(artist, "get_text")))


def test_slopes_and_people_are_averaged_over_the_traits_that_they_leave_open():
    fit, b = one_draw("cost + hours * factor(region) * wet", DATA.assign(wet=1.0 * (DATA.trip % 4 == 0)))
    main, region, wet, both = b.filter(like="hours")
    expected = [main + region / 2 + wet / 4 + both / 8, region + both / 4, wet + both / 2, both]
    np.testing.assert_allclose(fit.wtp("cost").estimate * -b["cost"], expected)
    fit, b = one_draw("cost + hours * wet + (0 + cost | person)", UNEVEN)
    own = fit.part_worths("person").query("term == 'hours'").estimate
    np.testing.assert_allclose(own, b["hours"] + b["hours:wet"] * np.r_[0, [0.25] * 5])


def test_a_signed_taste_is_at_the_mean_of_an_indicator_too():
    fit, b = one_draw("cost + hours + hours:region", family=choice("trip", "mode", signs={"hours": -1}))
    expected = b["hours"] * np.exp(b["log_hours_region"] / 2) / -b["cost"]
    assert fit.wtp("cost").estimate.item() == pytest.approx(expected)


@pytest.mark.parametrize("price", ["cost", "cost:income"])
def test_a_price_that_differs_by_trait_names_calls_that_work(price):
    fit, b = one_draw("hours + cost + cost:income")
    with pytest.raises(FormulaError, match=r"'cost', quantiles=\[0.5\]\) or wtp\(price='cost', by='trip'\)"):
        fit.wtp(price)
    each = -b["hours"] / (b["cost"] + b["cost:income"] * DATA.income[::3])
    np.testing.assert_allclose(fit.wtp("cost", by="trip").estimate, each)
    middle = np.sort(each)[[23, 24]]
    assert middle[0] - 1e-9 <= fit.wtp("cost", quantiles=[0.5]).estimate.item() <= middle[1] + 1e-9


@pytest.mark.parametrize("price", ["cost", "modecar:cost"])
def test_a_price_that_differs_by_alternative_names_no_call(price):
    with pytest.raises(FormulaError, match="Refit with one coefficient"):
        one_draw("mode + mode:cost")[0].wtp(price)


def test_a_price_on_another_scale_is_not_taken_for_money():
    fit = scattered_fit(Model("y ~ log(cost) + hours", DATA, FAMILY), 3)
    with pytest.raises(FormulaError, match="not linear in 'cost'"):
        fit.wtp("cost")


def test_an_interval_allows_for_not_knowing_a_persons_class():
    # The classes differ only in the worth of an attribute that the data hold constant in all but one trip.
    data = DATA.assign(hours=DATA.hours * (DATA.trip == 0))
    draws = {
        "b_mu1_cost": -1,
        "b_mu2_cost": -1,
        "b_mu1_hours": -1,
        "b_mu2_hours": -3,
        "theta1": 0.5,
        "theta2": 0.5,
    }
    model = Model("y ~ cost + hours", data, mixture(FAMILY, nmix=2, gr="person"), prior=prior("normal(0, 3)"))
    last = model.from_draws(pd.DataFrame([draws] * 200)).wtp("cost", by="person").iloc[-1]
    assert last[["estimate", "conf_low", "conf_high"]].tolist() == pytest.approx([-2, -3, -1])


@pytest.mark.parametrize("named", [True, False])
def test_numbered_alternatives_get_constants(named):
    wide = pd.DataFrame({"y": [1, 2, 3] * 4} | {f"x{k}": np.sin(k * np.arange(12.0)) for k in (1, 2, 3)})
    data = choice_data(wide, "y", ["x"])
    if named:  # As a file gives them back.
        data = data.astype({"alternative": int})
    model = Model("y ~ alternative + x", data, choice("situation", "alternative" if named else None))
    fit = model.from_draws({"b_alternative2": [1.0], "b_alternative3": [-2.0], "b_x": [0.0]})
    odds = np.exp([0, 1, -2])
    np.testing.assert_allclose(fit.posterior_epred(data.iloc[:3])[0], odds / odds.sum())


def test_arithmetic_on_numbered_alternatives_stays_a_slope():
    fit = scattered_fit(Model("y ~ I(mode) + cost", panel([1, 2, 3]), FAMILY), 2)
    assert fit.fixef().index.tolist() == ["Imode", "cost"]
