import json
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import stanreg
from stanreg import DataError, FamilyError, FormulaError, Model, bf, choice, prior
from stanreg.cli.description import Description
from stanreg.engine.cmdstan.output import read_csv
from stanreg.model.laplace.approximation import approximate
from tests.storage.test_export import run_export
from tests.support import assert_stan_matches_numpy, exhaustive, outside_data, quick_fit

MODES = ["air", "bike", "bus", "car", "train", "walk"]
NESTS = {"public": ["train", "bus", "air"], "slow": ["bike", "walk"]}
LAMBDAS = {"public": 0.4, "slow": 1.3}
NESTED, RANKED = choice("trip", "mode", nests=NESTS), choice("trip", "mode", ranked=True)


def trips(count=60):
    """Shuffled rows of situations with one to six modes, of which the first few are ranked."""
    rng = np.random.default_rng(0)
    offers = [(t, mode) for t in range(count) for mode in rng.permutation(MODES)[: rng.integers(1, 7)]]
    data = pd.DataFrame(offers, columns=["trip", "mode"]).sample(frac=1, random_state=1)
    data = data.assign(cost=rng.normal(size=len(data)), person=data.trip % 7, w=1 + data.trip % 2)
    rank = (data.cost - rng.gumbel(size=len(data))).groupby(data.trip).rank()
    return data.assign(chosen=rank == 1, rank=rank.mask(rank > 1 + data.trip % 6))


def nested_chances(offer):
    """The textbook formula for one situation whose utilities are minus the costs."""
    nest = offer["mode"].map(lambda mode: next((k for k, own in NESTS.items() if mode in own), mode))
    scale = nest.map(lambda name: LAMBDAS.get(name, 1))
    odds = np.exp(-offer.cost / scale)
    totals = odds.groupby(nest).transform("sum")
    return odds * totals ** (scale - 1) / (totals**scale).groupby(nest).first().sum()


def chance_of_order(odds, order):
    return np.prod([odds[row] / odds.drop(list(order[:k])).sum() for k, row in enumerate(order)])


def nested_fit(data, count=1):
    draws = [{"b_cost": -1.0} | {f"lambda_{name}": value for name, value in LAMBDAS.items()}] * count
    return Model("chosen ~ cost", data, NESTED).from_draws(draws)


def test_the_nested_logit_is_the_textbook_one():
    data = trips()
    expected = pd.concat(nested_chances(offer) for _, offer in data.groupby("trip"))[data.index]
    fit = nested_fit(data, 4000)
    np.testing.assert_allclose(fit.posterior_epred(draw_ids=[1])[0], expected)
    by_trip = np.log(expected[data.chosen]).set_axis(data.trip[data.chosen])[data.trip.unique()]
    np.testing.assert_allclose(fit.log_lik(draw_ids=[1])[0], by_trip, atol=1e-12)
    np.testing.assert_allclose(fit.posterior_predict(seed=1).mean(axis=0), expected, atol=0.03)


def test_a_ranking_is_a_series_of_choices_from_what_is_left():
    data = trips()
    fit = Model("rank | weights(w) ~ cost", data, RANKED).from_draws({"b_cost": [-1.0]})
    expected = [
        offer.w.iloc[0]
        * np.log(chance_of_order(np.exp(-offer.cost), offer["rank"].dropna().sort_values().index))
        for _, offer in data.groupby("trip", sort=False)
    ]
    np.testing.assert_allclose(fit.log_lik()[0], expected, atol=1e-12)
    assert fit.nobs() == data.trip.nunique()


def test_predicted_rankings_have_their_probabilities_and_fitted_is_that_of_coming_first():
    fit = Model("rank ~ cost", trips(), RANKED).from_draws({"b_cost": [-1.0] * 8000})
    offer = pd.DataFrame({"trip": 1, "mode": MODES[:3], "cost": [0.0, 1.0, 0.4]})
    odds, orders = np.exp(-offer.cost), np.argsort(fit.posterior_predict(offer, seed=1), axis=1)
    for order in permutations(range(3)):
        assert (orders == order).all(axis=1).mean() == pytest.approx(chance_of_order(odds, order), abs=0.015)
    np.testing.assert_allclose(fit.fitted(offer)["Estimate"], odds / odds.sum())


