"""Best-worst answers, nests within nests, shared lambdas, and the choice program that users read."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import special

import stanreg
from stanreg import DataError, FamilyError, FormulaError, Model, bf, choice, mixture, prior
from stanreg.model.laplace.approximation import approximate
from stanreg.model.program import Program
from tests.families.test_nests_and_rankings import MODES, trips
from tests.support import (
    assert_stan_matches_numpy,
    at_points,
    interpreted,
    quick_fit,
    real_data,
    scattered_fit,
)

BEST_WORST = choice("trip", "mode", best_worst=True)
TREE = {"land": ["car", {"public": ["train", "bus"]}], "slow": ["bike", "walk"]}
LAMBDAS = {"land": 0.7, "public": 0.3, "slow": 1.2}
TWO_TIERS = choice("trip", "mode", nests=TREE)


def judged(count=30):
    data = trips(count)
    data = data[data.duplicated("trip", keep=False)]
    liking = (np.random.default_rng(1).gumbel(size=len(data)) - data.cost).groupby(data.trip)
    return data.assign(mark=liking.transform(lambda own: 1 * (own == own.max()) - (own == own.min())))


def chance_of_pair(utilities, best, worst):
    rest = np.delete(np.arange(len(utilities)), best)
    return special.softmax(utilities)[best] * special.softmax(-utilities[rest])[rest == worst].item()


def test_the_worst_is_picked_from_the_rest():
    data = judged()
    fit = Model("mark | weights(w) ~ cost", data, BEST_WORST).from_draws({"b_cost": [-1.0]})
    expected = [
        own.w.iloc[0] * np.log(chance_of_pair(-own.cost.to_numpy(), own.mark.argmax(), own.mark.argmin()))
        for _, own in data.groupby("trip", sort=False)
    ]
    np.testing.assert_allclose(fit.log_lik()[0], expected, atol=1e-12)
    best = (-data.cost).groupby(data.trip).transform(special.softmax)
    np.testing.assert_allclose(fit.posterior_epred()[0], best)


def test_predicted_pairs_have_their_probabilities():
    fit = Model("mark ~ cost", judged(), BEST_WORST).from_draws({"b_cost": [-1.0] * 8000})
    offer = pd.DataFrame({"trip": 1, "mode": MODES[:4], "cost": [0.0, 1.0, 0.4, -1.0]})
    marks = fit.posterior_predict(offer, seed=1)
    assert (np.sort(marks) == [-1, 0, 0, 1]).all()
    for best, worst in permutations(range(4), 2):
        share = ((marks[:, best] == 1) & (marks[:, worst] == -1)).mean()
        assert share == pytest.approx(chance_of_pair(-offer.cost.to_numpy(), best, worst), abs=0.015)


def test_exact_derivatives_of_best_and_worst_give_the_mode_that_differences_give(monkeypatch):
    def mode():
        model = Model("mark ~ cost + (0 + cost | person)", judged(), BEST_WORST)
        return approximate(model).search.modes[0].peak.location

    exact = mode()
    monkeypatch.setattr(choice, "derivatives", lambda *_: None)
    np.testing.assert_allclose(exact, mode(), atol=0.01)


@pytest.mark.parametrize(
    ("marks", "message"),
    [
        ([1, 0, 0], "one worst row, marked -1, but trip -1 has 0"),
        ([1, 1, -1], "one best"),
        ([2, 0, -1], "-1 for"),
    ],
)
def test_malformed_marks_are_refused(marks, message):
    odd = pd.DataFrame({"trip": -1, "mode": MODES[:3], "cost": 0, "mark": marks})
    with pytest.raises(DataError, match=message):
        Model("mark ~ cost", pd.concat([judged(), odd]), BEST_WORST)


def test_only_a_perfect_order_of_both_ends_is_separation():
    data = judged()
    Model("mark ~ I(mark != 0)", data, BEST_WORST)
    with pytest.raises(stanreg.ImproperPosteriorError, match="separated"):
        Model("mark ~ I(mark + 0.001 * cost)", data, BEST_WORST)


@pytest.mark.parametrize("options", [{"best_worst": True}, {"ranked": True}])
def test_priors_are_simulated_without_answers(options):
    family = choice("trip", "mode", **options)
    model = Model("new ~ cost", judged(), family, prior=prior("normal(0, 1)"), sample_prior="only")
    assert model.from_draws({"b_cost": [1.0]}).posterior_predict().min() == (1 if family.ranked else -1)


def generating_function(odds):
    """McFadden's function for `TREE`. Its derivatives in the log odds are the probabilities."""

    def joined(name, *members):
        return sum(member ** (1 / LAMBDAS[name]) for member in members) ** LAMBDAS[name]

    public = joined("public", odds["train"], odds["bus"])
    return odds["air"] + joined("land", odds["car"], public) + joined("slow", odds["bike"], odds["walk"])


