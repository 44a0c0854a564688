"""Tastes of known sign, willingness-to-pay space and a scale that varies, against utilities written out by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stanreg
from stanreg import FamilyError, FormulaError, Model, bf, choice, mixture, prior
from tests.posterior.effects.test_tastes import panel
from tests.support import assert_stan_matches_numpy, quick_fit, real_data, scattered_fit

DATA = panel().assign(survey=lambda d: np.where(d.trip % 2, "stated", "revealed"), size=lambda d: d.cost / 9)
PLAIN = "y ~ public + cost + hours"
VARYING = f"{PLAIN} + (0 + cost + hours | person)"


def model_of(*formulas, data=DATA, **options):
    return Model(bf(*formulas), data, choice("trip", "mode", **options))


def own(draws, name):
    """Draws x rows of each row's person's effect. `name` has a {} for the person."""
    return draws[[name.format(person) for person in DATA.person]].to_numpy()


def times(draws, name, column):
    return np.outer(draws[name], column)


def signed(d):
    cost = times(d, "b_cost", DATA.cost) * np.exp(own(d, "r_person__log_cost[{},Intercept]"))
    hours = times(d, "b_hours", DATA.hours) + own(d, "r_person[{},hours]") * DATA.hours.to_numpy()
    cost *= np.exp(times(d, "b_log_cost_income", DATA.income - DATA.income.mean()))
    return times(d, "b_public", DATA.public) + cost + hours


def in_money(d):
    weight = -d[["b_cost"]].to_numpy() * np.exp(own(d, "r_person__log_cost[{},Intercept]"))
    hours = times(d, "b_hours", DATA.hours) * np.exp(own(d, "r_person__log_hours[{},Intercept]"))
    return weight * (times(d, "b_public", DATA.public) + hours - DATA.cost.to_numpy())


def scaled(d):
    log = times(d, "b_scale_surveystated", DATA.survey == "stated") + own(d, "r_person__scale[{},Intercept]")
    summed = sum(times(d, f"b_{name}", DATA[name]) for name in ("public", "cost", "hours"))
    return np.exp(log) * summed + DATA["size"].to_numpy()


CASES = {
    "signs": (signed, [f"{VARYING} + cost:income"], {"signs": {"cost": -1}}),
    "price": (in_money, [VARYING], {"price": "cost", "signs": {"hours": -1}}),
    "scale": (scaled, [f"{PLAIN} + offset(size)", "scale ~ survey + (1 | person)"], {}),
}


def fit_of(name, count=20):
    _, formulas, options = CASES[name]
    return scattered_fit(model_of(*formulas, **options), count)


@pytest.mark.parametrize("name", CASES)
def test_the_likelihood_is_the_softmax_of_the_stated_utility(name):
    fit = fit_of(name)
    utilities = CASES[name][0](fit.as_draws_df())
    expected = special.log_softmax(utilities.reshape(20, -1, 3), axis=2).reshape(20, -1)[:, DATA.y]
    np.testing.assert_allclose(fit.log_lik(), expected)
    assert_stan_matches_numpy(fit.model)


def test_signed_tastes_stay_in_one_covariance_matrix_and_keep_their_signs():
    fit = fit_of("price")
    draws = fit.as_draws_df()
    assert "cor_person__log_hours__log_cost" in draws
    coef = fit.coef()["person"]["Estimate"]
    assert set(coef.index.get_level_values("coef")) == {"public", "hours", "cost"}
    expected = draws.b_hours * np.exp(draws["r_person__log_hours[2,Intercept]"])
    assert coef[2, "hours"] == pytest.approx(expected.mean())
    assert (fit.wtp(by="person").query("term == 'hours'").conf_high < 0).all()
    apart = model_of(VARYING.replace("|", "||"), price="cost")
    assert "cor" not in set(apart.default_prior()["class"])


def test_a_sign_that_does_not_vary_is_a_bound():
    model = model_of("y ~ mode + cost + mode:hours", signs={"cost": -1, "modecar:hours": 1})
    bounds = model.default_prior().set_index("coef")
    assert bounds.ub[bounds.ub != ""].to_dict() == {"cost": "0"}
    assert bounds.lb[bounds.lb != ""].to_dict() == {"modecar:hours": "0"}
    assert not model.responses[0].nlpars


@pytest.mark.parametrize("name", ["signs", "price"])
def test_each_persons_willingness_to_pay_follows_their_utilities(name):
    fit = fit_of(name)
    people = DATA.drop_duplicates("person")

    def gain(column):
        return fit.posterior_linpred(people.assign(**{column: people[column] + 1})) - fit.posterior_linpred(
            people
        )

    np.testing.assert_allclose(
        fit.part_worths("person", summary=False), np.hstack([*map(gain, PLAIN.split()[2::2])])
    )
    expected = np.hstack([gain("public"), gain("hours")]) / -np.tile(gain("cost"), 2)
    np.testing.assert_allclose(fit.wtp("cost", by="person", summary=False), expected)


def test_the_spread_of_a_ratio_of_log_normals_is_log_normal():
    fit = scattered_fit(model_of(VARYING, signs={"cost": -1, "hours": -1}), 3)
    d = fit.as_draws_df()
    sd = np.sqrt(
        d.sd_person__log_cost**2
        + d.sd_person__log_hours**2
        - 2 * d.cor_person__log_cost__log_hours * d.sd_person__log_cost * d.sd_person__log_hours
    )
    quantiles = fit.wtp("cost", quantiles=[0.1, 0.5, 0.9], summary=False)[:, 3:]
    reached = stats.norm.cdf(
        np.log(quantiles / -(d.b_hours / d.b_cost).to_numpy()[:, None]) / sd.to_numpy()[:, None]
    )
    np.testing.assert_allclose(1 - reached, [[0.1, 0.5, 0.9]] * 3, atol=0.005)


def test_the_scale_is_one_in_the_reference_and_has_a_mean_over_people():
    fit = fit_of("scale")
    d = fit.as_draws_df()
    rows = DATA.iloc[:6]
    medians = np.exp(times(d, "b_scale_surveystated", rows.survey == "stated"))
    np.testing.assert_allclose(fit.posterior_epred(rows, dpar="scale", re_formula="~0"), medians)
    means = fit.predictions(rows.drop(columns="person"), dpar="scale", summary=False)
    np.testing.assert_allclose(
        means, medians * np.exp(d[["sd_person__scale_Intercept"]].to_numpy() ** 2 / 2), 1e-4
    )


@pytest.mark.parametrize(
    ("formulas", "options"),
    [
        ([PLAIN, "scale ~ survey * income + (0 + income | person)"], {}),
        ([f"{PLAIN} + cost:income"], {"signs": {"cost": -1}}),
        ([f"{PLAIN} + cost:income"], {"price": "cost"}),
    ],
)
def test_the_posterior_does_not_depend_on_where_a_trait_has_its_zero(formulas, options, tmp_path):
    near = scattered_fit(model_of(*formulas, **options), 3)
    shifted = DATA.assign(income=DATA.income + 1950)
    model = model_of(*formulas, data=shifted, **options)
    pd.testing.assert_frame_equal(model.default_prior(), near.model.default_prior())
    model.from_draws(near.as_draws_df()).save(tmp_path / "far")
    far = stanreg.load(tmp_path / "far")
    np.testing.assert_allclose(far.log_lik(), near.log_lik())
    np.testing.assert_allclose(far.log_lik(shifted[:6]), near.log_lik()[:, :2])
    assert f"income at {shifted.income.mean():.0f}" in str(far)


def test_default_priors_follow_the_units():
    def widths(data):
        table = model_of(VARYING, data=data, price="cost").default_prior().query("coef != ''")
        return table.set_index(["class", "coef"]).prior.str.extract(r"([\d.e+-]+)\)")[0].astype(float)

    ratios = widths(DATA.assign(cost=100 * DATA.cost, hours=60 * DATA.hours)) / widths(DATA)
    expected = {("b", "cost"): 0.01, ("b", "hours"): 100 / 60, ("b", "public"): 100}
    expected |= {("sd", "hours"): 100 / 60, ("sd", "log_cost"): 1}
    assert ratios.to_dict() == pytest.approx(expected, rel=0.01)


def train():
    """Dutch rail travellers' stated choices (Ecdat::Train), in guilders and hours."""
    wide = real_data("Ecdat", "Train").assign(choice=lambda d: d.choice.str[-1].astype(int))
    long = stanreg.choice_data(wide, choice="choice", varying=["price", "time", "change", "comfort"])
    return long.assign(price=long.price / 100, time=long.time / 60)


