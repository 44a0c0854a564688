"""Predicted labels and their scores, against scikit-learn's metrics and hand computations from the draws."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn import metrics

import stanreg
from tests.support import scattered_fit

LABELS = ["a", "b", "c"]
WIDE = stanreg.prior("normal(0, 5)")


@pytest.fixture
def data():
    rng = np.random.default_rng(1)
    x = rng.normal(size=90)
    columns = {"x": x, "k": rng.choice(LABELS, 90), "b": rng.choice(["no", "yes"], 90), "y": rng.normal(x)}
    return pd.DataFrame(columns | {"n": rng.integers(0, 4, 90)}, index=100 + np.arange(90))


def with_draws(formula, data, family, **centres):
    rng = np.random.default_rng(2)
    draws = pd.DataFrame({name: rng.normal(centre, 0.1, 400) for name, centre in centres.items()})
    return stanreg.Model(formula, data, family, prior=WIDE).from_draws(draws)


def softmax(formula, data, family="categorical"):
    return with_draws(formula, data, family, b_mub_Intercept=0, b_mub_x=1, b_muc_Intercept=0.3, b_muc_x=-1)


@pytest.mark.parametrize(
    ("y", "family"),
    [
        ("b", "bernoulli"),
        ("b", "categorical"),
        ("k", "categorical"),
        ("k", "cond_log_1"),
        ("n", "cumulative"),
    ],
)
def test_held_out_scores_are_scikit_learns(data, y, family):
    data["n"] += 1
    fit, new = scattered_fit(stanreg.Model(f"{y} ~ x", data[:50], family, prior=WIDE)), data[50:]
    chances = fit.posterior_epred(new).mean(axis=0)
    chances = chances if chances.ndim == 2 else np.column_stack([1 - chances, chances])
    labels = sorted(set(data[y]))
    guesses = np.array(labels)[chances.argmax(axis=1)]
    found = fit.predict_proba(new[["x"]])
    assert found.index.equals(new.index) and found.columns.tolist() == labels
    np.testing.assert_allclose(found, chances)
    assert fit.predict_label(new).tolist() == guesses.tolist()
    expected = {
        "elpd": -metrics.log_loss(new[y], chances, normalize=False),
        "accuracy": metrics.accuracy_score(new[y], guesses),
        "brier": metrics.brier_score_loss(new[y], chances, pos_label=labels[1] if len(labels) == 2 else None),
    }
    assert fit.score(new).to_dict() == pytest.approx(expected)
    np.testing.assert_array_equal(fit.confusion_matrix(new), metrics.confusion_matrix(new[y], guesses))


def test_leaving_one_out_has_the_conjugate_answer():
    y = np.repeat([0, 1], [9, 11])
    chance = stats.beta.ppf((np.random.default_rng(1).permutation(4000) + 0.5) / 4000, 12, 10)
    fit = stanreg.Model("y ~ 1", {"y": y}, "bernoulli").from_draws(
        pd.DataFrame({"b_Intercept": special.logit(chance)})
    )
    without = (12 - y) / 21
    expected = [stats.bernoulli.logpmf(y, without).sum(), 0.55, np.mean((y - without) ** 2)]
    np.testing.assert_allclose(fit.score(), expected, rtol=2e-3)
    assert fit.score()["elpd"] == pytest.approx(fit.loo().elpd.sum())
    # Rows that are given are predicted from the whole posterior.
    assert fit.score({"y": y})["brier"] == pytest.approx(np.mean((y - 12 / 22) ** 2), rel=1e-4)


def test_numbers_have_an_rmse_and_no_labels(data):
    fit = with_draws("y ~ x", data, "gaussian", b_Intercept=0, b_x=1, sigma=1.5)
    new, draws = data[:30].assign(y=lambda d: d.y + 1), fit.as_draws_df()
    means = draws.b_Intercept.to_numpy() + np.outer(new.x, draws.b_x)
    densities = stats.norm.pdf(new[["y"]], means, draws.sigma).mean(axis=1)
    expected = {
        "elpd": np.log(densities).sum(),
        "rmse": metrics.root_mean_squared_error(new.y, means.mean(axis=1)),
    }
    assert fit.score(new).to_dict() == pytest.approx(expected)
    for method in (fit.predict_proba, fit.predict_label, fit.confusion_matrix):
        with pytest.raises(stanreg.ArgumentError, match="needs an outcome with labels"):
            method()


def test_a_table_of_counts_has_the_answers_of_its_rows(data):
    rows = data.loc[data.index.repeat(data.n)]
    table, long = softmax("k | weights(n) ~ x", data), softmax("k ~ x", rows)
    for given in ((None, None), (data, rows)):
        np.testing.assert_allclose(table.score(given[0]), long.score(given[1]))
        assert table.confusion_matrix(given[0]).equals(long.confusion_matrix(given[1]))
    for one, other in zip(*(fit.pp_check().axes[0].collections for fit in (table, long)), strict=True):
        np.testing.assert_allclose(one.get_segments(), other.get_segments(), atol=1e-9)


def test_each_trial_counts(data):
    rows = data.assign(x=data.x.round())
    wide = pd.crosstab(rows.x, rows.k).reset_index().assign(n=lambda d: d.a + d.b + d.c)
    hits = rows.assign(a=(rows.k == "a").astype(int))
    line = {"b_Intercept": -0.3, "b_x": 1}
    for counted, single in (
        (softmax("cbind(a, b, c) | trials(n) ~ x", wide, "multinomial"), softmax("k ~ x", rows)),
        (
            with_draws("a | trials(n) ~ x", wide, "binomial", **line),
            with_draws("a ~ x", hits, "bernoulli", **line),
        ),
    ):
        np.testing.assert_allclose(counted.score(wide)[1:], single.score(hits)[1:])
        np.testing.assert_array_equal(counted.confusion_matrix(wide), single.confusion_matrix(hits))
        np.testing.assert_allclose(counted.predict_proba({"x": [0.5]}), single.predict_proba({"x": [0.5]}))


def test_a_choice_has_a_row_a_situation():
    trips = pd.DataFrame(
        {"trip": [7, 7, 7, 3, 3], "mode": ["bus", "car", "air", "car", "bus"], "x": np.log([1, 2, 5, 3, 1])}
    ).assign(y=[0, 0, 1, 0, 1])
    model = stanreg.Model("y ~ x", trips, stanreg.choice("trip", "mode"), prior=WIDE)
    fit, shuffled = model.from_draws(pd.DataFrame({"b_x": [1.0] * 4})), trips.iloc[[0, 3, 1, 4, 2]]
    found = fit.predict_proba(shuffled)
    assert (found.index.tolist(), found.columns.tolist()) == ([7, 3], ["air", "bus", "car"])
    np.testing.assert_allclose(found, [[5 / 8, 1 / 8, 2 / 8], [0, 1 / 4, 3 / 4]])
    assert fit.predict_label(trips[3:]).to_dict() == {3: "car"}
    np.testing.assert_allclose(fit.score(shuffled), [np.log(5 / 32), 0.5, (14 / 64 + 18 / 16) / 2])
    assert fit.confusion_matrix().to_numpy().tolist() == [[1, 0, 0], [0, 0, 1], [0, 0, 0]]


def test_missing_values_give_no_label_and_no_score(data):
    fit, gappy = softmax("k ~ x", data), data.assign(x=data.x.mask(data.index == 100))
    assert fit.predict_label(gappy).isna().tolist() == [True] + [False] * 89
    with pytest.warns(stanreg.StanregWarning, match="Left out 1 of 90"):
        np.testing.assert_allclose(fit.score(gappy), fit.score(data[1:]))
    with pytest.raises(stanreg.ArgumentError, match="Drop re_formula"):
        fit.score(re_formula="~0")


def test_one_of_several_responses_is_scored(data):
    formula = stanreg.mvbf(stanreg.bf("b ~ x", family="bernoulli"), stanreg.bf("y ~ x"), rescor=False)
    fit = scattered_fit(stanreg.Model(formula, data), 40, radius=0.01)
    elpd = -metrics.log_loss(data.b, fit.posterior_epred(resp="b").mean(axis=0), normalize=False)
    assert fit.score(data[["x", "b"]], resp="b")["elpd"] == pytest.approx(elpd)
    with pytest.warns(stanreg.StanregWarning, match="Pareto k"):
        assert fit.score(resp="b")["elpd"] == pytest.approx(elpd, rel=1e-3)
    with pytest.raises(stanreg.ArgumentError, match="resp="):
        fit.predict_proba()