def tree_chances(offer):
    odds = dict.fromkeys(MODES, 0.0) | dict(zip(offer["mode"], np.exp(-offer.cost), strict=True))
    step = 1e-20j  # A complex step gives a derivative without rounding error.
    moved = [generating_function(odds | {mode: odds[mode] * np.exp(step)}) for mode in offer["mode"]]
    return pd.Series(np.log(moved).imag / step.imag, offer.index)


def test_nests_within_nests_follow_mcfaddens_function():
    data = trips()
    draws = {"b_cost": [-1.0]} | {f"lambda_{name}": [value] for name, value in LAMBDAS.items()}
    fit = Model("chosen ~ cost", data, TWO_TIERS).from_draws(draws)
    expected = pd.concat(tree_chances(offer) for _, offer in data.groupby("trip"))[data.index]
    np.testing.assert_allclose(fit.posterior_epred()[0], expected)
    by_trip = np.log(expected[data.chosen]).set_axis(data.trip[data.chosen])[data.trip.unique()]
    np.testing.assert_allclose(fit.log_lik()[0], by_trip, atol=1e-12)
    assert dict(fit.summary().header)["Nests"] == "land = car, (public = train, bus); slow = bike, walk"


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("mark | weights(w) ~ cost + offset(300 * cost)", BEST_WORST),
        ("mark ~ cost", mixture(BEST_WORST, nmix=2, gr="person")),
        (bf("chosen | weights(w) ~ cost", lambda_slow="lambda_public"), TWO_TIERS),
        (
            "chosen ~ cost",
            choice("trip", "mode", nests={"a": {"b": ["car", {"c": MODES[:2]}], "d": MODES[4:]}}),
        ),
        (bf("chosen ~ cost", lambda_slow1="lambda_land1"), mixture(TWO_TIERS, nmix=2, gr="person")),
    ],
)
def test_stan_agrees(formula, family):
    assert_stan_matches_numpy(Model(formula, judged(), family), generated=("log_lik", "y_rep"))


@pytest.mark.parametrize(("response", "family"), [("mark", BEST_WORST), ("chosen", TWO_TIERS)])
def test_stan_draws_answers_as_numpy_does(response, family):
    model = Model(f"{response} ~ cost", judged().sort_values("trip"), family)
    program = Program(model, generated=["y_rep"])
    stan = interpreted(program)
    point = np.full((1, stan.n_unconstrained), -0.7)
    still = {"adapt_engaged": False, "step_size": 1e-300, "max_depth": 1, "refresh": 0}
    run = stan.sample(chains=1, inits=point, warmup=0, samples=2000, seed=1, **still)
    draw = at_points(program, stan, point)[0].as_draws_df().filter(regex="^(b|lambda)_")
    ours = model.from_draws(draw.iloc[[0] * 2000]).posterior_predict(seed=1)
    for mark in (1, -1):
        np.testing.assert_allclose(
            (run["y_rep"] == mark).mean(axis=0), (ours == mark).mean(axis=0), atol=0.06
        )


@pytest.mark.parametrize(
    ("nests", "error", "message"),
    [
        ({"a": [{"b": ["bus", "car"]}]}, FamilyError, "two alternatives or more"),
        ({"a": ["air", {"a": ["bus", "car"]}]}, FamilyError, "Two nests are called 'a'"),
        ({"a": ["bus", {"b": ["bus", "car"]}]}, FamilyError, "'bus' twice"),
        ({"a": {"b": MODES[:3], "c": MODES[3:]}}, DataError, "only rescales"),
    ],
)
def test_trees_that_make_no_model_are_refused(nests, error, message):
    with pytest.raises(error, match=message):
        Model("chosen ~ cost", trips(), choice("trip", "mode", nests=nests))