def test_willingness_to_pay_space_agrees_with_mlogit_on_real_data():
    family = choice(["id", "choiceid"], "alternative", price="price")
    fit = quick_fit("choice ~ price + time + change + comfort", train(), family)
    # mlogit's maximum likelihood: the price's coefficient, and the others' ratios to it.
    expected = pd.Series({"price": -0.14844, "time": -11.591, "change": -2.1985, "comfort": -6.3712})
    table = fit.fixef().loc[expected.index]
    assert ((table["Estimate"] - expected).abs() < 0.3 * table["Est.Error"]).all()


def test_a_sign_that_the_choices_contradict_is_warned_of():
    formula = "choice ~ price + time + change + comfort"
    # mlogit's z values are -5.5 for change, and -19.9 for the price.
    with pytest.warns(stanreg.StanregWarning, match=r"'change'.* 5\.5 standard errors below zero"):
        Model(formula, train(), choice("situation", signs={"time": -1, "change": 1}))
    with pytest.warns(
        stanreg.StanregWarning, match=r"19\.9 standard errors above zero, so every willingness"
    ):
        Model(formula, train().eval("price = -price"), choice("situation", price="price"))


def test_a_log_normal_taste_agrees_with_maximum_likelihood_on_real_data():
    family = choice("situation", signs={"price": -1})
    fit = quick_fit("choice ~ price + time + change + comfort + (0 + price | id)", train(), family)
    # Maximum likelihood by quadrature in SciPy, and its standard errors.
    expected = {"b_price": -0.2184, "b_time": -3.0007, "b_comfort": -1.4732, "sd_id__log_price": 1.243}
    errors = np.array([0.023, 0.2056, 0.0848, 0.1131])
    assert (np.abs(fit.as_draws_df()[list(expected)].mean() - pd.Series(expected)) < 0.5 * errors).all()


