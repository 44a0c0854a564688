import numpy as np
import pandas as pd
import pytest
from scipy import special

import stanreg
from stanreg import DataError, Model, StanregWarning, prior
from tests.support import assert_stan_matches_numpy, quick_fit, scattered_fit

FAMILY = stanreg.choice(situation="trip", alternative="mode")


def trips(count=40):
    """Shuffled rows of situations that offer one to three modes."""
    rng = np.random.default_rng(0)
    offers = [
        (f"t{trip}", mode, trip % 5, 1 + trip % 3)
        for trip in range(count)
        for mode in rng.permutation(["bus", "car", "train"])[: rng.choice([1, 2, 3], p=[0.1, 0.4, 0.5])]
    ]
    data = pd.DataFrame(offers, columns=["trip", "mode", "person", "w"]).sample(frac=1, random_state=1)
    data["cost"] = rng.normal(size=len(data))
    utility = (data["mode"] == "car") * 0.5 - data.cost + rng.gumbel(size=len(data))
    return data.assign(y=(utility == utility.groupby(data.trip).transform("max")).astype(int))


def known_fit(data, formula="y ~ mode + cost", count=1):
    draws = pd.DataFrame([{"b_modecar": 0.5, "b_modetrain": 0.0, "b_cost": -1.0}] * count)
    return Model(formula, data, FAMILY).from_draws(draws)


def probabilities(data):
    return ((data["mode"] == "car") * 0.5 - data.cost).groupby(data.trip).transform(special.softmax)


@pytest.mark.parametrize("count", [1, 30_000])
def test_fitted_is_by_row_and_log_lik_by_situation(count):
    data = trips()
    fit, expected = known_fit(data, "y | weights(w) ~ mode + cost", count), probabilities(data)
    np.testing.assert_allclose(fit.posterior_epred()[-1], expected)
    chosen = data.assign(p=expected)[data.y == 1].set_index("trip").loc[data.trip.unique()]
    np.testing.assert_allclose(fit.log_lik()[-1], chosen.w * np.log(chosen.p), atol=1e-12)


def test_predictions_mark_one_row_of_each_situation():
    data = trips().astype({"y": bool})
    draws = known_fit(data, count=4000).posterior_predict(data.drop(columns="y"), seed=1)
    assert draws.dtype == bool
    assert (pd.DataFrame(draws.T).groupby(data.trip.to_numpy()).sum() == 1).all(axis=None)
    np.testing.assert_allclose(draws.mean(axis=0), probabilities(data), atol=0.03)


@pytest.mark.parametrize("formula", ["y ~ mode + cost", "y | weights(w) ~ cost + (0 + cost | person)"])
def test_stan_agrees(formula):
    assert_stan_matches_numpy(Model(formula, trips(), FAMILY), generated=("log_lik", "y_rep"))


def test_the_tails_stay_finite():
    assert_stan_matches_numpy(Model("y ~ cost", trips(), FAMILY), radius=900)


def test_a_fit_recovers_the_utilities_without_an_intercept():
    data = trips(600)
    fit = quick_fit("y ~ mode + cost", data.assign(y=np.where(data.y, "Yes", "no")), FAMILY)
    table = fit.fixef()
    assert list(table.index) == ["modecar", "modetrain", "cost"]
    assert (np.abs(table["Estimate"] - [0.5, 0, -1]) < 3 * table["Est.Error"]).all()
    assert list(fit.loo().pointwise.index) == list(data.trip.unique())