def test_an_outer_nest_needs_a_choice_between_its_members():
    data = trips(200)
    has_public = data["mode"].isin(["bus", "train"]).groupby(data.trip).transform("any")
    has_car = (data["mode"] == "car").groupby(data.trip).transform("any")
    with pytest.raises(DataError, match="nest 'land'"):
        Model("chosen ~ cost", data[~(has_public & has_car)], TWO_TIERS)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (bf("chosen ~ cost", lambda_slow="lambda_lnad"), "lambda_land"),
        (bf("chosen ~ cost", lambda_slow="mu"), "another nest"),
        (bf("chosen ~ cost", lambda_slow="lambda_land", lambda_land="lambda_slow"), "itself estimated"),
    ],
)
def test_a_lambda_is_shared_only_with_an_estimated_one(formula, message):
    with pytest.raises(FormulaError, match=message):
        Model(formula, trips(), TWO_TIERS)


def test_classes_that_each_share_their_lambdas_can_trade_places():
    def exchangeable(**equal):
        model = Model(bf("chosen ~ cost", **equal), trips(), mixture(TWO_TIERS, nmix=2, gr="person"))
        return scattered_fit(model)._state.model.classes[0].exchangeable

    assert exchangeable(lambda_slow1="lambda_land1", lambda_slow2="lambda_land2")
    assert not exchangeable(lambda_slow1="lambda_land1")


#: The maximum-likelihood fit of the R package mlogit, and its log likelihood.
MLOGIT = {"b_ich": -0.554878, "b_och": -0.857886, "b_icca": -0.225079, "b_occa": -1.089458, "b_inc_room": -0.378971,
          "b_inc_cools": 0.249575, "b_cools": -6.000415, "lambda_cooling": 0.585922}  # fmt: skip
HEIGHT = -178.12474


def heating_and_cooling():
    """Train's 250 houses, with the variables of his exercise on the nested logit."""
    cooled = ["gcc", "ecc", "erc", "hpc"]
    wide = real_data("Ecdat", "HC").rename(columns=lambda name: name.replace(".", "_"))
    data = stanreg.choice_data(
        wide, choice="depvar", varying=["ich", "och"], situation="house", alternative="system"
    )
    data[["ich", "och", "icca", "occa"]] /= 100
    cools = data.system.isin(cooled) * 1
    room = data.system.isin(["erc", "er"]) * 1
    data = data.assign(cools=cools, icca=data.icca * cools, occa=data.occa * cools)
    data = data.assign(inc_cools=data.income * cools, inc_room=data.income * room)
    return data, choice("house", "system", nests={"cooling": cooled, "other": ["gc", "ec", "er"]})


def test_one_lambda_for_heating_and_cooling_is_that_of_maximum_likelihood(tmp_path):
    data, family = heating_and_cooling()
    formula = bf(
        "depvar ~ ich + och + icca + occa + inc_room + inc_cools + cools", lambda_other="lambda_cooling"
    )
    fit = quick_fit(formula, data, family)
    best = pd.Series(MLOGIT)
    assert fit.model.from_draws(best.to_frame().T).log_lik().sum() == pytest.approx(HEIGHT, abs=1e-3)
    draws = fit.as_draws_df()[best.index]
    # The coefficients grow with lambda, so their flat priors give more room to a larger one.
    assert (abs(draws.median() - best) < 1.25 * draws.std()).all()
    assert list(fit.summary().spec_pars.index) == ["lambda_cooling"]
    np.testing.assert_allclose(stanreg.load(fit.save(tmp_path / "fit.stanreg")).log_lik(), fit.log_lik())


def test_the_program_that_users_read_is_one_loop_over_situations():
    data = trips().sort_values("trip")
    family = choice("trip", "mode")
    plain = Model("chosen ~ cost", data, family).stancode()
    assert "target += choice_lpmf(Y[first[s]:last[s]] | mu[first[s]:last[s]]);" in plain
    assert "if (" not in plain
    classes = Model("chosen ~ cost", data, mixture(family, nmix=2, gr="person"))
    assert classes.stancode().count("choice_lpmf(Y") == 2
    assert classes.stancode(generated=("log_lik", "y_rep")).count("log_softmax") == 1
    assert_stan_matches_numpy(classes, generated=("log_lik", "y_rep"))


def test_observations_are_situations():
    data = trips()
    fit = scattered_fit(Model("chosen ~ cost", data, choice("trip", "mode")))
    assert fit.nobs() == 60
    assert (
        dict(fit.summary().header)["Data"]
        == f"Number of observations: 60 choice situations in {len(data)} rows"
    )