@pytest.mark.parametrize(("response", "family"), [("chosen", NESTED), ("rank", RANKED)])
def test_stan_agrees_also_in_the_tails(response, family):
    model = Model(f"{response} | weights(w) ~ mode + cost + (0 + cost | person)", trips(), family)
    assert_stan_matches_numpy(model, generated=("log_lik", "y_rep"))
    assert_stan_matches_numpy(Model(f"{response} ~ cost + offset(900 * cost)", trips(), family))


@pytest.mark.parametrize(("response", "family"), [("chosen", choice("trip")), ("rank", RANKED)])
def test_exact_derivatives_give_the_mode_that_differences_give(response, family, monkeypatch):
    def mode():
        model = Model(f"{response} | weights(w) ~ mode + cost + (0 + cost | person)", trips(), family)
        return approximate(model).search.modes[0].peak.location

    exact = mode()
    monkeypatch.setattr(choice, "derivatives", lambda *_: None)
    np.testing.assert_allclose(exact, mode(), atol=0.01)


@pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
@pytest.mark.parametrize(("response", "family"), [("chosen", NESTED), ("rank", RANKED)])
def test_the_exported_program_scores_and_draws_as_the_fit_does(response, family, tmp_path):
    model = Model(f"{response} ~ cost", trips(), family)
    paths = run_export(model.export(tmp_path, ("log_lik", "y_rep")), draws=500)
    fit, stan = model.from_csv(paths), read_csv(paths).variables
    np.testing.assert_allclose(fit.log_lik(), np.concatenate(stan["log_lik"]), atol=1e-5)
    np.testing.assert_allclose((stan["y_rep"] == 1).mean(axis=(0, 1)), fit.fitted()["Estimate"], atol=0.06)


def test_the_command_line_takes_nests_and_ranks_as_json():
    def family(option):
        return Description(
            {"formula": "y ~ x", "family": "choice", "family_option": [*layout, option]}
        ).family

    layout = ["situation=trip", "alternative=mode"]
    assert family("ranked=true").options == RANKED.options
    assert family(f"nests={json.dumps(NESTS)}").options == NESTED.options
    with pytest.raises(stanreg.ArgumentError, match="takes JSON"):
        family("nests=bus,train")


@pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
@pytest.mark.parametrize(
    ("response", "family"), [pytest.param("chosen", NESTED, marks=exhaustive), ("rank", RANKED)]
)
def test_a_fit_with_tastes_is_scored_saved_and_asked(response, family, tmp_path):
    fit = quick_fit(f"{response} ~ cost + (0 + cost | person)", trips(200), family)
    assert "Laplace" in fit.info.adaptation
    assert abs(fit.fixef().loc["cost", "Estimate"] + 1) < 3 * fit.fixef().loc["cost", "Est.Error"]
    folded, left_out = fit.kfold(K=3, seed=1).pointwise["elpd_kfold"], fit.loo().pointwise["elpd_loo"]
    assert folded.sum() == pytest.approx(left_out.sum(), rel=0.05)
    np.testing.assert_allclose(stanreg.load(fit.save(tmp_path / "fit.stanreg")).log_lik(), fit.log_lik())
    slopes = fit.avg_slopes(variables="cost", ndraws=20, seed=1)
    assert ((slopes.estimate < 0) == (slopes.changed == slopes["mode"])).all()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"nests": {"public": ["bus"]}}, FamilyError, "two alternatives or more"),
        ({"nests": {"public": "bus"}}, FamilyError, "two alternatives or more"),
        ({"nests": {"a": ["bus", ["air", "car"]]}}, FamilyError, "another nest"),
        ({"nests": ["bus", "train"]}, FamilyError, "dict of lists"),
        ({"nests": {"by land": ["bus", "car"]}}, FamilyError, "letters, digits"),
        ({"nests": {"a": ["bus", "car"], "b": ["bus", "air"]}}, FamilyError, "'bus' twice"),
        ({"nests": NESTS, "ranked": True}, FamilyError, "without nests"),
        ({"nests": {"public": ["bus", "trian"]}}, DataError, "'trian', which no trip offers"),
        ({"nests": {"all": MODES}}, DataError, "only rescales"),
    ],
)
def test_nests_that_make_no_model_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        Model("chosen ~ cost", trips(), choice("trip", "mode", **options))


