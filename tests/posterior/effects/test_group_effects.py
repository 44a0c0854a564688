"""Which groups an effect is about."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import stanreg
from stanreg import Model
from tests.support import quick_fit, real_data, scattered_fit

pytestmark = pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")


@pytest.fixture(scope="module")
def pupils():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=72), "count": rng.poisson(2, 72), "room": np.arange(72) // 12})
    return data.assign(
        school=data.room // 2, seat=data.room % 2, item=list("abc") * 24, arm=["no", "yes"] * 36
    )


@pytest.fixture(scope="module")
def fit(pupils):
    return scattered_fit(Model("count ~ x + (1 | school) + (1 | room) + (1 | item)", pupils, "poisson"))


def included(table):
    return {name for name, treatment in table.group_effects.items() if treatment == "include"}


def factor(fit, *names):
    """Draws of the ratio of the population's mean to the median group's."""
    return np.exp(sum(fit.draws[f"sd_{name}__Intercept"] ** 2 for name in names) / 2)


def test_machines_differ_as_much_as_lmer_says():
    data = real_data("nlme", "Machines")
    fit = quick_fit("score ~ Machine + (1 | Worker) + (1 | Worker:Machine)", data, iter=1500)
    contrast = fit.predictions("balanced", by="Machine", hypothesis="b2 - b1").iloc[0]
    # lmer() of this formula gives 7.97 with a standard error of 2.18. The contrast has 10 degrees of freedom.
    assert contrast["estimate"] == pytest.approx(7.97, abs=0.4)
    assert (contrast["conf_low"], contrast["conf_high"]) == pytest.approx((3.12, 12.82), abs=1.1)
    sampled = fit.predictions("balanced", by="Machine", hypothesis="b2 - b1", group_effects="include").iloc[0]
    assert sampled["conf_high"] - sampled["conf_low"] < 1.6
    assert included(fit.avg_predictions(by="Worker")) == {"Worker", "Worker:Machine"}


def test_under_a_random_slope_the_average_effect_is_the_coefficient(pupils):
    fit = scattered_fit(Model("count ~ arm + x + (arm + x | room)", pupils))
    np.testing.assert_allclose(
        fit.avg_comparisons(variables="arm", summary=False)[:, 0], fit.draws["b_armyes"]
    )
    np.testing.assert_allclose(
        fit.avg_slopes(variables="x", summary=False)[:, 0], fit.draws["b_x"], atol=1e-8
    )


def test_a_factor_is_included_where_the_call_names_it(fit, pupils):
    everything = {"school", "room", "item"}
    assert included(fit.avg_predictions()) == included(fit.comparisons(comparison="ratioavg")) == set()
    assert included(fit.predictions("mean")) == included(fit.slopes("balanced")) == set()
    assert included(fit.predictions()) == included(fit.slopes()) == everything
    assert included(fit.avg_slopes(pupils)) == everything
    assert included(fit.avg_slopes(by="item")) == included(fit.avg_comparisons(variables="item")) == {"item"}
    assert included(fit.predictions({"x": [0], "school": [1]})) == {"school"}
    assert included(fit.conditional_effects("x", {"school": [1]})) == {"school"}
    assert fit.conditional_effects(["x", "item"]).group_effects["item"] == "varies"


def test_a_grid_names_only_the_groups_that_it_was_given(fit):
    grid = fit.datagrid(x=[0, 1])
    assert included(fit.predictions(grid)) == set()
    assert "item" not in fit.predictions(grid)
    assert included(fit.predictions(grid.assign(item=grid["item"][0]))) == {"item"}
    assert included(fit.predictions(fit.datagrid(item="b"))) == {"item"}
    assert included(fit.avg_predictions(fit.datagrid(x=0, grid_type="counterfactual"))) == set()
    assert fit.fitted(grid).notna().all(axis=None)


def test_included_and_integrated_factors_combine(fit):
    draws = fit.draws
    expected = np.exp(draws["b_Intercept"] + draws["r_item[b,Intercept]"]) * factor(fit, "school", "room")
    np.testing.assert_allclose(fit.predictions({"x": [0], "item": ["b"]}, summary=False)[:, 0], expected)
    curve = fit.conditional_effects("x", {"item": ["b"]}, {"x": [0]})["x"]
    assert curve["estimate__"][0] == pytest.approx(np.median(expected))


def test_to_name_a_room_is_to_name_its_school(fit, pupils):
    draws = fit.draws
    effects = draws["r_room[5,Intercept]"] + draws["r_school[2,Intercept]"]
    expected = np.exp(draws["b_Intercept"] + effects) * factor(fit, "item")
    np.testing.assert_allclose(fit.predictions({"x": [0], "room": [5]}, summary=False)[:, 0], expected)
    np.testing.assert_allclose(
        fit.avg_predictions(variables={"x": 0, "room": 5}, summary=False)[:, 0], expected
    )
    np.testing.assert_allclose(fit.predictions(fit.datagrid(x=0, room=5), summary=False)[:, 0], expected)
    reused_labels = scattered_fit(Model("count ~ (1 | school / seat)", pupils, "poisson"))
    assert included(reused_labels.avg_predictions(by="seat")) == set()
    assert included(reused_labels.avg_predictions(by="school")) == {"school"}


def test_a_table_that_names_its_groups_is_poststratified(fit, pupils):
    cells = pupils.iloc[::7].assign(people=np.arange(1, 12))
    expected = np.average(fit.posterior_epred(cells), axis=1, weights=cells.people)
    np.testing.assert_allclose(fit.avg_predictions(cells, wts="people", summary=False)[:, 0], expected)


@pytest.mark.parametrize(("re_formula", "same"), [(None, "include"), ("~0", "exclude")])
def test_a_stated_formula_keeps_its_meaning(fit, re_formula, same):
    expected = fit.posterior_epred(re_formula=re_formula).mean(axis=1)
    for options in ({"re_formula": re_formula}, {"group_effects": same}):
        np.testing.assert_allclose(fit.avg_predictions(summary=False, **options)[:, 0], expected)
        assert set(fit.avg_predictions(**options).group_effects.values()) == {same}
    with pytest.raises(stanreg.StanregError, match="ask for different things"):
        fit.avg_predictions(re_formula=re_formula, group_effects="integrate")


def test_conditional_effects_are_about_each_kind_of_group(fit, pupils):
    def at_zero(**options):
        return fit.conditional_effects("x", int_conditions={"x": [0]}, robust=False, **options)["x"][
            "estimate__"
        ][0]

    median_group = np.exp(fit.draws["b_Intercept"])
    assert at_zero() == pytest.approx(np.mean(median_group * factor(fit, "school", "room", "item")))
    assert at_zero(group_effects="exclude") == pytest.approx(median_group.mean())
    assert at_zero(group_effects="include") == pytest.approx(fit.posterior_epred(pupils.assign(x=0)).mean())


def test_new_responses_vary_between_groups_too(pupils):
    model = Model("x ~ arm + (1 | room)", pupils)
    draws = dict.fromkeys(scattered_fit(model).draws.names, np.zeros(2000))
    fit = model.from_draws(pd.DataFrame(draws).assign(sigma=3.0, sd_room__Intercept=4.0))
    table = fit.conditional_effects("arm", method="posterior_predict", robust=False, seed=1)["arm"]
    np.testing.assert_allclose(table["se__"], 5, rtol=0.06)


def test_every_result_says_what_it_did(fit):
    table = fit.avg_slopes(by="item")
    assert "population of school, room; included for each row's own level of item." in str(table.round(2))
    assert "own level of item" in table._repr_html_()
    assert "zero for" in str(fit.conditional_effects("x", group_effects="exclude"))
    with pytest.raises(stanreg.StanregError, match="'integrate'"):
        fit.avg_slopes(group_effects="marginal")


def test_one_scenarios_shares_are_the_populations():
    rng = np.random.default_rng(2)
    data = pd.DataFrame(
        {"trip": np.arange(60) // 3, "mode": ["bus", "car", "walk"] * 20, "cost": rng.normal(size=60)}
    )
    data = data.assign(person=data.trip // 5, chosen=data.index % 3 == data.trip % 3)
    fit = scattered_fit(Model("chosen ~ cost + (0 + cost | person)", data, stanreg.choice("trip", "mode")))
    scenario = data.head(3).drop(columns=["person", "chosen"])
    nodes, weights = special.roots_hermitenorm(60)
    tastes = fit.draws["b_cost"][:, None] + fit.draws["sd_person__cost"][:, None] * nodes
    exact = (
        special.softmax(scenario.cost.to_numpy()[:, None, None] * tastes, axis=0) @ weights / weights.sum()
    )
    shares = fit.market_shares(newdata=scenario)
    np.testing.assert_allclose(shares["estimate"], exact.mean(axis=1), atol=1e-6)
    assert shares["estimate"].sum() == pytest.approx(1)
    dearer = scenario.assign(cost=scenario.cost * [1, 1.0001, 1])
    changed = fit.market_shares(dearer, scenario, summary=False)
    elasticities = fit.elasticities("cost", scenario, summary=False)[:, 3:6]
    np.testing.assert_allclose(elasticities, changed[:, 6:] / changed[:, :3] / 1e-4, atol=1e-3)


def test_an_alternative_keeps_its_own_effect_and_its_makers():
    data = pd.DataFrame({"trip": np.arange(60) // 3, "car": list("abc") * 20, "maker": list("ppq") * 20})
    data = data.assign(cost=np.sin(data.index), chosen=data.index % 3 == data.trip % 3)
    fit = scattered_fit(Model("chosen ~ cost + (1 | car) + (1 | maker)", data, stanreg.choice("trip", "car")))
    shares = fit.posterior_epred().reshape(-1, 20, 3).mean(axis=1)
    np.testing.assert_allclose(fit.market_shares(summary=False), shares)
    assert included(fit.predictions("mean")) == included(fit.conditional_effects("cost")) == {"car", "maker"}


def test_plotted_probabilities_are_the_populations(pupils):
    fit = scattered_fit(Model("arm ~ 1 + (1 | room)", pupils, stanreg.bernoulli("probit")), count=1)
    chance = special.ndtr(fit.draws["b_Intercept"] / np.hypot(1, fit.draws["sd_room__Intercept"]))[0]
    drawn = [bar.get_height() for bar in fit.plot_probabilities().axes[0].patches]
    np.testing.assert_allclose(drawn, [1 - chance, chance])


def test_the_population_does_not_depend_on_the_reference_category(pupils):
    first = scattered_fit(Model("item ~ x + (1 | room)", pupils, "categorical"))
    centred = first.relevel("sum")
    means = [fit.predictions("mean", summary=False) for fit in (first, centred)]
    np.testing.assert_allclose(*means, atol=1e-4)


def test_curves_by_participant_are_integrated_as_lmer_integrates_slopes():
    data = real_data("lme4", "sleepstudy")
    fit = quick_fit("Reaction ~ Days + s(Days, factor(Subject), bs = 'fs', k = 4)", data)
    # lmer(Reaction ~ Days + (Days | Subject), sleepstudy): 251.4, and 10.47 with an error of 1.55.
    curve = fit.conditional_effects("Days", resolution=2)["Days"]
    np.testing.assert_allclose(curve["estimate__"], [251.4, 251.4 + 9 * 10.47], atol=4)
    assert fit.avg_slopes(summary=False).std() == pytest.approx(1.55, rel=0.25)
    assert included(fit.avg_slopes(by="Subject")) == {"Subject"}


@pytest.mark.parametrize("smooth", ["s(x, item, bs = 'fs', k = 4)", "t2(x, item, bs = c('cr', 're'), k = 4)"])
def test_a_population_of_curves_has_the_mean_of_curves_drawn_from_their_distribution(pupils, smooth):
    model = Model(f"count ~ x + {smooth}", pupils, "poisson")
    point = scattered_fit(model, count=1).as_draws_df().filter(regex="^(b|s)").iloc[0]
    draws = pd.DataFrame(point.to_dict(), range(20_000))
    rng = np.random.default_rng(1)
    for name in draws.filter(regex="^s_"):
        draws[name] = rng.normal(0, point["sds" + name[1:].partition("[")[0]], len(draws))
    rows = pd.DataFrame({"x": [-2.0, 0.0, 1.5]})
    simulated = model.from_draws(draws).posterior_epred(rows.assign(item="b"))
    population = model.from_draws(draws[:1]).predictions(rows)["estimate"]
    errors = simulated.std(axis=0) / len(draws) ** 0.5
    np.testing.assert_array_less(np.abs(population - simulated.mean(axis=0)), 4 * errors)


def test_long_draws_on_a_grid_name_the_group_that_it_filled_in(fit):
    with pytest.warns(
        stanreg.StanregWarning, match="item = a, room = 0, school = 0, which the grid filled in"
    ):
        fit.epred_draws(fit.datagrid(x=[0, 1]))