def test_a_missing_value_takes_its_whole_situation():
    data = trips()
    spoiled = data.trip == data.trip.value_counts().index[0]
    gappy = data.assign(cost=data.cost.mask(spoiled & (spoiled.cumsum() == 1)))
    with pytest.warns(StanregWarning) as caught:
        pd.testing.assert_index_equal(Model("y ~ cost", gappy, FAMILY).data.index, data.index[~spoiled])
    assert "2 more rows" in str(caught[-1].message)
    fit = known_fit(data)
    np.testing.assert_allclose(fit.posterior_epred(gappy)[0], probabilities(data).mask(spoiled))
    assert np.isnan(fit.log_lik(gappy)[0]).tolist() == list(data.trip.unique() == data.trip[spoiled].iloc[0])
    nowhere = data.assign(trip=data.trip.mask(spoiled))
    np.testing.assert_allclose(fit.posterior_epred(nowhere)[0], probabilities(data).mask(spoiled))


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("y", 0, "trip 't1' has 0"),
        ("y", 1, "trip 't1' has [23]"),
        ("y", 2, "must mark one row"),
        ("mode", "car", "trip 't1' has mode 'car' in more than one row"),
    ],
)
def test_malformed_situations_are_refused(column, value, message):
    data = trips()
    data.loc[data.trip == "t1", column] = value
    with pytest.raises(DataError, match=message):
        Model("y ~ cost", data, FAMILY)


@pytest.mark.parametrize(
    ("terms", "kept", "dropped"),
    [
        ("mode * w", ["modecar", "modetrain", "modecar:w", "modetrain:w"], "w"),
        ("mode + mode:w", ["modecar", "modetrain", "modecar:w", "modetrain:w"], "modebus:w"),
        ("cost * factor(w)", ["cost", "cost:factorw2", "cost:factorw3"], "factorw2, factorw3"),
        ("cost + mode:I(w > 1)", ["cost", *(f"mode{m}:Iw>1{b}" for b in ("FALSE", "TRUE") for m in ("car", "train"))],
         "modebus:Iw>1FALSE, modebus:Iw>1TRUE"),
        ("mode:cost", ["modebus:cost", "modecar:cost", "modetrain:cost"], None),
    ],
)  # fmt: skip
def test_what_cancels_of_a_trait_is_dropped_and_named(terms, kept, dropped):
    fit = scattered_fit(Model(f"y ~ {terms}", trips(200), FAMILY), 4)
    assert list(fit.fixef().index) == kept
    said = dict(fit.summary().header).get("Dropped")
    assert said == (dropped and f"{dropped}, since only differences within each trip count")


def test_a_trait_acts_against_the_first_alternative_on_new_rows_too():
    data, draws = (
        trips(200),
        {"b_modecar": [0.5], "b_modetrain": [0], "b_modecar:w": [0.3], "b_modetrain:w": [-1]},
    )
    fit, new = Model("y ~ mode * w", data, FAMILY).from_draws(draws), data.assign(w=data.w * 2)
    utility = (new["mode"] == "car") * (0.5 + 0.3 * new.w) - (new["mode"] == "train") * new.w
    np.testing.assert_allclose(
        fit.posterior_epred(new)[0], utility.groupby(new.trip).transform(special.softmax)
    )


def test_attributes_that_differ_only_by_a_trait_are_not_dropped():
    with pytest.raises(stanreg.ImproperPosteriorError, match="cannot tell"):
        Model("y ~ cost + I(cost + w)", trips(), FAMILY)


def test_weights_belong_to_situations():
    with pytest.raises(DataError, match="differs between the rows"):
        Model("y | weights(abs(cost)) ~ cost", trips(), FAMILY)


@pytest.mark.parametrize("predictor", ["w", "I(y + 0.1 * cost)"])
def test_what_cancels_or_separates_needs_a_prior(predictor):
    with pytest.raises(stanreg.ImproperPosteriorError):
        Model(f"y ~ {predictor}", trips(), FAMILY)
    with pytest.warns(match="aliased") if predictor == "w" else np.errstate():
        Model(f"y ~ {predictor}", trips(), FAMILY, prior=prior("normal(0, 1)"))


@pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
def test_folds_hold_whole_situations_and_a_saved_fit_predicts_alike(tmp_path):
    fit = quick_fit("y ~ cost", trips(150), FAMILY)
    folded, left_out = fit.kfold(K=5, seed=1).pointwise["elpd_kfold"], fit.loo().pointwise["elpd_loo"]
    pd.testing.assert_series_equal(folded, left_out, check_names=False, rtol=0.3, atol=0.1)
    fit.save(tmp_path / "fit.stanreg")
    np.testing.assert_allclose(stanreg.load(tmp_path / "fit.stanreg").log_lik(), fit.log_lik())