def test_lambda_may_be_fixed_but_takes_no_formula():
    data, one = trips(), {"b_cost": [-1.0]}
    plain = Model("chosen ~ cost", data, choice("trip")).from_draws(one)
    fixed = Model(bf("chosen ~ cost", lambda_public=1, lambda_slow=1), data, NESTED)
    np.testing.assert_allclose(fixed.from_draws(one).log_lik(), plain.log_lik(), atol=1e-12)
    assert_stan_matches_numpy(fixed)
    with pytest.raises(FormulaError, match="one number"):
        Model(bf("chosen ~ cost", "lambda_slow ~ cost"), data, NESTED)


@pytest.mark.parametrize(
    ("ranks", "message"),
    [([1, 1, 2], "has 1, 1, 2"), ([1, None, 3], "has 1, 3"), ([0, 1, 2], "from 1"), ([None] * 3, "no rank")],
)
def test_ties_gaps_and_empty_rankings_are_refused(ranks, message):
    odd = pd.DataFrame({"trip": -1, "mode": MODES[:3], "cost": 0, "rank": np.array(ranks, float)})
    with pytest.raises(DataError, match=message):
        Model("rank ~ cost", pd.concat([trips(), odd]), RANKED)


#: Maximum-likelihood fits by Biogeme 3.3.2: the log likelihood, and the estimates in the order of `NAMES`.
NAMES = ["b_gc", "b_ttme", *(f"b_mode{m}{end}" for end in ("", ":hinc") for m in ("bus", "car", "train"))]
BIOGEME = {
    "conditional": (-189.52515, [-0.010927, -0.095461, -1.74453, -5.874813, -0.324956, -0.023211, 0.005373, -0.051188]),
    "nested": (-188.90978, [-0.012073, -0.086806, -1.357273, -5.373127, -0.055683, -0.023181, 0.005504, -0.049225,
                            0.762592]),
}  # fmt: skip


@pytest.mark.parametrize("name", BIOGEME)
def test_travel_modes_agree_with_maximum_likelihood(name):
    family = choice("individual", "mode", nests={"public": ["train", "bus"]} if name == "nested" else None)
    wide = [prior("normal(0, 100)"), prior("lognormal(0, 3)", "lambda_public")][: 1 + (name == "nested")]
    fit = quick_fit(
        "choice ~ gc + ttme + mode * hinc", outside_data("travel_mode"), family, prior=wide, iter=2000
    )
    height, values = BIOGEME[name]
    best = pd.Series(values, [*NAMES, "lambda_public"][: len(values)])
    assert fit.model.from_draws(best.to_frame().T).log_lik().sum() == pytest.approx(height, abs=1e-4)
    assert height - 1 < fit.log_lik().sum(axis=1).max() < height
    draws = fit.as_draws_df()[best.index]
    # With 210 trips the posterior is skewed, so its median is not quite at the maximum.
    assert (abs(draws.median() - best) < 0.75 * draws.std()).all()


def test_constants_alone_do_not_identify_a_nest():
    data = pd.DataFrame({"trip": np.arange(90) // 3, "mode": ["bus", "car", "train"] * 30})
    data["chosen"] = np.arange(90) % 3 == data.trip % 3
    family = choice("trip", "mode", nests={"public": ["bus", "train"]})
    with pytest.raises(FormulaError, match=r"2 distinct probabilities.* 3 parameters.*leave nests= out"):
        Model("chosen ~ mode", data, family)
    Model(bf("chosen ~ mode", lambda_public=0.5), data, family)
    # Situations without the train show how the bus stands in for it.
    Model("chosen ~ mode", data[(data["mode"] != "train") | (data.trip > 1)], family)