@pytest.mark.parametrize(
    ("formulas", "options", "message"),
    [
        ([PLAIN], {"price": "fare"}, r"'\+ fare'"),
        ([PLAIN], {"signs": {"cots": -1}}, "Did you mean 'cost'"),
        ([PLAIN], {"signs": {"income": 1}}, "neither a term"),
        (["y ~ mode * income + cost"], {"signs": {"income": 1}}, "no taste for it"),
        ([f"{PLAIN} + I(cost^2)"], {"price": "cost"}, "no one value"),
        ([f"{PLAIN} + cost:hours"], {"signs": {"cost": -1}}, "either sign"),
        (["y ~ mode + cost + (0 + mode | person)"], {"signs": {"mode": 1}}, "2 coefficients"),
        (["y ~ hours + scale(cost)"], {"price": "cost"}, "column of numbers"),
        (["y ~ size + cost"], {"price": "cost"}, "follows from the other terms"),
        (
            [f"{PLAIN} + (cost + hours | person)"],
            {"price": "cost"},
            r"Write \(0 \+ cost \+ hours \| person\)",
        ),
        ([PLAIN, "scale ~ 1"], {}, "fixed at 1"),
        ([PLAIN, "scale ~ mode"], {}, "share one scale"),
        ([PLAIN, "scale ~ survey:factor(region)"], {}, "no reference"),
        (["y ~ (cost + hours) * survey", "scale ~ survey"], {}, "not identified"),
        ([VARYING, "scale ~ (1 | person)"], {"price": "cost"}, "already varies over 'person'"),
        ([f"{PLAIN} + cost:survey", "scale ~ survey"], {"price": "cost"}, "both differ by 'surveystated'"),
    ],
)
def test_what_is_not_identified_or_not_meant_is_refused(formulas, options, message):
    with pytest.raises(FormulaError, match=message):
        model_of(*formulas, **options)


def test_other_kinds_of_utility_are_refused_by_name():
    with pytest.raises(FamilyError, match="1 or a -1"):
        choice("trip", signs={"cost": "negative"})
    with pytest.raises(FamilyError, match="Latent classes cannot"):
        Model(PLAIN, DATA, mixture(choice("trip", price="cost"), nmix=2), prior=prior("normal(0, 1)"))
    with pytest.raises(FormulaError, match="ordinary formula"):
        Model(bf("y ~ a * cost", "a ~ 1", nl=True), DATA, choice("trip", price="cost"))


def test_separation_is_still_found_under_a_scale():
    with pytest.raises(stanreg.ImproperPosteriorError, match="separated"):
        model_of("y ~ cost + won", "scale ~ survey", data=DATA.assign(won=1.0 * DATA.y))
